"""A node's verdict over many runs."""

import pytest
from ansible_collections.instinct.acceptance.plugins.module_utils.base.machine import Machine
from ansible_collections.instinct.acceptance.plugins.plugin_utils.run.node import NodeRun

from extensions.simulator.catalogue import plant
from extensions.simulator.standin import script_load
from extensions.simulator.subjects.gpu import add_ecc_errors, swap_gpu
from extensions.simulator.subjects.power import reboot
from tests.node_files import steps_begun
from tests.support import waiver

GPU, OTHER_GPU = "0000:05:00.0", "0000:15:00.0"
INSPECT = "prerequisites,health"


def recipes(node):
    return [key.split()[0].removeprefix("agfhc.") for key in steps_begun(node) if key.startswith("agfhc.")]


@pytest.fixture
def site(make_site):
    """Without trials, which add steps to every plan. A test that wants them asks for them."""
    made = make_site()
    made.host_variables["node01"]["trial"] = False
    return made


@pytest.fixture
def node(site):
    return site.nodes["node01"]


def test_stages_merge_and_nothing_is_repeated_unless_forced(site, node):
    site.host_variables["node01"]["trial"] = True
    outcome = site.accept(stages="health")
    assert (outcome.passed, outcome.document["verdict"]) == (True, "incomplete")
    assert outcome.status("node01", "rocm.version") == outcome.status("node01", "agfhc.all_lvl5") == "not_run"
    site.accept(stages="burn_in")
    assert site.accept(stages="prerequisites,performance").document["verdict"] == "accepted"
    assert site.accept().passed
    assert recipes(node) == ["all_lvl5", "hbm_lvl5", "pcie_lvl3"]
    assert site.accept(force=True, stages="performance").passed
    assert steps_begun(node).count("rccl.all_reduce") == 2


def test_an_unhealthy_node_gets_no_load_even_when_only_load_is_asked_for(site, node):
    plant(node, "pcie_slow_bridge")
    outcome = site.accept(stages="burn_in", force=True)
    assert (outcome.passed, outcome.status("node01", "gpu.pcie_link"), recipes(node)) == (False, "fail", [])


def test_check_mode_starts_nothing(site, node):
    outcome = site.accept(check_mode=True)
    assert (outcome.passed, outcome.document["verdict"], recipes(node)) == (True, "incomplete", [])


def test_a_corrected_setting_needs_no_waiver_and_stays_visible(site, node):
    good = node.read("proc/cmdline")
    plant(node, "cmdline_overridden")
    assert not site.accept(stages=INSPECT).passed
    node.write("proc/cmdline", good)
    outcome = site.accept(stages=INSPECT)
    assert outcome.passed
    assert [attempt["id"] for attempt in outcome.document["nodes"]["node01"]["attempts"]] == ["kernel.cmdline"]


def test_a_hardware_fault_counts_until_that_part_is_replaced(site, node):
    add_ecc_errors(node, GPU, ue=1)
    site.accept(stages="health")
    reboot(node)
    assert site.accept(stages="health").entry("node01", "gpu.ecc")["earlier"]
    swap_gpu(node, OTHER_GPU)
    node.write("opt/rocm/.info/version", "7.2.2")
    assert not site.accept(stages="health").passed
    swap_gpu(node, GPU)
    assert site.accept(stages="health").passed


def test_a_host_fault_is_not_cured_by_a_new_gpu(site, node):
    plant(node, "machine_check_logged")
    site.accept(stages="health")
    swap_gpu(node)
    reboot(node)
    assert not site.accept(stages="health").passed
    node.write("sys/class/dmi/id/board_serial", "NEW")
    assert site.accept(stages="health").passed


def test_a_lucky_rerun_needs_a_waiver_under_any_profile(site, node):
    plant(node, "agfhc_pcie_failure")
    site.accept(trial=True)
    script_load(node, "pcie_lvl3")
    assert site.accept().verdicts() == {"node01": "rejected"}
    assert recipes(node).count("pcie_lvl3") == 1
    assert site.accept(force=True).verdicts() == {"node01": "rejected"}
    assert site.report(profile="mi355x-2026-07").status("node01", "agfhc.pcie_lvl3") == "fail"
    outcome = site.accept(waivers=[waiver("agfhc.pcie_lvl3")])
    assert (outcome.document["verdict"], outcome.status("node01", "agfhc.pcie_lvl3")) == ("accepted", "waived")


def test_a_fault_survives_a_profile_that_lacks_its_check(site, node):
    script_load(node, "gfx_lvl4", outcome="fail")
    site.accept(
        profile="mi355x-2026-07",
        stages="burn_in",
        overrides={f"agfhc.{name}": {"rest_s": 0} for name in ("all_lvl5", "hbm_lvl5")},
    )
    assert recipes(node) == ["all_lvl5", *["hbm_lvl5"] * 4, "gfx_lvl4"]
    assert site.report(profile="mi355x").status("node01", "agfhc.gfx_lvl4") == "fail"


def test_a_slow_result_is_tested_again_once_a_setting_changes(site, node):
    plant(node, "rccl_slow")
    site.accept(stages="performance")
    node.set_knobs("rccl", speed=1)
    assert not site.accept(stages="performance", force=True).passed
    node.write("proc/cmdline", node.read("proc/cmdline") + " pcie_aspm=off")
    assert site.accept(stages="performance").passed


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (swap_gpu, f"GPU {GPU} serial changed"),
        (lambda node: node.write("sys/class/dmi/id/board_serial", "NEW"), "board serial changed"),
        (lambda node: node.write("sys/class/dmi/id/bios_version", "9.9"), "BIOS changed"),
        (lambda node: node.write("sys/module/amdgpu/version", "9.9"), "driver changed"),
        (lambda node: node.write("opt/rocm/.info/version", "7.9.0"), "ROCm changed"),
        (lambda node: plant(node, "gpu_firmware_behind_fleet"), "VBIOS part changed"),
    ],
)
def test_a_change_voids_results_and_is_named(site, node, change, named):
    assert site.accept(stages="performance").passed
    change(node)
    entry = site.accept(stages="health", waivers=[waiver("rccl.all_reduce")]).entry("node01", "rccl.all_reduce")
    assert (entry["status"], named in entry["observed"]) == ("not_run", True)


