"""The real dmidecode, nvme-cli and ipmitool, on QEMU's tables, drive and BMC."""

import pytest

from tests.vm.guest import DRIVE

ADD_UNCORRECTABLE_ECC = "ipmitool raw 0x0a 0x44 0 0 2 0 0 0 0 0x20 0 4 0x0c 0x53 0x6f 1 0xff 0xff"
ADD_OEM_RECORD = "ipmitool raw 0x0a 0x44 0 0 0xc1 0 0 0 0 0x57 1 0 1 2 3 4 5 6"
WARNING = "qom-set /machine/peripheral/ssd smart_critical_warning"


@pytest.fixture(scope="module")
def runs(guest, tmp_path_factory):
    """The verdict before and after the faults. In check mode the guest keeps no copy of them for other tests."""
    results = tmp_path_factory.mktemp("hardware")
    guest.run(f"modprobe -a ipmi_si ipmi_devintf; {ADD_UNCORRECTABLE_ECC}; {ADD_OEM_RECORD}")
    before = guest.play("accept.yml", results, "--check", acceptance_stages="health").document
    guest.run(ADD_UNCORRECTABLE_ECC)
    guest.monitor(f"{WARNING} 4")
    yield before, guest.play("accept.yml", results, "--check", acceptance_stages="health").document
    guest.monitor(f"{WARNING} 0")


def results_of(document, check_id):
    return [it for it in document["nodes"]["guest"]["checks"] if it["id"] == check_id]


def test_the_parts_are_in_the_ledger(runs):
    parts = {(it["kind"], it["serial"], it["places"][0]["slot"]) for it in runs[0]["parts"]}
    assert parts >= {("cpu", "CPU0001", "CPU_0"), ("dimm", "DIMM0001", "DIMM_A_0"), ("nvme", "NVME0001", DRIVE)}
    statuses = {it["status"] for it in runs[0]["nodes"]["guest"]["checks"] if it["id"].startswith("host.")}
    assert statuses == {"pass", "warn"}


def test_a_critical_warning_names_the_drive(runs):
    before, after = (results_of(run, "host.nvme")[0] for run in runs)
    assert (before["status"], after["status"], after["subject"]) == ("pass", "fail", DRIVE)
    assert "serial NVME0001" in after["observed"] and "reliability is degraded" in after["observed"]


def test_only_the_entry_that_came_after_the_first_contact_fails(runs):
    before, after = (results_of(run, "host.event_log") for run in runs)
    assert [it["status"] for it in before] == ["warn", "warn"]
    assert [it["status"] for it in after] == ["fail", "warn", "warn"]
    assert after[0]["observed"].startswith("Memory #0x53: Uncorrectable ECC (entry 2, 20")
