"""Holds the parts of one kind to the rows for that kind. Every row must hold, and every part needs a row."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ...model.checks import FAIL, UNKNOWN, Finding, Reason
from .found import Found
from .rows import CPU, DIMM, EACH, GPU, NIC, NVME, PSU, SERVER, TOTAL, Row, describe, model_key, serial_key

DELIVERY = ""
"""In place of a host, for a finding that belongs to no one server."""
MOST_IN_A_SERVER = {CPU: 2, DIMM: 32, GPU: 8, NIC: 12, NVME: 16, PSU: 8}
MISSING = "Have the vendor deliver or fit it. If it is fitted, see why the node does not show it."
DIFFERENT = "Have the vendor exchange it. If it was agreed on, or the list spells it otherwise, correct the list."
EXTRA = "Ask the vendor about it. If it belongs to the delivery, add it to the list."
TWICE = "Compare the labels. If the part was moved, run again on both nodes. Otherwise report it to the vendor."
UNREAD = "Compare its label with the list and waive this, or have the vendor program the part."


@dataclass(frozen=True)
class Scope:
    """A host, a group or the whole delivery."""

    name: str
    hosts: tuple[str, ...]
    """Also those whose parts are not known."""
    is_host: bool = False


class Shortfall(NamedTuple):
    scope: Scope
    number: int
    observed: str
    expected: str
    serial: str = ""


def _named(part: Found) -> str:
    return f"{part.model or 'of unknown model'}, {f'serial {part.serial}' if part.serial else 'with no serial'}"


def _alone(host: str) -> Scope:
    return Scope(host, (host,), is_host=True)


class Tally:
    def __init__(self, kind: str, parts: Mapping[str, Sequence[Found]]) -> None:
        """`parts` lacks the hosts where this kind could not be read."""
        self.kind, self.parts = kind, parts
        self.host_of = {part: host for host, own in parts.items() for part in own}
        self.by_serial: dict[str, list[Found]] = defaultdict(list)
        for part in self.host_of:
            for key in dict.fromkeys(map(serial_key, part.serials)):
                self.by_serial[key].append(part)
        self.findings: list[tuple[str, Finding]] = []
        self.shortfalls: list[Shortfall] = []
        self.covered: set[Found] = set()
        self.of_ordered_model: set[Found] = set()
        self.only_models: dict[str, list[Row]] = defaultdict(list)
        """By host, the rows that give nothing but a model."""

    def judge(self, rows: Mapping[Scope, list[Row]]) -> list[tuple[str, Finding]]:
        for scope, own in rows.items():
            listed = self._serials(scope, [row for row in own if row["serial"]])
            self._quantities(scope, [row for row in own if not row["serial"] and row["quantity"] is not None], listed)
            self._models(scope, [row for row in own if not row["serial"] and row["quantity"] is None])
        judged = [part for host in dict.fromkeys(it for scope in rows for it in scope.hosts) for part in self._in(host)]
        self._settle([part for part in judged if not part.incidental and not self._is_ordered(part)])
        self.findings += self._seen_twice(judged)
        return self.findings

    def _in(self, *hosts: str) -> list[Found]:
        return [part for host in hosts for part in self.parts.get(host, ())]

    def _is_ordered(self, part: Found) -> bool:
        return part in (self.of_ordered_model if self.only_models.get(self.host_of[part]) else self.covered)

    def _cover(self, part: Found, row: Row) -> None:
        self.covered.add(part)
        if row["model"]:
            self.of_ordered_model.add(part)

    def _differs(self, part: Found, expected: str, unread: bool) -> None:
        status, word, remedy = (UNKNOWN, "cannot be compared", UNREAD) if unread else (FAIL, "different", DIFFERENT)
        observed = f"{word}: the {self.kind} is {_named(part)}"
        self.findings.append((self.host_of[part], Finding(status, observed, expected, part.slot, remedy)))

    def _serials(self, scope: Scope, rows: list[Row]) -> set[Found]:
        """Returns the parts whose rows count them as one."""
        members, counted = set(scope.hosts), set[Found]()
        for row in rows:
            anywhere = self.by_serial.get(serial_key(row["serial"]), [])
            if not (here := [part for part in anywhere if self.host_of[part] in members]):
                place = f"is in {self.host_of[anywhere[0]]}, not" if anywhere else "is not"
                observed = f"the {self.kind} with the serial {row['serial']} {place} in {scope.name}"
                self.shortfalls.append(Shortfall(scope, 1, observed, describe([row]), row["serial"]))
            for part in here:
                self._cover(part, row)
                if row["model"] and not part.is_a(row["model"]):
                    self._differs(part, describe([row]), unread=not part.model)
            counted.update(here if row["quantity"] else ())
        return counted

    def _quantities(self, scope: Scope, rows: list[Row], listed: set[Found]) -> None:
        """Rows of one model add up. Each part counts for one model: the longest that fits it."""
        by_model: dict[str, list[Row]] = defaultdict(list)
        for row in sorted(rows, key=lambda row: -len(model_key(row["model"]))):
            by_model[model_key(row["model"])].append(row)
        left = self._in(*scope.hosts)
        for alike in by_model.values():
            # A list with a row for each part counts none twice. Any other quantity includes the serials below it.
            apart, model = listed if all(row["quantity"] == 1 for row in alike) else set(), alike[0]["model"]
            fits = {it for it in left if it not in apart and (it.is_a(model) if model else not it.incidental)}
            mine, left = [it for it in left if it in fits], [it for it in left if it not in fits]
            for part in mine:
                self._cover(part, alike[0])
            for per in dict.fromkeys(row["per"] for row in alike):
                self._count(scope, [row for row in alike if row["per"] == per], mine)

    def _count(self, scope: Scope, rows: list[Row], parts: list[Found]) -> None:
        wanted, per = sum(row["quantity"] or 0 for row in rows), rows[0]["per"]
        by_host: dict[str, list[Found]] = {host: [] for host in scope.hosts if host in self.parts}
        for part in parts:
            by_host[self.host_of[part]].append(part)
        fits_a_server = self.kind != SERVER and wanted <= max(
            MOST_IN_A_SERVER[self.kind], *map(len, by_host.values()), 0
        )
        if scope.is_host:
            self._compare(scope, parts, wanted, describe(rows, str(wanted)))
        elif per == TOTAL or not (per or fits_a_server):
            fewest = min(by_host, key=lambda host: len(by_host[host]), default="")
            uneven = len({len(own) for own in by_host.values()}) > 1 and f"; {fewest} has {len(by_host[fewest])}"
            self._compare(scope, parts, wanted, describe(rows, f"a total of {wanted}"), uneven or "")
        elif not per and len(parts) == wanted > max(map(len, by_host.values()), default=0):
            observed = f"{scope.name} has {wanted} in all, and the list does not say whether it means that"
            remedy = f"Write the quantity as `{wanted} {TOTAL}`, or as `{wanted} {EACH}` if each server is to have it."
            finding = Finding(UNKNOWN, observed, describe(rows, str(wanted)), self.kind, remedy)
            self.findings += [(host, finding) for host in by_host]
        else:
            for host, own in by_host.items():
                self._compare(_alone(host), own, wanted, describe(rows, f"in each server, {wanted}"))

    def _compare(self, scope: Scope, parts: list[Found], wanted: int, expected: str, more: str = "") -> None:
        observed = f"found {len(parts)} of {wanted} {self.kind}{'' if scope.is_host else f' in {scope.name}'}{more}"
        if len(parts) < wanted:
            self.shortfalls.append(Shortfall(scope, wanted - len(parts), observed, expected))
        elif sum(not part.incidental for part in parts) > wanted:
            self._add(scope, Finding(FAIL, f"extra: {observed}", expected, self.kind, EXTRA))

    def _models(self, scope: Scope, rows: list[Row]) -> None:
        for row, host in ((row, host) for row in rows for host in scope.hosts if host in self.parts):
            self.only_models[host].append(row)
            fitting = [part for part in self.parts[host] if part.is_a(row["model"])]
            self.of_ordered_model.update(fitting)
            if not fitting:
                self.shortfalls.append(Shortfall(_alone(host), 1, f"no such {self.kind}", describe([row])))

    def _add(self, scope: Scope, finding: Finding) -> None:
        self.findings.append((scope.name if scope.is_host else DELIVERY, finding))

    def _settle(self, strays: list[Found]) -> None:
        """A part with no row stands in for one that is lacking, if any is. What is left over is missing or extra."""
        left, by_scope = dict.fromkeys(strays), defaultdict(list)
        for shortfall in sorted(self.shortfalls, key=lambda it: len(it.scope.hosts)):
            by_scope[shortfall.scope.name, shortfall.scope.is_host].append(shortfall)
        for shortfalls in by_scope.values():
            scope = shortfalls[0].scope
            parts, is_known = self._in(*scope.hosts), all(host in self.parts for host in scope.hosts)
            if not is_known:  # It may be in a node that was not read, and that node keeps the verdict open.
                continue
            candidates, nameless = deque(it for it in parts if it in left), not all(it.serials for it in parts)
            for shortfall in shortfalls:
                taken = [candidates.popleft() for _ in range(min(shortfall.number, len(candidates)))]
                for part in taken:
                    del left[part]
                    self._differs(
                        part, shortfall.expected, unread=not (part.serials if shortfall.serial else part.model)
                    )
                if len(taken) < shortfall.number:
                    self._add(scope, self._missing(shortfall, nameless))
        for part in left:
            self._extra(part)

    def _missing(self, shortfall: Shortfall, nameless: bool) -> Finding:
        subject = shortfall.serial or self.kind
        if shortfall.serial and nameless and serial_key(shortfall.serial) not in self.by_serial:
            observed = f"{shortfall.observed}, unless it is one that gives no serial"
            return Finding(UNKNOWN, observed, shortfall.expected, subject, UNREAD)
        observed = f"missing: {shortfall.observed}"
        return Finding(FAIL, observed, shortfall.expected, subject, MISSING, code=Reason.PART_MISSING)

    def _extra(self, part: Found) -> None:
        host = self.host_of[part]
        if rows := self.only_models.get(host):
            self._differs(part, " or ".join(describe([row]) for row in rows[:4]), unread=not part.model)
        else:
            observed = f"extra: the {self.kind} is {_named(part)}"
            self.findings.append((host, Finding(FAIL, observed, "a row for it", part.slot, EXTRA)))

    def _seen_twice(self, parts: list[Found]) -> Iterator[tuple[str, Finding]]:
        """Makers number their parts apart, so only two of one model are the same."""
        for part in (part for part in parts if part.serials):
            same = (it for it in self.by_serial[serial_key(part.serial)] if it is not part and it.model == part.model)
            if twin := next(same, None):
                observed = f"seen twice: the {self.kind} {part.serial} is also at {twin.slot} of {self.host_of[twin]}"
                yield self.host_of[part], Finding(FAIL, observed, "each serial once", part.slot, TWICE)
