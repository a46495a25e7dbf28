"""What the reports say of nodes in service."""

from __future__ import annotations

from collections.abc import Collection

from ..model.checks import ACCEPTABLE
from ..model.text import host_list, plain
from .document import VerdictDocument

LENIENCY = (
    "Judged in service, which is no new acceptance: no load test was repeated, whatever software or settings have "
    "changed, and busy GPUs were taken for normal"
)


def hosts_in_service(document: VerdictDocument) -> list[str]:
    return [host for host, node in document["nodes"].items() if "in_service" in node]


def what_is_new(document: VerdictDocument, hosts: Collection[str]) -> list[str]:
    """The last lines of a run in service."""
    lines, unchanged = [], []
    for host in hosts:
        node = document["nodes"][host]
        checks, new = [*node["checks"], *document["cluster"]["checks"]], node["in_service"]["new"]
        if ids := {it["id"] for it in checks if it.get("finding") in new}:
            lines.append(plain(f"In service: NEW on {host}: {host_list(ids, 6)}"))
        elif any(it["status"] not in ACCEPTABLE for it in node["checks"]):
            unchanged.append(host)
    if unchanged:
        lines.append(f"In service: nothing new on {host_list(unchanged)}, but still NOT accepted")
    return lines or ["In service: nothing new"] * bool(hosts)
