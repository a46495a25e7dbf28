"""Training as steps of the node's plan and of the fabric's job, on simulated nodes."""

import json

import pytest
from ansible_collections.instinct.acceptance.plugins.plugin_utils.config.settings import SettingsReader
from ansible_collections.instinct.acceptance.plugins.plugin_utils.config.training import training_warnings
from ansible_collections.instinct.acceptance.plugins.plugin_utils.model.values import BadInput

from extensions.simulator.catalogue import all_faults, plant
from extensions.simulator.subjects.training import ALONE, CONTAINERS, IMAGE, PYTHON, TOGETHER
from tests.support import repair

FAULTS = {
    name: fault for name, fault in all_faults().items() if fault.check in (ALONE, TOGETHER) and fault.status != "warn"
}
OTHER_TRAFFIC = ("rdma_loopback", "rdma_host", "rdma_gpu", "rccl_pairs", "rccl_groups", "rccl_cluster")


@pytest.fixture
def make(make_site, tmp_path):
    """Nodes that have only to train. `accept` then names no image unless it is told to."""

    def made(count=1, faults=None, together=False, **limits):
        checks = {f"fabric.{name}": {"enabled": False} for name in OTHER_TRAFFIC}
        checks["rccl.all_reduce"] = {"enabled": False}
        checks[TOGETHER if together else ALONE] = {"requirement": "It trains", **limits}
        stages = ["prerequisites", "health", "fabric" if together else "performance"]
        if together:
            checks[TOGETHER]["stage"] = "fabric"
        (tmp_path / "site.yml").write_text(json.dumps({"extends": "mi355x", "stages": stages, "checks": checks}))
        site = make_site(count, faults)
        for variables in site.host_variables.values():
            variables.update(profile=str(tmp_path / "site.yml"), trial=False)
        return site

    return made


def attestation(folder, check):
    (folder / "jax.log").write_text("it trained")
    return [{"check": check, "file": str(folder / "jax.log"), "owner": "ml-ops", "statement": "ran"}]


def statuses(run, check):
    return [run.status(host, check) for host in run.verdicts()]


def runs_on(node):
    return [json.loads(call[-1])["maxtext"] for call in node.calls("docker") if call[1] == "run"]


def test_a_node_trains_for_the_duration_with_steps_from_a_short_run_and_only_once(make):
    site = make()
    run, node = site.accept(training_image=IMAGE, training_duration="2h", trial=True), site.nodes["node01"]
    assert run.verdicts() == {"node01": "accepted"}
    assert "llama3.1-70b (70.554 billion parameters) trained for 2.1" in run.entry("node01", ALONE)["observed"]
    short, full = runs_on(node)
    assert short["steps"] == 12 and 7200 < (full["steps"] - 3) * 23.36 < 7700
    assert {"training_tflops", "training_tokens_per_s"} <= {
        it["name"] for it in run.document["nodes"]["node01"]["metrics"]
    }
    assert not node.listdir(CONTAINERS)
    assert site.accept(training_image=IMAGE, training_duration=7200, training_runtime="Docker").passed
    assert site.accept().verdicts() == {"node01": "accepted"} and len(runs_on(node)) == 2


def test_a_run_that_turns_out_faster_than_its_short_one_is_made_again(make):
    site = make()
    site.nodes["node01"].set_knobs("training", full_run_speed=1.3)
    assert site.accept(training_python=f"/{PYTHON}").status("node01", ALONE) == "pass"
    assert len(site.nodes["node01"].calls("python")) == 3


def test_with_no_image_nothing_starts_and_an_attestation_passes(make, tmp_path):
    site = make()
    assert "acceptance_training_image" in site.accept().entry("node01", ALONE)["remedy"]
    assert site.accept(attestations=attestation(tmp_path, ALONE)).verdicts() == {"node01": "accepted"}
    assert site.nodes["node01"].calls("docker") == []


@pytest.mark.parametrize("name", [name for name, fault in FAULTS.items() if fault.check == ALONE])
def test_a_fault_of_the_nodes_own_run(make, name):
    site = make(1, {"node01": [name]}, **({"stall_s": 1} if name == "training_hangs" else {}))
    found = site.accept(training_image=IMAGE).entry("node01", ALONE)
    assert (found["status"], bool(found["remedy"])) == (FAULTS[name].status, True), found
    assert not site.nodes["node01"].listdir(CONTAINERS)


