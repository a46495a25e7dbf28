"""The PCIe path above each GPU, and the xGMI links between them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from ...module_utils.base.facts import Gpu, Hop, Inventory
from ..model import values
from ..model.checks import (
    FAIL,
    UNTIL_ANY_PART_CHANGES,
    UNTIL_PARTS_CHANGE,
    WARN,
    Blames,
    Check,
    Finding,
    Reason,
    Rule,
)
from ..model.clues import Clue, Clues, in_amd_smi, in_facts, key, number
from .ecc import UNCORRECTED, XGMI_BLOCK, counts_of, reporting_off
from .evidence import (
    NoEvidence,
    demand,
    each_gpu,
    from_metrics_table,
    from_smi,
    gpus_of,
    not_recorded,
    not_verified,
    predates_ecc_blocks,
    rocm_before,
)

RESEAT = "Have the server's maker reseat or replace the module, retimer or cable on this link."
BASEBOARD = "Report this GPU and the baseboard to the server's maker."
RETRY_COUNTERS = ("l0_to_recovery", "nak_sent", "nak_received", "replay", "replay_roll_over")


def _place(hop: Hop, address: str) -> str:
    return "at the GPU" if hop["address"] == address else f"at bridge {hop['address']}"


def _errors(observed: str, expected: str, address: str, clues: Clues, remedy: str = RESEAT) -> Finding:
    code = Reason.ERRORS_COUNTED
    return Finding(FAIL, observed, expected, address, remedy, UNTIL_PARTS_CHANGE, code=code, clues=clues)


def _degraded(observed: str, expected: str, address: str, clues: Clues, remedy: str = RESEAT) -> Finding:
    return replace(_errors(observed, expected, address, clues, remedy), code=Reason.LINK_DEGRADED)


def _at_hop(address: str, hop: Hop, in_lspci: str, as_recorded: str) -> Clues:
    """lspci is run for AMD's devices only."""
    in_the_facts = in_facts("gpus", address, "hops", item=("address", hop["address"]), line=as_recorded)
    return Clue(("lspci",), (f"^{re.escape(hop['address'])} ",), in_lspci), in_the_facts


def _link_state(address: str, hop: Hop) -> Clues:
    in_lspci = rf"LnkSta:.*Speed {number(hop['speed_gts'] or 0)}GT/s.*Width x{hop['width']}\b"
    return _at_hop(address, hop, in_lspci, '"(?:speed_gts|width)"')


def _is_slow(speed_gts: float | None, width: int | None, rule: Rule) -> bool:
    return (speed_gts is not None and speed_gts < rule["speed_gts"]) or (width is not None and width < rule["width"])


def _link_faults(address: str, gpu: Gpu, rule: Rule, expected: str) -> Iterator[Finding]:
    hops = gpu["hops"][::-1]
    for hop in hops:
        if not hop["responding"]:
            clues = _at_hop(address, hop, r"Unknown header type 7f|\(rev ff\)", '"responding": false')
            yield _degraded(f"no answer {_place(hop, address)}", expected, address, clues)
            return
        if "FatalErr" in (hop["errors"] or []):
            clues = _at_hop(address, hop, r"DevSta:.*\sFatalErr\+", '"FatalErr"')
            yield _errors(f"FatalErr+ {_place(hop, address)}", "FatalErr-", address, clues)
    if slow := [hop for hop in hops if _is_slow(hop["speed_gts"], hop["width"], rule)]:
        observed = ", ".join(f"{hop['speed_gts'] or 0:g} GT/s x{hop['width']} {_place(hop, address)}" for hop in slow)
        clues = _link_state(address, slow[0])
        if any(_is_slow(hop["max_speed_gts"], hop["max_width"], rule) for hop in slow):
            remedy = "A port is limited to this. Set the PCIe generation and bifurcation in the BIOS."
            yield Finding(FAIL, observed, expected, address, remedy, clues=clues)
        else:
            blames = Blames.ITS_SUBJECT_OR_THE_HOST if slow[0] is hops[0] else Blames.ITS_SUBJECT  # The root port.
            yield replace(_degraded(observed, expected, address, clues), blames=blames)


