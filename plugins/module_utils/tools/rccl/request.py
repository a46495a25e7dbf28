"""What to run: one rccl-tests program, its sizes and its ranks."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Literal, TypedDict, cast

COLLECTIVES = (
    "all_reduce",
    "all_gather",
    "scatter",
    "gather",
    "reduce",
    "reduce_scatter",
    "sendrecv",
    "alltoall",
    "alltoallv",
    "broadcast",
)
SPLITS_BUFFER = ("all_gather", "reduce_scatter", "gather", "scatter", "alltoall", "alltoallv")
IN_PLACE_UNCHECKED = ("alltoall", "alltoallv", "sendrecv")
LAUNCHERS = ("none", "mpirun", "srun")
Placement = Literal["out_of_place", "in_place"]
PLACEMENTS: tuple[Placement, ...] = ("out_of_place", "in_place")
UNITS = {"": 1, "K": 1 << 10, "M": 1 << 20, "G": 1 << 30}
MAX_BYTES = 1 << 40
SOAK_ALLOWANCE = 1.5  # Start-up and checking take time that a soak does not count.
VARIABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
HOST_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]*")


def parse_size(size: object) -> int:
    """Bytes from `8`, `16g` or `1.5GiB`. As in rccl-tests, the letters are powers of 1024."""
    match = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]{1,9})?) ?([KMG]?)(?:I?B)?", str(size).strip().upper())
    if not match or not 1 <= float(match[1]) * UNITS[match[2]] <= MAX_BYTES:
        raise ValueError(f"expected a size from 1 byte to 1024G, such as 1024 or 8G, got {str(size)[:80]!r}")
    return int(float(match[1]) * UNITS[match[2]])


def as_setting(value: object) -> str:
    """RCCL reads `True` as 0."""
    return "" if value is None else str(int(value) if isinstance(value, bool) else value)


def size_argument(size: int) -> str:
    letter = next(letter for letter in ("G", "M", "K", "") if size % UNITS[letter] == 0)
    return f"{size // UNITS[letter]}{letter}"


def size_label(size: int) -> str:
    letter = next((letter for letter in "GMK" if size >= UNITS[letter] * 0.999), "")
    return f"{size / UNITS[letter]:.4g} {letter}{'iB' if letter else 'B'}"


def is_rounded_from(printed: int, requested: int, collective: str, ranks: int) -> bool:
    """The programs round a size down to whole elements, and some to 16 bytes for each rank."""
    slack = 16 * ranks if collective in SPLITS_BUFFER else 8
    return 0 <= requested - printed < max(slack, requested // 1000)


class LaunchParams(TypedDict, total=False):
    """A `Launch` as JSON. What is left out has its default."""

    launcher: str
    hosts: list[str]
    user: str | None
    mpi_folder: str | None
    mpirun: str | None
    ssh_config: str | None
    mpi_interface: str | None
    mpi_pml: str | None
    launcher_args: list[str]
    env: dict[str, str]
    env_script: str | None
    host_env: dict[str, dict[str, str]]
    default_env: dict[str, str]
    fallback_env: dict[str, dict[str, str]]
    path: list[str]
    library_path: list[str]


class RunParams(LaunchParams, total=False):
    """A `Request` as JSON."""

    collective: str
    min_bytes: int
    max_bytes: int
    step_factor: int
    gpus: int
    warmup_iterations: int | None
    iterations: int | None
    check_iterations: int | None
    cycles: int | None
    data_type: str | None
    operation: str | None
    collective_timeout_s: int | None
    algorithm_columns: bool
    extra_args: list[str]
    duration_s: float
    tests_folder: str | None
    result_file: str | None
    gpus_per_process: int
    label: str


@dataclass(frozen=True)
class Launch:
    """How processes are started on the nodes, and in what environment."""

    launcher: str = "none"
    hosts: list[str] = field(default_factory=list)
    user: str | None = None
    mpi_folder: str | None = None
    mpirun: str | None = None
    """Its full path, once it has been found."""
    ssh_config: str | None = None
    """Read by mpirun's ssh in place of the user's own."""
    mpi_interface: str | None = None
    mpi_pml: str | None = None
    launcher_args: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    """Wins over `env_script`, which wins over `host_env`, which wins over `default_env`."""
    env_script: str | None = None
    host_env: dict[str, dict[str, str]] = field(default_factory=dict)
    default_env: dict[str, str] = field(default_factory=dict)
    fallback_env: dict[str, dict[str, str]] = field(default_factory=dict)
    """By host. Used only where the site has not set the variable in any way, RCCL's own files included."""
    path: list[str] = field(default_factory=list)
    library_path: list[str] = field(default_factory=list)

    def has_argument(self, pattern: str) -> bool:
        return any(re.match(pattern, word) for word in self.launcher_args)


