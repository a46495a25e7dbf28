"""Runs with acceptance_in_service: what is normal, what is new, and that none of it accepts a node."""

import re
import shutil
import subprocess
import tarfile
import time
import zipfile
from unittest import mock

import pytest
from ansible_collections.instinct.acceptance.plugins.plugin_utils.model.values import BadInput
from ansible_collections.instinct.acceptance.plugins.plugin_utils.run import closing, signoff
from ansible_collections.instinct.acceptance.plugins.plugin_utils.verdict import fleet

from extensions.simulator.catalogue import plant
from extensions.simulator.subjects import gpu, hardware, nics, pci, power
from extensions.simulator.subjects.kernel_log import gpu_reset_lines
from tests.support import repair, utc_today, waiver
from tests.unit.plugin_utils.run.test_signoff import options, sign

GPU, OTHER = pci.GPUS[:2]
ROCM, JOBS = "opt/rocm/.info/version", "var/lib/instinct-acceptance/jobs"
PAGE_FAULT = f"amdgpu {GPU}: amdgpu: [gfxhub0] retry page fault (src_id:0 ring:0 vmid:3 pasid:32770)"
needs_keys = pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="needs ssh-keygen")


@pytest.fixture
def accepted(make):
    site, node = make()
    assert site.accept().verdicts() == {"node01": "accepted"}
    return site, node


def day(site, **more):
    return site.accept(in_service=True, **more)


def state(outcome, host="node01"):
    """The verdict, and the checks that fail the run."""
    node = outcome.document["nodes"][host]
    return node["verdict"], {it["id"] for it in node["checks"] if it.get("finding") in node["in_service"]["new"]}


def drift(outcome):
    return [it["observed"] for it in outcome.entries("node01", "node.drift")]


def signed(site, name="signed.tgz", accepted_only=False, **variables):
    if not (key := site.folder / "key").exists():
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    return sign(site, site.folder / name, key, "buyer", variables, accepted_only=accepted_only)[1]


def test_a_customers_job_and_an_update_cost_the_node_nothing(accepted):
    site, node = accepted
    loads = node.listdir(JOBS)
    plant(node, "gpu_busy", "gpu_partitioned")
    gpu.set_state(node, GPU, hotspot_c=92, pcie={**gpu.state(node, GPU)["pcie"], "l0_to_recovery_count": 9000})
    pci.set_link(node, *pci.chain(OTHER)[4:], speed=8)
    node.log(PAGE_FAULT, "Out of memory: Killed process 4711 (python3) total-vm:99kB")
    node.write(ROCM, "7.0.99")
    node.write("sys/class/dmi/id/bios_version", "1.5\n")
    outcome = day(site, stages="burn_in,performance", force=True)
    assert outcome.passed
    assert state(outcome) == ("accepted", set())
    assert outcome.status("node01", "gpu.idle") == outcome.status("node01", "agfhc.hbm_lvl5") == "pass"
    assert {outcome.status("node01", it) for it in ("log.driver", "gpu.partition", "gpu.pcie_link")} == {"warn"}
    assert "BIOS was 1.4a, is 1.5" in drift(outcome)
    assert node.listdir(JOBS) == loads
    assert not (site.results / "vendor").exists()
    assert "In service: nothing new" in outcome.output
    assert site.report().passed
    ordinary = site.accept(stages="prerequisites,health")
    assert "in_service" not in ordinary.document["nodes"]["node01"]
    assert [ordinary.status("node01", it) for it in ("gpu.idle", "agfhc.hbm_lvl5")] == ["fail", "not_run"]


def test_the_driver_is_not_loaded(accepted):
    site, node = accepted
    plant(node, "driver_unloaded")
    assert "gpu.driver" in state(day(site))[1]
    assert not gpu.driver_loaded(node)


