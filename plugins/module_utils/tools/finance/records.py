"""The shapes of the finance benchmark's parameters, of what its program prints, and of its result."""

from __future__ import annotations

from typing import TypedDict

from ..outcome import ToolResult


class FinanceParams(TypedDict, total=False):
    workload: str
    sizes: list[int]
    backend: str
    target: str
    gpus: list[str]
    device_id: str
    run_key: int
    cpu_width: int
    min_calls: int
    min_seconds: float
    max_calls: int
    max_seconds: float
    formula_tolerance: float
    same_numbers_tolerance: float
    standard_errors_tolerance: float
    rerun_above: float
    source_digest: str


class Device(TypedDict):
    name: str
    width: int
    numa_bound: bool


class DeviceLine(Device):
    backend: str
    workload: str
    address: str


class Difference(TypedDict):
    size: int
    index: int
    observed: float | None
    expected: float | None


class CheckLine(Difference):
    name: str
    rule: str
    compared: int
    worst_error: float | None


class JudgedCheck(CheckLine):
    tolerance: float
    passed: bool


class ChangedLine(Difference):
    call: int


class OutputLine(TypedDict):
    size: int
    digest: str


class LaunchLine(TypedDict):
    size: int
    cold_s: float
    warm_calls: int
    mean_s: float
    min_s: float
    max_s: float
    ci_pct: float | None
    converged: bool
    host_cpu_s: float
    energy_j: float | None
    energy_source: str
    first_digest: str
    last_digest: str


class Lines(TypedDict):
    device: list[DeviceLine]
    check: list[CheckLine]
    output: list[OutputLine]
    changed: list[ChangedLine]
    launch: list[LaunchLine]


class Launch(LaunchLine):
    used: bool


class Timing(TypedDict):
    time_s: float | None
    throughput_per_s: float | None
    ci_pct: float | None
    spread_pct: float | None
    converged: bool
    energy_wh: float | None
    energy_source: str
    launches: list[Launch]


class Measurement(Timing):
    size: int
    attempt: int
    void: bool


class GpuConditions(TypedDict):
    serial: str | None
    unique_id: str | None
    compute_partition: str | None
    memory_partition: str | None
    performance_level: str | None
    memory_ecc: bool | None
    power_cap_w: float | None


class GpuRecord(GpuConditions):
    device: Device | None
    checks: list[JudgedCheck]
    output_digests: dict[str, str]
    measurements: list[Measurement]
    faults: list[str]
    """Wrong or unrepeatable outputs."""
    doubts: list[str]
    """Gaps in the evidence."""


class Recipe(TypedDict):
    compiler: str
    compiler_version: str
    target: str
    flags: list[str]
    source_digest: str


class Build(Recipe):
    key: str
    program: str
    binary_digest: str | None
    cached: bool


class FinanceResult(ToolResult, total=False):
    """These keys are absent where the program was not built."""

    workload: str
    workload_version: int
    backend: str
    judged_size: int
    concurrent_gpus: int
    """Absent from format 1, in which it was one."""
    software_fault: bool
    build: Build
    gpus: dict[str, GpuRecord]
