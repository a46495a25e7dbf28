import os
import shutil

import pytest

from tests.vm.guest import Guest

NEEDED = ("qemu-system-x86_64", "mmdebstrap", "mke2fs", "sfdisk", "ssh", "setpriv")


@pytest.fixture(scope="session")
def guest(tmp_path_factory):
    """One guest serves all the tests, since a boot takes a minute. Each test leaves it fit for any other."""
    missing = [program for program in NEEDED if not shutil.which(program)]
    if os.geteuid() or missing:
        pytest.fail(f"these tests need root and these programs: {', '.join(missing or NEEDED)}", pytrace=False)
    running = Guest(tmp_path_factory.mktemp("vm"))
    try:
        running.await_boot()
        yield running
    finally:
        running.stop()
