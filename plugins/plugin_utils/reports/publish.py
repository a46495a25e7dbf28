"""Writes the reports."""

from __future__ import annotations

import json
from pathlib import Path

from ..records.files import digest, write_whole
from ..verdict.fleet import Fleet
from .advice import FOLDER
from .bundle import write_bundles
from .cabling import write_cabling
from .document import VerdictDocument
from .junit import junit_xml
from .markdown import summary_markdown
from .page.render import report_html
from .tables import metrics_csv, parts_csv, results_csv
from .view import View


def _in_lines(value: object, depth: int = 0) -> str:
    """JSON with a line for each check, GPU or figure. `indent` turns off the C encoder, which a large fleet needs."""
    if depth >= 4 or not value or not isinstance(value, (dict, list)):
        return json.dumps(value)
    margin = "\n" + " " * depth
    if isinstance(value, list):
        return f"[{margin} " + f",{margin} ".join(map(json.dumps, value)) + f"{margin}]"
    items = (f"{json.dumps(key)}: {_in_lines(item, depth + 1)}" for key, item in value.items())
    return f"{{{margin} " + f",{margin} ".join(items) + f"{margin}}}"


def publish_into_run(folder: Path, document: VerdictDocument) -> None:
    """The verdict at the end of the run, to be sealed with the run."""
    write_whole(folder / "verdict.json", json.dumps(document).encode())
    write_whole(folder / "junit.xml", junit_xml(document))


def publish(folder: Path, fleet: Fleet, document: VerdictDocument) -> list[Path]:
    """The current reports. Returns the paths worth telling the user, the one to open last."""
    # Should writing stop half way, no page of an earlier verdict may be left beside the new one.
    for name in ("report.html", "summary.md", "results.csv", "metrics.csv", "parts.csv", "junit.xml"):
        (folder / name).unlink(missing_ok=True)
    verdict = _in_lines(document).encode()
    write_whole(folder / "verdict.json", verdict)
    view, sha256 = View(folder, fleet, document), digest(verdict)
    del verdict
    write_whole(folder / "junit.xml", junit_xml(document))
    write_whole(folder / "results.csv", results_csv(document))
    write_whole(folder / "metrics.csv", metrics_csv(document))
    write_whole(folder / "parts.csv", parts_csv(fleet))
    write_cabling(folder, fleet)
    write_whole(folder / "summary.md", summary_markdown(view, sha256))
    bundles = write_bundles(view)
    write_whole(folder / "report.html", report_html(view, sha256, bundles))
    return [folder / "verdict.json", *([folder / FOLDER] if bundles else []), folder / "report.html"]
