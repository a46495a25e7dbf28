"""Faults at every moment of an unattended plan. The node is rebooted before the results are collected."""

import json
import time
from unittest import mock

import pytest
from ansible_collections.instinct.acceptance.plugins.module_utils.base.machine import Machine
from ansible_collections.instinct.acceptance.plugins.module_utils.collect.ras import (
    parse_error_counts,
    uncorrected_errors,
)
from ansible_collections.instinct.acceptance.plugins.module_utils.jobs import runner, watcher
from ansible_collections.instinct.acceptance.plugins.module_utils.jobs.control import Jobs
from ansible_collections.instinct.acceptance.plugins.module_utils.jobs.watch import hardware_faults
from hypothesis import given
from hypothesis import strategies as st

from extensions.simulator.catalogue import plant
from extensions.simulator.standin import script_load
from extensions.simulator.subjects.gpu import clear_counters, set_state, state
from extensions.simulator.subjects.pci import DEVICES, GPUS, chain, set_link
from extensions.simulator.subjects.power import reboot
from tests import in_process
from tests.in_process import RunnerDied
from tests.node_files import steps_begun

FIRST, SECOND = "agfhc.all_lvl5", "agfhc.hbm_lvl5"
RUN = {"stages": "burn_in", "trial": False, "overrides": {FIRST: {"rest_s": 300}}}
WAIVER = {"reason": "Known", "owner": "tests", "expires": "2999-12-31"}
REBOOT_WAIVED = [{"check": FIRST, "subject": "reboot", **WAIVER}]
REAL_REST = runner.Runner._rest


@pytest.fixture(autouse=True)
def _links_train_at_once(monkeypatch):
    monkeypatch.setattr(watcher, "RETRAIN_S", 0)


@pytest.fixture
def site(make_site):
    return make_site()


@pytest.fixture
def node(site):
    return site.nodes["node01"]


def in_the_rest(happen):
    return mock.patch.object(in_process, "rest", lambda job, _seconds, watch: happen(job, watch))


def in_the_load(happen):
    """In place of the tool."""
    return mock.patch.object(runner, "_carry_out", lambda context, _step: happen(context.tick))


def start(site, **more):
    site.accept(wait=False, **{**RUN, **more})


def after_a_reboot(site, **more):
    reboot(site.nodes["node01"])
    return site.accept(**{**RUN, **more})


def failures(outcome, check_id=FIRST):
    """What was observed, by subject."""
    found = {}
    for entry in outcome.entries("node01", check_id):
        if entry["status"] == "fail":
            found[entry["subject"]] = found.get(entry["subject"], "") + entry["observed"]
    return found


def assert_lasts(site, subject):
    """A forced run on a node that now looks healthy does not erase it."""
    script_load(site.nodes["node01"], "all_lvl5")
    assert subject in failures(after_a_reboot(site, force=True, waivers=REBOOT_WAIVED))


def plan(*rests_s):
    step = {"kind": "agfhc", "params": {"recipe": "pcie_lvl3"}, "timeout_s": 60}
    return [{**step, "key": f"step {number}", "rest_s": rest_s} for number, rest_s in enumerate(rests_s)]


def run_plan(node, *rests_s):
    jobs = Jobs(Machine(node.root))
    return jobs.status(jobs.start(plan(*rests_s)))


@pytest.mark.parametrize("ending", ["goes on", "is cancelled", "is killed", "crashes"])
@pytest.mark.parametrize(("fault", "gpu"), [("ecc_uncorrectable", GPUS[2]), ("gpu_reset_logged", GPUS[7])])
def test_a_fault_in_a_rest_fails_the_step_before_it_and_no_load_follows(site, node, fault, gpu, ending):
    def happen(job, watch):
        plant(node, fault)
        if ending == "is cancelled":
            job.cancel()
        elif ending == "crashes":
            watch.look()
            node.set_knobs("kernel_log", volatile_journal=True)
        if ending in ("is killed", "crashes"):
            raise RunnerDied

    with in_the_rest(happen):
        start(site)
    outcome = after_a_reboot(site, waivers=REBOOT_WAIVED)
    assert list(failures(outcome)) == [gpu] and "or the rest after it" in failures(outcome)[gpu], outcome.output
    assert steps_begun(node) == [FIRST]
    if ending == "goes on":
        assert_lasts(site, gpu)


