"""What a training run shows, held to a rule. It is judged by what ran, not by what was asked for."""

from __future__ import annotations

import statistics
from collections.abc import Iterator, Mapping
from dataclasses import replace

from ....module_utils.tools.training.assessment import FAILURES, Kind, Trouble, troubles
from ....module_utils.tools.training.result import Training
from ...model.checks import (
    FAIL,
    NOT_RUN,
    PASS,
    UNKNOWN,
    UNTIL_SETUP_CHANGES,
    WARN,
    Finding,
    Mender,
    Reason,
    Rule,
)
from ...model.text import counted, host_list
from ..evidence import not_verified
from ..figures import SLOW
from .recipe import criteria_of

UNEVEN_ABOVE = SPIKE_ABOVE = 1.25
READ_THE_LOG = "Read MaxText's log in the evidence."
PROVIDER = (
    "RCCL needs a verbs provider for the NIC where it runs. For bnxt_re and ionic the node's own is put in the "
    "container, and must suit the image's libibverbs; mlx5 needs ibverbs-providers in the image. Try ibv_devices in "
    "it, add what is missing with acceptance_training_mounts, and see that nothing sets NCCL_IB_DISABLE."
)
REMEDIES = {
    Kind.BAD_LOSS: "A GPU may compute wrongly, or the image may be at fault. If other nodes pass with the same image, "
    "report it to the server's maker with the evidence.",
    Kind.CRASHED: f"{READ_THE_LOG} See the node's kernel log for the same moment.",
    Kind.STALLED: "See the node's kernel log and its GPUs' curves for the moment at which the steps stopped.",
    Kind.STRAGGLER: SLOW,
    Kind.OVER_TCP: PROVIDER,
    Kind.NOT_STARTED: f"Every node needs the same image, pulled beforehand, or the environment. {READ_THE_LOG}",
    Kind.OUT_OF_MEMORY: "Lower per_device_batch_size, under this check's `options` in acceptance_overrides.",
    Kind.CUT_SHORT: f"{READ_THE_LOG} Then run again.",
    Kind.INTERRUPTED: "Find what ended it, then run again.",
    Kind.NOT_AS_REQUIRED: "See that JAX has its ROCm plugin and that nothing hides GPUs. To accept a smaller test, "
    "override the limits hardware, devices or min_parameters_billion.",
    Kind.NO_SIGN_OF_RDMA: "Read RCCL's lines in the evidence. If they name a plugin that uses RDMA, add it to the "
    "limit rdma_networks.",
}


def finding_of(trouble: Trouble, rule: Rule) -> Finding:
    found = Finding(UNKNOWN, trouble.text, rule["requirement"], remedy=REMEDIES[trouble.kind])
    if trouble.kind not in FAILURES:
        return found
    if trouble.kind == Kind.OVER_TCP:  # A later run over RDMA is the proof that it has been put right.
        return replace(found, status=FAIL, mended_by=Mender.SITE)
    code = Reason.TOO_SLOW if trouble.kind == Kind.STRAGGLER else Reason.TEST_FAILED
    return replace(found, status=FAIL, code=code, lasts=UNTIL_SETUP_CHANGES)


def _span(seconds: float) -> str:
    return f"{seconds / 3600:.4g} h" if seconds >= 3600 else f"{seconds:.0f} s"


def _remarks(training: Training) -> Iterator[Finding]:
    progress, nodes = training["progress"], training["nodes"]
    step_s, first, last = progress["step_s"], progress["first_loss"], progress["last_loss"]
    if step_s["p95"] > UNEVEN_ABOVE * step_s["median"]:
        observed = f"one step in twenty took {step_s['p95']:g} s or more, against a median of {step_s['median']:g} s"
        yield Finding(
            WARN, observed, "even steps", remedy="See the GPUs' curves for throttling, and the NICs' counters."
        )
    lowest, highest = progress["lowest_loss"], max(loss for _step, _seconds, loss in progress["curve"])
    if last >= (first + lowest) / 2 or highest > SPIKE_ABOVE * first:
        observed = f"the loss began at {first:g}, ranged from {lowest:g} to {highest:g} and ended at {last:g}"
        yield Finding(WARN, observed, "a falling loss", remedy="Compare its curve with those of other runs.")
    sums = {name: node.get("loss_sum") for name, node in nodes.items()}
    if odd := [name for name, own in sums.items() if own != statistics.mode(sums.values())]:
        observed = f"{host_list(odd)} logged other losses than the rest of the run"
        yield Finding(WARN, observed, "one loss for all", remedy="Corrupted data looks like this. Compare their logs.")
    if len(nodes) > 1 and not all("gemm_tflops" in node for node in nodes.values()):
        yield not_verified("the nodes' own speeds were not measured, so no straggler could be named", READ_THE_LOG)


def of_a_sound_run(training: Training, rule: Rule) -> Iterator[Finding]:
    """For one with no troubles."""
    expected = rule["requirement"]
    if training["short"]:
        yield Finding(NOT_RUN, "only the short run was made", expected, remedy="Run again.")
        return
    progress, node = training["progress"], next(iter(training["nodes"].values()))
    tflops, least = progress["tflops_per_gpu"], rule["min_tflops_per_gpu"]
    if progress["trained_s"] < rule["min_duration_s"]:
        observed = f"it trained for {_span(progress['trained_s'])}, not {_span(rule['min_duration_s'])}"
        yield Finding(UNKNOWN, observed, expected, remedy="Run again, for longer.")
        return
    metrics: Mapping[str, float] = {
        "training_tflops": tflops,
        "training_tokens_per_s": progress["tokens_per_s_per_gpu"],
    }
    if least and tflops < least:
        found = Finding(FAIL, f"{tflops:g} TFLOP/s for each GPU", f"at least {least:g}", remedy=SLOW, metrics=metrics)
        yield replace(found, lasts=UNTIL_SETUP_CHANGES, code=Reason.TOO_SLOW, level=-tflops)
        return
    devices = counted(node["all_devices"], f"{node['platform'].upper()} device")
    over = f" over {' and '.join(node['networks'])}" if node["networks"] and len(training["nodes"]) > 1 else ""
    software = f"image {node['image_id'][:12]}, " if "image_id" in node else ""
    observed = (
        f"{training['model']} ({node['parameters_billion']:g} billion parameters) trained for "
        f"{_span(progress['trained_s'])} on {devices}{over}: {tflops:.4g} TFLOP/s and "
        f"{progress['tokens_per_s_per_gpu']:.0f} tokens/s each, loss {progress['first_loss']:g} to "
        f"{progress['last_loss']:g} in {node['steps']} steps ({software}{node['versions']})"
    )
    yield Finding(PASS, observed, expected, metrics=metrics)
    yield from _remarks(training)


def findings_of(training: Training, rule: Rule) -> list[Finding]:
    """Of the run as a whole."""
    found = [finding_of(trouble, rule) for trouble in troubles(training, criteria_of(rule))]
    return found or list(of_a_sound_run(training, rule))
