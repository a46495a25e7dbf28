"""Kernel lines from the log to the checks' findings. The wordings follow the formats in the kernel's source."""

import json

import pytest
from ansible_collections.instinct.acceptance.plugins.module_utils.base.machine import Machine
from ansible_collections.instinct.acceptance.plugins.module_utils.collect.kernel_log.read import (
    LogFollower,
    read_since_boot,
)
from ansible_collections.instinct.acceptance.plugins.module_utils.collect.kernel_log.scan import LogScan
from ansible_collections.instinct.acceptance.plugins.plugin_utils.checks.logs import DEFAULTS, log_findings
from ansible_collections.instinct.acceptance.plugins.plugin_utils.model.checks import worst
from hypothesis import given
from hypothesis import strategies as st

from tests.support import findings

AT = "0000:05:00.0"
GPU, PORT = f"amdgpu {AT}: amdgpu: ", "pcieport 0000:00:01.1: "
MLX, BNXT, IONIC = "mlx5_core 0000:41:00.0: ", "bnxt_en 0000:42:00.0 eth2: ", "ionic 0000:43:00.0: "
STACK = [
    "CPU: 7 UID: 0 PID: 4242 Comm: python3 Tainted: G        W  OE      6.8.0 #1",
    "Hardware name: Maker Model/Board, BIOS 1.0 01/01/2026",
    "Call Trace:",
    " <TASK>",
    " warn_alloc+0x174/0x1f0",
    " ? amdgpu_ttm_tt_populate+0x51/0xc0 [amdgpu]",
    " asm_exc_page_fault+0x27/0x30",
    " </TASK>",
]
OOM = [
    "python3 invoked oom-killer: gfp_mask=0x140cca(GFP_HIGHUSER_MOVABLE), order=0, oom_score_adj=0",
    *STACK,
    "memory: usage 1048576kB, limit 1048576kB, failcnt 312",
    "[   1201]     0  1201   98304     1024   131072        0             0 fail2ban-server",
    "Out of memory: Killed process 4242 (python3) total-vm:9000kB, anon-rss:8000kB",
]
WARNING = [
    "------------[ cut here ]------------",
    "ring list is corrupt, lookup failed",
    "WARNING: CPU: 7 PID: 4242 at drivers/net/ring.c:12 ring_find+0x1c/0x40",
    "Modules linked in: amdgpu(OE) net_failover failover",
    " nls_utf8 tls ahci(E) xhci_pci nvme_core net_failover failover",
    *STACK,
    "---[ end trace 0000000000000000 ]---",
]
PAGE_FAULT = [
    f"<3>{GPU}{line}"
    for line in (
        "[gfxhub0] retry page fault (src_id:0 ring:0 vmid:3 pasid:32770)",
        " for process python3 pid 4242 thread python3 pid 4242)",
        "  in page starting at address 0x00007f0000000000 from IH client 0x1b (UTCL2)",
        "VM_L2_PROTECTION_FAULT_STATUS:0x00301031",
        "\t Faulty UTCL2 client ID: TCP (0x8)",
        "\t WALKER_ERROR: 0x0",
        "\t RW: 0x0",
    )
]
RESET = [GPU + "GPU reset begin!", GPU + "MODE1 reset", "[drm] VRAM is lost due to GPU reset!"]
MACHINE_CHECK = [
    "mce: [Hardware Error]: Machine check events logged",
    "[Hardware Error]: Corrected error, no action required.",
    "[Hardware Error]: CPU:1 (1a:2:1) MC21_STATUS[Over|CE|MiscV|AddrV|-|-|SyndV|CECC|-|-|-]: 0xdc2040000400011b",
    "[Hardware Error]: Error Addr: 0x0000000123456780",
    "EDAC MC0: 1 CE on mc#0csrow#1channel#3 (csrow:1 channel:3 page:0x0 offset:0x0 grain:64)",
    "[Hardware Error]: cache level: L3/GEN, tx: GEN, mem-tx: RD",
]


def aer(severity):
    device = f"<3>amdgpu {AT}: "
    recovery = [f"{GPU}PCI error: detected callback!!", f"{PORT}AER: device recovery failed"]
    return [
        f"{PORT}AER: {severity} error message received from {AT}",
        f"{device}PCIe Bus Error: severity={severity}, type=Transaction Layer, (Receiver ID)",
        f"{device}  device [1002:75a3] error status/mask=00001000/00000000",
        f"{device}   [12] TLP                    (First)",
        *(recovery if severity.startswith("Un") else []),
    ]


