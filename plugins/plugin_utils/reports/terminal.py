"""The summary at the end of a run."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from pathlib import Path

from ..checks.model import Facts
from .causes import Cause, causes, gpu_label
from .text import counted, host_list, plain

WIDTH = 110
MOST_LINES_PER_CAUSE = 8
MOST_CAUSES = 40


def _wrapped(text: str, indent: int) -> str:
    margin = " " * indent
    return textwrap.fill(
        plain(text),
        WIDTH,
        initial_indent=margin,
        subsequent_indent=margin + "  ",
        break_long_words=False,
        break_on_hyphens=False,
    )


def _cause_lines(cause: Cause, nodes: Facts) -> Iterator[str]:
    ids = ", ".join(cause.check_ids[:4]) + (f" and {len(cause.check_ids) - 4} more" if len(cause.check_ids) > 4 else "")
    yield ""
    yield _wrapped(f"{cause.status.upper().replace('_', ' ')}  {ids}  ({counted(len(cause.hosts), 'node')})", 0)
    sightings: dict[str, dict[str, None]] = {}
    for host, entry in cause.entries:
        subject = entry["subject"] if entry["subject"] not in entry["observed"] or ":" in entry["subject"] else ""
        text = f"{gpu_label(nodes.get(host, {}), subject)}: " if subject else ""
        text += entry["observed"] + (f" (on {entry['recorded_at']})" if entry.get("earlier") else "")
        if entry["expected"] and len(cause.check_ids) == 1:
            text += f"; expected {entry['expected']}"
        sightings.setdefault(text, {})[host] = None
    for text, hosts in list(sightings.items())[:MOST_LINES_PER_CAUSE]:
        yield _wrapped(f"{host_list(hosts)}: {text}", 2)
    if len(sightings) > MOST_LINES_PER_CAUSE:
        yield f"  ... and {len(sightings) - MOST_LINES_PER_CAUSE} more in verdict.json"
    remedies = dict.fromkeys(
        entry["remedy"] for _host, entry in cause.entries if entry["remedy"] and "waiver" not in entry
    )
    for remedy in list(remedies)[:3]:
        yield _wrapped(f"To do: {remedy}", 2)


def _exceptions(document: Facts) -> Iterator[str]:
    for change in document["overrides"]:
        was = "" if change["was"] is None else f", was {change['was']}"
        yield f"Override: {change['check']} {change['limit']} = {change['value']}{was} ({host_list(change['hosts'])})"
    for waiver in document["waivers"]:
        state = {"applied": "Waiver", "expired": "EXPIRED waiver", "unused": "Waiver that matches nothing"}
        what = " ".join(filter(None, [waiver["check"], waiver["subject"]]))
        terms = f"{waiver['owner']}, until {waiver['expires']}; {host_list(waiver['hosts'])}"
        yield f"{state[waiver['state']]}: {what}: {waiver['reason']} ({terms})"
    yield from (f"Note: {note['text']} ({host_list(note['hosts'])})" for note in document["notes"])
    if document["retired"]:
        yield f"Left out as retired: {host_list(document['retired'])}"


def summary(document: Facts, written: list[Path]) -> str:
    counts = ", ".join(f"{number} {verdict}" for verdict, number in document["counts"].items())
    headline = f"Fleet {document['verdict'].upper()}: {counts}"
    headline += "  [SIMULATED: not evidence of any hardware]" if document["simulated"] else ""
    lines = ["", "=" * len(headline), headline, "=" * len(headline)]
    for verdict in document["counts"]:
        if hosts := [host for host, node in document["nodes"].items() if node["verdict"] == verdict]:
            lines.append(_wrapped(f"{verdict}: {host_list(hosts, 24)}", 0))
    found = causes(document)
    for cause in found[:MOST_CAUSES]:
        lines += _cause_lines(cause, document["nodes"])
    if len(found) > MOST_CAUSES:
        lines += ["", f"... and {len(found) - MOST_CAUSES} more causes in verdict.json"]
    if exceptions := [_wrapped(text, 0) for text in _exceptions(document)]:
        lines += ["", *exceptions]
    return "\n".join([*lines, "", *(f"Wrote {plain(str(path))}" for path in written), ""])
