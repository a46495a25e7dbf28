"""summary.md, short enough to paste into a ticket."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ..model.text import counted, host_list, not_real, plain
from ..verdict.results import ACCEPTED, INCOMPLETE, REJECTED
from . import signoff
from .advice import advice
from .causes import Cause, causes
from .document import VerdictDocument, hosts_by_verdict
from .story import accepted_after_work, event_line, in_brief, stories, was_worked_on
from .view import View

MOST_CAUSES = 20
MOST_LINES = 8
MOST_STORIES = 20
MOST_EVENTS = 30
# Markup, HTML and entities; and what a tracker would turn into a mention, a link or a template.
_MARKUP = re.compile(r"[\\`*\[\]<>&|~#@${}!]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])|:(?=//)")


def _text(text: object) -> str:
    return _MARKUP.sub(r"\\\g<0>", plain(str(text)))


def _items(lines: list[str], most: int = MOST_LINES) -> Iterator[str]:
    for line in lines[:most]:
        # At the start of an item these would begin a list of their own.
        yield "- " + re.sub(r"^([0-9]+(?=[.)])|)([-+.)=])", r"\1\\\2", _text(line.strip()))
    if len(lines) > most:
        yield f"- and {len(lines) - most} more in report.html"


def _cause(cause: Cause) -> Iterator[str]:
    status = cause.status.replace("_", " ").capitalize()
    yield from ("", f"## {status}: {_text(host_list(cause.check_ids, 4))} ({counted(len(cause.hosts), 'node')})", "")
    yield from _items([f"{host_list(hosts)}: {text}" for text, hosts in cause.observations().items()])
    for pointer in (*cause.suspects, *cause.waivers[:3], *cause.consequences[:3], *cause.where_to_look):
        yield from ("", _text(pointer))
    for remedy in cause.remedies[:3]:
        yield from ("", f"To do: {_text(remedy)}")


def _history(document: VerdictDocument) -> Iterator[str]:
    """Of the nodes that were worked on. For any other, the causes above are the whole story."""
    told = {host: events for host, events in stories(document).items() if was_worked_on(document["nodes"][host])}
    for host, events in list(told.items())[:MOST_STORIES]:
        yield from ("", f"## History of {_text(host)}: {in_brief(document['nodes'][host])}", "")
        yield from _items(list(map(event_line, events)), MOST_EVENTS)
    if others := list(told)[MOST_STORIES:]:
        yield from ("", f"report.html also has the history of {_text(host_list(others, 24))}.")


def summary_markdown(view: View, verdict_sha256: str) -> bytes:
    document = view.document
    counts = ", ".join(f"{number} {verdict}" for verdict, number in document["counts"].items())
    lines = [f"# Fleet {document['verdict']}: {counts}", ""]
    lines += [f"**{not_real(document)}**", ""] if document["simulated"] else []
    for verdict in (REJECTED, INCOMPLETE, ACCEPTED):
        if hosts := hosts_by_verdict(document)[verdict]:
            lines.append(f"- {verdict.capitalize()}: {_text(host_list(hosts, 24))}")
    if mended := accepted_after_work(document):
        lines.append(f"- Accepted after a failure or a change of parts: {_text(host_list(mended, 24))}")
    lines += [f"- Profile: {_text(name)}, edition {_text(edition)}" for name, edition in signoff.profiles(document)]
    lines.append(f"- Judged {document['generated_at']}; SHA-256 of verdict.json: `{verdict_sha256}`")
    if steps := [f"{host_list(hosts)}: {text}" for text, hosts in advice(document).items()]:
        lines += ["", "## Next", "", *_items(steps)]
    found = causes(document)
    for cause in found[:MOST_CAUSES]:
        lines += _cause(cause)
    if len(found) > MOST_CAUSES:
        lines += ["", f"{len(found) - MOST_CAUSES} more causes are in report.html."]
    lines += _history(document)
    gaps = [f"{text} ({host_list(hosts)})" for text, hosts in signoff.not_verified(view).items()]
    for title, entries in (("Exceptions", list(signoff.exceptions(document))), ("Not verified", gaps)):
        lines += ["", f"## {title}", "", *_items(entries)] if entries else []
    return "\n".join([*lines, ""]).encode()
