"""The shape of `hardware` in a node's inventory: the parts of the host, and their health."""

from __future__ import annotations

from typing import TypedDict

PAST_CRITICAL = "past its critical threshold"
"""Among the states of a sensor that measures."""


class HostPart(TypedDict):
    slot: str
    """Where a technician finds it: the board's label for a CPU, DIMM or supply, and the PCI address of a drive."""
    model: str | None
    serial: str | None


class DimmSlot(TypedDict):
    slot: str
    socket: str | None
    """What the slot's label says of its CPU, such as 1 for P1-DIMMA1."""


class Dimm(HostPart):
    bank: str | None
    maker: str | None
    size_mib: int | None
    speed_mts: int | None
    """The speed that it runs at."""


class DriveHealth(TypedDict):
    critical_warning: int
    media_errors: int
    percent_used: int
    power_on_hours: int


class Drive(HostPart):
    device: str | None
    """Such as nvme0. None while the nvme driver has no controller for it."""
    driver: str | None
    state: str | None
    bay: str | None
    firmware: str | None
    width: int | None
    full_width: int | None
    """The most that both the drive and its port can do."""
    health: DriveHealth | None


class PowerSupply(HostPart):
    status: str | None
    plugged: bool


class PowerSensor(TypedDict):
    name: str
    states: str


class MemoryErrors(TypedDict):
    label: str
    """EDAC's name for a DIMM, or the controller's for errors that it ties to none."""
    corrected: int
    uncorrected: int


class _Repeated(TypedDict, total=False):
    count: int
    """Where the BMC counts a repeat in the first entry."""


class Event(_Repeated):
    id: str
    time: str
    """By the BMC's clock: in ISO form if that was set, and otherwise as the BMC gives it."""
    sensor: str
    text: str
    asserted: bool
    severity: str | None
    """The BMC's own opinion, which only Redfish gives."""


class EventLog(TypedDict):
    source: str
    entries: list[Event]
    full: bool
    erased_at: str | None
    clock: str | None
    """What the BMC's clock showed at this reading."""


class Hardware(TypedDict, total=False):
    """Each list holds the parts that are fitted. It is absent where it could not be read."""

    cpus: list[HostPart]
    """Without those that are disabled."""
    dimms: list[Dimm]
    dimm_slots: list[DimmSlot]
    """All of them, the empty ones too."""
    declared_dimm_slots: int
    """How many the BIOS says that it has."""
    drives: list[Drive]
    power_supplies: list[PowerSupply]
    empty_supply_bays: list[str]
    power_sensors: list[PowerSensor]
    memory_errors: list[MemoryErrors]
    """Since boot, without the counts that are 0."""
    event_log: EventLog
    absent: dict[str, str]
    """Why the node does not have a source at all. One that it has, and that failed, is under `unreadable`."""
