"""hipcc, and the finance benchmark that it "builds". The stand-in computes nothing, and its figures are made up."""

from __future__ import annotations

import contextlib
import fcntl
import itertools
import json
import os
import zlib

from ..catalogue import fault
from ..node import Node
from ..standin import complain, option, run_load
from .pci import DEVICES, GPUS

PROGRAM = "sim/finance_bench"
# A node makes 160 timed launches, which would take too long if each started Python.
BUILT = f"""#!/bin/sh
if [ "$1" = time ]; then
    for launch in "launch-$7-$5"-*; do cat "$launch" && exec rm "$launch"; done
    exit 1
fi
root=${{0%/*}}
while [ -n "$root" ] && [ ! -e "$root/{PROGRAM}" ]; do root=${{root%/*}}; done
exec "$root/{PROGRAM}" "$@"
"""
MOST_LAUNCHES = 10
SUPPLEMENTAL = {"acceptance_stages": "supplemental"}
FIXED_COST_S, WATTS = 2e-4, 1000
ITEMS_PER_S = {"lmm": 2.5e8, "barrier": 4e6, "binomial": 1e7, "black_scholes": 8e8}
KNOWN_ANSWERS = {
    "lmm": {"fixed_shocks": "same_numbers", "first_chunk": "same_numbers"},
    "barrier": {"first_option": "same_numbers", "quadrature": "standard_errors"},
    "binomial": {"lattice_table": "formula"},
    "black_scholes": {"first_option": "formula", "formula_table": "formula"},
}
SIZE_CHECKS = {
    "lmm": {"reference": "same_numbers", "totals": "same_numbers", "model_price": "standard_errors"},
    "barrier": {"reference": "same_numbers"},
    "binomial": {"reference": "formula"},
    "black_scholes": {"reference": "formula"},
}


def hipcc(node: Node, argv: list[str]) -> int:
    if "--version" in argv:
        print("HIP version: simulated")
        return 0
    if not any(word.endswith(".cpp") and os.path.exists(word) for word in argv):
        return complain("hipcc: error: no input files")
    with open(option(argv, "-o", default="a.out"), "w") as file:
        file.write(BUILT)
        os.fchmod(file.fileno(), 0o755)
    return 0


def _say(kind: str, **values: object) -> None:
    print(json.dumps({"finance": kind, **values}))


def _check(name: str, rule: str, size: int, error: float = 0) -> None:
    _say(
        "check", name=name, rule=rule, size=size, compared=1, worst_error=error, index=0, observed=1 + error, expected=1
    )


def _digest(*what: object) -> str:
    return f"{zlib.crc32(repr(what).encode()):08x}" * 8


def _validate(workload: str, sizes: list[int], trouble: str) -> None:
    for name, rule in {"philox_vector": "exact", "first_option_inputs": "formula", **KNOWN_ANSWERS[workload]}.items():
        _check(name, rule, 0)
    for size in sizes:
        for name, rule in {"outputs_not_finite": "exact", **SIZE_CHECKS[workload]}.items():
            _check(name, rule, size, 2**-10 if (trouble, name) == ("wrong", "reference") else 0)
        _say("output", size=size, digest=_digest(workload, size, trouble in ("wrong", "stuck_bit")))


def _time(workload: str, size: int, trouble: str, slowness: float) -> None:
    seconds = (FIXED_COST_S + size / ITEMS_PER_S[workload]) * slowness
    calls = max(10, int(2 / seconds) + 1)
    first = last = _digest(workload, size, trouble == "stuck_bit")
    if trouble == "flipped_bit":
        calls, last = 7, _digest("flipped")
        _say("changed", size=size, call=calls, index=size // 3, observed=1 + 2**-52, expected=1)
    _say(
        "launch",
        size=size,
        cold_s=3 * seconds,
        warm_calls=calls,
        mean_s=seconds,
        min_s=0.98 * seconds,
        max_s=1.06 * seconds,
        ci_pct=2.5 if trouble == "noisy" else 0.3,
        converged=trouble not in ("noisy", "flipped_bit"),
        host_cpu_s=seconds,
        energy_j=WATTS * seconds * calls,
        energy_source="energy_counter",
        first_digest=first,
        last_digest=last,
    )


def finance_bench(node: Node, argv: list[str]) -> int:
    """Validates, and leaves each launch's output in a file. Knobs, by GPU address: `slowness` and `trouble`."""
    workload, gpu = option(argv, "--workload"), option(argv, "--gpu")
    sizes = [int(size) for size in option(argv, "--sizes").split(",")]
    if not node.exists(f"{DEVICES}/{gpu}/driver") or not node.exists("sys/module/amdgpu"):
        return complain(f"no usable GPU at {gpu}")
    name = f"AMD Instinct {node.model['name']} (simulated)"
    device = {"backend": "hip", "workload": workload, "address": gpu, "name": name, "width": 64}
    device["numa_bound"] = "--cpus" in argv
    _say("device", **device)
    with open(node.path(PROGRAM)) as program:
        fcntl.flock(program, fcntl.LOCK_EX)  # The GPUs start together, and each would warm the whole node.
        run_load(node, "finance_bench")
    knobs = node.knobs("finance")
    trouble, slowness = knobs.get("trouble", {}).get(gpu, ""), knobs.get("slowness", {}).get(gpu, 1)
    _validate(workload, sizes, trouble)
    _say("end")
    for size, launch in itertools.product(sizes, range(MOST_LAUNCHES)):
        scatter = node.random("finance", workload, gpu, size, launch).uniform(0, 0.005)
        with open(f"launch-{gpu}-{size}-{launch}", "w") as file, contextlib.redirect_stdout(file):
            _say("device", **device)
            _time(workload, size, trouble, slowness + scatter)
            _say("end")
    return 0


PROGRAMS = {"opt/rocm/bin/hipcc": hipcc, PROGRAM: finance_bench}


@fault("finance.lmm", subject=GPUS[3], variables=SUPPLEMENTAL)
def finance_flipped_bit(node: Node) -> None:
    """One GPU now and then flips the last bit of one output."""
    node.set_knobs("finance", trouble={GPUS[3]: "flipped_bit"})


@fault("finance.lmm", subject=GPUS[5], variables=SUPPLEMENTAL)
def finance_slow_gpu(node: Node) -> None:
    """One GPU computes the right prices, 15 % slower than the other seven."""
    node.set_knobs("finance", slowness={GPUS[5]: 1.15})


@fault("finance.lmm", "unknown", variables=SUPPLEMENTAL)
def hipcc_missing(node: Node) -> None:
    """ROCm is installed without its compiler."""
    node.remove("opt/rocm/bin/hipcc")
