"""`.quiet-days.json`: the sealed runs in service that told nothing new of a node, and need not be judged again.

It is a cache. It holds only for the seals, the criteria and the release that it was made under.
"""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TypedDict

from ..config.settings import NodeSettings
from ..config.version import collection_version
from .files import digest, write_whole
from .run import Run

FILE = ".quiet-days.json"
Span = tuple[str, str]
"""The ids of two runs that are judged. All between them are quiet."""


class _Known(TypedDict):
    spans: dict[str, list[Span]]
    criteria: dict[str, str]
    of_all_hosts: list[str]
    """The runs that were quiet for every host in them."""


def _criteria(settings: Mapping[str, NodeSettings], hosts: Iterable[str]) -> dict[str, str]:
    digests: dict[int, str] = {}
    found = {}
    for host in (host for host in hosts if host in settings):
        profile = settings[host].profile
        if id(profile) not in digests:
            digests[id(profile)] = digest(json.dumps(profile.data, sort_keys=True).encode())[:16]
        found[host] = " ".join([digests[id(profile)], *sorted({*profile.stages, *settings[host]["stages"]})])
    return found


def _joined(spans: Iterable[Span]) -> list[Span]:
    joined: list[Span] = []
    for after, before in sorted(map(tuple, spans)):
        if joined and after < joined[-1][1]:
            joined[-1] = joined[-1][0], max(before, joined[-1][1])
        else:
            joined.append((after, before))
    return joined


class QuietDays:
    def __init__(self, folder: Path, seals: Mapping[str, str | None]) -> None:
        """`seals` has each run's id, with the digest that SEALS lists for it."""
        self._path, self._seals = folder / FILE, seals
        self._known: _Known
        self.of_all_hosts: set[str]
        self.forget()
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
            stored = json.loads(self._path.read_bytes())
            if stored["key"] == self._key(stored["known"]):
                self._known = stored["known"]
                self.of_all_hosts = set(self._known["of_all_hosts"])

    def _key(self, known: _Known) -> str:
        until = max((spans[-1][1] for spans in known["spans"].values()), default="")
        seals = sorted(it for it in self._seals.items() if it[0] <= until)
        return digest(json.dumps([collection_version(), seals, known], sort_keys=True).encode())

    def forget(self) -> None:
        self._known, self.of_all_hosts = _Known(spans={}, criteria={}, of_all_hosts=[]), set()

    @property
    def has_any(self) -> bool:
        return bool(self._known["spans"])

    def covers(self, run_id: str, host: str) -> bool:
        return any(after < run_id < before for after, before in self._known["spans"].get(host, ()))

    def hold_to(self, settings: Mapping[str, NodeSettings]) -> None:
        """Forgets each of these hosts that is now judged by other criteria."""
        for host, criteria in _criteria(settings, self._known["spans"]).items():
            if criteria != self._known["criteria"].get(host):
                del self._known["spans"][host]
                self.of_all_hosts = set()

    def verify(self, runs: list[Run]) -> None:
        """Forgets all, unless every file that would be passed over matches its seal."""
        spans = _joined(span for spans in self._known["spans"].values() for span in spans)
        if not all(run.is_intact() for run in runs if any(after < run.id < before for after, before in spans)):
            self.forget()

    def add(self, found: Mapping[str, list[Span]], settings: Mapping[str, NodeSettings], judged: list[Run]) -> None:
        """Needs the exclusive lock."""
        spans = self._known["spans"]
        spans.update({host: _joined([*spans.get(host, []), *more]) for host, more in found.items() if more})
        self.of_all_hosts.update(it.id for it in judged if it.hosts and all(self.covers(it.id, h) for h in it.hosts))
        self._known = {
            "spans": spans,
            "criteria": _criteria(settings, spans),
            "of_all_hosts": sorted(self.of_all_hosts),
        }
        if spans or self._path.exists():
            content = json.dumps({"key": self._key(self._known), "known": self._known})
            write_whole(self._path, content.encode(), durable=False)
