"""`nic.*`: what must hold on each node before any traffic crosses the fabric, and the counters afterwards."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import TypedDict

from ...module_utils.collect.nics import PORT_COUNTERS, Nic, NicFacts
from ...module_utils.collect.rdma_tools import VerbsDevice
from ...module_utils.jobs.watch import growth
from ..model import values
from ..model.checks import (
    FAIL,
    PASS,
    UNKNOWN,
    UNTIL_NEXT_READING,
    UNTIL_PARTS_CHANGE,
    WARN,
    Blames,
    Check,
    Finding,
    Mender,
    Reason,
    Rule,
)
from .evidence import NoEvidence, need
from .fabric.rails import backend_nics, gid_index, routable_gids, shared_bridges
from .firmware import majority
from .links import aer_errors
from .remedies import PREPARE

NICS, NIC_COUNTERS = "nics", "nic-counters"
ACS_REDIRECTS = 0x0D  # Source validation, and the redirection of requests and of completions.
LINK_FAULTS = ("link_down_events", "link_down_events_phy", "link_downed", "carrier_down_count", "unrecoverable_err")
CABLE = "Check the cable, the transceiver and the switch port."


class NicCounters(TypedDict, total=False):
    """By NIC, from before and after the fabric's tests."""

    before: dict[str, dict[str, int]]
    after: dict[str, dict[str, int]]
    rebooted: bool


def backend(facts: NicFacts, rule: Rule) -> dict[str, Nic]:
    nics = {name: facts["nics"][name] for name in backend_nics(facts, rule).values() if name}
    if not nics:
        raise NoEvidence("no backend NIC was found", "See nic.topology.")
    return nics


def _each_nic(
    facts: NicFacts, rule: Rule, examine: Callable[[str, Nic], Iterable[Finding]], expected: str
) -> list[Finding]:
    nics = backend(facts, rule)
    found = [replace(it, subject=name, expected=expected) for name, nic in nics.items() for it in examine(name, nic)]
    return found or [Finding(PASS, f"{len(nics)} NICs: {expected}", expected)]


def topology(facts: NicFacts, rule: Rule) -> list[Finding]:
    expected, paired = "a NIC under each GPU's own PCIe switch", backend_nics(facts, rule)
    remedy = "Check that the NIC is fitted in that GPU's slot and that its RDMA driver is loaded."
    findings = [
        Finding(FAIL, f"the declared device {name} does not exist", expected, name, "Correct the list of devices.")
        for name in facts["devices"] or []
        if name not in facts["nics"]
    ]
    # Where most GPUs have theirs, the driver is not the cause.
    fitted = [at for at in paired if any(shared_bridges(facts["gpus"][at], nic) for nic in facts["nics"].values())]
    missing = paired.keys() - fitted if 2 * len(fitted) > len(paired) else set()
    for address, name in paired.items():
        if not name or not shared_bridges(facts["gpus"][address], facts["nics"][name]):
            observed = f"{name} is under another root port" if name else "no RDMA device beside this GPU"
            found = Finding(FAIL, observed, expected, address, remedy)
            if not name and address in missing:
                found = replace(found, lasts=UNTIL_PARTS_CHANGE, code=Reason.PART_MISSING, blames=Blames.A_MISSING_NIC)
            findings.append(found)
    return findings or [Finding(PASS, ", ".join(f"{gpu[5:]} {name}" for gpu, name in paired.items()), expected)]


def ports(facts: NicFacts, rule: Rule) -> list[Finding]:
    count, least = rule["count"] or rule.gpu["count"], rule["min_gbit_s"]
    expected = f"{count} ports active at {least:g} Gb/s"
    links = {(link["ifname"], link["port"]): link["state"] for link in facts.get("rdma_links") or []}

    def examine(name: str, nic: Nic) -> Iterator[Finding]:
        # Older kernels call every fast RoCE port 100 Gb/s, and an IPoIB interface does not show the port's own speed.
        ethernet = nic["link_layer"] == "Ethernet"
        rate = nic["speed_mbit_s"] / 1000 if ethernet and nic["speed_mbit_s"] else nic["rate_gbit_s"]
        doubtful = ethernet and not nic["speed_mbit_s"] and rate == 100 < least
        state = links.get((name, nic["port"])) if nic["state"] == "ACTIVE" else None
        state = state or nic["state"]
        if state and (state != "ACTIVE" or nic["physical_state"] not in ("LinkUp", None)):
            yield Finding(FAIL, f"{state}, {nic['physical_state']}", remedy=CABLE)
        elif not state or not nic["physical_state"] or not rate or doubtful:
            yield Finding(UNKNOWN, "the port's state or speed could not be read", remedy="Reload the NIC's driver.")
        elif rate < least:
            remedy = f"{CABLE} Check the speed that both ends are set to."
            yield Finding(FAIL, f"{rate:g} Gb/s", remedy=remedy, lasts=UNTIL_PARTS_CHANGE, code=Reason.LINK_DEGRADED)
        if rule["vendor_id"] not in (None, nic["vendor_id"]):
            observed = f"made by vendor {nic['vendor_id']}, not {rule['vendor_id']}"
            yield Finding(FAIL, observed, remedy="Check the delivery, or correct nic_model.")

    if (found := sum(map(bool, backend_nics(facts, rule).values()))) < count:
        return [Finding(FAIL, f"{found} backend ports", expected, remedy="See nic.topology.")]
    return _each_nic(facts, rule, examine, expected)


