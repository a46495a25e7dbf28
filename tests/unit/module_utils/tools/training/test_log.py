import json
import math

import pytest
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.training import rank
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.training.launch import reports_in
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.training.log import Log
from hypothesis import given
from hypothesis import strategies as st

# As MaxText 0.2.7 printed them for a tiny model on the CPU.
PREFIX = "I1230 06:42:17.305494 139778291909952 metric_logger.py:318] "
REST = "total_weights: 256, loss: 6.750, lm_loss: 6.750, perplexity: 853.735"
REAL = [
    "completed step: 0, seconds: 0.010, TFLOP/s/device: 0.018, Tokens/s/device: 25088.201",
    "completed step: 1, seconds: 0.949, TFLOP/s/device: 0.000, Tokens/s/device: 269.681",
    "completed step: 2, seconds: 0.133, TFLOP/s/device: 0.001, Tokens/s/device: 1925.304",
    "completed step: 3, seconds: 0.080, TFLOP/s/device: 0.002, Tokens/s/device: 3195.207",
    "completed step: 4, seconds: 0.101, TFLOP/s/device: 0.002, Tokens/s/device: 2531.921",
]


def step(number, loss=1.0, seconds=2.0):
    return (
        f"completed step: {number}, seconds: {seconds:.3f}, TFLOP/s/device: 9.0, Tokens/s/device: 7.0, loss: {loss:.3f}"
    )


def read(lines):
    log = Log()
    for line in lines:
        log.add(line)
    return log.report()


def test_real_lines_give_figures_without_the_steps_that_compile():
    progress = read(f"{PREFIX}{line}, {REST}" for line in REAL)["progress"]
    assert (progress["trained_s"], progress["step_s"]["max"], progress["last_loss"]) == (0.181, 0.101, 6.75)
    assert progress["tokens_per_s_per_gpu"] == pytest.approx(2 * 256 / 0.181, rel=0.01)


@pytest.mark.parametrize("loss", [math.nan, math.inf, -math.inf])
def test_a_loss_that_is_not_finite_is_kept_though_training_goes_on(loss):
    assert read([step(0), step(1, loss), step(2)])["account"]["bad_loss"] == f"{loss} at step 1"


@pytest.mark.parametrize("second", ["", step(1)[:-12], step(1).replace("1.000", "1.0e+x")])
def test_the_count_ends_before_a_step_that_is_missing_or_not_understood(second):
    assert read([step(0), step(0), second, step(2)])["account"]["steps"] == 1


@pytest.mark.parametrize(
    ("line", "networks"),
    [
        ("Channel 03/0 : 8[5000] -> 0[5000] [receive] via NET/IB/2/GDRDMA comm 0x1 nRanks 16", ["IB"]),
        ("Channel 00/0 : 0[5000] -> 8[5000] [send] via NET/IB-CAST/0(1)/GDRDMA comm 0x1 nRanks 16", ["IB-CAST"]),
        ("Using network Socket", ["Socket"]),
        ("Using network IB", []),
        ("NET/Socket : Using [0]eth0:10.0.0.1<0>", []),
    ],
)
def test_only_a_connection_is_a_sign_of_rdma(line, networks):
    assert read([f"gpu01:7:301 [0] NCCL INFO {line}"])["account"]["networks"] == networks


def test_lines_that_ran_together_hide_no_step_network_or_error():
    via = "gpu01:7:301 [0] NCCL INFO Channel 00/0 : 0[5000] -> 8[5000] [send] via NET/{}/0".format
    lines = ["=" * 5000 + step(0), via("Socket") + via("IB") + step(1), "Memory access fault acceptance-says: {}"]
    account = read(lines)["account"]
    assert (account["steps"], account["networks"], account["error_kind"]) == (2, ["IB", "Socket"], "gpu")


def test_a_long_run_gives_a_small_report():
    report = read(step(number, seconds=1 + number % 20 / 10) for number in range(20_000))
    assert len(json.dumps(report)) < 30_000 and report["account"]["steps"] == 20_000
    assert [point[0] for point in report["progress"]["curve"]] == list(range(0, 20_000, 128))
    assert report["progress"]["step_s"] == {"min": 1, "median": 2, "p95": 2.9, "max": 2.9}


PIECES = st.sampled_from(
    [*map(step, range(6)), "acceptance-says: ", '{"first_losses": [NaN]}', '{"devices": "8"}', "[]"]
)


@given(st.lists(st.lists(PIECES | st.text(max_size=8), max_size=3).map("".join), max_size=20))
def test_any_output_gives_a_report_that_can_be_stored(lines):
    report = read(lines)
    json.dumps(report, allow_nan=False)
    assert report["account"]["steps"] <= sum("completed step" in line for line in lines)


def test_reports_survive_the_launcher_mixing_them_and_one_that_is_cut_is_left_out(capfd, monkeypatch):
    reports, sent = [{"log": str([n**7 for n in range(1000 + at)])} for at in range(3)], []
    for name, report in zip("abc", reports):
        monkeypatch.setenv("HOSTNAME", f"{name.upper()}.example.com")
        rank.Rank({"hostnames": list("abc"), "stall_s": 1}, "").send(report)
        sent.append(capfd.readouterr().err)
    sent[2] = sent[2][: -rank.FRAME_BYTES]
    mixed = "".join(text[start : start + 4096] for start in range(0, 40960, 4096) for text in sent)
    assert len(sent[0]) > 4096 and reports_in(mixed) == dict(enumerate(reports[:2]))
