"""Reads AGFHC's console text and results.json. No complete real results.json is public, so no wrapper is assumed."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import TypedDict

from ...base.machine import Unreadable

TOTALS = ("total_failed", "total_passed", "total_skipped", "total_selected_tests", "total_executed_tests")
ITERATIONS = ("total_iterations", "passed", "failed", "skipped", "queued")
SUCCESS, TEST_FAILED_CODE = "AGFHC_SUCCESS", 13
PASSING_WORDS = ("PASS", "PASSED", SUCCESS)
MAX_DEPTH = 12

_ESCAPE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_CLOCK = r"([0-9]{1,4}:[0-9]{2}:[0-9]{2})"
# No capture shows the rows of --simple-output or of a timed test, so only the result and the name are demanded.
_ROW = re.compile(
    r"\b(PASS|FAIL|SKIP|ABORT|ERROR)\w*: +"
    r"(\S+-[0-9]+-[0-9]+\b|[a-z]\w*(?= +\[[0-9]+:)|(?<=^FAIL: )[a-z]\w*(?= +[A-Z0-9_]+$|$))"
    rf"(?: +\[(?:{_CLOCK}/)?[^\]]*\])?(?: +([A-Z][A-Z0-9_]+$))?"
)
_BANNER = re.compile(r"Product: *(\S+) *\| *GPUs: *([0-9]{1,4}) *\| *Mode: *([^|\n]*?) *\| *Checks:(.*)")


class Row(TypedDict):
    instance: str
    result: str
    elapsed_s: int
    status: str | None


class Console(TypedDict, total=False):
    rows: list[Row]
    total: int | None
    executed: int | None
    skipped: int | None
    passed: int | None
    failed: int | None
    earlier_shortfalls: list[str]
    """The summaries before the last one that count fewer tests than they should."""
    exit_name: str | None
    exit_code: int | None
    elapsed_s: int | None
    estimated_s: int | None
    log_dir: str | None
    product: str | None
    gpus: int | None
    mode: str | None
    checks: dict[str, bool]


class TestRecord(TypedDict):
    test: str
    state: str
    status: str
    action: str
    subjects: list[str]


class Results(TypedDict):
    """What results.json says."""

    tests: list[TestRecord]
    totals: dict[str, int]
    iterations: dict[str, int]
    status_code: int | None
    named_failed: list[str]
    gpu_count: int | None
    overall: str | None


def _seconds(clock: str) -> int:
    hours, minutes, seconds = map(int, clock.split(":"))
    return hours * 3600 + minutes * 60 + seconds


def reports_failed_test(status: str | None) -> bool:
    """Whether a word for the whole run, or the name of an exit status, says that a test failed."""
    return status in ("FAIL", "FAILED", "FAILURE") or "FAIL_IN_TEST" in (status or "")


def _row(match: re.Match[str]) -> Row:
    result = match[1] if match[1] in ("PASS", "SKIP") else "FAIL"
    return {"instance": match[2], "result": result, "elapsed_s": _seconds(match[3] or "0:0:0"), "status": match[4]}


def _summaries(text: str) -> Iterator[dict[str, int]]:
    for line in re.findall(r"^Tests: *([0-9]+ Total.*)", text, re.MULTILINE):
        found = {name.lower(): int(number) for number, name in re.findall(r"([0-9]{1,9}) ([A-Za-z]+)", line)}
        if "failed" not in found and re.search(r"(?<!no )(?<!\b0 )\btests? failed", line, re.IGNORECASE):
            found["failed"] = 1
        yield found


def _merged(summaries: Sequence[dict[str, int]]) -> dict[str, int]:
    """The last summary's counts. A repeated recipe may print several, and a failure or skip in any of them stays."""
    counts: dict[str, int] = {}
    for found in summaries:
        trouble = {name: max(counts[name], found.get(name, 0)) for name in ("failed", "skipped") if counts.get(name)}
        counts = {**found, **trouble}
    return counts


def shortfall(counts: Console | Mapping[str, int]) -> str:
    """How a summary counts fewer tests than it should. Empty if it does not."""
    executed, skipped, passed = counts.get("executed") or 0, counts.get("skipped") or 0, counts.get("passed")
    if executed + skipped < (counts.get("total") or 0):
        return f"only {executed} of {counts['total']} tests were executed, {skipped} skipped"
    if passed is not None and passed + skipped < executed:
        return f"only {passed} of {executed} executed tests passed"
    return ""


def _worst_ending(text: str) -> tuple[str | None, int | None]:
    endings = re.findall(r"^Program exiting with return code (\w+) \[(-?[0-9]{1,9})\]", text, re.MULTILINE)
    ending = max(endings, key=lambda each: (reports_failed_test(each[0]), each != (SUCCESS, "0")), default=None)
    return (ending[0], int(ending[1])) if ending else (None, None)


