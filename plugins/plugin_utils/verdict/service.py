"""Nodes in service: whether each still has an acceptance to stand on, and which of its failures are new."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from ..checks.in_service import DRIFT, as_warning, is_drift
from ..model.checks import FAIL, INSPECTION_STAGES, NOT_RUN, PASS, UNKNOWN, WARN, Finding
from ..records.run import Run
from ..records.verdict_file import EarlierVerdict
from .acceptances import Acceptance, acceptances
from .identity import what_changed
from .node_record import NodeRecord
from .node_report import NodeReport, summary
from .results import OWN_RULE, CheckEntry, Result

IN_SERVICE = "node.in_service"
EXPECTED = "an acceptance of this server with these GPUs"
ACCEPT_IT = "Take the node out of service, and run accept.yml on it without acceptance_in_service."


def _standing(node: NodeReport, accepted: Acceptance | None) -> Finding:
    history = node.history
    if not node.settings["in_service"]:
        return Finding(NOT_RUN, "the node's last reading was taken in service", "a reading at rest", remedy=ACCEPT_IT)
    if not accepted:
        return Finding(NOT_RUN, "no acceptance of this node is on record", EXPECTED, remedy=ACCEPT_IT)
    if changes := what_changed(history.identity_at(accepted.reading), history.identity):
        return Finding(NOT_RUN, f"since it was {accepted.when}: {summary(changes)}", EXPECTED, remedy=ACCEPT_IT)
    observed = f"{accepted.when}; no test has been repeated in service"
    if history.in_service and history.last_known["in_service"].get("rebooted"):
        remedy = "If nobody planned that, read the BMC's event log and the end of `journalctl -k -b -1`."
        lost = "" if "earlier_log" in history.last_known else ", and the journal has not kept that boot"
        return Finding(WARN, f"{observed}; it has rebooted since the reading before{lost}", EXPECTED, remedy=remedy)
    return Finding(PASS, observed, EXPECTED)


def review_service(
    runs: list[Run], nodes: Mapping[str, NodeReport], records: Mapping[str, NodeRecord]
) -> Iterator[tuple[str, list[Result]]]:
    """No profile or waiver can take this result away: it is all that keeps leniency from accepting a node."""
    serving = {host: node for host, node in nodes.items() if node.settings["in_service"] or node.history.in_service}
    latest = dict(acceptances(reversed(runs), {host: records[host] for host in serving}))
    for host, node in serving.items():
        accepted = latest.get(host)
        node.in_service = {
            "accepted_at": accepted.reading.recorded_at if accepted else None,
            "signed_at": (accepted and accepted.signed_at) or None,
            "new": [],
        }
        yield host, [Result(IN_SERVICE, "", OWN_RULE, _standing(node, accepted), node.history.current, waivable=False)]


def _failures(checks: Iterable[CheckEntry]) -> dict[tuple[str, ...], str]:
    """Each one's id. Missing evidence is known by its place, since its wording varies."""
    return {
        (it["id"], it["subject"]) if it["status"] == UNKNOWN else (it.get("finding", ""),): it.get("finding", "")
        for it in checks
        if it["status"] in (FAIL, UNKNOWN)
    }


def _note_new_failures(runs: list[Run], nodes: Mapping[str, NodeReport], cluster: list[Result]) -> None:
    """Those that the verdict before the node's latest run lacked.

    Check mode, a killed run and one that left out the failure's stage have not failed for it.
    """
    waiting = {host: node for host, node in nodes.items() if node.in_service}
    told: dict[str, dict[tuple[str, ...], str]] = {}
    later: set[str] = set()
    for run in reversed(runs):
        if len(told) == len(waiting):
            break
        own = {host: it for host in waiting if host not in told and (it := run.settings(host))}
        judged = {host for host, it in own.items() if {*INSPECTION_STAGES} <= {*it["stages"]}}
        signed_for = run.about["signoff"]["waivers"].keys() if "signoff" in run.about else ()
        wanted = {*judged, *signed_for} & later - told.keys()
        later.update(own)
        if wanted and run.sealed and not run.about.get("check_mode") and (verdict := EarlierVerdict.of(run)):
            of_cluster = verdict.cluster()["checks"]
            for host in wanted.intersection(verdict.hosts):
                told[host] = _failures([*verdict.node(host)["checks"], *of_cluster])
    for host, node in waiting.items():
        now = _failures(it.as_json() for it in (*node.results, *cluster) if it.status in (FAIL, UNKNOWN))
        if node.in_service:
            node.in_service["new"] = [it for key, it in now.items() if key not in told.get(host, ())]


def _in_service(result: Result) -> Result:
    """Drift stays open in the ledger and keeps its waiver. It only does not count."""
    if result.status == NOT_RUN and not result.in_progress:
        return replace(result, finding=replace(result.finding, remedy=ACCEPT_IT))
    failed_before = result.earlier and result.evidence and "in_service" not in result.evidence.data
    if is_drift(result.id, result.stage, result.finding) and not result.waiver and not failed_before:
        return replace(result, finding=as_warning(result.finding, DRIFT))
    return result


def settle_service(runs: list[Run], nodes: Mapping[str, NodeReport], cluster: list[Result]) -> None:
    """Once all results are in."""
    serving = [node for node in nodes.values() if node.history.in_service]
    for node in serving:
        node.results = list(map(_in_service, node.results))
    if serving and len(serving) == len(nodes):
        cluster[:] = map(_in_service, cluster)
    _note_new_failures(runs, nodes, cluster)
