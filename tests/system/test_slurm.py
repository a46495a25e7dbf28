"""The hand-over against a real slurmctld on loopback, with its own key, socket and port. Allocations need no slurmd."""

import contextlib
import os
import re
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
from ansible_collections.instinct.acceptance.plugins.module_utils.base.machine import Machine, Unreadable
from ansible_collections.instinct.acceptance.plugins.module_utils.jobs.slurm import Slurm, update

from extensions.simulator.catalogue import plant
from extensions.simulator.fleet import write_fleet
from tests.support import Site, run_playbook, waiver

NEEDED = ("slurmctld", "scontrol", "salloc", "scancel", "munged")
CONFIGURATION = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={port}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}
SlurmctldPidFile={folder}/slurmctld.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdPort={spare_port}
SlurmdTimeout=0
MessageTimeout=100
MailProg=/bin/true
ProctrackType=proctrack/pgid
SelectType=select/cons_tres
NodeName=node[01-07] NodeAddr={addresses} CPUs=8 State=IDLE
NodeName=unregistered NodeAddr=127.0.0.1 CPUs=8 State=UNKNOWN
PartitionName=gpu Nodes=ALL Default=YES State=UP
"""
OURS = "instinct.acceptance: "


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def scontrol(*arguments):
    return subprocess.check_output(["scontrol", *arguments], text=True)


def state_of(name):
    """Read with sinfo, so as not to rest on the parser under test."""
    state, reason = subprocess.check_output(["sinfo", "-h", "-n", name, "-o", "%T|%E"], text=True).strip().split("|")
    return state.rstrip("*"), reason


def allocate(name):
    subprocess.run(["salloc", "--no-shell", "-n1", "-w", name], check=True, timeout=120)


@contextlib.contextmanager
def daemon(*argv):
    with subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture
def slurmctld(monkeypatch):
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:/usr/sbin")
    if os.geteuid() or not all(map(shutil.which, NEEDED)):
        pytest.fail(f"these tests need root and {', '.join(NEEDED)}", pytrace=False)
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))  # Short enough for a socket's path.
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        spare = stack.enter_context(socket.socket())
        # In place of slurmd. slurmctld waits for its answer, and until it gives up the nodes can be allocated.
        spare.bind(("127.0.0.1", 0))
        spare.listen(64)
        host, addresses = socket.gethostname().partition(".")[0], ",".join(["127.0.0.1"] * 7)
        (folder / "slurm.conf").write_text(
            CONFIGURATION.format(
                host=host, port=port, spare_port=spare.getsockname()[1], folder=folder, addresses=addresses
            )
        )
        monkeypatch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
        (folder / "munge.key").write_bytes(os.urandom(128))
        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed", "log")]
        stack.enter_context(daemon("munged", "--foreground", "--force", f"--socket={folder}/munge.socket", *files))
        until((folder / "munge.socket").exists)
        process = stack.enter_context(daemon("slurmctld", "-D", "-c"))
        until(lambda: "UP" in subprocess.run(["scontrol", "ping"], capture_output=True, text=True).stdout)
        yield process


def change(drain=None, undrain=(), check_mode=False):
    return update(Slurm(Machine(), "instinct.acceptance", 60), drain or {}, undrain, check_mode)


def short_profile(folder):
    (folder / "short.yml").write_text("extends: mi355x\nstages: [prerequisites, health, performance]\n")
    return str(folder / "short.yml")


def accept(folder):
    variables = {
        "acceptance_slurm": True,
        "acceptance_slurm_become": False,
        "acceptance_profile": short_profile(folder),
    }
    return run_playbook("accept.yml", folder / "inventory.yml", folder / "results", **variables)


def test_only_accepted_nodes_that_we_drained_return_to_service(slurmctld, tmp_path):
    allocate("node04")
    allocate("node06")
    nodes = write_fleet(tmp_path, 6, {"node02": ["pcie_slow_bridge"], "node04": ["gpu_busy"]})
    scontrol("update", "NodeName=node03", "State=DRAIN", "Reason=fan swap")
    scontrol("update", "NodeName=node05", "State=DOWN", "Reason=no power")
    # node06 was accepted earlier and is in use, but a new test of it is asked for.
    Site(tmp_path, {"node06": nodes["node06"]}).accept(profile=short_profile(tmp_path))
    (tmp_path / "host_vars").mkdir()
    (tmp_path / "host_vars/node06.yml").write_text("acceptance_force: true")
    # The load itself notes what Slurm says of its node at that moment.
    program = nodes["node01"] / "opt/rccl-tests/build/all_reduce_perf"
    program.rename(f"{program}.real")
    sinfo = f"SLURM_CONF={os.environ['SLURM_CONF']} {shutil.which('sinfo')} -h -n node01 -o '%T|%E'"
    program.write_text(f'#!/bin/sh\n{sinfo} > {tmp_path}/seen\nexec {program}.real "$@"\n')
    program.chmod(0o755)

    outcome = accept(tmp_path)

    assert list(outcome.verdicts().values()) == [
        "accepted",
        "rejected",
        "accepted",
        "incomplete",
        "incomplete",
        "accepted",
    ]
    assert re.fullmatch(rf"drained\*?\|{OURS}under test\n", (tmp_path / "seen").read_text())
    assert state_of("node01") == ("idle", "none")
    assert state_of("node02") == ("drained", f"{OURS}rejected: gpu.pcie_link")
    assert state_of("node03") == ("drained", "fan swap")
    assert state_of("node04") == ("draining", f"{OURS}incomplete: gpu.idle, rccl.all_reduce")
    assert state_of("node05") == ("down", "no power")
    assert state_of("node07") == ("idle", "none")
    assert "Slurm, which has a job on the node" in outcome.entry("node04", "rccl.all_reduce")["observed"]
    assert "node03: left drained by someone else (fan swap)" in outcome.output
    assert "Slurm: node01: in service" in outcome.output
    assert state_of("node06") == ("draining", f"{OURS}waiting to be tested again")
    assert re.search(r'fatal: \[node06\].*"checks_not_passed": \["slurm"\]', outcome.output)
    assert [len(list((nodes[host] / "var/lib").glob("instinct-acceptance/jobs/0*"))) for host in nodes] == [
        1,
        0,
        1,
        0,
        0,
        1,
    ]


def test_in_service_only_a_node_with_a_failure_is_drained_and_its_job_goes_on(slurmctld, tmp_path):
    nodes, variables = write_fleet(tmp_path, 4), {"acceptance_in_service": "yes", "acceptance_slurm": True}
    profile = short_profile(tmp_path)
    assert Site(tmp_path, nodes).accept(profile=profile, trial=False).passed

    def day(**more):
        variables.update(acceptance_profile=profile, acceptance_slurm_become=False, **more)
        return run_playbook("accept.yml", tmp_path / "inventory.yml", tmp_path / "results", **variables)

    for name in ("node01", "node02"):
        allocate(name)
        plant(nodes[name], "gpu_busy")
    plant(nodes["node02"], "gpu_hot")
    scontrol("update", "NodeName=node03", "State=DRAIN", "Reason=fan swap")
    change({"node04": "under test"})

    first = day(acceptance_force=True)

    assert not first.passed
    assert re.findall(r"fatal: \[(\w+)\]", first.output) == ["node02"]
    assert list(first.verdicts().values()) == ["accepted", "rejected", "accepted", "accepted"]
    states = [state_of(name) for name in nodes]
    assert states == [
        ("mixed", "none"),
        ("draining", f"{OURS}rejected: gpu.idle"),
        ("drained", "fan swap"),
        ("drained", f"{OURS}under test"),
    ]
    assert day().passed
    assert [state_of(name) for name in nodes] == states
    assert day(acceptance_waivers=[waiver("gpu.idle")]).passed
    assert state_of("node02") == ("mixed", "none")
    assert subprocess.check_output(["squeue", "-h", "-o", "%T"], text=True).split() == ["RUNNING"] * 2
    assert [len(node.listdir("var/lib/instinct-acceptance/jobs")) for node in nodes.values()] == [1] * 4


def test_no_node_is_touched_when_slurm_does_not_answer(slurmctld, tmp_path):
    write_fleet(tmp_path, 1)
    slurmctld.kill()
    configuration = Path(os.environ["SLURM_CONF"])
    configuration.write_text(configuration.read_text().replace("MessageTimeout=100", "MessageTimeout=1"))
    outcome = accept(tmp_path)
    assert not outcome.passed
    assert "Slurm could not be asked, so no node was tested: scontrol exited 1" in outcome.output
    assert list(outcome.folder.glob("*/*/nodes/*")) == []


def test_in_service_nodes_are_read_though_slurm_does_not_answer(slurmctld, tmp_path):
    nodes, profile = write_fleet(tmp_path, 2), short_profile(tmp_path)
    assert Site(tmp_path, nodes).accept(profile=profile, trial=False).passed
    (tmp_path / "host_vars").mkdir()
    (tmp_path / "host_vars/node02.yml").write_text("acceptance_slurm: true")
    slurmctld.kill()
    configuration = Path(os.environ["SLURM_CONF"])
    configuration.write_text(configuration.read_text().replace("MessageTimeout=100", "MessageTimeout=1"))
    variables = {"acceptance_in_service": True, "acceptance_profile": profile, "acceptance_slurm_become": False}
    outcome = run_playbook("accept.yml", tmp_path / "inventory.yml", tmp_path / "results", **variables)
    assert re.findall(r"fatal: \[(\w+)\]", outcome.output) == ["node02"]
    assert "node02: judged, but NOT drained or handed back; run again: scontrol exited 1" in outcome.output
    assert outcome.status("node02", "node.in_service") == "pass"


def test_draining_is_idempotent_and_check_mode_changes_nothing(slurmctld):
    reason = {"node01": 'a "b"\nState=IDLE $(x) [c@d]'}
    assert change(reason, check_mode=True)["changed"]
    assert state_of("node01") == ("idle", "none")
    assert [change(reason)["changed"] for _ in range(2)] == [True, False]
    assert state_of("node01") == ("drained", f"{OURS}a 'b' State=IDLE $(x) [c@d]")
    assert [change(undrain=["node01"])["changed"] for _ in range(2)] == [True, False]


def test_a_drain_that_someone_took_over_is_theirs(slurmctld):
    change({"node01": "under test", "node02": "under test"})
    scontrol("update", "NodeName=node01", "State=DRAIN", "Reason=smells of smoke")
    scontrol("update", "NodeName=node02", "State=DOWN", "Reason=pulled")
    assert not change({"node01": "rejected"}, ["node02"])["changed"]
    assert not change(undrain=["node01"])["changed"]
    assert [state_of(name)[1] for name in ("node01", "node02")] == ["smells of smoke", "pulled"]


@pytest.mark.parametrize("name", ["node99", "node[01-02]", "ALL"])
def test_a_name_that_is_not_one_node_changes_nothing(slurmctld, name):
    with pytest.raises(Unreadable, match="Slurm has no node"):
        change({"node01": "x", name: "x"})
    assert state_of("node01") == ("idle", "none")


def test_a_node_that_never_registered_is_undrained_without_complaint(slurmctld):
    assert change({"unregistered": "under test"})["nodes"]["unregistered"]["ours"]
    result = change(undrain=["unregistered"])
    assert result["problems"] == [] and "drain" not in state_of("unregistered")[0]
