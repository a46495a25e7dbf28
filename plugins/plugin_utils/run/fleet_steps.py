"""The parts of a run that happen once for all hosts: its beginning, the waiting, and its end."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any

from ...module_utils.base.machine import Facts
from ..config.settings import NodeSettings, SettingsReader, Tags, agreed
from ..model.checks import ACCEPTABLE, wants_load
from ..model.text import plain
from ..model.values import BadInput, within
from ..records.archive import Archive
from ..reports.finance_files import write_gpu_records
from ..reports.pair_results import write_pair_results
from ..reports.publish import publish, publish_into_run
from ..reports.terminal import summary
from ..reports.verdict import verdict_document
from ..verdict.fleet import COVERAGE, Fleet, judge_fleet, obstacles, recorded_settings
from .fabric import coordinate
from .progress import activities, describe, pause_seconds
from .session import Session
from .slurm import drain_reason

Variables = Callable[[str], "Mapping[str, Any] | None"]
"""A host's `acceptance_*` variables, or None if the inventory does not have it."""
Matching = Callable[[Any], "list[str]"]
"""The inventory's hosts that match a pattern."""
Say = Callable[[str], None]

# Ansible can only repeat tasks by nesting includes, and nesting is limited, so later levels hold more rounds.
ROUNDS_PER_EXTRA_ROUND = 12
REPORT_VARIABLES = ("acceptance_dir", "acceptance_gate", "acceptance_retired")


def read_settings(hosts: Collection[str], variables: Variables, tags: Tags) -> dict[str, NodeSettings]:
    reader = SettingsReader(tags)
    return {host: within(host, reader.read, variables(host)) for host in hosts}


def begin(session: Session, settings: Mapping[str, NodeSettings], about: Facts, controller_pid: int | None) -> Facts:
    """Without a `controller_pid` the run only looks, and no record is opened."""
    fleet = {**agreed(settings), "hosts": list(settings), "check_mode": about["check_mode"], "rounds": 0}
    if controller_pid:
        fleet["run_id"] = Archive(fleet["dir"]).open_run(settings, about, controller_pid)
    fleet["salt"] = os.urandom(16).hex()  # Masks all the captures of one run alike. It is never stored.
    session.reset(fleet)
    for host, node in settings.items():
        session.save_host(host, {"profile": node.profile.data, "options": node.options})
    stages = sorted({stage for node in settings.values() for stage in node["stages"]})
    load = wants_load(stages) and not about["check_mode"]
    return {"stages": stages, "load": load, "slurm": any(node["slurm"] for node in settings.values())}


def host_states(session: Session, hosts: Collection[str]) -> dict[str, Facts]:
    return {host: session.host(host) for host in session.fleet["hosts"] if host in hosts}


