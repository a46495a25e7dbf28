"""The PCIe path above each GPU, and the xGMI links between them."""

from __future__ import annotations

from collections.abc import Iterator

from .. import values
from .evidence import NoEvidence, each_gpu, from_smi
from .model import FAIL, UNTIL_PARTS_CHANGE, WARN, Check, Facts, Finding, Rule

RESEAT = "Have the server's maker reseat or replace the module, retimer or cable on this link."


def _place(hop: Facts, address: str) -> str:
    return "at the GPU" if hop["address"] == address else f"at bridge {hop['address']}"


def _link_faults(address: str, gpu: Facts, rule: Rule, expected: str) -> Iterator[Finding]:
    hops = gpu["hops"][::-1]
    for hop in hops:
        if not hop["responding"]:
            yield Finding(FAIL, f"no answer {_place(hop, address)}", expected, address, RESEAT, UNTIL_PARTS_CHANGE)
            return
        if "FatalErr" in (hop["errors"] or []):
            yield Finding(FAIL, f"FatalErr+ {_place(hop, address)}", "FatalErr-", address, RESEAT, UNTIL_PARTS_CHANGE)

    def below(hop: Facts, prefix: str = "") -> bool:
        return any(hop[prefix + key] is not None and hop[prefix + key] < rule[key] for key in ("speed_gts", "width"))

    if slow := [hop for hop in hops if below(hop)]:
        observed = ", ".join(f"{hop['speed_gts'] or 0:g} GT/s x{hop['width']} {_place(hop, address)}" for hop in slow)
        if any(below(hop, "max_") for hop in slow):
            remedy = "A port is limited to this. Set the PCIe generation and bifurcation in the BIOS."
            yield Finding(FAIL, observed, expected, address, remedy)
        else:
            yield Finding(FAIL, observed, expected, address, RESEAT, UNTIL_PARTS_CHANGE)


def pcie_link(facts: Facts, rule: Rule) -> list[Finding]:
    expected = f"{rule['speed_gts']} GT/s x{rule['width']}"

    def examine(address: str, gpu: Facts) -> Iterator[Finding]:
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


def pcie_errors(facts: Facts, rule: Rule) -> list[Finding]:
    expected = f"no uncorrectable PCIe error, at most {rule['max_retries']} recoveries or NAKs"

    def examine(address: str, gpu: Facts) -> Iterator[Finding]:
        # AER files are absent where the firmware handles AER, so only amd-smi's counts are demanded.
        for hop in gpu["hops"]:
            if faults := [f"{hop['aer'][kind]} {kind}" for kind in ("fatal", "nonfatal") if hop["aer"][kind]]:
                observed = f"{' and '.join(faults)} AER errors {_place(hop, address)}"
                yield Finding(FAIL, observed, "none", address, RESEAT, UNTIL_PARTS_CHANGE)
            elif hop["aer"]["correctable"]:
                observed = f"{hop['aer']['correctable']} corrected AER errors {_place(hop, address)}"
                yield Finding(WARN, observed, "none", address, "Watch whether the count grows during burn-in.")
        for name in ("l0_to_recovery", "nak_sent", "nak_received"):
            count = from_smi(facts, (gpu.get("counters") or {}).get(f"pcie_{name}"), "metric", f"{name}_count")
            if count > rule["max_retries"]:
                limit = f"at most {rule['max_retries']}"
                yield Finding(FAIL, f"{name}_count is {count}", limit, address, RESEAT, UNTIL_PARTS_CHANGE)

    return each_gpu(facts, rule, examine, expected)


def xgmi(facts: Facts, rule: Rule) -> list[Finding]:
    expected = f"{rule['links']} xGMI links up, without errors"
    remedy = "Report this GPU and the baseboard to the server's maker."

    def examine(address: str, gpu: Facts) -> Iterator[Finding]:
        counters = gpu.get("counters") or {}
        if errors := (counters.get("xgmi_uncorrectable") or 0) + (counters.get("xgmi_deferred") or 0):
            yield Finding(FAIL, f"{errors} uncorrectable xGMI errors", expected, address, remedy, UNTIL_PARTS_CHANGE)
        elif counters.get("xgmi_correctable"):
            yield Finding(WARN, f"{counters['xgmi_correctable']} corrected xGMI errors", expected, address, remedy)
        ports = from_smi(facts, gpu.get("xgmi_links"), "xgmi", "link status")
        states = [state for port in ports if port != "N/A" for state in port.split("/")]
        # A disabled port (X) is normal, so the links that are up are counted.
        if "D" in states or (states.count("U") < rule["links"] and "N/A" not in ports):
            observed = f"{states.count('U')} links up ({' '.join(ports)})"
            # With a peer off the bus, its absence is the fault and gpu.count reports it.
            stands = UNTIL_PARTS_CHANGE if len(facts["gpus"]) >= rule.gpu["count"] and "D" in states else ""
            yield Finding(FAIL, observed, expected, address, remedy, stands)
        elif states.count("U") < rule["links"]:
            from_smi(facts, None, "xgmi", "status for some links")
        from_smi(facts, gpu.get("counters"), "metric", "error counts for this GPU")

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
    Check("gpu.xgmi", "health", "Every xGMI link is up and free of errors", xgmi, {"links": values.number}),
]
