"""nic.firmware, nic.qos, nic.routing and fabric.cabling, on one reading or on made-up fleets."""

import copy

import pytest
from ansible_collections.instinct.acceptance.plugins.module_utils.base.machine import Machine
from ansible_collections.instinct.acceptance.plugins.module_utils.collect.nics import gather_nics
from ansible_collections.instinct.acceptance.plugins.plugin_utils.checks.network import firmware, qos
from ansible_collections.instinct.acceptance.plugins.plugin_utils.checks.network.cabling import Cable, compare_cables
from ansible_collections.instinct.acceptance.plugins.plugin_utils.config.fabric import declared_for_nics
from ansible_collections.instinct.acceptance.plugins.plugin_utils.config.profile import load_profile
from ansible_collections.instinct.acceptance.plugins.plugin_utils.config.settings import SettingsReader
from hypothesis import given
from hypothesis import strategies as st

from extensions.simulator.fleet import write_node
from extensions.simulator.subjects.network import set_qos
from extensions.simulator.subjects.nics import VENDORS, device_of
from tests.support import facts_of, findings

RULES = load_profile("mi355x").rules
SOURCES = {"qos": "nic.qos", "congestion_control": "nic.qos", "routes": "nic.routing", "neighbors": "fabric.cabling"}
PASSES, FIRST = {("pass", "")}, "bnxt_re3"


def declared(**variables):
    options = SettingsReader().read({f"acceptance_fabric_{name}": value for name, value in variables.items()}).options
    return declared_for_nics(options)


def read(node):
    return {**gather_nics(Machine(node.root)), **declared()}


def statuses(check_id, facts, **limits):
    found = findings(check_id, facts, **limits)
    assert all(it.remedy and "not understood" not in it.observed for it in found if it.status != "pass"), found
    return {(it.status, it.subject) for it in found}


def by_host(compared):
    return {host: {(it.status, it.subject) for it in found} for host, found in compared.items() if found}


@pytest.fixture(scope="module")
def readings(tmp_path_factory):
    node = write_node(tmp_path_factory.mktemp("network"))
    return read(node), facts_of(node, ["host", "network"])


@pytest.fixture
def healthy(readings):
    return copy.deepcopy(readings[0])


def backend_settings(facts):
    return [own for device, own in facts["settings"].items() if device.startswith("bnxt")]


@pytest.mark.parametrize("make", VENDORS)
def test_each_make_s_qos_passes_and_its_faults_are_named(tmp_path, make):
    node = write_node(tmp_path, nic=make)
    assert statuses("nic.qos", read(node), required=True) == PASSES
    set_qos(node, 1, pfc=())
    set_qos(node, 2, congestion_control=False)
    set_qos(node, 3, dscp=30)
    set_qos(node, 4, pfc=(3, 4))
    assert statuses("nic.qos", read(node)) == {("fail", device_of(node, rail)) for rail in (1, 2, 3, 4)}


@pytest.mark.parametrize(("key", "check_id"), SOURCES.items())
def test_what_is_absent_is_not_verified_unless_required_and_what_failed_is_a_gap(healthy, key, check_id):
    assert statuses(check_id, healthy, required=True) == PASSES
    for own in backend_settings(healthy):
        del own[key]
        own["absent"][key] = "not installed"
    assert [it.not_verified for it in findings(check_id, healthy)] == [True]
    assert statuses(check_id, healthy, required=True) == {("unknown", "")}
    healthy["settings"][FIRST].update(absent={}, unreadable={key: "it crashed"})
    assert ("unknown", FIRST) in statuses(check_id, healthy)
    del healthy["settings"]
    assert statuses(check_id, healthy) == {("warn", "")}
    assert statuses(check_id, healthy, required=True) == statuses(check_id, {"unreadable": {}}) == {("unknown", "")}


