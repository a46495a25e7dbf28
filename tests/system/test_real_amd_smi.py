"""AMD's own amd-smi, over a stand-in for its C library: the product reads it, and the simulator agrees with it."""

import json

import pytest
from ansible_collections.instinct.acceptance.plugins.module_utils.base.machine import Machine
from ansible_collections.instinct.acceptance.plugins.module_utils.collect.cper import CperFollower
from ansible_collections.instinct.acceptance.plugins.module_utils.collect.gather import gather
from ansible_collections.instinct.acceptance.plugins.module_utils.collect.smi import throttle_accumulators

from extensions.simulator.catalogue import all_faults, plant
from extensions.simulator.fleet import write_node
from extensions.simulator.subjects.cper import CORRECTED, FATAL, add_record
from extensions.simulator.subjects.gpu import set_state, unload_driver
from extensions.simulator.subjects.pci import DEVICES, GPUS
from extensions.simulator.subjects.thermal import pass_time
from tests.real_amd_smi import use_real_amd_smi
from tests.support import facts_of, findings

SMI_SUBSETS = ["host", "static", "firmware", "idle", "counters"]
SMI_CHECKS = ("gpu.ecc", "gpu.xgmi", "gpu.pcie_errors", "gpu.idle", "gpu.vram", "gpu.power_cap", "firmware.consistent")
# Faults that can share a node: none of them hides another.
SCENES = {
    "healthy": [],
    "errors": ["ecc_uncorrectable", "ecc_deferred", "bad_page_threshold", "bad_pages_no_threshold", "pcie_nak_storm"],
    "links": ["xgmi_link_down", "xgmi_rate_low", "xgmi_narrow", "pcie_replay_storm", "ecc_counts_unreadable"],
    "set-up": ["ecc_reporting_off", "gpu_hot", "vram_short", "power_cap_low", "gpu_firmware_mixed"],
    "new driver": ["gpu_metrics_too_new"],
    "gpu lost": ["gpu_missing"],
}


def printed(facts):
    """Each command's document. The versions of the two tools differ, of course."""
    outputs = {entry["source"]: entry["text"] for entry in facts["raw"] if entry["source"].startswith("amd-smi")}
    return {command: json.loads(text) for command, text in outputs.items() if "version" not in command}


def differences(ours, real, path=""):
    """The simulator may leave keys out, but what it prints must be what the real tool prints."""
    if isinstance(ours, dict) and isinstance(real, dict):
        return [line for key in ours for line in differences(ours[key], real.get(key, "(absent)"), f"{path}.{key}")]
    if isinstance(ours, list) and isinstance(real, list) and len(ours) == len(real):
        return [line for n, pair in enumerate(zip(ours, real)) for line in differences(*pair, f"{path}[{n}]")]
    return [] if ours == real else [f"{path}: {ours!r:.80} against {real!r:.80}"]


@pytest.fixture(scope="module", params=SCENES)
def scene(request, tmp_path_factory):
    """The faults, and one node's facts by the simulator's amd-smi and then by the real one."""
    node = write_node(tmp_path_factory.mktemp("node"), SCENES[request.param])
    simulated = facts_of(node, SMI_SUBSETS)
    return SCENES[request.param], simulated, facts_of(use_real_amd_smi(node), SMI_SUBSETS)


def test_the_simulator_prints_what_the_real_tool_prints(scene):
    _faults, simulated, real = scene
    assert real["unreadable"] == simulated["unreadable"] == {}
    assert list(printed(real)) == list(printed(simulated))
    assert differences(printed(simulated), printed(real))[:9] == []


def test_each_fault_shows_through_the_real_tool(scene):
    names, simulated, real = scene
    for fault in (all_faults()[name] for name in names):
        found = {(finding.status, finding.subject) for finding in findings(fault.check, real)}
        assert (fault.status, fault.subject) in found or (not fault.subject and fault.status in dict(found))
    for check_id in SMI_CHECKS:
        statuses = [finding.status for finding in findings(check_id, real)]
        assert statuses == [finding.status for finding in findings(check_id, simulated)]
        assert names or set(statuses) == {"pass"}


def test_a_lost_link_is_seen_where_the_driver_has_no_port_map(node):
    plant(node, "xgmi_link_down")
    for gpu in GPUS:
        set_state(node, gpu, port_map=False)
    found = findings("gpu.xgmi", facts_of(use_real_amd_smi(node), ["counters"]))
    assert {(finding.status, finding.subject) for finding in found} == {("fail", GPUS[1]), ("fail", GPUS[4])}


def test_partitions_are_read_as_their_gpus(node):
    for gpu in GPUS:
        node.write(f"{DEVICES}/{gpu}/current_compute_partition", "DPX")
    simulated = facts_of(node, ["counters"])
    real = facts_of(use_real_amd_smi(node), ["counters"])
    assert differences(printed(simulated), printed(real))[:9] == []
    assert [gpu["smi_index"] for gpu in real["gpus"].values()] == list(range(0, 16, 2))


def test_without_the_driver_both_say_so(node):
    unload_driver(node)
    simulated = gather(Machine(node.root), ["static"])["unreadable"]["amd-smi static"]
    real = gather(Machine(use_real_amd_smi(node).root), ["static"])["unreadable"]["amd-smi static"]
    assert all("exited 255" in reason and "Drivers not loaded" in reason for reason in (simulated, real))


def test_it_works_inside_a_node_of_the_rig_and_sees_later_faults(start_rig):
    node = use_real_amd_smi(start_rig(1).nodes["node01"])

    def uncorrectable():
        document = json.loads(node.ssh("sudo /opt/rocm/bin/amd-smi metric --ecc --json").stdout)
        return [gpu["ecc"]["total_uncorrectable_count"] for gpu in document["gpu_data"]]

    assert uncorrectable() == [0] * 8
    plant(node, "ecc_uncorrectable")
    assert uncorrectable() == [0, 0, 2, 0, 0, 0, 0, 0]


def test_throttle_counters_and_new_cper_records_come_through_the_real_cli(tmp_path):
    def seen_on(node):
        add_record(node, GPUS[0], FATAL, 9)
        machine = Machine(node.root)
        follower = CperFollower(machine, 60)
        follower.begin()
        add_record(node, GPUS[3], FATAL, 30, 17)
        add_record(node, GPUS[1], CORRECTED, 24)
        plant(node, "hot_vr")
        pass_time(node)
        return follower.new_records(), throttle_accumulators(machine, 60)

    records, counters = seen_on(use_real_amd_smi(write_node(tmp_path / "real")))
    assert [(it["gpu"], it["severity"], it["afids"]) for it in records] == [
        (GPUS[3], "FATAL", [30, 17]),
        (GPUS[1], "NONFATAL-CORRECTED", [24]),
    ]
    assert counters[GPUS[6]]["vr_thermal"] == 360_000
    assert (records, counters) == seen_on(write_node(tmp_path / "ours"))
