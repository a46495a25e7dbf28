"""CVS's RCCL configuration, flat (2025) or nested (2026), as limits of this collection's checks."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypedDict, cast

from ....module_utils.tools.rccl.bandwidth import Thresholds
from ...checks.rccl import runs
from ...checks.rccl.thresholds import by_size, collective, size
from ...model import values
from ...model.values import BadInput, Converter, count, flag, text, within
from .document import filled_in, read_document

SECTIONS = ("mpi_params", "rccl_test_params", "cvs_params")
NIC_VENDORS = {"thor": "14e4", "ainic": "1dd8", "connectx": "15b3"}
SAME_NAME = (
    *("nccl_ib_timeout", "nccl_ib_sl", "nccl_ib_tc", "nccl_ib_split_data_on_qps", "nccl_cumem_enable"),
    *("nccl_net_plugin", "nccl_socket_ifname", "ib_rx_queue_len", "hcoll_enable_mcast_all", "ucx_tls"),
)
VARIABLES = {
    **{key: key.upper() for key in SAME_NAME},
    "ib_hca_list": "NCCL_IB_HCA",
    "net_dev_list": "UCX_NET_DEVICES",
    "gid_index": "NCCL_IB_GID_INDEX",
    "qp_count": "NCCL_IB_QPS_PER_CONNECTION",
    "debug_level": "NCCL_DEBUG",
}
SWEPT = {
    "rccl_algo": "algorithm",
    "rccl_protocol": "protocol",
    "qp_scale": "qp_scale",
    "nccl_pxn_disable": "pxn_disable",
}
RENAMED = {
    "start_msg_size": "min_bytes",
    "end_msg_size": "max_bytes",
    "step_function": "step_factor",
    "warmup_iterations": "warmup_iterations",
    "no_of_iterations": "iterations",
    "check_iteration_count": "check_iterations",
    "no_of_cycles": "cycles",
    "data_types": "data_types",
    "rccl_timeout": "collective_timeout_s",
    "output_algo_proto_channels": "algorithm_columns",
    "cvs_exec_timeout": "timeout_s",
    "rccl_result_file": "result_file",
    "verify_bw_dip": "bandwidth_dip",
    "verify_lat_dip": "latency_dip",
}
# What the 2025 suite sets on every run across nodes.
FLAT_DEFAULT_ENV = {
    "UCX_UNIFIED_MODE": "y",
    "NCCL_IB_PCI_RELAXED_ORDERING": "1",
    "NCCL_MIN_NCHANNELS": "64",
    "NCCL_MAX_NCHANNELS": "64",
}


def absolute_path(value: object) -> str:
    if not text(value).startswith("/"):
        raise BadInput(f"expected an absolute path, got {text(value)[:80]!r}")
    return posixpath.normpath(text(value))


def _debug_level(value: object) -> str:
    level = values.known_name(text(value), ("VERSION", "ERROR", "WARN", "INFO", "ABORT", "TRACE"), "level")
    return "WARN" if level == "ERROR" else level  # RCCL has no such level, and then hides its warnings too.


KEYS: dict[str, Converter] = {
    **dict.fromkeys(VARIABLES, runs.setting),
    **dict.fromkeys(SWEPT, values.list_of(runs.setting, commas=True)),
    **{key: runs.RUN_LIMITS[limit] for key, limit in RENAMED.items()},
    **dict.fromkeys(("no_of_nodes", "no_of_global_ranks", "no_of_local_ranks", "ranks_per_node"), count),
    **dict.fromkeys(
        ("rccl_dir", "rccl_tests_dir", "mpi_dir", "mpi_path_var", "rocm_path_var", "rccl_path_var"), absolute_path
    ),
    **dict.fromkeys(("oob_port", "mpi_oob_port", "pairwise_results_file"), text),
    **dict.fromkeys(("cluster_snapshot_debug", "verify_bus_bw"), flag),
    "threads_per_gpu": count,
    "gid_index": lambda value: str(runs.whole(value)),
    "qp_count": lambda value: str(count(value)),
    "debug_level": _debug_level,
    "env_source_script": lambda value: None if text(value).lower() == "none" else absolute_path(value),
    "rccl_collective": values.list_of(collective, commas=True),
    "mpi_pml": values.one_of("auto", "ucx", "ob1"),
    "nic_model": values.one_of(*NIC_VENDORS),
    "pairwise_min_bw": values.number,
    "regression": runs.sweep,
    "results": values.mapping,
}


class _Keys(TypedDict, total=False):
    """The converted keys that are read by name. The others are only passed on."""

    rccl_collective: list[str]
    data_types: list[str]
    no_of_nodes: int
    no_of_global_ranks: int
    no_of_local_ranks: int
    ranks_per_node: int
    threads_per_gpu: int
    rccl_dir: str
    rccl_tests_dir: str
    mpi_dir: str
    mpi_path_var: str
    rocm_path_var: str
    rccl_path_var: str
    env_source_script: str
    ib_hca_list: str
    gid_index: str
    nic_model: str
    verify_bus_bw: bool
    pairwise_min_bw: float
    pairwise_results_file: str
    regression: dict[str, list[str]]
    results: dict[str, object]


@dataclass(frozen=True)
class RcclConfig:
    nodes: int | None
    """In each run: 1 for a single-node file, and None for as many as there are."""
    collectives: list[str]
    limits: runs.Limits
    """Those of `runs.RUN_LIMITS` that the file sets."""
    fabric: Mapping[str, object]
    """Defaults for the `acceptance_fabric_*` variables, by the rest of their names."""
    nic_vendor: str | None
    pair_minimum_gbps: float
    pair_results_file: str | None
    notes: list[str]


def read_rccl_config(path: str, user: str) -> RcclConfig:
    config: RcclConfig = within(path, lambda file: _config(filled_in(read_document(file), user)), path)
    return config


def _flattened(document: Mapping[str, object]) -> tuple[list[tuple[str, object]], bool]:
    """Every key with its value, and whether the file has sections."""
    top = values.fields({"rccl": values.mapping}, required=["rccl"])(document)["rccl"]
    entries = [(key, value) for key, value in top.items() if key.lower() not in SECTIONS]
    nested = len(entries) < len(top)
    for name in (key for key in top if key.lower() in SECTIONS):
        entries += within(name, values.mapping, top[name]).items()
    return entries, nested


def _converted(entries: list[tuple[str, object]]) -> _Keys:
    """All the mistakes are named at once."""
    keys = {}
    mistakes = []
    for key, value in entries:
        try:
            name = values.known_name(key, [*KEYS, *SECTIONS], "key")
            if name in keys or name in SECTIONS:
                raise BadInput(f"the key '{name}' is given twice or in the wrong place")
            if value is not None and str(value).strip():
                keys[name] = within(name, KEYS[name], value)
        except BadInput as mistake:
            mistakes.append(str(mistake))
        if len(mistakes) == 10:
            break
    if mistakes:
        raise BadInput("; ".join(mistakes))
    return cast(_Keys, {key: value for key, value in keys.items() if value is not None})


def _ranks(keys: _Keys) -> tuple[int | None, int | None]:
    """Nodes, and processes on each."""
    nodes, total = keys.get("no_of_nodes"), keys.get("no_of_global_ranks")
    local = keys.get("ranks_per_node", keys.get("no_of_local_ranks"))
    if local != keys.get("no_of_local_ranks", local):
        raise BadInput(f"ranks_per_node ({local}) contradicts no_of_local_ranks ({keys['no_of_local_ranks']})")
    if total:
        nodes, local = nodes or max(total // (local or 8), 1), local or max(total // (nodes or total // 8 or 1), 1)
        if nodes * local != total:
            raise BadInput(f"no_of_global_ranks ({total}) contradicts no_of_nodes ({nodes}) x ranks per node ({local})")
    return nodes or (None if "mpi_dir" in keys else 1), local


def _thresholds(keys: _Keys, nodes: int | None, local: int) -> Thresholds:
    results = keys.get("results", {})
    if not set(results) & set(NIC_VENDORS):
        by_name = values.mapping_of(values.fields({"bus_bw": by_size}, required=["bus_bw"]), keys=collective)(results)
        return {str(nodes or "any"): {name: entry["bus_bw"] for name, entry in by_name.items()}} if by_name else {}
    table: Thresholds = {}
    cells = values.mapping_of(
        lambda cell: values.positive(values.mapping(cell).get("bus_bw")), lambda key: str(size(key))
    )
    for key, sizes in values.mapping(results.get(keys.get("nic_model", "ainic"))).items():
        if not (named := re.fullmatch(r"(\w+)-(\w+)-([0-9]{1,7})", key)):
            raise BadInput(f"expected a key such as all_reduce_perf-float-16, got {key[:80]!r}")
        if named[2] == "_".join(keys.get("data_types", ["float"])) and not int(named[3]) % local:
            table.setdefault(str(int(named[3]) // local), {})[collective(named[1])] = within(key, cells, sizes)
    return table


def _renamed(keys: _Keys, names: Mapping[str, str]) -> dict[str, object]:
    return {name: keys.get(key) for key, name in names.items() if key in keys}


def _environment(keys: _Keys) -> dict[str, str]:
    return {name: str(value) for name, value in _renamed(keys, VARIABLES).items()}


def _places(keys: _Keys) -> dict[str, str | list[str]]:
    mpi = keys.get("mpi_path_var", keys.get("mpi_dir", "").removesuffix("/bin"))
    prefixes = list(filter(None, (mpi, keys.get("rocm_path_var"))))
    places: dict[str, str | list[str] | None] = {
        "tests_folder": keys.get("rccl_tests_dir") or (keys.get("rccl_dir") and f"{keys['rccl_dir']}/build"),
        "path": [f"{prefix}/bin" for prefix in prefixes],
        "library_path": list(filter(None, (keys.get("rccl_path_var"), *(f"{prefix}/lib" for prefix in prefixes)))),
        "env_script": keys.get("env_source_script"),
    }
    return {name: place for name, place in places.items() if place}


def _fabric(keys: _Keys) -> Mapping[str, object]:
    listed = keys.get("ib_hca_list", "").lstrip("=")
    devices = [] if listed.startswith("^") else [name.strip().partition(":")[0] for name in listed.split(",")]
    settings = {
        "mpi_folder": keys.get("mpi_dir"),
        "mpi_interface": keys.get("mpi_oob_port", keys.get("oob_port")),
        "mpi_pml": None if keys.get("mpi_pml") == "auto" else keys.get("mpi_pml"),
        "devices": devices if len(devices) > 1 else None,  # A single word is a prefix, such as mlx5.
        "gid_index": int(keys["gid_index"]) if "gid_index" in keys else None,
        "env": _environment(keys),
    }
    return {**_places(keys), **{name: value for name, value in settings.items() if value is not None}}


def _limits(keys: _Keys, nested: bool) -> runs.Limits:
    nodes, local = _ranks(keys)
    threads = keys.get("threads_per_gpu", 1)
    table = within("results", lambda _: _thresholds(keys, nodes, local or 8), None)
    enforced = keys.get("verify_bus_bw", False)
    if enforced and not table:
        raise BadInput("verify_bus_bw is on, but results holds no threshold for this run")
    swept = {name: choices for name, choices in _renamed(keys, SWEPT).items() if choices}
    limits = {
        **_renamed(keys, RENAMED),
        **_places(keys),
        "gpus": local and local * threads,
        "env": _environment(keys),
        "sweep": runs.sweep(swept) | keys.get("regression", {}),
        "thresholds": table or None,
        "enforce_thresholds": enforced,
    }
    if nodes != 1:
        limits |= {"gpus_per_process": threads, "default_env": {} if nested else FLAT_DEFAULT_ENV}
    return limits


def _config(document: Mapping[str, object]) -> RcclConfig:
    entries, nested = _flattened(document)
    keys = _converted(entries)
    if not (collectives := list(dict.fromkeys(keys.get("rccl_collective", [])))):
        raise BadInput("rccl_collective lists no program")
    (nodes, _local), limits = _ranks(keys), _limits(keys, nested)
    for name in collectives:
        runs.expand(name, {**runs.RUN_DEFAULTS, **limits}, 8)
    unused = sorted({name for listed in (limits["thresholds"] or {}).values() for name in listed} - set(collectives))
    notes = [f"the threshold for {name}_perf is not evaluated: rccl_collective does not list it" for name in unused]
    vendor = NIC_VENDORS.get(keys.get("nic_model", ""))
    pairs = (keys.get("pairwise_min_bw", 0), keys.get("pairwise_results_file"))
    return RcclConfig(nodes, collectives, limits, {} if nodes == 1 else _fabric(keys), vendor, *pairs, notes)
