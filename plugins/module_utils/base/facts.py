"""The shape of a node's inventory, as `gpu_inventory` returns it and as a record stores it.

A key is absent where its subset was not asked for, where it could not be read, or where the record is older than the
key. The module's page says what each one means.
"""

from __future__ import annotations

from typing import Optional, TypedDict

from .hardware_facts import Hardware
from .network_facts import Network
from .words import Word

Counts = dict[str, Optional[float]]
"""Error counts by name. None is one that the node does not show."""


class _SourceAndText(TypedDict):
    source: str
    text: str


class RawEntry(_SourceAndText, total=False):
    """A file, or a command's output, that is kept as evidence."""

    exit_code: int | None
    environment: dict[str, str]


class Hop(TypedDict):
    """One device on the way from a GPU or a NIC up to its root port."""

    address: str
    speed_gts: float | None
    width: int | None
    max_speed_gts: float | None
    max_width: int | None
    errors: list[str] | None
    responding: bool
    aer: dict[str, int | None]


class IdleSample(TypedDict):
    power_w: float | None
    hotspot_c: float | None
    memory_c: float | None
    gfx_percent: float | None
    memory_percent: float | None
    gfx_clock_mhz: float | None
    memory_clock_mhz: float | None


class GpuMetrics(TypedDict):
    version: str
    xgmi_width: int | None
    xgmi_rate_gbps: int | None
    xgmi_links_down: int


class BadPages(TypedDict):
    retired: int | None
    pending: int | None
    unreservable: int | None


class Gpu(TypedDict, total=False):
    # From the PCI bus, and always present.
    vendor_id: str
    device_id: str | None
    driver: str | None
    numa_node: int | None
    bar_address: str | None
    unique_id: str | None
    serial: str | None
    compute_partition: str | None
    memory_partition: str | None
    hops: list[Hop]
    # amd-smi list
    smi_index: int | None
    kfd_id: float | None
    kfd_node: float | None
    uuid: str | None
    # amd-smi static
    market_name: str | None
    asic_serial: str | None
    oam_id: float | None
    target: str | None
    vram_mib: float | None
    power_cap_w: float | None
    vbios: str | None
    vbios_part_number: str | None
    bad_page_threshold_exceeded: bool | None
    ecc_block_state: dict[str, str] | None
    # amd-smi firmware
    firmware: dict[str, str] | None
    firmware_unread: list[str]
    # amd-smi monitor
    idle_samples: list[IdleSample]
    driver_sample: IdleSample
    """From sysfs, where amd-smi gave none. It can show a fault, and is not enough for a pass."""
    # amd-smi metric
    counters: Counts
    ecc_blocks: dict[str, Counts]
    vram_used_mib: float | None
    # amd-smi xgmi
    xgmi_links: list[str] | None
    xgmi_rate_gbps: float | None
    xgmi_width: int | None
    # amd-smi bad-pages
    bad_pages: BadPages
    # From the driver's own files.
    gpu_metrics: GpuMetrics | None
    xgmi_links_trained: int | None


class Driver(TypedDict):
    loaded: bool
    version: str | None
    kfd: bool


class Versions(TypedDict):
    amd_smi: str | None
    rocm: str | None
    driver: str | None


class OsRelease(TypedDict):
    id: str
    version: str
    name: str


class Cpu(TypedDict):
    vendor: str
    model: str | None
    sockets: int | None
    threads: int


class Rocm(TypedDict, total=False):
    version: str | None
    build: str | None
    path: str | None


class Dmi(TypedDict):
    sys_vendor: str | None
    product_name: str | None
    product_serial: str | None
    board_serial: str | None
    bios_version: str | None
    bios_date: str | None


class NicFirmware(TypedDict):
    model: str
    version: str | None
    guid: str | None
    address: str


class Host(TypedDict, total=False):
    hostname: str | None
    kernel: str | None
    boot_id: str | None
    dmi: Dmi
    os: OsRelease
    cpu: Cpu
    rocm: Rocm
    environment: dict[str, dict[str, str]]
    """The GPU stack's variables, by the place that sets them."""
    nic_firmware: dict[str, NicFirmware]
    memory_kib: int
    cmdline: str


