"""Profiles: which checks a node must pass, with which limits. Shipped ones are the YAML files in `profiles/`."""

from __future__ import annotations

import copy
import functools
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict, cast

from ...module_utils.base.machine import Facts
from ..checks.catalog import all_checks, check_for, check_of, find_check
from ..model import values
from ..model.checks import INSPECTION_STAGES, STAGES, GpuModel, Rule
from ..model.values import BadInput, known_name, within
from .documents import read_yaml

SHIPPED = Path(__file__).parent / "profiles"
MAX_EXTENDS_DEPTH = 8
STAGE = values.one_of(*STAGES, what="stage")
COMMON_LIMITS = {"source": values.text, "enabled": values.flag, "stage": STAGE, "order": values.number}
_CHECK_ID = re.compile(r"[a-z]+\.[a-z0-9][a-z0-9_-]{0,60}\Z")
_DOCUMENT = values.fields(
    {
        "title": values.text,
        "edition": values.text,
        "extends": values.list_of(values.text),
        "gpu": values.fields(
            {
                "model": values.text,
                "device_id": lambda value: values.text(value).lower().removeprefix("0x"),
                "count": values.count,
                "target": values.text,
            }
        ),
        "stages": values.list_of(STAGE, commas=True),
        "notes": values.list_of(values.text),
        "not_verified": values.list_of(values.text),
        "checks": values.mapping,
    }
)


class Override(TypedDict):
    """One departure from a shipped profile."""

    check: str
    limit: str
    was: object
    value: object
    origin: str


class _File(TypedDict, total=False):
    """A profile as someone wrote it."""

    title: str
    edition: str
    extends: list[str]
    gpu: GpuModel
    stages: list[str]
    notes: list[str]
    not_verified: list[str]
    checks: object


class _FromInventory(TypedDict, total=False):
    loaded_from: str
    """The value of acceptance_profile."""
    inventory_checks: list[str]
    """The ids of the checks that acceptance_site_checks added."""
    inventory_tests: list[str]
    """Likewise for acceptance_site_tests."""


class ProfileData(_FromInventory):
    """A profile with everything resolved, as it is stored with a run."""

    name: str
    title: str
    edition: str | None
    gpu: GpuModel
    stages: list[str] | None
    """None in a part, which leaves them to the profile that extends it."""
    checks: dict[str, Facts]
    """Limits by check id. Each check's converters give them their types."""
    notes: list[str]
    not_verified: list[str]
    overrides: list[Override]


@dataclass(frozen=True)
class Profile:
    data: ProfileData

    @property
    def name(self) -> str:
        return self.data["name"]

    @property
    def stages(self) -> list[str]:
        return list(self.data["stages"] or [])

    @property
    def environment(self) -> dict[str, str]:
        """AMD's variables. A service does not read /etc/environment, so tests are given them directly."""
        return dict(self.rules["env.variables"]["wanted"]) if "env.variables" in self.rules else {}

    @functools.cached_property
    def rules(self) -> dict[str, Rule]:
        """In the order in which they run."""
        rules = []
        for check_id, given in self.data["checks"].items():
            check = check_for(check_id, given)
            limits = {name: value for name, value in {**check.defaults, **given}.items() if name not in COMMON_LIMITS}
            stage, source = given.get("stage", check.stage), given.get("source", f"the profile {self.name}")
            enabled, order = given.get("enabled", True), given.get("order", 100)
            rules.append(Rule(check_id, stage, source, limits, self.data["gpu"], enabled, order))
        return {rule.id: rule for rule in sorted(rules, key=lambda rule: (STAGES.index(rule.stage), rule.order))}


def shipped_names() -> list[str]:
    return sorted(path.stem for path in SHIPPED.glob("*.yml"))


@functools.cache
def shipped_check_ids() -> list[str]:
    return sorted({check_id for name in shipped_names() for check_id in _shipped(name)["checks"]})


@functools.cache
def _shipped(name: str) -> ProfileData:
    return _read(SHIPPED / f"{name}.yml", ())


def check_id_among(typed: object, known: Iterable[str], may_add: bool) -> str:
    check_id, known = str(typed).strip().lower(), list(known)
    if may_add and _CHECK_ID.match(check_id) and find_check(check_id):
        return check_id
    addable = [name for name in all_checks() if "*" not in name] if may_add else []
    return known_name(check_id, [*known, *addable], "check id")


def _each_check(changes: object, known: Iterable[str]) -> list[tuple[object, object]]:
    """`topic.*` stands for every check of that topic. It comes first, so a check named in full has the last word."""
    shared: list[tuple[object, object]] = []
    named: list[tuple[object, object]] = []
    for typed, given in values.mapping(changes).items():
        family = str(typed).strip().lower()
        members = [check_id for check_id in known if family == check_id.partition(".")[0] + ".*"]
        shared += [(check_id, given) for check_id in members]
        named += [] if members else [(typed, given)]
    return shared + named


def named_limits(changes: object, profile: Profile) -> dict[str, list[str]]:
    """The limits that valid overrides name, by check id, also where they repeat the profile's value."""
    named: dict[str, list[str]] = {}
    for typed, given in _each_check(changes, profile.data["checks"]):
        named.setdefault(str(typed).strip().lower(), []).extend(str(it).strip().lower() for it in values.mapping(given))
    return named


