"""One host's variables and profile, validated together before any node is touched."""

from __future__ import annotations

import difflib
import getpass
import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...module_utils.base.machine import Facts
from ..checks.catalog import check_for
from ..model.checks import INSPECTION_STAGES, STAGES
from ..model.values import BadInput, known_name, within
from .criteria import stated_in
from .cvs.rccl_config import RcclConfig, read_rccl_config
from .documents import read_limited
from .fabric import fill_in_options, with_config
from .merging import merged
from .profile import Profile, load_profile, shipped_check_ids
from .site_checks import SITE_VARIABLES, SiteVariable, added_checks, with_site_checks
from .training import is_named, with_training
from .variables import ACCEPTANCE, PREFIX, TRAINING, VARIABLES, local_path, read_variables, refuse_misspelt_names
from .waivers_and_repairs import Repair, Waiver, with_known_checks

MAX_ATTACHMENT_BYTES = 16 << 20


class NoStageSelected(BadInput):
    pass


@dataclass(frozen=True)
class Tags:
    """The stages that --tags and --skip-tags leave in."""

    named: Collection[str] = ()
    skipped: Collection[str] = ()

    @classmethod
    def from_command_line(cls, run: Collection[str], skip: Collection[str], inherited: Collection[str]) -> Tags:
        for tag in {*run, *skip} - {*STAGES, *inherited}:
            if nearest := difflib.get_close_matches(tag.lower(), STAGES, cutoff=0.8):
                raise BadInput(f"--tags: unknown stage '{tag}'. Did you mean '{nearest[0]}'?")
        if {"all", "tagged", *inherited} & set(run):
            return cls((), skip)
        if not set(run) & set(STAGES):
            raise NoStageSelected(f"--tags {','.join(run)} selects no stage. Valid: {', '.join(STAGES)}.")
        return cls([tag for tag in run if tag in STAGES], skip)

    def select(self, asked: list[str] | None, required: list[str]) -> list[str]:
        chosen = asked if asked is not None else self.named or required
        return [
            stage
            for stage in STAGES
            if stage in chosen and stage not in self.skipped and (not self.named or stage in self.named)
        ]


@dataclass(frozen=True)
class NodeSettings:
    profile: Profile
    options: Facts
    """The other variables, without their prefix. `stages` holds those of this run."""

    def __getitem__(self, name: str) -> Any:
        return self.options[name] if name in self.options else VARIABLES[name].default

    @property
    def waivers(self) -> list[Waiver]:
        listed: list[Waiver] = self["waivers"]
        return listed

    @property
    def repairs(self) -> list[Repair]:
        listed: list[Repair] = self["repairs"]
        return listed


