"""host.dimms, host.nvme, host.power and host.event_log, each on one reading."""

import copy

import pytest
from ansible_collections.instinct.acceptance.plugins.plugin_utils.checks.host_parts import bay_named, dimm_named

from extensions.simulator.fleet import write_node
from extensions.simulator.subjects.hardware import DRIVES
from tests.support import facts_of, findings

PROGRAMS = {
    "host.dimms": "usr/sbin/dmidecode",
    "host.nvme": "usr/sbin/nvme",
    "host.power": "usr/sbin/dmidecode",
    "host.event_log": "usr/bin/ipmitool",
}


@pytest.fixture(scope="module")
def healthy(tmp_path_factory):
    return facts_of(write_node(tmp_path_factory.mktemp("parts") / "node"), ["hardware"])


@pytest.fixture
def facts(healthy):
    return copy.deepcopy(healthy)


def notable(check_id, facts, **limits):
    return [(it.status, it.subject) for it in findings(check_id, facts, **limits) if it.status != "pass"]


@pytest.mark.parametrize("check_id", PROGRAMS)
def test_a_healthy_node_passes(healthy, check_id):
    assert [it.status for it in findings(check_id, healthy, required=True)] == ["pass"]


@pytest.mark.parametrize("check_id", PROGRAMS)
def test_what_is_absent_is_not_verified_unless_required_and_what_fails_is_a_gap(node, check_id):
    node.write(PROGRAMS[check_id], "#!/bin/sh\nexit 1", 0o755)
    assert {status for status, _subject in notable(check_id, facts_of(node, ["hardware"]))} == {"unknown"}
    node.remove(PROGRAMS[check_id])
    for facts in (facts_of(node, ["hardware"]), {"unreadable": {}}):
        assert [it.not_verified for it in findings(check_id, facts) if it.status != "pass"] == [True]
        assert notable(check_id, facts, required=True) == [("unknown", "")]


def test_ipmitool_without_a_bmc_is_no_gap(node):
    node.remove("dev/ipmi0")
    assert notable("host.event_log", facts_of(node, ["hardware"])) == [("warn", "")]


@pytest.mark.parametrize(("size", "status"), [(65536, "fail"), (None, "unknown")])
def test_a_dimm_of_another_size_is_named(facts, size, status):
    facts["hardware"]["dimms"][0]["size_mib"] = size
    assert notable("host.dimms", facts) == [(status, "P1-DIMMA1")]


@pytest.mark.parametrize(
    ("taken_out", "labelled", "expected"),
    [
        ((0, 12), True, []),
        ((0, 1), True, [("fail", "P1-DIMMA1"), ("fail", "P1-DIMMB1")]),
        ((0, 13), True, [("fail", "P1-DIMMA1"), ("fail", "P2-DIMMB1")]),
        ((0,), False, [("fail", "host")]),
        ((0, 1), False, [("warn", "")]),
        ((), False, []),
    ],
)
def test_the_sockets_must_be_alike(facts, taken_out, labelled, expected):
    hardware = facts["hardware"]
    hardware["dimms"] = [dimm for at, dimm in enumerate(hardware["dimms"]) if at not in taken_out]
    for slot in [] if labelled else hardware["dimm_slots"]:
        slot["socket"] = None
    assert notable("host.dimms", facts) == expected


@pytest.mark.parametrize(
    ("label", "corrected", "uncorrected", "expected"),
    [
        ("P1_Node0_Channel1_Dimm0 P2-DIMMB1", 100, 0, ("warn", "P2-DIMMB1")),
        ("P1_Node0_Channel1_Dimm0 P2-DIMMB1", 101, 0, ("fail", "P2-DIMMB1")),
        ("mc#1csrow#0channel#7", 0, 1, ("fail", "host")),
    ],
)
def test_memory_errors(facts, label, corrected, uncorrected, expected):
    facts["hardware"]["memory_errors"] = [{"label": label, "corrected": corrected, "uncorrected": uncorrected}]
    assert notable("host.dimms", facts) == [expected]