def pcie_link(facts: NicFacts, rule: Rule) -> list[Finding]:
    of_gpus = {hop["address"] for gpu in facts.get("gpus", {}).values() for hop in gpu["hops"]}  # gpu.pcie_errors

    def examine(_name: str, nic: Nic) -> Iterator[Finding]:
        for hop in nic["hops"]:
            speed, width, remedy = hop["speed_gts"], hop["width"], "Reseat the NIC, or have its slot checked."
            fatal = not hop["responding"] or "FatalErr" in (hop["errors"] or [])
            if errors := "a fatal PCIe error" if fatal else hop["address"] not in of_gpus and aer_errors(hop):
                observed = f"{errors} at {hop['address']}"
                yield Finding(FAIL, observed, remedy=remedy, lasts=UNTIL_PARTS_CHANGE, code=Reason.ERRORS_COUNTED)
            elif speed is None or width is None:
                yield Finding(UNKNOWN, f"the link at {hop['address']} could not be read", remedy=remedy)
            elif speed < rule["speed_gts"] or width < rule["width"]:
                limited = (hop["max_speed_gts"], hop["max_width"]) == (speed, width)  # By the BIOS.
                observed, lasts = (
                    f"{speed:g} GT/s x{width} at {hop['address']}",
                    UNTIL_NEXT_READING if limited else UNTIL_PARTS_CHANGE,
                )
                yield Finding(FAIL, observed, remedy=remedy, lasts=lasts, code=Reason.LINK_DEGRADED)
            else:
                continue
            return

    return _each_nic(facts, rule, examine, f"{rule['speed_gts']:g} GT/s x{rule['width']}")


def _verbs_devices(facts: NicFacts) -> dict[str, VerbsDevice]:
    return need(facts, facts.get("verbs"), "verbs")["devices"]


def _usual_mtu(facts: NicFacts, rule: Rule) -> int | None:
    return Counter(nic["mtu"] for nic in backend(facts, rule).values()).most_common(1)[0][0]


def verbs(facts: NicFacts, rule: Rule) -> list[Finding]:
    expected, closed = "usable through libibverbs", sorted(set(backend(facts, rule)) - set(_verbs_devices(facts)))
    if not closed:
        return [Finding(PASS, expected, expected)]
    observed = f"ibv_devinfo does not list {', '.join(closed)}: {facts['verbs']['complaint'] or 'no reason given'}"
    remedy = "Install the provider library (such as libbnxt_re) that matches the NIC's kernel driver."
    return [Finding(FAIL, observed, expected, remedy=remedy)]


def mtu(facts: NicFacts, rule: Rule) -> list[Finding]:
    usual = _usual_mtu(facts, rule)
    remedy = "Set the same MTU, usually 9000, on every backend interface and switch port."

    def examine(name: str, nic: Nic) -> Iterator[Finding]:
        device = _verbs_devices(facts).get(name)
        active = device["ports"].get(str(nic["port"]), {}).get("active_mtu") if device else None
        if not isinstance(active, int) or (nic["mtu"] is None and nic["link_layer"] == "Ethernet"):
            yield Finding(UNKNOWN, "the MTU could not be read", remedy="See nic.verbs.")
        elif active < rule["active_mtu"] or nic["mtu"] != usual:
            yield Finding(FAIL, f"MTU {nic['mtu']}, RDMA MTU {active}", remedy=remedy)

    return _each_nic(facts, rule, examine, f"one MTU on all ports, and an RDMA MTU of {rule['active_mtu']}")


def same_mtu(peers: Mapping[str, NicFacts], rule: Rule) -> dict[str, list[Finding]]:
    own = {}
    for host, facts in peers.items():
        try:
            own[host] = _usual_mtu(facts, rule)
        except NoEvidence:
            continue
    usual = majority({host: str(value) for host, value in own.items()}) if own else None
    seen = dict(Counter(own.values()))
    expected, remedy = "the same MTU as the other nodes", "Set the same MTU on every node."
    return {
        host: [Finding(FAIL if usual else UNKNOWN, f"MTU {value}; nodes by MTU: {seen}", expected, remedy=remedy)]
        for host, value in own.items()
        if str(value) != usual
    }


