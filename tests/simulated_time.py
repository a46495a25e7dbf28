"""A clock that jumps to the next event, and Ansible's forks on it. Each fork is a thread, and only one runs at once."""

from __future__ import annotations

import heapq
import itertools
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor


class Clock:
    """Takes the place of the module `time`."""

    def __init__(self) -> None:
        self.now = self._owed_s = 0.0
        self._asleep: list[tuple[float, int, bool, threading.Event]] = []
        self._order = itertools.count()

    def time(self) -> float:
        return self.now

    def _alarm(self, seconds: float, lightly: bool = False) -> threading.Event:
        alarm = threading.Event()
        heapq.heappush(self._asleep, (self.now + max(seconds, 0), next(self._order), lightly, alarm))
        return alarm

    def _wake_the_next(self) -> None:
        if self._asleep:
            self.now, _order, _lightly, alarm = heapq.heappop(self._asleep)
            alarm.set()

    def owe(self, seconds: float) -> None:
        """A moment that passes with this thread's next sleep. Changing threads is what the simulation costs."""
        self._owed_s += seconds

    def sleep(self, seconds: float, lightly: bool = False) -> None:
        alarm, self._owed_s = self._alarm(seconds + self._owed_s, lightly), 0
        self._wake_the_next()
        alarm.wait()

    def wake_light_sleepers(self, within_s: float) -> None:
        soon = self.now + within_s
        self._asleep = sorted((min(at, soon) if light else at, n, light, it) for at, n, light, it in self._asleep)

    def for_each(self, hosts: Iterable[str], work: Callable[[str], object], forks: int, start_s: float) -> None:
        """One task of the linear strategy. The controller starts one worker at a time, each in `start_s`."""
        queue, free_at = iter(hosts), self.now

        def fork(alarm: threading.Event) -> None:
            nonlocal free_at
            alarm.wait()
            try:
                for host in queue:
                    free_at = max(free_at, self.now) + start_s
                    self.sleep(free_at - self.now)
                    work(host)
                    if self._owed_s:
                        self.sleep(0)
            finally:
                self._wake_the_next()

        with ThreadPoolExecutor(forks) as pool:
            running = [pool.submit(fork, self._alarm(0)) for _ in range(forks)]
            self._wake_the_next()
        for done in running:
            done.result()
