"""What a node does while it is part of a fabric job counts, although a reboot has wiped it since."""

import contextlib
import os
import signal
from pathlib import Path
from unittest import mock

import pytest
from ansible_collections.instinct.acceptance.plugins.module_utils.base.job_store import FABRIC_WATCHES
from ansible_collections.instinct.acceptance.plugins.module_utils.base.machine import Machine, Unreadable
from ansible_collections.instinct.acceptance.plugins.module_utils.collect.cper import CperFollower
from ansible_collections.instinct.acceptance.plugins.module_utils.jobs.control import Jobs
from ansible_collections.instinct.acceptance.plugins.plugin_utils.run import fabric, fabric_watch

from extensions.simulator.subjects.gpu import add_ecc_errors
from extensions.simulator.subjects.kernel_log import gpu_reset_lines
from extensions.simulator.subjects.nics import netdev_of
from extensions.simulator.subjects.pci import DEVICES, GPUS
from extensions.simulator.subjects.power import reboot
from tests.in_process import real_processes
from tests.support import repair
from tests.unit.plugin_utils.run.test_fabric import RDMA, SETS, without

CHECK = "fabric.node_errors"
RUN = {"stages": "fabric", "overrides": without(*RDMA, *SETS)}


def failures(outcome):
    return {entry["subject"] for entry in outcome.entries("node02", CHECK) if entry["status"] == "fail"}


def test_a_crash_and_what_came_before_it_count_until_a_repair_and_new_traffic(make_site):
    site = make_site(2)
    node = site.nodes["node02"]
    site.accept(wait=False, **RUN)
    node.log(*gpu_reset_lines(GPUS[1]))
    reboot(node)
    outcome = site.accept(**RUN)
    assert failures(outcome) == {GPUS[1], "reboot"} and outcome.status("node01", CHECK) == "pass"
    traffic = node.calls("all_reduce_perf")
    assert failures(site.accept(**RUN)) == {GPUS[1], "reboot"} and node.calls("all_reduce_perf") == traffic
    site.host_variables["node02"]["repairs"] = [repair(CHECK)]
    assert site.accept(**RUN).passed and node.calls("all_reduce_perf") != traffic
    site.results = site.folder / "second"
    assert site.accept(**RUN).passed


def test_new_folders_learn_it_from_a_watch_that_nobody_collected(make_site):
    site = make_site(2)
    site.accept(wait=False, **RUN)
    reboot(site.nodes["node02"])
    for folder in ("second", "third"):
        site.results = site.folder / folder
        assert failures(site.accept(["node02"], stages="health")) == {"reboot"}


@pytest.mark.parametrize("ecc_errors", [0, 2])
def test_a_shutdown_after_the_job_is_no_fault_and_hides_none(make_site, ecc_errors):
    site, start_watch = make_site(2), fabric.start_watch
    node = site.nodes["node02"]
    watches = Jobs(Machine(node.root), FABRIC_WATCHES)

    def really_start(*arguments):
        with real_processes():
            start_watch(*arguments)
        status = Path(f"/proc/{runner()}/status")
        while not int(status.read_text().split("SigCgt:")[1].split()[0], 16) >> (signal.SIGTERM - 1) & 1:
            watches.wait(watches.ids()[0], 0.1)

    def runner():
        return node.read_json(f"{watches.folder(watches.ids()[0])}/runner.json")["pid"]

    with mock.patch.object(fabric, "start_watch", really_start):
        site.accept(wait=False, **RUN)
    add_ecc_errors(node, GPUS[3], ue=ecc_errors)
    os.kill(runner(), signal.SIGTERM)  # As systemd does.
    watches.wait(watches.ids()[0], 60)
    reboot(node)
    outcome = site.accept(**RUN)
    assert failures(outcome) == ({GPUS[3]} if ecc_errors else set()) and not outcome.passed
    assert site.accept(**RUN).passed == (not ecc_errors)


def test_a_node_that_kept_no_watch_is_listed_as_not_verified(make_site):
    with mock.patch.object(fabric, "start_watch"):
        outcome = make_site(2).accept(**RUN)
    assert outcome.status("node02", CHECK) == "warn" and "not watched" in str(outcome.document["not_verified"])


def test_another_folder_sees_a_lost_link_and_waits_for_the_head_of_a_job_that_nobody_collected(make_site):
    site = make_site(2)
    site.accept(**RUN, wait=False)
    site.nodes["node02"].write(f"{netdev_of(2)}/carrier_down_count", 5)
    site.results = site.folder / "another"
    outcome = site.accept(limit=["node02"], stages="performance")
    assert "carrier_down_count +4" in outcome.entry("node02", "nic.counters")["observed"]
    assert outcome.entry("node02", "fabric.launch")["subject"] == "node01"
    assert site.accept(stages="health").entries("node02", "fabric.launch") == []


@pytest.mark.parametrize("loss", ["reboot", "unreadable"])
def test_counters_that_another_folder_cannot_read_are_a_gap_until_new_traffic(make_site, loss):
    site = make_site(2)
    node = site.nodes["node02"]
    with mock.patch.object(fabric_watch, "_record_if_faulty"):  # As after a shutdown in good order.
        site.accept(**RUN, wait=False)
        site.results = site.folder / "another"
        with contextlib.ExitStack() as hidden:
            if loss == "reboot":
                reboot(node)
            else:
                hidden.callback(os.rename, node.path("hidden"), node.path("sys/class/infiniband"))
                os.rename(node.path("sys/class/infiniband"), node.path("hidden"))
            site.accept(stages="performance")
    assert site.accept(stages="health").status("node02", "nic.counters") == "unknown"
    assert site.accept(**RUN).passed


def test_a_sensor_that_one_gpu_lacks_in_a_fabric_job_is_a_gap_until_new_traffic(make_site):
    site = make_site(2)
    sensor = site.nodes["node02"].path(f"{DEVICES}/{GPUS[2]}/hwmon/hwmon0/temp2_input")
    os.rename(sensor, f"{sensor}.gone")
    outcome = site.accept(**RUN)
    assert [(it["status"], it["subject"]) for it in outcome.entries("node02", CHECK)] == [("unknown", GPUS[2])]
    os.rename(f"{sensor}.gone", sensor)
    assert site.accept(**RUN).passed


def test_cper_records_that_cannot_be_read_after_a_fabric_job_are_a_gap(make_site):
    site = make_site(2)
    with mock.patch.object(CperFollower, "new_records", side_effect=Unreadable("amd-smi hung")):
        assert site.accept(**RUN).status("node02", CHECK) == "unknown"
    assert site.accept(**RUN).passed
