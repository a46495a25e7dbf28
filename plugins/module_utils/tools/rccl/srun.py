"""What to ask Slurm for."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from ...base.machine import Machine
from ...collect.network import answer_of
from .request import Launch

FIXED = ("--exclusive", "--cpu-bind=none", "--kill-on-bad-exit=1", "--chdir=/", "--mpi=pmix")


class SlurmNode(NamedTuple):
    address: str
    gpus: int


@functools.cache
def slurm_nodes(machine: Machine) -> dict[str, SlurmNode]:
    listing = answer_of(machine, ["sinfo", "--all", "--Node", "--noheader", "--format=%N %o %G"])
    return {
        name: SlurmNode(address, sum(map(int, re.findall(r"(?:^|,)gpu(?::[^:,(]+)?:([0-9]{1,4})(?![^,(])", resources))))
        for name, address, resources in re.findall(r"^(\S+) (\S+) (\S+)", listing, re.M)
    }


@functools.cache
def _grants_gpus_to_steps(machine: Machine) -> bool:
    """With whole-node selection, Slurm 22.05 refuses any step that asks for a GPU."""
    return "select/linear" not in answer_of(machine, ["scontrol", "show", "config"])


def srun_options(machine: Machine, launch: Launch, hosts: Sequence[str], processes: int, timeout_s: float) -> list[str]:
    """`--exclusive` grants a step neither the GPUs nor all of the memory."""
    # All of them, so that they keep their numbers. Slurm refuses a request for GPUs that it does not manage.
    known = slurm_nodes(machine)
    gpus = min(known[host].gpus if host in known else processes for host in hosts) * _grants_gpus_to_steps(machine)
    return [
        f"--nodes={len(hosts)}",
        f"--nodelist={','.join(hosts)}",
        f"--ntasks-per-node={processes}",
        f"--time={math.ceil(timeout_s / 60) + 1}",
        *([f"--gres=gpu:{gpus}"] if gpus and not launch.has_argument(r"--gres(=|$)|--gpus|-G") else []),
        *([] if launch.has_argument(r"--mem(=|$|-per)") else ["--mem=0"]),
        *FIXED,
        "--job-name=acceptance-rccl",
        *launch.launcher_args,
    ]
