"""A node at rest, read from a real kernel, sysfs and journal. There is no amd-smi."""

import gzip

import pytest

from tests.support import Site
from tests.unit.module_utils.capture.test_capture import statuses, unpacked
from tests.vm.image import SERIAL

STAGES = "prerequisites,health"


@pytest.fixture(scope="module")
def original(guest, tmp_path_factory):
    guest.pose_as_gpu()
    guest.run("dmesg --clear")
    yield guest.play("accept.yml", tmp_path_factory.mktemp("original"), acceptance_stages=STAGES)
    guest.stop_posing()


def test_a_clean_journal_stands_in_for_a_cleared_ring_buffer(original):
    found = {original.status("guest", check_id) for check_id in ("log.kernel", "log.driver")}
    assert found <= {"pass", "warn"}, original.output


def test_a_capture_of_real_sysfs_replays_to_the_same_statuses(guest, original, tmp_path):
    run = guest.play("playbooks/capture.yml", tmp_path / "unused", capture_dir=str(tmp_path))
    assert run.passed, run.output
    packed = (tmp_path / "guest.tar.gz").read_bytes()
    assert SERIAL.encode() not in gzip.decompress(packed) and b"52:54:00:12:34:5" not in gzip.decompress(packed)
    replay = Site(tmp_path, {"guest": unpacked(packed, tmp_path / "capture")}).accept(stages=STAGES)
    assert statuses(replay) == statuses(original) and original.status("guest", "gpu.pcie_link") == "fail"
