"""The order as a run records it: the packing list, and the hosts that its rows stand for."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypedDict

from ..checks.order.rows import Row
from ..model.values import known_name, within
from .documents import read_limited
from .packing_list import parse_packing_list
from .settings import NodeSettings

MAX_BYTES = 16 << 20


class Delivery(NamedTuple):
    """What the inventory says."""

    hosts: list[str]
    """All that are to be accepted, whatever --limit leaves."""
    groups: Mapping[str, list[str]]


class Order(TypedDict):
    file: str
    sha256: str
    rows: list[Row]
    hosts: list[str]
    groups: dict[str, list[str]]
    """The members of those that the rows name."""


def name_of(order: Order) -> str:
    return f"{order['file']} (SHA-256 {order['sha256']})"


def _by_typed_name(hosts: Iterable[str]) -> dict[str, str]:
    """In any letter case, and also without the domain where that leaves no doubt."""
    meant = defaultdict(set)
    for host in hosts:
        for name in (host, host.partition(".")[0]):
            meant[name.lower()].add(host)
    return {name: min(found) for name, found in meant.items() if len(found) == 1}


def _order(path: Path, known: Delivery, settings: Mapping[str, NodeSettings]) -> Order:
    data, hosts = read_limited(path, MAX_BYTES), {*known.hosts, *settings}
    rows, names = within(str(path), parse_packing_list, data), _by_typed_name(hosts)
    groups = defaultdict(set, {name: hosts.intersection(members) for name, members in known.groups.items()})
    for host, own in settings.items():
        groups[own["group"] or "all"].add(host)
    group_named = partial(known_name, valid={*groups, "all"}, what="group")
    spelt = {it: within(f"{path}: row {row['row']}", group_named, it) for it, row in _first_of_each_group(rows).items()}
    for row in rows:  # A host that the inventory lacks may be a server that never came, so that is a finding.
        row["host"] = row["host"] if row["host"] in hosts else names.get(row["host"].lower(), row["host"])
        row["group"] = "" if spelt.get(row["group"], "all") == "all" else spelt[row["group"]]
    members = {name: sorted(groups[name]) for name in spelt.values() if name != "all"}
    return Order(
        file=path.name, sha256=hashlib.sha256(data).hexdigest(), rows=rows, hosts=sorted(hosts), groups=members
    )


def _first_of_each_group(rows: list[Row]) -> dict[str, Row]:
    return {row["group"]: row for row in reversed(rows) if row["group"]}


def read_order(path: str, known: Delivery, settings: Mapping[str, NodeSettings]) -> Order:
    return within("acceptance_order", lambda it: _order(it, known, settings), Path(path))
