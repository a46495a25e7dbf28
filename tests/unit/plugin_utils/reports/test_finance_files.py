import csv
import json
import subprocess

import pytest

from extensions.simulator.fleet import write_fleet
from extensions.simulator.subjects.pci import DEVICES, GPUS
from tests.support import Site
from tests.tool_runs import NO_TOOLS

ONLY_LMM = {**NO_TOOLS, "finance.*": {"enabled": False}, "finance.lmm": {"enabled": True}}
BAD, GOOD = "0000-75-00.0", "0000-05-00.0"


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """A GPU flips a bit, and then behaves in a forced second run."""
    folder = tmp_path_factory.mktemp("finance")
    nodes = write_fleet(folder / "fleet", 1, {"node01": ["finance_flipped_bit"]})
    nodes["node01"].write(f"{DEVICES}/{GPUS[0]}/serial_number", '=SUM(1,"2")')
    site = Site(folder, nodes)
    site.accept(stages="supplemental", overrides=ONLY_LMM)
    nodes["node01"].set_knobs("finance", trouble={})
    outcome = site.accept(stages="supplemental", overrides=ONLY_LMM, force=True)
    return outcome, *sorted((site.results / "runs").iterdir())


def record(run, name):
    return json.loads((run / "finance/node01" / f"{name}.json").read_bytes())


def test_each_gpu_has_a_sealed_record_and_table(runs):
    checked = subprocess.check_output(["sha256sum", "-c", "SHA256SUMS"], cwd=runs[1], text=True)
    for address in GPUS:
        for suffix in ("json", "csv"):
            assert f"finance/node01/{address.replace(':', '-')}.{suffix}: OK" in checked


def test_the_record_holds_the_machine_the_build_and_every_launch(runs):
    good = record(runs[1], GOOD)
    (workload,) = good["workloads"]
    assert (good["simulated"], good["acceptance_evidence"], good["supersedes"]) == (True, False, [])
    assert (good["machine"]["gpu"]["power_cap_w"], good["machine"]["gpu"]["memory_ecc"]) == (1400, True)
    assert all(good["machine"].values())
    assert workload["build"]["source_digest"] == workload["params"]["source_digest"]
    assert workload["status"] == "pass"
    assert sorted(launch["used"] for launch in workload["measurements"][0]["launches"]) == [False] * 2 + [True] * 3


def test_the_table_repeats_the_record_and_keeps_text_as_text(runs):
    with (runs[1] / "finance/node01" / f"{GOOD}.csv").open(newline="") as file:
        (row,) = csv.DictReader(file)
    measurement = record(runs[1], GOOD)["workloads"][0]["measurements"][0]
    assert float(row["time_s"]) == measurement["time_s"]
    assert float(row["launch_5_s"]) == measurement["launches"][4]["mean_s"]
    assert row["serial"] == '\'=SUM(1,"2")'


def test_a_lucky_second_run_is_a_new_record_and_does_not_clear_the_gpu(runs):
    outcome, first, second = runs
    assert record(first, BAD)["workloads"][0]["measurements"][0]["void"]
    assert record(second, BAD)["supersedes"] == [record(first, BAD)["id"]]
    assert not record(second, BAD)["workloads"][0]["faults"]
    assert record(second, BAD)["workloads"][0]["status"] == "fail"
    assert outcome.verdicts() == {"node01": "rejected"}
    rows = outcome.document["nodes"]["node01"]["finance"]
    assert [row["gpu"] for row in rows if row["status"] != "pass"] == [GPUS[3]]


def test_the_sources_are_not_copied_into_the_evidence(runs):
    assert not [path for path in runs[1].rglob("*") if path.is_file() and b"EACH_LANE" in path.read_bytes()]
