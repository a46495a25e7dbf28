"""Judges every node on record, then what only shows between nodes."""

from __future__ import annotations

import datetime
import gc
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from ..checks.catalog import check_for
from ..config.settings import RECORD_INTEGRITY, NodeSettings, SettingsReader
from ..model.checks import (
    ACCEPTABLE,
    FAIL,
    INSPECTION_STAGES,
    NOT_RUN,
    PASS,
    UNKNOWN,
    UNTIL_PARTS_CHANGE,
    WARN,
    Finding,
    Reason,
    Rule,
    wants_load,
)
from ..records.archive import Archive, history_of
from ..records.run import Run
from .drift import drift
from .fabric import review_fabric
from .fabric_cluster import FabricFigures
from .history import History
from .identity import cured, gpu_addresses, gpu_serials
from .node import NodeJudge
from .node_report import OWN_RULE, RESTORE, NodeReport, NodeReview
from .outliers import outliers
from .results import Result, Verdict, result_of, verdict_of, with_waiver

COVERAGE = "fleet.coverage"
NODES_BETWEEN_FREEZES = 32

Holders = dict[tuple[str, str], list[tuple[str, str]]]
"""The hosts and addresses at which each serial is now."""


@dataclass
class Fleet:
    nodes: dict[str, NodeReport]
    runs: list[Run]
    today: str
    retired: list[str] = field(default_factory=list)
    cluster: list[Result] = field(default_factory=list)
    fabric: FabricFigures = field(default_factory=FabricFigures)
    """The figures of the `pairs` and of the larger `runs`, once the fabric stage has run."""

    @property
    def verdict(self) -> Verdict:
        results = [*self.cluster, *(result for node in self.nodes.values() for result in node.results)]
        return verdict_of(result.status for result in results) if self.nodes else verdict_of([])

    def add(self, host: str, results: Iterable[Result]) -> None:
        node = self.nodes[host]
        node.results += [with_waiver(result, node.settings.waivers, self.today) for result in results]

    def peer_groups(self, by_inventory_group: bool = True) -> list[list[NodeReport]]:
        """Nodes that should be alike: those of one GPU model and, unless told otherwise, of one group."""
        groups = defaultdict(list)
        for node in self.nodes.values():
            model = node.settings.profile.data["gpu"]["device_id"]
            groups[model, node.settings["group"] if by_inventory_group else None].append(node)
        return list(groups.values())


def utc_today() -> str:
    return datetime.datetime.now(datetime.timezone.utc).date().isoformat()


def recorded_settings(runs: list[Run]) -> dict[str, NodeSettings]:
    """Each host's settings at its latest run. If every record of them is damaged, the defaults."""
    found = {host: settings for run in runs for host in run.about["hosts"] if (settings := run.settings(host))}
    lost = {host for run in runs for host in run.hosts} - set(found)
    return {**found, **(dict.fromkeys(lost, SettingsReader().read({})) if lost else {})}


def judge_node(runs: list[Run], host: str, settings: NodeSettings, today: str) -> NodeReport:
    ever_selected = {stage for run in runs if (stored := run.settings(host)) for stage in stored["stages"]}
    return NodeJudge(NodeReview(host, settings, History(history_of(runs, host)), ever_selected, today)).judge()


def _comparable(peers: list[NodeReport]) -> dict[str, dict[str, tuple[Rule, Result]]]:
    """By check id and host, the current results of the checks that compare peers."""
    by_rule: dict[str, dict[str, tuple[Rule, Result]]] = defaultdict(dict)
    for node in peers:
        for result in node.results:
            rule = node.settings.profile.rules.get(result.id)
            if rule and result.evidence and result.evidence.data and not result.earlier and check_for(rule.id).compare:
                by_rule[rule.id][node.host] = (rule, result)
    return by_rule


