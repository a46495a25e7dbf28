"""Builds the command that starts the ranks, so that every setting reaches every one of them."""

from __future__ import annotations

import dataclasses
import math
import os
import posixpath
import re
import shlex
from collections.abc import Mapping, Sequence
from typing import TypeVar

from ...base.machine import Machine, Unreadable
from ...base.processes import JOB_MARK
from ...collect.network import answer_of, own_interfaces, route_to, routes_to
from ..context import Command
from .open_mpi import find_mpirun, mpirun_beside, mpirun_command, site_chooses_interfaces
from .request import Launch, Request
from .srun import slurm_nodes, srun_options

AnyLaunch = TypeVar("AnyLaunch", bound=Launch)

# Some builds of RCCL refuse to start without it.
ALWAYS = {"HSA_NO_SCRATCH_RECLAIM": "1"}
# MPI carries only start-up data here, for which plain TCP is the surest.
ACROSS_NODES = {**ALWAYS, "NCCL_IGNORE_CPU_AFFINITY": "1", "OMPI_MCA_btl": "self,tcp"}
RCCL_FILES = ("$HOME/.rccl.conf", "$HOME/.nccl.conf", "etc/rccl.conf", "etc/nccl.conf")
RANK_GRACE_S = 10
REPORTED = "NCCL_ RCCL_ UCX_ HSA_ HIP_ ROCR_ GPU_ IB_ HCOLL_ IONIC_"
REPORT_LINE = re.compile(r"^acceptance: environment of (\S+):(.*)$", re.M)

# A rank inherits nothing from the launcher but what is spelt out here, and the site's script cannot undo a swept value.
SOURCE_SCRIPT = (
    "set -a; . {script} || {{ echo acceptance: on $HOSTNAME the environment script {script} failed; exit 1; }}; set +a"
)
# RCCL prefers a variable to a line of its own files, so a default must not hide such a line.
READ_RCCL_FILES = (
    'while IFS="=" read -r name value; do case $name in {names}) [ -n "${{!name}}" ] || export "$name=$value";; esac; '
    "done < <(grep -hs = {files})"
)
SOCKET_INTERFACE = '[ -z "$link" ] || export NCCL_SOCKET_IFNAME="${NCCL_SOCKET_IFNAME:-=$link}"'
MPI_INTERFACE = '[ -z "$link" ] || [ -n "${!OMPI_MCA_btl_tcp_if_*}" ] || export OMPI_MCA_btl_tcp_if_include="$link"'
RAISE_MEMLOCK = 'ulimit -l unlimited 2>/dev/null || ulimit -l "$(ulimit -H -l)"'
REQUIRE_PROGRAM = "[ -x {program} ] || {{ echo acceptance: on $HOSTNAME the program {program} is missing; exit 1; }}"
REPORT_ENVIRONMENT = (
    'if [ "${{OMPI_COMM_WORLD_LOCAL_RANK:-${{SLURM_LOCALID:-0}}}}" = 0 ]; then told=; for name in {names}; do '
    "case $name in *TOKEN*|*SECRET*|*PASSW*|*_KEY) ;; "
    '*) printf -v told "%s %q" "$told" "$name=${{!name-}}";; esac; done; '
    'echo "acceptance: environment of $HOSTNAME:$told"; fi'
)


def find_program(machine: Machine, name: str, folder: str | None = None) -> str:
    wanted = posixpath.join(folder or "", name)
    if found := machine.which(wanted):
        return found
    raise Unreadable(f"{wanted} is not installed")


def with_mpirun(machine: Machine, launch: AnyLaunch, program: str | None) -> AnyLaunch:
    """Settles on the mpirun that `program` was built with, as seen with the ranks' own library path."""
    if launch.launcher != "mpirun" or launch.mpirun:
        return launch
    linked = ""
    if program and not launch.mpi_folder:
        script = "; ".join([*_preamble(machine, launch, ""), shlex.join(["ldd", machine.sysroot + program])])
        linked = answer_of(machine, as_user(machine, launch.user, [machine.which("bash") or "bash", "-c", script]))
    if mpirun := mpirun_beside(machine, linked):
        return dataclasses.replace(launch, mpirun=mpirun)
    # rccl-tests does not remember where libmpi is, and Open MPI 5 no longer tells the ranks.
    mpirun = find_mpirun(machine, launch)
    library = posixpath.join(posixpath.dirname(posixpath.dirname(mpirun)), "lib")
    own = [library] if machine.glob(f"{library}/libmpi.so*") and library != "/usr/lib" else []
    return dataclasses.replace(launch, mpirun=mpirun, library_path=[*launch.library_path, *own])


def as_user(machine: Machine, user: str | None, argv: Sequence[str]) -> list[str]:
    return ["runuser", "-u", user, "--", "env", "-C", "/", machine.sysroot + argv[0], *argv[1:]] if user else [*argv]


