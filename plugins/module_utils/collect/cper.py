"""The GPUs' CPER error records, and the AFIDs by which AMD's service guide knows each kind of error."""

from __future__ import annotations

import base64
import contextlib
import hashlib
import posixpath
import re
from typing import NamedTuple, TypedDict

from ..base.job_store import STATE_FOLDER, JobStore
from ..base.machine import Machine, Unreadable
from .host import BOOT_ID
from .reading import Reading
from .smi import GPUS_ONLY, numbered

FOLDER, KNOWN_FILE = f"{STATE_FOLDER}/cper", f"{STATE_FOLDER}/cper/known-records"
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


def _worth_keeping(records: list[tuple[Row, bytes]]) -> list[tuple[Row, bytes]]:
    """The worst first, and the GPUs in turn, so that one GPU's many records leave room for another's only one."""
    kinds = [(row.severity == CORRECTED, row.gpu_index) for row, _content in records]
    order = sorted(range(len(records)), key=lambda at: (kinds[at][0], kinds[:at].count(kinds[at])))
    return [records[at] for at in order[:MOST_RECORDS]]


class CperFollower:
    """The driver offers all its records each time. Those that the first job of this boot found are old.

    Any other is new until it has been stored with a step, so one that a job missed goes to the next.
    """

    def __init__(self, machine: Machine, timeout_s: float) -> None:
        self.machine, self.timeout_s, self._store = machine, timeout_s, JobStore(machine)
        self._boot_id = machine.read_value(BOOT_ID)
        self._listed: list[str] | None = None

    def _known(self) -> list[str] | None:
        stored = self._store.read(KNOWN_FILE)
        return list(stored["digests"]) if stored and stored["boot_id"] == self._boot_id else None

    def _records(self) -> dict[str, tuple[Row, bytes]]:
        self.machine.make_folder(FOLDER, 0o700)
        for earlier in self.machine.glob(f"{FOLDER}/*.cper"):  # amd-smi lists a file that it failed to write.
            self.machine.remove(earlier)
        command = ["amd-smi", "ras", "--cper", "--severity", "all", "--folder", self.machine.locate(FOLDER)]
        rows = parse_listing(Reading(self.machine, self.timeout_s).command(command, GPUS_ONLY))
        contents = ((row, self.machine.read_bytes(f"{FOLDER}/{row.file}")) for row in rows)
        records = {hashlib.sha256(content).hexdigest(): (row, content) for row, content in contents}
        self._listed = list(records)
        return records

    def begin(self) -> None:
        with contextlib.suppress(Unreadable, OSError):
            if self._known() is None:
                self._records()
                self.mark_as_stored()

    def mark_as_stored(self) -> None:
        with contextlib.suppress(Unreadable, OSError):
            if self._listed is not None:
                digests = sorted({*(self._known() or ()), *self._listed})
                self._store.write(KNOWN_FILE, {"boot_id": self._boot_id, "digests": digests})

    def new_records(self) -> list[CperRecord]:
        """Raises Unreadable or OSError, unless they have never been readable in this boot."""
        known = self._known()
        try:
            new = [record for digest, record in self._records().items() if digest not in (known or ())]
        except Unreadable:
            if known is None:  # CPER is off, or amd-smi is too old for it.
                return []
            raise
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
            for row, content in _worth_keeping(new)
        ]


def describe_records(records: list[CperRecord]) -> str:
    severities = ", ".join(dict.fromkeys(record["severity"].lower() for record in records))
    afids = ", ".join(dict.fromkeys(str(afid) for record in records for afid in record["afids"]))
    return f"{len(records)} new CPER record{'s' * (len(records) > 1)} ({severities}), AFID {afids or 'not decoded'}"
