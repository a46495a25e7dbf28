"""From the head node's job to each node's findings, with the stand-in mpirun and no controller in between."""

import itertools
import json

import pytest
from ansible_collections.instinct.acceptance.plugins.module_utils.base.machine import Machine
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.context import StepContext
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.fabric import rccl_tests
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.fabric.rccl_tests import is_explained, sets_of
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.fabric.step import run_fabric
from ansible_collections.instinct.acceptance.plugins.plugin_utils.checks.fabric.check import TESTS, judge
from ansible_collections.instinct.acceptance.plugins.plugin_utils.checks.fabric.findings import worst_of
from ansible_collections.instinct.acceptance.plugins.plugin_utils.config.settings import SettingsReader
from ansible_collections.instinct.acceptance.plugins.plugin_utils.verdict.fabric_plan import shares_of, steps_for
from ansible_collections.instinct.acceptance.plugins.plugin_utils.verdict.results import safely
from hypothesis import given
from hypothesis import strategies as st

from extensions.simulator.catalogue import plant
from extensions.simulator.fleet import write_fleet
from extensions.simulator.standin import break_program
from tests.in_process import real_processes

JOBS = itertools.count()
RAILS = [{"device": f"bnxt_re{number}", "port": 1, "gid_index": 3, "hip_index": number} for number in (6, 7)]


@pytest.fixture(scope="module")
def all_nodes(tmp_path_factory):
    return write_fleet(tmp_path_factory.mktemp("fabric"), 9)


@pytest.fixture
def nodes(all_nodes):
    for node in all_nodes.values():
        node.remove("sim/knobs/fabric.json")
        for path in ("sim/knobs/rccl.json", "sim/knobs/loads.json", "sim/knobs/programs.json", "etc/rccl.conf"):
            node.remove(path)
        node.write("sim/calls.log", b"")
    return all_nodes


class Job:
    def __init__(self, nodes, count, checks, variables=None, **node_changes):
        in_profile = (check_id for check_id in TESTS if check_id.startswith("fabric."))  # It asks for no training.
        overrides = {check_id: {"enabled": check_id in checks, **checks.get(check_id, {})} for check_id in in_profile}
        self.settings = SettingsReader().read({"acceptance_overrides": overrides, **(variables or {})})
        entry = {"group": "", "rails": RAILS, "env": {}, "results": {}}
        members = {
            name: (self.settings, {**entry, "address": name, "hostname": name, **node_changes.get(name, {})})
            for name in list(nodes)[:count]
        }
        machine, job = Machine(nodes["node01"].root), next(JOBS)
        self.measured, self.shares, self.problems = {}, {}, {}
        for step in steps_for(self.settings, members):
            folder = f"/var/jobs/{job}/{step['check']}"
            machine.make_folder(folder)
            result = run_fabric(StepContext(machine, folder, 600, files=step["files"]), step["params"])
            self.measured[step["check"]] = result["trials"]
            self.shares[step["check"]] = json.loads(json.dumps(shares_of({**step, "id": folder}, result["trials"])))
            self.problems[step["check"]] = result["problems"]
            if step["stop_on_failure"] and result["outcome"] == "failed":
                break

    def worst(self, check_id, settings=None):
        rule = (settings or self.settings).profile.rules[check_id]
        return {host: worst_of(safely(lambda own=own: judge(own, rule))) for host, own in self.shares[check_id].items()}

    def statuses(self, check_id, settings=None):
        return [found.status for _host, found in sorted(self.worst(check_id, settings).items())]


def test_two_slow_nodes_of_nine_are_named_in_three_rounds_and_left_out_after(nodes):
    for name in ("node04", "node09"):
        plant(nodes[name], "fabric_slow")
    job = Job(nodes, 9, {"fabric.rccl_pairs": {}, "fabric.rccl_cluster": {}})
    found = job.worst("fabric.rccl_pairs")
    assert {host: found[host].status for host in nodes if found[host].status != "pass"} == {
        "node04": "fail",
        "node09": "fail",
    }
    assert max(it["round"] for it in job.measured["fabric.rccl_pairs"]) == 3
    assert job.statuses("fabric.rccl_cluster") == ["pass"] * 7
    assert job.measured["fabric.rccl_cluster"][0]["rank_count"] == 7 * 8


