"""Drains and undrains Slurm nodes with scontrol, and leaves alone those that someone else took out of service."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from ..base.machine import Facts, Machine, Unreadable

# scontrol expands ranges and lists, and takes ALL for every node.
NODE_NAME = re.compile(r"(?!(?i:all)\Z)[A-Za-z0-9_][A-Za-z0-9_.-]{0,252}\Z")
_WITHOUT_JOBS = {"IDLE", "DOWN", "UNKNOWN", "FUTURE"}
_NAMES_PER_COMMAND = 256


def _node(record: str, owner: str) -> Facts:
    state = re.search(r"^ {3}State=(\S+)", record, re.MULTILINE)
    cpus = re.search(r"^ {3}CPUAlloc=([0-9]+)", record, re.MULTILINE)
    if not state or not cpus:
        raise Unreadable(f"scontrol's record of a node is not understood: {record[:80]!r}")
    base, *flags = state[1].split("+")
    base = base.rstrip("*~#!%$@^-")
    found = re.search(r"^ {3}Reason=(.*?)(?: \[[^][]*@[^][]*\])?$", record, re.MULTILINE)
    reason = found[1] if found else ""
    drained = any(flag.startswith(("DRAIN", "FAIL")) for flag in flags)
    return {
        "state": state[1],
        "reason": reason,
        "allocated": base not in _WITHOUT_JOBS or int(cpus[1]) > 0 or "COMPLETING" in flags,
        "drained": drained,
        "ours": drained and reason.startswith(f"{owner}: "),
        "in_service": not drained and base != "DOWN",
    }


def parse_nodes(text: str, owner: str) -> dict[str, Facts]:
    """The output of `scontrol show nodes`."""
    records = re.split(r"^NodeName=", text, flags=re.MULTILINE)[1:]
    nodes = {(record.split() or [""])[0]: _node(record, owner) for record in records}
    if not nodes:
        raise Unreadable(f"scontrol lists no nodes: {text.strip()[:200]}")
    return nodes


class Slurm:
    def __init__(self, machine: Machine, owner: str, timeout_s: float) -> None:
        self.machine, self.owner, self.timeout_s = machine, owner, timeout_s

    def nodes(self) -> dict[str, Facts]:
        done = self.machine.run(["scontrol", "--all", "show", "nodes"], self.timeout_s)
        if done.problem:
            raise Unreadable(done.problem)
        return parse_nodes(done.stdout, self.owner)

    def plan(self, nodes: Facts, drain: Mapping[str, str], undrain: Sequence[str]) -> dict[str, str]:
        """The reason that each node is to get. An empty one ends the drain."""
        # scontrol strips quotes from a reason's ends, and a line break would forge a line of its output.
        reasons = {name: f"{self.owner}: " + " ".join(text.replace('"', "'").split()) for name, text in drain.items()}
        wanted = {
            name: reason
            for name, reason in reasons.items()
            if (nodes[name]["ours"] or nodes[name]["in_service"]) and reason != nodes[name]["reason"]
        }
        return {**wanted, **{name: "" for name in undrain if nodes[name]["ours"]}}

    def apply(self, plan: Mapping[str, str]) -> list[str]:
        """Returns what went wrong. One refusal does not keep the other nodes from their turn."""
        by_reason, problems = defaultdict(list), []
        for name, reason in plan.items():
            by_reason[reason].append(name)
        for reason, names in by_reason.items():
            # Unlike RESUME, UNDRAIN leaves a node down that has gone down meanwhile.
            change = ["State=DRAIN", f"Reason={reason}"] if reason else ["State=UNDRAIN"]
            for start in range(0, len(names), _NAMES_PER_COMMAND):
                listed = ",".join(names[start : start + _NAMES_PER_COMMAND])
                problems.append(
                    self.machine.run(["scontrol", "update", f"NodeName={listed}", *change], self.timeout_s).problem
                )
        return [problem for problem in dict.fromkeys(problems) if problem]


def update(slurm: Slurm, drain: Mapping[str, str], undrain: Sequence[str], check_mode: bool) -> Facts:
    """`nodes` is read after the drain, so a node that it shows drained and without jobs can get none."""
    nodes = slurm.nodes()
    if unknown := [name for name in (*drain, *undrain) if name not in nodes or not NODE_NAME.match(name)]:
        raise Unreadable(f"Slurm has no node {', '.join(unknown[:8])}; nothing was changed")
    if both := sorted(set(drain) & set(undrain)):
        raise Unreadable(f"{', '.join(both[:8])} cannot be both drained and undrained")
    plan = slurm.plan(nodes, drain, undrain)
    problems = [] if check_mode else slurm.apply(plan)
    before = {name: nodes[name]["reason"] for name in plan}
    if plan and not check_mode:
        # The state decides: scontrol ends the drain of a node that never registered, and yet exits 1.
        nodes = slurm.nodes()
        unchanged = [name for name, reason in plan.items() if nodes.get(name, {}).get("ours") != bool(reason)]
        problems = (problems or [f"Slurm did not change {', '.join(unchanged[:8])}"]) if unchanged else []
    return {
        "changed": bool(plan),
        "nodes": nodes,
        "problems": problems,
        "diff": {"before": before, "after": plan},
    }
