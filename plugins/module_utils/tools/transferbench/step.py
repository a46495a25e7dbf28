"""Runs TransferBench's all-to-all or peer-to-peer preset, or the six example tests that AMD's guide sets limits for."""

from __future__ import annotations

import math

from ..context import StepContext
from ..gpu_results import FaultKind, GpuParams, GpuResults, GpuToolResult
from .output import Table, parse_a2a, parse_messages, parse_p2p, parse_tests

TESTS = ("a2a", "p2p", "examples")
# Packages do not install examples/example.cfg in one place, and a site's copy may have been edited.
EXAMPLES = {
    "1 4 (G0->G0->G1)": ["test1_gbps"],
    "1 1 (G0->D0->G1)": ["test2_gbps"],
    "-2 (G0->G0->G1 4 1M) (G1->G1->G0 8 2M)": ["test3_forward_gbps", "test3_back_gbps"],
    "1 32 (N0->G0->G0)": ["test4_gbps"],
    "1 4 (C0->C0->N0)": ["test5_gbps"],
    "1 16 (G0->G0->G0G1)": ["test6_gbps"],
}
AVERAGE_TOLERANCE = 0.05


class TransferBenchParams(GpuParams):
    test: str


class TransferBenchResult(GpuToolResult, total=False):
    version: str | None


def program_of(params: TransferBenchParams) -> str:
    return params.get("path") or "TransferBench"


def _take_table(results: GpuResults, table: Table, prefix: str = "") -> None:
    what = prefix.replace("_", "-", 1).replace("_", " ") + "bandwidth"
    gpus, average = results.gpus, table["average_gbps"]
    pairs = {(gpus[a], gpus[b]): gbps for (a, b), gbps in table["pairs"].items() if max(a, b) < len(gpus)}
    for (source, destination), gbps in pairs.items():
        results.figure(f"{prefix}pair_gbps", gbps, source, destination)
    results.expect_pairs([pair for pair, gbps in pairs.items() if gbps], f"a {what}")
    if len(pairs) < len(table["pairs"]):
        results.doubt("TransferBench lists more GPUs than the driver does")
    if not average:
        results.doubt(f"there is no average {what}")
        return
    results.figure(f"{prefix}average_gbps", average)
    if pairs and not math.isclose(average, sum(pairs.values()) / len(pairs), rel_tol=AVERAGE_TOLERANCE):
        results.doubt(f"the average {what} of {average:g} GB/s does not fit its table")


def _take_examples(results: GpuResults, text: str) -> None:
    transfers = parse_tests(text)
    for test, names in enumerate(EXAMPLES.values(), 1):
        for transfer, name in enumerate(names):
            if gbps := transfers.get((test, transfer)):
                results.figure(name, gbps)
            else:
                results.doubt(f"example test {test} gave no bandwidth")


def assess(results: GpuResults, test: str, text: str) -> TransferBenchResult:
    messages = parse_messages(text)
    for line in messages["mismatches"][:1]:
        results.fault(FaultKind.WRONG_DATA, line)
    for line in messages["errors"][:3]:
        results.doubt(line[:300])
    if test == "a2a":
        _take_table(results, parse_a2a(text))
    elif test == "p2p":
        for name, table in parse_p2p(text).items():
            _take_table(results, table, f"{name}_")
    else:
        _take_examples(results, text)
    return {**results.result(), "version": messages["version"]}


def run_transferbench(context: StepContext, params: TransferBenchParams) -> TransferBenchResult:
    results, argument = GpuResults.of_node(context, params["gpus"]), params["test"]
    if argument == "examples":
        path, text = f"{context.folder}/examples.cfg", "".join(f"{line}\n" for line in EXAMPLES)
        context.machine.write_bytes(path, text.encode())
        context.keep({"source": path, "text": text})
        argument = context.machine.locate(path)
    completed = context.execute([program_of(params), argument])
    results.ran(completed)
    return assess(results, params["test"], completed.stdout)
