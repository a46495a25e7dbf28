"""The cache of quiet days in service saves work, and changes no verdict."""

import json
import random
import shutil

import pytest
from ansible_collections.instinct.acceptance.plugins.plugin_utils.model.values import BadInput
from ansible_collections.instinct.acceptance.plugins.plugin_utils.records import quiet_days
from ansible_collections.instinct.acceptance.plugins.plugin_utils.records.archive import Archive

from extensions.simulator.fleet import write_fleet
from extensions.simulator.subjects import gpu, hardware, pci, power
from extensions.simulator.subjects.kernel_log import gpu_reset_lines
from tests.support import Site, repair, waiver
from tests.unit.plugin_utils.verdict.test_in_service import PAGE_FAULT, needs_keys, signed

GPU = pci.GPUS[0]
EVENTS = {
    2: lambda node: gpu.set_state(node, GPU, hotspot_c=80),  # Only a stricter limit fails this day.
    3: lambda node: gpu.set_state(node, GPU, hotspot_c=50),
    5: lambda node: (node.write("opt/rocm/.info/version", "7.0.99"), power.reboot(node)),
    8: lambda node: pci.set_link(node, *pci.chain(GPU)[4:], width=8),
    9: lambda node: pci.set_link(node, *pci.chain(GPU)[4:]),
    11: lambda node: hardware.log_event(node, "Memory #0x01", "Uncorrectable ECC"),
}
DAYS, A_QUIET_RUN = 17, "0004"


@pytest.fixture(scope="module")
def lived(tmp_path_factory):
    """node01 has the EVENTS. node02 has none, and is only in the first runs and the last."""
    folder = tmp_path_factory.mktemp("days")
    site, profile = Site(folder, write_fleet(folder / "fleet", 2)), folder / "health.yml"
    profile.write_text("extends: mi355x\nstages: [prerequisites, health]\n")
    site.host_variables = {host: {"profile": str(profile)} for host in site.nodes}
    site.accept()
    site.failed_on = []
    for day in range(DAYS):
        EVENTS.get(day, lambda _node: None)(site.nodes["node01"])
        gpu.add_ecc_errors(site.nodes["node01"], GPU, ce=1)
        if not site.accept(in_service=True, limit=None if day in (0, 1, 2, DAYS - 1) else ["node01"]).passed:
            site.failed_on.append(day)
    return site


@pytest.fixture
def site(lived, tmp_path):
    copy = Site(tmp_path, lived.nodes)
    copy.host_variables = lived.host_variables
    shutil.copytree(lived.results, copy.results)
    return copy


def judged_runs(site):
    return {int(it.run[:4]) for it in Archive(site.results).history_of("node01")}


def timeless(outcome):
    document = outcome.document
    for node in document["nodes"].values():
        node["story"] = [{**it, "at": None} if it["kind"] == "now" else it for it in node["story"]]
    return {**document, "generated_at": None}


def quiet_file(site, pattern="nodes/node01/*inventory.json"):
    assert int(A_QUIET_RUN) not in judged_runs(site)
    return next(site.results.glob(f"runs/{A_QUIET_RUN}-*/{pattern}"))


def test_only_the_days_around_a_change_are_judged_again(lived):
    assert lived.failed_on == [8, 11]
    assert "Also lists 4 runs in service" in (lived.results / "report.html").read_text()
    assert set(range(1, DAYS + 2)) - judged_runs(lived) == {3, 4, 5, 6, 7, 8, 16}


@pytest.mark.parametrize("content", [None, b"", b"[]", b'{"key": "", "known": {"spans": 1}}'])
def test_the_verdict_is_the_same_without_it_and_it_is_made_again(site, content):
    cached, runs, file = timeless(site.report()), judged_runs(site), site.results / quiet_days.FILE
    file.unlink() if content is None else file.write_bytes(content)
    assert len(judged_runs(site)) == DAYS + 1
    assert timeless(site.report()) == cached
    assert judged_runs(site) == runs


