"""Which part was where, and when. A part is known by its serial numbers, under any slot or inventory name."""

from __future__ import annotations

import bisect
import functools
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from sys import intern

from ...module_utils.base.serials import is_serial
from ...module_utils.base.words import Word
from ..checks.nic import NICS
from ..records.kinds import COPY
from ..records.run import Evidence
from .history import History
from .identity import NO_SERIAL, Identity, identity_of, nics_of

SYSTEM, BOARD = "system", "board"
"""The slots of the server and of its board. A GPU's is its PCI address, and a NIC's the name of its RDMA device."""
TRANSCEIVER_OF = "{}/transceiver"


class PartKind(Word):
    SERVER = "server"
    BOARD = "board"
    GPU = "gpu"
    NIC = "nic"
    CPU = "cpu"
    DIMM = "dimm"
    DRIVE = "nvme"
    SUPPLY = "psu"
    TRANSCEIVER = "transceiver"


OF_THE_HOST = (PartKind.CPU, PartKind.DIMM, PartKind.DRIVE, PartKind.SUPPLY)
SMALL = (*OF_THE_HOST, PartKind.TRANSCEIVER)


@dataclass(frozen=True, slots=True)
class Part:
    kind: PartKind
    key: str
    serial: str | None = field(compare=False)
    """None for one that never gave any. It is then tied to its slot and inventory name."""


Slots = dict[str, Part]
Alias = tuple[str, str, str]
"""Simulated or not, the kind of serial, and its value."""


@dataclass(frozen=True)
class Contents:
    """What a node held at one reading."""

    reading: Evidence
    slots: Slots
    unread: set[str]
    """Slots that were empty or gave no serial. Each is taken to hold what it did before, or else what it did next."""


def _kind_in(slot: str) -> PartKind:
    return {SYSTEM: PartKind.SERVER, BOARD: PartKind.BOARD}.get(slot, PartKind.GPU)


def _aliases(identity: Identity) -> dict[str, list[Alias]]:
    by_slot = defaultdict(list)
    for key, value in identity["parts"].items():
        *_gpu, slot, name = key.split()
        if is_serial(value):
            by_slot[intern(slot)].append((identity["software"]["origin"], intern(f"{_kind_in(slot)} {name}"), value))
    return by_slot


def _nic_parts(identity: Identity) -> dict[str, tuple[str, Part]]:
    """Each with its device's name, by PCI address."""
    return {
        address: (name, Part(PartKind.NIC, f"{identity['software']['origin']} {guid}", guid))
        for address, (name, guid) in nics_of(identity).items()
        if is_serial(guid.replace(":", ""))
    }


@functools.lru_cache(maxsize=1024)  # Each reading and test of a node names the same ones.
def _small_part(origin: str, key: str, serial: str) -> tuple[str, Part]:
    kind, _space, slot = key.partition(" ")
    part = Part(PartKind(kind), f"{origin} {kind} {serial.lower()}", serial)
    return intern(TRANSCEIVER_OF.format(slot) if part.kind == PartKind.TRANSCEIVER else slot), part


def _small_parts(identity: Identity) -> Slots:
    serials = identity.get("small_parts", {}).items()
    return dict(
        _small_part(identity["software"]["origin"], key, serial)
        for key, serial in serials
        if key.partition(" ")[2] and serial != NO_SERIAL
    )


def _with_nics(history: History, piece: Evidence) -> Identity:
    """In format 1 only the fabric stage read the NICs."""
    if piece.kind != NICS:
        return history.identity_at(piece)
    read = identity_of({"host": {"nic_firmware": piece.data.get("nics", {})}})
    return {**history.identity_at(piece), "nics": read["nics"]}


def _identities(history: History) -> Iterator[Identity]:
    yield from map(history.identity_at, history.inventories)
    yield from (piece.data["identity"] for piece in history.evidence if piece.is_copy and "identity" in piece.data)


def _not_unique(histories: Mapping[str, History]) -> set[Alias]:
    """Serials that two GPUs of one node show, or two servers in one run."""
    found: set[Alias] = set()
    trays: dict[tuple[str, Alias], tuple[str, set[Alias]]] = {}
    for host, history in histories.items():
        for reading in history.inventories:
            slots = _aliases(history.identity_at(reading))
            of_gpus = Counter(alias for slot in slots.keys() - {SYSTEM, BOARD} for alias in slots[slot])
            found.update(alias for alias, count in of_gpus.items() if count > 1)
            for alias in (*slots.get(SYSTEM, ()), *slots.get(BOARD, ())):
                other, its_gpus = trays.setdefault((reading.run, alias), (host, set(of_gpus)))
                if other != host and its_gpus.isdisjoint(of_gpus):
                    found.add(alias)
    return found


