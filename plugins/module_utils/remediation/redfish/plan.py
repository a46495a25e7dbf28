"""Turns wanted settings into the attribute values that this BIOS takes."""

from __future__ import annotations

import contextlib
import difflib
import functools
from collections.abc import Iterable

from .bios import Bios, describe, is_secret, last_part
from .client import Client
from .errors import RedfishError
from .resource import Attributes, RegistryEntry, Value, link
from .vendors import SiteMap, accepted_words, applies, attribute_map, find_attribute, word


def _nearest(name: str, names: Iterable[str]) -> str:
    return "".join(f" Did you mean {match}?" for match in difflib.get_close_matches(name[:100], list(names), n=1))


def _as_text(name: str, now: Value, value: Value, known: RegistryEntry) -> Value:
    # Supermicro's attributes hold the display names, where the others' hold the value names.
    choices = known.get("Value") or []
    for names in ([it.get("ValueName") for it in choices], [it.get("ValueDisplayName") for it in choices]):
        allowed = {word(choice): choice for choice in names}
        if word(now) in allowed:
            if word(value) not in allowed:
                raise LookupError(f"{name} cannot be {value}, only {', '.join(map(str, allowed.values()))}")
            return allowed[word(value)]
    return word(value).capitalize() if isinstance(value, bool) else str(value)


class Plan:
    def __init__(self, client: Client, bios: Bios, site_map: SiteMap) -> None:
        self.client, self.bios = client, bios
        self.entries = attribute_map(bios.vendor, site_map)
        self.described = describe(bios, site_map)
        self.targets: Attributes = {}
        """The value that each attribute concerned must have after the next boot."""
        self.unsupported: dict[str, str] = {}

    @functools.cached_property
    def _registry(self) -> dict[str, RegistryEntry]:
        """Empty where the BMC offers none; it then judges the values itself."""
        # Dell's BIOS names version 1_0_3 of a file that is listed as 1_0_0.
        stem = str(self.bios.resource.get("AttributeRegistry")).partition(".")[0].lower()
        with contextlib.suppress(RedfishError, LookupError, TypeError, AttributeError):
            for member in self.client.members(link(self.bios.root, "Registries") or "/redfish/v1/Registries"):
                if last_part(link(member)).partition(".")[0].lower() == stem:
                    registry = self.client.get(self.client.get(link(member))["Location"][0]["Uri"])
                    return {item["AttributeName"]: item for item in registry["RegistryEntries"]["Attributes"]}
        return {}

    def _as_taken(self, name: str, value: Value, unlocked: bool = False) -> Value:
        """The value in this attribute's own type and spelling. Raises LookupError."""
        now = self.bios.next_boot[name]
        if word(now) == word(value):
            return now
        known = self._registry.get(name, {})
        if known.get("ReadOnly") and not unlocked:
            raise LookupError(f"{name} is read-only, perhaps because of a preset")
        if isinstance(now, bool):
            if word(value) not in ("enabled", "true", "disabled", "false"):
                raise LookupError(f"{name} takes true or false, not {value}")
            return word(value) in ("enabled", "true")
        if isinstance(now, int):
            if not word(value).isdecimal():
                raise LookupError(f"{name} takes a whole number, not {value}")
            return int(word(value))
        return _as_text(name, now, value, known)

    def want_setting(self, name: str, value: object) -> None:
        setting = word(name)
        if setting not in self.described:
            raise RedfishError(f"unknown BIOS setting '{name}'.{_nearest(setting, self.described)}")
        words, found = accepted_words(setting, value), self.described[setting]
        if not words or not applies(setting, found, self.bios.intel):
            return
        if "unreadable" in found:
            self.unsupported[setting] = found["unreadable"]
            return
        entry, attribute = self.entries[setting], found["attribute"]
        preset = {key: custom for key, custom in entry.preset.items() if key in self.bios.current}
        staged = [self.bios.next_boot[attribute]] if found["next_boot"] in words else []
        for candidate in staged or [entry.spelling(ours) for ours in words]:
            try:
                self.targets[attribute] = self._as_taken(attribute, candidate, unlocked=bool(preset))
            except LookupError as error:
                self.unsupported.setdefault(setting, str(error))
                continue
            self.unsupported.pop(setting, None)
            if self.targets[attribute] != self.bios.current[attribute]:
                self.targets |= preset
            return

    def want_attribute(self, name: str, value: object, together_with: Iterable[str]) -> None:
        presets = {key for entry in self.entries.values() for key in entry.preset}
        try:
            attribute = find_attribute(name, self.bios.current)
        except LookupError as error:
            raise RedfishError(f"BMC {self.client.url}: {error}.{_nearest(name, self.bios.current)}") from None
        if is_secret(attribute) or not isinstance(value, (str, int, bool)):
            raise RedfishError(f"{attribute} is not set here: it must be no secret, and have one plain value")
        try:
            self.targets[attribute] = self._as_taken(attribute, value, bool(presets & {*together_with, *self.targets}))
        except LookupError as error:
            raise RedfishError(f"BMC {self.client.url}: {error}") from None
