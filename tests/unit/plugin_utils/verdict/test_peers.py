"""A load test that failed only against the node's peers."""

import statistics

import pytest
from ansible_collections.instinct.acceptance.plugins.plugin_utils.checks.medians import median_without, middle_of
from hypothesis import given
from hypothesis import strategies as st

from extensions.simulator.subjects import hardware
from extensions.simulator.subjects.hardware import DIMM_SLOTS, DRIVES
from extensions.simulator.subjects.pci import GPUS
from tests.support import repair

HOST_STAGE = {"stages": "prerequisites,health,host", "trial": False}
OTHER_WORKLOADS = {f"finance.{name}": {"enabled": False} for name in ("barrier", "binomial", "black_scholes")}
LMM = {"stages": "supplemental", "trial": False, "overrides": OTHER_WORKLOADS}
BOOT_DRIVE = DRIVES[0]


@given(st.lists(st.integers(0, 20), min_size=2, max_size=12))
def test_the_middle_gives_each_figure_the_median_of_the_others(figures):
    assert median_without(figures[0], middle_of(figures)) == statistics.median(figures[1:])


def set_speed(node, factor):
    node.set_knobs("stress", speed={BOOT_DRIVE: factor})


def update_bios(node):
    node.write("sys/class/dmi/id/bios_version", "9.9")


@pytest.fixture
def site(make_site):
    """node02's boot drive, which has no peer in its node, was slow once."""
    site = make_site(3)
    set_speed(site.nodes["node02"], 0.3)
    site.failure = site.accept(**HOST_STAGE).entry("node02", "stress.nvme")
    set_speed(site.nodes["node02"], 1)
    assert site.failure["status"] == "fail"
    return site


def again(site, limit=("node02",), **variables):
    return site.accept(limit=limit and list(limit), force=True, **HOST_STAGE, **variables)


def failures(outcome, host="node02", check_id="stress.nvme"):
    return [(it["subject"], it["finding"]) for it in outcome.entries(host, check_id) if it["status"] == "fail"]


def test_luck_does_not_close_it_but_a_repair_and_the_test_that_it_calls_for_do(site):
    finding, outcome = site.failure["finding"], again(site, limit=None)
    assert failures(outcome) == [(BOOT_DRIVE, finding)]
    assert outcome.status("node01", "stress.nvme") == "pass"
    serial = site.nodes["node02"].read_json(hardware.STATE)["drives"][BOOT_DRIVE]["serial"]
    assert [it["parts"] for it in outcome.document["findings"] if it["id"] == finding] == [[serial]]
    outcome = site.accept(repairs=[repair(finding=finding)], **HOST_STAGE)
    assert outcome.status("node02", "stress.nvme") == "pass"
    assert [(it["state"], it["findings"]) for it in outcome.document["repairs"]] == [("applied", [finding])]


def test_what_cannot_bear_on_the_drive_does_not_close_it(site):
    with hardware.changed(site.nodes["node02"]) as parts:
        parts["dimms"][DIMM_SLOTS[0]]["serial"] = "NEW00001"
    site.nodes["node02"].write("opt/rocm/.info/version", "7.9.0")
    site.host_variables["node02"]["group"] = "quarantine"
    for host in ("node01", "node03"):
        set_speed(site.nodes[host], 0.3)
    outcome = again(site, limit=None, repairs=[repair("stress.nvme", subject=DRIVES[1])])
    assert failures(outcome) == [(BOOT_DRIVE, site.failure["finding"])]


def test_it_follows_the_drive_into_another_node(site):
    with hardware.changed(site.nodes["node02"]) as first, hardware.changed(site.nodes["node03"]) as second:
        first["drives"][BOOT_DRIVE], second["drives"][BOOT_DRIVE] = (it["drives"][BOOT_DRIVE] for it in (second, first))
    outcome = site.accept(**HOST_STAGE)
    assert (failures(outcome), failures(outcome, "node03")) == ([], [(BOOT_DRIVE, site.failure["finding"])])


def test_a_new_drive_closes_it(site):
    with hardware.changed(site.nodes["node02"]) as parts:
        parts["drives"][BOOT_DRIVE]["serial"] = "NEW0000001"
    assert site.accept(**HOST_STAGE).status("node02", "stress.nvme") == "pass"


def test_a_new_folder_knows_it_and_holds_the_retest_to_the_old_peers(site):
    site.results = site.folder / "second"
    assert failures(again(site)) == [(BOOT_DRIVE, site.failure["finding"])]
    set_speed(site.nodes["node02"], 0.3)
    repairs = [repair(finding=site.failure["finding"])]
    ((_subject, repeat),) = failures(again(site, repairs=repairs))
    assert repeat != site.failure["finding"]
    set_speed(site.nodes["node02"], 1)
    assert (
        again(site, repairs=[*repairs, repair(finding=repeat, ticket="second")]).status("node02", "stress.nvme")
        == "pass"
    )


def test_a_limit_given_anew_judges_the_old_test_again(site):
    again(site)
    lower = {percent: {"stress.nvme": {"fail_below_percent": percent}} for percent in (50, 20)}
    assert failures(site.report(overrides=lower[50]))
    assert failures(site.report(overrides=lower[20])) == []


