"""Sorts one kernel message: a fault, a corrected error, a notice, a harmless line or an unrecognised complaint.

Searching for the guide's four words alone misses GPU resets and page faults, and flags every healthy boot.
Patterns are matched against the message in lower case, and the first that fits decides.
scripts/kernel_messages.py lists what a kernel's source can say that none of them knows.
"""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

from ...base.facts import Severity

FAULT, DRIVER_ERROR, CORRECTED, SUSPECT, LINK_DOWN, NOTICE, HARMLESS = Severity
GUIDE_WORDS = ("error", "warn", "fail", "exception")
ERROR_PRIORITY = 3

# The reports that span several lines.
TRACE, AER, HOST_ERROR, GPU_ERROR, RESET, PAGE_FAULT = "trace", "aer", "host", "gpu", "reset", "page_fault"
BAD_PAGES, NIC_HEALTH, RDMA_PORT = "bad_pages", "nic_health", "rdma_port"
# A FIRST line always begins a report and a DETAIL never does, unless the beginning is lost. Any other part comes once.
FIRST, DETAIL, COUNT, STACK = "first", "detail", "count", "stack"

# A line with none of these is not examined, which keeps a huge log cheap. Every pattern below needs one.
TRIGGERS = (
    *GUIDE_WORDS,
    *("amdgpu", "kfd", "[drm", "xgmi", "mlx5", "bnxt", "ionic", "infiniband", "amd-vi", "dmar", "event logged"),
    *("edac", "mce", "machine check", "aer", "dpc:", "edr:", "offlin", "memory corruption", "reset reason", "ghes"),
    *("oops", "bug", "ubsan", "call trace", "lockup", "panic", "stall", "protection fault", "blocked for more"),
    *("oom-killer", "out of memory", "health", "runlist", "card not present", "throttl", "nmi", "critical temp"),
)


class Kind(NamedTuple):
    severity: Severity
    category: str
    report: str = ""
    part: str = FIRST


_IGNORED = Kind(HARMLESS, "")
_SOME = r"(?<![\w.])[1-9]\d* (?:new )?"
# In a machine-check status word, bit 63 means valid and bit 61 uncorrected. On AMD hardware bit 44 means deferred.
_UNCORRECTED, _DEFERRED = r"[abef][0-9a-f]{15}", r"[89cd][0-9a-f]{3}[13579bdf][0-9a-f]{11}"
_REGISTER = r"aca(?: entry)?\[[\d/]+\]\."
_HOST = r"\[hardware error\]: "

_TRACES = {
    Kind(SUSPECT, "out_of_memory", TRACE): r" invoked oom-killer: |: page allocation failure: order|vmalloc error: ",
    Kind(SUSPECT, "out_of_memory", TRACE, "victim"): r"out of memory(?: \(\w+\))?: kill",
    Kind(FAULT, "kernel_crash", TRACE): r"(?<!4k )\bbug: |kernel bug at |\bubsan: |^warning: (?:cpu: \d+ pid|.*\bat "
    r"\S+\+0x)|(?:soft|hard) lockup(?! detect)|rcu.*(?:detected (?:expedited )?stall)|blocked for more than \d+ sec",
    Kind(FAULT, "kernel_crash", TRACE, "oops"): r"\boops:|general protection fault[,:]",
    Kind(FAULT, "kernel_crash", TRACE, "panic"): r"kernel panic -",
    Kind(FAULT, "kernel_crash", TRACE, STACK): r"call trace:",
}

