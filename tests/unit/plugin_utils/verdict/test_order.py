"""`order.parts` and parts.csv. The nodes are read once, and `report` holds them to one order after another."""

import csv
import io

import pytest
from ansible_collections.instinct.acceptance.plugins.plugin_utils.model.values import BadInput

from extensions.simulator.fleet import write_fleet
from extensions.simulator.subjects import hardware
from extensions.simulator.subjects.hardware import DIMM_SLOTS, DRIVES
from tests.support import ROOT, Site, run_playbook, waiver

HEADER = "host,group,part,quantity,model,serial\n"
STAGES = {"stages": "prerequisites"}


def order_file(site, rows):
    path = site.folder / "order.csv"
    path.write_text(HEADER + "\n".join(rows.split()).replace("_", " "))
    return str(path)


def not_passed(outcome):
    """As (host, status, subject, the first word of what was seen)."""
    document = outcome.document
    checks = {**{host: node["checks"] for host, node in document["nodes"].items()}, "": document["cluster"]["checks"]}
    entries = [(host, it) for host, own in checks.items() for it in own if it["id"] == "order.parts"]
    assert all(it["remedy"] for _host, it in entries if it["status"] != "pass")
    return [
        (host, it["status"], it["subject"], it["observed"].partition(":")[0] if it["status"] == "fail" else "")
        for host, it in entries
        if it["status"] != "pass"
    ]


@pytest.fixture(scope="module")
def delivered(tmp_path_factory):
    """node01 is alone in its group. node02 has one other CPU, one other drive, and a supply that gives no serial."""
    folder = tmp_path_factory.mktemp("order")
    site = Site(folder, write_fleet(folder / "fleet", 2))
    site.host_variables["node01"] = {"group": "Spare"}
    for number, node in enumerate(site.nodes.values(), 1):
        with hardware.changed(node) as parts:
            parts["cpus"]["CPU1"]["serial"], parts["cpus"]["CPU2"]["serial"] = f"00{number}71", f"00{number}72"
    with hardware.changed(site.nodes["node02"]) as parts:
        parts["cpus"]["CPU2"]["model"] = "AMD EPYC 9555 64-Core Processor"
        parts["drives"][DRIVES[0]]["model"] = "=SIM Boot"
        parts["supplies"]["PSU1"]["serial"] = "Not Specified"
    site.accept(**STAGES)
    return site


OTHER_CPU = ("node02", "fail", "CPU2", "different")
BOTH = ("node01", "node02")
ORDERS = {
    ",,server,2,SIM-8U-MI355X, ,,gpu,8,MI355X, ,,dimm,48,128GB, ,,nic,8,, ,,psu,6_each,,": [],
    ",,cpu,2,EPYC_9575F,": [OTHER_CPU],
    ",,cpu,4,EPYC_9575F,": [OTHER_CPU],
    ",,cpu,,EPYC_9575F,": [OTHER_CPU],
    ",,cpu,2,, ,,cpu,,9575F,": [OTHER_CPU],
    ",,cpu,3_total,9575F, ,,cpu,1_total,9555,": [],
    ",spare,cpu,2,9575F, NODE02,,cpu,1,9575F, node02,,cpu,1,9555,": [],
    ",,gpu,8,MI350X,": [(host, "fail", "GPU", "different") for host in BOTH for _gpu in range(8)],
    ",,gpu,8,, node01,,dimm,25,,": [("node01", "fail", "dimm", "missing")],
    ",,gpu,8,, node01,,dimm,23,,": [("node01", "fail", "dimm", "extra")],
    ",,dimm,49,,": [("", "fail", "dimm", "missing")],
    ",,server,1,,": [("", "fail", "server", "extra")],
    ",,server,3,,": [("", "fail", "server", "missing")],
    "node01,,server,1,,": [("node02", "fail", "server", "extra")],
    ",,gpu,8,, node03,,gpu,8,,": [("", "fail", "node03", "missing")],
    "node01,,gpu,8,,": [("node02", "warn", "", "")],
    ",,nvme,4,7.68TB,": [("node02", "fail", DRIVES[0], "different")],
    ",,gpu,8,, node02,,nvme,3,7.68TB,": [("node02", "fail", DRIVES[0], "extra")],
    ",,nvme,8,,": [(host, "unknown", "nvme", "") for host in BOTH],
    ",,nvme,8_each,,": [(host, "fail", "nvme", "missing") for host in BOTH],
    ",,nvme,8_total,,": [],
    ",,nic,8,BCM57608, ,,nic,2_each,ConnectX-6,": [(host, "fail", "nic", "missing") for host in BOTH],
    ",,cpu,,,171 ,,cpu,,,172 ,,cpu,,,00271 ,,cpu,1,,272": [],
    ",,cpu,2,, ,,cpu,1,,171 ,,cpu,1,,999": [("", "fail", "999", "missing")],
    ",,cpu,,,171 ,,cpu,,,172 ,,cpu,,,271": [("node02", "fail", "CPU2", "extra")],
    ",,cpu,,,171 ,,cpu,,,172 ,,cpu,,,271 ,,cpu,,,999": [OTHER_CPU],
    ",,cpu,2,, ,,cpu,,9575F,272": [OTHER_CPU],
    ",,cpu,2,, node01,,cpu,,,271": [("node01", "fail", "271", "missing")],
    ",,psu,6,, node02,,psu,,,P77": [("node02", "unknown", "P77", "")],
}