class Parts:
    def __init__(self, histories: Mapping[str, History]) -> None:
        self.histories, self._not_unique = histories, _not_unique(histories)
        self._known: dict[Alias, Part] = {}
        self._at: dict[str, Slots] = {}
        seen = [
            it for history in histories.values() for found in _identities(history) for it in _aliases(found).items()
        ]
        # The fullest first: one reading may show only a GPU's serial, and another only its unique id.
        for slot, aliases in sorted(seen, key=lambda pair: -len(pair[1])):
            self._part(slot, aliases)
        self.timelines = {host: self._timeline(host) for host in histories}
        self._contents = {it.reading.path: it for timeline in self.timelines.values() for it in timeline}
        self._ambiguous = self._small_parts_seen_twice()
        self._small_timelines = {host: self._small_timeline(host) for host in histories}
        self._nic_timelines = {host: self._nic_timeline(host) for host in histories}
        self.hosts_of: dict[Part, frozenset[str]] = defaultdict(frozenset)
        for host, history in histories.items():
            alone = frozenset([host])  # One for all of its parts that never moved.
            copied = (self.at(host, piece) for piece in history.evidence if piece.is_copy)
            nics = (slots for _stamp, _server, slots in (*self._nic_timelines[host], *self._small_timelines[host]))
            held = (*(contents.slots for contents in self.timelines[host]), *copied, *nics)
            for part in dict.fromkeys(part for slots in held for part in slots.values()):
                self.hosts_of[part] = self.hosts_of[part] | alone if part in self.hosts_of else alone

    def _part(self, slot: str, aliases: list[Alias]) -> Part | None:
        if not (usable := [alias for alias in aliases if alias not in self._not_unique]):
            return None
        spelt_alike = [(origin, kind, serial.lower()) for origin, kind, serial in usable]
        known = next((self._known[alias] for alias in spelt_alike if alias in self._known), None)
        part = known or Part(_kind_in(slot), " ".join(usable[0]), usable[0][2])
        for alias in spelt_alike:
            self._known.setdefault(alias, part)
        return part

    def _read(self, identity: Identity) -> Slots:
        return {slot: part for slot, aliases in _aliases(identity).items() if (part := self._part(slot, aliases))}

    def _by_its_own_account(self, history: History, reading: Evidence, read: Slots) -> Slots:
        """What the server held when it last kept a copy, if it handed that over with this reading."""
        copies = (it for it in reversed(history.of_kind(COPY)) if it.run == reading.run and "identity" in it.data)
        slots = next((self._read(it.data["identity"]) for it in copies if not it.data.get("inherited")), {})
        return slots if read.get(SYSTEM) in (None, slots.get(SYSTEM)) else {}

    def _timeline(self, host: str) -> list[Contents]:
        history, timeline = self.histories[host], list[Contents]()
        for reading in history.inventories:
            read, present = self._read(history.identity_at(reading)), (SYSTEM, *reading.inventory.get("gpus", {}))
            before = timeline[-1].slots if timeline and _same_server(timeline[-1], reading, read) else {}
            before = before | self._by_its_own_account(history, reading, read)
            # Another model has other addresses, so an empty slot is remembered only while GPUs are missing.
            whole = len(present) >= len(before.keys() - {BOARD})
            kept = {
                slot: part
                for slot, part in before.items()
                if part not in read.values() and (slot in present or slot == BOARD or not whole)
            }
            origin = history.identity_at(reading)["software"]["origin"]
            nameless = {slot: Part(_kind_in(slot), f"{origin} {host} {slot}", None) for slot in present}
            slots = nameless | kept | read
            timeline.append(Contents(reading, slots, slots.keys() - read.keys()))
        for earlier, later in reversed(list(zip(timeline, timeline[1:]))):
            if _same_server(earlier, later.reading, later.slots):
                nameless_slots = [slot for slot, part in earlier.slots.items() if not part.serial]
                earlier.slots.update({slot: later.slots[slot] for slot in nameless_slots if slot in later.slots})
        return timeline

    def contents_at(self, host: str, piece: Evidence) -> Contents | None:
        reading, timeline = self.histories[host].inventory_at(piece), self.timelines[host]
        return self._contents[reading.path] if reading else next(iter(timeline), None)

    def at(self, host: str, piece: Evidence) -> Slots:
        """What the node held when the evidence was taken. A test may be collected after parts were changed."""
        if piece.path not in self._at:
            slots = contents.slots if (contents := self.contents_at(host, piece)) else {}
            slots = self._with_the_rest(host, piece.stamp, slots)
            self._at[piece.path] = self.updated(slots, piece.data["identity"]) if "identity" in piece.data else slots
        return self._at[piece.path]

    def updated(self, slots: Slots, identity: Identity) -> Slots:
        """With the parts that this identity shows."""
        read = self._read_small(identity) | self._read(identity) | dict(_nic_parts(identity).values())
        return slots | read if read.get(SYSTEM) in (None, slots.get(SYSTEM)) else read

    def now(self, host: str) -> Slots:
        """A simulated run under a real node's name takes none of its parts out."""
        timeline = self.timelines[host]
        latest = next((it for it in reversed(timeline) if not it.reading.inventory["simulated"]), None)
        slots = (latest or timeline[-1]).slots if timeline else {}
        return self._with_the_rest(host, None, slots)

    def _nic_timeline(self, host: str) -> list[tuple[int, Part, Slots]]:
        """The stamp, server and NICs of each reading. A NIC that has died is still in its slot."""
        history, timeline = self.histories[host], []
        known: dict[Part, dict[str, tuple[str, Part]]] = defaultdict(dict)
        copies = (piece for piece in history.of_kind(COPY) if "identity" in piece.data)
        for reading in sorted((*history.inventories, *history.of_kind(NICS), *copies), key=lambda piece: piece.stamp):
            if reading.damage or not (contents := self.contents_at(host, reading)):
                continue
            identity = _with_nics(history, reading)
            server = (reading.is_copy and self._read(identity).get(SYSTEM)) or contents.slots[SYSTEM]
            read = _nic_parts(identity)
            named = dict(read.values())
            silent = {at: (at if name in named else name, part) for at, (name, part) in known[server].items()}
            known[server] = {at: nic for at, nic in silent.items() if nic[1] not in named.values()} | read
            timeline.append((reading.stamp, server, dict(known[server].values())))
        return timeline

    def _small_parts_seen_twice(self) -> set[Part]:
        """In two slots of one server, or in two servers in one run. Such a serial is no identity."""
        places, found = dict[tuple[str, Part], Part](), set[Part]()
        for host, timeline in self.timelines.items():
            for contents in timeline:
                server, reading = contents.slots[SYSTEM], contents.reading
                read = _small_parts(self.histories[host].identity_at(reading))
                found.update(part for part, count in Counter(read.values()).items() if count > 1)
                found.update(part for part in read.values() if places.setdefault((reading.run, part), server) != server)
        return found

    def _read_small(self, identity: Identity) -> Slots:
        return {slot: part for slot, part in _small_parts(identity).items() if part not in self._ambiguous}

    def _small_timeline(self, host: str) -> list[tuple[int, Part, Slots]]:
        """As for NICs: a slot is taken to hold its last part until that, or another in its place, is seen."""
        history, timeline = self.histories[host], []
        known: dict[Part, Slots] = defaultdict(dict)
        copies = (piece for piece in history.of_kind(COPY) if "identity" in piece.data)
        for reading in sorted((*history.inventories, *copies), key=lambda piece: piece.stamp):
            if not (contents := self.contents_at(host, reading)):
                continue
            identity = history.identity_at(reading)
            server = (reading.is_copy and self._read(identity).get(SYSTEM)) or contents.slots[SYSTEM]
            read = self._read_small(identity)
            seen = set(read.values())
            silent = {slot: part for slot, part in known[server].items() if part not in seen and slot not in read}
            known[server] = silent | read
            contents.unread.update(() if reading.is_copy else silent)
            timeline.append((reading.stamp, server, known[server]))
        return timeline

    def _with_the_rest(self, host: str, up_to: int | None, slots: Slots) -> Slots:
        def latest(timeline: list[tuple[int, Part, Slots]]) -> Slots:
            count = bisect.bisect(timeline, up_to, key=lambda it: it[0]) if up_to else len(timeline)
            earlier = (timeline[at] for at in reversed(range(count)))
            return next((parts for _stamp, server, parts in earlier if server == slots.get(SYSTEM)), {})

        small = {slot: part for slot, part in latest(self._small_timelines[host]).items() if slot not in slots}
        return slots | latest(self._nic_timelines[host]) | small

    def next_in(self, host: str, piece: Evidence, slot: str) -> Part | None:
        """The first part that this slot was seen to hold afterwards."""
        later = (it for it in self.timelines[host] if it.reading.stamp > piece.stamp and slot not in it.unread)
        return next((contents.slots.get(slot) for contents in later), None)

    def has_moved(self, part: Part, server: Part | None, run: str) -> bool:
        """Whether, by that run, a part that left this server was known to be in another."""
        timelines = {host: [it for it in self.timelines[host] if it.reading.run <= run] for host in self.hosts_of[part]}
        holding = [
            (it, it is timeline[-1])
            for host, timeline in timelines.items()
            for it in timeline
            if part in self.at(host, it.reading).values()
        ]
        left = max((it.reading.run for it, _latest in holding if it.slots[SYSTEM] == server), default="")
        return any(latest and it.slots[SYSTEM] != server and it.reading.run > left for it, latest in holding)

    def related_hosts(self) -> dict[str, set[str]]:
        """For each host that has any, the others that ever held one of its parts."""
        related: dict[str, set[str]] = defaultdict(set)
        for hosts in (hosts for hosts in self.hosts_of.values() if len(hosts) > 1):
            for host in hosts:
                related[host] |= hosts - {host}
        return related


def _same_server(before: Contents, reading: Evidence, read: Slots) -> bool:
    server = before.slots[SYSTEM]
    same_origin = before.reading.inventory["simulated"] == reading.inventory["simulated"]
    return same_origin and (not server.serial or read.get(SYSTEM, server) == server)
