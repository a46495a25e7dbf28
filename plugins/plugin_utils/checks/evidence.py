"""Reads an inventory for the checks. What is absent raises NoEvidence, with the node's own reason where it gave one."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from typing import Any

from .model import PASS, UNKNOWN, Facts, Finding, Rule


class NoEvidence(Exception):
    def __init__(self, reason: str, remedy: str = "") -> None:
        super().__init__(reason)
        self.remedy = remedy or "Correct what kept this from being read, then run again."


def need(facts: Facts, path: str) -> Any:
    """The value at a dotted path, such as `host.os`."""
    value: Any = facts
    for key in path.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    if value is None:
        raise NoEvidence(facts.get("unreadable", {}).get(path) or f"{path} could not be read")
    return value


def gpus_of(facts: Facts, rule: Rule) -> dict[str, Facts]:
    """The GPUs of the profile's model. `gpu.count` answers for any others, and for those that are missing."""
    gpus = {at: gpu for at, gpu in need(facts, "gpus").items() if gpu["device_id"] == rule.gpu["device_id"]}
    if not gpus:
        raise NoEvidence(f"there is no {rule.gpu['model']} to examine", "See gpu.count.")
    return gpus


def from_smi(facts: Facts, value: Any, subcommand: str, what: str) -> Any:
    """`value`, which `amd-smi SUBCOMMAND` should have supplied."""
    if value is None:
        reason = facts["unreadable"].get(f"amd-smi {subcommand}") or f"amd-smi {subcommand} gave no {what}"
        raise NoEvidence(reason, f"Make `amd-smi {subcommand}` work as root with the driver loaded, then run again.")
    return value


def each_gpu(
    facts: Facts, rule: Rule, examine: Callable[[str, Facts], Iterable[Finding]], expected: str
) -> list[Finding]:
    """What `examine` has against each GPU, or one pass for them all."""
    gpus = gpus_of(facts, rule)
    findings: list[Finding] = []
    unread: dict[tuple[str, str], list[str]] = {}
    for address, gpu in gpus.items():
        try:
            for finding in examine(address, gpu):
                findings.append(finding)
        except NoEvidence as problem:
            unread.setdefault((str(problem), problem.remedy), []).append(address)
    for (reason, remedy), addresses in unread.items():
        subjects = [""] if len(addresses) == len(gpus) else addresses
        findings += [Finding(UNKNOWN, reason, expected, subject, remedy) for subject in subjects]
    return findings or [Finding(PASS, f"{len(gpus)} GPUs: {expected}", expected)]


def version_key(version: str) -> tuple[int, ...]:
    """7.14 is above 7.2, and 7.0 equals 7.0.0."""
    parts = [int(part) for part in re.findall(r"[0-9]+", version)]
    return tuple(parts + [0] * (4 - len(parts)))
