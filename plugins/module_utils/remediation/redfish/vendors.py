"""AMD's BIOS settings under each vendor's attribute names. Python, because only Python is shipped with a module."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from .errors import RedfishError
from .resource import Attributes, Described, Value

_SWITCH = ("enabled", "disabled")
SETTINGS = {
    "above_4g_decoding": _SWITCH,
    "numa_nodes_per_socket": ("nps1", "nps2", "nps4", "nps0"),
    "memory_interleaving": _SWITCH,
    "ten_bit_tags": _SWITCH,
    "ari_support": _SWITCH,
    "ari_enumeration": _SWITCH,
    "iommu": _SWITCH,
    "df_cstates": _SWITCH,
    "global_cstates": _SWITCH,
    "smt": _SWITCH,
    "determinism_control": ("manual",),
    "determinism": ("power", "performance"),
    "apbdis": _SWITCH,
    "soc_pstate": ("p0",),
    "xgmi_speed": ("32gbps",),
    "xgmi_width_control": ("force",),
    "xgmi_width": ("x16", "x8"),
    "tsme": _SWITCH,
    "aspm": _SWITCH,
    "sr_iov": _SWITCH,
    "svm": _SWITCH,
    "acs": _SWITCH,
    "resizable_bar": _SWITCH,
}
# An Intel host's BIOS has none of these, or has it under a name that was never recorded.
ON_ANY_CPU = ("above_4g_decoding", "smt", "aspm", "sr_iov", "resizable_bar")


SiteMap = Mapping[str, object]
"""A site's own entries by vendor, not yet checked."""


@dataclass(frozen=True)
class Entry:
    attribute: str
    values: Mapping[str, Value] = field(default_factory=dict)
    """The vendor's word for each of ours, where it differs in more than letter case."""
    preset: Mapping[str, Value] = field(default_factory=dict)
    """The attribute, and its value, without which the setting is overridden."""

    def meaning(self, value: Value) -> str:
        return next((ours for ours, theirs in self.values.items() if word(theirs) == word(value)), word(value))

    def spelling(self, ours: str) -> Value:
        return self.values.get(ours, ours.capitalize())


def _entry(attribute: str, preset: Mapping[str, Value] | None = None, **values: str) -> Entry:
    return Entry(attribute, values, preset or {})


_DELL = {"SysProfile": "Custom"}
_HPE = {"WorkloadProfile": "Custom"}
_LENOVO = {"OperatingModes_ChooseOperatingMode": "CustomMode"}

VENDORS: dict[str, dict[str, Entry]] = {
    "dell": {
        "numa_nodes_per_socket": _entry("NumaNodesPerSocket", nps0="0", nps1="1", nps2="2", nps4="4"),
        "memory_interleaving": _entry("MemoryInterleaving"),
        "iommu": _entry("IommuSupport"),
        "df_cstates": _entry("DfCState", _DELL),
        "global_cstates": _entry("ProcCStates", _DELL),
        "smt": _entry("LogicalProc"),
        "determinism": _entry(
            "DeterminismSlider", _DELL, power="PowerDeterminism", performance="PerformanceDeterminism"
        ),
        "apbdis": _entry("ApbDis", _DELL),
        "soc_pstate": _entry("FixedSocPstate", _DELL, p0="FixedSocPstate0"),
        "xgmi_width_control": _entry("DynamicLinkWidthManagement", _DELL),
        "xgmi_width": _entry("DlwmForcedWidth", _DELL, x16="x16", x8="x8"),
        "tsme": _entry("TransparentSme"),
        "aspm": _entry("PcieAspmL1", _DELL),
        "sr_iov": _entry("SriovGlobalEnable"),
        "svm": _entry("ProcVirtualization"),
    },
    "supermicro": {
        "above_4g_decoding": _entry("Above4GDecoding"),
        "numa_nodes_per_socket": _entry("NUMANodesPerSocket", nps0="NPS0", nps1="NPS1", nps2="NPS2", nps4="NPS4"),
        "memory_interleaving": _entry("MemoryInterleaving"),
        "ten_bit_tags": _entry("PCIeTenBitTagSupport"),
        "ari_support": _entry("PCIeARISupport"),
        "ari_enumeration": _entry("PCIeARIEnumeration"),
        "iommu": _entry("IOMMU"),
        "df_cstates": _entry("DFCstates"),
        "global_cstates": _entry("GlobalC_stateControl"),
        "smt": _entry("SMTControl"),
        "determinism_control": _entry("DeterminismControl"),
        "apbdis": _entry("APBDIS", enabled="1", disabled="0"),
        "tsme": _entry("TSME"),
        "aspm": _entry("ASPMSupport"),
        "sr_iov": _entry("SR_IOVSupport"),
        "svm": _entry("SVMMode"),
        "acs": _entry("ACSEnable"),
        "resizable_bar": _entry("Re_SizeBARSupport"),
    },
    "hpe": {
        "numa_nodes_per_socket": _entry(
            "NumaMemoryDomainsPerSocket",
            _HPE,
            nps1="OneMemoryDomainPerSocket",
            nps2="TwoMemoryDomainsPerSocket",
            nps4="FourMemoryDomainsPerSocket",
        ),
        "memory_interleaving": _entry("AmdMemoryInterleaving"),
        "iommu": _entry("ProcAmdIoVt", _HPE),
        "df_cstates": _entry("DataFabricCStateEnable", _HPE, enabled="ForceEnabled"),
        "smt": _entry("ProcSMT"),
        "determinism_control": _entry("DeterminismControl", manual="DeterminismCtrlManual", auto="DeterminismCtrlAuto"),
        "determinism": _entry(
            "PerformanceDeterminism", power="PowerDeterministic", performance="PerformanceDeterministic"
        ),
        "soc_pstate": _entry("InfinityFabricPstate", _HPE),
        "xgmi_speed": Entry("AmdXGMILinkSpeed", {"32gbps": "AmdXGMILinkSpeed32"}),
        "xgmi_width": _entry("XGMIForceLinkWidth", _HPE, x16="x16", x8="x8"),
        "tsme": _entry("TransparentSecureMemoryEncryption"),
        "sr_iov": _entry("Sriov", _HPE),
    },
    "lenovo": {
        "numa_nodes_per_socket": _entry(
            "Memory_NUMANodesperSocket", _LENOVO, nps0="NPS0", nps1="NPS1", nps2="NPS2", nps4="NPS4"
        ),
        "memory_interleaving": _entry("Memory_Interleave", _LENOVO),
        "ten_bit_tags": _entry("DevicesandIOPorts_PCIeTenBitTagSupport"),
        "ari_support": _entry("DevicesandIOPorts_PCIeARIForwarding"),
        "iommu": _entry("DevicesandIOPorts_IOMMU"),
        "df_cstates": _entry("Processors_DFC_States", _LENOVO),
        "global_cstates": _entry("Processors_GlobalC_stateControl", _LENOVO),
        "smt": _entry("Processors_SMTMode", _LENOVO),
        "determinism": _entry("Processors_DeterminismSlider", _LENOVO),
        "soc_pstate": _entry("Processors_SOCP_states", _LENOVO),
        "xgmi_width": _entry("Processors_xGMIMaximumLinkWidth", _LENOVO, x16="x16", x8="x8"),
        "tsme": _entry("Memory_TSME"),
        "sr_iov": _entry("DevicesandIOPorts_SRIOV"),
        "svm": _entry("Processors_SVMMode"),
    },
}


