"""Sorts kernel messages into faults, corrected errors, harmless notices and unrecognised complaints.

Searching for the guide's four words alone misses GPU resets and page faults, and flags every healthy boot.
"""

from __future__ import annotations

import re

FAULT, DRIVER_ERROR, CORRECTED, SUSPECT, LINK_DOWN = "fault", "driver_error", "corrected", "suspect", "link_down"
GUIDE_WORDS = ("error", "warn", "fail", "exception")
ERROR_PRIORITY = 3

# A line with none of these is not examined, which keeps a huge log cheap. Every pattern below needs one.
TRIGGERS = (
    *GUIDE_WORDS,
    *("amdgpu", "kfd", "[drm", "amd-vi", "dmar", "edac", "mce:", "machine check", "aer:", "dpc:", "xgmi", "oops"),
    *("bug:", "call trace", "lockup", "panic", "stall", "protection fault", "blocked for more", "health"),
    *("couldn't start", "link down", "link is down", "runlist", "out of memory", "card not present"),
)

_GPU = r"(?:amdgpu|kfd|\[drm).*"
_SOME = r"(?<![\w.])[1-9]\d* (?:new )?"

_KNOWN = {
    FAULT: {
        "gpu_uncorrectable": _GPU + rf"(?:uncorrectable hardware error ?\(|{_SOME}(?:uncorrectable|deferred) hardware"
        r"|poison (?:is )?(?:consum|creat)|bad pages? .*(?:reach|exceed)\w* .*threshold)"
        # Bit 61 of a check-architecture status word means uncorrected.
        r"|aca entry\[\d+\]\.status=0x[abef][0-9a-f]{15}",
        "xgmi_error": rf"{_SOME}\w+ hardware errors detected .*xgmi|xgmi.*(?:link.* down|\bfail|\berror\b)",
        "gpu_reset": _GPU + r"(?:gpu (?:\w+ )?reset(?: begin| succeeded| end| failed|\(\d+\))|(?:mode[12]|baco) reset"
        r"|asic reset failed|vram is lost|gpu recovery (?:failed|disabled))",
        "gpu_page_fault": _GPU + r"(?:page fault|protection_fault_status)",
        "gpu_hang": _GPU + r"(?:ring \S+ timeout|preemption (?:failed|time ?out)|failed to (?:evict|quiesce)|gpu hang"
        r"|hws hang|unrecoverable state|device lost from bus|smu: i'm not done|mes failed to respond)",
        "gpu_init": _GPU + r"(?:fatal error|invalid ip discovery|probe .*failed with error|firmware load failed"
        r"|(?:hw|sw|late|early|ip)_init.* failed|failed to load .*(?:firmware|ucode)|(?:ring|ib) (?:\S+ )?test failed"
        r"|psp .*failed|not added due to errors)",
        "gpu_overheated": _GPU + r"(?:over temperature range|critical temperature fault)",
        "iommu_fault": r"amd-vi: .*(?:event logged|log overflow|loop timed out)|dmar: .*(?:fault addr|handling fault)",
        "pcie_uncorrectable": r"severity=uncorrect|aer: (?:multiple )?uncorrect|dpc: containment event"
        r"|aer: device recovery failed",
        # The firmware's record of a corrected error has lines such as "Uncorrected: false".
        "machine_check": r"\[hardware error\]: (?!.*: false$).*(?:uncorrect|deferred error|fatal|\|ue\|"
        r"|severity: recoverable|machine check exception|context corrupt|bank \d+: [abef][0-9a-f]{15})"
        r"|edac .*\b[1-9]\d* ue\b|memory failure: 0x|mce: uncorrected",
        "nic_firmware": r"fw stall detected|infiniband \S+ couldn't start port|health compromised"
        r"|health issue observed|(?:bnxt|mlx5|ionic).*(?:firmware fatal|fw heartbeat stalled)",
        "kernel_crash": r"\boops:|\bbug: |call trace:|(?:soft|hard) lockup(?! detect)|kernel panic -"
        r"|rcu.*detected (?:expedited )?stall|general protection fault(?:,|:)|blocked for more than \d+ sec",
    },
    CORRECTED: {
        "gpu_corrected": _GPU + rf"(?:{_SOME}correctable hardware errors|\[hardware error\])",
        "pcie_corrected": r"severity=correct|aer: (?:multiple )?correct",
        "host_corrected": r"\[hardware error\]|edac .*\b[1-9]\d* ce\b",
    },
    SUSPECT: {
        "oversubscribed": r"runlist is getting oversubscribed",
        "reset_at_load": _GPU + r"pending hive reset",
        "out_of_memory": r"out of memory: kill",
        "device_removed": r"pciehp.*card not present",
    },
    LINK_DOWN: {"nic_link_down": r"(?:bnxt_en|mlx5_core|ionic).*link (?:is )?down"},
}

HARMLESS = (
    r"erst: error record serialization table \(erst\) support is initialized",
    r"ras: correctable errors collector initialized",
    r"dpc: error containment capabilities:",
    r"module verification failed: signature and/or required key missing",
    r"amdkcl: warning: fail to get symbol",
    # BARs 7 to 12 are the windows of virtual functions. A device's own BARs are never excused.
    r"\bbar (?:[7-9]|1[0-2])\b.*failed to assign|\bvf bar \d.*failed to assign",
    r"\[io +size \w+\].*failed to assign|failed to assign \[io ",
    r"sev: failed to init",
    r"acpi error: (?:no handler for region .*\[ipmi\]|region ipmi .*has no handler)",
    r"acpi error: (?:aborting method \\_sb\.pmi0\.|ae_not_exist, evaluating _pmc)",
    r"(?<![\w.])0 (?:new )?(?:correctable|uncorrectable|deferred) hardware errors",
)

_PATTERNS = [
    (severity, category, re.compile(pattern))
    for severity, categories in _KNOWN.items()
    for category, pattern in categories.items()
]
_HARMLESS = re.compile("|".join(HARMLESS))
_DRIVER = re.compile(r"amdgpu|\bkfd\b|\[drm\] vram")


def from_gpu_driver(message: str) -> bool:
    return bool(_DRIVER.search(message.lower()))


def classify(message: str, priority: int | None = None) -> tuple[str, str] | None:
    """The severity and category of a message without its time stamp, or None if it is of no concern."""
    lowered = message.lower()
    if lowered.startswith(("command line:", "kernel command line:")):
        return None
    for severity, category, pattern in _PATTERNS:
        if pattern.search(lowered):
            return severity, category
    if _HARMLESS.search(lowered):
        return None
    if from_gpu_driver(lowered) and ("*error*" in lowered or (priority is not None and priority <= ERROR_PRIORITY)):
        return DRIVER_ERROR, "driver_error"
    if any(word in lowered for word in GUIDE_WORDS):
        return SUSPECT, "unrecognised"
    return None
