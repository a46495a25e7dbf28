"""How long a node takes to read when amd-smi is as slow as it can be on a real one. This is wall time."""

from __future__ import annotations

import tempfile
import time
from pathlib import Path

from extensions.simulator.fleet import write_node
from tests.support import facts_of

from .measure import row

AMD_SMI, CALL_S = "opt/rocm/bin/amd-smi", 2


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        node = write_node(Path(folder, "node"))
        (node / AMD_SMI).rename(node / "sim/amd-smi")
        node.write(AMD_SMI, f'#!/bin/sh\nsleep {CALL_S}\nexec {node / "sim/amd-smi"} "$@"', 0o755)
        started = time.perf_counter()
        unreadable = facts_of(node)["unreadable"]
        seconds, calls = time.perf_counter() - started, len(node.calls("amd-smi"))
    if unreadable:
        raise SystemExit(f"the node was not read: {unreadable}")
    detail = f"{seconds:.1f} s for {calls} calls of {CALL_S} s"
    row("Reading a node, against the sum of its amd-smi calls", seconds / (calls * CALL_S), 0.4, "x", detail)


if __name__ == "__main__":
    main()
