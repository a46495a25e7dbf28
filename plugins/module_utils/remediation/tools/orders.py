"""What the controller and a node tell each other while the test tools are installed."""

from __future__ import annotations

from typing import TypedDict

from ...base.facts import BuiltTool, InstalledTools


class Question(TypedDict):
    programs: dict[str, list[str]]
    """The places where each may be."""
    files: dict[str, str]
    """Headers and libraries, by their path below the usual folders."""
    serves_if: dict[str, str]
    """By program, a script that fails if the one in $PROGRAM was built without something that the tests need."""
    mpi_home: str


class ToolStatus(TypedDict):
    obstacle: str
    """Why nothing can be installed here."""
    kind: dict[str, str]
    """All of the node that keeps a binary from running on another."""
    verbs: list[str]
    manager: str
    has_systemd: bool
    has_prefix: bool
    work: str
    """The folder for sources and builds, as Ansible's own modules reach it."""
    found: dict[str, str | None]
    unfit: list[str]
    installed: InstalledTools
    broken: list[str]
    """Tools of ours that no longer pass their self-test."""
    busy: list[str]


class Order(TypedDict):
    name: str
    id: str
    """The same for all nodes that can share the build."""
    record: BuiltTool