def _merge_checks(data: ProfileData, changes: object, origin: str | None, may_add: bool) -> None:
    """With an `origin`, each change is listed as a departure from AMD's criteria."""
    for typed, given in _each_check(changes, data["checks"]):
        check_id = check_id_among(typed, data["checks"], may_add)
        is_new = check_id not in data["checks"]
        named = [str(name).strip().lower() for name in within(check_id, values.mapping, given)]
        check = check_for(check_id, named if is_new else data["checks"][check_id])
        limits = within(check_id, values.fields({**check.limits, **COMMON_LIMITS}, what="limit"), given)
        current = data["checks"].setdefault(check_id, {})
        for name, value in limits.items():
            was = None if is_new else {"enabled": True, "stage": check.stage, **check.defaults, **current}.get(name)
            if origin and value != was and not (is_new and check.id == "site.*"):
                data["overrides"].append(Override(check=check_id, limit=name, was=was, value=value, origin=origin))
        current.update(limits)


def _merge(
    data: ProfileData, layer: ProfileData | _File, origin: str | None, inherited: Iterable[Override] = ()
) -> None:
    def changed(key: str, was: values.T, value: values.T) -> values.T:
        if origin and value is not None and value != was:
            data["overrides"].append(Override(check="profile", limit=key, was=was, value=value, origin=origin))
        return was if value is None else value

    gpu: GpuModel = {**data["gpu"], **layer.get("gpu", {})}
    data["gpu"] = changed("gpu", data["gpu"], gpu)
    data["stages"] = changed("stages", data["stages"], layer.get("stages"))
    data["edition"] = changed("edition", data["edition"], layer.get("edition"))
    data["title"] = layer.get("title") or data["title"]
    data["notes"] = list(dict.fromkeys([*data["notes"], *layer.get("notes", [])]))
    data["not_verified"] = list(dict.fromkeys([*data["not_verified"], *layer.get("not_verified", [])]))
    data["overrides"] += inherited
    _merge_checks(data, layer.get("checks"), origin, may_add=True)


def _find(name: str, folder: Path, chain: tuple[Path, ...]) -> ProfileData:
    if name.lower().endswith((".yml", ".yaml")) or ("/" in name and not name.startswith("parts/")):
        return _read((folder / Path(name).expanduser()).resolve(), chain)
    parts = [f"parts/{path.stem}" for path in SHIPPED.glob("parts/*.yml")] if chain and "/" in name else []
    return _shipped(known_name(name, parts or shipped_names(), "profile"))


def _read(path: Path, chain: tuple[Path, ...]) -> ProfileData:
    if path in chain or len(chain) > MAX_EXTENDS_DEPTH:
        raise BadInput(f"{path} extends itself, or is more than {MAX_EXTENDS_DEPTH} profiles deep")
    document = cast(_File, within(str(path), _DOCUMENT, read_yaml(path)))
    is_shipped = SHIPPED in path.parents
    if not is_shipped and not document.get("extends"):
        raise BadInput(f"{path} must extend a profile, for example `extends: mi355x`")
    data = ProfileData(
        name=path.stem if is_shipped else path.name,
        title="",
        edition=None,
        gpu={},
        stages=None,
        checks={},
        notes=[],
        not_verified=[],
        overrides=[],
    )
    try:
        for position, name in enumerate(document.get("extends", [])):
            parent = copy.deepcopy(_find(name, path.parent, (*chain, path)))
            _merge(data, parent, name if position and not is_shipped else None, parent["overrides"])
        _merge(data, document, None if is_shipped else path.name)
    except BadInput as problem:
        raise BadInput(f"{path}: {problem}") from None
    return data


def validate(profile: Profile) -> None:
    if not {"model", "device_id", "count"} <= set(profile.data["gpu"]) or not profile.data["stages"]:
        raise BadInput(f"the profile {profile.name} names no GPU or no stage")
    for rule in profile.rules.values():
        check = check_of(rule)
        if missing := [name for name in check.limits if name not in rule.limits]:
            raise BadInput(f"{rule.id}: missing limit: {', '.join(missing)}")
        if check.validate and rule.enabled:
            within(rule.id, check.validate, rule)
        if check.steps:
            if rule.stage in INSPECTION_STAGES:
                raise BadInput(f"{rule.id} puts load on the node, so it cannot be in the stage {rule.stage}")
            within(rule.id, check.steps, rule)


def load_profile(name: str, overrides: object = None, folder: Path | None = None) -> Profile:
    """A shipped profile, or a site's file relative to `folder`, with `acceptance_overrides` applied."""
    data = copy.deepcopy(within("acceptance_profile", lambda typed: _find(typed, folder or Path.cwd(), ()), name))
    shipped = [_shipped(other)["gpu"] for other in shipped_names()]
    data["gpu"]["models"] = {gpu["device_id"]: gpu["model"] for gpu in shipped}
    before = Profile(copy.deepcopy(data))
    within(
        "acceptance_overrides", lambda changes: _merge_checks(data, changes, "acceptance_overrides", False), overrides
    )
    profile = Profile(data)
    for rule in before.rules.values():
        after = profile.rules[rule.id]
        if rule.enabled and rule.stage in profile.stages and (not after.enabled or after.stage != rule.stage):
            raise BadInput(f"acceptance_overrides: {rule.id} is required; excuse it in acceptance_waivers instead")
    validate(profile)
    return profile
