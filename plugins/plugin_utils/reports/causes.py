"""Groups what did not pass by cause, worst and widest first."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from ..config.waivers_and_repairs import ACCESS
from ..model.checks import ACCEPTABLE, FAIL, NOT_RUN, PASS, UNKNOWN, WORST_FIRST, Reason, Status
from ..model.text import counted, host_list
from ..verdict.results import CheckEntry
from .document import VerdictDocument, checks_by_host
from .labels import excuse, how_to_narrow, suspicion, what_was_seen

MOST_SUSPECTS_OF_A_KIND = 8


@dataclass
class Cause:
    status: Status
    check_ids: list[str]
    entries: list[tuple[str, CheckEntry]] = field(default_factory=list)
    """Each host with one of its check results."""
    blocked: dict[str, dict[str, None]] = field(default_factory=dict)
    """By host, the checks that have no result because of this."""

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
        """Each with its nodes, unless it is for all."""
        hosts: dict[str, dict[str, None]] = defaultdict(dict)
        for host, entry in self.entries:
            hosts[excuse(entry)][host] = None
        return [text if len(hosts) == 1 else f"{host_list(its)}: {text}" for text, its in hosts.items() if text]

    @property
    def consequences(self) -> list[str]:
        hosts = defaultdict(list)
        for host, ids in self.blocked.items():
            hosts[f"{counted(len(ids), 'check')} ({host_list(ids, 6)})"].append(host)
        return [f"Blocks {checks} on {host_list(names)}" for checks, names in hosts.items()]

    @property
    def suspects(self) -> list[str]:
        """Those of the first findings that have several, then how to narrow them down."""
        unsure = [(host, it) for host, it in self.entries if "suspects" in it and it["status"] in (FAIL, UNKNOWN)]
        lists = list(dict.fromkeys(f"{host}: {suspicion(it, MOST_SUSPECTS_OF_A_KIND)}" for host, it in unsure))
        more = [f"{len(lists) - 2} more lists of suspects are in results.csv."] if lists[2:] else []
        return [*lists[:2], *more, *dict.fromkeys(how_to_narrow(it) for _host, it in unsure)]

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

    def observations(self) -> dict[str, list[str]]:
        """Hosts by what was seen on them: the most common first, and a line for each part before any gets a second."""
        turns: dict[str, int] = {}
        lines_of_part = Counter[tuple[str, str]]()
        seen: dict[str, dict[str, str | None]] = {}
        for host, entry in self.entries:
            text = what_was_seen(entry)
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


def _key(entry: CheckEntry) -> tuple[str, str]:
    """Checks that lack a result for one and the same reason make one cause."""
    by_reason = entry["status"] == NOT_RUN or (entry["status"] == UNKNOWN and entry["id"] != ACCESS)
    return entry["status"], entry["observed"] if by_reason else entry["id"]


def causes(document: VerdictDocument) -> list[Cause]:
    return causes_among(checks_by_host(document))


def causes_among(by_host: list[tuple[str, list[CheckEntry]]]) -> list[Cause]:
    """A blocked check is folded under the worst of its blockers. It is a cause only if none of them is listed."""
    found: dict[tuple[str, str], Cause] = {}
    for host, entries in by_host:
        # The cluster's row for nodes that it left out only repeats their own results.
        notable = [it for it in entries if it["status"] != PASS and it.get("code") != Reason.NODES_LEFT_OUT]
        roots = [it for it in worst_first(notable) if it["status"] not in ACCEPTABLE and "blocked_by" not in it]
        for entry in notable:
            blockers = entry.get("blocked_by", ()) if "waiver" not in entry else ()
            root = next((it for it in roots if it["id"] in blockers), entry) if blockers else entry
            cause = found.setdefault(_key(root), Cause(root["status"], []))
            if root is not entry:
                cause.blocked.setdefault(host, {})[entry["id"]] = None
                continue
            if entry["id"] not in cause.check_ids:
                cause.check_ids.append(entry["id"])
            cause.entries.append((host, entry))
    return sorted(found.values(), key=lambda cause: (WORST_FIRST.index(cause.status), -len(cause.hosts)))
