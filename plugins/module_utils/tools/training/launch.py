"""Starts one process on each node of a training run, and gathers their reports."""

from __future__ import annotations

import base64
import contextlib
import hashlib
import json
import math
import re
import secrets
import shlex
import sys
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from ...base.machine import SYSTEM_FOLDERS, Unreadable
from ...base.secrets import without_secret_arguments
from ..context import StepContext
from . import container, inside, log, rank, result
from .assessment import troubles
from .result import NodeAccount, RankOrder, RankReport, Training, TrainingParams

SHORT_STEPS = 12
MARGIN = 1.05
FULL_RUNS = 2
PORT = 12346
REPORT_S = 300
SENT = (result, inside, log, container, rank)
UNPACK = """import base64, json, sys, types, zlib
sources = json.loads(zlib.decompress(base64.b64decode(sys.argv[1])))
for name, source in sources.items():
    module = sys.modules["sent." + name] = types.ModuleType("sent." + name)
    module.__package__ = "sent"
    setattr(sys.modules.setdefault("sent", types.ModuleType("sent")), name, module)
    exec(source, vars(module))
module.main(json.loads(sys.argv[2]), sources["inside"])"""
# The kernel sends SIGTERM to what follows once the job's runner has died, whatever killed it.
TIED = "import ctypes, os, sys; ctypes.CDLL(None).prctl(1, 15, 0, 0, 0); os.execv(sys.argv[1], sys.argv[1:])"


@dataclass
class Team:
    """The nodes of one run. By default this node alone."""

    names: Sequence[str] = ("",)
    hostnames: list[str] = field(default_factory=list)
    coordinator: str = ""
    passed_on: list[str] = field(default_factory=list)
    start_everywhere: Callable[[str, float], Sequence[str]] = lambda line, _timeout_s: ["bash", "-c", line]
    """The command that runs a line of bash on each node, for at most so long."""


def _line_for(order: RankOrder) -> str:
    sources = {it.__name__.rpartition(".")[2]: it.__loader__.get_source(it.__name__) for it in SENT}  # type: ignore[union-attr]
    packed = base64.b64encode(zlib.compress(json.dumps(sources).encode(), 9)).decode()
    arguments = shlex.join(["-ISc", f"exec({UNPACK!r})", packed, json.dumps(order)])
    return f'exec "$(command -v {shlex.quote(sys.executable)} || echo python3)" {arguments}'


def reports_in(output: str) -> dict[int, RankReport]:
    """By rank. One that is not whole is left out."""
    pieces: dict[int, list[str]] = {}
    for number, piece in re.findall(rf"{rank.FRAME} ([0-9]{{1,5}}) (\S+)", output):
        pieces.setdefault(int(number), []).append(piece)
    reports = {}
    for number, own in pieces.items():
        with contextlib.suppress(ValueError, zlib.error):
            reports[number] = json.loads(zlib.decompress(base64.b64decode("".join(own))))
    return reports


def _gather(context: StepContext, team: Team, order: RankOrder) -> tuple[dict[str, RankReport], str]:
    """With the launcher's last words."""
    machine, timeout_s = context.machine, order["deadline_s"] + REPORT_S
    program, *arguments = team.start_everywhere(_line_for(order), timeout_s)
    if not (found := machine.which(program)):
        raise Unreadable(f"{program} is not installed")
    tied = ["bash", "-c", 'exec "$@"', "-", sys.executable, "-ISc", TIED, machine.sysroot + found, *arguments]
    completed = context.execute(tied, timeout_s=timeout_s)
    said = re.sub(rf"{rank.FRAME} .*\n?", "", completed.stdout)[-4000:]
    context.raw[-1] = {"source": f"{program}, for {order['steps']} steps of training", "text": said}
    reports = {team.names[number]: report for number, report in sorted(reports_in(completed.stdout).items())}
    for name, report in reports.items():
        source, exit_code = f"{name} {report.get('command', '')}".strip(), report["account"].get("exit_code")
        if "error" in report["account"]:
            report["account"]["error"] = without_secret_arguments(report["account"]["error"])
        if "log" in report:
            context.keep({"source": source, "exit_code": exit_code, "text": without_secret_arguments(report["log"])})
    return reports, completed.cut_short or " ".join(said.replace("--", "").split())[:400] or "no output"


def run_steps(context: StepContext, params: TrainingParams, team: Team, steps: int) -> Training:
    root, short = f"{context.machine.sysroot}/", steps <= SHORT_STEPS
    stepping_s = steps * params["stall_s"] if short else 2 * params["duration_s"] + params["stall_s"]
    order: RankOrder = {
        **params,
        "name": f"instinct-acceptance-{secrets.token_hex(8)}",
        "steps": steps,
        "deadline_s": params["start_s"] + stepping_s if steps else 0,
        "hostnames": team.hostnames,
        "coordinator": f"{team.coordinator}:{PORT}",
        "passed_on": team.passed_on,
        "root": root,
        "folders": [root + folder.lstrip("/") for folder in (*context.machine.tool_folders, *SYSTEM_FOLDERS)],
    }
    reports, last_words = _gather(context, team, order)
    nodes = {name: NodeAccount(unheard=last_words) for name in team.names}
    nodes.update({name: report["account"] for name, report in reports.items()})
    training = Training(model=params["maxtext"]["model_name"], steps_wanted=steps, short=short, nodes=nodes)
    if first := next((report for report in reports.values() if "progress" in report), None):
        machinery = [first["account"].get(key) for key in ("image_id", "versions", "platform", "all_devices")]
        setup = json.dumps([machinery, params["maxtext"], params["env"], params["mounts"]], sort_keys=True)
        training.update({"progress": first["progress"], "setup": hashlib.sha256(setup.encode()).hexdigest()[:16]})
        training["first_losses"] = first.get("first_losses", [])
    return training


def train(context: StepContext, params: TrainingParams, team: Team) -> Training:
    """A short run gives the time of a step. Should a full one turn out faster, and so too short, it gives a better."""
    training = run_steps(context, params, team, SHORT_STEPS)
    for _attempt in range(FULL_RUNS):
        if context.stopped or troubles(training, params["criteria"]):
            break
        progress = training["progress"]
        if not training["short"] and progress["trained_s"] >= params["duration_s"]:
            break
        # The fastest step, since falling short costs a whole run. A freak one must not carry it past its deadline.
        step_s = max(progress["step_s"]["min"], progress["step_s"]["median"] / 1.5, 0.001)
        steps = math.ceil(MARGIN * params["duration_s"] / step_s)
        training = run_steps(context, params, team, max(steps, SHORT_STEPS) + log.WARM_UP_STEPS)
    return training


def longest_s(params: TrainingParams) -> float:
    """Beyond the deadlines that the nodes keep themselves."""
    each_s = params["start_s"] + SHORT_STEPS * params["stall_s"] + REPORT_S
    return each_s + FULL_RUNS * (each_s + 2 * params["duration_s"])
