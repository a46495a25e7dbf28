"""Docker with AMD's training image, and an environment with MaxText. Both print what MaxText 0.2.7 does, at once.

As in a real run, all nodes log the same losses and the step time of the slowest. The knobs of the topic `training`:

images  id by name           speed    a factor      gpus  how many JAX sees      full_run_speed  a factor, after step 12
nan_at, diverges_at, loss_departs_at, misreads_loss_at, ends_at, crashes_at, hangs_at, freezes_at  the step of that
no_verbs  RCCL finds no RDMA device        silent_rccl  it logs nothing          cpu  JAX lacks its ROCm plugin
Those that name a step take effect only in the cluster's run if `only_together` is set.
"""

from __future__ import annotations

import json
import math
import os
import sys
import time
from typing import Any

from ..catalogue import fault
from ..node import Node
from ..standin import complain, option, run_load
from .mpi import world

IMAGE, IMAGE_ID = "rocm/jax-training:maxtext-v26.4", "5e" * 32
PYTHON = "opt/maxtext/bin/python"
CONTAINERS = "sim/containers"
BILLIONS = {"llama3.1-8b": 8.030, "llama3.1-70b": 70.554, "llama3.1-405b": 405.853}
TFLOPS, GEMM_TFLOPS = 950, 1400
STOPS = ("ends_at", "crashes_at", "hangs_at", "freezes_at")
LOST_PEER = (
    "F1230 07:00:00.000000     301 client.h:80] Terminating process because the JAX distributed service detected fatal "
    "errors. This most likely indicates that another task died; see the other task logs for more details."
)


def _say(**facts: object) -> None:
    print(f"acceptance-says: {json.dumps(facts)}")


def _log(source: str, text: str) -> None:
    print(f"I1230 07:00:00.000000 139778291909952 {source}] {text}")


def _wait(pulse_s: float | None) -> int:
    """Until its input is closed. A process that only waits for a GPU or a peer still shows life."""
    import select

    sys.stdout.flush()
    deadline = time.monotonic() + 3600
    while not select.select([0], [], [], pulse_s or 1)[0] and time.monotonic() < deadline:
        if pulse_s:
            _say()
            sys.stdout.flush()
    return 137


class _Run:
    def __init__(self, node: Node, order: dict[str, Any]) -> None:
        self.node, self.order, self.options = node, order, order["maxtext"]
        self.together = order["nodes"] > 1
        self.own = self._knobs(node)
        self.all = [self._knobs(member) for member, _count in world(node)] if self.together else [self.own]
        layers = self.options.get("base_num_decoder_layers")
        self.billions = BILLIONS.get(self.options["model_name"], 0) * (int(layers) / 80 if layers else 1)
        self.tokens = int(self.options["per_device_batch_size"]) * int(self.options["max_target_length"])

    def _knobs(self, node: Node) -> dict[str, Any]:
        knobs = node.knobs("training")
        return {} if knobs.get("only_together") and not self.together else knobs

    def _first(self, *names: str) -> float:
        return float(min((knobs[name] for knobs in self.all for name in names if name in knobs), default=math.inf))

    def loss(self, step: int) -> float:
        sound = 0.01 + 12.25 * math.exp(-((step / 90) ** 2))
        if step >= self._first("nan_at"):
            return math.nan
        return (
            sound
            + min(max(step - self._first("diverges_at"), 0) / 4, 30)
            + 0.2 * (step >= self._first("loss_departs_at"))
            + 0.2 * (step == self.own.get("misreads_loss_at"))
        )

    def connect(self) -> bool:
        """Returns whether the nodes could. One on TCP cannot talk to those on RDMA."""
        disabled = os.environ.get("NCCL_IB_DISABLE") == "1"
        network = "Socket" if self.own.get("no_verbs") or disabled else "IB"
        agreed = disabled or len({bool(knobs.get("no_verbs")) for knobs in self.all}) == 1
        lines = ["NET/IB : No device found."] * (network == "Socket") + [f"Using network {network}"]
        if self.together and agreed:
            how = f"{network}/0" + "/GDRDMA" * (network == "IB")
            lines.append(f"Channel 00/0 : 0[5000] -> 8[5000] [send] via NET/{how} comm 0x7f3a2c0 nRanks 16")
        for line in lines if os.environ.get("NCCL_DEBUG") == "INFO" and not self.own.get("silent_rccl") else ():
            print(f"{self.node.name}:7:301 [0] NCCL INFO {line}")
        return agreed

    def log_step(self, step: int, noise: float) -> None:
        speed = min(
            it.get("speed", 1) * (it.get("full_run_speed", 1) if self.options["steps"] > 12 else 1) for it in self.all
        )
        tflop = 6.4 * self.billions * self.tokens / 1000
        seconds = {0: 0.41, 1: 2}.get(step, 1) * max(tflop / TFLOPS, 1) / speed * noise
        loss = self.loss(step)
        _log(
            "metric_logger.py:318",
            f"completed step: {step}, seconds: {seconds:.3f}, TFLOP/s/device: {tflop / seconds:.3f}, Tokens/s/device: "
            f"{self.tokens / seconds:.3f}, total_weights: {self.tokens * 8 * self.order['nodes']}, loss: {loss:.3f}, "
            f"lm_loss: {loss:.3f}, perplexity: {math.exp(loss):.3f}",
        )

    def stop(self, step: int) -> int:
        """When one node stops, so do all."""
        own = next((name for name in STOPS if self.own.get(name) == step), None)
        if own == "ends_at":
            _log("train.py:1620", "Training stopped: You may have run out of training data.")
            return 0
        if own == "freezes_at" or self._first("hangs_at") == step:
            return _wait(None if own == "freezes_at" else self.order["pulse_s"])
        return 139 if own else complain(LOST_PEER, 134)

    def train(self) -> int:
        from random import Random

        platform = "cpu" if self.own.get("cpu") or self.options["hardware"] == "cpu" else "gpu"
        devices = 1 if platform == "cpu" else self.own.get("gpus", 8)
        print("[DECOUPLED NO-OP] gcs_storage: using stubs.")
        versions = "MaxText 0.2.7, JAX 0.12.0.1"
        _say(versions=versions, platform=platform, devices=devices, all_devices=devices * self.order["nodes"])
        _log("pyconfig.py:720", f"Config param model_name: {self.options['model_name']}")
        _log("metric_logger.py:478", f"number parameters: {self.billions:.3f} billion")
        if not self.connect():
            return complain("jax.errors.JaxRuntimeError: INTERNAL: NCCL operation ncclGroupEnd() failed")
        run_load(self.node, "training")
        noise, stops_at = Random(0) if self.together else self.node.random("training"), self._first(*STOPS)
        for step in range(self.options["steps"]):
            if step == stops_at:
                return self.stop(step)
            self.log_step(step, noise.uniform(0.995, 1.005))
            if math.isnan(self.loss(step)):
                _log("metric_logger.py:400", "Aborting training due to NaN loss.")
                return 1
        _say(first_losses=[self.loss(step) for step in range(min(self.options["steps"], self.order["exact_steps"]))])
        if self.together:
            _say(gemm_tflops=GEMM_TFLOPS * self.own.get("speed", 1) * self.node.random("gemm").uniform(0.98, 1.02))
        return 0


