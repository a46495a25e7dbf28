"""The rccl-tests programs, on one node or under the stand-in mpirun.

Knobs of the topic `rccl`: `speed` scales the bandwidth, `fabric_speed` scales it only across nodes, `fabric_outcome` is
an outcome only across nodes, and `without_mpi` makes each copy run alone.
Outcomes for script_load: wrong_values, init_error, gpu_hang.
"""

from __future__ import annotations

import os
from collections.abc import Iterator

from ..catalogue import fault
from ..node import Node
from ..standin import complain, load_script, run_load, script_load
from .gpu import hip_order
from .mpi import world

# For each collective: busbw over algbw as a multiple of (n-1)/n (0 where the two are equal), its bandwidth
# relative to all_reduce, and its redop and root cells.
COLLECTIVES = {
    "all_reduce": (2, 1.0, "sum", -1),
    "all_gather": (1, 0.97, "none", -1),
    "reduce_scatter": (1, 0.98, "sum", -1),
    "gather": (1, 1.05, "none", 0),
    "scatter": (1, 1.03, "none", 0),
    "broadcast": (0, 0.95, "none", 0),
    "reduce": (0, 0.85, "sum", 0),
    "alltoall": (1, 0.9, "none", -1),
    "alltoallv": (1, 0.55, "", -1),
    "sendrecv": (0, 0.15, "sum", -1),
}
UNCHECKED_IN_PLACE = ("alltoall", "alltoallv", "sendrecv")
FLAGS = {
    "-t": ("nthreads", "1"),
    "-g": ("ngpus", "1"),
    "-b": ("minbytes", "32M"),
    "-e": ("maxbytes", "32M"),
    "-i": ("stepbytes", "1M"),
    "-f": ("stepfactor", "1"),
    "-n": ("iters", "20"),
    "-w": ("warmup_iters", "5"),
    "-N": ("run_cycles", "1"),
    "-c": ("check", "1"),
    "-d": ("datatype", "float"),
    "-o": ("op", "sum"),
    "-r": ("root", "0"),
    "-T": ("timeout", "0"),
}
HEADER = """\
#
#                                                              out-of-place                       in-place
#       size         count      type   redop    root     time   algbw   busbw #wrong     time   algbw   busbw #wrong
#        (B)    (elements)                               (us)  (GB/s)  (GB/s)            (us)  (GB/s)  (GB/s)"""
LATENCY_US = 45
ACROSS_NODES = {"alltoall": 0.24, "alltoallv": 0.3, "sendrecv": 0.83}


def read_flags(argv: list[str]) -> dict[str, str] | None:
    """None when the usage is to be printed."""
    values = dict(FLAGS.values())
    names = {spelling: name for flag, (name, _) in FLAGS.items() for spelling in (flag, f"--{name}")}
    words = iter(argv[1:])
    for word in words:
        flag, attached = word.partition("=")[::2] if word.startswith("--") else (word[:2], word[2:])
        if flag not in names:
            return None
        values[names[flag]] = attached or next(words, "")
    return values


def size_in_bytes(text: str) -> int:
    number = text.rstrip("KMGkmgBbi")
    suffix = text[len(number) :][:1].upper()
    return int(float(number) * 1024 ** ["", "K", "M", "G"].index(suffix))


def sizes(first: int, last: int, factor: int, step: int) -> Iterator[int]:
    while first <= last:
        yield first
        first = max(first * factor if factor > 1 else first + step, first + 1)


def peak_of(nodes: list[Node], collective: str) -> float:
    """The slowest node sets the pace."""
    peak = (
        nodes[0].model["busbw_gb_s"] * COLLECTIVES[collective][1] * min(n.knobs("rccl").get("speed", 1) for n in nodes)
    )
    if len(nodes) > 1:
        peak *= ACROSS_NODES.get(collective, 0.96) * min(node.knobs("rccl").get("fabric_speed", 1) for node in nodes)
    return float(peak)


def print_rows(
    nodes: list[Node], collective: str, ranks: int, sweep: list[int], flags: dict[str, str], wrong: bool
) -> list[float]:
    """Returns every bus bandwidth printed."""
    node, checked = nodes[0], flags["check"] != "0"
    multiple, _relative, redop, root = COLLECTIVES[collective]
    ratio = multiple * (ranks - 1) / ranks if multiple else 1
    noise = node.random("rccl", collective, len(node.calls(f"{collective}_perf")))
    peak = peak_of(nodes, collective)
    bandwidths = []
    for requested in sweep:
        size = requested // ranks // 16 * 16 * ranks if multiple == 1 else requested
        count = size // 4 // (ranks if multiple == 1 else 1)
        row = f"{size:12d}  {count:12d}  {flags['datatype']:>8}  {redop:>6}  {root:6d}"
        for in_place in (False, True):
            micros = (LATENCY_US + size * (ratio or 0.2) / peak / 1e3) * noise.uniform(0.99, 1.01)
            algbw = size / micros / 1e3
            errors = "1024" if wrong and requested == sweep[-1] else "0"
            if not checked or (in_place and collective in UNCHECKED_IN_PLACE):
                errors = "N/A"
            decimals = 0 if micros >= 10000 else 1 if micros >= 100 else 2
            row += f"  {micros:7.{decimals}f}  {algbw:6.2f}  {algbw * ratio:6.2f}  {errors:>5}"
            bandwidths.append(algbw * ratio)
        print(row)
    return bandwidths


