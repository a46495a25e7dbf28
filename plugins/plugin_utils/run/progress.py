"""How far the nodes have come, and how long to wait before looking again."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Mapping

from ...module_utils.base.machine import Facts
from ..model.text import host_list

FIRST_PAUSE_S = 2


def position_of(job: Facts) -> Facts:
    """In seconds by the node's own clock, which need not agree with ours."""
    steps = job["steps"]
    running = next((step for step in steps if step["state"] == "running"), None)
    called_off = [key for step in steps for key in step.get("called_off", [])]
    pending = [step for step in steps if step["state"] == "pending" and step["key"] not in called_off]
    remaining_s = sum(step["expected_s"] + step["rest_s"] for step in pending)
    if running:
        remaining_s += max(running["expected_s"] - (job["now"] - running["started_at"]), 0) + running["rest_s"]
    doing = running["key"] if running else "starting" if len(pending) == len(steps) else "resting"
    if job["state"] != "running":
        doing, remaining_s = job["state"] + (f" ({job['reason']})" if job["reason"] else ""), 0
    return {
        "doing": doing,
        "warnings": [f"{step['key']}: {problem}" for step in steps for problem in step.get("problems", [])],
        "running": job["state"] == "running",
        "elapsed_s": job["now"] - job["created_at"],
        "ends_at": time.time() + remaining_s,
    }


def span(seconds: float) -> str:
    minutes = int(seconds) // 60
    return (
        f"{minutes // 60} h {minutes % 60:02d} min"
        if minutes >= 60
        else f"{minutes} min"
        if minutes
        else f"{seconds:.0f} s"
    )


def activities(states: Mapping[str, Facts]) -> dict[str, list[str]]:
    hosts = defaultdict(list)
    for host, state in states.items():
        if "silent_since" in state:
            hosts["not answering"].append(host)
        else:
            hosts[state["position"]["doing"] if "position" in state else "no tests"].append(host)
        for warning in state.get("position", {}).get("warnings", []):
            hosts[f"warning from the {warning}"].append(host)
        for program in state.get("missing_programs", []):
            hosts[f"warning: a later stage needs {program}, which is not installed"].append(host)
    return dict(sorted(hosts.items()))


def describe(states: Mapping[str, Facts]) -> str:
    lines = [f"  {len(hosts):4d}  {doing}: {host_list(hosts)}" for doing, hosts in activities(states).items()]
    running = [state["position"] for state in states.values() if state.get("position", {}).get("running")]
    if not running:
        return "\n".join(["No test is running.", *lines])
    elapsed_s, ends_at = (max(position[key] for position in running) for key in ("elapsed_s", "ends_at"))
    end = time.strftime("%a %H:%M %Z", time.localtime(ends_at))
    outlook = f"expected to end {end}, in {span(ends_at - time.time())}" if ends_at > time.time() else "due to end now"
    return "\n".join([f"Testing for {span(elapsed_s)}; {outlook}.", *lines])


def pause_seconds(waited_s: float, poll_s: float) -> float:
    """Short at first, so that a quick run or an early failure is seen at once."""
    return min(max(waited_s / 4, FIRST_PAUSE_S), poll_s)