@pytest.mark.parametrize("rows", ORDERS)
def test_what_is_missing_different_or_extra_is_named(delivered, rows):
    outcome = delivered.report(order=order_file(delivered, rows))
    gpus = outcome.document["nodes"]["node01"]["gpus"]
    found = [(host, status, "GPU" if at in gpus else at, word) for host, status, at, word in not_passed(outcome)]
    assert found == ORDERS[rows]
    assert (outcome.document["verdict"] == "rejected") == any(it[1] == "fail" for it in found)


def test_a_count_says_that_it_is_of_the_parts_found(delivered):
    checks = delivered.report(order=order_file(delivered, ",,server,3,,")).document["cluster"]["checks"]
    assert "missing: found 2 of 3 server in the delivery" in [it["observed"] for it in checks]


def test_a_finding_about_the_whole_delivery_can_be_waived(delivered):
    outcome = delivered.report(order=order_file(delivered, ",,server,3,,"), waivers=[waiver("order.parts")])
    assert not_passed(outcome) == [("", "waived", "server", "")]


def test_an_unknown_group_is_refused_by_row(delivered):
    with pytest.raises(BadInput, match=r"row 3: unknown group 'spares'\. Did you mean 'Spare'"):
        delivered.report(order=order_file(delivered, ",,gpu,8,, ,spares,gpu,8,,"))


def test_parts_csv_keeps_its_cells_text_and_serves_as_the_next_order(delivered, tmp_path):
    delivered.report()
    data = (delivered.results / "parts.csv").read_bytes()
    rows = list(csv.DictReader(io.StringIO(data.decode("utf-8-sig"))))
    assert len(rows) == 2 * (1 + 2 + 24 + 8 + 9 + 4 + 6)
    assert {"'00171", "'=SIM Boot", f"'{DRIVES[0]}"} <= {cell for row in rows for cell in row.values()}
    (tmp_path / "next.csv").write_bytes(data)
    assert not_passed(delivered.report(order=str(tmp_path / "next.csv"))) == []


def test_a_part_that_was_exchanged_since_parts_csv_is_named_and_one_in_two_places_too(make_site):
    site = make_site(2)
    site.accept(**STAGES)
    order = (site.results / "parts.csv").rename(site.folder / "found.csv")
    with hardware.changed(site.nodes["node02"]) as parts:
        parts["dimms"][DIMM_SLOTS[5]]["serial"] = site.nodes["node01"].read_json(hardware.STATE)["dimms"][
            DIMM_SLOTS[0]
        ]["serial"]
    assert not_passed(site.accept(**STAGES, order=str(order))) == [
        ("node01", "fail", DIMM_SLOTS[0], "seen twice"),
        ("node02", "fail", DIMM_SLOTS[5], "different"),
        ("node02", "fail", DIMM_SLOTS[5], "seen twice"),
    ]


