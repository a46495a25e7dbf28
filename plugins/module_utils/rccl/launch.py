"""Builds the command that starts the ranks, so that every setting reaches every one of them."""

from __future__ import annotations

import dataclasses
import math
import os
import posixpath
import re
import shlex
from collections.abc import Mapping, Sequence

from ..jobs.context import Command
from ..jobs.processes import JOB_MARK
from ..machine import Machine, Unreadable
from .request import Launch, Request

MPI_FOLDERS = ("/opt/ompi/bin", "/opt/openmpi/bin", "/usr/lib64/openmpi/bin", "/usr/lib64/mpi/gcc/openmpi4/bin")
RANK_GRACE_S = 10
REPORTED = "NCCL_ RCCL_ UCX_ HSA_ HIP_ ROCR_ GPU_ IB_ HCOLL_ IONIC_"
REPORT_LINE = re.compile(r"^acceptance: environment of (\S+):(.*)$", re.M)

# A rank inherits nothing from the launcher but what is spelt out here, and the site's script cannot undo a swept value.
SOURCE_SCRIPT = (
    "set -a; . {script} || {{ echo acceptance: on $HOSTNAME the environment script {script} failed; exit 1; }}; set +a"
)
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


def find_mpirun(machine: Machine, folder: str | None) -> str:
    """`folder` holds mpirun or is Open MPI's prefix: CVS has used the one name for both."""
    folders = [folder, posixpath.join(folder, "bin")] if folder else ["", *MPI_FOLDERS]
    for candidate in folders:
        if found := machine.which(posixpath.join(candidate, "mpirun")):
            return found
    raise Unreadable(f"mpirun is not installed{f' in {folder}' if folder else ''}")


def rccl_command(
    machine: Machine, request: Request, program: str, base_env: Mapping[str, str], timeout_s: float
) -> Command:
    defaults = {"NCCL_DEBUG": "WARN", **request.default_env}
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
    return across(machine, request, dict.fromkeys(request.hosts, lines), request.processes_per_node, timeout_s)


def require_program(machine: Machine, program: str) -> str:
    return REQUIRE_PROGRAM.format(program=shlex.quote(machine.sysroot + program))


def across(
    machine: Machine, launch: Launch, lines: Mapping[str, Sequence[str]], processes: int, timeout_s: float
) -> Command:
    """Run each host's lines of bash there, `processes` times at once."""
    scripts = {host: "; ".join([*_preamble(machine, launch, host), *own]) for host, own in lines.items()}
    hosts_by_script: dict[str, list[str]] = {}
    for host, script in scripts.items():
        hosts_by_script.setdefault(script, []).append(host)
    # Each rank has a deadline of its own, so it ends even if the head node can no longer reach it.
    shell = ["timeout", "-s", "KILL", str(math.ceil(timeout_s) + RANK_GRACE_S), "bash", "-c"]
    if launch.launcher == "srun":
        cases = " ".join(f"{'|'.join(hosts)}) {script};;" for script, hosts in hosts_by_script.items())
        argv = [find_program(machine, "srun"), *_srun_options(launch, list(lines), processes, timeout_s)]
        argv += [*shell, f"case $SLURMD_NODENAME in {cases} esac"]
    else:
        groups = []
        for script, hosts in hosts_by_script.items():
            slots = ",".join(f"{host}:{processes}" for host in hosts)
            groups += [":", "-np", str(len(hosts) * processes), "-H", slots, "--wdir", "/", *shell, script]
        argv = [*_mpirun(machine, launch, processes), *groups[1:]]
    if launch.user:
        argv = ["runuser", "-u", launch.user, "--", "env", "-C", "/", machine.sysroot + argv[0], *argv[1:]]
    return Command(argv)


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


def _mpirun(machine: Machine, launch: Launch, processes: int) -> list[str]:
    # Called by its full path, mpirun looks for its daemon under the same prefix on the other nodes.
    argv = [find_mpirun(machine, launch.mpi_folder)]
    settings = {
        "btl": "^vader,openib",
        "plm_rsh_no_tree_spawn": "1",
        "plm_rsh_args": "-o BatchMode=yes -o ConnectTimeout=20",
        "oob_tcp_if_include": launch.mpi_interface,
        "btl_tcp_if_include": launch.mpi_interface,
        "pml": launch.mpi_pml,
    }
    for name, value in settings.items():
        if value and name not in launch.launcher_args:
            argv += ["--mca", name, value]
    place = "numa:overload-allowed,if-supported" if processes > 1 else "none"
    binding = [] if "--bind-to" in launch.launcher_args else ["--bind-to", place]
    return [*argv, "--allow-run-as-root", *binding, *launch.launcher_args]


def _srun_options(launch: Launch, hosts: Sequence[str], processes: int, timeout_s: float) -> list[str]:
    return [
        f"--nodes={len(hosts)}",
        f"--nodelist={','.join(hosts)}",
        f"--ntasks-per-node={processes}",
        f"--time={math.ceil(timeout_s / 60) + 1}",
        *(
            "--exclusive",
            "--cpu-bind=none",
            "--kill-on-bad-exit=1",
            "--chdir=/",
            "--mpi=pmix",
            "--job-name=acceptance-rccl",
        ),
        *launch.launcher_args,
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
