import copy
import json

import pytest
from ansible_collections.instinct.acceptance.plugins.module_utils.base.machine import Machine
from ansible_collections.instinct.acceptance.plugins.module_utils.collect.nics import gather_nics
from ansible_collections.instinct.acceptance.plugins.plugin_utils.checks import nic
from ansible_collections.instinct.acceptance.plugins.plugin_utils.checks.fabric.rails import rails_of, rccl_variables
from ansible_collections.instinct.acceptance.plugins.plugin_utils.config.profile import load_profile
from ansible_collections.instinct.acceptance.plugins.plugin_utils.config.rccl_env import fallback_variables

from extensions.simulator.catalogue import all_faults
from extensions.simulator.fleet import write_node
from extensions.simulator.subjects.nics import port_of
from tests.support import findings

BEFORE_TRAFFIC = [check.id for check in nic.CHECKS if check.evidence == nic.NICS]
RULE = load_profile("mi355x").rules["nic.ports"]


def read(node):
    return {**gather_nics(Machine(str(node))), "devices": None, "gid_index": None}


def statuses(check_id, facts, **limits):
    return {(found.status, found.subject) for found in findings(check_id, facts, **limits)}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return read(write_node(tmp_path_factory.mktemp("nics")))


@pytest.fixture
def healthy(original):
    return copy.deepcopy(original)


@pytest.mark.parametrize("check_id", BEFORE_TRAFFIC)
def test_a_healthy_node_passes_and_missing_evidence_does_not(healthy, check_id):
    assert statuses(check_id, healthy) == {("pass", "")}
    del healthy["nics"]
    assert statuses(check_id, healthy) == {("unknown", "")}


def test_each_fault_is_found_on_its_own_nic(tmp_path):
    faults = [fault for fault in all_faults().values() if fault.check in BEFORE_TRAFFIC]
    apart = [fault for fault in faults if fault.name in ("nic_missing", "verbs_library_mismatch")]
    assert {fault.check for fault in faults} == set(BEFORE_TRAFFIC)
    for number, planted in enumerate((apart, [fault for fault in faults if fault not in apart])):
        facts = read(write_node(tmp_path / str(number), [fault.name for fault in planted]))
        for check_id in {fault.check for fault in planted}:
            assert statuses(check_id, facts) == {
                ("fail", fault.subject) for fault in planted if fault.check == check_id
            }


def test_rails_follow_the_pci_tree_and_leave_out_the_front_end(healthy):
    rails = rails_of(healthy, RULE)
    assert "mlx5_bond_0" in healthy["nics"]
    assert rccl_variables(rails) == {
        "NCCL_IB_HCA": "=" + ",".join(f"bnxt_re{number}:1" for number in "32015467"),
        "NCCL_IB_GID_INDEX": "3",
    }
    assert [rail["hip_index"] for rail in rails_of(healthy, RULE)] == [1, 3, 2, 0, 5, 7, 6, 4]


@pytest.mark.parametrize(
    ("vendor", "expected"),
    [
        ("broadcom", {"NCCL_IB_TC": "104", "NCCL_CUMEM_ENABLE": "1", "NCCL_NET_PLUGIN": None}),
        ("connectx", {"NCCL_IB_TC": "104", "NCCL_DMABUF_ENABLE": "1", "NCCL_CUMEM_ENABLE": None}),
        ("pollara", {"NCCL_IB_TC": "96", "IONIC_LOCKFREE": "all", "NCCL_NET_PLUGIN": "/opt/rocm/lib/librccl-anp.so"}),
    ],
)
def test_each_make_gets_its_own_variables_and_a_plugin_only_once_it_is_installed(tmp_path, vendor, expected):
    node = write_node(tmp_path, nic=vendor)
    rails = rails_of(read(node), RULE)
    assert "NCCL_NET_PLUGIN" not in fallback_variables(read(node), rails)
    node.write("opt/rocm/lib/librccl-anp.so", "")
    variables = fallback_variables(read(node), rails)
    assert {name: variables.get(name) for name in expected} == expected


@pytest.mark.parametrize(
    ("link_layer", "speed", "status"),
    [
        ("Ethernet", 400000, "pass"),
        ("Ethernet", 100000, "fail"),
        ("Ethernet", None, "unknown"),
        ("InfiniBand", 400000, "fail"),
    ],
)
def test_an_old_kernel_s_rate_of_100_does_not_count_against_a_roce_port(healthy, link_layer, speed, status):
    healthy["nics"]["bnxt_re0"].update(rate_gbit_s=100, speed_mbit_s=speed, link_layer=link_layer)
    assert [found.status for found in findings("nic.ports", healthy)] == [status]


