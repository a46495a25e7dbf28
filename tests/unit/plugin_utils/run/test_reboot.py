import pytest
from ansible_collections.instinct.acceptance.plugins.module_utils.base.job_store import JobStore
from ansible_collections.instinct.acceptance.plugins.module_utils.base.machine import Machine
from ansible_collections.instinct.acceptance.plugins.module_utils.remediation.reboot import condition, start
from ansible_collections.instinct.acceptance.plugins.plugin_utils.run import reboot
from ansible_collections.instinct.acceptance.plugins.plugin_utils.run.errors import BecomeFailed, Unreachable
from ansible_collections.instinct.acceptance.plugins.plugin_utils.run.reboot import Reboot, RebootFailed, work_on_record

from extensions.simulator.fleet import write_node
from extensions.simulator.standin import script_load
from extensions.simulator.subjects import grub
from extensions.simulator.subjects.tuning import SITE_UNIT

DRIVEN = {"driven_gpus": 8, "driver_loaded": True, "driver_blacklisted": False}
NO_DRIVER = {"driven_gpus": 0, "driver_loaded": False, "driver_blacklisted": True}
UP = {"boot_id": "old", "system_state": "running", "gpus": 8, "busy": [], **DRIVEN}
BACK = {**UP, "boot_id": "new"}
STARTED = {"refusal": ""}


class Script:
    """Stands for a node, with one answer for each call. The last one repeats. Time passes only in `sleep`."""

    def __init__(self, *answers):
        self.answers, self.steps, self.now = list(answers), [], 0

    def __call__(self, arguments):
        self.steps.append(arguments["step"])
        answer = self.answers.pop(0) if len(self.answers) > 1 else self.answers[0]
        if isinstance(answer, Exception):
            raise answer
        return answer

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


@pytest.fixture
def run(monkeypatch):
    def start_with(script, local=False, sysroot=None, controller="other", preview=False, on_record=()):
        monkeypatch.setattr(reboot, "time", script)
        return Reboot(script, lambda: None, local, sysroot, controller, on_record).run(600, preview)

    return start_with


def test_it_waits_through_the_shutdown_the_silence_and_the_start(run):
    script = Script(UP, Unreachable("closed"), UP, Unreachable("refused"), {**BACK, "system_state": "starting"}, BACK)
    assert run(script)["changed"]
    assert script.steps == ["probe", "reboot", "probe", "probe", "probe", "probe"]


@pytest.mark.parametrize("sysroot", [None, "/", "/tmp/.."])
def test_the_local_connection_is_refused_before_any_call(run, sysroot):
    script = Script(UP)
    with pytest.raises(RebootFailed, match="would reboot the controller"):
        run(script, local=True, sysroot=sysroot)
    assert not script.steps


@pytest.mark.parametrize(
    ("found", "options", "reason"),
    [
        (UP, {"controller": "old"}, "this host is the controller"),
        ({**UP, "busy": ["job 7 is running"]}, {}, "job 7"),
        (UP, {"on_record": ["it is part of fabric job 8"]}, "fabric job 8"),
        ({**UP, "obstacles": ["it has no initrd"]}, {"preview": True}, "no initrd"),
    ],
)
def test_the_controller_a_busy_node_and_one_that_would_not_boot_are_not_rebooted(run, found, options, reason):
    script = Script(found)
    with pytest.raises(RebootFailed, match=reason):
        run(script, **options)
    assert script.steps == ["probe"]


def test_a_slow_driver_is_waited_for_and_one_that_is_loaded_by_hand_is_not(run):
    assert run(Script(UP, STARTED, {**BACK, "driven_gpus": 3}, BACK))["changed"]
    assert run(Script({**UP, "driver_blacklisted": True}, STARTED, {**BACK, **NO_DRIVER}))["changed"]


def test_a_preview_reboots_nothing(run):
    script = Script(UP)
    assert run(script, preview=True)["changed"] and script.steps == ["probe"]


