"""What amd-smi, the driver and the NICs show, or fail to show, from the node's files to the verdict."""

import functools
import json

import pytest
from ansible_collections.instinct.acceptance.plugins.module_utils.base.machine import Machine
from ansible_collections.instinct.acceptance.plugins.module_utils.jobs.watch import hardware_faults
from ansible_collections.instinct.acceptance.plugins.module_utils.jobs.watcher import Watch
from ansible_collections.instinct.acceptance.plugins.plugin_utils.checks import logs
from ansible_collections.instinct.acceptance.plugins.plugin_utils.checks.under_load import findings_under_load
from ansible_collections.instinct.acceptance.plugins.plugin_utils.model.checks import worst

from extensions.simulator.catalogue import plant
from extensions.simulator.fleet import write_node
from extensions.simulator.subjects.gpu import set_state, unload_driver
from extensions.simulator.subjects.pci import GPUS
from tests.support import facts_of, findings

GPU_SUBSETS = ["host", "static", "idle", "counters"]
SMI_CHECKS = ("gpu.ecc", "gpu.xgmi", "gpu.pcie_errors", "gpu.idle", "gpu.vram", "gpu.power_cap")
INSPECT = ["prerequisites", "health"]


@pytest.fixture(scope="module")
def healthy(tmp_path_factory):
    """Reads one node, for the tests that change only its facts."""
    return functools.partial(facts_of, write_node(tmp_path_factory.mktemp("healthy")))


def status(check_id, facts, profile="mi355x"):
    return worst(finding.status for finding in findings(check_id, facts, profile))


def test_reporting_that_the_command_line_turned_off_fails_once_and_names_the_argument(node):
    node.write("proc/cmdline", node.read("proc/cmdline") + " amdgpu.ras_enable=0")
    facts = facts_of(node, GPU_SUBSETS)
    assert {gpu["counters"]["ecc_uncorrectable"] for gpu in facts["gpus"].values()} == {0}
    for check_id in ("gpu.ecc", "gpu.xgmi"):
        (failure,) = [finding for finding in findings(check_id, facts) if finding.status == "fail"]
        assert "amdgpu.ras_enable=0" in failure.remedy and not failure.lasts


def test_what_a_healthy_node_cannot_show_is_accepted_and_listed(make_site):
    outcome = make_site(1, {"node01": ["aer_firmware_first"]}).accept(stages=INSPECT)
    (entry,) = outcome.entries("node01", "gpu.pcie_errors")
    assert (outcome.passed, entry["status"]) == (True, "warn")
    assert any(entry["observed"] in gap["text"] for gap in outcome.document["not_verified"])


@pytest.mark.parametrize(("release", "xgmi"), [("6.3.3", "warn"), ("6.4.1", "pass"), ("7.0.2", "pass")])
def test_older_releases_accept_a_healthy_node_and_see_a_lost_link(tmp_path, release, xgmi):
    node = write_node(tmp_path, model="mi300x")
    node.write("opt/rocm/.info/version", release)
    facts = facts_of(node, GPU_SUBSETS)
    assert {id_: status(id_, facts, "mi300x") for id_ in SMI_CHECKS} == {
        **dict.fromkeys(SMI_CHECKS, "pass"),
        "gpu.xgmi": xgmi,
    }
    plant(node, "xgmi_link_down", "xgmi_rate_low")
    found = findings("gpu.xgmi", facts_of(node, ["host", "counters"]), "mi300x")
    assert {finding.subject for finding in found if finding.status == "fail"} == {GPUS[1], GPUS[4], GPUS[5]}


@pytest.mark.parametrize(("rate", "width", "expected"), [(32, 16, "warn"), (25, 16, "fail"), (38, 8, "fail")])
def test_all_gpus_slow_alike(node, rate, width, expected):
    for gpu in GPUS:
        set_state(node, gpu, xgmi_rate_gbps=rate, xgmi_width=width)
    assert status("gpu.xgmi", facts_of(node, ["counters"])) == expected


@pytest.mark.parametrize(
    ("rate", "width", "expected"), [(25, None, "fail"), (None, 8, "fail"), (38, None, "warn"), (None, 16, "warn")]
)
def test_a_missing_xgmi_figure_does_not_hide_the_other(healthy, rate, width, expected):
    facts = healthy(["counters"])
    gpu = facts["gpus"][GPUS[0]]
    for witness in (gpu, gpu["gpu_metrics"]):
        witness.update(xgmi_rate_gbps=rate, xgmi_width=width)
    assert status("gpu.xgmi", facts) == expected


