"""Real Open MPI on the nodes, with a real MPI program in the place of rccl-tests."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
PREFIXES = {4: Path("/usr"), 5: CACHE / "instinct-acceptance/openmpi-5"}
SOURCE = Path(__file__).parents[1] / "mpi_perf.c"
PROGRAM = "opt/rccl-tests/build/all_reduce_perf"
# Meets its peer over TCP as perftest does, and gives up at once when no server is listening yet.
PERFTEST = """#!/usr/bin/python3 -IS
import _socket, sys
link = _socket.socket()
link.setsockopt(_socket.SOL_SOCKET, _socket.SO_REUSEADDR, 1)
if "--help" in sys.argv:
    sys.exit("--use_rocm --use_rocm_dmabuf")
print(*sys.argv[1:], file=open("/var/tmp/ranks/perftest", "a"))
if sys.argv[-1].startswith("-"):
    link.bind(("", 18515))
    link.listen()
    link._accept()
elif link.connect_ex((sys.argv[-1], 18515)):
    sys.exit("Couldn't connect to " + sys.argv[-1])
print(" #bytes #iterations BW peak[Gb/sec] BW average[Gb/sec] MsgRate[Mpps]\\n 8388608 5000 780 779 0.011608")
"""


def build(version, folder):
    """The benchmark, linked against that Open MPI."""
    compiler = PREFIXES[version] / "bin/mpicc"
    if not compiler.exists():
        pytest.fail(f"Open MPI {version} is missing; .ci/run installs it", pytrace=False)
    subprocess.run([compiler, SOURCE, "-o", folder / "perf"], check=True, env={**os.environ, "OMPI_CC": "cc"})
    return (folder / "perf").read_bytes()


def install(node, program, version):
    """Debian's Open MPI 4 is on every node in any case, as /usr/bin/mpirun."""
    node.write(PROGRAM, program, 0o755)
    node.write("usr/bin/ib_write_bw", PERFTEST, 0o755)
    forget_ranks(node)
    if version != 4:
        shutil.copytree(PREFIXES[version], node / str(PREFIXES[version]), symlinks=True, copy_function=_link_or_copy)


def _link_or_copy(source, target):
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


def forget_ranks(node):
    node.remove("var/tmp/ranks")
    (node / "var/tmp/ranks").mkdir()
    (node / "var/tmp/ranks").chmod(0o777)


def rank_environments(node):
    files = [node.read(f"var/tmp/ranks/{name}") for name in node.listdir("var/tmp/ranks") if name.isdecimal()]
    return [dict(line.partition("=")[::2] for line in text.splitlines()) for text in files]