@dataclass(frozen=True)
class Request(Launch):
    collective: str = "all_reduce"
    min_bytes: int = 8
    max_bytes: int = 8 << 30
    step_factor: int = 2
    gpus: int = 8
    """On each node."""
    warmup_iterations: int | None = None
    iterations: int | None = None
    check_iterations: int | None = None
    cycles: int | None = None
    data_type: str | None = None
    operation: str | None = None
    collective_timeout_s: int | None = None
    algorithm_columns: bool = False
    extra_args: list[str] = field(default_factory=list)
    duration_s: float = 0
    """Makes this a soak: runs are repeated until their timed iterations add up to this."""
    tests_folder: str | None = None
    result_file: str | None = None
    gpus_per_process: int = 1
    """Under a launcher. Without one, a single process drives every GPU."""
    label: str = ""

    @classmethod
    def from_params(cls, params: Mapping[str, object]) -> Request:
        """Raises ValueError, in words fit for the user."""
        if unknown := sorted(set(params) - {entry.name for entry in fields(cls)}):
            raise ValueError(f"unknown settings: {', '.join(unknown)}")
        request = cls(**cast(RunParams, {name: value for name, value in params.items() if value is not None}))
        if problem := request._problem_with_run() or request._problem_with_ranks():
            raise ValueError(problem)
        return request

    def _problem_with_run(self) -> str:
        if self.collective not in COLLECTIVES:
            return f"collective must be one of {', '.join(COLLECTIVES)}"
        if not 0 < self.min_bytes <= self.max_bytes:
            return f"the first size, {self.min_bytes}, must be from 1 to the last size, {self.max_bytes}"
        least = {"step_factor": 2, "gpus": 1, "gpus_per_process": 1, "iterations": 1, "cycles": 1}
        for name in (*least, "warmup_iterations", "check_iterations", "collective_timeout_s", "duration_s"):
            if getattr(self, name) is not None and getattr(self, name) < least.get(name, 0):
                return f"{name} must be at least {least.get(name, 0)}"
        for variables in (self.env, self.default_env, *self.host_env.values(), *self.fallback_env.values()):
            for name, value in variables.items():
                if not VARIABLE_NAME.fullmatch(name) or not value or "\0" in value:
                    return f"{name!r} is not a variable with a value (an empty one can make MPI fall back silently)"
        for name in ("tests_folder", "result_file", "env_script", "mpi_folder"):
            if not (getattr(self, name) or "/").startswith("/"):
                return f"{name} must be an absolute path, got {getattr(self, name)!r}"
        return ""

    def _problem_with_ranks(self) -> str:
        if self.launcher not in LAUNCHERS:
            return f"launcher must be one of {', '.join(LAUNCHERS)}"
        if (self.launcher == "none") != (not self.hosts):
            return "hosts and a launcher (mpirun or srun) go together: give both or neither"
        if bad := [host for host in self.hosts if not HOST_NAME.fullmatch(host)]:
            return f"{bad[0]!r} is not a host name or an IPv4 address"
        if len(set(self.hosts)) != len(self.hosts):
            return "hosts lists a node twice"
        if self.gpus % self.gpus_per_process:
            return f"{self.gpus} GPUs cannot be shared out as {self.gpus_per_process} for each process"
        return "a collective needs at least two GPUs" if self.ranks < 2 else ""

    @property
    def program(self) -> str:
        return f"{self.collective}_perf"

    @property
    def nodes(self) -> int:
        return len(self.hosts) or 1

    @property
    def ranks(self) -> int:
        return self.nodes * self.gpus

    @property
    def processes_per_node(self) -> int:
        return self.gpus // self.gpus_per_process if self.hosts else 1

    @property
    def sizes(self) -> list[int]:
        sizes = [self.min_bytes]
        while sizes[-1] * self.step_factor <= self.max_bytes:
            sizes.append(sizes[-1] * self.step_factor)
        return sizes

    def arguments(self) -> list[str]:
        flags = {
            "-b": size_argument(self.min_bytes),
            "-e": size_argument(self.max_bytes),
            "-f": self.step_factor,
            "-g": self.gpus // self.processes_per_node,
            "-w": self.warmup_iterations,
            "-n": self.iterations,
            "-c": self.check_iterations,
            "-N": None if self.cycles == 1 else self.cycles,  # Builds from 2024 lack the flag.
            "-d": self.data_type,
            "-o": self.operation,
            "-T": self.collective_timeout_s,
        }
        return [str(word) for pair in flags.items() if pair[1] is not None for word in pair] + self.extra_args