@pytest.mark.parametrize(
    ("slots", "text", "named"),
    [
        ("P1-DIMMG1 P2-DIMMG1", "Uncorrectable ECC (@DIMMG1(CPU2))", "P2-DIMMG1"),
        ("P1-DIMMG1 P2-DIMMG1", "Uncorrectable ECC (DIMMG1)", None),
        ("A1 A11 B1", "Uncorrectable ECC (UnCorrectable ECC |  DIMMA1)", "A1"),
        ("A1 A11 B1", "Multi-bit memory errors at DIMM_A11.", "A11"),
        ("A1 A11 B1", "Uncorrectable ECC (DIMMA1,DIMMB1)", None),
        ("PROC_1_DIMM_1 PROC_1_DIMM_11", "Uncorrectable Memory Error (Processor 1, DIMM 11)", "PROC_1_DIMM_11"),
        ("DIMM_0 DIMM_1", "Uncorrectable ECC (CPU 0 DIMM 1)", None),
        ("DIMM_0 DIMM_1", "CPU_SrcID#0_MC#0_Chan#0_DIMM#1", None),
    ],
)
def test_a_dimm_is_named_only_beyond_doubt(slots, text, named):
    dimm = dimm_named({"hardware": {"dimms": [{"slot": slot, "bank": None} for slot in slots.split()]}}, text)
    assert (dimm and dimm["slot"]) == named


@pytest.mark.parametrize(
    ("health", "limits", "statuses"),
    [
        ({"critical_warning": 0x80}, {}, ["fail"]),
        ({"critical_warning": 2, "media_errors": 1}, {}, ["fail", "fail"]),
        ({"power_on_hours": 500, "percent_used": 1}, {"sold_as_new": True}, []),
        ({"power_on_hours": 501}, {}, ["warn"]),
        ({"percent_used": 2}, {"sold_as_new": True}, ["fail"]),
    ],
)
def test_a_drive_s_health_and_age(facts, health, limits, statuses):
    facts["hardware"]["drives"][1]["health"].update(health)
    assert notable("host.nvme", facts, **limits) == [(status, DRIVES[1]) for status in statuses]


@pytest.mark.parametrize(
    ("drive", "expected"),
    [
        ({"width": 2}, ("fail", DRIVES[0])),
        ({"state": "dead"}, ("fail", DRIVES[0])),
        ({"device": None, "health": None}, ("unknown", DRIVES[0])),
        ({"device": None, "health": None, "driver": "vfio-pci"}, ("warn", "")),
    ],
)
def test_a_drive_that_is_not_all_there(facts, drive, expected):
    facts["hardware"]["drives"][0].update(drive)
    assert notable("host.nvme", facts) == [expected]


def test_links_that_are_all_narrow_may_be_so_by_design(facts):
    for drive in facts["hardware"]["drives"]:
        drive["width"] = 2
    assert notable("host.nvme", facts) == [("warn", slot) for slot in DRIVES]


@pytest.mark.parametrize(
    ("at_boot", "sensor", "status", "lasts"),
    [
        ({"status": "Critical"}, "Presence detected", "fail", True),
        ({"status": "Non-critical"}, "Presence detected", "warn", False),
        ({"plugged": False}, "Presence detected", "fail", False),
        ({}, "Presence detected, Predictive failure", "fail", True),
        ({}, "Presence detected, Failure detected, Power Supply AC lost", "fail", False),
        ({}, "", "fail", True),
        ({}, "Device Absent", "fail", True),
        ({}, "Presence detected, past its critical threshold", "fail", False),
    ],
)
def test_a_supply_is_named_with_its_serial(facts, at_boot, sensor, status, lasts):
    supply = facts["hardware"]["power_supplies"][2]
    supply.update(at_boot)
    facts["hardware"]["power_sensors"][2]["states"] = sensor
    (finding,) = (it for it in findings("host.power", facts) if it.status != "pass")
    assert (finding.status, finding.subject, bool(finding.lasts)) == (status, "PSU3", lasts)
    assert supply["serial"] in finding.observed