def test_a_vlan_s_gid_is_passed_over_and_infiniband_s_own_counters_are_read(tmp_path):
    node = write_node(tmp_path)
    own = {"gids/4": node.read(f"{port_of(node, 0)}/gids/3"), "gid_attrs/types/4": "RoCE v2"}
    node.write_all(port_of(node, 0), {**own, "gid_attrs/ndevs/3": "ens24np0.7", "gid_attrs/ndevs/4": "ens24np0"})
    node.write_all(port_of(node, 1), {"link_layer": "InfiniBand", "counters/link_downed": 2})
    facts = read(node)
    assert rails_of(facts, RULE)[0]["gid_index"] == 4
    after = facts["nics"]["bnxt_re2"]["counters"]
    assert statuses("nic.counters", {"before": {"a": {**after, "link_downed": 1}}, "after": {"a": after}}) == {
        ("fail", "a")
    }


def test_a_front_end_nic_under_the_same_switch_does_not_stand_in_for_a_dead_one(healthy):
    healthy["nics"]["mlx5_bond_0"].update(hops=healthy["nics"]["bnxt_re3"]["hops"], rate_gbit_s=400)
    healthy["nics"]["bnxt_re3"].update(state="DOWN", rate_gbit_s=10)
    assert statuses("nic.ports", healthy) == {("fail", "bnxt_re3")}


def test_what_the_site_declares_is_checked(healthy):
    assert statuses("nic.gid", {**healthy, "gid_index": 1}) == {("warn", f"bnxt_re{number}") for number in range(8)}
    assert {status for status, _nic in statuses("nic.gid", {**healthy, "gid_index": 4})} == {"fail"}
    declared = {**healthy, "devices": [f"bnxt_re{number}" for number in range(1, 9)]}
    assert statuses("nic.topology", declared) == {("fail", "bnxt_re8"), ("fail", "0000:65:00.0")}
    assert {status for status, _nic in statuses("nic.ports", healthy, vendor_id="1dd8")} == {"fail"}


@pytest.mark.parametrize(("check_id", "key"), [("nic.verbs", "verbs"), ("nic.mtu", "verbs"), ("nic.acs", "acs")])
def test_a_tool_that_did_not_run_is_no_pass(healthy, check_id, key):
    del healthy[key]
    assert statuses(check_id, healthy) == {("unknown", "")}


def test_the_mtu_is_compared_across_nodes(healthy, original):
    for port in healthy["nics"].values():
        port["mtu"] = 4200
    odd = nic.same_mtu({"a": original, "b": original, "c": healthy}, RULE)
    assert {host: found.status for host, (found,) in odd.items()} == {"c": "fail"}
    assert [found.status for (found,) in nic.same_mtu({"a": original, "c": healthy}, RULE).values()] == ["unknown"] * 2


@pytest.mark.parametrize(
    ("after", "status"),
    [
        ({"a": {"rx_fcs_err_frames": 7, "link_down_events": 1}}, "pass"),
        ({"a": {"rx_fcs_err_frames": 9, "link_down_events": 1}}, "warn"),
        ({"a": {"rx_fcs_err_frames": 7, "link_down_events": 2}}, "fail"),
        ({"a": {}}, "unknown"),
        ({}, "fail"),
    ],
)
def test_counters_are_judged_by_their_growth(after, status):
    (found,) = findings(
        "nic.counters", {"before": {"a": {"rx_fcs_err_frames": 7, "link_down_events": 1}}, "after": after}
    )
    assert found.status == status


@pytest.mark.parametrize(
    ("counters", "status"),
    [({"link_downed": 255}, "unknown"), ({"symbol_error": 65535}, "warn"), ({"link_downed": 254}, "pass")],
)
def test_a_counter_that_has_stopped_at_its_highest_value_shows_nothing(counters, status):
    (found,) = findings("nic.counters", {"before": {"a": counters}, "after": {"a": counters}})
    assert found.status == status


def test_captured_sysfs(samples, tmp_path):
    for path, content in json.loads((samples / "fabric/sysfs/mlx5-infiniband-slow-rate.json").read_text()).items():
        (tmp_path / path[1:]).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path[1:]).write_text(content)
    ports = [
        [port[key] for key in ("state", "physical_state", "rate_gbit_s", "speed_mbit_s")]
        for port in read(tmp_path)["nics"].values()
    ]
    assert ports == [["ACTIVE", "LinkUp", 100, 200000]] * 8
