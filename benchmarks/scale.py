"""The controller's cost for prerequisites and health at 1,024 and 10,000 nodes, with the nodes' answers replayed."""

from __future__ import annotations

import json
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

from extensions.simulator.fleet import write_node
from plugins.plugin_utils.config.settings import Tags
from plugins.plugin_utils.records.archive import Archive
from plugins.plugin_utils.records.kinds import INVENTORY
from plugins.plugin_utils.run.opening import read_settings
from tests.support import facts_of

from .browser import opening_row
from .connection_plugins.replay import MARK, answer_of
from .measure import PLAYBOOK, ROOT, Cost, cost_of, row

FORKS, RACK, SLICES = 8, 16, 10
STAGES = ("prerequisites", "health")
OF_ONE_NODE = re.compile(r'"(?:\w*serial|unique_id|uuid|guid|boot_id|hostname)": "[^"]+')


def recorded_result(folder: Path) -> Path:
    text = json.dumps({**facts_of(write_node(folder / "node")), "driver_loaded_now": False})
    (path := folder / "result.json").write_text(OF_ONE_NODE.sub(rf"\g<0>{MARK}", text))
    return path


def hosts_of(count: int) -> list[str]:
    return [f"node{number:04d}" for number in range(count)]


def options_for(folder: Path, count: int) -> list[object]:
    """The inventory of that many nodes, and a results folder of their own."""
    shared = {"ansible_connection": "replay", "ansible_python_interpreter": sys.executable, "ansible_become": False}
    hosts = hosts_of(count)
    racks = {f"rack{at // RACK}": {"hosts": dict.fromkeys(hosts[at : at + RACK])} for at in range(0, count, RACK)}
    (inventory := folder / f"{count}.json").write_text(json.dumps({"all": {"vars": shared, "children": racks}}))
    return ["-i", inventory, "-f", FORKS, "-e", f"acceptance_dir={folder / str(count)}"]


def accept(folder: Path, count: int, result: Path) -> Cost:
    plugins = str(ROOT / "benchmarks/connection_plugins")
    env = {**os.environ, "ANSIBLE_CONNECTION_PLUGINS": plugins, "REPLAYED_RESULT": str(result)}
    argv = [*PLAYBOOK, "accept.yml", *options_for(folder, count), "--tags", ",".join(STAGES)]
    return cost_of(argv, folder / "log", env)


def record_slice(folder: Path, hosts: list[str], result: Path) -> None:
    """What one slice of a job leaves, without Ansible."""
    settings, archive = (
        read_settings(hosts, lambda _host: {"acceptance_dir": str(folder)}, Tags(STAGES)),
        Archive(folder),
    )
    run_id = archive.open_run(settings, {"check_mode": False, "inventory_hosts": hosts}, os.getpid())
    for host in hosts:
        archive.add(run_id, host, INVENTORY, json.loads(answer_of(host, result)))
    archive.seal(run_id)


def merge(folder: Path, count: int, result: Path) -> Cost:
    """`report` over the runs of all slices, brought into one folder."""
    merged = folder / str(count)
    shutil.rmtree(merged, ignore_errors=True)
    (merged / "runs").mkdir(parents=True)
    for number in range(SLICES):
        record_slice(folder / "slice", hosts_of(count)[number::SLICES], result)
        shutil.move(next(folder.glob("slice/runs/*")), merged / "runs")
        shutil.rmtree(folder / "slice")
    argv = [*PLAYBOOK, "playbooks/report.yml", *options_for(folder, count), "-e", "acceptance_gate=false"]
    cost = cost_of(argv, folder / "log")
    if (judged := (merged / "junit.xml").read_text().count('<testsuite name="node')) != count:
        raise SystemExit(f"the merged report has {judged} nodes")
    return cost


def main(few: int = 1024, many: int = 10_000) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        result = recorded_result(folder)
        small, large = accept(folder, few, result), accept(folder, many, result)
        small_ms, large_ms = 1000 * small.cpu_s / few, 1000 * large.cpu_s / many
        detail = f"{large_ms:.0f} and {small_ms:.0f} ms"
        row(f"Controller CPU per node, {many} against {few}", large_ms / small_ms, 1.2, "x", detail)
        row(f"Peak controller memory, {many} nodes", large.peak_mb, 1500, "MB", f"{small.peak_mb:.0f} MB at {few}")
        opening_row(folder / str(many) / "report.html", hosts_of(many)[-1], 5)
        cost = merge(folder, many, result)
        row(f"Merging {SLICES} slices, peak memory", cost.peak_mb, 1500, "MB", f"{cost.cpu_s:.0f} s of CPU")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