def apei(number, severity="corrected"):
    lines = ["Hardware error from APEI Generic Hardware Error Source: 512", f"event severity: {severity}"]
    lines += ["  section_type: PCIe error", f"  device_id: {AT}", "  aer_uncor_status: 0x00000000"]
    described = [f"<3>amdgpu {AT}: AER: aer_status: 0x00000040, aer_mask: 0x0", f"<3>amdgpu {AT}:    [ 6] BadTLP"]
    return [f"{{{number}}}[Hardware Error]: {line}" for line in lines] + described


def aca(new=1, total=1, status="9c2040000000011b", mark="[Hardware Error]: "):
    registers = [f"ACA[01/01].{name}=0x{value}" for name, value in (("CONTROL", 0), ("STATUS", status), ("ADDR", 0))]
    return [
        *(f"amdgpu {AT}: {{1}}{mark}{line}" for line in ("Accelerator Check Architecture events logged", *registers)),
        f"amdgpu {AT}: {{1}}socket: 0, die: 1, {new} new correctable hardware errors detected in umc block",
        f"amdgpu {AT}: {{1}}socket: 0, die: 1, {total} correctable hardware errors detected in total in umc block",
    ]


def entries_of(lines, size=1 << 20):
    scan, data = LogScan(), "\n".join(lines).encode()
    for at in range(0, len(data), size):
        scan.feed(data[at : at + size])
    scan.finish()
    return list(scan.entries.values())


def events(entries):
    return [(entry["category"], entry["count"]) for entry in entries]


def judged(entries, check="log.kernel", **limits):
    found = findings(check, {"kernel_log": {"sources": ["dmesg"], "gap": "", "entries": entries}}, **limits)
    return [finding for finding in found if finding.status != "pass"]


def status_of(entries, **limits):
    return worst(["pass", *(found.status for found in log_findings(entries, {**DEFAULTS, **limits}, {}))])


THROTTLED = GPU + "WARN: GPU is throttled, expect performance decrease. "
FAULTS = {
    "gpu_throttled": [
        *(THROTTLED + cause for cause in ("Prochot.", "SOC.", "HBM.", "PPT and VR.", "Prochot and PPT.", ".")),
        GPU + "WARN: GPU thermal throttling temperature reached, expect performance decrease. VR of GFX rail.",
        GPU + "throttling because of PPT and the HBM temperature",
    ],
    "gpu_bad_pages": [GPU + "RAS records:130 exceed threshold:128", GPU + "Please consult AMD Service Action Guide"],
    "gpu_ecc_off": [GPU + "MEM ECC is not presented.", GPU + "RAS Init Status: 0xA004"],
    "gpu_self_test": [
        f"{GPU}socket: 0, aid: 1, fw_status: 0x1, {what}"
        for what in ("hbm bist test failed", "memory training failed", "usr dp link training failed")
    ],
    "gpu_uncorrectable": [
        GPU + "Poison detected in VCN0, sub_block1",
        GPU + "{3}ACA[01/02].STATUS=0xb800000000000000",
        GPU + "[Hardware Error]: ACA[01/01].STATUS=0x9c00100000000000",
        GPU + "{3} socket: 0, die: 0, 2 new poison consumption detected in gfx block",
        GPU + "CP ECC ERROR IRQ",
        GPU + "[Hardware Error]: uncorrectable fatal error",
        GPU + "[Hardware Error]: event severity: fatal",
        GPU + "Accelerator Check Architecture events logged: uncorrectable",
    ],
    "xgmi_error": [GPU + "WAFL PCS CRCErr detected", GPU + "XGMI PCS BERExceededErr detected"],
    "gpu_reset": [GPU + "GPU link reset", GPU + "Starting sdma0.1 ring reset"],
    "gpu_hang": ["amdgpu: Hang detected doorbell 4 pipe 0 queue 1 type 1", GPU + "qcm fence wait loop timeout expired"],
    "iommu_fault": [f"pci {AT}: AMD-Vi: Event logged [IOTLB_INV_TIMEOUT device={AT} address=0x1]"],
    "machine_check": ["Memory failure: 0x1234: recovery action for dirty LRU page: Recovered"],
    "host_overheated": ["CPU3: Package temperature is above threshold, cpu clock is throttled (total events = 9)"],
    "host_crashed": ["x86/amd: Previous system reset reason [0x08000800]: an uncorrected error caused a sync flood"],
    "nic_firmware": [MLX + "wait_func:1:(pid 9): NOP(0x80d) No done completion", BNXT + "Firmware not responding"],
    "nic_init": ["infiniband mlx5_3: Couldn't open port 1", IONIC + "Cannot init LIF: -5, aborting"],
    "nic_overheated": [BNXT + "Chip temperature has gone above the critical thermal threshold!"],
    "kernel_crash": ["WARNING: mm/slub.c:12 at kfree+0x1/0x2, CPU#1: x/2", "kernel BUG at mm/slub.c:12!"],
}