@pytest.mark.parametrize("fault", ["training_nan_loss", "training_cut_short"])
def test_no_attestation_covers_a_run_that_went_wrong_even_with_the_image_withdrawn(make, tmp_path, fault):
    site = make(1, {"node01": [fault]})
    status, given = site.accept(training_image=IMAGE).status("node01", ALONE), attestation(tmp_path, ALONE)
    assert site.accept(attestations=given, training_image="", force=True).status("node01", ALONE) == status != "pass"
    assert site.report(attestations=given).status("node01", ALONE) == status
    assert len(runs_on(site.nodes["node01"])) == 2
    site.results = tmp_path / "another folder"
    assert site.accept(attestations=given).status("node01", ALONE) == status


def test_an_attestation_stands_where_training_could_not_start(make, tmp_path):
    site = make(1, {"node01": ["training_image_missing"]})
    assert "No such image" in site.accept(training_image=IMAGE).entry("node01", ALONE)["observed"]
    assert site.accept(attestations=attestation(tmp_path, ALONE)).verdicts() == {"node01": "accepted"}


def test_neither_a_new_tag_nor_a_smaller_test_closes_a_nan_but_another_image_does(make):
    site = make(1, {"node01": ["training_nan_loss"]})
    site.accept(training_image=IMAGE)
    site.nodes["node01"].write_json(
        "sim/knobs/training.json", {"images": {IMAGE: "5e" * 32, "retagged": "5e" * 32, "newer": "7f" * 32}}
    )
    smaller = {ALONE: {"options": {"per_device_batch_size": 1}}}
    assert site.accept(training_image="retagged").status("node01", ALONE) == "fail"
    assert site.accept(training_image=IMAGE, overrides=smaller).status("node01", ALONE) == "fail"
    assert site.accept(training_image="newer", overrides={}).verdicts() == {"node01": "accepted"}
    assert site.accept().verdicts() == {"node01": "accepted"}


def test_a_smaller_model_or_fewer_gpus_pass_only_by_an_override_that_is_listed(make):
    site = make()
    site.nodes["node01"].set_knobs("training", gpus=4)
    limits = {"options": {"override_model_config": True, "base_num_decoder_layers": 8}}
    for more, words in (
        ({}, "4 of gpu"),
        ({"devices": 4}, "7.055 billion"),
        ({"min_parameters_billion": 7}, "trained for"),
    ):
        run = site.accept(training_image=IMAGE, overrides={ALONE: limits | more})
        limits |= more
        assert words in run.entry("node01", ALONE)["observed"] and run.passed == (words == "trained for")
    assert {"devices", "min_parameters_billion"} <= {it["limit"] for it in run.document["overrides"]}


def test_the_cluster_trains_over_rdma_with_each_nodes_nics_and_the_hosts_provider(make):
    site = make(4, together=True, min_duration_s="2h")
    site.nodes["node02"].write("usr/local/lib/libbnxt_re-rdmav34.so", "")
    run = site.accept(training_image=IMAGE)
    assert run.document["verdict"] == "accepted"
    assert "llama3.1-405b" in (said := run.entry("node03", TOGETHER)["observed"]) and "32 GPU devices over IB" in said
    command = next(call for call in site.nodes["node02"].calls("docker") if call[1] == "run")
    assert "--env=NCCL_IB_HCA" in command and json.loads(command[-1])["rank"] == 1
    assert any(word.endswith(":/usr/lib/x86_64-linux-gnu/libibverbs/libbnxt_re-rdmav34.so:ro") for word in command)
    assert site.accept().document["verdict"] == "accepted" and len(runs_on(site.nodes["node02"])) == 2


@pytest.mark.parametrize(
    "name", [name for name, fault in FAULTS.items() if fault.check == TOGETHER and "tcp" not in name]
)
def test_the_node_that_spoils_the_clusters_run_is_named_and_the_others_go_on(make, name, tmp_path):
    site = make(
        3, {"node02": [name]}, together=True, min_nodes=2, min_duration_s="1h", stall_s=1 if "stall" in name else 900
    )
    run = site.accept(training_image=IMAGE)
    assert run.verdicts() == {"node01": "accepted", "node02": "rejected", "node03": "accepted"}
    assert not any(node.listdir(CONTAINERS) for node in site.nodes.values())
    assert statuses(site.accept(attestations=attestation(tmp_path, TOGETHER)), TOGETHER) == ["pass", "fail", "pass"]


