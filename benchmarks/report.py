"""The cost of judging and reporting a fully tested fleet, and the size and speed of its report.html."""

from __future__ import annotations

import json
import sys
import tempfile
import time
from pathlib import Path

from tests.browser import CHROMIUM, NO_CHROMIUM, chromium, opened
from tests.in_process import in_process
from tests.long_loads import long_loads
from tests.stored_fleet import StoredFleet, numbered

from .measure import cost_of, row
from .scale import PLAYBOOK

FAULTS = ("pcie_slow_bridge", "rccl_slow", "agfhc_hbm_failure", "bad_cold_plate")
NODES_PER_FAULTY_NODE = 20


def seconds_until_usable(report: Path, host: str) -> tuple[float, float]:
    """From opening the file, through a search, to the page of the node that was found.

    Wall time, then the CPU time of the page's process, which a busy machine does not stretch. Best of three.
    """
    times = []
    with chromium() as browser:
        for _ in range(3):
            started = time.perf_counter()
            with opened(browser, report) as page:
                page.fill("#search", host)
                page.click(f"#matrix a[href='#node/{host}']")
                page.wait_for_selector("#node table")
                wall_s, tools = time.perf_counter() - started, page.context.new_cdp_session(page)
                tools.send("Performance.enable")
                metrics = {one["name"]: one["value"] for one in tools.send("Performance.getMetrics")["metrics"]}
                times.append((wall_s, metrics["ProcessTime"]))
    return min(times)


def main(count: int = 1024) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, hosts = Path(name), numbered(count)
        faults = {host: FAULTS[n % len(FAULTS)] for n, host in enumerate(hosts[::NODES_PER_FAULTY_NODE])}
        with in_process():
            fleet = StoredFleet(folder, folder, hosts, faults, pace=long_loads)
        racks: dict[str, dict[str, dict[str, None]]] = {}
        for host, rack in fleet.groups.items():
            racks.setdefault(rack, {"hosts": {}})["hosts"][host] = None
        (folder / "inventory.json").write_text(json.dumps({"all": {"children": racks}}))
        options = ["-i", folder / "inventory.json", "-e", f"acceptance_dir={fleet.results} acceptance_gate=false"]
        cost = cost_of([*PLAYBOOK, "playbooks/report.yml", *options], folder / "log")
        row(f"Judging and reporting {count} fully tested nodes, CPU", cost.cpu_s, 15, "s", f"{len(faults)} rejected")
        row("The same, peak memory", cost.peak_mb, 500, "MB")
        report = fleet.results / "report.html"
        row("Size of report.html", report.stat().st_size / 1e6, 15, "MB")
        if not CHROMIUM:
            raise SystemExit(NO_CHROMIUM)
        wall_s, cpu_s = seconds_until_usable(report, hosts[-1])
        row("Opening it, searching, and showing a node", wall_s, 3, "s", f"wall time; {cpu_s:.1f} s of CPU")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
