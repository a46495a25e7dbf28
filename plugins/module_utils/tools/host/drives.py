"""Runs fio on all local NVMe drives at once. It only reads, but for unused drives that are named by serial number."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Sequence
from typing import NamedTuple, TypedDict

from ...base.machine import Completed, Machine
from ..context import Command, StepContext
from ..gpu_results import Fault, FaultKind
from ..outcome import Problem, ProblemCode, code_for
from ..spec import Tool
from .namespaces import EDGE_BYTES, Drive, claim, local_drives, sign_of_use, size_of
from .results import HostResult, counting_memory_errors, ended_early, host_result

BLOCK = 1 << 20
COMMON = ("--output-format=json", "--ioengine=libaio", "--direct=1", f"--bs={BLOCK}", "--iodepth=32")
WRITE = ("--rw=write", "--verify=crc32c", "--verify_fatal=1", "--verify_state_save=0", f"--offset={EDGE_BYTES}")
"""The ends stay blank, so the drive still counts as unused when it is tested again."""
# Linux's numbers for what the block layer reports of a drive: EIO, ENXIO, ENODEV, EBADE, ENODATA, ENOLINK, EILSEQ,
# ETIMEDOUT and EREMOTEIO. fio also gives EILSEQ for data that came back changed.
DRIVE_ERRORS = (5, 6, 19, 52, 61, 67, 84, 110, 121)


class DriveParams(TypedDict):
    seconds: int
    write_serials: list[str]
    write_mib: int
    path: str | None


class DriveFigures(TypedDict):
    model: str
    serial: str
    in_use: bool
    rates: dict[str, float]
    """`read_mbps` and `write_mbps`, each only after a whole run on all of its namespaces."""


class DrivesResult(HostResult, total=False):
    drives: dict[str, DriveFigures]
    """By PCI address."""


class Job(NamedTuple):
    address: str
    namespace: str
    write_bytes: int = 0


class JobResult(NamedTuple):
    mbps: float = 0
    fault: str = ""
    doubt: str = ""


def _program(params: DriveParams) -> str:
    return params.get("path") or "fio"


def parse_fio(completed: Completed, seconds: int, write_bytes: int = 0) -> JobResult:
    """fio prints its complaints before the JSON, and they are all that a run which was cut short leaves."""
    text = completed.stdout
    complaint = re.search(r"^.*(?:io_u error on file|verify failed at|verify: bad ).*", text, re.M)
    errors = [int(number) for number in re.findall(r'(?:\berr=|"error" : )([0-9]{1,4})\b', text)]
    if failed := [number for number in errors if number in DRIVE_ERRORS]:
        return JobResult(fault=complaint[0][:300] if complaint else f"fio ended with error {failed[0]}")
    if completed.cut_short or any(errors) or complaint:
        said = "; ".join(text.partition("{\n")[0].splitlines()[:3])[:300]
        return JobResult(doubt=completed.problem if completed.cut_short else said or f"fio gave error {max(errors)}")
    try:
        (job,) = json.JSONDecoder().raw_decode(text, text.index("{\n"))[0]["jobs"]
        read, timed = job["read"], job["write" if write_bytes else "read"]
        whole = read["io_bytes"] == timed["io_bytes"] == write_bytes if write_bytes else read["io_bytes"] > 0
        whole = whole and job["error"] == read["short_ios"] == timed["short_ios"] == 0 and timed["bw_bytes"] > 0
        if whole and not completed.problem and (write_bytes or not ended_early(read["runtime"] / 1000, seconds)):
            return JobResult(timed["bw_bytes"] / 1e6)
    except (ValueError, LookupError, TypeError):
        return JobResult(doubt=completed.problem or "fio's JSON is missing or not understood")
    return JobResult(doubt=f"fio did not do all that it was asked to, and exited {completed.exit_code}")


def _command(job: Job, machine: Machine, params: DriveParams) -> Command:
    # Reading at random covers the whole drive in any length of time, and blocks of this size still fill its link.
    read = ("--readonly", "--rw=randread", "--time_based", f"--runtime={params['seconds']}")
    work = (*WRITE, f"--size={job.write_bytes}") if job.write_bytes else read
    device = machine.locate(f"/dev/{job.namespace}").replace(":", r"\:")  # fio splits names at colons.
    target = ("--allow_file_create=0", f"--name={job.namespace}", f"--filename={device}")
    return Command([_program(params), *COMMON, *work, *target])


class DriveTest:
    def __init__(self, context: StepContext, params: DriveParams) -> None:
        self.context, self.params, self.machine = context, params, context.machine
        self.figures: dict[str, DriveFigures] = {}
        self.faults: list[Fault] = []
        self.doubts: list[Problem] = []

    def _run(self, jobs: Sequence[Job], figure: str) -> None:
        commands, broken = [_command(job, self.machine, self.params) for job in jobs], set()
        for job, completed in zip(jobs, self.context.execute_together(commands)):
            found = parse_fio(completed, self.params["seconds"], job.write_bytes)
            if found.fault:
                self.faults.append({"kind": FaultKind.WRONG_DATA, "text": found.fault, "subject": job.address})
            elif found.doubt:
                self.doubts.append(Problem(code_for(completed), f"{job.address}: {found.doubt}"))
            rates = self.figures[job.address]["rates"]
            rates[figure] = rates.get(figure, 0) + found.mbps
            broken |= set() if found.mbps else {job.address}
        for address in broken:
            del self.figures[address]["rates"][figure]

    def read(self, drives: Sequence[Drive]) -> None:
        for drive in drives:
            in_use = any(sign_of_use(self.machine, name) for name in drive.namespaces)
            self.figures[drive.address] = {"model": drive.model, "serial": drive.serial, "in_use": in_use, "rates": {}}
            if not drive.namespaces:
                self.doubts.append(Problem(ProblemCode.OTHER, f"{drive.address}: it has no namespace to read"))
        self._run([Job(drive.address, name) for drive in drives for name in drive.namespaces], "read_mbps")

    def write(self, drives: Sequence[Drive]) -> None:
        jobs = []
        with contextlib.ExitStack() as claims:
            for drive in drives:
                if reason := next(filter(None, (claim(self.machine, it, claims) for it in drive.namespaces)), ""):
                    self.doubts.append(Problem(ProblemCode.OTHER, f"{drive.address}: not written, since {reason}"))
                    continue
                for name in drive.namespaces:
                    room = (size_of(self.machine, name) - 2 * EDGE_BYTES) // BLOCK
                    jobs.append(Job(drive.address, name, min(room, self.params["write_mib"]) * BLOCK))
            self._run(jobs, "write_mbps")


def run_fio(context: StepContext, params: DriveParams) -> DrivesResult:
    test = DriveTest(context, params)
    test.read(local_drives(context.machine))
    # They are listed again because a drive that was reset may have come back under another drive's name.
    named = [it for it in local_drives(context.machine) if it.serial and it.serial.upper() in params["write_serials"]]
    if not context.stopped:
        test.write([it for it in named if it.address in test.figures and test.figures[it.address]["rates"]])
    return {**host_result(test.faults, test.doubts), "drives": test.figures}


def _short_form(params: DriveParams, _all: Sequence[DriveParams]) -> DriveParams:
    return {**params, "seconds": 1, "write_serials": []}


FIO = Tool("fio", counting_memory_errors(run_fio), _program, short_form=_short_form)
