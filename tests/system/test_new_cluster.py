"""accept.yml with no fabric variable on nodes as they are delivered, under each Open MPI and with AMD's amd-smi."""

import pytest

from tests.real_amd_smi import use_real_amd_smi
from tests.system.conftest import rig_starter
from tests.system.rig import STATE_FOLDER, mpi
from tests.system.rig.cluster import DOMAIN

HEALTHY, FAULTY = ("node01", "node03"), "node02"
OVERRIDES = {
    "fabric.launch": {"require_memlock": False},  # The limit is this machine's.
    # Two ranks a node and no test that only repeats another: the nodes share a few cores.
    "fabric.rdma_host": {"enabled": False},
    "fabric.rccl_groups": {"enabled": False},
    "fabric.rccl_pairs": {"gpus": 2},
    "fabric.rccl_cluster": {"gpus": 2, "sweep": {"algorithm": ["Ring", "Tree"]}},
}


@pytest.fixture(scope="module", params=[4, 5], ids=["Open MPI 4", "Open MPI 5"])
def version(request):
    return request.param


@pytest.fixture(scope="module")
def rig(tmp_path_factory, version):
    program = mpi.build(version, tmp_path_factory.mktemp("mpi"))

    def prepare(node):
        mpi.install(node, program, version)
        use_real_amd_smi(node)

    with rig_starter(tmp_path_factory) as start:
        rig = start(3, prepare=prepare, as_delivered=True)
        rig[FAULTY].write("sim/slow", "")
        yield rig


@pytest.fixture(scope="module", autouse=True)
def run(rig):
    stages = "prerequisites,health,burn_in,performance,fabric"
    return rig.play("accept.yml", acceptance_stages=stages, acceptance_overrides=OVERRIDES, acceptance_poll_seconds=8)


def fabric_statuses(rig, name):
    checks = rig.verdict()["nodes"][name + DOMAIN]["checks"]
    return [entry["status"] for entry in checks if entry["id"].startswith("fabric.")]


def test_the_healthy_nodes_are_accepted_and_the_slow_one_is_rejected(rig, run):
    verdicts = {name + DOMAIN: "accepted" for name in HEALTHY} | {FAULTY + DOMAIN: "rejected"}
    assert (rig.verdicts(), run.returncode) == (verdicts, 2), run.output
    assert [fabric_statuses(rig, name) for name in HEALTHY] == [["pass"] * 9] * 2
    assert sorted(fabric_statuses(rig, FAULTY)) == ["fail", "not_run", *["pass"] * 6]


def test_the_ranks_ran_under_their_own_mpi_and_were_told_about_the_network(rig, version):
    for name in HEALTHY:
        ranks = [seen for seen in mpi.rank_environments(rig[name]) if "OMPI_COMM_WORLD_RANK" in seen]
        assert {seen.get("NCCL_ALGO") for seen in ranks} == {None, "Ring", "Tree"}
        assert {"OMPI_MCA_orte_hnp_uri" in seen for seen in ranks} == {version == 4}
        assert {(seen["NCCL_SOCKET_IFNAME"], seen["NCCL_IB_TC"]) for seen in ranks} == {("=eth0", "104")}
        assert all(seen["NCCL_IB_HCA"].startswith("=bnxt_re3:1,") for seen in ranks)
        assert "-q 4 --use_rocm=1 --use_rocm_dmabuf --tclass=104" in rig[name].read("var/tmp/ranks/perftest")


def test_no_key_is_left_behind_or_recorded(rig, run):
    for node in rig.nodes.values():
        assert not node.exists("root/.ssh") and not node.listdir(f"{STATE_FOLDER}/keys")
        assert "instinct-acceptance-key" not in node.ssh("ls /run").stdout
    files = [path for path in rig.results.rglob("*") if path.is_file()]
    assert [path for path in files if "job-key" in path.name]
    assert not any(b"PRIVATE KEY" in path.read_bytes() for path in files) and "PRIVATE KEY" not in run.output
