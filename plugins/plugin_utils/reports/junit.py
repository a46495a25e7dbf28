"""junit.xml: a suite for each node, a case for each check. Only a pass, a warning or a waiver is green."""

from __future__ import annotations

import io
from xml.etree import ElementTree

from ...module_utils.base.machine import Facts
from ..model.checks import FAIL, NOT_RUN, UNKNOWN, WAIVED
from ..model.text import plain
from .causes import CLUSTER

# A check that was not run is an error, not a skip: CI servers show skips as success.
_ELEMENTS = {FAIL: "failure", UNKNOWN: "error", NOT_RUN: "error", WAIVED: "skipped"}


def _case(suite: ElementTree.Element, host: str, entry: Facts) -> None:
    name = f"{entry['id']} {entry['subject']}".strip()
    case = ElementTree.SubElement(suite, "testcase", classname=plain(host), name=plain(name))
    keys = ("status", "observed", "expected", "remedy", "command", "raw")
    details = [f"{key}: {plain(entry[key])}" for key in keys if entry.get(key)]
    if "waiver" in entry:
        details.append(plain(f"waived by {entry['waiver']['owner']}: {entry['waiver']['reason']}"))
    if element := _ELEMENTS.get(entry["status"]):
        outcome = ElementTree.SubElement(case, element, message=plain(entry["observed"]), type=entry["status"])
    else:
        outcome = ElementTree.SubElement(case, "system-out")
    outcome.text = "\n".join(details)


def junit_xml(document: Facts) -> bytes:
    title = "instinct.acceptance" + (" (simulated)" if document["simulated"] else "")
    root = ElementTree.Element("testsuites", name=title)
    for host, owner in [*document["nodes"].items(), (CLUSTER, document["cluster"])]:
        if owner["checks"]:
            suite = ElementTree.SubElement(root, "testsuite", name=plain(host), timestamp=document["generated_at"][:-1])
            for entry in owner["checks"]:
                _case(suite, host, entry)
    for element in (root, *root):
        for attribute, tag in (
            ("tests", "testcase"),
            ("failures", "failure"),
            ("errors", "error"),
            ("skipped", "skipped"),
        ):
            element.set(attribute, str(sum(1 for _ in element.iter(tag))))
    buffer = io.BytesIO()
    ElementTree.ElementTree(root).write(buffer, encoding="utf-8", xml_declaration=True)
    return buffer.getvalue()
