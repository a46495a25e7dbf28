"""Holds the result of one RCCL run to its limits."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ....module_utils.tools.rccl.bandwidth import busbw_at, judged_placement, minimums
from ....module_utils.tools.rccl.causes import WRONG_VALUES
from ....module_utils.tools.rccl.completeness import RcclResult
from ....module_utils.tools.rccl.output import Row, halves
from ....module_utils.tools.rccl.request import is_rounded_from, size_label
from ...model.checks import (
    FAIL,
    PASS,
    UNKNOWN,
    UNTIL_NEXT_READING,
    UNTIL_PARTS_CHANGE,
    UNTIL_SETUP_CHANGES,
    WARN,
    Blames,
    Finding,
    Mender,
    Reason,
    Status,
)
from ...model.clues import Clue, Clues, number, quoting
from . import curve
from .runs import Limits

SLOW_NODE = (
    "Check that the GPUs were idle and cool, NUMA balancing and ACS are off and iommu=pt is set. "
    "If it is still slow, have the vendor check the xGMI links."
)
SLOW_FABRIC = "Check the NIC links, PFC and congestion control on the NICs and switches, and that ACS is off."
RUN_BY_HAND = "Check that rccl-tests is installed and runs by hand, then run this stage again."
DEEP_DIP = (
    "If the same sizes are slow on every node, compare RCCL's version and tuning (NCCL_ALGO, NCCL_PROTO). "
    "Otherwise look for congestion. bandwidth_dip: true makes this a failure."
)


def judge_run(result: RcclResult, limits: Limits) -> list[Finding]:
    if result["outcome"] == "passed":
        return list(_measured(result, limits))
    wrong = [row for row in result.get("rows") or () if any(half["wrong"] for half in halves([row]))]
    error = [quoting(diagnosis["error"])] if (diagnosis := result.get("diagnosis")) and diagnosis.get("error") else []
    return [replace(_incomplete(result), clues=(*_row_clues(wrong[:1]), *error))]


def _row_clues(rows: list[Row]) -> Clues:
    """A row is known by its size and rates, and by its times unless they are long enough to have an exponent."""

    def figures(row: Row) -> Iterator[float]:
        for half in halves([row]):
            yield from [half["time_us"]] * (half["time_us"] < 1e7)
            yield from (half["algbw_gbps"], half["busbw_gbps"])

    return tuple(Clue(line=".*".join(map(number, (row["size_bytes"], *figures(row))))) for row in rows)


def _incomplete(result: RcclResult) -> Finding:
    diagnosis = result.get("diagnosis")
    observed, expected = "; ".join(result["problems"]), "a whole run with no wrong values"
    remedy = diagnosis["remedy"] if diagnosis else RUN_BY_HAND
    if result["outcome"] != "failed":
        return Finding(UNKNOWN, observed, expected, remedy=remedy)
    lasts = UNTIL_SETUP_CHANGES
    if diagnosis and diagnosis["name"] == WRONG_VALUES.name:
        lasts = UNTIL_PARTS_CHANGE
    elif diagnosis and diagnosis.get("setup"):
        return Finding(FAIL, observed, expected, remedy=remedy, mended_by=Mender.SITE)
    blames = Blames.ANY_GPU if result.get("nodes") == 1 else Blames.ITS_SUBJECT
    return Finding(FAIL, observed, expected, remedy=remedy, lasts=lasts, code=Reason.TEST_FAILED, blames=blames)


def _measured(result: RcclResult, limits: Limits) -> Iterator[Finding]:
    if limits["min_busbw_gbps"]:
        yield _with_warning(_against(result, limits["at_bytes"], limits["min_busbw_gbps"]), limits)
    elif not limits["thresholds"]:
        yield _unlimited(result, PASS, "a whole run with no wrong values; no bandwidth limit is set")
    if limits["min_average_busbw_gbps"]:
        average, least = result["average_busbw_gbps"], limits["min_average_busbw_gbps"]
        clue = Clue(line=f"Avg bus bandwidth.*{number(average or 0)}")
        yield replace(_compared(result, average, least, "on average", "average_busbw_gbps"), clues=(clue,))
    if limits["thresholds"]:
        yield from _against_table(result, limits)
    if result["wrong_values"] is None:
        yield Finding(WARN, "the values were not checked", "no wrong values", remedy="Set check_iterations to 1.")
    yield from _shape(result, limits)


def _at(result: RcclResult, size: int) -> str:
    return f"{judged_placement(result['collective']).replace('_', '-')} at {size_label(size)}"


def _unlimited(result: RcclResult, status: Status, expected: str, remedy: str = "") -> Finding:
    largest = max(row["size_bytes"] for row in result["rows"])
    busbw = busbw_at(result, largest) or 0
    observed = f"{busbw:g} GB/s {_at(result, largest)}"
    return Finding(status, observed, expected, remedy=remedy, metrics={_metric(result, largest): busbw})


def _metric(result: RcclResult, size: int) -> str:
    """Only the guide's own measurement has the plain name, so that like is compared with like."""
    words = [result["label"], "" if size_label(size) == "8 GiB" else size_label(size).replace(" ", "")]
    return "_".join([*" ".join(words).split(), "busbw_gbps"])


