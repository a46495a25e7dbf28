"""One node's evidence, and what each piece shows under each criterion that it was or is held to."""

from __future__ import annotations

import functools
import json
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import cast

from ...module_utils.base.facts import Inventory
from ...module_utils.base.words import Word
from ..checks.catalog import check_of, find_check
from ..checks.event_log import EVENT_LOG
from ..checks.in_service import judged_in_service
from ..checks.site.load import SITE_TEST
from ..config.criteria import Origin, changed_limits, changed_on_purpose, origin_of
from ..config.profile import Profile
from ..config.settings import NodeSettings
from ..model.checks import UNKNOWN, Finding, Rule
from ..records.archive import history_of
from ..records.kinds import COPY, INVENTORY, STEP, StoredRule, StoredStep
from ..records.run import Evidence, Run
from .history import History
from .peer_tests import PeerTests
from .results import RESTORE, safely
from .signed_waivers import signed_waivers, with_waivers
from .step_findings import step_findings
from .training import as_last_trained
from .watch_rules import further_faults

KEPT_LIMIT = "This limit is from an earlier run. To withdraw it, give it anew or set its variable empty."


class Force(Word):
    CURRENT = "current"
    KEPT = "kept"  # An earlier run had it, and no later one took it back on purpose.
    WITHDRAWN = "withdrawn"


@dataclass(eq=False)
class Criterion:
    rule: Rule
    origin: Origin | None = None
    """Of one that is no longer current."""
    force: Force = Force.CURRENT
    taken_under: list[Evidence] = field(default_factory=list)
    """Likewise: the evidence from its own time."""


def read_by(rule: Rule, evidence: dict[str, object]) -> list[Finding]:
    def judge(facts: object) -> list[Finding]:
        return safely(lambda: check_of(rule).judge(facts, rule))

    if "in_service" in evidence:
        return safely(lambda: judged_in_service(cast(Inventory, evidence), rule, judge))
    return judge(evidence)


def evidence_kind(rule: Rule) -> str:
    check = check_of(rule)
    return STEP if check.steps else check.evidence.format(id=rule.id)


def as_stored(rule: Rule, origin: Origin) -> StoredRule:
    return {"stage": rule.stage, "source": rule.source, "limits": dict(rule.limits), "origin": origin}


def stored_rule(check_id: str, stored: StoredRule, profile: Profile) -> Rule | None:
    """The one that a step was started under. None for a check that this release does not have."""
    if not (check := find_check(check_id, stored["limits"])):
        return None
    return Rule(
        check_id, stored["stage"], stored["source"], {**check.defaults, **stored["limits"]}, profile.data["gpu"]
    )


def watch_criteria(step: StoredStep, profile: Profile) -> Iterator[Criterion]:
    """The site's own rules for the watch when this step was planned, where the profile now has others."""
    for check_id, stored in step["rule"].get("watch", {}).items():
        rule = stored_rule(check_id, stored, profile)
        if rule and changed_limits(rule, profile.rules.get(check_id)):
            yield Criterion(rule, stored["origin"])


def is_required(rule: Rule, settings: NodeSettings) -> bool:
    """A test that the inventory gives is owed whatever its stage."""
    given = rule.id in settings.profile.data.get("inventory_tests", ())
    return rule.enabled and (given or rule.stage in (*settings.profile.stages, *settings["stages"]))


