"""One run's folder, and the evidence in it.

run.json                       the hosts, and the settings that each was run with
order.json                     the packing list, if the run was given one. It may be large, and few tasks need it
nodes/HOST/STAMP-KIND.json     one piece of evidence
nodes/HOST/STAMP-KIND.*        the raw text behind it, and attachments
SHA256SUMS                     the seal
"""

from __future__ import annotations

import copy
import functools
import gzip
import json
import os
import zlib
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict, cast
from urllib.parse import unquote

from ...module_utils.base.facts import Inventory
from ...module_utils.base.machine import Facts
from ..config.profile import Profile, ProfileData
from ..config.settings import NodeSettings
from ..config.waivers_and_repairs import Waiver
from ..model.values import BadInput
from .files import digest, iso_time, lines_between, parse_sums, safe_name
from .kinds import StoredContact, StoredPlan, StoredStep
from .sharing import sharing

FORMAT = 1
SEAL = "SHA256SUMS"
ORDER_FILE = "order.json"
PACKED_RAW = ".txt.gz"


class SignedOff(TypedDict):
    file: str
    signer: str
    waivers: dict[str, list[Waiver]]
    """By accepted host, those that it was signed under."""
    excused: dict[str, list[str]]
    """Likewise, what they excused."""


class RunDetails(TypedDict, total=False):
    """What the play adds to run.json."""

    signoff: SignedOff
    """Of the record of a sign-off. That has no hosts, and its verdict.json is the one that was signed."""
    check_mode: bool
    user: str
    host_pattern: object
    inventory_hosts: list[str]
    """Those that match the pattern, whatever --limit leaves."""
    order: str | None
    """The packing list's name and digest. None where acceptance_order was empty, and absent where it was not set."""


class Controller(TypedDict):
    host: str
    pid: int


class StoredHost(TypedDict):
    profile: str
    """A key of `profiles`."""
    options: Facts


class StoredSettings(TypedDict):
    profiles: dict[str, ProfileData]
    hosts: dict[str, StoredHost]


def stored_settings(settings: Mapping[str, NodeSettings]) -> StoredSettings:
    """Hosts mostly share a profile, so each is stored once."""
    profiles = {id(node.profile): node.profile.data for node in settings.values()}
    keys = {key: digest(json.dumps(data, sort_keys=True).encode())[:12] for key, data in profiles.items()}
    return {
        "profiles": {keys[key]: data for key, data in profiles.items()},
        "hosts": {host: {"profile": keys[id(it.profile)], "options": it.options} for host, it in settings.items()},
    }


def read_settings(stored: StoredSettings) -> dict[str, NodeSettings]:
    profiles = {key: Profile(data) for key, data in stored["profiles"].items()}
    settings, options = {}, Facts()
    for host, own in stored["hosts"].items():
        options = own["options"] = options if own["options"] == options else sharing(own["options"], options)
        settings[host] = NodeSettings(profiles[own["profile"]], options)
    return settings


class RunDocument(RunDetails, StoredSettings, total=False):
    """run.json."""

    format: int
    id: str
    started_at: str
    opened_at: float
    """The same in seconds. Format 1 lacks it."""
    controller: Controller
    damage: str
    """Never stored. Says why the file could not be read; there are then no hosts and no profiles."""


class Damaged(Exception):
    pass


def unpacked(name: str, content: bytes) -> bytes:
    try:
        return gzip.decompress(content) if name.endswith(PACKED_RAW) and "~" not in name else content
    except (OSError, EOFError, zlib.error) as error:
        raise Damaged(f"{name} cannot be unpacked") from error


@dataclass(frozen=True, slots=True)
class RawFile:
    """It may be large, so it is read only when it is needed."""

    run: Run
    name: str

    @property
    def path(self) -> str:
        return f"runs/{self.run.id}/{self.name}"

    def text(self) -> str:
        try:
            return unpacked(self.name, self.run.read(self.name)).decode(errors="replace")
        except Damaged:
            return ""


