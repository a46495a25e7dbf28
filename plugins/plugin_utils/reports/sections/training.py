"""Training: the speed of each GPU, the spread of step times, and the curves of the loss and of the step time."""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from ....module_utils.tools.training.log import WARM_UP_STEPS
from ....module_utils.tools.training.result import Progress, Training
from ...checks.training.recipe import MULTI_NODE
from ...model.checks import worst
from ...model.text import counted
from ...verdict.losses import OwnRun, departure, own_run, peer_groups
from ...verdict.node_report import NodeReport
from ..blocks import Band, Block, Cell, Plot, Section, Series, Table, Text, node_cell, status_cell
from ..view import View, current_evidence

FLEET_POINTS, NODE_POINTS = 64, 24
MOST_CURVES, MOST_ROWS = 5, 8
FIGURES = ("Steps", "TFLOP/s per GPU", "Tokens/s per GPU", "Fastest step, s", "Median", "95th percentile", "Slowest")
COLUMNS = ("Status", "Node", *FIGURES, "First loss", "Last loss")
Points = Sequence[Sequence[float]]


def _figures(training: Training) -> tuple[Cell, ...]:
    progress, step_s = training["progress"], training["progress"]["step_s"]
    return (
        min(node.get("steps", 0) for node in training["nodes"].values()),
        round(progress["tflops_per_gpu"], 1 if progress["tflops_per_gpu"] >= 10 else 4),
        round(progress["tokens_per_s_per_gpu"]),
        *(step_s["min"], step_s["median"], step_s["p95"], step_s["max"]),
        *(progress["first_loss"], progress["last_loss"]),
    )


def _row(run: OwnRun) -> tuple[Cell, ...]:
    status = worst(result.status for result in run.node.results if result.evidence is run.piece)
    return (status_cell(status), node_cell(run.node.host), *_figures(run.training))


