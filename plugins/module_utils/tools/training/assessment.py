"""What went wrong in a training run, and on which node.

All nodes log the same loss and the same step time, and when one stops they all do. So a node is named only by what it
alone shows.
"""

from __future__ import annotations

import re
import statistics
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from ...base.words import Word
from ..outcome import Problem, ProblemCode, ToolResult, outcome_of
from .result import Criteria, NodeAccount, Training

TCP = "Socket"


class Kind(Word):
    BAD_LOSS = "bad_loss"
    CRASHED = "crashed"
    STALLED = "stalled"
    STRAGGLER = "straggler"
    OVER_TCP = "over_tcp"
    # These leave only a doubt.
    NOT_STARTED = "not_started"
    OUT_OF_MEMORY = "out_of_memory"
    CUT_SHORT = "cut_short"
    INTERRUPTED = "interrupted"
    NOT_AS_REQUIRED = "not_as_required"
    NO_SIGN_OF_RDMA = "no_sign_of_rdma"


FAILURES = (Kind.BAD_LOSS, Kind.CRASHED, Kind.STALLED, Kind.STRAGGLER, Kind.OVER_TCP)


class Trouble(NamedTuple):
    kind: Kind
    text: str
    suspects: tuple[str, ...]

    @property
    def node(self) -> str | None:
        return self.suspects[0] if len(self.suspects) == 1 else None


def _ending(node: NodeAccount, wanted: int) -> tuple[Kind, str] | None:
    """None for a node that came to its last step and ended well."""
    if "unheard" in node:
        return Kind.INTERRUPTED, f"no report came: {node['unheard']}"
    if "not_started" in node or not wanted:
        return (Kind.NOT_STARTED, node["not_started"]) if "not_started" in node else None
    steps, status, ended_by = node["steps"], node["exit_code"], node.get("ended_by")
    how_far = f"after {steps} of {wanted} steps" + (f": {node['error']}" if "error" in node else "")
    if node.get("error_kind") == "gpu":
        return Kind.CRASHED, f"a GPU failed {how_far}"
    if ended_by in ("signal", "loss"):
        return Kind.INTERRUPTED, f"it was stopped {how_far}"
    if ended_by:
        what = "its process stopped answering" if node["frozen"] else "it stalled"
        what = "it slowed to less than half its speed" if ended_by == "deadline" else what
        return Kind.STALLED if steps or node["frozen"] else Kind.NOT_STARTED, f"{what} {how_far}"
    if status == 0:
        return None if steps == wanted else (Kind.CUT_SHORT, f"it ended with status 0 {how_far}")
    kind = Kind.OUT_OF_MEMORY if node.get("error_kind") == "memory" else Kind.CRASHED if steps else Kind.NOT_STARTED
    return kind, f"it ended with status {status} {how_far}"


def _stands_out(node: NodeAccount) -> bool:
    """Of the nodes that did not finish: the others wait, are stopped, or say that they lost a peer."""
    return node["frozen"] if "ended_by" in node else node.get("error_kind") != "peer"


def _endings(training: Training) -> Iterator[Trouble]:
    nodes = training["nodes"]
    endings = {name: ending for name, node in nodes.items() if (ending := _ending(node, training["steps_wanted"]))}
    if own := [name for name in endings if "not_started" in nodes[name] or nodes[name].get("error_kind") == "gpu"]:
        yield from (Trouble(*endings[name], (name,)) for name in own)
    elif endings:
        odd = tuple(name for name in endings if _stands_out(nodes[name]))
        stopped = [name for name in endings if nodes[name].get("ended_by") == "signal"]  # Their peers then lose them.
        worst = min(
            (endings[name] for name in odd or stopped or endings), key=lambda ending: list(Kind).index(ending[0])
        )
        yield Trouble(*worst, odd or tuple(nodes))


def _losses(training: Training, criteria: Criteria) -> Iterator[Trouble]:
    everyone, progress = tuple(training["nodes"]), training.get("progress")
    if bad := next((node["bad_loss"] for node in training["nodes"].values() if "bad_loss" in node), None):
        yield Trouble(Kind.BAD_LOSS, f"the loss was {bad}", everyone)
    elif progress:
        first, lowest = progress["first_loss"], progress["lowest_loss"]
        last = max(node.get("last_loss", progress["last_loss"]) for node in training["nodes"].values())
        # A model that has collapsed guesses again as it did at first, so its loss need not pass the first one.
        if last > first * (1 + criteria["max_loss_rise_percent"] / 100) - (first - lowest) / 4:
            text = f"the loss diverged: it began at {first:g}, was {lowest:g} at its lowest and ended at {last:g}"
            yield Trouble(Kind.BAD_LOSS, text, everyone)