def test_a_rest_is_watched_and_ends_at_a_fault(node, monkeypatch):
    def happen(job, watch):
        plant(node, "ecc_deferred")
        REAL_REST(job, 20, watch)

    monkeypatch.setattr(watcher, "LOOK_INTERVAL_S", 0)
    began = time.monotonic()
    with in_the_rest(happen):
        job = run_plan(node, 20, 0)
    assert (job["state"], job["steps"][1]["state"]) == ("stopped", "pending") and time.monotonic() - began < 20


def test_each_step_s_watch_begins_where_the_last_one_ended(node):
    script_load(node, "pcie_lvl3", plant=["corrected_error_logged"])
    with in_the_rest(
        lambda _job, _watch: set_state(node, GPUS[0], pcie={**state(node, GPUS[0])["pcie"], "replay_count": 3})
    ):
        watches = [step["result"]["watch"] for step in run_plan(node, 300, 0, 300)["steps"]]
    assert [watch["before"] for watch in watches[1:]] == [watch["after"] for watch in watches[:-1]]
    assert watches[0]["before"] != watches[0]["after"]
    assert [[entry["count"] for entry in watch["kernel_log"]["entries"]] for watch in watches] == [[1]] * 3
    assert sum(call[1] == "metric" for call in node.calls("amd-smi")) == 5


def test_a_line_logged_between_two_steps_with_no_rest_is_seen(node):
    hand_over = watcher.Watch.hand_over

    def late(*arguments):
        plant(node, "gpu_reset_logged")
        hand_over(*arguments)

    with mock.patch.object(watcher.Watch, "hand_over", late):
        job = run_plan(node, 0, 0, 0)
    assert job["state"] == "stopped" and job["steps"][1]["result"]["hardware_faults"][0]["subject"] == GPUS[7]


def test_a_result_is_held_back_until_its_rest_is_over(node):
    seen = []

    def happen(job, _watch):
        with job.store.locked(f"{job.folder}/alive"), mock.patch.object(Jobs, "locked", mock.MagicMock()):
            seen.extend(Jobs(job.machine).status(job.job_id)["steps"])

    with in_the_rest(happen):
        run_plan(node, 300, 0)
    assert [(step["state"], "result" in step) for step in seen] == [("running", False), ("pending", False)]


@pytest.mark.parametrize(
    ("fault", "gpu", "words"),
    [
        ("pcie_nak_storm", GPUS[6], "pcie_nak_sent is 4211"),
        ("pcie_narrow_link", GPUS[2], "fell from 32 GT/s x16 to 32 GT/s x8"),
        ("pcie_slow_bridge", GPUS[0], "to 16 GT/s x8"),
        ("xgmi_narrow", GPUS[7], "xGMI fell from 38 GT/s x16 to 38 GT/s x8"),
    ],
)
def test_a_link_that_suffers_under_load_fails_the_step(site, node, fault, gpu, words):
    script_load(node, "all_lvl5", plant=[fault])
    start(site)
    mend_links(node)
    outcome = after_a_reboot(site)
    assert list(failures(outcome)) == [gpu] and words in failures(outcome)[gpu], outcome.output
    assert_lasts(site, gpu)


def mend_links(node):
    for gpu in GPUS:
        set_link(node, *chain(gpu))
        set_state(node, gpu, xgmi_width=16)


@pytest.mark.parametrize(
    ("fault", "gpu"),
    [
        ("pcie_nak_storm", GPUS[6]),
        ("ecc_uncorrectable", GPUS[2]),
        ("pcie_narrow_link", GPUS[2]),
        ("xgmi_narrow", GPUS[7]),
    ],
)
def test_a_fault_between_the_reading_and_the_job_is_judged_by_value(site, node, fault, gpu):
    begin = Jobs.start

    def late(*arguments):
        plant(node, fault)
        return begin(*arguments)

    with mock.patch.object(Jobs, "start", late):
        start(site)
    mend_links(node)
    assert list(failures(after_a_reboot(site))) == [gpu]


@pytest.mark.parametrize(
    ("fault", "check_id"),
    [("pcie_nak_storm", "gpu.pcie_errors"), ("ecc_uncorrectable", "gpu.ecc"), ("pcie_narrow_link", "gpu.pcie_link")],
)
def test_what_was_waived_at_rest_and_gets_no_worse_fails_no_step(site, node, fault, check_id):
    plant(node, fault)
    outcome = site.accept(waivers=[{"check": check_id, **WAIVER}])
    assert [outcome.status("node01", it) for it in (check_id, FIRST, SECOND)] == ["waived", "pass", "pass"]


