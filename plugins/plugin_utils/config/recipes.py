"""What `prepare` can install, and the sources that a site may name in place of the pinned ones."""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TypedDict, cast

import yaml

from ...module_utils.base.facts import ToolSource
from ..model import values
from ..model.values import BadInput, text


class Recipe(TypedDict, total=False):
    programs: list[str]
    version: str
    source: ToolSource
    across_nodes: bool
    """The fabric stage starts it on every node by the path that it has on the head."""
    uses_mpi: bool
    uses_verbs: bool
    builds_with: list[str]
    runs_with: list[str]
    installs_to: str
    build: str
    self_test: str
    serves_if: str


class Package(TypedDict, total=False):
    name: str
    apt: str
    dnf: str
    zypper: str
    header: str
    library: str
    checks: list[str]
    service: str
    is_tool: bool
    """It is one of AMD's, so a site may give its file, and it is removed with the tools."""


class Recipes(TypedDict):
    tools: dict[str, Recipe]
    packages: dict[str, Package]


@functools.cache
def recipes() -> Recipes:
    return cast(Recipes, yaml.safe_load(Path(__file__).with_suffix(".yml").read_bytes()))


def installable_programs() -> frozenset[str]:
    built = (program for recipe in recipes()["tools"].values() for program in recipe["programs"])
    return frozenset((*built, *recipes()["packages"]))


def _hexadecimal(digits: int, what: str) -> values.Converter:
    def converted(value: object) -> str:
        if not re.fullmatch(f"[0-9a-f]{{{digits}}}", typed := values.quoted(value).lower().removeprefix("sha256:")):
            raise BadInput(f"expected {what} of {digits} hexadecimal digits, got {typed[:80]!r}")
        return typed

    return converted


def _address(value: object) -> str:
    # The value is never repeated here, since it may hold a password.
    if not re.fullmatch(r"(?:https?|file)://[^\s@?#]+", text(value)):
        raise BadInput(
            "expected an http, https or file address with no login and no query, because it goes on record. "
            "Otherwise download it yourself, and name the file"
        )
    return text(value)


def _file(value: object) -> str:
    if "://" in text(value):
        raise BadInput(
            "an address needs its digest or commit: write {url: ..., sha256: ...} or {git: ..., commit: ...}"
        )
    return str(Path(text(value)).expanduser().absolute())


_SHA256, _COMMIT = _hexadecimal(64, "a SHA-256 digest"), _hexadecimal(40, "a whole commit id")
_SOURCE = values.fields({"file": _file, "url": _address, "git": _address, "sha256": _SHA256, "commit": _COMMIT})


def _source(value: object) -> ToolSource:
    source = _SOURCE(value if isinstance(value, Mapping) else {"file": value})
    if set(source) not in ({"file"}, {"file", "sha256"}, {"url", "sha256"}, {"git", "commit"}):
        raise BadInput("expected a file, or `file` with `sha256`, or `url` with `sha256`, or `git` with `commit`")
    return cast(ToolSource, source)


def tool_sources(value: object) -> dict[str, ToolSource]:
    packaged = [name for name, package in recipes()["packages"].items() if package.get("is_tool")]
    sources = values.fields(dict.fromkeys([*recipes()["tools"], *packaged], _source), what="tool")(value)
    for name in sources.keys() & packaged:
        if not sources[name].get("file", sources[name].get("url", "")).endswith((".deb", ".rpm")):
            raise BadInput(f"{name}: expected a .deb or .rpm file")
    return sources