@pytest.mark.parametrize(
    ("limits", "expected"),
    [({}, [("warn", "PSU6")]), ({"required": True}, [("fail", "PSU6")]), ({"required": True, "max_empty_bays": 1}, [])],
)
def test_a_bay_may_be_empty_by_design(facts, limits, expected):
    hardware = facts["hardware"]
    hardware["empty_supply_bays"], hardware["power_sensors"][-1]["states"] = (
        [hardware["power_supplies"].pop()["slot"]],
        "",
    )
    assert notable("host.power", facts, **limits) == expected


def test_a_sensor_names_no_supply_where_the_bios_counts_from_0(facts):
    for number, supply in enumerate(facts["hardware"]["power_supplies"]):
        supply["slot"] = f"PSU{number}"
    facts["hardware"]["power_sensors"][0]["states"] += ", Failure detected"
    assert bay_named(facts["hardware"], "PS1 Status") is None
    assert notable("host.power", facts) == [("fail", "PS1 Status")]


def with_new(facts, *lines, severity=None):
    """Each is `SENSOR|TEXT`, with `|deasserted` or not. They are a second apart, or an hour after `later`."""
    events = [(*line.split("|"), "")[:3] for line in lines if line != "later"]
    times = [f"2026-06-01T0{lines[:at].count('later')}:00:0{at}" for at, line in enumerate(lines) if line != "later"]
    facts["hardware"]["event_log"]["entries"] = [
        {"id": "1", "time": time, "sensor": sensor, "text": text, "asserted": not ended, "severity": severity}
        for time, (sensor, text, ended) in zip(times, events)
    ]
    return {**facts, "past": {key: list(range(len(events))) for key in ("new_events", "events_since_contact")}}


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("Memory #0x53|Uncorrectable ECC", [("fail", "host")]),
        ("Memory #0x53|Uncorrectable ECC|deasserted", []),
        ("Memory|Correctable ECC (@DIMMA1(CPU1))", [("warn", "P1-DIMMA1")]),
        ("Memory|Correctable ECC logging limit reached", [("fail", "host")]),
        ("Processor CPU1|IERR", [("fail", "host")]),
        ("Critical Interrupt PCIe|Bus Fatal Error", [("fail", "host")]),
        ("Critical Interrupt PCIe|Bus Correctable error", [("warn", "host")]),
        ("Temperature Inlet|Upper Critical going high", [("fail", "host")]),
        ("Temperature Inlet|Upper Non-critical going high", [("warn", "host")]),
        ("Power Supply PS2 Status|Failure detected", [("fail", "PSU2")]),
        ("Power Supply #0x02|Failure detected", [("fail", "host")]),
        ("Power Supply PS2 Status|Presence detected", []),
        ("Physical Security Intru|General Chassis intrusion", [("warn", "host")]),
        ("OS Critical Stop #0x46|OS graceful shutdown", []),
        ("Processor Fatal Err|State Deasserted", []),
        ("OS Boot|C: boot completed", []),
        ("Processor CATERR|State Asserted", [("fail", "host")]),
        ("Voltage CPU1 VCORE PG|State Asserted", [("fail", "host")]),
        ("Drive Slot / Bay HDD0|In Failed Array", [("fail", "host")]),
        ("Power Unit #0x01|240VA power down", [("fail", "host")]),
        ("Temperature #0x30|Limit Exceeded", [("fail", "host")]),
        ("Watchdog2 #0xca|Hard reset", [("fail", "host")]),
        ("Event Logging Disabled #0x07|All event logging disabled", [("fail", "host")]),
        ("Unknown Non Fatal PCI Er|", [("warn", "host")]),
        ("Critical Interrupt NonFatalPCIErBus|Bus Correctable error", [("warn", "host")]),
        ("Unknown #0xff|", [("warn", "host")]),
    ],
)
def test_a_new_entry(facts, line, expected):
    assert notable("host.event_log", with_new(facts, line)) == expected


