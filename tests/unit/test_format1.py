"""What the release stored opens with today's code, and its public names remain. See fixtures/format1/freeze.py."""

import json
import os
import re
import shutil
import tarfile

import pytest
from ansible_collections.instinct.acceptance.plugins.plugin_utils.verdict.same_load import load_of

from extensions.simulator import bmc
from extensions.simulator.fleet import write_fleet
from extensions.simulator.subjects.firmware_setup import STATE as BMC_STATE
from extensions.simulator.subjects.firmware_setup import fit_bmc
from tests.node_files import STATE, snapshot
from tests.public_names import keys_of, public_names
from tests.support import ROOT, Site, run_playbook

FROZEN = ROOT / "tests/fixtures/format1"
WAIVER = {"check": "memory.total", "reason": "One module is on order", "owner": "dc-ops", "expires": "2999-12-31"}
LOAD_TOOLS = ("all_reduce_perf", "rvs", "TransferBench", "rocblas-bench", "hip-stream", "ib_write_bw")


def unpack(name, folder):
    with tarfile.open(FROZEN / f"{name}.tar.xz") as archive:
        archive.extractall(folder, filter="fully_trusted")


def site_with(name, folder, count, faults=None, **spec):
    """Today's simulated nodes, which have the serial numbers that the release saw, with its files laid over them."""
    site = Site(folder, write_fleet(folder / "fleet", count, faults, **spec))
    unpack(name, folder)
    return site


def not_passed(document):
    return {
        (host, entry["id"], entry["status"])
        for host, node in document["nodes"].items()
        for entry in node["checks"]
        if entry["status"] not in ("pass", "warn")
    }


def loads_started(site):
    calls = [call for node in site.nodes.values() for call in node.calls()]
    return [call for call in calls if call[0] in LOAD_TOOLS or (call[0] == "agfhc" and "-o" in call)]


@pytest.mark.parametrize("with_inventory", [False, True], ids=["stored profile", "today's profile"])
def test_the_release_s_records_give_the_same_verdicts(tmp_path, with_inventory):
    unpack("results", tmp_path)
    site = Site(tmp_path, {})
    released, runs = json.loads((site.results / "verdict.json").read_bytes()), snapshot(site.results, ["runs"])
    document = site.report(**({"profile": "mi355x"} if with_inventory else {})).document
    assert [node["verdict"] for node in document["nodes"].values()] == ["accepted"] * 3 + ["rejected"] * 3
    assert not_passed(document) == not_passed(released) and ("node03", "memory.total", "waived") in not_passed(document)
    assert document["cluster"]["checks"] == released["cluster"]["checks"] != []
    assert keys_of(document) >= set(json.loads((FROZEN / "verdict-keys.json").read_bytes()))
    assert snapshot(site.results, ["runs"]) == runs


def test_a_new_run_keeps_the_release_s_burn_in_and_fabric_results(tmp_path):
    site = site_with("results", tmp_path, 4, {"node03": ["dimm_missing"]})
    site.host_variables["node03"]["waivers"] = [WAIVER]
    site.accept()
    outcome = site.accept(["node01", "node02"], stages="fabric")
    assert list(outcome.verdicts().values()) == ["accepted"] * 3 + ["rejected"] * 3, outcome.output
    assert loads_started(site) == []


def test_a_new_run_keeps_the_release_s_results_of_the_other_tools(tmp_path):
    site = site_with("mi300x", tmp_path, 1, model="mi300x")
    assert site.report(profile="mi300x").verdicts() == {"node01": "accepted"}
    assert site.accept(profile="mi300x").verdicts() == {"node01": "accepted"} and loads_started(site) == []


def test_the_release_s_uncollected_job_is_collected(tmp_path):
    site = site_with("job", tmp_path, 2)
    outcome = site.accept()
    assert outcome.verdicts() == {"node01": "accepted", "node02": "rejected"}, outcome.output
    assert outcome.status("node02", "agfhc.hbm_lvl5") == "fail" and loads_started(site) == []
    assert all(list((node / STATE).glob("jobs/*/collected")) for node in site.nodes.values())


def test_the_release_s_uncollected_fabric_job_is_collected(tmp_path):
    site = site_with("fabric-job", tmp_path, 2)
    only_rccl = {f"fabric.rdma_{name}": {"enabled": False} for name in ("loopback", "host", "gpu")}
    outcome = site.accept(stages="fabric", overrides=only_rccl)
    assert outcome.passed and outcome.status("node02", "fabric.rccl_cluster") == "pass", outcome.output
    assert loads_started(site) == []


def test_the_release_s_remedies_are_rolled_back(tmp_path):
    node = write_fleet(tmp_path / "fleet", 1, {"node01": ["fresh_install_arguments", "c2_state_on"]})["node01"]
    fit_bmc(node, "dell", as_delivered=True)
    for folder in ("etc", "boot"):
        shutil.rmtree(node / folder)
    unpack("remedies", tmp_path)
    for backup in (node / STATE).glob("previous/*.json"):  # Root wrote them, and may not be running this test.
        owners = {"uid": os.getuid(), "gid": os.getgid()}
        backup.write_text(re.sub(r'"(uid|gid)": 0', lambda key: f'"{key[1]}": {owners[key[1]]}', backup.read_text()))  # noqa: B023
    delivered = snapshot(tmp_path / "as-delivered/nodes/node01")
    assert snapshot(node) != delivered and node.read_json(BMC_STATE)["pending"]
    with bmc.serving(node) as login:
        run = run_playbook(
            "playbooks/rollback.yml", tmp_path / "fleet/inventory.yml", tmp_path / "results", acceptance_bmc=login
        )
    assert run.passed and snapshot(node) == delivered, run.output
    assert not node.read_json(BMC_STATE)["pending"]


def test_every_public_name_remains():
    assert sorted(set((FROZEN / "public-names.txt").read_text().splitlines()) - public_names()) == []


@pytest.mark.parametrize(
    ("kind", "stored", "wanted", "same"),
    [
        ("agfhc", {"test": "minihpl", "duration": "120m"}, {"test": "minihpl", "duration": "2h"}, True),
        ("agfhc", {"test": "minihpl", "duration": "120m"}, {"test": "minihpl", "duration": "4h"}, False),
        ("agfhc", {"recipe": "hbm_lvl5", "iterations": 1}, {"recipe": "hbm_lvl5", "iterations": 2}, False),
        ("rvs", {"module": "gst"}, {"module": "gst", "added_later": None, "configs": []}, True),
        ("rvs", {"module": "gst"}, {"module": "gst", "added_later": 0}, False),
        ("rccl", {"gpus": 8}, {"max_bytes": 8 << 30, "result_file": "/tmp/r.json", "algorithm_columns": True}, True),
        ("rccl", {"check_iterations": 0}, {}, False),
        ("rccl", {"env": {"NCCL_P2P_DISABLE": "1"}}, {}, False),
    ],
)
def test_a_result_is_matched_by_what_bears_on_the_load(kind, stored, wanted, same):
    assert (load_of(kind, stored) == load_of(kind, wanted)) == same


def test_output_that_the_release_did_not_understand_is_parsed_again_with_no_new_load(tmp_path):
    site = site_with("not-understood", tmp_path, 2)
    outcome = site.report()
    assert outcome.verdicts() == {"node01": "accepted", "node02": "incomplete"}, outcome.output
    assert "parsed again" in outcome.entry("node01", "agfhc.hbm_lvl5")["observed"]
    assert "older than this run" in outcome.entry("node02", "agfhc.all_lvl5")["observed"]
    assert site.accept(["node01"]).passed and loads_started(site) == []
