"""Stages BIOS values for the next boot, after saving the present ones, and stages those again for a rollback."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..machine import Facts, Machine
from .bios import Bios, last_part, read_bios
from .client import Client
from .errors import RedfishError
from .plan import Plan
from .vendors import another_server, attribute_map

ATTEMPTS = 3


@dataclass
class Stager:
    client: Client
    system_id: str | None = None
    site_map: Mapping[str, Any] = field(default_factory=dict)
    backup: str | None = None
    """The file of previous values, on the machine that runs this."""
    serial: str | None = None
    preview: bool = False

    def stage(
        self, settings: Mapping[str, Any], attributes: Mapping[str, Any], skip_unsupported: bool = False
    ) -> Facts:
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
            saved["job"] = self._send(bios, sending)
            self._store(saved)
        return {**self._result(bios, plan.targets, sending), "unsupported": plan.unsupported}

    def restore(self) -> Facts:
        bios = found = self._read()
        saved = self._load(bios)
        previous = self._without_locked(bios, saved["attributes"])
        if gone := sorted(set(previous) - set(bios.current)):
            raise RedfishError(f"BMC {self.client.url} no longer has {', '.join(gone)}: edit {self.backup}")
        changed = self._to_send(bios, previous)
        # A scheduled job blocks every change. Deleting ours drops its values too; nobody else's is touched.
        if changed and (own := [job for job in bios.jobs if last_part(job) == saved.get("job")]):
            if self.preview:
                return self._result(found, previous, changed)
            self.client.request("DELETE", own[0])
            bios = self._read()
        if sending := self._to_send(bios, previous):
            self._refuse_if_blocked(bios, sending)
            self._store({**saved, "job": self._send(bios, sending)})
        result = self._result(found, previous, changed)
        if self.backup and previous and not result["reboot_required"] and not self.preview:
            os.unlink(self.backup)
        return result

    def _read(self) -> Bios:
        bios = read_bios(self.client, self.system_id)
        if another_server(self.serial, bios.serials):
            raise RedfishError(
                f"BMC {self.client.url} belongs to server {bios.serials[0]}, not {self.serial}: check its address"
            )
        return bios

    def _to_send(self, bios: Bios, targets: Facts) -> Facts:
        # On Dell, values that no job carries stay pending through every reboot.
        arriving = bios.current if bios.vendor == "dell" and not bios.jobs else bios.next_boot
        return {
            name: value for name, value in targets.items() if value != arriving[name] or value != bios.next_boot[name]
        }

    def _without_locked(self, bios: Bios, values: Facts) -> Facts:
        """Dell refuses a value that a preset governs; going back to the preset sets it anyway."""
        entries = attribute_map(bios.vendor, self.site_map).values() if bios.vendor == "dell" else ()
        locked = {
            entry["attribute"]
            for entry in entries
            for key, free in entry["preset"].items()
            if values.get(key, free) != free
        }
        return {name: value for name, value in values.items() if name not in locked}

    def _refuse_if_blocked(self, bios: Bios, sending: Facts) -> None:
        others = sorted(set(bios.pending) - set(sending))
        if not bios.settings_uri:
            problem = "it names no place for pending BIOS settings"
        elif bios.jobs:
            problem = f"BIOS job {last_part(bios.jobs[0])} is waiting and blocks changes: reboot, or delete the job"
        elif bios.vendor == "dell" and others:
            problem = f"our job would also apply someone else's pending {', '.join(others)}: apply or discard those"
        else:
            return
        raise RedfishError(f"BMC {self.client.url}: nothing was staged, because {problem}")

    def _send(self, bios: Bios, sending: Facts) -> str:
        """Returns the name of the job that the BMC made, if any."""
        if self.preview:
            return ""
        body: Facts = {"Attributes": sending}
        if bios.vendor == "dell":
            body["@Redfish.SettingsApplyTime"] = {"ApplyTime": "OnReset"}
        location = self._patch(bios, body)
        after = read_bios(self.client, self.system_id)
        if dropped := [name for name, value in sending.items() if after.next_boot.get(name) != value]:
            raise RedfishError(f"BMC {self.client.url} accepted the change, but did not stage {', '.join(dropped)}")
        if bios.vendor == "dell" and not after.jobs:
            raise RedfishError(f"BMC {self.client.url} made no job, so the values would stay pending through a reboot")
        return last_part(location or "".join(after.jobs[:1]))

    def _patch(self, bios: Bios, body: Facts) -> str:
        etag = bios.etag
        for _attempt in range(ATTEMPTS):
            try:
                return self.client.request("PATCH", bios.settings_uri, body, etag).location
            except RedfishError as error:
                if error.status not in (412, 428):
                    raise
                status = error.status
            fresh = self.client.request("GET", bios.settings_uri).etag
            # An unchanged tag means firmware that rejects its own quoting.
            etag = fresh.removeprefix("W/").strip('"') if fresh == etag else fresh or "*"
        raise RedfishError(
            f"BMC {self.client.url} refused the change {ATTEMPTS} times with HTTP {status}: the pending settings keep "
            "changing, so something else may be editing them. Nothing was staged",
            status,
        )

    def _result(self, bios: Bios, targets: Facts, sending: Facts) -> Facts:
        changes = {
            name: {"before": bios.current[name], "after": value}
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
            "diff": [{"before_header": title, "after_header": title, "before": before, "after": after}] * bool(sending),
        }

    def _is_ours(self, bios: Bios) -> bool:
        return self._load(bios).get("job") in [last_part(job) for job in bios.jobs]

    def _load(self, bios: Bios) -> Facts:
        if not self.backup or not os.path.exists(self.backup):
            return {"format": 1, "serials": bios.serials, "attributes": {}}
        try:
            with open(self.backup, "rb") as file:
                saved: Facts = json.load(file)
            if saved["format"] != 1 or not isinstance(saved["attributes"], dict):
                raise ValueError("unknown format")
            if saved["serials"] != bios.serials:
                raise ValueError(f"it was saved for server {', '.join(saved['serials'])}")
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise RedfishError(
                f"the previous values in {self.backup} cannot be used ({error}): move the file"
            ) from None
        return saved

    def _store(self, saved: Facts) -> None:
        if self.backup and not self.preview:
            try:
                Machine().make_folder(os.path.dirname(os.path.abspath(self.backup)))
                Machine().write_bytes(self.backup, json.dumps(saved, indent=1).encode())
            except OSError as error:
                raise RedfishError(f"the previous values cannot be saved in {self.backup}: {error.strerror}") from None
