"""`nic.*`: what must hold on each node before any traffic crosses the fabric, and the counters afterwards."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import cast

from ...module_utils.base.facts import BaseFacts
from ...module_utils.base.machine import Facts
from ...module_utils.jobs.watch import growth
from ..model import values
from ..model.checks import FAIL, PASS, UNKNOWN, WARN, Check, Finding, Rule
from .evidence import NoEvidence, need
from .fabric.rails import backend_nics, gid_index, routable_gids, shared_bridges
from .firmware import majority

NICS, NIC_COUNTERS = "nics", "nic-counters"
ACS_REDIRECTS = 0x0D  # Source validation, and the redirection of requests and of completions.
LINK_FAULTS = ("link_down_events", "link_down_events_phy", "link_downed", "carrier_down_count", "unrecoverable_err")
CABLE = "Check the cable, the transceiver and the switch port."


def _backend(facts: Facts, rule: Rule) -> dict[str, Facts]:
    nics = {name: facts["nics"][name] for name in backend_nics(facts, rule).values() if name}
    if not nics:
        raise NoEvidence("no backend NIC was found", "See nic.topology.")
    return nics


def _each_nic(
    facts: Facts, rule: Rule, examine: Callable[[str, Facts], Iterable[Finding]], expected: str
) -> list[Finding]:
    nics = _backend(facts, rule)
    found = [replace(it, subject=name, expected=expected) for name, nic in nics.items() for it in examine(name, nic)]
    return found or [Finding(PASS, f"{len(nics)} NICs: {expected}", expected)]


def topology(facts: Facts, rule: Rule) -> list[Finding]:
    expected, paired = "a NIC under each GPU's own PCIe switch", backend_nics(facts, rule)
    remedy = "Check that the NIC is fitted in that GPU's slot and that its RDMA driver is loaded."
    findings = [
        Finding(FAIL, f"the declared device {name} does not exist", expected, name, "Correct the list of devices.")
        for name in facts["devices"] or []
        if name not in facts["nics"]
    ]
    for address, name in paired.items():
        if not name or not shared_bridges(facts["gpus"][address], facts["nics"][name]):
            observed = f"{name} is under another root port" if name else "no RDMA device beside this GPU"
            findings.append(Finding(FAIL, observed, expected, address, remedy))
    return findings or [Finding(PASS, ", ".join(f"{gpu[5:]} {name}" for gpu, name in paired.items()), expected)]


def ports(facts: Facts, rule: Rule) -> list[Finding]:
    count, least = rule["count"] or rule.gpu["count"], rule["min_gbit_s"]
    expected = f"{count} ports active at {least:g} Gb/s"
    links = {(link["ifname"], link["port"]): link["state"] for link in facts.get("rdma_links") or []}

    def examine(name: str, nic: Facts) -> Iterator[Finding]:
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
            yield Finding(FAIL, f"{rate:g} Gb/s", remedy=f"{CABLE} Check the speed that both ends are set to.")
        if rule["vendor_id"] not in (None, nic["vendor_id"]):
            observed = f"made by vendor {nic['vendor_id']}, not {rule['vendor_id']}"
            yield Finding(FAIL, observed, remedy="Check the delivery, or correct nic_model.")

    if (found := sum(map(bool, backend_nics(facts, rule).values()))) < count:
        return [Finding(FAIL, f"{found} backend ports", expected, remedy="See nic.topology.")]
    return _each_nic(facts, rule, examine, expected)


def pcie_link(facts: Facts, rule: Rule) -> list[Finding]:
    def examine(_name: str, nic: Facts) -> Iterator[Finding]:
        for hop in nic["hops"]:
            speed, width, remedy = hop["speed_gts"], hop["width"], "Reseat the NIC, or have its slot checked."
            if not hop["responding"] or "FatalErr" in (hop["errors"] or []):
                yield Finding(FAIL, f"a fatal PCIe error at {hop['address']}", remedy=remedy)
            elif speed is None or width is None:
                yield Finding(UNKNOWN, f"the link at {hop['address']} could not be read", remedy=remedy)
            elif speed < rule["speed_gts"] or width < rule["width"]:
                yield Finding(FAIL, f"{speed:g} GT/s x{width} at {hop['address']}", remedy=remedy)
            else:
                continue
            return

    return _each_nic(facts, rule, examine, f"{rule['speed_gts']:g} GT/s x{rule['width']}")


def verbs(facts: Facts, rule: Rule) -> list[Finding]:
    expected, closed = (
        "usable through libibverbs",
        sorted(
            set(_backend(facts, rule))
            - set(need(cast(BaseFacts, facts), facts.get("verbs", {}).get("devices"), "verbs.devices"))
        ),
    )
    if not closed:
        return [Finding(PASS, expected, expected)]
    observed = f"ibv_devinfo does not list {', '.join(closed)}: {facts['verbs']['complaint'] or 'no reason given'}"
    remedy = "Install the provider library (such as libbnxt_re) that matches the NIC's kernel driver."
    return [Finding(FAIL, observed, expected, remedy=remedy)]


def mtu(facts: Facts, rule: Rule) -> list[Finding]:
    usual = Counter(nic["mtu"] for nic in _backend(facts, rule).values()).most_common(1)[0][0]
    remedy = "Set the same MTU, usually 9000, on every backend interface and switch port."

    def examine(name: str, nic: Facts) -> Iterator[Finding]:
        active = (
            need(cast(BaseFacts, facts), facts.get("verbs", {}).get("devices"), "verbs.devices")
            .get(name, {})
            .get("ports", {})
            .get(str(nic["port"]), {})
            .get("active_mtu")
        )
        if not isinstance(active, int) or (nic["mtu"] is None and nic["link_layer"] == "Ethernet"):
            yield Finding(UNKNOWN, "the MTU could not be read", remedy="See nic.verbs.")
        elif active < rule["active_mtu"] or nic["mtu"] != usual:
            yield Finding(FAIL, f"MTU {nic['mtu']}, RDMA MTU {active}", remedy=remedy)

    return _each_nic(facts, rule, examine, f"one MTU on all ports, and an RDMA MTU of {rule['active_mtu']}")


def same_mtu(peers: Mapping[str, Facts], rule: Rule) -> dict[str, list[Finding]]:
    own = {}
    for host, facts in peers.items():
        try:
            own[host] = Counter(nic["mtu"] for nic in _backend(facts, rule).values()).most_common(1)[0][0]
        except NoEvidence:
            continue
    usual, seen = (
        majority({host: str(value) for host, value in own.items()}) if own else None,
        dict(Counter(own.values())),
    )
    expected, remedy = "the same MTU as the other nodes", "Set the same MTU on every node."
    return {
        host: [Finding(FAIL if usual else UNKNOWN, f"MTU {value}; nodes by MTU: {seen}", expected, remedy=remedy)]
        for host, value in own.items()
        if str(value) != usual
    }


def gid(facts: Facts, rule: Rule) -> list[Finding]:
    def examine(_name: str, nic: Facts) -> Iterator[Finding]:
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


def acs(facts: Facts, rule: Rule) -> list[Finding]:
    devices, expected = [*_backend(facts, rule).values(), *facts["gpus"].values()], "ACS off above every GPU and NIC"
    bridges, words = (
        {hop["address"] for device in devices for hop in device["hops"][1:]},
        need(cast(BaseFacts, facts), facts.get("acs"), "acs"),
    )
    if not (on := sorted(bridge for bridge in bridges if int(words.get(bridge, "0"), 16) & ACS_REDIRECTS)):
        return [Finding(PASS, expected, expected)]
    observed = f"ACS is on at {on[0]}" + (f" and {len(on) - 1} more bridges" if len(on) > 1 else "")
    return [Finding(FAIL, observed, expected, remedy="Switch ACS off in the BIOS, or with the remediate playbook.")]


def counters(data: Facts, _rule: Rule) -> list[Finding]:
    expected, findings = "no link lost and no errors during the fabric tests", []
    if data.get("rebooted"):
        observed = "the node rebooted before its counters and kernel log were read"
        remedy = "If nobody rebooted it, find out why it went down. Then run the fabric stage again."
        return [Finding(UNKNOWN, observed, expected, remedy=remedy)]
    for name, before in data["before"].items():
        after = data["after"].get(name)
        if after is None:
            findings.append(Finding(FAIL, "the NIC disappeared during the tests", expected, name, "Have it replaced."))
        elif not set(before) - {"carrier_down_count"} or set(before) - set(after):
            remedy = "Install ethtool and iproute2's rdma."
            findings.append(Finding(UNKNOWN, "its error counters could not be read", expected, name, remedy))
        elif grown := growth(before, after):
            observed = ", ".join(f"{counter} +{amount}" for counter, amount in grown.items())
            findings.append(Finding(FAIL if set(grown) & set(LINK_FAULTS) else WARN, observed, expected, name, CABLE))
    return findings or [Finding(PASS, f"{len(data['before'])} NICs: no error counter grew", expected)] * bool(
        data["before"]
    )


CHECKS = [
    Check("nic.topology", "fabric", "Each GPU has its own NIC", topology, evidence=NICS),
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
    ),
    Check(
        "nic.pcie_link",
        "fabric",
        "The PCIe link of each NIC",
        pcie_link,
        {"speed_gts": values.positive, "width": values.count},
        evidence=NICS,
    ),
    Check("nic.verbs", "fabric", "The verbs library opens each NIC", verbs, evidence=NICS),
    Check("nic.mtu", "fabric", "Equal MTU", mtu, {"active_mtu": values.count}, evidence=NICS, compare=same_mtu),
    Check("nic.gid", "fabric", "A RoCE v2 address on each port", gid, evidence=NICS),
    Check("nic.acs", "fabric", "ACS is off", acs, evidence=NICS),
    Check("nic.counters", "fabric", "NIC error counters around the tests", counters, evidence=NIC_COUNTERS),
]
