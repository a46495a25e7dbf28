"""`nic.qos`: the traffic class in use is lossless and has congestion control, alike on every NIC."""

from __future__ import annotations

import contextlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from ....module_utils.base.network_facts import BROADCOM, LOSSLESS_DSCP, NVIDIA, POLLARA, NicSettings, Qos
from ....module_utils.collect.nics import Nic, NicFacts
from ...model.checks import FAIL, UNKNOWN, Finding, Rule
from ..evidence import NoEvidence
from ..fabric.rails import gid_of
from ..firmware import majority
from ..host_parts import unless_required
from .ports import each_port, lacking, roce_ports

QOS = "nic.qos"
EXPECTED = "PFC and congestion control on for the traffic class in use"
TOOL = {POLLARA: "nicctl", BROADCOM: "niccli", NVIDIA: "mlnx_qos"}
CONGESTION_CONTROL = {
    POLLARA: "Enable DCQCN with nicctl, at every boot: Pollara forgets it at power-off.",
    BROADCOM: "Enable it with Broadcom's bnxt_setupcc.sh, at every boot.",
    NVIDIA: "Write 1 to ecn/roce_np/enable/PRIORITY and ecn/roce_rp/enable/PRIORITY in the interface's sysfs folder.",
}
NAME_THE_CLASS = "Set acceptance_fabric_traffic_class to the class of your lossless queue."
SAME_SETTINGS = "Apply the same QoS settings to every backend NIC, as the switches have them."


def _class_in_use(facts: NicFacts, nic: Nic, settings: NicSettings) -> int | str | None:
    """None where a script may choose it."""
    choices = [settings.get("forced_class"), facts.get("traffic_class")]
    if not facts.get("class_may_be_scripted"):
        choices += [facts.get("own_traffic_class"), 4 * LOSSLESS_DSCP[nic["vendor_id"] or ""]]
    return next((traffic_class for traffic_class in choices if traffic_class is not None), None)


def _dscp_in_use(facts: NicFacts, nic: Nic, settings: NicSettings) -> int | None:
    if not isinstance(traffic_class := _class_in_use(facts, nic, settings), int):
        return None
    # AMD's own files for Thor2 have class 0, which leaves the DSCP to the NIC.
    return LOSSLESS_DSCP[BROADCOM] if traffic_class < 4 and nic["vendor_id"] == BROADCOM else traffic_class >> 2


def _priority(qos: Qos, dscp: int) -> int:
    """Frames without a VLAN tag have priority 0."""
    return qos["priorities"][dscp] if qos["priorities"] else 0


def _summary(facts: NicFacts, nic: Nic, settings: NicSettings) -> str:
    qos, dscp = settings["qos"], _dscp_in_use(facts, nic, settings)
    mapping = "" if dscp is None else f"DSCP {dscp} has priority {_priority(qos, dscp)}, "
    return f"{mapping}PFC is on for {', '.join(map(str, qos['lossless'])) or 'no priority'}"


def _summaries(facts: NicFacts, rule: Rule) -> dict[str, str]:
    ports = ((name, nic, facts.get("settings", {}).get(name, {})) for name, nic in roce_ports(facts, rule).items())
    return {name: _summary(facts, nic, settings) for name, nic, settings in ports if "qos" in settings}


def _candidates(facts: NicFacts, nic: Nic, settings: NicSettings) -> tuple[set[int], str]:
    """The priorities that the traffic may have, and why there is more than one."""
    qos, dscp, gid = settings["qos"], _dscp_in_use(facts, nic, settings), gid_of(facts, nic)
    if not qos["priorities"] and gid and gid.get("netdev") not in (None, nic["netdev"]):
        return set(range(8)), "the NIC goes by the priority in the VLAN tag, which is not read"
    if dscp is None and qos["priorities"]:
        return set(qos["priorities"]), "the traffic class is not known, since a script or an argument may set it"
    return {_priority(qos, dscp or 0)}, ""


def _lossless(facts: NicFacts, name: str) -> set[int]:
    settings = facts["settings"][name]
    return _candidates(facts, facts["nics"][name], settings)[0] & set(settings["qos"]["lossless"])


def judge(facts: NicFacts, rule: Rule) -> Iterator[Finding]:
    summaries = _summaries(facts, rule)
    good = {name: summary for name, summary in summaries.items() if _lossless(facts, name)}
    usual = majority(good) if good else None

    def examine(name: str, nic: Nic, settings: NicSettings) -> Iterator[Finding]:
        vendor, lossless = nic["vendor_id"] or "", set[int]()
        tool = TOOL.get(vendor, "the maker's tool")
        if "qos" not in settings:
            yield lacking(settings, "qos", rule, f"Install {tool}.")
        else:
            if not (lossless := _lossless(facts, name)):
                how = "" if settings["qos"]["priorities"] else "the NIC does not classify by DSCP, so "
                remedy = f"With {tool}, map the DSCP to the lossless priority and switch PFC on for it, at every boot."
                remedy += f" If another DSCP is meant: {NAME_THE_CLASS}" if settings["qos"]["lossless"] else ""
                yield Finding(FAIL, f"not lossless: {how}{summaries[name]}", remedy=remedy)
            elif summaries[name] != usual:
                expected = f"{usual}, as on the node's other NICs" if usual else "the same on all backend NICs"
                yield Finding(FAIL, summaries[name], expected, remedy=SAME_SETTINGS)
            elif isinstance(given := _class_in_use(facts, nic, settings), str):
                yield Finding(UNKNOWN, f"the traffic class {given!r} is no number from 0 to 255", remedy=NAME_THE_CLASS)
            elif doubt := _candidates(facts, nic, settings)[1]:
                yield unless_required(
                    rule, doubt, NAME_THE_CLASS if settings["qos"]["priorities"] else "Classify by DSCP."
                )
        if "congestion_control" not in settings:
            yield lacking(settings, "congestion_control", rule, "Install the NIC maker's own driver and tools.")
        elif not (lossless or set(range(8))) & set(settings["congestion_control"]):
            yield Finding(FAIL, "congestion control is off", remedy=CONGESTION_CONTROL[vendor])

    return each_port(facts, rule, examine, EXPECTED)


def across_group(peers: Mapping[str, NicFacts], rule: Rule) -> dict[str, list[Finding]]:
    """Makers have different defaults, so a node is held to those with NICs of its own make."""
    by_make: dict[tuple[str | None, bool], dict[str, str]] = defaultdict(dict)
    for host, facts in peers.items():
        with contextlib.suppress(NoEvidence):
            if (summaries := _summaries(facts, rule)) and (own := majority(summaries)):
                make = facts["nics"][next(iter(summaries))]["vendor_id"]
                by_make[make, bool(facts.get("class_may_be_scripted"))][host] = own
    findings = {}
    for nodes in by_make.values():
        usual, counts = majority(nodes), Counter(nodes.values())
        expected = f"{usual}, as on {counts[usual]} of {len(nodes)} nodes" if usual else "the same on every node"
        for host in (host for host, own in nodes.items() if own != usual):
            findings[host] = [Finding(FAIL if usual else UNKNOWN, nodes[host], expected, remedy=SAME_SETTINGS)]
    return findings