def test_peers_that_have_passed_do_not_train_again_until_the_named_node_is_mended(make):
    site = make(3, {"node03": ["training_over_tcp"]}, together=True, min_nodes=2, min_duration_s="1h")
    for _twice in range(2):
        assert statuses(site.accept(training_image=IMAGE), TOGETHER) == ["pass", "pass", "fail"]
    assert sum(run["steps"] > 12 for run in runs_on(site.nodes["node01"])) == 1
    site.nodes["node03"].remove("sim/knobs/training.json")
    run = site.accept(training_image=IMAGE)
    assert run.document["verdict"] == "accepted" and "24 GPU devices" in run.entry("node01", TOGETHER)["observed"]


def test_peers_that_are_too_few_without_the_straggler_are_incomplete(make):
    run = make(2, {"node01": ["training_straggler"]}, together=True, min_nodes=2).accept(training_image=IMAGE)
    assert run.verdicts() == {"node01": "rejected", "node02": "incomplete"}


def test_a_whole_cluster_on_tcp_fails_until_it_trains_over_rdma(make):
    site = make(2, together=True, min_nodes=2, min_duration_s="1h")
    run = site.accept(training_image=IMAGE, fabric_env={"NCCL_IB_DISABLE": 1})
    assert statuses(run, TOGETHER) == ["fail"] * 2 and "verbs provider" in run.entry("node01", TOGETHER)["remedy"]
    assert [len(runs_on(node)) for node in site.nodes.values()] == [1, 1]
    assert site.accept(training_image=IMAGE).document["verdict"] == "accepted"


def test_no_word_from_rccl_is_no_pass(make):
    site = make(2, together=True, min_nodes=2)
    site.nodes["node02"].set_knobs("training", silent_rccl=True)
    assert statuses(site.accept(training_image=IMAGE), TOGETHER) == ["not_run", "unknown"]


def test_a_nan_in_the_cluster_names_nobody_and_outlasts_a_lucky_run(make, tmp_path):
    site = make(2, together=True, min_nodes=2, min_duration_s="1h")
    plant(site.nodes["node02"], "training_nan_loss")
    run = site.accept(training_image=IMAGE)
    assert (run.document["verdict"], statuses(run, TOGETHER)) == ("rejected", ["unknown"] * 2)
    assert "cannot tell which of node01, node02" in run.entry("node01", TOGETHER)["observed"]
    assert statuses(site.accept(attestations=attestation(tmp_path, TOGETHER)), TOGETHER) == ["unknown"] * 2
    site.nodes["node02"].remove("sim/knobs/training.json")
    assert statuses(site.accept(training_image=IMAGE, training_cluster_duration="2h"), TOGETHER) == ["unknown"] * 2
    assert site.accept(training_image=IMAGE, repairs=[repair(TOGETHER)]).document["verdict"] == "accepted"


def test_neither_logging_nor_settings_for_the_nics_close_a_nodes_own_nan(make):
    site = make(1, {"node01": ["training_nan_loss"]})
    site.accept(training_image=IMAGE)
    site.nodes["node01"].remove("sim/knobs/training.json")
    given = {"training_env": {"JAX_DEBUG_NANS": 1, "NCCL_IB_TIMEOUT": 22}, "training_mounts": ["/etc/libibverbs.d"]}
    run = site.accept(training_image=IMAGE, force=True, **given)
    assert run.status("node01", ALONE) == "fail"
    assert any("NCCL_IB_TIMEOUT=22, /etc/libibverbs.d" in note["text"] for note in run.document["notes"])


