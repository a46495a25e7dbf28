"""The controller's cost for prerequisites and health at 128 and 1,024 nodes, with the nodes' answers replayed."""

from __future__ import annotations

import json
import os
import sys
import tempfile
from pathlib import Path

from extensions.simulator.fleet import write_node
from tests.support import facts_of

from .measure import ROOT, Cost, cost_of, row

PLAYBOOK = [sys.executable, "-m", "ansible", "playbook"]
FORKS = 8


def recorded_result(folder: Path) -> Path:
    facts = facts_of(write_node(folder / "node"))
    for gpu in facts["gpus"].values():
        gpu.update({key: f"{gpu[key]}@HOST@" for key in ("serial", "unique_id", "asic_serial")})
    path = folder / "result.json"
    path.write_text(json.dumps({**facts, "driver_loaded_now": False}))
    return path


def accept(folder: Path, count: int, result: Path) -> Cost:
    shared = {"ansible_connection": "replay", "ansible_python_interpreter": sys.executable, "ansible_become": False}
    hosts = [f"node{number:04d}" for number in range(count)]
    racks = {f"rack{first // 16}": {"hosts": dict.fromkeys(hosts[first : first + 16])} for first in range(0, count, 16)}
    inventory = folder / f"{count}.json"
    inventory.write_text(json.dumps({"all": {"vars": shared, "children": racks}}))
    plugins = str(ROOT / "benchmarks/connection_plugins")
    env = {**os.environ, "ANSIBLE_CONNECTION_PLUGINS": plugins, "REPLAYED_RESULT": str(result)}
    options = ["-i", inventory, "-f", FORKS, "-e", f"acceptance_dir={folder / str(count)}"]
    return cost_of([*PLAYBOOK, "accept.yml", *options, "--tags", "prerequisites,health"], folder / "log", env)


def main(few: int = 128, many: int = 1024) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        result = recorded_result(folder)
        small, large = accept(folder, few, result), accept(folder, many, result)
        each = [1000 * small.cpu_s / few, 1000 * large.cpu_s / many]
        row(
            f"Controller CPU per node, {many} against {few}",
            each[1] / each[0],
            1.2,
            "x",
            f"{each[1]:.0f} and {each[0]:.0f} ms",
        )
        row(f"Peak controller memory, {many} nodes, {FORKS} forks", large.peak_mb, 500, "MB")
        options = ["-i", folder / f"{many}.json", "-e", f"acceptance_dir={folder / str(many)} acceptance_gate=false"]
        report = cost_of([*PLAYBOOK, "playbooks/report.yml", *options], folder / "log")
        row(f"Judging and reporting {many} stored nodes, CPU", report.cpu_s, 15, "s", f"{report.peak_mb:.0f} MB")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
