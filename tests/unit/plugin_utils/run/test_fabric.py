"""The whole stage on simulated nodes. A job is really detached only where a node is scripted to wait."""

import json
import shutil

import pytest
import yaml
from ansible_collections.instinct.acceptance.plugins.module_utils.base.machine import Machine
from ansible_collections.instinct.acceptance.plugins.module_utils.base.processes import end_processes
from ansible_collections.instinct.acceptance.plugins.module_utils.jobs.control import Jobs
from ansible_collections.instinct.acceptance.plugins.plugin_utils.config.settings import SettingsReader
from ansible_collections.instinct.acceptance.plugins.plugin_utils.model.values import BadInput

from extensions.simulator.fleet import write_fleet
from extensions.simulator.standin import break_program, script_load
from tests.support import ROOT, Site, repair

RDMA = ("fabric.rdma_loopback", "fabric.rdma_host", "fabric.rdma_gpu")
SETS = ("fabric.rccl_groups", "fabric.rccl_cluster")


def without(*check_ids):
    return {check_id: {"enabled": False} for check_id in check_ids}


def site_of(folder, count, faults=None):
    return Site(folder, write_fleet(folder / "fleet", count, faults))


def notable(outcome):
    """The fabric stage's results other than pass."""
    return {
        (host, entry["id"]): entry["status"]
        for host, node in outcome.document["nodes"].items()
        for entry in reversed(node["checks"])
        if entry["stage"] == "fabric" and entry["status"] != "pass"
    }


def cluster(outcome):
    return {entry["id"]: entry["status"] for entry in outcome.document["cluster"]["checks"]}


def test_a_healthy_pair_passes_and_is_tested_again_only_when_a_nic_changes(tmp_path):
    site = site_of(tmp_path, 2)
    site.nodes["node02"].set_knobs("fabric", noisy_rails=["bnxt_re1"])
    options = {"stages": "fabric", "overrides": without("fabric.rdma_loopback", "fabric.rdma_gpu")}
    outcome = site.accept(**options)
    assert outcome.passed and notable(outcome) == {("node02", "nic.counters"): "warn"}, outcome.output
    assert cluster(outcome) == dict.fromkeys(["fabric.mesh", "fabric.rdma_host", "fabric.rccl_pairs", *SETS], "pass")
    assert [pair["unit"] for pair in outcome.document["cluster"]["fabric"]["pairs"]] == ["Gb/s", "GB/s"]

    calls = site.nodes["node01"].calls("mpirun")
    assert site.accept(**options).passed and site.nodes["node01"].calls("mpirun") == calls

    site.nodes["node01"].write("sys/class/infiniband/bnxt_re3/node_guid", "d604:e6ff:fe12:3456")
    site.nodes["node02"].write("sys/class/infiniband/bnxt_re0/fw_ver", "234.0")
    outcome = site.accept(stages="health", overrides=options["overrides"])
    assert "bnxt_re3 is another NIC" in outcome.entry("node01", "fabric.rccl_pairs")["observed"]
    assert "the result is void" in outcome.entry("node02", "fabric.rccl_pairs")["observed"]


