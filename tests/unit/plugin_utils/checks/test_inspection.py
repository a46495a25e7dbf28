"""Each check that reads a node: it passes, it fails, and it lacks its evidence."""

import copy

import pytest
from ansible_collections.instinct.acceptance.plugins.plugin_utils.model.checks import worst

from extensions.simulator.fleet import write_node
from tests.support import facts_of, findings

GPU = "gpus/0000:05:00.0"
GONE = object()


def logged(severity, category, message, driver=False, count=1):
    entry = {"severity": severity, "category": category, "address": "", "driver": driver, "count": count}
    return {"kernel_log/entries": [{**entry, "message": message, "line": message}]}


def release(name, version, rocm):
    return {"host/os": {"id": name, "version": version, "name": ""}, "host/rocm/version": rocm, "versions": GONE}


CASES = {
    "os.supported": [
        ("pass", release("ubuntu", "24.04", "7.2.4")),
        ("pass", release("ol", "9.5", "7.0.0")),
        ("pass", release("ubuntu", "24.04", "6.4.10")),
        ("fail", release("rocky", "9.6", "7.2.2")),
        ("fail", release("rhel", "9.40", "7.0.0")),
        ("fail", release("debian", "13", "7.0.2")),
        ("unknown", release("ubuntu", "26.04", "10.0")),
        ("unknown", {"host/os": GONE}),
    ],
    "rocm.version": [
        *[("pass", release("ubuntu", "24.04", version)) for version in ("7.0", "7.14.0", "10.0")],
        ("fail", {"host/rocm/version": "6.4.10"}),
        ("fail", {"host/rocm/version": None}),
        ("warn", {"versions/rocm": "6.4.1"}),
        ("unknown", {"host/rocm": GONE}),
    ],
    "kernel.cmdline": [
        ("fail", {"host/cmdline": "ro"}),
        ("fail", {"host/cpu/vendor": "GenuineIntel"}),
        ("unknown", {"host/cmdline": GONE}),
        ("unknown", {"host/cpu": GONE}),
    ],
    "memory.total": [
        ("pass", {"host/memory_kib": 3124588708}),
        ("fail", {"host/memory_kib": 3124588707}),
        ("unknown", {"host/memory_kib": GONE}),
    ],
    "tools.installed": [("fail", {"tools/rvs/path": None}), ("unknown", {"tools": GONE})],
    "env.variables": [
        ("pass", {"host/environment": {"login": {}}}),
        ("fail", {"host/environment/login": {"HIP_FORCE_DEV_KERNARG": "0"}}),
        ("unknown", {"host/environment": GONE}),
    ],
    "bios.iommu": [("fail", {"bios/iommu_units": 0}), ("unknown", {"bios/iommu_units": GONE})],
    "bios.above_4g": [("fail", {f"{GPU}/bar_address": "0x0"}), ("unknown", {f"{GPU}/bar_address": None})],
    "bios.numa": [("fail", {"bios/cpu_numa_nodes": 1}), ("unknown", {"host/cpu/sockets": None})],
    "bios.smt": [("warn", {"bios/smt_active": True}), ("unknown", {"bios/smt_active": None})],
    "firmware.consistent": [
        ("fail", {f"{GPU}/vbios": "1"}),
        ("unknown", {f"{GPU}/firmware": None}),
        *[("unknown", {"host/dmi/bios_version": text}) for text in (None, "N/A", "To Be Filled By O.E.M.")],
        ("warn", {f"{GPU}/firmware_unread": ["PLDM_BUNDLE"]}),
    ],
    "nic.firmware": [
        ("fail", {"host/nic_firmware/bnxt_re0/version": "1.0"}),
        ("warn", {"host/nic_firmware/bnxt_re0/version": None}),
        ("pass", {"host/nic_firmware": {}}),
        ("unknown", {"host/nic_firmware": GONE, "unreadable": {"host.nic_firmware": "refused"}}),
    ],
    "node.identity": [
        ("fail", {f"{GPU}/serial": "1", "gpus/0000:15:00.0/serial": "1"}),
        ("unknown", {f"{GPU}/{key}": None for key in ("serial", "unique_id", "asic_serial")}),
    ],
    "gpu.count": [
        ("fail", {GPU: GONE}),
        ("fail", {f"{GPU}/device_id": "75b3"}),
        ("fail", {"gpus": {}}),
        ("unknown", {"gpus": GONE}),
    ],
    "gpu.driver": [("fail", {f"{GPU}/driver": "vfio-pci"}), ("fail", {"driver/kfd": False}), ("unknown", {"gpus": {}})],
    "gpu.vram": [("fail", {f"{GPU}/vram_mib": 258048}), ("unknown", {f"{GPU}/vram_mib": None})],
    "gpu.partition": [("fail", {f"{GPU}/memory_partition": "NPS2"}), ("unknown", {f"{GPU}/compute_partition": None})],
    "gpu.power_cap": [("warn", {f"{GPU}/power_cap_w": 1000}), ("unknown", {f"{GPU}/power_cap_w": GONE})],
    "gpu.idle": [
        ("fail", {f"{GPU}/idle_samples/0/hotspot_c": 85}),
        ("warn", {f"{GPU}/idle_samples/0/memory_c": 75}),
        ("fail", {f"{GPU}/idle_samples/0/gfx_percent": 1}),
        ("fail", {f"{GPU}/vram_used_mib": 90000}),
        ("unknown", {f"{GPU}/idle_samples/0/gfx_percent": None}),
        ("unknown", {f"{GPU}/idle_samples": GONE}),
    ],
    "gpu.ecc": [
        ("fail", {f"{GPU}/counters/ecc_uncorrectable": 1}),
        ("fail", {f"{GPU}/counters/ecc_deferred": 1}),
        ("warn", {f"{GPU}/counters/ecc_correctable": 1}),
        ("unknown", {f"{GPU}/counters/ecc_uncorrectable": None}),
        ("unknown", {f"{GPU}/bad_pages": GONE}),
        *[("fail", {f"{GPU}/ecc_block_state/{block}": "DISABLED"}) for block in ("UMC", "GFX", "SDMA", "MMHUB")],
        ("unknown", {f"{GPU}/ecc_block_state": None}),
        ("unknown", {f"{GPU}/ecc_blocks": {}}),
        ("unknown", {f"{GPU}/ecc_blocks/UMC/uncorrectable": None}),
        ("warn", {f"{GPU}/ecc_blocks/HDP/uncorrectable": None}),
        ("unknown", {f"{GPU}/counters/ecc_deferred": None}),
        ("warn", {f"{GPU}/counters/ecc_deferred": None, "versions/rocm": "6.0.2"}),
        *[("unknown", {f"{GPU}/bad_pages/{name}": None}) for name in ("retired", "pending", "unreservable")],
        ("pass", {f"{GPU}/bad_page_threshold_exceeded": None}),
        ("warn", {f"{GPU}/bad_pages/retired": 128}),
        ("fail", {f"{GPU}/bad_pages/retired": 128, f"{GPU}/bad_pages/pending": 1}),
        ("fail", {f"{GPU}/bad_pages/retired": 11, f"{GPU}/bad_page_threshold_exceeded": True}),
    ],
    "gpu.pcie_link": [
        *[("fail", {f"{GPU}/hops/{hop}/speed_gts": 16.0}) for hop in range(6)],
        ("fail", {f"{GPU}/hops/5/errors": ["FatalErr"]}),
        ("fail", {f"{GPU}/hops/0/responding": False}),
        ("warn", {f"{GPU}/hops/2/errors": ["NonFatalErr"]}),
        ("pass", {f"{GPU}/hops/2/errors": ["CorrErr", "UnsupReq"]}),
        ("unknown", {f"{GPU}/hops/3/errors": None}),
        ("unknown", {f"{GPU}/hops/3/width": None}),
        ("unknown", {f"{GPU}/hops": []}),
    ],
    "gpu.pcie_errors": [
        ("fail", {f"{GPU}/hops/4/aer/fatal": 1}),
        ("fail", {f"{GPU}/counters/pcie_nak_sent": 101}),
        ("pass", {f"{GPU}/counters/pcie_nak_sent": 100, f"{GPU}/counters/pcie_replay": 100}),
        ("fail", {f"{GPU}/counters/pcie_replay": 101}),
        ("fail", {f"{GPU}/counters/pcie_replay": 101, f"{GPU}/counters/pcie_l0_to_recovery": None}),
        ("fail", {f"{GPU}/counters/pcie_replay_roll_over": 101}),
        ("warn", {f"{GPU}/counters/pcie_replay_roll_over": 1}),
        ("warn", {f"{GPU}/hops/4/aer/fatal": None}),
        ("warn", {f"{GPU}/counters/pcie_nak_sent": None, "versions/rocm": "6.0.2"}),
        *[("unknown", {f"{GPU}/counters/pcie_{name}": None}) for name in ("replay", "replay_roll_over", "nak_sent")],
        ("unknown", {f"{GPU}/counters": GONE}),
    ],
    "gpu.xgmi": [
        ("fail", {f"{GPU}/xgmi_links": list("UUUUUUXX")}),
        ("fail", {f"{GPU}/xgmi_links": [*"UUUUUU", "U/D", "SELF"]}),
        ("fail", {f"{GPU}/counters/xgmi_uncorrectable": 2}),
        ("unknown", {f"{GPU}/xgmi_links": ["N/A"] * 8}),
        ("fail", {f"{GPU}/ecc_block_state/XGMI_WAFL": "DISABLED"}),
        ("unknown", {f"{GPU}/counters/xgmi_uncorrectable": None}),
        *[("fail", {f"{GPU}/{place}xgmi_rate_gbps": 32}) for place in ("", "gpu_metrics/")],
        *[("fail", {f"{GPU}/{place}xgmi_width": 8}) for place in ("", "gpu_metrics/")],
        ("pass", {f"{GPU}/gpu_metrics": None}),
        ("warn", {f"{GPU}/gpu_metrics": None, f"{GPU}/xgmi_rate_gbps": None}),
        ("unknown", {f"{GPU}/xgmi_links": None}),
        ("warn", {f"{GPU}/xgmi_links": None, "versions/rocm": "6.3.3"}),
        ("fail", {f"{GPU}/xgmi_links": None, "versions/rocm": "6.3.3", f"{GPU}/xgmi_links_trained": 6}),
        ("unknown", {f"{GPU}/xgmi_links": None, "versions/rocm": "6.3.3", f"{GPU}/xgmi_links_trained": None}),
        ("unknown", {f"{GPU}/counters": GONE}),
    ],
    "log.driver": [
        ("fail", logged("driver_error", "driver_error", "*ERROR* x", driver=True)),
        ("pass", logged("fault", "machine_check", "x")),
        ("unknown", {"kernel_log": GONE}),
    ],
    "log.kernel": [
        ("fail", logged("fault", "machine_check", "x")),
        ("warn", logged("corrected", "pcie_corrected", "x")),
        ("fail", logged("corrected", "pcie_corrected", "x", count=101)),
        ("warn", logged("suspect", "unrecognised", "x")),
        ("unknown", {"kernel_log/gap": "lost"}),
    ],
}


