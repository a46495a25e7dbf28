"""Compares the losses of the nodes' own training runs. Peers are those with the same setup, whatever their groups.

The cluster's run has no part in it: there every node logs the one loss that they reduced together.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ...module_utils.tools.training.result import Training
from ..checks.training.losses import Peers
from ..checks.training.recipe import SINGLE_NODE
from ..model.checks import Finding
from ..records.run import Evidence
from .node_report import NodeReport
from .results import Result, result_of


class OwnRun(NamedTuple):
    node: NodeReport
    piece: Evidence
    training: Training


def own_run(node: NodeReport) -> OwnRun | None:
    """The one that counts now, if it came far enough to have figures."""
    for result in node.results if SINGLE_NODE in node.settings.profile.rules else ():
        if result.id == SINGLE_NODE and result.evidence and not result.earlier:
            training: Training = result.evidence.data.get("training") or {}
            if "progress" in training and not training.get("short") and "trial_for" not in result.evidence.data:
                return OwnRun(node, result.evidence, training)
    return None


def peer_groups(nodes: Iterable[NodeReport]) -> Iterator[tuple[Peers, list[OwnRun]]]:
    by_setup = defaultdict(list)
    for run in filter(None, map(own_run, nodes)):
        if run.training.get("first_losses") and "setup" in run.training:
            by_setup[run.node.settings.profile.data["gpu"]["device_id"], run.training["setup"]].append(run)
    for runs in (runs for runs in by_setup.values() if len(runs) > 1):
        yield Peers({run.node.host: run.training for run in runs}), runs


def departure(peers: Peers, run: OwnRun) -> tuple[int, Finding] | None:
    return peers.departure(run.node.host, run.node.settings.profile.rules[SINGLE_NODE]["loss_tolerance_percent"])


def review_losses(nodes: Iterable[NodeReport]) -> Iterator[tuple[str, list[Result]]]:
    for peers, runs in peer_groups(nodes):
        for run in runs:
            if found := departure(peers, run):
                yield run.node.host, [result_of(run.node.settings.profile.rules[SINGLE_NODE], found[1], run.piece)]
