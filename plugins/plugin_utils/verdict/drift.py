"""`node.drift`: what has changed since the run in which the node was first accepted."""

from __future__ import annotations

import json
import statistics
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TypedDict

from ...module_utils.base.facts import Gpu
from ..checks.comparisons import DRIFT, ERRORS, FIRMWARE, PARTS, PERFORMANCE, SETTINGS, compared_with, shortfall_percent
from ..config.waivers_and_repairs import ACCESS
from ..model.checks import FAIL, PASS, WARN, Finding, Rule
from ..model.text import figure
from ..records.run import Damaged, Evidence, Run
from .identity import Identity, gpu_serials
from .node_report import Metric, NodeReport
from .outliers import samples_of
from .results import ACCEPTED, CheckEntry, Result

SECTIONS = {"parts": PARTS, "software": FIRMWARE, "setup": SETTINGS}
INTENDED = "If this was intended, set accepted_since of node.drift to the date of the change."
REMEDIES = {
    PERFORMANCE: "Look for a change of firmware, settings or cooling. Failing that, take both results to the vendor.",
    ERRORS: "Run the burn-in again with acceptance_force=true, and tell the vendor if the count keeps rising.",
    **dict.fromkeys(SECTIONS.values(), INTENDED),
}
_SERIOUS = ("uncorrectable", "deferred", "retired", "pending", "unreservable")
UNREAD = "not on record"


@dataclass(frozen=True)
class Baseline:
    run: str
    reading: Evidence
    evidence: dict[str, Evidence]
    """What the verdict rested on, by path."""
    metrics: dict[tuple[str, str, str], list[float]]


class _SealedNode(TypedDict):
    """What is read of a node in an earlier verdict.json."""

    verdict: str
    simulated: bool
    checks: list[CheckEntry]
    metrics: list[Metric]


def _accepted_in(run: Run) -> dict[str, _SealedNode]:
    """By host, from the verdict that was sealed with the run."""
    try:
        content = run.read("verdict.json") if run.sealed else b""
        nodes = json.loads(content)["nodes"] if b'"verdict": "accepted"' in content else {}
    except Damaged:
        return {}  # An interrupted run has no verdict, and record.integrity answers for an altered one.
    return {host: entry for host, entry in nodes.items() if entry["verdict"] == ACCEPTED}


def _baseline(run: Run, entry: _SealedNode, node: NodeReport) -> Baseline | None:
    cited = {check.get("evidence"): check["id"] for check in entry["checks"]}
    evidence = {piece.path: piece for piece in node.history.evidence if piece.path in cited and not piece.damage}
    access = next(check.get("evidence") for check in entry["checks"] if check["id"] == ACCESS)
    if access not in evidence or entry["simulated"] != bool(node.history.last_known.get("simulated")):
        return None
    metrics = defaultdict(list)
    for metric in entry["metrics"]:
        metrics[metric["id"], metric["subject"], metric["name"]].append(metric["value"])
    return Baseline(run.id, evidence[access], evidence, metrics)


def _baselines(runs: list[Run], nodes: dict[str, tuple[NodeReport, Rule]]) -> Iterator[tuple[str, Baseline]]:
    """The first acceptance, not the latest: a slow decline would pass from each run to the next."""
    waiting = dict(nodes)
    for run in runs:
        started = run.about.get("started_at", "")
        wanted = [
            host
            for host, (node, rule) in waiting.items()
            if run.id < node.history.evidence[-1].run and started >= (rule["accepted_since"] or "")
        ]
        accepted = _accepted_in(run) if wanted else {}
        for host in (host for host in wanted if host in accepted):
            if baseline := _baseline(run, accepted[host], waiting[host][0]):
                del waiting[host]
                yield host, baseline


def _flattened(name: str, value: object) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _flattened(f"{name} {key}", item)
    elif value is not None:
        yield name, value if isinstance(value, str) else json.dumps(value)


def _spelt_out(section: Mapping[str, str]) -> dict[str, str]:
    """An identity holds each family of settings as one JSON text."""
    flat: dict[str, str] = {}
    for name, text in section.items():
        flat.update(_flattened(name, json.loads(text) if text.startswith('{"') or text == "{}" else text))
    return flat


def _change(name: str, then: str, now: str) -> str:
    if name != "kernel arguments" or sorted(then.split()) == sorted(now.split()):
        return f"{name} was {then}, is {now}"
    gone, added = ([word for word in a.split() if word not in b.split()] for a, b in ((then, now), (now, then)))
    return f"{name}: removed {' '.join(gone) or 'none'}; added {' '.join(added) or 'none'}"


def _changes(then: Mapping[str, str], now: Mapping[str, str]) -> Iterator[str]:
    """The same change on several GPUs is told once."""
    gpus: dict[str, list[str]] = defaultdict(list)
    for name in {**then, **now}:
        if then.get(name) != now.get(name):
            _gpu, address, rest = name.split(" ", 2) if name.startswith("GPU ") else ("", "", name)
            gpus[_change(rest, then.get(name, UNREAD), now.get(name, UNREAD))].append(address)
    for text, addresses in gpus.items():
        yield (f"{len(addresses)} GPUs: " if addresses[1:] else f"GPU {addresses[0]}: " if addresses[0] else "") + text


