"""`order.parts`: holds the whole fleet, as it was last read, to the order."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

from ..checks.catalog import check_for
from ..checks.evidence import not_verified
from ..checks.order.check import ORDER
from ..checks.order.found import Contents, found_parts
from ..checks.order.rows import KINDS, SERVER, Row
from ..checks.order.tally import DELIVERY, EXTRA, Scope, Tally
from ..config.order import Order, name_of
from ..model.checks import FAIL, NOT_RUN, PASS, UNKNOWN, Finding, Reason, Rule
from ..model.text import host_list
from ..records.archive import run_with_the_order
from ..records.run import ORDER_FILE, Damaged, Run
from .fleet import COVERAGE, Fleet, waived_by_any
from .node_report import NodeReport
from .results import OWN_RULE, Result, result_of
from .waivers import with_id

SET_IT = "Set acceptance_order to the packing list."


def recorded_order(runs: list[Run]) -> Order | None:
    """A run that does not set the variable takes nothing back. An order whose record is damaged has no rows."""
    run = run_with_the_order(runs)
    if not run or not run.about["order"]:
        return None
    try:
        order: Order = json.loads(run.read(ORDER_FILE))
    except Damaged:
        return Order(file=ORDER_FILE, sha256="unknown", rows=[], hosts=[], groups={})
    return order


def _rule(node: NodeReport) -> Rule:
    """A profile that an earlier release stored lacks it."""
    return node.settings.profile.rules.get(ORDER) or Rule(ORDER, check_for(ORDER).stage, OWN_RULE, {}, {}, False)


def _not_compared(node: NodeReport, observed: str, remedy: str) -> Finding:
    return Finding(UNKNOWN, observed, remedy=remedy) if _rule(node).enabled else not_verified(observed, remedy)


def _contents(node: NodeReport) -> Contents:
    current = node.history.current
    return found_parts(current.inventory if current else {}, node.settings.profile.data["gpu"])


def _scopes(order: Order, hosts: Mapping[str, None]) -> dict[Scope, list[Row]]:
    rows = defaultdict(list)
    for row in order["rows"]:
        rows[row["host"], row["group"]].append(row)

    def scope(host: str, group: str) -> Scope:
        members = [host] if host else order["groups"][group] if group else hosts
        return Scope(host or group or "the delivery", tuple(it for it in members if it in hosts), bool(host))

    return {scope(*names): own for names, own in rows.items()}


def _of_node(node: NodeReport, contents: Contents, kinds: list[str], lists_servers: bool) -> Iterator[Finding]:
    """Beside the findings about single rows and parts. `kinds` are those that the order names for it."""
    if lists_servers and SERVER not in kinds:
        yield Finding(FAIL, "extra: the order lists servers, but not this one", "a row for it", SERVER, EXTRA)
    elif not kinds:
        yield _not_compared(node, "no row of the order is for this node", "Add its parts to the list.")
    for kind in (kind for kind in kinds if contents[kind] is None):
        remedy = (
            "See node.access and the checks of these parts for the reason. dmidecode reads CPUs, DIMMs and supplies."
        )
        yield Finding(UNKNOWN, f"its parts of the kind {kind} could not be read", "the ordered parts", kind, remedy)
    compared = ", ".join(f"{len(contents[kind] or ())} {kind}" for kind in kinds)
    others = ", ".join(kind for kind in KINDS if kind not in kinds)
    yield Finding(PASS, compared + (f"; the order says nothing of: {others}" if others else ""), "the ordered parts")


def _findings(fleet: Fleet, order: Order, hosts: Mapping[str, None]) -> Iterator[tuple[str, Finding]]:
    if not order["rows"]:
        yield from ((host, Finding(UNKNOWN, "the order on record is damaged", remedy=SET_IT)) for host in fleet.nodes)
        return
    contents, scopes = {host: _contents(node) for host, node in fleet.nodes.items()}, _scopes(order, hosts)
    for scope in [scope for scope in scopes if scope.is_host and not scope.hosts]:
        observed = f"missing: {scope.name} is not among the delivered hosts"
        remedy = "If it was delivered, add it to the inventory under that name. Otherwise ask the vendor."
        expected = f"the host of row {scopes.pop(scope)[0]['row']}"
        yield DELIVERY, Finding(FAIL, observed, expected, scope.name, remedy, code=Reason.PART_MISSING)
    for scope in [scope for scope in scopes if not scope.hosts]:
        observed, expected = f"missing: no host is in {scope.name}", f"the group of row {scopes.pop(scope)[0]['row']}"
        yield DELIVERY, Finding(FAIL, observed, expected, scope.name, "Add its hosts to the inventory.")
    kinds = defaultdict(list)
    for kind in KINDS:
        rows = {scope: own for scope, every in scopes.items() if (own := [it for it in every if it["part"] == kind])}
        read = {host: parts for host, own in contents.items() if (parts := own[kind]) is not None}
        yield from Tally(kind, read).judge(rows) if rows else ()
        for host in {host for scope in rows for host in scope.hosts}:
            kinds[host].append(kind)
    lists_servers = any(row["part"] == SERVER for row in order["rows"])
    for host, node in fleet.nodes.items():
        yield from ((host, it) for it in _of_node(node, contents[host], kinds[host], lists_servers))


def _without_order(fleet: Fleet) -> None:
    earlier = next(filter(None, (run.about.get("order") for run in reversed(fleet.runs))), None)
    observed = f"the order {earlier} was withdrawn" if earlier else "there is no order to compare with"
    for host, node in fleet.nodes.items():
        if earlier or _rule(node).enabled:
            fleet.add(host, [result_of(_rule(node), _not_compared(node, observed, SET_IT))])


def review_order(fleet: Fleet, order: Order | None) -> None:
    if not order:
        _without_order(fleet)
        return
    left_out = {*fleet.retired, *fleet.excluded}
    hosts = dict.fromkeys(host for host in (*fleet.nodes, *order["hosts"]) if host not in left_out)
    for host, finding in _findings(fleet, order, hosts):
        result = Result(ORDER, check_for(ORDER).stage, name_of(order), finding)
        if host == DELIVERY:
            fleet.cluster.append(waived_by_any(fleet, with_id(result, DELIVERY)))
        elif host in fleet.nodes:
            fleet.add(host, [replace(result, evidence=fleet.nodes[host].history.current)])
    # A role in someone's own play does not list the fleet, and what was put off above must not pass meanwhile.
    if (unseen := hosts.keys() - fleet.nodes.keys()) and all(result.id != COVERAGE for result in fleet.cluster):
        observed, remedy = f"never examined: {host_list(unseen)}", "Run accept.yml on them, with acceptance_order."
        fleet.cluster.append(Result(COVERAGE, "", OWN_RULE, Finding(NOT_RUN, observed, remedy=remedy)))
