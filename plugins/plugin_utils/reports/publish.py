"""Writes the reports."""

from __future__ import annotations

import json
from pathlib import Path

from ..checks.model import Facts
from ..judging.fleet import Fleet
from ..records.files import write_whole
from .junit import junit_xml


def publish_into_run(folder: Path, document: Facts) -> None:
    """The verdict as it stood, to be sealed with the run."""
    write_whole(folder / "verdict.json", json.dumps(document).encode())
    write_whole(folder / "junit.xml", junit_xml(document))


def publish(folder: Path, _fleet: Fleet, document: Facts) -> list[Path]:
    """The current reports. Returns the paths worth telling the user, the one to open last."""
    write_whole(folder / "verdict.json", json.dumps(document, indent=1).encode())
    write_whole(folder / "junit.xml", junit_xml(document))
    return [folder / "junit.xml", folder / "verdict.json"]
