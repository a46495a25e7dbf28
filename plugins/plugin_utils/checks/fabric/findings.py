"""From the measurements that a node took part in to what they prove about that node."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from ....module_utils.tools.fabric.measurements import (
    Measurement,
    RailResult,
    node_at_fault,
    serious_fault,
    unowned_fault,
)
from ....module_utils.tools.fabric.pairing import CLEARED, NAMED, WITNESSES, Pairing
from ....module_utils.tools.outcome import Outcome
from ...model.checks import (
    ACCEPTABLE,
    FAIL,
    PASS,
    UNKNOWN,
    UNTIL_NEXT_READING,
    UNTIL_PARTS_CHANGE,
    WORST_FIRST,
    Finding,
    Reason,
    Rule,
)
from ...model.clues import Clue, Clues, number, quoting
from ..rccl.judge import SLOW_FABRIC, judge_run
from ..remedies import PREPARE

MeasurementJudge = Callable[[Measurement, Rule], list[Finding]]

MORE_NODES = "Look at the switches and cables between these nodes. Testing beside two good nodes would name a bad one."


def worst_of(findings: Iterable[Finding]) -> Finding:
    return min(findings, key=lambda found: (WORST_FIRST.index(found.status), found.lasts != UNTIL_PARTS_CHANGE))


def _in_output_of(measurement: Measurement, clues: Clues, *words: str) -> Clues:
    """The head node keeps all runs of a test together. A command has the nodes' addresses, often their names."""
    names = [f"{host}:" for host in measurement.get("members", ())]
    named = [clue._replace(output=(*words, *names)) for clue in clues or [Clue()]]
    return (*named, *(clue._replace(output=words) for clue in clues))


def rccl_findings(measurement: Measurement, rule: Rule) -> list[Finding]:
    """Only corruption lasts here. Any other failure does once the pairs have shown which node it belongs to."""
    name = " ".join(filter(None, (measurement.get("collective"), measurement.get("label"))))
    return [
        replace(
            found,
            observed=f"{name}: {found.observed}" if name else found.observed,
            lasts=found.lasts if found.lasts == UNTIL_PARTS_CHANGE else UNTIL_NEXT_READING,
            metrics={f"{measurement['collective']}_{metric}": value for metric, value in found.metrics.items()},
            clues=_in_output_of(measurement, found.clues),
        )
        for found in judge_run(measurement, rule.limits)
    ]


def own_faults(host: str, measurements: Iterable[Measurement], rule: Rule) -> list[Finding]:
    """A node that was lost, or whose GPU hung, is at fault whoever its partners were and however it does next time."""
    return [
        found
        for measurement in measurements
        if host == node_at_fault(measurement)
        for found in rccl_findings(measurement, rule)
    ]


def _rail_findings(rail: RailResult, least: float | None) -> Iterator[Finding]:
    place = f"{rail['program']} on rail {rail['rail']}"
    if rail["problem"]:
        remedy = rail["remedy"] or "Run it by hand on this rail."
        status, clues = FAIL if rail["broken"] else UNKNOWN, (quoting(rail["problem"]),)
        yield Finding(status, f"{place}: {rail['problem']}", remedy=remedy, clues=clues)
    elif least and (rail["gbit_s"] or 0) < least:
        remedy = f"Check this NIC's cable, transceiver and switch port. If every rail is slow: {SLOW_FABRIC}"
        yield Finding(
            FAIL,
            f"{place}: {rail['gbit_s'] or 0:g} Gb/s",
            remedy=remedy,
            code=Reason.TOO_SLOW,
            level=-(rail["gbit_s"] or 0),
            clues=(Clue(line=rf"^\s*\d+\s+\d+\s+\S+\s+{number(rail['gbit_s'] or 0)}"),),
        )


def rdma_findings(measurement: Measurement, rule: Rule) -> list[Finding]:
    """A finding for each rail that falls short, with the rail's number as its subject."""
    least = rule["min_gbit_s"]
    expected = f"at least {least:g} Gb/s on every rail" if least else "every run ends without an error"
    findings = [
        replace(
            found,
            expected=expected,
            subject=str(rail["rail"]),
            clues=_in_output_of(measurement, found.clues, f"{rail['program']} -d {rail['devices'][0]} "),
        )
        for rail in measurement.get("rails", [])
        for found in _rail_findings(rail, least)
    ]
    if findings:
        return findings
    if measurement["outcome"] != Outcome.PASSED:
        return [
            Finding(
                UNKNOWN, "; ".join(measurement["problems"]), expected, remedy=f"{PREPARE} for perftest, on every node."
            )
        ]
    slowest = slowest_rail(measurement)
    metrics = {"slowest_rail_gbit_per_s": slowest} if slowest else {}
    return [Finding(PASS, f"{slowest:g} Gb/s on the slowest rail" if slowest else expected, expected, metrics=metrics)]