@dataclass(frozen=True, slots=True)
class Evidence:
    kind: str
    stamp: int
    """Microseconds since 1970, raised where needed to follow all that was known of the node."""
    run: str
    path: str
    """Relative to `acceptance_dir`. The raw text has the same name, ending in `.txt`, or in service `.txt.gz`."""
    data: Facts
    """The JSON as it was read. The properties below give it the type of its kind."""
    damage: str = ""
    """Why it cannot be trusted. `data` is then empty."""
    label: str = ""
    raw: RawFile | None = None
    clock: float | None = None
    """The controller's time. A stamp is ahead of it for good after one run under a clock that was."""
    copied_from: str | None = None
    """For what the node handed over from another record: the id of the run there, if it had one."""

    @property
    def seconds(self) -> float:
        return self.stamp / 1e6 if self.clock is None else self.clock

    @property
    def recorded_at(self) -> str:
        return iso_time(self.seconds)

    @property
    def is_copy(self) -> bool:
        return self.copied_from is not None

    @property
    def uid(self) -> str:
        """The same in every record that has this evidence."""
        of_step = self.data.get("step_id") and self.data["step_id"] + self.data.get("host", "")
        return str(self.data.get("uid") or of_step or self.data.get("copy_id") or f"{self.run}/{self.stamp}")

    @property
    def inventory(self) -> Inventory:
        return cast(Inventory, self.data)

    @property
    def step(self) -> StoredStep:
        return cast(StoredStep, self.data)

    @property
    def plan(self) -> StoredPlan:
        return cast(StoredPlan, self.data)

    @property
    def contact(self) -> StoredContact:
        return cast(StoredContact, self.data)


def stamp_of(file_name: str) -> int:
    digits = file_name.partition("-")[0]
    return int(digits) if digits.isdecimal() and len(digits) <= 17 else 0


def _kind_and_label(file_name: str) -> tuple[str, str]:
    kind, _separator, label = file_name.removesuffix(".json").partition("-")[2].partition("+")
    return unquote(kind), unquote(label)


def names_in(folder: Path | str) -> list[str]:
    try:
        names = os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return []
    # No record's name begins with a dot. Our drafts do, as does what editors and file managers leave.
    return [name for name in names if not name.startswith(".") and name != "Thumbs.db"]