@pytest.mark.parametrize(("category", "line"), [(name, line) for name, lines in FAULTS.items() for line in lines])
def test_a_fault_fails_whatever_is_allowed(category, line):
    entries = entries_of([line])
    (found,) = judged(entries, allow=[".*"])
    assert (events(entries)[0][0], found.status, "`allow`" in found.remedy) == (category, "fail", False)


@pytest.mark.parametrize(
    "line",
    [
        GPU + "RAS records:120 exceeds 90% of threshold:128",
        GPU + "ECC switch disabled",
        "<3>amdgpu: init_user_pages: Failed to get user pages: -14",
        BNXT + "Pause Storm detected!",
        f"<3>{IONIC}Cannot allocate queue DMA memory",
        "<3>AMD-Vi: No event written to event log",
        "EDAC amd64: Node 0: DRAM ECC disabled.",
    ],
)
def test_a_notice_warns(line):
    assert status_of(entries_of([line])) == "warn"


def test_the_guides_literal_rule_takes_in_only_notices_with_its_words():
    assert status_of(entries_of([f"<3>{BNXT}hwrm ring alloc failure"]), unrecognised="fail") == "fail"
    assert status_of(entries_of([BNXT + "Pause Storm detected!"]), unrecognised="fail") == "warn"


@pytest.mark.parametrize(
    "line",
    [
        THROTTLED + "PPT.",
        GPU + "WARN: GPU thermal throttling temperature reached, expect performance decrease. PPT0 and PPT1.",
        GPU + "XGMI RAS error query not supported",
        GPU + "MEM ECC is active.",
        GPU + "RAS INFO: ras initialized successfully, hardware ability[7fff] ras_mask[7fff]",
        GPU + "{1}socket: 0, die: 0, 0 uncorrectable hardware errors detected in total in umc block",
        "HEST: Enabling Firmware First mode for corrected errors.",
        "EINJ: Error INJection is initialized.",
        "tsc: Fast TSC calibration failed",
        "EXT4-fs (sda2): re-mounted. Opts: errors=remount-ro. Quota mode: none.",
        "platform regulatory.0: Direct firmware load for regulatory.db failed with error -2",
        "pci 0000:01:00.0: ROM [mem size 0x00100000 pref]: failed to assign",
        PORT + "AER: enabled with IRQ 40",
        PORT + "DPC: enabled with IRQ 40",
        MLX + "Port module event: module 0, Cable plugged",
        MLX + "PCIe slot advertised sufficient power (75W).",
        "EDAC MC0: Giving out device to module amd64_edac controller F1Ah: DEV 0000:00:18.3 (INTERRUPT)",
        "x86/amd: Previous system reset reason [0x00080800]: software wrote 0x6 to reset control register 0xCF9",
    ],
)
def test_a_routine_line_passes(line):
    assert entries_of([line]) == []


def test_a_status_that_some_firmware_returns_when_healthy_can_be_allowed():
    entries = entries_of([GPU + "psp gfx command LOAD_TA(0x1) failed and response status is (0x7)"])
    assert (status_of(entries), status_of(entries, allow=["psp gfx command"])) == ("fail", "pass")


def test_no_line_beside_a_fault_is_offered_for_the_allow_list():
    odd = f"<3>{GPU}something new"
    assert "`allow`" in judged(entries_of([odd]), "log.driver")[0].remedy
    assert not [found for found in judged(entries_of([*RESET, odd]), "log.driver") if "`allow`" in found.remedy]


