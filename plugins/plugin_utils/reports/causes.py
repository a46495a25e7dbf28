"""Groups what did not pass by cause, worst and widest first."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from ..config.waivers_and_repairs import ACCESS, Waiver
from ..model.checks import FAIL, NOT_RUN, PASS, UNKNOWN, WORST_FIRST, Status
from ..verdict.results import CheckEntry
from .document import NodeEntry, VerdictDocument, checks_by_host


def waiver_text(waiver: Waiver) -> str:
    return f"{waiver['reason']} ({waiver['owner']}, until {waiver['expires']})"


@dataclass
class Cause:
    status: Status
    check_ids: list[str]
    entries: list[tuple[str, CheckEntry]] = field(default_factory=list)
    """Each host with one of its check results."""

    @property
    def hosts(self) -> list[str]:
        return list(dict.fromkeys(host for host, _entry in self.entries))

    @property
    def remedies(self) -> list[str]:
        entries = (entry for _host, entry in self.entries if entry["remedy"] and "waiver" not in entry)
        remedies = dict.fromkeys(entry["remedy"] for entry in entries)
        return [it for it in remedies if not any(other.startswith(f"{it} ") for other in remedies)]

    @property
    def waivers(self) -> list[str]:
        waivers = (entry["waiver"] for _host, entry in self.entries if "waiver" in entry)
        return list(dict.fromkeys(map(waiver_text, waivers)))

    @property
    def where_to_look(self) -> list[str]:
        """The command and the raw text behind an unknown, on the first node that has them."""
        for _host, entry in self.entries:
            if "raw" in entry:
                return [
                    *([f"Command: {entry['command']}"] if "command" in entry else []),
                    f"Raw output: {entry['raw']}",
                ]
        return []

    def observations(self, nodes: Mapping[str, NodeEntry]) -> dict[str, list[str]]:
        """Hosts by what was seen on them: the most common first, and a line for each part before any gets a second."""
        turns: dict[str, int] = {}
        lines_of_part = Counter[tuple[str, str]]()
        seen: dict[str, dict[str, str | None]] = {}
        for host, entry in self.entries:
            subject = entry["subject"] if entry["subject"] not in entry["observed"] or ":" in entry["subject"] else ""
            text = f"{gpu_label(nodes.get(host), subject)}: " if subject else ""
            text += entry["observed"] + (f" (on {entry['recorded_at']})" if entry.get("earlier") else "")
            if entry["expected"] and len(self.check_ids) == 1:
                text += f"; expected {entry['expected']}"
            seen.setdefault(text, {})[host] = entry.get("finding") if entry["status"] == FAIL else None
            turns.setdefault(text, lines_of_part[host, entry["subject"]])
            lines_of_part[host, entry["subject"]] += 1
        in_order = sorted(seen, key=lambda text: (turns[text], -len(seen[text])))
        return {text + _finding_id(list(seen[text].values())): list(seen[text]) for text in in_order}


def _finding_id(ids: list[str | None]) -> str:
    return f" [{ids[0]}]" if len(ids) == 1 and ids[0] else ""


def worst_first(entries: list[CheckEntry]) -> list[CheckEntry]:
    return sorted(entries, key=lambda entry: WORST_FIRST.index(entry["status"]))


def causes(document: VerdictDocument) -> list[Cause]:
    """Checks that lack a result for one and the same reason make one cause."""
    found: dict[tuple[str, str], Cause] = {}
    for host, entries in checks_by_host(document):
        for entry in entries:
            if entry["status"] == PASS:
                continue
            by_reason = entry["status"] == NOT_RUN or (entry["status"] == UNKNOWN and entry["id"] != ACCESS)
            key = (entry["status"], entry["observed"] if by_reason else entry["id"])
            cause = found.setdefault(key, Cause(entry["status"], []))
            if entry["id"] not in cause.check_ids:
                cause.check_ids.append(entry["id"])
            cause.entries.append((host, entry))
    return sorted(found.values(), key=lambda cause: (WORST_FIRST.index(cause.status), -len(cause.hosts)))


def gpu_label(node: NodeEntry | None, address: str) -> str:
    """The address with what a technician needs to find the module."""
    if not node or not (gpu := node["gpus"].get(address)):
        return address
    details = [f"OAM {gpu['oam_id']}"] if gpu["oam_id"] is not None else []
    details += [f"serial {gpu['serial']}"] if gpu["serial"] else []
    return f"{address} ({', '.join(details)})" if details else address
