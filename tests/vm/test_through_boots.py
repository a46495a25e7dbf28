"""Remedies against real GRUB, and a job under real systemd. AGFHC is the simulator's, and there is no amd-smi.

A boot takes a minute, so these tests share one history: remedies and a reboot, a rollback, a burn-in that meets two
faults, and a crash, whose boot also shows what the rollback left.
"""

import contextlib
import json
import os
import re
import signal
import subprocess
from types import SimpleNamespace

import pytest

from extensions.simulator.subjects.power import reboot
from tests.vm.guest import GPU, JOBS, until
from tests.vm.image import CMDLINE, LOGIN

ARGUMENTS = {"pci=realloc=off", "pci=bfsort", "iommu=pt", "numa_balancing=disable", "modprobe.blacklist=amdgpu"}
FILES = "find /etc /boot/grub/grub.cfg -type f -exec md5sum {} + -o -printf '%p %l %m %u\\n' | sort"
SECRET = "pa55word"
TOOL = "pgrep -f 'agfhc -r [a]ll_lvl5'"
# What an emulated device cannot be.
NOT_A_GPU = (
    *("os.supported", "gpu.count", "gpu.driver", "node.identity", "gpu.pcie_link", "gpu.pcie_errors", "gpu.xgmi"),
    *("gpu.vram", "gpu.partition", "gpu.power_cap", "gpu.idle", "gpu.ecc", "firmware.consistent", "kernel.cmdline"),
)
WAIVER = {"reason": "A guest", "owner": "tests", "expires": "2999-12-31"}
WAIVERS = [{"check": id_, **WAIVER} for id_ in NOT_A_GPU]
# Logged as the node goes down, when the watch can no longer look.
LAST_WORDS = "EDAC MC1: 1 UE on channel 7"


@pytest.fixture(scope="module")
def remedied(guest, tmp_path_factory):
    files, first_boot = guest.run(FILES), guest.boot_id()
    guest.log_out()
    run = guest.play("remediate.yml", tmp_path_factory.mktemp("remedies"), acceptance_reboot=True)
    assert run.passed and guest.boot_id() != first_boot, run.output
    driver = guest.run("systemctl is-active instinct-amdgpu; cat /sys/module/amdgpu/initstate", check=False)
    return SimpleNamespace(files_before=files, cmdline=guest.run("cat /proc/cmdline"), driver=driver)


@pytest.fixture(scope="module")
def rolled_back(guest, remedied, tmp_path_factory):
    run = guest.play("playbooks/rollback.yml", tmp_path_factory.mktemp("rollback"))
    assert run.passed, run.output
    return SimpleNamespace(files=guest.run(FILES), unit=guest.run("systemctl is-active instinct-amdgpu", check=False))


@pytest.fixture(scope="module")
def orphaned(guest, rolled_back, tmp_path_factory):
    """A burn-in whose controller was killed, and whose login was ended."""
    folder = tmp_path_factory.mktemp("burn-in")
    playbook = {"hosts": "all", "gather_facts": False, "roles": ["instinct.acceptance.burn_in"]}
    (folder / "site.yml").write_text(json.dumps([{**playbook, "environment": {"SITE_PASSWORD": SECRET}}]))
    guest.pose_as_gpu()

    def burning_in():
        assert controller.poll() is None, controller.stdout.read()
        return guest.run(TOOL, check=False)

    variables = {"acceptance_stages": "burn_in", "acceptance_waivers": WAIVERS}
    with guest.spawn(folder / "site.yml", folder / "results", **variables) as controller:
        try:
            until(burning_in, "the burn-in")
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(controller.pid, signal.SIGKILL)
    guest.run(f"loginctl terminate-user {LOGIN}", check=False)
    guest.log_out()
    unit = f"instinct-acceptance-{guest.run(f'ls {JOBS}')}"
    return SimpleNamespace(
        results=folder / "results",
        unit=unit,
        restart=guest.run(f"systemctl restart {unit} 2>&1", check=False),
        state=guest.run(f"systemctl is-active {unit}", check=False),
        tool=guest.run(f"cd /proc/$({TOOL}); cat limits environ"),
        stored=guest.run(f"systemctl show {unit}; find {JOBS} -type f -exec cat {{}} + | tr -cd '[:print:]'"),
    )


