"""A limit of node.drift or node.outlier that failed a node is not lost with its variable."""

import json
import time
from pathlib import Path
from unittest import mock

import pytest

from extensions.simulator.subjects import gpu, power
from tests.unit.plugin_utils.verdict.test_in_service import day, needs_keys, signed

GPU, BIOS = "0000:05:00.0", "sys/class/dmi/id/bios_version"
HEALTH, PERFORMANCE = "prerequisites, health", "prerequisites, health, performance"
FIRMWARE = {"node.drift": {"fail_on": ["firmware"]}}
OUTLIER = {"node.outlier": {"fail": True, "min_group_size": 3}}


@pytest.fixture
def site(make):
    return make(stages=HEALTH)[0]


@pytest.fixture
def drifted(site):
    site.accept()
    site.nodes["node01"].write(BIOS, "9.9")
    assert site.accept(overrides=FIRMWARE).status("node01", "node.drift") == "fail"
    return site


@pytest.fixture
def slow_among_three(make):
    site, slow, *_peers = make(3, stages=PERFORMANCE)
    slow.set_knobs("rccl", speed=0.9)
    return site


def drift(outcome):
    return [(entry["status"], entry["subject"], entry["observed"]) for entry in outcome.entries("node01", "node.drift")]


def test_a_drift_that_failed_is_not_dropped_with_its_variable(drifted):
    statuses = [drifted.accept(**given).status("node01", "node.drift") for given in ({}, {}, {"overrides": {}}, {})]
    assert statuses == ["fail", "fail", "warn", "warn"]


def accept_and_die(site, bytes_left=None, **variables):
    """Leaves the run open, with that much of its verdict."""
    seals = (site.results / "SEALS").read_bytes()
    site.accept(**variables)
    run = max((site.results / "runs").iterdir())
    (site.results / "SEALS").write_bytes(seals)
    (run / "SHA256SUMS").unlink()
    verdict = (run / "verdict.json").read_bytes()
    (run / "verdict.json").unlink()
    if bytes_left is not None:
        (run / "verdict.json").write_bytes(verdict[:bytes_left])
    run.rename(site.results / "open" / run.name)


@pytest.mark.parametrize("bytes_left", [None, 0, 500])
def test_nor_is_one_whose_run_was_killed_with_no_whole_verdict(site, bytes_left):
    site.accept()
    site.nodes["node01"].write(BIOS, "9.9")
    site.accept()
    accept_and_die(site, bytes_left, overrides=FIRMWARE)
    statuses = [site.accept(**given).status("node01", "node.drift") for given in ({}, {}, {"overrides": {}})]
    assert statuses == ["fail", "fail", "warn"]


def in_profile(site, limits):
    profile = {"extends": "mi355x", "stages": ["prerequisites", "health"], "checks": {"node.drift": limits}}
    Path(site.host_variables["node01"]["profile"]).write_text(json.dumps(profile))


@pytest.mark.parametrize(
    ("in_the_profile", "in_the_killed_run"),
    [
        ({"fail_on": ["parts"]}, {"fail_on": ["parts", "errors"], "max_new_corrected_errors": 10}),
        ({"fail_on": ["errors"]}, {"max_new_corrected_errors": 10}),
        ({"fail_on": ["errors"], "max_new_corrected_errors": 10}, {"max_new_corrected_errors": 1000}),
        ({"enabled": False}, {"enabled": True, "fail_on": ["errors"], "max_new_corrected_errors": 10}),
    ],
)
def test_the_stricter_of_a_killed_run_s_limit_and_the_profile_s_counts(site, in_the_profile, in_the_killed_run):
    in_profile(site, in_the_profile)
    site.accept()
    gpu.add_ecc_errors(site.nodes["node01"], GPU, ce=50)
    accept_and_die(site, overrides={"node.drift": in_the_killed_run})
    for _run in range(2):
        assert drift(site.accept()) == [("fail", GPU, "ecc_correctable: 50 new, 50 in all")]


@pytest.mark.parametrize("between", ["another limit", "out of reach"])
def test_a_kept_limit_outlasts_the_runs_in_between(site, between):
    site.accept()
    site.nodes["node01"].write(BIOS, "9.9")
    accept_and_die(site, overrides=FIRMWARE)
    if between == "another limit":
        site.accept(overrides={"node.drift": {"min_gap_percent": 7}})
    else:
        site.unreachable.add("node01")
        site.accept()
        site.unreachable.clear()
    (entry,) = site.accept().entries("node01", "node.drift")
    assert entry["status"] == "fail"
    assert "This limit is from an earlier run" in entry["remedy"]


