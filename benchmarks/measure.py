"""CPU time and memory of a process tree. Wall time is left out, since it depends on what else the machine does."""

from __future__ import annotations

import contextlib
import resource
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parent.parent
PLAYBOOK = [sys.executable, "-m", "ansible", "playbook"]


@dataclass
class Cost:
    cpu_s: float
    peak_mb: float


def children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _tree_mb(pid: int) -> float:
    """Proportional set size, which counts the pages that forked workers share only once."""
    total = 0.0
    with contextlib.suppress(OSError, IndexError):
        total += int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("Pss:")[1].split()[0]) / 1000
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            total += sum(_tree_mb(int(child)) for child in children.read_text().split())
    return total


def cost_of(argv: Sequence[object], log: Path, env: Mapping[str, str] | None = None) -> Cost:
    before, peak_mb = children_cpu_s(), 0.0
    with log.open("w") as output:
        process = subprocess.Popen(
            list(map(str, argv)), cwd=ROOT, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
        while process.poll() is None:
            peak_mb = max(peak_mb, _tree_mb(process.pid))
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(0.25)
    if process.returncode:
        raise SystemExit(f"{argv} exited {process.returncode}:\n{log.read_text()[-3000:]}")
    return Cost(children_cpu_s() - before, peak_mb)


def row(measure: str, value: float, target: float, unit: str, detail: str = "") -> None:
    outcome = "met" if value <= target else "MISSED"
    print(f"{measure:<52} {value:8.2f} {unit:<2} target {target:<4g} {outcome:<7} {detail}", flush=True)