_GPU = {
    # A GPU at full load is always held back by its power limit, PPT.
    _IGNORED: r"performance decrease\. ppt\d?(?: and ppt\d?)*\.?$|amdgpu: debug: |ras error query not supported"
    r"|^(?!.*(?:therm|temp|hot\b|\b(?:soc|vr|hbm|mem)|performance decrease)).*(?:throttl.*\bppt|\bppt.*throttl)"
    r"|(?<![\w.])0 (?:new )?(?:\w+ hardware errors|poison consumption)",
    Kind(FAULT, "gpu_throttled"): r"throttled|throttling(?! logging| event sources| failed)|\bprochot",
    Kind(FAULT, "gpu_overheated"): r"over temperature range|critical temperature fault|because of gpu [sh]w ctf",
    Kind(FAULT, "gpu_uncorrectable", GPU_ERROR, COUNT): _SOME
    + r"(?:(?:uncorrectable|deferred) hardware errors|poison consumption)",
    Kind(FAULT, "gpu_uncorrectable", GPU_ERROR, DETAIL): rf"{_REGISTER}status=0x(?:{_UNCORRECTED}|{_DEFERRED})"
    rf"|mca status 0x(?:{_UNCORRECTED}|{_DEFERRED})",
    Kind(FAULT, "gpu_uncorrectable"): r"uncorrectable (?:hardware error ?\(|error detected)|: deferred error$"
    r"|poison (?:is )?(?:consum|creat|detected|message fifo)|cp ecc error|ras intr triggered|rlc \S+ fed irq"
    r"|errevent_athub|\bded [1-9]|ras controller interrupt triggered",
    Kind(FAULT, "gpu_bad_pages", BAD_PAGES): r"bad pages? .*(?:reach|exceed)\w* .*threshold"
    r"|ras records: ?\d+ exceeds? threshold",
    Kind(FAULT, "gpu_bad_pages", BAD_PAGES, DETAIL): r"service action guide|adjusting the customized threshold"
    r"|runtime service will be halt|rma cper|bad ?page ?threshold (?:cper|record|event)|due to bad page threshold",
    Kind(NOTICE, "gpu_pages_retired"): r"exceeds 90% of threshold|saved [1-9]\d* pages to eeprom",
    Kind(FAULT, "gpu_ecc_off"): r"(?:mem|sram) ecc is not presented|ras init status: 0x0*[1-9a-f]"
    r"|failed to initialize ras\b",
    Kind(NOTICE, "gpu_ras_impaired"): r"ecc switch disabled|poison setting is inconsistent|gecc (?:is|will be) disabled"
    r"|ras internal register access blocked|ras: unsupported interface|ras ta ucode is not available"
    r"|too many ras interrupts|bad.bank event|eeprom data corruption|ras init (?:query|harvest)"
    r"|ras table incorrect checksum or error:-?\d+, try",
    Kind(FAULT, "gpu_self_test"): r"(?:memory|link) training failed|hbm (?:memory|bist) test failed"
    r"|fw_status: \w+, (?:data abort|boot controller)|(?:process|initialize) memory training|training msg failed"
    r"|memory training initialization failure",
    Kind(FAULT, "xgmi_error", GPU_ERROR, COUNT): _SOME + r"\w+ hardware errors detected .*(?:xgmi|wafl)",
    Kind(CORRECTED, "gpu_corrected", GPU_ERROR, COUNT): _SOME + "correctable hardware errors",
    Kind(CORRECTED, "gpu_corrected", GPU_ERROR): r"accelerator check architecture events|\bse[cd] [1-9]",
    Kind(CORRECTED, "gpu_corrected", GPU_ERROR, DETAIL): rf"{_REGISTER}|{_HOST}|mca (?:status|ipid|synd|misc0) 0x",
    Kind(NOTICE, "gpu_pages_retired", GPU_ERROR, DETAIL): r"error address\(pa\)",
    Kind(FAULT, "gpu_reset", RESET): r"gpu (?:\w+ )?(?:reset|stop) begin|gpu recovery (?:failed|disabled)"
    r"|(?:asic|mode ?[12]|baco|link|smu|soft) reset.* fail|fail.* mode[12] reset|reset\(\d+\) failed|emergency reboot"
    r"|gpu (?:\w+ )?reset failed|starting \S+ ring reset",
    Kind(FAULT, "gpu_reset", RESET, DETAIL): r"gpu (?:\w+ )?reset(?: succeeded| end|\(\d+\))|vram is lost"
    r"|(?:mode[12]|baco|: (?:gpu )?link|: pci(?: config)?) reset|ring \S+ reset (?:succeeded|failed)",
    Kind(FAULT, "gpu_page_fault", PAGE_FAULT): r"page fault|gpu fault detected",
    Kind(FAULT, "gpu_page_fault", PAGE_FAULT, DETAIL): r"protection_fault_(?:status|addr)|in page starting at address"
    r"|faulty utcl2 client|(?:more|permission)_faults: |(?:walker|mapping)_error: |\brw: 0x|cookie node_id|vm fault \(",
    Kind(FAULT, "gpu_hang"): r"ring \S+ timeout|preemption (?:failed|time ?out)|failed to (?:evict|quiesce)|gpu hang"
    r"|hws hang|unrecoverable state|device lost from bus|smu: i'm not done|mes failed to respond|hang detected"
    r"|is hung!|queue hung|hung queues|smu is in hanged state|smu: (?:no response|bus error)|not responding"
    r"|fence wait loop timeout|timeout waiting for (?:kiq|vm flush|sem acquire)|gfx watchdog timeout|ib test timed out"
    r"|queues reset on process|queue id \w+ at pasid \w+ is reset|fail to wait on hqd deactive",
    Kind(FAULT, "pcie_uncorrectable", AER, DETAIL): r"pci error: \w+.* callback|pcie error recovery|pci_channel_io_",
    Kind(DRIVER_ERROR, "driver_error"): r"psp gfx command .*failed",
    Kind(FAULT, "gpu_init"): r"fatal error|invalid ip discovery|probe .*failed with error|firmware load failed"
    r"|(?:hw|sw|late|early|ip)_init.* failed|failed to load .*(?:firmware|ucode)|(?:ring|ib) (?:\S+ )?test failed"
    r"|psp (?!failed to config|request|[gs]et boot).*failed|not added due to errors|asic atom init failed"
    r"|bootloader wait timed out|rejects atomics",
    Kind(SUSPECT, "reset_at_load"): r"pending hive reset",
    Kind(NOTICE, "gpu_program"): r"failed to get user pages|sq_intr: error|send(?:ing)? sig(?:segv|bus|term) to proc"
    r"|svm mapping failed|no more (?:xgmi )?sdma queue|can't create new \w+ queue|resetting wave fronts",
    Kind(NOTICE, "gpu_degraded"): r"ring buffer overflow|ih_fifo overflow|fence fallback timer expired"
    r"|ea err detected|mem ecc status|not enough pci address space|can't access extended configuration space"
    r"|pcie atomic ops is not supported|nps config mismatch|not able to detect nps mode|mem ranges not matching"
    r"|partition mode .*(?:not matching|derived)|no working sdma ring|disabled ip block|firmware version too old"
    r"|ppt feature is not enabled|timeout wait for rlc|lockup timeout disabled"
    r"|failed to export .*(?:metrics|ecc) table",
}

