"""The mesh, the cables and lost links, through whole runs."""

import csv
import os

import pytest
from ansible_collections.instinct.acceptance.plugins.module_utils.jobs.watcher import Watch
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.fabric import step
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.fabric.mesh import mesh_pairs, reply_in
from hypothesis import given
from hypothesis import strategies as st

from extensions.simulator.standin import script_load
from extensions.simulator.subjects.network import RAILS, ROUTES, RULES, set_cables, set_qos
from extensions.simulator.subjects.nics import netdev_of, port_of
from tests.support import repair

TRAFFIC = ("rdma_loopback", "rdma_host", "rdma_gpu", "rccl_pairs", "rccl_groups", "rccl_cluster")
PING_WITHIN_PAIRS = """#!/bin/bash
words=("$@"); from=${words[-4]##*.}; to=${words[-1]##*.}
answered=$(((from - 1) / 2 == (to - 1) / 2))
echo "1 packets transmitted, $answered received"; exit $((1 - answered))
"""


def only_mesh(**limits):
    overrides = {f"fabric.{name}": {"enabled": False} for name in TRAFFIC}
    return {"stages": "fabric", "overrides": {**overrides, "fabric.mesh": limits}}


def notable(outcome):
    return {
        (host, entry["id"], entry["subject"]): entry["status"]
        for host, node in outcome.document["nodes"].items()
        for entry in reversed(node["checks"])
        if entry["stage"] == "fabric" and entry["status"] != "pass"
    }


@given(st.integers(2, 1024))
def test_the_pairs_join_all_nodes_and_grow_with_their_number(count):
    pairs = [frozenset(pair) for pair in mesh_pairs(range(count))]
    assert len(set(pairs)) == len(pairs) <= 2 * count and all(len(pair) == 2 for pair in pairs)
    assert {frozenset((node, node + 1)) for node in range(count - 1)} <= set(pairs)


@given(st.integers(0, 2), st.text(max_size=40))
def test_only_a_counted_reply_and_a_clean_exit_are_a_pass(status, noise):
    assert not reply_in(f"acceptance: probe 0 8972 {status} {noise}", 0, 8972)[0]
    answered = f"acceptance: probe 0 8972 {status} 1 packets transmitted, 1 received; {noise}"
    assert reply_in(answered, 0, 8972)[0] is (None if status else True) and reply_in(answered, 1, 8972)[0] is None


def test_bad_paths_and_crossed_cables_are_named_among_several_leaf_groups_and_then_mended(make_site):
    site = make_site(6, {"node02": ["switch_port_small_mtu"], "node04": ["cables_crossed"]}, leaf_group=3)
    site.nodes["node03"].set_knobs("fabric", path_mtu={"bnxt_re7": 0})
    for number, host in enumerate(site.nodes):
        site.host_variables[host]["group"] = f"rack{number % 2}"
    outcome = site.accept(**only_mesh(cross_rail=True))
    assert notable(outcome) == {
        ("node02", "fabric.mesh", "bnxt_re3"): "fail",
        ("node03", "fabric.mesh", "bnxt_re7"): "fail",
        ("node04", "fabric.cabling", "bnxt_re2"): "fail",
        ("node04", "fabric.cabling", "bnxt_re0"): "fail",
    }
    assert "MTU" in outcome.entry("node02", "fabric.mesh")["remedy"]
    assert "no reply" in outcome.entry("node03", "fabric.mesh")["observed"]
    rows = list(csv.DictReader((site.results / "cabling.csv").read_text("utf-8-sig").splitlines()))
    wrong = [(row["node"], row["rail"], row["switch"], row["port"]) for row in rows if row["status"] != "pass"]
    assert len(rows) == 48
    assert wrong == [("node04", "1", "leaf-2-2", "Ethernet1/1"), ("node04", "2", "leaf-2-1", "Ethernet1/1")]

    for node in site.nodes.values():
        node.set_knobs("fabric", path_mtu={})
        set_cables(node, {})
    outcome = site.accept(**only_mesh(cross_rail=True))
    assert outcome.passed and set(notable(outcome).values()) == {"warn"}


def test_two_nodes_cannot_tell_whose_port_it_is_and_removing_the_tools_hides_nothing(make_site):
    site = make_site(2, {"node02": ["switch_port_small_mtu"]})
    outcome = site.accept(**only_mesh())
    assert outcome.document["verdict"] == "rejected" and set(notable(outcome).values()) == {"unknown"}
    assert "from bnxt_re3 of node01 to bnxt_re3 of node02" in outcome.entry("node01", "fabric.mesh")["observed"]
    for program in ("usr/bin/ping", "usr/bin/niccli", "usr/sbin/lldpcli"):
        site.nodes["node02"].remove(program)
    outcome = site.accept(**only_mesh())
    assert {outcome.status("node02", check) for check in ("fabric.mesh", "nic.qos", "fabric.cabling")} == {"unknown"}


def test_a_node_that_never_had_ping_is_not_verified_unless_the_mesh_is_required(make_site):
    site = make_site(3)
    site.nodes["node02"].remove("usr/bin/ping")
    outcome = site.accept(**only_mesh())
    assert outcome.passed and notable(outcome) == {("node02", "fabric.mesh", ""): "warn"}
    assert any("ping is not installed" in it["text"] for it in outcome.document["not_verified"])
    assert notable(site.report(overrides=only_mesh(required=True)["overrides"])) == {
        ("node02", "fabric.mesh", ""): "unknown"
    }


