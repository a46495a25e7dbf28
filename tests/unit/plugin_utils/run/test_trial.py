"""The short run of each tool that begins a plan."""

import json

import pytest
from ansible_collections.instinct.acceptance.plugins.module_utils.base.machine import Machine
from ansible_collections.instinct.acceptance.plugins.module_utils.jobs.control import Jobs
from ansible_collections.instinct.acceptance.plugins.plugin_utils.run.progress import describe, position_of
from ansible_collections.instinct.acceptance.plugins.plugin_utils.verdict import trial

from extensions.simulator.standin import script_load
from tests.node_files import STATE
from tests.tool_runs import print_instead

AGFHC, RCCL = "opt/amd/agfhc/agfhc", "opt/rccl-tests/build/all_reduce_perf"
ONLY_RCCL = {"stages": "performance"}


def selections(node):
    return [call[2] for call in node.calls("agfhc") if "-o" in call]


def last_job(node):
    jobs = Jobs(Machine(node.root))
    return jobs.status(jobs.ids()[-1], None)


def test_every_tool_is_tried_with_the_plan_s_options_before_any_long_step(make_site):
    site = make_site()
    node, outcome = site.nodes["node01"], site.accept()
    assert outcome.verdicts() == {"node01": "accepted"} and "trial" not in json.dumps(outcome.document["nodes"])
    loads = [call for call in node.calls() if call[0] == "all_reduce_perf" or "--simple-output" in call]
    assert [call[0] for call in loads[:2]] == ["all_reduce_perf", "agfhc"] and loads[0] == loads[-1]
    assert selections(node) == ["hbm_bw:i=2", "all_lvl5", "hbm_lvl5:i=2", "pcie_lvl3"]


def test_output_that_is_not_understood_costs_only_the_trial(make_site):
    site = make_site()
    node = site.nodes["node01"]
    node.write(AGFHC, f'#!/bin/sh\necho "$*" >> {node / "asked"}\necho "agfhc version: 9.0"', 0o755)
    outcome = site.accept()
    assert outcome.verdicts() == {"node01": "incomplete"} and "lvl" not in node.read("asked")
    assert outcome.status("node01", "rccl.all_reduce") == "pass"
    for check_id in ("agfhc.all_lvl5", "agfhc.pcie_lvl3"):
        entry = outcome.entry("node01", check_id)
        assert entry["status"] == "unknown" and "its trial was not understood" in entry["observed"]
    assert entry["expected"] and "agfhc -t hbm_bw:i=2" in entry["command"]
    assert "agfhc version: 9.0" in (site.results / entry["raw"]).read_text() and entry["raw"] in outcome.output

    assert site.accept(trial=False).status("node01", "agfhc.all_lvl5") == "unknown"
    assert "-r all_lvl5" in node.read("asked")


def test_a_forced_run_whose_trial_is_not_understood_does_not_keep_the_old_pass(make_site):
    site = make_site()
    assert site.accept(**ONLY_RCCL).passed
    program = (site.nodes["node01"] / RCCL).read_text()
    print_instead(site.nodes["node01"], RCCL, "a new kind of table")
    assert site.accept(force=True, **ONLY_RCCL).status("node01", "rccl.all_reduce") == "unknown"
    site.nodes["node01"].write(RCCL, program)
    assert site.accept(**ONLY_RCCL).passed


def test_a_missing_tool_is_shown_at_once_and_does_not_hold_up_the_burn_in(make_site):
    site = make_site()
    node = site.nodes["node01"]
    node.remove(RCCL)
    outcome = site.accept()
    assert (outcome.status("node01", "agfhc.all_lvl5"), outcome.status("node01", "rccl.all_reduce")) == (
        "pass",
        "unknown",
    )
    shown = describe({"node01": {"position": position_of(last_job(node))}})
    assert "warning from the trial of rccl.all_reduce: all_reduce_perf is not installed: node01" in shown


@pytest.mark.parametrize("script", [{"outcome": "fail"}, {"plant": ["ecc_uncorrectable"]}], ids=str)
def test_a_fault_in_the_trial_stands_and_stops_the_plan(make_site, script):
    site = make_site()
    script_load(site.nodes["node01"], "hbm_bw", **script)
    outcome = site.accept()
    assert outcome.verdicts() == {"node01": "rejected"} and selections(site.nodes["node01"]) == ["hbm_bw:i=2"]
    assert outcome.entry("node01", "agfhc.all_lvl5")["observed"].startswith("in the trial: ")
    script_load(site.nodes["node01"], "hbm_bw")
    assert site.accept(force=True).status("node01", "agfhc.all_lvl5") == "fail"


@pytest.mark.parametrize(
    "refusal",
    ["echo no such test; exit 2", "echo 'Program exiting with return code PROG_BAD_ARG [2]'; exit 2", "sleep 60"],
)
def test_our_own_choice_of_a_short_test_holds_up_no_healthy_node(make_site, monkeypatch, refusal):
    monkeypatch.setattr(trial, "LONGEST_S", 0.5 if refusal == "sleep 60" else 60)
    site = make_site()
    node = site.nodes["node01"]
    (node / AGFHC).rename(node / f"{AGFHC}.real")
    node.write(AGFHC, f'#!/bin/sh\ncase "$1" in -t) {refusal};; esac\nexec "$0.real" "$@"', 0o755)
    assert site.accept().verdicts() == {"node01": "accepted"}
    assert len(list((node / STATE).glob("jobs/*"))) == 1


def missing_programs(outcome):
    return {entry["subject"]: entry["status"] for entry in outcome.entries("node01", "tools.installed")}


@pytest.mark.parametrize(
    ("profile", "path"),
    [("mi355x", RCCL), ("mi355x-2026-07", "usr/bin/mpirun"), ("mi355x-2026-07", "usr/bin/ib_write_bw")],
)
def test_prerequisites_warns_of_a_program_that_a_later_stage_needs(make_site, profile, path):
    site = make_site()
    assert missing_programs(site.accept(stages="prerequisites", profile=profile)) == {"": "pass"}
    site.nodes["node01"].remove(path)
    outcome = site.accept(stages="prerequisites", profile=profile)
    assert missing_programs(outcome) == {path.rpartition("/")[2]: "warn"}


def test_a_program_that_only_the_fabric_needs_is_missed_while_the_burn_in_runs(make_site):
    site = make_site()
    site.nodes["node01"].remove("usr/bin/ib_write_bw")
    assert missing_programs(site.accept(stages="prerequisites")) == {"": "pass"}
    site.accept(stages="burn_in,fabric", wait=False)
    assert "a later stage needs ib_write_bw, which is not installed: node01" in site.progress[0]
    site.accept(stages="burn_in")