_NIC = {
    Kind(FAULT, "nic_firmware", NIC_HEALTH): r"health compromised|fatal error \d+ detected",
    Kind(FAULT, "nic_firmware", NIC_HEALTH, "issue"): r"health issue observed",
    Kind(NOTICE, "nic_error", NIC_HEALTH, DETAIL): r"print_health_info:",
    Kind(FAULT, "nic_firmware"): r"fw stall detected|firmware fatal|fatal firmware reset|fw heartbeat stalled"
    r"|firmware (?:is )?not (?:respon|ready)|firmware (?:reset aborted|over \d+ ms|init phase \d failed)"
    r"|admin command timed out|devcmd .* timeout after|surprise fw stop|lifs restart failed|rcfw timedout"
    r"|timeout\. will cause a leak|no done completion|cmd slots are stalled|health recovery|handling bad device"
    r"|driver is in error state|cold reset is required|pci reads still not working|pci link not ready"
    r"|config space (?:inaccessible|invalid)|=> corruption",
    Kind(FAULT, "nic_init", RDMA_PORT, DETAIL): r"couldn't (?:start port|open port|create ib_mad)",
    Kind(FAULT, "nic_init"): r"probe .*failed with error|mlx5_(?:init_one|pci_init) failed|, aborting(?:$|\.)"
    r"|failed to (?:register with ib|initialize rcfw|reset rdma)|nic open fail|couldn't register device",
    Kind(FAULT, "nic_overheated"): r"high temperature|gone above the (?:critical|fatal|shutdown) thermal",
    Kind(FAULT, "pcie_uncorrectable", AER, DETAIL): r"pci i/o error detected|pci channel offline",
    Kind(NOTICE, "nic_error", RDMA_PORT): r"opcode \S+ (?:\(\d+\) )?error ",
    Kind(NOTICE, "nic_degraded"): r"tx timeout|transmit queue \d+ timed out|pause storm|doorbells dropped"
    r"|gone above the \w+ thermal|insufficient power on the pcie slot|port module event\[error\]|unqualified sfp"
    r"|module is shutdown|tx is disabled|rx buffer error|cq error on cqn|error cqe|cqe with error|firmware reset event"
    r"|fw down: stopping|got device reset|issuing fw reset|recovered after timeout|recovered \d+ eqes"
    r"|waiting for fw \w+, timeout abort|link speed \d+ no longer|doesn't support the kernel abi",
    Kind(LINK_DOWN, "nic_link_down"): r"link (?:is )?down",
    Kind(HARMLESS, "nic_link_up"): r"link (?:is )?up",
}

