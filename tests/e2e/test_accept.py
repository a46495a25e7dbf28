"""accept.yml and its companions, as a user runs them."""

import shlex
from xml.etree import ElementTree

import pytest

from extensions.simulator.fleet import write_fleet
from extensions.simulator.standin import script_load
from tests.support import Machine, facts_of, run_playbook

AWKWARD = "<b>{{ 6 * 7 }}\x1b[2J"


def replay(node, program, text, ending="exit 0", only_with="-"):
    """Make a stand-in print a real capture whenever its arguments hold `only_with`."""
    node.write("sim/replay.txt", text)
    capture = shlex.quote(str(node / "sim/replay.txt"))
    script = f'#!/bin/sh\ncase "$*" in *{only_with}*) cat {capture}; {ending};; esac\nexit 0'
    node.write(program, script, 0o755)


def test_real_captures_replayed(samples, make_site):
    site = make_site(4)
    nodes = site.nodes
    rccl, tables = "opt/rccl-tests/build/all_reduce_perf", samples / "fabric/rccl-tests"
    replay(nodes["node01"], rccl, (tables / "mi350x-1node-all_reduce-guide.txt").read_text())
    replay(nodes["node02"], rccl, (tables / "fail-hang-after-header.txt").read_text(), "sleep 600", "-b")
    replay(nodes["node03"], rccl, (tables / "fail-wrong-values-nccl.txt").read_text())
    replay(nodes["node04"], "opt/amd/agfhc/agfhc", (samples / "node/agfhc/recipe-info-all_lvl5.txt").read_text())
    site.host_variables["node02"]["overrides"] = {"rccl.all_reduce": {"timeout_s": 1}}
    outcome = site.accept()
    assert not outcome.passed
    assert list(outcome.verdicts().values()) == ["accepted", "incomplete", "rejected", "incomplete"]
    assert "367.51" in outcome.entry("node01", "rccl.all_reduce")["observed"]
    assert "executed no test" in outcome.entry("node04", "agfhc.all_lvl5")["observed"]


def test_a_machine_without_gpus_is_rejected(tmp_path):
    if Machine().exists("/dev/kfd"):
        pytest.skip("this machine has an AMD GPU")
    outcome = run_playbook("accept.yml", "localhost,", tmp_path, "-c local --check")
    assert (outcome.passed, outcome.verdicts()) == (False, {"localhost": "rejected"})
    assert "no AMD GPU" in outcome.output
    assert "Traceback" not in outcome.output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-e acceptance_hosts=nobody", "no host matches"),
        ("--tags helth", "Did you mean 'health'"),
        ("", "Did you mean 'mi355x'"),
    ],
)
def test_a_mistake_is_refused_before_any_node_is_touched(tmp_path, arguments, message):
    nodes = write_fleet(tmp_path, 2)
    (tmp_path / "host_vars").mkdir()
    (tmp_path / "host_vars/node02.yml").write_text("acceptance_profile: mi355")
    outcome = run_playbook("accept.yml", tmp_path / "inventory.yml", tmp_path / "results", arguments)
    assert (outcome.passed, message in outcome.output) == (False, True)
    assert [node.calls("amd-smi") for node in nodes.values()] == [[], []]
    assert not (tmp_path / "results").exists()


def test_text_stays_text_and_the_report_needs_no_inventory(tmp_path):
    write_fleet(tmp_path, 1, {"node01": ["gpu_hot"]})["node01"].log(f"it failed: {AWKWARD}")
    (tmp_path / "group_vars").mkdir()
    waiver = '{check: gpu.idle, reason: "<b>{{ 6 * 7 }}", owner: dc-ops, expires: 2999-01-01}'
    (tmp_path / "group_vars/all.yml").write_text(f"acceptance_waivers: [{waiver}]")
    outcome = run_playbook("accept.yml", tmp_path / "inventory.yml", tmp_path / "results", "--tags health")
    assert outcome.passed
    assert "\x1b[2J" not in outcome.output
    again = run_playbook("playbooks/report.yml", None, tmp_path / "results", acceptance_gate=False)
    assert again.passed
    assert again.entry("node01", "gpu.idle")["waiver"]["reason"] == "<b>{{ 6 * 7 }}"
    assert AWKWARD in again.entry("node01", "log.kernel")["observed"]
    assert "<b>{{ 6 * 7 }}" in "".join(ElementTree.parse(tmp_path / "results/junit.xml").getroot().itertext())
    (tmp_path / "more.yml").write_text("all: {hosts: {node02: {}}}")
    inventories = f"{tmp_path / 'inventory.yml'} -i {tmp_path / 'more.yml'}"
    assert "never examined: node02" in run_playbook("playbooks/report.yml", inventories, tmp_path / "results").output


def test_start_status_and_cancel(tmp_path):
    node = write_fleet(tmp_path, 1)["node01"]
    script_load(node, "all_lvl5", hang=True)
    arguments = (tmp_path / "inventory.yml", tmp_path / "results")
    assert run_playbook("accept.yml", *arguments, acceptance_wait=False).passed
    assert "The hottest GPU is at" in run_playbook("playbooks/status.yml", *arguments).output
    assert "cancelled" in run_playbook("playbooks/cancel.yml", *arguments).output
    assert [job["running"] for job in facts_of(node, ["jobs"])["jobs"]] == [False]


def test_the_modules_work_alone(tmp_path):
    node = write_fleet(tmp_path, 1)["node01"]
    outcome = run_playbook("tests/e2e/modules_alone.yml", tmp_path / "inventory.yml", tmp_path / "results")
    assert outcome.passed, outcome.output
    assert [call[1:3] for call in node.calls("agfhc") if "-o" in call] == [["-t", "minihpl:d=3h"]]


def test_a_strategy_that_lets_hosts_run_ahead_is_refused_before_the_record_is_touched(tmp_path):
    nodes = write_fleet(tmp_path, 2)
    play = "[{hosts: all, gather_facts: false, strategy: free, roles: [instinct.acceptance.health]}]"
    (tmp_path / "free.yml").write_text(play)
    outcome = run_playbook(tmp_path / "free.yml", tmp_path / "inventory.yml", tmp_path / "results")
    assert not outcome.passed and "needs `strategy: linear`, not free" in outcome.output
    assert not (tmp_path / "results").exists() and [node.calls("amd-smi") for node in nodes.values()] == [[], []]
