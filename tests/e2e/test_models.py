"""Three GPU models in one inventory and one run, and the tools' modules on their own."""

import json

import pytest
import yaml
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.rvs.step import CONFIGS

from extensions.simulator.fleet import write_node
from extensions.simulator.subjects.pci import GPUS
from tests.support import Site, run_playbook
from tests.tool_runs import worst_finding

NODES = {
    "new": ("mi355x", "mi355x", []),
    "middle": ("mi325x", "mi325x", []),
    "old": ("mi300x", "mi300x", ["xgmi_pair_slow"]),
    "misplaced": ("mi300x", "mi355x", []),
}
"""The model, the group and the faults of each."""


@pytest.fixture(scope="module")
def outcome(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("models"), {})
    for number, (name, (model, group, faults)) in enumerate(NODES.items(), 1):
        site.nodes[name] = write_node(site.folder / name, faults, name=name, number=number, model=model)
        overrides = {} if group == "mi355x" else {"rocblas.*": {"runs": 1}}
        site.host_variables[name] = {"group": group, "profile": group, "overrides": overrides}
    return site.accept()


def test_each_group_is_held_to_its_own_criteria(outcome):
    assert outcome.verdicts() == {"new": "accepted", "middle": "accepted", "old": "rejected", "misplaced": "rejected"}
    topics = {name: {c["id"].split(".")[0] for c in node["checks"]} for name, node in outcome.document["nodes"].items()}
    assert topics["new"] - topics["middle"] == {"agfhc"}
    assert topics["middle"] - topics["new"] == {"rvs", "transferbench", "rocblas", "babelstream"}
    failed = [entry for entry in outcome.document["nodes"]["old"]["checks"] if entry["status"] not in ("pass", "warn")]
    assert {(entry["id"], entry["subject"]) for entry in failed} == {
        (f"transferbench.{test}", f"{GPUS[1]} to {GPUS[4]}") for test in ("a2a", "p2p")
    }


def test_a_node_in_the_wrong_group_is_rejected_by_name(outcome):
    entry = outcome.entry("misplaced", "gpu.count")
    assert (entry["status"], entry["observed"]) == ("fail", "8 x MI300X (1002:74a1)")
    assert entry["observed"] in outcome.output
    assert not outcome.passed


def test_the_report_has_the_matrix_and_the_slow_link(outcome):
    page = (outcome.folder / "report.html").read_text()
    assert "xGMI bandwidth" in page
    assert "Slow xGMI links" in page


def test_the_rvs_burn_in_needs_no_agfhc_and_says_that_it_is_not_amds(tmp_path):
    node = write_node(tmp_path / "node")
    node.remove("opt/amd/agfhc")
    site = Site(tmp_path, {"node01": node})
    outcome = site.accept(profile="mi355x-rvs", stages="prerequisites,health")
    assert outcome.passed
    outstanding = {entry["id"] for entry in outcome.document["nodes"]["node01"]["checks"] if entry["status"] != "pass"}
    assert outstanding == {"rccl.all_reduce", *(f"rvs.{module}" for module in CONFIGS)}
    assert worst_finding(node, "rvs.iet", "mi355x-rvs").status == "pass"
    assert len(node.calls("rvs")) == 12
    for text in (outcome.output, outcome.document["notes"][0]["text"], (site.results / "report.html").read_text()):
        assert "s procedure, which requires AGFHC" in " ".join(text.split())
    assert site.report(profile="mi355x").verdicts() == {"node01": "rejected"}


def test_the_modules_work_alone(tmp_path):
    node = write_node(tmp_path / "node", ["rvs_power_short"], model="mi300x")
    node.remove("opt/rocm/bin/amd-smi")  # The modules do not need it.
    calls = {
        "iet": ("rvs_module", {"module": "iet", "model": "mi300x"}),
        "a2a": ("transferbench", {"test": "a2a"}),
        "gemm": ("rocblas_bench", {"gemm": "int8", "runs": 1}),
        "stream": ("babelstream", {}),
        "refused": ("rocblas_bench", {"gemm": "int8", "runs": 0}),
    }
    tasks = [
        {f"instinct.acceptance.{module}": {**options, "sysroot": node.root}, "register": name, "ignore_errors": True}
        for name, (module, options) in calls.items()
    ]
    content = "{{ [" + ", ".join(calls) + "] | to_json }}"
    tasks.append({"ansible.builtin.copy": {"content": content, "dest": str(tmp_path / "out.json")}})
    (tmp_path / "play.yml").write_text(yaml.safe_dump([{"hosts": "localhost", "gather_facts": False, "tasks": tasks}]))
    assert run_playbook(tmp_path / "play.yml", None, tmp_path, ansible_pipelining=True).passed
    iet, *benchmarks, refused = json.loads((tmp_path / "out.json").read_bytes())
    assert (iet["failed"], iet["faults"][0]["subject"]) == (True, GPUS[3])
    assert [(one["outcome"], len(one["figures"])) for one in benchmarks] == [("passed", n) for n in (57, 8, 40)]
    assert refused["msg"] == "runs must be from 1 to 1000, not 0"
