"""What the tasks of one run tell each other, as files. Ansible runs each in a new process, and facts are slow."""

from __future__ import annotations

import functools
import json
import shutil
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TypedDict

from ...module_utils.base.facts import SlurmState
from ...module_utils.base.machine import Facts
from ...module_utils.jobs.samples import Hottest
from ..config.profile import Profile
from ..config.settings import NodeSettings
from ..records.archive import Archive
from ..records.files import safe_name, write_whole
from ..records.kinds import StoredCopy
from ..records.run import stored_settings
from ..verdict.fabric import FabricJob
from .fabric_state import FabricState, Orders


class Position(TypedDict, total=False):
    """How far a node's job has come."""

    doing: str
    running: bool
    warnings: list[str]
    elapsed_s: float
    ends_at: float
    hottest: Hottest | None


class HostResult(TypedDict):
    """The public `acceptance_result`."""

    verdict: str
    passed: bool
    checks_not_passed: list[str]


class HostState(TypedDict, total=False):
    profile: str
    """Its name among the session's profiles, which most hosts share."""
    options: Facts
    slurm: SlurmState
    reached: bool
    """Whether the first reading came back with root privileges. Absent if it was never tried."""
    missing_programs: list[str]
    position: Position
    silent_since: float
    done: bool
    """Nothing is left to wait for on this node."""
    given_up: bool
    watching: list[str]
    """The jobs whose results this run must record."""
    seen_running: list[str]
    collected_elsewhere: list[str]
    """Those among them that the node has handed to another record already."""
    recorded_plans: list[dict[str, str]]
    attempted: list[str]
    """The keys of the steps that this run must not start again."""
    last_plan: bool
    """No other plan is to follow the one that is being watched."""
    fabric: FabricState
    fabric_job: FabricJob
    result: HostResult
    advice: str
    copies_due: dict[str, StoredCopy]
    drain_reason: str
    held: bool
    """A check of the cluster keeps the node out of service."""


class FleetState(TypedDict, total=False):
    run_id: str
    """Absent for a play that records nothing."""
    controller_pid: int
    hosts: list[str]
    excluded: list[str]
    """The play's other hosts, whose tasks are skipped."""
    whole_fleet: bool
    """False for a role in someone's own play, which may have only some of the hosts."""
    check_mode: bool
    dir: str
    metrics_file: str | None
    retired: list[str]
    wait: bool
    poll_seconds: float
    salt: str
    """Masks all the captures of one run alike. It is never stored."""
    planned: dict[str, list[str]]
    """By stage, the tools whose tests the tasks have added to the nodes' plans."""
    fabric: Orders
    rounds: int
    waiting_since: float
    round_ends_at: float
    shown: dict[str, list[str]]
    """What the hosts were doing when progress was last printed."""


class Session:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.news = folder / "news"
        """Exists once any node has moved on in this round of waiting."""

    def reset(self, fleet: FleetState) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        for name in ("hosts", "profiles"):
            (self.folder / name).mkdir(parents=True)
        self.fleet = fleet
        self.save_fleet()

    def add_hosts(self, settings: Mapping[str, NodeSettings]) -> None:
        stored = stored_settings(settings)
        for name, profile in stored["profiles"].items():
            write_whole(self.folder / "profiles" / name, json.dumps(profile).encode(), durable=False)
        for host, own in stored["hosts"].items():
            self.save_host(host, {"profile": own["profile"], "options": own["options"]})

    def settings_of(self, state: HostState) -> NodeSettings:
        profile = json.loads((self.folder / "profiles" / state["profile"]).read_bytes())
        return NodeSettings(Profile(profile), state["options"])

    @functools.cached_property
    def fleet(self) -> FleetState:
        state: FleetState = json.loads((self.folder / "fleet.json").read_bytes())
        return state

    def save_fleet(self) -> None:
        write_whole(self.folder / "fleet.json", json.dumps(self.fleet).encode(), durable=False)

    @functools.cached_property
    def archive(self) -> Archive:
        return Archive(self.fleet["dir"], self.fleet.get("run_id", ""))

    def host(self, name: str) -> HostState:
        state: HostState = json.loads((self.folder / "hosts" / safe_name(name)).read_bytes())
        return state

    def hosts(self, among: Collection[str] | None = None) -> dict[str, HostState]:
        wanted, states, options = set(self.fleet["hosts"] if among is None else among), {}, Facts()
        for host in filter(wanted.__contains__, self.fleet["hosts"]):
            state = states[host] = self.host(host)
            options = state["options"] = options if state["options"] == options else state["options"]  # For memory.
        return states

    def save_host(self, name: str, state: HostState) -> None:
        write_whole(self.folder / "hosts" / safe_name(name), json.dumps(state).encode(), durable=False)
