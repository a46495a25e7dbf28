import pytest
from ansible_collections.instinct.acceptance.plugins.module_utils.base.machine import Machine
from ansible_collections.instinct.acceptance.plugins.module_utils.collect.network import (
    address_for_peer,
    usable_address,
)
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.rccl.launch import with_mpirun
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.rccl.open_mpi import mpirun_beside
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.rccl.request import Launch
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.rccl.srun import srun_options

from extensions.simulator.node import Node


def machine_with(folder, **scripts):
    for path, script in scripts.items():
        Node(folder).write(path if "/" in path else f"usr/bin/{path}", f"#!/bin/sh\n{script}", 0o755)
    return Machine(str(folder))


@pytest.mark.parametrize(
    ("library", "mpirun"),
    [
        ("/srv/mpi 5/lib/libmpi.so.40 (0x7f00)", "/srv/mpi 5/bin/mpirun"),
        ("/usr/lib/x86_64-linux-gnu/libmpi.so.40 (0x7f00)", "/usr/bin/mpirun.openmpi"),
        ("not found", None),
    ],
)
def test_mpirun_is_the_one_beside_the_library(tmp_path, library, mpirun):
    machine = machine_with(tmp_path, **dict.fromkeys(("mpirun", "mpirun.openmpi", "srv/mpi 5/bin/mpirun"), ""))
    assert mpirun_beside(machine, f"\tlibc.so.6 => /lib/libc.so.6 (0x1)\n\tlibmpi.so.40 => {library}\n") == mpirun


def test_without_a_library_to_go_by_a_build_wins_over_the_distribution_and_the_site_over_both(tmp_path):
    machine = machine_with(tmp_path, **dict.fromkeys(("mpirun", "root/ompi-5.0.10/install/bin/mpirun"), ""))
    prefix = "/root/ompi-5.0.10/install"
    Node(tmp_path).write(f"{prefix}/lib/libmpi.so.40", "")
    launch = with_mpirun(machine, Launch("mpirun", library_path=["/site"]), None)
    assert (launch.mpirun, launch.library_path) == (f"{prefix}/bin/mpirun", ["/site", f"{prefix}/lib"])
    assert with_mpirun(machine, Launch("mpirun", mpi_folder="/usr"), None).mpirun == "/usr/bin/mpirun"


@pytest.mark.parametrize(
    ("resources", "arguments", "asked"),
    [
        ("gpu:8", [], ["--gres=gpu:8", "--mem=0"]),
        ("nic:2,gpu:355x:4(S:0),gpu:355x:4(S:1)", ["--mem-bind=none", "--gres-flags=x"], ["--gres=gpu:8", "--mem=0"]),
        ("(null)", [], ["--mem=0"]),
        ("gpu:8", ["--gpus-per-node=8", "--mem", "1T"], []),
    ],
)
def test_srun_asks_for_the_gpus_that_slurm_manages_and_all_memory(tmp_path, resources, arguments, asked):
    machine = machine_with(tmp_path, sinfo=f"echo 'a 10.0.0.1 {resources}'")
    options = srun_options(machine, Launch("srun", launcher_args=arguments), ["a"], 1, 60)
    assert [word for word in options if word.startswith(("--gres=", "--mem="))] == asked


def test_srun_asks_for_no_gpus_where_slurm_would_refuse_the_step(tmp_path):
    machine = machine_with(tmp_path, sinfo="echo a a gpu:8", scontrol="echo SelectType = select/linear")
    assert "--gres=gpu:8" not in srun_options(machine, Launch("srun"), ["a"], 1, 60)


def test_names_that_only_some_can_resolve_become_addresses(tmp_path):
    machine = machine_with(
        tmp_path,
        getent='case $2 in head) echo "127.0.1.1 STREAM";; other) echo "10.0.0.2 STREAM";; *) exit 2;; esac',
        ip='case $4 in 127*) echo "local $4 dev lo src 127.0.0.1";; *) echo "$4 dev eno1 src 10.0.0.1";; esac',
    )
    assert [address_for_peer(machine, *pair) for pair in (("other", "head"), ("head", "other"))] == [
        "10.0.0.1",
        "10.0.0.2",
    ]
    nodes = [{"address": name, "default_address": "10.0.0.9"} for name in ("other", "alias")]
    assert [usable_address(machine, node["address"], node["default_address"]) for node in nodes] == [
        "other",
        "10.0.0.9",
    ]
