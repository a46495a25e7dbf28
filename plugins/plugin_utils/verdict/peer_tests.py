"""Holds each load test against the same test on the node's peers, as those stood while it was the node's latest.

So a failure is not taken away by a lucky test, by slower peers or by another group.
"""

from __future__ import annotations

import functools
import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ...module_utils.base.machine import Facts
from ..checks.catalog import find_check
from ..config.settings import NodeSettings
from ..model.checks import FAIL, Comparison, Finding, Rule
from ..records.kinds import STEP
from ..records.run import Evidence
from .history import History
from .identity import gpu_serials

Usual = Facts
"""What is usual among the peers, by the figure's name."""
PEERS = "peers"
"""The key under which the node's copy of a test has each Usual that it was held to."""
NODES = "nodes"
"""The key under which a Usual has the number of nodes behind it."""
NOW = "~"
"""Sorts after every run's id. Put after an id, it stands for the end of that run."""


class Occasion(NamedTuple):
    """A comparison among one group, by the tests from before some run."""

    check_id: str
    model: str
    group: str
    software: str
    before: str
    with_latecomers: bool = True
    """Whether a peer that had no test by then gives its first."""

    @property
    def key(self) -> str:
        return json.dumps(self)


def comparisons_of(check_id: str) -> tuple[Comparison, ...]:
    return check.comparisons if (check := find_check(check_id)) else ()


@dataclass(eq=False)
class ComparedTest:
    piece: Evidence
    software: str = ""
    """Its versions, whichever GPU has which."""
    server: str = ""
    """The same under any inventory name."""

    @functools.cached_property
    def figures(self) -> dict[tuple[int, str], list[object]]:
        """By the comparison's number and the figure's name."""
        found = defaultdict(list)
        for number, comparison in enumerate(comparisons_of(self.piece.label)):
            for name, value in comparison.figures(self.piece.data):
                found[number, name].append(value)
        return found


def usual_among(tests: Sequence[ComparedTest]) -> Usual:
    figures: dict[tuple[int, str], list[object]] = defaultdict(list)
    for test in tests:
        for key, values in test.figures.items():
            figures[key] += values
    comparisons = comparisons_of(tests[0].piece.label) if tests else ()
    found = {name: comparisons[number].usual(values) for (number, name), values in figures.items()}
    return {NODES: len(tests), **{name: usual for name, usual in found.items() if usual is not None}}


def _after_failing_beside(earlier: Usual, usual: Usual) -> Usual:
    """Fewer nodes do not overrule those that it failed beside. They may be the ones that were set aside with it."""
    return usual | earlier if usual.get(NODES, 0) < earlier.get(NODES, 0) else earlier | usual


def _failures(findings: Iterable[Finding]) -> list[Finding]:
    return [it for it in findings if it.status == FAIL]


