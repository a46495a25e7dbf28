"""The reports name the part that failed, wherever it is now, and tell what was done about it."""

import csv
import io
import tarfile
import zipfile
from pathlib import Path

import pytest
from ansible_collections.instinct.acceptance.plugins.plugin_utils.reports.causes import causes

from extensions.simulator.catalogue import plant
from extensions.simulator.fleet import write_fleet
from extensions.simulator.subjects import hardware
from extensions.simulator.subjects.gpu import attributes, set_state, state, swap_gpu
from extensions.simulator.subjects.pci import GPUS
from extensions.simulator.subjects.power import reboot
from tests.support import Site, repair, waiver
from tests.unit.plugin_utils.verdict.test_in_service import signed
from tests.unit.plugin_utils.verdict.test_ledger import RCCL_PAIRS_ONLY, trade

INSPECTION = {"stages": "prerequisites,health"}


@pytest.fixture
def inspected(tmp_path):
    """Variables under which a reading alone accepts a node."""
    (tmp_path / "short.yml").write_text("extends: mi355x\nstages: [prerequisites, health]\n")
    return {"profile": str(tmp_path / "short.yml")}


def serial(node, gpu):
    return node.read(f"{attributes(node, gpu)}/serial_number")


def fault_page(outcome, host="node01"):
    with zipfile.ZipFile(outcome.folder / f"vendor/{host}.zip") as archive:
        return archive.read(f"{host}/FAULT.txt").decode()


def views(outcome, host="node01"):
    names = ("report.html", "summary.md", "results.csv", "junit.xml")
    texts = {name: (outcome.folder / name).read_text() for name in names}
    return {**texts, "terminal": " ".join(outcome.output.split()), "bundle": fault_page(outcome, host)}


def rows(outcome, check_id):
    with (outcome.folder / "results.csv").open(encoding="utf-8-sig", newline="") as file:
        return [row for row in csv.DictReader(file) if row["check"] == check_id]


def story(outcome, host="node01"):
    return [(event["kind"], event["text"]) for event in outcome.document["nodes"][host]["story"]]


def kinds(outcome, host="node01"):
    return [kind for kind, _text in story(outcome, host)]


def test_a_fault_goes_with_its_gpu_to_another_slot_in_every_view(make_site):
    site = make_site(1, {"node01": ["xgmi_link_down"]})
    node = site.nodes["node01"]
    faulty, healthy = serial(node, GPUS[1]), serial(node, GPUS[3])
    site.accept(**INSPECTION)
    trade(node, GPUS[1], node, GPUS[3])
    for gpu in (GPUS[1], GPUS[4]):
        set_state(node, gpu, xgmi=[port.replace("D", "U") for port in state(node, gpu)["xgmi"]])
    reboot(node)
    outcome = site.accept(**INSPECTION)
    label = f"{GPUS[3]} (OAM 4, serial {faulty}, then in OAM 7 at {GPUS[1]})"
    assert [name for name, text in views(outcome).items() if label not in text] == []
    assert (faulty, "4") in [(row["gpu_serial"], row["oam_id"]) for row in rows(outcome, "gpu.xgmi")]
    assert [part["serial"] for part in outcome.document["nodes"]["node01"]["attempts"][0]["parts"]] == [faulty]
    assert f'"{GPUS[1]}: 6 links' not in views(outcome)["report.html"]
    assert healthy not in str(rows(outcome, "gpu.xgmi")) + fault_page(outcome).partition("HISTORY")[0]
    assert f"{GPUS[1]} (OAM 7, serial {faulty})" in dict(story(outcome))["fault"]
    assert ("move", f"GPU in OAM 4 at {GPUS[3]}: serial {faulty} was moved here from OAM 7 at {GPUS[1]}.") in story(
        outcome
    )


def test_a_node_that_was_repaired_does_not_look_like_one_that_never_failed(make_site, inspected):
    site = make_site(2, {"node01": ["ecc_uncorrectable"]})
    node = site.nodes["node01"]
    old = serial(node, GPUS[2])
    site.accept(**inspected)
    new = swap_gpu(node, GPUS[2])
    reboot(node)
    outcome = site.accept(**inspected)
    assert set(outcome.verdicts().values()) == {"accepted"} and story(outcome, "node02") == []
    assert kinds(outcome) == ["arrival", "fault", "replacement", "closing", "now"]
    swap = f"GPU in OAM 5 at {GPUS[2]} was replaced: serial {old} out, {new} in."
    for name in ("summary.md", "report.html"):
        assert swap in (outcome.folder / name).read_text()
    assert "after a failure or a change of parts: node01\n" in outcome.output
    assert "after a failure or a change of parts: node01\n" in (outcome.folder / "summary.md").read_text()


