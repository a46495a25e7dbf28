"""Requirements of an edition that this collection has not been set up to run. Someone attests to them, with a file."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TypedDict

from ..model import values
from ..model.checks import NOT_RUN, PASS, Check, Finding, Rule

EVIDENCE = "attestation-{id}"


class Attestation(TypedDict):
    check: str
    owner: str
    statement: str
    file: str
    sha256: str


def attested(attestation: Attestation, rule: Rule) -> Iterator[Finding]:
    observed = (
        f"attested by {attestation['owner']}, not measured here: {attestation['statement']} "
        f"({attestation['file']}, SHA-256 {attestation['sha256']})"
    )
    yield Finding(PASS, observed, rule["requirement"])


def outstanding(rule: Rule) -> Finding:
    remedy = "Run it yourself and add its log to acceptance_attestations, or waive it."
    if "model" in rule.limits:
        remedy = f"To train here, set acceptance_training_image. Or: {remedy}"
    return Finding(NOT_RUN, "outstanding: neither run here nor attested", rule["requirement"], remedy=remedy)


ATTESTED = Check(
    "workload.*",
    "performance",
    "A workload that the edition requires is attested, with its log attached",
    attested,
    {"requirement": values.text},
    evidence=EVIDENCE,
    missing=outstanding,
)
CHECKS = [ATTESTED]
