"""Runs one module of the ROCm Validation Suite. Every action of its configuration must give a result for every GPU."""

from __future__ import annotations

import posixpath
from collections.abc import Sequence

from ...base.machine import Completed, Machine, Unreadable
from ..context import StepContext
from ..gpu_results import FaultKind, GpuParams, GpuResults, GpuToolResult
from .modules import READERS, Settings
from .output import Output, parse_config, parse_output

CONFIG_FOLDER = "share/rocm-validation-suite/conf"
# The first that exists is used. GST and IET never fall back on the general files, whose targets any GPU meets.
CONFIGS = {
    "gpup": ["gpup_single.conf"],
    "gst": ["{model}/gst_single.conf"],
    "iet": ["{model}/iet_single.conf", "{model}/iet_stress.conf"],
    "mem": ["{model}/mem.conf", "mem.conf"],
    "pebb": ["{model}/pebb_single.conf", "pebb_single.conf"],
    "peqt": ["peqt_single.conf"],
    "pbqt": ["{model}/pbqt_single.conf", "pbqt_single.conf"],
    "babel": ["{model}/babel.conf", "babel.conf"],
}
TENSILE_LIBRARY = "/opt/rocm/lib/rocblas/library/"


class RvsParams(GpuParams, total=False):
    module: str
    configs: list[str]
    extra_configs: list[str]
    runs: int


class RvsResult(GpuToolResult, total=False):
    configs: list[str]
    actions: list[str | None]
    actions_without_target: list[str | None]
    elapsed_s: int
    version: str | None


def program_of(params: RvsParams) -> str:
    return params.get("path") or "rvs"


def _existing(machine: Machine, program: str, names: Sequence[str], model: str) -> list[str]:
    prefixes = [posixpath.dirname(posixpath.dirname(machine.realpath(program))), "/opt/rocm", "/opt/rocm/core"]
    found = []
    for name in names:
        if model or "{model}" not in name:
            paths = [posixpath.join(prefix, CONFIG_FOLDER, name.replace("{model}", model)) for prefix in prefixes]
            found += [path for path in paths if machine.exists(path)][:1]
    return found


def _choose_configs(machine: Machine, program: str, params: RvsParams) -> list[str]:
    names, model = params.get("configs") or CONFIGS[params["module"]], (params.get("model") or "").upper()
    chosen = _existing(machine, program, names, model)[:1]
    if not chosen:
        wanted = " or ".join(name.replace("{model}", model or "MODEL") for name in names)
        raise Unreadable(f"RVS has no configuration {wanted}" + ("" if model else "; name the GPU's model"))
    return chosen + _existing(machine, program, params.get("extra_configs") or [], model)


def _read_config(context: StepContext, path: str, module: str) -> list[dict[str, str]]:
    text = context.machine.read_text(path)
    context.keep({"source": path, "text": text})
    actions = parse_config(text)
    modules = {action.get("module", "").lower() for action in actions}
    if module not in modules:
        raise Unreadable(f"{path} has no {module} action in YAML's block style")
    if others := sorted(modules - set(READERS)):
        raise Unreadable(f"{path} uses the module '{others[0]}', whose output cannot be judged")
    return actions


def _read_actions(results: GpuResults, output: Output, planned: Sequence[Settings]) -> None:
    announced = [(action.name, action.module) for action in output.actions]
    if announced != [(action.get("name"), action["module"].lower()) for action in planned]:
        results.doubt(f"RVS did not run the {len(planned)} actions of its configuration; it began {len(announced)}")
    unclaimed = list(planned)
    for action in output.actions:
        settings = next((entry for entry in unclaimed if entry.get("name") == action.name), {})
        if settings:
            unclaimed.remove(settings)
        if action.module in READERS:
            READERS[action.module](results, action, settings)


def assess(results: GpuResults, completed: Completed, planned: Sequence[Settings]) -> Output:
    results.ran(completed)
    output = parse_output(completed.stdout)
    _read_actions(results, output, planned)
    for error in (error for error in output.errors if "Validation failed" in error):
        results.fault(FaultKind.WRONG_DATA, error)
    complaints = [*output.errors[:3], *(f"{name} failed" for name, verdict in output.summary if verdict == "FAIL")]
    for complaint in [] if results.faults else complaints:
        # With an exit status other than 0 it is the set-up that failed, not the GPU.
        if completed.problem:
            results.doubt(complaint[:300])
        else:
            results.fault(FaultKind.REPORTED, complaint)
    return output


def _run_config(
    context: StepContext, results: GpuResults, program: str, path: str, planned: Sequence[Settings]
) -> Output:
    verbosity = ["-d", "3"] if any(action["module"].lower() == "mem" for action in planned) else []
    env = {"ROCBLAS_TENSILE_LIBPATH": TENSILE_LIBRARY} if path.endswith("/gst_ext.conf") else {}
    return assess(results, context.execute([program, "-c", context.machine.locate(path), *verbosity], env), planned)


def _has_no_target(action: Settings) -> bool:
    return action["module"].lower() == "gst" and not action.get("target_stress", "").strip("0.")


def run_rvs(context: StepContext, params: RvsParams) -> RvsResult:
    machine, results = context.machine, GpuResults.of_node(context, params["gpus"])
    program = machine.which(program_of(params))
    if not program:
        raise Unreadable(f"{program_of(params)} is not installed")
    paths = _choose_configs(machine, program, params)
    configs = {path: _read_config(context, path, params["module"]) for path in paths}
    elapsed_s, version = 0, None
    runs = list(configs.items()) * params["runs"]
    for done, (path, planned) in enumerate(runs, 1):
        output = _run_config(context, results, program, path, planned)
        elapsed_s, version = elapsed_s + output.elapsed_s, output.about.get("RVS version")
        if not results.clean and done < len(runs):
            results.doubt(f"only {done} of {len(runs)} runs were made")
            break
    actions = [action for planned in configs.values() for action in planned]
    return {
        **results.result(),
        "configs": paths,
        "actions": [action.get("name") for action in actions],
        "actions_without_target": [action.get("name") for action in actions if _has_no_target(action)],
        "elapsed_s": elapsed_s,
        "version": version,
    }
