"""Burn-in that outlives its controller, and a week of re-tests, over real ssh."""

import json
import random
import signal
import subprocess
import time
from collections import Counter

import pytest

from extensions.simulator.standin import script_load, under_load
from extensions.simulator.subjects.gpu import swap_gpu
from extensions.simulator.subjects.pci import GPUS
from tests.node_files import steps_begun
from tests.system.rig import STATE_FOLDER, wait_until

GO = "sim/go"
EACH_ONCE = {"all_lvl5": 1, "hbm_lvl5:i=2": 1, "pcie_lvl3": 1, "all_reduce": 1}
BRISK = {"acceptance_poll_seconds": 2}


def loads_run(node):
    recipes = [call[call.index("-r") + 1] for call in node.calls("agfhc") if "-r" in call]
    return Counter(recipes + ["all_reduce"] * steps_begun(node).count("rccl.all_reduce"))


def hold(nodes, recipe):
    for node in nodes:
        script_load(node, recipe, wait_for=GO)


def wait_until_held(nodes, recipe, controller):
    def held():
        assert controller.returncode is None, controller.output
        return all(any(name.startswith(recipe) for name in loads_run(node)) and under_load(node) for node in nodes)

    wait_until(held, f"{recipe} to run on every node")


def release(nodes):
    for node in nodes:
        node.write(GO, "")


def assert_record_is_whole(rig):
    """By sha256sum, which shares no code with the seals."""
    runs = list((rig.results / "runs").iterdir())
    assert runs
    assert list((rig.results / "open").iterdir()) == []
    for folder, sums in [(rig.results, "SEALS"), *((run, "SHA256SUMS") for run in runs)]:
        subprocess.run(["sha256sum", "--quiet", "--strict", "--check", sums], cwd=folder, check=True)
    assert rig.verdict()["cluster"]["checks"] == []


def test_sixteen_nodes_burn_in_at_once_with_five_forks(start_rig):
    rig = start_rig(16)
    nodes = rig.nodes.values()
    hold(nodes, "all_lvl5")
    controller = rig.spawn("accept.yml", "--forks", "5", acceptance_trial=False)
    wait_until_held(nodes, "all_lvl5", controller)
    release(nodes)
    assert controller.wait().returncode == 0, controller.output
    assert Counter(rig.verdicts().values()) == {"accepted": 16}
    assert [loads_run(node) for node in nodes] == [EACH_ONCE] * 16
    assert "expected to end" in controller.output


def on_a_node(pattern):
    return lambda rig, _controller: any(any((node / STATE_FOLDER).glob(pattern)) for node in rig.nodes.values())


def on_record(pattern):
    return lambda rig, _controller: any(rig.results.glob(f"*/*/nodes/*/{pattern}"))


def in_task(name):
    return lambda _rig, controller: name in controller.output


# In the order in which they come about. Each is the edge of a write that a kill could tear or cause to be repeated.
MILESTONES = (
    in_task("Read the node"),
    on_record("*-inventory.*"),
    on_a_node("jobs"),
    on_a_node("jobs/*/plan.json"),
    on_record("*-plan.json"),
    on_a_node("jobs/*/01/started.json"),
    on_record("*-step+*"),
    on_record("*-step+rccl*"),
    on_a_node("jobs/*/collected"),
    in_task("Seal the run"),
)


def run_and_kill(rig, milestone, delay_s):
    controller = rig.spawn("accept.yml")

    def due():
        return controller.returncode is not None or (
            "Read the node" in controller.output and milestone(rig, controller)
        )

    wait_until(due, "a milestone")
    assert "Read the node" in controller.output
    time.sleep(delay_s)
    controller.kill()
    # At the last milestones a controller may win the race and end by itself.
    assert controller.returncode == -signal.SIGKILL or "PLAY RECAP" in controller.output, controller.output


@pytest.mark.parametrize("seed", range(4))
def test_killing_the_controller_loses_and_repeats_nothing(start_rig, seed):
    """Five kills along each of four acceptances. Each kill comes a seeded moment after a milestone."""
    rig, moments = start_rig(2, {"node02": ["rccl_slow"]}), random.Random(seed)
    rig.write_inventory(BRISK)
    for milestone in MILESTONES[seed % 2 :: 2]:
        run_and_kill(rig, milestone, moments.uniform(0, 0.15))
    last = rig.play("accept.yml")
    assert rig.verdicts() == {"node01": "accepted", "node02": "rejected"}, last.output
    assert (rig.not_passed("node01"), list(rig.not_passed("node02"))) == ({}, ["rccl.all_reduce"])
    assert [loads_run(node) for node in rig.nodes.values()] == [EACH_ONCE, EACH_ONCE]
    assert_record_is_whole(rig)


SSH_TIMEOUT_S = 8
BLIP, GONE, REBOOTED, HUNG, FULL, KILLED = (f"node0{number}" for number in range(1, 7))


