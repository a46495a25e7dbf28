"""Firmware and identity. AMD names no versions, so nodes are held to a site's baseline or to each other."""

from __future__ import annotations

import contextlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from ...module_utils.base.facts import Gpu, Inventory
from ...module_utils.base.version_text import is_placeholder
from ..model import values
from ..model.checks import FAIL, PASS, UNKNOWN, Check, Finding, Reason, Rule
from .evidence import NoEvidence, each_gpu, from_smi, gpus_of, host_of, need, not_verified

REMEDY = "Have the server's maker bring this firmware in line, with its own packages only."
NIC = "NIC "


def majority(versions: Mapping[str, str]) -> str | None:
    """The most common version, or None on a tie."""
    ranked = Counter(versions.values()).most_common(2)
    return None if len(ranked) == 2 and ranked[0][1] == ranked[1][1] else ranked[0][0]


def compare_versions(versions_by_host: Mapping[str, Mapping[str, str]]) -> dict[str, list[Finding]]:
    """Findings for the hosts that differ from the rest, given each host's version of each component."""
    by_component: dict[str, dict[str, str]] = defaultdict(dict)
    for host, components in versions_by_host.items():
        for component, version in components.items():
            by_component[component][host] = version
    findings = defaultdict(list)
    for component, versions in by_component.items():
        usual, counts = majority(versions), Counter(versions.values())
        for host, version in versions.items():
            if usual is None:
                expected = f"one version across the group, which is split between {', '.join(sorted(counts)[:4])}"
                remedy = "Name the right version in the limit `baseline`, or bring the group in line."
                split = Finding(UNKNOWN, f"{component} {version}", expected, component, remedy, code=Reason.UNDECIDED)
                findings[host].append(split)
            elif version != usual:
                expected = f"{usual}, as on {counts[usual]} of {len(versions)} nodes"
                findings[host].append(Finding(FAIL, f"{component} {version}", expected, component, REMEDY))
    return findings


def firmware_of(gpu: Gpu) -> dict[str, str]:
    versions = {"VBIOS": gpu.get("vbios"), "VBIOS part": gpu.get("vbios_part_number"), **(gpu.get("firmware") or {})}
    return {name: version for name, version in versions.items() if version}


def _gpu_versions(facts: Inventory, rule: Rule) -> dict[str, dict[str, str]]:
    """Component, then PCI address, then version."""
    components: dict[str, dict[str, str]] = defaultdict(dict)
    for address, gpu in gpus_of(facts, rule).items():
        for name, version in firmware_of(gpu).items():
            components[name][address] = version
    return components


def _bios_version(facts: Inventory) -> str | None:
    text = facts["host"]["dmi"]["bios_version"]
    return text if text and not is_placeholder(text) else None


def _nic_versions(facts: Inventory) -> dict[str, dict[str, str]]:
    """Component, then RDMA device, then version. A baseline may name these; `nic.firmware` compares them."""
    components: dict[str, dict[str, str]] = defaultdict(dict)
    for device, nic in (facts["host"].get("nic_firmware") or {}).items():
        if nic["version"]:
            components[NIC + nic["model"]][device] = nic["version"]
    return components


def _node_versions(facts: Inventory, rule: Rule) -> dict[str, str]:
    versions = {name: majority(by_gpu) for name, by_gpu in _gpu_versions(facts, rule).items()}
    versions["BIOS"] = _bios_version(facts)
    return {name: version for name, version in versions.items() if version}


def within_node(facts: Inventory, rule: Rule) -> Iterator[Finding]:
    components = _gpu_versions(facts, rule)
    majorities = {name: majority(by_gpu) for name, by_gpu in components.items()}

    def examine(address: str, gpu: Gpu) -> Iterator[Finding]:
        for name, by_gpu in components.items():
            if address in by_gpu and by_gpu[address] != (usual := majorities[name]):
                expected = f"{usual}, as on the node's other GPUs" if usual else "one version on all GPUs"
                yield Finding(FAIL, f"{name} {by_gpu[address]}", expected, address, REMEDY)
        from_smi(facts, gpu.get("vbios"), "static", "VBIOS version")
        from_smi(facts, gpu.get("firmware"), "firmware", "firmware list")
        for name, by_gpu in components.items():
            from_smi(facts, by_gpu.get(address), "firmware", f"{name} version")
        if unread := ", ".join(gpu.get("firmware_unread") or ()):
            yield not_verified(f"amd-smi firmware gave no version for {unread}", "Read it from the BMC's inventory.")

    yield from each_gpu(facts, rule, examine, "the same firmware")
    if is_placeholder(bios := need(facts, host_of(facts).get("dmi", {}).get("bios_version"), "host.dmi.bios_version")):
        raise NoEvidence(f"the BIOS gives {bios!r} as its version", "Ask the server's maker to correct the DMI data.")
    nics = {name: " and ".join(sorted(set(by.values()))) for name, by in _nic_versions(facts).items()}
    versions = {name.upper(): version for name, version in (_node_versions(facts, rule) | nics).items()}
    for name, wanted in rule["baseline"].items():
        version = versions.get(name.upper())
        status = UNKNOWN if version is None else PASS if version == wanted else FAIL
        yield Finding(status, f"{name} {version or 'was not reported'}", f"{wanted} (site baseline)", name, REMEDY)


def across_group(peers: Mapping[str, Inventory], rule: Rule) -> dict[str, list[Finding]]:
    fixed = {name.upper() for name in rule["baseline"]}
    versions = {}
    for host, facts in peers.items():
        with contextlib.suppress(NoEvidence):  # `within_node` reports it, and such a node has no vote.
            found = _node_versions(facts, rule)
            versions[host] = {name: version for name, version in found.items() if name.upper() not in fixed}
    return compare_versions(versions)


def identifiable(facts: Inventory, rule: Rule) -> list[Finding]:
    serials = {
        at: gpu["serial"] or gpu["unique_id"] or gpu.get("asic_serial") for at, gpu in gpus_of(facts, rule).items()
    }
    expected = "a serial number of its own"

    def examine(address: str, _gpu: Gpu) -> Iterator[Finding]:
        serial = from_smi(facts, serials[address], "static", "serial number")
        if list(serials.values()).count(serial) > 1:
            remedy = "Ask the server's maker to correct the modules' identity data."
            yield Finding(FAIL, f"serial {serial} is on several GPUs", expected, address, remedy)

    return each_gpu(facts, rule, examine, expected)


CHECKS = [
    Check(
        "firmware.consistent",
        "prerequisites",
        "BIOS and GPU firmware are the same within the node and across its group",
        within_node,
        {"baseline": values.mapping_of(values.quoted)},
        {"baseline": {}},
        compare=across_group,
    ),
    Check("node.identity", "health", "Every GPU has a serial number that no other node shows", identifiable),
]
