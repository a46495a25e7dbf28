"""Fixes OS settings, each both live and for later boots, and each with a rollback of its own."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from ..base.machine import Machine
from ..collect.os_state import MULTI_RAIL, NUMA_BALANCING, deep_idle_states, sysctl_path
from . import acs
from .changes import ChangeResult, Changes, changing
from .saved import Refused, text_of
from .units import HEADER, install_unit, retire_units

ENVIRONMENT = "/etc/environment"
LIMITS = "/etc/security/limits.d/zz-instinct-acceptance.conf"


@dataclass(frozen=True)
class Wanted:
    variables: Mapping[str, str] = field(default_factory=dict)
    memlock: str = "unlimited"
    nofile: int = 1048576

    def validate(self) -> None:
        for name, value in self.variables.items():
            if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) or not re.fullmatch(r"[A-Za-z0-9_.,:/=+-]+", value):
                raise Refused(
                    f"{name!r} or its value cannot go in {ENVIRONMENT}: use letters, digits and _ . , : / = + -"
                )
        if not re.fullmatch("unlimited|[1-9][0-9]*", self.memlock):
            raise Refused(f"memlock is 'unlimited' or a number of KiB, not {self.memlock!r}")
        if self.nofile < 1024:
            raise Refused(f"a nofile limit of {self.nofile} would stop programs from starting: give 1024 or more")


def _sysctls(changes: Changes, name: str, values: Mapping[str, str]) -> None:
    lines = "".join(f"{key} = {value}\n" for key, value in values.items())
    changes.write(f"/etc/sysctl.d/zz-instinct-{name}.conf", HEADER + lines)
    changes.set_values("live values", {sysctl_path(key): value for key, value in values.items()})


def _numa_balancing(changes: Changes, _wanted: Wanted) -> None:
    # A kernel built without balancing has no such file, and nothing to switch off.
    if changes.machine.exists(NUMA_BALANCING):
        _sysctls(changes, "numa-balancing", {"kernel.numa_balancing": "0"})


def _c2_state(changes: Changes, _wanted: Wanted) -> None:
    folders = deep_idle_states(changes.machine)
    if states := sorted(set(map(posixpath.basename, folders))):
        lines = "".join(f"w /sys/devices/system/cpu/cpu*/cpuidle/{state}/disable - - - - 1\n" for state in states)
        changes.write("/etc/tmpfiles.d/instinct-c2-state.conf", HEADER + lines)
        changes.set_values("live values", {f"{folder}/disable": "1" for folder in folders})


def with_variables(text: str, variables: Mapping[str, str]) -> str:
    """One plain assignment for each variable, in the place of its first one, however that was written."""
    left, lines = dict(variables), []
    for line in re.findall(r".*\n|.+", text):
        found = re.match(r"\ufeff?[ \t]*(?:export[ \t]+)?(\w+)[ \t]*=", line)
        if not found or found[1] not in variables:
            lines.append(line)
        elif found[1] in left:
            lines.append(f"{found[1]}={left.pop(found[1])}\n")
    if left and lines and not lines[-1].endswith("\n"):
        lines.append("\n")
    return "".join(lines + [f"{name}={value}\n" for name, value in left.items()])


def _environment(changes: Changes, wanted: Wanted) -> None:
    if wanted.variables:
        text = text_of(changes.machine, ENVIRONMENT)
        if "\0" in text:
            raise Refused(f"{ENVIRONMENT} is not plain text (UTF-16?): convert it first")
        changes.write(ENVIRONMENT, with_variables(text, wanted.variables))


def _limits(changes: Changes, wanted: Wanted) -> None:
    ceiling = changes.machine.read_value("/proc/sys/fs/nr_open")
    if ceiling and wanted.nofile > int(ceiling):
        raise Refused(f"nofile {wanted.nofile} is above fs.nr_open ({ceiling}), which would make every login fail")
    limits = {"memlock": wanted.memlock, "nofile": wanted.nofile}
    # On Debian and Ubuntu, * does not cover root. "-" sets the soft and the hard limit.
    changes.write(
        LIMITS, HEADER + "".join(f"{who} - {name} {limits[name]}\n" for who in ("*", "root") for name in limits)
    )


def _amdgpu(changes: Changes, _wanted: Wanted) -> None:
    modprobe = changes.machine.which("modprobe")
    if modprobe is None:
        raise Refused("modprobe is not installed")
    # modules-load.d obeys modprobe.blacklist=amdgpu; a plain modprobe does not.
    install_unit(changes, "instinct-amdgpu", "Load the amdgpu driver", [f"{modprobe} amdgpu"])
    if not changes.machine.exists("/sys/module/amdgpu"):
        changes.show("amdgpu", "not loaded", "loaded")
        changes.run(["modprobe", "amdgpu"])


FIXES: dict[str, Callable[[Changes, Wanted], None]] = {
    "numa_balancing": _numa_balancing,
    "c2_state": _c2_state,
    "environment": _environment,
    "limits": _limits,
    "acs": lambda changes, _wanted: acs.disable(changes),
    "multi_rail": lambda changes, _wanted: _sysctls(changes, "multi-rail", MULTI_RAIL),
    "amdgpu": _amdgpu,
}
BY_DEFAULT = ("numa_balancing", "c2_state", "environment", "limits", "amdgpu")


class TopicsResult(ChangeResult):
    changed_topics: list[str]
    refused: dict[str, str]


def _each(machine: Machine, topics: Sequence[str], preview: bool, work: Callable[[Changes], None]) -> TopicsResult:
    """One topic that is refused does not hold up the others."""
    result: TopicsResult = {"changed": False, "changed_topics": [], "refused": {}, "diff": [], "commands": []}
    for topic in (topic for topic in FIXES if topic in topics):
        try:
            with changing(machine, topic, preview) as changes:
                work(changes)
        except Refused as error:
            result["refused"][topic] = str(error)
            continue
        result["changed_topics"] += [topic] * changes.changed
        result["diff"] += changes.diff
        result["commands"] += changes.commands
    return {**result, "changed": bool(result["changed_topics"])}


def fix(machine: Machine, topics: Sequence[str], wanted: Wanted, preview: bool) -> TopicsResult:
    wanted.validate()
    return _each(machine, topics, preview, lambda changes: FIXES[changes.topic](changes, wanted))


def restore(machine: Machine, topics: Sequence[str], preview: bool, force: bool = False) -> TopicsResult:
    def put_back(changes: Changes) -> None:
        if not force:
            changes.refuse_to_lose_edits()
        retire_units(changes)
        changes.restore()
        if changes.topic == "acs":
            acs.restore(changes)
        changes.forget()

    return _each(machine, topics, preview, put_back)