def pcie_link(facts: Inventory, rule: Rule) -> list[Finding]:
    expected = f"{rule['speed_gts']} GT/s x{rule['width']}"

    def examine(address: str, gpu: Gpu) -> Iterator[Finding]:
        yield from _link_faults(address, gpu, rule, expected)
        hops = [hop for hop in gpu["hops"] if hop["responding"]]
        # CorrErr+ and UnsupReq+ are set on most working devices by bus enumeration alone.
        if noisy := [_place(hop, address) for hop in hops if "NonFatalErr" in (hop["errors"] or [])]:
            remedy = "Watch gpu.pcie_errors during burn-in."
            yield Finding(WARN, f"NonFatalErr+ {', '.join(noisy)}", "NonFatalErr-", address, remedy)
        if len(gpu["hops"]) < 2:
            raise NoEvidence(
                "no bridge is visible above the GPU", "Test on bare metal: a virtual machine hides the link."
            )
        if any(hop["errors"] is None for hop in hops):
            raise NoEvidence("the PCIe error status could not be read", "Run with root privileges.")
        if blind := [hop for hop in hops if hop["speed_gts"] is None or hop["width"] is None]:
            raise NoEvidence(f"the link state could not be read {_place(blind[0], address)}")

    return each_gpu(facts, rule, examine, expected)


def aer_errors(hop: Hop) -> str:
    """The uncorrectable ones in words, or nothing."""
    counts = [f"{hop['aer'][kind]} {kind}" for kind in ("fatal", "nonfatal") if hop["aer"][kind]]
    return f"{' and '.join(counts)} AER errors" if counts else ""


def _aer_counts(address: str, hop: Hop, kinds: str) -> Clues:
    return (in_facts("gpus", address, "hops", item=("address", hop["address"]), line=f'"(?:{kinds})": [1-9]'),)


def _aer_findings(address: str, gpu: Gpu) -> Iterator[Finding]:
    for hop in gpu["hops"]:
        if errors := aer_errors(hop):
            yield _errors(
                f"{errors} {_place(hop, address)}", "none", address, _aer_counts(address, hop, "fatal|nonfatal")
            )
        elif hop["aer"]["correctable"]:
            observed = f"{hop['aer']['correctable']} corrected AER errors {_place(hop, address)}"
            remedy = "Watch whether the count grows during burn-in."
            yield Finding(WARN, observed, "none", address, remedy, clues=_aer_counts(address, hop, "correctable"))
    if blind := sum(None in hop["aer"].values() for hop in gpu["hops"]):
        observed = f"Linux has no AER counters for {blind} of the {len(gpu['hops'])} devices from GPU to root port"
        yield not_verified(observed, "This is usual where the firmware handles AER. Read the BMC's event log.")


def pcie_errors(facts: Inventory, rule: Rule) -> list[Finding]:
    limit = f"at most {rule['max_retries']}"
    expected = f"no uncorrectable PCIe error, {limit} recoveries, replays or NAKs"

    def examine(address: str, gpu: Gpu) -> Iterator[Finding]:
        yield from _aer_findings(address, gpu)
        counts = {name: (gpu.get("counters") or {}).get(f"pcie_{name}") for name in RETRY_COUNTERS}
        for name, count in counts.items():
            if count and count > rule["max_retries"]:
                clue = in_amd_smi("metric", gpu.get("smi_index"), line=key(f"{name}_count") + number(count))
                yield _errors(f"{name}_count is {count}", limit, address, (clue,))
            elif count and name == "replay_roll_over":  # Four replays of one packet failed, and the link retrained.
                yield Finding(WARN, f"{name}_count is {count}", "0", address, "Watch whether it grows during burn-in.")
        for name, count in counts.items():
            if "replay" in name or (name.startswith("nak") and rocm_before(facts, "6.1")):
                yield from demand(facts, gpu, count, "metric", f"{name}_count", since="6.1")
            else:
                from_metrics_table(facts, gpu, count, "metric", f"{name}_count")

    return each_gpu(facts, rule, examine, expected)