@pytest.mark.parametrize(
    ("fault", "check"),
    [
        ("ecc_uncorrectable", "gpu.ecc"),
        ("gpu_hot", "gpu.idle"),
        ("gpu_reset_logged", "log.driver"),
        ("pcie_narrow_link", "gpu.pcie_link"),
        ("pcie_replay_storm", "gpu.pcie_errors"),
        ("dimm_missing", "memory.total"),
    ],
)
def test_a_fault_on_a_busy_node_fails_one_run_and_stays_open(accepted, fault, check):
    site, node = accepted
    plant(node, "gpu_busy", fault)
    first = day(site)
    assert not first.passed
    assert state(first)[0] == "rejected"
    assert check in state(first)[1]
    with zipfile.ZipFile(site.results / "vendor/node01.zip") as bundle:
        assert any(b"amd-smi metric" in bundle.read(it) for it in bundle.namelist() if it.endswith("inventory.txt"))
    second = day(site)
    assert second.passed
    assert state(second) == ("rejected", set())
    assert "still NOT accepted" in second.output
    assert f'check="{check}",status="fail"' in (site.results / "metrics.prom").read_text()


def test_a_link_that_is_slow_under_load_or_at_the_root_port_or_narrow_too_is_a_fault(accepted):
    site, node = accepted
    plant(node, "gpu_busy")
    pci.set_link(node, *pci.chain(GPU)[4:], speed=8)
    pci.set_link(node, *pci.chain(OTHER), speed=8)
    pci.set_link(node, *pci.chain(pci.GPUS[2])[4:], speed=8, width=8)
    failed = [it["subject"] for it in day(site).entries("node01", "gpu.pcie_link") if it["status"] == "fail"]
    assert failed == list(pci.GPUS[:3])


def test_a_page_fault_does_not_hide_the_reset_beside_it(accepted):
    site, node = accepted
    node.log(PAGE_FAULT, *gpu_reset_lines(GPU))
    assert [it["status"] for it in day(site).entries("node01", "log.driver")] == ["fail", "warn"]


def test_only_a_repair_and_a_test_out_of_service_close_a_fault(accepted):
    site, node = accepted
    gpu.add_ecc_errors(node, GPU, ue=1)
    assert not day(site, check_mode=True).passed
    assert not day(site).passed, "check mode has told nobody"
    gpu.add_ecc_errors(node, GPU, ue=1)
    assert state(day(site)) == ("rejected", {"gpu.ecc"}), "a counter that has grown is new"
    power.reboot(node)
    node.write(ROCM, "7.0.99")
    assert state(day(site)) == ("rejected", set())
    repaired = day(site, repairs=[repair("gpu.ecc")])
    assert state(repaired) == ("incomplete", set())
    assert "without acceptance_in_service" in repaired.entry("node01", "gpu.ecc")["remedy"]
    assert site.accept().passed
    assert state(day(site)) == ("accepted", set())


def test_an_update_does_not_close_a_crash(accepted):
    site, node = accepted
    node.log("BUG: kernel NULL pointer dereference, address: 0000000000000008")
    assert state(day(site)) == ("rejected", {"log.kernel"})
    node.write(ROCM, "7.0.99")
    power.reboot(node)
    assert state(day(site)) == ("rejected", set())


def test_a_fault_that_a_killed_run_saw_is_new_to_the_next(accepted):
    site, node = accepted
    plant(node, "ecc_uncorrectable")
    with mock.patch.object(closing, "close_run", side_effect=KeyboardInterrupt), pytest.raises(KeyboardInterrupt):
        day(site)
    assert state(day(site)) == ("rejected", {"gpu.ecc"})


def test_corrected_errors_are_limited_by_the_day(accepted):
    site, node = accepted
    now = time.time()

    def after(days, errors):
        hardware.count_memory_errors(node, slot, corrected=errors)
        node.log(f"amdgpu {GPU}: amdgpu: {errors} new correctable hardware errors detected in umc block")
        with mock.patch("time.time", return_value=now + days * 86400):
            return day(site)

    with hardware.changed(node) as parts:
        slot = next(iter(parts["dimms"]))
    for days, errors in ((1, 80), (2, 80), (5, 250), (6, 60)):
        outcome = after(days, errors)
        assert state(outcome) == ("accepted", set())
    assert outcome.status("node01", "host.dimms") == outcome.status("node01", "log.driver") == "warn"
    assert state(after(6.1, 60)) == ("accepted", set())
    assert state(after(6.2, 60)) == ("rejected", {"host.dimms", "log.driver", "log.kernel"})


