"""For each GPU that a run measured, one JSON record and one CSV table, to be sealed with the run."""

from __future__ import annotations

import csv
import io
import json
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import TypedDict

from ...module_utils.base.facts import Gpu, Inventory
from ...module_utils.tools.finance.method import LAUNCHES
from ...module_utils.tools.finance.records import GpuRecord
from ..checks.finance.speed import setup_of
from ..config.version import collection_version
from ..records.files import iso_time, safe_name, write_whole
from ..records.kinds import STEP
from ..records.run import Evidence
from ..verdict.fleet import Fleet
from ..verdict.node_report import NodeReport
from .finance_rows import finance_result, findings_about, holds_measurements, rows_of, status_of

SCHEMA = "instinct.acceptance.finance/1"
PER_WORKLOAD = ("checks", "output_digests", "measurements", "faults", "doubts")


class GpuFile(TypedDict):
    schema: str
    collection_version: str
    id: str
    supersedes: list[str]
    simulated: bool
    acceptance_evidence: bool
    machine: Mapping[str, object]
    workloads: list[Mapping[str, object]]


def write_gpu_records(folder: Path, run_id: str, fleet: Fleet) -> None:
    for host, node in fleet.nodes.items():
        by_gpu: dict[str, list[Evidence]] = defaultdict(list)
        for piece in filter(holds_measurements, node.history.of_kind(STEP)):
            for address in piece.data["gpus"]:
                by_gpu[address].append(piece)
        for address, pieces in by_gpu.items():
            if own := [piece for piece in pieces if piece.run == run_id]:
                record = gpu_record(node, address, own, [piece for piece in pieces if piece.run != run_id])
                stem = folder / "finance" / safe_name(host) / safe_name(address.replace(":", "-"))
                stem.parent.mkdir(parents=True, exist_ok=True)
                write_whole(Path(f"{stem}.json"), json.dumps(record, indent=1).encode())
                write_whole(Path(f"{stem}.csv"), gpu_table(node, address, own, record["simulated"]).encode())


def gpu_record(node: NodeReport, address: str, pieces: list[Evidence], earlier: list[Evidence]) -> GpuFile:
    inventory = node.history.inventory_at(pieces[-1])
    facts: Inventory = inventory.inventory if inventory else {}
    simulated, repeated = bool(facts.get("simulated", True)), {piece.label for piece in pieces}
    replaced_runs = {piece.label: piece.run for piece in earlier if piece.label in repeated}
    return {
        "schema": SCHEMA,
        "collection_version": collection_version(),
        "id": f"{pieces[-1].run}/{node.host}/{address}",
        "supersedes": [f"{run}/{node.host}/{address}" for run in sorted(set(replaced_runs.values()))],
        "simulated": simulated,
        "acceptance_evidence": not simulated and all(piece.data["backend"] == "hip" for piece in pieces),
        "machine": _machine(node.host, address, facts, finance_result(pieces[-1])["gpus"][address]),
        "workloads": [_workload(node, address, piece) for piece in pieces],
    }


def _gpu(address: str, listed: Gpu, record: GpuRecord) -> Mapping[str, object]:
    """What the benchmark read wins over the inventory, unless it could not read the power cap."""
    device = dict(record["device"] or {})
    return {
        "address": address,
        "model": device.get("name"),
        "wavefront_width": device.get("width"),
        "numa_bound": device.get("numa_bound"),
        **{key: listed.get(key) for key in ("device_id", "oam_id", "vbios", "numa_node")},
        **{key: value for key, value in record.items() if key not in (*PER_WORKLOAD, "device")},
        "power_cap_w": listed.get("power_cap_w") if record["power_cap_w"] is None else record["power_cap_w"],
    }


def _machine(host_name: str, address: str, facts: Inventory, record: GpuRecord) -> Mapping[str, object]:
    host = facts.get("host") or {}
    return {
        "host": host_name,
        "gpu": _gpu(address, (facts.get("gpus") or {}).get(address, {}), record),
        "driver": facts["driver"]["version"] if facts.get("driver") else None,
        "rocm": host["rocm"].get("version") if host.get("rocm") else None,
        "os": host["os"]["name"] if host.get("os") else None,
        "kernel": host.get("kernel"),
        "cpu": host.get("cpu"),
        "memory_kib": host.get("memory_kib"),
    }


def _workload(node: NodeReport, address: str, piece: Evidence) -> Mapping[str, object]:
    result = finance_result(piece)
    return {
        **{
            key: result.get(key)
            for key in ("workload", "workload_version", "backend", "params", "build", "judged_size")
        },
        "started_at": iso_time(result["started_at"]),
        "ended_at": iso_time(result["ended_at"]),
        "concurrent_gpus": result.get("concurrent_gpus", 1),
        "setup": setup_of(result),
        "status": status_of(node, piece, address),
        "findings": [finding.as_json() for finding in findings_about(node, piece, address)],
        "evidence": piece.path,
        **{key: result["gpus"][address].get(key) for key in PER_WORKLOAD},
    }


def _cell(value: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value


def gpu_table(node: NodeReport, address: str, pieces: list[Evidence], simulated: bool) -> str:
    rows = []
    for row in (row for piece in pieces for row in rows_of(node, piece, address)):
        launches = dict(enumerate(row["launches_s"], 1))
        cells = {name: value for name, value in row.items() if name != "launches_s"}
        cells.update({f"launch_{number}_s": launches.get(number) for number in range(1, LAUNCHES + 1)})
        rows.append({"host": node.host, "simulated": simulated, **cells})
    text = io.StringIO()
    csv.writer(text).writerows([list(rows[0]), *(map(_cell, row.values()) for row in rows)])
    return text.getvalue()