@pytest.mark.parametrize(("knobs", "status"), [({"speed": 0.7}, "fail"), ({"hangs_at": 30}, "unknown")])
def test_a_straggler_or_a_hang_outlasts_a_lucky_run_of_another_length_and_batch(make, knobs, status):
    site = make(2, together=True, min_nodes=2, min_duration_s="1h", stall_s=1 if "hangs_at" in knobs else 900)
    site.nodes["node02"].set_knobs("training", **knobs)
    site.accept(training_image=IMAGE)
    site.nodes["node02"].remove("sim/knobs/training.json")
    smaller = {TOGETHER: {"options": {"per_device_batch_size": 1}, "stall_s": 900}}
    run = site.accept(training_image=IMAGE, training_cluster_duration="2h", overrides=smaller)
    assert run.status("node02", TOGETHER) == status


def test_a_cluster_under_the_sites_speed_is_not_accepted_by_luck(make):
    site = make(2, together=True, min_nodes=2, min_duration_s="1h", min_tflops_per_gpu=800)
    site.nodes["node02"].set_knobs("training", full_run_speed=0.7)
    assert site.accept(training_image=IMAGE).document["verdict"] == "rejected"
    site.nodes["node02"].remove("sim/knobs/training.json")
    assert statuses(site.accept(training_image=IMAGE), TOGETHER) == ["unknown"] * 2
    assert site.accept(training_image=IMAGE, repairs=[repair(TOGETHER)]).document["verdict"] == "accepted"


def test_a_cluster_that_its_variables_divide_is_incomplete_and_a_loss_of_one_nodes_own_warns(make):
    site = make(4, together=True, min_nodes=2, min_duration_s="1h")
    site.nodes["node02"].set_knobs("training", misreads_loss_at=20)
    for host in ("node03", "node04"):
        site.host_variables[host]["training_mounts"] = ["/etc/libibverbs.d"]
    run = site.accept(training_image=IMAGE)
    assert (run.document["verdict"], statuses(run, TOGETHER)) == ("incomplete", ["warn", "warn", "pass", "pass"])
    assert "node02 logged other losses" in run.entry("node01", TOGETHER)["observed"]
    given = {"acceptance_profile": "mi355x-2026-07"}
    nodes = {tag: SettingsReader().read({**given, "acceptance_training_image": f"jax:{tag}"}) for tag in "abcd"}
    assert "differ in: image" in next(training_warnings(nodes))


def test_a_cluster_that_is_too_small_is_told_so_and_may_attest(make, tmp_path):
    given = {"acceptance_profile": "mi355x-2026-07", "acceptance_training_image": IMAGE}
    (warning,) = training_warnings(dict.fromkeys("abc", SettingsReader().read(given)))
    assert "at least 4 healthy nodes, and this run has 3" in warning
    assert not list(training_warnings(dict.fromkeys("abcd", SettingsReader().read(given))))
    site = make(2, together=True)
    assert "at least 4" in site.accept(training_image=IMAGE).entry("node01", TOGETHER)["observed"]
    run = site.accept(training_image=IMAGE, training_cluster=False, attestations=attestation(tmp_path, TOGETHER))
    assert run.document["verdict"] == "accepted" and site.nodes["node01"].calls("docker") == []


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"training_duration": "10m"}, "min_duration_s"),
        ({"training_cluster_duration": "30d"}, "at most 7 days"),
        ({"training_python": "/opt/venv/bin/python"}, "not both"),
        ({"training_image": "--privileged"}, "image's name"),
        ({"training_image": "me:hunter2@registry.example.com/jax"}, "no login"),
        ({"training_env": {"HF_TOKEN": "hunter2"}}, "needs no token"),
        ({"training_env": {"M_STEPS": 1}}, "option of MaxText"),
        ({"training_env": {"NCCL_DEBUG": "WARN"}}, "reads RCCL's log"),
        ({"training_mounts": ["lib"]}, "/path/on/the/node"),
        ({"overrides": {ALONE: {"options": {"Steps": 3}}}}, "cannot be set here"),
        ({"overrides": {ALONE: {"launch": {}}}}, "unknown limit"),
    ],
)
def test_bad_input_is_refused_with_its_cause(given, words):
    variables = {"profile": "mi355x-2026-07", "training_image": IMAGE, **given}
    with pytest.raises(BadInput, match=words) as refusal:
        SettingsReader().read({f"acceptance_{name}": value for name, value in variables.items()})
    assert "hunter2" not in str(refusal.value)
