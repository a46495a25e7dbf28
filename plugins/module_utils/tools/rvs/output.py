"""Splits RVS's output into its actions, and reads from a configuration file which actions there must be."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from ..gpu_results import lines_of

_LOG_LINE = re.compile(r"\[([A-Z]+) *\] \[ *([0-9]{1,12})\.[0-9 ]+\] ?(.*)")
_SUMMARY_ROW = re.compile(r"\| *(\S[^|]*)\|[^|]+\| *(PASS|FAIL) *\|")
_SUMMARY_FACT = re.compile(r"\| (RVS version|ROCm version|GPUs) *\| *(\S+) *\|")


@dataclass
class Action:
    name: str
    module: str = ""
    messages: list[str] = field(default_factory=list)
    """Each line, without its level, its time and the action's name."""


@dataclass
class Output:
    actions: list[Action] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    summary: list[tuple[str, str]] = field(default_factory=list)
    """PASS or FAIL for each action. Older releases print no summary."""
    about: dict[str, str] = field(default_factory=dict)
    elapsed_s: int = 0


def parse_output(text: str) -> Output:
    output, times = Output(), []
    for line in lines_of(text):
        level, message = "", line
        if logged := _LOG_LINE.fullmatch(line):
            level, message = logged[1], logged[3]
            times.append(int(logged[2]))
        if level == "ERROR" or "RVS-ERROR" in line:
            output.errors.append(message)
        elif message.startswith("Action name :"):
            output.actions.append(Action(message.partition(":")[2].strip()))
        elif fact := _SUMMARY_FACT.fullmatch(line):
            output.about[fact[1]] = fact[2]
        elif row := _SUMMARY_ROW.fullmatch(line):
            output.summary.append((row[1].strip(), row[2]))
        elif output.actions and message.startswith("Module name :"):
            output.actions[-1].module = message.partition(":")[2].strip().lower()
        elif output.actions and message:
            output.actions[-1].messages.append(message.removeprefix(f"[{output.actions[-1].name}]").strip())
    output.elapsed_s = max(times, default=0) - min(times, default=0)
    return output


def parse_config(text: str) -> list[dict[str, str]]:
    """The plain keys of each action. Nodes have no YAML library, so only the block style of AMD's files is read."""
    actions: list[dict[str, str]] = []
    action_indent, in_actions = None, False
    for line in text.splitlines():
        entry = re.match(r"( *)(- +)?([\w-]+) *:(.*)", re.sub(r"(^|\s)#.*", "", line[:2000]))
        if not entry:
            continue
        indent = len(entry[1]) + len(entry[2] or "")
        if not indent:
            in_actions = entry[3] == "actions"
        elif in_actions and entry[2] and action_indent in (None, indent):
            action_indent = indent
            actions.append({})
        if in_actions and actions and indent == action_indent:
            actions[-1][entry[3]] = entry[4].strip().strip("\"'")
    return actions