def _comparisons(peers: list[NodeReport]) -> dict[str, list[Result]]:
    found: dict[str, list[Result]] = defaultdict(list)
    for check_id, members in _comparable(peers).items():
        compare = check_for(check_id).compare
        evidence = {host: result.evidence.data for host, (_rule, result) in members.items() if result.evidence}
        # Hosts may have different overrides; each is held to its own.
        outcomes: dict[str, Mapping[str, list[Finding]]] = {}
        for host, (rule, result) in members.items():
            if compare and (limits := repr(rule.limits)) not in outcomes:
                outcomes[limits] = compare(evidence, rule)
            found[host] += [result_of(rule, finding, result.evidence) for finding in outcomes[limits].get(host, [])]
    return found


def _compare_peers(fleet: Fleet) -> None:
    flagged = set()
    groups, models = fleet.peer_groups(), fleet.peer_groups(by_inventory_group=False)
    across = [_comparisons(peers) for peers in models] if len(groups) > len(models) else []
    for found in [_comparisons(peers) for peers in groups]:
        for host, results in found.items():
            fleet.add(host, results)
            flagged |= {(host, result.id, result.finding.subject) for result in results if result.status != PASS}
    # Groups may differ on purpose, so a difference between them is only worth a look.
    for found in across:
        for host, results in found.items():
            fleet.add(
                host,
                [
                    replace(
                        result,
                        finding=replace(
                            result.finding, status=WARN, observed=f"{result.finding.observed} (unlike other groups)"
                        ),
                    )
                    for result in results
                    if result.status not in ACCEPTABLE and (host, result.id, result.finding.subject) not in flagged
                ],
            )


def _places(holders: Holders, serials: set[tuple[str, str]]) -> list[tuple[str, str]]:
    return sorted({place for serial in serials for place in holders.get(serial, [])})


def _moved_faults(fleet: Fleet, node: NodeReport, holders: Holders) -> Iterator[tuple[str, str, Result]]:
    """The host and subject where each of the node's faults is now, if its parts have turned up anywhere."""
    for serials, fault in node.gpu_faults:
        yield from ((host, address, fault) for host, address in _places(holders, serials))
    if node.host not in fleet.nodes or not node.history.current:
        yield from _faults_of_absent_node(fleet, node, holders)


def _faults_of_absent_node(fleet: Fleet, node: NodeReport, holders: Holders) -> Iterator[tuple[str, str, Result]]:
    """It is retired or out of reach, so its own record cannot show that it was renamed or stripped for parts."""
    for fault in node.results:
        if fault.finding.status != FAIL or not fault.finding.lasts or not fault.evidence:
            continue
        then, subject = node.history.identity_up_to(fault.evidence), fault.finding.subject
        gpus = gpu_addresses(then)
        if subject in gpus and fault.finding.lasts == UNTIL_PARTS_CHANGE:
            yield from ((host, address, fault) for host, address in _places(holders, gpu_serials(then, subject)))
            continue
        for host, shared in Counter(host for host, _address in _places(holders, gpu_serials(then))).items():
            if shared > len(gpus) / 2 and not cured(fault.finding, then, fleet.nodes[host].history.identity, gpus):
                yield host, subject, fault


def _holders(fleet: Fleet) -> Holders:
    holders: Holders = defaultdict(list)
    for host, node in fleet.nodes.items():
        identity = node.history.identity
        for address in gpu_addresses(identity) if node.history.current else ():
            for serial in gpu_serials(identity, address):
                holders[serial].append((host, address))
    return holders


def _follow_serials(fleet: Fleet, everyone: Mapping[str, NodeReport]) -> None:
    """One GPU cannot be in two nodes, and a faulty one stays faulty in whichever node it is moved to."""
    holders = _holders(fleet)
    twins: dict[str, tuple[str, str, str]] = {}
    for (_kind, value), places in holders.items():
        for host, address in places:
            if other := next((name for name, _address in places if name != host), None):
                twins.setdefault(host, (address, value, other))
    for host, (address, value, other) in twins.items():
        remedy = "Two inventory names may lead to one server. If the GPU was moved, run again on both nodes."
        finding = Finding(UNKNOWN, f"serial {value} is also in {other}", "a GPU in one node only", address, remedy)
        if rule := fleet.nodes[host].settings.profile.rules.get("node.identity"):
            fleet.add(host, [result_of(rule, finding, fleet.nodes[host].history.current)])
    moved = [(origin, *move) for origin, node in everyone.items() for move in _moved_faults(fleet, node, holders)]
    for origin, host, subject, fault in moved:
        if host != origin and host not in twins:
            finding = replace(fault.finding, subject=subject, observed=f"while in {origin}: {fault.finding.observed}")
            fleet.add(host, [replace(fault, finding=finding, earlier=True, waiver=None)])


