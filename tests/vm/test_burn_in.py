"""accept.yml on a real kernel, journal and systemd. AGFHC is the simulator's, and there is no amd-smi."""

import contextlib
import gzip
import io
import json
import os
import signal
import tarfile

import pytest

from extensions.simulator.fleet import write_node
from extensions.simulator.standin import script_load
from tests.support import Site
from tests.unit.module_utils.capture.test_capture import statuses, unpacked
from tests.vm.guest import GPU, until
from tests.vm.image import LOGIN, SERIAL

JOBS = "/var/lib/instinct-acceptance/jobs"
SECRET = "pa55word"
# What an emulated device cannot be.
NOT_A_GPU = (
    *("os.supported", "gpu.count", "gpu.driver", "node.identity", "gpu.pcie_link", "gpu.pcie_errors", "gpu.xgmi"),
    *("gpu.vram", "gpu.partition", "gpu.power_cap", "gpu.idle", "gpu.ecc", "firmware.consistent", "kernel.cmdline"),
)
WAIVERS = [{"check": id_, "reason": "A guest", "owner": "tests", "expires": "2999-12-31"} for id_ in NOT_A_GPU]


@pytest.fixture
def gpu(guest, tmp_path):
    """The device's ids become an MI355X's, and AGFHC's first recipe runs until the file /opt/simulated/go exists."""
    node = write_node(tmp_path / "simulated", python="/usr/bin/python3")
    script_load(node, "all_lvl5", wait_for="go")
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        for path in ("sim", "opt/amd", "sys/bus/pci", "sys/devices", "sys/module"):
            archive.add(node / path, f"simulated/{path}")
    guest.run("tar -x -C /opt; ln -s /opt/simulated/opt/amd /opt/amd", stdin=packed.getvalue())
    ids = {"vendor": "0x1002", "device": "0x75a3", "class": "0x120000"}
    folder = f"/sys/bus/pci/devices/{GPU}"
    guest.run("; ".join(f"echo {id_} > /run/{name}; mount -B /run/{name} {folder}/{name}" for name, id_ in ids.items()))
    yield GPU
    guest.run(f"umount {folder}/vendor {folder}/device {folder}/class; rm -rf /opt/amd /opt/simulated {JOBS}")


def test_a_clean_journal_stands_in_for_a_cleared_ring_buffer(guest, tmp_path):
    guest.run("dmesg --clear")
    run = guest.play("accept.yml", tmp_path, acceptance_stages="health")
    statuses = {run.status("guest", check_id) for check_id in ("log.kernel", "log.driver")}
    assert statuses <= {"pass", "warn"}, run.output


def test_a_capture_of_real_sysfs_replays_to_the_same_statuses(guest, gpu, tmp_path):
    stages = {"acceptance_stages": "prerequisites,health"}
    original = guest.play("accept.yml", tmp_path / "original", **stages)
    run = guest.play("playbooks/capture.yml", tmp_path / "unused", capture_dir=str(tmp_path))
    assert run.passed, run.output
    packed = (tmp_path / "guest.tar.gz").read_bytes()
    assert SERIAL.encode() not in gzip.decompress(packed) and b"52:54:00:12:34:5" not in gzip.decompress(packed)
    replay = Site(tmp_path, {"guest": unpacked(packed, tmp_path / "capture")}).accept(stages="prerequisites,health")
    assert statuses(replay) == statuses(original) and original.status("guest", "gpu.pcie_link") == "fail"


def test_a_job_outlives_its_controller_and_reports_an_aer_error(guest, gpu, tmp_path):
    variables = {"acceptance_stages": "burn_in", "acceptance_waivers": WAIVERS}
    playbook = {"hosts": "all", "gather_facts": False, "roles": ["instinct.acceptance.burn_in"]}
    (tmp_path / "site.yml").write_text(json.dumps([{**playbook, "environment": {"SITE_PASSWORD": SECRET}}]))

    def burning_in():
        assert controller.poll() is None, controller.stdout.read()
        return guest.run("pgrep -f 'agfhc -r [a]ll_lvl5'", check=False)

    with guest.spawn(tmp_path / "site.yml", tmp_path / "results", **variables) as controller:
        try:
            until(burning_in, "the burn-in")
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(controller.pid, signal.SIGKILL)
    guest.run(f"loginctl terminate-user {LOGIN}", check=False)
    unit = f"instinct-acceptance-{guest.run(f'ls {JOBS}')}"
    assert "Operation refused" in guest.run(f"systemctl restart {unit} 2>&1", check=False)
    assert guest.run(f"systemctl is-active {unit}") == "active"
    tool = guest.run("cd /proc/$(pgrep -f 'agfhc -r [a]ll_lvl5'); cat limits environ")
    assert f"SITE_PASSWORD={SECRET}" in tool and "Max locked memory unlimited" in " ".join(tool.split())
    assert SECRET not in guest.run(f"systemctl show {unit}; find {JOBS} -type f -exec cat {{}} + | tr -cd '[:print:]'")

    guest.monitor("pcie_aer_inject_error gpu POISON_TLP")
    until(lambda: guest.run("dmesg | grep 'PCIe Bus Error'", check=False), "the AER report")
    guest.run("touch /opt/simulated/go")
    run = guest.play("accept.yml", tmp_path / "results", **variables)
    assert run.verdicts() == {"guest": "rejected"}, run.output
    faults = [entry for entry in run.entries("guest", "agfhc.all_lvl5") if entry["status"] == "fail"]
    assert {entry["subject"] for entry in faults} == {gpu}, run.output
    assert "aer_nonfatal +1" in json.dumps(faults) and "logged during the test" in json.dumps(faults)
    assert "allow" not in json.dumps(run.entries("guest", "agfhc.all_lvl5"))
    assert run.status("guest", "agfhc.hbm_lvl5") == "not_run" and guest.run(f"ls {JOBS} | wc -l") == "1"
