"""Reads the previews of the remedies that were taken after a reboot, when nothing should be left to do."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any


def shortfalls(results: Iterable[Mapping[str, Any]]) -> list[str]:
    found = []
    for result in results:
        named = [f"{entry['argument']} is {entry['state']}" for entry in result.get("running", {}).get("unmet", [])]
        named += [f"the OS setting {topic} did not last" for topic in result.get("changed_topics", [])]
        named += [
            f"BIOS {name} is {pair['before']}, not {pair['after']}" for name, pair in result.get("pending", {}).items()
        ]
        if not named and (result.get("changed") or result.get("reboot_required")):
            named = [f"it runs with {result['running']['line']}" if "running" in result else "a BIOS job is unfinished"]
        found += named
    return found
