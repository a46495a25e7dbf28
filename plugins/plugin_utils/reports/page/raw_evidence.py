"""The raw text that travels inside report.html, and the place in it that decided each finding."""

from __future__ import annotations

import base64
import json
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...model.checks import PASS, WORST_FIRST, Finding, Status
from ...model.clues import FACTS
from ...records.kinds import STEP
from ...records.raw_output import raw_entries
from ...records.run import Damaged, Evidence
from ..blocks import Citation
from ..view import View
from .deciding_line import Output, Place, deciding_place
from .node_page import listed_evidence

MOST_EMBEDDED_BYTES = 2 << 20
MOST_CHARACTERS_OF_A_FILE = 400_000
MOST_SOUGHT_FINDINGS = 2000
LINES_AROUND = 40
LONGEST_LINE = 2000
SHORT_CHARACTERS = 16_000
"""An output below this is not worth cutting to an excerpt. One with no marked line may be longer."""


class _Sought(NamedTuple):
    status: Status
    piece: Evidence
    citation: Citation
    finding: Finding


def _outputs_in(view: View, piece: Evidence) -> list[Output]:
    try:
        text = view.read(piece, piece.raw.name.rpartition("/")[2]).decode(errors="replace") if piece.raw else ""
    except Damaged:
        return []
    outputs = [
        Output(f"{it['source']}  [exit status {it['exit_code']}]", it["text"], it["exit_code"], is_command=True)
        if "exit_code" in it
        else Output(it["source"], it["text"])
        for it in raw_entries(text)
    ]
    return outputs or ([Output("Raw text", text)] if text else [])


def _excerpt(lines: Sequence[str], marks: Sequence[int]) -> list[tuple[int, str]]:
    """Stretches of text, each with the number of its first line: around the marks, or else at both ends."""
    centres = marks or (LINES_AROUND, len(lines) - LINES_AROUND)
    stretches: list[list[int]] = []
    for centre in sorted(centres):
        first, end = max(centre - LINES_AROUND, 0), min(centre + LINES_AROUND + 1, len(lines))
        if stretches and first <= stretches[-1][1]:
            stretches[-1][1] = max(end, stretches[-1][1])
        else:
            stretches.append([first, end])
    return [(first, "\n".join(map(_clipped, lines[first:end]))) for first, end in stretches]


def _clipped(line: str) -> str:
    return line if len(line) <= LONGEST_LINE else f"{line[:LONGEST_LINE]} [the line goes on]"


def _packed(outputs: Sequence[Output], marks: dict[int, set[int]], whole: set[int]) -> str:
    """For evidence.js: each output's number, heading, count of lines and text, deflated and in base64."""
    listed = []
    for number in sorted({*marks, *whole}):
        output = outputs[number]
        lines = output.lines if number in marks else output.text.rstrip().split("\n")
        text = [(0, "\n".join(lines))] if number in whole else _excerpt(lines, sorted(marks[number]))
        listed.append((number, output.heading, len(lines), text))
    return base64.b64encode(zlib.compress(json.dumps(listed).encode(), 4)).decode()


