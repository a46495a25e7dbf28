"""A fresh image: its package manager, and the stand-in sources from which `prepare` gets the test tools.

The knob `unavailable` of the topic `packages` lists those that no repository has.
"""

from __future__ import annotations

import importlib
import os

from ..catalogue import fault
from ..node import Node
from ..standin import complain, install, launcher

SET_ASIDE, VERBS = "sim/uninstalled", "usr/lib64/libibverbs.so.1.14.50.0"
BUILD_TOOL = '#!/bin/sh\n# A stand-in, which leaves the work to a stand-in source.\nexec sh ./stand-in-build "$@"'
# The files of each package, under the names that Ubuntu, RHEL and SLES give it.
PACKAGES = {
    "rocm-validation-suite": ["opt/rocm/bin/rvs"],
    "rocblas-clients": ["opt/rocm/bin/rocblas-bench"],
    "dmidecode": ["usr/sbin/dmidecode"],
    "nvme-cli": ["usr/sbin/nvme"],
    "ipmitool": ["usr/bin/ipmitool"],
    "lldpd": ["usr/sbin/lldpcli"],
    "ethtool": ["usr/sbin/ethtool"],
    "ibverbs-utils libibverbs-utils": ["usr/bin/ibv_devinfo"],
    **{name: [f"usr/bin/{name}"] for name in ("stressapptest", "stress-ng", "fio")},
    **{name: [f"usr/bin/{name}"] for name in ("gcc", "make", "cmake", "perl", "bzip2", "autoconf", "automake")},
    "git git-core": ["usr/bin/git"],
    "g++ gcc-c++": ["usr/bin/g++"],
    "libtool": ["usr/bin/libtoolize"],
    "ibverbs-providers libibverbs libibverbs1": ["usr/lib64/libibverbs.so.1", VERBS],
    "libibverbs-dev": ["usr/include/infiniband/verbs.h"],
    "librdmacm-dev": ["usr/include/rdma/rdma_cma.h"],
    "libibumad-dev": ["usr/include/infiniband/umad.h"],
    "rdma-core-devel": [f"usr/include/{name}.h" for name in ("infiniband/verbs", "infiniband/umad", "rdma/rdma_cma")],
    "libpci-dev pciutils-devel": ["usr/include/pci/pci.h"],
    "libnuma-dev numactl-devel libnuma-devel": ["usr/include/numa.h"],
    "librdmacm1 librdmacm": ["usr/lib64/librdmacm.so.1"],
    "libibumad3 libibumad": ["usr/lib64/libibumad.so.3"],
    "libpci3 pciutils-libs": ["usr/lib64/libpci.so.3"],
    "libnuma1 numactl-libs": ["usr/lib64/libnuma.so.1"],
}
DEPENDS = {"libibverbs-dev": "ibverbs-providers", "librdmacm-dev": "ibverbs-providers", "rdma-core-devel": "libibverbs"}
# For each tool, the subject that has its programs, and where its real build leaves them.
SOURCES = {
    "openmpi": ("mpi", '"${2#DESTDIR=}$(cat prefix)/bin"'),
    "rccl-tests": ("rccl", "build"),
    "perftest": ("perftest", "."),
    "transferbench": ("transferbench", "."),
    "babelstream": ("benchmarks", "build"),
    "agfhc": ("agfhc", '"$root/opt/amd/agfhc"'),
}
SCRIPTS = {
    "autogen.sh": "",
    "configure": 'echo "${1#--prefix=}" >prefix',
    "install": 'root=$PWD\nuntil [ -e "$root/sim/node.json" ]; do [ -n "$root" ] || exit 1; root=${root%/*}; done\n'
    '[ -e "$root/opt/rocm/bin/rvs" ] || { echo RVS is not installed; exit 1; }\n'
    '. ./stand-in-build\necho "AGFHC Installation Succeeded!"',
}


