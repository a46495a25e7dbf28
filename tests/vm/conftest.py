import hashlib
import os
import shutil
from pathlib import Path

import ansible
import pytest

from extensions.simulator.fleet import write_node
from extensions.simulator.standin import script_load
from extensions.simulator.subjects.gpu import DRIVER
from extensions.simulator.subjects.pci import DEVICES, GPUS
from tests.support import ROOT
from tests.vm.guest import Guest

BYTECODE = "/var/tmp/bytecode/cpython-311"
NEEDED = ("qemu-system-x86_64", "mmdebstrap", "mke2fs", "sfdisk", "ssh", "setpriv")


def _bytecode_cache():
    """Or each module would be compiled anew at every call. It starts with what the other suites have compiled."""
    files = {"/etc/python3.11/sitecustomize.py": ROOT / "tests/bytecode_cache/sitecustomize.py"}
    cache = Path(os.environ.get("BYTECODE_CACHE", "/var/tmp/bytecode")) / "cpython-311"
    for folder in (ROOT / "plugins", Path(ansible.__file__).parent / "module_utils"):
        names = (hashlib.sha256(source.read_bytes()).hexdigest() for source in folder.rglob("*.py"))
        files |= {f"{BYTECODE}/{name}": cache / name for name in names if (cache / name).exists()}
    return files


def _agfhc(folder):
    """The simulator's, whose first recipe never ends. Each file takes time to unpack, so it gets only what it reads."""
    node = write_node(folder, python="/usr/bin/python3")
    script_load(node, "all_lvl5", hang=True)
    paths = ["sim", "opt/amd", "sys/module", "sys/bus/pci/drivers"]
    files = {f"/opt/simulated/{path}": node / path for path in paths}
    for gpu in GPUS:
        files[f"/opt/simulated/{DEVICES}/{gpu}/driver"] = node / DRIVER
        for name in ("device", "current_compute_partition", "current_memory_partition"):
            files[f"/opt/simulated/{DEVICES}/{gpu}/{name}"] = node / f"{DEVICES}/{gpu}/{name}"
    return files


@pytest.fixture(scope="session")
def guest(tmp_path_factory):
    """One guest serves all the tests, since a boot takes a minute. Each test leaves it fit for any other."""
    missing = [program for program in NEEDED if not shutil.which(program)]
    if os.geteuid() or missing:
        pytest.fail(f"these tests need root and these programs: {', '.join(missing or NEEDED)}", pytrace=False)
    running = Guest(tmp_path_factory.mktemp("vm"))
    try:
        files = {**_bytecode_cache(), **_agfhc(tmp_path_factory.mktemp("simulated"))}
        running.await_boot()
        running.copy_in(files)
        running.run(f"ln -s /opt/simulated/opt/amd /opt/amd; mkdir -p {BYTECODE}; chmod -R a+rwX {BYTECODE}")
        yield running
    finally:
        running.stop()