@pytest.mark.parametrize(
    ("variables", "in_files", "expected"),
    [
        ({"traffic_class": 106}, 160, "pass"),
        ({"traffic_class": 0}, None, "pass"),
        ({"traffic_class": 160}, None, "fail"),
        ({"env": {"NCCL_IB_TC": 160}}, None, "fail"),
        ({"env": {"NCCL_IB_TC": "0x20"}}, None, "fail"),
        ({"env": {"NCCL_IB_TC": "0150"}}, None, "pass"),
        ({"env": {"NCCL_IB_TC": "360"}}, None, "unknown"),
        ({}, "$CLASS", "unknown"),
        ({}, 160, "fail"),
        ({"env_script": "/opt/site.sh"}, None, "warn"),
        ({"env_script": "/opt/site.sh", "traffic_class": 104}, None, "pass"),
    ],
)
def test_the_class_in_use_is_the_one_that_the_ranks_would_get(healthy, variables, in_files, expected):
    healthy.update(declared(**variables), own_traffic_class=in_files)
    assert {status for status, _subject in statuses("nic.qos", healthy)} == {expected}


def test_pfc_that_is_off_fails_whatever_class_a_script_chooses(healthy):
    healthy.update(declared(env_script="/opt/site.sh"))
    healthy["settings"][FIRST]["qos"]["lossless"] = []
    assert ("fail", FIRST) in statuses("nic.qos", healthy)


def test_the_class_of_rccl_s_file_and_of_the_driver_are_read(tmp_path):
    node = write_node(tmp_path, nic="connectx")
    node.write("etc/rccl.conf", "NCCL_IB_TC=0x0")
    node.write("sys/class/infiniband/mlx5_0/tc/1/traffic_class", "Global tclass=106")
    assert statuses("nic.qos", read(node)) == {("fail", f"mlx5_{number}") for number in range(1, 8)}


def test_a_node_whose_nics_agree_with_each_other_and_not_with_its_peers(healthy):
    odd = copy.deepcopy(healthy)
    for own in backend_settings(odd):
        own["qos"]["priorities"][26], own["qos"]["lossless"] = 4, [4]
    assert statuses("nic.qos", odd) == PASSES
    assert by_host(qos.across_group({"a": healthy, "b": odd, "c": healthy}, RULES["nic.qos"])) == {"b": {("fail", "")}}
    assert by_host(qos.across_group({"a": healthy, "b": odd}, RULES["nic.qos"]))["a"] == {("unknown", "")}


@pytest.mark.parametrize(
    ("change", "on_one", "on_all", "on_all_if_required"),
    [
        ({"gateway": None, "destination": "10.0.0.0/16"}, "fail", "pass", "pass"),
        ({"gateway": None, "destination": "10.0.0.0/31"}, "fail", "warn", "fail"),
        ({"leaves_by": ["eth0"]}, "fail", "warn", "fail"),
        ({"mtu": 1500}, "fail", "fail", "fail"),
    ],
)
def test_a_route_is_held_to_its_neighbours(healthy, change, on_one, on_all, on_all_if_required):
    healthy["settings"][FIRST]["routes"]["10.0.0.1"].update(change)
    assert statuses("nic.routing", healthy) == {(on_one, FIRST)}
    for route in (route for own in backend_settings(healthy) for route in own["routes"].values()):
        route.update(change)
    for required, expected in ((False, on_all), (True, on_all_if_required)):
        assert {status for status, _subject in statuses("nic.routing", healthy, required=required)} == {expected}


def test_infiniband_needs_none_of_this(healthy):
    for nic in healthy["nics"].values():
        nic["link_layer"] = "InfiniBand"
    assert statuses("nic.qos", {**healthy, "settings": {}}, required=True) == PASSES


def with_firmware(facts, **versions):
    facts = copy.deepcopy(facts)
    for device, nic in facts["host"]["nic_firmware"].items():
        nic["version"] = versions.get(device, versions.get("rest", nic["version"]))
    return facts