@pytest.fixture(scope="module")
def healthy(tmp_path_factory):
    return {**facts_of(write_node(tmp_path_factory.mktemp("node"))), "raw": []}


def status(check_id, facts, changes, **limits):
    facts = copy.deepcopy(facts)
    for path, value in changes.items():
        *parents, last = (int(key) if key.isdigit() else key for key in path.split("/"))
        holder = facts
        for key in parents:
            holder = holder[key]
        if value is GONE:
            del holder[last]
        else:
            holder[last] = value
    found = findings(check_id, facts, **limits)
    assert all(
        finding.remedy and "not understood" not in finding.observed for finding in found if finding.status != "pass"
    )
    return worst(finding.status for finding in found)


@pytest.mark.parametrize("check_id", CASES)
def test_passes_on_a_healthy_node_and_never_on_nothing(healthy, check_id):
    assert status(check_id, healthy, {}) == "pass"
    assert {finding.status for finding in findings(check_id, {})} == {"unknown"}


@pytest.mark.parametrize(("check_id", "expected", "changes"), [(id_, *case) for id_ in CASES for case in CASES[id_]])
def test_case(healthy, check_id, expected, changes):
    assert status(check_id, healthy, changes) == expected


def test_the_allow_list_excuses_no_known_fault_and_nothing_unseen(healthy):
    assert status("log.kernel", healthy, logged("suspect", "unrecognised", "Foo failed"), allow="^foo") == "pass"
    assert status("log.kernel", healthy, logged("suspect", "unrecognised", ""), allow=".*") == "warn"
    assert status("log.kernel", healthy, logged("fault", "gpu_reset", "foo"), allow=".*") == "fail"


