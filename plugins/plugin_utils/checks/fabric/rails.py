"""Tells the backend NICs from the others, and pairs each with its GPU. Names and numbers prove nothing."""

from __future__ import annotations

from collections import Counter

from ....module_utils.base.facts import Gpu
from ....module_utils.collect.nics import Gid, Nic, NicFacts
from ....module_utils.tools.fabric.params import Rail
from ...model.checks import Rule
from ..evidence import gpus_of, need


def _path(device: Gpu | Nic) -> set[str]:
    return {hop["address"] for hop in device["hops"]}


def shared_bridges(gpu: Gpu, nic: Nic) -> int:
    return len(_path(gpu) & _path(nic))


def backend_nics(facts: NicFacts, rule: Rule) -> dict[str, str | None]:
    """The NIC of each GPU, in the order of the GPUs' addresses. `facts["devices"]` are those that the site declared."""
    gpus, declared = gpus_of(facts, rule), facts["devices"]
    nics = {name: nic for name, nic in need(facts, facts.get("nics"), "nics").items() if name in (declared or [name])}
    models = Counter(nic["device_id"] for nic in nics.values())
    paths = {name: _path(nic) for name, nic in nics.items()}
    # Under one switch, the model that the node has most of wins, even if its link is down.
    choices = sorted(
        (-len(path & paths[name]), -models[nic["device_id"]], -(nic["rate_gbit_s"] or 0), address, name)
        for address, path in zip(gpus, map(_path, gpus.values()))
        for name, nic in nics.items()
        if declared or not path.isdisjoint(paths[name])
    )
    paired: dict[str, str | None] = dict.fromkeys(sorted(gpus))
    for *_preference, address, name in choices:
        if not paired[address] and name not in paired.values():
            paired[address] = name
    return paired


def routable_gids(nic: Nic) -> list[int]:
    """Indexes of the RoCE v2 entries that can cross a router, IPv4 first, then the port's own before a VLAN's."""
    usable = [gid for gid in nic["gids"] if gid["type"] == "RoCE v2" and gid["scope"] != "link_local"]
    return [gid["index"] for gid in sorted(usable, key=lambda gid: (gid["scope"], gid.get("netdev") != nic["netdev"]))]


def gid_index(facts: NicFacts, nic: Nic) -> int | None:
    if facts["gid_index"] is not None:
        return facts["gid_index"]
    return next(iter(routable_gids(nic)), None) if nic["link_layer"] == "Ethernet" else None


def gid_of(facts: NicFacts, nic: Nic) -> Gid | None:
    """The one that the tests use."""
    index = gid_index(facts, nic)
    return next((gid for gid in nic["gids"] if gid["index"] == index), None)


def _rail(facts: NicFacts, gpu: str, name: str) -> Rail:
    nic, hip_order = facts["nics"][name], facts.get("hip_order") or []
    hip_index, gid = hip_order.index(gpu) if gpu in hip_order else None, gid_of(facts, nic)
    rail = Rail(device=name, port=nic["port"], gid_index=gid_index(facts, nic), hip_index=hip_index)
    if gid and "address" in gid and gid["scope"] != "link_local" and nic["netdev"] and nic["mtu"]:
        rail.update({"address": gid["address"], "netdev": gid["netdev"] or nic["netdev"], "mtu": nic["mtu"]})
    return rail


def rails_of(facts: NicFacts, rule: Rule) -> list[Rail]:
    return [_rail(facts, gpu, name) for gpu, name in backend_nics(facts, rule).items() if name]


def nic_identity(facts: NicFacts) -> dict[str, str]:
    return {nic["address"]: f"{nic['guid']} with firmware {nic['firmware']}" for nic in facts.get("nics", {}).values()}


def rccl_variables(rails: list[Rail]) -> dict[str, str]:
    """The leading `=` stops mlx5_1 from matching mlx5_10. RCCL takes one GID index, and chooses if given none."""
    variables = {"NCCL_IB_HCA": "=" + ",".join(f"{rail['device']}:{rail['port']}" for rail in rails)} if rails else {}
    indexes = {rail["gid_index"] for rail in rails}
    if len(indexes) == 1 and None not in indexes:
        variables["NCCL_IB_GID_INDEX"] = str(indexes.pop())
    return variables