def test_a_log_that_has_lost_its_beginning_must_reach_the_reading_before(accepted):
    site, node = accepted
    node.set_knobs("kernel_log", no_journal=True)

    def chatter(start, count):
        node.append("sim/kernel.log", "".join(f"[{start + it:5}.000000] br0: port 1 is up\n" for it in range(count)))

    chatter(9000, 50)
    assert day(site).passed
    node.set_knobs("kernel_log", ring_lines=40)
    chatter(9100, 10)
    assert state(day(site)) == ("accepted", set())
    chatter(9200, 50)
    assert state(day(site)) == ("incomplete", {"log.driver", "log.kernel"})


def test_missing_evidence_fails_one_run_and_is_never_healthy(accepted):
    site, _node = accepted
    day(site)
    site.unreachable.add("node01")
    first = day(site)
    assert not first.passed
    assert "node.access" in state(first)[1]
    assert state(day(site)) == ("incomplete", set())
    assert not site.report().passed
    site.unreachable.clear()
    assert state(day(site)) == ("accepted", set())


def test_a_node_that_was_never_accepted_stays_so(make):
    site, _node = make(faults={"node01": ["old_rocm"]})
    health_only = site.folder / "health.yml"
    health_only.write_text("extends: mi355x\nstages: [prerequisites, health]\n")
    site.host_variables["node01"]["profile"] = str(health_only)
    assert site.accept().verdicts() == {"node01": "rejected"}
    for _day in range(2):
        outcome = day(site)
        assert outcome.passed
        assert state(outcome) == ("incomplete", set())
        assert [it["id"] for it in outcome.document["nodes"]["node01"]["checks"] if it["status"] == "not_run"] == [
            "node.in_service"
        ]
    assert not site.report(in_service=False).passed
    with pytest.raises(BadInput, match="in_service"):
        day(site, waivers=[waiver("node.in_service")])


def test_a_run_in_check_mode_is_no_acceptance(make):
    site, *_nodes = make(2, stages="prerequisites, health")
    strict = {"rocm.version": {"minimum": "99.0"}}
    site.accept(overrides=strict)
    assert site.accept(limit=["node01"], check_mode=True, overrides={}).verdicts()["node01"] == "accepted"
    site.accept(limit=["node02"], overrides=strict)
    assert day(site, overrides=strict).status("node01", "node.in_service") == "not_run"


def test_a_replaced_gpu_is_owed_a_burn_in(accepted):
    site, node = accepted
    serial = gpu.swap_gpu(node, GPU)
    outcome = day(site)
    assert state(outcome) == ("incomplete", set())
    assert serial in outcome.entry("node01", "node.in_service")["observed"]
    assert outcome.status("node01", "agfhc.hbm_lvl5") == "not_run"
    assert site.accept().passed
    assert state(day(site)) == ("accepted", set())


def test_a_reboot_is_a_warning_for_a_day(accepted):
    site, node = accepted
    power.reboot(node)
    assert [day(site).status("node01", "node.in_service") for _day in range(2)] == ["warn", "pass"]


def test_a_fault_that_ended_in_a_reboot_is_found_in_the_journal(accepted):
    site, node = accepted
    node.log(PAGE_FAULT, *gpu_reset_lines(OTHER))
    power.reboot(node)
    power.reboot(node)
    outcome = day(site)
    assert state(outcome) == ("rejected", {"log.driver", "log.kernel"})
    (failure,) = [it for it in outcome.entries("node01", "log.driver") if it["status"] == "fail"]
    assert failure["subject"] == OTHER
    assert failure["observed"].startswith("before the reboot: amdgpu")
    assert state(day(site)) == ("rejected", set())
    node.set_knobs("kernel_log", volatile_journal=True)
    power.reboot(node)
    assert "the journal has not kept that boot" in day(site).entry("node01", "node.in_service")["observed"]


