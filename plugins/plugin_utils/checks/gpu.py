"""The GPUs at rest: presence, driver, configuration, temperature and memory errors."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from .. import values
from .evidence import NoEvidence, each_gpu, from_smi, need
from .model import FAIL, PASS, UNTIL_PARTS_CHANGE, UNTIL_SETUP_CHANGES, WARN, Check, Facts, Finding, Rule

REPLACE = "Report this GPU to the server's maker, with its serial number and the evidence."


def count(facts: Facts, rule: Rule) -> Iterator[Finding]:
    gpus, wanted_id, wanted = need(facts, "gpus"), rule.gpu["device_id"], rule.gpu["count"]
    found = Counter(gpu["device_id"] for gpu in gpus.values())
    names = {**{gpu["device_id"]: gpu.get("market_name") for gpu in gpus.values()}, **rule.gpu.get("models", {})}
    observed = ", ".join(f"{number} x {names.get(id_) or 'AMD GPU'} (1002:{id_})" for id_, number in found.items())
    expected = f"{wanted} x {rule.gpu['model']} (1002:{wanted_id})"
    if found[wanted_id] == wanted:
        yield Finding(PASS, observed, expected)
    elif found and not found[wanted_id]:
        remedy = "This is another model. Compare the delivery with the order, or correct acceptance_profile."
        yield Finding(FAIL, observed, expected, remedy=remedy)
    else:
        present = [address for address, gpu in gpus.items() if gpu["device_id"] == wanted_id]
        observed = f"{observed}, at {', '.join(present)}" if present else "no AMD GPU on the PCI bus"
        remedy = "Make sure of pci=realloc=off and reboot. If that does not help, have the maker check the modules."
        yield Finding(FAIL, observed, expected, remedy=remedy, stands=UNTIL_SETUP_CHANGES if present else "")


def driver(facts: Facts, rule: Rule) -> list[Finding]:
    state, expected = need(facts, "driver"), "bound to amdgpu"

    def examine(address: str, gpu: Facts) -> Iterator[Finding]:
        if gpu["driver"] != "amdgpu":
            observed = f"bound to {gpu['driver']}" if gpu["driver"] else "no driver is bound"
            yield Finding(FAIL, observed, expected, address, "Read why in `dmesg | grep amdgpu`; see log.driver.")

    findings = each_gpu(facts, rule, examine, expected)
    if not state["loaded"]:
        observed = "; ".join(filter(None, ["the driver is not loaded", facts["unreadable"].get("modprobe")]))
        return [Finding(FAIL, observed, expected, remedy="Install amdgpu-dkms and run `modprobe amdgpu`.")]
    if not state["kfd"]:
        findings.append(Finding(FAIL, "/dev/kfd is missing", "/dev/kfd", remedy="Read why in `dmesg | grep kfd`."))
    if facts.get("driver_loaded_now") and findings[0].status == PASS:
        return [Finding(PASS, f"{findings[0].observed} (loaded by this run)", expected)]
    return findings


def vram(facts: Facts, rule: Rule) -> list[Finding]:
    floor = rule["gib"] * 1024 * rule["min_percent"] / 100
    expected = f"at least {floor:.0f} MiB of VRAM"

    def examine(address: str, gpu: Facts) -> Iterator[Finding]:
        size = from_smi(facts, gpu.get("vram_mib"), "static", "VRAM size")
        if size < floor:
            whole = (gpu["compute_partition"], gpu["memory_partition"]) == ("SPX", "NPS1")
            remedy, stands = (REPLACE, UNTIL_PARTS_CHANGE) if whole else ("See gpu.partition.", "")
            yield Finding(FAIL, f"{size} MiB", expected, address, remedy, stands)

    return each_gpu(facts, rule, examine, expected)


def partition(facts: Facts, rule: Rule) -> list[Finding]:
    expected = f"{rule['compute']}/{rule['memory']}".upper()

    def examine(address: str, gpu: Facts) -> Iterator[Finding]:
        if not gpu["compute_partition"] or not gpu["memory_partition"]:
            raise NoEvidence("the driver shows no partition mode", "See gpu.driver.")
        if (mode := f"{gpu['compute_partition']}/{gpu['memory_partition']}".upper()) != expected:
            remedy = (
                f"Run `amd-smi set --memory-partition {rule['memory']}`, then `--compute-partition {rule['compute']}`."
            )
            yield Finding(FAIL, mode, expected, address, remedy)

    return each_gpu(facts, rule, examine, expected)


def power_cap(facts: Facts, rule: Rule) -> list[Finding]:
    expected = f"a cap of {rule['watts']} W"

    def examine(address: str, gpu: Facts) -> Iterator[Finding]:
        if (cap := from_smi(facts, gpu.get("power_cap_w"), "static", "power cap")) != rule["watts"]:
            yield Finding(WARN, f"{cap} W", expected, address, "Ask the server's maker whether this cap is intended.")

    return each_gpu(facts, rule, examine, expected)


def idle(facts: Facts, rule: Rule) -> list[Finding]:
    expected = f"unused and below {rule['fail_from_c']} C"
    free_it = "Stop whatever uses the GPU; `amd-smi process` lists it."

    def examine(address: str, gpu: Facts) -> Iterator[Finding]:
        samples = from_smi(facts, gpu.get("idle_samples"), "monitor", "reading for this GPU")

        def lowest(key: str) -> float:
            readable = [sample[key] for sample in samples if sample[key] is not None]
            return float(from_smi(facts, min(readable, default=None), "monitor", key))

        for key, place in (("hotspot_c", "hotspot"), ("memory_c", "memory")):
            if (heat := lowest(key)) >= min(rule["warn_from_c"], rule["fail_from_c"]):
                status = FAIL if heat >= rule["fail_from_c"] else WARN
                limit = f"below {rule['fail_from_c' if status == FAIL else 'warn_from_c']} C"
                remedy = "Check the coolant or air flow, and the seating of this GPU's cold plate or heat sink."
                yield Finding(status, f"{place} at {heat:g} C when idle", limit, address, remedy)
        for key, unit in (("gfx_percent", "compute"), ("memory_percent", "memory")):
            if (use := lowest(key)) > rule["max_use_percent"]:
                observed = f"{unit} use of {use:g} % or more in each of {len(samples)} samples"
                yield Finding(FAIL, observed, f"{rule['max_use_percent']} %", address, free_it)
        # Memory held by another process makes the HBM tests fail as if the hardware were bad.
        if (used := from_smi(facts, gpu.get("vram_used_mib"), "metric", "VRAM use")) > rule["max_vram_used_mib"]:
            yield Finding(
                FAIL, f"{used} MiB of VRAM in use", f"at most {rule['max_vram_used_mib']} MiB", address, free_it
            )

    return each_gpu(facts, rule, examine, expected)


def ecc(facts: Facts, rule: Rule) -> list[Finding]:
    expected = "no uncorrectable memory error"

    def examine(address: str, gpu: Facts) -> Iterator[Finding]:
        counters, pages = gpu.get("counters") or {}, gpu.get("bad_pages") or {}
        faults = [
            f"{counters[f'ecc_{kind}']} {kind} ECC errors"
            for kind in ("uncorrectable", "deferred")
            if counters.get(f"ecc_{kind}")
        ]
        if gpu.get("bad_page_threshold_exceeded"):
            faults.append("more bad pages than the GPU's threshold")
        if pages.get("unreservable"):
            faults.append(f"{pages['unreservable']} bad pages that could not be retired")
        if faults:
            yield Finding(FAIL, ", ".join(faults), expected, address, REPLACE, UNTIL_PARTS_CHANGE)
        from_smi(facts, counters.get("ecc_uncorrectable"), "metric", "ECC count")
        from_smi(facts, gpu.get("bad_pages"), "bad-pages", "list for this GPU")
        retired = (pages.get("retired") or 0) + (pages.get("pending") or 0)
        if not faults and (counters["ecc_correctable"] or retired):
            observed = f"{counters['ecc_correctable'] or 0} corrected ECC errors, {retired} retired pages"
            yield Finding(WARN, observed, "none", address, "Watch whether the counts grow during burn-in.")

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
    ),
    Check(
        "gpu.partition", "health", "No GPU is partitioned", partition, {"compute": values.text, "memory": values.text}
    ),
    Check("gpu.power_cap", "health", "The power cap is the model's (advice)", power_cap, {"watts": values.positive}),
    Check(
        "gpu.idle",
        "health",
        "The GPUs are unused and cool",
        idle,
        dict.fromkeys(("fail_from_c", "warn_from_c", "max_use_percent", "max_vram_used_mib"), values.number),
        at_rest=True,
    ),
    Check("gpu.ecc", "health", "No GPU has had an uncorrectable memory error", ecc),
]
