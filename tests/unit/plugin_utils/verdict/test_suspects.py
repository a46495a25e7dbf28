"""Which part a fault is held against, and so which replacement answers it."""

import pytest

from extensions.simulator.standin import break_program, script_load
from extensions.simulator.subjects import nics
from extensions.simulator.subjects.gpu import set_state, state, swap_gpu
from extensions.simulator.subjects.kernel_log import gpu_reset_lines
from extensions.simulator.subjects.pci import DEVICES, GPUS
from extensions.simulator.subjects.power import reboot
from tests.support import repair
from tests.unit.plugin_utils.verdict.test_ledger import GPU, health, lasting, trade
from tests.unit.plugin_utils.verdict.test_second_witness import in_new_folder

DMI, NIC_CRASH = "sys/class/dmi/id", f"bnxt_en {nics.address_of(2)} ens2np0: FW heartbeat stalled"


def guid_file(node):
    return f"sys/class/infiniband/{nics.device_of(node, 2)}/node_guid"


@pytest.mark.parametrize("change", [in_new_folder, lambda _site: None])
@pytest.mark.parametrize("work, status", [("new board", "fail"), ("NIC died", "fail"), ("new NIC", "pass")])
def test_what_a_nic_logs_is_held_against_that_nic(make, change, work, status):
    site, node = make()
    node.log(NIC_CRASH)
    assert [it["parts"] for it in lasting(health(site))] == [[node.read(guid_file(node))]]
    reboot(node)
    if work == "new board":
        node.write(f"{DMI}/board_serial", "NEWBOARD77")
    elif work == "NIC died":
        node.remove(guid_file(node).removesuffix("/node_guid"))
    else:
        node.write(guid_file(node), "0200:00ff:feaa:bbcc")
    change(site)
    assert health(site).status("node01", "log.kernel") == status


def test_a_nic_takes_its_fault_to_another_server(make):
    site, first, second = make(2)
    first.log(NIC_CRASH)
    health(site)
    reboot(first)
    second.write(guid_file(second), first.read(guid_file(first)))
    first.write(guid_file(first), "0200:00ff:feaa:bbcc")
    outcome = health(site)
    assert [outcome.status(host, "log.kernel") for host in site.nodes] == ["pass", "fail"]


@pytest.mark.parametrize("serial, status", [("product_serial", "fail"), ("board_serial", "pass")])
def test_a_new_system_serial_on_the_same_board_is_no_replacement(make, serial, status):
    site, node = make(1, {"node01": ["machine_check_logged"]})
    health(site)
    reboot(node)
    node.write(f"{DMI}/{serial}", "ASSET-0042")
    assert health(site).status("node01", "log.kernel") == status


@pytest.mark.parametrize("logged_by, verdict", [("the old GPU", "accepted"), ("either", "rejected")])
def test_a_fault_between_a_job_and_its_collection_counts_against_each_gpu_that_may_have_logged_it(
    make, logged_by, verdict
):
    site, node = make()
    site.accept(wait=False)
    if logged_by == "either":
        reboot(node)
    node.log(*gpu_reset_lines(GPU))
    swap_gpu(node, GPU)
    reboot(node)
    assert site.accept().verdicts() == {"node01": verdict}
    assert site.accept(repairs=[repair("rccl.all_reduce")]).verdicts() == {"node01": "accepted"}
    swap_gpu(node, GPU)
    in_new_folder(site)
    assert site.accept().verdicts() == {"node01": "accepted"}


def test_errors_that_the_driver_counts_are_kept_although_amd_smi_has_died(make):
    site, node = make(1, {"node01": ["ecc_uncorrectable", "amd_smi_crashes"]})
    health(site)
    break_program(node, "amd-smi", None)
    reboot(node)
    assert health(site).status("node01", "gpu.ecc") == "fail"


def test_an_xgmi_rate_that_fell_under_load_counts_after_it_has_recovered(make):
    site, node = make()
    script_load(node, "hbm_lvl5", plant=["xgmi_rate_low"])
    site.accept(wait=False)
    set_state(node, GPUS[5], xgmi_rate_gbps=38)
    entry = site.accept().entry("node01", "agfhc.hbm_lvl5")
    assert (entry["status"], entry["subject"]) == ("fail", GPUS[5]) and "xGMI fell" in entry["observed"]


@pytest.mark.parametrize("seconds_apart, status", [(20, "pass"), (86400, "fail")])
def test_replacing_one_gpu_clears_only_the_resets_of_the_same_incident(make, seconds_apart, status):
    site, node = make()
    for gpu, seconds in ((GPUS[5], 5000), (GPU, 5000 + seconds_apart)):
        node.append("sim/kernel.log", "".join(f"[{seconds}.000000] {line}\n" for line in gpu_reset_lines(gpu)))
    health(site)
    swap_gpu(node, GPU)
    reboot(node)
    assert health(site).status("node01", "log.driver") == status


@pytest.mark.parametrize("links, status", [([(2, 4), (2, 5)], "pass"), ([(2, 4), (1, 5)], "fail")])
def test_replacing_one_gpu_clears_only_the_xgmi_links_that_it_can_explain(make, links, status):
    site, node = make()
    sound = {gpu: state(node, gpu)["xgmi"] for gpu in GPUS}
    for gpu in (GPUS[end] for link in links for end in link):
        set_state(node, gpu, xgmi=list("".join(state(node, gpu)["xgmi"]).replace("U", "D", 1)))
    health(site)
    for gpu, ports in sound.items():
        set_state(node, gpu, xgmi=ports)
    swap_gpu(node, GPU)
    assert health(site).status("node01", "gpu.xgmi") == status


def test_a_gpu_that_left_before_its_test_was_collected_is_not_accepted_elsewhere(make):
    site, first, second = make(2)
    site.accept(["node01"], wait=False)
    trade(first, GPU, second, GPU)
    site.accept(["node02"])
    entry = health(site, limit=["node01"]).entry("node02", "node.identity")
    assert (entry["status"], entry["subject"]) == ("not_run", GPU) and "node01" in entry["remedy"]
    assert site.accept(["node01"]).verdicts()["node02"] == "accepted"


@pytest.mark.parametrize("change", [in_new_folder, lambda _site: None])
def test_a_suspect_that_was_taken_out_is_not_cleared_by_taking_out_one_that_passed(make, change):
    site, node = make(1, {"node01": ["agfhc_hbm_failure"]})
    site.accept()
    files = [f"{DEVICES}/{GPU}/{name}" for name in ("serial_number", "unique_id")]
    suspect = list(map(node.read, files))
    swap_gpu(node, GPU)
    node.remove("sim/knobs/loads.json")
    assert site.accept().verdicts() == {"node01": "accepted"}
    for path, serial in zip(files, suspect):
        node.write(path, serial)
    swap_gpu(node, GPUS[0])
    change(site)
    assert site.accept(force=True).status("node01", "agfhc.hbm_lvl5") == "fail"


def test_a_serial_in_another_letter_case_is_no_replacement(make):
    site, node = make()
    node.log("EDAC MC1: 1 UE on mc#1csrow#0channel#7")
    health(site)
    reboot(node)
    node.write(f"{DMI}/board_serial", node.read(f"{DMI}/board_serial").swapcase())
    assert health(site).status("node01", "log.kernel") == "fail"
