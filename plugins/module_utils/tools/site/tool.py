"""Runs a site's own command. It only reports how that ended and what it printed: the controller holds the patterns."""

from __future__ import annotations

import os
import re
import shlex
import time
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import TypedDict

from ...base.machine import Machine, Unreadable
from ...base.processes import processes_of
from ...base.secrets import MASK, without_secret_arguments
from ..context import TICK_S, StepContext
from ..outcome import Problem, ProblemCode, ToolResult, begin, outcome_of
from ..spec import Tool

SHELL = ("bash", "-e", "-o", "pipefail", "-O", "inherit_errexit", "-c")
NOT_STARTED = (126, 127)
MOST_CHARACTERS = 1 << 20
STEP_MARK = "INSTINCT_ACCEPTANCE_STEP"
LINGER_S = 30
"""For a server that the command told to stop as its last act."""
SECRET_NAME = r"(?:token|passw(?:or)?d|passphrase|secret|credentials?|(?:api|access|secret|auth|private)[_-]?key)"
SHORTEST_SECRET = 6
_ASSIGNMENT = re.compile(r"(?:export +)?([A-Za-z_]\w*)=(['\"]?)(.*)\2")
# These are results, whatever their names: a mask would hide `bad_keys=3` from `reject`. So is a count of tokens.
_RESULT = re.compile(
    r"((?:tokens|token_|per_token)[\w./-]{0,40}=[-+]?[0-9][0-9.,e+-]*\b"
    r"|(?<![\w.-])[\w.-]{1,80}=['\"]?[-+]?(?:[0-9]{1,5}(?:\.[0-9]+)?(?:e[-+][0-9]+)?|nan|inf|true|false|yes|no|ok|bad"
    r"|pass(?:ed)?|fail(?:ed|ure)?|error|mismatch|wrong|corrupt(?:ed)?|invalid|missing)(?![^\s,;'\")\]}]))",
    re.IGNORECASE,
)


class SiteParams(TypedDict):
    command: str
    env: dict[str, str]
    secrets_file: str | None


class SiteResult(ToolResult, total=False):
    """Only `printed` outlives a lost runner. None is there if the command was not started."""

    printed: str
    exit_code: int | None
    """None where we stopped it."""
    seconds: float
    stopped_at_s: float
    """The deadline, if it ran into that. Otherwise 0."""


def _secrets_in(machine: Machine, path: str | None) -> dict[str, str]:
    secrets = {}
    for number, line in enumerate(map(str.strip, machine.read_text(path).splitlines()) if path else (), 1):
        if not line or line.startswith("#"):
            continue
        if not (found := _ASSIGNMENT.fullmatch(line)):
            raise Unreadable(f"line {number} of {path} is not NAME=VALUE")
        if len(found[3]) < SHORTEST_SECRET:
            raise Unreadable(f"{found[1]} in {path} is too short to be masked; if it is no secret, put it in env")
        secrets[found[1]] = found[3]
    return secrets


def _inherited_secrets(machine: Machine) -> list[str]:
    login = machine.process_environment().items()
    return [value for name, value in login if re.search(f"(?i){SECRET_NAME}$", name) and len(value) >= SHORTEST_SECRET]


def _masked(text: str, secrets: Collection[str] = ()) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, MASK)
    pieces = _RESULT.split(text)
    pieces[::2] = map(without_secret_arguments, pieces[::2])
    return "".join(pieces)


def _with_its_end(printed: str, log: str, secrets: Collection[str]) -> str:
    """For output that is too long to keep: whole lines of its start, and of its end, where a tool gives its verdict."""
    with open(log, "rb") as file:
        file.seek(-MOST_CHARACTERS // 4, os.SEEK_END)
        end = _masked("\n".join(file.read().decode(errors="replace").splitlines()[1:]), secrets)
    return printed[: MOST_CHARACTERS // 2].rpartition("\n")[0] + f"\n[...]\n{end}\n"


def _left_running(context: StepContext, mark: str) -> int:
    """A process shows no environment while it starts another program, so one look is not enough."""
    until = time.monotonic() + LINGER_S
    while True:
        before = processes_of(mark, STEP_MARK)
        time.sleep(TICK_S)
        left = before | processes_of(mark, STEP_MARK)
        if not left or time.monotonic() > until or context.tick():
            return len(left)


def run_site_test(context: StepContext, params: SiteParams) -> SiteResult:
    machine, given = context.machine, _secrets_in(context.machine, params["secrets_file"])
    secrets = [*given.values(), *_inherited_secrets(machine)]
    # The log of a lost step is taken into the record as it is, so one that may hold secrets is kept apart.
    own = replace(context, folder=f"{context.folder}/private" if secrets else context.folder, raw=[])
    machine.make_folder(own.folder, 0o700)
    mark, log = machine.locate(own.folder), f"{own.folder}/output-1.log"
    completed = own.execute([*SHELL, params["command"]], {**params["env"], **given, STEP_MARK: mark})
    context.stopped, exit_code = own.stopped, None if own.stopped else completed.exit_code
    left = _left_running(context, mark) if exit_code == 0 else 0
    with open(machine.locate(log), encoding="utf-8", errors="replace") as file:  # Again, for what came last.
        whole = file.read(2 * MOST_CHARACTERS)
    printed = _masked(whole, secrets)
    if too_long := len(whole) > MOST_CHARACTERS:
        printed = _with_its_end(printed, machine.locate(log), secrets)
    if secrets:
        machine.remove(log)
    context.keep({**completed.as_raw(), "text": printed[:MOST_CHARACTERS], "environment": {**own.env, **params["env"]}})

    failures, doubts = [], []
    ending = replace(completed, argv=["the command"], stdout=printed, cut_short=own.stopped).problem
    if exit_code is None:
        doubts.append(Problem(ProblemCode.CUT_SHORT, ending))
    elif exit_code in NOT_STARTED:
        doubts.append(Problem(ProblemCode.OTHER, ending))
    elif exit_code:
        failures.append(ending)
    if left:
        doubts.append(Problem(ProblemCode.OTHER, f"the command ended while {left} of its processes still ran"))
    if too_long or len(printed) > MOST_CHARACTERS:
        doubts.append(Problem(ProblemCode.CUT_SHORT, f"the command printed more than {MOST_CHARACTERS >> 20} MiB"))
    return {
        **begin(SiteResult, outcome_of(failures, doubts)),
        "printed": printed[:MOST_CHARACTERS],
        "exit_code": exit_code,
        "seconds": completed.seconds,
        "stopped_at_s": context.timeout_s if exit_code is None and not context.tick() else 0,
    }


def _salvage(text: str) -> SiteResult:
    lost = outcome_of([], [Problem(ProblemCode.CUT_SHORT, "the step was cut short")])
    return {**begin(SiteResult, lost), "printed": _masked(text)}


def words_of(command: str) -> list[str]:
    """Without its comments, quotes and layout."""
    try:
        return shlex.split(command.replace("\\\n", ""), comments=True)
    except ValueError:
        return command.split()


def _load(params: SiteParams) -> Mapping[str, object]:
    """Any edit voids a pass, since we do not know all of bash. Only other words can explain the end of a failure."""
    given = {"env": params["env"], "secrets_file": params["secrets_file"]}
    return {"words": words_of(params["command"]), **given, "spelling": params["command"]}


SITE = Tool("site", run_site_test, salvage=_salvage, load=_load)
