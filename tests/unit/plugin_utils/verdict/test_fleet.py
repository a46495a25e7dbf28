"""What only shows between nodes."""

import shutil

import pytest

from extensions.simulator.catalogue import plant
from extensions.simulator.subjects.gpu import add_ecc_errors, attributes, set_state, state, swap_gpu
from extensions.simulator.subjects.power import reboot

GPU = "0000:05:00.0"


def firmware(outcome):
    return [outcome.status(host, "firmware.consistent") for host in outcome.verdicts()]


def test_limited_runs_merge_and_unseen_hosts_hold_the_fleet_back(make_site):
    site = make_site(2)
    outcome = site.accept(limit=["node01"], trial=False)
    assert (outcome.passed, outcome.verdicts(), outcome.document["verdict"]) == (
        True,
        {"node01": "accepted"},
        "incomplete",
    )
    assert site.accept(limit=["node02"], trial=False).document["verdict"] == "accepted"


def test_a_retired_node_is_left_out_on_record(make_site):
    site = make_site(2, {"node02": ["gpu_missing"]})
    site.accept(stages="health")
    outcome = site.accept(limit=["node01"], stages="health", retired="node02")
    assert (list(outcome.verdicts()), outcome.document["retired"]) == (["node01"], ["node02"])


def test_firmware_is_held_to_the_majority_and_a_tie_is_unknown(make_site):
    site = make_site(3, {"node02": ["old_bios"]})
    assert firmware(site.accept(limit=["node01", "node02"], stages="prerequisites")) == ["unknown", "unknown"]
    assert firmware(site.accept(limit=["node03"], stages="prerequisites")) == ["pass", "fail", "pass"]
    site.host_variables["node02"]["group"] = "other vendor"
    assert firmware(site.accept(stages="prerequisites")) == ["pass", "warn", "pass"]


def test_one_server_under_two_names_is_not_two_servers(make_site):
    site = make_site(2)
    site.nodes["node02"] = site.nodes["node01"]
    outcome = site.accept(stages="health")
    assert [outcome.status(host, "node.identity") for host in site.nodes] == ["unknown", "unknown"]


@pytest.mark.parametrize("origin_is_off", [False, True])
def test_a_fault_follows_its_gpu_into_another_node(make_site, origin_is_off):
    site = make_site(2)
    first, second = site.nodes.values()
    add_ecc_errors(first, GPU, ue=1)
    site.accept(stages="health")
    for name in ("serial_number", "unique_id"):
        shutil.copy(first / f"{attributes(first, GPU)}/{name}", second / f"{attributes(second, GPU)}/{name}")
    set_state(second, GPU, **state(first, GPU))
    swap_gpu(first, GPU)
    reboot(first)
    site.unreachable = {"node01"} if origin_is_off else set()
    outcome = site.accept(stages="health")
    assert [outcome.status(host, "gpu.ecc") for host in site.nodes] == ["fail" if origin_is_off else "pass", "fail"]


@pytest.mark.parametrize(
    ("fault", "check"), [("agfhc_pcie_failure", "agfhc.pcie_lvl3"), ("machine_check_logged", "log.kernel")]
)
def test_a_server_keeps_its_faults_under_a_new_name(make_site, fault, check):
    site = make_site()
    node = site.nodes["node01"]
    plant(node, fault)
    site.accept(stages="health,burn_in", trial=False)
    reboot(node)
    site.nodes = {"gpu-a01": node}
    assert site.accept(stages="health", retired="node01").status("gpu-a01", check) == "fail"


def test_a_report_misses_a_host_that_was_added_to_the_inventory(make_site):
    site = make_site()
    site.accept(stages="health")
    site.nodes["node02"] = site.nodes["node01"]
    assert [check["observed"] for check in site.report().document["cluster"]["checks"]] == ["never examined: node02"]
