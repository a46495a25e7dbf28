"""What only a BMC can see. These checks apply to a node as soon as it has a BMC's answer, or silence, on record."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace

from ...module_utils.remediation.redfish.errors import RedfishError
from ...module_utils.remediation.redfish.resource import Audit, Described
from ...module_utils.remediation.redfish.vendors import SETTINGS, accepted_words, another_server, applies
from ..model import values
from ..model.checks import FAIL, PASS, UNKNOWN, WARN, Check, Finding, Mender, Rule
from .evidence import NoEvidence
from .firmware import REMEDY, compare_versions
from .remedies import REBOOT_PENDING, fixed_by

EVIDENCE = "bmc"
WITHOUT_BMC = (
    "BIOS settings that only a BMC can see (DF C-states, memory interleaving, ten-bit tags, ARI, xGMI), and BMC and "
    "GPU bundle firmware. Set acceptance_bmc to have them checked."
)
_NAMES = values.list_of(values.one_of(*SETTINGS, what="BIOS setting"), commas=True)


class BmcReading(Audit, total=False):
    """As it is stored. It holds either the `problem` or the rest."""

    problem: str
    host_serial: str | None


def _accepted(setting: str, value: object) -> list[str]:
    try:
        return accepted_words(setting, value.split(",") if isinstance(value, str) else value) or ["any"]
    except RedfishError as error:
        raise values.BadInput(str(error)) from None


def wanted_settings(rule: Rule, advice: bool) -> dict[str, list[str]]:
    """The values that will do for each setting. The first is the one that a remedy stages."""
    return {name: rule[name] for name in SETTINGS if rule[name] != ["any"] and (advice or name in rule["required"])}


def _reading(evidence: BmcReading, rule: Rule) -> BmcReading:
    if evidence.get("problem"):
        raise NoEvidence(evidence["problem"], "Correct acceptance_bmc or the BMC, then run again.")
    if rule["same_serial"] and another_server(evidence["host_serial"], evidence["serials"]):
        observed = f"the BMC belongs to server {evidence['serials'][0]}, but this node is {evidence['host_serial']}"
        raise NoEvidence(observed, "Correct the address in acceptance_bmc.")
    return evidence


def _setting(name: str, found: Described, words: list[str], rule: Rule) -> Finding | None:
    required, expected = name in rule["required"], f"{name} {' or '.join(words)}"
    doubt = UNKNOWN if required and name not in rule["judged_from_os"] else WARN
    if "unreadable" in found:
        remedy = f"Name its attribute in acceptance_bios_attributes, or look in the BIOS setup and waive {name}."
        return Finding(doubt, f"{name} is not verified: {found['unreadable']}", expected, name, remedy)
    observed = f"{name} ({found['attribute']}) is {found['current']}"
    remedy = fixed_by("bios") if required else fixed_by("bios", "acceptance_bios_tuning=true")
    if found["current"] in words:
        if found["next_boot"] in words:
            return None
        return Finding(WARN, f"{observed}, but {found['next_boot']} from the next boot", expected, name, remedy)
    if found["next_boot"] in words:
        observed, remedy = f"{observed}; reboot pending", REBOOT_PENDING
    known_wrong = found["current"] in SETTINGS[name]  # Neither Auto nor a word that we do not know proves anything.
    return Finding(FAIL if required and known_wrong else doubt, observed, expected, name, remedy)


def bios_settings(evidence: BmcReading, rule: Rule) -> Iterator[Finding]:
    reading, right, hidden = _reading(evidence, rule), [], []
    for job in reading["jobs"]:
        yield Finding(UNKNOWN, f"BIOS job {job} is unfinished; reboot pending", "no BIOS job", remedy=REBOOT_PENDING)
    for name, words in wanted_settings(rule, advice=True).items():
        found = reading["settings"][name]
        if not applies(name, found, reading["intel"]):
            continue
        if "unreadable" in found and name not in rule["required"]:
            hidden.append(name)
        elif finding := _setting(name, found, words, rule):
            said = "; ".join(reading.get("refused_at_boot", []))
            yield replace(finding, observed=f"{finding.observed} (at boot the BMC said: {said})") if said else finding
        else:
            right.append(f"{name} {found['current']}")
    if hidden:
        remedy = "Look in the BIOS setup, or name the attributes in acceptance_bios_attributes."
        yield Finding(WARN, f"advice that is not verified: {', '.join(hidden)}", "AMD's values", "advice", remedy)
    if right:
        yield Finding(PASS, ", ".join(right), "AMD's values")


def firmware(evidence: BmcReading, rule: Rule) -> Iterator[Finding]:
    reading = _reading(evidence, rule)
    if problem := reading["unreadable"].get("firmware"):
        raise NoEvidence(problem)
    versions = {name.lower(): version for name, version in reading["firmware"].items()}
    baseline = {name.lower(): version for name, version in rule["baseline"].items()}
    for name in dict.fromkeys(["bmc", *versions, *baseline]):
        if not versions.get(name):
            yield Finding(UNKNOWN, f"the BMC gives no version for {name}", "a version", name, REMEDY)
        elif baseline.get(name, versions[name]) != versions[name]:
            yield Finding(FAIL, f"{name} {versions[name]}", f"{baseline[name]} (site baseline)", name, REMEDY)
    if set(versions) == {"bmc"}:
        yield Finding(
            WARN, "not verified: the BMC lists no GPU bundle", "a version", "bundle", "Ask the server's maker."
        )
    yield Finding(PASS, ", ".join(f"{name} {version}" for name, version in versions.items()), "as on its peers")


def firmware_across_group(peers: Mapping[str, BmcReading], rule: Rule) -> dict[str, list[Finding]]:
    fixed = {name.lower() for name in rule["baseline"]}
    versions = {
        host: {name: version for name, version in facts["firmware"].items() if version and name.lower() not in fixed}
        for host, facts in peers.items()
        if facts.get("firmware")
    }
    findings = compare_versions(versions)
    listed = Counter(name for components in versions.values() for name in components)
    for host in versions:
        for name, count in listed.items():
            if name not in peers[host]["firmware"] and count * 2 > len(versions):
                finding = Finding(
                    UNKNOWN, f"the BMC does not list {name}", f"listed, as on {count} nodes", name, REMEDY
                )
                findings.setdefault(host, []).append(finding)
    return findings


CHECKS = [
    Check(
        "bios.redfish",
        "prerequisites",
        "The BIOS settings that only a BMC can see are AMD's",
        bios_settings,
        {
            "required": _NAMES,
            "judged_from_os": _NAMES,
            "same_serial": values.flag,
            **{name: functools.partial(_accepted, name) for name in SETTINGS},
        },
        {"same_serial": True, "judged_from_os": [], **{name: ["any"] for name in SETTINGS}},
        evidence=EVIDENCE,
        per_boot=True,
        mended_by=Mender.REMEDIATE,
    ),
    Check(
        "firmware.bmc",
        "prerequisites",
        "BMC and GPU bundle firmware are the same across the group",
        firmware,
        {"baseline": values.mapping_of(values.quoted), "same_serial": values.flag},
        {"baseline": {}, "same_serial": True},
        evidence=EVIDENCE,
        per_boot=True,
        compare=firmware_across_group,
    ),
]