class PeerTests:
    """One node's side of it."""

    def __init__(self, history: History, settings: NodeSettings, earlier: Mapping[str, NodeSettings]) -> None:
        self.history, self.settings, self.earlier_settings = history, settings, earlier
        self.usual: Mapping[str, Usual] = {}
        """By the occasion's key. Only the whole fleet can tell, so it is handed in."""

    @functools.cached_property
    def tests(self) -> dict[str, list[ComparedTest]]:
        found = defaultdict(list)
        for check_id in filter(comparisons_of, self.history.steps):
            for piece in (it for it in self.history.steps[check_id] if not it.damage and "trial_for" not in it.data):
                identity = self.history.identity_at(piece)
                versions = {(key.split(" ", 2)[-1], version) for key, version in identity["software"].items()}
                server = str(sorted(identity["parts"].items())) if gpu_serials(identity) else piece.path
                if (test := ComparedTest(piece, json.dumps(sorted(versions)), server)).figures:
                    found[check_id].append(test)
        return dict(found)

    def group_before(self, run: str) -> tuple[str, str]:
        runs = [it for it in self.earlier_settings if it < run] or list(self.earlier_settings)[:1]
        settings = self.earlier_settings[runs[-1]] if runs and run != NOW else self.settings
        return settings.profile.data["gpu"]["device_id"], settings["group"]

    def stands_for_node(self, occasion: Occasion) -> ComparedTest:
        """Its latest by then, or else its first. Nodes are updated in turns, so one of the same software goes first."""
        tests = self.tests[occasion.check_id]
        tests = [it for it in tests if it.software == occasion.software] or tests
        return next((it for it in reversed(tests) if it.piece.run < occasion.before), tests[0])

    @functools.cached_property
    def occasions(self) -> dict[str, list[Occasion]]:
        """By the test's path: its run's end, also with latecomers; its last moment in each group and of all; now."""
        found, ends = {}, [run + NOW for run in self.earlier_settings] if self.tests else []
        moves = [end for end, then in zip(ends, [*ends[1:], NOW]) if self.group_before(end) != self.group_before(then)]
        for check_id, tests in self.tests.items():
            for test, repeated_in in zip(tests, [*(it.piece.run for it in tests[1:]), NOW]):
                ended = test.piece.run + NOW
                later = [ended, *(it for it in moves if ended < it < repeated_in), max(ended, repeated_in), NOW]
                found[test.piece.path] = [
                    Occasion(check_id, *self.group_before(before), test.software, before, with_latecomers=position > 0)
                    for position, before in enumerate((ended, *later))
                ]
        return found

    @functools.cached_property
    def held_to(self) -> dict[str, list[Usual]]:
        """By the test's path. Where it has no peers, as in a new folder, it is held to those of the test before."""
        found = {}
        for check_id in filter(comparisons_of, {it.label for it in self.history.evidence if it.kind == STEP}):
            before: Usual = {}
            for piece in self.history.with_copies(STEP, check_id):
                own = piece.data.get(PEERS) or [self.usual.get(it.key, {}) for it in self.occasions.get(piece.path, ())]
                if own:
                    found[piece.path] = [before | usual for usual in own]
                    before = found[piece.path][0] | own[-2]
        return found

    def _usuals(self, comparison: Comparison, piece: Evidence, failed_beside: Usual) -> list[Usual]:
        usuals = self.held_to.get(piece.path, [])[: None if comparison.timeless else -1]
        return [_after_failing_beside(failed_beside, usual) for usual in usuals]

    def _failed_beside(self, comparison: Comparison, pieces: Iterable[Evidence], rule: Rule) -> Usual:
        """The most nodes that any of these tests failed beside."""
        usuals = ((piece, usual) for piece in pieces for usual in self._usuals(comparison, piece, {}))
        failed = (usual for piece, usual in usuals if _failures(comparison.judge(piece.data, usual, rule)))
        return max(failed, key=lambda usual: usual.get(NODES, 0), default={})

    def _shown_by(self, comparison: Comparison, piece: Evidence, rule: Rule) -> list[Finding]:
        """For each subject the first failure on any occasion, or else what the last one showed."""
        found: list[Finding] = []
        earlier = (it for it in self.history.with_copies(STEP, rule.id) if it.stamp < piece.stamp)
        for usual in self._usuals(comparison, piece, self._failed_beside(comparison, earlier, rule)):
            found = _failures(found)
            failed = {it.subject for it in found}
            found += [it for it in comparison.judge(piece.data, usual, rule) if it.subject not in failed]
        return found

    def findings(self, piece: Evidence, rule: Rule) -> list[Finding]:
        return [found for it in comparisons_of(rule.id) for found in self._shown_by(it, piece, rule)]

    def comparison_behind(self, failure: Finding, piece: Evidence, rule: Rule) -> Comparison | None:
        for comparison in comparisons_of(rule.id):
            shown = {(it.status, it.subject, it.code) for it in self._shown_by(comparison, piece, rule)}
            if (FAIL, failure.subject, failure.code) in shown:
                return comparison
        return None

    def findings_of_retest(
        self, comparison: Comparison, piece: Evidence, rule: Rule, failed_on: PeerTests, failed: Evidence
    ) -> list[Finding] | None:
        """None if it had no peers. The part may have failed on another node."""
        usuals = self._usuals(comparison, piece, failed_on._failed_beside(comparison, [failed], rule))
        if not any(name in usual for usual in usuals for name, _value in comparison.figures(piece.data)):
            return None
        return [it for usual in usuals for it in _failures(comparison.judge(piece.data, usual, rule))]


def usual_by_occasion(nodes: Sequence[PeerTests]) -> dict[str, Usual]:
    @functools.cache
    def groups(before: str) -> dict[tuple[str, str], list[PeerTests]]:
        found = defaultdict(list)
        for node in (node for node in nodes if node.tests):
            found[node.group_before(before)].append(node)
        return found

    def usual(occasion: Occasion) -> Usual:
        peers = groups(occasion.before)[occasion.model, occasion.group]
        peers = [it for it in peers if occasion.check_id in it.tests]
        if not occasion.with_latecomers:
            peers = [it for it in peers if it.tests[occasion.check_id][0].piece.run < occasion.before]
        tests = [it.stands_for_node(occasion) for it in peers]
        tests.sort(key=lambda it: (it.piece.run < occasion.before, it.piece.run))
        return usual_among(list({it.server: it for it in tests}.values()))  # One that was renamed counts once.

    occasions = {it for node in nodes for own in node.occasions.values() for it in own}
    return {occasion.key: usual(occasion) for occasion in occasions}
