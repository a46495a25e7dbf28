"""Finance results as flat rows, which verdict.json, the CSV files and the report share."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TypedDict, cast

from ...module_utils.tools.finance.method import latest_measurement, without_result
from ...module_utils.tools.finance.records import Measurement
from ...module_utils.tools.finance.workloads import WORKLOADS
from ..checks.finance.speed import FinanceEvidence, setup_of
from ..model.checks import NOT_RUN, PASS, worst
from ..records.run import Evidence
from ..verdict.node_report import NodeReport
from ..verdict.results import Result


class _InFleet(TypedDict, total=False):
    host: str


class Row(_InFleet):
    workload: str
    backend: str
    gpu: str
    serial: str | None
    status: str
    setup: str
    size: int
    attempt: int | None
    void: bool
    converged: bool | None
    time_s: float | None
    throughput_per_s: float | None
    ci_pct: float | None
    spread_pct: float | None
    energy_wh: float | None
    energy_per_items: int
    energy_source: str
    judged: bool
    launches_s: list[float]


def holds_measurements(piece: Evidence) -> bool:
    return piece.data.get("kind") == "finance" and "gpus" in piece.data


def finance_result(piece: Evidence) -> FinanceEvidence:
    return cast(FinanceEvidence, piece.data)


def findings_about(node: NodeReport, piece: Evidence, address: str) -> list[Result]:
    """What the verdict says of one GPU in one step: its own findings, and those that name no GPU."""
    others = set(piece.data["gpus"]) - {address}
    results = [
        result
        for result in node.results
        if result.id == piece.label and result.finding.subject not in others and result.evidence
        if result.earlier or result.evidence.path == piece.path
    ]
    return [result for result in results if result.status != PASS]


def status_of(node: NodeReport, piece: Evidence, address: str) -> str:
    """`not_run` where the verdict no longer rests on this step."""
    if not any(result.evidence and result.evidence.path == piece.path for result in node.results):
        return NOT_RUN
    return worst([PASS, *(result.status for result in findings_about(node, piece, address))])


def rows_of(node: NodeReport, piece: Evidence, address: str) -> Iterator[Row]:
    """One for each attempt at each size. A size that was never timed has a row without figures."""
    result = finance_result(piece)
    gpu, status, setup = result["gpus"][address], status_of(node, piece, address), setup_of(result)
    for size in result["params"]["sizes"]:
        attempts = [entry for entry in gpu["measurements"] if entry["size"] == size]
        untimed: Measurement = {**without_result([]), "size": size, "attempt": 0, "void": bool(gpu["faults"])}
        for entry in attempts or [untimed]:
            yield {
                "workload": result["workload"],
                "backend": result["backend"],
                "gpu": address,
                "serial": gpu["serial"] or gpu["unique_id"],
                "status": status,
                "setup": setup,
                "size": size,
                "attempt": entry["attempt"] if attempts else None,
                "void": entry["void"],
                "converged": entry["converged"] if attempts else None,
                "time_s": entry["time_s"],
                "throughput_per_s": entry["throughput_per_s"],
                "ci_pct": entry["ci_pct"],
                "spread_pct": entry["spread_pct"],
                "energy_wh": entry["energy_wh"],
                "energy_per_items": WORKLOADS[result["workload"]].energy_items,
                "energy_source": entry["energy_source"],
                "judged": size == result["judged_size"] and latest_measurement(gpu, size) in (entry, None),
                "launches_s": [launch["mean_s"] for launch in entry["launches"]],
            }


def current_rows(node: NodeReport) -> list[Row]:
    """Of the steps that the node's verdict rests on."""
    pieces = {
        result.evidence.path: result.evidence for result in node.results if result.evidence and not result.earlier
    }
    measured = [piece for piece in pieces.values() if holds_measurements(piece)]
    return [row for piece in measured for address in piece.data["gpus"] for row in rows_of(node, piece, address)]
