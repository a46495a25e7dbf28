"""Reads AGFHC's console text and results.json. No complete real results.json is public, so no wrapper is assumed."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from ..machine import Facts, Unreadable

TOTALS = ("total_failed", "total_passed", "total_skipped", "total_selected_tests", "total_executed_tests")
MAX_DEPTH = 12

_ESCAPE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_CLOCK = r"([0-9]{1,4}:[0-9]{2}:[0-9]{2})"
_ROW = re.compile(rf"\b(PASS|FAIL|SKIP)\w*: +(\S+-[0-9]+-[0-9]+) +\[{_CLOCK}/{_CLOCK}\](?: +([A-Z][A-Z0-9_]+$))?")
_BANNER = re.compile(r"Product: *(\S+) *\| *GPUs: *([0-9]{1,4}) *\| *Mode: *([^|\n]*?) *\| *Checks:(.*)")


def _seconds(clock: str) -> int:
    hours, minutes, seconds = map(int, clock.split(":"))
    return hours * 3600 + minutes * 60 + seconds


def parse_version(output: str) -> Facts:
    version, package = re.search(r"agfhc version:\s*(\S+)", output), re.search(r"package:\s*(\S+)", output)
    return {"version": version[1] if version else None, "package": package[1] if package else None}


def parse_console(output: str) -> Facts:
    # Progress is redrawn with carriage returns, which splitlines() treats as line ends.
    lines = [line.strip() for line in _ESCAPE.sub("", output).splitlines()]
    text = "\n".join(lines)

    def last(pattern: str) -> Any:
        matches = re.findall(pattern, text, re.MULTILINE)
        return matches[-1] if matches else None

    totals = last(r"^Tests: *([0-9]+ Total.*)") or ""
    counts = {name.lower(): int(number) for number, name in re.findall(r"([0-9]{1,9}) ([A-Z][a-z]+)", totals)}
    ending = last(r"^Program exiting with return code (\w+) \[(-?[0-9]{1,9})\]")
    elapsed, estimated, banner = last(rf"^Total Time: *{_CLOCK}"), last(rf"Total: *{_CLOCK}"), _BANNER.search(text)
    return {
        "rows": [
            {"instance": row[2], "result": row[1], "elapsed_s": _seconds(row[3]), "status": row[5]}
            for row in map(_ROW.search, lines)
            if row
        ],
        **{name: counts.get(name) for name in ("total", "executed", "skipped", "passed", "failed")},
        "exit_name": ending[0] if ending else None,
        "exit_code": int(ending[1]) if ending else None,
        "elapsed_s": _seconds(elapsed) if elapsed else None,
        "estimated_s": _seconds(estimated) if estimated else None,
        "log_dir": last(r"^Log [Dd]irectory: *(.+)"),
        "product": banner[1] if banner else None,
        "gpus": int(banner[2]) if banner else None,
        "mode": banner[3] if banner else None,
        "checks": {word[:-1]: word[-1] == "+" for word in banner[4].split()} if banner else {},
    }


def _objects(value: Any, depth: int = 0) -> Iterator[Facts]:
    if depth > MAX_DEPTH:
        raise Unreadable(f"results.json is nested more than {MAX_DEPTH} deep")
    if isinstance(value, dict):
        yield value
    for child in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _objects(child, depth + 1)


def _test(record: Facts) -> Facts | None:
    if isinstance(record.get("test"), str) and "state" in record:
        name, state = record["test"], str(record["state"]).lower()
    elif isinstance(record.get("name"), str) and "result" in record:  # The shape that AMD's guide illustrates.
        name, state = record["name"], str(record["result"]).lower()
    else:
        return None
    return {
        "test": name,
        "state": {"pass": "passed", "fail": "failed"}.get(state, state),
        "status": str(record.get("primary_status_name") or ""),
        "action": str(record.get("primary_suggested_action") or ""),
        "subjects": [part for part in str(record.get("primary_action_subject") or "").split(":") if part],
    }


def _count(value: Any, name: str) -> int:
    if not re.fullmatch(r"-?[0-9]{1,9}", str(value)):
        raise Unreadable(f"results.json gives {str(value)[:40]!r} for {name}, which is not a count")
    return int(value)


def parse_results(text: str) -> Facts:
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise Unreadable(f"results.json is not valid JSON: {error}") from error
    results: Facts = {"tests": [], "totals": {}, "iterations": {}, "status_code": None, "overall": None}
    for record in _objects(document):
        if test := _test(record):
            results["tests"].append(test)
        for name in set(TOTALS) & set(record):
            results["totals"][name] = max(_count(record[name], name), results["totals"].get(name, 0))
        if "total_iterations" in record:
            for name in ("total_iterations", "passed", "failed", "skipped", "queued"):
                results["iterations"][name] = results["iterations"].get(name, 0) + _count(record.get(name, 0), name)
        if "status_code_numeric" in record:
            results["status_code"] = _count(record["status_code_numeric"], "status_code_numeric")
        for name in {"overall_result", "status_code_text"} & set(record):
            if results["overall"] in (None, "PASS", "AGFHC_SUCCESS"):
                results["overall"] = str(record[name]).upper()
    return results
