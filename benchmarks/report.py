"""For a fully tested fleet: the cost of reporting and of testing one node again, and the size of report.html."""

from __future__ import annotations

import json
import sys
import tempfile
from pathlib import Path

from extensions.simulator.fleet import write_node
from tests.in_process import in_process
from tests.long_loads import long_loads
from tests.stored_fleet import StoredFleet, numbered

from .browser import opening_row
from .measure import PLAYBOOK, cost_of, row

FAULTS = ("pcie_slow_bridge", "rccl_slow", "agfhc_hbm_failure", "bad_cold_plate")
NODES_PER_FAULTY_NODE, FEW = 20, 8


def stored_fleet(folder: Path, originals: Path, count: int) -> list[object]:
    """The options with which a playbook finds it. Only its last node exists, and can be tested again."""
    hosts = numbered(count)
    faults = {host: FAULTS[n % len(FAULTS)] for n, host in enumerate(hosts[::NODES_PER_FAULTY_NODE])}
    with in_process():
        fleet = StoredFleet(folder, originals, hosts, faults, pace=long_loads, fabric=True)
    node = write_node(folder / "node", name=hosts[-1], number=count)
    own = {hosts[-1]: {"ansible_connection": "local", "acceptance_sysroot": str(node)}}
    racks: dict[str, dict[str, dict[str, object]]] = {}
    for host, rack in fleet.groups.items():
        racks.setdefault(rack, {"hosts": {}})["hosts"][host] = own.get(host)
    (folder / "inventory.json").write_text(json.dumps({"all": {"children": racks}}))
    return ["-i", folder / "inventory.json", "-e", f"acceptance_dir={fleet.results}"]


def retest_s(options: list[object], count: int, log: Path) -> float:
    one_node = ["--limit", numbered(count)[-1], "--tags", "prerequisites,health,performance"]
    return cost_of([*PLAYBOOK, "accept.yml", *options, *one_node], log).cpu_s


def main(count: int = 1024) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        large, small = (stored_fleet(folder / size, folder, it) for size, it in (("large", count), ("small", FEW)))
        cost = cost_of([*PLAYBOOK, "playbooks/report.yml", *large, "-e", "acceptance_gate=false"], folder / "log")
        row(f"Judging and reporting {count} fully tested nodes, CPU", cost.cpu_s, 8, "s")
        row("The same, peak memory", cost.peak_mb, 500, "MB")
        many_s, few_s = retest_s(large, count, folder / "log"), retest_s(small, FEW, folder / "log")
        row(
            f"Testing one node again, against a fleet of {FEW}",
            many_s / few_s,
            3,
            "x",
            f"{many_s:.1f} and {few_s:.1f} s",
        )
        opening_row(folder / "large/results/report.html", numbered(count)[-1], 3)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
