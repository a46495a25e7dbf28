"""`nic.firmware`: cards of one model run one version, within a node and across its group."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from ....module_utils.base.facts import Inventory
from ...model.checks import FAIL, PASS, UNKNOWN, WARN, Finding, Rule
from ..evidence import host_of, need
from ..firmware import compare_versions, majority
from ..host_parts import unless_required

FIRMWARE = "nic.firmware"
REMEDY = "Bring this NIC's firmware in line, with the server maker's package, and restart the node."
Versions = dict[str, dict[str, str]]
"""By model, then by RDMA device."""


def _versions(facts: Inventory, backend: bool) -> Versions:
    """Of the cards beside the GPUs, or of the others. One chip with another board id takes other firmware."""
    adapters = {device: it for it in facts.get("network", {}).get("adapters", []) for device in it["devices"]}
    versions: Versions = defaultdict(dict)
    for device, nic in host_of(facts).get("nic_firmware", {}).items():
        adapter = adapters.get(device)
        if nic["version"] and backend == (not adapter or adapter["beside_gpu"]):
            versions[nic["model"] if backend else f"{nic['model']} (front end)"][device] = nic["version"]
    return versions


def _baseline(rule: Rule, model: str) -> str | None:
    """By PCI id alone, or with the board id."""
    given = {name.upper(): version for name, version in rule["baseline"].items()}
    return given.get(model.upper()) or (None if "front end" in model else given.get(model.split()[0].upper()))


def within_node(facts: Inventory, rule: Rule) -> Iterator[Finding]:
    if "host.nic_firmware" not in facts.get("unreadable", {}) and "nic_firmware" not in need(
        facts, facts.get("host"), "host"
    ):
        yield unless_required(rule, "this reading is from a release that did not record it", "Run accept.yml again.")
        return
    nics = need(facts, facts["host"].get("nic_firmware"), "host.nic_firmware")
    if unread := [device for device, nic in nics.items() if not nic["version"]]:
        yield unless_required(rule, f"fw_ver holds no version for {', '.join(unread)}", "Reload the NIC's driver.")
    if not nics and (rule["required"] or rule["baseline"]):
        yield Finding(UNKNOWN, "the node shows no RDMA device", remedy="Load the NICs' RDMA driver.")
    for backend in (True, False):
        for model, by_device in _versions(facts, backend).items():
            fixed, usual = _baseline(rule, model), majority(by_device)
            expected = f"{usual}, as on the node's other NICs" if usual else "one version on all NICs of a model"
            for device in (device for device, version in by_device.items() if version != (fixed or usual)):
                status, observed = FAIL if backend or fixed else WARN, f"{model} has firmware {by_device[device]}"
                yield Finding(status, observed, f"{fixed} (site baseline)" if fixed else expected, device, REMEDY)
    models = [model for backend in (True, False) for model in _versions(facts, backend)]
    for name in rule["baseline"] if nics else ():
        if not any(name.upper() in (model.upper(), model.split()[0].upper()) for model in models):
            observed = f"the baseline names {name}, and the node has {', '.join(models)}"
            yield Finding(UNKNOWN, observed, subject=name, remedy="Correct the limit `baseline`.")
    yield Finding(PASS, f"{len(nics)} RDMA devices", "one version on all NICs of a model")


def _read(facts: Inventory) -> dict[str, str]:
    """The devices that show a version, by PCI address."""
    nics = facts.get("host", {}).get("nic_firmware", {})
    return {nic.get("address", device): device for device, nic in nics.items() if nic["version"]}


def no_longer_read(earlier: Iterable[Inventory], facts: Inventory) -> Iterator[Finding]:
    """The odd card must not pass by going silent. One that was moved or replaced leaves the count as it was."""
    now, lost = _read(facts), set[str]()
    for reading in (it for it in earlier if len(_read(it)) > len(now)):
        adapters = reading.get("network", {}).get("adapters", [])
        backend = {device for it in adapters if it["beside_gpu"] for device in it["devices"]}
        lost |= {device for address, device in _read(reading).items() if address not in now and device in backend}
    for device in sorted(lost):
        remedy = "Reload the NIC's driver, or restart the node. If the card was taken out on purpose, waive this."
        yield Finding(UNKNOWN, "an earlier run could read its firmware, and this one cannot", "", device, remedy)


def across_group(peers: Mapping[str, Inventory], rule: Rule) -> dict[str, list[Finding]]:
    """A node with one odd card has the vote of its others."""
    findings: dict[str, list[Finding]] = defaultdict(list)
    for backend in (True, False):
        versions = {host: _versions(facts, backend) for host, facts in peers.items()}
        votes = {
            host: {model: usual for model, by in own.items() if (usual := majority(by)) and not _baseline(rule, model)}
            for host, own in versions.items()
        }
        for host, differences in compare_versions(votes).items():
            for found in differences:
                model, version = found.subject, votes[host][found.subject]
                devices = [device for device, its in versions[host][model].items() if its == version]
                remedy = REMEDY if found.status == FAIL else found.remedy
                found = replace(found, status=found.status if backend else WARN, remedy=remedy)
                findings[host] += [
                    replace(found, observed=f"{model} has firmware {version}", subject=it) for it in devices
                ]
    return findings
