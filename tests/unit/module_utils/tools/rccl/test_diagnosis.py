"""From a failed run's text to the finding. Open MPI's wordings are those of 4.1.4 and 5.0.11."""

import json
import textwrap
from types import SimpleNamespace

import pytest
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.rccl.output import parse_output
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.rccl.request import Request
from ansible_collections.instinct.acceptance.plugins.plugin_utils.checks.fabric.findings import (
    Pairs,
    own_faults,
    rccl_findings,
    worst_of,
)
from ansible_collections.instinct.acceptance.plugins.plugin_utils.checks.rccl import curve, runs
from ansible_collections.instinct.acceptance.plugins.plugin_utils.checks.rccl.judge import judge_run
from hypothesis import given
from hypothesis import strategies as st

from tests.rccl_tables import result_of, table

PAIR = Request(launcher="mpirun", hosts=["n1", "n2"])
RULE = SimpleNamespace(limits=runs.RUN_DEFAULTS)
REPORTED = "n2: Test NCCL failure common.cu:1 'remote process exited or there was a network error'\n"
HANG = "HW Exception by GPU node-4 (Agent handle: 0x1) reason :GPU Hang\n"
RETRIES = "NET/IB: Got completion from peer 192.0.2.1<4> with status=IBV_WC_RETRY_EXC_ERR(12) opcode=IBV_WC_SEND(0)"
BEGUN = "".join(table(PAIR).splitlines(keepends=True)[:30])


def warned(message, host="n2"):
    return f"\n[2026-01-01 10:00:00] {host}:7:9 [2] file.cc:1 NCCL WARN {message}\n"


def boxed(*lines):
    return "\n".join(["-" * 74, *lines, "-" * 74, ""])


def died(host, signal="6 (Aborted)"):
    return boxed(f"prterun noticed that process rank 9 with PID 7 on node {host} exited on", f"signal {signal}.")


def lost(host, runtime="PRTE"):
    daemons = ["  HNP daemon   : [[1,0],0] on node n1", f"  Remote daemon: [[1,0],1] on node {host}"]
    return boxed(f"{runtime} has lost communication with a remote daemon.", "", *daemons)