def test_retries_are_held_to_the_profile_s_limit(site, node):
    script_load(node, "all_lvl5", plant=["pcie_nak_storm"])
    overrides = {"gpu.pcie_errors": {"max_retries": 4211}}
    assert site.accept(**{**RUN, "overrides": overrides}).status("node01", FIRST) == "warn"


def test_pages_retired_long_ago_are_no_fault(node):
    set_state(node, GPUS[0], bad_pages=3)
    assert run_plan(node, 0)["steps"][0]["result"]["hardware_faults"] == []


def test_a_module_is_told_of_counts_and_links_with_no_profile(node):
    plant(node, "ecc_deferred")
    script_load(node, "pcie_lvl3", plant=["pcie_narrow_link", "pcie_nak_storm"])
    faults = run_plan(node, 0)["steps"][0]["result"]["hardware_faults"]
    assert {(it["code"], it["subject"]) for it in faults} == {("counter_not_zero", GPUS[5]), ("link_fell", GPUS[2])}


def test_a_link_that_falls_and_recovers_is_a_fault_unless_it_was_only_training(node):
    watch = watcher.Watch(Machine(node.root), 60)
    set_link(node, GPUS[1], speed=2.5)
    with mock.patch.object(watcher.time, "sleep", lambda _seconds: set_link(node, GPUS[1])):
        watch.look()
    set_link(node, GPUS[3], speed=16)
    set_link(node, GPUS[4], width=0)
    watch.look()
    mend_links(node)
    assert [fault["subject"] for fault in hardware_faults(watch.finish())] == [GPUS[3]]


@pytest.mark.parametrize(
    "then", [lambda node: node.remove("opt/rocm/bin/amd-smi"), lambda node: clear_counters(node, GPUS[2])]
)
def test_errors_that_a_look_saw_are_kept_when_the_last_reading_lacks_them(node, then):
    watch = watcher.Watch(Machine(node.root), 60)
    plant(node, "ecc_uncorrectable")
    watch.look()
    then(node)
    assert [fault["subject"] for fault in hardware_faults(watch.finish())] == [GPUS[2]]


def test_a_killed_runner_s_step_is_closed_with_the_counters_of_the_same_boot(node):
    jobs = Jobs(Machine(node.root))
    with in_the_rest(crash):
        job_id = jobs.start(plan(300, 0))
    plant(node, "ecc_uncorrectable", "xgmi_narrow")
    jobs.status(job_id, known=None)
    mend_links(node)
    reboot(node)
    result = jobs.status(job_id)["steps"][0]["result"]
    assert (result["outcome"], [it["subject"] for it in result["hardware_faults"]]) == ("passed", [GPUS[2], GPUS[7]])


def test_a_link_that_is_slow_only_while_idle_has_not_fallen(node):
    set_link(node, GPUS[0], speed=2.5)
    watch = watcher.Watch(Machine(node.root), 60)
    set_link(node, GPUS[0])
    watch.finish()
    watch.hand_over(60, lambda _file: None)
    set_link(node, GPUS[0], speed=2.5)
    assert hardware_faults(watch.finish()) == []


@pytest.mark.parametrize(
    ("fault", "gpu", "witness"),
    [
        ("gpu_reset_logged", GPUS[7], "journal"),
        ("gpu_reset_logged", GPUS[7], "watch"),
        ("gpu_reset_logged", GPUS[7], "both"),
        ("ecc_uncorrectable", GPUS[2], "watch"),
        ("pcie_aer_errors", GPUS[4], "watch"),
        ("pcie_narrow_link", GPUS[2], "watch"),
    ],
)
def test_a_fault_before_a_crash_is_not_hidden_by_waiving_the_reboot(site, node, monkeypatch, fault, gpu, witness):
    def happen(tick):
        plant(node, fault)
        if witness != "journal":
            tick()
        raise RunnerDied

    monkeypatch.setattr(watcher, "LOOK_INTERVAL_S", -1)
    node.set_knobs("kernel_log", volatile_journal=witness == "watch")
    with in_the_load(happen), mock.patch.object(Jobs, "_settle", return_value=None):
        start(site)
    mend_links(node)
    outcome = after_a_reboot(site, waivers=REBOOT_WAIVED)
    assert outcome.verdicts() == {"node01": "rejected"} and list(failures(outcome)) == [gpu], outcome.output
    if witness == "both":
        assert failures(outcome)[gpu].endswith("GPU reset begin!")  # One event, though two witnesses saw it.
        assert_lasts(site, gpu)


