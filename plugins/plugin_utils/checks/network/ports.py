"""What the checks of the RoCE ports' settings share."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from ....module_utils.base.network_facts import NicSettings
from ....module_utils.collect.nics import Nic, NicFacts
from ...model.checks import PASS, UNKNOWN, Finding, Rule
from ..host_parts import unless_required
from ..nic import backend

Examine = Callable[[str, Nic, NicSettings], Iterable[Finding]]


def lacking(settings: NicSettings, key: str, rule: Rule, remedy: str) -> Finding:
    what = key.replace("_", " ").replace("qos", "QoS")
    if key in settings["absent"]:
        return unless_required(rule, f"{what} not read: {settings['absent'][key]}", remedy)
    observed = f"{what} not read: {settings['unreadable'].get(key, 'no reason given')}"
    return Finding(UNKNOWN, observed, remedy="Correct what kept this from being read, then run the fabric stage again.")


def roce_ports(facts: NicFacts, rule: Rule) -> dict[str, Nic]:
    """In the order of the rails."""
    return {name: nic for name, nic in backend(facts, rule).items() if nic["link_layer"] != "InfiniBand"}


def each_port(facts: NicFacts, rule: Rule, examine: Examine, expected: str) -> Iterator[Finding]:
    """What could not be read on any port is said once. A fault always names its NIC."""
    if not (ports := roce_ports(facts, rule)):
        yield Finding(PASS, "the backend NICs are InfiniBand, to which this does not apply", expected)
        return
    if "settings" not in facts:
        yield unless_required(
            rule, "this reading is from a release that did not record it", "Run the fabric stage again."
        )
        return
    found = [(name, it) for name, nic in ports.items() for it in examine(name, nic, facts["settings"][name])]
    for name, finding in found:
        alike = [other for other, it in found if it == finding]
        if len(alike) < len(ports) or not (finding.not_verified or finding.status == UNKNOWN):
            yield replace(finding, subject=name, expected=finding.expected or expected)
        elif name == alike[0]:
            yield replace(finding, expected=expected)
    if not found:
        yield Finding(PASS, f"{len(ports)} NICs: {expected}", expected)
