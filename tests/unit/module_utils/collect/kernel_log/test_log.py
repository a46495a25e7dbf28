import csv

import pytest
from ansible_collections.instinct.acceptance.plugins.module_utils.base.machine import Machine
from ansible_collections.instinct.acceptance.plugins.module_utils.collect.kernel_log.read import (
    LogFollower,
    read_since_boot,
)
from ansible_collections.instinct.acceptance.plugins.module_utils.collect.kernel_log.scan import (
    LINES_PER_CATEGORY,
    LogScan,
)
from hypothesis import given
from hypothesis import strategies as st

RESET = "amdgpu 0000:05:00.0: amdgpu: GPU reset begin!"
QUIET = "usb 1-1: new high-speed USB device"


def scan(*pieces):
    scanner = LogScan()
    for piece in pieces:
        scanner.feed(piece.encode() if isinstance(piece, str) else piece)
    scanner.finish()
    return list(scanner.entries.values())


def captured_lines(node_sample, name):
    text, expect = node_sample(f"dmesg/{name}-lines.tsv")
    rows = list(csv.DictReader(text.splitlines(), delimiter="\t", quoting=csv.QUOTE_NONE))
    assert len(rows) == expect["lines"]
    return rows


def test_every_captured_fault_is_recognised(node_sample):
    for row in captured_lines(node_sample, "fault"):
        corrected = row["category"] in ("pcie-correctable", "mce-correctable", "gpu-ras-aca")
        assert [entry["severity"] for entry in scan(row["line"])] == ["corrected" if corrected else "fault"], row


def test_every_captured_harmless_line_passes(node_sample):
    assert scan("\n".join(row["line"] for row in captured_lines(node_sample, "harmless"))) == []


@pytest.mark.parametrize(
    ("line", "severity"),
    [
        ("pci 0000:05:00.0: BAR 0: failed to assign [mem size 0x8000000000 64bit pref]", "suspect"),
        ("pci 0000:05:00.0: VF BAR 0 [mem size 0x8000000000 64bit pref]: failed to assign", None),
        ("amdgpu 0000:05:00.0: amdgpu: 0 uncorrectable hardware errors detected in umc block", None),
        ("amdgpu 0000:05:00.0: amdgpu: 10 uncorrectable hardware errors detected in umc block", "fault"),
        ("amdgpu 0000:05:00.0: [Hardware Error]: aca entry[00].STATUS=0xb800000000000000", "fault"),
        ("amdgpu 0000:05:00.0: amdgpu: XGMI: Add node 0, hive 0x1234.", None),
        ("<3>[ 9.1] amdgpu 0000:05:00.0: amdgpu: something new", "driver_error"),
        ("<6>[ 9.1] amdgpu 0000:05:00.0: amdgpu: something new", None),
        ("[ 0.0] Kernel command line: ro panic_on_warn=0", None),
        ("watchdog: BUG: soft lockup - CPU#3 stuck for 22s!", "fault"),
        ("NMI watchdog: Hard lockup detector is permanently disabled", None),
        ("mce: [Hardware Error]: CPU 0: Machine Check: 0 Bank 5: bea0000000000108", "fault"),
        ("mce: [Hardware Error]: CPU 0: Machine Check: 0 Bank 17: dc2040000000011b", "corrected"),
        ("{1}[Hardware Error]:     Uncorrected: true", "fault"),
        ("{1}[Hardware Error]:     Uncorrected: false", "corrected"),
        ("amdgpu 0000:05:00.0: amdgpu: ERROR: GPU over temperature range(SW CTF) detected!", "fault"),
        ("foo: an EXCEPTION occurred", "suspect"),
    ],
)
def test_sorting(line, severity):
    assert [entry["severity"] for entry in scan(line)] == ([severity] if severity else [])


@given(
    st.lists(st.sampled_from([RESET, QUIET, "x failed", "", "\xff"]), max_size=12),
    st.integers(1, 70),
    st.sampled_from(["\n", "\r\n"]),
)
def test_where_the_stream_is_cut_makes_no_difference(lines, size, newline):
    data = newline.join(lines).encode("latin-1")
    entries = scan(*(data[at : at + size] for at in range(0, len(data), size)))
    assert entries == scan(data)
    assert sum(entry["count"] for entry in entries if entry["severity"] == "fault") == lines.count(RESET)


def test_a_flood_is_bounded_and_hides_no_other_fault():
    flood = "".join(f"amdgpu 0000:{number % 256:02x}:00.0: page fault at {number}\n" for number in range(5000))
    entries = scan(flood, RESET)
    assert len(entries) <= LINES_PER_CATEGORY + 3
    assert sum(entry["count"] for entry in entries) == 5001
    assert RESET in [entry["message"] for entry in entries]


def test_a_log_that_lost_its_beginning_says_so(node):
    assert read_since_boot(Machine(node.root))[0]["gap"] == ""
    node.write("sim/kernel.log", f"[ 9000.000000] {QUIET}")
    assert "9000 s after boot" in read_since_boot(Machine(node.root))[0]["gap"]


@pytest.mark.parametrize(("no_journal", "faults", "whole"), [(False, 1, True), (True, 0, False)])
def test_a_wrapped_buffer_hides_nothing(node, no_journal, faults, whole):
    node.log("an earlier fault: Call Trace:")
    node.set_knobs("kernel_log", ring_lines=5, no_journal=no_journal)
    follower = LogFollower(Machine(node.root))
    node.log(RESET, *[QUIET] * 10)
    follower.catch_up()
    assert (len(follower.facts()["entries"]), follower.facts()["gap"] == "") == (faults, whole)


def test_frequent_looks_keep_up_with_a_small_buffer(node):
    node.set_knobs("kernel_log", ring_lines=5, no_journal=True)
    follower = LogFollower(Machine(node.root))
    for lines in ([RESET], [], [QUIET] * 3, [RESET, QUIET]):
        node.log(*lines)
        follower.catch_up()
    assert (follower.facts()["gap"], follower.facts()["entries"][0]["count"]) == ("", 2)


def test_a_driver_error_that_only_the_journal_still_has_is_an_error(node):
    node.log("amdgpu 0000:05:00.0: amdgpu: ERROR: something new")
    node.write("sim/kernel.log", node.read("sim/kernel.log") + f"\n[ 9000.000000] {QUIET}")
    node.set_knobs("kernel_log", ring_lines=1)
    log = read_since_boot(Machine(node.root))[0]
    assert ([(entry["severity"], entry["count"]) for entry in log["entries"]], log["gap"]) == (
        [("driver_error", 1)],
        "",
    )


def test_a_clean_journal_is_enough_once_the_buffer_has_wrapped(node):
    node.write("sim/kernel.log", node.read("sim/kernel.log") + f"\n[ 9000.000000] {QUIET}")
    node.set_knobs("kernel_log", ring_lines=1)
    log = read_since_boot(Machine(node.root))[0]
    assert (log["entries"], log["gap"]) == ([], "")