def word(value: object) -> str:
    """Our spelling of a value. YAML turns `on` and `off` into booleans, and some firmware does too."""
    return _SWITCH[not value] if isinstance(value, bool) else str(value).strip().lower()


def vendor_of(manufacturer: str) -> str:
    name = manufacturer.lower().replace("hewlett", "hpe").replace("super micro", "supermicro")
    return next(iter(re.findall("[a-z0-9]+", name)), "unknown")


def _site_entry(place: str, given: object, known: Entry) -> Entry:
    """What the site leaves out is taken from the entry that is `known`."""
    entry = {"attribute": given} if isinstance(given, str) else given
    if (
        not isinstance(entry, Mapping)
        or not isinstance(entry.get("attribute"), str)
        or not all(
            key in ("values", "preset") and isinstance(entry[key], Mapping) for key in set(entry) - {"attribute"}
        )
    ):
        raise RedfishError(
            f"attribute map: {place} must be an attribute's name, or a mapping with 'attribute' "
            "and, if needed, the mappings 'values' and 'preset'"
        )
    merged = replace(known, **entry)
    return replace(merged, values={word(ours): theirs for ours, theirs in merged.values.items()})


def attribute_map(vendor: str, site: SiteMap) -> dict[str, Entry]:
    """The vendor's entries with the site's on top. A site's entry may be the attribute's name alone."""
    entries = dict(VENDORS.get(vendor, {}))
    for name, settings in site.items():
        if not isinstance(settings, Mapping):
            raise RedfishError(f"attribute map: '{name}' must map setting names to attributes")
        for setting, given in settings.items():
            entry = _site_entry(f"{name}.{setting}", given, entries.get(word(setting), Entry("")))
            if vendor_of(str(name)) == vendor:
                entries[word(setting)] = entry
    return entries


def find_attribute(name: str, attributes: Attributes) -> str:
    """The exact name, or else the only one that adds Supermicro's `_` and four hex digits. Raises LookupError."""
    if name in attributes:
        return name
    stem = re.sub("_[0-9A-F]{4}$", "", name)
    matches = [other for other in attributes if re.fullmatch(re.escape(stem) + "(_[0-9A-F]{4})?", other)]
    if len(matches) > 1:
        raise LookupError(f"{name} could be any of {', '.join(matches)}")
    if not matches:
        raise LookupError(f"this BIOS has no attribute {name}")
    return matches[0]


def accepted_words(setting: str, value: object) -> list[str]:
    """One value or several: any of them will do, and the first is the one to set. `any` leaves the setting alone."""
    words = [word(item) for item in (value if isinstance(value, list) else [value])]
    choices = (*SETTINGS.get(setting, words), "auto", "any")
    if not words or value is None or not set(words) <= set(choices):
        raise RedfishError(f"{setting} cannot be {', '.join(words) or 'empty'}. Valid: {', '.join(choices)}")
    return [] if "any" in words else words


def applies(setting: str, described: Described, intel: bool) -> bool:
    return not (intel and "unreadable" in described and setting not in ON_ANY_CPU)


def another_server(serial: str | None, serials: list[str]) -> bool:
    """True only when both sides give a serial number and they differ."""
    return bool(serial and serials) and str(serial).strip().lower() not in [other.lower() for other in serials]
