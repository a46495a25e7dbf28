"""Reads the previews of the remedies that were taken after a reboot, when nothing should be left to do."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypedDict

from ...module_utils.remediation.boot.arguments import RunningLine
from ...module_utils.remediation.redfish.staging import Pending


class Preview(TypedDict, total=False):
    """What kernel_cmdline, os_settings or redfish_bios returned in check mode."""

    changed: bool
    reboot_required: bool
    running: RunningLine
    changed_topics: list[str]
    pending: dict[str, Pending]


def shortfalls(results: Iterable[Preview]) -> list[str]:
    found = []
    for result in results:
        unmet = result["running"]["unmet"] if "running" in result else []
        named = [f"{entry['argument']} is {entry['state']}" for entry in unmet]
        named += [f"the OS setting {topic} did not last" for topic in result.get("changed_topics", [])]
        named += [
            f"BIOS {name} is {pair['before']}, not {pair['after']}" for name, pair in result.get("pending", {}).items()
        ]
        if not named and (result.get("changed") or result.get("reboot_required")):
            named = [f"it runs with {result['running']['line']}" if "running" in result else "a BIOS job is unfinished"]
        found += named
    return found
