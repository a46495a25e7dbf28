"""One reading of a node: the facts, the raw text behind them, and what could not be read."""

from __future__ import annotations

import concurrent.futures
import contextlib
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from ..base.facts import Inventory, RawEntry
from ..base.machine import Completed, Machine, Unreadable
from ..base.secrets import without_secret_arguments


@dataclass
class Reading:
    machine: Machine
    timeout_s: float = 60
    facts: Inventory = field(default_factory=Inventory)
    raw: list[RawEntry] = field(default_factory=list)
    unreadable: dict[str, str] = field(default_factory=dict)
    _hung: dict[str, str] = field(default_factory=dict)
    _ran_ahead: dict[tuple[str, ...], Completed] = field(default_factory=dict)

    @contextlib.contextmanager
    def attempt(self, source: str) -> Iterator[None]:
        """Note why `source` could not be read, and go on with the next."""
        try:
            yield
        except Unreadable as problem:
            self.unreadable[source] = without_secret_arguments(str(problem))  # It may quote a boot entry.

    def side_by_side(self, *lanes: Iterable[Callable[[Reading], None]]) -> None:
        """Each lane runs its collectors in order, and no two write the same fact. `raw` keeps the lanes' order."""

        def run(lane: Iterable[Callable[[Reading], None]]) -> Reading:
            own = Reading(self.machine, self.timeout_s, self.facts)
            for collect in lane:
                collect(own)
            return own

        with concurrent.futures.ThreadPoolExecutor(len(lanes) or 1) as pool:
            finished = list(pool.map(run, lanes))
        for own in finished:
            self.raw += own.raw
            self.unreadable.update(own.unreadable)

    def file(self, path: str) -> str:
        text = self.machine.read_text(path)
        self.raw.append({"source": path, "text": text})
        return text

    def run_ahead(
        self, commands: Sequence[Sequence[str]], env: Mapping[str, str], parse: Callable[[str], object]
    ) -> None:
        """Runs them all at once, for `command` to find. One that fails may have met another, and is run again alone."""

        def run(argv: Sequence[str]) -> None:
            with contextlib.suppress(Unreadable):
                completed = self.machine.run(argv, self.timeout_s, env)
                if not completed.problem and parse(completed.stdout):
                    self._ran_ahead[tuple(argv)] = completed

        with concurrent.futures.ThreadPoolExecutor(len(commands) or 1) as pool:
            list(pool.map(run, (argv for argv in commands if argv[0] not in self._hung)))

    def command(self, argv: Sequence[str], env: Mapping[str, str] | None = None) -> str:
        """The output of a clean run. A program that hung once is not waited for again."""
        if not (completed := self._ran_ahead.pop(tuple(argv), None)):
            if argv[0] in self._hung:
                raise Unreadable(self._hung[argv[0]])
            completed = self.machine.run(argv, self.timeout_s, env)
        self.raw.append(completed.as_raw())
        if not completed.problem:
            return completed.stdout
        problem = f"{completed.problem} (`{shlex.join(argv)}`)"
        if completed.cut_short:
            self._hung[argv[0]] = problem
        raise Unreadable(problem)