def test_a_node_that_was_tested_before_its_peers_is_held_to_them(make_site):
    site = make_site(3)
    set_speed(site.nodes["node02"], 0.3)
    assert failures(again(site)) == []
    set_speed(site.nodes["node02"], 1)
    assert failures(again(site, limit=None))


def test_nor_does_it_help_that_those_later_peers_become_as_slow(make_site):
    site, peers = make_site(3), ("node01", "node03")
    set_speed(site.nodes["node02"], 0.3)
    again(site)
    (failure,) = failures(again(site, limit=peers))
    for host in peers:
        set_speed(site.nodes[host], 0.3)
    assert failures(again(site, limit=peers)) == [failure]


def test_an_update_that_slows_every_node_blames_none_once_all_have_it(make_site):
    site = make_site(3)
    site.accept(**HOST_STAGE)
    for hosts, blamed in ((["node02"], 1), (["node01", "node03"], 0)):
        for host in hosts:
            update_bios(site.nodes[host])
            set_speed(site.nodes[host], 0.5)
        assert len(failures(site.accept(**HOST_STAGE))) == blamed


def test_a_slow_finance_node_needs_a_cause_and_a_retest_that_has_peers(make_site):
    site = make_site(4)
    site.nodes["node02"].set_knobs("finance", slowness=dict.fromkeys(GPUS, 1.2))
    assert failures(site.accept(**LMM), check_id="finance.lmm")
    site.nodes["node02"].set_knobs("finance", slowness={})
    assert failures(site.accept(limit=["node02"], force=True, **LMM), check_id="finance.lmm")
    other_work = {**LMM, "overrides": {**OTHER_WORKLOADS, "finance.lmm": {"run_key": 99}}}
    entry = site.accept(limit=["node02"], **other_work).entry("node02", "finance.lmm")
    assert entry["status"] == "not_run"
    assert "peers need the same test" in entry["remedy"]
    assert site.accept(**other_work).status("node02", "finance.lmm") == "pass"


def test_of_two_nodes_that_disagreed_the_one_that_changes_its_answer_fails(make_site):
    site = make_site(2)
    site.nodes["node02"].set_knobs("finance", trouble=dict.fromkeys(GPUS, "stuck_bit"))
    outcome = site.accept(**LMM)
    assert [outcome.status(host, "finance.lmm") for host in site.nodes] == ["unknown", "unknown"]
    site.nodes["node02"].set_knobs("finance", trouble={})
    outcome = site.accept(force=True, **LMM)
    assert [outcome.status(host, "finance.lmm") for host in site.nodes] == ["pass", "fail"]


def test_a_retest_beside_fewer_nodes_is_held_to_those_that_it_failed_beside(site):
    set_speed(site.nodes["node02"], 0.3)
    site.results = site.folder / "second"
    outcome = again(site, limit=("node01", "node02"), repairs=[repair(finding=site.failure["finding"])])
    assert f"a repeat of {site.failure['finding']}" in outcome.entry("node02", "stress.nvme")["observed"]


def test_so_is_a_drive_that_was_moved_to_a_node_without_peers(site):
    with hardware.changed(site.nodes["node02"]) as first, hardware.changed(site.nodes["node03"]) as second:
        first["drives"][BOOT_DRIVE], second["drives"][BOOT_DRIVE] = (it["drives"][BOOT_DRIVE] for it in (second, first))
    site.nodes["bench"] = site.nodes.pop("node03")
    site.host_variables["bench"] = {"group": "bench"}
    for speed, statuses in ((0.3, {"not_run", "warn"}), (1, {"pass"})):
        set_speed(site.nodes["bench"], speed)
        outcome = site.accept(retired=["node03"], repairs=[repair(finding=site.failure["finding"])], **HOST_STAGE)
        assert {it["status"] for it in outcome.entries("bench", "stress.nvme")} == statuses


def test_a_later_batch_of_slow_nodes_does_not_close_it(make_site):
    site = make_site(5)
    for host in ("node02", "node04", "node05"):
        set_speed(site.nodes[host], 0.3)
    (failure,) = failures(again(site, limit=("node01", "node02", "node03")))
    assert failures(again(site, limit=("node04", "node05"))) == [failure]


def test_nor_does_leaving_a_group_that_it_joined_after_its_test(make_site):
    site, found = make_site(3), []
    set_speed(site.nodes["node02"], 0.3)
    for group, limit in (("new", None), ("rack", ["node02"]), ("quarantine", ["node02"])):
        site.host_variables["node02"]["group"] = group
        found.append(len(failures(site.accept(limit=limit, **HOST_STAGE))))
    assert found == [0, 1, 1]


def test_a_renamed_server_counts_once_so_that_two_stay_too_few(make_site):
    site = make_site(2)
    set_speed(site.nodes["node02"], 0.3)
    site.accept(**HOST_STAGE)
    site.nodes["renamed"] = site.nodes.pop("node01")
    assert again(site, limit=["renamed"], retired=["node01"]).status("node02", "stress.nvme") == "warn"
