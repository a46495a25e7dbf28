"""junit.xml: a suite for each node, a test case for each check. Only a pass, a warning or a waiver is green."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from xml.etree import ElementTree

from ..model.checks import FAIL, NOT_RUN, UNKNOWN, WAIVED
from ..model.text import plain
from ..verdict.results import CheckEntry
from .document import VerdictDocument, checks_by_host
from .labels import part_label, suspects_text, waiver_text

# A check that was not run is an error, not a skip: CI servers show skips as success.
_ELEMENTS = {FAIL: "failure", UNKNOWN: "error", NOT_RUN: "error", WAIVED: "skipped"}


def _test_case(suite: ElementTree.Element, host: str, entry: CheckEntry) -> None:
    name = f"{entry['id']} {entry['subject']}".strip()
    case = ElementTree.SubElement(suite, "testcase", classname=plain(host), name=plain(name))
    keys = ("status", "observed", "expected", "remedy", "command", "raw")
    details = [f"{key}: {plain(str(value))}" for key in keys if (value := entry.get(key))]
    about = {
        "finding": entry.get("finding"),
        "parts": ", ".join(map(part_label, entry.get("parts", []))),
        "suspects": suspects_text(entry.get("suspects", [])),
        "expired waiver": "expired_waiver" in entry and waiver_text(entry["expired_waiver"]),
    }
    details += [f"{key}: {plain(text)}" for key, text in about.items() if text]
    if "waiver" in entry:
        details.append(plain(f"waived by {entry['waiver']['owner']}: {entry['waiver']['reason']}"))
    if element := _ELEMENTS.get(entry["status"]):
        outcome = ElementTree.SubElement(case, element, message=plain(entry["observed"]), type=entry["status"])
    else:
        outcome = ElementTree.SubElement(case, "system-out")
    outcome.text = "\n".join(details)


def _counts(entries: Iterable[CheckEntry]) -> dict[str, str]:
    tags = Counter(_ELEMENTS.get(entry["status"]) for entry in entries)
    counts = {"tests": tags.total(), "failures": tags["failure"], "errors": tags["error"], "skipped": tags["skipped"]}
    return {name: str(count) for name, count in counts.items()}


def junit_xml(document: VerdictDocument) -> Iterator[str]:
    title = "instinct.acceptance" + (" (simulated)" if document["simulated"] else "")
    suites = [(host, entries) for host, entries in checks_by_host(document) if entries]
    of_all = {"name": title, **_counts(entry for _host, entries in suites for entry in entries)}
    attributes = " ".join(f'{name}="{value}"' for name, value in of_all.items())
    yield f"<?xml version='1.0' encoding='utf-8'?>\n<testsuites {attributes}>"
    for host, entries in suites:
        about = {"name": plain(host), "timestamp": document["generated_at"][:-1], **_counts(entries)}
        suite = ElementTree.Element("testsuite", about)
        for entry in entries:
            _test_case(suite, host, entry)
        yield ElementTree.tostring(suite, "unicode")
    yield "</testsuites>"
