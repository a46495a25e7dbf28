"""From a rule's limits to what MaxText is told. The settings are those with which AMD trains Llama on MI355X."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import TypedDict

from ....module_utils.base.secrets import without_secret_arguments
from ....module_utils.tools.training.result import Criteria, TrainingParams
from ...model import values
from ...model.checks import Rule
from ...model.values import BadInput, optional
from ..figures import Limit, percentage
from ..rccl import runs

SINGLE_NODE, MULTI_NODE = "workload.jax_single_node", "workload.jax_multi_node"
LAUNCH = "launch"
"""The limit that the `acceptance_training_*` variables add. A rule without it asks for an attestation."""
LLAMA_70B, LLAMA_405B, NODES_FOR_405B = "llama3.1-70b", "llama3.1-405b", 4
LONGEST_S = 7 * 86400
STARTING_S = 1200
"""A guess at two starts and the short run, for estimates."""
MOST_SETTINGS_CHARACTERS = 8000

MAXTEXT = {
    "attention": "cudnn_flash_te",
    "dtype": "bfloat16",
    "weight_dtype": "bfloat16",
    "remat_policy": "full",
    "max_target_length": "8192",
    "max_segments_per_seq": "32",
    "use_iota_embed": "true",
    "logits_dot_in_fp32": "false",
    "megablox": "false",
    # By default the schedule follows the number of steps, and then no two nodes would compute the same losses.
    "learning_rate_schedule_steps": "10000",
    "warmup_steps_fraction": "0.01",
}
ALONE = {"per_device_batch_size": "6"}
TOGETHER = {"per_device_batch_size": "2", "dcn_data_parallelism": "1", "dcn_fsdp_parallelism": "-1"}
# Nothing is read, kept or sent anywhere.
FIXED = {
    "run_name": "acceptance",
    "dataset_type": "synthetic",
    "jax_cache_dir": "''",
    "skip_jax_distributed_system": "true",
    **dict.fromkeys(
        ("enable_checkpointing", "enable_tensorboard", "enable_goodput_recording", "monitor_goodput"), "false"
    ),
}
RESERVED = {*FIXED, "model_name", "hardware", "steps", "base_config", "base_output_directory", "metrics_file"}
XLA_FLAGS = (
    *("autotune_level=0", "memory_limit_slop_factor=95", "enable_latency_hiding_scheduler=true"),
    *("enable_command_buffer=", "enable_triton_gemm=false", "enable_cublaslt=true"),
    *("all_gather_combine_threshold_bytes=8589934592", "reduce_scatter_combine_threshold_bytes=8589934592"),
    "enable_all_gather_combine_by_dim=false",
)
OFFLINE = {"DECOUPLE_GCLOUD": "TRUE", "HF_HUB_OFFLINE": "1", "TPU_SKIP_MDS_QUERY": "1"}
ON_GPUS = {
    "XLA_FLAGS": " ".join(f"--xla_gpu_{flag}" for flag in XLA_FLAGS),
    "GPU_MAX_HW_QUEUES": "2",
    "RCCL_WARP_SPEED_AUTO": "0",  # AMD has seen it cause NaN losses on gfx950.
    "NVTE_CK_HOW_V3_BF16_CVT": "2",
    **dict.fromkeys(("NVTE_CK_IS_V3_ATOMIC_FP32", "NVTE_FUSED_ATTN_AOTRITON"), "0"),
    **dict.fromkeys(("HIP_FORCE_DEV_KERNARG", "HSA_FORCE_FINE_GRAIN_PCIE", "NVTE_ALLOW_NONDETERMINISTIC_ALGO"), "1"),
    **dict.fromkeys(("NVTE_USE_HIPBLASLT", "NVTE_FUSED_ATTN", "NVTE_FUSED_ATTN_CK"), "1"),
    **dict.fromkeys(("NVTE_CK_USES_FWD_V3", "NVTE_CK_USES_BWD_V3"), "1"),
}


class Launch(TypedDict):
    image: str | None
    python: str | None
    runtime: str | None
    mounts: list[str]
    env: dict[str, str]
    duration_s: float


def _recordable(settings: dict[str, str]) -> dict[str, str]:
    if len(str(settings)) > MOST_SETTINGS_CHARACTERS:
        raise BadInput(f"more than {MOST_SETTINGS_CHARACTERS} characters")
    for name, value in settings.items():
        if without_secret_arguments(setting := f"{name}={value}") != setting:
            raise BadInput(f"{name} looks like a secret. It would be recorded, and training needs no token")
    return settings


def _option(value: object) -> str:
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,80}", name := values.text(value).lower()):
        raise BadInput(f"{name[:80]!r} is not the name of an option of MaxText")
    if name in RESERVED:
        raise BadInput(
            f"{name} cannot be set here. See the limits model and hardware, and acceptance_training_duration"
        )
    return name


def _option_value(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else "''" if value == "" else values.text(value)


def options(value: object) -> dict[str, str]:
    return _recordable(values.mapping_of(_option_value, keys=_option)(value))


def environment(value: object) -> dict[str, str]:
    variables = _recordable(runs.environment(value))
    for name in variables:
        if name.startswith("M_"):
            raise BadInput(f"{name} would set an option of MaxText. Give it under `options` in acceptance_overrides")
        if name == "NCCL_IB_TC":
            raise BadInput(f"set acceptance_fabric_traffic_class in place of {name}, so that the class is checked")
        if name.startswith("NCCL_DEBUG") or name in OFFLINE:
            raise BadInput(f"{name} is set by this collection, which reads RCCL's log and keeps MaxText offline")
    return variables


def image(value: object) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][\w./:-]{0,254}(@sha256:[0-9a-f]{64})?", values.text(value), re.ASCII):
        raise BadInput("expected an image's name, such as rocm/jax-training:maxtext-v26.4, with no login in it")
    if "://" in values.text(value):
        raise BadInput("expected an image's name as `docker images` lists it, not a URL")
    return values.text(value)


def mount(value: object) -> str:
    if not (paths := re.fullmatch(r"(/[^:,\n\0]*)(?::(/[^:,\n\0]*))?(?::ro)?", values.text(value))):
        raise BadInput("expected /path/on/the/node or /path/on/the/node:/path/in/the/container")
    return f"{paths[1]}:{paths[2] or paths[1]}"


def duration(value: object) -> float:
    if not 0 < (seconds := values.duration(value)) <= LONGEST_S:
        raise BadInput("expected more than 0 s and at most 7 days")
    return seconds


def _limits(model: str, parameters_billion: float, hours: int) -> dict[str, Limit]:
    return {
        "model": (lambda value: values.text(value).lower(), model),
        "min_parameters_billion": (values.number, parameters_billion),
        "min_duration_s": (duration, hours * 3600),
        "hardware": (values.one_of("gpu", "cpu"), "gpu"),
        "devices": (optional(values.count), None),
        "options": (options, {}),
        "max_loss_rise_percent": (values.number, 5),
        "min_tflops_per_gpu": (optional(values.positive), None),
        "start_s": (duration, 3600),
        "stall_s": (duration, 900),
    }


LIMITS: Mapping[str, dict[str, Limit]] = {
    SINGLE_NODE: {**_limits(LLAMA_70B, 70, 1), "loss_tolerance_percent": (percentage, 1)},
    MULTI_NODE: {
        **_limits(LLAMA_405B, 405, 24),
        "min_nodes": (optional(values.count), None),
        "require_rdma": (values.flag, True),
        "rdma_networks": (values.pattern, "IB|ANP"),
        "straggler_percent": (percentage, 20),
    },
}


def criteria_of(rule: Rule) -> Criteria:
    fewest = rule.limits.get("min_nodes") or (NODES_FOR_405B if rule["model"] == LLAMA_405B else 2)
    return Criteria(
        hardware=rule["hardware"],
        devices=rule["devices"] or rule.gpu["count"],
        min_parameters_billion=rule["min_parameters_billion"],
        max_loss_rise_percent=rule["max_loss_rise_percent"],
        min_nodes=max(fewest, 2) if rule.id == MULTI_NODE else 1,
        rdma_networks=rule["rdma_networks"] if rule.limits.get("require_rdma") else None,
        straggler_percent=rule.limits.get("straggler_percent", 100),
    )


def params_of(rule: Rule) -> TrainingParams:
    launch: Launch = rule[LAUNCH]
    together, own = rule.id == MULTI_NODE, {"model_name": rule["model"], "hardware": rule["hardware"]}
    # RCCL's buffers for other nodes lie outside JAX's share of the memory.
    on_gpus = {**ON_GPUS, "XLA_PYTHON_CLIENT_MEM_FRACTION": "0.93" if together else "0.97"}
    return {
        **launch,
        "env": {**(on_gpus if rule["hardware"] == "gpu" else {"JAX_PLATFORMS": "cpu"}), **launch["env"], **OFFLINE},
        "maxtext": {**MAXTEXT, **(TOGETHER if together else ALONE), **rule["options"], **own, **FIXED},
        "start_s": rule["start_s"],
        "stall_s": rule["stall_s"],
        "criteria": criteria_of(rule),
    }
