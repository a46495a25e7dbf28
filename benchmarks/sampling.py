"""What the watch costs on a node while a load runs, and how much its samples add to the record."""

from __future__ import annotations

import json
import os
import sys
import tempfile
import time
from pathlib import Path

from extensions.simulator.fleet import write_fleet, write_node
from extensions.simulator.standin import script_load
from plugins.module_utils.base.machine import Machine
from plugins.module_utils.jobs.control import Jobs
from tests.in_process import in_process
from tests.long_loads import long_loads
from tests.support import Site

from .measure import row

STARTS_IN_S, DAY_S = 10, 86400
LONGEST_PLAN = {"profile": "mi355x-2026-07", "stages": "prerequisites,health,burn_in,performance"}


def cpu_s_of(pid: int) -> float:
    """Of all its threads, and not of the programs that it starts."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def runner_percent(folder: Path, seconds: int) -> float:
    node = write_node(folder / "node")
    script_load(node, "hbm_lvl5", hang=True)
    jobs = Jobs(Machine(node.root))
    job_id = jobs.start([{"key": "hbm", "kind": "agfhc", "params": {"recipe": "hbm_lvl5"}, "timeout_s": 3600}])
    try:
        pid = jobs.read(f"{jobs.folder(job_id)}/runner.json")["pid"]
        time.sleep(STARTS_IN_S)
        before = cpu_s_of(pid)
        time.sleep(seconds)
        if not jobs.is_running(job_id):
            raise SystemExit("the load ended early")
        return 100 * (cpu_s_of(pid) - before) / seconds
    finally:
        jobs.cancel(job_id)


def recorded_kb_per_day(folder: Path) -> tuple[float, float]:
    """The curves and the summaries of a whole plan. Also returns its hours."""
    with in_process(), long_loads(interval_s=30):
        results = Site(folder, write_fleet(folder / "fleet", 1)).accept(**LONGEST_PLAN).folder
    curves = [path.read_bytes() for path in results.glob("runs/*/nodes/*/*~sensors.csv")]
    steps = (path for path in results.glob("runs/*/nodes/*/*-step+*.json") if "~" not in path.name)
    summaries = [json.dumps(json.loads(path.read_bytes())["data"]["sensors"]) for path in steps]
    seconds = sum(float(curve.splitlines()[-1].partition(b",")[0]) for curve in curves)
    return (sum(map(len, curves)) + sum(map(len, summaries))) / 1000 * DAY_S / seconds, seconds / 3600


def main(seconds: int = 120) -> None:
    with tempfile.TemporaryDirectory() as name:
        percent = runner_percent(Path(name), seconds)
        row("The runner's CPU during a load, of one core", percent, 0.5, "%", f"over {seconds} s, with the whole watch")
        size_kb, hours = recorded_kb_per_day(Path(name))
        row("Samples on record, for each node and day", size_kb, 300, "kB", f"from a plan of {hours:.1f} h")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
