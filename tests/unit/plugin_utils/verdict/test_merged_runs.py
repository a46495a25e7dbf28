"""Runs that were made in another folder, and copied in."""

import shutil
import time
from unittest import mock

from extensions.simulator.subjects import gpu, pci
from tests.support import waiver
from tests.unit.plugin_utils.verdict.test_in_service import day, needs_keys, signed
from tests.unit.plugin_utils.verdict.test_ledger import trade
from tests.unit.plugin_utils.verdict.test_order import order_file

HEALTH, GPU = "prerequisites, health", pci.GPUS[0]


def elsewhere(site, **given):
    """Returns the id of the run."""
    home, site.results = site.results, site.folder / "other"
    site.accept(**given)
    run = max((site.results / "runs").iterdir())
    shutil.copytree(run, home / "runs" / run.name)
    site.results = home
    return run.name


def doubted(outcome):
    return {host for host in outcome.verdicts() if outcome.entries(host, "record.integrity")}


def test_slices_with_no_server_in_common_merge_in_any_order(make):
    site, *_nodes = make(2, stages=HEALTH)
    for _run in range(2):
        site.accept(limit=["node01"])
    elsewhere(site, limit=["node02"])
    assert site.report().passed


def test_a_clock_that_was_set_back_is_no_merge(make):
    site, *_nodes = make(2, stages=HEALTH)
    site.accept(limit=["node01"])
    elsewhere(site, limit=["node02"])
    with mock.patch("time.time", return_value=time.time() + 86400):
        site.accept()
    assert doubted(site.accept()) == set()


def test_a_later_run_that_is_numbered_first_leaves_its_node_in_doubt_until_that_is_waived(make):
    site, *_nodes = make(2, stages=HEALTH)
    for _run in range(2):
        site.accept()
    run = elsewhere(site, limit=["node01"])
    outcome = site.report()
    assert outcome.verdicts() == {"node01": "incomplete", "node02": "accepted"}
    observed = outcome.entry("node01", "record.integrity")["observed"]
    assert f"runs/{run} is numbered before an older run or sign-off of node01" in observed
    assert site.report(waivers=[waiver("record.integrity", subject=run)]).passed


def test_so_it_does_the_node_that_one_of_its_parts_came_from(make):
    site, one, two = make(2, stages=HEALTH)
    for _run in range(2):
        site.accept(limit=["node01"])
    trade(one, GPU, two, GPU)
    elsewhere(site, limit=["node02"])
    assert doubted(site.report()) == {"node01", "node02"}


def test_an_older_order_does_not_stand_in_for_a_newer_one(make):
    site, *_nodes = make(3, stages=HEALTH)
    site.accept(limit=["node03"])
    for _run in range(2):
        site.accept(limit=["node01"], order=order_file(site, ",,dimm,48,,"))
    elsewhere(site, limit=["node02"], order=order_file(site, ",,dimm,64,,"))
    assert doubted(site.report()) == set(site.nodes)


@needs_keys
def test_a_fault_from_after_the_sign_off_is_not_accepted_under_its_waiver(make):
    site, node = make(stages=HEALTH)
    gpu.add_ecc_errors(node, GPU, ue=1)
    site.accept()
    signed(site, waivers=[waiver("gpu.ecc")])
    gpu.add_ecc_errors(node, pci.GPUS[3], ue=5)
    elsewhere(site)
    outcome = day(site)
    assert (outcome.passed, outcome.verdicts()) == (False, {"node01": "incomplete"})
    assert [doubted(day(site)) for _day in range(6)] == [{"node01"}] * 6


@needs_keys
def test_a_slice_may_go_on_after_the_sign_off_and_is_compared_with_it(make):
    site, _one, two = make(2, stages=HEALTH)
    for _run in range(3):
        site.accept(limit=["node01"])
    elsewhere(site, limit=["node02"])
    signed(site)
    two.write("proc/cmdline", two.read("proc/cmdline") + " mitigations=off")
    elsewhere(site, limit=["node02"], in_service=True)
    outcome = site.report()
    assert outcome.passed, outcome.output
    assert "signed off" in outcome.entry("node02", "node.drift")["expected"]


def test_nor_does_it_behind_an_order_that_was_only_tried_in_check_mode(make):
    site, *_nodes = make(2, stages=HEALTH)
    for _run in range(2):
        site.accept(limit=["node01"], order=order_file(site, ",,dimm,48,,"))
    elsewhere(site, limit=["node02"], order=order_file(site, ",,dimm,64,,"))
    site.accept(check_mode=True, order="")
    outcome = site.accept()
    assert doubted(outcome) == set(site.nodes), outcome.verdicts()
