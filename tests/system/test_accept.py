"""accept.yml over real ssh and sudo, with no sysroot. Trouble with one node costs only that node."""

import pytest

from tests.system.rig import STATE_FOLDER

HEALTHY, SLOW_LINK, UNREACHABLE, NO_SUDO, CRASHED_TOOL, NO_PYTHON = (f"node0{number}" for number in range(1, 7))


@pytest.fixture(scope="module")
def rig(start_module_rig):
    faults = {HEALTHY: "driver_unloaded", SLOW_LINK: "pcie_slow_bridge", CRASHED_TOOL: "amd_smi_crashes"}
    rig = start_module_rig(6, faults)
    rig.write_inventory({"acceptance_poll_seconds": 2}, {UNREACHABLE: {"ansible_ssh_timeout": 2}})
    rig[UNREACHABLE].cut_link()
    rig[NO_SUDO].refuse_sudo()
    rig[NO_PYTHON].remove("usr/bin/python3")
    return rig


@pytest.fixture(scope="module", autouse=True)
def run(rig):
    return rig.play("accept.yml")


def test_every_node_gets_its_own_verdict(rig, run):
    assert rig.verdicts() == {
        HEALTHY: "accepted",
        SLOW_LINK: "rejected",
        **dict.fromkeys((UNREACHABLE, NO_SUDO, CRASHED_TOOL, NO_PYTHON), "incomplete"),
    }, run.output
    assert (run.returncode, rig.verdict()["simulated"]) == (2, False)
    assert "Traceback" not in run.output


def test_the_healthy_node_had_its_driver_loaded_and_was_tested_as_root(rig):
    assert rig.not_passed(HEALTHY) == {}
    assert rig[HEALTHY].calls("modprobe") == [["modprobe", "amdgpu"]]
    assert {path.stat().st_uid for path in (rig[HEALTHY] / STATE_FOLDER).rglob("results.json")} == {0}


def test_the_summary_names_the_slow_bridge(rig, run):
    entry = rig.not_passed(SLOW_LINK)["gpu.pcie_link"]
    assert (entry["status"], entry["subject"]) == ("fail", "0000:05:00.0")
    assert "0000:01:00.0" in entry["observed"]
    assert "0000:01:00.0" in run.output


@pytest.mark.parametrize(
    ("host", "check", "cause"),
    [
        (UNREACHABLE, "node.access", "unreachable"),
        (NO_SUDO, "node.access", "no root privileges"),
        (CRASHED_TOOL, "gpu.ecc", "signal 11"),
        (NO_PYTHON, "node.access", "the module failed"),
    ],
)
def test_the_cause_is_named_and_nothing_is_stressed(rig, host, check, cause):
    entry = rig.not_passed(host)[check]
    assert entry["status"] == "unknown"
    assert cause in entry["observed"]
    assert rig[host].calls("all_reduce_perf") == [call for call in rig[host].calls("agfhc") if "-r" in call] == []
