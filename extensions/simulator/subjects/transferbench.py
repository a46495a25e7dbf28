"""TransferBench, with the plain tables of 1.62 or, under the knob `borders`, those of newer releases."""

from __future__ import annotations

import re

from ..catalogue import fault
from ..node import Node
from ..standin import complain, script_load
from .benchmarks import PERFORMANCE, REQUIRED_MODEL, rate, start_load, visible_gpus
from .pci import GPUS

BYTES = 1 << 28


def cell(gbps: float | None, digits: int) -> str:
    return f"{'N/A':>10}" if gbps is None else f"{gbps:10.{digits}f}"


def pair_rates(node: Node, name: str) -> list[list[float | None]]:
    gpus = visible_gpus(node)
    return [[None if gpu == peer else rate(node, name, gpu, peer) for peer in gpus] for gpu in gpus]


def mean(rows: list[list[float | None]]) -> float:
    rates = [gbps for row in rows for gbps in row if gbps is not None]
    return sum(rates) / len(rates)


def gpu_columns(count: int) -> str:
    return "".join(f"{'GPU':>7} {index:02d}" for index in range(count))


def all_to_all(node: Node, bar: str) -> None:
    rows = pair_rates(node, "a2a_gbps")
    print(f"Summary: [{BYTES} bytes per Transfer] [GFX:8] [1 Read(s) 1 Write(s)]\n{'=' * 75}")
    print(f"{bar}SRC\\DST{bar}{gpu_columns(len(rows))}{bar}    STotal{bar}    Actual{bar}")
    for index, row in enumerate(rows):
        rates, cells = [gbps for gbps in row if gbps], "".join(cell(gbps, 2 if bar else 3) for gbps in row)
        print(f"{bar}GPU {index:02d} {bar}{cells}{bar}{sum(rates):10.3f}{bar}{min(rates) * len(rates):10.3f}{bar}")
    print(f"\nAverage   bandwidth (GPU Timed): {mean(rows):8.3f} GB/s")
    print(f"Aggregate bandwidth (GPU Timed): {mean(rows) * len(rows) * (len(rows) - 1):8.3f} GB/s")


def peer_to_peer(node: Node) -> None:
    host = rate(node, "pcie_gbps")
    for mode, corner, name in (("Uni", "SRC+EXE\\DST", "one_way_gbps"), ("Bi", "SRC\\DST", "two_way_gbps")):
        rows = pair_rates(node, name)
        print(f"{mode}directional copy peak bandwidth GB/s [Local read / Remote write] (GPU-Executor: GFX)")
        print(f"{corner:>12}    CPU 00    CPU 01   {gpu_columns(len(rows))}")
        for cpu in range(2):
            print(f"  CPU {cpu:02d}  ->{cell(90, 2) * 2}   {cell(host * 0.8, 2) * len(rows)}")
        for index, row in enumerate(rows):
            back = [other[index] for other in rows]
            both = [there and here and there + here for there, here in zip(row, back)]
            local: list[float | None] = [gbps or 1700 for gbps in row]
            lines = {" ->": local} if mode == "Uni" else {" ->": row, "<- ": back, "<->": both}
            for arrow, rates in lines.items():
                print(f"  GPU {index:02d} {arrow}{cell(host, 2) * 2}   {''.join(cell(gbps, 2) for gbps in rates)}")
        print(f"{'':25}  CPU->CPU  CPU->GPU  GPU->CPU  GPU->GPU")
        print(
            f"Averages (During {mode:>3}Dir):{cell(90, 2)}{cell(host * 0.8, 2)}{cell(host, 2)}{cell(mean(rows), 2)}\n"
        )


def configured(node: Node, text: str, bar: str) -> None:
    gpus = visible_gpus(node)
    tests = [line for line in text.splitlines() if line.strip() and not line.startswith("#")]
    for number, test in enumerate(tests, 1):
        print(f"Test {number}:")
        for index, (source, executor, target, size) in enumerate(re.findall(r"\((\w+)->(\w+)->(\w+) ?(.*?)\)", test)):
            if source[0] == "G":
                gbps = rate(node, "one_way_gbps", gpus[int(source[1])], gpus[int(target[-1])]) * (0.85 if size else 1)
            else:
                gbps = rate(node, "stream_mbps", gpus[0]) / 3000 if executor[0] == "G" else 20
            figures = f"{bar} {gbps:7.3f} GB/s {bar} {BYTES / gbps / 1e6:8.3f} ms {bar} {BYTES:12d} bytes {bar}"
            print(f" Executor: GPU 0{executor[1]} {figures} {gbps:7.3f} GB/s (sum)")
            print(f"     Transfer {index:02d}  {figures} {source} -> {executor}:004 -> {target}")


def transferbench(node: Node, argv: list[str]) -> int:
    if not start_load(node, argv[0]):
        return 0
    knobs, what = node.knobs("transferbench"), (argv[1:] or [""])[0]
    bar = "│" if knobs.get("borders") else ""
    print(f"TransferBench v{'1.66.00' if bar else '1.62.00'}\n{'=' * 63}")
    if knobs.get("mismatch"):
        print("Transfer 12: Unexpected mismatch at index 4096 of destination 0: Expected 52.00000 Actual: 0.00000")
        return 1
    if what == "a2a":
        all_to_all(node, bar)
    elif what == "p2p":
        peer_to_peer(node)
    else:
        try:
            with open(what, encoding="utf-8") as file:
                configured(node, file.read(), bar or "|")
        except OSError:
            return complain(f"[ERROR] Unable to open transfer configuration file: [{what}]")
    return 0


PROGRAMS = {"opt/rocm/bin/TransferBench": transferbench}


@fault("transferbench.a2a", subject=f"{GPUS[1]} to {GPUS[4]}", variables=PERFORMANCE, model=REQUIRED_MODEL)
def xgmi_pair_slow(node: Node) -> None:
    """One xGMI link runs at half speed in one direction. The averages still pass."""
    node.set_knobs("benchmarks", links={f"{GPUS[1]}>{GPUS[4]}": 0.5})


@fault("transferbench.a2a", "unknown", variables=PERFORMANCE, model=REQUIRED_MODEL)
def transferbench_silent(node: Node) -> None:
    """TransferBench prints nothing and exits 0."""
    script_load(node, "TransferBench", outcome="silent")


@fault("transferbench.a2a", variables=PERFORMANCE, model=REQUIRED_MODEL)
def transferbench_mismatch(node: Node) -> None:
    """Data arrives changed."""
    node.set_knobs("transferbench", mismatch=True)