_PLATFORM = {
    Kind(FAULT, "xgmi_error"): r"xgmi(?!.*power down).*(?:link.* down|\bfail|\berror\b)"
    r"|(?:xgmi\w*|wafl) pcs \w+ detected",
    Kind(FAULT, "iommu_fault"): r"amd-vi: .*(?:event logged|log (?:overflow|restarting)|loop timed out|buffer timeout"
    r"|failed to initialize iommu)|event logged \[|dmar: .*(?:fault addr|handling fault)",
    # The firmware's record of a corrected error has lines such as "Uncorrected: false".
    Kind(FAULT, "machine_check", HOST_ERROR, "verdict"): rf"^{_HOST}(?:uncorrected|deferred|system fatal)\b.* error",
    Kind(FAULT, "machine_check", HOST_ERROR, "status"): _HOST + rf"cpu.*(?:\|ue\||\|deferred|bank \d+: {_UNCORRECTED}"
    r"|machine check exception)",
    Kind(FAULT, "machine_check", HOST_ERROR, "edac"): r"edac .*\b[1-9]\d* ue\b",
    Kind(FAULT, "machine_check", HOST_ERROR, DETAIL): _HOST + r"(?!.*: false$).*(?:uncorrect|deferred error|fatal"
    r"|unrecoverable|(?:severity|type): recoverable|machine check exception|context corrupt)|memory failure: 0x"
    r"|mce: uncorrected|hardware memory corruption|memory error not recovered|accessed poison"
    r"|not responding to mce broadcast|unexpected int18",
    Kind(CORRECTED, "host_corrected", HOST_ERROR): r"hardware error from apei",
    Kind(CORRECTED, "host_corrected", HOST_ERROR, "logged"): r"machine check events logged",
    Kind(CORRECTED, "host_corrected", HOST_ERROR, "verdict"): _HOST + "corrected error",
    Kind(CORRECTED, "host_corrected", HOST_ERROR, "status"): _HOST + r"cpu.*(?:_status\[|machine check)",
    Kind(CORRECTED, "host_corrected", HOST_ERROR, "edac"): r"edac .*\b[1-9]\d* ce\b",
    Kind(CORRECTED, "host_corrected", HOST_ERROR, "suppressed"): r"ghes_print_estatus: \d+ callbacks suppressed",
    Kind(CORRECTED, "host_corrected", HOST_ERROR, DETAIL): r"\[hardware error\]|error records from previous boot"
    r"|edac .*handling mce memory error",
    Kind(FAULT, "pcie_uncorrectable", AER): r"aer: (?:multiple )?uncorrect",
    Kind(FAULT, "pcie_uncorrectable", AER, "containment"): r"dpc: containment event",
    Kind(FAULT, "pcie_uncorrectable", AER, "status"): r"severity=uncorrect",
    Kind(FAULT, "pcie_uncorrectable", AER, DETAIL): r"aer: (?:device recovery|can't recover|subordinate device reset"
    r"|\w+ port link has been reset)|aer_uncor_severity|tlp header|dpc: (?:rp.pio(?! log size)|data link layer link"
    r"|root port still busy|unmasked uncorr|err_\w*fatal)|edr: edr event received",
    Kind(CORRECTED, "pcie_corrected", AER): r"aer: (?:multiple )?correct",
    Kind(CORRECTED, "pcie_corrected", AER, "status"): r"severity=correct|aer_status: ",
    Kind(CORRECTED, "pcie_corrected", AER, "suppressed"): r"aer_\w+: \d+ callbacks suppressed",
    Kind(CORRECTED, "pcie_corrected", AER, DETAIL): r"\] error status/mask=|\.\d: (?:aer:)? +\[[ \d]\d\] \w|aer_layer="
    r"|error of this agent is reported first|aer: can't find device of id|devices with errors logged",
    Kind(FAULT, "host_overheated"): r"cpu#?\d+: .*(?:clock (?:is )?throttled|thermal failure)"
    r"|critical temperature reached|previous system reset reason.*thermal",
    Kind(FAULT, "host_crashed"): r"previous system reset reason.*(?:uncorrected error|parity error)"
    r"|nmi: (?:pci system error|iock error)",
    Kind(NOTICE, "host_degraded"): r"soft.offlin(?:e|ing)(?: pfn)?: 0x|cmci storm detected|mce records pool full"
    r"|ecc (?:is )?disabled|rejected dram ecc|nmi received for unknown reason|disabling interrupt remapping"
    r"|previous system reset reason.*(?:watchdog|cpu shutdown event|sync flood)",
    Kind(SUSPECT, "oversubscribed"): r"runlist is getting oversubscribed",
    Kind(SUSPECT, "device_removed"): r"pciehp.*card not present",
}