def slowest_rail(measurement: Measurement) -> float | None:
    return min((rail["gbit_s"] for rail in measurement.get("rails", []) if rail["gbit_s"]), default=None)


def with_devices(findings: Iterable[Finding], measurement: Measurement, host: str) -> list[Finding]:
    devices = {
        str(rail["rail"]): rail["devices"][measurement["members"].index(host)] for rail in measurement.get("rails", [])
    }
    return [replace(found, subject=devices.get(found.subject, "")) for found in findings]


def undecided(found: Finding, company: str) -> Finding:
    observed, remedy = (
        f"cannot tell which node is at fault: {found.observed}, {company}",
        f"{found.remedy} {MORE_NODES}".strip(),
    )
    return replace(
        found,
        status=UNKNOWN,
        observed=observed,
        subject="",
        remedy=remedy,
        metrics={},
        code=Reason.CANNOT_TELL_WHICH_NODE,
    )


class Pairs:
    """The pairs of one node and of its partners."""

    def __init__(self, host: str, pairs: list[Measurement], judge: MeasurementJudge, rule: Rule) -> None:
        self.host, self.pairs = host, pairs
        judged = [(pair, judge(pair, rule)) for pair in pairs]
        self.pairing = Pairing((pair["members"], worst_of(found).status in ACCEPTABLE) for pair, found in judged)
        self.by_partner: dict[str, list[Finding]] = {}
        self.unowned: list[tuple[str, str, Finding]] = []
        """The partner, name and finding of each serious fault that the output ties to neither node."""
        for pair, found in judged:
            if host in pair["members"]:  # A pair meets once for each program that is tried before a soak.
                partner = next(name for name in pair["members"] if name != host)
                self.by_partner.setdefault(partner, []).extend(with_devices(found, pair, host))
                if fault := unowned_fault(pair):
                    self.unowned.append((partner, fault, worst_of(found)))
        self.conclusion = self.pairing.conclusion(host)
        self.own_faults = own_faults(host, pairs, rule)

    def findings(self) -> list[Finding]:
        found = self._by_pairing()
        faults = [it for it in found if it.status not in ACCEPTABLE]
        # A doubt adds nothing beside a fault that lasts as long.
        found[:0] = [doubt for doubt in self._doubts() if not any(it.lasts or not doubt.lasts for it in faults)]
        return [worst_of(self.own_faults), *(it for it in found if it.lasts)] if self.own_faults else found

    def serious_findings(self) -> list[Finding]:
        """Those that a good run of more nodes does not answer."""
        return [it for it in self.findings() if it.status not in ACCEPTABLE] if self.own_faults or self.unowned else []

    def _doubts(self) -> Iterator[Finding]:
        """A partner accounts for a serious fault only if it showed the same one beside another node."""
        for partner, fault, found in self.unowned:
            alike = [pair["members"] for pair in self.pairs if serious_fault(pair) == fault]
            if len({name for members in alike if partner in members for name in members} - {partner}) < WITNESSES:
                yield undecided(found, f"with {partner}")

    def _by_pairing(self) -> list[Finding]:
        if self.conclusion == CLEARED:
            partner = min(self.pairing.passed_with[self.host])
            return [replace(found, observed=f"{found.observed}, with {partner}") for found in self.by_partner[partner]]
        partners = self.pairing.witnesses(self.host) or sorted(self.by_partner)
        faults = [found for name in partners for found in self.by_partner[name] if found.status not in ACCEPTABLE]
        if self.conclusion == NAMED:
            return self._blamed(partners, faults)
        return [undecided(worst_of(faults), f"with {', '.join(partners)}")] if faults else []

    def _blamed(self, witnesses: list[str], faults: list[Finding]) -> list[Finding]:
        """A NIC is named only if it falls short beside every good partner."""
        common = set.intersection(*({found.subject for found in self.by_partner[name]} for name in witnesses)) - {""}
        named = [worst_of(found for found in faults if found.subject == device) for device in sorted(common)]
        company = f", with {' and with '.join(witnesses)}, which pass with others"
        return [
            replace(found, observed=found.observed + company)
            for found in named or [replace(worst_of(faults), subject="")]
        ]
