import random
from types import SimpleNamespace

import pytest
from ansible_collections.instinct.acceptance.plugins.plugin_utils.config.profile import load_profile
from ansible_collections.instinct.acceptance.plugins.plugin_utils.config.settings import NodeSettings
from ansible_collections.instinct.acceptance.plugins.plugin_utils.model.checks import Finding
from ansible_collections.instinct.acceptance.plugins.plugin_utils.model.values import BadInput
from ansible_collections.instinct.acceptance.plugins.plugin_utils.verdict.node_report import NodeReport
from ansible_collections.instinct.acceptance.plugins.plugin_utils.verdict.outliers import outliers
from ansible_collections.instinct.acceptance.plugins.plugin_utils.verdict.results import Result

from tests.stored_fleet import StoredFleet, numbered

PROFILE = load_profile("mi355x")
GPUS = [f"0000:{bus}5:00.0" for bus in range(8)]


def measured(values, metric="busbw_gbps", group="rack", profile=PROFILE, subject="", params=None):
    """A node for each value, named after its group and position."""
    history, evidence = SimpleNamespace(last_known={"gpus": GPUS}), SimpleNamespace(data={"params": params})
    return [
        NodeReport(
            f"{group}{position}",
            NodeSettings(profile, {"group": group}),
            history,
            [Result("x.y", "performance", "", Finding("pass", "", subject=subject, metrics={metric: value}), evidence)],
        )
        for position, value in enumerate(values)
    ]


def flagged(nodes):
    return [host for host, results in outliers(nodes) if any(result.status != "pass" for result in results)]


def test_of_128_recorded_nodes_with_noise_only_the_one_8_percent_slow_is_flagged(tmp_path, tmp_path_factory):
    fleet = StoredFleet(tmp_path, tmp_path_factory.getbasetemp(), numbered(128), speeds={"node077": 0.92}, noise=0.01)
    outcome = fleet.report()
    statuses = {host: node["checks"][-1] for host, node in outcome.document["nodes"].items()}
    assert {entry["id"] for entry in statuses.values()} == {"node.outlier"}
    assert {host: entry["status"] for host, entry in statuses.items() if entry["status"] != "pass"} == {
        "node077": "warn"
    }
    assert "below the median of" in statuses["node077"]["observed"]
    assert outcome.passed


@pytest.mark.parametrize("rack_size", [4, 16, 128])
def test_that_holds_for_other_seeds_and_sizes_of_rack(rack_size):
    for seed in range(20):
        chance = random.Random(seed)
        racks = [[367 * chance.gauss(1, 0.01) for _ in range(rack_size)] for _ in range(128 // rack_size)]
        racks[0][1] *= 0.92
        assert flagged([node for n, rack in enumerate(racks) for node in measured(rack, group=f"r{n}-")]) == ["r0-1"]


def test_it_can_be_made_to_fail_and_then_waived(tmp_path, tmp_path_factory):
    fleet = StoredFleet(tmp_path, tmp_path_factory.getbasetemp(), numbered(6), speeds={"node02": 0.8, "node03": 0.7})
    strict = {"node.outlier": {"fail": "yes"}}
    outcome = fleet.report(overrides=strict)
    assert (outcome.verdicts()["node02"], outcome.status("node02", "node.outlier")) == ("rejected", "fail")
    assert outcome.status("node03", "rccl.all_reduce") == "fail"
    assert outcome.status("node03", "node.outlier") != "fail"
    waiver = {
        "check": "node.outlier",
        "subject": "rccl.all_reduce",
        "reason": "r",
        "owner": "o",
        "expires": "2999-01-01",
    }
    assert fleet.report(overrides=strict, waivers=[waiver]).verdicts()["node02"] == "accepted"


@pytest.mark.parametrize(
    ("metric", "expected"),
    [("busbw_gbps", ["rack0"]), ("calls_per_s", ["rack0"]), ("time_ms", ["rack1"]), ("memory_kib", ["rack0", "rack1"])],
)
def test_only_the_bad_direction_counts_where_the_unit_tells_it(metric, expected):
    assert flagged(measured([80, 120, 100, 100, 100], metric)) == expected


def test_several_slow_nodes_do_not_hide_each_other():
    assert flagged(measured([310, 311, 312, 366, 367, 367, 368, 367])) == ["rack0", "rack1", "rack2"]


def test_neither_a_small_gap_nor_the_usual_scatter_is_flagged():
    assert flagged(measured([96, 100, 100, 100, 100])) == []
    assert flagged(measured([88, 94, 100, 106, 112])) == []


def test_unlike_things_are_not_compared():
    peers = measured([367] * 6)
    assert flagged(peers + measured([310] * 5, group="other")) == []
    assert flagged(peers + measured([310], group="lone", profile=load_profile("mi350x"))) == []
    assert flagged(peers + measured([310], group="lone", params={"gpus": 4})) == []
    assert flagged(peers + measured([310], group="lone")) == ["lone0"]


def test_a_gpu_is_compared_with_those_in_other_slots_and_named():
    nodes = measured([100] * 5, subject=GPUS[0]) + measured([80], group="lone", subject=GPUS[3])
    assert dict(outliers(nodes))["lone0"][0].finding.subject == GPUS[3]


def test_too_few_peers_give_no_pass_and_a_warning_if_failing_was_asked_for():
    assert [results for _host, results in outliers(measured([310, 367, 367, 367]))] == [[]] * 4
    strict = load_profile("mi355x", {"node.outlier": {"fail": True}})
    (result,) = dict(outliers(measured([310, 367], profile=strict)))["rack0"]
    assert (result.status, result.finding.observed) == (
        "warn",
        "not compared, as fewer than 5 nodes have the figure: x.y",
    )
    with pytest.raises(BadInput, match="3 or more"):
        load_profile("mi355x", {"node.outlier": {"min_group_size": 2}})