def test_a_slow_rail_is_named_by_its_nic_and_a_dead_one_too(nodes):
    plant(nodes["node02"], "rail_slow")
    nodes["node05"].set_knobs("fabric", dead_rails=["bnxt_re6"])
    found = Job(nodes, 5, {"fabric.rdma_gpu": {}}).worst("fabric.rdma_gpu")
    named = {host: (it.status, it.subject) for host, it in found.items() if it.status != "pass"}
    assert len(found) == 5 and named == {"node02": ("fail", "bnxt_re7"), "node05": ("fail", "bnxt_re6")}
    assert [call for call in nodes["node03"].calls("ib_write_bw") if "--use_rocm=7" in call and "bnxt_re7" in call]


def test_real_ranks_run_side_by_side(nodes):
    with real_processes():
        job = Job(nodes, 4, {"fabric.rccl_pairs": {}})
    assert job.statuses("fabric.rccl_pairs") == ["pass"] * 4


def test_with_two_nodes_it_cannot_tell(nodes):
    plant(nodes["node02"], "fabric_slow")
    found = Job(nodes, 2, {"fabric.rccl_pairs": {}}).worst("fabric.rccl_pairs")
    assert [(it.status, it.observed[:11]) for it in found.values()] == [("unknown", "cannot tell")] * 2


def test_nodes_that_cannot_be_launched_on_get_no_traffic(nodes):
    plant(nodes["node03"], "refuses_head_node")
    plant(nodes["node08"], "memlock_limited")
    chosen = {name: nodes[name] for name in ("node01", "node02", "node03", "node04", "node08")}
    job = Job(chosen, 5, {"fabric.launch": {}, "fabric.rccl_pairs": {}}, node04={"address": "node02"})
    assert job.statuses("fabric.launch") == ["pass", "pass", "unknown", "unknown", "fail"]
    assert "ssh from the head node" in job.worst("fabric.launch")["node03"].remedy
    assert "leads to node02, not to node04" in job.worst("fabric.launch")["node04"].observed
    assert [it["members"] for it in job.measured["fabric.rccl_pairs"]] == [["node01", "node02"]]
    nodes["node08"].write("proc/self/limits", nodes["node01"].read("proc/self/limits"))


def test_a_failed_run_of_all_nodes_is_traced_to_one_and_repeated_without_it(nodes):
    nodes["node03"].set_knobs("rccl", fabric_outcome="wrong_values")
    job = Job(nodes, 4, {"fabric.rccl_cluster": {"collectives": ["alltoall", "gather"]}})
    assert job.statuses("fabric.rccl_cluster") == ["pass", "pass", "fail", "pass"]
    assert job.worst("fabric.rccl_cluster")["node03"].lasts == "parts"


def test_a_slow_node_does_not_explain_wrong_values():
    run, pair = {"members": ["a", "b", "c"], "good": False}, {"members": ["a", "b"], "round": 1}
    assert is_explained(run, ["a"], [pair])
    assert not is_explained({**run, "wrong_values": 4}, ["a"], [pair])
    assert is_explained({**run, "wrong_values": 4}, ["a"], [{**pair, "wrong_values": 1}])


def test_a_slow_node_does_not_account_for_wrong_values_seen_only_at_scale(nodes, monkeypatch):
    run_rccl = rccl_tests.run_rccl

    def corrupting(context, params):
        result = run_rccl(context, params)
        wrong = {"outcome": "failed", "problems": ["7 wrong values"], "whole": False, "wrong_values": 7}
        return (
            {**result, **wrong, "diagnosis": {"name": "wrong_values", "remedy": ""}}
            if len(params["hosts"]) == 4
            else result
        )

    monkeypatch.setattr(rccl_tests, "run_rccl", corrupting)
    plant(nodes["node03"], "fabric_slow")
    job = Job(nodes, 4, {"fabric.rccl_cluster": {"min_busbw_gbps": 350}})
    assert job.statuses("fabric.rccl_cluster") == ["unknown", "unknown", "fail", "unknown"]
    assert job.worst("fabric.rccl_cluster")["node01"].lasts == "parts"


