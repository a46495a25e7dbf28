"""The known causes of a failed run, each with the words that show it and its remedy."""

from __future__ import annotations

from enum import Enum, auto
from typing import NamedTuple


class Weight(Enum):
    """How much a cause's words weigh beside the other errors of a run."""

    OUTRANKS_ALL = auto()  # The other ranks only notice that this one has gone.
    EXPLAINS = auto()
    FOLLOWS = auto()  # An earlier error says more.


class Proves(Enum):
    NOTHING = auto()  # The run fails only if rccl-tests itself reported a failure.
    A_FAILURE = auto()
    NEVER_STARTED = auto()


OUTRANKS_ALL, EXPLAINS, FOLLOWS = Weight
NOTHING, A_FAILURE, NEVER_STARTED = Proves


class Cause(NamedTuple):
    pattern: str
    """A space stands for any white space, because Open MPI wraps its messages."""
    name: str
    cause: str
    remedy: str
    setup: bool = True
    """The test was not set up to run, so the failure says nothing about the hardware."""
    proves: Proves = NOTHING
    weight: Weight = EXPLAINS


_COMPLETION = r"Got (?:completion|CQE)[^\n]{0,200}?(?:error |status=(?:\w+\()?)"
_GPU_REMEDY = "Read that node's kernel log, which names the GPU, and report it to the server's maker."

