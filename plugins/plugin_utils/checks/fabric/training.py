"""What the cluster's training runs prove about one of their nodes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ....module_utils.tools.fabric.measurements import Measurement
from ....module_utils.tools.training.assessment import FAILURES, troubles
from ...model.checks import FAIL, NOT_RUN, UNKNOWN, Finding, Reason, Rule
from ...model.text import host_list
from ..training.findings import finding_of, findings_of, of_a_sound_run
from ..training.recipe import criteria_of

MORE_NODES = "Name another model or use more nodes, attest to it with acceptance_training_cluster=false, or waive it."


def too_few(rule: Rule) -> str:
    return f"training {rule['model']} takes at least {criteria_of(rule)['min_nodes']} healthy nodes"


def not_trained(rule: Rule) -> Finding:
    return Finding(NOT_RUN, f"not run yet: {too_few(rule)}", rule["requirement"], remedy="Run the stage fabric.")


def run_findings(run: Measurement, rule: Rule) -> list[Finding]:
    if "training" not in run:
        return [Finding(UNKNOWN, "; ".join(run["problems"]), remedy="Deal with that, then run the stage again.")]
    return findings_of(run["training"], rule)


def _undecided(found: Finding, suspects: tuple[str, ...]) -> Finding:
    observed = f"cannot tell which of {host_list(suspects)} is at fault: {found.observed}"
    return replace(found, status=UNKNOWN, observed=observed, metrics={}, code=Reason.CANNOT_TELL_WHICH_NODE)


def _of_one_run(host: str, run: Measurement, rule: Rule) -> Iterator[Finding]:
    """Nothing, if other nodes account for all that went wrong."""
    if not (training := run.get("training")):
        yield from run_findings(run, rule)
    elif found := troubles(training, criteria_of(rule)):
        for trouble in found:
            own = finding_of(trouble, rule)
            if trouble.node == host:
                yield own
            elif trouble.node is None:
                yield _undecided(own, trouble.suspects) if trouble.kind in FAILURES else own
    elif len(training["nodes"]) < criteria_of(rule)["min_nodes"]:
        yield Finding(NOT_RUN, f"{too_few(rule)}, and {len(training['nodes'])} took part", remedy=MORE_NODES)
    else:
        for own in of_a_sound_run(training, rule):
            yield _undecided(own, tuple(training["nodes"])) if own.status == FAIL else own


def node_findings(host: str, runs: list[Measurement], rule: Rule) -> Iterator[Finding]:
    found = [finding for run in runs for finding in _of_one_run(host, run, rule)]
    yield from found
    if not any(_of_one_run(host, runs[-1], rule)):
        named = host_list(str(it.node) for it in troubles(runs[-1]["training"], criteria_of(rule)))
        remedy = f"Deal with {named}, then run the stage again."
        yield Finding(NOT_RUN, f"the run was spoilt by {named}, and not made again ({too_few(rule)})", remedy=remedy)