ADVICE = [
    warned("NUMA auto balancing enabled which can lead to variability in the RCCL performance!", "n1"),
    warned("Could not read node # 12", "n1"),
    warned("Some tuning file is older than this library", "n1"),
    "Warning: Permanently added 'n2' (ED25519) to the list of known hosts.\n",
    "[1.5] [n1:3318 :0] parser.c:2033 UCX  WARN  unused environment variable: UCX_X\n",
    boxed("WARNING: There was an error initializing an OpenFabrics device.", "", "  Local host:   n1"),
    "n1:7:9 [0] NCCL INFO Failed to open something, out of memory\n",
]
ABORTED = boxed("Primary job  terminated normally, but 1 process returned", "a non-zero exit code.")
EXITED = boxed(
    "prterun detected that one or more processes exited with non-zero status,",
    "thus causing the job to be terminated. The first process to do so was:",
    "",
    "   Process name: [prterun-n1-19@1,9]",
    "   Exit code:    3",
)
NO_DAEMON = boxed("A daemon failed to report back after being spawned.", "", "  Local host: n1", "  Remote host:   n2")
DOCKER = boxed(
    "WARNING: Open MPI accepted a TCP connection from what appears to be a",
    "another Open MPI process but cannot find a corresponding process",
    "",
    "  Local host: n2",
)
QUALIFIER = boxed("The bindto directive contains an unrecognized qualifier:", "", "  Qualifier: a,b")
FAILURES = [
    (HANG + ABORTED + died("n2"), "fail", "gpu_hang", "n2", "reason :GPU Hang"),
    (warned(RETRIES, "n1") + HANG + died("n2"), "fail", "gpu_hang", "n2", "reason :GPU Hang"),
    ("Memory access fault by GPU node-2 on address 0x7f.\n" + EXITED, "fail", "gpu_fault", "n2", "on address 0x7f"),
    ("n2: Test HIP failure a.cu:1 'an illegal memory access was encountered'\n", "fail", "gpu_fault", "n2", "illegal"),
    (BEGUN + warned(RETRIES, "n1") + lost("n2"), "fail", "node_lost", "n2", "PRTE has lost communication"),
    (lost("n2", "ORTE"), "fail", "node_lost", "n2", "ORTE has lost communication"),
    ("srun: error: Node failure on n2\n", "fail", "node_lost", "n2", "Node failure"),
    ("root@n2: Permission denied (publickey).\n" + lost("n2"), "unknown", "launch", "n2", "Permission denied"),
    ("Host key verification failed.\n" + NO_DAEMON, "unknown", "launch", "n2", "Host key"),
    (NO_DAEMON, "unknown", "launch", "n2", "failed to report back"),
    (warned(RETRIES), "fail", "retries_exhausted", "n2", "RETRY_EXC_ERR(12)"),
    (warned("Got completion with error 5, x", "n1") + warned(RETRIES), "fail", "retries_exhausted", "n2", "(12)"),
    (warned("Got completion from peer a with status=4 opcode=0"), "fail", "memory_protection", "n2", "status=4"),
    (warned("Got completion from peer a with error 5, vendor err 12"), "fail", "rdma_error", "n2", "error 5"),
    (warned("Bootstrap : no socket interface found") + REPORTED, "unknown", "socket_interface", "n2", "no socket"),
    (warned("the flux capacitor failed") + REPORTED + EXITED, "fail", "unrecognised", "n2", "flux capacitor"),
    (warned("the flux capacitor failed") + died("n1"), "unknown", "crash", "n2", "flux capacitor"),
    (ABORTED + died("n2", "11 (Segmentation fault)"), "unknown", "crash", "n2", "exited on signal 11"),
    (DOCKER, "unknown", "mpi_interface", "n2", "appears to be a another Open MPI process"),
    (
        "[n2][[1,1],9][btl_tcp_endpoint.c:625] Unable to connect to the peer 192.0.2.1: Network is unreachable\n",
        *("unknown", "mpi_interface", "n2", "Network is unreachable"),
    ),
    (QUALIFIER, "unknown", "launcher_option", None, "Qualifier: a,b"),
    ("srun: error: Couldn't find the specified plugin name for mpi/pmix\n", "unknown", "slurm_mpi", None, "mpi/pmix"),
    ("[n2:41] PMIX ERROR: UNPACK-PAST-END in file a.c\n" + EXITED, "unknown", "unrecognised", "n2", "UNPACK-PAST-END"),
    (boxed("Nobody has seen", "this before.", "", "  Local host: n2"), "unknown", "unrecognised", "n2", "seen this"),
    (ABORTED + EXITED, "unknown", "unrecognised", "n2", "Exit code: 3"),
]


def finding_of(text, request=PAIR, **how):
    result = result_of(text, request, **{"exit_code": 1, **how})
    return result["diagnosis"], worst_of(judge_run(result, runs.RUN_DEFAULTS))


@pytest.mark.parametrize("advice", ["", "".join(ADVICE)], ids=["alone", "after advice"])
@pytest.mark.parametrize(("text", "status", "name", "host", "words"), FAILURES)
def test_the_deciding_line_is_quoted_with_its_host(advice, text, status, name, host, words):
    diagnosis, found = finding_of(advice + text)
    assert (found.status, diagnosis["name"], diagnosis["host"]) == (status, name, host)
    assert words in diagnosis["error"]
    assert (f"on {host}: " if host else "") + diagnosis["error"] in found.observed


@given(st.integers(20, 90))
def test_where_a_message_wraps_makes_no_difference(width):
    message = "mpirun noticed that process rank 9 with PID 7 on node n2 exited on signal 11 (Segmentation fault)."
    diagnosis, _found = finding_of(boxed(*textwrap.wrap(message, width)))
    assert (diagnosis["name"], diagnosis["host"], diagnosis["error"]) == ("crash", "n2", message)


@given(st.lists(st.text(max_size=30) | st.sampled_from([*ADVICE, *(case[0] for case in FAILURES)]), max_size=6))
def test_a_gpu_hang_fails_among_any_other_output(pieces):
    assert finding_of("\n".join([*pieces, HANG]))[1].status == "fail"


def test_advice_does_not_spoil_a_whole_run_and_a_gpu_hang_does():
    assert finding_of("".join(ADVICE) + table(PAIR), exit_code=0)[1].status == "pass"
    assert finding_of(table(PAIR) + HANG, exit_code=0)[1].status == "fail"


def test_an_error_that_the_run_survived_is_not_the_cause():
    diagnosis, _found = finding_of(warned("opening the tuner failed", "n1") + BEGUN + "\nit is all over\n")
    assert diagnosis["error"] == "it is all over"


