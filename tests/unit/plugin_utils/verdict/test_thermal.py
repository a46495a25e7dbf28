"""Heat and throttling under load, from the node's sensors to the verdict and the files."""

import csv
import io
import shutil
import zipfile
from unittest import mock

import pytest
from ansible_collections.instinct.acceptance.plugins.filter.findings import findings
from ansible_collections.instinct.acceptance.plugins.module_utils.jobs import sampler

from extensions.simulator.catalogue import plant
from extensions.simulator.standin import script_load
from extensions.simulator.subjects import cper
from extensions.simulator.subjects.gpu import HWMON, set_state, swap_gpu
from extensions.simulator.subjects.pci import DEVICES, GPUS
from extensions.simulator.subjects.power import reboot
from tests.in_process import RunnerDied, real_processes
from tests.long_loads import long_loads
from tests.support import repair, waiver
from tests.unit.plugin_utils.run.test_fabric_watch import RUN
from tests.unit.plugin_utils.verdict.test_findings_filter import ran
from tests.unit.plugin_utils.verdict.test_ledger import trade
from tests.unit.plugin_utils.verdict.test_second_witness import in_new_folder

HOT, RECIPE, BOTH = GPUS[3], "agfhc.hbm_lvl5", ("gpu.throttling", "gpu.thermal")
BURN_IN = {"stages": "burn_in"}


def notable(outcome, host="node01"):
    checks = outcome.document["nodes"][host]["checks"]
    return {(it["id"], it["status"], it["subject"]) for it in checks if it["status"] not in ("pass", "not_run")}


def in_bundle(outcome, pattern):
    with zipfile.ZipFile(outcome.folder / "vendor/node01.zip") as bundle:
        return [bundle.read(name) for name in bundle.namelist() if pattern in name]


def ten_minutes(**more):
    return long_loads(longest_s=600, **more)


def test_a_bad_cold_plate_is_named_in_the_verdict_the_figures_and_the_bundle(make):
    site, _node = make(1, {"node01": ["bad_cold_plate"]})
    with ten_minutes():
        outcome = site.accept(**BURN_IN)
    assert {(check, "fail", HOT) for check in BOTH} | {("gpu.thermal", "warn", HOT)} == notable(outcome)
    assert outcome.status("node01", RECIPE) == "pass"
    assert {it["check"] for it in outcome.document["findings"] if it["kind"] == "fault"} == set(BOTH)
    rows = csv.DictReader(io.StringIO((outcome.folder / "metrics.csv").read_text("utf-8-sig")))
    figures = {row["metric"]: float(row["value"]) for row in rows if row["subject"] == HOT}
    assert (figures["socket_thermal_percent"], figures["prochot_percent"]) == (60, 0)
    (curves,) = in_bundle(outcome, "curves/0000_75_00.0.csv")
    heat = [int(row["hotspot_c"]) for row in csv.DictReader(io.StringIO(curves.decode("utf-8-sig")))]
    assert max(heat) == figures["peak_hotspot_c"] >= 100


@pytest.mark.parametrize("change", [in_new_folder, lambda _site: None])
def test_throttling_outlives_luck_and_follows_the_gpu_until_it_is_replaced(make, change):
    site, first, second = make(2, {"node01": ["hot_vr"]})
    site.accept(**BURN_IN)
    set_state(first, GPUS[6], vr_resistance=1)
    reboot(first)
    change(site)
    assert site.accept(**BURN_IN, force=True).status("node01", "gpu.throttling") == "fail"
    trade(first, GPUS[6], second, GPUS[0])
    outcome = site.accept(**BURN_IN)
    assert (notable(outcome), notable(outcome, "node02")) == (set(), {("gpu.throttling", "fail", GPUS[0])})
    swap_gpu(second, GPUS[0])
    assert site.accept(**BURN_IN).passed


def test_a_repair_of_the_coolant_starts_the_test_again_and_a_waiver_of_the_recipe_excuses_nothing(make):
    site, node = make(1, {"node01": ["coolant_flow_low"]})
    site.accept(**BURN_IN)
    outcome = site.accept(**BURN_IN, waivers=[waiver(RECIPE)])
    assert {it for it in notable(outcome) if it[1] == "fail"} == {(check, "fail", "coolant") for check in BOTH}
    assert "not to the GPUs" in outcome.entry("node01", "gpu.thermal")["remedy"]
    node.set_knobs("cooling", warmer_c=0)
    assert site.accept(**BURN_IN, repairs=[repair(check, subject="coolant") for check in BOTH]).passed