def gid(facts: NicFacts, rule: Rule) -> list[Finding]:
    def examine(_name: str, nic: Nic) -> Iterator[Finding]:
        index, routable = gid_index(facts, nic), routable_gids(nic)
        if nic["link_layer"] == "InfiniBand" or index in routable:
            return
        if not nic["gids"]:
            yield Finding(UNKNOWN, "the GID table could not be read", remedy="Reload the NIC's driver.")
        elif index is None:
            yield Finding(FAIL, "no routable RoCE v2 GID", remedy=f"Give {nic['netdev']} an IP address.")
        else:
            exists = any(entry["index"] == index for entry in nic["gids"])
            observed = f"the given GID index {index} is {'link-local or RoCE v1' if exists else 'empty'}"
            remedy = f"Leave the index out, so that it is discovered (routable here: {routable or 'none'})."
            yield Finding(WARN if exists else FAIL, observed, remedy=remedy)

    return _each_nic(facts, rule, examine, "a routable RoCE v2 GID")


def acs(facts: NicFacts, rule: Rule) -> list[Finding]:
    paths = [nic["hops"] for nic in backend(facts, rule).values()] + [gpu["hops"] for gpu in facts["gpus"].values()]
    bridges = {hop["address"] for hops in paths for hop in hops[1:]}
    expected, words = "ACS off above every GPU and NIC", need(facts, facts.get("acs"), "acs")
    if not (on := sorted(bridge for bridge in bridges if int(words.get(bridge, "0"), 16) & ACS_REDIRECTS)):
        return [Finding(PASS, expected, expected)]
    observed = f"ACS is on at {on[0]}" + (f" and {len(on) - 1} more bridges" if len(on) > 1 else "")
    return [Finding(FAIL, observed, expected, remedy="Switch ACS off in the BIOS, or with the remediate playbook.")]


def _counters_of(before: dict[str, int], after: dict[str, int] | None) -> Iterator[Finding]:
    if after is None:
        yield Finding(
            FAIL,
            "the NIC disappeared during the tests",
            remedy="Have it replaced.",
            lasts=UNTIL_PARTS_CHANGE,
            code=Reason.PART_MISSING,
        )
        return
    if not set(before) - {"carrier_down_count"} or set(before) - set(after):
        yield Finding(UNKNOWN, "its error counters could not be read", remedy=f"{PREPARE} for ethtool and rdma.")
        return
    if grown := growth(dict(before), dict(after)):
        observed = ", ".join(f"{counter} +{amount}" for counter, amount in grown.items())
        status = FAIL if set(grown) & set(LINK_FAULTS) else WARN
        yield Finding(status, observed, remedy=CABLE, lasts=UNTIL_PARTS_CHANGE, code=Reason.ERRORS_COUNTED)
    if full := [counter for counter, count in before.items() if count == after[counter] == PORT_COUNTERS.get(counter)]:
        observed = f"at the highest value, and no longer counting: {', '.join(full)}"
        remedy = f"{CABLE} Then reset the port's counters with `perfquery -R`, and run the fabric stage again."
        yield Finding(UNKNOWN if set(full) & set(LINK_FAULTS) else WARN, observed, remedy=remedy)


def counters(data: NicCounters, _rule: Rule) -> list[Finding]:
    expected = "no link lost and no errors during the fabric tests"
    if data.get("rebooted"):
        observed = "the node rebooted before its counters and kernel log were read"
        remedy = "If nobody rebooted it, find out why it went down. Then run the fabric stage again."
        return [Finding(UNKNOWN, observed, expected, remedy=remedy)]
    findings = [
        replace(found, expected=expected, subject=name)
        for name, before in data["before"].items()
        for found in _counters_of(before, data["after"].get(name))
    ]
    if findings or not data["before"]:
        return findings
    return [Finding(PASS, f"{len(data['before'])} NICs: no error counter grew", expected)]


CHECKS = [
    Check("nic.topology", "fabric", "Each GPU has its own NIC", topology, evidence=NICS, per_boot=True),
    Check(
        "nic.ports",
        "fabric",
        "Backend ports are up at full speed",
        ports,
        {
            "count": values.optional(values.count),
            "min_gbit_s": values.positive,
            "vendor_id": values.optional(values.text),
        },
        {"count": None, "vendor_id": None},
        evidence=NICS,
        per_boot=True,
    ),
    Check(
        "nic.pcie_link",
        "fabric",
        "The PCIe link of each NIC",
        pcie_link,
        {"speed_gts": values.positive, "width": values.count},
        evidence=NICS,
        per_boot=True,
    ),
    Check("nic.verbs", "fabric", "The verbs library opens each NIC", verbs, evidence=NICS, mended_by=Mender.SITE),
    Check(
        "nic.mtu",
        "fabric",
        "Equal MTU",
        mtu,
        {"active_mtu": values.count},
        evidence=NICS,
        compare=same_mtu,
        mended_by=Mender.SITE,
    ),
    Check("nic.gid", "fabric", "A RoCE v2 address on each port", gid, evidence=NICS, mended_by=Mender.SITE),
    Check("nic.acs", "fabric", "ACS is off", acs, evidence=NICS, per_boot=True, mended_by=Mender.REMEDIATE),
    Check("nic.counters", "fabric", "NIC error counters around the tests", counters, evidence=NIC_COUNTERS),
]
