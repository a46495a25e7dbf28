"""The end of a run: the record is sealed and judged, and the reports are written. `report` does so without a run."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TypedDict

from ..config.order import Delivery, Order, read_order
from ..config.settings import NodeSettings, SettingsReader
from ..config.variables import VARIABLES, read_variables
from ..model.checks import ACCEPTABLE
from ..model.values import BadInput, within
from ..records.archive import Archive
from ..records.kinds import CONTACT
from ..records.run import Run
from ..reports.advice import advice_for
from ..reports.document import VerdictDocument
from ..reports.finance_files import write_gpu_records
from ..reports.in_service import what_is_new
from ..reports.pair_results import write_pair_results
from ..reports.prometheus import write_metrics
from ..reports.publish import publish, publish_into_run
from ..reports.terminal import play_summary, summary
from ..reports.verdict import run_entries, verdict_document
from ..verdict.fleet import COVERAGE, Fleet, judge_fleet, obstacles, recorded_settings, utc_today
from ..verdict.for_the_node import ForTheNode
from ..verdict.order import recorded_order, review_order
from ..verdict.quiet_days import quiet_spans
from ..verdict.results import Verdict
from ..verdict.service import settle_service
from ..verdict.terms import FleetTerms, Terms
from .opening import Variables
from .session import FleetState, HostState, Session
from .slurm import drain_reason

Say = Callable[[str], None]
FLEET_WIDE = ("acceptance_dir", "acceptance_retired", "acceptance_order", "acceptance_metrics_file")
REPORT_VARIABLES = (*FLEET_WIDE, "acceptance_gate")


class Summary(TypedDict):
    """The public artifact `acceptance`."""

    verdict: str
    simulated: bool
    accepted: int
    rejected: int
    incomplete: int
    dir: str


def _summary(document: VerdictDocument, archive: Archive) -> Summary:
    counts = document["counts"]
    return {
        "verdict": str(document["verdict"]),
        "simulated": document["simulated"],
        "accepted": counts[Verdict.ACCEPTED],
        "rejected": counts[Verdict.REJECTED],
        "incomplete": counts[Verdict.INCOMPLETE],
        "dir": str(archive.folder),
    }


def _publish(
    archive: Archive, fleet: Fleet, document: VerdictDocument, metrics_file: str | None, say: Say
) -> list[Path]:
    document["runs"] = run_entries(archive.runs())
    write_metrics(Path(metrics_file or archive.folder / "metrics.prom"), fleet, document, say)
    written = publish(archive.folder, fleet, document)
    write_pair_results(fleet, say)
    settings = {host: record.settings for host, record in fleet.ledger.records.items()}
    archive.quiet_days.add(quiet_spans(fleet), settings, fleet.runs)
    return written


def _settings_now(
    runs: list[Run], run_id: str, hosts: Collection[str], variables: Variables
) -> dict[str, NodeSettings]:
    """Hosts outside this run keep their profile, but a waiver counts only while the inventory has it."""
    settings, reader = recorded_settings(runs), SettingsReader()
    for run in (run for run in runs if run.id == run_id):
        settings.update({host: own for host in hosts if (own := run.settings(host))})
    for host in set(settings) - set(hosts):
        if (given := variables(host)) is not None:
            waivers = within(host, partial(reader.waivers, profile=settings[host].profile), given)
            settings[host] = replace(settings[host], options={**settings[host].options, "waivers": waivers})
    return settings


def _is_excluded(variables: Variables, host: str) -> bool:
    given = variables(host) or {}
    return bool(within(host, partial(read_variables, {"exclude": VARIABLES["exclude"]}), given)["exclude"])


def _final_state(fleet: Fleet, host: str, state: HostState, run: FleetState) -> HostState:
    """Only what the last tasks need, since each host's task reads it."""
    node = fleet.nodes[host]
    failed = list(dict.fromkeys(result.id for result in obstacles(fleet, node, run["check_mode"])))
    final: HostState = {
        "options": state["options"],
        "result": {"verdict": str(node.verdict), "passed": not failed, "checks_not_passed": failed},
    }
    if state.get("reached") and (due := ForTheNode(fleet.ledger, node, run["run_id"]).copies()):
        final.update({"profile": state["profile"], "copies_due": due})
    if "slurm" in state:
        final["slurm"] = state["slurm"]
    if state["options"]["slurm"]:
        # A later run that leaves a stage out must not free the nodes that its cluster check holds back.
        held = [result.id for result in fleet.cluster if result.status not in ACCEPTABLE and result.id != COVERAGE]
        final.update({"drain_reason": drain_reason(node, failed + held), "held": bool(held)})
    return final


