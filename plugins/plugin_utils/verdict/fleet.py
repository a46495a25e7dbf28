"""Judges every node on record, then what only shows between nodes."""

from __future__ import annotations

import datetime
import gc
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace

from ..checks.comparisons import DRIFT, OUTLIER
from ..config.settings import NodeSettings, SettingsReader
from ..config.waivers_and_repairs import RECORD_INTEGRITY
from ..model.checks import (
    ACCEPTABLE,
    FAIL,
    INSPECTION_STAGES,
    NOT_RUN,
    PASS,
    UNKNOWN,
    WARN,
    Finding,
    Reason,
    wants_load,
)
from ..records.archive import Archive
from ..records.run import Run
from .drift import drift
from .earlier_names import other_names, runs_of_server
from .fabric import review_fabric
from .fabric_cluster import FabricFigures
from .identity import gpu_addresses, gpu_serials
from .kept_comparisons import KeptComparisons
from .ledger import Ledger
from .losses import review_losses
from .merged_runs import out_of_order
from .node import NodeJudge
from .node_record import NodeRecord
from .node_report import NodeReport, NodeReview
from .outliers import outliers
from .peer_tests import Usual, usual_by_occasion
from .peers import compare_readings, compare_tests
from .results import OWN_RULE, RESTORE, Result, Verdict, result_of, verdict_of
from .service import review_service
from .thermal import review_sensors
from .waivers import Waivers, with_id

COVERAGE = "fleet.coverage"
NODES_BETWEEN_FREEZES = 32

Holders = dict[tuple[str, str], list[tuple[str, str]]]
"""The hosts and addresses at which each serial is now."""


@dataclass
class Fleet:
    nodes: dict[str, NodeReport]
    runs: list[Run]
    today: str
    ledger: Ledger
    retired: list[str] = field(default_factory=list)
    excluded: list[str] = field(default_factory=list)
    """Hosts on record that the inventory now leaves out."""
    cluster: list[Result] = field(default_factory=list)
    fabric: FabricFigures = field(default_factory=FabricFigures)
    """The figures of the `pairs` and of the larger `runs`, once the fabric stage has run."""

    @property
    def verdict(self) -> Verdict:
        results = [*self.cluster, *(result for node in self.nodes.values() for result in node.results)]
        return verdict_of(result.status for result in results) if self.nodes else verdict_of([])

    def add(self, host: str, results: Iterable[Result]) -> None:
        self.nodes[host].results += map(self.waivers(host).applied, results)

    def waivers(self, host: str) -> Waivers:
        return Waivers(self.ledger, host, self.today)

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


def _ledger_of(records: Mapping[str, NodeRecord], usual: Mapping[str, Usual]) -> Ledger:
    for record in records.values():
        record.peers.usual = usual
    return Ledger(records)


def usual_in(records: Mapping[str, NodeRecord]) -> dict[str, Usual]:
    return usual_by_occasion([record.peers for record in records.values()])


def judge_node(
    runs: list[Run], host: str, settings: Mapping[str, NodeSettings], usual: Mapping[str, Usual], today: str
) -> NodeReport:
    """`settings` holds the host's own, and those of each host that ever held one of its parts."""
    ledger = _ledger_of({name: NodeRecord(runs, name, own) for name, own in settings.items()}, usual)
    return NodeJudge(NodeReview(ledger, host, today)).judge()


def _compare_groups(fleet: Fleet) -> None:
    groups, models = fleet.peer_groups(), fleet.peer_groups(by_inventory_group=False)
    by_host = [{node.host: node for node in peers} for peers in models if len(groups) > len(models)]
    across = [found for nodes in by_host for found in (*compare_readings(nodes), *compare_tests(nodes))]
    for host, result in [found for peers in groups for found in compare_readings({it.host: it for it in peers})]:
        fleet.add(host, [result])
    results = ((host, result) for host, node in fleet.nodes.items() for result in node.results)
    flagged = {(host, it.id, it.finding.subject) for host, it in results if it.status != PASS} if across else ()
    # Groups may differ on purpose, so a difference between them is only worth a look.
    for host, result in across:
        if result.status not in ACCEPTABLE and (host, result.id, result.finding.subject) not in flagged:
            observed = f"{result.finding.observed} (unlike other groups)"
            fleet.add(host, [replace(result, finding=replace(result.finding, status=WARN, observed=observed))])


def _holders(fleet: Fleet) -> Holders:
    holders: Holders = defaultdict(list)
    for host, node in fleet.nodes.items():
        identity = node.history.identity
        for address in gpu_addresses(identity) if node.history.current else ():
            for serial in gpu_serials(identity, address):
                holders[serial].append((host, address))
    return holders


def _find_twins(fleet: Fleet) -> None:
    """One GPU cannot be in two nodes."""
    holders = _holders(fleet)
    twins: dict[str, tuple[str, str, str]] = {}
    for (_kind, value), places in holders.items():
        for host, address in places:
            if other := next((name for name, _address in places if name != host), None):
                twins.setdefault(host, (address, value, other))
    for host, (address, value, other) in twins.items():
        remedy = (
            "Two inventory names may lead to one server. If it was renamed, put the old name in acceptance_retired. "
            "If the GPU was moved, run again on both nodes."
        )
        finding = Finding(UNKNOWN, f"serial {value} is also in {other}", "a GPU in one node only", address, remedy)
        _doubt_identity(fleet, host, finding)


def _doubt_identity(fleet: Fleet, host: str, finding: Finding) -> None:
    if rule := fleet.nodes[host].settings.profile.rules.get("node.identity"):
        fleet.add(host, [result_of(rule, finding, fleet.nodes[host].history.current)])