def test_a_new_record_tells_the_swap_before_it_and_the_server_that_a_fault_came_from(make_site, inspected):
    site = make_site(2, {"node01": ["ecc_uncorrectable"]})
    one, other = site.nodes.values()
    faulty, healthy = serial(one, GPUS[2]), serial(other, GPUS[4])
    server = site.accept(**inspected).document["nodes"]["node01"]["system"]["product_serial"]
    trade(one, GPUS[2], other, GPUS[4])
    reboot(one)
    site.accept(**inspected)
    site.results = site.folder / "new"
    outcome = site.accept(**inspected)
    assert f"serial {faulty} out, {healthy} in" in dict(story(outcome))["replacement"]
    assert dict(story(outcome))["fault"].startswith("gpu.ecc failed: ")
    assert f"failed, while in the server (serial {server}): " in dict(story(outcome, "node02"))["fault"]
    assert "replacement" not in kinds(outcome, "node02")


def test_a_renamed_server_s_part_has_not_been_in_another_node(make_site, inspected):
    site = make_site(1)
    site.accept(**inspected)
    site.nodes = {"gpu01": site.nodes["node01"]}
    new = swap_gpu(site.nodes["gpu01"], GPUS[2])
    assert dict(story(site.accept(**inspected), "gpu01"))["replacement"].endswith(f"out, {new} in.")


def test_a_waiver_stays_in_the_story_once_a_repair_has_made_it_needless(make_site, inspected):
    site = make_site(1, {"node01": ["ecc_uncorrectable"]})
    site.accept(**inspected)
    site.accept(**inspected, waivers=[waiver("gpu.ecc"), waiver("gpu.xgmi", reason="never needed")])
    reboot(site.nodes["node01"])
    site.accept(**inspected, repairs=[repair("gpu.ecc")], waivers=[])
    outcome = site.accept(**inspected)
    assert kinds(outcome) == ["arrival", "fault", "waiver", "repair", "closing", "now"]
    told = dict(story(outcome))
    assert told["waiver"].startswith("gpu.ecc was excused: agreed with the vendor (dc-ops")
    assert "reseated (the vendor" in told["repair"] and told["closing"] == "gpu.ecc passed after the repair T-1."


def test_a_failed_comparison_is_told_once_and_stays_told_when_it_is_put_right(make_site, inspected):
    site = make_site(3, {"node01": ["old_bios"]})
    bios = "sys/class/dmi/id/bios_version"
    site.accept(**inspected)
    assert kinds(site.accept(**inspected, limit=["node02"])) == ["arrival", "comparison", "now"]
    site.nodes["node01"].write(bios, site.nodes["node02"].read(bios))
    site.accept(**inspected, limit=["node01"])
    outcome = site.report(**inspected)
    assert outcome.passed and kinds(outcome) == ["arrival", "comparison", "agreement", "now"]
    assert "firmware.consistent failed: " in (outcome.folder / "summary.md").read_text()


def test_the_story_tells_the_sign_off_and_that_a_fault_came_in_service(make_site, inspected):
    site = make_site(2)
    site.accept(**inspected)
    signed(site, **inspected)
    site.accept(**inspected, in_service=True)
    plant(site.nodes["node01"], "ecc_uncorrectable")
    outcome = site.accept(**inspected, in_service=True)
    assert (kinds(outcome), kinds(outcome, "node02")) == (["arrival", "signoff", "service", "fault", "now"], [])
    told = dict(story(outcome))
    assert told["signoff"].endswith("in signed.tgz.") and told["fault"].startswith("gpu.ecc failed in service: ")
    assert "signed.tgz" not in fault_page(outcome)


def test_an_expired_waiver_stands_beside_the_failure_that_it_excused(make_site):
    site = make_site(1, {"node01": ["ecc_uncorrectable", "old_rocm"]})
    site.accept(**INSPECTION, waivers=[waiver("gpu.ecc")])
    outcome = site.accept(**INSPECTION, waivers=[waiver("gpu.ecc", expires="2020-01-01")])
    assert outcome.entry("node01", "gpu.ecc")["expired_waiver"]["expires"] == "2020-01-01"
    assert "expired_waiver" not in outcome.entry("node01", "rocm.version")
    shown = views(outcome)
    for name in ("report.html", "summary.md", "terminal"):
        assert "Its waiver has expired: agreed with the vendor" in shown[name]
    assert "agreed" in rows(outcome, "gpu.ecc")[0]["expired_waiver"] and "agreed" not in shown["bundle"]