def rccl_command(
    machine: Machine, request: Request, program: str, base_env: Mapping[str, str], timeout_s: float
) -> Command:
    unset = {} if request.hosts else {name: ALWAYS[name] for name in ALWAYS.keys() - machine.process_environment()}
    defaults = {"NCCL_DEBUG": "WARN", **unset, **request.default_env}
    request = dataclasses.replace(request, default_env=defaults, env={**base_env, **request.env})
    if not (request.hosts or request.env_script or request.path or request.library_path):
        return Command([program, *request.arguments()], {**defaults, **request.env})
    names = [*(f"${{!{prefix}*}}" for prefix in REPORTED.split()), *request.env, "PATH", "LD_LIBRARY_PATH"]
    lines = [
        require_program(machine, program),
        REPORT_ENVIRONMENT.format(names=" ".join(names)),
        shlex.join(["exec", machine.sysroot + program, *request.arguments()]),
    ]
    if not request.hosts:
        return Command(["bash", "-c", "; ".join([*_preamble(machine, request, ""), *lines])])
    request = with_mpirun(machine, request, program)
    return across(machine, request, dict.fromkeys(request.hosts, lines), request.processes_per_node, timeout_s)


def require_program(machine: Machine, program: str) -> str:
    return REQUIRE_PROGRAM.format(program=shlex.quote(machine.sysroot + program))


def across(
    machine: Machine, launch: Launch, lines: Mapping[str, Sequence[str]], processes: int, timeout_s: float
) -> Command:
    """Run each host's lines of bash there, `processes` times at once."""
    launch = with_mpirun(machine, launch, None)
    listed = slurm_nodes(machine) if launch.launcher == "srun" else {}
    routes = routes_to(machine, (listed[host].address if host in listed else host for host in lines))
    sockets = [f"link={own_interfaces(launch.mpi_interface, routes)}", SOCKET_INTERFACE]
    sockets += [] if site_chooses_interfaces(machine, launch, "btl_tcp") else [MPI_INTERFACE]
    hosts_by_script: dict[str, list[str]] = {}
    for host, own in lines.items():
        script = "; ".join([*_preamble(machine, launch, host), *_fallbacks(machine, launch, host), *sockets, *own])
        hosts_by_script.setdefault(script, []).append(host)
    # Each rank has a deadline of its own, so it ends even if the head node can no longer reach it.
    shell = ["timeout", "-s", "KILL", str(math.ceil(timeout_s) + RANK_GRACE_S), "bash", "-c"]
    if launch.launcher == "srun":
        cases = " ".join(f"{'|'.join(hosts)}) {script};;" for script, hosts in hosts_by_script.items())
        argv = [find_program(machine, "srun"), *srun_options(machine, launch, list(lines), processes, timeout_s)]
        argv += [*shell, f"case $SLURMD_NODENAME in {cases} esac"]
    else:
        groups = []
        for script, hosts in hosts_by_script.items():
            slots = ",".join(f"{_for_mpirun(machine, host)}:{processes}" for host in hosts)
            groups += [":", "-np", str(len(hosts) * processes), "-H", slots, "--wdir", "/", *shell, script]
        argv = [*mpirun_command(machine, launch, routes), *groups[1:]]
    return Command(as_user(machine, launch.user, argv))


def _for_mpirun(machine: Machine, host: str) -> str:
    """Debian gives a node's own name the address 127.0.1.1, which mpirun would try to reach by ssh."""
    route = route_to(machine, host)
    return "localhost" if route and route.address.startswith("127.") else host


def _exports(env: Mapping[str, str]) -> list[str]:
    return [shlex.join(["export", *(f"{name}={value}" for name, value in env.items())])] if env else []


def _preamble(machine: Machine, launch: Launch, host: str) -> list[str]:
    lines = [RAISE_MEMLOCK, *_exports({**launch.default_env, **launch.host_env.get(host, {})})]
    for name, folders in (("PATH", launch.path), ("LD_LIBRARY_PATH", launch.library_path)):
        if folders:
            joined = shlex.quote(":".join(machine.sysroot + folder for folder in folders))
            lines.append(f'export {name}={joined}"${{{name}:+:${name}}}"')
    if launch.env_script:
        lines.append(SOURCE_SCRIPT.format(script=shlex.quote(machine.locate(launch.env_script))))
    mark = {JOB_MARK: os.environ[JOB_MARK]} if JOB_MARK in os.environ else {}
    return [*lines, *_exports({**launch.env, **mark})]


def _fallbacks(machine: Machine, launch: Launch, host: str) -> list[str]:
    wanted = {**ACROSS_NODES, "OMPI_MCA_pml": launch.mpi_pml or "ob1", **launch.fallback_env.get(host, {})}
    files = " ".join(f'{shlex.quote(machine.sysroot + "/")}"{path}"' for path in RCCL_FILES)
    return [
        READ_RCCL_FILES.format(names="|".join(["NCCL_SOCKET_IFNAME", "NCCL_IB_TC", *wanted]), files=files),
        *(f'[ -n "${name}" ] || export {name}={shlex.quote(value)}' for name, value in wanted.items()),
    ]


def reported_environments(text: str) -> dict[str, dict[str, str]]:
    """What the first rank of each host really had, the effect of the site's script included."""
    reports = {}
    for host, words in REPORT_LINE.findall(text):
        try:
            reports[host] = dict(word.split("=", 1) for word in shlex.split(words) if "=" in word)
        except ValueError:
            continue
    return reports