class Tool(TypedDict, total=False):
    path: str | None
    version: str | None
    package: str | None


class ToolSource(TypedDict, total=False):
    """A file on the controller or an address, with its digest; or a repository, with a commit."""

    file: str
    url: str
    sha256: str
    git: str
    commit: str


class BuiltTool(TypedDict, total=False):
    source: ToolSource
    version: str
    kind: dict[str, str]
    fingerprint: str
    """Of the source, the commands and the kind of node. While it holds, the tool is not built again."""
    mpi_home: str
    programs: list[str]
    commands: str
    self_test: str
    installs_to: str
    """Set where the tool's own installer chooses the folder."""
    built_on: str
    built_at: str


class InstalledTools(TypedDict):
    """What `prepare` has put on the node."""

    tools: dict[str, BuiltTool]
    packages: list[str]
    tool_packages: list[str]


class BiosEffects(TypedDict, total=False):
    smt_active: bool | None
    iommu_units: int
    cpu_numa_nodes: int


class Limit(TypedDict):
    soft: str
    hard: str


class OsSettings(TypedDict, total=False):
    numa_balancing: str
    deep_idle_states: dict[str, int]
    limits: dict[str, Limit]
    acs: dict[str, str]
    multi_rail: dict[str, str]


class DriverAtBoot(TypedDict):
    blacklisted: bool
    loaded_by: list[str]


class NextBoot(TypedDict, total=False):
    cmdline: str
    amdgpu: DriverAtBoot


class Severity(Word):
    FAULT = "fault"
    DRIVER_ERROR = "driver_error"
    CORRECTED = "corrected"
    SUSPECT = "suspect"
    LINK_DOWN = "link_down"
    NOTICE = "notice"
    HARMLESS = "harmless"


class _LogLine(TypedDict):
    severity: str
    """The text of a Severity."""
    category: str
    address: str
    driver: bool
    count: int
    message: str
    """Empty in the entry that counts what was too much to keep."""
    line: str


class LogEntry(_LogLine, total=False):
    unit: str
    """What `count` counts. Format 1 has no unit, and counts lines."""


class _Span(TypedDict, total=False):
    span_s: list[float]
    """The seconds since boot of the first and the last line, where all between them were read."""


class KernelLog(_Span):
    sources: list[str]
    gap: str
    entries: list[LogEntry]


class OutstandingJob(TypedDict):
    """A job that is running, or whose results no controller has recorded."""

    id: str
    running: bool
    owner: str


class SlurmState(TypedDict, total=False):
    name: str
    state: str
    reason: str
    allocated: bool
    drained: bool
    ours: bool
    in_service: bool
    obstacle: str
    """Why no load may start on the node. Empty when it may."""


class _OfTheReadingBefore(TypedDict, total=False):
    rebooted: bool
    log_until_s: float


class SinceBefore(_OfTheReadingBefore):
    """The controller adds this to a reading that is taken in service."""

    counted_at: float
    counts: dict[str, int]
    """The corrected errors that there were then, in this boot."""
    days: float
    """Since then, and at least 1."""


class BaseFacts(TypedDict, total=False):
    """What the inventory of the GPUs and that of the NICs have in common."""

    gpus: dict[str, Gpu]
    driver: Driver
    simulated: bool
    unreadable: dict[str, str]
    raw: list[RawEntry]


class Inventory(BaseFacts, total=False):
    host: Host
    hardware: Hardware
    network: Network
    tools: dict[str, Tool]
    prepared: InstalledTools
    programs: dict[str, str | None]
    scripts: dict[str, str | None]
    versions: Versions
    bios: BiosEffects
    os_settings: OsSettings
    next_boot: NextBoot
    kernel_log: KernelLog
    earlier_log: list[LogEntry]
    jobs: list[OutstandingJob]
    oldest_job_age_s: float
    job_ids: list[str]
    copy_ids: list[str]
    fabric_watches: list[OutstandingJob]
    subsets: list[str]
    replay: bool
    privileged: bool
    driver_loaded_now: bool
    changed: bool
    # The controller adds these before it stores the inventory.
    under_load: bool
    in_fabric_job: bool
    in_service: SinceBefore
    slurm: SlurmState
    become_problem: str
    bios_setup: dict[str, str | None]
