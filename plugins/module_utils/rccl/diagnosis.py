"""From the text of a failed run to its first real error, the host, the likely cause and the remedy."""

from __future__ import annotations

import re
from typing import NamedTuple

from ..machine import Facts
from .output import Output

RCCL_WARNING = re.compile(r"^(?:.* )?([^\s:]{1,255}):\d+:\d+ \[-?\d+\] .{0,400}?NCCL WARN (.*)", re.M)
TEST_ERROR = re.compile(r"^([^\s:]{1,255}): (Test (?:NCCL|RCCL|HIP|CUDA) failure.*|Test timeout.*)", re.M)
TEST_FAILURE = re.compile(r"^ \.\. (\S{1,255}) pid \d+: (Test failure.*)", re.M)
NAMED_HOST = re.compile(r"(?:on node|Node:|Remote host:|connect to host|resolve hostname|acceptance: on) +([\w.-]*\w)")


class Cause(NamedTuple):
    pattern: str
    name: str
    cause: str
    remedy: str
    setup: bool = True
    """The test was not set up to run, so the failure says nothing about the hardware."""


CAUSES = (
    Cause(
        r"acceptance: on \S+ the environment script",
        "env_script",
        "the environment script is missing or failed",
        "Put the script at the same path on every node, and make it end with status 0.",
    ),
    Cause(
        r"invalid option|unrecognized option|^USAGE:",
        "unknown_option",
        "this build does not know one of the options, so nothing was measured",
        "Remove the option, or install a newer rccl-tests.",
    ),
    Cause(
        r"not enough slots available|More processors requested than permitted",
        "slots",
        "more ranks were requested than the nodes offer",
        "Make nodes x ranks per node agree with the hosts or the allocation.",
    ),
    Cause(
        r"unable to launch the specified application|acceptance: on \S+ the program",
        "program_missing",
        "the program is missing or not executable on that node",
        "Install rccl-tests at the same path on every node.",
    ),
    Cause(
        r"Host key verification failed|Permission denied \(|ssh: (?:connect to host|Could not resolve)"
        r"|[OP]RTE was unable to reliably start|[OP]RTE has lost communication|(?:orted|prted): .*not found",
        "launch",
        "the head node cannot start ranks on another node",
        "Let this user ssh from the head node to every node without a prompt (key and known_hosts), install Open MPI "
        "at the same path everywhere, let the nodes connect to each other's TCP ports, and set mpi_interface.",
    ),
    Cause(
        r"srun: error: Unable to (?:allocate resources|create step)|srun: Requir?ed node not available",
        "allocation",
        "Slurm did not grant the nodes",
        "Check the node names and states with sinfo, and pass the partition or reservation in launcher_args.",
    ),
    Cause(
        r"error while loading shared libraries",
        "library_missing",
        "a shared library is not found",
        "Add the lib folders of ROCm, RCCL and MPI to library_path.",
    ),
    Cause(
        r"number of requested GPUs|hipErrorInvalidDevice|hipErrorNoDevice|invalid device ordinal|no ROCm-capable",
        "gpu_missing",
        "a GPU is missing, or this user may not open /dev/kfd and /dev/dri",
        "Check the GPU count, the user's render and video groups, and any *_VISIBLE_DEVICES variable.",
    ),
    Cause(
        r"hipIpcGetMemHandle failed",
        "inbox_driver",
        "the kernel's own amdgpu driver is loaded rather than AMD's",
        "Install amdgpu-dkms and check with modinfo that it is the one loaded.",
    ),
    Cause(
        r"HSA_NO_SCRATCH_RECLAIM=1 must be set",
        "scratch_reclaim",
        "this RCCL build refuses to start without HSA_NO_SCRATCH_RECLAIM=1",
        "Add HSA_NO_SCRATCH_RECLAIM: 1 to env.",
    ),
    Cause(
        r"does not support the kernel ABI|No IB devices found",
        "verbs_library",
        "the vendor's verbs library does not match the kernel driver",
        "Install the provider library (such as libbnxt_re) that came with the NIC driver.",
    ),
    Cause(
        r"ibv_modify_qp failed.*Connection timed out",
        "no_path",
        "there is no path between two NICs: wrong GID, missing route or isolated rails",
        "Check the GID index and the routes. On isolated rails set NCCL_CROSS_NIC=0.",
        setup=False,
    ),
    Cause(
        r"Got completion.*(?:error 12|status=12)",
        "retries_exhausted",
        "RDMA retries ran out: at the start a wrong GID or no route, later packet loss or a bad link",
        "Run ib_write_bw on that pair with the same GID and traffic class; check the cable and PFC.",
        setup=False,
    ),
    Cause(
        r"ibv_reg_mr.*Cannot allocate memory",
        "memlock",
        "the limit on locked memory is too low",
        "Set memlock to unlimited in /etc/security/limits.conf, and LimitMEMLOCK=infinity for slurmd.",
    ),
    Cause(
        r"ibv_reg_mr.*Bad address",
        "gpu_memory_registration",
        "the NIC cannot register GPU memory",
        "Install peer-memory or dma-buf support. On Broadcom NICs try NCCL_CUMEM_ENABLE=1.",
    ),
    Cause(
        r"[Oo]ut of memory|hipErrorOutOfMemory|Reducing maxBytes to",
        "gpu_memory",
        "the buffers do not fit, or the GPUs are in use",
        "Free the GPUs, or lower the largest size.",
    ),
    Cause(
        r"time limit for job execution|DUE TO TIME LIMIT|Test timeout",
        "timeout",
        "a collective or the job ran into its time limit",
        "Look for a link that is down or flapping, and read the kernel log of each node.",
        setup=False,
    ),
    Cause(
        r"exited on signal \d+|: Segmentation fault",
        "crash",
        "a rank crashed",
        "Compare ROCm, RCCL and MPI versions across the nodes, and read that node's kernel log.",
        setup=False,
    ),
)
WRONG_VALUES = Cause(
    "",
    "wrong_values",
    "data was corrupted on the way",
    "Do not use the hardware, whatever the bandwidth. Send the output to the vendor.",
    setup=False,
)
NO_MPI = Cause(
    "",
    "built_without_mpi",
    "the program was built without MPI, so each copy ran alone",
    "Clean the rccl-tests build, then build it again with MPI=1.",
)
HANG_AT_START = Cause(
    "",
    "hang_at_start",
    "it hung at start-up, before the first collective",
    "Across nodes, compare the active RDMA ports of each (one link down is enough) and set mpi_interface. "
    "On one node, read the kernel log.",
    setup=False,
)
HANG_AFTER_HEADER = Cause(
    "",
    "hang_after_header",
    "it hung in the first collective, as it does when the IOMMU is not in passthrough mode",
    "Boot with iommu=pt and switch ACS off.",
    setup=False,
)
HANG_MIDWAY = Cause(
    "",
    "hang",
    "it was stopped part of the way through",
    "Read the kernel logs and look for a link that went down. If it was still printing rows, allow more time.",
    setup=False,
)
SOCKETS = Cause(
    r"Using network Socket",
    "tcp_fallback",
    "RCCL found no usable RDMA device and used TCP",
    "Check the names in NCCL_IB_HCA and the verbs library.",
)
UNRECOGNISED = Cause(
    r"exited with non-zero status|srun: error",
    "unrecognised",
    "the cause is not one that is known here",
    "Read the raw output, and run again with NCCL_DEBUG=INFO.",
    setup=False,
)


