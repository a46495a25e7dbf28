"""Sends pending BIOS values to a BMC, and waits until it shows that it has them."""

from __future__ import annotations

import time
from collections.abc import Mapping

from .bios import NO_SUCH_RESOURCE, Bios, messages_of, read_bios
from .client import ACCEPTED, Client, Reply
from .errors import RedfishError
from .resource import Attributes, Value

ATTEMPTS = 3
POLLS, PAUSE_S = 40, 3
_TASK_FAILED = ("Exception", "Killed", "Cancelled")


def send(client: Client, bios: Bios, attributes: Attributes) -> Reply:
    body: dict[str, Mapping[str, Value]] = {"Attributes": attributes}
    if bios.vendor == "dell":
        body["@Redfish.SettingsApplyTime"] = {"ApplyTime": "OnReset"}
    for uri in bios.settings_uris:
        try:
            return _patch(client, uri, body, bios.etag)
        except RedfishError as error:
            if error.status not in NO_SUCH_RESOURCE:
                raise
    raise RedfishError(
        f"BMC {client.url}: nothing was staged, because it takes no pending BIOS settings at "
        + " or ".join(bios.settings_uris)
    )


def _patch(client: Client, uri: str, body: Mapping[str, object], shown: str) -> Reply:
    etag = shown
    for _attempt in range(ATTEMPTS):
        try:
            return client.request("PATCH", uri, body, etag)
        except RedfishError as error:
            if error.status not in (412, 428):
                raise
            status = error.status
        fresh = client.request("GET", uri).etag if shown else ""
        # An unchanged tag means firmware that rejects its own quoting, or takes nothing but `*`.
        unquoted = fresh.removeprefix("W/").strip('"')
        etag = (fresh if fresh != shown else unquoted if etag != unquoted else "") or "*"
        shown = fresh
    raise RedfishError(
        f"BMC {client.url} refused the change {ATTEMPTS} times with HTTP {status}: the pending settings keep "
        "changing, so something else may be editing them. Nothing was staged",
        status,
    )


def _task_is_running(client: Client, location: str) -> bool:
    """Raises RedfishError if it has failed. A task that is over may be gone."""
    try:
        reply = client.request("GET", location)
    except RedfishError as error:
        if error.status in (*NO_SUCH_RESOURCE, 410):
            return False
        raise
    if reply.body.get("TaskState") in _TASK_FAILED:
        said = "; ".join(messages_of(reply.body)) or "it gives no reason"
        raise RedfishError(f"BMC {client.url} accepted the change, but its task failed: {said}")
    return reply.status == ACCEPTED or reply.body.get("TaskState") in ("New", "Starting", "Running")


def _still_missing(bios: Bios, attributes: Attributes) -> str:
    dropped = [name for name, value in attributes.items() if bios.next_boot.get(name) != value]
    if dropped and bios.settings is not None:
        return f"accepted the change, but did not stage {', '.join(dropped)}"
    if bios.vendor == "dell" and not bios.jobs:
        return "made no job, so the values would stay pending through a reboot"
    if unscheduled := [state for state in bios.jobs.values() if state != "Scheduled"]:
        return f"has not scheduled its job, which is {unscheduled[0]}"
    return ""


def await_staging(client: Client, system_id: str | None, attributes: Attributes, reply: Reply) -> Bios:
    """A BMC that answers 202 does the work later. Where it shows no pending values, only the reboot can tell."""
    for poll in range(POLLS if reply.status == ACCEPTED else 1):
        time.sleep(PAUSE_S if poll else 0)
        running = reply.status == ACCEPTED and bool(reply.location) and _task_is_running(client, reply.location)
        bios = read_bios(client, system_id)
        missing = _still_missing(bios, attributes)
        if not missing and not (running and bios.settings is None):
            return bios
    raise RedfishError(f"BMC {client.url} {missing or 'has not finished its task'}")
