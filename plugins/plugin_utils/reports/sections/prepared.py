"""The test tools that `prepare` installed, and what they were made from."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import cast

from ....module_utils.base.facts import InstalledTools, Inventory
from ...config.tool_plan import described
from ...model.text import host_list
from ...verdict.node_report import NodeReport
from ..blocks import Section, Table, Text
from ..view import View, current_evidence

TITLE = "Tools installed by prepare"


def _prepared(node: NodeReport) -> InstalledTools | None:
    readings = (cast(Inventory, piece.data) for piece in current_evidence(node, "tools.installed"))
    return next((facts.get("prepared") for facts in readings), None)


def fleet_sections(view: View) -> Iterator[Section]:
    hosts: dict[tuple[str, str, str], list[str]] = defaultdict(list)
    for node in view.nodes:
        for name, tool in (prepared["tools"] if (prepared := _prepared(node)) else {}).items():
            kind = "{os}, {architecture}, ROCm {rocm}, {gpu_target}".format_map(tool["kind"])
            hosts[f"{name} {tool['version']}".strip(), described(tool["source"]), kind].append(node.host)
    if hosts:
        rows = [[*key, host_list(names)] for key, names in sorted(hosts.items())]
        yield Section(TITLE, [Table(["Tool", "From", "For", "Nodes"], rows)])


def node_sections(_view: View, node: NodeReport) -> Iterator[Section]:
    if prepared := _prepared(node):
        rows = [
            [name, described(it["source"]), it["built_on"], it["built_at"]] for name, it in prepared["tools"].items()
        ]
        packages = Text(f"Packages: {', '.join(prepared['packages']) or 'none'}.")
        yield Section(TITLE, [Table(["Tool", "From", "Built on", "At"], rows), packages])
