"""One node's part of a training run: starts it, follows it, ends it and reports. It needs no word from the head node.

It is sent to each node as text, with the modules that it imports, so it may import nothing outside this folder.
"""

from __future__ import annotations

import base64
import contextlib
import json
import math
import os
import select
import shlex
import signal
import socket
import subprocess
import time
import zlib
from typing import BinaryIO, cast

from . import container
from .inside import START
from .log import Log
from .result import EXACT_STEPS, NodeAccount, RankOrder, RankReport

FRAME, FRAME_BYTES = "acceptance-training", 512
PASSED_ON = ("NCCL_", "RCCL_", "HSA_", "HIP_", "ROCR_", "GPU_", "IONIC_")
HOST_ONLY = ("NCCL_NET_PLUGIN", "PATH", "LD_LIBRARY_PATH")
# RCCL names the network of each connection only at this level.
ALWAYS = {"NCCL_DEBUG": "INFO", "NCCL_DEBUG_SUBSYS": "INIT"}
# With the second, Podman would keep its monitor in the job's unit, and a container would stay listed if both died.
DROPPED = ("NCCL_DEBUG_FILE", "INVOCATION_ID")
MAX_LINE_BYTES = 1 << 16
LEAVE_S = 3


class Rank:
    def __init__(self, order: RankOrder, inside: str) -> None:
        self.order, self.inside, self.log = order, inside, Log()
        own = (os.environ.get("HOSTNAME") or socket.gethostname()).partition(".")[0].lower()
        self.number = order["hostnames"].index(own) if order["hostnames"] else 0
        self.pulse_s = min(order["stall_s"] / 20, 5)
        self.signalled = False

    def hear(self, *_signal: object) -> None:
        self.signalled = True

    def _arguments(self) -> list[str]:
        order = self.order
        told = {
            "maxtext": {**order["maxtext"], "steps": order["steps"]},
            "in_container": bool(order["image"]),
            "coordinator": order["coordinator"],
            "nodes": len(order["hostnames"]) or 1,
            "rank": self.number,
            "meet_s": math.ceil(order["start_s"] / 2),
            "pulse_s": self.pulse_s,
            "gemm_s": min(order["stall_s"] / 4, 10),
            "exact_steps": EXACT_STEPS,
        }
        return ["-c", START, self.inside, json.dumps(told)]

    def _reason_to_end(self, started: float, last_step_at: float) -> str:
        listener = select.poll()
        listener.register(2, 0)  # Only an error is reported: the launcher has gone.
        if self.signalled or listener.poll(0):
            return "signal"
        if "bad_loss" in self.log.account:
            return "loss"
        if time.monotonic() - last_step_at > self.order["stall_s" if self.log.last_step >= 0 else "start_s"]:
            return "stall"
        return "deadline" if time.monotonic() - started > self.order["deadline_s"] else ""

    def _follow(self, output: int) -> NodeAccount:
        """Until the output ends, or the run must."""
        started = last_step_at = time.monotonic()
        heard_at, rest = math.inf, b""
        while not (reason := self._reason_to_end(started, last_step_at)):
            if not select.select([output], [], [], 0.2)[0]:
                continue
            chunk, step, heard_at = os.read(output, MAX_LINE_BYTES), self.log.last_step, time.monotonic()
            *lines, rest = (rest[:MAX_LINE_BYTES] + (chunk or b"\n")).split(b"\n")
            for line in filter(None, lines):
                self.log.add(line.decode(errors="replace"))
            last_step_at = last_step_at if step == self.log.last_step else heard_at
            if not chunk:
                return {}
        return {"ended_by": reason, "frozen": time.monotonic() - heard_at > 10 * self.pulse_s}

    def _train(self, command: list[str], env: dict[str, str], found: NodeAccount) -> None:
        pipe = subprocess.PIPE
        # In a session of its own, so that it is left to clean up if this process is killed with its group.
        process = subprocess.Popen(
            [*command, *self._arguments()],
            stdin=pipe,
            stdout=pipe,
            stderr=subprocess.STDOUT,
            env=env,
            start_new_session=True,
        )
        given, output = cast(BinaryIO, process.stdin), cast(BinaryIO, process.stdout)
        try:
            found.update(self._follow(output.fileno()))
            with contextlib.suppress(subprocess.TimeoutExpired):
                found["exit_code"] = None if "ended_by" in found else process.wait(container.ANSWER_S)
            report = self.log.report()
            self.send({**report, "account": {**report["account"], **found}, "command": shlex.join(command)})
        finally:
            given.close()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(LEAVE_S)
            if self.order["image"]:
                container.remove(self.order, command[0])
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)

    def run(self) -> None:
        order, found = self.order, NodeAccount()
        inherited = {name: value for name, value in os.environ.items() if name not in DROPPED}
        own = {**order["env"], **ALWAYS}
        if order["image"]:
            engine, found["image_id"] = container.find_image(order)
            names = {name for name in inherited if name.startswith(PASSED_ON) or name in order["passed_on"]}
            command = container.run_command(order, engine, found["image_id"], {*names.difference(HOST_ONLY), *own})
        elif not os.access(command_path := order["root"] + str(order["python"]).lstrip("/"), os.X_OK):
            raise container.NotStarted(f"{order['python']} is not installed")
        else:
            command = [command_path]
        if order["steps"]:
            self._train(command, {**inherited, **own}, found)
        else:
            self.send({"account": found})

    def send(self, report: RankReport) -> None:
        """mpirun mixes its ranks' output in blocks of 4,096 bytes. From a pipe, those hold only whole frames."""
        text, label = base64.b64encode(zlib.compress(json.dumps(report).encode())).decode(), f"{FRAME} {self.number} "
        room = FRAME_BYTES - len(label) - 1
        with contextlib.suppress(OSError):
            for start in range(0, len(text), room):
                os.write(2, f"{label}{text[start : start + room]:{room}}\n".encode())


def main(order: RankOrder, inside: str) -> None:
    """Always ends with status 0, or the launcher would kill the other ranks before they have reported."""
    rank = Rank(order, inside)
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, rank.hear)
    try:
        rank.run()
    except (container.NotStarted, OSError) as problem:
        rank.send({"account": {"not_started": str(problem)}})
