"""A load test that failed only against the node's peers."""

import pytest

from extensions.simulator.subjects import hardware
from extensions.simulator.subjects.hardware import DRIVES
from tests.support import repair

HOST_STAGE = {"stages": "prerequisites,health,host", "trial": False}


@pytest.fixture
def site(make_site):
    """node02's boot drive, which has no peer in its node, was slow once."""
    site = make_site(3)
    site.nodes["node02"].set_knobs("stress", speed={DRIVES[0]: 0.3})
    site.failure = site.accept(**HOST_STAGE).entry("node02", "stress.nvme")
    site.nodes["node02"].set_knobs("stress", speed={})
    assert site.failure["status"] == "fail"
    return site


def again(site, limit=("node02",), **variables):
    return site.accept(limit=limit and list(limit), force=True, **HOST_STAGE, **variables)


def test_luck_does_not_close_it_and_a_later_repair_needs_its_own_test(site):
    outcome = again(site, limit=None)
    entry = outcome.entry("node02", "stress.nvme")
    assert (entry["status"], entry["earlier"], entry["finding"]) == ("fail", True, site.failure["finding"])
    assert outcome.status("node01", "stress.nvme") == "pass"
    repairs = [repair(finding=entry["finding"])]
    assert site.accept(repairs=repairs, **HOST_STAGE).status("node02", "stress.nvme") == "fail"
    outcome = again(site, repairs=repairs)
    assert outcome.status("node02", "stress.nvme") == "pass"
    assert [(it["state"], it["findings"]) for it in outcome.document["repairs"]] == [("applied", [entry["finding"]])]


def test_the_repair_of_another_drive_does_not_close_it(site):
    outcome = again(site, repairs=[repair("stress.nvme", subject=DRIVES[1])])
    assert outcome.status("node02", "stress.nvme") == "fail"


def test_a_new_drive_closes_it(site):
    with hardware.changed(site.nodes["node02"]) as parts:
        parts["drives"][DRIVES[0]]["serial"] = "NEW0000001"
    assert site.accept(**HOST_STAGE).status("node02", "stress.nvme") == "pass"
