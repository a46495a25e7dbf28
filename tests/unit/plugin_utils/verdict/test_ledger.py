"""Ways in which a fault could be forgotten, and the ways in which it is rightly closed."""

import errno
import json
import shutil
import time

import pytest
import yaml
from ansible_collections.instinct.acceptance.plugins.plugin_utils.records.archive import Archive

from extensions.simulator.catalogue import plant
from extensions.simulator.standin import script_load
from extensions.simulator.subjects import nics
from extensions.simulator.subjects.gpu import add_ecc_errors, attributes, set_state, state, swap_gpu
from extensions.simulator.subjects.kernel_log import gpu_reset_lines
from extensions.simulator.subjects.pci import GPUS, chain, set_link
from extensions.simulator.subjects.power import reboot
from tests.node_files import steps_begun
from tests.support import ROOT, repair, waiver

GPU = GPUS[2]
KERNEL = {"kernel": {"query": "host.kernel", "matches": "no such kernel", "remedy": "Install it."}}
ANY_CPU = {"cpu": {"query": "host.cpu.threads", "at_least": 1, "remedy": "Fit one."}}

NOT_RCCL_PAIRS = ("rdma_loopback", "rdma_host", "rdma_gpu", "rccl_groups", "rccl_cluster")
RCCL_PAIRS_ONLY = {f"fabric.{name}": {"enabled": False} for name in NOT_RCCL_PAIRS}


def trade(one, here, other, there):
    states = state(one, here), state(other, there)
    for name in ("serial_number", "unique_id"):
        paths = f"{attributes(one, here)}/{name}", f"{attributes(other, there)}/{name}"
        values = one.read(paths[0]), other.read(paths[1])
        one.write(paths[0], values[1])
        other.write(paths[1], values[0])
    set_state(one, here, generation=states[1]["generation"])
    set_state(other, there, generation=states[0]["generation"])


def narrow(node, width):
    set_link(node, *chain(GPU)[4:], width=width)


def lasting(outcome):
    return [it for it in outcome.document["findings"] if it["kind"] in ("fault", "shortfall")]


def health(site, **variables):
    return site.accept(stages="prerequisites,health", **variables)


def test_a_host_fault_follows_its_server_when_two_names_trade(make):
    site, faulty, sound = make(2, {"node01": ["machine_check_logged"]})
    health(site)
    reboot(faulty)
    site.nodes = {"node01": sound, "node02": faulty}
    outcome = health(site)
    assert [outcome.status(host, "log.kernel") for host in site.nodes] == ["pass", "fail"]
    assert [(it["host"], it["open_on"]) for it in lasting(outcome)] == [("node01", ["node02"])]


def test_a_serial_that_every_server_has_is_no_identity(make):
    site, faulty, sound = make(2, {"node01": ["machine_check_logged"]})
    for node in (faulty, sound):
        node.write_all("sys/class/dmi/id", {"product_serial": "SYS-8125", "board_serial": "To be filled by O.E.M."})
    health(site)
    reboot(faulty)
    assert [health(site).status(host, "log.kernel") for host in site.nodes] == ["fail", "pass"]


def test_a_gpu_that_was_reset_takes_that_to_its_new_slot_and_gets_no_load(make):
    site, first, second = make(2)
    first.log(*gpu_reset_lines(GPU))
    serial = health(site).document["nodes"]["node01"]["gpus"][GPU]["serial"]
    trade(first, GPU, second, GPUS[5])
    reboot(first)
    outcome = site.accept()
    assert outcome.verdicts() == {"node01": "accepted", "node02": "rejected"} and steps_begun(second) == []
    assert outcome.entry("node02", "log.driver")["subject"] == GPUS[5] and f"serial {serial}" in outcome.output
    (part,) = (part for part in outcome.document["parts"] if part["serial"] == serial)
    assert {(place["host"], place["slot"]) for place in part["places"]} == {("node01", GPU), ("node02", GPUS[5])}
    assert part["faults"] and all(it["parts"] == [serial] for it in lasting(outcome))


@pytest.mark.parametrize(("slots", "origin"), [(GPUS, "accepted"), (GPUS[:1], "rejected")], ids=["tray", "one GPU"])
def test_a_failed_recipe_follows_every_gpu_that_it_may_have_been(make, slots, origin):
    site, first, second = make(2, {"node01": ["agfhc_hbm_failure"]})
    site.accept(["node01"])
    script_load(first, "hbm_lvl5")
    for slot in slots:
        trade(first, slot, second, slot)
    assert site.accept().verdicts() == {"node01": origin, "node02": "rejected"}


