"""A fault that goes away by itself, or behind a change that cannot explain it, still counts."""

import os
import shutil

import pytest
from ansible_collections.instinct.acceptance.plugins.plugin_utils.records.archive import Archive

from extensions.simulator.catalogue import plant
from extensions.simulator.standin import break_program
from extensions.simulator.subjects import agfhc, nics
from extensions.simulator.subjects.gpu import add_ecc_errors, fit_gpu, set_state, show_topology, state, swap_gpu
from extensions.simulator.subjects.pci import DEVICES, GPUS, add_aer_errors
from extensions.simulator.subjects.power import reboot
from tests.support import repair
from tests.unit.plugin_utils.run.test_fabric import SETS, without
from tests.unit.plugin_utils.verdict.test_ledger import GPU, RCCL_PAIRS_ONLY, health, lasting, narrow

NEW_GUID = "0200:00ff:feaa:bbcc"


def guid_file(node, rail):
    return f"sys/class/infiniband/{nics.device_of(node, rail)}/node_guid"


def pull(node, address):
    """Returns the function that puts the device back."""
    link, shelf = node / f"{DEVICES}/{address}", node / "sim/pulled"
    target, folder = os.readlink(link), link.resolve()
    shutil.move(folder, shelf)
    link.unlink()
    show_topology(node)

    def put_back():
        shutil.move(shelf, folder)
        link.symlink_to(target)
        show_topology(node)

    return put_back


def fabric(site, **variables):
    return site.accept(stages="fabric", overrides=RCCL_PAIRS_ONLY, **variables)


@pytest.mark.parametrize(
    "cap, environment, limits, status",
    [
        (1300, "", {}, "fail"),
        (1400, "NCCL_DEBUG=INFO", {"iterations": 1, "env": {"NCCL_DEBUG_SUBSYS": "INIT"}}, "fail"),
        (1400, "HSA_NO_SCRATCH_RECLAIM=1", {}, "pass"),
        (1400, "", {"env": {"HSA_NO_SCRATCH_RECLAIM": "1"}}, "pass"),
    ],
)
def test_a_hang_is_explained_by_a_setting_and_not_by_a_lighter_test(make, cap, environment, limits, status):
    site, node = make(1, {"node01": ["rccl_gpu_hang"]})
    site.accept()
    node.remove("sim/knobs/loads.json")
    set_state(node, GPU, power_cap_w=cap)
    node.append("etc/environment", environment)
    assert site.accept(overrides={"rccl.all_reduce": limits}).status("node01", "rccl.all_reduce") == status


@pytest.mark.parametrize("before, after, status", [("", "NCCL_DEBUG=INFO", "fail"), ("NCCL_DEBUG=TRACE", "", "pass")])
def test_less_logging_can_explain_a_better_figure_and_more_cannot(make, before, after, status):
    site, node = make(1, {"node01": ["rccl_slow"]})
    node.write("etc/environment", before)
    site.accept()
    node.remove("sim/knobs/rccl.json")
    node.write("etc/environment", after)
    assert site.accept(force=True).status("node01", "rccl.all_reduce") == status


def test_work_on_other_rails_does_not_explain_a_slow_one(make):
    site, node, *_partners = make(3, {"node01": ["rail_slow"]})
    others = without(*SETS, "fabric.rdma_loopback", "fabric.rdma_gpu", "fabric.rccl_pairs")
    run = {"stages": "fabric", "overrides": others}
    site.accept(**run)
    node.remove("sim/knobs/fabric.json")
    swap_gpu(node, GPUS[0])
    node.write(guid_file(node, 1), NEW_GUID)
    assert site.accept(fabric_env={"NCCL_ALGO": "Ring"}, **run).status("node01", "fabric.rdma_host") == "fail"
    node.write(f"sys/class/infiniband/{nics.device_of(node, 7)}/fw_ver", "233.1.135.7")
    assert site.accept(**run).status("node01", "fabric.rdma_host") == "pass"


