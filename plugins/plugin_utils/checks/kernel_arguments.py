"""The kernel's command line."""

from __future__ import annotations

from collections.abc import Iterator

from ...module_utils.base.cmdline import Unmet, unmet
from ...module_utils.base.facts import Inventory
from ..model import values
from ..model.checks import FAIL, PASS, WARN, Check, Finding, Mender, Rule
from .evidence import host_of, need
from .remedies import REBOOT_PENDING, fixed_by

_ARGUMENTS = values.list_of(values.text)


def required_arguments(facts: Inventory, rule: Rule) -> list[str]:
    return [
        *rule["required"],
        *rule["by_cpu_vendor"].get(need(facts, host_of(facts).get("cpu"), "host.cpu")["vendor"], []),
    ]


def _state(problem: Unmet) -> str:
    return f"overridden by {problem['by']}" if problem["by"] else "missing"


def kernel_arguments(facts: Inventory, rule: Rule) -> Iterator[Finding]:
    line, required = need(facts, host_of(facts).get("cmdline"), "host.cmdline"), required_arguments(facts, rule)
    next_line = facts.get("next_boot", {}).get("cmdline")
    later = {problem["argument"]: problem for problem in unmet(next_line or "", [*required, *rule["recommended"]])}
    for status, wanted in ((FAIL, required), (WARN, rule["recommended"])):
        for problem in unmet(line, wanted):
            argument = problem["argument"]
            observed, remedy = f"{argument} is {_state(problem)}", fixed_by("kernel")
            if later.pop(argument, None) is None:
                observed, remedy = f"{observed}; reboot pending", REBOOT_PENDING
            elif next_line is None:
                remedy = f"Put {argument} wherever this node gets its command line, remove any conflict, and reboot."
            yield Finding(status, observed, argument, argument, remedy)
    for argument, problem in later.items() if next_line is not None else ():
        observed = f"{argument} is in effect, but {_state(problem)} at the next boot"
        yield Finding(WARN, observed, argument, argument, fixed_by("kernel"))
    yield Finding(PASS, line, " ".join(required))


CHECKS = [
    Check(
        "kernel.cmdline",
        "prerequisites",
        "The required kernel arguments are in effect",
        kernel_arguments,
        {"required": _ARGUMENTS, "recommended": _ARGUMENTS, "by_cpu_vendor": values.mapping_of(_ARGUMENTS)},
        {"recommended": []},
        guards_load=True,
        mended_by=Mender.REMEDIATE,
    ),
]