def _thinned(points: Points, most: int) -> Points:
    """Each point is the highest of a stretch of steps, so that no spike is lost."""
    size = -(-len(points) // most) or 1
    stretches = (points[at : at + size] for at in range(0, len(points), size))
    return [(stretch[0][0], round(max(point[1] for point in stretch), 6)) for stretch in stretches]


def _losses(progress: Progress) -> Points:
    return [(step, loss) for step, _seconds, loss in progress["curve"]]


def _times(progress: Progress) -> Points:
    """The first steps also compile."""
    return [(step, seconds) for step, seconds, _loss in progress["curve"] if step >= WARM_UP_STEPS]


CURVES = {"Loss": _losses, "Step time, s": _times}


def _plots(title: str, name: str, progress: Progress, most: int) -> list[Block]:
    return [
        Plot(f"{title}: {label.lower()}", "Step", label, [Series(name, _thinned(curve(progress), most))])
        for label, curve in CURVES.items()
    ]


def _fleet_plot(model: str, label: str, runs: list[OwnRun], named: list[OwnRun]) -> Plot:
    by_step = defaultdict(list)
    for step, value in (point for run in runs for point in CURVES[label](run.training["progress"])):
        by_step[step].append(value)
    common = sorted(pair for pair in by_step.items() if 2 * len(pair[1]) > len(runs))
    low, high = (_thinned([(step, edge(found)) for step, found in common], FLEET_POINTS) for edge in (min, max))
    median = _thinned([(step, statistics.median(found)) for step, found in common], FLEET_POINTS)
    band = Band(f"Range of {counted(len(runs), 'node')}", [(*lower, upper[1]) for lower, upper in zip(low, high)])
    lines = [Series(it.node.host, _thinned(CURVES[label](it.training["progress"]), FLEET_POINTS)) for it in named]
    return Plot(f"{model}: {label.lower()}", "Step", label, [Series("Median", median), *lines], band)


def _of_model(model: str, runs: list[OwnRun]) -> Iterator[Block]:
    runs = sorted(runs, key=lambda run: run.training["progress"]["tflops_per_gpu"])
    rows, caption = [_row(run) for run in runs], f"{model}, each node alone"
    odd = [at for at, row in enumerate(rows) if row[0] != status_cell("pass")]
    if len(runs) > MOST_ROWS:
        caption += f": of {len(runs)} nodes, the slowest, the median, the fastest, and up to {MOST_ROWS} with findings"
        rows = [rows[at] for at in sorted({0, 1, 2, len(runs) // 2, len(runs) - 1, *odd[:MOST_ROWS]})]
    yield Table(COLUMNS, rows, caption)
    if len(runs) == 1:
        yield from _plots(model, runs[0].node.host, runs[0].training["progress"], FLEET_POINTS)
    else:
        yield from (_fleet_plot(model, label, runs, [runs[at] for at in odd[:MOST_CURVES]]) for label in CURVES)


def _departures(view: View) -> dict[str, Series | None]:
    """By each host that was compared. For one that departs, its distance from the median around that step."""
    found: dict[str, Series | None] = {}
    for peers, runs in peer_groups(view.nodes):
        for run in runs:
            host, found[run.node.host] = run.node.host, None
            if left := departure(peers, run):
                own = peers.losses[host]
                gaps = [(step, abs(own[step] - usual.loss)) for step, usual in peers.usual.items() if step in own]
                at = sum(step < left[0] for step, _gap in gaps)
                shown = [(step, float(f"{gap:.3g}")) for step, gap in gaps[max(at - NODE_POINTS, 0) : at + NODE_POINTS]]
                found[host] = Series(f"{host}, from step {left[0]}", shown)
    return found


def _departure_plot(lines: Sequence[Series]) -> Plot:
    return Plot("Losses that depart from their peers'", "Step", "Distance from the median loss", lines)


def _comparison(departures: Mapping[str, Series | None], trained: int) -> Iterator[Block]:
    if lines := list(filter(None, departures.values())):
        yield _departure_plot(lines[:MOST_CURVES])
    alone = f" {trained - len(departures)} had no such peer, or did not finish." * (trained > len(departures))
    compared = f"The losses of {counted(len(departures), 'node')} were compared with those of peers with the same setup"
    yield Text(f"{compared}, and {len(lines) or 'none'} departed.{alone}")


def _cluster_runs(nodes: Sequence[NodeReport]) -> list[Training]:
    """Every member has the same run in its share. The last attempt of each job counts."""
    runs: dict[tuple[str, ...], Training] = {}
    for piece in (piece for node in nodes for piece in current_evidence(node, MULTI_NODE)):
        attempts = [it["training"] for it in piece.data.get("trials", []) if "progress" in it.get("training", {})]
        for training in attempts[-1:]:
            runs.setdefault((piece.data["step_id"], *training["nodes"]), training)
    return list(runs.values())


def _together(runs: list[Training]) -> Table:
    rows = [(it["model"] + ", short run" * it["short"], len(it["nodes"]), *_figures(it)) for it in runs]
    return Table(("Model", "Nodes", *COLUMNS[2:]), rows, "Nodes together. All log the same loss and step time")


def fleet_sections(view: View) -> Iterator[Section]:
    by_model: dict[str, list[OwnRun]] = defaultdict(list)
    for run in filter(None, map(own_run, view.nodes)):
        by_model[f"{run.training['model']} ({run.node.settings.profile.name})"].append(run)
    if blocks := [block for model, runs in by_model.items() for block in _of_model(model, runs)]:
        yield Section("Training", [*blocks, *_comparison(view.once(_departures), sum(map(len, by_model.values())))])
    if together := sorted(_cluster_runs(view.nodes), key=lambda it: -len(it["nodes"])):
        named = ((it, counted(len(it["nodes"]), "node")) for it in together[:MOST_CURVES])
        plots = [plot for it, name in named for plot in _plots(it["model"], name, it["progress"], FLEET_POINTS)]
        yield Section("Training on the cluster", [_together(together), *plots])


def node_sections(view: View, node: NodeReport) -> Iterator[Section]:
    blocks: list[Block] = []
    if run := own_run(node):
        model, line = run.training["model"], view.once(_departures).get(node.host)
        blocks += [Table(COLUMNS[2:], [_figures(run.training)], f"{model}, alone")]
        blocks += _plots(model, "This node", run.training["progress"], NODE_POINTS)
        blocks += [_departure_plot([line])] if line else []
    if together := _cluster_runs([node]):
        blocks.append(_together(together))
    if blocks:
        yield Section("Training", blocks)