def test_a_replaced_suspect_stays_barred_whatever_is_recorded_where_it_was(make):
    site, first, second = make(2, {"node01": ["agfhc_hbm_failure"]})
    site.accept(["node01"])
    script_load(first, "hbm_lvl5")
    removed = {name: first.read(f"{attributes(first, GPU)}/{name}") for name in ("serial_number", "unique_id")}
    swap_gpu(first, GPU)
    assert site.accept(["node01"], repairs=[repair("agfhc.hbm_lvl5", host="node01")]).passed
    second.write_all(attributes(second, GPU), removed)
    assert health(site).verdicts() == {"node01": "accepted", "node02": "rejected"}


def test_a_waiver_excuses_only_what_it_first_met(make):
    site, first, second = make(2)
    waivers = [waiver("gpu.pcie_link", subject=GPU)]
    narrow(first, 8)
    assert health(site, waivers=waivers).passed
    reboot(first)
    narrow(first, 8)
    assert health(site, waivers=[{**waivers[0], "expires": "3000-01-01"}]).passed
    narrow(second, 8)
    swap_gpu(first, GPU)
    narrow(first, 2)
    assert list(health(site, waivers=waivers).verdicts().values()) == ["rejected"] * 2
    site.results = site.folder / "elsewhere"
    assert list(health(site, waivers=waivers).verdicts().values()) == ["rejected"] * 2


def test_a_waiver_of_one_finding_does_not_excuse_a_fatal_error_beside_it(make):
    site, node = make()
    set_link(node, *chain(GPUS[3])[4:], width=8)
    waivers = [waiver(finding=health(site).entry("node01", "gpu.pcie_link")["finding"].upper())]
    assert (
        health(site, waivers=waivers).passed
        and site.report(waivers=waivers).status("node01", "gpu.pcie_link") == "waived"
    )
    plant(node, "pcie_fatal_status")
    assert [it["status"] for it in health(site, waivers=waivers).entries("node01", "gpu.pcie_link")] == [
        "fail",
        "waived",
    ]


def test_the_lines_to_paste_make_a_repair_that_is_tested_and_never_expires(make):
    site, node = make()
    site.accept()
    narrow(node, 8)
    output = health(site).output
    (pasted,) = yaml.safe_load(output[output.index("acceptance_repairs:") : output.index("To excuse")])[
        "acceptance_repairs"
    ]
    narrow(node, 16)
    repairs = [{**pasted, "ticket": "T-7", "by": "the vendor", "action": "reseated"}]
    assert health(site, repairs=repairs).status("node01", "agfhc.hbm_lvl5") == "not_run"
    outcome = site.accept()
    assert outcome.verdicts() == {"node01": "accepted"} and steps_begun(node).count("agfhc.hbm_lvl5") == 2
    assert [it["closed"]["repair"]["ticket"] for it in lasting(outcome)] == ["T-7"] and "ticket T-7" in outcome.output
    narrow(node, 8)
    outcome = health(site, repairs=repairs)
    assert not outcome.passed and lasting(outcome)[1]["repeat_of"] == pasted["finding"][0]


@pytest.mark.parametrize("when", ["in the same run", "dated before it"])
def test_a_repair_closes_nothing_from_after_it(make, when):
    site, node = make(1, {"node01": ["ecc_uncorrectable"]})
    repairs = [repair("gpu.ecc", **({"date": "2020-01-01"} if when == "dated before it" else {}))]
    health(site, repairs=repairs if when == "in the same run" else [])
    reboot(node)
    outcome = health(site, repairs=repairs)
    assert not outcome.passed and outcome.document["repairs"][0]["state"] == "unused"


def test_a_test_from_before_the_repair_is_no_retest(make):
    site, node = make(1, {"node01": ["rccl_slow"]})
    site.accept(stages="performance")
    node.set_knobs("rccl", speed=1)
    site.accept(stages="performance", force=True, wait=False)
    assert site.accept(stages="performance", repairs=[repair("rccl.all_reduce")]).passed
    assert steps_begun(node).count("rccl.all_reduce") == 3


