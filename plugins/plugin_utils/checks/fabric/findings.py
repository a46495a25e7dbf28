"""From the trials that a node took part in to what they prove about that node."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace

from ....module_utils.base.machine import Facts
from ....module_utils.tools.fabric.pairing import CLEARED, NAMED, WITNESSES, Pairing
from ...model.checks import (
    ACCEPTABLE,
    FAIL,
    PASS,
    UNKNOWN,
    UNTIL_NEXT_READING,
    UNTIL_PARTS_CHANGE,
    WORST_FIRST,
    Finding,
    Rule,
)
from ..rccl.judge import SLOW_FABRIC, judge_run

TrialJudge = Callable[[Facts, Rule], list[Finding]]

CANNOT_TELL = "cannot tell which node is at fault"
MORE_NODES = "Look at the switches and cables between these nodes. Testing beside two good nodes would name a bad one."


def worst_of(findings: Iterable[Finding]) -> Finding:
    return min(findings, key=lambda found: (WORST_FIRST.index(found.status), found.stands != UNTIL_PARTS_CHANGE))


def rccl_trial(trial: Facts, rule: Rule) -> list[Finding]:
    """A cable or a switch setting can cure slowness, and no node can see that change, so only corruption stands."""
    name = " ".join(filter(None, (trial.get("collective"), trial.get("label"))))
    return [
        replace(
            found,
            observed=f"{name}: {found.observed}" if name else found.observed,
            stands=found.stands if found.stands == UNTIL_PARTS_CHANGE else UNTIL_NEXT_READING,
            metrics={f"{trial['collective']}_{metric}": value for metric, value in found.metrics.items()},
        )
        for found in judge_run(trial, rule.limits)
    ]


def own_faults(host: str, trials: Iterable[Facts], rule: Rule) -> list[Finding]:
    """A node that was lost, or whose GPU hung, is at fault whoever its partners were and however it does next time."""
    own = [trial for trial in trials if host == (trial.get("at_fault") or node_at_fault(trial))]
    return [found for trial in own for found in rccl_trial(trial, rule)]


def node_at_fault(trial: Facts) -> str | None:
    number = (trial.get("diagnosis") or {}).get("node_at_fault")
    known = number is not None and trial["outcome"] == "failed" and trial["members"]
    return str(trial["members"][number]) if known else None


def rdma_trial(trial: Facts, rule: Rule) -> list[Finding]:
    """A finding for each rail that falls short, with the rail's number as its subject."""
    least = rule["min_gbit_s"]
    expected = f"at least {least:g} Gb/s on every rail" if least else "every run ends without an error"
    findings = []
    for rail in trial.get("rails", []):
        place = f"{rail['program']} on rail {rail['rail']}"
        if rail["problem"]:
            status, remedy = FAIL if rail["broken"] else UNKNOWN, rail["remedy"] or "Run it by hand on this rail."
            findings.append(Finding(status, f"{place}: {rail['problem']}", expected, str(rail["rail"]), remedy))
        elif least and (rail["gbit_s"] or 0) < least:
            remedy = f"Check this NIC's cable, transceiver and switch port. If every rail is slow: {SLOW_FABRIC}"
            findings.append(
                Finding(FAIL, f"{place}: {rail['gbit_s'] or 0:g} Gb/s", expected, str(rail["rail"]), remedy)
            )
    if findings:
        return findings
    if trial["outcome"] != "passed":
        return [Finding(UNKNOWN, "; ".join(trial["problems"]), expected, remedy="Install perftest on every node.")]
    slowest = slowest_rail(trial)
    metrics = {"slowest_rail_gbit_per_s": slowest} if slowest else {}
    return [Finding(PASS, f"{slowest:g} Gb/s on the slowest rail" if slowest else expected, expected, metrics=metrics)]


def slowest_rail(trial: Facts) -> float | None:
    return min((rail["gbit_s"] for rail in trial.get("rails", []) if rail["gbit_s"]), default=None)


def with_devices(findings: Iterable[Finding], trial: Facts, host: str) -> list[Finding]:
    devices = {str(rail["rail"]): rail["devices"][trial["members"].index(host)] for rail in trial.get("rails", [])}
    return [replace(found, subject=devices.get(found.subject, "")) for found in findings]


def undecided(found: Finding, company: str) -> Finding:
    observed, remedy = f"{CANNOT_TELL}: {found.observed}, {company}", f"{found.remedy} {MORE_NODES}".strip()
    return replace(found, status=UNKNOWN, observed=observed, subject="", remedy=remedy, metrics={})


class PairTrials:
    """The pairs of one node and of its partners."""

    def __init__(self, host: str, trials: list[Facts], judge: TrialJudge, rule: Rule) -> None:
        self.host = host
        judged = [(trial, judge(trial, rule)) for trial in trials]
        self.pairing = Pairing((trial["members"], worst_of(found).status in ACCEPTABLE) for trial, found in judged)
        self.by_partner: dict[str, list[Finding]] = {}
        for trial, found in judged:
            if host in trial["members"]:  # A pair meets once for each program that is tried before a soak.
                partner = next(name for name in trial["members"] if name != host)
                self.by_partner.setdefault(partner, []).extend(with_devices(found, trial, host))
        self.conclusion = self.pairing.conclusion(host)
        self.own_faults = own_faults(host, trials, rule)

    def findings(self) -> list[Finding]:
        found = self._by_pairing()
        if not any(it.stands for it in found):
            found = [*self._unowned_corruption(), *found]
        return [worst_of(self.own_faults), *(it for it in found if it.stands)] if self.own_faults else found

    def grave_findings(self) -> list[Finding]:
        """Those that a good run of more nodes does not answer."""
        return [it for it in self.findings() if self.own_faults or (it.stands and it.status not in ACCEPTABLE)]

    def _unowned_corruption(self) -> list[Finding]:
        """A partner that was left out for another fault never passes, but that does not account for wrong values."""
        return [
            undecided(found, f"with {partner}")
            for partner, findings in self.by_partner.items()
            for found in findings
            if found.stands == UNTIL_PARTS_CHANGE and len(self.pairing.failed_with[partner]) < WITNESSES
        ]

    def _by_pairing(self) -> list[Finding]:
        if self.conclusion == CLEARED:
            partner = min(self.pairing.passed_with[self.host])
            return [replace(found, observed=f"{found.observed}, with {partner}") for found in self.by_partner[partner]]
        witnesses = self.pairing.witnesses(self.host)
        partners = witnesses or sorted(self.by_partner)
        faults = [found for name in partners for found in self.by_partner[name] if found.status not in ACCEPTABLE]
        if self.conclusion != NAMED:
            return [undecided(worst_of(faults), f"with {', '.join(partners)}")] if faults else []
        # A NIC is named only if it falls short beside every good partner.
        common = set.intersection(*({found.subject for found in self.by_partner[name]} for name in witnesses)) - {""}
        named = [worst_of(found for found in faults if found.subject == device) for device in sorted(common)]
        company = f", with {' and with '.join(witnesses)}, which pass with others"
        return [
            replace(found, observed=found.observed + company)
            for found in named or [replace(worst_of(faults), subject="")]
        ]
