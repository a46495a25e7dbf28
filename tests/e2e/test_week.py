"""A delivery's week from first contact to a fault in service, and what its paper tells someone who was not there."""

import contextlib
import shutil
import subprocess
import tarfile
import time
from types import SimpleNamespace
from unittest import mock

import pytest

from extensions.simulator.catalogue import plant
from extensions.simulator.fleet import write_fleet
from extensions.simulator.subjects import gpu, pci, power
from tests.browser import CHROMIUM, NO_CHROMIUM, chromium, opened
from tests.support import Site, repair, run_playbook, waiver
from tests.unit.plugin_utils.run.test_signoff import BUYER, VENDOR, sign

pytestmark = pytest.mark.skipif(
    not CHROMIUM or not shutil.which("pdftotext"), reason=f"{NO_CHROMIUM}, and poppler-utils"
)
FAULTS = {"node01": ["ecc_uncorrectable"], "node02": ["pcie_narrow_link"], "node03": ["old_bios"]}
PARTIES = {"buyer": "Example Compute", "vendor": "Example Servers", "order_number": "PO-4711"}
EXCUSE = "the update is due in January"
DELIVERY = time.time() - 7 * 86400


def date_of(day):
    return time.strftime("%Y-%m-%d", time.gmtime(DELIVERY + day * 86400))


@contextlib.contextmanager
def on(day):
    """From that day's morning, by the clock of the controller and of the nodes."""
    now, morning = time.time, (DELIVERY // 86400 + day) * 86400 + 8 * 3600
    shift = morning - now()
    with mock.patch.multiple(time, time=lambda: now() + shift, time_ns=lambda: int((now() + shift) * 1e9)):
        yield


def paper(report):
    """The text of the printed report, with single spaces."""
    with chromium() as browser, opened(browser, report) as page:
        page.pdf(path=report.with_suffix(".pdf"), prefer_css_page_size=True)
    text = subprocess.run(["pdftotext", "-raw", report.with_suffix(".pdf"), "-"], capture_output=True, check=True)
    return " ".join(text.stdout.decode().split())


@pytest.fixture(scope="module")
def week(tmp_path_factory):
    folder = tmp_path_factory.mktemp("week")
    week = SimpleNamespace(folder=folder, archive=folder / "signed.tar.gz", allowed=folder / "allowed_signers")
    for name in (BUYER, VENDOR):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / name], check=True)
    week.allowed.write_text("".join(f"{it} {(folder / f'{it}.pub').read_text()}" for it in (BUYER, VENDOR)))
    with on(0):
        site = week.site = Site(folder, write_fleet(folder / "fleet", 4, FAULTS))
        delivered = site.accept()
        week.delivered, week.bundles = delivered.verdicts(), sorted(it.name for it in site.results.glob("vendor/*"))
        week.ecc, week.link = delivered.entry("node01", "gpu.ecc"), delivered.entry("node02", "gpu.pcie_link")
    with on(1):
        week.new_serial = gpu.swap_gpu(site.nodes["node01"], week.ecc["subject"])
        power.reboot(site.nodes["node01"])
        site.accept(limit=["node01"])
    with on(2):
        pci.set_link(site.nodes["node02"], *pci.chain(week.link["subject"])[4:])
        week.unrecorded = site.accept(limit=["node02"]).verdicts()["node02"]
        reseated = repair(finding=week.link["finding"], date=date_of(2), ticket="RMA-118", action="reseated the module")
        site.host_variables["node02"]["repairs"] = [reseated]
        site.accept(limit=["node02"])
    with on(3):
        (old_bios,) = (it for it in delivered.document["nodes"]["node03"]["checks"] if it["status"] == "fail")
        site.host_variables["node03"]["waivers"] = [waiver(old_bios["id"], reason=EXCUSE)]
        week.accepted = site.accept().verdicts()
    with on(4):
        sign(site, week.archive, folder / BUYER, BUYER, **PARTIES)
        sign(None, week.archive, folder / VENDOR, VENDOR)
    with on(5):
        plant(site.nodes["node04"], "gpu_busy")
        site.nodes["node04"].write("opt/rocm/.info/version", "7.0.99")
        week.quiet_day = site.accept(in_service=True)
        week.quiet_verdicts = week.quiet_day.verdicts()
    with on(6):
        plant(site.nodes["node04"], "ecc_deferred")
        week.bad_day = site.accept(in_service=True)
    with tarfile.open(week.archive) as archive:
        (folder / "signed.html").write_bytes(archive.extractfile("signoff/report.html").read())
    return week


def assert_in_order(text, *phrases):
    position = 0
    for phrase in phrases:
        assert phrase in text[position:], f"{phrase!r} is not in {text[position:]!r}"
        position = text.index(phrase, position) + len(phrase)


def test_each_node_is_accepted_only_once_its_fault_is_answered(week):
    assert week.delivered == {**dict.fromkeys(FAULTS, "rejected"), "node04": "accepted"}
    assert week.bundles == [f"{host}.zip" for host in FAULTS]
    assert week.unrecorded == "rejected"
    assert set(week.accepted.values()) == {"accepted"}


def test_in_service_only_the_new_fault_fails_a_run(week):
    assert (week.quiet_day.passed, week.quiet_verdicts) == (True, week.accepted)
    assert (week.bad_day.passed, week.bad_day.verdicts()) == (False, {**week.accepted, "node04": "rejected"})
    assert [it.name for it in week.site.results.glob("vendor/*")] == ["node04.zip"]


def test_the_archive_still_verifies_with_both_signatures_and_nothing_else(week, tmp_path):
    given = {"file": str(week.archive), "allowed_signers": str(week.allowed), "expected_signers": [BUYER, VENDOR]}
    outcome = run_playbook("playbooks/verify.yml", None, tmp_path, **{f"signoff_{key}": given[key] for key in given})
    assert outcome.passed and "VERIFIED" in outcome.output, outcome.output


def test_the_signed_paper_tells_the_week(week):
    text, (failed,), (narrow,) = paper(week.folder / "signed.html"), week.ecc["parts"], week.link["parts"]
    assert_in_order(text, *PARTIES.values(), "SIMULATED", "Fleet accepted")
    swap = (date_of(1), f"{failed['serial']} out, {week.new_serial} in", "gpu.ecc passed after the replacement")
    reseat = (date_of(2), "reseated the module", "RMA-118", "gpu.pcie_link passed after the repair")
    assert_in_order(
        text,
        *("History", date_of(0), "OAM 5", failed["serial"], "uncorrectable ECC", *swap, "node01 is accepted"),
        *(date_of(0), narrow["serial"], "x8", *reseat, "node02 is accepted"),
        *("BIOS 1.1", date_of(3), EXCUSE, "node03 is accepted"),
        *("Signed for 4 accepted nodes", "Buyer Name Date Signature", "Vendor Name Date Signature"),
    )
    assert "deferred" not in text


def test_the_paper_from_service_adds_the_sign_off_and_the_new_fault(week):
    (part,) = week.bad_day.entry("node04", "gpu.ecc")["parts"]
    text = paper(week.site.results / "report.html")
    assert_in_order(text, "Fleet rejected", "History", week.new_serial, "RMA-118", EXCUSE, "node03 is accepted")
    since = text.partition("node03 is accepted")[2]
    assert_in_order(since, date_of(4), "Signed", date_of(6), "in service", part["serial"], "node04 is rejected")
