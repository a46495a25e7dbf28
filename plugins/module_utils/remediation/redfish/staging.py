"""Stages BIOS values for the next boot, after saving the present ones, and stages those again for a rollback."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypedDict

from ...base.machine import Machine
from ..changes import Diff
from .bios import Bios, last_part, read_bios
from .client import Client
from .errors import RedfishError
from .plan import Plan
from .resource import Attributes, Value
from .sending import await_staging, send
from .vendors import SiteMap, another_server, attribute_map

NOTHING_OWED = ".none"
"""Added to a backup's name, for an empty file that tells "nothing to put back" from "the backup is lost"."""


class Backup(TypedDict, total=False):
    format: int
    serials: list[str]
    attributes: Attributes
    job: str


class Pending(TypedDict):
    before: Value
    after: Value


class Result(TypedDict, total=False):
    changed: bool
    pending: dict[str, Pending]
    other_pending: list[str]
    reboot_required: bool
    diff: list[Diff]
    unsupported: dict[str, str]
    backup_missing: bool


@dataclass
class Stager:
    client: Client
    system_id: str | None = None
    site_map: SiteMap = field(default_factory=dict)
    backup: str | None = None
    """The file of previous values, on the machine that runs this."""
    serial: str | None = None
    preview: bool = False

    def stage(
        self, settings: Mapping[str, object], attributes: Mapping[str, object], skip_unsupported: bool = False
    ) -> Result:
        bios = self._read()
        plan = Plan(self.client, bios, self.site_map)
        for name, value in settings.items():
            plan.want_setting(name, value)
        for name, value in attributes.items():
            plan.want_attribute(name, value, attributes)
        if plan.unsupported and not skip_unsupported:
            reasons = "; ".join(f"{name}: {reason}" for name, reason in plan.unsupported.items())
            raise RedfishError(f"BMC {self.client.url}: nothing was staged, because of {reasons}")
        sending = self._to_send(bios, plan.targets)
        if sending:
            self._refuse_if_blocked(bios, sending)
            saved = self._load(bios)
            saved["attributes"] = {name: bios.current[name] for name in sending} | saved["attributes"]
            self._store(saved)
            self._note_nothing_owed(False)
            self._send(bios, sending, saved)
        elif self.backup and not os.path.exists(self.backup) and not bios.pending:
            self._note_nothing_owed(True)
        return {**self._result(bios, plan.targets, sending), "unsupported": plan.unsupported}

    def restore(self, allow_missing: bool = False) -> Result:
        missing = not any(os.path.exists(f"{self.backup}{suffix}") for suffix in ("", NOTHING_OWED))
        if missing and not allow_missing:
            raise RedfishError(f"the BIOS was not restored: there are no previous values in {self.backup}")
        bios = found = self._read()
        saved = self._load(bios)
        previous = self._without_locked(bios, saved["attributes"])
        if gone := sorted(set(previous) - set(bios.current)):
            raise RedfishError(f"BMC {self.client.url} no longer has {', '.join(gone)}: edit {self.backup}")
        # Values of ours may be waiting where the BMC does not show them.
        changed = previous if bios.settings is None else self._to_send(bios, previous)
        # A scheduled job blocks every change. Deleting ours drops its values too; nobody else's is touched.
        if changed and (own := [job for job in bios.jobs if last_part(job) == saved.get("job")]):
            if self.preview:
                return self._result(found, previous, changed)
            self.client.request("DELETE", own[0])
            bios = self._read()
        if sending := previous if bios.settings is None else self._to_send(bios, previous):
            self._refuse_if_blocked(bios, sending)
            self._send(bios, sending, saved)
        result = self._result(found, previous, changed)
        if previous:
            self._note_nothing_owed(True)
        if self.backup and previous and not result["reboot_required"] and not self.preview:
            os.unlink(self.backup)
        return {**result, "backup_missing": missing}

    def _note_nothing_owed(self, noted: bool) -> None:
        if not self.backup or self.preview:
            return
        with contextlib.suppress(OSError):  # Without the note, a later restore only errs on the safe side.
            if noted:
                Machine().make_folder(os.path.dirname(os.path.abspath(self.backup)))
                Machine().write_bytes(self.backup + NOTHING_OWED, b"")
            else:
                os.unlink(self.backup + NOTHING_OWED)

    def _read(self) -> Bios:
        bios = read_bios(self.client, self.system_id)
        if another_server(self.serial, bios.serials):
            raise RedfishError(
                f"BMC {self.client.url} belongs to server {bios.serials[0]}, not {self.serial}: check its address"
            )
        return bios

    def _to_send(self, bios: Bios, targets: Attributes) -> Attributes:
        # On Dell, values that no job carries stay pending through every reboot.
        arriving = bios.current if bios.vendor == "dell" and not bios.jobs else bios.next_boot
        return {
            name: value for name, value in targets.items() if value != arriving[name] or value != bios.next_boot[name]
        }

    def _without_locked(self, bios: Bios, values: Attributes) -> Attributes:
        """Dell refuses a value that a preset governs; going back to the preset sets it anyway."""
        entries = attribute_map(bios.vendor, self.site_map).values() if bios.vendor == "dell" else ()
        locked = {
            entry.attribute for entry in entries for key, free in entry.preset.items() if values.get(key, free) != free
        }
        return {name: value for name, value in values.items() if name not in locked}

    def _refuse_if_blocked(self, bios: Bios, sending: Attributes) -> None:
        others = sorted(set(bios.pending) - set(sending))
        if bios.jobs:
            problem = f"BIOS job {last_part(min(bios.jobs))} is waiting and blocks changes: reboot, or delete the job"
        elif bios.vendor == "dell" and others:
            problem = f"our job would also apply someone else's pending {', '.join(others)}: apply or discard those"
        else:
            return
        raise RedfishError(f"BMC {self.client.url}: nothing was staged, because {problem}")

    def _send(self, bios: Bios, sending: Attributes, saved: Backup) -> None:
        """The job's name is saved before anything else can fail, so that a rollback knows it for ours."""
        if self.preview:
            return
        reply = send(self.client, bios, sending)
        self._store({**saved, "job": last_part(reply.location)})
        after = await_staging(self.client, self.system_id, sending, reply)
        if after.jobs:
            self._store({**saved, "job": last_part(reply.location or min(after.jobs))})

    def _result(self, bios: Bios, targets: Attributes, sending: Attributes) -> Result:
        changes = {
            name: Pending(before=bios.current[name], after=value)
            for name, value in targets.items()
            if value != bios.current[name]
        }
        before, after = (
            "".join(f"{name}: {values[name]}\n" for name in sending) for values in (bios.next_boot, sending)
        )
        title = f"BIOS at the next boot ({self.client.url})"
        return {
            "changed": bool(sending),
            "pending": changes,
            "other_pending": sorted(set(bios.pending) - set(targets)),
            # Dell can show new values as current while its job has yet to finish.
            "reboot_required": bool(changes) or bool(bios.jobs and targets and not sending and self._is_ours(bios)),
            "diff": [Diff(before_header=title, after_header=title, before=before, after=after)] * bool(sending),
        }

    def _is_ours(self, bios: Bios) -> bool:
        return self._load(bios).get("job") in [last_part(job) for job in bios.jobs]

    def _load(self, bios: Bios) -> Backup:
        if not self.backup or not os.path.exists(self.backup):
            return {"format": 1, "serials": bios.serials, "attributes": {}}
        try:
            with open(self.backup, "rb") as file:
                saved: Backup = json.load(file)
            if saved["format"] != 1 or not isinstance(saved["attributes"], dict):
                raise ValueError("unknown format")
            if saved["serials"] != bios.serials:
                raise ValueError(f"it was saved for server {', '.join(saved['serials'])}")
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise RedfishError(
                f"the previous values in {self.backup} cannot be used ({error}): move the file"
            ) from None
        return saved

    def _store(self, saved: Backup) -> None:
        if self.backup and not self.preview:
            try:
                Machine().make_folder(os.path.dirname(os.path.abspath(self.backup)))
                Machine().write_bytes(self.backup, json.dumps(saved, indent=1).encode())
            except OSError as error:
                raise RedfishError(f"the previous values cannot be saved in {self.backup}: {error.strerror}") from None