def test_the_limits_can_be_overridden_and_a_stricter_one_stays(make):
    site, _node = make(1, {"node01": ["hot_vr"]})
    lax = {"gpu.throttling": {"max_percent": 70}}
    assert site.accept(**BURN_IN, overrides=lax).status("node01", "gpu.throttling") == "warn"
    site.accept(**BURN_IN, force=True, overrides_all=lax, overrides={"gpu.thermal": {"fail_within_c": 30}})
    assert site.accept(**BURN_IN, overrides_all=lax).status("node01", "gpu.thermal") == "fail"


def test_the_drivers_word_for_it_is_a_finding_of_the_same_check(make):
    site, node = make()
    script_load(node, "*", log=[f"amdgpu {HOT}: amdgpu: WARN: GPU is throttled, expect performance decrease. VR."])
    assert ("gpu.throttling", "fail", HOT) in notable(site.accept(**BURN_IN))


def test_a_slot_that_is_warm_in_every_node_is_no_finding_and_a_warm_rack_points_to_its_coolant(make):
    site, *nodes = make(6, {f"node0{number}": ["warm_rack"] for number in (4, 5, 6)})
    for number, (host, node) in enumerate(site.nodes.items()):
        site.host_variables[host]["group"] = f"rack{number // 3 + 1}"
        set_state(node, GPUS[7], resistance=1.8 if number < 3 else 1)
    set_state(nodes[0], GPUS[5], resistance=2)
    outcome = site.accept(**BURN_IN)
    warm = {("gpu.thermal", "warn", "coolant")}
    assert [notable(outcome, host) for host in site.nodes] == [
        {("gpu.thermal", "warn", GPUS[5])},
        set(),
        set(),
        *[warm] * 3,
    ]
    assert "the whole of rack2" in outcome.entry("node05", "gpu.thermal")["observed"]


def test_a_node_without_the_files_is_accepted_and_listed_as_not_verified(make):
    site, node = make()
    for gpu in GPUS:
        shutil.rmtree(node / f"{DEVICES}/{gpu}/hwmon")
        node.remove(f"{DEVICES}/{gpu}/gpu_metrics")
    node.set_knobs("cper", off=True)
    outcome = site.accept()
    assert outcome.verdicts() == {"node01": "accepted"}
    assert {it["text"].partition(":")[0] for it in outcome.document["not_verified"]} >= set(BOTH)


@pytest.mark.parametrize(
    "file, check",
    [
        (f"{HWMON}/temp2_input", "gpu.thermal"),
        (f"{HWMON}/temp3_crit", "gpu.thermal"),
        ("gpu_metrics", "gpu.throttling"),
    ],
)
def test_one_gpu_without_a_figure_that_its_peers_have_is_unknown(make, file, check):
    site, node = make()
    node.remove(f"{DEVICES}/{HOT}/{file}")
    assert (check, "unknown", HOT) in notable(site.accept(**BURN_IN))


def test_a_gpu_that_goes_silent_is_unknown_until_a_test_is_sampled_whole(make):
    def read_all(*arguments):
        return {device: it for device, it in answering(*arguments).items() if device != HOT or not silent}

    (site, _node), answering, silent = make(), sampler.read_all, []
    with (
        ten_minutes(at_each_sample=lambda _node, at_s: silent.extend([at_s] * (at_s > 400))),
        mock.patch.object(sampler, "read_all", read_all),
    ):
        assert notable(site.accept(**BURN_IN)) == {("gpu.thermal", "unknown", HOT)}
    assert site.accept(**BURN_IN).passed


@pytest.mark.parametrize("idle", [GPUS[:1], GPUS])
def test_a_burn_in_in_which_gpus_never_worked_is_no_pass(make, idle):
    site, node = make()
    for gpu in idle:
        set_state(node, gpu, never_works=True)
    with ten_minutes():
        assert notable(site.accept(**BURN_IN)) == {(RECIPE, "unknown", gpu) for gpu in idle}


def test_a_cap_that_was_low_only_in_the_middle_of_a_test_is_no_pass(make):
    site, _node = make()
    with ten_minutes(at_each_sample=lambda node, at_s: set_state(node, HOT, power_cap_w=600 if at_s < 300 else 1400)):
        assert (RECIPE, "unknown", HOT) in notable(site.accept(**BURN_IN))


def test_the_minutes_before_a_crash_survive_it_and_count(make):
    def crash(_node, at_s):
        if at_s == 300:
            raise RunnerDied

    site, node = make(1, {"node01": ["bad_cold_plate"]})
    with ten_minutes(at_each_sample=crash):
        site.accept(**BURN_IN, wait=False)
    reboot(node)
    outcome = site.accept(**BURN_IN, waivers=[waiver(RECIPE, subject="reboot")])
    assert ("gpu.throttling", "fail", HOT) in notable(outcome)
    (curves,) = in_bundle(outcome, "~sensors.csv")
    assert [line.partition(b",")[0] for line in curves.splitlines()[1:]] == [b"0", b"60", b"120", b"180", b"240"]


