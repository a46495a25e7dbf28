"""Parses a step's stored output again where the node did not understand it, so that a better parser needs no new load.

The step's own code runs once more, with the record in place of the node.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import cast

from ...module_utils.base.facts import Inventory, RawEntry
from ...module_utils.base.job_store import JobStore
from ...module_utils.base.machine import Completed, Machine, Unreadable
from ...module_utils.collect.kfd import NODES
from ...module_utils.tools.catalog import TOOLS
from ...module_utils.tools.context import Command, StepContext
from ...module_utils.tools.gpu_results import GpuToolResult
from ...module_utils.tools.outcome import Outcome, ProblemCode, ToolResult
from ..checks.step_evidence import StepEvidence, codes_of
from ..records.raw_output import raw_entries
from ..records.run import Evidence

# A problem of any other kind is something that only the node could see, and no parser can settle it.
ABOUT_THE_OUTPUT = {ProblemCode.OUTPUT, ProblemCode.SKIPPED, ProblemCode.TOOL_ERROR, ProblemCode.FAILURE}
AS_IT_RAN = ("command", "commands", "environment", "seconds")
_SHORTENED = "\n[... shortened; "


class _StoredStep(GpuToolResult, StepEvidence):
    params: Mapping[str, object]


class StoredMachine(Machine):
    """Has the files that the record holds, and every program. It reads, writes and starts nothing."""

    def __init__(self, files: Mapping[str, str]) -> None:
        super().__init__()
        self.files = files

    def process_environment(self) -> dict[str, str]:
        return {}

    def realpath(self, path: str, links_left: int = 0) -> str:
        return path

    def exists(self, path: str) -> bool:
        return path in self.files

    def modified_at(self, path: str) -> float:
        return 0

    def read_bytes(self, path: str) -> bytes:
        if path not in self.files:
            raise Unreadable(f"{path} is not on record")
        return self.files[path].encode()

    def listdir(self, path: str) -> list[str]:
        return sorted({name[len(path) + 1 :].partition("/")[0] for name in self.files if name.startswith(f"{path}/")})

    def make_folder(self, path: str, mode: int = 0) -> None:
        pass

    def write_bytes(self, path: str, data: bytes, mode: int = 0) -> None:
        pass

    def remove(self, path: str) -> None:
        pass

    def which(self, program: str) -> str:
        return program

    def run(
        self,
        argv: Sequence[str],
        timeout_s: float = 0,
        env: Mapping[str, str] | None = None,
        consume: Callable[[bytes], None] | None = None,
    ) -> Completed:
        return Completed(list(argv), 0)  # Only used to choose how an option is spelt.


@dataclass
class StoredContext(StepContext):
    outputs: list[RawEntry] = field(default_factory=list)
    """Of the commands that have not been asked for yet, in the order in which they ran."""

    def execute_together(self, commands: Sequence[Command], timeout_s: float | None = None) -> list[Completed]:
        if len(commands) > len(self.outputs):
            raise Unreadable("the step ended before all its commands had run")
        served, self.outputs = self.outputs[: len(commands)], self.outputs[len(commands) :]
        return [Completed(list(it.argv), output["exit_code"], output["text"]) for it, output in zip(commands, served)]


def _topology(addresses: Sequence[str], inventory: Inventory) -> dict[str, str]:
    """The driver's files that put the GPUs in the order which the step stored."""
    files = {}
    for number, address in enumerate(addresses):
        domain, bus, device, _function = (int(part, 16) for part in re.split("[:.]", address))
        files[f"{NODES}/{number}/properties"] = f"simd_count 1\ndomain {domain}\nlocation_id {bus << 8 | device << 3}"
        files[f"{NODES}/{number}/gpu_id"] = str(inventory["gpus"][address].get("kfd_id"))
    return files


def _is_file(entry: RawEntry) -> bool:
    return "exit_code" not in entry and entry["source"].startswith("/")


def _run_on_record(stored: _StoredStep, params: object, raw: str, inventory: Inventory) -> ToolResult:
    entries = raw_entries(raw)
    files = {entry["source"]: entry["text"] for entry in entries if _is_file(entry)}
    machine = StoredMachine({**files, **_topology(stored["gpus"] if "figures" in stored else [], inventory)})
    job_id, _dot, position = stored["step_id"].rpartition(".")
    context = StoredContext(machine, JobStore(machine).folder(job_id, int(position)), 1)
    context.outputs = [entry for entry in entries if "exit_code" in entry]
    result: ToolResult = TOOLS[stored["kind"]].run(context, params)
    if context.outputs or {entry["source"] for entry in context.raw} != set(files):
        raise Unreadable("the record holds output that the step would not read today")
    return result


def _a_parser_could_settle(stored: _StoredStep) -> bool:
    return stored["outcome"] == Outcome.UNKNOWN and "watch" in stored and codes_of(stored) <= ABOUT_THE_OUTPUT


def parsed_again(piece: Evidence, inventory: Inventory) -> Evidence:
    """The step as today's parser sees it. The stored result stays where that settles nothing."""
    stored = cast(_StoredStep, piece.data)
    if piece.damage or not piece.raw or not _a_parser_could_settle(stored):
        return piece
    tool, raw = TOOLS.get(stored["kind"]), piece.raw.text()
    if not tool or not tool.replay_params or _SHORTENED in raw:
        return piece
    try:
        result = _run_on_record(stored, tool.replay_params(stored["params"], stored), raw, inventory)
    except (Unreadable, LookupError, TypeError, ValueError, AttributeError, ArithmeticError):
        return piece
    if result["outcome"] == Outcome.UNKNOWN and ProblemCode.SKIPPED not in codes_of(result):  # A site may allow skips.
        return piece
    as_it_ran = {key: value for key, value in stored.items() if key in AS_IT_RAN}
    headline = tool.headline(result) if tool.headline else {}
    return replace(piece, data={**stored, **result, **headline, **as_it_ran, "parsed_again": True})
