"""Finds and ends the processes of one job: by a mark in their environment, never by name or by a stored pid."""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
import time

JOB_MARK = "INSTINCT_ACCEPTANCE_JOB"
PR_SET_CHILD_SUBREAPER = 36
PATIENCE_S = 5


def adopt_orphans() -> None:
    """Keep a tool that clears its environment and daemonises among this process's descendants."""
    with contextlib.suppress(OSError, AttributeError):
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def processes_of(job_id: str, variable: str = JOB_MARK) -> set[int]:
    """Live processes that carry the job's mark, and their descendants, except the caller."""
    mark = f"{variable}={job_id}".encode()
    parents: dict[int, int] = {}
    members: set[int] = set()
    for entry in os.listdir("/proc") if os.path.isdir("/proc") else []:
        if not entry.isdigit():
            continue
        with contextlib.suppress(OSError, ValueError):
            with open(f"/proc/{entry}/stat", "rb") as file:
                state, parent = file.read().rpartition(b")")[2].split()[:2]
            if state == b"Z":
                continue
            parents[int(entry)] = int(parent)
            with open(f"/proc/{entry}/environ", "rb") as file:
                if mark in file.read().split(b"\0"):
                    members.add(int(entry))
    while children := {pid for pid, parent_pid in parents.items() if parent_pid in members} - members:
        members |= children
    return members - {os.getpid()}


def end_processes(job_id: str) -> set[int]:
    """SIGTERM, then SIGKILL. Returns the processes that survived both."""
    alive = processes_of(job_id)
    for request in (signal.SIGTERM, signal.SIGKILL):
        deadline = time.monotonic() + PATIENCE_S
        asked: set[int] = set()
        while alive and time.monotonic() < deadline:
            for pid in alive - asked:
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.kill(pid, request)
            asked |= alive
            time.sleep(0.05)
            alive = processes_of(job_id)
    return alive