class RawEvidence:
    """The lines around each deciding line come first, worst finding first. Whole outputs take the room that is left."""

    def __init__(self, view: View) -> None:
        self.view, self._room = view, MOST_EMBEDDED_BYTES
        self.texts: dict[str, str] = {}
        """By the evidence's path."""
        self.whole: set[str] = set()
        """The paths of the evidence of which nothing is left out."""
        self._places: dict[tuple[str, str, str], list[tuple[str, str]]] = defaultdict(list)
        self._marks: dict[str, dict[int, set[int]]] = defaultdict(dict)
        self._uncut: dict[str, set[int]] = defaultdict(set)
        self._on_the_head: dict[str, list[Output]] = {}
        self._fabric_steps = {
            (node.host, piece.data.get("step_id")): piece
            for node in view.nodes
            for piece in node.history.evidence
            if piece.raw and "trials" in piece.data
        }
        by_path: dict[str, list[_Sought]] = defaultdict(list)
        for sought in sorted(self._sought(), key=lambda it: WORST_FIRST.index(it.status))[:MOST_SOUGHT_FINDINGS]:
            by_path[sought.piece.path].append(sought)
        for findings in by_path.values():
            if self._room > 0:
                self._embed_excerpts(findings)
        others = (piece for node in view.nodes for piece in listed_evidence(node))
        passed = (result.evidence for node in view.nodes for result in node.results if result.evidence)
        for piece in {it.path: it for it in (*(it[0].piece for it in by_path.values()), *passed, *others)}.values():
            if self._room > 0 and not piece.damage:
                self._embed_whole(piece)

    def place_of(self, citation: Citation) -> str:
        """As evidence.js reads it. Empty if unknown, or if two findings fit the words."""
        known = self._places.get(citation[:3], ())
        exact = {place for observed, place in known if observed == citation.observed}
        fitting = exact or {place for observed, place in known if observed in citation.observed}
        return fitting.pop() if len(fitting) == 1 else ""

    def step_behind(self, piece: Evidence) -> Evidence | None:
        """For a node's share of a fabric test, the head node's evidence, which has the output."""
        return self._fabric_steps.get((piece.data["head"], piece.data.get("step_id"))) if "head" in piece.data else None

    def _outputs(self, piece: Evidence, with_facts: bool = True) -> list[Output]:
        facts = Output(FACTS, json.dumps(piece.data) if with_facts else "")
        if not (step := self.step_behind(piece)):
            return [*_outputs_in(self.view, piece), facts]
        if step.path not in self._on_the_head:
            self._on_the_head[step.path] = _outputs_in(self.view, step)
        return [*self._on_the_head[step.path], facts]

    def _sought(self) -> Iterator[_Sought]:
        ledger = self.view.fleet.ledger
        for node in self.view.nodes:
            as_seen = {}
            for entry in ledger.entries_about(node.host):
                for piece in {it.path: it for it in (entry.sightings[0], entry.sightings[-1])}.values():
                    # An entry has its first sighting's finding. The part may have been in another slot at the last.
                    then = ledger.records[entry.host].findings(piece, entry.rule)
                    later = (it for it in then if ledger.entry_of(entry.host, piece, it) is entry)
                    if finding := entry.finding if piece is entry.sightings[0] else next(later, None):
                        as_seen[entry.id, piece.path] = finding
                        if entry.host == node.host:
                            citation = Citation(piece.path, entry.check_id, finding.subject, finding.observed)
                            yield _Sought(finding.status, piece, citation, finding)
            for result in node.results:
                if result.status != PASS and result.evidence:
                    shown, piece = result.finding, result.evidence
                    finding = as_seen.get((result.finding_id, piece.path), None if result.finding_id else shown)
                    if finding:
                        citation = Citation(piece.path, result.id, shown.subject, shown.observed)
                        yield _Sought(shown.status, piece, citation, finding)

    def _embed_excerpts(self, findings: list[_Sought]) -> None:
        piece = findings[0].piece
        if piece.damage:
            return
        outputs, found = self._outputs(piece), dict[int, Place | None]()
        for _status, _piece, citation, finding in findings:
            if id(finding) not in found:
                found[id(finding)] = deciding_place(citation.check_id, finding, outputs, ran=piece.kind == STEP)
            if place := found[id(finding)]:
                number = outputs.index(place.output)
                self._marks[piece.path].setdefault(number, set()).update(place.centres)
                lines = map(str, place.lines) if place.start is None else [f"-{place.start}"]
                self._places[citation[:3]].append((citation.observed, ".".join((str(number), *lines))))
                if len(place.output.text) < (SHORT_CHARACTERS if place.lines else MOST_CHARACTERS_OF_A_FILE // 4):
                    self._uncut[piece.path].add(number)
        self._keep(piece, _packed(outputs, self._marks[piece.path], self._uncut[piece.path]))

    def _embed_whole(self, piece: Evidence) -> None:
        if not piece.raw:
            return
        marks = self._marks.get(piece.path, {})
        outputs, whole, length = self._outputs(piece, with_facts=bool(marks)), set(), 0
        for number, output in enumerate(outputs[:-1]):
            if length + len(output.heading) + len(output.text) <= MOST_CHARACTERS_OF_A_FILE:
                length += len(output.heading) + len(output.text)
                whole.add(number)
            elif len(marks) < LINES_AROUND:
                marks = {number: set(), **marks}
        packed = _packed(outputs, marks, whole | self._uncut[piece.path])
        if len(packed) - len(self.texts.get(piece.path, "")) > self._room:
            self._room = 0
            return
        self._keep(piece, packed)
        if len(whole) == len(outputs) - 1:
            self.whole.add(piece.path)

    def _keep(self, piece: Evidence, packed: str) -> None:
        self._room -= len(packed) - len(self.texts.get(piece.path, ""))
        self.texts[piece.path] = packed