def test_old_evidence_does_not_accept_an_unreachable_node(site):
    site.accept()
    site.unreachable.add("node01")
    assert site.accept().verdicts() == site.report().verdicts() == {"node01": "incomplete"}
    site.unreachable.clear()
    assert site.accept(stages="health").verdicts() == {"node01": "accepted"}


def test_starting_and_returning_then_attaching_from_another_controller(site, node):
    script_load(node, "hbm_lvl5", wait_for="sim/go")
    outcome = site.accept(wait=False)
    assert (outcome.passed, outcome.document["verdict"]) == (True, "incomplete")
    site.results = site.folder / "elsewhere"
    assert site.accept(while_running=lambda: node.write("sim/go", "")).document["verdict"] == "accepted"
    assert recipes(node) == ["all_lvl5", "hbm_lvl5", "pcie_lvl3"]


def test_a_forced_test_in_progress_suspends_the_old_pass(site, node):
    site.accept(stages="performance")
    script_load(node, "all_reduce_perf", wait_for="sim/go")
    assert site.accept(stages="performance", force=True, wait=False).status("node01", "rccl.all_reduce") == "not_run"
    node.write("sim/go", "")
    assert site.accept(stages="performance").status("node01", "rccl.all_reduce") == "pass"


def test_silence_beyond_the_grace_period_costs_the_node_but_not_its_job(site, node):
    outcome = site.accept(stages="performance", grace_seconds=0, while_running=lambda: site.unreachable.add("node01"))
    assert (outcome.passed, outcome.status("node01", "node.access")) == (False, "unknown")
    site.unreachable.clear()
    assert site.accept(stages="performance").passed
    assert steps_begun(node).count("rccl.all_reduce") == 1


def test_waivers_match_by_subject_and_date_and_are_all_reported(site, node):
    add_ecc_errors(node, GPU, ue=1)
    useless = [waiver("gpu.ecc", subject=OTHER_GPU), waiver("gpu.ecc", expires="2020-01-01"), waiver("gpu.idle")]
    outcome = site.accept(stages="health", waivers=useless)
    assert not outcome.passed
    assert [entry["state"] for entry in outcome.document["waivers"]] == ["unused", "expired", "unused"]
    assert "EXPIRED" in outcome.output
    assert site.accept(stages="health", waivers=[waiver("gpu.ecc", subject="05:00.0")]).passed


def test_an_attestation_covers_what_is_not_run_for_these_parts_only(site, node, tmp_path):
    (tmp_path / "jax.json").write_text("step 1000: done")
    check, settings = "workload.jax_single_node", {"profile": "mi355x-2026-07", "stages": "performance"}
    assert site.accept(**settings).status("node01", check) == "not_run"
    settings["attestations"] = [
        {"check": check, "file": str(tmp_path / "jax.json"), "owner": "ml-ops", "statement": "ran"}
    ]
    assert site.accept(**settings).status("node01", check) == "pass"
    assert [path.read_text() for path in site.results.glob("runs/*/nodes/node01/*jax.json")] == ["step 1000: done"]
    swap_gpu(node)
    assert site.accept(**settings).status("node01", check) == "not_run"


def test_a_forced_test_that_could_not_start_does_not_pass_on_the_old_result(site, node, monkeypatch):
    site.accept(stages="performance")
    with monkeypatch.context() as full_disk:
        full_disk.setattr(Machine, "free_bytes", lambda *_: 0)
        outcome = site.accept(stages="performance", force=True)
    assert (outcome.passed, "is full" in outcome.entry("node01", "rccl.all_reduce")["observed"]) == (False, True)
    assert site.accept(stages="performance").passed
    assert steps_begun(node).count("rccl.all_reduce") == 2


def test_a_failure_that_another_record_collected_still_reaches_the_one_that_started_it(site, node):
    plant(node, "rccl_slow")
    site.accept(stages="performance", wait=False)
    own, site.results = site.results, site.folder / "elsewhere"
    assert not site.accept(stages="performance").passed
    node.set_knobs("rccl", speed=1)
    site.results = own
    assert site.accept(stages="performance").status("node01", "rccl.all_reduce") == "fail"
    assert steps_begun(node).count("rccl.all_reduce") == 1


def test_a_host_that_ansible_dropped_is_not_accepted_on_old_evidence(site, monkeypatch):
    site.accept(stages="health")
    monkeypatch.setattr(NodeRun, "first_contact", lambda *_: None)
    assert site.accept(stages="health").status("node01", "node.access") == "unknown"


@pytest.mark.parametrize("stages", ["health", "burn_in"])
def test_a_health_fault_from_before_a_reboot_forbids_load_unless_forced(site, node, stages):
    add_ecc_errors(node, GPU, ue=1)
    site.accept(stages=stages)
    reboot(node)
    assert (site.accept(stages="burn_in").passed, recipes(node)) == (False, [])
    outcome = site.accept(stages="performance", force=True)
    assert (outcome.status("node01", "rccl.all_reduce"), outcome.verdicts()) == ("pass", {"node01": "rejected"})
