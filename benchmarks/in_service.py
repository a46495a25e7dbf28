"""The cost of a run in service, and of `report`, after 10 daily runs and after 400."""

from __future__ import annotations

import json
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest import mock

from extensions.simulator.fleet import write_fleet
from extensions.simulator.subjects import gpu, pci, power
from tests.in_process import in_process
from tests.support import Site, gpu_inventory

from .measure import PLAYBOOK, cost_of, row

FEW, MANY, TRIES = 10, 400, 3
DAYS_BETWEEN_UPDATES, DAY_OF_THE_FAULT = 60, 5


class Year:
    """Jobs come and go, and corrected errors add up. Each node is updated and rebooted in turn. One has a fault
    from the first week on.

    A node is read only after such an event. On other days its answer is replayed, so that only the controller works.
    """

    def __init__(self, site: Site) -> None:
        self.site, self.day, self._read = site, 0, gpu_inventory.act
        self._answers: dict[str, str] = {}

    def _answer(self, params: dict[str, str], check_mode: bool) -> object:
        if params["sysroot"] not in self._answers:
            self._answers[params["sysroot"]] = json.dumps(self._read(params, check_mode))
        facts = json.loads(self._answers[params["sysroot"]])
        facts["gpus"][pci.GPUS[0]]["idle_samples"][0]["gfx_percent"] = 97 * (self.day % 3 > 0)
        facts["gpus"][pci.GPUS[1]]["counters"]["ecc_correctable"] = self.day % DAYS_BETWEEN_UPDATES
        return facts

    def next_day(self) -> None:
        self.day += 1
        for number, node in enumerate(self.site.nodes.values()):
            if self.day % DAYS_BETWEEN_UPDATES == number % 4 + 1:
                node.write("opt/rocm/.info/version", f"7.0.{self.day}")
                power.reboot(node)
            elif (self.day, number) == (DAY_OF_THE_FAULT, 0):
                gpu.add_ecc_errors(node, pci.GPUS[2], ue=1)
            elif self.day != DAY_OF_THE_FAULT + 1:  # By then the node has its copy of the fault.
                continue
            self._answers.pop(str(node.root), None)
        with mock.patch.object(gpu_inventory, "act", self._answer):
            self.site.accept(in_service=True)


def cpu_s(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def costs(year: Year, days: int) -> dict[str, float]:
    """CPU seconds, best of three."""
    site = year.site
    while year.day < days:
        year.next_day()
    options = ["-i", site.folder / "fleet/inventory.yml", "-e", f"acceptance_dir={site.results} acceptance_gate=false"]
    playbook = partial(cost_of, [*PLAYBOOK, "playbooks/report.yml", *options], site.folder / "log")
    return {
        "report, without Ansible": min(cpu_s(site.report) for _ in range(TRIES)),
        "The playbook report": min(playbook().cpu_s for _ in range(TRIES)),
        "A run in service, without Ansible": min(cpu_s(year.next_day) for _ in range(TRIES)),
    }


def kb_in(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1000


def main(count: int = 4) -> None:
    with tempfile.TemporaryDirectory() as name, in_process():
        site = Site(name, write_fleet(Path(name) / "fleet", count))
        site.accept()
        year = Year(site)
        early, late = costs(year, FEW), costs(year, MANY)
        for what, seconds in late.items():
            row(
                f"{what}, day {MANY} against {FEW}",
                seconds / early[what],
                2,
                "x",
                f"{seconds:.2f}, {early[what]:.2f} s",
            )
        row("Disk for each node and day", kb_in(max(site.results.glob("runs/*"))) / count, 200, "kB")
        copies = site.nodes["node01"] / "var/lib/instinct-acceptance/copies"
        row("What the node with the fault was handed in all", kb_in(copies), 100, "kB")
        (site.results / ".quiet-days.json").unlink()
        row("report with no cache, for each node and day", 1000 * cpu_s(site.report) / count / MANY, 25, "ms")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
