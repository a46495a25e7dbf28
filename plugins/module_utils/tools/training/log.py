"""Reads one node's output of MaxText and RCCL, a line at a time and in bounded memory."""

from __future__ import annotations

import contextlib
import itertools
import json
import math
import re
import statistics
from collections import Counter, deque

from .inside import SAYS
from .result import CURVE_POINTS, NodeAccount, Progress, RankReport, Spread

WARM_UP_STEPS = 3
LAST_STEPS = 10
KEPT_LINES, MAX_LINE = 60, 400
_STEP = re.compile(r"completed step: ([0-9]{1,12})(, .{0,400})")
_FIELD = re.compile(r", ([\w/]+): (-?(?:[0-9]{1,40}(?:\.[0-9]+)?|nan|inf))(?=,|\s*$)")
_PARAMETERS = re.compile(r"number parameters: ([0-9]{1,6}\.[0-9]+) billion")
_CONNECTED = re.compile(r"NCCL INFO (?:Channel .{1,200}? via NET/|Using network (?=Socket))([\w-]{1,40})")
_SAID = {"versions": str, "platform": str, "devices": int, "all_devices": int, "gemm_tflops": float}
_IDLE_CHATTER = re.compile(r"Config param |NCCL INFO (?!NET/|Using network)")
# The kind that comes first wins, and within a kind the first line.
ERRORS = {
    "gpu": re.compile(r"HW Exception|GPU Hang|Memory access fault|HSA_STATUS_ERROR_(?:EXC|MEMORY_AP|ILL)|ECC error"),
    "memory": re.compile(r"RESOURCE_EXHAUSTED|std::bad_alloc"),
    "peer": re.compile(
        r"JAX distributed service detected fatal errors|CoordinationServiceError|Gloo [\w -]+ failed|"
        r"NCCL WARN (?:NET/|socket)|[NR]CCL operation .* failed|DEADLINE_EXCEEDED"
    ),
    "other": re.compile(
        r"^(?:[\w.]+(?:Error|Exception)\b|Error|Fatal Python error|F[0-9]{4} |docker: )|Training stopped"
    ),
}


class Log:
    def __init__(self) -> None:
        self.account = NodeAccount(steps=0, networks=[])
        self.last_step = -1
        self._first_losses: list[float] = []
        self._times: Counter[float] = Counter()
        self._tflop = self._tokens = 0.0
        self._lowest = math.inf
        self._latest: deque[float] = deque(maxlen=LAST_STEPS)
        self._curve: list[tuple[int, float, float]] = []
        self._stride = 1
        self._errors: dict[str, str] = {}
        self._head: list[str] = []
        self._tail: deque[str] = deque(maxlen=KEPT_LINES)

    def add(self, line: str) -> None:
        if SAYS in line:
            with contextlib.suppress(ValueError, TypeError, AttributeError):
                self._add_said(json.loads(line.partition(SAYS)[2]))
            if not (line := line.removesuffix(f"{SAYS}{{}}")):
                return
        # Threads share the output, so a line may hold the rest of another.
        if networks := set(_CONNECTED.findall(line)).difference(self.account["networks"]):
            self.account["networks"] = sorted([*self.account["networks"], *networks])[:8]
        step, size, line = _STEP.search(line), _PARAMETERS.search(line), line[:MAX_LINE]
        if step:
            self._add_step(int(step[1]), {name: float(value) for name, value in _FIELD.findall(step[2])})
        elif size:
            self.account["parameters_billion"] = float(size[1])
        elif _IDLE_CHATTER.search(line) and not networks:
            return
        elif kind := next((kind for kind, pattern in ERRORS.items() if pattern.search(line)), None):
            self._errors.setdefault(kind, line.strip())
        (self._head if len(self._head) < KEPT_LINES else self._tail).append(line)

    def _add_said(self, said: dict[str, object]) -> None:
        self.account.update({name: said[name] for name, kind in _SAID.items() if isinstance(said.get(name), kind)})  # type: ignore[typeddict-item]
        losses = said.get("first_losses")
        if isinstance(losses, list) and all(map(math.isfinite, losses)):
            self._first_losses = losses

    def _add_step(self, step: int, fields: dict[str, float]) -> None:
        if not math.isfinite(loss := fields.get("loss", 0)):
            self.account.setdefault("bad_loss", f"{loss} at step {step}")
        figures = [fields.get(name, math.nan) for name in ("loss", "seconds", "TFLOP/s/device", "Tokens/s/device")]
        if step <= self.last_step:
            return
        self.last_step = step
        if step != self.account["steps"] or not all(map(math.isfinite, figures)):
            return  # A step that was not understood may have hidden anything, so the count ends before it.
        loss, seconds, tflops, tokens = figures
        self.account["steps"] += 1
        self._lowest = min(self._lowest, loss)
        self._latest.append(loss)
        self.account["loss_sum"] = round(self.account.get("loss_sum", 0) + loss, 3)
        if step >= WARM_UP_STEPS:
            self._times[seconds] += 1
            self._tflop, self._tokens = self._tflop + tflops * seconds, self._tokens + tokens * seconds
        if len(self._curve) == CURVE_POINTS:
            self._curve, self._stride = self._curve[::2], self._stride * 2
        if step % self._stride == 0:
            self._curve.append((step, seconds, loss))

    def _progress(self, trained_s: float) -> Progress:
        times = sorted(self._times)
        reached = list(itertools.accumulate(self._times[seconds] for seconds in times))
        median, p95 = (next(s for s, n in zip(times, reached) if n >= share * reached[-1]) for share in (0.5, 0.95))
        return Progress(
            trained_s=round(trained_s, 3),
            step_s=Spread(min=times[0], median=median, p95=p95, max=times[-1]),
            tflops_per_gpu=round(self._tflop / trained_s, 3),
            tokens_per_s_per_gpu=round(self._tokens / trained_s, 3),
            first_loss=self._curve[0][2],
            lowest_loss=self._lowest,
            last_loss=statistics.median(self._latest),
            curve=self._curve,
        )

    def report(self) -> RankReport:
        """The log has its beginning and its end, without the configuration and most of RCCL's account of itself."""
        gap = ["[...]"] * (len(self._tail) == KEPT_LINES)
        report = RankReport(account=self.account.copy(), log="\n".join([*self._head, *gap, *self._tail]))
        if kind := next((kind for kind in ERRORS if kind in self._errors), None):
            report["account"].update({"error": self._errors[kind], "error_kind": kind})
        if (trained_s := sum(seconds * count for seconds, count in self._times.items())) > 0:
            report["progress"] = self._progress(trained_s)
            report["account"]["last_loss"] = report["progress"]["last_loss"]
        if self._first_losses:
            report["first_losses"] = self._first_losses
        return report
