"""What is asked of a training run, and what is kept of it. The size does not grow with its length."""

from __future__ import annotations

from typing import TypedDict

EXACT_STEPS = 100
CURVE_POINTS = 256


class Load(TypedDict):
    """A stored result counts only while this is the same."""

    image: str | None
    python: str | None
    """Of an environment on the node, in place of an image."""
    mounts: list[str]
    env: dict[str, str]
    maxtext: dict[str, str]
    """MaxText's options, `model_name` and `hardware` among them."""
    duration_s: float
    """With 0, the image or environment is only looked for."""


class Criteria(TypedDict):
    """On the node they only decide whether to go on. The controller judges every run again."""

    hardware: str
    devices: int
    min_parameters_billion: float
    max_loss_rise_percent: float
    min_nodes: int
    rdma_networks: str | None
    straggler_percent: float


class TrainingParams(Load):
    runtime: str | None
    start_s: float
    """How long the first step may take to come."""
    stall_s: float
    """And each later one."""
    criteria: Criteria


class Spread(TypedDict):
    min: float
    median: float
    p95: float
    max: float


class Progress(TypedDict):
    """From MaxText's line for each step. Times leave out the first steps, which compile. Every number is finite."""

    trained_s: float
    step_s: Spread
    tflops_per_gpu: float
    tokens_per_s_per_gpu: float
    first_loss: float
    lowest_loss: float
    last_loss: float
    """The median of the last steps."""
    curve: list[tuple[int, float, float]]
    """Step, seconds and loss (to three decimals), for at most CURVE_POINTS steps: the multiples of a power of two."""


class NodeAccount(TypedDict, total=False):
    """What one node saw. Which keys it has depends on how far it came."""

    unheard: str
    """It sent no report. These are the launcher's last words."""
    not_started: str
    """Why, such as a missing image."""
    image_id: str
    versions: str
    platform: str
    devices: int
    all_devices: int
    parameters_billion: float
    steps: int
    """How many were logged, one after another from 0."""
    exit_code: int | None
    ended_by: str
    """`stall`, `deadline`, `loss` or `signal`, if it did not end by itself."""
    frozen: bool
    """Its process no longer answered at all."""
    bad_loss: str
    """The first that was not finite, and its step."""
    last_loss: float
    loss_sum: float
    """Of all steps. The nodes of a run should agree on it."""
    error: str
    """The line that says best what went wrong."""
    error_kind: str
    """`gpu`, `memory`, `peer` or `other`."""
    networks: list[str]
    """Those through which RCCL connected this node to others, such as IB. Socket counts as soon as RCCL chose it."""
    gemm_tflops: float
    """Of its slowest device, with no traffic, straight after the last step."""


class Training(TypedDict, total=False):
    model: str
    steps_wanted: int
    short: bool
    """This is the short run that comes first. It is kept only if it went wrong."""
    nodes: dict[str, NodeAccount]
    """By inventory name. A node that trains alone is under the empty name."""
    progress: Progress
    """The first node's. All nodes of a run log the same figures."""
    first_losses: list[float]
    """Unrounded, of up to EXACT_STEPS steps from 0. Only a run that came to its end has them."""
    setup: str
    """A digest of the image, versions, devices, options, seeds and variables. Runs that share it should agree on the
    loss of each step, however many steps each has."""


class RankOrder(TrainingParams):
    """What each node is told."""

    name: str
    """Of the container. No other run has it."""
    steps: int
    deadline_s: float
    hostnames: list[str]
    """In the order of the ranks. Empty for a node that trains alone."""
    coordinator: str
    passed_on: list[str]
    """Variables of the site's that a container is to have."""
    root: str
    folders: list[str]
    """Where the container engine may be."""


class RankReport(TypedDict, total=False):
    """And what it answers."""

    account: NodeAccount
    progress: Progress
    first_losses: list[float]
    command: str
    log: str
