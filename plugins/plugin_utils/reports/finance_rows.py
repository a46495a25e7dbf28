"""Finance results as flat rows, which verdict.json, the CSV files and the report share."""

from __future__ import annotations

from collections.abc import Iterator

from ...module_utils.base.machine import Facts
from ...module_utils.tools.finance.method import latest_measurement
from ...module_utils.tools.finance.workloads import WORKLOADS
from ..checks.finance.speed import setup_of
from ..model.checks import NOT_RUN, PASS, worst
from ..records.run import Evidence
from ..verdict.node_report import NodeReport

MEASURED = ("size", "attempt", "void", "converged", "time_s", "throughput_per_s", "ci_pct", "spread_pct", "energy_wh")


def holds_measurements(piece: Evidence) -> bool:
    return piece.data.get("kind") == "finance" and "gpus" in piece.data


def findings_about(node: NodeReport, piece: Evidence, address: str) -> list[Facts]:
    """What the verdict says of one GPU in one step: its own findings, and those that name no GPU."""
    others = set(piece.data["gpus"]) - {address}
    results = [
        result
        for result in node.results
        if result.id == piece.label and result.finding.subject not in others and result.evidence
        if result.earlier or result.evidence.path == piece.path
    ]
    return [result.as_json() for result in results if result.status != PASS]


def status_of(node: NodeReport, piece: Evidence, address: str) -> str:
    """`not_run` where the verdict no longer rests on this step."""
    if not any(result.evidence and result.evidence.path == piece.path for result in node.results):
        return NOT_RUN
    return worst([PASS, *(finding["status"] for finding in findings_about(node, piece, address))])


def rows_of(node: NodeReport, piece: Evidence, address: str) -> Iterator[Facts]:
    """One for each attempt at each size. A size that was never timed has a row without figures."""
    result = piece.data
    gpu = result["gpus"][address]
    shared = {
        "workload": result["workload"],
        "backend": result["backend"],
        "gpu": address,
        "serial": gpu["serial"] or gpu["unique_id"],
        "status": status_of(node, piece, address),
        "setup": setup_of(result),
    }
    for size in result["params"]["sizes"]:
        untimed = {**dict.fromkeys(MEASURED), "size": size, "void": bool(gpu["faults"]), "launches": []}
        for entry in [entry for entry in gpu["measurements"] if entry["size"] == size] or [untimed]:
            yield {
                **shared,
                **{key: entry[key] for key in MEASURED},
                "energy_per_items": WORKLOADS[result["workload"]].energy_items,
                "energy_source": entry.get("energy_source", "none"),
                "judged": size == result["judged_size"] and latest_measurement(gpu, size) in (entry, None),
                "launches_s": [launch["mean_s"] for launch in entry["launches"]],
            }


def current_rows(node: NodeReport) -> list[Facts]:
    """Of the steps that the node's verdict rests on."""
    pieces = {
        result.evidence.path: result.evidence for result in node.results if result.evidence and not result.earlier
    }
    measured = [piece for piece in pieces.values() if holds_measurements(piece)]
    return [row for piece in measured for address in piece.data["gpus"] for row in rows_of(node, piece, address)]