def _xgmi_errors(facts: Inventory, address: str, gpu: Gpu, expected: str) -> Iterator[Finding]:
    counters = gpu.get("counters") or {}
    if errors := (counters.get("xgmi_uncorrectable") or 0) + (counters.get("xgmi_deferred") or 0):
        clues = counts_of(address, gpu, UNCORRECTED, XGMI_BLOCK)
        yield _errors(f"{errors} uncorrectable xGMI errors", expected, address, clues, BASEBOARD)
    elif counters.get("xgmi_correctable"):
        yield Finding(WARN, f"{counters['xgmi_correctable']} corrected xGMI errors", expected, address, BASEBOARD)
    yield from reporting_off(facts, gpu, [XGMI_BLOCK])


def _lost_links(gpu: Gpu, rule: Rule) -> int:
    states = [state for port in gpu.get("xgmi_links") or () if port != "N/A" for state in port.split("/")]
    if states:
        return int(max(rule["links"] - states.count("U"), states.count("D")))
    trained, table = gpu.get("xgmi_links_trained"), gpu.get("gpu_metrics")
    return int(max(0 if trained is None else rule["links"] - trained, (table and table.get("xgmi_links_down")) or 0))


def _links_lost(facts: Inventory, rule: Rule, observed: str, expected: str, address: str) -> Finding:
    """With a peer off the bus or without its driver, that is the fault, and gpu.count or gpu.driver reports it."""
    clues = (in_amd_smi("xgmi", facts["gpus"][address].get("smi_index"), "link_status", line=r'["/]D["/]'),)
    if sum(gpu["driver"] == "amdgpu" for gpu in facts["gpus"].values()) < rule.gpu["count"]:
        return Finding(FAIL, observed, expected, address, BASEBOARD, clues=clues)
    # A link shows at both its ends. Only a GPU that has half of the ends that are down can be behind all of them.
    lost = {at: _lost_links(gpu, rule) for at, gpu in facts["gpus"].items()}
    causes = tuple(at for at, count in lost.items() if 2 * count >= sum(lost.values()))
    found = _degraded(observed, expected, address, clues, BASEBOARD)
    return replace(found, lasts=UNTIL_ANY_PART_CHANGES, victim_of=causes)


def _xgmi_states(facts: Inventory, address: str, gpu: Gpu, rule: Rule, expected: str) -> Iterator[Finding]:
    ports, trained = gpu.get("xgmi_links"), gpu.get("xgmi_links_trained")
    unshown = not set(ports or ()) - {"N/A"}
    if unshown and (lost := _lost_links(gpu, rule)):
        yield _links_lost(facts, rule, f"the driver found {rule['links'] - lost} links", expected, address)
    elif unshown and trained is not None and rocm_before(facts, "7.0"):
        observed = "the xGMI links were up when the driver loaded; this amd-smi does not show their present state"
        yield not_verified(observed, "Install ROCm 6.4 or later, with its driver.")
    else:
        yield from _xgmi_ports(facts, address, gpu, rule, expected)


def _xgmi_ports(facts: Inventory, address: str, gpu: Gpu, rule: Rule, expected: str) -> Iterator[Finding]:
    ports = from_metrics_table(facts, gpu, gpu.get("xgmi_links"), "xgmi", "link status")
    states = [state for port in ports if port != "N/A" for state in port.split("/")]
    # A disabled port (X) is normal, so the links that are up are counted.
    if "D" in states or (states.count("U") < rule["links"] and "N/A" not in ports):
        yield _links_lost(facts, rule, f"{states.count('U')} links up ({' '.join(ports)})", expected, address)
    elif states.count("U") < rule["links"]:
        from_metrics_table(facts, gpu, None, "xgmi", "status for some links")


def _lowest(figures: Iterable[float | None]) -> float:
    return min(filter(None, figures), default=0)


