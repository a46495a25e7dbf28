"""The kernel's command line."""

from __future__ import annotations

from collections.abc import Iterator

from ...module_utils.kernel.cmdline import unmet
from .. import values
from .evidence import need
from .model import FAIL, PASS, WARN, Check, Facts, Finding, Rule

_ARGUMENTS = values.list_of(values.text)


def required_arguments(facts: Facts, rule: Rule) -> list[str]:
    return [*rule["required"], *rule["by_cpu_vendor"].get(need(facts, "host.cpu")["vendor"], [])]


def kernel_arguments(facts: Facts, rule: Rule) -> Iterator[Finding]:
    line, required = need(facts, "host.cmdline"), required_arguments(facts, rule)
    for status, wanted in ((FAIL, required), (WARN, rule["recommended"])):
        for problem in unmet(line, wanted):
            argument = problem["argument"]
            observed = f"{argument} is " + (f"overridden by {problem['by']}" if problem["by"] else "missing")
            remedy = f"Put {argument} on the kernel command line, remove what contradicts it, and reboot."
            yield Finding(status, observed, argument, argument, remedy)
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
    ),
]
