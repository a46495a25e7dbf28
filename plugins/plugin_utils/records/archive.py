"""`acceptance_dir`: runs are only ever added.

open/ID/    a run in progress. Each file is written whole, so a killed controller loses and damages nothing
runs/ID/    a sealed run
SEALS       the digest of every run's seal, which shows a run that was removed or sealed anew
"""

from __future__ import annotations

import contextlib
import fcntl
import functools
import gzip
import json
import os
import shutil
import socket
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import cast

from ...module_utils.base.facts import RawEntry
from ...module_utils.remediation.tools.archives import sha256_of
from ..config.order import Order
from ..config.settings import NodeSettings
from .files import DRAFT_PREFIX, format_sums, iso_time, parse_sums, safe_name, write_whole
from .quiet_days import QuietDays
from .raw_output import raw_text
from .run import (
    FORMAT,
    ORDER_FILE,
    PACKED_RAW,
    SEAL,
    Evidence,
    Run,
    RunDetails,
    RunOfOneNode,
    SignedOff,
    names_in,
    stamp_of,
    stored_settings,
)

SEALS = "SEALS"
# Another machine's controller cannot be asked whether it lives, but it touches its run at every poll.
ABANDONED_AFTER_S = 24 * 3600


class RunClosed(Exception):
    pass