def test_a_warning_that_names_no_error_is_only_a_lead():
    diagnosis, found = finding_of(warned("rank 3 sees two rings") + REPORTED)
    assert diagnosis["error"].startswith("Test NCCL failure")
    assert (found.status, "last warning on n2: rank 3 sees two rings" in found.observed) == ("fail", True)


def test_a_hang_quotes_its_last_row_and_not_our_own_signal():
    diagnosis, found = finding_of(ADVICE[0] + BEGUN + died("n1", "15 (Terminated)"), cut_short="timed out")
    assert (diagnosis["name"], "NUMA" in found.observed, "last row: 2048 " in found.observed) == ("hang", False, True)


def pair(members, text, exit_code=1):
    result = result_of(text, Request(launcher="mpirun", hosts=[f"{name}.example" for name in members]), exit_code)
    return {**result, "members": members, "round": 0}


@pytest.mark.parametrize("text", [lost("n2"), HANG + died("n2.example"), BEGUN + HANG + died("gpu-1")])
def test_a_node_that_is_lost_or_hangs_fails_without_witnesses(text):
    pairs = [pair(["n1", "n2"], text), pair(["n2", "n3"], table(PAIR), 0)]
    statuses = [worst_of(Pairs(host, pairs, rccl_findings, RULE).findings()).status for host in ("n1", "n2", "n3")]
    assert statuses == ["unknown", "fail", "pass"]


def test_a_node_that_only_reports_an_error_is_not_blamed_for_it():
    assert own_faults("n2", [pair(["n1", "n2"], warned(RETRIES))], RULE) == []


@pytest.mark.parametrize(
    ("name", "observed", "remedy"),
    [
        ("rccl-gpu-hang", "reason :GPU Hang", "kernel log"),
        ("mpirun-remote-daemon-lost", "on node02: PRTE has lost communication", "event log"),
        ("mpirun-mpi-init-abort", "on node02: *** An error occurred in MPI_Init [node02:27487] Local abort", "mpirun"),
        ("rccl-advisory-warn-before-error", "on node02: Failed: UCX error", "raw output"),
        ("rccl-retry-exceeded-named-status", "RDMA retries ran out", "ib_write_bw"),
        ("rccl-completion-error-4", "on node02: NET/IB : Got completion", "ACS off on the PCIe switches, and put the"),
        ("rccl-ipc-handle-without-iommu-pt", "on node01: hipIpcGetMemHandle failed", "iommu=pt"),
        ("rccl-no-socket-interface", "on node01: Bootstrap : no socket interface found", "NCCL_SOCKET_IFNAME"),
        ("rccl-mid-sizes-halved", "at 64 MiB", "bandwidth_dip"),
    ],
)
def test_public_reports(samples, name, observed, remedy):
    index = {entry["file"]: entry["expect"] for entry in json.loads((samples / "reports/index.json").read_bytes())}
    expect, text = index[f"{name}.txt"], (samples / f"reports/{name}.txt").read_text()
    exit_code = int(expect["status"] != "warn")
    if expect["check"] == "rccl.all_reduce":
        found = finding_of(text, Request())[1]
    else:
        sizes = {"min_bytes": 16, "max_bytes": 16 << 30}
        bad = result_of(text, Request(launcher="mpirun", hosts=["node01", "node02"], **sizes), exit_code)
        pairs = [{**bad, "members": [partner, "node02"]} for partner in ("node01", "node03")]
        pairs.append(pair(["node01", "node03"], table(PAIR), 0))
        found = worst_of(Pairs("node02", pairs, rccl_findings, RULE).findings())
    assert (found.status, observed in found.observed, remedy in found.remedy) == (expect["status"], True, True)
    assert "NUMA" not in found.observed


def test_a_deep_dip_warns_by_default_and_a_shallow_one_does_not():
    assert finding_of(table(PAIR, changed={1 << 28: 190}), exit_code=0)[1].status == "warn"
    assert finding_of(table(PAIR, changed={1 << 28: 300}), exit_code=0)[1].status == "pass"


def test_no_healthy_capture_has_a_deep_dip(samples):
    healthy = [path for path in (samples / "fabric/rccl-tests").iterdir() if not path.name.startswith("fail")]
    assert len(healthy) > 10
    for path in healthy:
        output, half = parse_output(path.read_text()), "out_of_place" if "alltoall" in path.name else "in_place"
        assert curve.bandwidth_dips(output.rows, half, output.rank_count or 16, curve.PLAIN_MARGIN) == [], path.name