@pytest.mark.parametrize("first_is_gone", ["with the reboot", "from the log"])
def test_a_waived_reset_does_not_hide_the_next(accepted, first_is_gone):
    site, node = accepted
    waivers, calm = [waiver("log.driver"), waiver("log.kernel")], node.read("sim/kernel.log")
    node.log(*gpu_reset_lines(GPU))
    assert state(day(site, waivers=waivers)) == ("accepted", set())
    if first_is_gone == "from the log":
        node.write("sim/kernel.log", calm)
        day(site, waivers=waivers)
    node.log(*gpu_reset_lines(GPU))
    if first_is_gone == "with the reboot":
        power.reboot(node)
    assert state(day(site, waivers=waivers)) == ("rejected", {"log.driver", "log.kernel"})


def test_a_fault_that_was_read_before_the_reboot_is_not_new_after_it(accepted):
    site, node = accepted
    node.log(*gpu_reset_lines(GPU), *gpu_reset_lines(GPU))
    day(site)
    power.reboot(node)
    assert state(day(site)) == ("rejected", set())


@needs_keys
def test_a_fault_that_failed_no_run_is_still_new(make):
    site, node, _other = make(2)
    site.accept()
    plant(node, "ecc_uncorrectable")
    assert site.accept(stages="prerequisites").passed
    signed(site, accepted_only=True)
    assert state(day(site)) == ("rejected", {"gpu.ecc"})


def test_a_rolling_update_of_firmware_is_drift(make):
    site, first, *_others = make(3)
    site.accept()
    first.write("sys/class/dmi/id/bios_version", "1.5\n")
    outcome = day(site)
    assert set(outcome.verdicts().values()) == {"accepted"}
    assert outcome.status("node01", "firmware.consistent") == "warn"
    assert set(day(site, retired=["node03"], limit=["node01", "node02"]).verdicts().values()) == {"accepted"}


def test_what_only_warns_in_service_keeps_its_waiver_and_is_not_told_as_mended(make):
    site, *_nodes = make(3, {"node01": ["old_bios", "old_rocm"]})
    stages = site.folder / "health.yml"
    stages.write_text("extends: mi355x\nstages: [prerequisites, health]\n")
    old_rocm = site.accept(profile=str(stages)).entry("node01", "rocm.version")["finding"]
    waivers = [waiver("firmware.consistent"), waiver(finding=old_rocm)]
    site.accept(profile=str(stages), waivers=waivers)
    for given, status in ((waivers, "waived"), ([], "warn")):
        outcome = day(site, profile=str(stages), waivers=given)
        assert state(outcome) == ("accepted", set())
        assert {outcome.status("node01", it) for it in ("firmware.consistent", "rocm.version")} == {status}
        assert not any(it["closed"] for it in outcome.document["findings"])
        assert not {"agreement", "closing"} & {it["kind"] for it in outcome.document["nodes"]["node01"]["story"]}


def test_one_host_can_be_in_service_while_another_is_tested(make):
    site, serving, tested = make(2)
    site.host_variables["node01"]["in_service"] = "Yes"
    plant(serving, "gpu_busy")
    outcome = site.accept()
    assert outcome.passed
    assert outcome.verdicts() == {"node01": "incomplete", "node02": "accepted"}
    assert tested.listdir(JOBS) and not serving.exists(JOBS)


def test_other_small_parts_are_drift_and_a_lost_gpu_is_told_once(accepted):
    site, node = accepted
    with hardware.changed(node) as parts:
        slot, dimm = next(iter(parts["dimms"].items()))
        was, dimm["serial"] = dimm["serial"], "NEW4711"
    outcome = day(site)
    assert state(outcome) == ("accepted", set())
    assert drift(outcome) == [f"dimm {slot}: serial was {was}, is NEW4711"]
    plant(node, "gpu_missing")
    (lost,) = [it for it in drift(day(site)) if "GPU" in it]
    assert re.fullmatch(rf"GPU {pci.GPUS[5]}: serial was \d+, is none \(OAM \d\)", lost)


def test_drift_can_be_made_to_fail_and_be_owned_up_to(accepted):
    site, node = accepted
    node.write(ROCM, "7.0.99")
    strict = {"fail_on": "firmware"}
    assert state(day(site, overrides={"node.drift": strict})) == ("rejected", {"node.drift"})
    with mock.patch("time.time", return_value=time.time() + 86400):
        since = {"node.drift": {**strict, "accepted_since": time.strftime("%Y-%m-%d", time.gmtime(time.time()))}}
        assert [state(day(site, overrides=since))[0] for _day in range(2)] == ["accepted"] * 2
        node.write(ROCM, "7.0.100")
        assert state(day(site, overrides=since)) == ("rejected", {"node.drift"})