def test_firmware_is_binding_beside_the_gpus_and_advice_at_the_front_end(readings):
    usual = readings[1]
    peers = {"a": usual, "b": usual, "c": with_firmware(usual, bnxt_re1="1.0"), "d": with_firmware(usual, rest="1.0")}
    backend = {("fail", f"bnxt_re{number}") for number in range(8)}
    assert by_host(firmware.across_group(peers, RULES["nic.firmware"])) == {"d": backend | {("warn", "mlx5_bond_0")}}
    assert statuses("nic.firmware", peers["c"]) == PASSES | {("fail", "bnxt_re1")}
    assert statuses("nic.firmware", usual, baseline={"14E4:1760": "1.0"}) == PASSES | backend
    assert ("unknown", "14e4:176") in statuses("nic.firmware", usual, baseline={"14e4:176": "1.0"})


def cables(*switches):
    ends = [{"chassis": name, "name": name, "port": "1"} if name else None for name in switches]
    return [Cable(rail, "", f"nic{rail}", f"eth{rail}", end) for rail, end in enumerate(ends)]


@st.composite
def fleets(draw, least=1):
    """Leaf groups with one, two, four or eight rails on each leaf."""
    rails_per_leaf = draw(st.sampled_from([1, 2, 4, 8]))
    sizes = draw(st.lists(st.integers(least, 6), min_size=2, max_size=4))
    return {
        f"{group}-{node}": [f"leaf{group}-{rail // rails_per_leaf}" for rail in range(8)]
        for group, size in enumerate(sizes)
        for node in range(size)
    }


def compared(fleet, **runs):
    nodes = {host: cables(*switches) for host, switches in fleet.items()}
    return by_host(compare_cables(nodes, dict.fromkeys(fleet, "first") | runs))


def test_a_switch_that_only_another_run_saw_may_have_been_replaced():
    fleet = {"one": "abce", "two": "abcd", "three": "abcd"}
    assert compared(fleet) == compared(fleet, one="later", two="later") == {"one": {("fail", "nic3")}}
    assert compared(fleet, one="later") == compared(fleet, two="later", three="later") == {"one": {("unknown", "nic3")}}
    assert compared({**fleet, "one": "abcc"}, one="later") == {"one": {("fail", "nic3")}}


@given(fleets())
def test_no_healthy_fleet_is_rejected(fleet):
    alone = [host for host in fleet if host.endswith("-0") and f"{host[:-1]}1" not in fleet]
    assert compared(fleet) == {host: {("warn", "")} for host in alone}


@given(fleets(least=3), st.permutations(range(8)))
def test_exactly_the_cables_that_changed_switch_are_named(fleet, order):
    right = fleet["0-1"]
    fleet["0-1"] = [right[rail] for rail in order]
    wrong = {("fail", f"nic{rail}") for rail in range(8) if fleet["0-1"][rail] != right[rail]}
    assert compared(fleet) == ({"0-1": wrong} if wrong else {})


@given(fleets(least=3), st.integers(0, 7))
def test_cables_that_are_crossed_between_leaf_groups_are_named(fleet, rail):
    fleet["0-0"][rail], fleet["1-0"][rail] = fleet["1-0"][rail], fleet["0-0"][rail]
    assert compared(fleet) == {host: {("fail", f"nic{rail}")} for host in ("0-0", "1-0")}


@pytest.mark.parametrize(
    ("fleet", "expected"),
    [
        (["abcd", "bacd"], {0: "unknown", 1: "unknown"}),
        (["abcd"] * 3 + ["bacd"] * 2, {3: "fail", 4: "fail"}),
        (["abcd"] * 2 + ["abce"] * 2, dict.fromkeys(range(4), "warn")),
        (["abcd"] * 2 + ["abcx"] * 2 + ["wxyz"] * 2, {0: "warn", 1: "warn", 2: "unknown", 3: "unknown"}),
        (["abcd"] * 3 + ["abce"] * 2, {3: "warn", 4: "warn"}),
        (["abcd", "abcd", [None, "b", "c", None]], {}),
    ],
    ids=[
        "two nodes",
        "the same mistake twice",
        "two leaves for a rail",
        "another group's leaf",
        "a leaf for the overflow",
        "silent ports",
    ],
)
def test_fleets_without_a_plain_majority(fleet, expected):
    assert {host: min(found)[0] for host, found in compared(dict(enumerate(fleet))).items()} == expected
