from types import SimpleNamespace

from ansible_collections.instinct.acceptance.plugins.plugin_utils.reports.blocks import Plot, Table
from ansible_collections.instinct.acceptance.plugins.plugin_utils.reports.sections import finance

ROW = {
    "workload": "barrier",
    "backend": "hip",
    "serial": "69",
    "status": "pass",
    "setup": "setup-a",
    "void": False,
    "converged": True,
    "ci_pct": 0.3,
    "spread_pct": 2,
    "energy_wh": 0.1,
}


def row(gpu, size, time_ms, **changes):
    launches = [time_ms / 1e3 * factor for factor in (1, 0.99, 1, 1.01, 1)]
    measured = {"gpu": gpu, "size": size, "time_s": time_ms / 1e3, "launches_s": launches, "judged": size == 16000}
    return {**ROW, **measured, **changes}


ROWS = [
    *(row(gpu, size, time_ms) for gpu in "ab" for size, time_ms in ((2000, 1), (16000, 4))),
    row("c", 16000, 6, judged=False),
    row("c", 16000, 5, status="fail", converged=False),
    row("d", 16000, 0, time_s=None, void=True, status="fail"),
]


def blocks(kind, rows=ROWS, node=False):
    view = SimpleNamespace(document={"nodes": {"n1": {"finance": rows}}})
    sections = finance.node_sections(view, SimpleNamespace(host="n1")) if node else finance.fleet_sections(view)
    return [block for section in sections for block in section.blocks if isinstance(block, kind)]


def test_nothing_is_shown_without_results():
    assert blocks(object, []) == blocks(object, [], node=True) == []


def test_the_fleet_table_has_the_median_and_the_slowest_gpu():
    results, context = blocks(Table)
    cells = dict(zip(results.columns, results.rows[0]))
    assert [cells[name] for name in ("GPUs timed", "Time, ms", "Throughput", "ms")] == ["3 of 4", 4, "4M options/s", 5]
    assert "not converged" in cells["95 % interval"]
    assert "Xcelerit" in context.caption


def test_other_setups_and_backends_are_never_mixed_in():
    results = blocks(Table, [*ROWS, row("e", 16000, 900, backend="cpu", setup="setup-b")])[0]
    assert [(cells[0], cells[3]) for cells in results.rows] == [("barrier", 4), ("barrier (cpu)", 900)]


def test_a_void_time_is_not_shown():
    (table,) = blocks(Table, node=True)
    assert [cells[4] for cells in table.rows] == [4, 4, 5, "void"]
    assert blocks(Plot, ROWS[-1:], node=True) == []


def test_every_launch_is_a_dot():
    launches, scaling = blocks(Plot, node=True)
    dots = {series.name: series.points for series in launches.series}
    assert [len(dots["Launch"]), len(dots["Before the rerun"]), len(scaling.series[0].points)] == [15, 5, 30]
    assert (3, 25) in dots["Launch"]


def test_the_linear_scaling_line_passes_through_the_largest_size():
    (plot,) = blocks(Plot)
    assert (plot.x_scale, plot.y_scale) == ("log", "log")
    assert plot.series[1].points == [(2000, 0.5), (16000, 4)]
