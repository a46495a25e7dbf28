import json

import pytest
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.finance.method import median_of_peers, summarise
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.finance.output import parse_output
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.finance.request import DEFAULTS, make_params
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.finance.workloads import WORKLOADS, size_label
from hypothesis import given
from hypothesis import strategies as st

LMM = WORKLOADS["lmm"]
LAUNCH = {
    "size": 1024,
    "cold_s": 1,
    "warm_calls": 10,
    "mean_s": 1,
    "min_s": 1,
    "max_s": 1,
    "ci_pct": 0.5,
    "converged": True,
    "host_cpu_s": 1,
    "energy_j": 36,
    "energy_source": "energy_counter",
    "first_digest": "a" * 64,
    "last_digest": "a" * 64,
}
DEVICE = {"backend": "hip", "workload": "lmm", "address": "a", "name": "n", "width": 64, "numa_bound": True}


def printed(**changes):
    lines = [{"finance": "device", **DEVICE}, {"finance": "launch", **LAUNCH, **changes}, {"finance": "end"}]
    return "".join(json.dumps(line) + "\n" for line in lines)


def test_the_result_is_the_mean_of_the_middle_three():
    times = zip([4.0, 9.0, 2.0, 1.0, 3.0], [0.2, 0.9, 0.7, 0.95, 0.4])
    result = summarise(LMM, 3000, [{**LAUNCH, "mean_s": mean, "ci_pct": ci} for mean, ci in times])
    assert (result["time_s"], result["throughput_per_s"], result["ci_pct"]) == (3, 1000, 0.7)
    assert result["spread_pct"] == pytest.approx(100 * 8 / 3)
    assert [launch["used"] for launch in result["launches"]] == [True, False, True, False, True]


def test_four_launches_give_no_result():
    assert summarise(LMM, 1024, [LAUNCH] * 4)["time_s"] is None


def test_a_dropped_launch_that_did_not_converge_still_counts():
    assert not summarise(LMM, 1024, [*[LAUNCH] * 4, {**LAUNCH, "mean_s": 5, "converged": False}])["converged"]


def test_energy_is_unknown_if_a_kept_launch_has_none():
    result = summarise(LMM, 1024, [LAUNCH, LAUNCH, {**LAUNCH, "energy_j": None}, LAUNCH, LAUNCH])
    assert (result["energy_wh"], result["energy_source"]) == (None, "none")


# Xcelerit Finance Benchmarks, record mi355x-2026-11-05. The watts are its energy times its throughput.
@pytest.mark.parametrize(
    ("name", "time_ms", "throughput", "watts", "energy_wh"),
    [
        ("lmm", 5.451, 192_367_632, 1195, 1.726),
        ("barrier", 5.902, 2_710_863, 951, 0.09743),
        ("binomial", 72.208, 7_260_760, 974, 37.27),
        ("black_scholes", 195.579, 68_625_741_546, 867, 3.509),
    ],
)
def test_published_throughputs_follow_from_published_sizes_and_times(name, time_ms, throughput, watts, energy_wh):
    def result(milliseconds):
        launch = {**LAUNCH, "mean_s": milliseconds / 1e3, "energy_j": watts * milliseconds / 100}
        return summarise(WORKLOADS[name], WORKLOADS[name].headline, [launch] * 5)

    # The times are printed to a microsecond.
    assert result(time_ms + 0.0005)["throughput_per_s"] < throughput < result(time_ms - 0.0005)["throughput_per_s"]
    assert result(time_ms)["energy_wh"] == pytest.approx(energy_wh, rel=1e-3)


def test_a_gpu_is_not_its_own_peer():
    assert median_of_peers({"a": 9, "b": 1, "c": 2, "d": 3}, "a") == 2
    assert median_of_peers({"a": 9, "b": 1, "c": 2}, "a") is None


def test_there_are_26_sizes():
    labels = {name: [size_label(size) for size in each.chosen_sizes(["all"])] for name, each in WORKLOADS.items()}
    assert labels["lmm"] == labels["binomial"] == ["16K", "32K", "64K", "128K", "256K", "512K", "1,024K", "2,048K"]
    assert labels["barrier"] == ["2,000", "4,000", "8,000", "16,000", "32,000"]
    assert labels["black_scholes"] == ["16M", "32M", "64M", "128M", "256M"]


def test_options_may_be_typed_loosely():
    params = make_params("lmm", {**DEFAULTS, "sizes": [" 1m", "HEADLINE", 2048, "2k"], "gpus": ["E5:00.0 "]}, "")
    assert (params["sizes"], params["gpus"], params["target"]) == ([2048, 1 << 20], ["0000:e5:00.0"], "gfx950")


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"sizes": [1000]}, "multiples of 1024"),
        ({"sizes": ["4M"]}, "to 2097152 paths"),
        ({"sizes": ["big"]}, "'big' is not a size"),
        ({"sizes": [f"{n}K" for n in range(1, 18)]}, "at most 16"),
        ({"gpus": ["3"]}, "not a PCI address"),
        ({"target": "gfx950 -O0"}, "not an architecture"),
        ({"min_seconds": 61}, "no launch could converge"),
        ({"formula_tolerance": 1}, "formula_tolerance must be"),
        ({"same_numbers_tolerance": float("nan")}, "same_numbers_tolerance must be"),
        ({"cpu_width": 8}, "32 or 64"),
    ],
)
def test_bad_options_are_named(options, complaint):
    with pytest.raises(ValueError, match=complaint):
        make_params("lmm", {**DEFAULTS, **options}, "")


@given(st.text().filter(lambda text: "finance" not in text))
def test_chatter_of_the_runtime_is_ignored(chatter):
    assert parse_output(chatter + printed().replace("\n", f"\r\n{chatter}")) == parse_output(printed())


@given(st.integers(0, len(printed()) - 2))
def test_output_cut_anywhere_is_not_whole(length):
    assert parse_output(printed()[:length]).problem


@given(st.sampled_from(list(LAUNCH)), st.sampled_from([float("nan"), float("inf"), [], {}, 10**400]))
def test_a_launch_with_a_senseless_value_is_dropped(key, value):
    output = parse_output(printed(**{key: value}))
    assert "not understood" in output.problem
    assert not output.lines["launch"]


@pytest.mark.parametrize(
    "text", [printed(mean_s=0), printed(converged="true"), printed() * 2, '{"finance": ' + "[" * 9999]
)
def test_other_output_that_is_not_one_run(text):
    assert parse_output(text).problem
    assert not parse_output(printed()).problem
