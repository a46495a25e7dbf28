"""The setup that a finding was seen under, and the one that a re-test would have."""

from __future__ import annotations

import contextlib
import json
import math
import re
from collections.abc import Mapping
from typing import cast

from ...module_utils.collect.nics import NicFacts
from ..checks.catalog import check_of
from ..checks.evidence import NoEvidence
from ..checks.fabric.check import TESTS
from ..checks.fabric.rails import nic_identity, rails_of
from ..checks.nic import NICS
from ..config.rccl_env import fallback_variables
from ..config.settings import NodeSettings
from ..model.checks import Rule, Step
from ..records.kinds import INVENTORY, STEP
from ..records.run import Evidence
from .entries import Entry, Kind
from .identity import SCRIPT, Identity
from .node_record import NodeRecord
from .same_load import is_result_of, load_of, step_key
from .training import by_image_id

Setup = Mapping[str, str]
DEVICE_ARGUMENTS = r"(?<!\S)(?:pci|\w*iommu|amdgpu|numa_balancing)\S*"
SPEED_ARGUMENTS = (
    rf"{DEVICE_ARGUMENTS}|(?<!\S)(?:processor|\w*idle|cpufreq|\w+_pstate|\w*hugepage|mitigations|spec|nosmt|isolcpus"
    r"|nohz|numa|mem=|maxcpus|init_on_|mlx5|bnxt|ionic)\S*"
)
FOR_PROGRAMS = ("environment", "login environment", "os_settings", SCRIPT)
DISCOVERED = ("traffic_class", "gid_index", "devices")
FABRIC_SETTINGS = ("env", "env_script", "path", "library_path", "mpi_folder", *DISCOVERED)
NIC = "NIC "


def _in_effect(arguments: list[str]) -> str:
    """In one spelling: the last value of each, in any order, and none that only makes the kernel log more."""
    last = {
        it.partition("=")[0].replace("-", "_"): it.partition("=")[2] for it in arguments if not it.startswith("pci=")
    }
    pci = {word for it in arguments if it.startswith("pci=") for word in it[4:].split(",")}
    named = {f"{name}={value}" for name, value in last.items() if not re.search("debug|dyndbg|log", name)}
    return " ".join(sorted(named | pci))


def _of_node(entry: Entry, identity: Identity) -> dict[str, str]:
    """As much of the setup as can bear on the finding."""
    setup = {**identity["software"], **identity["setup"]}
    pattern = entry.finding.explained_by or (SPEED_ARGUMENTS if entry.kind == Kind.SHORTFALL else DEVICE_ARGUMENTS)
    arguments = {key: _in_effect(re.findall(pattern, text)) for key, text in setup.items() if key == "kernel arguments"}
    if entry.finding.explained_by:
        return arguments
    if entry.sightings[0].kind == INVENTORY and entry.kind != Kind.SHORTFALL:
        setup = {key: value for key, value in setup.items() if not key.startswith(FOR_PROGRAMS)}
    return setup | arguments


def _fabric_options(settings: NodeSettings | None) -> dict[str, str]:
    return (
        {name: json.dumps(settings[f"fabric_{name}"], sort_keys=True) for name in FABRIC_SETTINGS} if settings else {}
    )


def _rails_in_effect(record: NodeRecord, settings: NodeSettings | None, before: float) -> dict[str, str]:
    """In place of the variables that may only spell out what had been discovered."""
    reading = next((it for it in reversed(record.history.of_kind(NICS)) if it.stamp <= before), None)
    with contextlib.suppress(NoEvidence, LookupError):
        if reading and settings:
            facts = cast(NicFacts, reading.data)
            rails, given = rails_of(facts, settings.profile.rules["nic.ports"]), settings["fabric_traffic_class"]
            traffic_class = fallback_variables(facts, rails).get("NCCL_IB_TC") if given is None else given
            return {"rails": str([(it["device"], it["gid_index"]) for it in rails]), "class": str(traffic_class)}
    return {}


def _of_fabric(request: object, nics: Mapping[str, str], settings: NodeSettings | None) -> dict[str, str]:
    firmware = {f"{NIC}{nic.split()[0]}": nic for nic in nics.values()}  # By GUID, as a move changes nothing.
    options = {name: value for name, value in _fabric_options(settings).items() if name not in DISCOVERED}
    return {"load": json.dumps(request, sort_keys=True), **firmware, **options}


def fabric_variables_changed(record: NodeRecord, test: Evidence) -> list[str]:
    """Since the test began. A run without the fabric stage need not give them."""
    latest = next((it for it in reversed(record.earlier_settings.values()) if "fabric" in it["stages"]), None)
    if (earlier := record.settings_behind(test)) is latest:
        return []
    then, now = _fabric_options(earlier), _fabric_options(latest)
    return [f"acceptance_fabric_{name} has changed" for name, value in then.items() if now.get(name, value) != value]


def _of_load(kind: str, params: Mapping[str, object]) -> dict[str, str]:
    return {"load": json.dumps(load_of(kind, params), sort_keys=True)}


def setup_at(entry: Entry, record: NodeRecord, piece: Evidence) -> Setup:
    setup = _of_node(entry, record.history.identity_at(piece))
    if piece.kind == STEP and "trial_for" not in piece.data:
        return setup | by_image_id(_of_load(piece.step["kind"], piece.step["params"]), [piece])
    if entry.rule.id in TESTS:
        settings = record.settings_behind(piece)
        rails = _rails_in_effect(record, settings, record.history.began_at(piece))
        return setup | rails | by_image_id(_of_fabric(piece.data["request"], piece.data["nics"], settings), [piece])
    return setup


def setup_now(entry: Entry, record: NodeRecord, rule: Rule) -> Setup:
    setup = _of_node(entry, record.history.identity)
    if steps := steps_that_retest(entry, rule):
        step = next((step for step in steps if is_result_of(entry.sightings[-1].step, rule, step)), steps[0])
        return setup | by_image_id(_of_load(step.kind, step.params), record.pieces(rule))
    if rule.id in TESTS and (readings := record.history.of_kind(NICS)):
        nics = nic_identity(cast(NicFacts, readings[-1].data))
        rails = _rails_in_effect(record, record.settings, math.inf)
        of_fabric = _of_fabric(TESTS[rule.id].request(rule), nics, record.settings)
        return setup | rails | by_image_id(of_fabric, record.pieces(rule))
    return setup


def steps_that_retest(entry: Entry, rule: Rule) -> list[Step]:
    """The step that failed. If the check no longer has it, any of its steps will do."""
    plan = check_of(rule).steps
    steps = plan(rule) if plan else []
    return [step for step in steps if step_key(rule, step) == entry.sightings[0].step["key"]] or steps