@pytest.mark.parametrize("broken", ["ping", "step"])
def test_a_mesh_that_gives_no_answer_is_no_pass(make_site, monkeypatch, broken):
    site = make_site(2)
    if broken == "ping":
        site.nodes["node01"].write("usr/bin/ping", "#!/bin/sh\necho alive", 0o755)
    else:
        monkeypatch.setitem(step.METHODS, "mesh", None)
    outcome = site.accept(**only_mesh())
    assert not outcome.passed and outcome.status("node02", "fabric.mesh") in ("unknown", "not_run")


def test_a_flap_under_load_stays_against_its_nic_until_a_repair(make_site):
    site, options = make_site(), {"stages": "prerequisites,health,performance", "trial": False}
    script_load(site.nodes["node01"], "all_reduce_perf", plant=["link_flapped"])
    entry = site.accept(**options).entry("node01", "rccl.all_reduce")
    assert (entry["status"], entry["subject"]) == ("fail", "bnxt_re7") and "cable" in entry["remedy"]
    script_load(site.nodes["node01"], "all_reduce_perf")
    assert site.accept(force=True, **options).verdicts() == {"node01": "rejected"}
    assert site.accept(repairs=[repair("rccl.all_reduce", subject="bnxt_re7")], **options).passed


def split_in_two(make_site):
    site = make_site(4, leaf_group=2)
    for node in site.nodes.values():
        node.write("usr/bin/ping", PING_WITHIN_PAIRS, 0o755)
    return site


def test_halves_that_pass_apart_are_probed_together_again(make_site):
    site = split_in_two(make_site)
    site.accept(["node01", "node02"], **only_mesh())
    assert not site.accept(["node03", "node04"], **only_mesh()).passed
    assert site.accept(**only_mesh()).status("node02", "fabric.mesh") == "unknown"


def test_groups_need_to_reach_each_other_only_if_a_test_runs_across_them(make_site):
    site, options = split_in_two(make_site), only_mesh(required=True)
    for number, host in enumerate(site.nodes):
        site.host_variables[host]["group"] = f"rack{number // 2}"
    assert site.accept(**options).passed
    del options["overrides"]["fabric.rccl_cluster"]
    assert site.accept(**options).status("node02", "fabric.mesh") == "unknown"


@pytest.mark.parametrize("change", ["cable", "MTU", "address"])
def test_a_pass_does_not_outlive_its_path(make_site, change):
    site = make_site(2)
    node = site.nodes["node02"]
    assert site.accept(**only_mesh()).passed
    if change == "address":  # That of its peer, whose pings then never leave home.
        for gid in node.listdir(f"{port_of(node, 0)}/gids"):
            path = f"{port_of(node, 0)}/gids/{gid}"
            node.write(path, node.read(path).replace("0a00:0002", "0a00:0001"))
        for path in (RULES, ROUTES):
            node.replace(path, "10.0.0.2", "10.0.0.1")
    else:
        node.set_knobs("fabric", path_mtu={"bnxt_re3": 0 if change == "cable" else 9000})
    for each in site.nodes.values():
        set_cables(each, {0: 9} if change == "cable" else {})
        for rail in RAILS if change == "MTU" else ():
            each.write(f"{netdev_of(rail)}/mtu", 9100)
    assert "from bnxt_re3 of node01" in site.accept(**only_mesh()).entry("node02", "fabric.mesh")["observed"]


@pytest.mark.parametrize(
    ("check", "limits"),
    [("rccl_pairs", {"env": {"NCCL_IB_TC": "32"}}), ("rdma_host", {"extra_args": ["--tclass", "32"]})],
)
def test_a_class_that_one_test_sets_must_be_lossless_too(make_site, check, limits):
    site, options = make_site(2), only_mesh()
    options["overrides"][f"fabric.{check}"] = limits
    entry = site.accept(**options).entry("node02", "nic.qos")
    assert entry["status"] == "fail" and f"fabric.{check} was run: not lossless: DSCP 8" in entry["observed"]


def test_a_node_is_held_to_the_class_that_the_head_node_gave_it(make_site):
    site = make_site(2)
    site.host_variables["node02"] |= {"group": "other", "fabric_traffic_class": 160}
    for rail in RAILS:
        set_qos(site.nodes["node02"], rail, dscp=40)
    outcome = site.accept(**only_mesh())
    assert [outcome.status(host, "nic.qos") == "fail" for host in site.nodes] == [False, True]


def take_away(node, device):
    """Returns what brings it back."""
    folder = os.path.realpath(node.path(f"sys/class/infiniband/{device}"))
    os.rename(folder, node.path("sim/away"))
    return lambda: os.rename(node.path("sim/away"), folder)


def test_an_rdma_device_that_vanishes_under_load_fails_though_it_returns(make_site, monkeypatch):
    site, finish = make_site(), Watch.finish

    def after_a_gap(watch):
        bring_back = take_away(site.nodes["node01"], "bnxt_re1")
        watch.look()
        bring_back()
        return finish(watch)

    monkeypatch.setattr(Watch, "finish", after_a_gap)
    entry = site.accept(stages="prerequisites,health,performance", trial=False).entry("node01", "rccl.all_reduce")
    assert (entry["status"], entry["subject"]) == ("fail", "bnxt_re1") and "vanished" in entry["observed"]


def test_odd_firmware_does_not_pass_by_going_unread(make_site):
    site = make_site(1, {"node01": ["nic_odd_firmware"]})
    assert site.accept(stages="prerequisites").status("node01", "nic.firmware") == "fail"
    take_away(site.nodes["node01"], "bnxt_re1")
    entry = site.accept(stages="prerequisites").entry("node01", "nic.firmware")
    assert (entry["status"], entry["subject"]) == ("unknown", "bnxt_re1")
