"""Completes the result of the last step that a job began, with what its runner was no longer there to see."""

from __future__ import annotations

import contextlib

from ..base.facts import KernelLog, RawEntry
from ..base.job_store import JobStore, PlanStep
from ..base.machine import Machine, Unreadable
from ..collect.cper import CperFollower
from ..collect.gather import read_serials
from ..collect.host import BOOT_ID
from ..collect.kernel_log.read import LogFollower, LogMark, read_boots_since
from ..collect.kernel_log.scan import by_key, merge_entries, without_reset_at_load
from ..collect.sensors import read_all
from ..tools.catalog import TOOLS
from ..tools.outcome import Problem, ProblemCode, begin, outcome_of
from .link_states import fallen
from .runner import LOAD_FILE, REBOOTED, WATCH_FILE, with_sensors
from .sampler import with_amd_smi
from .samples import SAMPLES_FILE, Sample, read_samples
from .sensor_summary import Sensors, accumulated, throttled_percent
from .status import JobEnd, StepResult, StepStart
from .watch import WatchResult
from .watcher import WatchFile, keeping_growth, take_snapshot, with_new_records

AFTERWARDS_FILE = "result-as-collected.json"


def _earlier_boot(machine: Machine, started: StepStart) -> str:
    """The step's boot id, if the node has rebooted since."""
    boot_id = started.get("boot_id") or ""
    return "" if boot_id == machine.read_value(BOOT_ID) else boot_id


def _log_since(machine: Machine, mark: LogMark, earlier_boot: str) -> tuple[KernelLog, list[RawEntry]]:
    follower = LogFollower(machine, mark, earlier_boot)
    follower.catch_up()
    log = follower.facts()
    # With the job gone, someone may well have loaded the driver again.
    return {**log, "entries": without_reset_at_load(log["entries"])}, follower.raw()


def _watch_file(store: JobStore, folder: str) -> WatchFile | None:
    """A format 1 job has none."""
    with contextlib.suppress(Unreadable):
        file: WatchFile | None = store.read(f"{folder}/{WATCH_FILE}")
        return file
    return None


def from_output(machine: Machine, kind: str, folder: str, problem: Problem) -> StepResult:
    """Of a load that left no result."""
    logs = machine.glob(f"{folder}/output-*.log")
    raw = [RawEntry(source=log, text=(machine.read_value(log) or "")[-(1 << 20) :]) for log in logs]
    salvage = TOOLS[kind].salvage if raw and kind in TOOLS else None
    found = (salvage and salvage(raw[0]["text"])) or outcome_of([], [problem])
    return {**begin(StepResult, found), "raw": raw}


def _add_throttling_since(sensors: Sensors, samples: list[Sample], machine: Machine, step: PlanStep) -> None:
    """The load may have outlived its samples. The idle time since then can only lower a share, so the larger counts."""
    gpus = list(sensors["gpus"])
    now = with_amd_smi(machine, gpus, read_all(machine, gpus, {}), step["tool_timeout_s"])
    for address, gpu in sensors["gpus"].items():
        readings = [*(sample.gpus.get(address) or {} for sample in samples), now.get(address, {})]
        for cause, share in throttled_percent(accumulated(readings)).items():
            gpu["throttled_percent"][cause] = max(share, gpu["throttled_percent"].get(cause, 0))


def lost_result(store: JobStore, step: PlanStep, folder: str, started: StepStart, end: JobEnd) -> StepResult:
    """The runner died in this step's load or in its rest. The result is kept, since the journal may not be."""
    machine, rebooted = store.machine, end.get("rebooted", False)
    cut_short = Problem(ProblemCode.CUT_SHORT, f"the step was cut short: {end.get('reason', 'no result')}")
    load: StepResult | None = store.read(f"{folder}/{LOAD_FILE}")
    load = load or from_output(machine, step["kind"], folder, REBOOTED if rebooted else cut_short)
    result: StepResult = {**load, **started, "rebooted": rebooted}
    earlier_boot = _earlier_boot(machine, started)
    if machine.exists(f"{folder}/{SAMPLES_FILE}"):
        samples = read_samples(machine, folder)
        result = with_sensors(result, samples, step)
        if not earlier_boot:
            _add_throttling_since(result["sensors"], samples, machine, step)
    if not (file := _watch_file(store, folder)):
        return result
    watched = file["watch"]
    cper = CperFollower(machine, step["tool_timeout_s"])
    if not earlier_boot and step["kind"] != "fabric":
        watched["cper"], watched["cper_gap"] = with_new_records(watched.get("cper", []), cper)
    if not earlier_boot:
        now = take_snapshot(machine, step["tool_timeout_s"])
        watched["after"] = keeping_growth(now, watched)
        watched["fallen_links"] += fallen(file["first_links"], now["links"])
    log, raw = _log_since(machine, file["since"], earlier_boot)
    entries = merge_entries([by_key(watched["kernel_log"]["entries"]), by_key(log["entries"])], same_period=True)
    watched["kernel_log"] = {**log, "entries": list(entries.values())}
    result.update({"watch": watched, "raw": result["raw"] + file["raw"] + [it for it in raw if it not in file["raw"]]})
    with contextlib.suppress(OSError):
        store.write(f"{folder}/result.json", result)
        cper.mark_as_stored()
    return result


def after_the_job(store: JobStore, job_id: str, folder: str, result: StepResult, cut_off: bool) -> StepResult:
    """Adds what was logged until the job was collected, except in this boot: the reading at collection shows that.

    `cut_off` is for a reboot that came before the next step could begin.
    """
    machine, kept = store.machine, f"{folder}/{AFTERWARDS_FILE}"
    if store.is_collected(job_id):  # What came later is not this job's, and may have been repaired since.
        as_collected: StepResult | None = store.read(kept)
        return as_collected or result
    earlier_boot = _earlier_boot(machine, result)
    if not earlier_boot or "watch" not in result or not (file := _watch_file(store, folder)):
        return result
    log, raw = _log_since(machine, file["until"], earlier_boot)
    # A lost step has read on past the mark.
    known = {key: entry["count"] for key, entry in by_key(result["watch"]["kernel_log"]["entries"]).items()}
    log["entries"] = [entry for key, entry in by_key(log["entries"]).items() if entry["count"] != known.get(key)]
    raw = [entry for entry in raw if entry["text"] and entry not in result["raw"]]
    watched: WatchResult = {**result["watch"], "log_after_job": log}
    if entries := list(read_boots_since(machine, earlier_boot)):
        watched["later_boots"] = {"entries": entries, "node": read_serials(machine)}
    result = {**result, "watch": watched, "raw": result["raw"] + raw, "rebooted": result["rebooted"] or cut_off}
    with contextlib.suppress(OSError):
        store.write(kept, result)
    return result
