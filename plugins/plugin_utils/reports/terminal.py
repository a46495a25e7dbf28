"""The summary at the end of a run."""

from __future__ import annotations

import copy
import textwrap
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import TypeVar

from ..model.checks import FAIL, STAGES, UNKNOWN
from ..model.text import counted, host_list, not_real, plain
from ..verdict.entries import Kind
from .advice import advice
from .causes import Cause, causes
from .document import NodeEntry, OnHosts, VerdictDocument, hosts_by_verdict
from .labels import excuse
from .signoff import exceptions
from .story import accepted_after_work

WIDTH = 110
MOST_LINES_PER_CAUSE = 8
MOST_CAUSES = 40
Entry = TypeVar("Entry", bound=OnHosts)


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


def _cause_lines(cause: Cause) -> Iterator[str]:
    ids = ", ".join(cause.check_ids[:4]) + (f" and {len(cause.check_ids) - 4} more" if len(cause.check_ids) > 4 else "")
    yield ""
    yield _wrapped(f"{cause.status.upper().replace('_', ' ')}  {ids}  ({counted(len(cause.hosts), 'node')})", 0)
    observations = cause.observations()
    for text, hosts in list(observations.items())[:MOST_LINES_PER_CAUSE]:
        yield _wrapped(f"{host_list(hosts)}: {text}", 2)
    if len(observations) > MOST_LINES_PER_CAUSE:
        yield f"  ... and {len(observations) - MOST_LINES_PER_CAUSE} more in report.html"
    expired = dict.fromkeys(excuse(entry) for _host, entry in cause.entries if "expired_waiver" in entry)
    for text in (*cause.suspects, *list(expired)[:3], *cause.consequences[:3]):
        yield _wrapped(text, 2)
    for pointer in cause.where_to_look:
        yield _wrapped(textwrap.shorten(pointer, 4 * WIDTH), 2)
    for remedy in cause.remedies[:3]:
        yield _wrapped(f"To do: {remedy}", 2)


def _lines_to_paste(document: VerdictDocument) -> Iterator[str]:
    """A repair record for each node's faults, left for the operator to complete."""
    lasting = {it["id"] for it in document["findings"] if it["kind"] in (Kind.FAULT, Kind.SHORTFALL)}
    by_host = {
        host: ids
        for host, node in document["nodes"].items()
        if (
            ids := [
                it["finding"]
                for it in node["checks"]
                if it["status"] in (FAIL, UNKNOWN) and it.get("finding") in lasting
            ]
        )
    }
    if not by_host:
        return
    yield from (
        "",
        "After a repair that changes no serial number, complete these lines in the inventory and run again:",
    )
    yield "acceptance_repairs:"
    for host, ids in list(by_host.items())[:MOST_LINES_PER_CAUSE]:
        yield f"  - finding: [{', '.join(dict.fromkeys(ids))}]  # {plain(host)}"
        yield from (f"    date: {document['generated_at'][:10]}", "    ticket:", "    by:", "    action:")
    yield "To excuse one instead, give its id under acceptance_waivers, with reason, owner and expires."


def _text(document: VerdictDocument, title: str, hosts: Mapping[str, list[str]], written: list[Path]) -> str:
    """`hosts` holds them by their verdict or result."""
    headline = f"{title}: " + ", ".join(f"{len(names)} {word}" for word, names in hosts.items())
    headline += f"  [{not_real(document)}]" if document["simulated"] else ""
    lines = ["", "=" * len(headline), headline, "=" * len(headline)]
    lines += [_wrapped(f"{word}: {host_list(names, 24)}", 0) for word, names in hosts.items() if names]
    if mended := accepted_after_work(document):
        lines.append(_wrapped(f"accepted after a failure or a change of parts: {host_list(mended, 24)}", 0))
    found = causes(document)
    for cause in found[:MOST_CAUSES]:
        lines += _cause_lines(cause)
    if len(found) > MOST_CAUSES:
        lines += ["", f"... and {len(found) - MOST_CAUSES} more causes in report.html"]
    lines += _lines_to_paste(document)
    if departures := [_wrapped(text, 0) for text in exceptions(document)]:
        lines += ["", *departures]
    if steps := [_wrapped(f"{host_list(names)}: {text}", 2) for text, names in advice(document).items()]:
        lines += ["", "Next:", *steps]
    return "\n".join([*lines, "", *(f"Wrote {plain(str(path))}" for path in written), ""])


def summary(document: VerdictDocument, written: list[Path]) -> str:
    return _text(document, f"Fleet {document['verdict'].upper()}", hosts_by_verdict(document), written)


def _on_hosts(entries: list[Entry], hosts: Collection[str]) -> list[Entry]:
    narrowed = [copy.copy(entry) for entry in entries]
    for entry in narrowed:
        entry["hosts"] = [host for host in entry["hosts"] if host in hosts]
    return [entry for entry in narrowed if entry["hosts"]]


def _part_for_play(
    document: VerdictDocument, stages: Mapping[str, Collection[str]], not_passed: Mapping[str, list[str]]
) -> VerdictDocument:
    nodes: dict[str, NodeEntry] = {}
    for host, ids in not_passed.items():
        node = document["nodes"][host]
        checks = [entry for entry in node["checks"] if entry["stage"] in stages[host] or entry["id"] in ids]
        nodes[host] = {**node, "checks": checks}
    failed = {check_id for ids in not_passed.values() for check_id in ids}
    return {
        **document,
        "nodes": nodes,
        "cluster": {"checks": [entry for entry in document["cluster"]["checks"] if entry["id"] in failed]},
        "overrides": _on_hosts(document["overrides"], stages),
        "waivers": _on_hosts(document["waivers"], stages),
        "notes": _on_hosts(document["notes"], stages),
        "repairs": _on_hosts(document["repairs"], stages),
        "findings": [
            finding for finding in document["findings"] if {finding["host"], *finding["open_on"]} & set(stages)
        ],
        "retired": [],
        "excluded": [],
    }


def play_summary(
    document: VerdictDocument,
    stages: Mapping[str, Collection[str]],
    not_passed: Mapping[str, list[str]],
    written: list[Path],
) -> str:
    """For a role in someone's play: only its own hosts, and only their stages and the checks that failed them."""
    hosts = {
        "passed": [host for host, ids in not_passed.items() if not ids],
        "did not pass": [host for host, ids in not_passed.items() if ids],
    }
    title = ", ".join(stage for stage in STAGES if any(stage in selected for selected in stages.values()))
    return _text(_part_for_play(document, stages, not_passed), title, hosts, written)
