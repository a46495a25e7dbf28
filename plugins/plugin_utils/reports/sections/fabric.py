"""Between nodes: a heatmap of the pairs for each test, and the curves of slow pairs and of whole groups."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from ....module_utils.tools.fabric.measurements import RailResult
from ...checks.fabric.check import TESTS
from ...model.checks import PASS, WORST_FIRST
from ...model.text import counted, natural_order
from ...verdict.fabric_cluster import FabricFigures, PairFigure, RunFigure
from ...verdict.node_report import NodeReport
from ..blocks import Band, Block, Heatmap, Plot, Section, Series, Spot, Table, code_cell, node_cell, status_cell
from ..view import View, current_evidence
from .rccl import MOST_NAMED_CURVES, Curve, bandwidth_plot, limits_of, line_of, points_of, slowest_first, spread

IN_GPU_MEMORY = "fabric.rdma_gpu"
RCCL_TESTS = {check_id for check_id in TESTS if check_id.startswith("fabric.rccl")}
MOST_LISTED_PAIRS = 40


def _figures(view: View) -> FabricFigures:
    figures: FabricFigures = view.document["cluster"].get("fabric", {})
    return figures


def _test_of(pair: PairFigure) -> str:
    if pair["test"] == "rccl":
        return "RCCL"
    return f"RDMA in {'GPU' if pair['check'] == IN_GPU_MEMORY else 'host'} memory"


def _rails(view: View) -> dict[tuple[object, ...], str]:
    """The rail that gave each pair's figure, or else those that gave none, with the NICs at their ends."""
    rails: dict[tuple[object, ...], str] = {}
    for node in view.nodes:
        for piece in current_evidence(node, "fabric.rdma"):
            for pair in piece.data.get("trials", []):
                key = (piece.kind.partition("-")[2], pair.get("round"), *pair["members"])
                if key not in rails and (measured := pair.get("rails")):
                    worst = [it for it in measured if it["problem"]] or [min(measured, key=_rate)]
                    rails[key] = ", ".join(dict.fromkeys(map(_rail_name, worst)))
    return rails


def _rate(rail: RailResult) -> float:
    return rail["gbit_s"] or 0


def _rail_name(rail: RailResult) -> str:
    return f"{rail['rail']} ({' to '.join(dict.fromkeys(rail['devices']))})"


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
    caption = f"{test} between two nodes" + ", slowest rail" * (pairs[0]["test"] == "rdma")
    return Heatmap(caption, hosts, list(spots.values()), pairs[0]["unit"])


def _pair_table(view: View, pairs: list[PairFigure], caption: str) -> Table:
    rows = [
        (
            status_cell(pair["status"]),
            code_cell(pair["check"]),
            _test_of(pair),
            *map(node_cell, pair["nodes"]),
            view.once(_rails).get(
                (pair["check"], pair["round"], *pair["nodes"]), "all" if pair["test"] == "rccl" else None
            ),
            pair["round"],
            pair["value"],
            pair["limit"],
            pair["unit"],
        )
        for pair in _worst_first(pairs)[:MOST_LISTED_PAIRS]
    ]
    more = f": the worst {len(rows)} of {len(pairs)}" if len(pairs) > len(rows) else ""
    columns = ("Status", "Check", "Test", "Node", "Peer", "Worst rail", "Round", "Measured", "Limit", "Unit")
    return Table(columns, rows, caption + more)


def _pair_curves(view: View) -> dict[tuple[str, str], dict[tuple[object, ...], tuple[list[str], Curve]]]:
    """By check and run: each pair's nodes and curve. That of a failure which still counts is there too."""
    by_run: dict[tuple[str, str], dict[tuple[object, ...], tuple[list[str], Curve]]] = defaultdict(dict)
    for node in view.nodes:
        pieces = {it.evidence.path: (it.id, it.evidence) for it in node.results if it.evidence and it.id in RCCL_TESTS}
        for check_id, piece in pieces.values():
            rule = node.settings.profile.rules.get(check_id)
            for pair in (it for it in piece.data.get("trials", []) if node.host in it["members"] and "round" in it):
                if pair.get("rows") and (points := points_of(pair)):
                    limits = limits_of(rule.limits, pair) if rule else []
                    curve = Curve(" and ".join(pair["members"]), points, limits, not pair["good"])
                    run = f"{pair['collective']} {pair['label']}".strip()
                    by_run[check_id, run][piece.data["step_id"], pair["folder"]] = pair["members"], curve
    return by_run


def _good_spreads(view: View) -> dict[tuple[str, str], tuple[Series, Band]]:
    good = {
        run: [it for _nodes, it in pairs.values() if not it.stands_out]
        for run, pairs in view.once(_pair_curves).items()
    }
    return {run: spread(curves, "good pair") for run, curves in good.items() if curves}


def _pair_plots(view: View, host: str | None = None) -> Iterator[Plot]:
    """The slowest pairs that fell short, against those that did not. A node's page has only such pairs of its own."""
    for (check_id, run), pairs in view.once(_pair_curves).items():
        own = [curve for nodes, curve in pairs.values() if not host or host in nodes]
        slow = slowest_first(curve for curve in own if curve.stands_out)
        if slow or not host:
            median, band = view.once(_good_spreads).get((check_id, run), (None, None))
            limits = {limit.name: limit for curve in own for limit in curve.limits}
            series = [*filter(None, [median]), *map(line_of, slow[:MOST_NAMED_CURVES]), *limits.values()]
            some = f": the slowest {MOST_NAMED_CURVES} of {len(slow)} bad pairs" * (len(slow) > MOST_NAMED_CURVES)
            yield bandwidth_plot(f"{check_id} {run}, between two nodes{some}", series, band)


def _group_plots(runs: list[RunFigure]) -> Iterator[Plot]:
    by_test: dict[str, list[Series]] = defaultdict(list)
    for run in (run for run in runs if run["curve"]):
        name = (
            f"{run['check']}, {run['group']}, {counted(len(run['nodes']), 'node')}: {run['status'].replace('_', ' ')}"
        )
        by_test[f"{run['collective']} {run['label']}".strip()].append(Series(name, run["curve"]))
    for test, series in by_test.items():
        yield bandwidth_plot(f"{test} across each group", series)


def fleet_sections(view: View) -> Iterator[Section]:
    pairs = _figures(view).get("pairs", [])
    blocks: list[Block] = [
        _heatmap(view, test, [pair for pair in pairs if _test_of(pair) == test])
        for test in dict.fromkeys(map(_test_of, pairs))
    ]
    blocks += _pair_plots(view)
    blocks += _group_plots(_figures(view).get("runs", []))
    if notable := [pair for pair in pairs if pair["status"] != PASS]:
        blocks.append(_pair_table(view, notable, "Pairs that did not pass"))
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
        yield Section("Fabric", [*_pair_plots(view, node.host), _pair_table(view, pairs, "Pairs")])
