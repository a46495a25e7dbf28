import copy

import pytest
from ansible_collections.instinct.acceptance.plugins.plugin_utils.checks.bmc import firmware_across_group
from ansible_collections.instinct.acceptance.plugins.plugin_utils.config.bmc import read_bmc

from extensions.simulator import bmc
from extensions.simulator.fleet import write_fleet, write_node
from extensions.simulator.subjects.firmware_setup import STATE, fit_bmc
from extensions.simulator.subjects.power import reboot
from tests.support import Site, findings


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    node = write_node(tmp_path_factory.mktemp("bmc") / "node")
    fit_bmc(node, "supermicro")
    with bmc.serving(node) as login:
        return {**read_bmc(lambda: login, {}), "host_serial": node.read("sys/class/dmi/id/product_serial")}


def judged(tuned, setting, found, profile="mi355x", **limits):
    evidence = copy.deepcopy(tuned)
    current, next_boot = found if isinstance(found, tuple) else (found, found)
    described = {"attribute": "X", "current": current, "next_boot": next_boot}
    evidence["settings"][setting] = described if found else {"unreadable": "absent"}
    return [finding for finding in findings("bios.redfish", evidence, profile, **limits) if finding.subject == setting]


@pytest.mark.parametrize(
    ("setting", "found", "status"),
    [
        ("df_cstates", "disabled", None),
        ("df_cstates", "enabled", "fail"),
        ("df_cstates", ("enabled", "disabled"), "fail"),
        ("df_cstates", ("disabled", "enabled"), "warn"),
        ("df_cstates", "auto", "unknown"),
        ("df_cstates", "sometimes", "unknown"),
        ("df_cstates", None, "unknown"),
        ("iommu", "disabled", "fail"),
        ("iommu", None, "warn"),
        ("numa_nodes_per_socket", "nps4", None),
        ("numa_nodes_per_socket", "nps0", "fail"),
        ("memory_interleaving", "auto", None),
        ("xgmi_width", "x8", "warn"),
    ],
)
def test_each_setting(tuned, setting, found, status):
    assert [finding.status for finding in judged(tuned, setting, found)] == [status] * bool(status)


def test_editions_overrides_and_pending_values(tuned):
    assert judged(tuned, "memory_interleaving", "auto", "mi355x-2026-07")[0].status == "unknown"
    assert judged(tuned, "ari_support", "disabled", "mi355x-2026-07")[0].status == "fail"
    assert not judged(tuned, "ten_bit_tags", None, ten_bit_tags="any")
    assert judged(tuned, "df_cstates", ("enabled", "disabled"))[0].observed.endswith("reboot pending")


@pytest.mark.parametrize(
    ("change", "observed"),
    [
        ({"jobs": ["JID_1"]}, "JID_1 is unfinished"),
        ({"host_serial": "S9"}, "this node is S9"),
        ({"problem": "down"}, "down"),
    ],
)
def test_a_reading_that_proves_nothing_is_unknown(tuned, change, observed):
    first = findings("bios.redfish", {**tuned, **change})[0]
    assert first.status == "unknown" and observed in first.observed


@pytest.mark.parametrize(
    ("change", "limits", "status"),
    [
        ({}, {"baseline": {"BMC": "01.04.12"}}, "pass"),
        ({}, {"baseline": {"bundle_active": "01.26.00.00"}}, "fail"),
        ({"firmware": {"bmc": None}}, {}, "unknown"),
        ({"firmware": {"bmc": "1"}}, {}, "warn"),
        ({"unreadable": {"firmware": "HTTP 500"}}, {}, "unknown"),
    ],
)
def test_firmware(tuned, change, limits, status):
    assert findings("firmware.bmc", {**tuned, **change}, **limits)[0].status == status


@pytest.mark.parametrize("given", ["https://root:calvin@bmc", {"address": "root:calvin@bmc"}, {"pasword": "calvin"}])
def test_a_mistyped_login_is_a_problem_that_hides_the_password(given):
    problem = read_bmc(lambda: given, {})["problem"]
    assert problem.startswith("acceptance_bmc: ") and "calvin" not in problem


def test_a_fleet_with_and_without_bmcs(tmp_path):
    site = Site(tmp_path, write_fleet(tmp_path / "fleet", 4))
    one, two, three, _without = site.nodes.values()
    for node in (one, two, three):
        fit_bmc(node, "supermicro", as_delivered=node is two)
    three.replace(STATE, "01.25.13.04", "01.24.00.01")
    with bmc.serving(one) as first, bmc.serving(two) as second, bmc.serving(three) as third:
        for node, login in ((one, first), (two, second), (three, third)):
            site.host_variables[node.name]["bmc"] = login
        run = site.accept(stages="prerequisites")
    assert [run.status(host, "bios.redfish") for host in ("node01", "node02")] == ["warn", "fail"]
    assert [run.status(host, "firmware.bmc") for host in ("node01", "node03")] == ["pass", "fail"]
    assert not run.entries("node04", "bios.redfish")
    assert [entry["hosts"] for entry in run.document["not_verified"] if "BMC" in entry["text"]] == [["node04"]]
    assert not [
        path for path in site.results.rglob("*") if path.is_file() and bmc.PASSWORD.encode() in path.read_bytes()
    ]

    # Leaving the BMC out neither lifts a failure nor keeps a pass alive beyond the boot that it was read in.
    site.host_variables.clear()
    reboot(one)
    run = site.accept(["node01", "node02"], stages="prerequisites")
    assert [run.status(host, "bios.redfish") for host in ("node01", "node02")] == ["not_run", "fail"]


def test_a_bundle_that_only_one_bmc_leaves_out_is_unknown(tuned):
    peers = {"a": tuned, "b": tuned, "c": {"firmware": {"bmc": tuned["firmware"]["bmc"]}}, "d": {"problem": "down"}}
    found = firmware_across_group(peers, {"baseline": {}})
    assert {host: [finding.status for finding in listed] for host, listed in found.items()} == {"c": ["unknown"]}