def test_bad_nodes_are_named_or_kept_out_and_a_repair_needs_the_whole_cluster(tmp_path):
    site = site_of(tmp_path, 4, {"node01": ["nic_port_down"], "node03": ["fabric_slow"]})
    options = {"stages": "fabric", "overrides": without(*RDMA, "fabric.rccl_groups")}
    outcome = site.accept(**options)
    assert list(outcome.verdicts().values()) == ["rejected", "incomplete", "rejected", "incomplete"]
    assert {host for host, _check in notable(outcome)} == {"node01", "node03"}
    assert outcome.entry("node01", "fabric.rccl_pairs")["observed"] == "blocked by nic.ports"
    assert outcome.entry("node03", "fabric.rccl_cluster")["observed"] == "blocked by fabric.rccl_pairs"
    assert not site.nodes["node01"].calls("all_reduce_perf")

    site.nodes["node03"].set_knobs("rccl", fabric_speed=1)
    outcome = site.accept(limit=["node02", "node03"], **options)
    assert outcome.entry("node03", "fabric.rccl_pairs")["earlier"] and outcome.verdicts()["node03"] == "rejected"
    site.host_variables["node03"]["repairs"] = [repair("fabric.rccl_pairs")]
    outcome = site.accept(limit=["node02", "node03"], **options)
    assert outcome.status("node03", "fabric.rccl_pairs") == "pass"
    assert not outcome.passed and cluster(outcome)["fabric.rccl_cluster"] == "not_run"

    waivers = [{"check": "fabric.rccl_cluster", "reason": "It moves out.", "owner": "dc-ops", "expires": "2999-01-01"}]
    site.host_variables["node01"]["waivers"] = waivers
    assert cluster(site.report())["fabric.rccl_cluster"] == "not_run"
    assert cluster(site.report(waivers=waivers))["fabric.rccl_cluster"] == "waived"


def test_corrupted_data_with_no_owner_outlives_a_lucky_run(tmp_path):
    site = site_of(tmp_path, 2)
    options = {"stages": "fabric", "overrides": without(*RDMA, *SETS)}
    site.nodes["node02"].set_knobs("rccl", fabric_outcome="wrong_values")
    outcome = site.accept(**options)
    assert (outcome.document["verdict"], cluster(outcome)) == (
        "rejected",
        {"fabric.mesh": "pass", "fabric.rccl_pairs": "fail"},
    )
    site.nodes["node02"].remove("sim/knobs/rccl.json")
    options["overrides"]["fabric.rccl_pairs"] = {"iterations": 30}  # Nor do other settings erase it.
    assert notable(site.accept(**options)) == {(host, "fabric.rccl_pairs"): "unknown" for host in site.nodes}


def test_a_second_try_of_a_slow_pair_warns_and_counts_only_once_it_is_collected_in_the_same_boot(tmp_path):
    site = site_of(tmp_path, 2, {"node02": ["fabric_slow"]})
    options = {"stages": "fabric", "overrides": without(*RDMA, *SETS)}
    site.accept(**options)
    site.nodes["node02"].set_knobs("rccl", fabric_speed=1)
    assert notable(site.accept(**options)) == {(host, "fabric.rccl_pairs"): "warn" for host in site.nodes}

    script_load(site.nodes["node02"], "all_reduce_perf", wait_for="sim/go")
    outcome = site.accept(wait=False, force=True, **options)
    site.nodes["node02"].write("sim/go", "")
    assert [notable(outcome).get((host, "fabric.launch")) for host in site.nodes] == ["not_run"] * 2
    outcome = site.accept(stages="performance", limit=["node02"], overrides=options["overrides"])
    assert "part of the fabric job" in outcome.entry("node02", "rccl.all_reduce")["observed"]

    site.nodes["node02"].write("proc/sys/kernel/random/boot_id", "another boot")
    outcome = site.accept(**options)
    assert not outcome.passed and outcome.status("node02", "nic.counters") == "unknown"


def test_the_job_goes_on_without_the_controller_and_a_fault_under_traffic_counts(tmp_path):
    site = site_of(tmp_path, 2)
    options = {"stages": "fabric", "overrides": without(*RDMA, *SETS)}
    script_load(site.nodes["node02"], "all_reduce_perf", wait_for="sim/go", plant=["pcie_aer_errors"])
    outcome = site.accept(wait=False, **options)
    assert outcome.passed and outcome.entry("node02", "fabric.rccl_pairs")["in_progress"]
    outcome = site.accept(while_running=lambda: site.nodes["node02"].write("sim/go", ""), **options)
    assert notable(outcome) == {("node02", "fabric.node_errors"): "fail"}
    assert [call[4] for call in site.nodes["node02"].calls("all_reduce_perf")] == ["1M", "8G"]
    assert outcome.verdicts() == {"node01": "incomplete", "node02": "rejected"}
    assert not outcome.passed


