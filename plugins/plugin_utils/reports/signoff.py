"""What a signature under the verdict does and does not cover."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator

from ..checks.catalog import check_for
from ..checks.site import check as site
from ..config.waivers_and_repairs import Target
from ..model.checks import NOT_RUN, UNKNOWN
from ..model.text import host_list
from ..verdict.ledger import By
from ..verdict.node_report import NodeReport
from .document import RepairState, VerdictDocument, WaiverState
from .view import View

WAIVER_STATES = {WaiverState.APPLIED: "Applied", WaiverState.EXPIRED: "Expired", WaiverState.UNUSED: "Matches nothing"}
_WAIVER_TITLES = {
    WaiverState.APPLIED: "Waiver",
    WaiverState.EXPIRED: "EXPIRED waiver",
    WaiverState.UNUSED: "Waiver that matches nothing",
}
REPAIR_TITLES = {
    RepairState.APPLIED: "Repair",
    RepairState.UNUSED: "Repair that matches nothing from before it",
    RepairState.NOT_RECORDED: "Repair that no run has recorded yet",
}


def profiles(document: VerdictDocument) -> dict[tuple[str, str | None], list[str]]:
    """Hosts by profile and edition."""
    hosts = defaultdict(list)
    for host, node in document["nodes"].items():
        hosts[node["profile"], node["edition"]].append(host)
    return hosts


def site_checks(view: View) -> dict[tuple[str, str], list[str]]:
    """Hosts by the id and the terms of each check of the site's own."""
    hosts = defaultdict(list)
    for node in view.nodes:
        for rule in node.settings.profile.rules.values():
            if rule.id.startswith("site.") and rule.enabled:
                hosts[rule.id, site.expectation(rule)].append(node.host)
    return hosts


def limit_text(value: object) -> str:
    return "not set" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def named_by(target: Target) -> str:
    return " ".join(filter(None, [target["check"], target["subject"], *target.get("finding", [])]))


def withdrawn(document: VerdictDocument) -> dict[str, list[str]]:
    """Hosts by each criterion that they failed, and that was then changed or taken away on purpose."""
    hosts: dict[str, dict[str, None]] = defaultdict(dict)
    for finding in document["findings"]:
        by = finding["closed"] and finding["closed"]["by"]
        # Nothing but the site knows whether its changed command is still the same test.
        edited = by == By.SETUP and finding["check"].startswith("site.")
        if by == By.WITHDRAWAL or edited:
            failed = f"{finding['check']}, which had failed{' under an earlier command or setup' * edited}"
            hosts[f"{failed}; it expected {finding['expected']}"][finding["host"]] = None
    compared = {it["text"]: it["hosts"] for it in document.get("withdrawn_comparisons", ())}
    return {text: list(names) for text, names in hosts.items()} | compared


def exceptions(document: VerdictDocument) -> Iterator[str]:
    for change in document["overrides"]:
        was = "" if change["was"] is None else f", was {change['was']}"
        yield f"Override: {change['check']} {change['limit']} = {change['value']}{was} ({host_list(change['hosts'])})"
    for waiver in document["waivers"]:
        terms = f"{waiver['owner']}, until {waiver['expires']}; {host_list(waiver['hosts'])}"
        yield f"{_WAIVER_TITLES[waiver['state']]}: {named_by(waiver)}: {waiver['reason']} ({terms})"
    for repair in document["repairs"]:
        terms = "; ".join(
            filter(None, [f"{repair['by']}, {repair['date']}, ticket {repair['ticket']}", host_list(repair["hosts"])])
        )
        yield f"{REPAIR_TITLES[repair['state']]}: {named_by(repair)}: {repair['action']} ({terms})"
    yield from (f"Withdrawn: {text} ({host_list(hosts)})" for text, hosts in withdrawn(document).items())
    yield from (f"Note: {note['text']} ({host_list(note['hosts'])})" for note in document["notes"])
    if document["retired"]:
        yield f"Left out as retired: {host_list(document['retired'])}"
    if document["excluded"]:
        yield f"On record, but left out by acceptance_exclude: {host_list(document['excluded'])}"


def _gaps(node: NodeReport) -> Iterator[str]:
    lacking = [result.id for result in node.results if result.finding.status in (UNKNOWN, NOT_RUN)]
    if lacking:
        yield f"Without a result: {', '.join(dict.fromkeys(lacking))}."
    yield from _left_out(node)


def _left_out(node: NodeReport) -> Iterator[str]:
    judged, profile = {result.id for result in node.results}, node.settings.profile
    rules = [rule for rule in profile.rules.values() if not check_for(rule.id).compares_results]
    begun = {rule.stage for rule in rules if rule.id in judged}
    if stages := dict.fromkeys(rule.stage for rule in rules if rule.stage not in begun):
        yield f"Stages that the profile does not require, and that were not run: {', '.join(stages)}."
    if left_out := [rule.id for rule in rules if rule.stage in begun and rule.id not in judged]:
        yield f"Checks that are off or do not apply: {', '.join(left_out)}."


def not_verified(view: View) -> dict[str, list[str]]:
    """Hosts by statement."""
    hosts = defaultdict(list, {entry["text"]: list(entry["hosts"]) for entry in view.document["not_verified"]})
    for node in view.nodes:
        for text in _gaps(node):
            hosts[text].append(node.host)
    return dict(sorted(hosts.items(), key=lambda pair: -len(pair[1])))