def test_the_nics_of_a_tested_fabric_are_read_too(make):
    site, node, _other = make(2)
    fabric = site.folder / "fabric.yml"
    fabric.write_text("extends: [mi355x, parts/fabric]\nstages: [prerequisites, health, fabric]\n")
    for variables in site.host_variables.values():
        variables["profile"] = str(fabric)
    assert site.accept().passed
    for name in nics.devices(node):
        node.write(f"sys/class/infiniband/{name}/fw_ver", "234.0.1.0\n")
    power.reboot(node)
    jobs = node.listdir(JOBS)
    assert day(site).document["verdict"] == "accepted"
    plant(node, "nic_port_down")
    outcome = day(site)
    assert [state(outcome, host) for host in site.nodes] == [("rejected", {"nic.ports"}), ("accepted", set())]
    assert node.listdir(JOBS) == jobs


@needs_keys
def test_the_sign_off_is_the_baseline_and_a_later_one_says_how_it_was_judged(accepted):
    site, node = accepted
    node.write(ROCM, "7.0.50")
    site.accept()
    signed(site)
    node.write(ROCM, "7.0.99")
    outcome = day(site)
    assert drift(outcome) == ["ROCm was 7.0.50, is 7.0.99"]
    assert f"signed off on {utc_today()}" in outcome.entry("node01", "node.in_service")["observed"]
    assert "Judged in service, which is no new acceptance" in signed(site, "later.tgz")
    with tarfile.open(site.folder / "later.tgz") as archive:
        for name in ("README.txt", "report.html"):
            assert b"Judged in service" in archive.extractfile(f"signoff/{name}").read()
    assert drift(day(site)) == ["ROCm was 7.0.50, is 7.0.99"]
    (allowed := site.folder / "allowed").write_text(f"buyer {(site.folder / 'key.pub').read_text()}")
    for name in ("signed.tgz", "later.tgz"):
        assert signoff.verify(options(file=site.folder / name, allowed_signers=allowed), print)["verdict"] == "accepted"


@needs_keys
def test_a_signed_waiver_holds_until_it_expires_and_covers_nothing_new(make, monkeypatch):
    site, node = make(faults={"node01": ["rccl_slow"]})
    site.accept()
    plant(node, "pcie_narrow_link")
    site.accept()
    waivers = [waiver(it, expires="2900-01-01") for it in ("gpu.pcie_link", "rccl.all_reduce")]
    signed(site, waivers=waivers)
    node.write(ROCM, "7.0.99")
    pci.set_link(node, *pci.chain(GPU)[4:], width=4)
    outcome = day(site, waivers=waivers[:1])
    assert state(outcome) == ("rejected", {"gpu.pcie_link"})
    assert [it["status"] for it in outcome.entries("node01", "gpu.pcie_link")] == ["fail", "waived"]
    assert outcome.status("node01", "rccl.all_reduce") == "waived"
    assert state(day(site)) == ("rejected", set())
    monkeypatch.setattr(fleet, "utc_today", lambda: "2900-01-02")
    expired = day(site)
    assert state(expired) == ("rejected", {"gpu.pcie_link", "rccl.all_reduce"})
    assert "EXPIRED waiver: rccl.all_reduce" in expired.output


@needs_keys
@pytest.mark.parametrize("still_in_the_inventory", [True, False])
def test_a_signed_waiver_covers_no_other_condition_or_gap(accepted, still_in_the_inventory):
    site, node = accepted
    gpu.add_ecc_errors(node, GPU, ue=1)
    site.accept()
    signed(site, waivers=[waiver("gpu.ecc")])
    waivers = [waiver("gpu.ecc")] * still_in_the_inventory
    assert state(day(site, waivers=waivers)) == ("accepted", set())
    plant(node, "ecc_reporting_off")
    assert {it["status"] for it in day(site, waivers=waivers).entries("node01", "gpu.ecc")} >= {"fail", "unknown"}
