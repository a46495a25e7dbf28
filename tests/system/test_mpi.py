"""Real Open MPI over real ssh, and real Slurm, with a benchmark that is a real MPI program."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.system.rig import wait_until

PROGRAM = "opt/rccl-tests/build/all_reduce_perf"
HOSTS = ["node01", "node02", "node03"]
# Meets its peer over TCP as perftest does, and gives up at once when no server is listening yet.
PERFTEST = """#!/usr/bin/python3 -IS
import socket, sys
if sys.argv[-1].startswith("-"):
    socket.create_server(("", 18515)).accept()
elif socket.socket().connect_ex((sys.argv[-1], 18515)):
    sys.exit("Couldn't connect to " + sys.argv[-1])
print(" #bytes #iterations BW peak[Gb/sec] BW average[Gb/sec] MsgRate[Mpps]\\n 8388608 5000 780 779 0.011608")
"""
SLURM = """ClusterName=rig
SlurmctldHost=node01
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
SlurmdParameters=config_overrides
SlurmdTimeout=0
MessageTimeout=100
MailProg=/bin/true
StateSaveLocation=/var/tmp/slurmctld
SlurmdSpoolDir=/var/tmp/slurmd
SlurmdLogFile=/var/tmp/slurmd.log
SlurmctldLogFile=/var/tmp/slurmctld.log
NodeName=node[01-03] CPUs=2
PartitionName=all Nodes=ALL Default=YES
"""


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder, source = tmp_path_factory.mktemp("mpi"), Path(__file__).with_name("mpi_perf.c")
    subprocess.run(["mpicc", source, "-o", folder / "with"], check=True)
    subprocess.run(["cc", "-DWITHOUT_MPI", source, "-o", folder / "without"], check=True)
    return folder


@pytest.fixture(scope="module")
def rig(start_module_rig, programs):
    def prepare(node):
        node.write(PROGRAM, (programs / "with").read_bytes(), 0o755)
        node.write("opt/no-mpi/all_reduce_perf", (programs / "without").read_bytes(), 0o755)
        node.write("usr/bin/ib_write_bw", PERFTEST, 0o755)
        node.write_all("etc/slurm", {"slurm.conf": SLURM, "cgroup.conf": "CgroupPlugin=cgroup/v1"})
        node.write("opt/site.sh", f"export NCCL_ALGO=FromScript NCCL_IB_TC={node.spec['number']}")

    return start_module_rig(4, prepare=prepare)


@pytest.fixture(autouse=True)
def clean_nodes(rig):
    for node in rig.nodes.values():
        for path in ("sim/hang", "sim/slow", "var/tmp/ranks"):
            node.remove(path)
        (node / "var/tmp/ranks").mkdir()
        (node / "var/tmp/ranks").chmod(0o777)


def rccl_perf(rig, *variations):
    """The module's result for each variation, run on node01."""
    common = {"hosts": HOSTS, "gpus": 2, "mpi_interface": "eth0", "mpi_pml": "ob1", "timeout_s": 300}
    tasks = [
        {"instinct.acceptance.rccl_perf": {**common, **options}, "register": f"run{number}", "ignore_errors": True}
        for number, options in enumerate(variations)
    ]
    everything = "{{ [" + ", ".join(task["register"] for task in tasks) + "] | to_json }}"
    tasks.append({"ansible.builtin.copy": {"content": everything, "dest": "/var/tmp/results.json"}})
    playbook = rig.folder / "rccl.yml"
    playbook.write_text(json.dumps([{"hosts": "node01", "gather_facts": False, "become": True, "tasks": tasks}]))
    run = rig.play(playbook)
    assert run.returncode == 0, run.output
    return rig["node01"].read_json("var/tmp/results.json")


def rank_environments(node):
    files = [node.read(f"var/tmp/ranks/{name}") for name in node.listdir("var/tmp/ranks")]
    return [dict(line.partition("=")[::2] for line in text.splitlines()) for text in files]


