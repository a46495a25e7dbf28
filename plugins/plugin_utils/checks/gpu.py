"""The GPUs at rest: presence, driver, configuration and temperature."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator

from ...module_utils.base.cmdline import split
from ...module_utils.base.facts import Gpu, IdleSample, Inventory
from ...module_utils.collect.smi import Sensor
from ..model import values
from ..model.checks import (
    FAIL,
    PASS,
    UNTIL_NEXT_READING,
    UNTIL_PARTS_CHANGE,
    UNTIL_SETUP_CHANGES,
    WARN,
    Blames,
    Check,
    Finding,
    Mender,
    Reason,
    Rule,
)
from .evidence import NoEvidence, each_gpu, from_metrics_table, from_smi, host_of, need

REPLACE = "Report this GPU to the server's maker, with its serial number and the evidence."
VIRTUAL_FUNCTIONS = {"74b5": "MI300X", "74b9": "MI325X", "75b0": "MI350X", "75b3": "MI355X"}
# The modules of amdgpu-dkms, and those of the kernel that amdgpu cannot load without.
DRIVER_MODULES = {"amdgpu", "amdkcl", "amdttm", "amd_sched", "amdxcp", "drm", "drm_kms_helper", "ttm", "gpu_sched"}
_REALLOC = r"\brealloc\b(?:=\w+)?"
_TEMPERATURES: dict[Sensor, str] = {"hotspot_c": "hotspot", "memory_c": "memory"}
_USES: dict[Sensor, str] = {"gfx_percent": "compute", "memory_percent": "memory"}


def _models_found(gpus: dict[str, Gpu], rule: Rule) -> str:
    found = Counter(gpu["device_id"] for gpu in gpus.values())
    names = {gpu["device_id"]: gpu.get("market_name") for gpu in gpus.values()}
    names.update(rule.gpu.get("models", {}).items())
    names.update({id_: f"{model} virtual function" for id_, model in VIRTUAL_FUNCTIONS.items()})
    return ", ".join(f"{number} x {names.get(id_) or 'AMD GPU'} (1002:{id_})" for id_, number in found.items())


def count(facts: Inventory, rule: Rule) -> Iterator[Finding]:
    gpus, wanted_id, wanted = need(facts, facts.get("gpus"), "gpus"), rule.gpu["device_id"], rule.gpu["count"]
    found, observed = Counter(gpu["device_id"] for gpu in gpus.values()), _models_found(gpus, rule)
    expected = f"{wanted} x {rule.gpu['model']} (1002:{wanted_id})"
    if found[wanted_id] == wanted:
        yield Finding(PASS, observed, expected)
    elif found.keys() & VIRTUAL_FUNCTIONS:
        remedy = "Test on bare metal, with SR-IOV unused: a virtual function hides links, bad pages and the power cap."
        yield Finding(FAIL, observed, expected, remedy=remedy, mended_by=Mender.SITE)
    elif found and not found[wanted_id]:
        remedy = "This is another model. Compare the delivery with the order, or correct acceptance_profile."
        yield Finding(FAIL, observed, expected, remedy=remedy)
    else:
        present = [address for address, gpu in gpus.items() if gpu["device_id"] == wanted_id]
        observed = f"{observed}, at {', '.join(present)}" if present else "no AMD GPU on the PCI bus"
        remedy = "Make sure of pci=realloc=off and reboot. If that does not help, have the maker check the modules."
        remedy += "" if present else " If this is a login or storage host, set acceptance_exclude for it."
        explained = re.findall(_REALLOC, host_of(facts).get("cmdline") or "")[-1:] != ["realloc=off"]
        yield Finding(
            FAIL,
            observed,
            expected,
            remedy=remedy,
            lasts=UNTIL_SETUP_CHANGES if explained else UNTIL_PARTS_CHANGE,
            code=Reason.PART_MISSING,
            blames=Blames.A_MISSING_GPU,
            explained_by=_REALLOC,
        )


def _keeps_driver_out(cmdline: str, device_id: str) -> list[str]:
    """The kernel arguments under which `modprobe amdgpu` cannot give it the GPUs."""
    tokens = split(cmdline)[0]
    modeset = [token.value for token in tokens if token.key == "amdgpu.modeset"][-1:]

    def blocks(key: str, value: str) -> bool:
        if key == "module_blacklist":
            return bool(DRIVER_MODULES & set(value.replace("-", "_").split(",")))
        if key in ("vfio_pci.ids", "pci_stub.ids"):
            return f"1002:{device_id}" in value.lower()
        if key == "initcall_blacklist":
            return "amdgpu_init" in value.split(",")
        if key == "amdgpu.modeset":
            return modeset == [value] == ["0"]
        return key == "nomodule" or (key == "nomodeset" and modeset != ["1"])

    return [token.text for token in tokens if blocks(token.key, token.value or "")]


def driver(facts: Inventory, rule: Rule) -> list[Finding]:
    state, expected = need(facts, facts.get("driver"), "driver"), "bound to amdgpu"
    blocking = " and ".join(_keeps_driver_out(host_of(facts).get("cmdline") or "", rule.gpu["device_id"]))
    unblock = (
        blocking and f"Remove {blocking} from the kernel's command line and reboot: it keeps amdgpu from the GPUs."
    )

    def examine(address: str, gpu: Gpu) -> Iterator[Finding]:
        if gpu["driver"] != "amdgpu":
            observed = f"bound to {gpu['driver']}" if gpu["driver"] else "no driver is bound"
            remedy = unblock or "Read why in `dmesg | grep amdgpu`; see log.driver."
            mender = Mender.SITE if unblock or gpu["driver"] else Mender.VENDOR
            yield Finding(FAIL, observed, expected, address, remedy, mended_by=mender)

    findings = each_gpu(facts, rule, examine, expected)
    if not state["loaded"]:
        observed = "; ".join(filter(None, ["the driver is not loaded", facts["unreadable"].get("modprobe")]))
        remedy = unblock or "Install amdgpu-dkms and run `modprobe amdgpu`."
        return [Finding(FAIL, observed, expected, remedy=remedy, mended_by=Mender.SITE)]
    if not state["kfd"]:
        remedy = unblock or "Read why in `dmesg | grep kfd`."
        mender = Mender.SITE if unblock else Mender.VENDOR
        findings.append(Finding(FAIL, "/dev/kfd is missing", "/dev/kfd", remedy=remedy, mended_by=mender))
    if facts.get("driver_loaded_now") and findings[0].status == PASS:
        return [Finding(PASS, f"{findings[0].observed} (loaded by this run)", expected)]
    return findings


def vram(facts: Inventory, rule: Rule) -> list[Finding]:
    floor = rule["gib"] * 1024 * rule["min_percent"] / 100
    expected = f"at least {floor:.0f} MiB of VRAM"

    def examine(address: str, gpu: Gpu) -> Iterator[Finding]:
        size = from_smi(facts, gpu.get("vram_mib"), "static", "VRAM size")
        if size < floor:
            whole = (gpu["compute_partition"], gpu["memory_partition"]) == ("SPX", "NPS1")
            remedy, lasts = (REPLACE, UNTIL_PARTS_CHANGE) if whole else ("See gpu.partition.", UNTIL_NEXT_READING)
            observed, mender = f"{size} MiB", Mender.VENDOR if whole else Mender.SITE
            yield Finding(FAIL, observed, expected, address, remedy, lasts, code=Reason.PART_MISSING, mended_by=mender)

    return each_gpu(facts, rule, examine, expected)


def partition(facts: Inventory, rule: Rule) -> list[Finding]:
    expected = f"{rule['compute']}/{rule['memory']}".upper()

    def examine(address: str, gpu: Gpu) -> Iterator[Finding]:
        if not gpu["compute_partition"] or not gpu["memory_partition"]:
            raise NoEvidence("the driver shows no partition mode", "See gpu.driver.")
        if (mode := f"{gpu['compute_partition']}/{gpu['memory_partition']}".upper()) != expected:
            remedy = (
                f"Run `amd-smi set --memory-partition {rule['memory']}`, then `--compute-partition {rule['compute']}`."
            )
            yield Finding(FAIL, mode, expected, address, remedy)

    return each_gpu(facts, rule, examine, expected)


def power_cap(facts: Inventory, rule: Rule) -> list[Finding]:
    expected = f"a cap of {rule['watts']} W"

    def examine(address: str, gpu: Gpu) -> Iterator[Finding]:
        if (cap := from_smi(facts, gpu.get("power_cap_w"), "static", "power cap")) != rule["watts"]:
            yield Finding(WARN, f"{cap} W", expected, address, "Ask the server's maker whether this cap is intended.")

    return each_gpu(facts, rule, examine, expected)


def _heat(address: str, samples: list[IdleSample], rule: Rule) -> Iterator[Finding]:
    remedy = "Check the coolant or air flow, and the seating of this GPU's cold plate or heat sink."
    # Under someone's load, the heat says nothing of the cooling.
    lasts = UNTIL_NEXT_READING if any(sample[use] for sample in samples for use in _USES) else UNTIL_PARTS_CHANGE
    for key, place in _TEMPERATURES.items():
        heat = min((float(value) for sample in samples if (value := sample[key]) is not None), default=None)
        if heat is not None and heat >= min(rule["warn_from_c"], rule["fail_from_c"]):
            status = FAIL if heat >= rule["fail_from_c"] else WARN
            limit = f"below {rule['fail_from_c' if status == FAIL else 'warn_from_c']} C"
            observed = f"{place} at {heat:g} C when idle"
            yield Finding(status, observed, limit, address, remedy, lasts, code=Reason.OVERHEATED, level=heat)


def idle(facts: Inventory, rule: Rule) -> list[Finding]:
    expected = f"unused and below {rule['fail_from_c']} C"
    free_it = "Stop whatever uses the GPU; `amd-smi process` lists it."

    def examine(address: str, gpu: Gpu) -> Iterator[Finding]:
        yield from _heat(
            address, [gpu["driver_sample"]] if "driver_sample" in gpu else gpu.get("idle_samples", []), rule
        )
        samples = from_smi(facts, gpu.get("idle_samples"), "monitor", "reading for this GPU")

        def lowest(key: Sensor) -> float:
            readable = [value for sample in samples if (value := sample[key]) is not None]
            return float(from_metrics_table(facts, gpu, min(readable, default=None), "monitor", key))

        for key in _TEMPERATURES:
            lowest(key)  # Each must have been read.
        for key, unit in _USES.items():
            if (use := lowest(key)) > rule["max_use_percent"]:
                observed = f"{unit} use of {use:g} % or more in each of {len(samples)} samples"
                yield Finding(FAIL, observed, f"{rule['max_use_percent']} %", address, free_it)
        # Memory held by another process makes the HBM tests fail as if the hardware were bad.
        if (used := from_smi(facts, gpu.get("vram_used_mib"), "metric", "VRAM use")) > rule["max_vram_used_mib"]:
            yield Finding(
                FAIL, f"{used} MiB of VRAM in use", f"at most {rule['max_vram_used_mib']} MiB", address, free_it
            )

    return each_gpu(facts, rule, examine, expected)


CHECKS = [
    Check("gpu.count", "health", "Exactly the expected GPUs are on the PCI bus", count),
    Check("gpu.driver", "health", "amdgpu is loaded and bound to every GPU", driver),
    Check(
        "gpu.vram",
        "health",
        "Every GPU has all its memory",
        vram,
        {"gib": values.positive, "min_percent": values.positive},
        mended_by=Mender.SITE,
    ),
    Check(
        "gpu.partition",
        "health",
        "No GPU is partitioned",
        partition,
        {"compute": values.text, "memory": values.text},
        mended_by=Mender.SITE,
    ),
    Check("gpu.power_cap", "health", "The power cap is the model's (advice)", power_cap, {"watts": values.positive}),
    Check(
        "gpu.idle",
        "health",
        "The GPUs are unused and cool",
        idle,
        dict.fromkeys(("fail_from_c", "warn_from_c", "max_use_percent", "max_vram_used_mib"), values.number),
        at_rest=True,
        mended_by=Mender.SITE,
    ),
]
