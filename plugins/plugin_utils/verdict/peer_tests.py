"""Holds each load test against the same test on the node's peers, as those stood while it was the node's latest.

So nothing that happens later takes a failure away: not a lucky test, nor slower peers, nor another group.
"""

from __future__ import annotations

import functools
import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ...module_utils.base.machine import Facts
from ..checks.catalog import find_check
from ..config.settings import NodeSettings
from ..model.checks import FAIL, Comparison, Finding, Rule
from ..records.kinds import STEP
from ..records.run import Evidence
from .history import History

Usual = Facts
"""What is usual among the peers, by the figure's name."""
PEERS = "peers"
"""The key under which the node's copy of a test has each Usual that it was held to."""
NOW = "~"
"""Sorts after every run's id. Put after an id, it stands for the end of that run."""


class Occasion(NamedTuple):
    """A comparison among one group, by the tests from before some run."""

    check_id: str
    model: str
    group: str
    software: str
    before: str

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

    @functools.cached_property
    def figures(self) -> list[tuple[tuple[Comparison, str], object]]:
        return [
            ((it, name), value)
            for it in comparisons_of(self.piece.label)
            for name, value in it.figures(self.piece.data)
        ]


def usual_among(tests: Sequence[ComparedTest]) -> Usual:
    figures = defaultdict(list)
    for name, value in (figure for test in tests for figure in test.figures):
        figures[name].append(value)
    return {name: usual for (it, name), values in figures.items() if (usual := it.usual(values)) is not None}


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
                software = self.history.identity_at(piece)["software"]
                versions = {(key.split(" ", 2)[-1], version) for key, version in software.items()}
                if (test := ComparedTest(piece, json.dumps(sorted(versions)))).figures:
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
        """By the test's path: the end of its own run, the last moment at which it was the latest, and now."""
        found = {}
        for check_id, tests in self.tests.items():
            for test, repeated_in in zip(tests, [*(it.piece.run for it in tests[1:]), NOW]):
                ended = test.piece.run + NOW
                found[test.piece.path] = [
                    Occasion(check_id, *self.group_before(before), test.software, before)
                    for before in (ended, max(ended, repeated_in), NOW)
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
                    before = found[piece.path][0] | own[1]
        return found

    def _shown_by(self, comparison: Comparison, piece: Evidence, rule: Rule) -> list[Finding]:
        """For each subject the first failure on any occasion, or else what the last one showed."""
        found: list[Finding] = []
        for usual in self.held_to.get(piece.path, [])[: None if comparison.timeless else -1]:
            found = [it for it in found if it.status == FAIL]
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

    def had_peers(self, comparison: Comparison, piece: Evidence) -> bool:
        known = self.held_to.get(piece.path, [])
        return any(name in usual for usual in known for name, _value in comparison.figures(piece.data))


def usual_by_occasion(nodes: Sequence[PeerTests]) -> dict[str, Usual]:
    @functools.cache
    def groups(before: str) -> dict[tuple[str, str], list[PeerTests]]:
        found = defaultdict(list)
        for node in (node for node in nodes if node.tests):
            found[node.group_before(before)].append(node)
        return found

    def usual(occasion: Occasion) -> Usual:
        peers = groups(occasion.before)[occasion.model, occasion.group]
        return usual_among([it.stands_for_node(occasion) for it in peers if occasion.check_id in it.tests])

    occasions = {it for node in nodes for own in node.occasions.values() for it in own}
    return {occasion.key: usual(occasion) for occasion in occasions}
