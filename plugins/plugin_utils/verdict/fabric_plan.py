"""Turns the nodes that are ready into the steps of the head node's job, and its results into each node's evidence."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import TypedDict, cast

from ...module_utils.tools.fabric.measurements import Measurement, node_at_fault
from ...module_utils.tools.fabric.params import FabricNode, FabricParams, FabricRequest, Method, Soak
from ...module_utils.tools.fabric.step import FabricResult
from ...module_utils.tools.rccl.request import LaunchParams
from ..checks.attested import EVIDENCE as ATTESTATION
from ..checks.fabric.check import TESTS, Share, is_fabric_test
from ..checks.fabric.mesh import MESH
from ..checks.rccl import runs
from ..checks.training import recipe
from ..checks.training.recipe import MULTI_NODE, STARTING_S, params_of
from ..config.settings import NodeSettings
from ..model.checks import WAIVED, Rule
from .results import Result

LAUNCH_SETTINGS = ("launcher", "launcher_args", "user", "mpi_folder", "mpi_interface", "mpi_pml")
RANK_SETTINGS = ("env", "env_script", "path", "library_path")
LAUNCH, SOAK_TRIAL = "fabric.launch", "fabric.trial"
IN_EVERY_JOB = (LAUNCH, MESH)  # They take seconds, and keep a node that is cut off from spoiling the others' tests.
STEP_TIMEOUT_S = 30 * 86400  # Each measurement has a limit of its own.

Members = Mapping[str, tuple[NodeSettings, FabricNode]]


class FabricStep(TypedDict, total=False):
    key: str
    kind: str
    check: str
    request: FabricRequest
    params: FabricParams
    order: float
    expected_s: float
    timeout_s: float
    stop_on_failure: bool
    files: dict[str, str]
    # The head node adds these.
    id: str
    result: FabricResult


def is_measured(result: Result) -> bool:
    """Whether it is of a fabric test, and not of an attestation in the place of one."""
    return result.id in TESTS and not (result.evidence and result.evidence.kind == ATTESTATION.format(id=result.id))


def alike(rule: Rule) -> str:
    """Nodes are tested together only if the same test and limits apply to them."""
    return json.dumps([rule.id, rule.gpu["device_id"], rule.limits], sort_keys=True)


def _mesh_group(settings: NodeSettings) -> str:
    """Groups may be on separate fabrics, unless some test runs across them."""
    requests = (TESTS[rule.id].request(rule) for rule in enabled_tests(settings))
    spans = any(it["test"] == Method.RCCL_SETS and not it["by_group"] for it in requests)
    return "" if spans else settings["group"] or ""


def together(rule: Rule, settings: NodeSettings) -> str | None:
    """Names the nodes that one run must cover. None for a test of pairs or of sets of a fixed size."""
    if rule.id == MESH:
        return alike(rule) + _mesh_group(settings)
    if rule.id == MULTI_NODE:  # Only an override, which the sign-off lists, may divide the cluster.
        return alike(replace(rule, limits={**rule.limits, recipe.LAUNCH: None}))
    request = TESTS[rule.id].request(rule)
    if request["test"] != Method.RCCL_SETS or request["nodes_per_run"]:
        return None
    return alike(rule) + (str(settings["group"]) if request["by_group"] else "")


def _params(rule: Rule, request: FabricRequest, launch: LaunchParams) -> FabricParams:
    params: FabricParams = {**request, **FabricParams(launch=launch, check=rule.id)}
    if rule.id == MULTI_NODE:
        return {**params, "training": params_of(rule)}
    if "runs" not in request:
        for name in ("min_gbit_s", "require_memlock", "timeout_s"):
            if name in rule.limits:
                params[name] = rule[name]
        return params
    names = {run["collective"] for run in request["runs"]}
    tables = [rule["thresholds"]] if rule["thresholds"] and rule["enforce_thresholds"] else []
    if rule["min_busbw_gbps"]:
        tables.append({"any": {name: {str(rule["at_bytes"]): rule["min_busbw_gbps"]} for name in names}})
    run_s = runs.timeout_s({**rule.limits, "duration_s": request["runs"][0]["duration_s"]})
    return {**params, "minimums": tables, "run_s": run_s}


def _launch_params(head: NodeSettings, ssh_config: str | None) -> LaunchParams:
    given = {name: head[f"fabric_{name}"] for name in (*LAUNCH_SETTINGS, *RANK_SETTINGS)}
    if head["fabric_traffic_class"] is not None:  # perftest reads it from there too.
        given["env"] = {**(given["env"] or {}), "NCCL_IB_TC": str(head["fabric_traffic_class"])}
    return cast(LaunchParams, {name: value for name, value in {**given, "ssh_config": ssh_config}.items() if value})


def _step(rules: Mapping[str, Rule], members: Members, launch: LaunchParams) -> FabricStep | None:
    """For nodes whose rules are alike. None if no node needs it, or if they are too few."""
    rule = next(iter(rules.values()))
    request, wanted = TESTS[rule.id].request(rule), set(rules) if rule.id in IN_EVERY_JOB else _wanted(rules, members)
    params, expected_s = _params(rule, request, launch), rule.limits.get("duration_s")
    fewest = 1 if request["test"] == Method.LAUNCH or request.get("loopback") else 2
    if training := params.get("training"):
        fewest, expected_s = training["criteria"]["min_nodes"], training["duration_s"] + STARTING_S
    if not wanted or len(rules) < fewest:
        return None
    nodes = {host: {**members[host][1], "results": {}, "wanted": host in wanted} for host in rules}
    for host in rules if rule.id == MESH else ():
        nodes[host]["group"] = _mesh_group(members[host][0])
    return {
        "key": rule.id,
        "kind": "fabric",
        "check": rule.id,
        "request": request,
        "params": params,
        "order": rule.order,
        "expected_s": expected_s or 60 * (len(request.get("runs", [])) or 3),
        "timeout_s": STEP_TIMEOUT_S,
        "stop_on_failure": False,
        "files": {"nodes.json": json.dumps(nodes)},
    }


def enabled_tests(settings: NodeSettings) -> list[Rule]:
    return [rule for rule in settings.profile.rules.values() if is_fabric_test(rule) and rule.enabled]


def steps_for(head: NodeSettings, members: Members, ssh_config: str | None = None) -> list[FabricStep]:
    sharing: dict[str, dict[str, Rule]] = defaultdict(dict)
    for host, (settings, _node) in members.items():
        for rule in enabled_tests(settings):
            sharing[alike(rule)][host] = rule
    launch = _launch_params(head, ssh_config)
    steps = {key: step for key, rules in sharing.items() if (step := _step(rules, members, launch))}
    owed = any(_wanted(sharing[key], members) for key in steps)
    return _with_trials(sorted(steps.values(), key=lambda step: step["order"])) if owed else []


def _with_trials(steps: list[FabricStep]) -> list[FabricStep]:
    """So that output that is not understood shows in minutes, RCCL is tried at the launch, and each soak beforehand."""
    shared: FabricParams = {}
    if first := next((step for step in steps if "runs" in step["request"]), None):
        shared = {"first_run": first["request"]["runs"][0], "first_check": first["check"]}
    for step in steps:
        step["params"].update(shared)
    if not (soaks := [step for step in steps if _is_soak(step["request"])]):
        return steps
    tried: list[Soak] = [{**step["request"], "check": step["check"]} for step in soaks]
    params = FabricParams(
        test=Method.SOAK_TRIAL.value, check=SOAK_TRIAL, launch=soaks[0]["params"]["launch"], soaks=tried
    )
    trial: FabricStep = {**soaks[0], "key": SOAK_TRIAL, "check": SOAK_TRIAL, "params": {**params, **shared}}
    position = steps.index(soaks[0])
    return [*steps[:position], {**trial, "expected_s": 120, "stop_on_failure": True}, *steps[position:]]


def _is_soak(request: FabricRequest) -> bool:
    return bool(request.get("seconds") or any(run["duration_s"] for run in request.get("runs", [])))


def _wanted(rules: Mapping[str, Rule], members: Members) -> set[str]:
    """Those with no good result, and those whose results come from runs that did not cover them all."""
    check_id = next(iter(rules.values())).id
    good = {host: step for host in rules if (step := members[host][1]["results"].get(check_id))}
    steps_of: dict[str | None, set[str]] = defaultdict(set)
    keys = {host: together(rules[host], members[host][0]) for host in good if good[host] != WAIVED}
    for host, key in keys.items():
        steps_of[key].add(good[host])
    return {host for host in rules if host not in good or (keys.get(host) and len(steps_of[keys[host]]) > 1)}


def stranded_trials(steps: list[FabricStep], results: list[FabricResult]) -> list[tuple[FabricStep, list[Measurement]]]:
    """Failed trials that the ended job never gave to their test, with the step of that test."""
    left: list[Measurement] = next((result["handed_on"] for result in reversed(results) if "handed_on" in result), [])
    by_check = {step["check"]: step for step in reversed(steps)}
    checks = dict.fromkeys(trial["check"] for trial in left)
    return [(by_check[check], [trial for trial in left if trial["check"] == check]) for check in checks]


def _shortened(measurement: Measurement) -> Measurement:
    """Only the head node's record keeps what grows with the number of nodes."""
    members = measurement["members"]
    short: Measurement = {**measurement, "at_fault": node_at_fault(measurement), "size": len(members)}
    short["members"] = members if len(members) <= 2 else []
    short.pop("command", None)
    short.pop("environment", None)
    short.pop("host_environments", None)
    return short


def shares_of(step: FabricStep, measurements: list[Measurement]) -> dict[str, Share]:
    """Each node's evidence from one step: its own measurements, and its partners' pairs, which clear or blame it."""
    by_host: dict[str, dict[str, Measurement]] = defaultdict(dict)
    for measurement in measurements:
        short = _shortened(measurement)
        for host in measurement["members"]:
            by_host[host][measurement["folder"]] = short
    shares = {}
    for host, own in by_host.items():
        partners = {name for it in own.values() if "round" in it for name in it["members"]}
        theirs = {key: it for name in sorted(partners) for key, it in by_host[name].items() if "round" in it}
        shares[host] = Share(host=host, step_id=step["id"], request=step["request"], trials=[*(own | theirs).values()])
    return shares
