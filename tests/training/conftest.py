"""Two rig nodes with the real MaxText, Open MPI and ssh. The rig has no route out."""

import json
import subprocess

import pytest

from tests.system.conftest import rig_starter
from tests.system.rig.mpi import CACHE

ENVIRONMENT = CACHE / "instinct-acceptance/maxtext-0.2.7"
TINY = {
    "override_model_config": True,
    "attention": "dot_product",
    "base_emb_dim": 64,
    "base_mlp_dim": 128,
    "base_num_decoder_layers": 2,
    "base_num_query_heads": 4,
    "base_num_kv_heads": 2,
    "head_dim": 16,
    "vocab_size": 512,
    "max_target_length": 128,
    "per_device_batch_size": 4,
    "learning_rate": 0.003,
}
ON_THE_CPU = {"hardware": "cpu", "devices": 1, "min_parameters_billion": 0, "min_duration_s": 0.5, "options": TINY}
# CPUs meet over Gloo, and these share two cores, so only a gross difference in speed means anything.
TOGETHER = {"min_nodes": 2, "require_rdma": False, "straggler_percent": 65}
OTHER_TRAFFIC = ("rdma_loopback", "rdma_host", "rdma_gpu", "rccl_pairs", "rccl_groups", "rccl_cluster")


@pytest.fixture(scope="session")
def booted(tmp_path_factory):
    if not (ENVIRONMENT / ".installed").exists():
        pytest.fail("MaxText is missing; .ci/install-maxtext.sh installs it", pytrace=False)

    def prepare(node):
        (place := node / str(ENVIRONMENT.parent)).mkdir(parents=True)
        if subprocess.run(["cp", "-al", ENVIRONMENT, place], stderr=subprocess.DEVNULL).returncode:
            subprocess.run(["cp", "-a", ENVIRONMENT, place], check=True)

    with rig_starter(tmp_path_factory) as start:
        yield start(2, prepare=prepare)


@pytest.fixture
def rig(booted, tmp_path):
    """With no past, on the nodes or on record."""
    for node in booted.nodes.values():
        node.remove("var/lib/instinct-acceptance")
    booted.results = tmp_path / "results"
    booted.write_inventory()
    return booted


@pytest.fixture
def train(rig, tmp_path):
    """Starts accept.yml with one stage. `options` are MaxText's, and the rest are limits."""

    def start(stage, *arguments, options=None, cluster_s=4, **limits):
        own = {**ON_THE_CPU, "requirement": "It trains", "options": {**TINY, **(options or {})}, **limits}
        checks = {
            **{f"fabric.{name}": {"enabled": False} for name in OTHER_TRAFFIC},
            "fabric.launch": {"require_memlock": False},
            "workload.jax_single_node": own,
            "workload.jax_multi_node": {**TOGETHER, **own},
        }
        profile = {
            "extends": "mi355x",
            "stages": ["prerequisites", "health", "performance", "fabric"],
            "checks": checks,
        }
        (tmp_path / "tiny.yml").write_text(json.dumps(profile))
        return rig.spawn(
            "accept.yml",
            *arguments,
            acceptance_profile=str(tmp_path / "tiny.yml"),
            acceptance_stages=stage,
            acceptance_training_python=f"{ENVIRONMENT}/bin/python",
            acceptance_training_duration=4,
            acceptance_training_cluster_duration=cluster_s,
            acceptance_poll_seconds=8,
        )

    return start