def _against(result: RcclResult, size: int, least: float) -> Finding:
    busbw, name = busbw_at(result, size), result["collective"]
    of_size = (row for row in result["rows"] if is_rounded_from(row["size_bytes"], size, name, result["rank_count"]))
    judged = [row for row in of_size if (half := row[judged_placement(name)]) and half["busbw_gbps"] == busbw]
    found = _compared(result, busbw, least, _at(result, size), _metric(result, size))
    return replace(found, clues=_row_clues(judged[-1:]))


def _compared(result: RcclResult, busbw: float | None, least: float, where: str, metric: str) -> Finding:
    expected = f"at least {least:g} GB/s"
    if busbw is None:
        remedy = "Make the range of sizes include every size that has a limit."
        return Finding(UNKNOWN, f"nothing was measured {where}", expected, remedy=remedy)
    found = Finding(PASS, f"{busbw:g} GB/s {where}", expected, metrics={metric: busbw})
    return found if busbw >= least else _slow(result, found)


def _slow(result: RcclResult, found: Finding) -> Finding:
    remedy = SLOW_NODE if result["nodes"] == 1 else SLOW_FABRIC
    level = -min(found.metrics.values()) if found.metrics else None
    return replace(found, status=FAIL, remedy=remedy, lasts=UNTIL_SETUP_CHANGES, code=Reason.TOO_SLOW, level=level)


def _with_warning(found: Finding, limits: Limits) -> Finding:
    level = limits["warn_below_gbps"]
    if found.status != PASS or not level or min(found.metrics.values()) >= level:
        return found
    expected = f"{found.expected}; {limits['warn_below_source'] or 'the warning level'} asks for {level:g}"
    return replace(found, status=WARN, expected=expected, remedy=SLOW_NODE)


def _against_table(result: RcclResult, limits: Limits) -> Iterator[Finding]:
    enforced = limits["enforce_thresholds"]
    wanted = minimums(limits["thresholds"], result["nodes"], result["collective"])
    if not wanted:
        missing = f"no threshold is given for {result['collective']} on {result['nodes']} node(s)"
        remedy = "Add a threshold for this collective and node count."
        yield _unlimited(result, UNKNOWN if enforced else WARN, missing, remedy)
    for size, least in wanted.items():
        found = _against(result, size, least)
        if not enforced:
            status = PASS if found.status == PASS else WARN
            found = replace(found, status=status, expected=f"{found.expected} (not enforced)", lasts=UNTIL_NEXT_READING)
        yield found


def _shape(result: RcclResult, limits: Limits) -> Iterator[Finding]:
    placement = judged_placement(result["collective"])
    dips = curve.bandwidth_dips(result["rows"], placement, result["rank_count"], curve.PLAIN_MARGIN)
    if dips and not limits["bandwidth_dip"]:
        yield Finding(WARN, "; ".join(dips[:4]), "no deep dip in bandwidth", remedy=DEEP_DIP)
    for limit, find, what in (
        ("bandwidth_dip", curve.bandwidth_dips, "dip in bandwidth"),
        ("latency_dip", curve.latency_outliers, "outlier in latency"),
    ):
        if not limits[limit]:
            continue
        if not curve.has_shape(result["rows"]):
            yield Finding(UNKNOWN, "only one size was measured", f"no {what}", remedy="Measure a range of sizes.")
        elif found := find(result["rows"], placement, result["rank_count"]):
            yield _slow(result, Finding(FAIL, "; ".join(found[:4]), f"no {what}"))
        else:
            yield Finding(PASS, f"no {what}", f"no {what}")
