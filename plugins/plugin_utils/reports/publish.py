"""Writes the reports."""

from __future__ import annotations

from pathlib import Path

from ...module_utils.remediation.tools.archives import sha256_of
from ..records.files import write_pieces, write_whole
from ..records.verdict_file import in_lines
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


def publish_into_run(folder: Path, document: VerdictDocument) -> None:
    """The verdict at the end of the run, to be sealed with the run."""
    write_pieces(folder / "verdict.json", in_lines(document))
    write_pieces(folder / "junit.xml", junit_xml(document))


def publish(folder: Path, fleet: Fleet, document: VerdictDocument) -> list[Path]:
    """The current reports. Returns the paths worth telling the user, the one to open last."""
    # Should writing stop half way, no page of an earlier verdict may be left beside the new one.
    for name in ("report.html", "summary.md", "results.csv", "metrics.csv", "parts.csv", "junit.xml"):
        (folder / name).unlink(missing_ok=True)
    write_pieces(folder / "verdict.json", in_lines(document))
    view, sha256 = View(folder, fleet, document), sha256_of(str(folder / "verdict.json"))
    write_pieces(folder / "junit.xml", junit_xml(document))
    write_pieces(folder / "results.csv", results_csv(document))
    write_pieces(folder / "metrics.csv", metrics_csv(document))
    write_pieces(folder / "parts.csv", parts_csv(fleet))
    write_cabling(folder, fleet)
    write_whole(folder / "summary.md", summary_markdown(view, sha256))
    bundles = write_bundles(view)
    write_pieces(folder / "report.html", report_html(view, sha256, bundles))
    return [folder / "verdict.json", *([folder / FOLDER] if bundles else []), folder / "report.html"]
