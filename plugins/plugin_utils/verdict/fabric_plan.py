"""Turns the nodes that are ready into the steps of the head node's job, and its results into each node's evidence."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Mapping

from ...module_utils.base.machine import Facts
from ..checks.fabric.check import TESTS
from ..checks.fabric.findings import node_at_fault
from ..checks.rccl import runs
from ..config.settings import NodeSettings
from ..model.checks import WAIVED, Rule

LAUNCH_SETTINGS = ("launcher", "launcher_args", "user", "mpi_folder", "mpi_interface", "mpi_pml")
RANK_SETTINGS = ("env", "env_script", "path", "library_path")
# Only the head node's record keeps these, since they grow with the number of nodes.
BULKY = ("command", "environment", "host_environments")
REHEARSAL = "fabric.trial"
STEP_TIMEOUT_S = 30 * 86400  # Each trial has a limit of its own.


def alike(rule: Rule) -> str:
    """Nodes are tested together only if the same test and limits apply to them."""
    return json.dumps([rule.id, rule.gpu["device_id"], rule.limits], sort_keys=True)


def together(rule: Rule, group: str | None) -> str | None:
    """Names the nodes that one run must cover. None for a test of pairs or of sets of a fixed size."""
    request = TESTS[rule.id].request(rule)
    if request["test"] != "rccl_sets" or request["nodes_per_run"]:
        return None
    return alike(rule) + (str(group) if request["by_group"] else "")


def _steering(rule: Rule, request: Facts) -> Facts:
    if "runs" not in request:
        return {name: rule[name] for name in ("min_gbit_s", "require_memlock", "timeout_s") if name in rule.limits}
    names = {run["collective"] for run in request["runs"]}
    tables = [rule["thresholds"]] if rule["thresholds"] and rule["enforce_thresholds"] else []
    if rule["min_busbw_gbps"]:
        tables.append({"any": {name: {str(rule["at_bytes"]): rule["min_busbw_gbps"]} for name in names}})
    share = {**rule.limits, "duration_s": request["runs"][0]["duration_s"]}
    return {"minimums": tables, "run_s": runs.timeout_s(share)}


def steps_for(
    head: NodeSettings, members: Mapping[str, tuple[NodeSettings, Facts]], ssh_config: str | None = None
) -> list[Facts]:
    """`members` holds each node's settings, and its entry for nodes.json with the `results` that it already has."""
    given = {name: head[f"fabric_{name}"] for name in (*LAUNCH_SETTINGS, *RANK_SETTINGS)}
    if head["fabric_traffic_class"] is not None:  # perftest reads it from there too.
        given["env"] = {**(given["env"] or {}), "NCCL_IB_TC": str(head["fabric_traffic_class"])}
    launch = {name: value for name, value in {**given, "ssh_config": ssh_config}.items() if value}
    sharing: dict[str, dict[str, Rule]] = defaultdict(dict)
    for host, (settings, _node) in members.items():
        for rule in settings.profile.rules.values():
            if rule.id in TESTS and rule.enabled:
                sharing[alike(rule)][host] = rule
    steps = []
    for rules in sharing.values():
        rule = next(iter(rules.values()))
        request, wanted = TESTS[rule.id].request(rule), _wanted(rules, members)
        nodes = {host: {**members[host][1], "results": None, "wanted": host in wanted} for host in rules}
        if wanted and len(nodes) >= (1 if request["test"] == "launch" or request.get("loopback") else 2):
            expected_s = rule.limits.get("duration_s") or 60 * len(request.get("runs", "one"))
            step = {"key": rule.id, "kind": "fabric", "check": rule.id, "request": request, "order": rule.order}
            step.update(expected_s=expected_s, timeout_s=STEP_TIMEOUT_S, stop_on_failure=False)
            step["params"] = {**request, **_steering(rule, request), "launch": launch, "check": rule.id}
            steps.append({**step, "files": {"nodes.json": json.dumps(nodes)}})
    fresh = any(step["check"] != "fabric.launch" for step in steps)
    unproven = any(not node["results"].get("fabric.launch") for _settings, node in members.values())
    return _with_trials(sorted(steps, key=lambda step: step["order"])) if fresh or unproven else []


def _with_trials(steps: list[Facts]) -> list[Facts]:
    """So that output that is not understood shows in minutes, RCCL is tried at the launch, and each soak beforehand."""
    if first := next((step for step in steps if "runs" in step["request"]), None):
        for step in steps:
            step["params"].update(first_run=first["request"]["runs"][0], first_check=first["check"])
    if not (soaks := [step for step in steps if _is_soak(step["request"])]):
        return steps
    params = {name: soaks[0]["params"].get(name) for name in ("launch", "first_run")}
    params.update(
        test="rehearsal", check=REHEARSAL, soaks=[{**step["request"], "check": step["check"]} for step in soaks]
    )
    trial = {**soaks[0], "key": REHEARSAL, "check": REHEARSAL, "params": params, "expected_s": 120}
    position = steps.index(soaks[0])
    return [*steps[:position], {**trial, "stop_on_failure": True}, *steps[position:]]


def _is_soak(request: Facts) -> bool:
    return bool(request.get("seconds") or any(run["duration_s"] for run in request.get("runs", [])))


def _wanted(rules: Mapping[str, Rule], members: Mapping[str, tuple[NodeSettings, Facts]]) -> set[str]:
    """Those with no good result, and those whose results come from runs that did not cover them all."""
    check_id = next(iter(rules.values())).id
    if check_id == "fabric.launch":
        return set(rules)
    good = {host: step for host in rules if (step := members[host][1]["results"].get(check_id))}
    steps_of: dict[str | None, set[str]] = defaultdict(set)
    keys = {host: together(rules[host], members[host][0]["group"]) for host in good if good[host] != WAIVED}
    for host, key in keys.items():
        steps_of[key].add(good[host])
    return {host for host in rules if host not in good or (keys.get(host) and len(steps_of[keys[host]]) > 1)}


def stranded_trials(job: Facts, results: list[Facts]) -> list[Facts]:
    """Failed trial runs that the ended job never gave to their test, each check's as a step of its own."""
    left: list[Facts] = next((result["handed_on"] for result in reversed(results) if "handed_on" in result), [])
    steps = {step["check"]: step for step in reversed(job["steps"])}
    return [
        {**steps[check], "result": {"trials": [trial for trial in left if trial["check"] == check]}}
        for check in dict.fromkeys(trial["check"] for trial in left)
    ]


def shares_of(step: Facts) -> dict[str, Facts]:
    """Each node's evidence from one step: its own trials, and its partners' pairs, which clear or blame it."""
    own: dict[str, dict[str, Facts]] = defaultdict(dict)
    for trial in step["result"].get("trials", []):
        members = trial["members"]
        brief = {key: value for key, value in trial.items() if key not in BULKY}
        brief["at_fault"] = node_at_fault(trial)
        brief.update(size=len(members), members=members if len(members) <= 2 else [])
        for host in members:
            own[host][trial["folder"]] = brief
    shares = {}
    for host, trials in own.items():
        partners = {name for trial in trials.values() if "round" in trial for name in trial["members"]}
        theirs = {key: trial for name in sorted(partners) for key, trial in own[name].items() if "round" in trial}
        shares[host] = {
            "host": host,
            "step_id": step["id"],
            "request": step["request"],
            "trials": [*(trials | theirs).values()],
        }
    return shares
