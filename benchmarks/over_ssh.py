"""Round trips, and the controller's CPU against a play with one ping task, over real ssh with sudo. Needs root."""

from __future__ import annotations

import os
import sys
import tempfile
from pathlib import Path

from tests.system.rig.cluster import Rig

from .measure import children_cpu_s, row

PING = "- hosts: all\n  gather_facts: false\n  become: true\n  tasks:\n    - ansible.builtin.ping:\n"
INSPECT = ("accept.yml", "--tags", "prerequisites,health")


def cpu_s(rig: Rig, *arguments: str) -> float:
    before = children_cpu_s()
    run = rig.play(*arguments, "--forks", "8")
    if run.returncode:
        raise SystemExit(run.output[-3000:])
    return children_cpu_s() - before


def main(count: int = 64) -> None:
    if os.geteuid():
        print("The measures over ssh need root, and are left out.")
        return
    with tempfile.TemporaryDirectory() as folder, Rig(folder) as rig:
        rig.start(count)
        ping = Path(folder, "ping.yml")
        ping.write_text(PING)
        cpu_s(rig, str(ping), "--limit", "node01")  # Warms the caches for both.
        baseline, ours = cpu_s(rig, str(ping)), cpu_s(rig, *INSPECT)
        row(
            f"Controller CPU at {count} nodes against one ping",
            ours / baseline,
            1.6,
            "x",
            f"{ours:.1f} and {baseline:.1f} s",
        )
        for how, interpreter, target in (("known", "/usr/bin/python3", 1), ("discovered", "auto_silent", 2)):
            rig.write_inventory({"ansible_python_interpreter": interpreter})
            output = rig.play(*INSPECT, "-vvv", "--limit", "node01,node02").output
            row(f"Round trips per node, interpreter {how}", output.count("SSH: EXEC") / 2, target, "")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
