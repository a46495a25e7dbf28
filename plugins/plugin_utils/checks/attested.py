"""Requirements of an edition that this collection does not run. Someone attests to them, with a file."""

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
    return Finding(NOT_RUN, "outstanding: this collection does not run it", rule["requirement"], remedy=remedy)


CHECKS = [
    Check(
        "workload.*",
        "performance",
        "A workload that the edition requires is attested, with its log attached",
        attested,
        {"requirement": values.text},
        evidence=EVIDENCE,
        missing=outstanding,
    ),
]
