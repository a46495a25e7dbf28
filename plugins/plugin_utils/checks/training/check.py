"""`workload.jax_*`: Llama on MaxText where an image or environment is named, and otherwise an attestation."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ....module_utils.tools.training.launch import longest_s
from ....module_utils.tools.training.tool import TRAINING, TrainingResult
from ...model.checks import Check, Finding, Rule, Step
from ..attested import ATTESTED
from ..fabric.check import TESTS, check_of_test
from ..figures import converters_and_defaults
from .findings import findings_of
from .recipe import LAUNCH, LIMITS, MULTI_NODE, SINGLE_NODE, STARTING_S, params_of


def _steps(rule: Rule) -> list[Step]:
    params = params_of(rule)
    return [Step(TRAINING.kind, params, params["duration_s"] + STARTING_S, longest_s(params))]


def _judge(result: TrainingResult, rule: Rule) -> Iterator[Finding]:
    yield from findings_of(result["training"], rule)


def _or_attested(training: Check) -> Check:
    """Both take the same limits, so that an override may stay while no image is named."""
    limits, defaults = converters_and_defaults(LIMITS[training.id])
    shared = replace(ATTESTED, id=training.id, limits={**ATTESTED.limits, **limits}, defaults=defaults)
    trained = replace(training, limits=shared.limits, defaults=defaults)
    return replace(shared, title=f"{training.title}, or that is attested", instead={LAUNCH: trained})


CHECKS = [
    _or_attested(Check(SINGLE_NODE, "performance", "Llama trains on this node", _judge, steps=_steps)),
    _or_attested(check_of_test(MULTI_NODE, TESTS[MULTI_NODE])),
]
