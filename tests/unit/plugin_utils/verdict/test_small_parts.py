"""DIMMs, drives, supplies and the event log over several runs."""

import pytest
from ansible_collections.instinct.acceptance.plugins.plugin_utils.verdict.identity import identity_of, what_changed

from extensions.simulator import bmc, redfish
from extensions.simulator.catalogue import plant
from extensions.simulator.standin import script_load
from extensions.simulator.subjects import hardware, pci
from extensions.simulator.subjects.firmware_setup import fit_bmc
from extensions.simulator.subjects.hardware import DRIVES, changed, log_event
from extensions.simulator.subjects.power import reboot
from tests.support import facts_of, repair
from tests.unit.plugin_utils.verdict.test_ledger import health, lasting
from tests.unit.plugin_utils.verdict.test_second_witness import in_new_folder

DIMM, LOG = "P2-DIMMG1", "host.event_log"


def serial_in(node, kind, slot):
    return node.read_json(hardware.STATE)[kind][slot]["serial"]


def fit(node, kind, slot, **part):
    with changed(node) as parts:
        parts[kind][slot].update({"serial": "0BADCAFE", **part})


def test_a_memory_error_outlives_a_reboot_follows_its_dimm_and_ends_with_its_replacement(make):
    site, first, second = make(2)
    faulty = serial_in(first, "dimms", DIMM)
    hardware.count_memory_errors(first, DIMM, uncorrected=1)
    first.log(f"EDAC MC0: 1 UE Multi-bit ECC on {hardware.bank_of(DIMM)} {DIMM}")
    assert [it["parts"] for it in lasting(health(site)) if it["check"] == "host.dimms"] == [[faulty]]
    reboot(first)
    assert health(site).status("node01", "host.dimms") == "fail"
    fit(first, "dimms", DIMM)
    outcome = health(site)
    assert [outcome.status("node01", check) for check in ("host.dimms", "log.kernel")] == ["pass", "pass"]
    fit(second, "dimms", "P1-DIMMA1", serial=faulty)
    moved = health(site).entry("node02", "host.dimms")
    assert (moved["status"], moved["subject"]) == ("fail", "P1-DIMMA1")


@pytest.mark.parametrize("serial", ["Not Specified", "that of its neighbour"])
def test_a_serial_that_is_no_identity_is_no_replacement(make, serial):
    site, node = make()
    hardware.count_memory_errors(node, DIMM, uncorrected=1)
    health(site)
    reboot(node)
    fit(node, "dimms", DIMM, serial=serial_in(node, "dimms", "P1-DIMMA1") if "neighbour" in serial else serial)
    assert health(site).status("node01", "host.dimms") == "fail"


@pytest.mark.parametrize("change", [in_new_folder, lambda _site: None])
@pytest.mark.parametrize("work", ["replacement", "repair"])
def test_a_new_entry_counts_until_its_dimm_is_dealt_with_though_it_stays_in_the_log(make, change, work):
    site, node = make(1, {"node01": ["sel_memory_error"]})
    assert health(site).status("node01", LOG) == "warn"
    log_event(node, "Memory #0x53", "Uncorrectable ECC (@DIMMG1(CPU2))", ago_s=10**8)  # The clock has jumped back.
    plant(node, "drive_narrow_link")  # For this a copy is left that knows nothing of the first reading.
    health(site)
    pci.set_link(node, DRIVES[3], hardware.port_of(DRIVES[3]), width=4)
    change(site)
    entry = health(site).entry("node01", LOG)
    assert (entry["status"], entry["subject"]) == ("fail", DIMM) and serial_in(node, "dimms", DIMM) in entry["observed"]
    if work == "replacement":
        fit(node, "dimms", DIMM)
    assert health(site, repairs=[repair(LOG)] * (work == "repair")).status("node01", LOG) == "warn"


