"""The command line behind playbooks/simulate.yml."""

from __future__ import annotations

import argparse
import json
import os
import sys
from typing import Any

from .catalogue import SimulatorError, all_faults
from .fleet import write_fleet

RESERVED_OPTIONS = ("folder", "count", "faults", "name", "number")


def whole_number(request: dict[str, Any], key: str) -> int:
    text = str(request[key]).strip()
    if not text.isdecimal() or len(text) > 18:
        raise SimulatorError(f"simulate_{key} must be a whole number, not {text[:40]!r}")
    return int(text)


def simulate(request: dict[str, Any]) -> str:
    if not str(request["dir"] or "").strip():
        raise SimulatorError("simulate_dir is not set; name a new folder with -e simulate_dir=DIR")
    if not isinstance(request["options"], dict) or set(request["options"]) & set(RESERVED_OPTIONS):
        raise SimulatorError(f"simulate_options must be a mapping without the keys {', '.join(RESERVED_OPTIONS)}")
    folder = os.path.abspath(os.path.expanduser(str(request["dir"])))
    spec = {
        **request["options"],
        "model": str(request["model"]),
        "os_name": str(request["os"]),
        "cpu": str(request["cpu"]),
        "seed": whole_number(request, "seed"),
        "racks": whole_number(request, "racks"),
    }
    nodes = write_fleet(folder, whole_number(request, "nodes"), request["faults"], **spec)
    return f"Simulated nodes: {len(nodes)}. Inventory: {folder}/inventory.yml"


def fault_table() -> str:
    rows = sorted(all_faults().values(), key=lambda fault: (fault.check, fault.name))
    lines = [f"| `{fault.name}` | {fault.description} | `{fault.check}` | {fault.status} |" for fault in rows]
    return "\n".join(["| Fault | What is wrong | Check | Status |", "|---|---|---|---|", *lines])


def main() -> None:
    parser = argparse.ArgumentParser(prog="simulator")
    parser.add_argument(
        "action", choices=("write", "faults"), help="write the fleet that JSON on stdin asks for, or list the faults"
    )
    try:
        print(fault_table() if parser.parse_args().action == "faults" else simulate(json.load(sys.stdin)))
    except (SimulatorError, OSError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
