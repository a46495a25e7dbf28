"""What `acceptance_rccl_config` adds to the `acceptance_fabric_*` variables and to a profile."""

from __future__ import annotations

import copy
import posixpath
from pathlib import Path

from ...module_utils.base.machine import Facts
from ..model import values
from ..model.checks import STAGES
from .cvs.rccl_config import RcclConfig
from .profile import Profile


def fill_in_options(options: Facts, config: RcclConfig) -> None:
    """What the inventory sets wins over the file."""
    for name, value in config.fabric.items():
        if name == "env":
            options["fabric_env"] = {**value, **(options["fabric_env"] or {})}
        elif options.get(f"fabric_{name}", "") is None:
            options[f"fabric_{name}"] = value
    options["pair_results_file"] = config.pair_results_file
    if folder := config.limits.get("tests_folder"):
        options["tool_folders"] = [*options["tool_folders"], posixpath.normpath(folder)]


def with_config(profile: Profile, config: RcclConfig, path: str) -> Profile:
    """The file's runs are added to the profile's. It can raise a limit of the profile, and never lower one."""
    data, origin = copy.deepcopy(profile.data), Path(path).name
    checks, source = data["checks"], f"the CVS configuration {origin}"

    def change(check_id: str, **limits: object) -> None:
        current = checks.setdefault(check_id, {})
        for name, value in limits.items():
            if name in ("enabled", "min_busbw_gbps", "vendor_id", "extra_runs") and current.get(name) != value:
                shown = "the file's runs" if name == "extra_runs" else value
                entry = {"check": check_id, "limit": name, "was": current.get(name), "value": shown, "origin": origin}
                data["overrides"].append(entry)
        current.update(limits)

    libraries = {name: config.limits[name] for name in ("path", "library_path") if name in config.limits}
    if "rccl.all_reduce" in checks:
        checks["rccl.all_reduce"] = libraries | checks["rccl.all_reduce"]
    if config.nodes == 1:
        for check_id in (f"rccl.{name}" for name in config.collectives):
            if checks.get(check_id, {"enabled": False}).get("enabled", True):
                change(check_id, extra_runs={**checks[check_id].get("extra_runs", {}), "cvs": config.limits})
            else:
                change(check_id, **config.limits, enabled=True, source=source)
    elif "fabric.rccl_pairs" not in checks:
        raise values.BadInput(f"the profile {profile.name} has no fabric tests, which {origin} needs")
    else:
        shape = {"collectives": config.collectives, "nodes_per_run": config.nodes}
        change("fabric.rccl_config", **config.limits, **shape, enabled=True, source=source)
        if config.pair_minimum_gbps > (checks["fabric.rccl_pairs"].get("min_busbw_gbps") or 0):
            change("fabric.rccl_pairs", min_busbw_gbps=config.pair_minimum_gbps)
        if config.nic_vendor:
            change("nic.ports", vendor_id=config.nic_vendor)
        data["stages"] = [stage for stage in STAGES if stage in (*data["stages"], "fabric")]
    data["notes"] = [*data["notes"], *(f"{origin}: {note}" for note in config.notes)]
    return Profile(data)
