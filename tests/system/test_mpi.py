"""Real Open MPI over real ssh, and real Slurm, with a benchmark that is a real MPI program."""

import json
import subprocess

import pytest

from tests.system.rig import mpi, wait_until
from tests.system.rig.mpi import rank_environments

HOSTS = ["node01", "node02", "node03"]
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
SelectType=select/cons_tres
GresTypes=gpu
NodeName=node[01-03] CPUs=2 RealMemory=900 Gres=gpu:mi355x:2
PartitionName=all Nodes=ALL Default=YES
"""


@pytest.fixture(scope="module")
def rig(start_module_rig, tmp_path_factory):
    folder = tmp_path_factory.mktemp("mpi")
    subprocess.run(["cc", "-DWITHOUT_MPI", mpi.SOURCE, "-o", folder / "without"], check=True)
    programs = {version: mpi.build(version, folder) for version in (4, 5)}

    def prepare(node):
        mpi.install(node, programs[4], 5)
        node.write("opt/mpi-5/all_reduce_perf", programs[5], 0o755)
        node.write("opt/no-mpi/all_reduce_perf", (folder / "without").read_bytes(), 0o755)
        gres = "Name=gpu Type=mi355x File=/dev/full\nName=gpu Type=mi355x File=/dev/zero"
        node.write_all("etc/slurm", {"slurm.conf": SLURM, "gres.conf": gres, "cgroup.conf": "CgroupPlugin=cgroup/v1"})
        node.write("opt/site.sh", f"export NCCL_ALGO=FromScript NCCL_IB_TC={node.spec['number']}")

    return start_module_rig(3, prepare=prepare)


@pytest.fixture(autouse=True)
def clean_nodes(rig):
    for node in rig.nodes.values():
        node.remove("sim/hang")
        mpi.forget_ranks(node)


def rccl_perf(rig, *variations):
    """The module's result for each variation, run on node01."""
    common = {"hosts": HOSTS, "gpus": 2, "timeout_s": 300}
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


def test_settings_and_the_script_reach_every_remote_rank(rig):
    awkward = "two words; $(id) 'quoted' \"twice\""
    options = {"env": {"NCCL_ALGO": "Tree", "NOTE": awkward}, "env_script": "/opt/site.sh", "user": "tester"}
    (result,) = rccl_perf(rig, options)
    assert result["whole"], result["raw"][0]["text"]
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
    (result,) = rccl_perf(rig, {"launcher": "srun", "env": {"NCCL_ALGO": "Tree"}, "env_script": "/opt/site.sh"})
    assert result["whole"], result["raw"][0]["text"]
    for number, host in enumerate(HOSTS, 1):
        seen = [(ranks["NCCL_ALGO"], ranks["NCCL_IB_TC"]) for ranks in rank_environments(rig[host])]
        assert seen == [("Tree", str(number))] * 2
        granted = {"SLURM_GPUS_ON_NODE": "2", "NCCL_SOCKET_IFNAME": "=eth0"}
        assert all(granted.items() <= ranks.items() for ranks in rank_environments(rig[host]))


def test_the_site_s_own_choice_of_interfaces_and_variables_wins_under_either_mpi(rig):
    for node in rig.nodes.values():
        node.write("root/.openmpi/mca-params.conf", "btl_tcp_if_exclude = lo\noob_tcp_if_exclude = lo")
        node.write("etc/rccl.conf", "# The site's\nNCCL_SOCKET_IFNAME=eth")
    given = {"launcher_args": ["-x", "NCCL_IGNORE_CPU_AFFINITY=0", "--mca", "btl", "self,vader,tcp"], "gpus": 1}
    results = rccl_perf(rig, given, {**given, "tests_folder": "/opt/mpi-5"})
    for node in rig.nodes.values():
        node.remove("root/.openmpi")
        node.remove("etc/rccl.conf")
    assert [result["whole"] for result in results] == [True, True], results
    assert [result["command"].split()[0] for result in results] == [
        "/usr/bin/mpirun.openmpi",
        f"{mpi.PREFIXES[5]}/bin/mpirun",
    ]
    names = ("NCCL_SOCKET_IFNAME", "NCCL_IGNORE_CPU_AFFINITY", "OMPI_MCA_btl")
    for host in HOSTS:
        assert [[seen[name] for name in names] for seen in rank_environments(rig[host])] == [
            ["eth", "0", "self,vader,tcp"]
        ] * 2


def test_a_second_port_on_the_same_subnet_and_a_routed_rack_with_other_names_do_no_harm(rig):
    def ip(name, *commands):
        batch = ["nsenter", "--target", str(rig[name].pid), "--net", "ip", "-batch", "-"]
        subprocess.run(batch, input="\n".join([*commands, ""]), text=True, check=True)

    def interfaces(*variations):
        results = rccl_perf(rig, *variations)
        assert all(result["whole"] for result in results), [result["raw"][0]["text"] for result in results]
        return [[result["host_environments"][host]["NCCL_SOCKET_IFNAME"] for host in HOSTS] for result in results]

    with_5 = {"gpus": 1, "tests_folder": "/opt/mpi-5"}
    for number, host in enumerate(HOSTS, 201):
        ip(
            host,
            "link add name eth1 up type veth peer name port1",
            "link set port1 up",
            f"address add 10.77.1.{number}/32 dev eth1",
        )
    assert interfaces(with_5) == [["=eth0"] * 3]

    rig.run(["sh", "-ec", "ip address add 10.78.0.1/24 dev switch; echo 1 >/proc/sys/net/ipv4/ip_forward"])
    for host in HOSTS[:2]:
        ip(host, "link delete eth1", "route add default via 10.77.0.1")
    ip("node03", "link delete eth1", "link set eth0 down", "address flush dev eth0", "link set eth0 name mgmt1 up")
    ip("node03", "address add 10.78.0.3/24 dev mgmt1", "route add default via 10.78.0.1")
    rig["node01"].replace("etc/hosts", rig["node03"].address, "10.78.0.3")
    try:
        seen = interfaces({"gpus": 1}, with_5, {"gpus": 1, "mpi_interface": "10.77.0.0/16,10.78.0.0/24"})
    finally:
        ip("node03", "link set mgmt1 down", "address flush dev mgmt1", "link set mgmt1 name eth0 up")
        ip("node03", f"address add {rig['node03'].address}/16 dev eth0")
        rig["node01"].replace("etc/hosts", "10.78.0.3", rig["node03"].address)
    assert seen == [["=eth0", "=eth0", "=mgmt1"]] * 3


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
