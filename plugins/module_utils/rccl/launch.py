"""Builds the command that starts the ranks, so that every setting reaches every one of them."""

from __future__ import annotations

import itertools
import math
import os
import posixpath
import re
import shlex
from collections.abc import Mapping, Sequence

from ..jobs.context import Command
from ..jobs.processes import JOB_MARK
from ..machine import Machine, Unreadable
from .request import Request

MPI_FOLDERS = ("/opt/ompi/bin", "/opt/openmpi/bin", "/usr/lib64/openmpi/bin", "/usr/lib64/mpi/gcc/openmpi4/bin")
RANK_GRACE_S = 10
REPORTED = "NCCL_ RCCL_ UCX_ HSA_ HIP_ ROCR_ GPU_ IB_ HCOLL_ IONIC_"
REPORT_LINE = re.compile(r"^acceptance: environment of (\S+):(.*)$", re.M)

# A rank inherits nothing from the launcher but what is spelt out here, and the site's script cannot undo a swept value.
SOURCE_SCRIPT = (
    "set -a; . {script} || {{ echo acceptance: on $HOSTNAME the environment script {script} failed; exit 1; }}; set +a"
)
REQUIRE_PROGRAM = "[ -x {program} ] || {{ echo acceptance: on $HOSTNAME the program {program} is missing; exit 1; }}"
REPORT_ENVIRONMENT = (
    'if [ "${{OMPI_COMM_WORLD_LOCAL_RANK:-${{SLURM_LOCALID:-0}}}}" = 0 ]; then told=; for name in {names}; do '
    "case $name in *TOKEN*|*SECRET*|*PASSW*|*_KEY) ;; "
    '*) printf -v told "%s %q" "$told" "$name=${{!name-}}";; esac; done; '
    'echo "acceptance: environment of $HOSTNAME:$told"; fi'
)


def find_program(machine: Machine, request: Request) -> str:
    wanted = posixpath.join(request.tests_folder or "", request.program)
    if found := machine.which(wanted):
        return found
    raise Unreadable(f"{wanted} is not installed")


def find_mpirun(machine: Machine, folder: str | None) -> str:
    """`folder` holds mpirun or is Open MPI's prefix: CVS has used the one name for both."""
    folders = [folder, posixpath.join(folder, "bin")] if folder else ["", *MPI_FOLDERS]
    for candidate in folders:
        if found := machine.which(posixpath.join(candidate, "mpirun")):
            return found
    raise Unreadable(f"mpirun is not installed{f' in {folder}' if folder else ''}")


def build_command(
    machine: Machine, request: Request, argv: Sequence[str], base_env: Mapping[str, str], timeout_s: float
) -> Command:
    """`argv` is the program, as a path on the node, and its arguments."""
    defaults = {"NCCL_DEBUG": "WARN", **base_env, **request.default_env}
    if not (request.hosts or request.env_script or request.path or request.library_path):
        return Command(argv, {**defaults, **request.env})

    def rank(host_lines: Sequence[str]) -> list[str]:
        lines = [*_exports(defaults), *host_lines, *_rank_lines(machine, request, argv, timeout_s)]
        return ["bash", "-c", "; ".join(lines)]

    if request.launcher == "srun":
        cases = [f"{host}) {_exports(env)[0]};;" for host, env in request.host_env.items() if env]
        return Command([*_srun(request, timeout_s), *rank([f"case $SLURMD_NODENAME in {' '.join(cases)} esac"])])
    if request.launcher == "none":
        return Command(rank([]))
    groups = []
    for env, members in itertools.groupby(request.hosts, lambda host: request.host_env.get(host, {})):
        slots = [f"{host}:{request.processes_per_node}" for host in members]
        groups += [":", "-np", str(len(slots) * request.processes_per_node), "-H", ",".join(slots)]
        groups += rank(_exports(env))
    return Command([*_mpirun(machine, request), *groups[1:]])


def _exports(env: Mapping[str, str]) -> list[str]:
    return [shlex.join(["export", *(f"{name}={value}" for name, value in env.items())])] if env else []


def _rank_lines(machine: Machine, request: Request, argv: Sequence[str], timeout_s: float) -> list[str]:
    lines = ['ulimit -l "$(ulimit -H -l)"']
    for name, folders in (("PATH", request.path), ("LD_LIBRARY_PATH", request.library_path)):
        if folders:
            joined = shlex.quote(":".join(machine.locate(folder) for folder in folders))
            lines.append(f'export {name}={joined}"${{{name}:+:${name}}}"')
    if request.env_script:
        lines.append(SOURCE_SCRIPT.format(script=shlex.quote(machine.locate(request.env_script))))
    mark = {JOB_MARK: os.environ[JOB_MARK]} if JOB_MARK in os.environ else {}
    names = [*(f"${{!{prefix}*}}" for prefix in REPORTED.split()), *request.env, "PATH", "LD_LIBRARY_PATH"]
    program = machine.sysroot + argv[0]
    # Each rank has a deadline of its own, so it ends even if the head node can no longer reach it.
    deadline = ["timeout", "-s", "KILL", str(math.ceil(timeout_s) + RANK_GRACE_S)] if request.hosts else []
    return [
        *lines,
        *_exports({**request.env, **mark}),
        REQUIRE_PROGRAM.format(program=shlex.quote(program)),
        REPORT_ENVIRONMENT.format(names=" ".join(names)),
        shlex.join(["exec", *deadline, program, *argv[1:]]),
    ]


def _mpirun(machine: Machine, request: Request) -> list[str]:
    # Called by its full path, mpirun looks for its daemon under the same prefix on the other nodes.
    argv = [find_mpirun(machine, request.mpi_folder)]
    settings = {
        "btl": "^vader,openib",
        "plm_rsh_no_tree_spawn": "1",
        "plm_rsh_args": "-o BatchMode=yes -o ConnectTimeout=20",
        "oob_tcp_if_include": request.mpi_interface,
        "btl_tcp_if_include": request.mpi_interface,
        "pml": request.mpi_pml,
    }
    for name, value in settings.items():
        if value and name not in request.launcher_args:
            argv += ["--mca", name, value]
    binding = [] if "--bind-to" in request.launcher_args else ["--bind-to", "numa:overload-allowed,if-supported"]
    return [*argv, "--allow-run-as-root", "--wdir", "/", *binding, *request.launcher_args]


def _srun(request: Request, timeout_s: float) -> list[str]:
    return [
        "srun",
        f"--nodes={request.nodes}",
        f"--nodelist={','.join(request.hosts)}",
        f"--ntasks-per-node={request.processes_per_node}",
        f"--time={math.ceil(timeout_s / 60) + 1}",
        *("--exclusive", "--kill-on-bad-exit=1", "--chdir=/", "--mpi=pmix", "--job-name=acceptance-rccl"),
        *request.launcher_args,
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
