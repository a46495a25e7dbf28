"""Open MPI's mpirun, across the node folders that lie beside this one.

It starts one process on each host, for that host's first rank, with paths moved into that host's folder.
Rank 0 starts last and answers for all the others. The knob `refuses_ssh` of the topic `fabric` locks it out.
"""

from __future__ import annotations

import json
import os
import sys

from ..node import Node

WORLD = "SIMULATED_MPI_WORLD"
OPTION_VALUES = {"--mca": 2, "-x": 1, "-np": 1, "-H": 1, "--wdir": 1, "--bind-to": 1, "--map-by": 1, "--timeout": 1}
RULE = "-" * 74


def build(node: Node) -> None:
    node.write("usr/local/bin/bash", '#!/bin/sh\nexec /bin/bash "$@"', 0o755)
    set_memlock(node, "unlimited")


def set_memlock(node: Node, limit: str) -> None:
    rows = [("Limit", "Soft Limit", "Hard Limit", "Units"), ("Max locked memory", limit, limit, "bytes")]
    node.write("proc/self/limits", "".join("{:<25} {:<20} {:<20} {:<10}\n".format(*row) for row in rows))


def peer(node: Node, name: str) -> Node | None:
    other = node if name == node.name else Node(os.path.join(os.path.dirname(node.root), name))
    return other if other.exists("sim/node.json") else None


def world(node: Node) -> list[tuple[Node, int]]:
    """Each node of the MPI job that this process is part of, with its number of processes."""
    return [(Node(root), count) for root, count in json.loads(os.environ.get(WORLD, "[]"))] or [(node, 1)]


def _placements(argv: list[str]) -> list[tuple[str, int, list[str]]]:
    placements = []
    for context in "\0".join(argv[1:]).split("\0:\0"):
        words, hosts = context.split("\0"), ""
        while words[0].startswith("-"):
            hosts = words[1] if words[0] == "-H" else hosts
            words = words[1 + OPTION_VALUES.get(words[0], 0) :]
        placements += [(slot.partition(":")[0], int(slot.partition(":")[2] or 1), words) for slot in hosts.split(",")]
    return placements


def run_rank(_node: Node, command: list[str], env: dict[str, str]) -> int:
    import signal
    import subprocess

    sys.stdout.flush()
    process = subprocess.Popen(command, env=env)
    signal.signal(signal.SIGTERM, lambda *_: process.terminate())
    status = process.wait()
    return 128 - status if status < 0 else status


def mpirun(node: Node, argv: list[str]) -> int:
    if argv[1:] == ["--version"]:
        print("mpirun (Open MPI) 5.0.10")
        return 0
    ranks = []
    for host, count, command in _placements(argv):
        target = peer(node, host)
        if not target or (target is not node and target.knobs("fabric").get("refuses_ssh")):
            print(f"{host}: Permission denied (publickey)." if target else f"ssh: Could not resolve hostname {host}")
            print(RULE, "ORTE was unable to reliably start one or more daemons.", RULE, sep="\n")
            return 255
        ranks.append((target, count, [word.replace(f"{node.root}/", f"{target.root}/") for word in command]))
    # As over ssh, a rank inherits none of the launcher's variables.
    base = {"PATH": os.defpath, WORLD: json.dumps([(target.root, count) for target, count, _command in ranks])}
    for position, (target, _count, command) in reversed(list(enumerate(ranks))):
        rank = str(sum(count for _target, count, _command in ranks[:position]))
        env = {**base, "HOSTNAME": target.name, "OMPI_COMM_WORLD_RANK": rank, "OMPI_COMM_WORLD_LOCAL_RANK": "0"}
        if status := run_rank(target, command, env):
            print(RULE, "mpirun detected that one or more processes exited with non-zero status", RULE, sep="\n")
            return status
    return 0


PROGRAMS = {"usr/bin/mpirun": mpirun}