WRONG = {"wrong_values": 7, "diagnosis": {"name": "wrong_values", "remedy": ""}}
HANG_ON_NO_HOST = {"diagnosis": {"name": "gpu_hang", "remedy": "", "node_at_fault": None}}


def fail_when(monkeypatch, fault, applies):
    run_rccl = rccl_tests.run_rccl

    def run(context, params):
        failed = {"outcome": "failed", "problems": ["the fault"], "whole": False, **fault}
        return run_rccl(context, params) | (failed if applies(params) else {})

    monkeypatch.setattr(rccl_tests, "run_rccl", run)


@pytest.mark.parametrize("fault", [WRONG, HANG_ON_NO_HOST])
def test_a_partner_that_is_only_slow_does_not_account_for_a_serious_fault(nodes, monkeypatch, fault):
    fail_when(monkeypatch, fault, lambda params: params["hosts"] == ["node01", "node02"])
    plant(nodes["node02"], "fabric_slow")
    job = Job(nodes, 4, {"fabric.rccl_pairs": {}})
    assert job.statuses("fabric.rccl_pairs") == ["unknown", "fail", "pass", "pass"]


@pytest.mark.parametrize("fault", [WRONG, HANG_ON_NO_HOST])
def test_a_node_that_shows_a_serious_fault_with_every_partner_accounts_for_it(nodes, monkeypatch, fault):
    fail_when(monkeypatch, fault, lambda params: "node02" in params["hosts"])
    job = Job(nodes, 4, {"fabric.rccl_cluster": {}})
    assert job.statuses("fabric.rccl_cluster") == ["pass", "fail", "pass", "pass"]


def test_a_slow_node_does_not_account_for_a_gpu_hang_that_names_no_host(nodes, monkeypatch):
    fail_when(monkeypatch, HANG_ON_NO_HOST, lambda params: len(params["hosts"]) == 4)
    plant(nodes["node03"], "fabric_slow")
    job = Job(nodes, 4, {"fabric.rccl_cluster": {"min_busbw_gbps": 350}})
    assert job.statuses("fabric.rccl_cluster") == ["unknown", "unknown", "fail", "unknown"]


@pytest.mark.parametrize("check_id", ["fabric.rccl_pairs", "fabric.rccl_cluster"])
def test_a_dead_rail_does_not_account_for_a_gpu_hang_in_a_trial(nodes, monkeypatch, check_id):
    fail_when(
        monkeypatch, HANG_ON_NO_HOST, lambda params: params.get("max_bytes") == 1 << 20 and "node01" in params["hosts"]
    )
    nodes["node02"].set_knobs("fabric", dead_rails=["bnxt_re6"])
    job = Job(nodes, 4, {"fabric.launch": {}, "fabric.rdma_host": {}, check_id: {}})
    assert job.worst(check_id)["node01"].status == "unknown"


def test_a_run_that_is_slow_only_at_scale_passes_no_node(nodes):
    job = Job(
        nodes,
        3,
        {"fabric.rccl_cluster": {"thresholds": {"3-": {"all_reduce": {"8G": 500}}, 2: {"all_reduce": {"8G": 1}}}}},
    )
    assert job.statuses("fabric.rccl_cluster") == ["unknown"] * 3


def test_a_program_built_without_mpi_passes_no_node(nodes):
    nodes["node01"].set_knobs("rccl", without_mpi=True)
    nodes["node02"].set_knobs("rccl", without_mpi=True)
    for found in Job(nodes, 2, {"fabric.rccl_pairs": {}}).worst("fabric.rccl_pairs").values():
        assert found.status == "unknown" and "built without MPI" in found.observed


def test_stored_trials_are_judged_by_the_limits_and_settings_of_today(nodes):
    job = Job(nodes, 2, {"fabric.rccl_pairs": {}, "fabric.rdma_loopback": {}})

    def under(check_id, **limits):
        return job.statuses(check_id, SettingsReader().read({"acceptance_overrides": {check_id: limits}}))

    assert under("fabric.rccl_pairs") == under("fabric.rdma_loopback") == ["pass"] * 2
    assert under("fabric.rccl_pairs", min_busbw_gbps=390) == ["unknown"] * 2
    assert under("fabric.rccl_pairs", iterations=99) == ["not_run"] * 2
    assert under("fabric.rdma_loopback", min_gbit_s=410) == ["fail"] * 2


