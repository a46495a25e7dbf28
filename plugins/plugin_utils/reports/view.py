"""What the reports draw on: the verdict, the judged fleet and the recorded files."""

from __future__ import annotations

import functools
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar, cast

from ..records.archive import Archive
from ..records.run import Evidence, Run, unpacked
from ..verdict.fleet import Fleet
from ..verdict.node_report import NodeReport
from .document import VerdictDocument

T = TypeVar("T")


class View:
    def __init__(self, folder: Path, fleet: Fleet, document: VerdictDocument) -> None:
        self.folder, self.fleet, self.document = folder, fleet, document
        self._listings: dict[tuple[str, str], list[str]] = {}
        self._remembered: dict[object, object] = {}

    @property
    def nodes(self) -> list[NodeReport]:
        """In the order of verdict.json."""
        return [self.fleet.nodes[host] for host in self.document["nodes"]]

    def once(self, compute: Callable[[View], T]) -> T:
        """For what every node's page needs of the whole fleet."""
        if compute not in self._remembered:
            self._remembered[compute] = compute(self)
        return cast(T, self._remembered[compute])

    @functools.cached_property
    def runs(self) -> dict[str, Run]:
        # Not the fleet's own: the latest run was still open when that was judged.
        return {run.id: run for run in Archive(self.folder).runs()}

    def files_of(self, piece: Evidence) -> list[str]:
        """The names of the evidence, its raw text and its attachments."""
        node, name = piece.path.split("/")[-2:]
        if (piece.run, node) not in self._listings:
            self._listings[piece.run, node] = sorted(self.runs[piece.run].files_of(node))
        stamp = name.partition("-")[0] + "-"
        return [name for name in self._listings[piece.run, node] if name.startswith(stamp)]

    def read(self, piece: Evidence, name: str) -> bytes:
        """One of `files_of`. Raises Damaged unless it matches the seal."""
        return unpacked(name, self.runs[piece.run].read(f"nodes/{piece.path.split('/')[-2]}/{name}"))


def current_evidence(node: NodeReport, check_prefix: str) -> list[Evidence]:
    """The evidence behind the node's present results of the checks whose ids start so: nothing void or superseded."""
    pieces = {
        result.evidence.path: result.evidence
        for result in node.results
        if result.id.startswith(check_prefix) and result.evidence and result.evidence.data and not result.earlier
    }
    return list(pieces.values())
