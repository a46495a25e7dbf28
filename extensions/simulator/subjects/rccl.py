"""The rccl-tests programs, on one node.

The knob `speed` of the topic `rccl` scales the bandwidth. Outcomes for script_load: wrong_values, init_error.
"""

from __future__ import annotations

import os
from collections.abc import Iterator

from ..catalogue import fault
from ..node import Node
from ..standin import complain, load_script, run_load, script_load
from .gpu import hip_order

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


def print_rows(node: Node, collective: str, ranks: int, sweep: list[int], checked: bool, wrong: bool) -> list[float]:
    """Returns every bus bandwidth printed."""
    multiple, relative, redop, root = COLLECTIVES[collective]
    ratio = multiple * (ranks - 1) / ranks if multiple else 1
    noise = node.random("rccl", collective, len(node.calls(f"{collective}_perf")))
    peak = node.model["busbw_gb_s"] * relative * node.knobs("rccl").get("speed", 1)
    bandwidths = []
    for requested in sweep:
        size = requested // ranks // 16 * 16 * ranks if multiple == 1 else requested
        row = f"{size:12d}  {size // 4 // (ranks if multiple == 1 else 1):12d}  {'float':>8}  {redop:>6}  {root:6d}"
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
    gpus, outcome, pid = hip_order(node), load_script(node, program).get("outcome"), os.getpid()
    if not 0 < ranks <= len(gpus):
        print(f"Invalid number of GPUs: {ranks} requested but only {len(gpus)} were found.")
        return 3
    print(f"# Collective test starting: {program}")
    print(
        f"# nThread {flags['nthreads']} nGpus {flags['ngpus']} minBytes {first} maxBytes {last} "
        f"step: {f'{factor}(factor)' if factor > 1 else f'{step}(bytes)'} warmup iters: {flags['warmup_iters']} "
        f"iters: {flags['iters']} agg iters: 1 validation: {flags['check']} graph: 0"
    )
    print("#\nrccl-tests: Version simulated:0000000\n# Using devices")
    for rank, gpu in enumerate(gpus[:ranks]):
        place = f"Pid {pid:6d} on {node.name:>10} device {rank:2d} [{gpu[:-2]}]"
        print(f"#  Rank {rank:2d} Group  0 {place} AMD Instinct {node.model['name']}")
    if outcome == "init_error":
        print(f"{node.name}: Test NCCL failure common.cu.cpp:1291 'unhandled cuda error'")
        print(f" .. {node.name} pid {pid}: Test failure common.cu.cpp:1165")
        return 3
    print(HEADER)
    run_load(node, program)
    checked = flags["check"] != "0"
    wrong, bandwidths = checked and outcome == "wrong_values", []
    for cycle in range(1, cycles + 1):
        if cycles > 1:
            print(f"# Testing {cycle} cycle.")
        sweep = list(sizes(first, last, factor, step))
        bandwidths += print_rows(node, program.removesuffix("_perf"), ranks, sweep, checked, wrong)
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


@fault("rccl.all_reduce", "unknown")
def rccl_hangs(node: Node) -> None:
    """All-reduce prints its header and never ends."""
    script_load(node, "all_reduce_perf", hang=True)


@fault("rccl.all_reduce")
def pcie_errors_during_rccl(node: Node) -> None:
    """Uncorrectable PCIe errors appear during an all-reduce that passes."""
    script_load(node, "all_reduce_perf", plant=["pcie_aer_errors"])
