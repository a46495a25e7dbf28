import zipfile

import pytest

from extensions.simulator.catalogue import plant
from extensions.simulator.fleet import write_fleet
from tests.support import Site, waiver

FAULTS = {
    "node01": ["no_tools", "cmdline_overridden"],
    "node02": ["old_rocm"],
    "node03": ["cmdline_overridden", "ecc_uncorrectable"],
    "node04": ["gpu_hot"],
}
OWN = "Only the image or the settings have failed, so there is no report for the vendor: {}, then accept again."
ADVICE = {
    "node01": OWN.format("run the playbook prepare, then run the playbook remediate"),
    "node02": OWN.format("correct by hand what the remedies name"),
    "node03": "Send the fault report in vendor/ to the vendor. For the rest, run the playbook remediate.",
    "node04": "Send the fault report in vendor/ to the vendor.",
}
INSPECTION = "prerequisites,health"


@pytest.fixture(scope="module")
def outcome(tmp_path_factory):
    folder = tmp_path_factory.mktemp("advice")
    return Site(folder, write_fleet(folder / "fleet", 5, FAULTS)).accept(stages=INSPECTION)


def bundles(outcome):
    return sorted(path.stem for path in outcome.folder.glob("vendor/*.zip"))


@pytest.mark.parametrize(("host", "text"), ADVICE.items())
def test_every_view_gives_the_same_advice(outcome, host, text):
    assert outcome.verdicts()[host] == "rejected"
    assert f"{host}: {text}" in " ".join(outcome.output.split())
    assert f"- {host}: {text}\n" in (outcome.folder / "summary.md").read_text()
    assert f">{host}</a>: {text}</p>" in (outcome.folder / "report.html").read_text()


def test_only_what_may_be_the_hardware_goes_to_the_vendor(outcome):
    assert bundles(outcome) == ["node03", "node04"]
    with zipfile.ZipFile(outcome.folder / "vendor/node03.zip") as bundle:
        faults, own = bundle.read("node03/FAULT.txt").decode().split("FAILED IN THE SITE'S OWN IMAGE")
    assert "gpu.ecc" in faults and "kernel.cmdline" in own and "kernel.cmdline" not in faults


def test_prepare_is_named_only_for_what_it_can_install(outcome, make_site):
    for entry in outcome.entries("node01", "tools.installed"):
        assert entry["mended_by"] == "prepare" and "instinct.acceptance.prepare" in entry["remedy"]
    overrides = {"rvs.gpup": {"path": "/site/rvs"}}
    entry = make_site().accept(stages="prerequisites,supplemental", overrides=overrides, check_mode=True)
    assert entry.entry("node01", "tools.installed")["remedy"].startswith("Install /site/rvs")


def test_a_setting_that_looks_like_a_fault_is_the_site_s(make_site):
    faults = {"node01": ["virtual_functions"], "node02": ["gpu_partitioned", "vram_short"]}
    site = make_site(4, faults | {host: ["ecc_reporting_off"] for host in ("node03", "node04")})
    site.nodes["node03"].write("proc/cmdline", site.nodes["node03"].read("proc/cmdline") + " amdgpu.ras_enable=0")
    outcome = site.accept(stages=INSPECTION)
    assert (set(outcome.verdicts().values()), bundles(outcome)) == ({"rejected"}, ["node04"])
    assert outcome.status("node02", "gpu.vram") == "fail"


def test_an_earlier_bundle_goes_although_the_node_is_still_rejected(make_site):
    site = make_site(1, {"node01": ["ecc_uncorrectable"]})
    plant(site.nodes["node01"], "old_rocm")
    assert bundles(site.accept(stages=INSPECTION)) == ["node01"]
    outcome = site.report(waivers=[waiver("gpu.ecc")])
    assert (outcome.verdicts(), bundles(outcome)) == ({"node01": "rejected"}, [])
    assert "vendor\n" not in outcome.output


@pytest.mark.parametrize(("mender", "expected"), [("Site", []), ("vendor", ["node01"])])
def test_a_site_check_says_whose_it_is(make_site, mender, expected):
    check = {"query": "host.kernel", "matches": "no such kernel", "remedy": "Install it.", "mended_by": mender}
    assert bundles(make_site().accept(stages="prerequisites", site_checks={"kernel": check})) == expected