def parse_console(output: str) -> Console:
    # Progress is redrawn with carriage returns, which splitlines() treats as line ends.
    lines = [line.strip() for line in _ESCAPE.sub("", output).splitlines()]
    text = "\n".join(lines)

    def last(pattern: str) -> str | None:
        matches = re.findall(pattern, text, re.MULTILINE)
        return matches[-1] if matches else None

    summaries = list(_summaries(text))
    counts = _merged(summaries)
    exit_name, exit_code = _worst_ending(text)
    elapsed, estimated, banner = last(rf"^Total Time: *{_CLOCK}"), last(rf"Total: *{_CLOCK}"), _BANNER.search(text)
    return {
        "rows": [_row(match) for match in map(_ROW.search, lines) if match],
        "total": counts.get("total"),
        "executed": counts.get("executed"),
        "skipped": counts.get("skipped"),
        "passed": counts.get("passed"),
        "failed": counts.get("failed"),
        "earlier_shortfalls": [text for text in map(shortfall, summaries[:-1]) if text],
        "exit_name": exit_name,
        "exit_code": exit_code,
        "elapsed_s": _seconds(elapsed) if elapsed else None,
        "estimated_s": _seconds(estimated) if estimated else None,
        "log_dir": last(r"^Log [Dd]irectory: *(.+)"),
        "product": banner[1] if banner else None,
        "gpus": int(banner[2]) if banner else None,
        "mode": banner[3] if banner else None,
        "checks": {word[:-1]: word[-1] == "+" for word in banner[4].split()} if banner else {},
    }


def _objects(value: object, depth: int = 0) -> Iterator[Mapping[str, object]]:
    if depth > MAX_DEPTH:
        raise Unreadable(f"results.json is nested more than {MAX_DEPTH} deep")
    if isinstance(value, dict):
        yield value
    for child in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _objects(child, depth + 1)


def _test(record: Mapping[str, object]) -> TestRecord | None:
    if isinstance(name := record.get("test"), str) and "state" in record:
        state = str(record["state"]).lower()
    elif isinstance(name := record.get("name"), str) and "result" in record:  # As AMD's guide illustrates it.
        state = str(record["result"]).lower()
    else:
        return None
    status = str(record.get("primary_status_name") or "")
    failed = state.startswith("fail") or status.endswith("_FAIL")
    return {
        "test": name,
        "state": "failed" if failed else {"pass": "passed", "skip": "skipped"}.get(state, state),
        "status": status,
        "action": str(record.get("primary_suggested_action") or ""),
        "subjects": [part for part in str(record.get("primary_action_subject") or "").split(":") if part],
    }


def _count(value: object, name: str) -> int:
    if not re.fullmatch(r"-?[0-9]{1,9}", str(value)):
        raise Unreadable(f"results.json gives {str(value)[:40]!r} for {name}, which is not a count")
    return int(str(value))


def _keep_repeats(pairs: list[tuple[str, object]]) -> object:
    """A second pass may reuse the first one's key, and must not hide its record."""
    found: dict[str, object] = {}
    for place, (key, value) in enumerate(pairs):
        found.update({f"{key} {place}": {key: value}} if key in found else {key: value})
    return found


def _take_counts(results: Results, record: Mapping[str, object]) -> None:
    for name in set(TOTALS) & set(record):
        results["totals"][name] = max(_count(record[name], name), results["totals"].get(name, 0))
    if "total_iterations" in record:
        for name in ITERATIONS:
            results["iterations"][name] = results["iterations"].get(name, 0) + _count(record.get(name, 0), name)
    elif isinstance(failed := record.get("failed"), int):
        results["iterations"]["failed"] = results["iterations"].get("failed", 0) + failed
    if "status_code_numeric" in record and results["status_code"] != TEST_FAILED_CODE:
        results["status_code"] = _count(record["status_code_numeric"], "status_code_numeric") or (
            results["status_code"] or 0
        )


def parse_results(*texts: str) -> Results:
    """What one run's files say together. Where they say a thing twice, the worse counts."""
    try:
        documents = [json.loads(text, object_pairs_hook=_keep_repeats) for text in texts]
    except (ValueError, RecursionError) as error:
        raise Unreadable(f"results.json is not valid JSON: {error}") from error
    results: Results = {
        "tests": [],
        "totals": {},
        "iterations": {},
        "status_code": None,
        "named_failed": [],
        "gpu_count": None,
        "overall": None,
    }
    endings = []
    for record in (record for document in documents for record in _objects(document)):
        if test := _test(record):
            results["tests"].append(test)
        _take_counts(results, record)
        endings += [str(record[name]).upper() for name in ("overall_result", "status_code_text") if name in record]
        if isinstance(instances := record.get("failed_instances"), list):
            results["named_failed"] += map(str, instances)
        if isinstance(devices := record.get("device_ids"), list):
            results["gpu_count"] = len(devices) or None
    overall = max(endings, key=lambda word: (reports_failed_test(word), word not in PASSING_WORDS), default=None)
    return {**results, "overall": overall}
