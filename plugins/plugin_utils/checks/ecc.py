"""Memory errors of the GPUs, and whether the GPUs would report one at all."""

from __future__ import annotations

from collections.abc import Iterator

from ...module_utils.base.cmdline import split
from ...module_utils.base.facts import Gpu, Inventory
from ..model import values
from ..model.checks import FAIL, UNTIL_PARTS_CHANGE, WARN, Check, Finding, Mender, Reason, Rule
from ..model.clues import Clues, in_amd_smi, in_facts, key
from .evidence import demand, each_gpu, from_smi, host_of, not_recorded, not_verified, predates_ecc_blocks
from .gpu import REPLACE

EXPECTED = "no uncorrectable memory error"
MEMORY_BLOCK, XGMI_BLOCK = "UMC", "XGMI_WAFL"
UNCORRECTED = "uncorrectable|deferred"


def counts_of(address: str, gpu: Gpu, kinds: str, *block: str) -> Clues:
    """Where errors of these kinds are counted. A count of ten digits is amd-smi's way to give none."""
    line = rf'"(?:total_)?(?:{kinds})(?:_count)?": "?[1-9]\d{{0,8}}\b'
    return in_amd_smi("metric", gpu.get("smi_index"), *block, line=line), in_facts("gpus", address, *block, line=line)


def reporting_off(facts: Inventory, gpu: Gpu, blocks: list[str]) -> Iterator[Finding]:
    states = gpu.get("ecc_block_state") or {}
    if off := [block for block in blocks if states.get(block) in ("DISABLED", "NONE")]:
        tokens = split(host_of(facts).get("cmdline") or "")[0]
        named = " and ".join(token.text for token in tokens if token.key in ("amdgpu.ras_enable", "amdgpu.ras_mask"))
        remedy = (
            f"Remove {named} from the kernel's command line and reboot."
            if named
            else "Remove amdgpu's options ras_enable and ras_mask from /etc/modprobe.d, and read `dmesg | grep -i ras`."
        )
        observed, mender = f"error reporting is off for {', '.join(off)}", Mender.SITE if named else Mender.VENDOR
        clue = in_amd_smi("static", gpu.get("smi_index"), line=f'(?:{"|".join(map(key, off))})"(?:DISABLED|NONE)')
        yield Finding(FAIL, observed, "ENABLED in amd-smi static", remedy=remedy, mended_by=mender, clues=(clue,))


def _retired_pages(gpu: Gpu) -> int:
    pages = gpu.get("bad_pages", {})
    return (pages.get("retired") or 0) + (pages.get("pending") or 0)


def _faults(gpu: Gpu, most_retired: float) -> Iterator[str]:
    for kind in ("uncorrectable", "deferred"):
        if count := gpu.get("counters", {}).get(f"ecc_{kind}"):
            yield f"{count} {kind} ECC errors"
    if gpu.get("bad_page_threshold_exceeded"):
        yield f"more bad pages than the GPU's threshold ({_retired_pages(gpu)} retired)"
    elif (retired := _retired_pages(gpu)) > most_retired:
        yield f"{retired} retired pages, where {most_retired} are allowed"
    if stuck := gpu.get("bad_pages", {}).get("unreservable"):
        yield f"{stuck} bad pages that could not be retired"


def _errors(address: str, gpu: Gpu, rule: Rule) -> Iterator[Finding]:
    corrected, retired = gpu.get("counters", {}).get("ecc_correctable") or 0, _retired_pages(gpu)
    pages = (in_facts("gpus", address, "bad_pages", line=r'": [1-9]'),)
    if faults := ", ".join(_faults(gpu, rule["max_retired_pages"])):
        counted = any(gpu.get("counters", {}).get(f"ecc_{kind}") for kind in ("uncorrectable", "deferred"))
        code = Reason.ERRORS_COUNTED if counted else Reason.BAD_PAGES
        clues = counts_of(address, gpu, UNCORRECTED) if counted else pages
        yield Finding(FAIL, faults, EXPECTED, address, REPLACE, UNTIL_PARTS_CHANGE, code=code, clues=clues)
    elif corrected or retired:
        observed = f"{corrected} corrected ECC errors, {retired} retired pages"
        clues = counts_of(address, gpu, "correctable") if corrected else pages
        yield Finding(WARN, observed, "none", address, "Watch whether the counts grow during burn-in.", clues=clues)
        if retired and gpu.get("bad_page_threshold_exceeded") is None:
            observed = "amd-smi does not say whether the retired pages exceed the GPU's own threshold"
            yield not_verified(observed, "They were held to the limit max_retired_pages. See log.driver as well.")


def _gaps(facts: Inventory, gpu: Gpu, rule: Rule) -> Iterator[Finding]:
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


def ecc(facts: Inventory, rule: Rule) -> list[Finding]:
    def examine(address: str, gpu: Gpu) -> Iterator[Finding]:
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