@pytest.fixture(scope="module")
def troubled(start_module_rig):
    """One run, in which each node meets another kind of trouble in the middle of hbm_lvl5."""
    rig = start_module_rig(6)
    own = {
        BLIP: {"ansible_ssh_timeout": SSH_TIMEOUT_S},
        GONE: {"ansible_ssh_timeout": SSH_TIMEOUT_S, "acceptance_grace_seconds": 0},
        HUNG: {"acceptance_overrides": {"agfhc.hbm_lvl5": {"timeout_s": 3}}},
    }
    rig.write_inventory(BRISK, own)
    rig[FULL].use_small_disk(32)
    script_load(rig[HUNG], "hbm_lvl5", hang=True)
    held = [node for name, node in rig.nodes.items() if name != HUNG]
    hold(held, "hbm_lvl5")
    controller = rig.spawn("accept.yml")
    wait_until_held(held, "hbm_lvl5", controller)
    wait_until(lambda: "Show progress" in controller.output, "the first poll")

    rig[BLIP].cut_link()
    rig[GONE].cut_link()
    rig[REBOOTED].reboot()
    rig[FULL].fill_disk()
    (runner,) = (rig[KILLED] / STATE_FOLDER).glob("jobs/*/runner.json")
    rig[KILLED].ssh(f"sudo kill -9 {json.loads(runner.read_text())['pid']}")
    release(node for node in held if node.name != KILLED)
    wait_until(
        lambda: f"not answering: {BLIP}" in controller.output or controller.returncode is not None, "a missed poll"
    )
    time.sleep(2 * (SSH_TIMEOUT_S + BRISK["acceptance_poll_seconds"]))  # Two more, which print nothing.
    rig[BLIP].restore_link()
    assert controller.wait().returncode == 2, controller.output
    return rig


def test_a_link_cut_for_three_polls_costs_nothing(troubled):
    assert troubled.not_passed(BLIP) == {}
    assert loads_run(troubled[BLIP]) == EACH_ONCE


def test_a_node_that_stays_away_is_not_accepted_but_its_plan_runs_on(troubled):
    assert troubled.verdicts()[GONE] == "incomplete"
    assert troubled.not_passed(GONE)["node.access"]["observed"].startswith("unreachable")
    wait_until(lambda: loads_run(troubled[GONE]) == EACH_ONCE, "the plan to run to its end")


@pytest.mark.parametrize(
    ("host", "verdict", "cause"),
    [
        (REBOOTED, "rejected", "rebooted"),
        (HUNG, "incomplete", "did not finish within 3 s"),
        (FULL, "incomplete", "is full"),
        (KILLED, "incomplete", "the runner was killed"),
    ],
)
def test_the_step_is_not_a_pass_and_the_cause_is_named(troubled, host, verdict, cause):
    problems = troubled.not_passed(host)
    assert cause in problems["agfhc.hbm_lvl5"]["observed"]
    assert "agfhc.all_lvl5" not in problems
    assert troubled.verdicts()[host] == verdict
    assert loads_run(troubled[host]) == {"all_lvl5": 1, "hbm_lvl5:i=2": 1}
    assert not under_load(troubled[host])


def test_the_week(start_rig):
    rig = start_rig(4, {"node03": ["ecc_during_burn_in"], "node04": ["rccl_slow"]})
    nodes, bad_memory = rig.nodes.values(), rig["node03"]
    all_but_two = {**dict.fromkeys(rig.nodes, "accepted"), "node03": "rejected", "node04": "rejected"}

    # Monday: check the nodes, start the burn-in and close the laptop.
    hold(nodes, "all_lvl5")
    rig.play("accept.yml", acceptance_wait=False)
    assert set(rig.verdicts().values()) == {"incomplete"}
    wait_until(lambda: all(under_load(node) for node in nodes), "the burn-in to start")
    assert "agfhc.all_lvl5: node01" in rig.play("playbooks/status.yml", "--limit", "node01").output
    release(nodes)
    wait_until(lambda: all(any((node / STATE_FOLDER).glob("jobs/*/end.json")) for node in nodes), "the plans to end")

    # Tuesday: collect the results.
    assert rig.play("accept.yml").returncode == 2
    assert rig.verdicts() == all_but_two
    assert rig.not_passed("node03")["agfhc.hbm_lvl5"]["subject"] == GPUS[2]

    # Wednesday: a reboot clears the counters and the error stays away, but the GPU is the same.
    script_load(bad_memory, "hbm_lvl5")
    bad_memory.reboot()
    assert rig.play("accept.yml", "--limit", "node03", acceptance_force=True, **BRISK).returncode == 2
    assert loads_run(bad_memory)["hbm_lvl5:i=2"] == 2
    assert rig.verdicts() == all_but_two

    # Thursday: a new GPU for one node, a waiver for the other.
    before = {name: loads_run(node) for name, node in rig.nodes.items()}
    serial = swap_gpu(bad_memory, GPUS[2])
    bad_memory.reboot()
    waiver = {"check": "rccl.all_reduce", "reason": "Serves one GPU a job", "owner": "dc-ops", "expires": "2999-01-01"}
    rig.write_inventory(BRISK, {"node04": {"acceptance_waivers": [waiver]}})
    thursday = rig.play("accept.yml")
    assert thursday.returncode == 0, thursday.output
    repeated = {name: loads_run(node) - before[name] for name, node in rig.nodes.items()}
    assert {name: loads for name, loads in repeated.items() if loads} == {"node03": EACH_ONCE}

    # Friday: the report for signing, with no node in reach.
    for node in nodes:
        node.cut_link()
    (rig.results / "verdict.json").unlink()
    assert rig.play("playbooks/report.yml").returncode == 0
    document = rig.verdict()
    assert (document["verdict"], len(document["runs"])) == ("accepted", 4)
    assert document["nodes"]["node03"]["gpus"][GPUS[2]]["serial"] == serial
    attempts = [attempt for attempt in document["nodes"]["node03"]["attempts"] if attempt["id"] == "agfhc.hbm_lvl5"]
    assert [attempt["status"] for attempt in attempts] == ["fail", "pass", "pass"]
    assert rig.not_passed("node04")["rccl.all_reduce"]["status"] == "waived"
    assert_record_is_whole(rig)