def _other_images(nodes: dict[str, NodeAccount]) -> Iterator[Trouble]:
    images = {name: node["image_id"] for name, node in nodes.items() if "image_id" in node}
    for usual, _count in Counter(images.values()).most_common(1):
        for name in (name for name, image in images.items() if image != usual):
            text = f"its image has the id {images[name][:12]}, and that of other nodes {usual[:12]}"
            yield Trouble(Kind.NOT_STARTED, text, (name,))


def _unlike_required(node: NodeAccount, criteria: Criteria, nodes: int) -> str:
    platform, devices, size = node.get("platform"), node.get("devices"), node.get("parameters_billion")
    if (platform, devices) != (criteria["hardware"], criteria["devices"]):
        return f"it trained on {devices} of {platform} devices, not on {criteria['devices']} of {criteria['hardware']}"
    if node["all_devices"] < nodes * criteria["devices"]:
        return f"it trained with {node['all_devices']} devices in all, not {nodes * criteria['devices']}"
    if size is None or size < criteria["min_parameters_billion"]:
        return f"the model has {size or 'unknown'} billion parameters, not {criteria['min_parameters_billion']:g}"
    return ""


def _of_a_whole_run(training: Training, criteria: Criteria) -> Iterator[Trouble]:
    nodes, pattern = training["nodes"], criteria["rdma_networks"]
    if "progress" not in training:
        yield Trouble(Kind.CUT_SHORT, "no step took any time", tuple(nodes))
    speeds = {name: node["gemm_tflops"] for name, node in nodes.items() if "gemm_tflops" in node}
    usual = statistics.median_high(speeds.values()) if speeds else 0
    for name, node in nodes.items():
        if text := _unlike_required(node, criteria, len(nodes)):
            yield Trouble(Kind.NOT_AS_REQUIRED, text, (name,))
        networks = node["networks"] or ["no network that it named"]
        if pattern and nodes.keys() != {name} and (other := [it for it in networks if not re.search(pattern, it)]):
            yield from [Trouble(Kind.NO_SIGN_OF_RDMA, f"RCCL used {other[0]}", (name,))] * (TCP not in networks)
        if speeds.get(name, usual) < usual * (1 - criteria["straggler_percent"] / 100):
            text = f"it holds the others back: its slowest device does {speeds[name]:.4g} TFLOP/s, theirs {usual:.4g}"
            yield Trouble(Kind.STRAGGLER, text, (name,))


def troubles(training: Training, criteria: Criteria) -> list[Trouble]:
    """How the others ended is left out where a loss, or a node that RDMA does not reach, accounts for it."""
    nodes, endings = training["nodes"], list(_endings(training))
    found = [*_losses(training, criteria), *_other_images(nodes)]
    if criteria["rdma_networks"] and len(nodes) > 1:
        over_tcp = (name for name, node in nodes.items() if TCP in node.get("networks", ()))
        found += [Trouble(Kind.OVER_TCP, "RCCL fell back to TCP (NET/Socket)", (name,)) for name in over_tcp]
    if endings:
        return found + [it for it in endings if not found or (it.node and it.kind in FAILURES)]
    return found + (list(_of_a_whole_run(training, criteria)) if training["steps_wanted"] else [])


def outcome(training: Training, criteria: Criteria) -> ToolResult:
    """Only what no limit can change makes it `failed`."""
    found = troubles(training, criteria)
    bad_loss = any("bad_loss" in node for node in training["nodes"].values())
    failed = [it for it in found if it.kind in (Kind.CRASHED, Kind.STALLED) or (bad_loss and it.kind == Kind.BAD_LOSS)]
    codes = {Kind.INTERRUPTED: ProblemCode.CUT_SHORT}
    doubts = [Problem(codes.get(it.kind, ProblemCode.OTHER), it.text) for it in found if it not in failed]
    return outcome_of([it.text for it in failed], doubts if any(_endings(training)) or training["short"] else [])
