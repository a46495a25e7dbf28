import copy

import pytest
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.rccl.bandwidth import minimums
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.rccl.output import parse_output
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.rccl.request import Request
from ansible_collections.instinct.acceptance.plugins.plugin_utils.checks.rccl import curve, runs
from ansible_collections.instinct.acceptance.plugins.plugin_utils.checks.rccl.check import CHECKS
from ansible_collections.instinct.acceptance.plugins.plugin_utils.checks.rccl.judge import judge_run
from ansible_collections.instinct.acceptance.plugins.plugin_utils.checks.rccl.thresholds import thresholds
from ansible_collections.instinct.acceptance.plugins.plugin_utils.model import checks as model
from ansible_collections.instinct.acceptance.plugins.plugin_utils.model import values

from tests.rccl_tables import result_of, table

(CHECK,) = CHECKS
GUIDE = {"min_busbw_gbps": 304, "warn_below_gbps": 350, "warn_below_source": "edition 2026-07"}


def rule(name="all_reduce", **limits):
    converted = {**CHECK.defaults, **values.fields(CHECK.limits)(limits)}
    return model.Rule(f"rccl.{name}", "performance", "a test", converted, {"count": 8})


def statuses(text, request=None, **limits):
    return [found.status for found in judge_run(result_of(text, request), rule(**limits).limits)]


@pytest.mark.parametrize(("busbw", "status"), [(303.99, "fail"), (304, "warn"), (349.99, "warn"), (350, "pass")])
def test_the_limits_are_inclusive(busbw, status):
    (found,) = CHECK.judge(result_of(table(changed={8 << 30: busbw})), rule(**GUIDE))
    assert (found.status, found.metrics) == (status, {"busbw_gbps": busbw})
    assert found.lasts == (model.UNTIL_SETUP_CHANGES if status == "fail" else "")
    assert ("edition 2026-07 asks for 350" in found.expected) == (status == "warn")


def test_wrong_values_stand_until_parts_change():
    (found,) = CHECK.judge(result_of(table().replace(" 0\n", " 7\n", 1)), rule(**GUIDE))
    assert (found.status, found.observed, found.lasts) == ("fail", "7 wrong values at 8 B", model.UNTIL_PARTS_CHANGE)


def test_a_step_that_could_not_start_is_unknown():
    (found,) = CHECK.judge({"outcome": "unknown", "problems": ["all_reduce_perf is not installed"]}, rule(**GUIDE))
    assert (found.status, found.observed) == ("unknown", "all_reduce_perf is not installed")


@pytest.mark.parametrize(
    ("file", "status"),
    [
        ("mi350x-1node-all_reduce-guide.txt", "pass"),
        ("mi300x-1node-mpirun-all_reduce.txt", "warn"),
        ("mi355x-1node-all_reduce-abridged.txt", "unknown"),
        ("mi355x-2node-all_reduce-v2.17.9.txt", "unknown"),
        ("one-rank-in-place-only-extra-column.txt", "unknown"),
        ("8gpu-all_reduce.jsonl", "unknown"),
        ("fail-hang-after-header.txt", "unknown"),
        ("fail-wrong-values-nccl.txt", "fail"),
    ],
)
def test_captures_replayed_as_the_guides_run(samples, file, status):
    (found,) = CHECK.judge(result_of((samples / "fabric/rccl-tests" / file).read_text()), rule(**GUIDE))
    assert found.status == status
    assert status != "pass" or found.observed == "367.51 GB/s in-place at 8 GiB"


@pytest.mark.parametrize("nodes", [3, 5, 6])
def test_rounded_sizes_meet_their_thresholds(nodes):
    request = Request(collective="all_gather", launcher="mpirun", hosts=[f"n{number}" for number in range(nodes)])
    limit = {"3-6": {"all_gather_perf": {"8G": "330"}}}
    assert statuses(table(request), request, thresholds=limit) == ["pass"]
    assert statuses(table(request, peak=300), request, thresholds=limit) == ["fail"]


def test_a_threshold_that_was_not_evaluated_is_no_pass():
    assert statuses(table(), thresholds="cvs-mi355x-1node") == ["pass", "unknown"]
    assert statuses(table(), thresholds="cvs-mi355x-2node") == ["unknown"]
    assert statuses(table(), thresholds="cvs-mi355x-2node", **GUIDE) == ["pass", "unknown"]
    assert statuses(table(), min_busbw_gbps=1, at_bytes="3G") == ["unknown"]


def test_a_slow_run_is_still_a_failure_once_a_data_type_is_named():
    (found,) = CHECK.judge(result_of(table(peak=300)), rule(data_types="float", **GUIDE))
    assert (found.status, found.lasts) == ("fail", model.UNTIL_SETUP_CHANGES)


