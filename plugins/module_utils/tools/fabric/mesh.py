"""`fabric.mesh`: each NIC pings its rail's NIC on a few other nodes, with packets that fill the MTU."""

from __future__ import annotations

import math
import re
import shlex
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from ...base.machine import Completed
from ..context import StepContext
from ..outcome import Outcome, outcome_of
from ..rccl.launch import across, require_program
from ..rccl.request import Launch
from .measurements import Details, Measurement, Measurements, RailResult
from .params import FabricNode, FabricParams, Rail
from .perftest import launcher_trouble

WAIT_S = 3
PAIR_S = 120
SMALL_BYTES = 56
# It ends with the first reply. A second, small packet tells a small MTU from a dead path.
PROBE = (
    "for size in {full} {small}; do said=$(timeout --foreground {limit} {command} -s $size {target} 2>&1); status=$?; "
    """echo "acceptance: probe {number} $size $status ${{said//$'\\n'/; }}"; [ $status = 0 ] && break; done"""
)
SMALL_MTU = "Set the MTU of this NIC's switch port, and of the links between the switches, to the NIC's or more."
NO_PATH = "Check this NIC's address, routes and cable, the VLAN and routes of its switch port, and that ICMP may pass."


class Probe(NamedTuple):
    rail: int
    source: Rail
    target: Rail

    @property
    def mtu(self) -> int:
        return min(self.source["mtu"], self.target["mtu"])

    @property
    def payload(self) -> int:
        return self.mtu - (48 if ":" in self.source["address"] else 28)


def mesh_pairs(nodes: Sequence[str]) -> list[list[str]]:
    """A ring, which joins all nodes, and chords a third of the way round, which cross the spine. At most 2n pairs."""
    count, pairs = len(nodes), dict[frozenset[int], list[str]]()
    for step in (1, math.ceil(count / 3)):
        for first, second in ((first, (first + step) % count) for first in range(count)):
            if first != second:
                pairs.setdefault(frozenset((first, second)), [nodes[first], nodes[second]])
    return list(pairs.values())


def _probes(source: FabricNode, target: FabricNode, cross_rail: bool) -> list[Probe]:
    ends = list(zip(source["rails"], target["rails"]))
    probes = [Probe(number, *pair) for number, pair in enumerate(ends)]
    crossing = [Probe(number, own, ends[(number + 1) % len(ends)][1]) for number, (own, _other) in enumerate(ends)]
    return probes + crossing * (cross_rail and len(ends) > 1)


def _line(ping: str, number: int, probe: Probe) -> str:
    """RoCE uses both the address and the interface, whatever the routing rules would choose."""
    argv = [ping, "-n", "-c", "1", "-i", "0.2", "-w", str(WAIT_S), "-M", "do"]
    argv += ["-I", probe.source["netdev"], "-I", probe.source["address"]]
    sizes, target = {"full": probe.payload, "small": SMALL_BYTES}, shlex.quote(probe.target["address"])
    return PROBE.format(**sizes, limit=WAIT_S + 2, command=shlex.join(argv), target=target, number=number)


def reply_in(output: str, number: int, size: int) -> tuple[bool | None, str]:
    """Whether a reply came, or None if ping did not say, and what ping complained of."""
    if not (line := re.search(rf"^acceptance: probe {number} {size} ([0-9]+) (.*)", output, re.M)):
        return None, "it did not run"
    received = re.search(r"[0-9]+ packets transmitted, ([0-9]{1,9}) received", line[2])
    said = next((it for it in line[2].split("; ") if re.match(r"From |\S*ping: ", it)), "")
    if received and (int(received[1]) > 0) == (line[1] == "0"):
        return line[1] == "0", said
    if re.search("unreachable|No route to host|Cannot assign requested address", said):
        return False, said
    return None, said or f"ping exited {line[1]}: {line[2][:200]}"


def _result(number: int, probe: Probe, hosts: Sequence[str], completed: Completed) -> RailResult:
    (full, said), (small, _said) = (reply_in(completed.stdout, number, it) for it in (probe.payload, SMALL_BYTES))
    problem, remedy = said, ""
    if probe.source["address"] == probe.target["address"]:  # The node has answered itself.
        full, problem, remedy = False, f"both have the address {probe.source['address']}", "Give each NIC its own."
    elif full is None and completed.problem:
        problem, remedy = launcher_trouble(completed)
    elif full is False:
        problem = f"small packets pass, and those of {probe.mtu} bytes do not" if small else "no reply"
        problem, remedy = problem + f" ({said})" * bool(said), SMALL_MTU if small else NO_PATH
    devices = [probe.source["device"], probe.target["device"]]
    way = f"from {devices[0]} of {hosts[0]} to {devices[1]} of {hosts[1]}"
    return {
        "program": "ping",
        "rail": number,
        "devices": devices,
        "problem": "" if full else f"{way}: {problem}",
        "remedy": remedy,
        "broken": full is False,
        "gbit_s": None,
        "latency_us": None,
    }


def _ping_pair(context: StepContext, params: FabricParams, members: Sequence[str]) -> Measurement:
    source, target = (params["nodes"][name] for name in members)
    machine, probes, ping = context.machine, _probes(source, target, params["cross_rail"]), source["ping"] or "ping"
    lines = [_line(machine.sysroot + ping, number, probe) for number, probe in enumerate(probes)]
    script = {source["address"]: [require_program(machine, ping), *lines, "exit 0"]}
    seconds = PAIR_S + 2 * WAIT_S * len(probes)
    completed = context.execute(across(machine, Launch(**params["launch"]), script, 1, seconds).argv, timeout_s=seconds)
    rails = [_result(number, probe, members, completed) for number, probe in enumerate(probes)]
    outcome = outcome_of([], [rail["problem"] for rail in rails if rail["problem"]])
    return {**outcome, **Details(rails=rails, good=outcome["outcome"] == Outcome.PASSED)}


def _why_not_probed(node: FabricNode) -> str:
    if not node.get("ping"):
        return "ping is not installed"
    bare = [rail["device"] for rail in node["rails"] if "address" not in rail]
    return f"no routable RoCE address on {', '.join(bare) or 'any NIC'}" if bare or not node["rails"] else ""


def probe_mesh(measurements: Measurements, params: FabricParams, nodes: list[str]) -> list[str]:
    """Returns the nodes that are named."""
    reasons = {name: _why_not_probed(params["nodes"][name]) for name in nodes}
    groups: dict[str, list[str]] = defaultdict(list)
    for name in (name for name in nodes if not reasons[name]):
        groups[params["nodes"][name]["group"]].append(name)
    for name in (name for name in nodes if reasons[name] or len(groups[params["nodes"][name]["group"]]) < 2):
        reason = reasons[name] or "no other node could be probed"
        details = Details(members=[name], folder=f"{measurements.context.folder}/{name}", good=True, not_probed=reason)
        measurements.done.append({**outcome_of([], [reason]), **details})

    def test(context: StepContext, members: Sequence[str]) -> Measurement:
        return _ping_pair(context, params, members)

    timeout_s = 3 * PAIR_S
    for pair in measurements.together(test, [pair for able in groups.values() for pair in mesh_pairs(able)], timeout_s):
        pair["round"] = 0
    return [name for able in groups.values() for name in measurements.in_pairs(test, able, timeout_s).named(able)]