def test_clearing_the_log_closes_nothing_and_is_said_in_the_sign_off(make):
    site, node = make()
    health(site)
    plant(node, "sel_memory_error")
    health(site)
    clear_log(node)
    health(site)
    outcome = health(site)
    assert outcome.status("node01", LOG) == "fail"
    assert any("event log was cleared" in it["text"] for it in outcome.document["not_verified"])


@pytest.mark.parametrize(("ago_s", "status"), [(0, "fail"), (3600, "warn")])
def test_a_log_that_is_first_read_later_is_dated_by_its_own_clock(make, ago_s, status):
    site, node = make()
    node.remove("dev/ipmi0")
    health(site)
    node.write("dev/ipmi0", b"")
    log_event(node, "Processor #0x01", "IERR", ago_s=ago_s)
    assert health(site).status("node01", LOG) == status


def test_a_program_that_has_gone_leaves_a_gap(make):
    site, node = make(1, {"node01": ["drive_critical_warning"]})
    health(site)
    node.remove("usr/sbin/nvme")
    statuses = {it["status"] for it in health(site, repairs=[repair("host.nvme")]).entries("node01", "host.nvme")}
    assert statuses == {"unknown", "not_run"}


@pytest.mark.parametrize(("vendor", "ipmitool"), [("supermicro", "exit 1"), ("dell", None)])
def test_redfish_stands_in_for_ipmitool_at_the_closing_reading_too(make, vendor, ipmitool):
    site, node = make()
    node.remove("usr/bin/ipmitool")
    if ipmitool:
        node.write("usr/bin/ipmitool", '#!/bin/sh\n[ "$1" = sdr ] || exit 1', 0o755)
    fit_bmc(node, vendor)
    script_load(node, "hbm_lvl5", plant=["sel_memory_error"])
    with bmc.serving(node) as login:
        entry = site.accept(bmc=login).entry("node01", LOG)
    assert (entry["status"], entry["subject"]) == ("fail", DIMM)
    assert {method for method, *_rest in bmc.requests(node)} == {"GET"}


def test_a_drive_s_age_is_that_of_its_first_reading_and_one_that_vanishes_is_named(make):
    site, node = make()
    as_new, serial = {"host.nvme": {"sold_as_new": True}}, serial_in(node, "drives", DRIVES[1])
    health(site, overrides=as_new)
    fit(node, "drives", DRIVES[1], serial=serial, hours=9000)
    assert health(site, overrides=as_new).status("node01", "host.nvme") == "pass"
    pci.remove_device(node, DRIVES[1])
    health(site)
    entry = health(site, repairs=[repair("host.nvme")]).entry("node01", "host.nvme")
    assert (entry["status"], entry["subject"]) == ("fail", DRIVES[1]) and serial in entry["observed"]


@pytest.mark.parametrize(("ago_s", "status"), [(600, "warn"), (-86400, "fail")])
def test_only_the_entries_up_to_a_supply_s_exchange_are_not_held_against_the_new_one(make, ago_s, status):
    site, node = make(1, {"node01": ["supply_dead"]})
    health(site)
    log_event(node, "Power Supply PS4 Status", "Presence detected")
    log_event(node, "Power Supply PS4 Status", "Predictive failure", ago_s=ago_s)
    fit(node, "supplies", "PSU4", sensor="Presence detected")
    outcome = health(site)
    assert [outcome.status("node01", check) for check in ("host.power", LOG)] == ["pass", status]


@pytest.mark.parametrize("rows", [5, 0])
def test_a_supply_that_drops_off_its_sensor_leaves_a_gap(make, rows):
    site, node = make()
    health(site)
    whole = node.read(answer := f"{hardware.ANSWERS}/ipmitool-sdr-type")
    node.write(answer, "\n".join(whole.splitlines()[:rows]))
    entry = health(site).entry("node01", "host.power")
    assert entry["status"] == "unknown" and "PS6 Status" in entry["observed"]
    node.write(answer, whole)
    assert health(site).status("node01", "host.power") == "pass"


def clear_log(node):
    with changed(node) as parts:
        parts["log"], parts["erased"] = [], parts["clock"]