def _xgmi_speeds(gpus: Mapping[str, Gpu]) -> dict[str, tuple[float, float]]:
    """The rate and width of each GPU: the lower of the driver's figure and amd-smi's, or 0 if neither has one."""
    # Some releases of amd-smi print the PCIe link's figures as those of xGMI.
    echoes_pcie = all(
        (gpu.get("xgmi_rate_gbps"), gpu.get("xgmi_width")) == (hop["max_speed_gts"], hop["max_width"])
        for gpu in gpus.values()
        for hop in gpu["hops"][:1]
        if gpu.get("xgmi_rate_gbps")
    )
    speeds = {}
    for address, gpu in gpus.items():
        driver = gpu.get("gpu_metrics")
        figures: list[tuple[float | None, int | None]] = (
            [(driver["xgmi_rate_gbps"], driver["xgmi_width"])] if driver else []
        )
        figures += [] if echoes_pcie else [(gpu.get("xgmi_rate_gbps"), gpu.get("xgmi_width"))]
        speeds[address] = _lowest(rate for rate, _ in figures), _lowest(width for _, width in figures)
    return speeds


def _xgmi_speed(address: str, gpu: Gpu, speeds: Mapping[str, tuple[float, float]], rule: Rule) -> Iterator[Finding]:
    if predates_ecc_blocks(gpu):
        yield not_recorded("the xGMI rate and width")
        return
    rate, width = speeds[address]
    if missing := " and ".join(name for name, figure in (("rate", rate), ("width", width)) if not figure):
        remedy = "Older firmware does not give them. RCCL and TransferBench measure what the links carry."
        yield not_verified(f"neither the driver nor amd-smi gives the xGMI {missing}", remedy)
    observed = "xGMI at" + f" {rate:g} Gb/s" * bool(rate) + f" x{width:g}" * bool(width)
    least_rate = max(rule["min_rate_gbps"], *(speed[0] for speed in speeds.values()))
    if 0 < rate < least_rate or 0 < width < rule["width"]:
        expected = f"{least_rate:g} Gb/s x{rule['width']}, and no GPU slower than the others"
        name, figure = ("xgmi_rate_gbps", rate) if 0 < rate < least_rate else ("xgmi_width", width)
        clue = in_facts("gpus", address, line=key(name) + number(figure))
        yield _degraded(observed, expected, address, (clue,), BASEBOARD)
    elif 0 < rate < (rule["rate_gbps"] or 0):
        remedy = "Ask the server's maker whether this rate is intended."
        yield Finding(WARN, observed, f"{rule['rate_gbps']} Gb/s", remedy=remedy)


def xgmi(facts: Inventory, rule: Rule) -> list[Finding]:
    expected = f"{rule['links']} xGMI links up at full speed, without errors"
    speeds = _xgmi_speeds(gpus_of(facts, rule))

    def examine(address: str, gpu: Gpu) -> Iterator[Finding]:
        yield from _xgmi_errors(facts, address, gpu, expected)
        if gpu["driver"]:
            yield from _xgmi_speed(address, gpu, speeds, rule)
        yield from _xgmi_states(facts, address, gpu, rule, expected)
        counters = from_smi(facts, gpu.get("counters"), "metric", "error counts for this GPU")
        errors = counters.get("xgmi_uncorrectable")
        yield from demand(facts, gpu, errors, "metric", f"error count for {XGMI_BLOCK}", "6.1")

    return each_gpu(facts, rule, examine, expected)


CHECKS = [
    Check(
        "gpu.pcie_link",
        "health",
        "Every hop from each GPU to its root port is at full speed and width, with no fatal error",
        pcie_link,
        {"speed_gts": values.positive, "width": values.count},
    ),
    Check(
        "gpu.pcie_errors", "health", "The PCIe error counters are clean", pcie_errors, {"max_retries": values.number}
    ),
    Check(
        "gpu.xgmi",
        "health",
        "Every xGMI link is up, at full rate and width, and free of errors",
        xgmi,
        {
            "links": values.number,
            "width": values.count,
            "min_rate_gbps": values.positive,
            "rate_gbps": values.optional(values.positive),
        },
        {"width": 16, "min_rate_gbps": 32, "rate_gbps": None},
    ),
]
