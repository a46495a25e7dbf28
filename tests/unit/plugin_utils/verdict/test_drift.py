import time
from unittest import mock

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


@pytest.mark.parametrize("in_service", [False, True])
def test_an_update_that_is_owned_up_to_may_reach_the_nodes_one_by_one(make, in_service):
    site, *_nodes = make(2, stages="prerequisites, health")
    site.accept()
    with mock.patch("time.time", return_value=time.time() + 3 * 86400):
        limits = {"fail_on": ["firmware"], "accepted_since": time.strftime("%Y-%m-%d", time.gmtime(time.time()))}
        given = {"overrides": {"node.drift": limits}, "in_service": in_service}
        for host, node in site.nodes.items():
            node.write("opt/rocm/.info/version", "7.0.99")
            site.accept(limit=[host], **given)
        assert site.accept(**given).status("node02", "node.drift") == "pass"
        site.nodes["node02"].write("opt/rocm/.info/version", "7.0.100")
        assert site.accept(**given).status("node02", "node.drift") == "fail"