def test_a_comparison_that_is_not_enforced_says_so():
    limits = rule(thresholds={1: {"all_reduce": {"8G": 390}}}, enforce_thresholds="False").limits
    (found,) = judge_run(result_of(table(peak=200)), limits)
    assert (found.status, found.expected) == ("warn", "at least 390 GB/s (not enforced)")


def test_the_narrowest_span_of_nodes_wins():
    limits = thresholds({span: {"reduce": {8: least}} for span, least in (("any", 1), ("3-", 2), ("3-8", 3), (4, 4))})
    assert [minimums(limits, nodes, "reduce")[8] for nodes in (2, 9, 3, 4)] == [1, 2, 3, 4]


def test_the_average_and_the_shape_can_fail():
    assert statuses(table(), min_average_busbw_gbps=121) == ["pass", "fail"]
    assert statuses(table(), bandwidth_dip=True, latency_dip=True) == ["pass"] * 3
    assert statuses(table(changed={1 << 30: 278}), bandwidth_dip=True) == ["pass", "fail"]
    assert statuses(table(changed={1 << 10: 0.01}), latency_dip=True) == ["pass", "fail"]
    single = Request(min_bytes=8 << 30)
    assert statuses(table(single), single, bandwidth_dip=True) == ["pass", "unknown"]


def test_healthy_captures_have_no_dip_and_a_planted_one_is_caught(samples):
    planted = 0
    for path in (samples / "fabric/rccl-tests").iterdir():
        output = parse_output(path.read_text())
        half = "out_of_place" if "alltoall" in path.name else "in_place"
        ranks = output.rank_count or 16
        if path.name.startswith("fail") or "algo-proto" in path.name:
            continue
        for find, figure in ((curve.bandwidth_dips, "busbw_gbps"), (curve.latency_outliers, "time_us")):
            assert find(output.rows, half, ranks) == [], path.name
            for index, row in enumerate(output.rows):
                if index and row["size_bytes"] >= 32 * ranks << 20:
                    rows = copy.deepcopy(output.rows)
                    rows[index][half][figure] *= 0.7
                    assert find(rows, half, ranks), (path.name, row["size_bytes"], figure)
                    planted += 1
    assert planted > 140


def test_a_sweep_is_a_product_and_tree_is_for_all_reduce():
    sweep = {"algorithm": ["Ring", "Tree"], "protocol": "Simple", "qp_scale": [1, 2], "pxn_disable": [False, True]}
    steps = CHECK.steps(rule(sweep=sweep))
    assert len({step.label for step in steps}) == 8
    wanted = {"NCCL_ALGO": "Tree", "NCCL_PROTO": "Simple", "NCCL_IB_QPS_PER_CONNECTION": "2", "NCCL_PXN_DISABLE": "1"}
    assert steps[-1].params["env"] == wanted
    assert len(CHECK.steps(rule("gather", sweep=sweep))) == 4


def test_a_limit_can_change_without_voiding_the_run():
    assert CHECK.steps(rule(**GUIDE))[0].params == CHECK.steps(rule(min_busbw_gbps=350))[0].params


def test_an_extra_run_has_limits_of_its_own():
    both = rule(**GUIDE, extra_runs={"strict": {"min_busbw_gbps": 500}})
    results = [result_of(table(), Request.from_params(step.params)) for step in CHECK.steps(both)]
    assert [found.status for result in results for found in CHECK.judge(result, both)] == ["pass", "fail"]


@pytest.mark.parametrize(
    ("name", "limits", "message"),
    [
        ("allreduce", {}, "Did you mean 'all_reduce'"),
        ("gather", {"max_bytes": "8X"}, "expected a size"),
        ("gather", {"min_bytes": "16G"}, "the first size"),
        ("gather", {"thresholds": "cvs-mi355x"}, "unknown threshold set"),
        ("gather", {"sweep": {"algoritm": "Ring"}}, "Did you mean 'algorithm'"),
        ("gather", {"sweep": {"protocol": ["LL", "Simpel"]}}, "Did you mean 'Simple'"),
        ("gather", {"sweep": {"algorithm": "Tree"}}, "no combination"),
        ("gather", {"sweep": {f"V{n}": [0, 1] for n in range(40)}}, f"more than {runs.MAX_RUNS}"),
        ("gather", {"env": {"A;B": 1}}, "not the name of an environment variable"),
    ],
)
def test_mistakes_are_refused(name, limits, message):
    with pytest.raises(values.BadInput, match=message):
        CHECK.steps(rule(name, **limits))
