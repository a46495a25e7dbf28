"""The readers of the host's parts. dmidecode is the real one, on tables that the tests write."""

import json
import shutil
import struct
import subprocess
import threading

import pytest
from ansible_collections.instinct.acceptance.plugins.module_utils.base.machine import Machine, Unreadable
from ansible_collections.instinct.acceptance.plugins.module_utils.collect import gather, smbios
from ansible_collections.instinct.acceptance.plugins.module_utils.collect.drives import parse_smart_log
from ansible_collections.instinct.acceptance.plugins.module_utils.collect.edac import memory_errors
from ansible_collections.instinct.acceptance.plugins.module_utils.collect.ipmi import (
    parse_event_log,
    parse_power_sensors,
)
from hypothesis import given
from hypothesis import strategies as st

from extensions.simulator.subjects import hardware
from tests.in_process import real_processes
from tests.support import facts_of

DMIDECODE = shutil.which("dmidecode") or shutil.which("/usr/sbin/dmidecode")
HEALTH = {"critical_warning": 0, "media_errors": 0, "percent_used": 3, "power_on_hours": 12}


def structure(kind, handle, length, fields, *strings):
    """`fields` has each value's format by its offset."""
    body = bytearray(struct.pack("<BBH", kind, length, handle).ljust(length, b"\0"))
    for offset, (form, value) in fields.items():
        struct.pack_into(f"<{form}", body, offset, value)
    return bytes(body) + "\0".join(strings).encode() + b"\0\0"


def cpu(name, status=0x41):
    fields = {4: ("B", 1), 0x10: ("B", 2), 0x18: ("B", status), 0x20: ("B", 3)}
    return structure(4, 0x400, 0x30, fields, name, "AMD EPYC 9575F 64-Core Processor   ", "Unknown")


def array(handle, use):
    return structure(16, handle, 0x17, {5: ("B", use), 0xD: ("H", 3)})


def dimm(locator, bank="Not Specified", serial="80CE0123", gib=96, of=0x1000):
    fields = {4: ("H", of), 0xC: ("H", 0x7FFF if gib else 0), 0x1C: ("I", gib << 10), 0x20: ("H", 6000)}
    fields |= {0x10: ("B", 1), 0x11: ("B", 2), 0x18: ("B", 3), 0x1A: ("B", 4)}
    return structure(17, 0x1100, 0x28, fields, locator, bank, serial, "PART-96G    ")


def supply(name, characteristics):
    fields = {6: ("B", 1), 8: ("B", 2), 0xE: ("H", characteristics)}
    return structure(39, 0x2700, 0x16, fields, name, "To Be Filled By O.E.M.")


@pytest.fixture
def decoded(tmp_path):
    if not DMIDECODE:
        pytest.skip("dmidecode is not installed")

    def decode(*structures):
        table = b"".join([array(0x1000, 3), *structures, structure(127, 0x7F00, 4, {})])
        entry = bytearray(b"_SM3_" + struct.pack("<BBBBBBBIQ", 0, 24, 3, 3, 0, 1, 0, len(table), 32))
        entry[5] = -sum(entry) % 256
        (tmp_path / "dump").write_bytes(entry.ljust(32, b"\0") + table)
        argv = [DMIDECODE, "--from-dump", tmp_path / "dump", *smbios.COMMAND[1:]]
        return smbios.parse_dmidecode(subprocess.check_output(argv, text=True))

    return decode


def test_the_real_dmidecode_is_understood(decoded):
    present, unplugged, ok, critical = 2, 4, 3 << 7, 5 << 7
    found = decoded(
        *(cpu("P0"), cpu("P1", status=0), cpu("P2", status=0x43), array(0x1001, 5), dimm("BIOS", of=0x1001)),
        *(dimm("A1"), dimm("A2", gib=0), dimm("A3", serial="00000000")),
        *(supply("Bay 1", present | ok), supply("Bay 2", present | unplugged | critical), supply("Bay 3", 0)),
    )
    assert found["cpus"] == [{"slot": "P0", "model": "AMD EPYC 9575F 64-Core Processor", "serial": None}]
    assert [(it["slot"], it["model"], it["serial"], it["size_mib"], it["speed_mts"]) for it in found["dimms"]] == [
        ("A1", "PART-96G", "80CE0123", 98304, 6000),
        ("A3", "PART-96G", None, 98304, 6000),
    ]
    assert [(it["slot"], it["serial"], it["status"], it["plugged"]) for it in found["power_supplies"]] == [
        ("Bay_1", None, "OK", True),
        ("Bay_2", None, "Critical", False),
    ]
    assert (len(found["dimm_slots"]), found["declared_dimm_slots"], found["empty_supply_bays"]) == (3, 3, ["Bay_3"])


@pytest.mark.parametrize(
    ("labels", "slots", "sockets"),
    [
        ([("P1-DIMMA1", "P0_Node0"), ("P2-DIMMA1", "P1_Node1")], ["P1-DIMMA1", "P2-DIMMA1"], ["1", "2"]),
        (
            [("DIMM 0", "P0 CHANNEL A"), ("DIMM 0", "P1 CHANNEL A")],
            ["P0_CHANNEL_A_DIMM_0", "P1_CHANNEL_A_DIMM_0"],
            ["0", "1"],
        ),
        ([("PROC 1 DIMM 3",), ("PROC 2 DIMM 3",)], ["PROC_1_DIMM_3", "PROC_2_DIMM_3"], ["1", "2"]),
        ([("A1",), ("B1",)], ["A1", "B1"], ["A", "B"]),
        ([("DIMM",), ("DIMM",)], ["DIMM#1", "DIMM#2"], [None, None]),
    ],
)
def test_slots_are_told_apart_and_put_on_their_sockets(decoded, labels, slots, sockets):
    found = decoded(cpu("CPU1"), cpu("CPU2"), *(dimm(*label) for label in labels))["dimm_slots"]
    assert found == [{"slot": slot, "socket": socket} for slot, socket in zip(slots, sockets)]