class NodeRecord:
    def __init__(self, runs: list[Run], host: str, settings: NodeSettings) -> None:
        self.host, self.settings, self.history = host, settings, History(history_of(runs, host))
        self.earlier_settings = {run.id: stored for run in runs if (stored := run.settings(host))}
        self.signed_waivers = signed_waivers(runs, host)
        if settings["in_service"]:
            self.settings = with_waivers(settings, host, self.signed_waivers.values())
        self.runs = [run for run in runs if run.id in self.earlier_settings]
        self.check_mode_runs = {run.id for run in self.runs if run.about.get("check_mode")}
        # A run in check mode only shows what its settings would do, so it withdraws nothing for good.
        self._settled = {run: it for run, it in self.earlier_settings.items() if run not in self.check_mode_runs}
        self.ever_selected = {stage for it in (*self.earlier_settings.values(), settings) for stage in it["stages"]}
        self.peers = PeerTests(self.history, settings, self.earlier_settings)
        self._findings: dict[tuple[str, int], tuple[Rule, list[Finding]]] = {}

    def settings_behind(self, test: Evidence) -> NodeSettings | None:
        """Those of the run that started it, where that is on record."""
        return None if test.is_copy else self.earlier_settings.get(self.history.run_that_began(test) or test.run)

    @property
    def needs_the_event_log(self) -> bool:
        return EVENT_LOG in self.rules and bool(self.rules[EVENT_LOG]["required"])

    def pieces(self, rule: Rule) -> list[Evidence]:
        kind = evidence_kind(rule)
        return self.history.with_copies(kind, rule.id if kind == STEP else "")

    def findings(self, piece: Evidence, rule: Rule) -> list[Finding]:
        if (key := (piece.path, id(rule))) not in self._findings:
            self._findings[key] = rule, self._judge(piece, rule)  # With the rule, so that its id is not used again.
        return self._findings[key][1]

    def _judge(self, piece: Evidence, rule: Rule) -> list[Finding]:
        if piece.damage:
            return [Finding(UNKNOWN, piece.damage, remedy=RESTORE)]
        if piece.kind != STEP:
            return read_by(rule, self.history.with_past(piece))
        before = "in the trial: " if "trial_for" in piece.data else ""
        after = " (parsed again from the stored output)" if "parsed_again" in piece.data else ""
        findings = self._step_findings(piece, rule, {})
        if kept := self._kept_watch_rules(piece, rule):
            faults = further_faults(self._step_findings(piece, rule, kept), findings)
            findings += [replace(it, remedy=f"{it.remedy} {KEPT_LIMIT}") for it in faults]
        findings += self.peers.findings(piece, rule)
        return [replace(finding, observed=before + finding.observed + after) for finding in findings]

    def _step_findings(self, piece: Evidence, rule: Rule, kept: dict[str, Rule]) -> list[Finding]:
        facts, rules = self.history.facts_before(piece), self.settings.profile.rules
        return step_findings(piece.step, facts, rule, {**rules, **kept} if kept else rules)

    def _kept_watch_rules(self, piece: Evidence, rule: Rule) -> dict[str, Rule]:
        """Those that it was planned under, and those that the attempt before it failed."""
        kept: dict[str, Rule] = {}
        for attempt in (it for it in self.pieces(rule) if it.step["key"] == piece.step["key"]):
            for criterion in watch_criteria(attempt.step, self.settings.profile):
                if not self._was_withdrawn(replace(criterion, taken_under=[attempt])):
                    kept[criterion.rule.id] = criterion.rule
            if attempt is piece:
                break
            if kept and not further_faults(self._step_findings(attempt, rule, kept), []):
                kept = {}
        return kept

    @functools.cached_property
    def rules(self) -> dict[str, Rule]:
        """What the node is judged by. A test on record always counts: turning it off does not undo its failure."""
        return {
            rule.id: rule
            for rule in (as_last_trained(it, self.history) for it in self.settings.profile.rules.values())
            if not check_of(rule).compares_results and (is_required(rule, self.settings) or self._has_run(rule))
        }

    def rule_in_place_of(self, earlier: Rule) -> Rule | None:
        """A site's query does not stand in for its test of the same name."""
        rule = self.rules.get(earlier.id)
        return rule if rule and check_of(rule) is check_of(earlier) else None

    @functools.cached_property
    def _last_site_tests(self) -> dict[str, Criterion]:
        """Each as it was last given. It is WITHDRAWN if it was then taken away on purpose."""
        last: dict[str, Criterion] = {}
        for settings in (*self._settled.values(), self.settings):
            for it in last.values():
                if it.origin and changed_on_purpose(it.rule, it.origin, settings):
                    it.force = Force.WITHDRAWN
            for rule in (it for it in settings.profile.rules.values() if check_of(it) is SITE_TEST):
                last[rule.id] = Criterion(rule, origin_of(settings, rule.id), Force.KEPT)
        return last

    def last_site_test(self, earlier: Rule) -> Criterion | None:
        return self._last_site_tests.get(earlier.id) if check_of(earlier) is SITE_TEST else None

    def _has_run(self, rule: Rule) -> bool:
        kind = evidence_kind(rule)
        return kind != INVENTORY and bool(
            self.history.steps.get(rule.id) if kind == STEP else self.history.of_kind(kind)
        )

    def criteria(self) -> list[Criterion]:
        earlier: dict[str, Criterion] = {}
        for rule, origin, piece in (*self._rules_of_readings(), *self._rules_of_copies(), *self._rules_of_steps()):
            key = json.dumps([rule.id, rule.limits], sort_keys=True)
            criterion = earlier.setdefault(key, Criterion(rule))
            criterion.origin = origin
            criterion.taken_under.append(piece)
        for criterion in earlier.values():
            criterion.force = Force.WITHDRAWN if self._was_withdrawn(criterion) else Force.KEPT
        return [*map(Criterion, self.rules.values()), *earlier.values()]

    def _was_withdrawn(self, criterion: Criterion) -> bool:
        last, origin = max(piece.run for piece in criterion.taken_under), criterion.origin
        later = [*(settings for run, settings in self._settled.items() if run >= last), self.settings]
        return any(origin and changed_on_purpose(criterion.rule, origin, settings) for settings in later)

    def _is_current(self, rule: Rule) -> bool:
        return not changed_limits(rule, self.rules.get(rule.id))

    def _rules_of_readings(self) -> Iterator[tuple[Rule, Origin, Evidence]]:
        for run, then in self.earlier_settings.items():
            same_stages = {*then.profile.stages, *then["stages"]} <= {
                *self.settings.profile.stages,
                *self.settings["stages"],
            }
            if same_stages and then.profile.data["checks"] == self.settings.profile.data["checks"]:
                continue
            for rule in then.profile.rules.values():
                check = check_of(rule)
                if (
                    not check.steps
                    and not check.compares_results
                    and is_required(rule, then)
                    and not self._is_current(rule)
                ):
                    own = (piece for piece in self.pieces(rule) if piece.run == run)
                    yield from ((rule, origin_of(then, rule.id), piece) for piece in own)

    def _rules_of_copies(self) -> Iterator[tuple[Rule, Origin, Evidence]]:
        for piece in self.history.of_kind(COPY):
            for check_id, stored in piece.data.get("rules", {}).items():
                if (rule := stored_rule(check_id, stored, self.settings.profile)) and not self._is_current(rule):
                    yield rule, stored["origin"], piece

    def _rules_of_steps(self) -> Iterator[tuple[Rule, Origin, Evidence]]:
        for check_id in dict.fromkeys(piece.label for piece in self.history.evidence if piece.kind == STEP):
            current = replace(self.rules[check_id], enabled=True) if check_id in self.rules else None
            for piece in self.history.with_copies(STEP, check_id):
                rule = stored_rule(check_id, piece.step["rule"], self.settings.profile)
                if rule and changed_limits(rule, current):
                    then = self.earlier_settings.get(piece.run, self.settings)
                    yield rule, piece.step["rule"].get("origin") or origin_of(then, check_id), piece