REPORTS = [
    (OOM, "out_of_memory", "warn", "python3 invoked oom-killer"),
    (["x: page allocation failure: order:9, mode:0x40cc0", *STACK], "out_of_memory", "warn", "x: page allocation"),
    (WARNING, "kernel_crash", "fail", "ring list is corrupt"),
    (["irq 16: nobody cared", *STACK], "kernel_crash", "fail", "irq 16"),
    (["BUG: kernel NULL pointer dereference", "Oops: 0000 [#1] SMP", *STACK], "kernel_crash", "fail", "BUG: kernel"),
    (PAGE_FAULT, "gpu_page_fault", "fail", GPU + "[gfxhub0] retry"),
    (RESET, "gpu_reset", "fail", RESET[0]),
    (aer("Correctable"), "pcie_corrected", "warn", PORT + "AER: Correctable"),
    (aer("Uncorrectable (Non-Fatal)"), "pcie_uncorrectable", "fail", PORT + "AER: Uncorrectable"),
    (apei(1), "host_corrected", "warn", "{1}[Hardware Error]: Hardware error from"),
    (apei(1, "fatal"), "machine_check", "fail", "{1}[Hardware Error]: Hardware error from"),
    (MACHINE_CHECK, "host_corrected", "warn", MACHINE_CHECK[0]),
    (aca(), "gpu_corrected", "warn", aca()[0]),
    (aca(mark=""), "gpu_corrected", "warn", aca(mark="")[0]),
    (aca(status="b800000000000000"), "gpu_uncorrectable", "fail", aca()[0]),
]


@pytest.mark.parametrize(("lines", "category", "status", "beginning"), REPORTS)
def test_a_report_is_one_finding_named_after_its_first_line(lines, category, status, beginning):
    entries = entries_of(lines)
    (found,) = log_findings(entries, DEFAULTS, {})
    assert (events(entries), found.status) == ([(category, 1)], status)
    assert found.observed.startswith(beginning)
    assert events(entries_of(lines * 3)) == [(category, 3)]


@given(st.lists(st.sampled_from([lines for lines, *_ in REPORTS]), max_size=5), st.integers(1, 300))
def test_neither_a_neighbour_nor_a_cut_hides_a_fault(reports, size):
    lines = [line for report in reports for line in report]
    assert entries_of(lines, size) == entries_of(lines)
    assert status_of(entries_of(lines)) == worst(["pass", *(status_of(entries_of(report)) for report in reports)])


@given(st.lists(st.text(max_size=40) | st.sampled_from([line for lines, *_ in REPORTS for line in lines]), max_size=30))
def test_any_mixture_of_lines_gives_entries_that_can_be_judged(lines):
    entries = entries_of(lines)
    assert all(entry["count"] > 0 for entry in entries)
    assert all(found.observed for found in log_findings(entries, DEFAULTS, {}))


@pytest.mark.parametrize("lines", [[*OOM, *STACK], [*OOM[:4], *WARNING], ["[ 1.0] " + OOM[0], "[ 900.0] Call Trace:"]])
def test_an_oom_kill_excuses_only_its_own_trace(lines):
    assert status_of(entries_of(lines)) == "fail"


@pytest.mark.parametrize(
    ("lines", "count"),
    [
        ([line for total in range(1, 21) for line in aca(1, total)], 20),
        ([*aca(60, 60), *aca(60, 120)], 120),
        ([*aca()[:4], *aca(2, 2)], 2),
        (aca(1, 500), 500),
        ([f"{GPU}{total} correctable hardware errors detected in umc block" for total in (40, 50, 60)], 60),
        (["EDAC MC0: 70 CE on DIMM_A1", "EDAC MC0: 70 CE on DIMM_A1"], 140),
        ([line for number in range(100) for line in apei(number)], 100),
        ([line for number in range(101) for line in apei(number)], 101),
        ([*apei(1), "ghes_print_estatus: 300 callbacks suppressed"], 301),
        (aer("Corrected") * 100, 100),
        (MACHINE_CHECK * 100, 100),
    ],
)
def test_corrected_errors_are_counted_as_events(lines, count):
    (found,) = judged(entries_of(lines))
    assert (found.observed.endswith(f"({count} events)"), found.status) == (True, "fail" if count > 100 else "warn")


def test_two_sources_that_begin_at_different_lines_count_an_error_once(node):
    node.log(*(line for number in range(90) for line in apei(number)))
    node.set_knobs("kernel_log", ring_lines=200)
    assert sum(entry["count"] for entry in read_since_boot(Machine(node.root))[0]["entries"]) == 90


