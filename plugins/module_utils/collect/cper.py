"""The GPUs' CPER error records, and the AFIDs by which AMD's service guide knows each kind of error."""

from __future__ import annotations

import base64
import hashlib
import posixpath
import re
from typing import NamedTuple, TypedDict

from ..base.machine import Machine, Unreadable
from .reading import Reading
from .smi import GPUS_ONLY, numbered

CORRECTED = "NONFATAL-CORRECTED"
MOST_RECORDS, LARGEST_RECORD_BYTES = 16, 16 << 10
"""Of one step. The driver keeps the rest until it is unloaded."""
_HEADER = re.compile(r"^timestamp +gpu_id +severity +file_name", re.MULTILINE)
_ROW = re.compile(r"(\S+(?: \S+)?) +([0-9]{1,4}) +(\S+) +(\S+\.cper)(?: +(.*))?")


class CperRecord(TypedDict):
    gpu: str
    """Its PCI address. Empty if amd-smi no longer lists it."""
    timestamp: str
    severity: str
    afids: list[int]
    base64: str


class Row(NamedTuple):
    timestamp: str
    gpu_index: int
    severity: str
    file: str
    afids: list[int]


def parse_listing(output: str) -> list[Row]:
    """The table, since `--json` prints nothing for an empty list before ROCm 10. Raises Unreadable."""
    if not _HEADER.search(output):
        raise Unreadable(f"amd-smi ras printed no table: {output.strip()[:200] or 'no output'}")
    rows = []
    for line in (line.strip() for line in output.splitlines() if ".cper" in line):
        if not (row := _ROW.fullmatch(line)):
            raise Unreadable(f"a row of amd-smi ras is not understood: {line[:200]}")
        afids = [int(word) for word in (row[5] or "").split() if re.fullmatch("[0-9]{1,20}", word)]
        rows.append(Row(row[1], int(row[2]), row[3], posixpath.basename(row[4]), afids))
    return rows


class CperFollower:
    """The driver offers all its records each time. Only those that came after the first look are new."""

    def __init__(self, machine: Machine, folder: str, timeout_s: float) -> None:
        self.machine, self.folder, self.timeout_s = machine, folder, timeout_s
        self._known: set[bytes] | None
        try:
            self._known = set(self._records())
        except (Unreadable, OSError):  # CPER is off, or amd-smi is too old for it.
            self._known = None

    def _records(self) -> dict[bytes, tuple[Row, bytes]]:
        self.machine.make_folder(self.folder)
        command = ["amd-smi", "ras", "--cper", "--severity", "all", "--folder", self.machine.locate(self.folder)]
        rows = parse_listing(Reading(self.machine, self.timeout_s).command(command, GPUS_ONLY))
        contents = ((row, self.machine.read_bytes(f"{self.folder}/{row.file}")) for row in rows)
        return {hashlib.sha256(content).digest(): (row, content) for row, content in contents}

    def new_records(self) -> list[CperRecord]:
        """Since the last call, the worst first. Raises Unreadable or OSError."""
        if self._known is None:
            return []
        records = self._records()
        new = [record for digest, record in records.items() if digest not in self._known]
        self._known.update(records)
        gpus = numbered(self.machine, self.timeout_s).facts.get("gpus", {}) if new else {}
        addresses = {gpu.get("smi_index"): address for address, gpu in gpus.items()}
        return [
            CperRecord(
                gpu=addresses.get(row.gpu_index, ""),
                timestamp=row.timestamp,
                severity=row.severity,
                afids=row.afids,
                base64=base64.b64encode(content[:LARGEST_RECORD_BYTES]).decode(),
            )
            for row, content in sorted(new, key=lambda record: record[0].severity == CORRECTED)[:MOST_RECORDS]
        ]


def describe_records(records: list[CperRecord]) -> str:
    severities = ", ".join(dict.fromkeys(record["severity"].lower() for record in records))
    afids = ", ".join(dict.fromkeys(str(afid) for record in records for afid in record["afids"]))
    return f"{len(records)} new CPER record{'s' * (len(records) > 1)} ({severities}), AFID {afids or 'not decoded'}"
