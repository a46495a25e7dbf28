"""How far the nodes have come, in words."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Mapping

from ...module_utils.base.job_store import JobState
from ...module_utils.jobs.status import JobStatus, StepState
from ..model.text import host_list
from .session import HostState, Position


def _step_and_time_left(job: JobStatus) -> tuple[str, float]:
    """By the node's own clock, which need not agree with ours. Below zero once the last step is overdue."""
    if job["state"] != JobState.RUNNING:
        return job["state"] + (f" ({job['reason']})" if job["reason"] else ""), 0
    steps = job["steps"]
    called_off = [key for step in steps for key in step.get("called_off", [])]
    pending = [step for step in steps if step["state"] == StepState.PENDING and step["key"] not in called_off]
    pending_s = sum(step["expected_s"] + step["rest_s"] for step in pending)
    for step in steps:
        if step["state"] == StepState.RUNNING:
            left_s = step["expected_s"] - (job["now"] - (step["started_at"] or job["now"]))
            return step["key"], max(left_s, 0) + step["rest_s"] + pending_s if pending else left_s
    return "starting" if len(pending) == len(steps) else "resting", pending_s


def position_of(job: JobStatus) -> Position:
    doing, left_s = _step_and_time_left(job)
    return {
        "doing": doing,
        "warnings": [f"{step['key']}: {problem}" for step in job["steps"] for problem in step.get("problems", [])],
        "running": job["state"] == JobState.RUNNING,
        "elapsed_s": job["now"] - job["created_at"],
        "ends_at": time.time() + left_s,
        "hottest": job["hottest"],
    }


def _span(seconds: float) -> str:
    hours, minutes = divmod(int(seconds) // 60, 60)
    if hours:
        return f"{hours} h {minutes:02d} min"
    return f"{minutes} min" if minutes else f"{seconds:.0f} s"


def activities(states: Mapping[str, HostState]) -> dict[str, list[str]]:
    """Hosts by what they are doing, and by each warning about them."""
    hosts = defaultdict(list)
    for host, state in states.items():
        position = state.get("position", {})
        hosts["not answering" if "silent_since" in state else position.get("doing", "no tests")].append(host)
        for warning in position.get("warnings", []):
            hosts[f"warning from the {warning}"].append(host)
        for program in state.get("missing_programs", []):
            hosts[f"warning: a later stage needs {program}, which is not installed"].append(host)
    return dict(sorted(hosts.items()))


def _hottest(states: Mapping[str, HostState]) -> str:
    answering = ((host, state.get("position", {})) for host, state in states.items() if "silent_since" not in state)
    gpus = [(gpu["hotspot_c"], host, gpu["gpu"]) for host, it in answering if (gpu := it.get("hottest"))]
    return " The hottest GPU is at {} C: {} {}.".format(*max(gpus)) if gpus else ""


def _outlook(states: Mapping[str, HostState]) -> str:
    running = [state["position"] for state in states.values() if state.get("position", {}).get("running")]
    if not running:
        return "No test is running."
    elapsed_s, ends_at = max(it["elapsed_s"] for it in running), max(it["ends_at"] for it in running)
    end, left_s = time.strftime("%a %H:%M %Z", time.localtime(ends_at)), ends_at - time.time()
    outlook = f"expected to end {end}, in {_span(left_s)}" if left_s > 0 else "due to end now"
    return f"Testing for {_span(elapsed_s)}; {outlook}.{_hottest(states)}"


def describe(states: Mapping[str, HostState], shown: Mapping[str, list[str]] | None = None) -> str:
    """What has been `shown` of a host already is left out."""
    lines = [_outlook(states)]
    for doing, hosts in activities(states).items():
        if new := set(hosts) - set((shown or {}).get(doing, ())):
            lines.append(f"  {len(new):4d}  {doing}: {host_list(new)}")
    return "\n".join(lines)