def _find_parts_of_uncollected_jobs(fleet: Fleet) -> None:
    """A test that has yet to report may have found a fault in a part that has since left its node."""
    parts, records = fleet.ledger.parts, fleet.ledger.records
    for other, history in ((name, record.history) for name, record in records.items()):
        for job, started in history.starts_of_unfinished_jobs().items():
            tested = set(parts.at(other, started).values())
            holders = {host for part in tested for host in parts.hosts_of[part]} - {other}
            if any(records[host].history.has_heard_of(job) for host in holders):
                continue  # The server has another name now.
            for host in sorted(holders & fleet.nodes.keys()):
                for slot in (slot for slot, part in parts.now(host).items() if part in tested):
                    remedy = f"Run accept.yml on {other} to collect it. If that server is gone, waive this."
                    observed = f"this part was in {other} for job {job}, which has yet to report"
                    _doubt_identity(fleet, host, Finding(NOT_RUN, observed, "", slot, remedy))


def _recall_comparisons(fleet: Fleet) -> None:
    ledger, checks = fleet.ledger, [KeptComparisons(check_id, fleet.runs) for check_id in (OUTLIER, DRIFT)]
    for host, node in fleet.nodes.items():
        runs = runs_of_server(ledger, host, other_names(ledger, host, fleet.nodes))
        for check in checks:
            earlier = check.of(ledger.records[host], runs)
            node.kept_comparisons[check.check_id] = earlier.kept
            node.withdrawn_comparisons += earlier.withdrawn


def waived_by_any(fleet: Fleet, result: Result) -> Result:
    return next((waived for host in fleet.nodes if (waived := fleet.waivers(host).applied(result)).waiver), result)


def _cluster_results(archive: Archive, fleet: Fleet, expected_hosts: Collection[str]) -> list[Result]:
    expected = "every run present and matching its seal"
    damage = [(run_id, f"runs/{run_id} is missing", Reason.RUN_MISSING) for run_id in archive.missing_runs()]
    damage += [(run.id, text, Reason.OTHER) for run in fleet.runs for text in run.damaged_files()]
    findings = [Finding(UNKNOWN, text, expected, run_id, RESTORE, code=code) for run_id, text, code in damage]
    results = [with_id(Result(RECORD_INTEGRITY, "", OWN_RULE, finding), "") for finding in findings]
    lost = {*archive.missing_runs(), *(run.id for run in fleet.runs if run.has_lost_its_seal)}
    for host in fleet.nodes:  # Nothing lists what such a run held, so that may have been any node's fault.
        fleet.add(host, [result for result in results if result.finding.subject in lost])
    for finding, hosts in out_of_order(archive, fleet.runs, fleet.ledger.parts.related_hosts()):
        results.append(with_id(Result(RECORD_INTEGRITY, "", OWN_RULE, finding), ""))
        for host in hosts & fleet.nodes.keys():
            fleet.add(host, results[-1:])
    results = [waived_by_any(fleet, result) for result in results]
    if unseen := sorted(set(expected_hosts) - set(fleet.nodes) - set(fleet.retired)):
        observed = f"never examined: {', '.join(unseen[:8])}" + (
            f" and {len(unseen) - 8} more" if len(unseen) > 8 else ""
        )
        remedy = "Run accept.yml on them, or leave them out with acceptance_exclude."
        results.append(Result(COVERAGE, "", OWN_RULE, Finding(NOT_RUN, observed, "every host examined", remedy=remedy)))
    return results


def judge_fleet(
    archive: Archive,
    runs: list[Run],
    settings: Mapping[str, NodeSettings],
    retired: Collection[str] = (),
    is_excluded: Callable[[str], bool] = lambda _host: False,
    also_expected: Collection[str] = (),
    today: str = "",
) -> Fleet:
    today = today or utc_today()
    records = {}
    for host in sorted(settings):
        records[host] = NodeRecord(runs, host, settings[host])
        if len(records) % NODES_BETWEEN_FREEZES == 0:
            gc.freeze()  # Or the collector walks all the evidence read so far, again and again.
    ledger = _ledger_of(records, usual_in(records))
    excluded = [host for host in records if host not in retired and is_excluded(host)]
    left_out = {*retired, *excluded}
    gc.freeze()
    nodes = {host: NodeJudge(NodeReview(ledger, host, today)).judge() for host in records if host not in left_out}
    fleet = Fleet(nodes, runs, today, ledger, sorted(retired), excluded)
    _compare_groups(fleet)
    _find_twins(fleet)
    _find_parts_of_uncollected_jobs(fleet)
    review_fabric(fleet)
    _recall_comparisons(fleet)
    sensors = [found for model in fleet.peer_groups(by_inventory_group=False) for found in review_sensors(model)]
    compared = [*outliers(nodes.values()), *drift(runs, nodes, ledger)]
    for host, results in [*sensors, *review_losses(nodes.values()), *compared]:
        fleet.add(host, results)
    for host, results in review_service(runs, nodes, records):
        fleet.add(host, results)
    expected_hosts: list[str] = next(
        (run.about["inventory_hosts"] for run in reversed(runs) if "inventory_hosts" in run.about), []
    )
    unseen = [host for host in {*expected_hosts, *also_expected} - set(nodes) if not is_excluded(host)]
    fleet.cluster += _cluster_results(archive, fleet, unseen)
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

    if node.in_service and node.settings["in_service"]:
        return [result for result in (*node.shown, *fleet.cluster) if result.finding_id in node.in_service["new"]]
    return [result for result in (*node.shown, *fleet.cluster) if counts(result)]