def test_a_limit_that_never_failed_the_node_is_not_kept(site):
    site.accept()
    assert site.accept(overrides=FIRMWARE).passed
    site.nodes["node01"].write(BIOS, "9.9")
    assert site.accept().status("node01", "node.drift") == "warn"


def test_a_run_that_measures_nothing_does_not_end_it(make):
    site, node = make(stages=PERFORMANCE)
    site.accept()
    node.set_knobs("rccl", speed=0.92)
    assert not site.accept(force=True, overrides={"node.drift": {"fail_on": ["performance"]}}).passed
    node.write(BIOS, "9.9")
    power.reboot(node)
    assert site.accept(stages=HEALTH).status("node01", "node.drift") == "warn"
    assert site.accept().status("node01", "node.drift") == "fail"


def test_check_mode_does_not_withdraw_it(drifted):
    assert drifted.accept(check_mode=True, overrides={}).status("node01", "node.drift") == "warn"
    assert drifted.accept().status("node01", "node.drift") == "fail"


def test_nor_does_turning_the_check_off(drifted):
    assert not drifted.accept(overrides={"node.drift": {"fail_on": ["firmware"], "enabled": False}}).passed
    assert drifted.accept(overrides={"node.drift": {"fail_on": [], "enabled": False}}).passed


def test_a_failure_on_a_day_that_is_passed_over_as_quiet_counts(site):
    site.accept()
    for number, version in enumerate(["1.4a"] * 3 + ["9.9"] + ["1.4a"] * 3, 1):
        site.nodes["node01"].write(BIOS, version)
        with mock.patch("time.time", return_value=time.time() + number * 86400):
            day(site, overrides=FIRMWARE)
    site.nodes["node01"].write(BIOS, "9.9")
    with mock.patch("time.time", return_value=time.time() + 8 * 86400):
        assert day(site).status("node01", "node.drift") == "fail"


def test_one_limit_s_failure_does_not_keep_a_later_one(drifted):
    drifted.accept(overrides={})
    assert drifted.accept(overrides={"node.drift": {"fail_on": ["errors"], "max_new_corrected_errors": 10}}).passed
    gpu.add_ecc_errors(drifted.nodes["node01"], GPU, ce=50)
    assert drifted.accept().passed


def test_the_limit_and_the_baseline_follow_the_server_to_a_new_name(drifted):
    drifted.nodes["gpu01"] = drifted.nodes.pop("node01")
    drifted.host_variables["gpu01"] = drifted.host_variables["node01"]
    for _run in range(2):
        entry = drifted.accept(retired=["node01"]).entry("gpu01", "node.drift")
        assert (entry["status"], entry["observed"]) == ("fail", "BIOS was 1.4a, is 9.9")


def test_and_to_the_name_of_another(make):
    site, one, two = make(2, stages=HEALTH)
    site.accept()
    gpu.add_ecc_errors(one, GPU, ce=50)
    site.accept(overrides={"node.drift": {"fail_on": ["errors", "parts"], "max_new_corrected_errors": 10}})
    site.nodes.update(node01=two, node02=one)
    assert site.accept().verdicts() == {"node01": "accepted", "node02": "rejected"}


@needs_keys
def test_whoever_signs_is_told_that_it_was_withdrawn(drifted):
    told = 'node.drift, which had failed; it had {"fail_on": ["firmware"]}'
    assert drifted.accept(overrides={}).document["withdrawn_comparisons"] == [{"text": told, "hosts": ["node01"]}]
    drifted.accept()
    assert f"Withdrawn: {told}" in signed(drifted)


def test_an_outlier_that_failed_in_the_run_of_its_later_peers_is_kept(slow_among_three):
    site = slow_among_three
    site.accept(limit=["node01"], overrides=OUTLIER)
    assert site.accept(limit=["node02", "node03"], overrides=OUTLIER).verdicts()["node01"] == "rejected"
    runs = ({"overrides": {"node.outlier": {"min_deviations": 3}}}, {}, {"overrides": {}})
    assert [site.accept(**given).verdicts()["node01"] for given in runs] == ["rejected", "rejected", "accepted"]


def test_a_run_with_too_few_peers_does_not_end_it(slow_among_three):
    site = slow_among_three
    site.accept(overrides=OUTLIER)
    site.host_variables["node03"]["exclude"] = True
    assert site.accept(limit=["node01", "node02"], overrides=OUTLIER).status("node01", "node.outlier") == "warn"
    del site.host_variables["node03"]["exclude"]
    assert site.accept().status("node01", "node.outlier") == "fail"


def test_a_limit_that_lacked_peers_is_kept_until_they_are_there(slow_among_three):
    assert slow_among_three.accept(limit=["node01"], overrides=OUTLIER).status("node01", "node.outlier") == "warn"
    assert slow_among_three.accept().status("node01", "node.outlier") == "fail"