class SettingsReader:
    """Validates one host's variables after another. Hosts mostly share a profile, so each is loaded once."""

    def __init__(self, tags: Tags | None = None) -> None:
        self.tags = tags or Tags()
        self._profiles: dict[str, Profile] = {}
        self._with_checks: dict[tuple[int, str], Profile] = {}
        self._with_training: dict[tuple[int, str], Profile] = {}
        self._attachments: set[str] = set()
        self._configured: dict[tuple[int, str, str], tuple[RcclConfig, Profile]] = {}

    def read(self, typed: Mapping[str, object], recorded: NodeSettings | None = None) -> NodeSettings:
        """`typed` holds the variables that are set. With no profile among them, a `recorded` one stays."""
        refuse_misspelt_names(typed)
        given = merged(typed)
        options = read_variables(ACCEPTANCE, given)
        name, overrides = options.pop("profile"), options.pop("overrides")
        if recorded and PREFIX + "profile" not in given:
            profile = recorded.profile
            if PREFIX + "overrides" in given:
                profile = self._profile(profile.data["loaded_from"], overrides)
        else:
            profile = self._profile(name, overrides)
        if options["rccl_config"] and not (recorded and profile is recorded.profile):
            profile = within(PREFIX + "rccl_config", lambda base: self._with_rccl_config(base, options), profile)
        for variable in SITE_VARIABLES:
            profile = self._add_site_checks(
                profile, variable, options.pop(variable.name.removeprefix(PREFIX)), recorded
            )
        if is_named(options):
            profile = self._add_training(profile, options)
        options["stages"] = self.tags.select(options["stages"], profile.stages)
        if options["in_service"]:
            options.update(stages=list(INSPECTION_STAGES), force=False)
        if not options["stages"]:
            raise BadInput("no stage is selected; see acceptance_stages, --tags and --skip-tags")
        if "fabric" in options["stages"] and "nic.ports" not in profile.rules:
            raise BadInput(f"the profile {profile.name} has no fabric stage; add parts/fabric to its `extends`")
        for name in ("waivers", "repairs"):
            options[name] = within(PREFIX + name, lambda entries: with_known_checks(entries, profile), options[name])
        options["stated"] = stated_in(typed, profile)
        for attestation in options["attestations"]:
            within(PREFIX + "attestations", lambda entry: self._resolve_attestation(entry, profile), attestation)
        return NodeSettings(profile, options)

    def waivers(self, given: Mapping[str, object], profile: Profile) -> list[Waiver]:
        listed = read_variables({"waivers": VARIABLES["waivers"]}, merged(given))["waivers"]
        return within(PREFIX + "waivers", lambda entries: with_known_checks(entries, profile), listed)

    def _profile(self, name: str, overrides: Mapping[str, object]) -> Profile:
        key = name + json.dumps(list(overrides.items()), default=str, skipkeys=True)
        if key not in self._profiles:
            self._profiles[key] = load_profile(name, overrides)
            self._profiles[key].data["loaded_from"] = name
        return self._profiles[key]

    def _with_rccl_config(self, profile: Profile, options: Facts) -> Profile:
        key = id(profile), options["rccl_config"], options["fabric_user"] or getpass.getuser()
        if key not in self._configured:
            config = read_rccl_config(*key[1:])
            self._configured[key] = config, with_config(profile, config, key[1])
        fill_in_options(options, self._configured[key][0])
        return self._configured[key][1]

    def _add_site_checks(
        self, profile: Profile, variable: SiteVariable, given: object, recorded: NodeSettings | None
    ) -> Profile:
        """Judging again under another profile does not drop the site's checks."""
        if given is None and recorded and recorded.profile is not profile:
            given = added_checks(recorded.profile, variable) or None
        if given is None:
            return profile
        key = id(profile), repr((variable, given))
        if key not in self._with_checks:
            self._with_checks[key] = within(variable.name, lambda it: with_site_checks(profile, it, variable), given)
        return self._with_checks[key]

    def _add_training(self, profile: Profile, options: Facts) -> Profile:
        key = id(profile), repr([options[name] for name in TRAINING])
        if key not in self._with_training:
            self._with_training[key] = with_training(profile, options)
        return self._with_training[key]

    def _resolve_attestation(self, attestation: dict[str, str], profile: Profile) -> None:
        ids = {*profile.rules, *shipped_check_ids()}
        attestable = sorted(id_ for id_ in ids if check_for(id_).evidence.startswith("attestation"))
        attestation["check"] = known_name(attestation["check"], attestable, "attestable check")
        path = attestation["file"] = local_path(attestation["file"])
        if path not in self._attachments and not read_limited(Path(path), MAX_ATTACHMENT_BYTES).strip():
            raise BadInput(f"{path} is empty")
        self._attachments.add(path)


def agreed(settings: Mapping[str, NodeSettings]) -> NodeSettings:
    """Any one host's settings, once all are known to agree on the fleet-wide variables."""
    (first_host, first), *others = settings.items()
    names = [name for name, variable in VARIABLES.items() if variable.fleet_wide]
    for host, other in others:
        for name in names:
            if other[name] != first[name]:
                raise BadInput(f"{PREFIX}{name} must be the same for all hosts, but {first_host} and {host} differ")
    return first