def test_a_cause_says_whose_waiver_has_expired(make_site):
    site = make_site(2, dict.fromkeys(("node01", "node02"), ("old_rocm",)))
    site.host_variables["node02"]["waivers"] = [waiver("rocm.version", expires="2020-01-01")]
    (text,) = causes(site.accept(stages="prerequisites").document)[0].waivers
    assert text.startswith("node02: Its waiver has expired")


def test_dimms_drives_and_nics_that_left_are_told_with_both_serials(make_site, inspected):
    site = make_site(1)
    node = site.nodes["node01"]
    site.accept(**inspected)
    with hardware.changed(node) as parts:
        olds = parts["dimms"]["P1-DIMMB1"]["serial"], parts["drives"][hardware.DRIVES[1]]["serial"]
        parts["dimms"]["P1-DIMMB1"]["serial"], parts["drives"][hardware.DRIVES[1]]["serial"] = "D1A2B3C4", "NV98765"
    guid = node.read("sys/class/infiniband/bnxt_re3/node_guid")
    node.write("sys/class/infiniband/bnxt_re3/node_guid", "0200:00ff:fe99:0001")
    reboot(node)
    told = " ".join(text for kind, text in story(site.accept(**inspected)) if kind == "replacement")
    assert f"DIMM in P1-DIMMB1 was replaced: serial {olds[0]} out, D1A2B3C4 in." in told
    assert f"serial {olds[1]} out, NV98765 in." in told
    assert f"NIC in bnxt_re3 was replaced: GUID {guid} out, 0200:00ff:fe99:0001 in." in told


def test_a_missing_gpu_is_named_by_its_slot_and_its_last_serial(make_site, inspected):
    site = make_site(2, {"node02": ["gpu_missing"]})
    last = serial(site.nodes["node01"], GPUS[5])
    site.accept(**inspected)
    plant(site.nodes["node01"], "gpu_missing")
    outcome = site.accept(**inspected)
    label = f"{GPUS[5]} (OAM 3, missing, last seen with serial {last})"
    assert [name for name, text in views(outcome).items() if name != "bundle" and label not in text] == []
    assert f"OAM slot:      3\n  GPU serial:    {last}\n  Missing:" in fault_page(outcome)
    assert [row["parts"] for row in rows(outcome, "gpu.count")] == [label, "OAM 3 (empty, no serial on record)"]
    for node in outcome.document["nodes"].values():
        assert [(it["oam_id"], "missing" in it) for it in node["gpu_slots"]] == [(it, it == 3) for it in range(8)]
    (drift,) = outcome.entries("node01", "node.drift")
    assert last in drift["observed"]


def test_a_nic_is_given_with_its_address_and_interface(make_site):
    site = make_site(1, {"node01": ["nic_narrow_pcie"]})
    outcome = site.accept(stages="fabric")
    (nic,) = outcome.entry("node01", "nic.pcie_link")["parts"]
    assert site.nodes["node01"].read(f"sys/bus/pci/devices/{nic['address']}/net/{nic['interface']}/mtu") == "9000"
    assert f"bnxt_re1 ({nic['address']}, interface {nic['interface']}, GUID " in views(outcome)["summary.md"]
    (cause,) = [it for it in causes(outcome.document) if it.blocked]
    assert cause.check_ids == ["nic.pcie_link"] and "fabric.rdma_host" in cause.blocked["node01"]


def test_a_nic_s_history_has_its_address_as_it_was_and_a_new_name_is_no_move(make_site):
    site = make_site(1, {"node01": ["nic_narrow_pcie"]})
    node, fault = site.nodes["node01"], dict(story(site.accept(stages="fabric")))["fault"]
    paths = [f"sys/class/infiniband/bnxt_re{number}/node_guid" for number in (1, 4)]
    for path, guid in zip(paths, [node.read(it) for it in reversed(paths)]):
        node.write(path, guid)
    link = Path(node.path("sys/class/infiniband/bnxt_re7"))
    link.with_name("bnxt_re9").symlink_to(link.readlink().with_name("bnxt_re9"))
    link.resolve().rename(link.resolve().with_name("bnxt_re9"))
    link.unlink()
    outcome = site.accept(stages="prerequisites")
    told = story(outcome)
    assert "bnxt_re9" in (outcome.folder / "parts.csv").read_text()
    moves = [text.partition(":")[0] for kind, text in told if kind == "move"]
    assert ("fault", fault) in told and sorted(moves) == ["NIC in bnxt_re1", "NIC in bnxt_re4"]