@pytest.mark.parametrize(
    ("answers", "reason"),
    [
        ([{"refusal": "Slurm job 9 is running"}], "not rebooted: Slurm job 9"),
        ([BecomeFailed("sudo refused")], "not rebooted: sudo refused"),
        ([STARTED, Unreachable("timed out")], "not back after 600 s: it does not answer"),
        ([STARTED, UP], "it never went down"),
        ([STARTED, {**BACK, "system_state": "maintenance"}], "emergency mode"),
        ([STARTED, {**BACK, "gpus": 7}], "7 of its 8 GPUs"),
        ([STARTED, {**BACK, "driven_gpus": 6}], "amdgpu drives 6 of its 8 GPUs: read its kernel log"),
        ([STARTED, {**BACK, **NO_DRIVER}], "amdgpu drives 0 of its 8 GPUs: it is not loaded"),
    ],
)
def test_a_node_that_does_not_come_back_right_fails(run, answers, reason):
    with pytest.raises(RebootFailed, match=reason):
        run(Script(UP, *answers))


@pytest.mark.parametrize(
    ("path", "content", "busy"),
    [
        ("proc/4242/cmdline", b"slurmstepd: [77.batch]\0", ["Slurm job 77 is running"]),
        ("proc/4242/cmdline", b"/usr/sbin/slurmstepd\0infinity\0", []),
        ("proc/4242/environ", b"A=\xff\0INSTINCT_ACCEPTANCE_JOB=00002-b\0", ["acceptance job 00002-b is running"]),
        ("sys/class/kfd/kfd/proc/4242/vram_1", 4096, ["process 4242 is using a GPU"]),
        ("sys/class/kfd/kfd/proc/4242/vram_1", 0, []),
    ],
)
def test_the_node_looks_for_work_again_just_before_it_reboots(tmp_path, path, content, busy):
    node = write_node(tmp_path / "node")
    node.write(path, content)
    found = condition(Machine(node.root))
    assert (found["busy"], found["gpus"], found["driven_gpus"]) == (busy, 8, 8)
    for _sent_twice in range(2):
        assert start(Machine(node.root), found["boot_id"]) == "".join(busy)
    assert len(node.calls("reboot")) == (0 if busy else 1)
    assert condition(Machine(node.root))["driven_gpus"] == 8


def test_a_running_acceptance_job_counts_as_work(tmp_path):
    node, folder = write_node(tmp_path / "node"), "/var/lib/instinct-acceptance/jobs/00001-a"
    node.write_json(f"{folder}/plan.json", {"format": 1, "owner": "site"})
    with JobStore(Machine(node.root)).locked(f"{folder}/alive"):
        assert condition(Machine(node.root))["busy"] == ["acceptance job 00001-a is running"]


def test_the_node_refuses_a_boot_with_no_driver_or_no_initrd(tmp_path):
    node = write_node(tmp_path / "node", ["fresh_install_arguments"])
    machine = Machine(node.root)
    boot_id = condition(machine)["boot_id"]
    node.remove(SITE_UNIT)
    grub.install(node, "modprobe.blacklist=amdgpu")
    assert "would have no driver" in start(machine, boot_id)
    node.remove(grub.initrd_of(node, node.read("proc/sys/kernel/osrelease")))
    assert "needs the initrd" in start(machine, boot_id) and "needs the initrd" in condition(machine)["obstacles"][0]
    assert not node.calls("reboot")


def test_a_node_that_waits_its_turn_in_a_fabric_job_is_busy_to_both_witnesses(make_site):
    site = make_site(3)

    def witnesses():
        on_node = condition(Machine(site.nodes["node03"].root))["busy"]
        return [["fabric job" in sign for sign in signs] for signs in (work_on_record(site.results, "node03"), on_node)]

    assert witnesses() == [[], []] and not site.results.exists()
    unwanted = ("rdma_loopback", "rdma_host", "rdma_gpu", "rccl_groups", "rccl_cluster")
    options = {"stages": "fabric", "overrides": {f"fabric.{name}": {"enabled": False} for name in unwanted}}
    script_load(site.nodes["node02"], "all_reduce_perf", wait_for="sim/go")
    site.accept(wait=False, **options)
    try:
        assert witnesses() == [[True], [True]]
    finally:
        site.nodes["node02"].write("sim/go", "")
    assert site.accept(**options).passed and witnesses() == [[], []]