def live_at_random(site, seed, days):
    """Yields after each day. Most are quiet."""
    chance, node, given, today = random.Random(seed), site.nodes["node01"], {}, {}
    events = [
        *EVENTS.values(),
        lambda node: gpu.add_ecc_errors(node, GPU, ue=1),
        lambda node: gpu.set_state(node, GPU, hotspot_c=95),
        lambda node: gpu.swap_gpu(node, GPU),
        lambda node: node.log(PAGE_FAULT),
        lambda node: node.log(*gpu_reset_lines(GPU)),
        lambda _node: site.unreachable.add("node01"),
        lambda _node: given.update(waivers=[waiver(it) for it in chance.sample(checks, 2)]),
        lambda _node: given.update(repairs=[repair(chance.choice(checks))]),
        lambda _node: today.update(check_mode=True),
        lambda _node: today.update(in_service=False),
    ]
    checks = ["gpu.ecc", "gpu.idle", "gpu.pcie_link", "log.driver"]
    for _day in range(days):
        today.update(in_service=True, check_mode=False)
        site.unreachable.clear()
        for event in chance.sample(events, 2) if chance.random() < 0.25 else ():
            event(node)
        site.accept(**given, **today)
        yield given


def judged_with_and_without_it(site, given):
    cached = timeless(site.report(**given))
    (site.results / quiet_days.FILE).unlink(missing_ok=True)
    return cached, timeless(site.report(**given))


def test_the_verdict_is_the_same_without_it_after_random_days(make_site, tmp_path):
    site, profile = make_site(), tmp_path / "health.yml"
    profile.write_text("extends: mi355x\nstages: [prerequisites, health]\n")
    site.host_variables["node01"]["profile"] = str(profile)
    site.accept()
    *_earlier, given = live_at_random(site, seed=1, days=16)
    assert len(judged_runs(site)) < 17
    cached, anew = judged_with_and_without_it(site, given)
    assert cached == anew


def test_it_does_not_outlive_an_edit_or_the_release(site, monkeypatch):
    file = site.results / quiet_days.FILE
    stored = json.loads(content := file.read_bytes())
    stored["known"]["spans"]["node01"] = [["0", stored["known"]["spans"]["node01"][-1][1]]]
    file.write_text(json.dumps(stored))
    assert len(judged_runs(site)) == DAYS + 1
    file.write_bytes(content)
    monkeypatch.setattr(quiet_days, "collection_version", lambda: "99.0.0")
    assert len(judged_runs(site)) == DAYS + 1


@pytest.mark.parametrize("how", ["report", "accept"])
def test_a_stricter_limit_finds_what_a_quiet_day_held(site, how):
    quiet_file(site)
    outcome = getattr(site, how)(in_service=True, overrides={"gpu.idle": {"fail_from_c": 78}})
    assert outcome.entry("node01", "gpu.idle")["observed"] == "hotspot at 80 C when idle"


@pytest.mark.parametrize(
    "pattern", ["nodes/node01/*inventory.json", "nodes/node01/*.txt.gz", "verdict.json", "SHA256SUMS"]
)
def test_report_finds_altered_evidence_and_the_next_run_knows_of_it(site, pattern):
    with quiet_file(site, pattern).open("ab") as file:
        file.write(b" ")
    for outcome in (site.report, lambda: site.accept(in_service=True)):
        assert "record.integrity" in {it["check"] for it in outcome().document["findings"]}


def test_added_evidence_and_a_missing_run_are_found(site):
    file = quiet_file(site)
    shutil.copy(file, file.with_name("1-inventory.json"))
    assert "not covered by the seal" in site.report().entry("node01", "record.integrity")["observed"]
    shutil.rmtree(next(site.results.glob("runs/0016-*")))
    assert "is missing" in site.accept(in_service=True).entry("node02", "record.integrity")["observed"]


@needs_keys
def test_a_sign_off_finds_altered_evidence(site):
    quiet_file(site, "nodes/node02/*.txt.gz").write_text("nothing")
    with pytest.raises(BadInput, match="incomplete: node02"):
        signed(site)