def _cluster_results(archive: Archive, fleet: Fleet, expected_hosts: Collection[str]) -> list[Result]:
    expected = "every run present and matching its seal"
    damage = [(run_id, f"runs/{run_id} is missing", Reason.RUN_MISSING) for run_id in archive.missing_runs()]
    damage += [(run.id, text, Reason.OTHER) for run in fleet.runs for text in run.damaged_files()]
    findings = [Finding(UNKNOWN, text, expected, run_id, RESTORE, code=code) for run_id, text, code in damage]
    results = [Result(RECORD_INTEGRITY, "", OWN_RULE, finding) for finding in findings]
    for host in fleet.nodes:  # A missing run may have held any node's fault.
        fleet.add(host, [result for result in results if result.finding.code == Reason.RUN_MISSING])
    waivers = [waiver for node in fleet.nodes.values() for waiver in node.settings.waivers]
    results = [with_waiver(result, waivers, fleet.today) for result in results]
    if unseen := sorted(set(expected_hosts) - set(fleet.nodes) - set(fleet.retired)):
        observed = f"never examined: {', '.join(unseen[:8])}" + (
            f" and {len(unseen) - 8} more" if len(unseen) > 8 else ""
        )
        remedy = "Run accept.yml on them, or leave them out with acceptance_hosts."
        results.append(Result(COVERAGE, "", OWN_RULE, Finding(NOT_RUN, observed, "every host examined", remedy=remedy)))
    return results


def judge_fleet(
    archive: Archive,
    runs: list[Run],
    settings: Mapping[str, NodeSettings],
    retired: Collection[str] = (),
    today: str = "",
    also_expected: Collection[str] = (),
) -> Fleet:
    today = today or utc_today()
    everyone = {}
    for host in sorted(settings):
        everyone[host] = judge_node(runs, host, settings[host], today)
        if len(everyone) % NODES_BETWEEN_FREEZES == 0:
            gc.freeze()  # Or the collector walks all the evidence read so far, again and again.
    nodes = {host: node for host, node in everyone.items() if host not in retired}
    fleet = Fleet(nodes, runs, today, sorted(retired))
    _compare_peers(fleet)
    _follow_serials(fleet, everyone)
    review_fabric(fleet)
    for host, results in [*outliers(nodes.values()), *drift(runs, nodes)]:
        fleet.add(host, results)
    expected_hosts: list[str] = next(
        (run.about["inventory_hosts"] for run in reversed(runs) if "inventory_hosts" in run.about), []
    )
    fleet.cluster += _cluster_results(archive, fleet, [*expected_hosts, *also_expected])
    return fleet


def obstacles(fleet: Fleet, node: NodeReport, check_mode: bool) -> list[Result]:
    """What keeps the stages of this run from having passed on this node."""

    # A health check that the load itself made fail counts, whether or not its own stage is selected.
    guards = node.blockers if wants_load(node.settings["stages"]) else []

    def counts(result: Result) -> bool:
        if (
            result.status in ACCEPTABLE
            or result.id == COVERAGE
            or (result.stage and result.stage not in node.settings["stages"] and result.id not in guards)
        ):
            return False
        if result.status == FAIL:
            return True
        # Load that was not started, or not waited for, by the user's own wish.
        left_out = check_mode and result.status == NOT_RUN and result.stage not in INSPECTION_STAGES
        return not left_out and not (result.in_progress and (check_mode or not node.settings["wait"]))

    return [result for result in (*node.shown, *fleet.cluster) if counts(result)]