@pytest.mark.parametrize(
    ("states", "status"),
    [("down up", "pass"), ("down", "warn"), ("down up down up", "warn"), ("up down up", "warn")],
)
def test_a_port_that_comes_up_at_boot_was_not_down(states, status):
    assert status_of(entries_of([f"[ 20.0] {MLX}eth1: Link {state}" for state in states.split()])) == status


@pytest.mark.parametrize(
    ("lines", "cut", "expected"),
    [
        (OOM, 2, [("out_of_memory", 1)]),
        (apei(1, "fatal"), 1, [("machine_check", 1)]),
        (aca(5, 5), 3, [("gpu_corrected", 5)]),
        ([f"{MLX}eth1: Link down", f"{MLX}eth1: Link up"], 1, [("nic_link_down", 1)]),
    ],
)
def test_a_report_may_be_split_between_two_looks(node, lines, cut, expected):
    follower = LogFollower(Machine(node.root))
    for part in (lines[:cut], lines[cut:]):
        node.log(*(line.removeprefix("<3>") for line in part))
        follower.catch_up()
    assert (events(follower.facts()["entries"]), follower.facts()["gap"]) == (expected, "")


def test_a_step_is_charged_only_with_what_is_new(node):
    node.log(*aca(90, 90), OOM[0])
    follower = LogFollower(Machine(node.root))
    node.log(*STACK, *aca(2, 92))
    follower.catch_up()
    assert events(follower.facts()["entries"]) == [("gpu_corrected", 2)]


def test_a_driver_error_under_load_is_seen_when_only_the_journal_has_it(node):
    node.log(GPU + "ERROR: before the step")
    node.set_knobs("kernel_log", dmesg_refused=True)
    follower = LogFollower(Machine(node.root))
    node.log(GPU + "ERROR: something new")
    follower.catch_up()
    follower.catch_up()
    assert (events(follower.facts()["entries"]), follower.facts()["gap"]) == ([("driver_error", 1)], "")


@pytest.mark.parametrize(
    ("severity", "category", "message", "status"),
    [
        ("suspect", "unrecognised", THROTTLED + "VR.", "fail"),
        ("suspect", "unrecognised", THROTTLED + "PPT.", "pass"),
        ("suspect", "unrecognised", "foo failed", "warn"),
        ("corrected", "gpu_corrected", aca(status="b800000000000000")[2], "fail"),
        ("corrected", "gpu_corrected", aca()[2], "warn"),
        ("corrected", "gpu_corrected", aca(900, 900)[4], "fail"),
        ("fault", "kernel_crash", "Call Trace:", "fail"),
    ],
)
def test_entries_of_format_1_are_sorted_again(severity, category, message, status):
    entry = {"severity": severity, "category": category, "address": AT, "driver": True, "count": 1}
    assert worst(["pass", *(f.status for f in judged([{**entry, "message": message, "line": message}]))]) == status


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("vr-throttled", "is throttled, expect performance decrease. VR."),
        ("xgmi-pcs-dataloss", "DataLossErr"),
        ("aca-new-format-uncorrected", "STATUS=0xbaa"),
        ("eight-corrected-apei-events", "(8 events)"),
        ("ionic-cannot-open-port", "ionic_0"),
        ("bnxt_re-ubsan-trace", "UBSAN"),
    ],
)
def test_public_reports(samples, node, name, words):
    index = {entry["file"]: entry["expect"] for entry in json.loads((samples / "reports/index.json").read_bytes())}
    expect = index[f"dmesg-{name}.txt"]
    node.log(*(samples / f"reports/dmesg-{name}.txt").read_text().splitlines())
    (found,) = judged(read_since_boot(Machine(node.root))[0]["entries"], expect["check"])
    assert (found.status, words in found.observed, "`allow`" in found.remedy) == (expect["status"], True, False)


@pytest.mark.parametrize(
    "line",
    [
        GPU + "[Hardware Error]: Uncorrected: false",
        GPU + "1 correctable hardware errors detected in umc block, 0 uncorrectable",
        PORT + "AER:    [13] Advisory Non-Fatal",
    ],
)
def test_a_denied_fault_stays_a_corrected_error(line):
    assert [entry["severity"] for entry in entries_of([line])] == ["corrected"]


def test_a_notice_of_the_driver_with_one_of_the_guides_words_is_a_warning():
    entries = entries_of([GPU + "failed to get user pages"])
    assert [found.status for found in judged(entries, "log.driver")] == ["warn"]
    assert [found.status for found in judged(entries, unrecognised="fail")] == ["fail"]
