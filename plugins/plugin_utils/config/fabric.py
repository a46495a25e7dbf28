"""What `acceptance_rccl_config` adds to the `acceptance_fabric_*` variables and to a profile."""

from __future__ import annotations

import copy
import posixpath
import re
from collections.abc import Mapping
from pathlib import Path

from ...module_utils.base.machine import Facts
from ...module_utils.base.network_facts import parse_traffic_class
from ...module_utils.tools.fabric.params import FabricParams
from ...module_utils.tools.rccl.request import RunParams
from ..model import values
from ..model.checks import STAGES
from .cvs.rccl_config import RcclConfig
from .profile import Profile

CLASS = "NCCL_IB_TC"


def fill_in_options(options: Facts, config: RcclConfig) -> None:
    """What the inventory sets wins over the file."""
    for name, value in config.fabric.items():
        if name == "env":
            options["fabric_env"] = {**values.mapping(value), **(options["fabric_env"] or {})}
        elif options.get(f"fabric_{name}", "") is None:
            options[f"fabric_{name}"] = value
    options["pair_results_file"] = config.pair_results_file
    if folder := config.limits.get("tests_folder"):
        options["tool_folders"] = [*options["tool_folders"], posixpath.normpath(folder)]


def _traffic_class(env: Mapping[str, object], scripted: object, default_env: Mapping[str, object]) -> Facts:
    given = env.get(CLASS, "" if scripted else default_env.get(CLASS, ""))
    return {"traffic_class": parse_traffic_class(str(given)), "class_may_be_scripted": bool(scripted)}


def traffic_classes(params: FabricParams, job_env: Mapping[str, str]) -> list[Facts]:
    """Those that a step gives its ranks, in the form of `declared_for_nics`."""
    launch, classes = params["launch"], []
    own = re.search(r"--tclass[= ](\S+)", " ".join(params.get("extra_args", [])))
    for run in params.get("runs") or [RunParams(env={CLASS: own[1]} if own else {})]:
        scripted = run.get("env_script", launch.get("env_script")) or CLASS in str(launch.get("launcher_args"))
        env = {**job_env, **launch.get("env", {}), **run.get("env", {})}
        if (given := _traffic_class(env, scripted, run.get("default_env", {}))) not in classes:
            classes.append(given)
    return classes


def declared_for_nics(options: Facts) -> Facts:
    """What is stored with a reading of the NICs, since it decides which of their settings are in use."""
    given = options["fabric_traffic_class"]
    env = (options["fabric_env"] or {}) if given is None else {CLASS: given}
    scripted = options["fabric_env_script"] or CLASS in str(options["fabric_launcher_args"])
    return {
        "devices": options["fabric_devices"],
        "gid_index": options["fabric_gid_index"],
        **_traffic_class(env, scripted, {}),
    }


class _ProfileEdit:
    """A copy of a profile's data, with each change of a limit listed among its overrides."""

    def __init__(self, profile: Profile, origin: str) -> None:
        self.data, self.origin = copy.deepcopy(profile.data), origin
        self.checks, self.source = self.data["checks"], f"the CVS configuration {origin}"

    def change(self, check_id: str, **limits: object) -> None:
        current = self.checks.setdefault(check_id, {})
        for name, value in limits.items():
            if name in ("enabled", "min_busbw_gbps", "vendor_id", "extra_runs") and current.get(name) != value:
                shown = "the file's runs" if name == "extra_runs" else value
                self.data["overrides"].append(
                    {"check": check_id, "limit": name, "was": current.get(name), "value": shown, "origin": self.origin}
                )
        current.update(limits)

    def add_node_runs(self, config: RcclConfig) -> None:
        for check_id in (f"rccl.{name}" for name in config.collectives):
            if self.checks.get(check_id, {"enabled": False}).get("enabled", True):
                self.change(check_id, extra_runs={**self.checks[check_id].get("extra_runs", {}), "cvs": config.limits})
            else:
                self.change(check_id, **config.limits, enabled=True, source=self.source)

    def add_fabric_runs(self, config: RcclConfig) -> None:
        shape = {"collectives": config.collectives, "nodes_per_run": config.nodes}
        self.change("fabric.rccl_config", **config.limits, **shape, enabled=True, source=self.source)
        if config.pair_minimum_gbps > (self.checks["fabric.rccl_pairs"].get("min_busbw_gbps") or 0):
            self.change("fabric.rccl_pairs", min_busbw_gbps=config.pair_minimum_gbps)
        if config.nic_vendor:
            self.change("nic.ports", vendor_id=config.nic_vendor)
        self.data["stages"] = [stage for stage in STAGES if stage in (*(self.data["stages"] or []), "fabric")]


def with_config(profile: Profile, config: RcclConfig, path: str) -> Profile:
    """The file's runs are added to the profile's. It can raise a limit of the profile, and never lower one."""
    edit = _ProfileEdit(profile, Path(path).name)
    libraries = {name: config.limits[name] for name in ("path", "library_path") if name in config.limits}
    if "rccl.all_reduce" in edit.checks:
        edit.checks["rccl.all_reduce"] = libraries | edit.checks["rccl.all_reduce"]
    if config.nodes == 1:
        edit.add_node_runs(config)
    elif "fabric.rccl_pairs" in edit.checks:
        edit.add_fabric_runs(config)
    else:
        raise values.BadInput(f"the profile {profile.name} has no fabric tests, which {edit.origin} needs")
    edit.data["notes"] = [*edit.data["notes"], *(f"{edit.origin}: {note}" for note in config.notes)]
    return Profile(edit.data)
