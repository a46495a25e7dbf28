"""The beginning of a run: every host's settings are validated, and the record is opened."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Optional, TypedDict

from ..config.order import Delivery, name_of, read_order
from ..config.settings import NodeSettings, SettingsReader, Tags, agreed
from ..model.checks import STAGES, wants_load
from ..model.values import within
from ..records.archive import Archive
from ..records.run import RunDetails
from .session import FleetState, Session

Variables = Callable[[str], Optional[Mapping[str, object]]]
"""A host's `acceptance_*` variables, or None if the inventory does not have it."""


class OpenedRun(TypedDict):
    stages: list[str]
    """Those that any host has selected."""
    load: bool
    slurm: bool


def read_settings(hosts: Collection[str], variables: Variables, tags: Tags) -> dict[str, NodeSettings]:
    reader = SettingsReader(tags)
    return {host: within(host, reader.read, variables(host) or {}) for host in hosts}


def open_run(
    session: Session,
    settings: Mapping[str, NodeSettings],
    details: RunDetails,
    controller_pid: int | None,
    excluded: Collection[str] = (),
    delivery: Callable[[], Delivery] | None = None,
) -> OpenedRun:
    """Without a `controller_pid`, no record is opened. Nor is one for a batch whose hosts are all excluded.

    `delivery` is asked only where there is an order.
    """
    if not settings:
        session.reset(FleetState(hosts=[], excluded=list(excluded), planned={}))
        return {"stages": [], "load": False, "slurm": False}
    shared = agreed(settings)
    fleet = FleetState(
        hosts=list(settings),
        excluded=list(excluded),
        whole_fleet="host_pattern" in details,
        check_mode=details["check_mode"],
        dir=shared["dir"],
        metrics_file=shared["metrics_file"],
        retired=shared["retired"],
        wait=shared["wait"],
        poll_seconds=shared["poll_seconds"],
        salt=os.urandom(16).hex(),
        planned={},
    )
    if controller_pid:
        order = None
        if shared["order"]:
            known = delivery() if delivery else Delivery(details.get("inventory_hosts", list(settings)), {})
            order = read_order(shared["order"], known, settings)
        if shared["order"] is not None:
            details = {**details, "order": name_of(order) if order else None}
        fleet["run_id"] = Archive(fleet["dir"]).open_run(settings, details, controller_pid, order)
        fleet["controller_pid"] = controller_pid
    session.reset(fleet)
    session.add_hosts(settings)
    stages = [stage for stage in STAGES if any(stage in node["stages"] for node in settings.values())]
    load = wants_load(stages) and not details["check_mode"]
    return {"stages": stages, "load": load, "slurm": any(node["slurm"] for node in settings.values())}


def add_to_plans(session: Session, stage: str, tools: Iterable[str]) -> None:
    """Let every node's plan hold these tools' tests of one stage. Each node gets those that it still owes."""
    session.fleet["planned"].setdefault(stage, []).extend(tools)
    session.save_fleet()