def outcome_on(node: Node, program: str, nodes: int) -> str:
    return str(load_script(node, program).get("outcome") or (nodes > 1 and node.knobs("rccl").get("fabric_outcome")))


def print_ranks(members: list[tuple[Node, int]], gpus_per_process: int) -> int:
    """Returns their number."""
    print("#\nrccl-tests: Version simulated:0000000\n# Using devices")
    places = [
        f"Pid {os.getpid():6d} on {node.name:>10} device {device:2d} [{gpu[:-2]}] AMD Instinct {node.model['name']}"
        for node, processes in members
        for device, gpu in enumerate(hip_order(node)[: processes * gpus_per_process])
    ]
    print(*(f"#  Rank {rank:2d} Group  0 {place}" for rank, place in enumerate(places)), sep="\n")
    return len(places)


def perf(node: Node, argv: list[str]) -> int:
    program, flags = argv[0], read_flags(argv)
    if flags is None:
        print(f"USAGE: {program} ", *(f"\t[{flag},--{name} <value>] " for flag, (name, _) in FLAGS.items()), sep="\n")
        return 0
    try:
        first, last, step = (size_in_bytes(flags[name]) for name in ("minbytes", "maxbytes", "stepbytes"))
        factor, cycles, ranks = int(flags["stepfactor"]), int(flags["run_cycles"]), int(flags["ngpus"])
        ranks *= int(flags["nthreads"])
    except ValueError:
        return complain("invalid size specified", 255)
    members = [(node, 1)] if node.knobs("rccl").get("without_mpi") else world(node)
    if members[0][0].root != node.root:
        return 0  # Only rank 0 prints.
    nodes = [member for member, _processes in members]
    outcomes = {member.name: outcome_on(member, program, len(nodes)) for member in nodes}
    for member, processes in members:
        if not 0 < ranks * processes <= (found := len(hip_order(member))):
            print(f"Invalid number of GPUs: {ranks * processes} requested but only {found} were found.")
            return 3
    print(f"# Collective test starting: {program}")
    print(
        f"# nThread {flags['nthreads']} nGpus {flags['ngpus']} minBytes {first} maxBytes {last} "
        f"step: {f'{factor}(factor)' if factor > 1 else f'{step}(bytes)'} warmup iters: {flags['warmup_iters']} "
        f"iters: {flags['iters']} agg iters: 1 validation: {flags['check']} graph: 0"
    )
    ranks = print_ranks(members, ranks)
    for name in [name for name, outcome in outcomes.items() if outcome == "init_error"]:
        print(f"{name}: Test NCCL failure common.cu.cpp:1291 'unhandled cuda error'")
        print(f" .. {name} pid {os.getpid()}: Test failure common.cu.cpp:1165")
        return 3
    print(HEADER)
    for name in [name for name, outcome in outcomes.items() if outcome == "gpu_hang"]:
        print("HW Exception by GPU node-2 (Agent handle: 0x55d0c0de0000) reason :GPU Hang")
        if len(nodes) > 1:
            print(f"[{name}:{os.getpid()}] *** Process received signal ***")
        return 134
    for member in nodes:
        run_load(member, program)
    wrong, bandwidths = flags["check"] != "0" and "wrong_values" in outcomes.values(), []
    for cycle in range(1, cycles + 1):
        if cycles > 1:
            print(f"# Testing {cycle} cycle.")
        sweep = list(sizes(first, last, factor, step))
        bandwidths += print_rows(nodes, program.removesuffix("_perf"), ranks, sweep, flags, wrong)
    print("# Errors with asterisks indicate errors that have exceeded the maximum threshold.")
    print(f"# Out of bounds values : {'2 FAILED' if wrong else '0 OK'}")
    print(f"# Avg bus bandwidth    : {sum(bandwidths) / max(len(bandwidths), 1):g} ")
    print(f"#\n# Collective test concluded: {program}\n")
    return int(wrong)


PROGRAMS = {f"opt/rccl-tests/build/{collective}_perf": perf for collective in COLLECTIVES}


@fault("rccl.all_reduce")
def rccl_slow(node: Node) -> None:
    """All-reduce reaches about 280 GB/s."""
    node.set_knobs("rccl", speed=280 / node.model["busbw_gb_s"])


@fault("rccl.all_reduce", "warn", model="mi355x")
def rccl_marginal(node: Node) -> None:
    """All-reduce reaches about 330 GB/s, between the limits of the two editions."""
    node.set_knobs("rccl", speed=330 / node.model["busbw_gb_s"])


@fault("rccl.all_reduce")
def rccl_wrong_values(node: Node) -> None:
    """All-reduce is fast, but some of its sums are wrong."""
    script_load(node, "all_reduce_perf", outcome="wrong_values")


@fault("rccl.all_reduce")
def rccl_gpu_hang(node: Node) -> None:
    """ROCm aborts the all-reduce because a GPU has hung."""
    script_load(node, "all_reduce_perf", outcome="gpu_hang")


@fault("rccl.all_reduce", "unknown", variables={"acceptance_overrides": {"rccl.all_reduce": {"timeout_s": 5}}})
def rccl_hangs(node: Node) -> None:
    """All-reduce prints its header and never ends."""
    script_load(node, "all_reduce_perf", hang=True)


@fault("rccl.all_reduce")
def pcie_errors_during_rccl(node: Node) -> None:
    """Uncorrectable PCIe errors appear during an all-reduce that passes."""
    script_load(node, "all_reduce_perf", plant=["pcie_aer_errors"])
