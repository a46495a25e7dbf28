"""What the controller tells the head node about one test of the fabric."""

from __future__ import annotations

from typing import TypedDict

from ...base.words import Word
from ..rccl.bandwidth import Thresholds
from ..rccl.request import LaunchParams, RunParams
from ..training.result import TrainingParams


class Method(Word):
    LAUNCH = "launch"
    MESH = "mesh"
    RDMA = "rdma"
    RCCL_PAIRS = "rccl_pairs"
    RCCL_SETS = "rccl_sets"
    TRAINING = "training"
    SOAK_TRIAL = "rehearsal"


class _WithAddress(TypedDict, total=False):
    address: str
    netdev: str
    mtu: int


class Rail(_WithAddress):
    """A GPU's backend NIC."""

    device: str
    port: int | None
    gid_index: int | None
    hip_index: int | None


class FabricNode(TypedDict, total=False):
    """An entry of the step's file `nodes.json`."""

    address: str
    default_address: str | None
    """Used if the head node has no route to `address`."""
    hostname: str
    group: str
    rails: list[Rail]
    switches: list[str | None]
    """The chassis that each rail hears over LLDP."""
    ping: str | None
    env: dict[str, str]
    fallback_env: dict[str, str]
    ssh_note: str | None
    """Why the job's ssh key does not work on this node."""
    results: dict[str, str]
    """The step that each test has already passed in. The controller does not send these."""
    wanted: bool
    """The node has no good result for this test."""


class FabricRequest(TypedDict, total=False):
    """What is run. A stored result counts only while this still matches."""

    test: str
    """The text of a Method."""
    # For ping
    cross_rail: bool
    # For perftest
    loopback: bool
    gpu_memory: bool
    seconds: int
    programs: list[str]
    tcp_port: int
    extra_args: list[str]
    queue_pairs: int
    dmabuf: bool
    # For RCCL
    runs: list[RunParams]
    by_group: bool
    nodes_per_run: int | None
    # For training
    load: dict[str, object]


class Soak(FabricRequest):
    check: str


class FabricParams(FabricRequest, total=False):
    check: str
    launch: LaunchParams
    nodes: dict[str, FabricNode]
    """The head node adds these from `nodes.json`."""
    timeout_s: float
    run_s: float
    training: TrainingParams
    # Limits only steer the choice of pairs. The controller judges every measurement again.
    require_memlock: bool
    min_gbit_s: float | None
    minimums: list[Thresholds]
    # For the trials
    first_run: RunParams
    first_check: str
    soaks: list[Soak]
