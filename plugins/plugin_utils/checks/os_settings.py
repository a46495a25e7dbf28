"""AMD's OS tuning. It is advice, so each check only warns, unless its limit `required` is set."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import TypeVar

from ...module_utils.base.facts import DriverAtBoot, Inventory, Limit, OsSettings
from ...module_utils.collect.os_state import MULTI_RAIL
from ..model import values
from ..model.checks import FAIL, PASS, UNKNOWN, WARN, Check, Finding, Mender, Rule
from .evidence import NoEvidence, need
from .remedies import fixed_by

T = TypeVar("T")


def _numa_balancing(value: str, _rule: Rule) -> tuple[bool, str]:
    return value == "0", f"kernel.numa_balancing is {value}"


def _c2_state(enabled: Mapping[str, int], _rule: Rule) -> tuple[bool, str]:
    observed = ", ".join(f"{name} is enabled on {cpus} CPUs" for name, cpus in enabled.items())
    return not enabled, observed or "no state deeper than C1 is enabled"


def _amount(limit: str) -> float:
    return float(limit.replace("unlimited", "inf"))


def _limits(found: Mapping[str, Limit], rule: Rule) -> tuple[bool, str]:
    memlock = float("inf") if rule["memlock"] == "unlimited" else int(rule["memlock"]) * 1024
    least = {name: min(_amount(limit["soft"]), _amount(limit["hard"])) for name, limit in found.items()}
    observed = f"this login has memlock {found['memlock']['soft']} (bytes) and nofile {found['nofile']['soft']}"
    return least["memlock"] >= memlock and least["nofile"] >= rule["nofile"], observed


def _amdgpu(found: DriverAtBoot, _rule: Rule) -> tuple[bool, str]:
    if not found["blacklisted"]:
        return True, "amdgpu is not blacklisted"
    if found["loaded_by"]:
        return True, f"loaded by {found['loaded_by'][0]}"
    return False, "amdgpu is blacklisted, and no unit, crontab or rc.local was found that loads it"


def _acs(controls: Mapping[str, str], _rule: Rule) -> tuple[bool, str]:
    enabled = [address for address, word in controls.items() if int(word, 16) & 1]  # SrcValid, AMD's own test.
    return not enabled, f"ACS is on at {len(enabled)} of {len(controls)} devices" + "".join(
        f", first {at}" for at in enabled[:1]
    )


def _multi_rail(found: Mapping[str, str], _rule: Rule) -> tuple[bool, str]:
    return found == MULTI_RAIL, ", ".join(f"{key}={value}" for key, value in found.items())


def _memlock(value: object) -> str:
    return "unlimited" if values.text(value).lower() == "unlimited" else str(values.count(value))


def _live(facts: Inventory) -> OsSettings:
    return facts.get("os_settings") or {}


def _advice(
    name: str,
    title: str,
    read: Callable[[Inventory], T],
    assess: Callable[[T, Rule], tuple[bool, str]],
    **limits: values.Converter,
) -> Check:
    """`assess` returns whether the setting that `read` finds is right, and how to describe it."""

    def judge(facts: Inventory, rule: Rule) -> Iterator[Finding]:
        expected = ", ".join(f"{limit} {rule[limit]}" for limit in limits) or title
        try:
            right, observed = assess(read(facts), rule)
        except NoEvidence as problem:
            yield Finding(
                UNKNOWN if rule["required"] else WARN, f"not verified: {problem}", expected, remedy=problem.remedy
            )
            return
        status = PASS if right else FAIL if rule["required"] else WARN
        yield Finding(status, observed, expected, remedy="" if right else fixed_by("os"))

    return Check(
        f"os.{name}",
        "prerequisites",
        title,
        judge,
        {"required": values.flag, **limits},
        {"required": False},
        mended_by=Mender.REMEDIATE,
    )


CHECKS = [
    _advice(
        "numa_balancing",
        "NUMA balancing is off",
        lambda facts: need(facts, _live(facts).get("numa_balancing"), "os_settings.numa_balancing"),
        _numa_balancing,
    ),
    _advice(
        "c2_state",
        "The C2 idle state is off",
        lambda facts: need(facts, _live(facts).get("deep_idle_states"), "os_settings.deep_idle_states"),
        _c2_state,
    ),
    _advice(
        "limits",
        "Logins may lock memory and open files",
        lambda facts: need(facts, _live(facts).get("limits"), "os_settings.limits"),
        _limits,
        memlock=_memlock,
        nofile=values.count,
    ),
    _advice(
        "amdgpu_at_boot",
        "The driver is loaded after each boot",
        lambda facts: need(facts, facts.get("next_boot", {}).get("amdgpu"), "next_boot.amdgpu"),
        _amdgpu,
    ),
    _advice("acs", "PCIe ACS is off", lambda facts: need(facts, _live(facts).get("acs"), "os_settings.acs"), _acs),
    _advice(
        "multi_rail",
        "ARP and reverse-path filtering suit several NICs",
        lambda facts: need(facts, _live(facts).get("multi_rail"), "os_settings.multi_rail"),
        _multi_rail,
    ),
]
