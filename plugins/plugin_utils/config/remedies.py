"""What the remedies aim for. It comes from the profile that judges the node, so the two cannot drift apart."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TypedDict
from urllib.parse import quote

from ..checks.bmc import wanted_settings
from ..model.checks import Rule
from ..model.values import within
from .bmc import login
from .settings import SettingsReader
from .variables import PREFIX, REMEDIATION, REMEDIES, read_variables

OS_TOPICS = {
    "numa_balancing": "os.numa_balancing",
    "c2_state": "os.c2_state",
    "environment": "env.variables",
    "limits": "os.limits",
    "acs": "os.acs",
    "multi_rail": "os.multi_rail",
    "amdgpu": "os.amdgpu_at_boot",
}


INPUTS = ("profile", "overrides", "dir", "sysroot", "bmc", "bios_attributes", *REMEDIATION)


class KernelAims(TypedDict):
    arguments: list[str]
    intel_arguments: list[str]
    amd_arguments: list[str]


class OsAims(TypedDict):
    topics: list[str]
    variables: dict[str, str]
    memlock: str | int
    nofile: int


def _kernel(rules: Mapping[str, Rule]) -> KernelAims:
    rule = rules.get("kernel.cmdline")
    by_vendor = rule["by_cpu_vendor"] if rule else {}
    return {
        "arguments": [*rule["required"], *rule["recommended"]] if rule else [],
        "intel_arguments": by_vendor.get("GenuineIntel", []),
        "amd_arguments": by_vendor.get("AuthenticAMD", []),
    }


def _os(rules: Mapping[str, Rule]) -> OsAims:
    limits = rules["os.limits"].limits if "os.limits" in rules else {}
    return {
        "topics": [topic for topic, check_id in OS_TOPICS.items() if check_id in rules],
        "variables": dict(rules["env.variables"]["wanted"]) if "env.variables" in rules else {},
        "memlock": limits.get("memlock", "unlimited"),
        "nofile": limits.get("nofile", 1048576),
    }


def plan_for_excluded(host: str) -> Mapping[str, object]:
    """One that asks for nothing. The host's own variables are not read, so they need not be valid."""
    plan = dict(plan_for(host, {}))
    return {**plan, "excluded": True, "remedies": [], "bios": {"has_bmc": False, "has_backup": False}}


def plan_for(host: str, given: Mapping[str, object]) -> Mapping[str, object]:
    """`given` holds the host's `acceptance_*` variables. The plan holds no secret. Raises BadInput."""
    settings = SettingsReader().read(given)
    plan = read_variables(REMEDIATION, given)
    enabled = {check_id: rule for check_id, rule in settings.profile.rules.items() if rule.enabled}
    bios = settings.profile.rules.get("bios.redfish")
    backup = Path(settings["dir"]) / "bios-previous" / f"{quote(host, safe='')}.json"
    return {
        **plan,
        "sysroot": settings["sysroot"],
        "kernel": _kernel(enabled),
        "os": _os(enabled),
        "excluded": False,
        "every_remedy": set(plan["remedies"]) == set(REMEDIES),
        "loads_driver": "os" in plan["remedies"] and OS_TOPICS["amdgpu"] in enabled,
        "bios": {
            "has_bmc": bool(within(PREFIX + "bmc", login, given.get(PREFIX + "bmc"))),
            "settings": wanted_settings(bios, plan["bios_tuning"]) if bios else {},
            "attribute_map": settings["bios_attributes"],
            "same_serial": not bios or bios["same_serial"],
            "backup": str(backup),
            "has_backup": backup.exists(),
        },
    }
