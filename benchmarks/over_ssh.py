"""Round trips, and the controller's CPU against a play with one ping task, over real ssh with sudo. Needs root."""

from __future__ import annotations

import itertools
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from tests.system.rig.cluster import Rig

from .measure import children_cpu_s, row

ONE_TASK = "- hosts: all\n  gather_facts: false\n  become: true\n  tasks:\n    - ansible.builtin.{}\n"
INSPECT = ("accept.yml", "--tags", "prerequisites,health")
FORKS, REPEATS = 8, 3
_plays = itertools.count()


class Seconds(NamedTuple):
    cpu: float
    wall: float


def seconds_of(rig: Rig, *arguments: str) -> Seconds:
    """Of a first contact: no connection is open, and nothing is on record."""
    shutil.rmtree(rig.results, ignore_errors=True)
    cpu_before, started = children_cpu_s(), time.monotonic()
    env = {"ANSIBLE_SSH_CONTROL_PATH_DIR": f"/dev/shm/ssh{next(_plays)}"}
    run = rig.play(*arguments, "--forks", str(FORKS), env=env)
    if run.returncode:
        raise SystemExit(run.output[-3000:])
    return Seconds(children_cpu_s() - cpu_before, time.monotonic() - started)


def least_seconds(rig: Rig, *arguments: str) -> Seconds:
    return min(seconds_of(rig, *arguments) for _ in range(REPEATS))


def play_of(folder: str, task: str) -> str:
    (path := Path(folder, "one-task.yml")).write_text(ONE_TASK.format(task))
    return str(path)


def main(count: int = 64) -> None:
    if os.geteuid():
        print("The measures over ssh need root, and are left out.")
        return
    with tempfile.TemporaryDirectory() as folder, Rig(folder) as rig:
        rig.start(count)
        ping, ours = least_seconds(rig, play_of(folder, "ping:")), least_seconds(rig, *INSPECT)
        detail = f"{ours.cpu:.1f} and {ping.cpu:.1f} s"
        row(f"Controller CPU at {count} nodes against one ping", ours.cpu / ping.cpu, 1.6, "x", detail)
        # Ansible spins while it waits for a free fork, so a slow task costs it more than a quick one.
        sleep = f"sleep {max(ours.wall - ping.wall, 0) * FORKS / count:.1f}"
        idle = least_seconds(rig, play_of(folder, f"command: {sleep}"))
        detail = f"{idle.cpu:.1f} s, in {idle.wall:.0f} s against our {ours.wall:.0f} s"
        row(f"The same for a play with only `{sleep}`", idle.cpu / ping.cpu, 1.6, "x", detail)
        for how, interpreter, target in (("known", "/usr/bin/python3", 1), ("discovered", "auto_silent", 2)):
            rig.write_inventory({"ansible_python_interpreter": interpreter})
            output = rig.play(*INSPECT, "-vvv", "--limit", "node01,node02").output
            row(f"Round trips per node, interpreter {how}", output.count("SSH: EXEC") / 2, target, "")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
