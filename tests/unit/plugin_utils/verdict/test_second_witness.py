"""What a node carries into a new results folder, or to a new inventory name."""

from unittest import mock

import pytest
from ansible_collections.instinct.acceptance.plugins.module_utils.base.copy_store import CopyStore
from ansible_collections.instinct.acceptance.plugins.module_utils.base.machine import Machine
from ansible_collections.instinct.acceptance.plugins.module_utils.jobs import tool_module
from ansible_collections.instinct.acceptance.plugins.module_utils.jobs.control import Jobs
from ansible_collections.instinct.acceptance.plugins.plugin_utils.run.errors import ModuleFailed
from ansible_collections.instinct.acceptance.plugins.plugin_utils.run.node import NodeRun

from extensions.simulator.standin import script_load
from extensions.simulator.subjects import nics
from extensions.simulator.subjects.gpu import add_ecc_errors, swap_gpu
from extensions.simulator.subjects.kernel_log import gpu_reset_lines
from extensions.simulator.subjects.pci import set_link
from extensions.simulator.subjects.power import reboot
from tests.node_files import STATE, steps_begun
from tests.support import repair
from tests.unit.plugin_utils.verdict.test_ledger import GPU, KERNEL, RCCL_PAIRS_ONLY, health, lasting, trade

TRAINS = """
extends: mi355x
checks:
  agfhc.pcie_lvl3: {enabled: false}
  rccl.all_reduce: {enabled: false}
  workload.jax_single_node: {requirement: It trains}
"""


def in_new_folder(site):
    site.results = site.results.with_name(f"{site.results.name}+")
    return "node01"


def under_new_name(site):
    site.nodes["gpu01"], site.host_variables["gpu01"] = site.nodes.pop("node01"), site.host_variables.pop("node01")
    for variables in site.host_variables.values():
        variables["retired"] = ["node01"]
    return "gpu01"


def test_a_server_keeps_its_passes_under_a_new_name_unless_they_are_forced(make):
    site, node = make()
    site.accept()
    outcome = site.accept([under_new_name(site)])
    assert outcome.verdicts() == {"gpu01": "accepted"} and len(steps_begun(node)) == 2
    assert outcome.entry("gpu01", "agfhc.hbm_lvl5")["observed"].startswith("as node01: ")
    script_load(node, "hbm_lvl5", outcome="no_results")
    assert site.accept(force=True).verdicts() == {"gpu01": "incomplete"}


@pytest.mark.parametrize("change", [in_new_folder, under_new_name])
def test_a_failed_criterion_comes_along_and_so_does_its_withdrawal(make, change):
    site, _node = make()
    health(site, site_checks=KERNEL)
    host = change(site)
    assert health(site).status(host, "site.kernel") == "fail"
    health(site, site_checks={})
    in_new_folder(site)
    assert health(site).passed


@pytest.mark.parametrize("change", [in_new_folder, under_new_name])
def test_a_serial_that_cannot_be_read_is_no_replacement(make, change):
    site, node = make(1, {"node01": ["machine_check_logged"]})
    health(site)
    reboot(node)
    for name in ("product_serial", "board_serial"):
        node.remove(f"sys/class/dmi/id/{name}")
    host = change(site)
    assert health(site).status(host, "log.kernel") == "fail"


def test_a_nic_s_fault_counts_without_the_fabric_stage(make):
    site, node = make()
    set_link(node, nics.bridge_of(3), nics.address_of(3), width=8)
    site.accept(stages="fabric")
    in_new_folder(site)
    assert health(site).verdicts() == {"node01": "rejected"}


def test_a_node_keeps_the_fault_of_a_gpu_that_came_from_another(make):
    site, first, second = make(2)
    add_ecc_errors(first, GPU, ue=1)
    health(site)
    trade(first, GPU, second, GPU)
    reboot(first)
    health(site)
    in_new_folder(site)
    assert health(site, limit=["node02"]).status("node02", "gpu.ecc") == "fail"


def test_a_fault_under_a_tool_s_module_alone_follows_its_gpu(make):
    site, first, second = make(2)
    script_load(first, "hbm_lvl5", log=gpu_reset_lines(GPU))
    step = {"key": "agfhc", "kind": "agfhc", "params": {"recipe": "hbm_lvl5"}, "timeout_s": 60}
    Jobs(machine := Machine(first.root)).start([step], context=tool_module.job_context(machine))
    trade(first, GPU, second, GPU)
    reboot(first)
    assert health(site).verdicts() == {"node01": "incomplete", "node02": "rejected"}


@pytest.mark.parametrize("fault", ["agfhc_hbm_failure", "machine_check_logged"])
def test_a_new_results_folder_learns_the_fault_and_its_repair_from_the_node(make, fault):
    site, node = make(1, {"node01": [fault]})
    (found,) = lasting(site.accept())
    script_load(node, "hbm_lvl5")
    reboot(node)
    site.results = site.folder / "second"
    outcome = site.accept()
    assert not outcome.passed and [it["id"] for it in lasting(outcome)] == [found["id"]]
    site.results = site.folder / "third"
    assert site.accept(repairs=[repair(finding=found["id"])]).verdicts() == {"node01": "accepted"}
    site.results = site.folder / "fourth"
    assert site.accept().verdicts() == {"node01": "accepted"}


def test_a_damaged_copy_is_no_pass_and_check_mode_leaves_none(make):
    site, node = make(1, {"node01": ["machine_check_logged"]})
    health(site, check_mode=True)
    assert not node.exists(STATE)
    health(site)
    health(site)
    (copy,) = (node / STATE).glob("copies/*")
    copy.write_bytes(copy.read_bytes()[:100])
    reboot(node)
    site.results = site.folder / "second"
    assert "is damaged" in health(site).entry("node01", "node.access")["observed"]


