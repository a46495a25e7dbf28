"""Looks for the programs that later stages will need, so that one that is missing is known before the burn-in."""

from __future__ import annotations

import contextlib
import hashlib
import json
import re
from collections.abc import Mapping, Sequence

from ..base.facts import BuiltTool, InstalledTools
from ..base.machine import OWN_PREFIX, Machine, Unreadable

INSTALLED = f"{OWN_PREFIX}/installed.json"
LOGGING_VARIABLES, WITH_LOGGING = "[NR]CCL_DEBUG|AMD_LOG_|HSAKMT_DEBUG_", " with logging"
_SETS_LOGGING = re.compile(rf"(?:export )?(?:(?:{LOGGING_VARIABLES})\w*(?:=[^\s;]*)? ?)+")
_COMMENT = re.compile(r"(?:^|\s)#.*")


def _first(machine: Machine, places: Sequence[str]) -> str | None:
    paths = (path for place in places for path in (machine.glob(place) if set(place) & set("*[") else [place]))
    return next(filter(None, map(machine.which, paths)), None)


def libmpi_in(linked: str) -> str | None:
    """Its path, from what ldd printed."""
    library = re.search(r"^\s*libmpi\.so\S* => (/.*) \(0x", linked, re.M)
    return library[1] if library else None


def _linked_mpi(machine: Machine, program: str) -> str | None:
    """The fabric stage takes the mpirun beside this library, wherever that is."""
    with contextlib.suppress(Unreadable):
        return libmpi_in(machine.run(["ldd", machine.locate(program)]).stdout)
    return None


def find_programs(machine: Machine, wanted: Mapping[str, Sequence[str]]) -> dict[str, str | None]:
    """`wanted` gives the places where each may be: a path, a pattern, or a plain name for the usual folders."""
    found = {name: _first(machine, places) for name, places in wanted.items()}
    if "mpirun" in found and not found["mpirun"] and (tests := found.get("all_reduce_perf")):
        found["mpirun"] = _linked_mpi(machine, tests)
    return found


def installed_tools(machine: Machine) -> InstalledTools:
    """Nothing, if the record is damaged. The report then names no build, and `prepare` knows none as its own."""
    with contextlib.suppress(Unreadable, ValueError, LookupError, TypeError, AttributeError):
        stored = json.loads(machine.read_text(INSTALLED))
        if all(set(tool) >= set(BuiltTool.__annotations__) for tool in stored["tools"].values()):
            return {"tools": stored["tools"], "packages": stored["packages"], "tool_packages": stored["tool_packages"]}
    return {"tools": {}, "packages": [], "tool_packages": []}


def digest_of_script(machine: Machine, path: str) -> str | None:
    """Of what it does, so without its comments. Its variables for logging only add WITH_LOGGING."""
    with contextlib.suppress(Unreadable):
        lines = [" ".join(_COMMENT.sub("", line).split()) for line in machine.read_text(path).splitlines()]
        others = [line for line in lines if not _SETS_LOGGING.fullmatch(line)]
        return hashlib.sha256("\n".join(filter(None, others)).encode()).hexdigest() + WITH_LOGGING * (others != lines)
    return None
