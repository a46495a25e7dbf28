"""The benchmarks measure these records, so they must be what a real run leaves."""

import json
import re
from collections import Counter

import pytest

from tests.stored_fleet import StoredFleet, numbered

HOSTS = numbered(36)
HEALTHY = HOSTS[1:]


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder, faults = tmp_path_factory.mktemp("fleet"), {"node01": "pcie_slow_bridge"}
    return StoredFleet(folder, tmp_path_factory.getbasetemp(), HOSTS, faults, fabric=True).report()


def test_healthy_nodes_are_accepted_with_their_fabric_checks_passed(stored):
    assert stored.verdicts() == {"node01": "rejected", **dict.fromkeys(HEALTHY, "accepted")}
    for host in HEALTHY:
        checks = stored.document["nodes"][host]["checks"]
        fabric = {(it["id"], it["status"]) for it in checks if it["id"].startswith(("fabric.", "nic."))}
        assert {status for _check, status in fabric} == {"pass"}
        assert {("fabric.mesh", "pass"), ("fabric.rdma_gpu", "pass"), ("fabric.rccl_cluster", "pass")} <= fabric


def test_the_job_has_pairs_racks_and_one_run_of_all(stored):
    figures = stored.document["cluster"]["fabric"]
    assert Counter(it["round"] for it in figures["pairs"] if it["check"] == "fabric.rccl_pairs") == {1: 17, 2: 1}
    assert sorted(len(run["nodes"]) for run in figures["runs"]) == [4, 15, 16, 35]


def test_no_two_nodes_share_a_serial_number_or_an_address(stored):
    seen = Counter()
    for host in HEALTHY:
        files = (
            path for kind in ("inventory", "nics") for path in stored.folder.glob(f"runs/*/*/{host}/*-{kind}.json")
        )
        text = "".join(json.dumps(json.loads(path.read_bytes())["data"]) for path in files)
        own = re.findall(r'"(?:\w*serial|guid|uuid|unique_id|hostname|boot_id)": "([^"]+)"', text)
        seen.update({*own, *re.findall(r'"address": "((?:fe80|10\.|::ffff)[^"]+)"', text)})
    assert len(seen) > 100 * len(HEALTHY)
    assert [value for value, count in seen.items() if count > 1] == []
