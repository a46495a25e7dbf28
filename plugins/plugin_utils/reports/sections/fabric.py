"""Between nodes: a heatmap of the pairs for each test, and the curves of whole groups."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from ...model.checks import PASS, WORST_FIRST
from ...model.text import counted, natural_order
from ...verdict.fabric_cluster import FabricFigures, PairFigure, RunFigure
from ...verdict.node_report import NodeReport
from ..blocks import Block, Heatmap, Plot, Section, Series, Spot, Table, node_cell, status_cell
from ..view import View

TESTS = {"rccl": "RCCL between two nodes", "rdma": "RDMA between two nodes, slowest rail"}
MOST_LISTED_PAIRS = 40


def _figures(view: View) -> FabricFigures:
    figures: FabricFigures = view.document["cluster"].get("fabric", {})
    return figures


def _worst_first(pairs: list[PairFigure]) -> list[PairFigure]:
    return sorted(pairs, key=lambda pair: (WORST_FIRST.index(pair["status"]), pair["value"] or 0))


def _heatmap(view: View, test: str, pairs: list[PairFigure]) -> Heatmap:
    def rack_order(host: str) -> list[list[tuple[str, int]]]:
        node = view.document["nodes"].get(host)
        return [natural_order((node["group"] if node else None) or ""), natural_order(host)]

    hosts = sorted({host for pair in pairs for host in pair["nodes"]}, key=rack_order)
    place = {host: position for position, host in enumerate(hosts)}
    spots: dict[tuple[int, int], Spot] = {}
    for pair in _worst_first(pairs):
        first, second = (place[host] for host in pair["nodes"])
        for row, column in ((first, second), (second, first)):
            spots.setdefault((row, column), Spot(row, column, pair["value"], pair["status"]))
    return Heatmap(TESTS.get(test, test), hosts, list(spots.values()), pairs[0]["unit"])


def _pair_table(pairs: list[PairFigure], caption: str) -> Table:
    rows = [
        (
            status_cell(pair["status"]),
            pair["test"].upper(),
            *map(node_cell, pair["nodes"]),
            pair["round"],
            pair["value"],
            pair["limit"],
            pair["unit"],
        )
        for pair in _worst_first(pairs)[:MOST_LISTED_PAIRS]
    ]
    more = f": the worst {len(rows)} of {len(pairs)}" if len(pairs) > len(rows) else ""
    return Table(("Status", "Test", "Node", "Peer", "Round", "Measured", "Limit", "Unit"), rows, caption + more)


def _group_plots(runs: list[RunFigure]) -> Iterator[Plot]:
    by_test: dict[str, list[Series]] = defaultdict(list)
    for run in (run for run in runs if run["curve"]):
        name = f"{run['group']}, {counted(len(run['nodes']), 'node')}: {run['status'].replace('_', ' ')}"
        by_test[f"{run['collective']} {run['label']}".strip()].append(Series(name, run["curve"]))
    for test, series in by_test.items():
        yield Plot(f"{test} across each group", "Message size", "Bus bandwidth, GB/s", series, x_scale="bytes")


def fleet_sections(view: View) -> Iterator[Section]:
    pairs = _figures(view).get("pairs", [])
    blocks: list[Block] = [
        _heatmap(view, test, [pair for pair in pairs if pair["test"] == test])
        for test in dict.fromkeys(pair["test"] for pair in pairs)
    ]
    blocks += _group_plots(_figures(view).get("runs", []))
    if notable := [pair for pair in pairs if pair["status"] != PASS]:
        blocks.append(_pair_table(notable, "Pairs that did not pass"))
    if blocks:
        yield Section("Fabric", blocks)


def _pairs_by_host(view: View) -> dict[str, list[PairFigure]]:
    by_host = defaultdict(list)
    for pair in _figures(view).get("pairs", []):
        for host in pair["nodes"]:
            by_host[host].append(pair)
    return by_host


def node_sections(view: View, node: NodeReport) -> Iterator[Section]:
    if pairs := view.once(_pairs_by_host).get(node.host):
        yield Section("Fabric", [_pair_table(pairs, "Pairs")])