class Run:
    def __init__(self, folder: Path, sealed: bool, listed_digest: str | None = None) -> None:
        self.folder, self.sealed, self.id = folder, sealed, folder.name
        self.listed_digest = listed_digest
        self._is_passed_over: Callable[[str], bool] = lambda _host: False
        self._is_wanted: Callable[[str, str], bool] = lambda _kind, _label: True
        self._last_read: Facts = {}
        self._pieces: dict[tuple[str, ...], Evidence] = {}
        self._sealed_evidence: dict[str, list[Evidence]] = {}

    def without(self, is_passed_over: Callable[[str], bool]) -> Run:
        """The same run, as if those hosts had not been in it."""
        view = copy.copy(self)
        view._is_passed_over = is_passed_over
        return view

    def with_only(self, is_wanted: Callable[[str, str], bool]) -> Run:
        """The same run with only the evidence of some kinds and labels. No verdict may rest on it."""
        view = copy.copy(self)
        view._is_wanted, view._sealed_evidence = is_wanted, {}
        return view

    @functools.cached_property
    def _seal(self) -> bytes:
        try:
            return (self.folder / SEAL).read_bytes() if self.sealed else b""
        except OSError:
            return b""

    @functools.cached_property
    def seal_digest(self) -> str | None:
        return digest(self._seal) if self._seal else None

    @property
    def has_lost_its_seal(self) -> bool:
        return self.sealed and (not self._seal or self.listed_digest not in (None, self.seal_digest))

    @functools.cached_property
    def sums(self) -> dict[str, str]:
        return parse_sums(self._seal)

    @functools.cached_property
    def _listed_by_node(self) -> dict[str, list[str]]:
        listed = defaultdict(list)
        for name in self.sums:
            if len(parts := name.split("/")) == 3 and parts[0] == "nodes":
                listed[parts[1]].append(parts[2])
        return listed

    def files_of(self, node: str) -> set[str]:
        """What is in a node's folder, and what the seal says should be. `node` is the folder's name."""
        return {*names_in(self.folder / "nodes" / node), *self._listed_by_node.get(node, ())}

    def read(self, name: str) -> bytes:
        """A file's bytes, checked against the seal."""
        place = f"runs/{self.id}/{name}"
        if self.has_lost_its_seal:
            raise Damaged(f"runs/{self.id}/{SEAL} {'was altered' if self._seal else 'is missing'}")
        if self.sealed and (name not in self.sums or ".." in name.split("/") or name.startswith("/")):
            raise Damaged(f"{place} is not covered by the seal")
        try:
            with open(f"{self.folder}/{name}", "rb", buffering=0) as file:
                data = file.read()
        except OSError as error:
            raise Damaged(f"{place} cannot be read: {error.strerror}") from error
        if self.sealed and digest(data) != self.sums[name]:
            raise Damaged(f"{place} was altered")
        return data

    def _document(self, name: str) -> Facts:
        try:
            document = json.loads(self.read(name))
            version = document["format"]
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            raise Damaged(f"runs/{self.id}/{name} is not a record") from error
        if version != FORMAT:
            raise BadInput(f"runs/{self.id}/{name} is in format {version}; upgrade the collection to read it")
        return dict(document)

    @functools.cached_property
    def about(self) -> RunDocument:
        try:
            return cast(RunDocument, self._document("run.json"))
        except Damaged as damage:
            return {"hosts": {}, "profiles": {}, "damage": str(damage)}

    @functools.cached_property
    def _damage(self) -> str:
        """Of run.json. No evidence of the run can then be trusted."""
        return self.about.get("damage", "")

    @functools.cached_property
    def hosts(self) -> set[str]:
        folders = {*names_in(self.folder / "nodes"), *self._listed_by_node}
        return {*self.about["hosts"], *map(unquote, folders)}

    @functools.cached_property
    def _settings(self) -> dict[str, NodeSettings]:
        return read_settings(self.about)

    def settings(self, host: str) -> NodeSettings | None:
        return None if self._is_passed_over(host) else self._settings.get(host)

    def was_in_service(self, host: str) -> bool:
        return self._is_passed_over(host) or bool((settings := self.settings(host)) and settings["in_service"])

    def is_intact(self) -> bool:
        """Whether every file matches the seal, and no evidence was added. Nothing is parsed."""
        nodes = names_in(f"{self.folder}/nodes")
        present = (f"nodes/{node}/{name}" for node in nodes for name in names_in(f"{self.folder}/nodes/{node}"))
        try:
            for name in {"run.json", *self.sums, *present}:
                self.read(name)
        except Damaged:
            return False
        return True

    def damaged_files(self) -> list[str]:
        """Damage outside the nodes' folders."""
        damage = [self.about.get("damage")]
        for name in self.sums:
            if not name.startswith("nodes/"):
                try:
                    self.read(name)
                except Damaged as problem:
                    damage.append(str(problem))
        return [text for text in dict.fromkeys(damage) if text]

    def evidence(self, host: str) -> list[Evidence]:
        if self._is_passed_over(host):
            return []
        if self.sealed and host not in self._sealed_evidence:
            self._sealed_evidence[host] = self._evidence(host)
        return self._sealed_evidence[host] if self.sealed else self._evidence(host)

    def _evidence(self, host: str) -> list[Evidence]:
        node = safe_name(host)
        pieces = defaultdict(list)
        for name in sorted(self.files_of(node)):
            pieces[name.partition("-")[0]].append(name)
        found = []
        for names in pieces.values():
            main = next((name for name in names if name.endswith(".json")), None)
            if main is None and (not self.sealed or all(f"nodes/{node}/{name}" in self.sums for name in names)):
                continue  # The controller died between the raw text and the evidence itself.
            if not self._is_wanted(*_kind_and_label(main or names[0])):
                continue
            if (key := (host, *names)) not in self._pieces:
                self._pieces[key] = self._piece(host, main or names[0], names)
            found.append(self._pieces[key])
        return found

    def _piece(self, host: str, main: str, names: list[str]) -> Evidence:
        """`main` is the evidence itself. `names` also has its raw text and attachments."""
        folder, stem = f"nodes/{safe_name(host)}", main.removesuffix(".json")
        kind, label = _kind_and_label(main)
        path, damage, data = f"runs/{self.id}/{folder}/{main}", self._damage, {}
        clock = None
        try:
            for name in set(names) - {main}:
                self.read(f"{folder}/{name}")
            document = self._document(f"{folder}/{main}")
            if document.get("host") != host:
                raise Damaged(f"{path} is another host's")
            data = {} if damage else sharing(document["data"], self._last_read)
            self._last_read.update(data)
            clock = document.get("recorded_at")
        except Damaged as problem:
            damage = damage or str(problem)
        raw = next((RawFile(self, f"{folder}/{it}") for it in (f"{stem}.txt", stem + PACKED_RAW) if it in names), None)
        return Evidence(kind, stamp_of(main), self.id, path, data, damage, label, raw, clock)


class RunOfOneNode(Run):
    """For a host's own tasks, whose cost should not grow with the fleet. It knows only that host's evidence."""

    def __init__(self, run: Run, host: str, own_run: str) -> None:
        super().__init__(run.folder, run.sealed, run.listed_digest)
        self._node = safe_name(host)
        if self.id == own_run and not self.sealed:
            self._damage = ""  # We wrote its run.json, which lists every host. Any other's must be parsed to be sure.

    @functools.cached_property
    def sums(self) -> dict[str, str]:
        wanted = (b"run.json", b"verdict.json", f"nodes/{self._node}/".encode())
        return parse_sums(b"\n".join(lines_between(self._seal, text) for text in wanted))
