"""`rvs.<module>`: the modules of the ROCm Validation Suite."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

from ...module_utils.tools.outcome import Outcome
from ...module_utils.tools.rvs.step import RvsResult
from ...module_utils.tools.rvs.tool import RVS
from ...module_utils.tools.spec import defaults_of
from ..model import values
from ..model.checks import PASS, UNKNOWN, Check, Finding, Rule
from . import figures
from .figures import Limit, minimums, pair_limits, run_count, tool_check

_FILES = values.list_of(values.text, commas=True)
_OPTIONS: dict[str, Limit] = {
    name: (convert, defaults_of(RVS.options)[name])
    for name, convert in (("configs", _FILES), ("extra_configs", _FILES), ("runs", run_count))
}


def judge(result: RvsResult, rule: Rule) -> Iterator[Finding]:
    yield from figures.judge(result, rule)
    if result["outcome"] != Outcome.PASSED:
        return
    actions, untargeted = result["actions"], result["actions_without_target"]
    remedy = f"Compare {result['configs'][0]} with the file in RVS's package: it may have been edited."
    if result["elapsed_s"] < (least_s := rule["shortest_run_s"] * rule["runs"]):
        yield Finding(UNKNOWN, f"passed after only {result['elapsed_s']} s", f"at least {least_s:g} s", remedy=remedy)
    if len(untargeted) == len(actions):
        yield Finding(UNKNOWN, "no action has a target, so none could fail", "a target to meet", remedy=remedy)
    names = " and ".join(path.rpartition("/conf/")[2] for path in result["configs"])
    observed = f"{len(actions)} action(s) of {names} passed on {len(result['gpus'])} GPUs"
    observed += f", {rule['runs']} times" if rule["runs"] > 1 else ""
    observed += f"; {len(untargeted)} of them have no target" if untargeted else ""
    yield Finding(PASS, observed, figures.EXPECTED)


def _module(name: str, title: str, expected_s: float, limits: Mapping[str, Limit] | None = None) -> Check:
    every: dict[str, Limit] = {"shortest_run_s": (values.number, 0), **(limits or {})}
    check = tool_check(f"rvs.{name}", f"RVS: {title}", "rvs", {"module": name}, expected_s, every, _OPTIONS)
    return replace(check, judge=judge)


CHECKS = [
    _module("gpup", "every GPU shows its properties", 5),
    _module("peqt", "the PCIe capabilities are as expected", 5),
    _module("gst", "every GPU meets each GEMM target", 2500),
    _module("iet", "every GPU reaches and holds its power target", 600),
    _module("mem", "the GPUs' memory holds its test patterns", 60, minimums("bandwidth_gbps")),
    _module("pebb", "data moves between every CPU and GPU", 240),
    _module("pbqt", "every pair of GPUs are peers and exchange data", 480, pair_limits(warn_percent=80)),
    _module("babel", "the memory bandwidth of every GPU is measured", 300),
]
