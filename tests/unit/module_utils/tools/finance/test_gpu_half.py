"""The code that only a GPU build contains, on the stand-in runtime in tests/kernels/hip."""

import subprocess

import pytest
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.finance.correctness import with_verdict
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.finance.output import parse_output
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.finance.request import DEFAULTS

from tests.finance_rig import emulated_hip_program


def validate(workload, size, width=64, gpu="0000:e5:00.0"):
    argv = [emulated_hip_program(), "validate", "--workload", workload, "--sizes", str(size), "--gpu", gpu]
    return subprocess.run(argv, env={"WAVEFRONT_WIDTH": str(width)}, capture_output=True, text=True)


@pytest.mark.parametrize("width", [32, 64])
@pytest.mark.parametrize(("workload", "size"), [("lmm", 1024), ("barrier", 2), ("binomial", 2), ("black_scholes", 333)])
def test_a_thread_for_each_lane_gives_the_right_answers(workload, size, width):
    output = parse_output(validate(workload, size, width).stdout)
    assert not output.problem
    assert (output.lines["device"][0]["backend"], output.lines["device"][0]["width"]) == ("hip", width)
    assert [with_verdict(check, DEFAULTS)["passed"] for check in output.lines["check"]].count(True) >= 5
    assert not [check for check in output.lines["check"] if not with_verdict(check, DEFAULTS)["passed"]]


def test_no_other_gpu_is_taken_in_place_of_a_missing_one():
    completed = validate("lmm", 1024, gpu="0000:05:00.0")
    assert (completed.returncode, completed.stdout) == (1, "")
    assert "no usable GPU at 0000:05:00.0" in completed.stderr


def test_a_width_that_the_kernels_do_not_know_is_refused():
    assert "neither 32 nor 64" in validate("lmm", 1024, width=16).stderr