def test_settings_and_the_script_reach_every_remote_rank(rig):
    awkward = "two words; $(id) 'quoted' \"twice\""
    options = {"env": {"NCCL_ALGO": "Tree", "NOTE": awkward}, "env_script": "/opt/site.sh", "user": "tester"}
    (result,) = rccl_perf(rig, options)
    assert result["whole"], result["raw"]
    assert sorted(rank["host"] for rank in result["ranks"]) == sorted(HOSTS * 2)
    for number, host in enumerate(HOSTS, 1):
        wanted = {"NCCL_ALGO": "Tree", "NOTE": awkward, "NCCL_IB_TC": str(number)}
        ranks = rank_environments(rig[host])
        assert len(ranks) == 2 and wanted.items() <= result["host_environments"][host].items()
        for seen in ranks:
            assert wanted.items() <= seen.items()
            assert (seen["INSTINCT_ACCEPTANCE_JOB"], seen["USER"]) == (result["job_id"], "tester")


def test_srun_delivers_them_too(rig):
    rig["node01"].ssh("sudo slurmctld")
    for host in HOSTS:
        rig[host].ssh("sudo slurmd || ! sudo cat /var/tmp/slurmd.log")
    wait_until(lambda: rig["node01"].ssh("sinfo -h -o '%D %T'", check=False).stdout == "3 idle\n", "Slurm", 120)
    env = {"NCCL_ALGO": "Tree", "OMPI_MCA_pml": "ob1"}
    (result,) = rccl_perf(rig, {"launcher": "srun", "env": env, "env_script": "/opt/site.sh"})
    assert result["whole"], result["raw"]
    for number, host in enumerate(HOSTS, 1):
        seen = [(ranks["NCCL_ALGO"], ranks["NCCL_IB_TC"]) for ranks in rank_environments(rig[host])]
        assert seen == [("Tree", str(number))] * 2


def test_runs_that_measure_nothing_each_say_why(rig):
    results = rccl_perf(
        rig,
        {"tests_folder": "/opt/no-mpi"},
        {"extra_args": ["-Q"]},
        {"hosts": ["node01", "node09"]},
    )
    assert [result["diagnosis"]["name"] for result in results] == ["built_without_mpi", "unknown_option", "launch"]
    assert all(result["failed"] and not result["whole"] for result in results)


def test_a_time_out_leaves_no_rank_on_any_node(rig):
    rig["node03"].write("sim/hang", "")
    (result,) = rccl_perf(rig, {"timeout_s": 8})
    assert (result["outcome"], result["diagnosis"]["name"]) == ("unknown", "hang_at_start")
    for host in HOSTS:
        wait_until(
            lambda node=rig[host]: "_perf" not in node.ssh("cat /proc/[0-9]*/comm", check=False).stdout,
            "its ranks to end",
            60,
        )


def test_the_fabric_stage_sweeps_and_names_a_slow_node(rig):
    rig["node02"].write("sim/slow", "")
    off = {f"fabric.{name}": {"enabled": False} for name in ("rdma_loopback", "rdma_gpu", "rccl_groups")}
    overrides = {
        **off,
        "fabric.launch": {"require_memlock": False},  # The limit is this machine's.
        "fabric.rccl_pairs": {"gpus": 2},
        "fabric.rccl_cluster": {"gpus": 2, "sweep": {"algorithm": ["Ring", "Tree"]}},
    }
    launch = {"acceptance_fabric_mpi_interface": "eth0", "acceptance_fabric_mpi_pml": "ob1"}
    run = rig.play("accept.yml", acceptance_stages="fabric", acceptance_overrides=overrides, **launch)
    statuses = {
        host: [entry["status"] for entry in node["checks"] if entry["id"].startswith("fabric.")]
        for host, node in rig.verdict()["nodes"].items()
    }
    assert run.returncode and statuses.pop("node02") == ["pass", "pass", "fail", "not_run"], run.output
    assert list(statuses.values()) == [["pass"] * 5] * 3, run.output
    for host in statuses:
        ranks = rank_environments(rig[host])
        assert {seen.get("NCCL_ALGO") for seen in ranks} == {None, "Ring", "Tree"}
        assert all(seen["NCCL_IB_HCA"].startswith("=bnxt_re3:1,") for seen in ranks)