_ROUTINE = (
    r"erst: error record serialization table \(erst\) support is (?:initialized|disabled)",
    r"hest:? (?:enabling firmware first mode|corrected error threshold limit)|einj: error injection is initialized",
    r"ras: correctable errors collector initialized|boot error record table support is disabled",
    r"dpc: error containment capabilities:",
    r"module verification failed: signature and/or required key missing",
    r"amdkcl: warning: fail to get symbol",
    # BAR 6 is the option ROM, 7 to 12 belong to virtual functions and 13 to 15 are a bridge's windows.
    # A device's own BARs are never excused.
    r"(?:\bbar (?:[6-9]|1[0-5])\b|\bvf bar \d|: rom \[mem|bridge window \[).*failed to assign",
    r"\[io +size \w+\].*failed to assign|failed to assign \[io ",
    r"sev(?:-snp)?: failed to init|direct firmware load for (?:amd/\S*sev|regulatory\.db)|load regulatory\.db",
    r"acpi error: (?:no handler for region .*\[ipmi\]|region ipmi .*has no handler)",
    r"acpi error: (?:aborting method \\_sb\.pmi0\.|ae_not_exist, evaluating _pmc)",
    r"_osc(?: evaluation for cpus)? failed|_osc: platform retains control|acpi warning: systemio range .*conflicts",
    r"tsc: fast tsc calibration failed|^i8042\b|x86/split lock detection: #",
    r"^(?:spectre v2 ?|retbleed|speculative return stack overflow): warning: ",
    r"mounted.*\berrors=(?:remount-ro|continue|panic)|skipped because (?:of a failed|all trigger) condition",
    # AMD's management driver says this wherever the BIOS has its mailbox switched off.
    r"hsmp test message failed|is hsmp disabled in bios|failed to init hsmp mailbox|amd_hsmp.*probe .*failed",
)

