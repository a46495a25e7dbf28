"""The history of failures that the ledger has no entry for, such as a BIOS unlike the others' or crossed cables.

They follow from the whole fleet as it stood, so they cannot be found again. Each sealed verdict hands them to the next.
"""

from __future__ import annotations

from collections.abc import Container

from ..model.checks import FAIL, PASS, WARN, Reason
from ..records.run import Run
from ..records.verdict_file import EarlierVerdict
from ..verdict.results import CheckEntry
from .document import Event, EventKind
from .labels import what_was_seen

_KINDS = (EventKind.COMPARISON, EventKind.AGREEMENT)


def told_before(runs: list[Run]) -> dict[str, list[Event]]:
    """By host."""
    for verdict in filter(None, (EarlierVerdict.of(run) for run in reversed(runs) if run.sealed)):
        stories = ((host, verdict.node(host, b'"kind": "comparison"').get("story", ())) for host in verdict.hosts)
        return {host: [it for it in story if it["kind"] in _KINDS] for host, story in stories}
    return {}


def comparisons(before: list[Event], checks: list[CheckEntry], in_ledger: Container[str], now: str) -> list[Event]:
    """A check that goes on failing is told once."""
    latest = {event["check"]: event for event in before}
    failing = {check_id: event for check_id, event in latest.items() if event["kind"] == EventKind.COMPARISON}
    by_check: dict[str, list[CheckEntry]] = {check_id: [] for check_id in failing}
    for check in checks:
        by_check.setdefault(check["id"], []).append(check)
    events = list(before)
    for check_id, own in by_check.items():
        failed = [it for it in own if it.get("waived_status", it["status"]) == FAIL and it["finding"] not in in_ledger]
        if failed and check_id not in failing:
            more = f"; and {len(failed) - 2} more" if failed[2:] else ""
            more += f" (expected: {failed[0]['expected']})" if failed[0]["expected"] else ""
            kind, text = EventKind.COMPARISON, f"failed: {'; '.join(map(what_was_seen, failed[:2]))}{more}"
            ids = [it["finding"] for it in failed]
        elif check_id in failing and all(
            it["status"] in (PASS, WARN) and it.get("code") != Reason.LEFT_IN_SERVICE for it in own
        ):
            text = "only warns now" if any(it["status"] == WARN for it in own) else "passes now"
            kind, text, ids = (
                EventKind.AGREEMENT,
                text if own else "is no longer checked",
                failing[check_id]["findings"],
            )
        else:
            continue
        # What decided it may be another node's reading, so the node's own can be older than the last event.
        read_at = max((it.get("recorded_at", now) for it in failed or own), default=now)
        at = read_at if check_id not in latest or read_at > latest[check_id]["at"] else now
        events.append(Event(at=at, kind=kind, text=f"{check_id} {text}.", findings=ids, check=check_id))
    return events