def test_a_failure_in_the_test_summary_alone_outlives_a_pass(make):
    site, node = make()
    script_load(node, "hbm_lvl5", outcome="summary_fails")
    site.accept(stages="burn_in")
    script_load(node, "hbm_lvl5")
    assert site.accept(stages="burn_in", force=True).verdicts() == {"node01": "rejected"}


def test_a_cvs_limit_that_was_failed_stays_until_it_is_withdrawn(make, tmp_path):
    site, _node = make()
    config = json.loads((ROOT / "tests/fixtures/cvs/flat.json").read_bytes())["rccl"]
    config.update(no_of_nodes="1", no_of_global_ranks="8", rccl_collective=["all_reduce_perf"], verify_bus_bw="True")
    config = {key: value for key, value in config.items() if not key.endswith(("_dir", "_var", "_script"))}
    config["results"] = {"all_reduce_perf": {"bus_bw": {"8589934592": "500"}}}
    (tmp_path / "rccl.json").write_text(json.dumps({"rccl": config}))
    assert site.accept(rccl_config=str(tmp_path / "rccl.json")).status("node01", "rccl.all_reduce") == "fail"
    outcome = health(site)
    assert outcome.verdicts() == {"node01": "rejected"} and "set acceptance_rccl_config empty" in " ".join(
        outcome.output.split()
    )
    assert "Withdrawn: rccl.all_reduce" in health(site, rccl_config="").output
    assert health(site).verdicts() == {"node01": "accepted"}


def test_a_site_check_that_another_variable_replaces_stays_and_those_that_merge_add_up(make):
    site, _first, _second = make(2)
    health(site, site_checks=KERNEL)
    site.host_variables["node01"]["site_checks"], site.host_variables["node02"]["site_checks"] = ANY_CPU, KERNEL
    outcome = health(site)
    assert outcome.status("node01", "site.kernel") == site.report().status("node01", "site.kernel") == "fail"
    assert "The check site.kernel covers only part of the group rack, and leaves out node01" in outcome.output
    site.nodes["node01"].write("proc/sys/kernel/osrelease", "no such kernel")
    assert health(site).entries("node01", "site.kernel") == []
    outcome = health(site, site_checks_all=KERNEL)
    assert (outcome.status("node01", "site.kernel"), outcome.status("node01", "site.cpu")) == ("pass", "pass")


def test_a_burn_in_under_a_low_cap_does_not_count_once_it_is_raised(make):
    site, node = make()
    set_state(node, GPU, power_cap_w=600)
    site.accept()
    set_state(node, GPU, power_cap_w=1400)
    assert "power cap changed from 600" in health(site).entry("node01", "agfhc.hbm_lvl5")["observed"]


def test_a_gpu_that_is_hot_at_collection_is_faulty(make):
    site, node = make()
    site.accept(wait=False)
    set_state(node, GPU, hotspot_c=99)
    assert site.accept().status("node01", "gpu.idle") == "fail"
    set_state(node, GPU, hotspot_c=50)
    assert health(site).verdicts() == {"node01": "rejected"}


@pytest.mark.parametrize(("explained", "status"), [(False, "fail"), (True, "pass")])
def test_memory_that_comes_back_needs_an_explanation(make, explained, status):
    site, node = make()
    whole, arguments = node.read("proc/meminfo"), node.read("proc/cmdline")
    plant(node, "dimm_missing")
    node.write("proc/cmdline", arguments + " mem=2800G" * explained)
    health(site)
    node.write("proc/meminfo", whole)
    node.write("proc/cmdline", f"{arguments} quiet")
    assert health(site).status("node01", "memory.total") == status


@pytest.mark.parametrize(("argument", "status"), [("pci=realloc=off", "fail"), ("pci=realloc=on", "pass")])
def test_so_does_a_gpu(make, argument, status):
    site, node = make()
    arguments, whole = node.read("proc/cmdline"), shutil.copytree(node.root, site.folder / "whole", symlinks=True)
    node.write("proc/cmdline", f"{arguments} {argument}")
    plant(node, "gpu_missing")
    health(site)
    shutil.rmtree(node.root)
    whole.rename(node.root)
    assert health(site).status("node01", "gpu.count") == status


