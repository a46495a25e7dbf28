"""What the modules of all load tools do: run one step as a detached job, and report its result."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from ..base.facts import Inventory
from ..base.job_store import JobState, PlanStep
from ..base.machine import Machine, Unreadable
from ..base.options import SYSROOT_OPTIONS
from ..collect.gather import read_serials
from ..tools.outcome import Outcome, Result, begin, outcome_of
from ..tools.spec import ModuleStep, Params, Tool
from .control import Jobs, completed_result
from .status import StepResult, as_plain_json
from .watch import blind_spots


def module_arguments(tool: Tool[Params, Result]) -> Mapping[str, object]:
    """For AnsibleModule. The options that are added here are those of the `job` and `sysroot` fragments."""
    options = {
        **tool.options,
        **SYSROOT_OPTIONS,
        "timeout_s": {"type": "float", "default": tool.timeout_s},
        "wait": {"type": "bool", "default": True},
        "env": {"type": "dict", "default": {}},
        "fail_on_hardware_faults": {"type": "bool", "default": True},
        "plan": {"type": "str"},  # The action plugin acts on it, and then does not run the module.
    }
    return {"argument_spec": options, "supports_check_mode": True, **tool.option_rules}


def step_for(tool: Tool[Params, Result], options: Mapping[str, Any]) -> PlanStep:
    """The step that a module's options ask for. Raises ValueError."""
    step = ModuleStep({name: options[name] for name in tool.options}, options["timeout_s"], options["env"])
    if tool.prepare:
        tool.prepare(step)
    if step.timeout_s <= 0:
        raise ValueError("the time limit must be above 0")
    return {
        "key": tool.kind,
        "kind": tool.kind,
        "params": step.params,
        "timeout_s": step.timeout_s,
        "files": step.files,
    }


def job_context(machine: Machine) -> dict[str, Inventory]:
    """The serials, so that a later acceptance can hold a fault of this job against the right parts."""
    return {"node": read_serials(machine)}


def _running_already(jobs: Jobs, step: PlanStep, env: Mapping[str, str]) -> str | None:
    for job in jobs.outstanding():
        plan = jobs.plan(job["id"])
        loads = [(planned["kind"], planned["params"]) for planned in plan["steps"]]
        if not job["owner"] and plan["env"] == env and loads == [(step["kind"], step["params"])]:
            return job["id"]
    return None


def _reasons_to_fail(result: StepResult, fail_on_hardware_faults: bool) -> list[str]:
    faults = result["hardware_faults"] if fail_on_hardware_faults else []
    problems = [] if result["outcome"] == Outcome.PASSED else result["problems"] or ["the tool did not pass"]
    return [*problems, *(f"{fault['subject']}: {fault['text']}" for fault in faults)]


def run_as_job(module: Any, tool: Tool[Params, Result]) -> None:
    """Run the step, or attach to it if this very step is running, and end the module."""
    options = module.params
    env = {str(name): str(value) for name, value in options["env"].items()}
    if options["plan"]:
        module.fail_json(msg="plan needs an action plugin of this module's name")
    try:
        step = step_for(tool, options)
        if module.check_mode:
            module.exit_json(changed=False, skipped=True, msg="No load is started in check mode.")
        jobs = Jobs(Machine(options["sysroot"], options["tool_folders"]))
        attached = _running_already(jobs, step, env)
        job_id = attached or jobs.start([step], env, context=job_context(jobs.machine))
        jobs.wait(job_id, math.inf if options["wait"] else 0)
        job = jobs.status(job_id)
        if job["state"] != JobState.RUNNING:
            jobs.mark_collected(job_id)
    except (ValueError, Unreadable, OSError) as problem:
        module.fail_json(msg=str(problem))
    about = {
        "changed": not attached,
        "job_id": job_id,
        "job_folder": job["folder"],
        "simulated": jobs.machine.simulated,
        "kind": tool.kind,
        "params": step["params"],
    }
    if job["state"] == JobState.RUNNING:
        module.exit_json(finished=False, **about)

    result = job["steps"][0].get("result") or completed_result(step, begin(StepResult, outcome_of([], [job["reason"]])))
    for warning in blind_spots(result["watch"]) if "watch" in result else []:
        module.warn(f"A hardware fault may have been missed: {warning}")
    reply = {**as_plain_json(result), **about, "finished": True}
    if reasons := _reasons_to_fail(result, options["fail_on_hardware_faults"]):
        module.fail_json(**reply, msg="; ".join(reasons))
    module.exit_json(**reply)