def test_a_table_that_is_empty_or_broken_is_not_read(node):
    whole = node.read(f"{hardware.ANSWERS}/dmidecode")
    for text in ("# No SMBIOS nor DMI entry point found, sorry.", whole + "\n\t<TRUNCATED>"):
        with pytest.raises(Unreadable):
            smbios.parse_dmidecode(text)


@given(st.integers(0, 2**128 - 1), st.sampled_from([int, str, lambda value: {"value": value}]))
def test_every_spelling_of_a_drive_s_counter_reads_the_same(count, spelt):
    assert parse_smart_log(json.dumps({**HEALTH, "media_errors": spelt(count)})) == {**HEALTH, "media_errors": count}


@pytest.mark.parametrize(
    "text", ["", "[]", "{}", json.dumps({**HEALTH, "critical_warning": "N/A"}), json.dumps(HEALTH)[:-1]]
)
def test_a_health_log_that_lacks_a_number_is_not_read(text):
    with pytest.raises(Unreadable):
        parse_smart_log(text)


def info(entries):
    return f"Entries          : {entries}\nFree Space       : 2048 bytes \nOverflow         : false\n"


@pytest.mark.parametrize(
    ("line", "time", "text"),
    [
        ("03/02/26 | 10:11:12 UTC | Memory #0x53 | Parity | Asserted", "2026-03-02T10:11:12+00:00", "Parity"),
        (
            "03/02/2026 | 10:11:12 | Memory | Parity (x |  DIMMA1) | Asserted",
            "2026-03-02T10:11:12+00:00",
            "Parity (x |  DIMMA1)",
        ),
        (
            " Pre-Init  |0000000042| Fan 3 | Lower Critical | Asserted | Reading 0",
            "Pre-Init 0000000042",
            "Lower Critical (Reading 0)",
        ),
        (" Pre-Init  |0000000042| Unknown #0xff |  | Asserted", "Pre-Init 0000000042", ""),
        ("OEM record e0 | 0102030405060708090a0b0c0d", "", "0102030405060708090a0b0c0d"),
        ("Linux kernel panic: Fatal excep", "", "Linux kernel panic: Fatal excep"),
    ],
)
def test_each_form_of_an_entry_is_read(line, time, text):
    (event,) = parse_event_log(info(1), f"  1a | {line}\n", "")["entries"]
    assert (event["id"], event["time"], event["text"], event["asserted"]) == ("1a", time, text, True)


@given(st.data())
def test_an_event_log_that_is_cut_short_is_not_read(data):
    whole = "   1 | 03/02/26 | 10:11:12 UTC | Memory #0x53 | Uncorrectable ECC | Asserted\n" * 3
    with pytest.raises(Unreadable):
        parse_event_log(info(3), whole[: data.draw(st.integers(0, len(whole) - 2))], "")


@given(st.lists(st.text("Handle 0x1F,DMItype479\t:|.Size GB", max_size=40), max_size=6).map("\n".join))
def test_noise_is_refused_with_a_reason(text):
    for parse in (smbios.parse_dmidecode, parse_smart_log, lambda it: parse_event_log(it, it, it)):
        with pytest.raises(Unreadable):
            parse(text)


def test_sensors_of_one_name_are_numbered_and_silent_ones_left_out():
    rows = "Status | 62h | ok  | 10.1 | Presence detected\nStatus | 63h | ok  | 10.2 | \n"
    rows += "PS3 | 64h | ns  | 10.3 | No Reading\nPS1 Output | 65h | lcr | 10.1 | 0 Volts"
    assert parse_power_sensors(rows) == [
        {"name": "Status 1", "states": "Presence detected"},
        {"name": "Status 2", "states": ""},
        {"name": "PS1 Output", "states": "0 Volts, past its critical threshold"},
    ]
    with pytest.raises(Unreadable):
        parse_power_sensors("Sensor Type not found")


def test_errors_that_edac_ties_to_no_dimm_are_the_controller_s(node):
    hardware.count_memory_errors(node, "P1-DIMMA1", corrected=2)
    node.write(f"{hardware.EDAC}/ue_count", 1)
    counts = [(it["label"].split()[-1], it["corrected"], it["uncorrected"]) for it in memory_errors(Machine(node.root))]
    assert counts == [("P1-DIMMA1", 2, 0), ("mc0", 0, 1)]


def test_the_slow_programs_run_side_by_side_and_their_evidence_keeps_its_order(node, monkeypatch):
    one_by_one = [entry["source"] for entry in facts_of(node)["raw"]]
    waiting, all_have_begun = {"dmidecode", "nvme", "ipmitool", "amd-smi"}, threading.Barrier(4, timeout=120)
    with real_processes(), monkeypatch.context() as patch:
        run = Machine.run

        def run_once_all_have_begun(machine, argv, *rest, **more):
            if argv[0] in waiting:
                waiting.remove(argv[0])
                all_have_begun.wait()
            return run(machine, argv, *rest, **more)

        patch.setattr(Machine, "run", run_once_all_have_begun)
        sources = [entry["source"] for entry in gather.gather(Machine(node.root))["raw"]]
    assert (sources, waiting) == (one_by_one, set()) and sources[-1].startswith(("dmesg", "journalctl"))