@pytest.mark.parametrize("lost", ["inventory", "step", "closing reading"])
def test_a_full_disk_hides_nothing(make, monkeypatch, lost):
    site, node = make()
    site.accept()
    add, kinds = Archive.add, []

    def add_until_full(archive, run_id, host, kind, *more):
        kinds.append(kind)
        if lost in kinds or kinds.count("inventory") > 1:
            raise OSError(errno.ENOSPC, "No space left on device")
        add(archive, run_id, host, kind, *more)

    script_load(node, "all_reduce_perf", plant=["ecc_uncorrectable" if lost == "step" else "gpu_hot"])
    if lost == "inventory":
        plant(node, "ecc_uncorrectable")
    with monkeypatch.context() as full, pytest.raises(OSError, match="No space"):
        full.setattr(Archive, "add", add_until_full)
        site.accept(stages="performance", force=True)
    assert site.report().verdicts() == {"node01": "incomplete"}
    reboot(node)
    set_state(node, GPUS[3], hotspot_c=50)
    assert site.accept().verdicts() == {"node01": "rejected"}


def test_a_node_that_was_slow_under_the_operator_s_own_variable_is_accepted_without_it(make):
    site, node = make(1, {"node01": ["rccl_slow"]})
    assert not site.accept(overrides={"rccl.all_reduce": {"env": {"NCCL_P2P_DISABLE": "1"}}}).passed
    node.set_knobs("rccl", speed=1)
    outcome = site.accept()
    assert outcome.verdicts() == {"node01": "accepted"} and lasting(outcome)[0]["closed"]["by"] == "setup"


def test_a_slow_setup_counts_again_on_going_back_to_it(make):
    site, node = make(1, {"node01": ["rccl_slow"]})
    arguments = node.read("proc/cmdline")
    site.accept(stages="performance")
    node.set_knobs("rccl", speed=1)
    node.write("proc/cmdline", f"{arguments} pcie_aspm=off")
    assert site.accept(stages="performance").passed
    node.write("proc/cmdline", arguments)
    assert health(site).status("node01", "rccl.all_reduce") == "fail"


def test_one_run_under_a_wrong_clock_dates_nothing_later(make, monkeypatch):
    site, node = make()
    add_ecc_errors(node, GPU, ue=1)
    with monkeypatch.context() as wrong:
        wrong.setattr(time, "time", lambda: 4e9)
        wrong.setattr(time, "time_ns", lambda: 4 * 10**18)
        health(site)
    reboot(node)
    outcome = health(site, repairs=[repair("gpu.ecc")])
    assert outcome.passed and outcome.entry("node01", "gpu.ecc")["recorded_at"] <= outcome.document["generated_at"]


def test_a_host_on_record_that_is_now_excluded_leaves_the_fleet(make):
    site, _node, _login = make(2, {"node02": ["gpu_missing"]})
    health(site)
    site.host_variables["node02"]["exclude"] = True
    for outcome in (health(site, limit=["node01"]), site.report()):
        assert (list(outcome.verdicts()), outcome.document["excluded"]) == (["node01"], ["node02"])
    assert not (site.results / "vendor/node02.zip").exists()


@pytest.mark.parametrize("edit", [{"owner": "someone else"}, {"host": "node01"}])
def test_an_edited_waiver_excuses_no_more(make, edit):
    site, node = make()
    add_ecc_errors(node, GPU, ue=1)
    assert health(site, waivers=[waiver("gpu.ecc")]).passed
    add_ecc_errors(node, GPUS[5], ue=50)
    assert not health(site, waivers=[waiver("gpu.ecc", **edit)]).passed


def test_more_bad_pages_are_a_new_finding(make):
    site, node = make()
    set_state(node, GPU, bad_pages=130)
    waivers = [waiver(finding=lasting(health(site))[0]["id"])]
    reboot(node)
    assert health(site, waivers=waivers).passed
    set_state(node, GPU, bad_pages=900)
    assert not health(site, waivers=waivers).passed


def test_an_unrelated_kernel_argument_explains_no_fault(make):
    site, node = make(1, {"node01": ["driver_probe_failed"]})
    health(site)
    set_state(node, GPUS[6], probe_fails=False)
    reboot(node)
    node.write("proc/cmdline", node.read("proc/cmdline") + " quiet")
    assert health(site).status("node01", "log.driver") == "fail"
    node.write("sys/module/amdgpu/version", "9.9")
    assert health(site).passed


