"""The stage `host`, from the stand-in programs to the verdict."""

import json

import pytest
from ansible_collections.instinct.acceptance.plugins.module_utils.base.machine import Completed, Machine
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.host import cpu, drives, memory, namespaces
from hypothesis import given
from hypothesis import strategies as st

from extensions.simulator.catalogue import plant
from extensions.simulator.standin import option, script_load
from extensions.simulator.subjects import hardware, host
from extensions.simulator.subjects.hardware import DIMM_SLOTS, DRIVES
from tests.support import facts_of, repair
from tests.tool_runs import judged, print_instead, run_check

PROGRAMS = {"stress.memory": "stressapptest", "stress.cpu": "stress-ng", "stress.nvme": "fio"}
HOST_STAGE = {"stages": "prerequisites,health,host", "trial": False}


def worst(node, check_id, **limits):
    return run_check(node, check_id, "mi355x", inventory=facts_of(node, ["hardware"]), **limits)[1][0]


def serial_of(node, address):
    return node.read_json(hardware.STATE)["drives"][address]["serial"]


def written(node):
    return [option(call, "--name") for call in node.calls("fio") if "--readonly" not in call]


def test_a_healthy_node_passes_and_the_released_profile_asks_for_none_of_it(make_site):
    site = make_site()
    node = site.nodes["node01"]
    assert site.accept().verdicts() == {"node01": "accepted"}
    assert [call for call in node.calls() if call[0] in PROGRAMS.values()] == []
    outcome = site.accept(stages="host")
    assert outcome.verdicts() == {"node01": "accepted"}
    assert [outcome.status("node01", check_id) for check_id in PROGRAMS] == ["pass"] * 3
    assert [entry["subject"] for entry in outcome.entries("node01", "stress.nvme")] == list(DRIVES)
    assert int(option(node.calls("stressapptest")[-1], "-M")) > 0.85 * (3 << 20)
    assert option(node.calls("stress-ng")[-1], "--cpu") == "128" and written(node) == []


@pytest.mark.parametrize("check_id", PROGRAMS)
@pytest.mark.parametrize(
    ("trouble", "cause"),
    [("absent", "not installed"), ("silent", ""), ("interrupted", " "), ("crash", "signal 11")],
)
def test_without_a_whole_run_there_is_no_pass(node, check_id, trouble, cause):
    program = PROGRAMS[check_id]
    if trouble == "absent":
        node.remove(f"usr/bin/{program}")
    elif trouble == "silent":
        print_instead(node, f"usr/bin/{program}", "")
    else:
        script_load(node, program, outcome=trouble, crash=trouble == "crash")
    finding = worst(node, check_id)
    assert finding.status == "unknown" and cause in finding.observed


@pytest.mark.parametrize(
    ("check_id", "line"),
    [
        ("stress.memory", "Hardware Error: miscompare on CPU 3(0x8) at 0x7f(0x84:DIMM Unknown): read:0x1"),
        ("stress.cpu", "stress-ng: fail:  [81] cpu: gcd error detected, failed modulo or assignment operations"),
        ("stress.nvme", "fio: pid=607, err=84/file:io_u.c:2190, func=io_u_queued_complete, error=Invalid"),
    ],
)
def test_an_error_counts_whatever_the_exit_status_and_however_the_output_ends(node, check_id, line):
    print_instead(node, f"usr/bin/{PROGRAMS[check_id]}", line)
    finding = worst(node, check_id)
    assert (finding.status, finding.lasts) == ("fail", "parts")


def test_the_errors_that_a_lost_step_had_printed_are_kept():
    assert memory.STRESSAPPTEST.salvage("Page Error: miscompare on CPU 3")["outcome"] == "failed"
    assert cpu.STRESS_NG.salvage("stress-ng: fail:  [81] cpu: gcd error detected")["outcome"] == "failed"
    assert memory.STRESSAPPTEST.salvage("Log: Seconds remaining: 90") is None


