"""Reads an inventory for the checks. What is absent raises NoEvidence, with the node's own reason where it gave one."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import TypeVar

from ...module_utils.base.facts import BaseFacts, Gpu, Host, Inventory
from ...module_utils.base.version_text import version_or_none
from ..model.checks import PASS, UNKNOWN, WARN, Finding, Rule

T = TypeVar("T")


class NoEvidence(Exception):
    def __init__(self, reason: str, remedy: str = "") -> None:
        super().__init__(reason)
        self.remedy = remedy or "Correct what kept this from being read, then run again."


def need(facts: BaseFacts, value: T | None, source: str) -> T:
    """`value`, which was taken from `facts`. `source` is its name under `unreadable`, such as `host.os`."""
    if value is None:
        raise NoEvidence(facts.get("unreadable", {}).get(source) or f"{source} could not be read")
    return value


def host_of(facts: Inventory) -> Host:
    return facts.get("host") or {}


def gpus_of(facts: BaseFacts, rule: Rule) -> dict[str, Gpu]:
    """The GPUs of the profile's model. `gpu.count` answers for any others, and for those that are missing."""
    found = need(facts, facts.get("gpus"), "gpus")
    gpus = {at: gpu for at, gpu in found.items() if gpu["device_id"] == rule.gpu["device_id"]}
    if not gpus:
        raise NoEvidence(f"there is no {rule.gpu['model']} to examine", "See gpu.count.")
    return gpus


def _smi_gap(facts: Inventory, subcommand: str, what: str) -> NoEvidence:
    reason = facts["unreadable"].get(f"amd-smi {subcommand}") or f"amd-smi {subcommand} gave no {what}"
    return NoEvidence(reason, f"Make `amd-smi {subcommand}` work as root with the driver loaded, then run again.")


def from_smi(facts: Inventory, value: T | None, subcommand: str, what: str) -> T:
    """`value`, which `amd-smi SUBCOMMAND` should have supplied."""
    if value is None:
        raise _smi_gap(facts, subcommand, what)
    return value


def from_metrics_table(facts: Inventory, gpu: Gpu, value: T | None, subcommand: str, what: str) -> T:
    """The same, for what amd-smi takes from the driver's gpu_metrics. It decodes only the versions that it knows."""
    table, counters = gpu.get("gpu_metrics"), gpu.get("counters")
    undecoded = table and counters and counters["pcie_l0_to_recovery"] is None and counters["pcie_nak_sent"] is None
    if value is None and table and undecoded and f"amd-smi {subcommand}" not in facts["unreadable"]:
        tool, driver = facts.get("versions", {}).get("amd_smi"), facts["driver"]["version"]
        raise NoEvidence(
            f"amd-smi {subcommand} gave no {what}: it shows nothing of the driver's gpu_metrics {table['version']} "
            f"(amd-smi {tool or 'of unknown version'}, amdgpu {driver or 'of the kernel'})",
            "amd-smi and the driver probably do not match. Install the ROCm and the amdgpu of one release.",
        )
    return from_smi(facts, value, subcommand, what)


def not_verified(observed: str, remedy: str) -> Finding:
    """For what could hide a fault, but which a healthy node may be unable to show."""
    return Finding(WARN, observed, remedy=remedy, not_verified=True)


def not_recorded(what: str) -> Finding:
    return not_verified(f"this reading is from a release that did not record {what}", "Run accept.yml again.")


def rocm_before(facts: Inventory, release: str) -> bool:
    """An old release excuses a gap, so one that cannot be read does not count as old."""
    installed = host_of(facts).get("rocm", {}).get("version")
    reported = version_or_none(facts.get("versions", {}).get("rocm")) or version_or_none(installed)
    return reported is not None and version_key(reported) < version_key(release)


def predates_ecc_blocks(gpu: Gpu) -> bool:
    """Whether this is a format 1 reading, whose gaps cannot be closed and were no bar to acceptance."""
    return "counters" in gpu and "ecc_blocks" not in gpu


def demand(
    facts: Inventory, gpu: Gpu, value: object, subcommand: str, what: str, since: str = "0"
) -> Iterator[Finding]:
    """Something that could hide a fault, and that real nodes show from the ROCm release `since` on."""
    if value is not None:
        return
    if rocm_before(facts, since):
        yield not_verified(
            f"amd-smi gave no {what}, as is usual before ROCm {since}", f"Install ROCm {since} or later."
        )
    elif predates_ecc_blocks(gpu):
        yield not_verified(f"amd-smi {subcommand} gave no {what}", "Run accept.yml again.")
    else:
        raise _smi_gap(facts, subcommand, what)


def each_gpu(
    facts: Inventory, rule: Rule, examine: Callable[[str, Gpu], Iterable[Finding]], expected: str
) -> list[Finding]:
    """What `examine` has against each GPU, or one pass for them all.

    A finding with no subject is made once if it holds for every GPU, and otherwise for each that it holds for.
    """
    gpus = gpus_of(facts, rule)
    findings: list[Finding] = []
    shared: dict[str, tuple[Finding, list[str]]] = {}
    for address, gpu in gpus.items():
        found = []
        try:
            for finding in examine(address, gpu):
                found.append(finding)
        except NoEvidence as problem:
            found.append(Finding(UNKNOWN, str(problem), remedy=problem.remedy))
        for finding in found:
            if finding.subject:
                findings.append(finding)
            else:
                shared.setdefault(finding.observed, (finding, []))[1].append(address)
    for finding, addresses in shared.values():
        subjects = [""] if len(addresses) == len(gpus) else addresses
        findings += [replace(finding, expected=finding.expected or expected, subject=subject) for subject in subjects]
    return findings or [Finding(PASS, f"{len(gpus)} GPUs: {expected}", expected)]


def version_key(version: str) -> tuple[int, ...]:
    """7.14 is above 7.2, and 7.0 equals 7.0.0."""
    parts = [int(part) for part in re.findall(r"[0-9]+", version)]
    return tuple(parts + [0] * (4 - len(parts)))
