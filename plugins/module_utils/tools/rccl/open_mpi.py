"""Finds the right mpirun, and gives it options that mean the same to Open MPI 4 and 5."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Sequence

from ...base.machine import OWN_PREFIX, Machine, Unreadable
from ...collect.network import Route, daemon_network
from ...collect.programs import libmpi_in
from .request import Launch

OWN_MPI = f"{OWN_PREFIX}/openmpi"
# Where `prepare`, AMD's instructions, CVS and the distributions install it. Whoever built one meant it to be used.
PREFIXES = (
    OWN_MPI,
    "/opt/ompi",
    "/opt/openmpi",
    "{home}/ompi_for_gpu/ompi",
    "{home}/ompi*/install",
    "/usr/lib64/openmpi",
    "/usr/lib64/mpi/gcc/openmpi[45]",
)
SSH_OPTIONS = "-o BatchMode=yes -o ConnectTimeout=20 -o UpdateHostKeys=no"


def home_of(launch: Launch) -> str:
    return f"/home/{launch.user}" if launch.user not in (None, "root") else "/root"


def mpirun_beside(machine: Machine, linked: str) -> str | None:
    """The mpirun of the libmpi in `linked`, which is what ldd printed. Under another one, each rank may run alone."""
    if not (library := libmpi_in(linked)):
        return None
    path = library.removeprefix(machine.sysroot)
    # Ours is a link that leads to another folder on each node, and mpirun's path must hold on all.
    folder = posixpath.dirname(path if path.startswith(f"{OWN_MPI}/") else machine.realpath(path))
    # Debian keeps libraries one level deeper, and its plain `mpirun` may be MPICH's.
    prefixes = (posixpath.dirname(folder), posixpath.dirname(posixpath.dirname(folder)))
    return _first(machine, [f"{prefix}/bin/{name}" for prefix in prefixes for name in ("mpirun.openmpi", "mpirun")])


def find_mpirun(machine: Machine, launch: Launch) -> str:
    """`mpi_folder` holds mpirun or is Open MPI's prefix: CVS has used the one name for both."""
    if launch.mpi_folder:
        folders = [launch.mpi_folder, posixpath.join(launch.mpi_folder, "bin")]
    else:
        patterns = [f"{prefix.format(home=home_of(launch))}/bin" for prefix in PREFIXES]
        built = [folder for pattern in patterns for folder in reversed(machine.glob(pattern))]
        folders = [*launch.path, *machine.tool_folders, *built, ""]
    if found := _first(machine, [posixpath.join(folder, "mpirun") for folder in folders]):
        return found
    raise Unreadable(f"mpirun is not installed{f' in {launch.mpi_folder}' if launch.mpi_folder else ''}")


def _first(machine: Machine, candidates: Sequence[str]) -> str | None:
    return next(filter(None, map(machine.which, candidates)), None)


def site_chooses_interfaces(machine: Machine, launch: Launch, component: str) -> bool:
    """Open MPI refuses to start with both a list to include and a list to exclude, wherever each is set."""
    prefix = posixpath.dirname(posixpath.dirname(launch.mpirun or ""))
    system = "/etc/openmpi" if prefix == "/usr" else f"{prefix}/etc"
    files = (f"{system}/openmpi-mca-params.conf", f"{home_of(launch)}/.openmpi/mca-params.conf")
    texts = [machine.read_value(path) or "" for path in files]
    return bool(re.search(rf"^\s*{component}_if_(in|ex)clude\b", "\n".join([*texts, *launch.launcher_args]), re.M))


def mpirun_command(machine: Machine, launch: Launch, routes: Sequence[Route]) -> list[str]:
    network = "" if site_chooses_interfaces(machine, launch, "oob_tcp") else daemon_network(machine, routes)
    settings = {
        "plm_rsh_no_tree_spawn": "1",
        "plm_rsh_args": SSH_OPTIONS + (f" -F {machine.locate(launch.ssh_config)}" if launch.ssh_config else ""),
        "orte_keep_fqdn_hostnames": "1",
        # By default all share one folder, and an Open MPI 4 that starts beside another can fail to create it.
        "orte_top_session_dir": f"/tmp/ompi.acceptance-{os.urandom(6).hex()}",
        "oob_tcp_if_include": launch.mpi_interface or network,
        "btl_tcp_if_include": launch.mpi_interface,
        "pml": launch.mpi_pml,
    }
    # Called by its full path, mpirun looks for its daemon under the same prefix on the other nodes.
    argv = [str(launch.mpirun)]
    for name, value in settings.items():
        if value and name not in launch.launcher_args:
            argv += ["--mca", name, value]
    # RCCL puts each rank's threads beside its GPU. Open MPI 4 would deal the ranks out to the sockets in turn.
    binding = [] if "--bind-to" in launch.launcher_args else ["--bind-to", "none"]
    return [*argv, "--allow-run-as-root", *binding, *launch.launcher_args]