def _programs_of(subject: str) -> list[str]:
    paths = importlib.import_module(f".{subject}", __package__).PROGRAMS
    return [path for path in paths if not path.endswith("rocblas-bench")]


def source_files(tool: str, python: str) -> dict[str, str]:
    subject, folder = SOURCES[tool]
    only_install = '[ "$1" = install ] || exit 0\n' * (tool == "openmpi")
    return {
        ".stand-in": "",
        "stand-in-build": f"{only_install}mkdir -p {folder} && cp programs/* {folder}\n",
        **{name: f"#!/bin/sh\n{script}\n" for name, script in SCRIPTS.items()},
        **{f"programs/{os.path.basename(path)}": launcher(python, subject, path) for path in _programs_of(subject)},
    }


def write_source(path: str | os.PathLike[str], files: dict[str, str]) -> None:
    """The same files give the same digest."""
    import gzip
    import io
    import tarfile

    with gzip.GzipFile(path, "wb", mtime=0) as packed, tarfile.open(fileobj=packed, mode="w") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(f"source/{name}")
            entry.size, entry.mode = len(text.encode()), 0o755
            archive.addfile(entry, io.BytesIO(text.encode()))


def _files_of(node: Node, package: str) -> list[str] | None:
    found = (files for names, files in PACKAGES.items() if package in names.split())
    return None if package in node.knobs("packages").get("unavailable", []) else next(found, None)


def _set_aside(node: Node, path: str) -> None:
    if node.exists(path):
        os.makedirs(os.path.dirname(node.path(f"{SET_ASIDE}/{path}")), exist_ok=True)
        os.replace(node.path(path), node.path(f"{SET_ASIDE}/{path}"))


def _put(node: Node, path: str) -> None:
    if node.exists(f"{SET_ASIDE}/{path}"):
        os.replace(node.path(f"{SET_ASIDE}/{path}"), node.path(path))
    elif path == "opt/rocm/bin/rvs":
        install(node, "rvs", path)
    else:
        node.write(path, *((BUILD_TOOL, 0o755) if "bin/" in path else ("the distribution's",)))


def package_manager(node: Node, argv: list[str]) -> int:
    action, *asked = (word for word in argv[1:] if not word.startswith("-"))
    names = [os.path.splitext(os.path.basename(name))[0] if "/" in name else name for name in asked]
    if unknown := [name for name in names if not _files_of(node, name)]:
        words = {
            "apt-get": ("E: Unable to locate package {}", 100),
            "dnf": ("Error: Unable to find a match: {}", 1),
            "zypper": ("No provider of '{}' found.", 104),
        }[argv[0]]
        return complain(words[0].format(unknown[0]), words[1])
    if action == "install":
        names = list(dict.fromkeys([*(DEPENDS[name] for name in names if name in DEPENDS), *names]))
    if "--simulate" in argv:
        print(*(f"Inst {name} (1.0 simulated [amd64])" for name in names), sep="\n")
    elif "--assumeno" in argv:
        print("Installing:", *(f" {name}  x86_64  1.0-1  simulated  1 k" for name in names), sep="\n")
        print("\nTransaction Summary")
        return complain("Operation aborted.")
    elif "--dry-run" in argv:
        print(f"The following {len(names)} NEW packages are going to be installed:\n  {' '.join(names)}")
    else:
        for path in (path for name in names for path in _files_of(node, name) or []):
            (_put if action == "install" else _set_aside)(node, path)
    return 0


PROGRAMS = {f"usr/bin/{name}": package_manager for name in ("apt-get", "dnf", "zypper")}


@fault("tools.installed")
def no_tools(node: Node) -> None:
    """A fresh image with ROCm, and none of the test tools. `prepare` installs them."""
    for path in (path for files in PACKAGES.values() for path in files):
        _set_aside(node, path)
    for path in (path for subject, _folder in SOURCES.values() for path in _programs_of(subject)):
        node.remove(path)
    node.remove("opt/amd/agfhc")