def reported_failure(text: str) -> bool:
    return bool(TEST_ERROR.search(text) or TEST_FAILURE.search(text))


def _line_with(cause: Cause, text: str) -> str:
    match = re.search(cause.pattern, text, re.M)
    if not match:
        return ""
    return text[text.rfind("\n", 0, match.start()) + 1 :][:2000].partition("\n")[0].strip()


def _explained(cause: Cause, error: str, host: str | None) -> Facts:
    told = {"name": cause.name, "cause": cause.cause, "remedy": cause.remedy, "setup": cause.setup}
    return {**told, "error": error[:400], "host": host}


def tcp_fallback(text: str) -> Facts | None:
    line = _line_with(SOCKETS, text)
    return _explained(SOCKETS, line, line.partition(":")[0]) if line else None


def diagnose(text: str, output: Output, hung: bool) -> Facts:
    """For a run that is not whole. Later warnings are mostly consequences, so the first one is preferred."""
    if output.wrong_values or output.out_of_bounds:
        return _explained(WRONG_VALUES, f"Out of bounds values: {output.out_of_bounds}", None)
    if sum(rank["rank"] == 0 for rank in output.ranks) > 1:
        return _explained(NO_MPI, "more than one process is rank 0", None)
    # At the INFO level RCCL prints alarming words in healthy runs.
    text = "\n".join(line[:2000] for line in text.splitlines() if "NCCL INFO" not in line)
    first = RCCL_WARNING.search(text) or TEST_ERROR.search(text)
    for passage in (first[0] if first else "", text):
        for cause in CAUSES:
            if line := _line_with(cause, passage):
                if source := RCCL_WARNING.match(line) or TEST_ERROR.match(line):
                    return _explained(cause, source[2].strip(), source[1])
                named = NAMED_HOST.search(passage)
                return _explained(cause, line, named[1] if named else None)
    hang = HANG_MIDWAY if output.rows else HANG_AFTER_HEADER if output.headers else HANG_AT_START
    if source := first or TEST_FAILURE.search(text):
        return _explained(hang if hung else UNRECOGNISED, source[2].strip(), source[1])
    return _explained(hang if hung else UNRECOGNISED, _line_with(UNRECOGNISED, text), None)
