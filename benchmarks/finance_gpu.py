"""Validates and times each finance workload on this machine's first GPU, beside PyTorch and the card's own peaks.

Needs PyTorch for that card, and nvcc or hipcc. It needs no network, no Ansible and no root.
"""

from __future__ import annotations

import argparse
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import torch

from benchmarks import finance_torch
from plugins.module_utils.base.machine import Machine
from plugins.module_utils.tools.context import StepContext
from plugins.module_utils.tools.finance.build import COMPILERS, compiler_flags
from plugins.module_utils.tools.finance.records import GpuRecord
from plugins.module_utils.tools.finance.request import DEFAULTS, make_params
from plugins.module_utils.tools.finance.session import GpuSession, Turn
from plugins.module_utils.tools.finance.workloads import WORKLOADS, size_label
from plugins.plugin_utils.checks.finance.sources import SOURCE_FOLDER, source_digest

TIMES_PYTORCH, LATTICE_SHARE = 3, 0.5
# For each path or option. docs/finance.md says how they were counted.
OPERATIONS = {"lmm": 2380 * (21 + 25), "barrier": 32 * 1024 * 95, "binomial": 4 * 1024 * 1025 // 2}
UPLOADED_BYTES = {"black_scholes": 5 * 8}
CPU_SIZES = {"lmm": 4096, "barrier": 32, "binomial": 128, "black_scholes": 16384}
TIME_LIMIT_S = 600


@dataclass(frozen=True)
class Card:
    name: str
    backend: str
    target: str
    address: str
    device: torch.device


def first_card() -> Card:
    if not torch.cuda.is_available():
        sys.exit(f"PyTorch {torch.__version__} sees no GPU. To try the benchmark itself, add BENCH_OPTIONS=--cpu.")
    gpu = torch.cuda.get_device_properties(0)
    address = f"{gpu.pci_domain_id:04x}:{gpu.pci_bus_id:02x}:{gpu.pci_device_id:02x}.0"
    backend, target = ("hip", gpu.gcnArchName) if torch.version.hip else ("cuda", f"sm_{gpu.major}{gpu.minor}")
    return Card(gpu.name, backend, target, address, torch.device("cuda"))


def build(card: Card, source: Path, folder: str) -> str:
    program = f"{folder}/{source.stem}"
    command = [COMPILERS[card.backend], *compiler_flags(card.backend, card.target), f"-I{SOURCE_FOLDER}"]
    subprocess.run([*command, str(source), "-o", program, "-ldl"], check=True)
    return program


def peaks(card: Card, folder: str) -> tuple[float, float]:
    """FP64 operations and uploaded bytes a second."""
    program = build(card, Path(__file__).with_name("gpu_peaks.cpp"), folder)
    sizes = (1 << 8, 1 << 20) if card.backend == "cpu" else (1 << 18, 1 << 27)
    operations, uploaded = subprocess.check_output([program, card.address, *map(str, sizes)]).split()
    return float(operations), float(uploaded)


def run_kernels(card: Card, context: StepContext, program: str, name: str, size: int) -> GpuRecord:
    """As on a node. Launches that do not converge are cut short, to keep within the time limit."""
    rule = {"min_seconds": 0, "max_seconds": 0.2} if card.backend == "cpu" else {"max_seconds": 10}
    params = make_params(name, {**DEFAULTS, **rule, "backend": card.backend, "sizes": [size]}, source_digest())
    session = GpuSession(context.machine, params, [program], card.address)
    turn = Turn(context, params, [session])
    turn.validate()
    turn.measure(size, [card.address])
    return session.record


def pytorch_seconds(card: Card, name: str, size: int) -> float:
    """The fastest of three calls, since the first is cold."""
    call, times = finance_torch.prepared_call(name, size, card.device), []
    for _ in range(3):
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    torch.cuda.empty_cache()
    return min(times)


def compare(card: Card, folder: str) -> list[str]:
    """Prints the table, and returns what is wrong or under its target."""
    program = build(card, SOURCE_FOLDER / "main.cpp", folder)
    peak_operations, peak_bytes = peaks(card, folder)
    finance_torch.check_known_answers(card.device)
    print(f"{card.name}, PyTorch {torch.__version__}")
    print(f"Measured peaks: {peak_operations / 1e12:.3g} TFLOP/s in FP64, {peak_bytes / 1e9:.3g} GB/s from the host")
    print(f"{'workload':<14}{'size':>8}{'ms':>10}{'spread':>9}{'PyTorch ms':>12}{'ratio':>8}  share")
    context, problems = StepContext(Machine(), folder, TIME_LIMIT_S), []
    for name, workload in WORKLOADS.items():
        size = CPU_SIZES[name] if card.backend == "cpu" else workload.headline
        record = run_kernels(card, context, program, name, size)
        if wrong := record["faults"] + record["doubts"]:
            problems += [f"{name}: {problem}" for problem in wrong]
            continue
        (timing,) = record["measurements"]
        assert timing["time_s"]
        ours, theirs = timing["time_s"], pytorch_seconds(card, name, size)
        if name in OPERATIONS:
            share, of = OPERATIONS[name] * size / ours / peak_operations, "FP64"
        else:
            share, of = UPLOADED_BYTES[name] * size / ours / peak_bytes, "the bus"
        print(
            f"{name:<14}{size_label(size):>8}{1e3 * ours:>10.3f}{timing['spread_pct']:>7.1f} %{1e3 * theirs:>12.1f}"
            f"{theirs / ours:>8.1f}  {100 * share:.0f} % of {of}{'' if timing['converged'] else ' (not converged)'}",
            flush=True,
        )
        if card.backend != "cpu" and theirs < TIMES_PYTORCH * ours:
            problems.append(f"{name}: under {TIMES_PYTORCH} x PyTorch")
        if card.backend != "cpu" and name == "binomial" and share < LATTICE_SHARE:
            problems.append(f"{name}: under {LATTICE_SHARE:.0%} of the FP64 peak")
    return problems


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpu", action="store_true", help="try the benchmark on the CPU, small and with no targets")
    card = Card("CPU", "cpu", "native", "cpu", torch.device("cpu")) if parser.parse_args().cpu else first_card()
    with tempfile.TemporaryDirectory() as folder:
        try:
            sys.exit("\n".join(compare(card, folder)) or None)
        except (FileNotFoundError, subprocess.CalledProcessError) as error:
            sys.exit(str(error))


if __name__ == "__main__":
    main()