CAUSES = (
    Cause(
        r"HW Exception by GPU|\bGPU [Hh]ang\b",
        "gpu_hang",
        "a GPU hung or was reset",
        _GPU_REMEDY,
        setup=False,
        proves=A_FAILURE,
        weight=OUTRANKS_ALL,
    ),
    Cause(
        r"Memory (?:access fault|critical error) by|Memory Fault Error|illegal memory access|hipErrorIllegalAddress"
        r"|HSA_STATUS_ERROR_(?:MEMORY_FAULT|MEMORY_APERTURE_VIOLATION|ILLEGAL_INSTRUCTION|EXCEPTION|FATAL)"
        r"|uncorrectable ECC error|hipErrorECCNotCorrectable|unspecified launch failure|hipErrorLaunchFailure",
        "gpu_fault",
        "a GPU had a memory fault or a hardware exception",
        _GPU_REMEDY,
        setup=False,
        proves=A_FAILURE,
        weight=OUTRANKS_ALL,
    ),
    Cause(
        r"[OP]RTE has lost communication with a remote daemon|Node failure on|DUE TO NODE FAILURE",
        "node_lost",
        "a node was lost during the run",
        "See whether it crashed, rebooted or lost its network: read its BMC's event log and its last kernel log.",
        setup=False,
        proves=A_FAILURE,
        weight=OUTRANKS_ALL,
    ),
    Cause(
        r"directive (?:contains an unrecognized|is not recognized)|An unrecognized option was included"
        r"|(?:mpirun|srun): (?:Error: unknown|unrecognized) option|request contains an unrecognized",
        "launcher_option",
        "this launcher does not take one of its options",
        "Correct launcher_args and the MCA settings. Open MPI 4 and 5 spell some options differently.",
        proves=NEVER_STARTED,
    ),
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
        "Run the playbook prepare, or install rccl-tests yourself at the same path on every node.",
    ),
    Cause(
        r"Host key verification failed|Permission denied \(|ssh: (?:connect to host|Could not resolve)"
        r"|was unable to reliably start|(?:orted|prted): .*(?:not found|No such file)"
        r"|daemon (?:failed to report back|has unexpectedly failed after launch|died unexpectedly)",
        "launch",
        "the head node cannot start ranks on another node",
        "Let this user ssh from the head node to every node without a prompt (key and known_hosts), install Open MPI "
        "at the same path everywhere, let the nodes connect to each other's TCP ports, and set mpi_interface.",
        proves=NEVER_STARTED,
    ),
    Cause(
        r"accepted a TCP connection from what appears|failed to TCP connect to a peer|Unable to connect to the peer"
        r"|detected an inbound MPI TCP connection|processes are unable to reach each other"
        r"|received unexpected process identifier|None of the TCP networks specified"
        r"|No network interfaces were found for out-of-band",
        "mpi_interface",
        "MPI chose an interface that does not join the nodes, such as docker0 or a rail",
        "Set mpi_interface to an interface or subnet on which all nodes reach each other.",
        proves=NEVER_STARTED,
    ),
    Cause(
        r"[Nn]o (?:socket|usable listening) interface found|NET/Socket ?: no interface found"
        r"|[sS]ocket\w*Connect\w*:[^\n]*(?:No route to host|Network is unreachable)",
        "socket_interface",
        "RCCL has no interface for its own start-up that joins the nodes",
        "Set NCCL_SOCKET_IFNAME, or mpi_interface, to an interface that every node has and can be reached on.",
        proves=NEVER_STARTED,
    ),
    Cause(
        r"(?:plugin name|plugin|context) for mpi/\w+|[Ii]nvalid MPI (?:plugin name|type)"
        r"|not built with S(?:LURM|lurm)'s PMI|direct launched using",
        "slurm_mpi",
        "Slurm and the MPI library share no way of starting ranks",
        "Take a type that `srun --mpi=list` shows and pass it in launcher_args, or use the launcher mpirun.",
        proves=NEVER_STARTED,
    ),
    Cause(
        r"detected a mismatch in versions|libmpi[\w.]*: undefined symbol|undefined symbol: (?:ompi|opal|pmix)_",
        "mpi_mismatch",
        "the launcher and the ranks use different versions of Open MPI",
        "Use the mpirun of the Open MPI that `ldd all_reduce_perf` shows, at the same path on every node.",
        proves=NEVER_STARTED,
    ),
    Cause(
        r"Detected \d+ oom.kill event|Exceeded (?:job|step) memory limit|task \d+: Out Of Memory",
        "slurm_memory",
        "the ranks used more memory than Slurm had granted",
        "Pass --mem=0 in launcher_args.",
    ),
    Cause(
        r"srun: error: Unable to (?:allocate resources|create step)|srun: Requir?ed node not available"
        r"|Invalid generic resource",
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
        r"number of requested GPUs|Invalid number of GPUs|hipErrorInvalidDevice|hipErrorNoDevice"
        r"|invalid device ordinal|no ROCm-capable",
        "gpu_missing",
        "a GPU is missing, or this user may not open /dev/kfd and /dev/dri",
        "Check the GPU count, the user's render and video groups, and any *_VISIBLE_DEVICES variable. "
        "Under Slurm, the step must be granted the GPUs: --gpus-per-node.",
    ),
    Cause(
        r"hipIpcGetMemHandle failed",
        "inbox_driver",
        "the kernel's own amdgpu driver is loaded rather than AMD's",
        "Install amdgpu-dkms and check with modinfo that it is the one loaded.",
        proves=A_FAILURE,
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
        r"ibv_modify_qp failed.*(?:Connection timed out|Network is unreachable|No route to host)",
        "no_path",
        "there is no path between two NICs: wrong GID, missing route or isolated rails",
        "Check the GID index and the routes. On isolated rails set NCCL_CROSS_NIC=0.",
        setup=False,
        proves=A_FAILURE,
    ),
    Cause(
        _COMPLETION + r"1[23]\b|IBV_WC_(?:RNR_)?RETRY_EXC_ERR|[Tt]ransport retry count(?:er)? exceeded",
        "retries_exhausted",
        "RDMA retries ran out: at the start a wrong GID or no route, later packet loss or a bad link",
        "Run ib_write_bw on that pair with the same GID and traffic class; check the cable and PFC.",
        setup=False,
        proves=A_FAILURE,
    ),
    Cause(
        _COMPLETION + r"(?:4|10|11)\b|IBV_WC_(?:LOC_PROT|REM_ACCESS|REM_OP)_ERR|Local protection (?:error )?on",
        "memory_protection",
        "a NIC was refused access to GPU memory",
        "Switch ACS off on the PCIe switches, and put the IOMMU in passthrough mode with iommu=pt, on both nodes.",
        setup=False,
        proves=A_FAILURE,
    ),
    Cause(
        _COMPLETION + r"(?:[1-9]|IBV_WC_\w+_ERR)|async fatal event",
        "rdma_error",
        "an RDMA operation ended in an error",
        "Read the kernel log and the NIC counters of this node and of the peer.",
        setup=False,
        proves=A_FAILURE,
        weight=FOLLOWS,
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
        weight=FOLLOWS,
    ),
    Cause(
        r"exited on signal \d+|: (?:Segmentation fault|Bus error|Illegal instruction)|Caught signal \d+|dumped core",
        "crash",
        "a rank crashed",
        "Compare ROCm, RCCL and MPI versions across the nodes, and read that node's kernel log.",
        setup=False,
        weight=FOLLOWS,
    ),
    Cause(
        r"An error occurred in MPI_Init(?:[\s\S]{0,300}?Local abort before)?|Local abort before MPI_INIT"
        r"|It looks like (?:MPI_INIT|\w+_init) failed",
        "mpi_init",
        "MPI could not start on that node",
        "Use the mpirun of the Open MPI that `ldd all_reduce_perf` shows, and check mpi_interface and mpi_pml.",
        weight=FOLLOWS,
    ),
)
NO_PASSTHROUGH = Cause(
    r'Missing "?iommu=pt',
    "no_passthrough",
    "the GPUs cannot share memory, because the IOMMU is not in passthrough mode",
    "Boot with iommu=pt.",
    proves=A_FAILURE,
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
    "each copy ran alone: the program was built without MPI, or with another MPI than the launcher's",
    "Use the mpirun of the MPI that `ldd all_reduce_perf` shows. If it shows none, clean and build again with MPI=1.",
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
    "",
    "unrecognised",
    "the cause is not one that is known here",
    "Read the raw output, and run again with NCCL_DEBUG=INFO.",
    setup=False,
)
NODE_FAULTS = frozenset(cause.name for cause in CAUSES if cause.weight == OUTRANKS_ALL)
"""The causes that lie within one node, whoever its partners were."""