def close_run(session: Session, variables: Variables, say: Say) -> Summary:
    """Seal the run, write the reports, and leave each host its result."""
    archive, run_id, states = session.archive, session.fleet["run_id"], session.hosts()
    for host in (host for host, state in states.items() if "reached" not in state):
        archive.add(run_id, host, CONTACT, {"problem": "Ansible failed the host before it was examined"})
    with archive.locked(exclusive=True):
        retired, folder = set(session.fleet["retired"]) - set(states), archive.folder / "open" / run_id
        settings = _settings_now(archive.telling_runs(), run_id, states, variables)
        archive.quiet_days.hold_to(settings)
        runs = archive.telling_runs()
        fleet = judge_fleet(
            archive, runs, settings, retired, lambda host: host not in states and _is_excluded(variables, host)
        )
        review_order(fleet, recorded_order(runs))
        settle_service(runs, fleet.nodes, fleet.cluster)
        document = verdict_document(fleet)
        if folder.is_dir():
            write_gpu_records(folder, run_id, fleet)
            publish_into_run(folder, document)
        archive.seal(run_id)
        written = _publish(archive, fleet, document, session.fleet.get("metrics_file"), say)
    states = {host: _final_state(fleet, host, state, session.fleet) for host, state in states.items()}
    for host, state in states.items():
        session.save_host(host, {**state, "advice": advice_for(document["nodes"][host])})
    if session.fleet["whole_fleet"]:
        say(summary(document, written))
    else:
        stages = {host: state["options"]["stages"] for host, state in states.items()}
        not_passed = {host: state["result"]["checks_not_passed"] for host, state in states.items()}
        say(play_summary(document, stages, not_passed, written))
    if lines := what_is_new(document, [host for host, state in states.items() if state["options"]["in_service"]]):
        say("\n".join(lines))
    return _summary(document, archive)


def _order_now(
    path: str | None, runs: list[Run], known: Delivery, settings: Mapping[str, NodeSettings], say: Say
) -> Order | None:
    """The records may have been taken elsewhere without the file, or without the inventory."""
    recorded = recorded_order(runs)
    if not path:
        return recorded if path is None else None
    if recorded and recorded["file"] == Path(path).name and not Path(path).exists():
        say(f"{path} does not exist, so the order on record is used.")
        return recorded
    if recorded and not known.hosts:
        known = Delivery(recorded["hosts"], recorded["groups"])
    return read_order(path, known, settings)


@dataclass
class StoredFleet:
    """The record in `acceptance_dir`, under what the inventory says today."""

    shared: Mapping[str, object]
    """The variables for hosts that the inventory does not have."""
    variables: Variables
    say: Say
    matching: Callable[[object], list[str]] | None = None
    """Gives a pattern's hosts."""
    delivery: Callable[[object], Delivery] | None = None

    def __post_init__(self) -> None:
        self.reader = SettingsReader()
        # Overrides and waivers are read for each host, against its own profile.
        self.common = self.reader.read({name: it for name, it in self.shared.items() if name in REPORT_VARIABLES})
        self.archive = Archive(self.common["dir"])

    @contextlib.contextmanager
    def locked(self) -> Iterator[Terms]:
        if not self.archive.telling_runs():
            raise BadInput(
                f"there are no runs in {self.archive.folder}; set acceptance_dir to the folder that accept.yml wrote"
            )
        with self.archive.locked(exclusive=True):
            self.archive.seal_abandoned_runs()
            self.archive.update_seals()
            yield self._terms(self.archive.telling_runs())

    def _settings(self, host: str, recorded: NodeSettings) -> NodeSettings:
        given = self.variables(host)
        if given is None:
            waivers = [{key: value for key, value in waiver.items() if value} for waiver in recorded.waivers]
            given = {"acceptance_waivers": waivers, "acceptance_group": recorded["group"], **self.shared}
        given = {"acceptance_stages": recorded["stages"], **given, "acceptance_attestations": []}
        given["acceptance_in_service"] = recorded["in_service"]  # It says how the node was read, which is past.
        return within(host, partial(self.reader.read, recorded=recorded), given)

    def _terms(self, runs: list[Run]) -> Terms:
        settings = {host: self._settings(host, recorded) for host, recorded in recorded_settings(runs).items()}
        pattern = next((run.about["host_pattern"] for run in reversed(runs) if "host_pattern" in run.about), None)
        listed_now = self.matching(pattern) if self.matching and pattern else []
        known = self.delivery(pattern or list(settings)) if self.delivery else Delivery(listed_now, {})
        hosts = {*settings, *listed_now, *(host for run in runs for host in run.about.get("inventory_hosts", []))}
        of_fleet = FleetTerms(
            today=utc_today(),
            retired=self.common["retired"] or [],
            excluded=sorted(host for host in hosts if _is_excluded(self.variables, host)),
            expected=listed_now,
            order=_order_now(self.common["order"], runs, known, settings, self.say),
        )
        return Terms(settings, of_fleet)


def report(stored: StoredFleet) -> Summary:
    """Judge the stored evidence again."""
    with stored.locked() as terms:
        stored.archive.quiet_days.hold_to(terms.settings)
        stored.archive.quiet_days.verify(stored.archive.runs())
        fleet = terms.judge(stored.archive, stored.archive.telling_runs())
        document = verdict_document(fleet)
        written = _publish(stored.archive, fleet, document, stored.common["metrics_file"], stored.say)
    stored.say(summary(document, written))
    return _summary(document, stored.archive)