def test_pcie_figures_printed_as_those_of_xgmi_are_not_believed(node):
    node.write("opt/rocm/.info/version", "6.4.1")
    facts = facts_of(node, ["counters"])
    assert (facts["gpus"][GPUS[0]]["xgmi_rate_gbps"], status("gpu.xgmi", facts)) == (32, "pass")
    for gpu in facts["gpus"].values():
        gpu["gpu_metrics"] = None
    assert [finding.not_verified for finding in findings("gpu.xgmi", facts)] == [True]


def test_a_metrics_table_that_amd_smi_cannot_decode_is_named_and_hwmon_stands_in(node):
    plant(node, "gpu_metrics_too_new")
    facts = facts_of(node, GPU_SUBSETS)
    assert status("gpu.idle", facts) == status("gpu.ecc", facts) == "pass"
    for check_id in ("gpu.xgmi", "gpu.pcie_errors"):
        (gap,) = findings(check_id, facts)
        assert gap.status == "unknown" and "gpu_metrics 1.9" in gap.observed and "root" not in gap.remedy
    plant(node, "gpu_hot")
    assert status("gpu.idle", facts_of(node, GPU_SUBSETS)) == "fail"


def test_a_format_1_reading_is_accepted_with_its_gaps_listed(node):
    facts = facts_of(node)
    del facts["host"]["nic_firmware"]
    for gpu in facts["gpus"].values():
        for key in ("ecc_blocks", "ecc_block_state", "gpu_metrics", "xgmi_rate_gbps", "xgmi_width", "firmware_unread"):
            del gpu[key]
        gpu["counters"].update(pcie_replay=None, xgmi_uncorrectable=None, ecc_deferred=None)
        gpu["bad_pages"] = dict.fromkeys(gpu["bad_pages"])
    for check_id in ("gpu.ecc", "gpu.xgmi", "gpu.pcie_errors", "nic.firmware"):
        found = [finding for finding in findings(check_id, facts) if finding.status != "pass"]
        assert {(finding.status, finding.not_verified) for finding in found} == {("warn", True)}


def watched(node, during=lambda: None):
    gpus = facts_of(node, ["counters"])["gpus"]
    watch = Watch(Machine(node.root), 60)
    during()
    return json.loads(json.dumps(watch.finish())), gpus


def under_load(watch, gpus):
    return list(findings_under_load({"outcome": "passed", "watch": watch}, {**logs.DEFAULTS}, gpus))


@pytest.mark.parametrize("fault", ["ecc_reporting_off", "ecc_counts_unreadable"])
def test_a_total_of_zero_around_a_step_is_not_believed(node, fault):
    plant(node, fault)
    watch, gpus = watched(node)
    assert [finding.status for finding in under_load(watch, gpus)] == ["unknown"]
    for moment in ("before", "after"):
        del watch[moment]["memory_counted"]  # As format 1 stored it.
    assert [(finding.status, finding.not_verified) for finding in under_load(watch, gpus)] == [("warn", True)]


def test_a_page_retired_during_a_step_fails_it_but_one_that_was_pending_does_not(node):
    set_state(node, GPUS[0], other_pages=["PENDING"])

    def retire():
        set_state(node, GPUS[0], bad_pages=1, other_pages=[])
        set_state(node, GPUS[2], bad_pages=1)

    watch, gpus = watched(node, retire)
    (failure,) = under_load(watch, gpus)
    assert (failure.status, failure.subject, [fault["subject"] for fault in hardware_faults(watch)]) == (
        "fail",
        GPUS[2],
        [GPUS[2]],
    )
    del watch["before"]["counters"][GPUS[2]]["bad_pages"]
    assert [(finding.status, finding.observed) for finding in under_load(watch, gpus)] == [
        ("unknown", "not counted during the test: bad_pages")
    ]


@pytest.mark.parametrize("model", ["mi300x", "mi325x", "mi350x", "mi355x"])
def test_a_virtual_function_is_named_as_one(tmp_path, model):
    (failure,) = findings(
        "gpu.count", facts_of(write_node(tmp_path, ["virtual_functions"], model=model), ["pci"]), model
    )
    assert f"8 x {model.upper()} virtual function" in failure.observed and "bare metal" in failure.remedy


