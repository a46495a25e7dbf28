"""What a step of a plan is given to do its work."""

from __future__ import annotations

import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from ..base.facts import RawEntry
from ..base.machine import MAX_READ_BYTES, Completed, Machine, decode, kill_group

MAX_RAW_CHARACTERS = 2 << 20
TICK_S = 0.2


@dataclass
class Command:
    argv: Sequence[str]
    env: Mapping[str, str] = field(default_factory=dict)


@dataclass
class StepContext:
    machine: Machine
    folder: str
    """A new, empty folder for this step alone, as a path on the node."""
    timeout_s: float
    env: Mapping[str, str] = field(default_factory=dict)
    tick: Callable[[], str] = str
    """Called several times a second while a command runs. It returns a reason to stop, or nothing."""
    files: Mapping[str, str] = field(default_factory=dict)
    """Text that came with the step, by name. It is never returned, so `params` should hold its digest."""
    raw: list[RawEntry] = field(default_factory=list)
    stopped: str = ""
    """Why the step was stopped early, once it has been."""
    _started: float = field(default_factory=time.monotonic)
    _logs: int = 0

    def keep(self, entry: RawEntry) -> None:
        """Add `{source, text}` to the raw evidence. The middle of a very long text stays on the node only."""
        text, half = entry["text"], MAX_RAW_CHARACTERS // 2
        if len(text) > MAX_RAW_CHARACTERS:
            text = f"{text[:half]}\n[... shortened; the whole text is in {self.folder} ...]\n{text[-half:]}"
        self.raw.append({**entry, "text": text})

    def execute(
        self, argv: Sequence[str], env: Mapping[str, str] | None = None, timeout_s: float | None = None
    ) -> Completed:
        """Run a long command within the step's deadline. Both streams arrive in `stdout`, by way of a log file."""
        return self.execute_together([Command(argv, env or {})], timeout_s)[0]

    def execute_together(self, commands: Sequence[Command], timeout_s: float | None = None) -> list[Completed]:
        started = time.monotonic()
        running: list[tuple[subprocess.Popen[bytes], str]] = []
        try:
            for command in commands:
                self._logs += 1
                log = f"{self.folder}/output-{self._logs}.log"
                with open(self.machine.locate(log), "xb") as file:
                    env = {**self.env, **command.env}
                    running.append((self.machine.spawn(command.argv, file, file, env, self.folder), log))
            reason = self._wait([process for process, _log in running], timeout_s)
        finally:
            unfinished = [process for process, _log in running if process.poll() is None]
            for process in unfinished:
                _stop(process)
        results = []
        for command, (process, log) in zip(commands, running):
            with open(self.machine.locate(log), "rb") as output:
                data = output.read(MAX_READ_BYTES + 1)
            too_long = f"printed more than {MAX_READ_BYTES >> 20} MiB" if len(data) > MAX_READ_BYTES else ""
            cut_short = reason if process in unfinished else too_long
            seconds = time.monotonic() - started
            results.append(Completed(list(command.argv), process.returncode, decode(data), "", seconds, cut_short))
            self.keep({**results[-1].as_raw(), "environment": {**self.env, **command.env}})
        return results

    def _wait(self, processes: list[subprocess.Popen[bytes]], timeout_s: float | None) -> str:
        started = time.monotonic()
        while any(process.poll() is None for process in processes):
            self.stopped = self.stopped or self.tick()
            if not self.stopped and time.monotonic() - self._started > self.timeout_s:
                self.stopped = f"did not finish within {self.timeout_s:g} s"
            if self.stopped:
                return self.stopped
            if timeout_s is not None and time.monotonic() - started > timeout_s:
                return f"did not finish within {timeout_s:g} s"
            # Popen.wait with a limit wakes 45 times a second, which costs more than all the sampling.
            time.sleep(min((time.monotonic() - started) / 10 + 0.001, TICK_S))
        return ""


def _stop(process: subprocess.Popen[bytes]) -> None:
    # A launcher such as mpirun needs the polite signal to take its remote ranks down.
    process.terminate()
    try:
        process.wait(5)
    except subprocess.TimeoutExpired:
        kill_group(process)
