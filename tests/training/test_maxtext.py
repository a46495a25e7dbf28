"""The real MaxText trains a tiny Llama on the CPU, through accept.yml."""

import contextlib
import json
import os
import re
import shlex
import signal
import time
from pathlib import Path

import pytest

from tests.system.rig import wait_until

ALONE, TOGETHER = "workload.jax_single_node", "workload.jax_multi_node"
LONG_STEPS = {"per_device_batch_size": 64}
STAND_IN_OPTIONS = {"model_name": "llama3.1-8b", "hardware": "cpu", "per_device_batch_size": 1, "max_target_length": 8}


def shapes(log):
    """The lines that are parsed, without their numbers."""
    return {
        re.sub(r"[0-9][0-9.]*", "N", it) for it in re.findall(r"metric_logger\.py.*|acceptance-says: ..versions.*", log)
    }


def entry(rig, name, check_id):
    return next(it for it in rig.verdict()["nodes"][name]["checks"] if it["id"] == check_id)


def training_of(rig, name, check_id):
    data = json.loads((rig.results / entry(rig, name, check_id)["evidence"]).read_text())
    data = data.get("data", data)
    return data.get("trials", [data])[-1]["training"]


def processes(node, word):
    """Those of this node that have the word among their arguments, by their number outside it."""
    own, found = os.readlink(f"/proc/{node.pid}/ns/net"), {}
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if os.readlink(folder / "ns/net") == own and word in (line := (folder / "cmdline").read_bytes()):
                found[int(folder.name)] = line
    return found


def starting_trainer(node):
    (pid,) = wait_until(lambda: time.sleep(1) or processes(node, b"\0train\0"), "the training to start", 900)
    return pid


def trainer(node):
    """Once it has logged two steps of the short run, which LONG_STEPS makes last some seconds."""
    pid = starting_trainer(node)
    metrics = Path(f"/proc/{pid}/cwd/metrics.json")
    wait_until(lambda: metrics.exists() and metrics.read_text().count("\n") > 1, "its first steps", 900)
    return pid


def wait_until_clean(*nodes):
    def clean():
        time.sleep(1)
        return not any(processes(node, b"acceptance-says") or processes(node, b'"hostnames"') for node in nodes)

    wait_until(clean, "the training's processes to end", 120)
    assert not [name for node in nodes for name in node.listdir("tmp") if name.startswith("instinct-acceptance-")]


def test_each_node_trains_to_its_last_step_and_computes_the_same_losses(rig, train):
    run = train("performance").wait()
    assert run.returncode == 0, run.output
    first, second = (training_of(rig, name, ALONE) for name in rig.nodes)
    assert first["nodes"][""]["steps"] == first["steps_wanted"] > 12
    assert first["progress"]["last_loss"] < first["progress"]["first_loss"]
    assert first["setup"] == second["setup"] and first["first_losses"][:15] == second["first_losses"][:15]
    assert first["first_losses"][0] == pytest.approx(first["progress"]["first_loss"], abs=0.0005)
    real = next(rig.results.glob(f"runs/*/nodes/node01/{Path(entry(rig, 'node01', ALONE)['evidence']).stem}.txt"))
    order = {"maxtext": {**STAND_IN_OPTIONS, "steps": 1}, "nodes": 1, "exact_steps": 1}
    simulated = rig["node01"].ssh(f"/opt/maxtext/bin/python {shlex.quote(json.dumps(order))}").stdout
    assert len(shapes(simulated)) == 3 and shapes(simulated) <= shapes(real.read_text())
    wait_until_clean(*rig.nodes.values())


def test_two_nodes_train_together(rig, train):
    run = train("fabric").wait()
    assert run.returncode == 0, run.output
    nodes = training_of(rig, "node02", TOGETHER)["nodes"]
    assert [(it["all_devices"], it["exit_code"], it["gemm_tflops"] > 0) for it in nodes.values()] == [(2, 0, True)] * 2
    wait_until_clean(*rig.nodes.values())


def test_a_nan_loss_fails(rig, train):
    train("performance", "--limit", "node01", options={"learning_rate": "1e38"}).wait()
    found = entry(rig, "node01", ALONE)
    assert found["status"] == "fail" and "the loss was nan at step" in found["observed"]


def test_a_slow_node_is_named_though_both_log_the_same_step_time(rig, train):
    run = train("fabric", options=LONG_STEPS)
    pid = trainer(rig["node02"])
    with contextlib.suppress(ProcessLookupError):
        while True:
            os.kill(pid, signal.SIGSTOP)
            time.sleep(0.09)
            os.kill(pid, signal.SIGCONT)
            time.sleep(0.01)
    run.wait()
    assert [entry(rig, name, TOGETHER)["status"] for name in rig.nodes] == ["not_run", "fail"]
    assert "holds the others back" in entry(rig, "node02", TOGETHER)["observed"]


@pytest.mark.parametrize(
    ("request_", "stall_s", "words"),
    [
        (signal.SIGSTOP, 40, "stopped answering"),
        (signal.SIGSTOP, 150, "stopped answering"),
        (signal.SIGKILL, 150, "137"),
    ],
    ids=["frozen", "frozen until its peer gives up", "killed"],
)
def test_the_node_that_stops_is_named(rig, train, request_, stall_s, words):
    run = train("fabric", options=LONG_STEPS, stall_s=stall_s)
    os.kill(trainer(rig["node02"]), request_)
    run.wait()
    assert [entry(rig, name, TOGETHER)["status"] for name in rig.nodes] == ["not_run", "fail"]
    assert words in entry(rig, "node02", TOGETHER)["observed"]
    wait_until_clean(*rig.nodes.values())


@pytest.mark.parametrize("how", ["cancelled", "runner killed", "head node lost"])
def test_nothing_is_left_on_any_node(rig, train, how):
    run = train("fabric", options=LONG_STEPS, cluster_s=600, stall_s=60)
    (trainer if how == "head node lost" else starting_trainer)(rig["node02"])
    run.kill()
    if how == "runner killed":
        (runner,) = (
            pid for pid, line in processes(rig["node01"], b"runner.zip").items() if b"fabric-watch" not in line
        )
        os.kill(runner, signal.SIGKILL)
    elif how == "head node lost":
        rig["node01"].cut_link()
        rig["node01"].reboot()
    else:
        rig.play("instinct.acceptance.cancel")
    wait_until_clean(*rig.nodes.values())
    rig["node01"].restore_link()
    rig.play("instinct.acceptance.cancel")
