import json
import os
import signal
import subprocess
import sys
import time

import pytest
from ansible_collections.instinct.acceptance.plugins.module_utils.base.machine import Machine, Unreadable
from ansible_collections.instinct.acceptance.plugins.module_utils.base.processes import processes_of
from ansible_collections.instinct.acceptance.plugins.module_utils.jobs.control import Busy, Jobs
from ansible_collections.instinct.acceptance.plugins.module_utils.jobs.launch import BOOTSTRAP

from extensions.simulator.standin import break_program, install, script_load
from extensions.simulator.subjects.power import reboot
from tests.in_process import real_processes
from tests.node_files import snapshot

AMD_SMI = "opt/rocm/bin/amd-smi"


def step(recipe="pcie_lvl3", **more):
    return {"key": recipe, "kind": "agfhc", "params": {"recipe": recipe}, "timeout_s": 120, **more}


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture
def jobs(node):
    # The watch would start each of these several times for every step, and these tests do not read what it sees.
    for program in (AMD_SMI, "usr/bin/dmesg", "usr/bin/journalctl"):
        node.remove(program)
    jobs = Jobs(Machine(node.root))
    with real_processes():
        yield jobs
    for job_id in jobs.ids():
        jobs.cancel(job_id)


@pytest.fixture
def hung(node, jobs):
    script_load(node, "pcie_lvl3", hang=True)
    job_id = jobs.start([step(), step("xgmi_lvl1")])
    until(lambda: node.calls("agfhc"))
    return job_id


def ended(jobs, job_id):
    jobs.wait(job_id, 120)
    return jobs.status(job_id)


def runner_pid(jobs, job_id):
    return jobs.read(f"{jobs.folder(job_id)}/runner.json")["pid"]


def test_a_plan_runs_in_order_with_its_rests(jobs):
    job = ended(jobs, jobs.start([step(rest_s=1), step("xgmi_lvl1")]))
    first, second = (entry["result"] for entry in job["steps"])
    assert (job["state"], first["outcome"], second["outcome"]) == ("finished", "passed", "passed")
    assert second["started_at"] - first["ended_at"] >= 1
    assert "result" not in jobs.status(job["id"], known=[job["steps"][0]["id"]])["steps"][0]


def test_no_rest_follows_a_tool_that_is_not_installed(node, jobs):
    node.remove("opt/amd/agfhc")
    job = ended(jobs, jobs.start([step(rest_s=3600), step("xgmi_lvl1")]))
    assert job["state"] == "finished" and "not installed" in job["steps"][0]["result"]["problems"][0]


def test_one_job_at_a_time(jobs, hung):
    with pytest.raises(Busy, match=hung):
        jobs.start([step()])


def test_results_hold_the_node_until_they_are_collected(jobs):
    job_id = ended(jobs, jobs.start([step()], owner="us"))["id"]
    with pytest.raises(Busy, match="to collect"):
        jobs.start([step()], owner="us")
    jobs.mark_collected(job_id)
    assert jobs.outstanding() == []


def test_a_deadline_ends_the_step_and_the_plan(node, jobs):
    script_load(node, "pcie_lvl3", hang=True)
    job = ended(jobs, jobs.start([step(timeout_s=1), step("xgmi_lvl1")]))
    assert (job["state"], job["steps"][0]["result"]["outcome"], job["steps"][1]["state"]) == (
        "stopped",
        "unknown",
        "pending",
    )
    until(lambda: not processes_of(job["id"]))


def test_cancel_ends_the_whole_tree_and_nothing_else(node, jobs):
    script = "#!/bin/sh\necho begun\n(env -i setsid sleep 300 & echo $! > stray)\nsleep 300"
    node.write("opt/amd/agfhc/agfhc", script, 0o755)
    job_id = jobs.start([step()])
    folder = node / jobs.folder(job_id, 0)
    until(lambda: (folder / "stray").exists() and (folder / "stray").read_text())
    with subprocess.Popen(["sleep", "300"]) as bystander:
        assert jobs.cancel(job_id)
        assert bystander.poll() is None
        bystander.kill()
    stray = f"/proc/{(folder / 'stray').read_text().strip()}/stat"
    assert not os.path.exists(stray) or ") Z" in Machine().read_text(stray)
    assert (jobs.status(job_id)["state"], (folder / "output-1.log").read_text()) == ("cancelled", "begun\n")