@pytest.mark.parametrize(
    ("text", "severity", "expected"),
    [
        ("A fault of the maker's own", "Critical", [("fail", "host")]),
        ("The power input for power supply 2 is lost.", "Critical", [("warn", "PSU2")]),
        ("Input Power Loss or Unplugged Power Cord (Power Supply 1)", "Critical", [("warn", "PSU1")]),
        ("Uncorrectable PCI Express Error Detected. Surprise Link Down Error", "Critical", [("fail", "host")]),
        ("The NIC's link is down", "Critical", [("warn", "host")]),
        ("The host was powered on", "OK", []),
    ],
)
def test_over_redfish_the_bmc_s_own_severity_counts(facts, text, severity, expected):
    assert notable("host.event_log", with_new(facts, f"|{text}", severity=severity)) == expected


FAILED, LOST = "Power Supply PS2 Status|Failure detected", "Power Supply PS2 Status|Power Supply AC lost"
ENDED, LOST_IN_WORDS = f"{FAILED}|deasserted", "Power Supply|The power input for power supply 1 is lost."


@pytest.mark.parametrize(
    ("lines", "severity", "at_rest", "under_load"),
    [
        ([FAILED, LOST, FAILED.replace("PS2", "PS3")], None, ["PSU3"], ["PSU3"]),
        ([LOST, "later", FAILED, ENDED], None, ["PSU2"], ["PSU2"]),
        ([FAILED, "later", ENDED], None, [], ["PSU2"]),
        ([FAILED, ENDED, FAILED], None, ["PSU2"], ["PSU2"]),
        ([LOST_IN_WORDS, "Power Supply|Power supply 1 failed."], "Critical", [], []),
        ([LOST_IN_WORDS, "Power Supply|Power supply 4 failed."], "Critical", ["PSU4"], ["PSU4"]),
        (["|Drive 0 is removed from disk drive bay 1."], "Critical", [], ["host"]),
    ],
)
def test_what_a_hand_explains_is_no_fault(facts, lines, severity, at_rest, under_load):
    facts = with_new(facts, *lines, severity=severity)
    for facts["under_load"], expected in ((False, at_rest), (True, under_load)):
        assert [subject for status, subject in notable("host.event_log", facts) if status == "fail"] == expected


@pytest.mark.parametrize(("restored", "gap"), [("1", False), ("2", True)])
@pytest.mark.parametrize("newest_first", [False, True])
def test_without_sensors_lost_input_is_a_gap_until_the_log_has_it_back(facts, restored, gap, newest_first):
    del facts["hardware"]["power_sensors"]
    facts["hardware"]["absent"]["power_sensors"] = "ipmitool is not installed"
    facts = with_new(facts, LOST_IN_WORDS, f"|The input power for power supply {restored} has been restored.")
    facts["hardware"]["event_log"]["entries"].sort(key=lambda it: it["time"], reverse=newest_first)
    assert (("unknown", "") in notable("host.power", facts)) == gap


@pytest.mark.parametrize(("check_id", "parts"), [("host.power", "power_sensors"), ("host.dimms", "dimm_slots")])
def test_a_list_that_is_shorter_than_the_bios_s_count_is_no_pass(facts, check_id, parts):
    facts["hardware"][parts].pop()
    assert [notable(check_id, facts, required=it) for it in (False, True)] == [[("warn", "")], [("unknown", "")]]


def test_the_sensors_of_an_empty_bay_may_read_0_volts(facts):
    hardware = facts["hardware"]
    hardware["empty_supply_bays"] = [hardware["power_supplies"].pop()["slot"]]
    hardware["power_sensors"][-1] = {"name": "PS6 Output", "states": "0 Volts, past its critical threshold"}
    assert notable("host.power", facts, required=True, max_empty_bays=1) == []


def test_a_full_log_is_a_gap_where_the_check_is_required(facts):
    facts["hardware"]["event_log"]["full"] = True
    assert [notable("host.event_log", facts, required=it)[0][0] for it in (False, True)] == ["warn", "unknown"]