# What follows the first line of a trace: registers, frames, modules, and the memory report of an OOM kill.
TRACE_BODY = re.compile(
    r"(?:\? )?(?:\[<\w+>\] )?[\w.]+\+0x[0-9a-f]+/0x|</?(?:task|irq|nmi)>|---\[ end |r[0-9a-z]{2}: |[cdfg][rs]\d?: "
    r"|(?:code|cpu|hardware name|modules linked in|workqueue|tainted|#pf|pkru|oom-kill|oom_reaper|task|knlgs) ?:"
    r"|\[ *\d+\] +\d+ +\d+ |\w+: usage \d+kb|(?:\w+(?:\(\S+\))? ){4,}\w+_\w+|\w+ +\d+(?:kb +\d+kb)?$|pgd \w+ "
    r"|\"echo 0 > /proc|(?:not )?tainted"
)
_GPU_DRIVER = re.compile(r"amdgpu|\bkfd\b|\[drm\] vram")
_GPU_SOURCE = re.compile(r"amdgpu|kfd|\[drm")
_NIC_SOURCE = re.compile(r"mlx5|bnxt|ionic|infiniband ")
_PLATFORM_SOURCE = re.compile(r"^(?:amd-vi|mce|ghes|edac \w+|ras):(?! \[firmware)|: (?:aer|dpc|edr): ")
# These words outweigh any pattern of a corrected error, unless denied, as in "0 fatal" or "Uncorrected: false".
_NOT_CORRECTED = re.compile(r"(?<!\b0 )(?<!\bno )(?<!non[- ])\b(?:uncorrect\w+|fatal|deferred error)\b(?!.*: false$)")
_FAULT_CATEGORY = {
    "gpu_corrected": "gpu_uncorrectable",
    "host_corrected": "machine_check",
    "pcie_corrected": "pcie_uncorrectable",
}
_LONG_NUMBER = re.compile(r"\d[0-9a-f]{6,}")
_ANYWHERE = re.compile("")
_TABLES = [
    (source, [(kind, re.compile(pattern)) for kind, pattern in table.items()])
    for source, table in (
        (_ANYWHERE, _TRACES),
        (_GPU_SOURCE, _GPU),
        (_NIC_SOURCE, _NIC),
        (_ANYWHERE, {**_PLATFORM, _IGNORED: "|".join(_ROUTINE)}),
    )
]
BY_LEVEL_ALONE = ("driver_error", "nic_error", "platform_error")


def from_gpu_driver(message: str) -> bool:
    return bool(_GPU_DRIVER.search(message.lower()))


def known_kind(message: str) -> Kind | None:
    """What the wording alone says about a message without its time stamp."""
    lowered = message.lower()
    # The lines of a flood differ in their addresses. A status word is the only long number that means anything.
    return _known_kind(lowered if "status" in lowered or "bank" in lowered else _LONG_NUMBER.sub("1", lowered))


@lru_cache(maxsize=4096)
def _known_kind(lowered: str) -> Kind | None:
    if lowered.startswith(("command line:", "kernel command line:")):
        return _IGNORED
    for source, patterns in _TABLES:
        if source.search(lowered):
            for kind, pattern in patterns:
                if pattern.search(lowered):
                    if kind.severity == CORRECTED and _NOT_CORRECTED.search(lowered):
                        return kind._replace(severity=FAULT, category=_FAULT_CATEGORY[kind.category])
                    return kind
    return None


def has_guide_word(message: str) -> bool:
    lowered = message.lower()
    return any(word in lowered for word in GUIDE_WORDS)


def kind_of(message: str, priority: int | None = None) -> Kind:
    if kind := known_kind(message):
        return kind
    lowered = message.lower()
    is_error = priority is not None and priority <= ERROR_PRIORITY
    if from_gpu_driver(lowered) and (is_error or "*error*" in lowered):
        return Kind(DRIVER_ERROR, "driver_error")
    if is_error and _NIC_SOURCE.search(lowered):
        return Kind(NOTICE, "nic_error")
    if is_error and _PLATFORM_SOURCE.search(lowered):
        return Kind(NOTICE, "platform_error")
    return Kind(SUSPECT, "unrecognised") if has_guide_word(lowered) else _IGNORED
