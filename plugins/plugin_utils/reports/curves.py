"""A node's sensors over its whole plan, from the curves that are on record with each step."""

from __future__ import annotations

import contextlib
import csv
from dataclasses import dataclass

from ...module_utils.jobs.curves import CURVES_FILE
from ..model.checks import PASS
from ..records.kinds import STEP
from ..records.run import Damaged, Evidence
from ..verdict.node_report import NodeReport
from ..verdict.thermal import present_steps
from .view import View


@dataclass(frozen=True)
class StepCurves:
    piece: Evidence
    columns: dict[str, tuple[str, ...]]
    """By their names in the file. Text, since a large fleet's plots need only some of them."""

    @property
    def times_s(self) -> list[float]:
        return list(map(float, self.columns["seconds"]))


def shown_steps(node: NodeReport) -> list[Evidence]:
    """Those that count now, and any other that a finding rests on."""
    cited = (it.evidence for it in node.results if it.status != PASS and it.evidence and it.evidence.kind == STEP)
    own = {piece.path for piece in node.history.evidence}
    steps = {it.path: it for it in (*present_steps(node), *cited) if "sensors" in it.data and it.path in own}
    return sorted(steps.values(), key=lambda piece: piece.stamp)


def curves_of(view: View, node: NodeReport) -> list[StepCurves]:
    found = []
    for piece in shown_steps(node):
        with contextlib.suppress(Damaged):  # record.integrity says so.
            name = f"{piece.path.rpartition('/')[2].removesuffix('.json')}~{CURVES_FILE}"
            first, *lines = view.read(piece, name).decode().splitlines()
            header, rows = next(csv.reader([first])), [line.split(",") for line in lines]  # Those hold only numbers.
            found += [StepCurves(piece, dict(zip(header, zip(*rows))))] if rows else []
    return found