def test_a_killed_runner_is_lost_even_if_its_pid_lives_on(node, jobs, hung):
    os.kill(runner_pid(jobs, hung), signal.SIGKILL)
    node.write(f"{jobs.folder(hung)}/runner.json", json.dumps({"pid": os.getpid()}))
    job = ended(jobs, hung)
    result = job["steps"][0]["result"]
    assert (job["state"], result["outcome"], result["rebooted"]) == ("lost", "unknown", False)
    assert not processes_of(hung)
    assert not jobs.cancel(hung)


def test_a_failure_before_the_runner_was_killed_still_counts(node, jobs):
    row = "FAIL: hbm_ds-1-1 [00:00:25/00:01:20] TEST_HBM_STRESS_FAIL"
    node.write("opt/amd/agfhc/agfhc", f"#!/bin/sh\necho '{row}'\nkill -9 $PPID", 0o755)
    result = ended(jobs, jobs.start([step()]))["steps"][0]["result"]
    assert (result["outcome"], result["problems"]) == ("failed", ["hbm_ds-1-1 failed (TEST_HBM_STRESS_FAIL)"])


def test_a_reboot_is_told_from_a_killed_runner(node, jobs, hung):
    os.kill(runner_pid(jobs, hung), signal.SIGTERM)
    reboot(node)
    assert ended(jobs, hung)["steps"][0]["result"]["rebooted"]


def test_a_damaged_result_is_unknown(node, jobs):
    job_id = ended(jobs, jobs.start([step()]))["id"]
    node.write(f"{jobs.folder(job_id, 0)}/result.json", '{"outcome": "pas')
    assert jobs.status(job_id)["steps"][0]["result"]["outcome"] == "unknown"


@pytest.mark.parametrize("bad", [step(kind="shell"), step(timeout_s=None)])
def test_a_bad_plan_is_refused(jobs, bad):
    with pytest.raises(Unreadable, match=r"unknown kind|no timeout_s"):
        jobs.start([bad])


@pytest.mark.parametrize("works", [True, False])
def test_systemd_gets_a_unit_and_a_refusal_falls_back(node, jobs, works):
    node.write("run/systemd/system/.keep", "")
    start = 'while [ "${1#--}" != "$1" ]; do shift; done\nsetsid "$@" >/dev/null 2>&1 &' if works else "exit 1"
    node.write("usr/bin/systemd-run", f'#!/bin/sh\necho "$@" > "{node / "unit"}"\n{start}', 0o755)
    job = ended(jobs, jobs.start([step()]))
    assert f"--unit=instinct-acceptance-{job['id']}" in node.read("unit")
    assert (job["state"], len(node.calls("agfhc"))) == ("finished", 1)


def test_the_counters_are_read_within_the_steps_own_limit(node, jobs):
    install(node, "amd_smi", AMD_SMI)
    break_program(node, "amd-smi", "hang")
    result = ended(jobs, jobs.start([step(tool_timeout_s=0.2)]))["steps"][0]["result"]
    assert "within 0.2 s" in result["watch"]["before"]["unreadable"]["amd-smi list"]


def test_a_systemd_without_oom_policy_still_gets_a_unit(node, jobs):
    node.write("run/systemd/system/.keep", "")
    start = 'while [ "${1#--}" != "$1" ]; do shift; done\nsetsid "$@" >/dev/null 2>&1 &'
    script = f'#!/bin/sh\ncase "$*" in *OOMPolicy*) exit 1;; esac\necho "$@" > "{node / "unit"}"\n{start}'
    node.write("usr/bin/systemd-run", script, 0o755)
    assert ended(jobs, jobs.start([step()]))["state"] == "finished"
    assert "RefuseManualStop=yes" in node.read("unit")


def test_a_restarted_runner_leaves_the_results_as_they_are(node, jobs):
    script_load(node, "pcie_lvl3", hang=True)
    job_id = jobs.start([step("xgmi_lvl1"), step()])
    until(lambda: len(node.calls("agfhc")) == 2)
    os.kill(runner_pid(jobs, job_id), signal.SIGKILL)
    until(lambda: not jobs.is_running(job_id))
    first_step = snapshot(node, [jobs.folder(job_id, 0)[1:]])
    subprocess.run(
        [sys.executable, "-ISc", BOOTSTRAP, node / jobs.folder(job_id), job_id, node.root, jobs.root], check=True
    )
    job = jobs.status(job_id)
    assert (job["state"], job["steps"][0]["result"]["outcome"], len(node.calls("agfhc"))) == ("lost", "passed", 2)
    assert snapshot(node, [jobs.folder(job_id, 0)[1:]]) == first_step != {}
