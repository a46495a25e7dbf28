"""The wiring that every stand-alone tool module shares: one step, run as a detached job."""

from __future__ import annotations

import math
from typing import Any

from ..base.job_store import JobState
from ..base.machine import Facts, Machine, Unreadable
from ..base.options import SYSROOT_OPTIONS
from .control import Jobs

JOB_OPTIONS: Facts = {
    **SYSROOT_OPTIONS,
    "wait": {"type": "bool", "default": True},
    "env": {"type": "dict", "default": {}},
}


def run_as_job(module: Any, kind: str, params: Facts, timeout_s: float, files: Facts | None = None) -> None:
    """Run the step and end the module. It fails unless the tool's own outcome is `passed`.

    If this very step is already running on the node, it attaches to it instead.
    """
    if timeout_s <= 0:
        module.fail_json(msg="the time limit must be above 0")
    if module.check_mode:
        module.exit_json(changed=False, skipped=True, msg="No load is started in check mode.")
    step = {"key": kind, "kind": kind, "params": params, "timeout_s": timeout_s, "files": files or {}}
    env = {str(name): str(value) for name, value in module.params["env"].items()}
    try:
        jobs = Jobs(Machine(module.params["sysroot"], module.params["tool_folders"]))
        same = [
            job["id"]
            for job in jobs.outstanding()
            if not job["owner"]
            and (plan := jobs.plan(job["id"]))["env"] == env
            and [(planned["kind"], planned["params"]) for planned in plan["steps"]] == [(kind, params)]
        ]
        job_id = same[0] if same else jobs.start([step], env)
        jobs.wait(job_id, math.inf if module.params["wait"] else 0)
        job = jobs.status(job_id)
    except (Unreadable, OSError) as problem:
        module.fail_json(msg=str(problem))
    about = {"changed": not same, "job_id": job_id, "job_folder": job["folder"], "simulated": jobs.machine.simulated}
    if job["state"] == JobState.RUNNING.value:
        module.exit_json(finished=False, **about)
    result = job["steps"][0].get("result") or {"outcome": "unknown", "problems": [job["reason"]]}
    if result["outcome"] != "passed":
        module.fail_json(**{**result, **about, "finished": True, "msg": "; ".join(result["problems"])})
    module.exit_json(**{**result, **about, "finished": True})
