"""Groups what did not pass by cause, worst and widest first."""

from __future__ import annotations

from dataclasses import dataclass, field

from ...module_utils.base.machine import Facts
from ..model.checks import NOT_RUN, PASS, UNKNOWN, WORST_FIRST

CLUSTER = "(cluster)"


def waiver_text(waiver: Facts) -> str:
    return f"{waiver['reason']} ({waiver['owner']}, until {waiver['expires']})"


@dataclass
class Cause:
    status: str
    check_ids: list[str]
    entries: list[tuple[str, Facts]] = field(default_factory=list)
    """Each host with one of its check results."""

    @property
    def hosts(self) -> list[str]:
        return list(dict.fromkeys(host for host, _entry in self.entries))

    @property
    def remedies(self) -> list[str]:
        entries = (entry for _host, entry in self.entries if entry["remedy"] and "waiver" not in entry)
        return list(dict.fromkeys(entry["remedy"] for entry in entries))

    @property
    def excuses(self) -> list[str]:
        waivers = (entry["waiver"] for _host, entry in self.entries if "waiver" in entry)
        return list(dict.fromkeys(map(waiver_text, waivers)))

    @property
    def where_to_look(self) -> list[str]:
        """The command and the raw text behind an unknown, on the first node that has them."""
        entry: Facts = next((entry for _host, entry in self.entries if "raw" in entry), {})
        return [
            f"{title}: {entry[key]}" for key, title in (("command", "Command"), ("raw", "Raw output")) if key in entry
        ]

    def sightings(self, nodes: Facts) -> dict[str, list[str]]:
        """Hosts by what was seen on them, the most common first."""
        seen: dict[str, dict[str, None]] = {}
        for host, entry in self.entries:
            subject = entry["subject"] if entry["subject"] not in entry["observed"] or ":" in entry["subject"] else ""
            text = f"{gpu_label(nodes.get(host, {}), subject)}: " if subject else ""
            text += entry["observed"] + (f" (on {entry['recorded_at']})" if entry.get("earlier") else "")
            if entry["expected"] and len(self.check_ids) == 1:
                text += f"; expected {entry['expected']}"
            seen.setdefault(text, {})[host] = None
        return {text: list(seen[text]) for text in sorted(seen, key=lambda text: -len(seen[text]))}


def worst_first(entries: list[Facts]) -> list[Facts]:
    return sorted(entries, key=lambda entry: WORST_FIRST.index(entry["status"]))


def causes(document: Facts) -> list[Cause]:
    """Checks that lack a result for one and the same reason make one cause."""
    found: dict[tuple[str, str], Cause] = {}
    owners = [*document["nodes"].items(), (CLUSTER, document["cluster"])]
    for host, owner in owners:
        for entry in owner["checks"]:
            if entry["status"] == PASS:
                continue
            by_reason = entry["status"] == NOT_RUN or (entry["status"] == UNKNOWN and entry["id"] != "node.access")
            key = (entry["status"], entry["observed"] if by_reason else entry["id"])
            cause = found.setdefault(key, Cause(entry["status"], []))
            if entry["id"] not in cause.check_ids:
                cause.check_ids.append(entry["id"])
            cause.entries.append((host, entry))
    return sorted(found.values(), key=lambda cause: (WORST_FIRST.index(cause.status), -len(cause.hosts)))


def gpu_label(node: Facts, address: str) -> str:
    """The address with what a technician needs to find the module."""
    gpu = node.get("gpus", {}).get(address) or {}
    details = [f"OAM {gpu['oam_id']}"] if gpu.get("oam_id") is not None else []
    details += [f"serial {gpu['serial']}"] if gpu.get("serial") else []
    return f"{address} ({', '.join(details)})" if details else address