class Archive:
    def __init__(self, folder: str | Path, own_run: str = "") -> None:
        self.folder, self._parsed = Path(folder), functools.lru_cache(1)(parse_sums)
        # One task asks for a node's history many times. Each task, and so each report, reads the files anew.
        self._run = functools.cache(
            lambda state, name, listed: Run(self.folder / state / name, state == "runs", listed)
        )
        self._of_one_node = functools.cache(functools.partial(RunOfOneNode, own_run=own_run))

    @contextlib.contextmanager
    def locked(self, exclusive: bool = False) -> Iterator[None]:
        """Shared to read or add evidence; exclusive to seal a run or write the reports. Not re-entrant."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with (self.folder / ".lock").open("a+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH)
            yield

    def _seals(self) -> dict[str, str]:
        path = self.folder / SEALS
        return self._parsed(path.read_bytes()) if path.exists() else {}

    def runs(self, but: Callable[[str], bool] = lambda _run_id: False) -> list[Run]:
        """Oldest first, open ones included: a fault that a killed run saw must not be lost."""
        seals = self._seals()
        wanted = (name for name in names_in(self.folder / "runs") if not but(name))
        names = (name for name in wanted if os.path.isdir(f"{self.folder}/runs/{name}"))
        sealed = [self._run("runs", name, seals.get(f"runs/{name}/{SEAL}")) for name in names]
        still_open = [self._run("open", name, None) for name in names_in(self.folder / "open")]
        return sorted(sealed + still_open, key=lambda run: run.id)

    def run_ids(self) -> list[str]:
        return [*names_in(self.folder / "runs"), *names_in(self.folder / "open")]

    @functools.cached_property
    def quiet_days(self) -> QuietDays:
        seals = self._seals()
        return QuietDays(self.folder, {name: seals.get(f"runs/{name}/{SEAL}") for name in self.run_ids()})

    def telling_runs(self, only_for: str = "") -> list[Run]:
        """Without the quiet days, which add nothing to a verdict. Those `only_for` a host have no other's evidence."""
        quiet = self.quiet_days
        runs = self.runs(but=quiet.of_all_hosts.__contains__)
        runs = [self._of_one_node(run, only_for) for run in runs] if only_for else runs
        return [run.without(functools.partial(quiet.covers, run.id)) for run in runs] if quiet.has_any else runs

    def history_of(self, host: str) -> list[Evidence]:
        """Without its quiet days."""
        runs = self.runs(but=lambda run_id: self.quiet_days.covers(run_id, host))
        return history_of([self._of_one_node(run, host) for run in runs], host)

    def missing_runs(self) -> list[str]:
        folders = (name.rpartition("/")[0] for name in self._seals() if "/" in name)
        return [folder.split("/")[-1] for folder in folders if not os.path.isdir(f"{self.folder}/{folder}")]

    def open_run(
        self, settings: Mapping[str, NodeSettings], about: RunDetails, controller_pid: int, order: Order | None = None
    ) -> str:
        for host in settings:
            safe_name(host)
        with self.locked(exclusive=True):
            self.seal_abandoned_runs()
            # The number keeps runs in order whatever each controller's clock says.
            number = max((stamp_of(run.id) for run in self.runs()), default=0) + 1
            run_id = f"{number:04d}-{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{os.urandom(3).hex()}"
            document = {
                "format": FORMAT,
                "id": run_id,
                "started_at": iso_time(time.time()),
                "opened_at": time.time(),
                "controller": {"host": socket.gethostname(), "pid": controller_pid},
                **about,
                **stored_settings(settings),
            }
            draft = self.folder / "open" / f"{DRAFT_PREFIX}{run_id}"
            draft.mkdir(parents=True)
            write_whole(draft / "run.json", json.dumps(document, indent=1).encode())
            if order:
                write_whole(draft / ORDER_FILE, json.dumps(order).encode())
            draft.rename(draft.with_name(run_id))
        return run_id

    def add_signoff(self, signoff: SignedOff, verdict: bytes) -> None:
        run_id = self.open_run({}, {"check_mode": False, "signoff": signoff}, os.getpid())
        with self.locked(exclusive=True):
            write_whole(self.folder / "open" / run_id / "verdict.json", verdict)
            self.seal(run_id)

    def touch(self, run_id: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            os.utime(self.folder / "open" / run_id)

    def add(
        self,
        run_id: str,
        host: str,
        kind: str,
        data: Mapping[str, object],
        label: str = "",
        files: Mapping[str, bytes] | None = None,
    ) -> None:
        """Record evidence. Its `raw` list becomes a text file, and `files` are kept beside it, by name."""
        node = safe_name(host)
        with self.locked():
            if not (self.folder / "open" / run_id).is_dir():
                raise RunClosed(f"run {run_id} was taken for abandoned and sealed; run again")
            earlier = [
                stamp_of(name)
                for state in ("runs", "open")
                for run in names_in(self.folder / state)
                if not self.quiet_days.covers(run, host)
                for name in names_in(f"{self.folder}/{state}/{run}/nodes/{node}")
            ]
            stamp = max(time.time_ns() // 1000, max(earlier, default=0) + 1)
            folder = self.folder / "open" / run_id / "nodes" / node
            folder.mkdir(parents=True, exist_ok=True)
            stem = f"{stamp}-{safe_name(kind)}" + (f"+{safe_name(label)}" if label else "")
            data = dict(data)
            if raw := data.pop("raw", None):
                text = raw_text(cast("list[RawEntry]", raw)).encode(errors="replace")
                if "in_service" in data:  # It comes every day.
                    write_whole(folder / f"{stem}{PACKED_RAW}", gzip.compress(text, 6))
                else:
                    write_whole(folder / f"{stem}.txt", text)
            for name, content in (files or {}).items():
                # `~` sorts after `.`, so an attached .json is never taken for the evidence.
                write_whole(folder / f"{stem}~{safe_name(name)[-100:]}", content)
            document = {"format": FORMAT, "host": host, "kind": kind, "recorded_at": time.time(), "data": data}
            write_whole(folder / f"{stem}.json", json.dumps(document).encode())

    def seal(self, run_id: str) -> None:
        """Needs the exclusive lock."""
        folder = self.folder / "open" / run_id
        if not folder.is_dir():
            return
        sums = {}
        for parent, _folders, names in os.walk(folder):
            for path in (Path(parent, name) for name in names):
                if path.name.startswith(DRAFT_PREFIX):
                    path.unlink()
                elif path != folder / SEAL:
                    sums[path.relative_to(folder).as_posix()] = sha256_of(str(path))
        write_whole(folder / SEAL, format_sums(sums))
        (self.folder / "runs").mkdir(exist_ok=True)
        folder.rename(self.folder / "runs" / run_id)
        self.update_seals()

    def update_seals(self) -> None:
        """Enter new runs, also those copied in from another folder. An entry is never changed."""
        listed = self._seals()
        new = self.runs(but=lambda run_id: f"runs/{run_id}/{SEAL}" in listed)
        seals = {f"runs/{run.id}/{SEAL}": run.seal_digest for run in new if run.seal_digest}
        write_whole(self.folder / SEALS, format_sums({**seals, **listed}))

    def seal_abandoned_runs(self) -> None:
        """Needs the exclusive lock."""
        for draft in (self.folder / "open").glob(f"{DRAFT_PREFIX}*"):
            shutil.rmtree(draft, ignore_errors=True)
        for run in self.runs(but=lambda _sealed_run: True):
            if _abandoned(run):
                write_whole(run.folder / "INTERRUPTED", b"The controller ended before this run did.\n")
                self.seal(run.id)


def _abandoned(run: Run) -> bool:
    controller = run.about.get("controller")
    if controller and controller["host"] == socket.gethostname():
        try:
            os.kill(controller["pid"], 0)
        except ProcessLookupError:
            return True
        except PermissionError:
            pass
    return time.time() - run.folder.stat().st_mtime > ABANDONED_AFTER_S


def history_of(runs: list[Run], host: str) -> list[Evidence]:
    """All that is on record about a node, oldest first."""
    return sorted((piece for run in runs for piece in run.evidence(host)), key=lambda piece: piece.stamp)


def run_with_the_order(runs: list[Run]) -> Run | None:
    """The last that set acceptance_order. One in check mode replaces another only until the next run."""
    given = [run for run in reversed(runs) if "order" in run.about]
    return next((it for it in given if it is runs[-1] or not it.about.get("check_mode")), given[0] if given else None)
