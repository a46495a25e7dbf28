"""The summary at the end of a run."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from pathlib import Path

from ...module_utils.base.machine import Facts
from ..model.text import counted, host_list, not_real, plain
from .causes import Cause, causes
from .signoff import exceptions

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
    sightings = cause.sightings(nodes)
    for text, hosts in list(sightings.items())[:MOST_LINES_PER_CAUSE]:
        yield _wrapped(f"{host_list(hosts)}: {text}", 2)
    if len(sightings) > MOST_LINES_PER_CAUSE:
        yield f"  ... and {len(sightings) - MOST_LINES_PER_CAUSE} more in report.html"
    for pointer in cause.where_to_look:
        yield _wrapped(textwrap.shorten(pointer, 4 * WIDTH), 2)
    for remedy in cause.remedies[:3]:
        yield _wrapped(f"To do: {remedy}", 2)


def summary(document: Facts, written: list[Path]) -> str:
    counts = ", ".join(f"{number} {verdict}" for verdict, number in document["counts"].items())
    headline = f"Fleet {document['verdict'].upper()}: {counts}"
    headline += f"  [{not_real(document)}]" if document["simulated"] else ""
    lines = ["", "=" * len(headline), headline, "=" * len(headline)]
    for verdict in document["counts"]:
        if hosts := [host for host, node in document["nodes"].items() if node["verdict"] == verdict]:
            lines.append(_wrapped(f"{verdict}: {host_list(hosts, 24)}", 0))
    found = causes(document)
    for cause in found[:MOST_CAUSES]:
        lines += _cause_lines(cause, document["nodes"])
    if len(found) > MOST_CAUSES:
        lines += ["", f"... and {len(found) - MOST_CAUSES} more causes in report.html"]
    if departures := [_wrapped(text, 0) for text in exceptions(document)]:
        lines += ["", *departures]
    return "\n".join([*lines, "", *(f"Wrote {plain(str(path))}" for path in written), ""])
