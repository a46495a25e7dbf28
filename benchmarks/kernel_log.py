"""A node's cost of reading a huge kernel log from both of its sources."""

from __future__ import annotations

import json
import random
import sys
import tempfile
from pathlib import Path

from .measure import Cost, cost_of, row

READ = """
import json, resource, sys
from plugins.module_utils.collect.gather import gather
from plugins.module_utils.base.machine import Machine
facts = gather(Machine(sys.argv[1]), ["kernel_log"])
print(json.dumps({**facts, "peak_kb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss}))
"""
NOISE = (
    *["audit: type=1400 audit({n}.1:7): apparmor=STATUS operation=profile_load name=container-{n}"] * 18,
    "nfs: server {n} not responding, request failed",
    "amdgpu 0000:15:00.0: amdgpu: [gfxhub0] retry page fault at {n}",
)


def read(folder: Path, megabytes: int) -> tuple[Cost, str, list[str]]:
    numbers = random.Random(1)
    faults: list[str] = []
    with (folder / "log").open("w") as log:
        for second in range(megabytes):
            while log.tell() < (second + 1) * 1e6:
                log.write(f"[{second:5d}.000000] {numbers.choice(NOISE).format(n=numbers.getrandbits(40))}\n")
            if second % (megabytes // 10) == 0:
                faults.append(f"EDAC MC{len(faults)}: 1 UE on channel {second}")
                log.write(f"[{second:5d}.000000] {faults[-1]}\n")
    (folder / "usr/bin").mkdir(parents=True, exist_ok=True)
    for program in ("dmesg", "journalctl"):
        (folder / "usr/bin" / program).write_text(f"#!/bin/sh\nexec cat {folder}/log\n")
        (folder / "usr/bin" / program).chmod(0o755)
    cost = cost_of([sys.executable, "-c", READ, folder], folder / "reply")
    return cost, (folder / "reply").read_text(), faults


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        small, _reply, _faults = read(Path(folder), 50)
        large, reply, faults = read(Path(folder), 200)
    row(
        "Kernel log: CPU per MB, 200 MB against 50 MB",
        large.cpu_s / 4 / small.cpu_s,
        1.2,
        "x",
        f"{large.cpu_s:.1f} s for 200 MB",
    )
    row(
        "Kernel log: peak memory on the node",
        json.loads(reply)["peak_kb"] / 1000,
        150,
        "MB",
        f"{len(reply) // 1000} kB returned",
    )
    row("Kernel log: planted faults not found", sum(fault not in reply for fault in faults), 0, "", f"of {len(faults)}")


if __name__ == "__main__":
    main()