def test_the_soaks_fill_their_time(nodes):
    job = Job(
        nodes, 2, {"fabric.rdma_soak": {}, "fabric.rccl_soak": {"collectives": "gather,alltoall", "duration_s": 3000}}
    )
    assert job.statuses("fabric.rdma_soak") == job.statuses("fabric.rccl_soak") == ["pass"] * 2
    assert 3000 <= sum(it["traffic_s"] for it in job.measured["fabric.rccl_soak"]) < 3200
    assert [call[-1] for call in nodes["node02"].calls("ib_read_lat")] == ["2", "180", "180"]


def test_a_soak_does_not_begin_if_one_of_its_programs_gives_no_answer(nodes):
    break_program(nodes["node01"], "ib_read_lat", "crash")
    job = Job(nodes, 2, {"fabric.rdma_soak": {}, "fabric.rccl_soak": {}})
    assert list(job.measured) == ["fabric.trial"]
    assert "client on node01: perftest exited 139" in job.problems["fabric.trial"][0]


def test_a_node_on_which_mpi_does_not_start_is_found_at_the_launch(nodes):
    break_program(nodes["node02"], "all_reduce_perf", "crash")
    job = Job(nodes, 3, {"fabric.launch": {}, "fabric.rccl_pairs": {}})
    assert job.statuses("fabric.launch") == ["pass", "unknown", "pass"]
    assert "MPI did not start with node01 or with node03" in job.worst("fabric.launch")["node02"].observed
    assert [it["members"] for it in job.measured["fabric.rccl_pairs"]] == [["node01", "node03"]]


def brief(first, second):
    return {f"fabric.{first}": {}, f"fabric.{second}": {"collectives": "gather", "duration_s": 0.01 * (first is None)}}


def only_in_trials(monkeypatch, node, outcome):
    run_rccl = rccl_tests.run_rccl

    def run(context, params):
        node.set_knobs("rccl", fabric_outcome=params.get("max_bytes") == 1 << 20 and outcome(params))
        return run_rccl(context, params)

    monkeypatch.setattr(rccl_tests, "run_rccl", run)


@pytest.mark.parametrize(
    ("first", "second"), [("launch", "rccl_pairs"), ("launch", "rccl_cluster"), (None, "rccl_soak")]
)
def test_wrong_values_that_show_only_in_a_trial_are_not_lost(nodes, monkeypatch, first, second):
    only_in_trials(monkeypatch, nodes["node02"], lambda _params: "wrong_values")
    job = Job(nodes, 2, brief(first, second))
    assert [(it.status, it.lasts) for it in job.worst(f"fabric.{second}").values()] == [("unknown", "parts")] * 2


@pytest.mark.parametrize(
    ("first", "second"), [("launch", "rccl_pairs"), ("launch", "rccl_cluster"), (None, "rccl_soak")]
)
def test_a_gpu_that_hangs_only_in_a_trial_still_fails_its_node(nodes, monkeypatch, first, second):
    only_in_trials(monkeypatch, nodes["node02"], lambda _params: "gpu_hang")
    job = Job(nodes, 3, brief(first, second))
    assert job.worst(f"fabric.{second}")["node02"].status == "fail"


def test_wrong_values_in_a_trial_are_not_hidden_by_the_next_trial_of_that_pair(nodes, monkeypatch):
    outcomes = {"gather": "wrong_values", "scatter": "init_error"}
    only_in_trials(monkeypatch, nodes["node02"], lambda params: outcomes[params["collective"]])
    job = Job(nodes, 2, {"fabric.rccl_soak": {"collectives": list(outcomes), "duration_s": 0.01}})
    worst = job.worst("fabric.rccl_soak")
    assert [(it.status, it.lasts) for it in worst.values()] == [("unknown", "parts")] * 2


def test_a_partner_with_a_dead_rail_does_not_account_for_wrong_values(nodes, monkeypatch):
    only_in_trials(monkeypatch, nodes["node01"], lambda _params: "wrong_values")
    nodes["node02"].set_knobs("fabric", dead_rails=["bnxt_re6"])
    job = Job(nodes, 4, {"fabric.launch": {}, "fabric.rdma_host": {}, "fabric.rccl_pairs": {}})
    found = job.worst("fabric.rccl_pairs")["node01"]
    assert (found.status, found.lasts) == ("unknown", "parts")