def wait(session: Session, hosts: Collection[str], say: Say) -> Facts:
    """Show progress and sleep, if any host still has work. `rounds` says how many looks to queue next."""
    fleet, states = session.fleet, host_states(session, hosts)
    if all(state.get("done") for state in states.values()):
        return {"rounds": 0}
    if coordinate(session, states):
        return {"rounds": 1}
    now, doing = time.time(), list(activities(states))
    if doing != fleet.get("said") or now - fleet["said_at"] >= fleet["poll_seconds"]:
        say(plain(describe(states), keep_lines=True))
        fleet.update(said=doing, said_at=now)
    if not fleet["wait"]:
        for host, state in states.items():
            if "silent_since" in state:
                session.archive.add(
                    fleet["run_id"], host, "contact", {"problem": "unreachable when its tests were due"}
                )
        say("Not waiting. Run accept.yml again to collect the results.")
        return {"rounds": 0}
    fleet["rounds"] += 1
    waited_s = now - fleet.setdefault("waiting_since", now)
    session.save_fleet()
    session.archive.touch(fleet["run_id"])
    time.sleep(pause_seconds(waited_s, fleet["poll_seconds"]))
    return {"rounds": 1 + fleet["rounds"] // ROUNDS_PER_EXTRA_ROUND}


def _counts(document: Facts, archive: Archive) -> Facts:
    return {
        "verdict": document["verdict"],
        "simulated": document["simulated"],
        **document["counts"],
        "dir": str(archive.folder),
    }


def finish(session: Session, variables: Variables, say: Say) -> Facts:
    """Seal the run, write the reports, and tell each host's gate its outcome."""
    archive, run_id, hosts = session.archive, session.fleet["run_id"], session.fleet["hosts"]
    states = host_states(session, set(hosts))
    for host in (host for host, state in states.items() if "reached" not in state):
        archive.add(run_id, host, "contact", {"problem": "Ansible failed the host before it was examined"})
    with archive.locked(exclusive=True):
        runs = archive.runs()
        settings = recorded_settings(runs)
        for run in (run for run in runs if run.id == run_id):
            settings.update({host: own for host in hosts if (own := run.settings(host))})
        reader = SettingsReader()
        for host in set(settings) - set(hosts):
            # Hosts outside this run keep their profile, but a waiver counts only while the inventory has it.
            if (given := variables(host)) is not None:
                waivers = within(host, lambda found: reader.waivers(found, settings[host].profile), given)  # noqa: B023
                settings[host] = replace(settings[host], options={**settings[host].options, "waivers": waivers})
        retired = set(session.fleet["retired"]) - set(hosts)
        fleet = judge_fleet(archive, runs, settings, retired)
        document = verdict_document(fleet)
        if (archive.folder / "open" / run_id).is_dir():
            write_gpu_records(archive.folder / "open" / run_id, run_id, fleet)
            publish_into_run(archive.folder / "open" / run_id, document)
        archive.seal(run_id)
        document = _publish(archive, fleet, document, say)
    # A later run that leaves a stage out must not free the nodes that its cluster check holds back.
    held = [result.id for result in fleet.cluster if result.status not in ACCEPTABLE and result.id != COVERAGE]
    for host, state in states.items():
        node = fleet.nodes[host]
        problems = obstacles(fleet, node, session.fleet["check_mode"])
        failed = list(dict.fromkeys(result.id for result in problems))
        outcome = {"verdict": node.verdict, "passed": not problems, "checks_not_passed": failed}
        kept = {"outcome": outcome, "gate": state["options"]["gate"], "options": state["options"]}
        if "slurm" in state:
            kept["slurm"] = {**state["slurm"], "cause": drain_reason(node, failed + held), "held": bool(held)}
        session.save_host(host, kept)
    return _counts(document, archive)


def _publish(archive: Archive, fleet: Fleet, document: Facts, say: Say) -> Facts:
    document["runs"] = [{"id": run.id, "sha256": run.seal_digest, "sealed": run.sealed} for run in archive.runs()]
    written = publish(archive.folder, fleet, document)
    write_pair_results(fleet, say)
    say(summary(document, written))
    return document


def report(shared: Mapping[str, Any], variables: Variables, say: Say, matching: Matching | None = None) -> Facts:
    """Judge the stored evidence again. `shared` holds the variables for hosts that the inventory does not have."""
    reader = SettingsReader()
    # Overrides and waivers are read for each host, against its own profile.
    common = reader.read({name: value for name, value in shared.items() if name in REPORT_VARIABLES})
    archive = Archive(common["dir"])
    if not archive.runs():
        raise BadInput(f"there are no runs in {archive.folder}; set acceptance_dir to the folder that accept.yml wrote")
    with archive.locked(exclusive=True):
        archive.seal_abandoned_runs()
        archive.update_ledger()
        runs = archive.runs()
        settings = {}
        for host, recorded in recorded_settings(runs).items():
            given = variables(host)
            if given is None:
                given = {"acceptance_waivers": recorded["waivers"], "acceptance_group": recorded["group"], **shared}
            given = {"acceptance_stages": recorded["stages"], **given, "acceptance_attestations": []}
            settings[host] = within(host, lambda found: reader.read(found, recorded), given)  # noqa: B023
        pattern = next((run.about["host_pattern"] for run in reversed(runs) if "host_pattern" in run.about), None)
        listed_now = matching(pattern) if matching and pattern else []
        fleet = judge_fleet(archive, runs, settings, common["retired"], also_expected=listed_now)
        document = _publish(archive, fleet, verdict_document(fleet), say)
    return {**_counts(document, archive), "gate": common["gate"]}