def test_consequences_fold_under_their_cause_whatever_their_words(make_site):
    site = make_site(3, {"node01": ["ecc_uncorrectable"], "node02": ["ecc_deferred"]})
    site.unreachable.add("node03")
    document = site.accept().document
    for check in (check for node in document["nodes"].values() for check in node["checks"]):
        check["observed"] = "reworded"
    ecc, access = causes(document)
    assert (ecc.check_ids, access.check_ids, list(access.blocked)) == (["gpu.ecc"], ["node.access"], ["node03"])
    (line,) = ecc.consequences
    assert "agfhc.all_lvl5" in line and line.endswith("on node01, node02")
    document["nodes"]["node01"]["checks"] = [it for it in document["nodes"]["node01"]["checks"] if "blocked_by" in it]
    assert [cause.hosts for cause in causes(document) if cause.status == "not_run"] == [["node01"]]


def test_the_cluster_s_row_is_no_pass_while_it_leaves_out_a_node(make_site):
    site = make_site(4, {"node03": ["fabric_slow"], "node04": ["nic_port_down"]})
    outcome = site.accept(stages="fabric", overrides=RCCL_PAIRS_ONLY)
    shown = {it["id"]: (it["status"], it["observed"]) for it in outcome.document["cluster"]["checks"]}
    assert shown == {
        "fabric.mesh": ("warn", "has no result for node04; passed on 3 of 4 nodes"),
        "fabric.rccl_pairs": ("warn", "failed on node03 and has no result for node04; passed on 2 of 4 nodes"),
    }
    assert not [cause for cause in causes(outcome.document) if "(cluster)" in cause.hosts]


def test_a_node_that_never_pinged_has_passed_the_mesh_in_no_view(make_site):
    site = make_site(3, {"node03": ["old_bios"]})
    site.nodes["node03"].remove("usr/bin/ping")
    outcome = site.accept(stages="prerequisites,fabric", overrides=RCCL_PAIRS_ONLY)
    (mesh,) = (it for it in outcome.document["cluster"]["checks"] if it["id"] == "fabric.mesh")
    assert (mesh["status"], mesh["observed"]) == ("warn", "has no result for node03; passed on 2 of 3 nodes")
    passed = dict(story(outcome, "node03"))["tests"]
    assert "fabric.rccl_pairs" in passed and "fabric.mesh" not in passed


@pytest.fixture(scope="module")
def burnt(tmp_path_factory):
    folder = tmp_path_factory.mktemp("burnt")
    site = Site(folder, write_fleet(folder / "fleet", 1, {"node01": ["agfhc_hbm_failure"]}))
    return site, site.accept(stages="burn_in", trial=False)


def logs_in_bundle(outcome):
    with zipfile.ZipFile(outcome.folder / "vendor/node01.zip") as bundle:
        (name,) = (name for name in bundle.namelist() if name.endswith("~logs.tar.gz"))
        assert f"Log folder:    {name.partition('/')[2]}" in fault_page(outcome)
        content = bundle.read(name)
    with tarfile.open(fileobj=io.BytesIO(content)) as archive:
        return {it.name.rpartition("/")[2]: archive.extractfile(it).read() for it in archive}


def test_agfhc_s_number_is_said_to_be_no_slot_and_every_suspect_is_listed(burnt):
    site, outcome = burnt
    serials = [serial(site.nodes["node01"], gpu) for gpu in GPUS]
    assert rows(outcome, "agfhc.hbm_lvl5")[0]["gpu_serial"] == ""
    for text in views(outcome).values():
        assert "neither an OAM slot nor a PCI address" in text and all(f"serial {it})" in text for it in serials)


def test_the_bundle_has_the_log_folder_of_the_recipe_that_failed_and_the_record_seals_it(burnt):
    _site, outcome = burnt
    assert b"GPU-05" in logs_in_bundle(outcome)["results.json"]
    (stored,) = outcome.folder.glob("runs/*/nodes/node01/*~logs.tar.gz")
    assert "hbm_lvl5" in stored.name and stored.name in (stored.parents[2] / "SHA256SUMS").read_text()


def test_a_new_record_fetches_the_log_folder_too_and_the_bundle_says_what_it_lacks(burnt, tmp_path):
    node = burnt[0].nodes["node01"]
    run = next(it for it in Path(node.root).rglob("agfhc/*/results.json") if "GPU-05" in it.read_text()).parent
    (run / "journal.log").write_text("HF_TOKEN=hunter2\n" + "an ordinary line\n" * 200_000)
    (run / "hosts").symlink_to(node.path("etc/os-release"))
    outcome = Site(tmp_path, {"node01": node}).accept(**INSPECTION)
    logs = logs_in_bundle(outcome)
    assert set(logs) == {"results.json", "journal.log"} and logs["journal.log"].startswith(b"HF_TOKEN=[masked]\n")
    assert "hosts: a link, which is not followed (on the node, under /" in fault_page(outcome)
    assert "bytes from its middle, beyond the 2 MiB for a file" in fault_page(outcome)