PIECES = (
    "Stats: Starting SAT, 64M, 9 seconds|Status: PASS|Stats: Completed: 9.0M in 9.0s 1.0MB/s, with 0 hardware incidents"
    '|dispatching hogs: 1 cpu|] cpu 1 0 0 0 0|] successful run completed|{|}|"jobs" : [|]|"error" : 22|"read" : null'
)


@given(st.lists(st.sampled_from(PIECES.split("|")) | st.text(max_size=20), max_size=12))
def test_scraps_of_output_never_pass(lines):
    completed = Completed(["tool"], 0, "\n".join(lines))
    assert memory.parse_stressapptest(completed, 64, 9)["outcome"] == "unknown"
    assert cpu.parse_stress_ng(completed, 1, 9)["outcome"] == "unknown"
    assert drives.parse_fio(completed, 9).doubt


def test_memory_that_is_mostly_taken_is_not_passed_on_the_rest(node):
    host.write_memory(node, 1 << 30)
    node.replace("proc/meminfo", str((1 << 30) * 98 // 100), str(1 << 28))
    assert "only 262144 of 1048576 MiB" in worst(node, "stress.memory").observed


def test_workers_that_were_kept_off_the_cpus_show_nothing(node):
    result, _findings = run_check(node, "stress.cpu", "mi355x")
    result["figures"]["busy_percent"] = 12
    assert judged(result, "stress.cpu", "mi355x")[0].status == "unknown"


def test_only_memory_errors_of_the_load_s_own_time_count(node):
    hardware.count_memory_errors(node, DIMM_SLOTS[3], corrected=500)
    assert worst(node, "stress.memory").status == "pass"
    plant(node, "memory_errors_under_load")
    finding = worst(node, "stress.memory")
    assert (finding.status, finding.subject) == ("fail", DIMM_SLOTS[3]) and " 140 corrected" in finding.observed
    assert worst(node, "stress.memory", max_corrected=140).status == "warn"


def test_without_edac_the_counts_are_listed_as_not_verified(node):
    node.remove(hardware.EDAC)
    assert worst(node, "stress.memory").not_verified


def test_a_machine_check_under_load_fails_the_step_and_no_gpu_test_follows(make_site):
    site = make_site()
    script_load(site.nodes["node01"], "stressapptest", log=["mce: Uncorrected hardware memory error in user-access"])
    outcome = site.accept(stages="host,burn_in", trial=False)
    assert [outcome.status("node01", it) for it in ("stress.memory", "agfhc.all_lvl5")] == ["fail", "not_run"]


def test_a_drive_s_error_outlives_a_lucky_run_until_it_is_repaired(make_site):
    site = make_site(1, {"node01": ["drive_read_error"]})
    site.accept(**HOST_STAGE)
    site.nodes["node01"].set_knobs("stress", bad=None)
    entry = site.accept(**HOST_STAGE, force=True).entry("node01", "stress.nvme")
    assert (entry["status"], entry["subject"]) == ("fail", DRIVES[1])
    outcome = site.accept(**HOST_STAGE, repairs=[repair("stress.nvme", subject=DRIVES[1])])
    assert outcome.status("node01", "stress.nvme") == "pass"


@pytest.mark.parametrize(
    ("address", "factor", "status"),
    [(DRIVES[2], 0.5, "fail"), (DRIVES[2], 0.7, "warn"), (DRIVES[2], 0.9, "pass"), (DRIVES[0], 0.3, "warn")],
)
def test_a_drive_is_held_to_those_that_are_like_it(node, address, factor, status):
    """The first holds data, and the others are blank."""
    node.set_knobs("stress", speed={address: factor})
    finding = worst(node, "stress.nvme")
    assert finding.status == status and (status == "pass" or finding.subject == address)


def test_a_drive_of_another_model_may_be_slower(node):
    plant(node, "drive_slow")
    with hardware.changed(node) as parts:
        parts["drives"][DRIVES[2]]["model"] = "SIM Boot 960GB"
    assert worst(node, "stress.nvme").status == "pass"


def test_the_fleet_shows_a_slow_drive_that_has_no_peer_in_its_node(make_site):
    site = make_site(3)
    site.nodes["node02"].set_knobs("stress", speed={DRIVES[0]: 0.3})
    outcome = site.accept(**HOST_STAGE)
    assert [outcome.status(name, "stress.nvme") for name in site.nodes] == ["pass", "fail", "pass"]
    assert serial_of(site.nodes["node02"], DRIVES[0]) in outcome.entry("node02", "stress.nvme")["observed"]


@pytest.mark.parametrize("path", ["sys/class/nvme/nvme1/nvme1n1", "sys/class/nvme/nvme1"])
def test_a_drive_that_fio_cannot_reach_is_a_gap(node, path):
    node.remove(path)
    finding = worst(node, "stress.nvme")
    assert finding.status == "unknown" and DRIVES[1] in finding.subject + finding.observed


def test_a_multipath_namespace_is_reached_by_its_head(node):
    (node / "sys/class/nvme/nvme1/nvme1n1").rename(node / "sys/class/nvme/nvme1/nvme7c1n2")
    assert namespaces.local_drives(Machine(node.root))[1].namespaces == ["nvme7n2"]


def test_only_the_named_drive_is_written_and_never_in_the_trial(make_site):
    site = make_site()
    node = site.nodes["node01"]
    named = {"stress.nvme": {"write_serials": [serial_of(node, DRIVES[3]).lower()]}}
    outcome = site.accept(stages="host", overrides=named)
    assert outcome.status("node01", "stress.nvme") == "pass" and written(node) == ["nvme3n1"]
    assert "write_serials" in json.dumps(outcome.document["overrides"])


SIGNS_OF_USE = {
    "partition": lambda node: node.write("sys/block/nvme3n1/nvme3n1p1/partition", 1),
    "held by md0": lambda node: node.write("sys/block/nvme3n1/holders/md0", ""),
    "other data": lambda node: node.write("dev/nvme3n1", bytes(1080) + b"\x53\xef"),
    "holds a file system": lambda node: node.write("dev/nvme3n1", bytes(17 << 20) + b"a label at the far end"),
    "could not be examined": lambda node: node.remove("sys/block/nvme3n1/holders"),
    "otherwise in use": lambda node: node.remove("dev/nvme3n1"),
    "size cannot be read": lambda node: node.remove("sys/block/nvme3n1/size"),
}


@pytest.mark.parametrize("reason", SIGNS_OF_USE)
def test_a_named_drive_is_not_written_unless_it_is_shown_to_be_unused(node, reason):
    SIGNS_OF_USE[reason](node)
    finding = worst(node, "stress.nvme", write_serials=[serial_of(node, DRIVES[3])])
    assert finding.status == "unknown" and reason in finding.observed and written(node) == []


def test_a_mistyped_serial_is_pointed_out(node):
    assert worst(node, "stress.nvme", write_serials=["S0"]).not_verified and written(node) == []


def test_a_re_test_does_not_write_once_the_drive_is_no_longer_named(make_site):
    """The site's stricter limit stays until it is passed, and with it the test that had failed it."""
    site = make_site()
    node = site.nodes["node01"]
    node.set_knobs("stress", speed={DRIVES[1]: 0.85})
    limits = {"write_serials": [serial_of(node, DRIVES[3])], "fail_below_percent": 90}
    site.accept(**HOST_STAGE, overrides={"stress.nvme": limits})
    outcome = site.accept(**HOST_STAGE, repairs=[repair("stress.nvme", subject=DRIVES[1])])
    assert written(node) == ["nvme3n1"] and not outcome.passed
    assert "would write to" in outcome.entry("node01", "stress.nvme")["observed"]


def test_a_running_plan_is_cancelled_once_its_drive_is_no_longer_named(make_site):
    site = make_site()
    node = site.nodes["node01"]
    script_load(node, "stressapptest", wait_for="sim/go")
    named = {"stress.nvme": {"write_serials": [serial_of(node, DRIVES[3])]}}
    site.accept(**HOST_STAGE, wait=False, overrides=named)
    outcome = site.accept(**HOST_STAGE, while_running=lambda: node.write("sim/go", ""))
    assert written(node) == [] and "no longer names" in outcome.entry("node01", "stress.nvme")["observed"]
