import subprocess

import pytest
from ansible_collections.instinct.acceptance.plugins.module_utils.base.machine import Completed
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.fabric.perftest import (
    assess_perftest,
    perftest_command,
)
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.fabric.perftest_output import perftest_error
from ansible_collections.instinct.acceptance.plugins.plugin_utils.checks.fabric.findings import rdma_findings
from ansible_collections.instinct.acceptance.plugins.plugin_utils.config.profile import load_profile
from hypothesis import given
from hypothesis import strategies as st

RAIL = {"device": "ionic_0", "port": 1, "gid_index": 1, "hip_index": 5}
HEADER = " #bytes #iterations BW peak[Gb/sec] BW average[Gb/sec] MsgRate[Mpps]\n"
DESERTED = (
    "client on a: Unable to read from socket/rdma_cm\nclient on a: Failed to close\nclient on a: perftest exited 1\n"
)
RULE = load_profile("mi355x").rules["fabric.rdma_host"]


def judged(text, exit_code=1, gpu_memory=False):
    found = assess_perftest(Completed(["mpirun"], exit_code, text), "ib_write_bw", {"gpu_memory": gpu_memory}, "a")
    rail = {"program": "ib_write_bw", "rail": 0, "devices": ["ionic_0", "ionic_0"], **found}
    (finding,) = rdma_findings({"outcome": "passed", "rails": [rail]}, RULE)
    return finding


def said_by_server(line):
    lines = ["Waiting for client to connect...", line, "Couldn't create IB resources", "perftest exited 1"]
    return DESERTED + "".join(f"server on b: {each}\n" for each in lines) + "mpirun detected an error\n"


@pytest.mark.parametrize(
    ("program", "gpu_memory", "params", "ending"),
    [
        ("ib_write_bw", True, {}, "-b --report_gbits -q 4 --use_rocm=5 --use_rocm_dmabuf --tclass=96"),
        ("ib_write_bw", True, {"dmabuf": False, "queue_pairs": 8}, "-q 8 --use_rocm=5 --tclass=96"),
        ("ib_read_lat", False, {"extra_args": ["-q", "2"]}, "-x 1 -a --tclass=96"),
        ("ib_write_bw", False, {"extra_args": ["--use_rocm_dmabuf", "$(id)"]}, "-q 4 --tclass=96 $(id)"),
        (
            "ib_write_bw",
            True,
            {"extra_args": ["--use_rocm_dmabuf", "-q", "2", "--tclass", "0"]},
            "--report_gbits --use_rocm=5 --use_rocm_dmabuf -q 2 --tclass 0",
        ),
    ],
)
def test_no_option_comes_twice_or_where_perftest_refuses_it(program, gpu_memory, params, ending):
    command = perftest_command(program, RAIL, gpu_memory, {"tcp_port": 18515, **params})
    env = {"NCCL_IB_TC": "96", "dmabuf": "--use_rocm_dmabuf"}
    words = subprocess.run(["/bin/sh", "-c", f"echo {command}"], env=env, capture_output=True, text=True, check=True)
    assert words.stdout.endswith(f" {ending}\n")


@pytest.mark.parametrize(
    ("line", "status", "remedy"),
    [
        ("Unable to create QP.", "fail", "verbs library"),
        ("Requested ROCm device 7 but found only 7 device(s)", "fail", "amdgpu"),
        ("Unsupported memory type", "unknown", "--enable-rocm"),
        ("ib_write_bw: unrecognized option '--use_rocm=0'", "unknown", "--enable-rocm"),
        ("Found Incompatibility issue with GID types.", "unknown", "IP version"),
        ("Couldn't listen to port 18515", "unknown", "tcp_port"),
        ("Failed to do something that nobody has seen", "unknown", "by hand"),
    ],
)
def test_the_side_that_failed_first_is_quoted_whether_or_not_the_cause_is_known(line, status, remedy):
    found = judged(said_by_server(line), gpu_memory=True)
    assert (found.status, found.observed) == (status, f"ib_write_bw on rail 0: server on b: {line}")
    assert remedy in found.remedy


def test_the_errors_in_amd_s_guide_fail_and_are_quoted(samples):
    text = (samples / "reports/perftest-errors-in-amd-guide.txt").read_text()
    for lines in (text, *text.splitlines()):
        found = judged(lines)
        assert found.status == "fail" and found.observed.endswith(f"a: {lines.splitlines()[0]}")


@pytest.mark.parametrize(
    ("text", "exit_code", "quoted"),
    [
        (
            DESERTED + "server on b: QPN 0x12\nserver on b: perftest exited 139\n",
            1,
            "b: perftest exited 139 after: QPN",
        ),
        ("client on a: perftest did not finish within 300 s\n", 1, "client on a: perftest did not finish"),
        ("b: Permission denied (publickey).\n", 255, "b: Permission denied (publickey)."),
        ("size;rate\n8;700\n-----\n", 0, "on a ended with: 8;700"),
        (HEADER + "8 5 780 780 1\n", 0, "ended with: 8 5 780 780 1"),
    ],
)
def test_a_crash_a_hang_a_failed_launch_and_a_strange_table_are_quoted_too(text, exit_code, quoted):
    found = judged(text, exit_code)
    assert found.status == "unknown" and quoted in found.observed


@pytest.mark.parametrize(("largest", "observed"), [(765, "779 Gb/s on the slowest rail"), (300, "rail 0: 300 Gb/s")])
def test_a_good_size_does_not_hide_a_collapse_at_the_largest(largest, observed):
    assert observed in judged(f"{HEADER}32768 5 780 779 1\n8388608 5 780 {largest} 1\n", 0).observed


@given(st.lists(st.text(max_size=12) | st.sampled_from(["\nserver on b: ", "Failed to create QP", "\n"])).map("".join))
def test_whatever_a_failed_side_printed_it_is_named(text):
    assert perftest_error(f"{text}\nserver on b: perftest exited 1").error
    assert judged(text).status != "pass"