def test_only_new_cper_records_count_and_the_bundle_has_them(make):
    def write_records(node, _at_s):
        cper.add_record(node, HOT, cper.FATAL, 30, 17)
        cper.add_record(node, GPUS[5], cper.CORRECTED, 24)

    site, node = make(1, {"node01": ["cper_fatal"]})
    with long_loads(longest_s=60, at_each_sample=write_records):
        outcome = site.accept(**BURN_IN)
    assert notable(outcome) == {(RECIPE, "fail", HOT), (RECIPE, "warn", GPUS[5])}
    assert b"1 new CPER record (fatal), AFID 30, 17" in in_bundle(outcome, "FAULT.txt")[0]
    assert in_bundle(outcome, ".cper") == [cper.records_of(node, gpu)[0][2] for gpu in (HOT, GPUS[5])]


def test_a_module_alone_returns_the_summary_and_the_filter_judges_it(node):
    plant(node, "bad_cold_plate")
    result = ran(node, "agfhc", recipe="hbm_lvl5", iterations=2)
    assert result["sensors"]["gpus"][HOT]["throttled_percent"]["socket_thermal"] == 60
    assert {(it["id"], it["subject"]) for it in findings(result) if it["status"] == "fail"} == {
        (it, HOT) for it in BOTH
    }


def test_throttling_in_a_fabric_job_counts_against_its_node(make_site):
    site = make_site(2, {"node01": ["hot_vr"]})
    with real_processes():
        entry = site.accept(**RUN).entry("node01", "fabric.node_errors")
    assert (entry["status"], entry["subject"]) == ("fail", GPUS[6])


@pytest.mark.parametrize("file, gpus", [(f"{HWMON}/temp3_input", [HOT]), ("gpu_metrics", GPUS)])
def test_a_figure_that_goes_in_the_middle_of_a_load_is_a_gap(make, file, gpus):
    site, _node = make()
    with ten_minutes(
        at_each_sample=lambda node, at_s: [node.remove(f"{DEVICES}/{it}/{file}") for it in gpus if at_s > 200]
    ):
        assert notable(site.accept(**BURN_IN)) >= {("gpu.thermal", "unknown", gpu) for gpu in gpus}


def test_a_retest_that_cannot_see_throttling_does_not_close_it(make):
    site, node = make(1, {"node01": ["hot_vr"]})
    site.accept(**BURN_IN)
    for gpu in GPUS:
        node.remove(f"{DEVICES}/{gpu}/gpu_metrics")
    assert site.accept(**BURN_IN, repairs=[repair("gpu.throttling")]).status("node01", "gpu.throttling") == "not_run"


def test_the_coolant_hides_no_gpu_with_another_cause(make):
    site, _node = make(1, {"node01": ["coolant_flow_low", "hot_vr"]})
    assert notable(site.accept(**BURN_IN)) >= {("gpu.throttling", "fail", subject) for subject in ("coolant", GPUS[6])}


@pytest.mark.parametrize("killed", [True, False])
def test_a_cper_record_that_its_own_step_missed_is_not_taken_for_an_old_one(make, killed):
    def miss_a_record(node, _at_s):
        cper.add_record(node, HOT, cper.FATAL, 30)
        node.set_knobs("cper", off=True)
        if killed:
            raise RunnerDied

    site, node = make()
    with long_loads(longest_s=60, at_each_sample=miss_a_record):
        assert site.accept(**BURN_IN).status("node01", RECIPE) == "unknown"
    node.set_knobs("cper", off=False)
    assert (RECIPE, "fail", HOT) in notable(site.accept(**BURN_IN))


@pytest.mark.parametrize("revision", [8, 6])
def test_throttling_that_no_sample_shows_counts_though_the_runner_was_killed(make, revision):
    def die(_node, at_s):
        if at_s == 60:
            raise RunnerDied

    site, node = make(1, {"node01": ["hot_vr"]})
    for gpu in GPUS:
        set_state(node, gpu, metrics_revision=revision)
    with ten_minutes(at_each_sample=die):
        assert ("gpu.throttling", "fail", GPUS[6]) in notable(site.accept(**BURN_IN))


def test_load_on_the_host_alone_says_nothing_of_the_gpus_cooling(make):
    site, _node = make()
    outcome = site.accept(stages="host")
    assert outcome.status("node01", "stress.cpu") == "pass"
    assert not [it for check_id in BOTH for it in outcome.entries("node01", check_id) if it["status"] == "pass"]
