"""Memory errors of the GPUs, and whether the GPUs would report one at all."""

from __future__ import annotations

from collections.abc import Iterator

from ...module_utils.base.cmdline import split
from ...module_utils.base.machine import Facts
from ..model import values
from ..model.checks import FAIL, UNTIL_PARTS_CHANGE, WARN, Check, Finding, Rule
from .evidence import demand, each_gpu, from_smi, not_recorded, not_verified, predates_ecc_blocks
from .gpu import REPLACE

EXPECTED = "no uncorrectable memory error"
MEMORY_BLOCK, XGMI_BLOCK = "UMC", "XGMI_WAFL"


def reporting_off(facts: Facts, gpu: Facts, blocks: list[str]) -> Iterator[Finding]:
    states = gpu.get("ecc_block_state") or {}
    if off := [block for block in blocks if states.get(block) in ("DISABLED", "NONE")]:
        tokens = split((facts.get("host") or {}).get("cmdline") or "")[0]
        named = " and ".join(token.text for token in tokens if token.key in ("amdgpu.ras_enable", "amdgpu.ras_mask"))
        remedy = (
            f"Remove {named} from the kernel's command line and reboot."
            if named
            else "Remove amdgpu's options ras_enable and ras_mask from /etc/modprobe.d, and read `dmesg | grep -i ras`."
        )
        yield Finding(FAIL, f"error reporting is off for {', '.join(off)}", "ENABLED in amd-smi static", remedy=remedy)


def _errors(address: str, gpu: Facts, rule: Rule) -> Iterator[Finding]:
    counters, pages = gpu.get("counters") or {}, gpu.get("bad_pages") or {}
    retired = (pages.get("retired") or 0) + (pages.get("pending") or 0)
    faults = [
        f"{counters[f'ecc_{kind}']} {kind} ECC errors"
        for kind in ("uncorrectable", "deferred")
        if counters.get(f"ecc_{kind}")
    ]
    if gpu.get("bad_page_threshold_exceeded"):
        faults.append("more bad pages than the GPU's threshold")
    elif retired > rule["max_retired_pages"]:
        faults.append(f"{retired} retired pages, where {rule['max_retired_pages']} are allowed")
    if pages.get("unreservable"):
        faults.append(f"{pages['unreservable']} bad pages that could not be retired")
    if faults:
        yield Finding(FAIL, ", ".join(faults), EXPECTED, address, REPLACE, UNTIL_PARTS_CHANGE)
    elif counters.get("ecc_correctable") or retired:
        observed = f"{counters.get('ecc_correctable') or 0} corrected ECC errors, {retired} retired pages"
        yield Finding(WARN, observed, "none", address, "Watch whether the counts grow during burn-in.")
        if retired and gpu.get("bad_page_threshold_exceeded") is None:
            observed = "amd-smi does not say whether the retired pages exceed the GPU's own threshold"
            yield not_verified(observed, "They were held to the limit max_retired_pages. See log.driver as well.")


def _gaps(facts: Facts, gpu: Facts, rule: Rule) -> Iterator[Finding]:
    counters = gpu.get("counters") or {}
    from_smi(facts, counters.get("ecc_uncorrectable"), "metric", "ECC count")
    pages = from_smi(facts, gpu.get("bad_pages"), "bad-pages", "list for this GPU")
    if predates_ecc_blocks(gpu):
        yield not_recorded("whether error reporting is on")
    else:
        states = gpu.get("ecc_block_state") or {}
        uncounted = {
            block
            for block in (MEMORY_BLOCK, *rule["reporting_blocks"], *gpu["ecc_blocks"])
            if gpu["ecc_blocks"].get(block, {}).get("uncorrectable") is None
        }
        if others := ", ".join(sorted(uncounted - {MEMORY_BLOCK, XGMI_BLOCK})):
            remedy = "The driver does not count errors in every block. See log.driver for any that it logged."
            yield not_verified(f"amd-smi metric gave no error count for {others}", remedy)
        from_smi(facts, states.get(MEMORY_BLOCK), "static", f"ecc_block_state for {MEMORY_BLOCK}")
        if MEMORY_BLOCK in uncounted:
            from_smi(facts, None, "metric", f"count for {MEMORY_BLOCK}, so its total of errors leaves out the memory")
    yield from demand(facts, gpu, counters.get("ecc_deferred"), "metric", "count of deferred errors", since="6.1")
    yield from demand(facts, gpu, counters.get("ecc_correctable"), "metric", "count of corrected errors")
    yield from demand(facts, gpu, None if None in pages.values() else pages, "bad-pages", "list of bad pages (N/A)")


def ecc(facts: Facts, rule: Rule) -> list[Finding]:
    def examine(address: str, gpu: Facts) -> Iterator[Finding]:
        yield from _errors(address, gpu, rule)
        yield from reporting_off(facts, gpu, list(dict.fromkeys([MEMORY_BLOCK, *rule["reporting_blocks"]])))
        yield from _gaps(facts, gpu, rule)

    return each_gpu(facts, rule, examine, EXPECTED)


CHECKS = [
    Check(
        "gpu.ecc",
        "health",
        "Every GPU reports its errors, and none has had an uncorrectable one or too many bad pages",
        ecc,
        {"max_retired_pages": values.number, "reporting_blocks": values.list_of(values.text, commas=True)},
        {"max_retired_pages": 128, "reporting_blocks": ["GFX", "SDMA", "MMHUB"]},
    ),
]