@pytest.fixture(scope="module")
def crashed_boot(guest, orphaned):
    """The id of the boot that ended in a crash."""
    boot_id = guest.boot_id()
    guest.monitor("pcie_aer_inject_error gpu POISON_TLP")
    seen = f"grep -l 'PCIe Bus Error' {JOBS}/*/*/watch.json | xargs -r grep -l '\"aer_nonfatal\": 1'"
    until(lambda: guest.run(seen, check=False), "the watch to write down the AER error")
    guest.run(f"systemctl kill --signal=STOP {orphaned.unit}; echo '<6>{LAST_WORDS}' > /dev/kmsg")
    until(lambda: guest.run(f"journalctl -k -n 20 | grep '{LAST_WORDS}'", check=False), "the journal")
    guest.run("journalctl --sync; sync")
    guest.reset()
    guest.pose_as_gpu()
    yield boot_id
    guest.stop_posing()
    guest.run(f"rm -r {JOBS}")


def test_remedies_are_in_effect_after_the_reboot(remedied):
    booted = set(remedied.cmdline.split())
    assert booted >= ARGUMENTS | {"pci=noari"} and "iommu=nopt" not in booted
    assert remedied.driver == "active\nlive"


def test_a_rollback_restores_every_file(remedied, rolled_back):
    assert (rolled_back.files, rolled_back.unit) == (remedied.files_before, "inactive")


def test_a_job_outlives_its_controller(orphaned):
    assert "Operation refused" in orphaned.restart and orphaned.state == "active"
    assert f"SITE_PASSWORD={SECRET}" in orphaned.tool
    assert "Max locked memory unlimited" in " ".join(orphaned.tool.split())
    assert SECRET not in orphaned.stored


def test_the_boot_after_a_rollback_has_the_first_command_line(guest, crashed_boot):
    assert guest.run("cat /proc/cmdline").endswith(f" quiet {CMDLINE}")


def test_faults_before_a_crash_still_reject_with_the_reboot_waived(guest, orphaned, crashed_boot):
    waivers = [*WAIVERS, {"check": "agfhc.all_lvl5", "subject": "reboot", **WAIVER}]
    run = guest.play("accept.yml", orphaned.results, acceptance_stages="burn_in", acceptance_waivers=waivers)
    assert run.verdicts() == {"guest": "rejected"}, run.output
    entries = run.entries("guest", "agfhc.all_lvl5")
    faults = [entry for entry in entries if entry["status"] == "fail"]
    assert {entry["subject"] for entry in faults} == {GPU, "host"}, run.output
    assert [entry["status"] for entry in entries if entry["subject"] == "reboot"] == ["waived"]
    step = json.loads((orphaned.results / faults[0]["evidence"]).read_bytes())["data"]
    seen = {(fault["code"], fault["subject"]): fault["text"] for fault in step["hardware_faults"]}
    assert "aer_nonfatal +1" in seen["counter_grew", GPU] and "AER" in seen["kernel_log", GPU]
    assert LAST_WORDS in seen["kernel_log", "host"]
    # The lines of the AER report are one event, and none of them is left over as a warning.
    assert (len(step["watch"]["kernel_log"]["entries"]), step["watch"]["kernel_log"]["gap"]) == (2, "")
    assert run.status("guest", "agfhc.hbm_lvl5") == "not_run" and guest.run(f"ls {JOBS} | wc -l") == "1"


def journal_answers(shell, boot_id):
    """What a journalctl does when it is asked about an earlier boot, with the messages left out."""

    def ask(boot, options=""):
        said = shell(f"journalctl -k -b {boot} --no-pager -o short-monotonic {options} 2>&1; echo exit $?")
        return [line for line in said.replace(boot, "BOOT").splitlines() if not line.startswith("Journal file")]

    def shape(lines):
        return [re.sub(r"^\[ *\d+\.\d{6}\] .*|(?<=^-- cursor: ).*", "...", line) for line in lines]

    boot = boot_id.replace("-", "")
    last = ask(boot, "--show-cursor -n 1")
    cursor = last[1].removeprefix("-- cursor: ").replace("BOOT", boot)
    listed = shell("journalctl --list-boots --no-pager").splitlines()
    return {
        "last": shape(last),
        "from its cursor": ask(boot, f"--show-cursor '--cursor={cursor}'") == last,
        "errors after it": ask(boot, f"-p err '--after-cursor={cursor}'"),
        "with dashes": ask(boot_id),
        "unknown": ask("12" * 16),
        "listed": [re.sub(r"\w{32} .*", "BOOT ...", line) for line in listed[:1] + listed[-2:]],
    }


def test_the_simulator_s_journalctl_serves_an_earlier_boot_as_the_real_one_does(guest, crashed_boot, node):
    def on_simulated_node(script):
        return subprocess.run(["sh", "-c", f"{node}/usr/bin/{script}"], capture_output=True, text=True).stdout

    simulated_boot = node.read("proc/sys/kernel/random/boot_id")
    reboot(node)
    real = journal_answers(lambda script: guest.run(f"set +e; {script}"), crashed_boot)
    assert journal_answers(on_simulated_node, simulated_boot) == real and real["from its cursor"]
