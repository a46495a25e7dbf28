import json

import pytest

from extensions.simulator import bmc
from extensions.simulator.subjects import gpu, power
from extensions.simulator.subjects.firmware_setup import fit_bmc

GPU = "0000:05:00.0"


@pytest.fixture
def site(make_site, tmp_path):
    """One node, under a profile without the burn-in."""
    made, profile = make_site(), tmp_path / "short.yml"
    profile.write_text("extends: mi355x\nstages: [prerequisites, health]\n")
    made.host_variables["node01"].update(profile=str(profile), trial=False)
    return made


def drift(outcome):
    return [(entry["status"], entry["subject"], entry["observed"]) for entry in outcome.entries("node01", "node.drift")]


def test_there_is_no_result_until_an_accepted_node_is_examined_again(site):
    node = site.nodes["node01"]
    release = node.read("opt/rocm/.info/version")
    node.write("opt/rocm/.info/version", "6.4.0")
    site.accept()
    node.write("opt/rocm/.info/version", release)
    assert drift(site.accept()) == drift(site.report()) == []
    power.reboot(node)
    ((status, _subject, observed),) = drift(site.accept())
    assert status == "pass"
    assert "(run 0002)" in observed
    site.unreachable.add("node01")
    assert drift(site.accept()) == []


def test_each_kind_of_change_is_named_and_can_be_made_to_fail(site):
    node = site.nodes["node01"]
    serial = site.accept().document["nodes"]["node01"]["gpus"][GPU]["serial"]
    node.write("sys/class/dmi/id/bios_version", "1.5\n")
    node.write("proc/cmdline", node.read("proc/cmdline").strip() + " mitigations=off\n")
    gpu.swap_gpu(node, GPU)
    gpu.add_ecc_errors(node, "0000:15:00.0", ce=500)
    gpu.add_ecc_errors(node, "0000:65:00.0", ce=2)
    outcome = site.accept()
    found = drift(outcome)
    assert ("warn", "firmware", "BIOS was 1.4a, is 1.5") in found
    assert ("warn", "settings", "kernel arguments: removed none; added mitigations=off") in found
    assert ("warn", "0000:15:00.0", "ecc_correctable: 500 new, 500 in all") in found
    assert any(subject == "parts" and f"GPU {GPU}: serial was {serial}" in text for _status, subject, text in found)
    assert "0000:65:00.0" not in str(found)
    assert outcome.verdicts() == {"node01": "accepted"}
    strict = site.accept(overrides={"node.drift": {"fail_on": "Parts"}})
    assert {subject for status, subject, _text in drift(strict) if status == "fail"} == {"parts"}
    assert (strict.passed, strict.verdicts()) == (False, {"node01": "rejected"})
    assert drift(site.report(overrides={"node.drift": {"accepted_since": "2999-01-01"}})) == []


def test_a_slow_decline_is_measured_from_the_first_acceptance(site):
    stages = "prerequisites,health,performance"
    site.accept(stages=stages)
    assert "rccl" not in drift(site.accept(stages=stages))[0][2]
    site.nodes["node01"].set_knobs("rccl", speed=0.97)
    assert "rccl.all_reduce" in drift(site.accept(stages=stages, force=True))[0][2]
    site.nodes["node01"].set_knobs("rccl", speed=0.935)
    ((status, subject, observed),) = drift(site.accept(stages=stages, force=True))
    assert (status, subject) == ("warn", "rccl.all_reduce")
    assert "% below" in observed


def test_bios_settings_have_not_changed_just_because_the_reading_after_load_lacks_them(site):
    fit_bmc(site.nodes["node01"], "supermicro")
    with bmc.serving(site.nodes["node01"]) as login:
        site.accept(bmc=login)
        outcome = site.accept(bmc=login, stages="prerequisites,health,performance")
    assert [status for status, _subject, _observed in drift(outcome)] == ["pass"]


def test_a_drift_that_failed_is_not_dropped_with_its_variable(site):
    site.accept()
    site.nodes["node01"].write("sys/class/dmi/id/bios_version", "9.9")
    site.accept(overrides={"node.drift": {"fail_on": ["firmware"]}})
    assert [site.accept(**given).status("node01", "node.drift") for given in ({}, {}, {"overrides": {}})] == [
        "fail",
        "fail",
        "warn",
    ]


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
    site.nodes["node01"].write("sys/class/dmi/id/bios_version", "9.9")
    site.accept()
    accept_and_die(site, bytes_left, overrides={"node.drift": {"fail_on": ["firmware"]}})
    statuses = [site.accept(**given).status("node01", "node.drift") for given in ({}, {}, {"overrides": {}})]
    assert statuses == ["fail", "fail", "warn"]


def in_profile(site, limits):
    with open(site.host_variables["node01"]["profile"], "a") as profile:
        profile.write(f"checks:\n  node.drift: {json.dumps(limits)}\n")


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
    site.nodes["node01"].write("sys/class/dmi/id/bios_version", "9.9")
    accept_and_die(site, overrides={"node.drift": {"fail_on": ["firmware"]}})
    if between == "another limit":
        site.accept(overrides={"node.drift": {"min_gap_percent": 7}})
    else:
        site.unreachable.add("node01")
        site.accept()
        site.unreachable.clear()
    (entry,) = site.accept().entries("node01", "node.drift")
    assert entry["status"] == "fail"
    assert "This limit is from an earlier run" in entry["remedy"]


def test_a_limit_that_the_node_got_through_is_not_kept(site):
    site.accept()
    assert site.accept(overrides={"node.drift": {"fail_on": ["firmware"]}}).passed
    site.nodes["node01"].write("sys/class/dmi/id/bios_version", "9.9")
    assert site.accept().status("node01", "node.drift") == "warn"