@pytest.mark.parametrize(("fault", "closed"), [("rccl_wrong_values", False), ("pcie_slow_bridge", True)])
def test_a_new_board_answers_only_what_it_may_have_done(make, fault, closed):
    site, node = make(1, {"node01": [fault]})
    site.accept(stages="performance")
    script_load(node, "all_reduce_perf")
    set_link(node, *chain(GPUS[0])[:2])
    node.write("sys/class/dmi/id/board_serial", "NEW991")
    assert site.accept(stages="performance").passed == closed


def test_replacing_either_end_of_an_xgmi_link_clears_the_other(make):
    site, node = make()
    ports = state(node, GPUS[4])["xgmi"]
    plant(node, "xgmi_link_down")
    health(site)
    swap_gpu(node, GPUS[1])
    set_state(node, GPUS[4], xgmi=ports)
    assert health(site).passed


def test_a_narrow_nic_link_lasts_although_its_port_s_maximum_cannot_be_read(make):
    site, node = make()
    ends = nics.bridge_of(3), nics.address_of(3)
    set_link(node, *ends, width=8)
    for address in ends:
        for name in ("max_link_speed", "max_link_width"):
            node.remove(f"sys/bus/pci/devices/{address}/{name}")
    site.accept(stages="fabric", check_mode=True)
    set_link(node, *ends)
    assert site.accept(stages="fabric", check_mode=True).entry("node01", "nic.pcie_link")["earlier"]


def test_a_repair_does_not_answer_what_check_mode_first_saw_after_it(make):
    site, node = make()
    add_ecc_errors(node, GPU, ue=3)
    health(site, repairs=[repair("gpu.ecc")], check_mode=True)
    reboot(node)
    assert health(site, repairs=[repair("gpu.ecc")]).status("node01", "gpu.ecc") == "fail"


@pytest.mark.parametrize("argument, verdict", [("console=ttyS0", "rejected"), ("processor.max_cstate=1", "accepted")])
def test_only_a_kernel_argument_that_bears_on_speed_explains_a_shortfall(make, argument, verdict):
    site, node = make(1, {"node01": ["rccl_slow"]})
    site.accept()
    node.set_knobs("rccl", speed=1)
    node.write("proc/cmdline", f"{node.read('proc/cmdline').strip()} {argument}")
    assert site.accept(force=True).verdicts() == {"node01": verdict}


def test_a_new_gpu_variable_voids_the_figures_and_not_the_burn_in(make):
    site, node = make()
    site.accept()
    node.append("etc/environment", "NCCL_P2P_DISABLE=1")
    outcome = health(site)
    assert [outcome.status("node01", check) for check in ("agfhc.hbm_lvl5", "rccl.all_reduce")] == ["pass", "not_run"]


def test_a_fabric_pass_belongs_to_the_variables_that_its_job_began_with(make):
    site, _first, second = make(2)
    fabric = {"stages": "fabric", "overrides": RCCL_PAIRS_ONLY}
    assert site.accept(**fabric, fabric_traffic_class=96).passed
    assert health(site, overrides=RCCL_PAIRS_ONLY).status("node01", "fabric.rccl_pairs") == "pass"
    second.set_knobs("rccl", fabric_speed=0.5)
    assert site.accept(**fabric).status("node01", "fabric.rccl_pairs") == "unknown"


def test_a_figure_belongs_to_the_contents_of_the_script_that_its_ranks_sourced(make):
    site, node = make()
    overrides = {"rccl.all_reduce": {"env_script": "/etc/rccl.sh"}}
    outcomes = []
    for variable, speed in (("NCCL_MIN_NCHANNELS=112", 1), ("NCCL_P2P_DISABLE=1", 0.3), ("NCCL_MIN_NCHANNELS=64", 1)):
        node.write("etc/rccl.sh", f"export {variable}")
        node.set_knobs("rccl", speed=speed)
        outcomes.append(site.accept(overrides=overrides).verdicts()["node01"])
    assert outcomes == ["accepted", "rejected", "accepted"] and steps_begun(node).count("agfhc.hbm_lvl5") == 1


@pytest.mark.parametrize("failing", [{"overrides": {"gpu.idle": {"max_vram_used_mib": 1}}}, {"site_checks": KERNEL}])
def test_check_mode_withdraws_no_criterion(make, failing):
    site, _node = make(stages="prerequisites, health")
    assert not site.accept(**failing).passed
    assert site.accept(check_mode=True, **{name: {} for name in failing}).passed
    assert not site.accept().passed