def _identity_in_run(node: NodeReport, inventory: Evidence) -> Identity:
    """The BMC is read only at the start of a run, so the reading after the load lacks its settings."""
    readings = [piece for piece in node.history.inventories if piece.run == inventory.run]
    setup = {name: text for piece in readings for name, text in node.history.identity_at(piece)["setup"].items()}
    return {**node.history.identity_at(inventory), "setup": setup}


def _configuration(node: NodeReport, baseline: Baseline) -> Iterator[tuple[str, str, str]]:
    then, now = (_identity_in_run(node, piece) for piece in (baseline.reading, node.history.inventories[-1]))
    for section, kind in SECTIONS.items():
        if then[section] != now[section]:
            # A family that is read for the first time, by a newer release or a BMC added since, has not changed.
            comparable = {name: text for name, text in now[section].items() if name in then[section] or kind == PARTS}
            changes = _changes(_spelt_out(then[section]), _spelt_out(comparable))
            yield from ((kind, kind, text) for text in changes)


def _counts(gpu: Gpu) -> dict[str, int]:
    pages = {f"pages {state}": count for state, count in (gpu.get("bad_pages") or {}).items()}
    return {name: count for name, count in {**(gpu.get("counters") or {}), **pages}.items() if isinstance(count, int)}


def _errors(node: NodeReport, baseline: Baseline, rule: Rule) -> Iterator[tuple[str, str, str]]:
    then, now = baseline.reading.inventory, node.history.last_known
    rebooted = then["host"].get("boot_id") != now["host"].get("boot_id")
    identities = node.history.identity_at(baseline.reading), node.history.identity
    for address, gpu in (now.get("gpus") or {}).items():
        if not gpu_serials(identities[0], address) & gpu_serials(identities[1], address):
            continue  # Another part, which is reported as such.
        before, counters = _counts(then["gpus"][address]), gpu.get("counters") or {}
        for name, count in _counts(gpu).items():
            # Counters start from zero when the driver does. Bad pages are kept in the GPU.
            restarted = (rebooted or count < before.get(name, 0)) and name in counters
            new = count - (0 if restarted else before.get(name, 0))
            if new > (0 if name.endswith(_SERIOUS) else rule["max_new_corrected_errors"]):
                yield ERRORS, address, f"{name}: {new} new, {count} in all"


def _judge(node: NodeReport, baseline: Baseline, rule: Rule) -> list[Result]:
    when = f"when accepted on {baseline.reading.recorded_at[:10]} (run {baseline.run.partition('-')[0]})"

    def drifted(kind: str, subject: str, observed: str, stage: str, evidence: Evidence | None) -> Result:
        finding = Finding(FAIL if kind in rule["fail_on"] else WARN, observed, f"as {when}", subject, REMEDIES[kind])
        return Result(DRIFT, stage, rule.source, finding, evidence)

    changes = [*_configuration(node, baseline), *_errors(node, baseline, rule)]
    results = [drifted(*change, "", node.history.current) for change in changes]
    methods = [piece.data.get("params") for piece in baseline.evidence.values()]
    measured: dict[str, None] = {}
    for sample in samples_of(node):
        result, piece = sample.result, sample.result.evidence
        earlier = baseline.metrics.get((result.id, result.finding.subject, sample.metric))
        if not earlier or not piece or piece.run <= baseline.run or piece.data.get("params") not in methods:
            continue
        measured[result.id], was = None, statistics.median(earlier)
        if shortfall_percent(sample.metric, sample.value, was) >= rule["min_gap_percent"]:
            what = " ".join(filter(None, [result.id, "" if sample.gpu else result.finding.subject]))
            observed = f"{what}: {sample.metric} was {figure(was)}, is {figure(sample.value)}"
            observed += f" ({compared_with(sample.value, was)})"
            results.append(drifted(PERFORMANCE, sample.gpu or result.id, observed, result.stage, piece))
    observed = f"the same parts, firmware and settings as {when}, and no notable new errors"
    observed += f"; measured again: {', '.join(measured) or 'nothing'}"
    return results or [Result(DRIFT, "", rule.source, Finding(PASS, observed), node.history.current)]


def drift(runs: list[Run], nodes: Mapping[str, NodeReport]) -> Iterator[tuple[str, list[Result]]]:
    """Nothing for a node that has not been examined since it was accepted."""
    watched = {
        host: (node, rule)
        for host, node in nodes.items()
        if (rule := node.rule_that_compares(DRIFT)) and rule.enabled and node.history.current
    }
    for host, baseline in _baselines(runs, watched):
        node, rule = watched[host]
        yield host, _judge(node, baseline, rule)