@pytest.mark.parametrize(("required", "runs"), [(True, 2), (False, 1)])
def test_what_passed_while_the_log_was_full_runs_again_once_it_has_room(make, required, runs):
    site, node = make()
    variables = {"stages": "prerequisites,health,host", "overrides": {LOG: {"required": required}}, "trial": False}
    script_load(node, "stressapptest", plant=["sel_full"])
    assert site.accept(**variables).status("node01", "stress.memory") == "pass"
    script_load(node, "stressapptest")
    clear_log(node)
    for _run in range(2):
        assert site.accept(**variables).status("node01", "stress.memory") == "pass"
        assert len(node.calls("stressapptest")) == runs


def test_a_fabric_test_is_void_too_if_the_log_was_full(make):
    site, node, _other = make(2)
    variables = {"stages": "prerequisites,health,fabric", "overrides": {LOG: {"required": True}}}
    script_load(node, "all_reduce_perf", plant=["sel_full"])
    assert site.accept(**variables).status("node01", "fabric.rccl_pairs") == "pass"
    script_load(node, "all_reduce_perf")
    clear_log(node)
    assert health(site, overrides=variables["overrides"]).status("node01", "fabric.rccl_pairs") == "not_run"
    assert site.accept(**variables).status("node01", "fabric.rccl_pairs") == "pass"


@pytest.mark.parametrize("change", [in_new_folder, lambda _site: None])
@pytest.mark.parametrize("cleared", [False, True])
def test_an_uncollected_job_s_passes_do_not_come_without_what_was_logged(make, change, cleared):
    site, node = make()
    variables = {"stages": "prerequisites,health,host", "overrides": {LOG: {"required": True}}, "trial": False}
    script_load(node, "stressapptest", wait_for="sim/go")
    site.accept(**variables, wait=False)
    plant(node, "sel_memory_error")
    if cleared:
        clear_log(node)
    change(site)
    outcome = site.accept(**variables, while_running=lambda: node.write("sim/go", ""))
    assert len(node.calls("stressapptest")) == 2 if cleared else outcome.status("node01", LOG) == "fail"


def test_corrected_errors_in_the_log_add_up_over_a_boot(make):
    def after_two_more():
        for _error in range(2):
            log_event(node, "Memory #0x53", "Correctable ECC (@DIMMG1(CPU2))")
        entry = health(site, overrides={LOG: {"max_corrected": 3}}).entries("node01", LOG)[0]
        return entry["status"], entry["subject"]

    site, node = make()
    assert [after_two_more(), after_two_more()] == [("warn", DIMM)] * 2  # The first two are from before us.
    reboot(node)
    assert [after_two_more(), after_two_more()] == [("warn", DIMM), ("fail", DIMM)]
    in_new_folder(site)
    assert health(site).status("node01", LOG) == "fail"


@pytest.mark.parametrize("change", [in_new_folder, lambda _site: None])
def test_an_entry_is_held_against_its_slot_s_dimms_of_both_readings(make, change):
    site, node = make()
    health(site)
    plant(node, "sel_memory_error")
    faulty, other = serial_in(node, "dimms", DIMM), serial_in(node, "dimms", "P1-DIMMA1")
    fit(node, "dimms", DIMM, serial=other)
    fit(node, "dimms", "P1-DIMMA1", serial=faulty)
    health(site)
    change(site)
    fit(node, "dimms", DIMM)
    (entry,) = (it for it in health(site).entries("node01", LOG) if it["status"] == "fail")
    assert entry["subject"] == "P1-DIMMA1" and faulty in entry["observed"]
    fit(node, "dimms", "P1-DIMMA1", serial="0BADF00D")
    assert health(site).status("node01", LOG) == "warn"


@pytest.mark.parametrize(("new", "status"), [(["sel_memory_error"], "fail"), ([], "warn")])
def test_without_the_bmc_s_clock_only_an_entry_that_ipmitool_had_is_old(make, new, status):
    site, node = make(1, {"node01": ["sel_memory_error"]})
    fit_bmc(node, "dell")
    health(site)
    node.remove("dev/ipmi0")
    for fault in new:
        plant(node, fault)
    with bmc.serving(node) as login:
        assert health(site, bmc=login).status("node01", LOG) == status


