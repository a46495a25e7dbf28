"""What a check's findings mean on a node that is at work. A reading taken in service brings all that this needs."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace

from ...module_utils.base.facts import Gpu, Inventory, LogEntry
from ...module_utils.collect.kernel_log.patterns import CORRECTED, DRIVER_ERROR, FAULT
from ..model.checks import FAIL, PASS, UNKNOWN, WARN, Finding, Reason, Rule
from ..model.text import counted
from .host_parts import hardware_of

SETTINGS = ("gpu.partition", "gpu.vram", "nic.mtu", "nic.acs", "nic.qos", "nic.routing", "fabric.cabling")
"""Besides the stage prerequisites, the checks whose conditions are drift. What lasts is a fault in any check."""
DRIFT = "In service this is drift. An ordinary run does not pass it."
USUAL = "In service a job, the power state or a long uptime explains this. An ordinary run fails it."


def is_drift(check_id: str, stage: str, finding: Finding) -> bool:
    is_setting = check_id in SETTINGS or (stage == "prerequisites" and not check_id.startswith("site."))
    was_read = finding.status == FAIL or finding.code == Reason.UNDECIDED
    return is_setting and was_read and not finding.lasts


def as_warning(finding: Finding, why: str) -> Finding:
    return replace(finding, status=WARN, remedy=f"{why} {finding.remedy}", code=Reason.LEFT_IN_SERVICE)


def _logged_as(entry: LogEntry) -> str:
    return f"log {entry['address']} {entry['category']}"


def corrected_counts(facts: Inventory) -> dict[str, int]:
    """Errors that the hardware put right, since boot. Every sound node gathers some."""
    counts = Counter[str]()
    for address, gpu in facts.get("gpus", {}).items():
        retries = ((name, count) for name, count in (gpu.get("counters") or {}).items() if name.startswith("pcie_"))
        counts.update({f"{address} {name}": count for name, count in retries if count})
    for entry in facts["kernel_log"]["entries"] if "kernel_log" in facts else ():
        counts[_logged_as(entry)] += entry["count"] * (entry["severity"] == CORRECTED)
    for errors in hardware_of(facts).get("memory_errors", []):
        counts[f"memory {errors['label']}"] += errors["corrected"]
    return dict(+counts)


def _uses(gpu: Gpu) -> list[bool]:
    samples = [*gpu.get("idle_samples", []), *([gpu["driver_sample"]] if "driver_sample" in gpu else [])]
    return [bool(it["gfx_percent"] or it["memory_percent"]) for it in samples]


def _without_the_usual(facts: Inventory, rule: Rule) -> Inventory:
    """The reading as it would be without what a job, the power state or time alone can cause."""
    before = facts["in_service"]
    calm: Inventory = json.loads(json.dumps(facts))  # Several times faster than deepcopy.
    most = rule.limits.get("max_corrected", rule.limits.get("max_retries", 0)) * before["days"]
    slow = {name for name, count in corrected_counts(facts).items() if count - before["counts"].get(name, 0) <= most}
    for address, gpu in calm.get("gpus", {}).items():
        counters = gpu.get("counters") or {}
        # A link goes through recovery at each change of speed.
        counters.update({it: 0 for it in counters if f"{address} {it}" in slow or it == "pcie_l0_to_recovery"})
        for hop in gpu["hops"][:-2] if not all(_uses(gpu)) else ():  # The root port's link does not follow the GPU.
            hop["speed_gts"] = hop["max_speed_gts"] or hop["speed_gts"]
    for errors in hardware_of(calm).get("memory_errors", []):
        errors["corrected"] *= bool(errors["uncorrected"]) or f"memory {errors['label']}" not in slow
    if log := calm.get("kernel_log"):
        serious = (it for it in log["entries"] if it["severity"] in (FAULT, DRIVER_ERROR, CORRECTED))
        log["entries"] = [it for it in serious if it["category"] != "gpu_page_fault" and _logged_as(it) not in slow]
    return calm


def _at_work(facts: Inventory, rule: Rule, findings: list[Finding]) -> Iterator[Finding]:
    """gpu.idle. A GPU that is hot with nothing on it is at fault, whatever the others are doing."""
    gpus = facts.get("gpus", {}).items()
    busy = {at for at, it in gpus if any(_uses(it)) or (it.get("vram_used_mib") or 0) > rule["max_vram_used_mib"]}
    yield from (it for it in findings if it.subject not in busy or it.status == UNKNOWN)
    if any(it.subject in busy for it in findings):
        observed = f"{counted(len(busy), 'GPU')} in use, as is normal in service"
        yield Finding(PASS, observed, "any use", code=Reason.LEFT_IN_SERVICE)


def _log_is_unbroken(facts: Inventory) -> bool:
    """A log that has lost its beginning will do, if it reaches back to the last line that was read before."""
    read_until, span = facts["in_service"].get("log_until_s"), facts["kernel_log"].get("span_s")
    return bool(span and read_until is not None and span[0] <= read_until)


def judged_in_service(facts: Inventory, rule: Rule, judge: Callable[[Inventory], list[Finding]]) -> list[Finding]:
    if "kernel_log" in facts and _log_is_unbroken(facts):
        facts = {**facts, "kernel_log": {**facts["kernel_log"], "gap": ""}}
    findings = judge(facts)
    if rule.id == "gpu.idle":
        return list(_at_work(facts, rule, findings))
    if rule.id.startswith("site.") or all(it.status != FAIL for it in findings):
        return findings
    failures, real = (
        {(it.subject, it.observed) for it in found if it.status == FAIL}
        for found in (findings, judge(_without_the_usual(facts, rule)))
    )
    mixed = {subject for subject, _observed in real - failures}  # Such as a link that is both slow and narrow.
    usual = {failure for failure in failures - real if failure[0] not in mixed}
    return [as_warning(it, USUAL) if (it.subject, it.observed) in usual else it for it in findings]
