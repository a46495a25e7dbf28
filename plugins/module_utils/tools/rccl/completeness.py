"""Whether a run did all that was asked of it. A fast figure from an incomplete run proves nothing."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import TypedDict

from ...base.machine import Completed
from ..outcome import ToolResult, code_for, outcome_of
from .diagnosis import Diagnosis, diagnose, in_words, node_number, reported_failure, tcp_fallback
from .output import Output, Rank, Row, halves, parse_output, pass_of
from .request import IN_PLACE_UNCHECKED, PLACEMENTS, Request, is_rounded_from, size_label


class RcclFacts(TypedDict, total=False):
    whole: bool
    collective: str
    label: str
    nodes: int
    rank_count: int
    rows: list[Row]
    ranks: list[Rank]
    wrong_values: int | None
    out_of_bounds: int | None
    average_busbw_gbps: float | None
    versions: dict[str, str]
    diagnosis: Diagnosis | None
    exit_code: int | None
    traffic_s: float
    iterations: int | None
    command: str
    environment: dict[str, str]
    host_environments: dict[str, dict[str, str]]
    runs: int


class RcclResult(ToolResult, RcclFacts):
    """A run that could not be started has only its outcome."""


def assess(request: Request, completed: Completed) -> RcclResult:
    text, output = f"{completed.stdout}\n{completed.stderr}", parse_output(completed.stdout)
    failures, doubts = _wrong_values(output), _doubts(request, completed, text, output)
    processes = [host for host in request.hosts for _ in range(request.gpus // request.gpus_per_process)]
    found = diagnose(text, output, bool(completed.cut_short), processes)
    diagnosis = found if failures or doubts or found["fails"] else None
    if not diagnosis and request.nodes > 1 and (diagnosis := tcp_fallback(text)):
        doubts.append("the RDMA fabric was not used")
    if diagnosis:
        diagnosis["node_at_fault"] = node_number(diagnosis, request, output)
        if not failures and _says_something(diagnosis):
            (failures if diagnosis["fails"] else doubts).insert(0, in_words(diagnosis))
    facts: RcclFacts = {
        "whole": not (failures + doubts),
        "collective": request.collective,
        "label": request.label,
        "nodes": request.nodes,
        "rank_count": output.rank_count,
        "rows": output.rows,
        "ranks": output.ranks,
        "wrong_values": output.wrong_values,
        "out_of_bounds": output.out_of_bounds,
        "average_busbw_gbps": output.average_busbw_gbps,
        "versions": output.versions,
        "diagnosis": diagnosis,
        "exit_code": completed.exit_code,
        "traffic_s": output.traffic_s,
        "iterations": output.iterations,
    }
    return {**outcome_of(failures, doubts, code_for(completed)), **facts}


def _says_something(diagnosis: Diagnosis) -> bool:
    return bool(diagnosis["error"] or diagnosis["also"]) or diagnosis["name"] != "unrecognised"


def _doubts(request: Request, completed: Completed, text: str, output: Output) -> list[str]:
    doubts = []
    if completed.cut_short:
        doubts.append(f"{request.program} {completed.cut_short}")
    elif completed.problem:
        doubts.append(completed.problem.partition(": ")[0])
    if reported_failure(text):
        doubts.append("the program reported a failure")
    return doubts + (_gaps_in_table(request, output) if output.headers else ["no table was printed"])


def _listed(sizes: list[int]) -> str:
    labels = [size_label(size) for size in dict.fromkeys(sizes)]
    return ", ".join(labels) if len(labels) <= 4 else f"{len(labels)} sizes from {labels[0]} to {labels[-1]}"


def _wrong_values(output: Output) -> list[str]:
    if output.wrong_values:
        sizes = [row["size_bytes"] for row in output.rows if any(half["wrong"] for half in halves([row]))]
        return [f"{output.wrong_values} wrong values at {_listed(sizes)}"]
    return [f"{output.out_of_bounds} checks of the values failed"] if output.out_of_bounds else []


def _gaps_in_table(request: Request, output: Output) -> list[str]:
    if output.headers > 1 or output.footers > 1:
        return [f"{max(output.headers, output.footers)} tables were printed, not one"]
    gaps = _gaps_in_ranks(request, output)
    if output.program not in ("", request.program):
        gaps.append(f"the table is from {output.program}, not {request.program}")
    if missing := _missing_sizes(request, output.rows):
        gaps.append(f"no result for {_listed(missing)}")
    gaps += _gaps_in_rows(request, output)
    if request.check_iterations != 0 and (unchecked := _unchecked_sizes(request, output.rows)):
        gaps.append(f"the values were not checked at {_listed(unchecked)}")
    if not output.footers:
        gaps.append("the table has no closing lines")
    return gaps


def _gaps_in_rows(request: Request, output: Output) -> list[str]:
    gaps = []
    if output.broken_rows:
        gaps.append(f"{output.broken_rows} rows are cut short or not understood")
    elif any(not row[placement] for row in output.rows for placement in PLACEMENTS):
        gaps.append("only one of the two placements was measured")
    if request.data_type not in (None, "all") and any(row["type"] != request.data_type for row in output.rows):
        gaps.append(f"the rows are not of type {request.data_type}")
    return gaps


def _unchecked_sizes(request: Request, rows: list[Row]) -> list[int]:
    checked = PLACEMENTS[:1] if request.collective in IN_PLACE_UNCHECKED else PLACEMENTS
    return [row["size_bytes"] for row in rows for name in checked if (half := row[name]) and half["wrong"] is None]


def _gaps_in_ranks(request: Request, output: Output) -> list[str]:
    per_host = Counter(rank["host"] for rank in output.ranks)
    numbers = sorted(rank["rank"] for rank in output.ranks)
    if numbers != list(range(request.ranks)) or list(per_host.values()) != [request.gpus] * request.nodes:
        return [f"{len(numbers)} ranks ran on {len(per_host)} hosts, not {request.gpus} on each of {request.nodes}"]
    if len({(rank["host"], rank["device"], rank["bus_id"]) for rank in output.ranks}) < request.ranks:
        return ["two ranks shared one GPU"]
    return []


def _missing_sizes(request: Request, rows: list[Row]) -> list[int]:
    passes: dict[tuple[object, ...], list[int]] = defaultdict(list)
    for row in rows:
        passes[pass_of(row)].append(row["size_bytes"])
    if len({row["cycle"] for row in rows}) < (request.cycles or 1):
        return request.sizes
    missing = set()
    for printed in passes.values():
        for size in request.sizes:
            fits = [found for found in printed if is_rounded_from(found, size, request.collective, request.ranks)]
            if fits:
                printed.remove(min(fits))
            else:
                missing.add(size)
    return sorted(missing)
