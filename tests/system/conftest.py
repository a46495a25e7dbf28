import contextlib
import os
import shutil

import pytest

from tests.system.rig import Rig
from tests.system.rig.cluster import SYSTEM_PATH

NEEDED = ("sshd", "ssh", "sudo", "ip", "unshare", "nsenter", "setpriv", "python3")


@contextlib.contextmanager
def rig_starter(tmp_path_factory):
    """Fails rather than skips, so that a green run of the system tests means that they ran."""
    missing = [program for program in NEEDED if not shutil.which(program, path=SYSTEM_PATH)]
    if os.geteuid() or missing:
        pytest.fail(f"the system tests need root and these programs: {', '.join(missing or NEEDED)}", pytrace=False)
    with contextlib.ExitStack() as rigs:

        def start(count, faults=None, **options):
            return rigs.enter_context(Rig(tmp_path_factory.mktemp("rig"))).start(count, faults, **options)

        yield start


@pytest.fixture
def start_rig(tmp_path_factory):
    """start_rig(count, faults, ...) gives a running Rig, which is stopped after the test."""
    with rig_starter(tmp_path_factory) as start:
        yield start


@pytest.fixture(scope="module")
def start_module_rig(tmp_path_factory):
    """The same, for a rig that the tests of one file share."""
    with rig_starter(tmp_path_factory) as start:
        yield start