def test_tests_that_give_no_answer_are_not_repeated_on_every_rail_and_at_every_scale(nodes):
    nodes["node01"].set_knobs("fabric", perftest_offers=[])
    rails = {name: {"rails": RAILS * 4} for name in ("node01", "node02")}
    checks = {"fabric.rdma_gpu": {}, "fabric.rccl_pairs": {"extra_args": ["-Q"]}, "fabric.rccl_cluster": {}}
    job = Job(nodes, 2, checks, **rails)
    assert len(job.measured["fabric.rdma_gpu"][0]["rails"]) == 2 and job.statuses("fabric.rdma_gpu") == ["unknown"] * 2
    assert "client on node01: Unsupported memory type" in job.worst("fabric.rdma_gpu")["node01"].observed
    assert (
        not job.measured["fabric.rccl_cluster"]
        and "no run of fabric.rccl_pairs" in job.problems["fabric.rccl_cluster"][0]
    )


@pytest.mark.parametrize(
    ("knobs", "flagged"),
    [
        ({}, [True, True]),
        ({"perftest_offers": ["--use_rocm"]}, [False] * 2),
        ({"without_dmabuf": True}, [True, False, False]),
    ],
)
def test_dma_buf_is_used_where_the_build_and_the_kernel_have_it(nodes, knobs, flagged):
    nodes["node02"].set_knobs("fabric", **knobs)
    assert Job(nodes, 2, {"fabric.rdma_gpu": {}}).statuses("fabric.rdma_gpu") == ["pass"] * 2
    assert ["--use_rocm_dmabuf" in call for call in nodes["node02"].calls("ib_write_bw") if "-d" in call] == flagged


@pytest.mark.parametrize(
    ("variables", "file", "traffic_class"),
    [({}, "", "96"), ({}, "NCCL_IB_TC=106", "106"), ({"acceptance_fabric_traffic_class": 0}, "NCCL_IB_TC=106", "0")],
)
def test_perftest_and_rccl_share_one_class_and_a_plugin_needs_every_node(nodes, variables, file, traffic_class):
    nodes["node01"].write("etc/rccl.conf", file)
    own = {"node01": {"fallback_env": {"NCCL_IB_TC": "96", "NCCL_NET_PLUGIN": "/anp.so"}}}
    job = Job(nodes, 2, {"fabric.rdma_host": {}, "fabric.rccl_pairs": {}}, variables, **own)
    seen = job.measured["fabric.rccl_pairs"][0]["host_environments"]["node01"]
    assert seen["NCCL_IB_TC"] == traffic_class and "NCCL_NET_PLUGIN" not in seen
    assert f"--tclass={traffic_class}" in nodes["node01"].calls("ib_write_bw")[0]


@given(st.lists(st.sampled_from("abcd"), min_size=2, max_size=40), st.none() | st.integers(2, 5))
def test_sets_leave_no_node_out_and_none_alone(groups, size):
    names = [str(number) for number in range(len(groups))]
    rounds = sets_of(names, dict(zip(names, groups)), size)
    for sets in rounds:
        assert sum(map(len, sets)) == len(set().union(*sets))
        assert all(len(members) == size if size else len(members) > 1 for members in sets)
    assert {name for sets in rounds for members in sets for name in members} == set(
        names if len(names) >= (size or 2) else ()
    )


@pytest.mark.parametrize(("check_id", "count"), [("fabric.rccl_pairs", 2), ("fabric.rccl_cluster", 3)])
def test_a_node_whose_gpu_hangs_fails_with_too_few_nodes_for_witnesses(nodes, check_id, count):
    nodes["node02"].set_knobs("rccl", fabric_outcome="gpu_hang")
    worst = Job(nodes, count, {check_id: {"collectives": ["all_reduce"]}}).worst(check_id)
    assert [host for host, found in worst.items() if found.status == "fail"] == ["node02"]
    assert "on node02: HW Exception" in worst["node02"].observed
