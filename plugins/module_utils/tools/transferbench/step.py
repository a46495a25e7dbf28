"""Runs TransferBench's all-to-all or peer-to-peer preset, or the six example tests that AMD's guide sets limits for."""

from __future__ import annotations

import math

from ...base.machine import Facts
from ..context import StepContext
from ..gpu_results import WRONG_DATA, GpuResults
from .output import parse_a2a, parse_messages, parse_p2p, parse_tests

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


def _take_table(survey: GpuResults, table: Facts, prefix: str = "") -> None:
    what = prefix.replace("_", "-", 1).replace("_", " ") + "bandwidth"
    gpus, average = survey.gpus, table["average_gbps"]
    pairs = {(gpus[a], gpus[b]): gbps for (a, b), gbps in table["pairs"].items() if max(a, b) < len(gpus)}
    for (source, destination), gbps in pairs.items():
        survey.figure(f"{prefix}pair_gbps", gbps, source, destination)
    survey.expect_pairs([pair for pair, gbps in pairs.items() if gbps], f"a {what}")
    if len(pairs) < len(table["pairs"]):
        survey.doubt("TransferBench lists more GPUs than the driver does")
    if not average:
        survey.doubt(f"there is no average {what}")
        return
    survey.figure(f"{prefix}average_gbps", average)
    if pairs and not math.isclose(average, sum(pairs.values()) / len(pairs), rel_tol=AVERAGE_TOLERANCE):
        survey.doubt(f"the average {what} of {average:g} GB/s does not fit its table")


def _take_examples(survey: GpuResults, text: str) -> None:
    transfers = parse_tests(text)
    for test, names in enumerate(EXAMPLES.values(), 1):
        for transfer, name in enumerate(names):
            if gbps := transfers.get((test, transfer)):
                survey.figure(name, gbps)
            else:
                survey.doubt(f"example test {test} gave no bandwidth")


def assess(survey: GpuResults, test: str, text: str) -> Facts:
    messages = parse_messages(text)
    for line in messages["mismatches"][:1]:
        survey.fault(WRONG_DATA, line)
    for line in messages["errors"][:3]:
        survey.doubt(line[:300])
    if test == "a2a":
        _take_table(survey, parse_a2a(text))
    elif test == "p2p":
        for name, table in parse_p2p(text).items():
            _take_table(survey, table, f"{name}_")
    else:
        _take_examples(survey, text)
    return {**survey.result(), "version": messages["version"]}


def run_transferbench(context: StepContext, params: Facts) -> Facts:
    survey, argument = GpuResults.of_node(context, params["gpus"]), params["test"]
    if argument == "examples":
        path, text = f"{context.folder}/examples.cfg", "".join(f"{line}\n" for line in EXAMPLES)
        context.machine.write_bytes(path, text.encode())
        context.keep({"source": path, "text": text})
        argument = context.machine.locate(path)
    completed = context.execute([params.get("path") or "TransferBench", argument])
    survey.ran(completed)
    return assess(survey, params["test"], completed.stdout)
