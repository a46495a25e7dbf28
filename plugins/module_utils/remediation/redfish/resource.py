"""The parts of Redfish resources that are read, and what is made of them."""

from __future__ import annotations

from typing import TypedDict, Union

Value = Union[str, int, bool, None]
Attributes = dict[str, Value]
"""BIOS values, by the vendor's names."""


class Login(TypedDict, total=False):
    """The option `bmc`, and the variable `acceptance_bmc`."""

    address: str
    username: str
    password: str
    validate_certs: bool | None
    ca_path: str | None
    timeout_s: float | None
    system_id: str | None


class AllowedValue(TypedDict, total=False):
    ValueName: str
    ValueDisplayName: str


class RegistryEntry(TypedDict, total=False):
    AttributeName: str
    ReadOnly: bool
    Value: list[AllowedValue]


class Resource(TypedDict, total=False):
    """A BMC may leave out any key. Links, and names with an `@`, are read with `link` and `at`."""

    # Collections
    Members: list[Resource]
    # The service root and a system
    Vendor: str
    Manufacturer: str
    Model: str
    SerialNumber: str
    SKU: str
    Links: dict[str, list[Resource]]
    # The BIOS and its registry
    Attributes: Attributes
    AttributeRegistry: str
    Location: list[dict[str, str]]
    RegistryEntries: dict[str, list[RegistryEntry]]
    # Jobs and tasks
    JobType: str
    JobState: str
    TaskState: str
    # Firmware
    Name: str
    Version: str
    FirmwareVersion: str


class Described(TypedDict, total=False):
    """One setting in our words. It has either `unreadable`, which says why, or all the rest."""

    attribute: str
    current: str
    next_boot: str
    unreadable: str


class NamedAttribute(TypedDict):
    current: Value
    next_boot: Value


class Audit(TypedDict, total=False):
    """What `redfish_bios_info` returns. Its page explains the keys."""

    vendor: str
    model: str | None
    system_id: str
    serials: list[str]
    intel: bool
    settings: dict[str, Described]
    attributes: dict[str, NamedAttribute]
    pending: list[str]
    jobs: list[str]
    refused_at_boot: list[str]
    firmware: dict[str, str | None]
    unreadable: dict[str, str]


def at(resource: object, *path: str) -> object:
    """The value at this path, or None."""
    for key in path:
        resource = resource.get(key) if isinstance(resource, dict) else None
    return resource


def link(resource: object, *path: str) -> str:
    """The address at this path, or nothing."""
    address = at(resource, *path, "@odata.id")
    return address if isinstance(address, str) else ""
