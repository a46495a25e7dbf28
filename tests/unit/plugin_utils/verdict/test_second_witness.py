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
from tests.unit.plugin_utils.verdict.test_ledger import GPU, KERNEL, health, lasting, trade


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
