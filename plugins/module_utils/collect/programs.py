"""Looks for the programs that later stages will need, so that one that is missing is known before the burn-in."""

from __future__ import annotations

import contextlib
import hashlib
import re
from collections.abc import Mapping, Sequence

from ..base.machine import Machine, Unreadable


def _first(machine: Machine, places: Sequence[str]) -> str | None:
    paths = (path for place in places for path in (machine.glob(place) if set(place) & set("*[") else [place]))
    return next(filter(None, map(machine.which, paths)), None)


def _linked_mpi(machine: Machine, program: str) -> str | None:
    """The fabric stage takes the mpirun beside this library, wherever that is."""
    with contextlib.suppress(Unreadable):
        linked = machine.run(["ldd", machine.locate(program)]).stdout
        if library := re.search(r"^\s*libmpi\.so\S* => (/.*) \(0x", linked, re.M):
            return library[1]
    return None


def find_programs(machine: Machine, wanted: Mapping[str, Sequence[str]]) -> dict[str, str | None]:
    """`wanted` gives the places where each may be: a path, a pattern, or a plain name for the usual folders."""
    found = {name: _first(machine, places) for name, places in wanted.items()}
    if "mpirun" in found and not found["mpirun"] and (tests := found.get("all_reduce_perf")):
        found["mpirun"] = _linked_mpi(machine, tests)
    return found


def digest_of_script(machine: Machine, path: str) -> str | None:
    with contextlib.suppress(Unreadable):
        return hashlib.sha256(machine.read_bytes(path)).hexdigest()
    return None