@pytest.mark.parametrize("check", ["gpu.idle", "gpu.xgmi"])
def test_the_driver_shows_a_fault_where_amd_smi_has_died(make, check):
    site, node = make()
    break_program(node, "amd-smi", "crash")
    assert health(site).status("node01", check) == "unknown"
    set_state(node, GPU, hotspot_c=99, xgmi=[port.replace("U", "D") for port in state(node, GPU)["xgmi"]])
    node.write(f"{DEVICES}/{GPU}/xgmi_num_links", "01 " * 7)  # As it was when the driver loaded.
    health(site)
    break_program(node, "amd-smi", None)
    fit_gpu(node, GPU, 0)
    reboot(node)
    assert health(site).status("node01", check) == "fail"


def test_editing_the_record_of_a_repair_that_did_not_hold_makes_no_second_repair(make):
    site, node = make()

    def fails_once(repairs):
        narrow(node, 8)
        found = [it["id"] for it in lasting(health(site, repairs=repairs)) if it["open_on"]]
        narrow(node, 16)
        reboot(node)
        return found

    first = repair(finding=fails_once([]))
    assert health(site, repairs=[first]).passed
    again = fails_once([first])
    entry = health(site, repairs=[repair(finding=again), repair("gpu.pcie_link", ticket="t-1")]).entry(
        "node01", "gpu.pcie_link"
    )
    assert entry["status"] == "fail" and "another ticket or date" in entry["remedy"]
    assert health(site, repairs=[repair(finding=again, ticket="T-2")]).passed


def test_a_repair_does_not_clear_a_gpu_that_was_out_of_the_server(make):
    site, node = make()
    add_ecc_errors(node, GPU, ue=1)
    health(site)
    reboot(node)
    put_back = pull(node, GPU)
    health(site, repairs=[repair("gpu.ecc")])
    put_back()
    reboot(node)
    assert health(site, repairs=[repair("gpu.ecc"), repair("gpu.count")]).status("node01", "gpu.ecc") == "fail"
    assert health(site, repairs=[repair("gpu.ecc", ticket="T-2")]).passed


def test_a_port_that_ran_at_half_speed_needs_a_repair(make):
    site, node, _partner = make(2, {"node01": ["nic_at_200g"]})
    fabric(site)
    node.write(f"{nics.netdev_of(2)}/speed", 400000)
    assert fabric(site).status("node01", "nic.ports") == "fail"
    assert fabric(site, repairs=[repair("nic.ports")]).passed


@pytest.mark.parametrize("missing, replaced, status", [(1, False, "fail"), (1, True, "pass"), (8, False, "pass")])
def test_one_nic_that_vanished_is_a_fault_and_a_driver_that_was_not_loaded_is_none(make, missing, replaced, status):
    site, node, _partner = make(2)
    health(site)
    folders = [(node / f"{DEVICES}/{nics.address_of(rail)}/infiniband").resolve() for rail in range(missing)]
    for folder in folders:
        folder.rename(folder.with_name("gone"))
    assert fabric(site).status("node01", "nic.topology") == "fail"
    for folder in folders:
        folder.with_name("gone").rename(folder)
    if replaced:
        node.write(guid_file(node, 0), NEW_GUID)
    assert fabric(site).status("node01", "nic.topology") == status


def test_uncorrectable_pcie_errors_of_a_nic_count_and_those_of_a_gpu_are_not_its(make):
    site, first, second = make(2)
    add_aer_errors(first, nics.address_of(3), "fatal", 2)
    add_aer_errors(second, GPUS[3], "fatal", 2)
    fabric(site)
    reboot(first)
    outcome = fabric(site)
    assert [outcome.status(host, "nic.pcie_link") for host in site.nodes] == ["fail", "pass"]


def test_links_train_anew_at_each_boot_so_the_nics_are_read_again_and_no_traffic_is_repeated(make):
    site, first, second = make(2)
    fabric(site)
    traffic = first.calls("all_reduce_perf")
    reboot(first)
    outcome = health(site, overrides=RCCL_PAIRS_ONLY)
    assert [outcome.status(host, "nic.pcie_link") for host in site.nodes] == ["not_run", "pass"]
    assert fabric(site).passed and first.calls("all_reduce_perf") == traffic
    plant(second, "nic_narrow_pcie")
    assert fabric(site).status("node02", "nic.pcie_link") == "fail"


