"""BIOS attributes, kept in sim/bios.json for the simulated BMC. A boot applies the pending ones."""

from __future__ import annotations

from typing import Any

from ..node import Node

STATE = "sim/bios.json"
_SWITCH = ["Enabled", "Disabled"]
_AUTO = [*_SWITCH, "Auto"]

# Each attribute's allowed values. The first is what AMD asks for, and the last is how the server is delivered.
CHOICES: dict[str, dict[str, list[str]]] = {
    "dell": {
        "SysProfile": ["Custom", "PerfOptimized"],
        "IommuSupport": _SWITCH,
        "DfCState": ["Disabled", "Enabled"],
        "NumaNodesPerSocket": ["1", "2", "4", "0"],
        "MemoryInterleaving": ["Auto", "Disabled"],
        "LogicalProc": ["Disabled", "Enabled"],
        "DeterminismSlider": ["PowerDeterminism", "PerformanceDeterminism"],
        "ApbDis": _SWITCH,
    },
    "supermicro": {
        "Above4GDecoding_0065": _SWITCH,
        "IOMMU_00EA": _AUTO,
        "DFCstates_7103": ["Disabled", "Enabled", "Auto"],
        "NUMANodesPerSocket_703E": ["NPS1", "NPS2", "NPS4", "Auto", "NPS0"],
        "MemoryInterleaving_0109": _AUTO,
        "PCIeTenBitTagSupport_0073": _AUTO,
        "PCIeARISupport_006B": _AUTO,
        "PCIeARIEnumeration_006C": _AUTO,
        "GlobalC_stateControl_00CD": _AUTO,
        "SMTControl_00CB": ["Disabled", "Enabled", "Auto"],
        "DeterminismControl_00F4": ["Manual", "Auto"],
        "APBDIS_00F6": ["1", "0", "Auto"],
        "TSME_70FD": ["Disabled", "Enabled", "Auto"],
        "ASPMSupport_006A": ["Disabled", "Auto"],
    },
    "hpe": {
        "WorkloadProfile": ["Custom", "GeneralPowerEfficientCompute"],
        "ProcAmdIoVt": _SWITCH,
        "DataFabricCStateEnable": ["Disabled", "ForceEnabled", "Auto"],
        "NumaMemoryDomainsPerSocket": ["OneMemoryDomainPerSocket", "TwoMemoryDomainsPerSocket", "Auto"],
        "AmdMemoryInterleaving": _SWITCH,
        "ProcSMT": ["Disabled", "Enabled"],
        "XGMIForceLinkWidth": ["x16", "x8", "Auto"],
        "AmdXGMILinkSpeed": ["AmdXGMILinkSpeed32", "AmdXGMILinkSpeed18", "Auto"],
    },
    "lenovo": {
        "OperatingModes_ChooseOperatingMode": ["CustomMode", "MaximumEfficiency"],
        "DevicesandIOPorts_IOMMU": _SWITCH,
        "Processors_DFC_States": ["Disabled", "Enabled"],
        "Memory_NUMANodesperSocket": ["NPS1", "NPS2", "NPS0"],
        "Memory_Interleave": _SWITCH,
        "DevicesandIOPorts_PCIeTenBitTagSupport": _SWITCH,
        "DevicesandIOPorts_PCIeARIForwarding": _SWITCH,
        "Processors_SMTMode": ["Disabled", "Enabled"],
    },
}
# The preset, the value that frees the single settings, and the setting that any other value resets.
PRESETS = {
    "dell": ("SysProfile", "Custom", "DfCState"),
    "hpe": ("WorkloadProfile", "Custom", "DataFabricCStateEnable"),
    "lenovo": ("OperatingModes_ChooseOperatingMode", "CustomMode", "Processors_DFC_States"),
}


def fit_bmc(node: Node, vendor: str, as_delivered: bool = False, **changes: Any) -> None:
    current = {name: values[-1 if as_delivered else 0] for name, values in CHOICES[vendor].items()}
    state = {
        "vendor": vendor,
        "current": {**current, "SHA256SetupPassword": "5e884898da280471", "BootDelay": 5, "QuietBoot": True},
        "pending": {},
        "jobs": {},
        "firmware": {"bmc": "01.04.12", "bundle_active": "01.25.13.04"},
    }
    node.write_json(STATE, {**state, **changes})


def on_boot(node: Node) -> None:
    if not (state := node.read_json(STATE)):
        return
    scheduled = [name for name, progress in state["jobs"].items() if progress == "Scheduled"]
    if state["vendor"] == "dell" and not scheduled:
        return
    if not state.get("drops_pending"):
        state["current"] |= state["pending"]
    if state["vendor"] in PRESETS:
        preset, free, governed = PRESETS[state["vendor"]]
        if state["current"][preset] != free:
            state["current"][governed] = CHOICES[state["vendor"]][governed][-1]
    node.write_json(STATE, {**state, "pending": {}, "jobs": state["jobs"] | dict.fromkeys(scheduled, "Completed")})