def test_a_cvs_file_adds_runs_and_cannot_lower_a_limit(tmp_path):
    document = json.loads((ROOT / "tests/fixtures/cvs/flat.json").read_text())
    document["rccl"].update(pairwise_min_bw="300", pairwise_results_file=str(tmp_path / "pairs.json"))
    document["rccl"]["results"]["gather_perf"]["bus_bw"]["8589934592"] = "450"
    (tmp_path / "rccl.json").write_text(json.dumps(document))
    options = {"stages": "fabric", "overrides": without(*RDMA, *SETS), "rccl_config": str(tmp_path / "rccl.json")}
    outcome = site_of(tmp_path, 2).accept(**options)
    assert cluster(outcome) == {"fabric.mesh": "pass", "fabric.rccl_pairs": "pass", "fabric.rccl_config": "fail"}
    assert outcome.entry("node01", "fabric.rccl_pairs")["expected"] == "at least 350 GB/s"
    assert json.loads((tmp_path / "pairs.json").read_text())["valid"] == ["node01", "node02"]


@pytest.mark.parametrize(
    ("file", "count", "stage", "check_id"),
    [
        ("rccl_config.json", 2, "fabric", "fabric.rccl_config"),
        ("single_node_mi355_rccl.json", 1, "performance", "rccl.all_reduce"),
    ],
)
def test_the_documented_cvs_files_run_unedited(samples, tmp_path, file, count, stage, check_id):
    site = site_of(tmp_path, count)
    for node in site.nodes.values():
        shutil.copytree(node / "opt/rccl-tests", node / "root/cache/INSTALL/rccl-tests")
        node.link("root/cache/INSTALL/ompi-4.1.6/install/bin/mpirun", "usr/bin/mpirun")
        node.write("root/env_source_file.sh", "export NCCL_IB_TC=96")
    config = str(samples / "fabric/cvs-config" / file)
    outcome = site.accept(stages=stage, rccl_config=config, trial=False, overrides=without(*RDMA, *SETS))
    assert outcome.passed, outcome.output
    assert any("(not enforced)" in entry["expected"] for entry in outcome.entries("node01", check_id))
    assert site.nodes["node01"].calls("alltoallv_perf")[0][1:5] == ["-b", "1K", "-e", "16G"]


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"fabric_launcher": "mpiexec"}, "unknown launcher"),
        ({"fabric_address": "a b"}, "not a host name"),
        ({"fabric_env_script": "env.sh"}, "absolute path"),
        ({"fabric_traffic_class": 256}, "from 0 to 255"),
        ({"fabric_adress": "a"}, "Did you mean 'acceptance_fabric_address'"),
        ({"rccl_config": "/absent.json"}, "acceptance_rccl_config: /absent.json: cannot be read"),
        ({"overrides": {"fabric.rccl_cluster": {"collectives": []}}}, "collectives is empty"),
        ({"overrides": {"fabric.rdma_host": {"programs": "ib_write_bw,ib_write_lat"}}}, "cannot meet min_gbit_s"),
    ],
)
def test_mistakes_are_refused_before_any_node_is_touched(variables, message):
    with pytest.raises(BadInput, match=message):
        SettingsReader().read({f"acceptance_{name}": value for name, value in variables.items()})


def test_a_profile_without_fabric_checks_cannot_pass_the_stage(tmp_path):
    shipped = yaml.safe_load((ROOT / "plugins/plugin_utils/config/profiles/mi355x.yml").read_text())
    shipped["extends"].remove("parts/fabric")
    (tmp_path / "site.yml").write_text(json.dumps(shipped))
    with pytest.raises(BadInput, match="has no fabric stage"):
        SettingsReader().read({"acceptance_profile": str(tmp_path / "site.yml"), "acceptance_stages": "fabric"})