@pytest.mark.parametrize("folder", ["results", "another"])
def test_a_sites_limit_that_the_watch_saw_broken_stays_until_it_passes(make, monkeypatch, folder):
    def fifty_naks(*_load):
        set_state(node, GPU, pcie={**state(node, GPU)["pcie"], "nak_sent_count": 50})

    def burn_in(**variables):
        site.accept(wait=False, **variables)
        reboot(node)

    site, node = make()
    with monkeypatch.context() as patch:
        patch.setattr(agfhc, "run_load", fifty_naks)
        burn_in(overrides={"gpu.pcie_errors": {"max_retries": 10}})
        site.accept(overrides={"gpu.pcie_errors": {"max_retries": 10}})
        site.results = site.folder / folder
        entry = site.accept().entry("node01", "agfhc.hbm_lvl5")
        assert (entry["status"], entry["expected"]) == ("fail", "at most 10 recoveries, replays or NAKs")
        burn_in(repairs=[repair("agfhc.hbm_lvl5"), repair("rccl.all_reduce")])
    assert "a repeat of" in site.accept().entry("node01", "agfhc.hbm_lvl5")["observed"]
    assert site.accept(overrides={}).verdicts() == {"node01": "accepted"}


def test_no_idle_change_explains_a_hang_however_it_is_made(make):
    def all_reduce(**limits):
        script = {"env_script": node.path("etc/rccl.sh")}
        return site.accept(overrides={"rccl.all_reduce": {**script, **limits}}).status("node01", "rccl.all_reduce")

    site, node = make(1, {"node01": ["rccl_gpu_hang"]})
    script = node / node.path("etc/rccl.sh")
    for path in (node / "etc/rccl.sh", script):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("export NCCL_MIN_NCHANNELS=32\n")
    all_reduce()
    node.remove("sim/knobs/loads.json")
    node.append(node.path("etc/rccl.sh"), "# see the ticket\n\nexport NCCL_DEBUG=INFO  # for the vendor")
    node.write("proc/cmdline", f"amdgpu.dyndbg=+p iommu=pt {node.read('proc/cmdline')}")
    assert all_reduce(extra_args=["-n", "2"], data_types=["half"]) == "fail"
    node.append(node.path("etc/rccl.sh"), "export HSA_NO_SCRATCH_RECLAIM=1")
    assert all_reduce() == "pass"


def test_a_slow_rail_is_explained_by_no_move_no_port_and_no_default_that_is_spelt_out(make_site):
    def rails(port=18515, **variables):
        tests = without("fabric.rdma_loopback", "fabric.rdma_gpu", "fabric.rccl_pairs", *SETS)
        outcome = site.accept(stages="fabric", overrides={**tests, "fabric.rdma_host": {"tcp_port": port}}, **variables)
        return [host for host in site.nodes if outcome.status(host, "fabric.rdma_host") == "fail"]

    site = make_site(3, {"node02": ["rail_slow"]})
    _first, slow, other = site.nodes.values()
    assert rails() == ["node02"]
    slow.remove("sim/knobs/fabric.json")
    assert rails(18600, fabric_traffic_class=104, fabric_gid_index=3) == ["node02"]
    guids = [node.read(guid_file(node, 7)) for node in (slow, other)]
    for node, guid in zip((other, slow), guids):
        node.write(guid_file(node, 7), guid)
    assert rails() == ["node02", "node03"]


def test_a_fault_is_copied_to_the_node_when_the_disk_fills_before_its_reading(make, monkeypatch):
    def full(*_arguments):
        raise OSError("No space left on device")

    site, node = make()
    add_ecc_errors(node, GPU, ue=1)
    repairs = [repair("gpu.ecc")]
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(Archive, "add", full)
        health(site, repairs=repairs)
    reboot(node)
    assert health(site, repairs=repairs).status("node01", "gpu.ecc") == "fail"
