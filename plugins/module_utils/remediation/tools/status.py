"""Finds out what a node has, before and after the tools are installed."""

from __future__ import annotations

import os
import posixpath

from ...base.machine import OWN_PREFIX, Machine, Unreadable
from ...collect.gather import gather
from ...collect.host import parse_assignments
from ...collect.programs import find_programs, installed_tools
from ..activity import work_in_progress
from .builds import WORK, Workshop
from .orders import Question, ToolStatus
from .packages import LIBRARY_FOLDERS, verbs_libraries

FAMILIES = {"debian": "apt", "ubuntu": "apt", "rhel": "dnf", "fedora": "dnf", "suse": "zypper", "sles": "zypper"}
FOLDERS = ("/usr/include", "/usr/include/*-linux-gnu", "/usr/local/include", *LIBRARY_FOLDERS)


def _manager(machine: Machine) -> str:
    release = parse_assignments(machine.read_value("/etc/os-release") or "")
    names = f"{release.get('ID')} {release.get('ID_LIKE')}".lower().split()
    return next((FAMILIES[name] for name in names if name in FAMILIES), "")


def _kind(machine: Machine) -> dict[str, str]:
    facts = gather(machine, ["host"])
    if problem := facts["unreadable"].get("host.os") or facts["unreadable"].get("host.rocm"):
        raise Unreadable(problem)
    system, rocm = facts["host"]["os"], facts["host"]["rocm"]
    if not rocm["version"] or not rocm["path"]:
        raise Unreadable("ROCm is not installed. Install it first, since the tools are built with it")
    if not _manager(machine):
        raise Unreadable(f"{system['id']} is none of Ubuntu, RHEL, SLES and their relatives")
    return {
        "os": f"{system['id']} {system['version']}",
        "architecture": "simulated" if machine.simulated else os.uname().machine,
        "rocm": "-".join(filter(None, (rocm["version"], rocm["build"]))),
        "rocm_path": posixpath.dirname(posixpath.dirname(rocm["path"])),
    }


def tool_status(machine: Machine, question: Question) -> ToolStatus:
    shop, installed, busy = Workshop(machine), installed_tools(machine), work_in_progress(machine)
    try:
        kind, obstacle = _kind(machine), ""
    except Unreadable as problem:
        kind, obstacle = {}, str(problem)
    found = find_programs(machine, question["programs"])
    for name, file in question["files"].items():
        found[name] = next((path for folder in FOLDERS for path in machine.glob(f"{folder}/{file}")), None)

    def is_unfit(name: str, script: str) -> bool:
        variables = {"PROGRAM": machine.sysroot + (found[name] or ""), "MPI_HOME": question["mpi_home"]}
        return bool(machine.run(["bash", "-c", script], env=variables).problem)

    return {
        "obstacle": obstacle,
        "kind": kind,
        "verbs": verbs_libraries(machine),
        "manager": _manager(machine),
        "has_systemd": not machine.simulated and machine.exists("/run/systemd/system"),
        "has_prefix": bool(machine.glob(f"{OWN_PREFIX}/*")),
        "work": machine.locate(WORK),
        "found": found,
        "unfit": [name for name, script in question["serves_if"].items() if found.get(name) and is_unfit(name, script)],
        "installed": installed,
        "broken": [name for name, record in installed["tools"].items() if not shop.still_works(name, record)],
        "busy": busy,
    }