MEMBER = {"Id": "9", "Created": "2026-06-01T00:00:00Z", "Message": "Uncorrectable Memory Error", "Severity": "Critical"}


@pytest.mark.parametrize(
    ("listing", "status"),
    [
        ({"Members": [MEMBER]}, "warn"),
        ({"Members": [MEMBER, {**MEMBER, "Id": "10"}]}, "fail"),
        ({"Members": [{**MEMBER, "Oem": {"Hpe": {"Count": 2}}}]}, "fail"),
        ({"Members": [MEMBER, {}]}, "unknown"),
        ({"Members": [MEMBER], "Members@odata.count": 2}, "unknown"),
    ],
)
def test_no_entry_over_redfish_is_passed_over(make, monkeypatch, listing, status):
    site, node = make()
    node.remove("usr/bin/ipmitool")
    fit_bmc(node, "dell")
    served, real = {"Members": [MEMBER]}, redfish.Redfish._event_log
    monkeypatch.setattr(
        redfish.Redfish,
        "_event_log",
        lambda self: {path: served if path.endswith("/Entries") else it for path, it in real(self).items()},
    )
    with bmc.serving(node) as login:
        health(site, bmc=login)
        served = listing
        assert health(site, bmc=login).status("node01", LOG) == status


def test_a_new_dimm_answers_a_failed_memory_test_and_repeats_no_gpu_test(make):
    def accept(**variables):
        outcome = site.accept(stages="prerequisites,health,host,burn_in,performance", **variables)
        return outcome.verdicts()["node01"], len(node.calls("stress-ng")), len(node.calls("all_reduce_perf"))

    site, node = make()
    _verdict, cpu_tests, gpu_tests = accept()
    fit(node, "dimms", DIMM)
    plant(node, "memory_miscompare")
    assert accept() == ("rejected", cpu_tests, gpu_tests)
    script_load(node, "stressapptest")
    assert accept()[0] == "rejected"
    fit(node, "dimms", DIMM, serial="0BADF00D")
    assert accept() == ("accepted", 2 * cpu_tests, gpu_tests)
    plant(node, "dimm_uncorrected_error")
    health(site)
    reboot(node)
    assert accept(repairs=[repair("host.dimms")]) == ("accepted", 3 * cpu_tests, gpu_tests)


def test_a_transceiver_is_a_suspect_of_its_port_and_not_of_its_card_s_slot(make):
    site, _node = make(1, {"node01": ["nic_at_200g", "nic_narrow_pcie"]})
    document = site.accept(stages="fabric", check_mode=True).document
    slots = {it["serial"]: it["places"][0]["slot"] for it in document["parts"] if it["kind"] == "transceiver"}
    suspects = {(it["check"], slots[part]) for it in document["findings"] for part in it["parts"] if part in slots}
    assert suspects == {("nic.ports", "bnxt_re0/transceiver")}


@pytest.mark.parametrize(
    ("section", "parts", "void"),
    [
        ("hardware", "dimms", ["host"]),
        ("hardware", "cpus", ["host"]),
        ("hardware", "drives", ["host"]),
        ("hardware", "power_supplies", []),
        ("network", "transceivers", ["fabric"]),
    ],
)
def test_which_passes_a_new_part_voids(node, section, parts, void):
    facts = facts_of(node)
    before, unread = identity_of(facts), identity_of({key: it for key, it in facts.items() if key != section})
    facts[section][parts][0]["serial"] = "0BADCAFE"

    def voided(then, now):
        return [stage for stage in ("host", "burn_in", "performance", "fabric") if what_changed(then, now, stage)]

    assert voided(before, identity_of(facts)) == void
    assert voided(unread, before) == [] and set(voided(before, unread)) >= set(void)