@pytest.mark.parametrize("change", [in_new_folder, lambda _site: None])
def test_a_damaged_result_may_have_held_a_fault(make, change):
    site, node = make()
    site.accept(wait=False)
    for result in (node / STATE).glob("jobs/*/00/result.json"):
        result.write_text('{"outcome": "fai')
    site.accept()
    change(site)
    assert site.accept(force=True).verdicts() == {"node01": "incomplete"}
    assert site.accept(repairs=[repair("agfhc.hbm_lvl5")]).verdicts() == {"node01": "accepted"}


def test_the_operator_is_told_of_a_node_that_cannot_keep_its_copy(make):
    site, node = make(1, {"node01": ["machine_check_logged"]})
    with mock.patch.object(CopyStore, "keep", side_effect=ModuleFailed("No space left on device")):
        assert "could not keep its copy of the findings (No space left" in health(site).output
    reboot(node)
    assert "could not keep" not in health(site).output
    in_new_folder(site)
    assert health(site).verdicts() == {"node01": "rejected"}


def test_a_copy_never_stands_for_a_reading(make, monkeypatch):
    site, _node = make(1, {"node01": ["machine_check_logged"]})
    health(site)
    in_new_folder(site)
    with monkeypatch.context() as killed, pytest.raises(KeyboardInterrupt):
        killed.setattr(NodeRun, "record_reading", mock.Mock(side_effect=KeyboardInterrupt))
        health(site)
    assert site.report().status("node01", "node.access") == "unknown"


def test_a_gpu_that_was_replaced_just_before_a_rename_has_not_moved(make):
    site, node = make(1, {"node01": ["agfhc_hbm_failure"]})
    site.accept()
    script_load(node, "hbm_lvl5")
    swap_gpu(node, GPU)
    assert site.accept([under_new_name(site)]).verdicts() == {"gpu01": "accepted"}


@pytest.mark.parametrize("change", [in_new_folder, under_new_name])
def test_an_optional_test_that_gave_no_answer_stays_owed(make, change):
    site, node = make()
    script_load(node, "minihpl", crash=True)
    site.accept(overrides={"agfhc.minihpl": {"enabled": True}})
    host = change(site)
    assert health(site).status(host, "agfhc.minihpl") == "unknown"
    script_load(node, "minihpl")
    assert site.accept().verdicts() == {host: "accepted"}
    in_new_folder(site)
    assert site.accept().verdicts() == {host: "accepted"} and steps_begun(node).count("agfhc.minihpl") == 2


def test_a_passed_run_that_the_new_record_does_not_ask_for_leaves_no_gap(make):
    site, _node = make()
    extra = {"rccl.all_reduce": {"extra_runs": {"tuning": {"sweep": {"algorithm": ["Ring", "Tree"]}}}}}
    assert site.accept(overrides=extra).passed
    in_new_folder(site)
    assert health(site).status("node01", "rccl.all_reduce") == "not_run"
    assert not list(site.results.glob("runs/*/nodes/node01/*-copy*"))


@pytest.mark.parametrize("change", [in_new_folder, under_new_name])
def test_an_older_pass_does_not_outrank_a_crash_in_another_record(make, change):
    site, node = make()
    site.accept()
    first_folder, variables = site.results, dict(site.host_variables["node01"])
    change(site)
    script_load(node, "hbm_lvl5", crash=True)
    site.accept(force=True)
    site.results, site.nodes = first_folder, {"node01": node}
    site.host_variables = {"node01": {**variables, "retired": ["gpu01"]}}
    assert health(site).status("node01", "agfhc.hbm_lvl5") == "unknown"
    script_load(node, "hbm_lvl5")
    assert site.accept().verdicts() == {"node01": "accepted"}


@pytest.mark.parametrize("change", [in_new_folder, under_new_name])
def test_a_fabric_test_that_could_name_no_node_stays_owed(make, change):
    site, _first, second = make(2, {"node02": ["fabric_slow"]})
    site.host_variables["node01"]["fabric_address"] = "node01"
    site.accept(stages="fabric", overrides=RCCL_PAIRS_ONLY)
    host = change(site)
    assert health(site, overrides=RCCL_PAIRS_ONLY).status(host, "fabric.rccl_pairs") == "unknown"
    second.remove("sim/knobs/rccl.json")
    assert site.accept(stages="fabric", overrides=RCCL_PAIRS_ONLY).passed
    in_new_folder(site)
    assert not health(site, overrides=RCCL_PAIRS_ONLY).entries(host, "fabric.rccl_pairs")


@pytest.mark.parametrize("change", [in_new_folder, under_new_name])
@pytest.mark.parametrize("work, status", [("none", "pass"), ("replacement", "not_run"), ("repair", "not_run")])
def test_an_attestation_belongs_to_the_hardware_that_it_was_first_given_for(make, tmp_path, change, work, status):
    site, node = make()
    (log := tmp_path / "jax.log").write_text("trained")
    given = {"check": "workload.jax_single_node", "file": str(log), "owner": "ml", "statement": "It trained"}
    (profile := tmp_path / "trains.yml").write_text(TRAINS)
    variables = {"profile": str(profile), "attestations": [given], "stages": "health,performance"}
    site.accept(**variables)
    if work == "replacement":
        swap_gpu(node, GPU)
    elif work == "repair":
        add_ecc_errors(node, GPU, ue=1)
        site.accept(**variables)
        reboot(node)
        site.accept(**variables, repairs=[repair("gpu.ecc")])
    host = change(site)
    assert site.accept(**variables).status(host, given["check"]) == status
    log.write_text("trained again")
    assert site.accept(**variables).status(host, given["check"]) == "pass"