@pytest.fixture(scope="module")
def without_driver(tmp_path_factory):
    return facts_of(write_node(tmp_path_factory.mktemp("node"), ["driver_absent"]), ["host", "pci"])


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("nomodeset", "nomodeset"),
        ("amdgpu.modeset=0", "amdgpu.modeset=0"),
        ("module_blacklist=nouveau,amdgpu", "module_blacklist=nouveau,amdgpu"),
        ("module_blacklist=amdkcl", "module_blacklist=amdkcl"),
        ("vfio-pci.ids=1002:75A3", "vfio-pci.ids=1002:75A3"),
        ("pci-stub.ids=10de:2330,1002:75a3", "pci-stub.ids=10de:2330,1002:75a3"),
        ("nomodeset amdgpu.modeset=1", ""),
        ("amdgpu.modeset=0 amdgpu.modeset=1", ""),
        ("nouveau.modeset=0 modprobe.blacklist=amdgpu vfio-pci.ids=10de:2330", ""),
        ("-- nomodeset", ""),
    ],
)
def test_an_argument_that_keeps_the_driver_out_is_named(without_driver, arguments, named):
    facts = {**without_driver, "host": {"cmdline": f"ro {arguments}"}}
    remedy = f"Remove {named} from" if named else "Install amdgpu-dkms"
    assert [finding.remedy.startswith(remedy) for finding in findings("gpu.driver", facts)] == [True]
    facts["driver"] = {"loaded": True, "kfd": True}
    assert {named in finding.remedy for finding in findings("gpu.driver", facts)} == {True}


def test_the_reported_command_line_with_nomodeset(node, samples):
    node.write("proc/cmdline", (samples / "reports/cmdline-nomodeset.txt").read_text())
    unload_driver(node)
    (failure,) = findings("gpu.driver", facts_of(node, ["host", "pci"]))
    assert failure.status == "fail" and "nomodeset" in failure.remedy


def nic_firmware_entries(make_site, versions, check_id="nic.firmware", **variables):
    site = make_site(len(versions))
    for node, version in zip(site.nodes.values(), versions):
        for device in node.listdir("sys/class/infiniband"):
            node.write(f"sys/class/infiniband/{device}/fw_ver", version)
    outcome = site.accept(stages="prerequisites", **variables)
    return [outcome.entry(host, check_id) for host in site.nodes]


def test_the_node_with_other_nic_firmware_is_named(make_site):
    entries = nic_firmware_entries(make_site, ["2.1", "2.0", "2.1"])
    assert [entry["status"] for entry in entries] == ["pass", "fail", "pass"]
    assert entries[1]["observed"].endswith(" 2.0") and entries[1]["expected"].startswith("2.1")


def test_the_general_baseline_can_name_nic_firmware(make_site):
    overrides = {"firmware.consistent": {"baseline": {"NIC 14e4:1760": "2.1"}}}
    (entry,) = nic_firmware_entries(make_site, ["2.0"], "firmware.consistent", overrides=overrides)
    assert entry["status"] == "fail"


def test_the_reported_nic_firmware_of_two_nodes(make_site, samples):
    versions = (samples / "reports/nic-fw_ver-two-nodes.txt").read_text().split()
    for entry, version in zip(nic_firmware_entries(make_site, versions), versions):
        assert entry["status"] == "unknown" and version in entry["observed"]


def test_little_memory_is_shown_in_a_unit_that_fits():
    assert "(1.2 GiB)" in findings("memory.total", {"host": {"memory_kib": 1258291}})[0].observed


def test_a_transferbench_mismatch_stands_only_until_the_set_up_changes():
    fault = {"kind": "wrong_data", "text": "Unexpected mismatch", "subject": ""}
    (failure,) = findings("transferbench.a2a", {"outcome": "failed", "problems": [], "faults": [fault]}, "mi300x")
    assert (failure.status, failure.lasts) == ("fail", "setup") and "iommu=pt" in failure.remedy


@pytest.mark.parametrize(("reported", "expected"), [("6.0.2", "warn"), ("N/A", "unknown"), ("dev", "unknown")])
def test_only_a_readable_old_release_excuses_a_missing_count(healthy, reported, expected):
    facts = healthy(["static", "counters"])
    facts["versions"]["rocm"] = reported
    facts["gpus"][GPUS[0]]["counters"]["ecc_deferred"] = None
    assert status("gpu.ecc", facts) == expected