def test_the_guides_literal_rule_can_be_chosen(healthy):
    assert status("log.kernel", healthy, logged("suspect", "unrecognised", "x"), unrecognised="fail") == "fail"


@pytest.mark.parametrize(
    ("baseline", "expected"), [({"bios": "9"}, "pass"), ({"BIOS": "8"}, "fail"), ({"NIC": "1"}, "unknown")]
)
def test_a_site_baseline(healthy, baseline, expected):
    assert status("firmware.consistent", healthy, {"host/dmi/bios_version": "9"}, baseline=baseline) == expected


@pytest.mark.parametrize(
    ("cause", "expected"),
    [(["Pending hive reset."], "warn"), (["Pending hive reset.", "GPU reset begin!"], "fail"), ([], "fail")],
)
def test_the_reset_that_a_reloaded_driver_makes_is_no_fault(node, cause, expected):
    events = [*cause, "MODE1 reset", "GPU smu mode1 reset", "GPU reset succeeded, trying to resume"]
    node.log(*(f"amdgpu 0000:05:00.0: amdgpu: {event}" for event in events), "[drm] VRAM is lost due to GPU reset!")
    facts = facts_of(node, ["kernel_log"])
    found = [*findings("log.kernel", facts), *findings("log.driver", facts)]
    assert worst(finding.status for finding in found) == expected


@pytest.mark.parametrize(("rocm", "expected"), [("7.1.0", "fail"), ("7.2.0", "unknown"), ("7.2.2", "pass")])
def test_an_os_that_a_later_row_lists_is_not_rejected_between_rows(rocm, expected):
    facts = {"host": {"os": {"id": "rhel", "version": "9.7", "name": ""}, "rocm": {"version": rocm}}}
    assert [finding.status for finding in findings("os.supported", facts)] == [expected]