def test_the_order_stays_in_force_without_its_file_or_variable_until_it_is_withdrawn(make_site):
    site, lacking = make_site(), [("node01", "fail", "dimm", "missing")]
    path = order_file(site, ",,dimm,32,,")
    assert not site.accept(**STAGES, order=path).passed
    (site.folder / "order.csv").unlink()
    assert not_passed(site.report()) == not_passed(site.report(order=path)) == lacking
    assert site.accept(**STAGES, order="", check_mode=True).passed
    assert not_passed(site.accept(**STAGES)) == lacking
    with pytest.raises(BadInput, match=r"acceptance_order: .*order\.csv is not a file"):
        site.accept(**STAGES, order=path)
    outcome = site.accept(**STAGES, order=order_file(site, ",,dimm,24,,"))
    assert outcome.passed and "The order was changed" in str(outcome.document["notes"])
    outcome = site.accept(**STAGES, order="")
    assert outcome.passed and "was withdrawn" in str(outcome.document["not_verified"])


def test_an_order_that_was_edited_on_record_is_no_order(make_site):
    site = make_site()
    site.accept(**STAGES, order=order_file(site, ",,dimm,32,,"))
    (stored,) = site.results.glob("runs/*/order.json")
    stored.write_text(stored.read_text().replace('"quantity": 32', '"quantity": 24'))
    assert not_passed(site.report()) == [("node01", "unknown", "", "")]


def test_without_an_order_the_parts_are_not_verified_unless_the_site_requires_one(make_site):
    site = make_site()
    outcome = site.accept(**STAGES)
    assert outcome.passed and "acceptance_order is not set" in str(outcome.document["not_verified"])
    outcome = site.accept(**STAGES, overrides={"order.parts": {"enabled": True}})
    assert not outcome.passed and not_passed(outcome) == [("node01", "unknown", "", "")]


def test_parts_that_could_not_be_read_are_neither_a_match_nor_missing(make_site):
    site = make_site(2)
    site.nodes["node02"].remove("usr/sbin/dmidecode")
    outcome = site.accept(**STAGES, order=order_file(site, ",,dimm,48,, ,,gpu,8,,"))
    assert not_passed(outcome) == [("node02", "unknown", "dimm", "")]
    assert "dimm: could not be read" in (site.results / "parts.csv").read_text()


def test_a_total_waits_for_the_hosts_that_a_limit_left_out(make_site):
    site = make_site(2)
    outcome = site.accept(["node01"], **STAGES, order=order_file(site, ",,server,3,,"))
    assert outcome.passed and not_passed(outcome) == [] and outcome.document["verdict"] == "incomplete"
    assert not_passed(site.accept(["node02"], **STAGES)) == [("", "fail", "server", "missing")]


def test_a_role_in_batches_takes_hosts_and_groups_from_the_inventory(tmp_path):
    write_fleet(tmp_path, 3, racks=2)
    (tmp_path / "more.ini").write_text("[hall:children]\nrack01\nrack02\n")
    (tmp_path / "order.csv").write_text((ROOT / "examples/order.csv").read_text() + ",Hall,server,3,,\n")
    play = "[{hosts: all, serial: 2, gather_facts: false, roles: [instinct.acceptance.prerequisites]}]"
    (tmp_path / "site.yml").write_text(play)
    inventories, order = f"{tmp_path / 'inventory.yml'} -i {tmp_path / 'more.ini'}", str(tmp_path / "order.csv")
    outcome = run_playbook(tmp_path / "site.yml", inventories, tmp_path / "results", acceptance_order=order)
    assert outcome.passed, outcome.output
    assert [outcome.status(f"node0{number}", "order.parts") for number in (1, 2, 3)] == ["pass"] * 3
