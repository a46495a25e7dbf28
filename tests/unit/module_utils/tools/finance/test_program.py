"""The C++ program itself, with the GPU kernels running on the CPU."""

import math
import subprocess

import pytest
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.finance.correctness import (
    missing_checks,
    with_verdict,
)
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.finance.output import parse_output
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.finance.request import DEFAULTS
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.finance.workloads import WORKLOADS
from scipy import stats

from tests.finance_rig import cpu_program, faulty_hardware, library

# One item, a part of a wavefront, and a last slice that is cut short.
AWKWARD_SIZES = {"lmm": [1024, 3072], "barrier": [1, 33], "binomial": [1, 263], "black_scholes": [1, 31, 97, 4133]}


def run(mode, workload, sizes, *options, **faults):
    argv = [cpu_program(), mode, "--workload", workload, "--sizes", ",".join(map(str, sizes)), "--gpu", "g", *options]
    output = parse_output(subprocess.check_output(list(map(str, argv)), env=faulty_hardware(**faults), text=True))
    assert not output.problem
    return output.lines


def failed(lines):
    return {check["name"]: check for check in lines["check"] if not with_verdict(check, DEFAULTS)["passed"]}


def launch(*options, **faults):
    return run("time", "black_scholes", [1], *options, **faults)["launch"][0]


@pytest.mark.parametrize("width", [32, 64])
@pytest.mark.parametrize("workload", WORKLOADS)
def test_kernels_give_the_known_answers_and_match_the_reference(workload, width):
    lines = run("validate", workload, AWKWARD_SIZES[workload], "--cpu-width", width)
    assert lines["device"][0]["width"] == width
    assert not missing_checks(WORKLOADS[workload], AWKWARD_SIZES[workload], lines["check"])
    assert not failed(lines)
    # A healthy GPU must not sit near the limit.
    assert max(check["worst_error"] for check in lines["check"] if check["rule"] != "standard_errors") < 1e-12


def test_lmm_at_128k_paths_with_more_chunks_than_lanes():
    lines = run("validate", "lmm", [128 * 1024])
    checks = {check["name"]: check for check in lines["check"]}
    assert not failed(lines)
    assert checks["first_128k_paths"]["observed"] == pytest.approx(47.9179552930, abs=1e-10)
    assert checks["reference"]["compared"] == 16 * 82
    price = checks["model_price"]
    assert (price["observed"] - 47.6355) / price["worst_error"] == pytest.approx(0.19, abs=0.005)


@pytest.mark.parametrize("workload", ["lmm", "barrier"])
def test_another_run_key_draws_other_numbers_and_is_still_right(workload):
    size = AWKWARD_SIZES[workload][:1]
    first, other = run("validate", workload, size), run("validate", workload, size, "--run-key", 2**32 - 1)
    assert not failed(other)
    assert first["output"] != other["output"]


def test_a_wrong_last_output_is_found_with_its_index():
    lines = run("validate", "binomial", [5], FLIP=f"g 40 7 {4 * 64 + 30}")
    assert [(name, check["index"]) for name, check in failed(lines).items()] == [("reference", 4)]


def test_an_output_that_is_not_finite_never_passes():
    # The standard error of 3,072 paths lies between 1 and 2, so its top exponent bit turns it into a NaN.
    found = failed(run("validate", "lmm", [3072], FLIP=f"g {4 * 82 * 8} 1 {64 + 62}"))
    assert (found["outputs_not_finite"]["index"], found["outputs_not_finite"]["observed"]) == (1, 1)
    assert found["totals"]["worst_error"] is found["model_price"]["worst_error"] is None


def test_a_warm_call_that_differs_in_one_bit_ends_the_launch():
    lines = run("time", "lmm", [1024], FLIP=f"g {164 * 8} 5 {90 * 64}")
    (change,), (ended,) = lines["changed"], lines["launch"]
    assert change["index"] == 90
    assert abs(change["observed"] - change["expected"]) == math.ulp(change["expected"])
    assert ended["warm_calls"] == change["call"]
    assert ended["first_digest"] != ended["last_digest"]


def test_steady_calls_go_on_for_two_seconds_and_ten_calls():
    assert launch(CALL_MS="30")["warm_calls"] == 67
    slow = launch(CALL_MS="900")
    assert (slow["warm_calls"], slow["converged"]) == (10, True)


@pytest.mark.parametrize("calls", [2, 5, 9, 10, 30])
def test_interval_is_students_and_leaves_out_the_cold_call(calls):
    warm = [10 + position * 7 % 5 for position in range(calls)]
    result = launch("--max-calls", calls, CALL_MS=" ".join(map(str, [500, *warm])))
    mean = sum(warm) / calls
    assert result["ci_pct"] == pytest.approx(100 * stats.t.ppf(0.975, calls - 1) * stats.sem(warm) / mean, rel=2e-5)
    times = [result[key] * 1e3 for key in ("cold_s", "mean_s", "min_s", "max_s")]
    assert times == pytest.approx([500, mean, min(warm), max(warm)])
    assert not result["converged"]


def test_noisy_calls_go_on_until_the_interval_is_within_one_percent():
    result = launch("--min-seconds", 0, CALL_MS="9 11")
    assert result["converged"]
    assert 0.99 < result["ci_pct"] <= 1
    assert 380 < result["warm_calls"] < 395


def test_the_time_limit_ends_a_launch_unconverged():
    result = launch(CALL_MS="1000 5000")
    assert (result["warm_calls"], result["converged"]) == (20, False)


def test_energy_comes_from_the_counter_of_the_gpu_at_that_address():
    options = ["--max-calls", 2, "--smi-library", library("amd_smi")]
    known, other = launch(*options, "--gpu", "0001:e5:02.3"), launch(*options, "--gpu", "0000:05:00.0")
    assert (known["energy_j"], known["energy_source"]) == (pytest.approx(30.5), "energy_counter")
    assert (other["energy_j"], other["energy_source"]) == (None, "none")


@pytest.mark.parametrize(("reading", "source"), [("900000000\n", "power_samples"), ("N/A\n", "none")])
def test_without_a_counter_power_is_sampled(tmp_path, reading, source):
    (tmp_path / "power1_input").write_text(reading)
    argv = [cpu_program(), "time", "--workload", "barrier", "--sizes", "1", "--max-calls", "2"]
    argv += ["--smi-library", tmp_path / "absent.so", "--power-file", tmp_path / "power1_input"]
    (result,) = parse_output(subprocess.check_output(argv, text=True)).lines["launch"]
    assert result["energy_source"] == source
    # At least one interval of 20 ms at 900 W.
    assert result["energy_j"] is None if source == "none" else result["energy_j"] >= 18


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("", "usage"),
        ("time --workload lmm", "usage"),
        ("time --workload heston --sizes 1", "--workload must be"),
        ("time --workload lmm --sizes 1000", "multiple of 1024"),
        ("time --workload barrier --sizes 0", "--sizes: '0'"),
        ("time --workload barrier --sizes 1 --cpu-width 16", "32 or 64"),
        ("time --workload barrier --sizes 1 --fast yes", "unknown option --fast"),
    ],
)
def test_bad_arguments_are_refused(arguments, complaint):
    completed = subprocess.run([cpu_program(), *arguments.split()], capture_output=True, text=True)
    assert completed.returncode == 1
    assert complaint in completed.stderr