def python(node: Node, argv: list[str]) -> int:
    sys.stderr = sys.stdout
    return _Run(node, json.loads(argv[-1])).train()


def docker(node: Node, argv: list[str]) -> int:
    images = node.knobs("training").get("images", {IMAGE: IMAGE_ID})
    if argv[1:3] == ["image", "inspect"]:
        if argv[-1] not in images:
            return complain(f"Error response from daemon: No such image: {argv[-1]}")
        print(f"sha256:{images[argv[-1]]}")
        return 0
    if argv[1] == "rm":
        node.remove(f"{CONTAINERS}/{argv[-1]}")
        return 0
    passed = {word.removeprefix("--env=") for word in argv}
    for name in [name for name in os.environ if name.startswith("NCCL_") and name not in passed]:
        del os.environ[name]
    node.write(container := f"{CONTAINERS}/{option(argv, '--name')}", "")
    status = python(node, argv)
    node.remove(container)
    return status


PROGRAMS = {"usr/bin/docker": docker, PYTHON: python}

ALONE, TOGETHER = "workload.jax_single_node", "workload.jax_multi_node"
TRAINING = {"acceptance_profile": "mi355x-2026-07", "acceptance_training_image": IMAGE}
SOON_STALLED = {**TRAINING, "acceptance_overrides": {"workload.*": {"stall_s": 3}}}


@fault(ALONE, variables=TRAINING)
def training_nan_loss(node: Node) -> None:
    """The loss turns to NaN at step 40."""
    node.set_knobs("training", nan_at=40)


@fault(ALONE, variables=TRAINING)
def training_diverges(node: Node) -> None:
    """The loss climbs from step 60, and MaxText ends with status 0."""
    node.set_knobs("training", diverges_at=60)


@fault(ALONE, "warn", variables=TRAINING)
def training_loss_departs(node: Node) -> None:
    """From step 40 the loss is a little higher than on the other nodes, as after silent data corruption."""
    node.set_knobs("training", loss_departs_at=40)


@fault(ALONE, "unknown", variables=TRAINING)
def training_cut_short(node: Node) -> None:
    """MaxText stops at step 50, with status 0."""
    node.set_knobs("training", ends_at=50)


@fault(ALONE, variables=SOON_STALLED)
def training_hangs(node: Node) -> None:
    """Step 30 never ends."""
    node.set_knobs("training", hangs_at=30)


@fault(ALONE, "unknown", variables=TRAINING)
def training_on_the_cpu(node: Node) -> None:
    """JAX lacks its ROCm plugin, and quietly trains on the CPU."""
    node.set_knobs("training", cpu=True)


@fault(ALONE, "unknown", variables=TRAINING)
def training_image_missing(node: Node) -> None:
    """The training image has not been pulled."""
    node.set_knobs("training", images={})


@fault(TOGETHER, variables=TRAINING)
def training_straggler(node: Node) -> None:
    """This node trains at 70 % of the speed, and in the cluster's run the others wait for it."""
    node.set_knobs("training", speed=0.7)


@fault(TOGETHER, variables=SOON_STALLED)
def training_stall(node: Node) -> None:
    """In the cluster's run, this node's process freezes at step 30."""
    node.set_knobs("training", freezes_at=30, only_together=True)


@fault(TOGETHER, variables=TRAINING)
def training_over_tcp(node: Node) -> None:
    """The container has no verbs provider for the NICs, so RCCL falls back to TCP."""
    node.set_knobs("training", no_verbs=True)
