import pytest
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.rccl.request import COLLECTIVES, Request
from hypothesis import given
from hypothesis import strategies as st

from tests.rccl_tables import FOOTER, result_of, table

PAIR = Request(launcher="mpirun", hosts=["a", "b"])


@pytest.mark.parametrize("nodes", [1, 2, 3, 5, 6])
@pytest.mark.parametrize("collective", COLLECTIVES)
def test_every_collective_is_whole_at_rounded_sizes(collective, nodes):
    request = Request(collective=collective, launcher="mpirun", hosts=[f"n{number}" for number in range(nodes)])
    assert result_of(table(request), request)["problems"] == []


@given(st.integers(0, table().index(" OK")))
def test_no_truncated_run_is_whole(length):
    assert result_of(table()[:length])["outcome"] == "unknown"


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (table(Request(gpus=7)), "7 ranks ran on 1 hosts, not 8 on each of 1"),
        (table(Request(max_bytes=4 << 30)), "no result for 8 GiB"),
        (table().replace("device 7 [0000:75", "device 6 [0000:65"), "two ranks shared one GPU"),
        (table().replace(" 0\n", " N/A\n"), "the values were not checked at 31 sizes from 8 B to 8 GiB"),
        ("# Collective test starting: reduce_perf\n" + table(), "the table is from reduce_perf, not all_reduce_perf"),
        (table().replace(FOOTER, ""), "the table has no closing lines"),
        ("", "no table was printed"),
    ],
)
def test_exit_0_is_not_enough(text, problem):
    result = result_of(text)
    assert (result["outcome"], result["problems"]) == ("unknown", [problem])


def test_a_perfect_table_with_a_bad_exit_or_a_missing_cycle_is_not_whole():
    assert result_of(table(), exit_code=3)["problems"] == ["all_reduce_perf exited 3"]
    assert not result_of(table(), cut_short="did not finish within 9 s")["whole"]
    assert not result_of(table(), Request(cycles=2))["whole"]


@pytest.mark.parametrize("text", [table().replace(" 0\n", " 5\n", 1), table().replace("0 OK", "2 FAILED")])
def test_wrong_values_fail_even_with_exit_0(text):
    result = result_of(text)
    assert (result["outcome"], result["diagnosis"]["name"]) == ("failed", "wrong_values")


def warned(message):
    return f"\ngpu-1:7:9 [2] net_ib.cc:1 NCCL WARN {message}\ngpu-0:7:9 [0] proxy.cc:2 NCCL WARN out of memory\n"


@pytest.mark.parametrize(
    ("text", "name", "host"),
    [
        (table(Request(gpus=1)) * 16, "built_without_mpi", None),
        ("all_reduce_perf: invalid option -- 'A'\nUSAGE: all_reduce_perf\n", "unknown_option", None),
        (warned("Call to ibv_modify_qp failed with error Connection timed out"), "no_path", "gpu-1"),
        (warned("NET/IB: Got completion from peer 10.0.0.1 with status=12"), "retries_exhausted", "gpu-1"),
        (warned("Call to ibv_reg_mr failed with error Cannot allocate memory"), "memlock", "gpu-1"),
        (warned("Call to ibv_reg_mr failed with error Bad address"), "gpu_memory_registration", "gpu-1"),
        (warned("HSA_NO_SCRATCH_RECLAIM=1 must be set"), "scratch_reclaim", "gpu-1"),
        ("gpu-1: Test HIP failure common.cu:1 'out of memory'", "gpu_memory", "gpu-1"),
        ("ssh: connect to host b port 22: No route to host", "launch", "b"),
        ("gpu-0:7:9 [0] NCCL INFO Using network Socket\n" + table(PAIR), "tcp_fallback", "gpu-0"),
    ],
)
def test_the_first_error_gives_the_cause(text, name, host):
    result = result_of(text, PAIR)
    assert (result["whole"], result["diagnosis"]["name"], result["diagnosis"]["host"]) == (False, name, host)
    assert result["diagnosis"]["cause"] in result["problems"][0]


def test_a_hang_is_placed():
    lines = table().splitlines(keepends=True)
    names = [result_of("".join(lines[:count]), cut_short="timed out")["diagnosis"]["name"] for count in (0, 13, 20)]
    assert names == ["hang_at_start", "hang_after_header", "hang"]


@pytest.mark.parametrize(
    ("file", "name", "host"),
    [
        ("mpirun/ompi4-not-enough-slots.txt", "slots", None),
        ("mpirun/ompi4-daemon-start-failed.txt", "launch", None),
        ("mpirun/ompi4-rank-killed-by-signal.txt", "crash", "node01"),
        ("mpirun/ompi4-timeout.txt", "timeout", None),
        ("mpirun/ompi5-executable-missing.txt", "program_missing", "node01"),
        ("mpirun/ompi5-rank-exit-3.txt", "unrecognised", None),
        ("ibv_devinfo/fail-bnxt_re-abi-mismatch.txt", "verbs_library", None),
        ("rccl-tests/fail-init-hipipc-warn.txt", "inbox_driver", "node01"),
        ("rccl-tests/fail-hang-after-header.txt", "hang_after_header", None),
        ("rccl-tests/fail-wrong-values-nccl.txt", "wrong_values", None),
        ("rccl-tests/fail-8gpu-reduce-fp8-wrong.jsonl", "wrong_values", None),
    ],
)
def test_captured_failures_are_diagnosed(samples, file, name, host):
    result = result_of((samples / "fabric" / file).read_text(), cut_short="timed out" if "hang" in file else "")
    assert (result["whole"], result["diagnosis"]["name"], result["diagnosis"]["host"]) == (False, name, host)
    if name == "inbox_driver":
        assert result["diagnosis"]["error"] == "hipIpcGetMemHandle failed : invalid argument"
