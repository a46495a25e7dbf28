"""Asks the package manager what it would do, so that it never replaces a NIC vendor's verbs library, or ROCm."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Sequence

from ...base.machine import Completed, Machine, Unreadable

TIMEOUT_S = 1800
LIBRARY_FOLDERS = ("/usr/lib/*-linux-gnu", "/usr/lib64", "/usr/lib", "/usr/local/lib*", "/usr/local/lib/*-linux-gnu")
VERBS_FILES = ("libibverbs.so.1.*", "libmlx5.so.1.*", "lib*-rdmav*.so", "libibverbs/lib*-rdmav*.so")
VERBS_PACKAGES = ("rdma-core", "ibverbs-providers", "libibverbs", "libibverbs1", "libmlx5-1")
ROCM_PACKAGES = ("rocm-core", "amdgpu-dkms")
STAND_IN = b"A stand-in from the instinct.acceptance simulator"
MANAGERS = {
    "apt": ["apt-get", "--yes", "--no-install-recommends"],
    "dnf": ["dnf", "--setopt=install_weak_deps=False"],
    "zypper": ["zypper", "--non-interactive"],
}
INSTALL = {"apt": ["install", "--no-remove"], "dnf": ["install"], "zypper": ["install", "--no-recommends"]}
DRY_RUN = {"apt": "--simulate", "dnf": "--assumeno", "zypper": "--dry-run"}


def verbs_libraries(machine: Machine) -> list[str]:
    found = (path for folder in LIBRARY_FOLDERS for name in VERBS_FILES for path in machine.glob(f"{folder}/{name}"))
    return sorted(set(map(posixpath.basename, found)))


def _run(machine: Machine, manager: str, arguments: Sequence[str]) -> Completed:
    program = MANAGERS[manager][0]
    # A real one would act on this machine, wherever its file lies.
    if machine.simulated and (path := machine.which(program)) and STAND_IN not in machine.read_bytes(path):
        raise Unreadable(f"{path} in the sysroot is not the simulator's stand-in")
    return machine.run([*MANAGERS[manager], *arguments], TIMEOUT_S)


def _objection(machine: Machine, manager: str, names: Sequence[str]) -> str:
    answer = _run(machine, manager, [*INSTALL[manager], DRY_RUN[manager], *names])
    # To dnf, being told no is a failure.
    if answer.problem and (answer.cut_short or "Transaction Summary" not in answer.stdout):
        return answer.problem
    touched = (
        re.findall(r"^(?:Inst|Remv) ([^\s:]+)", answer.stdout, re.M) if manager == "apt" else answer.stdout.split()
    )
    if (displaced := sorted(set(touched) & set(VERBS_PACKAGES))) and verbs_libraries(machine):
        return (
            f"it would bring {', '.join(displaced)} over the node's verbs library, which may be the NIC vendor's. "
            "Install the vendor's own package for it or, if the library is the distribution's, this one by hand"
        )
    if replaced := sorted(set(touched) & set(ROCM_PACKAGES)):
        return f"it would bring {', '.join(replaced)}, and so another ROCm. Use the repository of the installed release"
    return ""


def vet(machine: Machine, manager: str, names: Sequence[str]) -> tuple[list[str], list[str]]:
    """Those that can safely be installed together, and why each other cannot."""
    if not _objection(machine, manager, names):
        return list(names), []
    safe: list[str] = []
    refusals = []
    for name in names:
        if objection := _objection(machine, manager, [*safe, name]):
            refusals.append(f"the package {posixpath.basename(name)} was left out: {objection}")
        else:
            safe.append(name)
    return safe, refusals


def change(machine: Machine, manager: str, names: Sequence[str], remove: bool) -> None:
    """For zypper, which ansible-core has no module for, and for the stand-ins."""
    action = ["remove"] if remove else INSTALL[manager]
    answer = _run(machine, manager, [*action, *["--assumeyes"] * (manager == "dnf"), *names])
    if answer.problem:  # zypper's last line only points at those before it.
        raise Unreadable(f"{answer.problem} It had said: {' '.join((answer.stdout + answer.stderr).split())[-800:]}")