def crash(*_arguments):
    raise RunnerDied


def test_the_journal_of_a_crashed_boot_is_read_from_the_step_s_start_and_then_kept(node):
    plant(node, "machine_check_logged")
    jobs = Jobs(Machine(node.root))
    with mock.patch.object(watcher, "take_snapshot", crash):
        job_id = jobs.start(plan(0))
    plant(node, "gpu_reset_logged")
    reboot(node)
    for _reading in range(2):
        faults = jobs.status(job_id)["steps"][0]["result"]["hardware_faults"]
        assert {fault["subject"] for fault in faults} == {"reboot", GPUS[7]}
        node.remove("sim/journal")


@pytest.mark.parametrize(
    ("volatile_journal", "statuses"), [(False, {"waived", "pass"}), (True, {"waived", "unknown", "pass"})]
)
def test_a_reboot_in_a_rest_fails_and_its_waiver_needs_the_journal(site, node, volatile_journal, statuses):
    node.set_knobs("kernel_log", volatile_journal=volatile_journal)
    with in_the_rest(crash), mock.patch.object(Jobs, "_settle", return_value=None):
        start(site)
    assert failures(after_a_reboot(site)) == {"reboot": "the node rebooted in the rest after the test"}
    entries = site.report(overrides=RUN["overrides"], waivers=REBOOT_WAIVED).entries("node01", FIRST)
    assert {entry["status"] for entry in entries} | {"pass"} == statuses


def test_a_reboot_just_before_the_next_step_counts_against_the_last(node):
    jobs = Jobs(Machine(node.root))
    with mock.patch.object(watcher.Watch, "hand_over", crash):
        job_id = jobs.start(plan(0, 0))
    reboot(node)
    assert jobs.status(job_id)["steps"][0]["result"]["rebooted"]


def test_a_fault_after_the_job_counts_against_its_last_step_in_a_later_boot(site, node):
    start(site)
    plant(node, "gpu_reset_logged")
    outcome = after_a_reboot(site)
    last = steps_begun(node)[-1]
    assert failures(outcome) == {} and "logged after the job" in failures(outcome, last)[GPUS[7]]
    assert GPUS[7] in failures(after_a_reboot(site, force=True), last)


def test_so_does_one_in_a_boot_that_no_run_saw_also_in_a_new_folder(site, node):
    start(site)
    reboot(node)
    plant(node, "gpu_reset_logged")
    last = steps_begun(node)[-1]
    assert GPUS[7] in failures(after_a_reboot(site), last)
    site.results = site.folder / "second"
    assert GPUS[7] in failures(site.accept(stages="health"), last)


def test_what_is_logged_after_its_collection_is_not_the_job_s(site, node):
    site.accept(**RUN)
    plant(node, "gpu_reset_logged")
    site.results = site.folder / "second"
    assert after_a_reboot(site, stages="health").passed


@pytest.mark.parametrize("volatile_journal", [False, True])
def test_a_healthy_node_that_is_rebooted_after_its_job_passes(site, node, volatile_journal):
    node.set_knobs("kernel_log", volatile_journal=volatile_journal)
    start(site)
    reloaded = ("Pending hive reset", "MODE1 reset")
    node.log("mlx5_core 0000:06:00.0 eth0: Link down", *(f"amdgpu {GPUS[0]}: amdgpu: {event}" for event in reloaded))
    outcome, begun = after_a_reboot(site), steps_begun(node)
    assert {outcome.status("node01", check_id) for check_id in begun} == {"pass"} and len(begun) == len(set(begun))


def test_a_block_with_two_files_is_counted_once(node):
    files = {"aca_umc": "ue: 2\nce: 9\nde: 0", "umc_err_count": "ue: 2\nce: 9", "aca_jpeg": "ue: 1\nce: 0\nde: 4"}
    node.write_all(f"{DEVICES}/{GPUS[0]}/ras", {**files, "gfx_err_count": "Query currently inaccessible"})
    assert uncorrected_errors(Machine(node.root), GPUS[0]) == {"ecc_uncorrectable": 3, "ecc_deferred": 4}


@given(st.integers(0, 2**64 - 1), st.integers(0, 2**64 - 1), st.text())
def test_error_counts_are_read_exactly_and_any_text_is_safe(uncorrectable, corrected, noise):
    assert parse_error_counts(f"ue: {uncorrectable}\nce: {corrected}\n") == {"ecc_uncorrectable": uncorrectable}
    json.dumps(parse_error_counts(noise))
