"""What a reading in service is stored with, so that it can be judged without those before it."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterable

from ...module_utils.base.facts import Inventory, LogEntry, SinceBefore
from ...module_utils.collect.kernel_log.patterns import FAULT
from ..checks.evidence import host_of
from ..checks.in_service import corrected_counts
from ..records.run import Evidence
from ..verdict.identity import identity_of

DAY_S = 86400
BEFORE = "before the reboot: "


def _counts(entries: Iterable[LogEntry]) -> Counter[tuple[str, str]]:
    counts = Counter[tuple[str, str]]()
    for entry in entries:
        counts[entry["address"], entry["category"]] += entry["count"]
    return counts


def add_faults_from_before_the_reboot(facts: Inventory, previous: Evidence | None) -> None:
    """A fault often ends in a reboot. With other parts in the node, its log would blame the wrong one."""
    then, now = (identity_of(it) for it in (previous.inventory if previous else {}, facts))
    if previous and "kernel_log" in facts and all(then[it] == now[it] for it in ("parts", "nics", "small_parts")):
        known = previous.inventory["kernel_log"]["entries"] if "kernel_log" in previous.data else []
        earlier = [it for it in facts.get("earlier_log", []) if it["severity"] == FAULT]
        unseen = _counts(earlier) - _counts(it for it in known if not it["message"].startswith(BEFORE))
        facts["kernel_log"]["entries"] += [
            {**it, "message": BEFORE + it["message"]} for it in earlier if (it["address"], it["category"]) in unseen
        ]


def since_before(facts: Inventory, previous: Evidence | None) -> SinceBefore:
    now = time.time()
    if not previous:
        return {"counted_at": now, "counts": {}, "days": 1}
    then = previous.inventory
    same_boot = host_of(then).get("boot_id") == host_of(facts).get("boot_id")
    counted_at, counts = previous.seconds, corrected_counts(then) if same_boot else {}
    # Reading every hour must not allow a day's errors every hour.
    if same_boot and (earlier := then.get("in_service")) and counted_at - earlier["counted_at"] < DAY_S / 2:
        counted_at, counts = earlier["counted_at"], earlier["counts"]
    days = max(1, (now - counted_at) / DAY_S)
    found: SinceBefore = {"counted_at": counted_at, "counts": counts, "days": days, "rebooted": not same_boot}
    if same_boot and (span := then.get("kernel_log", {}).get("span_s")):
        found["log_until_s"] = span[1]
    return found
