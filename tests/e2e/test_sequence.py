"""The sequence as Ansible shows it: tasks, tags, roles in another play, and what a wait prints."""

import json
import re

import pytest
import yaml
from ansible_collections.instinct.acceptance.plugins.plugin_utils.model.checks import STAGES

from extensions.simulator.fleet import write_fleet
from extensions.simulator.standin import script_load
from tests.support import ROOT, Site, run_playbook

USERS = {"hosts": "all", "gather_facts": False, "tasks": [{"debug": {"msg": "making users"}, "tags": ["users"]}]}


def play(folder, plays, arguments="", **variables):
    (folder / "site.yml").write_text(json.dumps(plays))
    return run_playbook(folder / "site.yml", folder / "inventory.yml", folder / "results", arguments, **variables)


def test_the_listing_shows_the_stages_and_the_tools(tmp_path):
    output = run_playbook("accept.yml", "node01,", tmp_path, "--list-tasks --list-tags").output
    assert re.findall(r"TASK TAGS: \[(.*)\]", output)[-1].split(", ") == sorted(STAGES)
    assert re.search(r"burn_in : Plan AGFHC.*\[burn_in\].*performance : Plan RCCL.*\[performance\]", output, re.S)


def test_the_playbook_and_the_role_have_one_sequence():
    def file_of(task):
        if role := task.get("ansible.builtin.import_role"):
            return role["name"].rpartition(".")[2], f"{role['tasks_from']}.yml"
        return "acceptance", task["ansible.builtin.import_tasks"]

    playbook = yaml.safe_load((ROOT / "playbooks/accept.yml").read_bytes())[-1]["tasks"]
    role = yaml.safe_load((ROOT / "roles/acceptance/tasks/main.yml").read_bytes())
    assert list(map(file_of, playbook)) == list(map(file_of, role))


def test_a_site_s_own_tags_leave_the_acceptance_out(tmp_path):
    node = write_fleet(tmp_path, 1)["node01"]
    outcome = play(tmp_path, [USERS, {"import_playbook": "instinct.acceptance.accept"}], "--tags users")
    assert outcome.passed and "making users" in outcome.output, outcome.output
    assert node.calls() == [] and not outcome.folder.exists()


def test_alone_it_refuses_tags_that_select_nothing(tmp_path):
    outcome = run_playbook("accept.yml", "node01,", tmp_path, "--tags users")
    assert not outcome.passed and "selects no stage" in outcome.output


def test_a_skipped_stage_leaves_the_others_and_a_wait_prints_only_what_changed(tmp_path):
    node = write_fleet(tmp_path, 1)["node01"]
    script_load(node, "all_reduce_perf", seconds=4)
    # The profile moves a tool into a stage that has no task of its own for it.
    moved = {"rvs.gpup": {"stage": "performance"}}
    variables = {"acceptance_poll_seconds": 0.5, "acceptance_trial": False, "acceptance_overrides": moved}
    outcome = run_playbook(
        "accept.yml", tmp_path / "inventory.yml", tmp_path / "results", "--skip-tags burn_in", **variables
    )
    assert outcome.passed, outcome.output
    statuses = [outcome.status("node01", check) for check in ("agfhc.all_lvl5", "rccl.all_reduce", "rvs.gpup")]
    assert statuses == ["not_run", "pass", "pass"]
    doing = re.findall(r"^ +1  (.*): node01", outcome.output, re.M)
    assert "rccl.all_reduce" in doing and len(doing) == len(set(doing)) == outcome.output.count("Testing for")


@pytest.fixture
def with_a_record(tmp_path):
    """node02 is rejected on record, and node01 lacks a prerequisite."""
    site = Site(tmp_path, write_fleet(tmp_path, 2, {"node01": ["old_rocm"], "node02": ["gpu_hot"]}))
    site.accept(stages="prerequisites,health")
    return site


def test_a_role_reports_on_its_own_stage_and_hosts_only(with_a_record):
    said = with_a_record.accept(["node01"], stages="health", as_role=True).output
    assert "health: 1 passed, 0 did not pass" in said
    assert not re.search("node02|rocm.version|agfhc|Fleet", said)
    assert "gpu.idle" in with_a_record.accept(["node02"], stages="health", as_role=True).output


def test_the_tasks_of_release_1_0_still_run(tmp_path):
    write_fleet(tmp_path, 1, {"node01": ["gpu_hot"]})
    steps = [("fleet", "begin"), ("node", "inspect"), ("node", "advance"), ("fleet", "wait"), ("fleet", "finish")]
    tasks = [{f"instinct.acceptance.{name}_step": {"step": step}} for name, step in [*steps, ("node", "gate")]]
    outcome = play(tmp_path, [{"hosts": "all", "gather_facts": False, "tasks": tasks}])
    assert not outcome.passed and "rejected: see the summary above" in outcome.output, outcome.output


def test_the_example_holds_two_groups_to_different_thresholds(tmp_path):
    write_fleet(tmp_path, 2, {"node01": ["rccl_slow"], "node02": ["rccl_slow"]})
    (tmp_path / "groups.ini").write_text("[training]\nnode01\n[inference]\nnode02\n")
    inventories = f"{tmp_path / 'inventory.yml'} -i {tmp_path / 'groups.ini'}"
    output = run_playbook("examples/thresholds/site.yml", inventories, tmp_path / "results").output
    assert re.findall(r"^(node0.) +:.*failed=(.)", output, re.M) == [("node01", "1"), ("node02", "0")], output
    assert "GB/s, where 350 is wanted" in output
