"""`node.outlier`: a figure that is within its limit, but far worse than those of the node's peers."""

from __future__ import annotations

import json
import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ..checks.comparisons import OUTLIER, compared_with, shortfall_percent
from ..model.checks import FAIL, PASS, WARN, Finding, Rule
from ..model.text import counted, figure
from .kept_comparisons import with_kept_failures
from .node_report import NodeReport
from .results import Result

# The median absolute deviation of normal noise, times this, is its standard deviation.
MAD_TO_SIGMA = 1.4826
REMEDY = (
    "Compare the node's firmware, settings and cooling with its peers', then measure again with acceptance_force=true. "
    "If the gap stays, take it to the vendor."
)


@dataclass(frozen=True)
class Sample:
    result: Result
    metric: str
    value: float
    gpu: str
    """The address, if the figure is one GPU's."""
    kind: tuple[str, ...]
    """Figures of one kind were measured in the same way. All GPUs are of one kind, whatever their slots."""


@dataclass(frozen=True)
class Spread:
    nodes: int
    median: float
    sigma: float
    of: str


def samples_of(node: NodeReport) -> Iterator[Sample]:
    gpus = node.history.last_known.get("gpus") or {}
    for result in (result for result in node.results if result.finding.metrics and not result.earlier):
        subject = result.finding.subject
        gpu = subject if subject in gpus else ""
        method = json.dumps(result.evidence.data.get("params") if result.evidence else None, sort_keys=True)
        for metric, value in result.finding.metrics.items():
            if math.isfinite(value):
                kind = (node.settings.profile.name, result.id, metric, "" if gpu else subject, method)
                yield Sample(result, metric, value, gpu, kind)


def _spread(figures: list[tuple[str, float]], of: str) -> Spread:
    median = statistics.median(value for _host, value in figures)
    deviation = statistics.median(abs(value - median) for _host, value in figures)
    return Spread(len({host for host, _value in figures}), median, MAD_TO_SIGMA * deviation, of)


def _outlier(sample: Sample, spread: Spread, rule: Rule) -> Result | None:
    if (
        sample.result.finding.status == FAIL  # Its own check has said so.
        or shortfall_percent(sample.metric, sample.value, spread.median) < rule["min_gap_percent"]
        or abs(sample.value - spread.median) < rule["min_deviations"] * spread.sigma
    ):
        return None
    what = " ".join(filter(None, [sample.result.id, "" if sample.gpu else sample.result.finding.subject]))
    observed = (
        f"{what}: {sample.metric} is {figure(sample.value)}, {compared_with(sample.value, spread.median)} "
        f"the median of {figure(spread.median)} among {spread.nodes} nodes of {spread.of}"
    )
    expected = f"within {rule['min_gap_percent']:g} % of the median"
    finding = Finding(FAIL if rule["fail"] else WARN, observed, expected, sample.gpu or sample.result.id, REMEDY)
    # In the stage of the measurement, so that only a run of that stage fails for it.
    return Result(OUTLIER, sample.result.stage, rule.source, finding, sample.result.evidence)


def _judge(pairs: list[tuple[Sample, Spread]], rule: Rule) -> list[Result]:
    compared = [(sample, spread) for sample, spread in pairs if spread.nodes >= rule["min_group_size"]]
    results = [result for sample, spread in compared if (result := _outlier(sample, spread, rule))]
    expected = f"within {rule['min_gap_percent']:g} % of the median, or within the peers' own scatter"
    if rule["fail"] and len(compared) < len(pairs):
        alone = dict.fromkeys(sample.result.id for sample, spread in pairs if spread.nodes < rule["min_group_size"])
        observed = f"not compared, as fewer than {rule['min_group_size']} nodes have the figure: {', '.join(alone)}"
        finding = Finding(WARN, observed, expected, remedy="Judge again when more nodes have been measured.")
        results.append(Result(OUTLIER, "", rule.source, finding))
    if compared and not results:
        checks = ", ".join(dict.fromkeys(sample.result.id for sample, _spread in compared))
        finding = Finding(PASS, f"{counted(len(compared), 'figure')} compared: {checks}", expected)
        results.append(Result(OUTLIER, "", rule.source, finding))
    return results


def outliers(nodes: Iterable[NodeReport]) -> Iterator[tuple[str, list[Result]]]:
    """Peers share a profile and a group. A group that is too small gives way to all nodes of the profile."""
    samples = [(node, list(samples_of(node))) for node in nodes]
    figures: dict[tuple[str | None, tuple[str, ...]], list[tuple[str, float]]] = defaultdict(list)
    for node, own in samples:
        for sample in own:
            for group in {node.settings["group"], None}:
                figures[group, sample.kind].append((node.host, sample.value))
    spreads = {(group, kind): _spread(found, group or kind[0]) for (group, kind), found in figures.items()}

    def judge(node: NodeReport, own: list[Sample], rule: Rule) -> list[Result]:
        pairs = []
        for sample in own:
            near = spreads[node.settings["group"], sample.kind]
            pairs.append((sample, near if near.nodes >= rule["min_group_size"] else spreads[None, sample.kind]))
        return _judge(pairs, rule)

    for node, own in samples:
        rule, kept = node.settings.profile.rules.get(OUTLIER), node.kept_comparisons.get(OUTLIER, [])
        results = judge(node, own, rule) if rule and rule.enabled else []
        yield node.host, with_kept_failures(results, (result for it in kept for result in judge(node, own, it)))
