"""What the sensors showed over a node's whole plan, and how it compares with the node's peers."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import cast

from ...module_utils.jobs.sensor_summary import GpuSummary
from ..checks.catalog import check_for
from ..checks.sensors import JUDGES, THERMAL, THROTTLING, coverage
from ..checks.step_evidence import StepEvidence
from ..config.profile import Profile
from ..model.checks import Rule
from ..records.kinds import STEP
from ..records.run import Evidence
from .node_report import Metric, NodeReport
from .results import OWN_RULE, Result, result_of
from .thermal_peers import compare_with_peers


def sensor_rules(profile: Profile) -> list[Rule]:
    """A profile that an earlier release stored lacks them, and its tests must still be listed as not verified."""
    checks = map(check_for, JUDGES)
    rules = (profile.rules.get(it.id) or Rule(it.id, it.stage, OWN_RULE, it.defaults, {}) for it in checks)
    return [rule for rule in rules if rule.enabled]


def present_steps(node: NodeReport) -> list[Evidence]:
    """Those behind its present results, in the order in which they ran. The stage `host` leaves the GPUs idle."""
    pieces = (it.evidence for it in node.results if it.evidence and not it.earlier and it.stage != "host")
    steps = {piece.path: piece for piece in pieces if piece.kind == STEP and "watch" in piece.data}
    return sorted((piece for piece in steps.values() if "trial_for" not in piece.data), key=lambda piece: piece.stamp)


def _figures_of(summaries: Sequence[GpuSummary]) -> Iterator[tuple[str, str, float]]:
    for name in dict.fromkeys(name for gpu in summaries for name in gpu["peak"]):
        yield THERMAL, f"peak_{name}", max(gpu["peak"].get(name, 0) for gpu in summaries)
    hardest = max((gpu["mean_at_work"] for gpu in summaries), key=lambda mean: mean.get("power_w", 0))
    yield from (
        (THERMAL, f"loaded_{name}", round(hardest[name])) for name in ("gfx_mhz", "memory_mhz") if name in hardest
    )
    for cause in dict.fromkeys(cause for gpu in summaries for cause in gpu["throttled_percent"]):
        yield THROTTLING, f"{cause}_percent", max(gpu["throttled_percent"].get(cause, 0) for gpu in summaries)


def _figures(steps: Sequence[Evidence]) -> Iterator[Metric]:
    sensors = [piece.step["sensors"] for piece in steps if "sensors" in piece.data]
    for address in dict.fromkeys(address for it in sensors for address in it["gpus"]):
        for check_id, name, value in _figures_of([it["gpus"][address] for it in sensors if address in it["gpus"]]):
            yield Metric(id=check_id, subject=address, name=name, value=value)
    for device in dict.fromkeys(device for it in sensors for device in it["others"]):
        peak = max(it["others"][device]["peak_c"] for it in sensors if device in it["others"])
        yield Metric(id=THERMAL, subject=device, name="peak_temperature_c", value=peak)


def _summaries(node: NodeReport, steps: Sequence[Evidence]) -> Iterator[Result]:
    results = [cast(StepEvidence, piece.data) for piece in steps]
    for rule in sensor_rules(node.settings.profile):
        yield result_of(rule, coverage(rule.id, results), steps[-1])


def review_sensors(nodes: Sequence[NodeReport]) -> Iterator[tuple[str, list[Result]]]:
    """For nodes of one GPU model. What fails a node was found in each step's own evidence, and is in the ledger."""
    tested = [(node, steps) for node in nodes if (steps := present_steps(node))]
    for node, steps in tested:
        node.sensor_figures = list(_figures(steps))
        yield node.host, list(_summaries(node, steps))
    yield from compare_with_peers(tested)
