"""BIOS settings whose effect the operating system can see."""

from __future__ import annotations

from collections.abc import Iterator

from ...module_utils.base.facts import Gpu, Inventory
from ..model.checks import FAIL, PASS, WARN, Check, Finding, Mender, Rule, verdict_on
from .evidence import NoEvidence, each_gpu, host_of, need
from .remedies import fixed_by

_THROUGH_BMC = f" With acceptance_bmc set: {fixed_by('bios')}"


def iommu(facts: Inventory, _rule: Rule) -> Iterator[Finding]:
    units = need(facts, facts.get("bios", {}).get("iommu_units"), "bios.iommu_units")
    remedy = (
        "Enable the IOMMU (VT-d on Intel) in the BIOS, and remove any kernel argument that turns it off." + _THROUGH_BMC
    )
    yield Finding(verdict_on(units > 0), f"{units} IOMMU units", "an active IOMMU", remedy=remedy)


def above_4g(facts: Inventory, rule: Rule) -> list[Finding]:
    expected = "memory window above 4 GiB"

    def examine(address: str, gpu: Gpu) -> Iterator[Finding]:
        if gpu["bar_address"] is None:
            raise NoEvidence("the GPU's PCI resources could not be read")
        start = int(gpu["bar_address"], 16)
        if start < 1 << 32:
            observed = f"BAR 0 at {start:#x}" if start else "BAR 0 is not assigned"
            yield Finding(FAIL, observed, expected, address, "Enable Above 4G Decoding in the BIOS." + _THROUGH_BMC)

    return each_gpu(facts, rule, examine, expected)


def numa(facts: Inventory, _rule: Rule) -> Iterator[Finding]:
    nodes = need(facts, facts.get("bios", {}).get("cpu_numa_nodes"), "bios.cpu_numa_nodes")
    sockets = need(facts, host_of(facts).get("cpu", {}).get("sockets"), "host.cpu.sockets")
    observed, expected = f"{nodes} NUMA nodes on {sockets} sockets", "at least one NUMA node per socket (not NPS0)"
    remedy = "Set NUMA nodes per socket to NPS1 in the BIOS." + _THROUGH_BMC
    yield Finding(verdict_on(nodes >= sockets), observed, expected, remedy=remedy)


def smt(facts: Inventory, _rule: Rule) -> Iterator[Finding]:
    active = need(facts, facts.get("bios", {}).get("smt_active"), "bios.smt_active")
    remedy = "AMD advises turning SMT off in the BIOS for compute-bound work."
    yield Finding(WARN if active else PASS, "SMT is on" if active else "SMT is off", "off (advice)", remedy=remedy)


CHECKS = [
    Check("bios.iommu", "prerequisites", "The IOMMU is on", iommu, mended_by=Mender.REMEDIATE),
    Check("bios.above_4g", "prerequisites", "Above 4G decoding is on", above_4g, mended_by=Mender.REMEDIATE),
    Check("bios.numa", "prerequisites", "Each socket has its own NUMA node", numa, mended_by=Mender.REMEDIATE),
    Check("bios.smt", "prerequisites", "SMT is off (advice)", smt, mended_by=Mender.REMEDIATE),
]
