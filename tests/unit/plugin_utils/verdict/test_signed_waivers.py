"""A signed waiver stays with the host that had it."""

import shutil

import pytest

from extensions.simulator.subjects import gpu, pci
from tests.support import waiver
from tests.unit.plugin_utils.verdict.test_in_service import day, needs_keys, signed

pytestmark = needs_keys
HEALTH = "prerequisites, health"


@pytest.fixture
def altered(make):
    """The site, and its second run. That has an altered report, which node01's waiver excuses."""
    site, *_nodes = make(2, stages=HEALTH)
    for _run in range(3):
        site.accept()
    run = sorted((site.results / "runs").iterdir())[1]
    (run / "junit.xml").write_text("altered")
    site.host_variables["node01"]["waivers"] = [waiver("record.integrity", subject=run.name)]
    signed(site)
    return site, run


def test_one_for_the_cluster_holds_without_the_inventory_and_can_be_ended_sooner(altered):
    site, run = altered
    del site.host_variables["node01"]["waivers"]
    assert day(site).document["verdict"] == "accepted"
    site.host_variables["node01"]["waivers"] = [waiver("record.integrity", subject=run.name, expires="2020-01-01")]
    assert day(site).document["verdict"] == "incomplete"


def test_it_does_not_become_another_node_s_own(altered):
    site, run = altered
    shutil.rmtree(run)
    assert day(site).verdicts()["node02"] == "incomplete"


def test_another_host_s_waiver_of_the_same_words_does_not_replace_it(make):
    site, *nodes = make(2, stages=HEALTH)
    for node in nodes:
        gpu.add_ecc_errors(node, pci.GPUS[0], ue=1)
    waivers = [waiver("gpu.ecc", host=host) for host in site.nodes]
    site.accept(waivers=waivers)
    signed(site, waivers=waivers)
    assert day(site, waivers=waivers[:1]).status("node02", "gpu.ecc") == "waived"


def test_one_that_served_a_node_and_the_cluster_covers_no_later_trouble(make):
    site, *_nodes = make(2, stages=HEALTH)
    for _run in range(4):
        site.accept()
    runs, waivers = sorted((site.results / "runs").iterdir()), [waiver("record.integrity")]
    (runs[1] / "junit.xml").write_text("altered")
    next((runs[1] / "nodes/node01").glob("*inventory*.txt")).write_text("altered")
    signed(site, waivers=waivers)
    assert day(site, waivers=waivers).passed
    (runs[2] / "junit.xml").write_text("altered")
    assert not day(site, waivers=waivers).passed