def test_a_forced_test_that_cannot_start_does_not_pass_on_the_old_result(tmp_path):
    site = site_of(tmp_path, 2)
    assert site.accept(stages="fabric", overrides=without(*RDMA, *SETS)).passed
    outcome = site.accept(
        limit=["node01"], stages="fabric", overrides=without(*RDMA, *SETS), force=True, fabric_head="node02"
    )
    assert (outcome.passed, outcome.status("node01", "fabric.rccl_pairs")) == (False, "not_run")


def test_wrong_values_at_the_launch_outlive_a_job_that_ends_before_their_test(tmp_path):
    site = site_of(tmp_path, 2)
    head = site.nodes["node01"]
    site.nodes["node02"].set_knobs("rccl", fabric_outcome="wrong_values")
    break_program(head, "ib_write_bw", "hang")

    def cancel_in_perftest():
        if head.calls("ib_write_bw"):
            jobs = Jobs(Machine(str(head.root)))
            jobs.cancel(jobs.ids()[-1])

    site.accept(stages="fabric", overrides=without(*RDMA[:2], *SETS), while_running=cancel_in_perftest)
    site.nodes["node02"].remove("sim/knobs/rccl.json")
    outcome = site.accept(stages="fabric", overrides=without(*RDMA, *SETS))
    assert [outcome.status(host, "fabric.rccl_pairs") for host in site.nodes] == ["unknown"] * 2


def test_a_forced_soak_that_its_trial_calls_off_does_not_pass_on_the_old_result(tmp_path):
    site = site_of(tmp_path, 2)
    soak = {"fabric.rccl_soak": {"enabled": True, "collectives": "gather", "duration_s": 1}}
    options = {"stages": "fabric", "overrides": without(*RDMA, *SETS) | soak}
    assert site.accept(**options).passed
    break_program(site.nodes["node02"], "gather_perf", "crash")
    outcome = site.accept(force=True, **options)
    assert not outcome.passed and outcome.status("node02", "fabric.rccl_soak") in ("unknown", "not_run")


def test_a_forced_job_that_ends_early_leaves_its_other_tests_due_unless_it_was_cancelled(tmp_path):
    site = site_of(tmp_path, 2)
    head, options = site.nodes["node01"], {"stages": "fabric", "overrides": without(*RDMA, *SETS)}
    jobs = Jobs(Machine(str(head.root)))
    assert site.accept(**options).passed
    script_load(head, "all_reduce_perf", wait_for="sim/go")

    def after_a_forced_job(end):
        outcome = site.accept(force=True, while_running=lambda: end(jobs.ids()[-1]), **options)
        return outcome.status("node02", "fabric.rccl_pairs")

    assert after_a_forced_job(jobs.cancel) == "pass"
    assert after_a_forced_job(end_processes) == "not_run"
    script_load(head, "all_reduce_perf")
    # A run that cannot repeat the test changes nothing, and one that can does so unasked.
    assert site.accept(limit=["node02"], **options).status("node02", "fabric.rccl_pairs") == "not_run"
    assert site.accept(**options).passed


def test_a_new_folder_learns_who_was_slow_in_a_job_that_nobody_collected(tmp_path):
    site = site_of(tmp_path, 3, {"node03": ["fabric_slow"]})
    options = {"stages": "fabric", "overrides": without(*RDMA, *SETS)}
    site.accept(wait=False, **options)
    site.nodes["node03"].set_knobs("rccl", fabric_speed=1)
    for folder in ("second", "third"):
        site.results = tmp_path / folder
        outcome = site.accept(**options)
        assert notable(outcome) == {("node03", "fabric.rccl_pairs"): "fail"}, outcome.output


def test_so_it_does_if_the_slow_node_is_outside_its_first_run(tmp_path):
    site = site_of(tmp_path, 3, {"node03": ["fabric_slow"]})
    options = {"stages": "fabric", "overrides": without(*RDMA, *SETS)}
    site.accept(wait=False, **options)
    site.nodes["node03"].set_knobs("rccl", fabric_speed=1)
    site.results = tmp_path / "second"
    site.accept(["node01", "node02"], **options)
    assert site.accept(stages="health").status("node03", "fabric.rccl_pairs") == "fail"
