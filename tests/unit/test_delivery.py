"""A whole delivery under the profile for whole servers, with the example's packing list."""

import pytest
from ansible_collections.instinct.acceptance.plugins.plugin_utils.config.profile import load_profile

from extensions.simulator.subjects.hardware import DRIVES
from tests.support import ROOT

VARIABLES = {"profile": "mi355x-server", "order": str(ROOT / "examples/order.csv"), "trial": False}
NEW_CHECKS = (
    *("order.parts", "host.dimms", "host.nvme", "host.power", "host.event_log"),
    *("stress.memory", "stress.cpu", "stress.nvme"),
    *("nic.firmware", "nic.qos", "nic.routing", "fabric.mesh", "fabric.cabling"),
)
FAULTS = {
    "node01": ["cpu_wrong_model", "dimm_slot_empty", "drive_used", "supply_dead"],
    "node02": ["nic_odd_firmware", "pfc_off"],
    "node03": ["cables_crossed"],
}
NAMED = {
    ("node01", "order.parts", "CPU2"),
    ("node01", "order.parts", "dimm"),
    ("node01", "memory.total", ""),
    ("node01", "host.dimms", "P2-DIMMC1"),
    ("node01", "host.nvme", DRIVES[1]),
    ("node01", "host.power", "PSU4"),
    ("node02", "nic.firmware", "bnxt_re1"),
    ("node02", "nic.qos", "bnxt_re5"),
    ("node03", "fabric.cabling", "bnxt_re0"),
    ("node03", "fabric.cabling", "bnxt_re2"),
}


def test_a_healthy_delivery_is_accepted(make_site):
    outcome = make_site(3).accept(**VARIABLES)
    assert outcome.passed and outcome.document["verdict"] == "accepted", outcome.output
    assert {outcome.status(host, check_id) for host in FAULTS for check_id in NEW_CHECKS} == {"pass"}


def test_each_fault_of_a_delivery_is_named_with_its_part_and_remedy(make_site):
    outcome = make_site(3, FAULTS).accept(**VARIABLES)
    nodes = outcome.document["nodes"]
    failed = [(host, it) for host, node in nodes.items() for it in node["checks"] if it["status"] == "fail"]
    assert {(host, it["id"], it["subject"]) for host, it in failed} == NAMED, outcome.output
    assert all(it["remedy"] and it["subject"] in outcome.output for _host, it in failed)
    assert set(outcome.verdicts().values()) == {"rejected"}


@pytest.mark.parametrize("model", ["mi355x", "mi350x"])
def test_the_profile_of_each_model_requires_it_all(model):
    profile = load_profile(f"{model}-server")
    assert profile.data["gpu"] == load_profile(model).data["gpu"]
    for rule in map(profile.rules.get, NEW_CHECKS):
        assert rule.enabled and rule.stage in profile.stages and rule.limits.get("required", True), rule.id
