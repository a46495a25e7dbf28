"""Every named fault of the simulator, each on a node of its own, in one whole run."""

import pytest
from ansible_collections.instinct.acceptance.plugins.plugin_utils.checks.catalog import check_for
from ansible_collections.instinct.acceptance.plugins.plugin_utils.config.profile import load_profile

from extensions.simulator.catalogue import all_faults
from extensions.simulator.fleet import write_node
from tests.support import Site
from tests.tool_runs import NO_TOOLS

# An order is for a whole fleet, so tests/unit/test_delivery.py plants that fault. Training has test_training.py.
FAULTS = {name: fault for name, fault in all_faults().items() if not fault.check.startswith(("order.", "workload."))}
HEALTHY = {
    "healthy": {},
    "healthy_rhel_intel": {"os_name": "rhel", "cpu": "intel"},
    "healthy_mi350x_sles": {"model": "mi350x", "os_name": "sles"},
}
VERDICTS = {"pass": "accepted", "warn": "accepted", "fail": "rejected", "unknown": "incomplete"}
WORSE_THAN = {"pass": ("warn", "unknown", "fail"), "warn": ("unknown", "fail"), "unknown": ("fail",), "fail": ()}
PROFILE = load_profile("mi355x", None)
LOAD_PROGRAMS = ("agfhc", "all_reduce_perf")


def is_about_health(fault):
    return check_for(fault.check).stage == "health"


def without_prefix(variables):
    return {name.removeprefix("acceptance_"): value for name, value in variables.items()}


def variables_for(fault):
    """To save time only the fault's own stage loads the node. A health fault gets them all: it must stop them."""
    stages = sorted({"prerequisites", "health", check_for(fault.check).stage})
    variables = {} if is_about_health(fault) else {"stages": stages}
    variables["trial"] = bool(check_for(fault.check).steps)  # Only a tool's fault can show in it.
    if fault.check.startswith("finance."):
        variables["overrides"] = NO_TOOLS
    return {**variables, **without_prefix(fault.variables)}


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """Each faulty host has its fault's name. Hosts of one model are one group, and so are compared with each other."""
    site = Site(tmp_path_factory.mktemp("faults"), {})
    # A fault between nodes can be pinned on one of them only beside two healthy partners.
    as_partner = next(without_prefix(it.variables) for it in FAULTS.values() if it.check.startswith("fabric."))
    wanted = [(name, [], spec, {} if "model" in spec else as_partner) for name, spec in HEALTHY.items()]
    wanted += [
        (name, [name], {"model": fault.model or "mi355x"}, variables_for(fault)) for name, fault in FAULTS.items()
    ]
    for number, (name, faults, spec, variables) in enumerate(wanted, 1):
        model, folder = spec.get("model", "mi355x"), "fabric" if "fabric" in str(variables.get("stages")) else "alone"
        site.nodes[name] = write_node(site.folder / folder / name, faults, name=name, number=number, **spec)
        site.host_variables[name] = {"profile": model, "group": model, **variables}
    return site.nodes, site.accept()


@pytest.fixture(scope="module")
def document(fleet):
    return fleet[1].document


def test_the_fleet_is_rejected_and_no_node_is_left_out(fleet, document):
    nodes, outcome = fleet
    assert (outcome.passed, document["verdict"], document["simulated"]) == (False, "rejected", True)
    assert set(document["nodes"]) == set(nodes)
    assert "Traceback" not in outcome.output


@pytest.mark.parametrize("host", HEALTHY)
def test_a_healthy_node_among_faulty_ones_passes_every_check(document, host):
    node = document["nodes"][host]
    assert [entry for entry in node["checks"] if entry["status"] != "pass"] == []
    assert node["verdict"] == "accepted"


@pytest.mark.parametrize("name", FAULTS)
def test_the_fault_is_reported_by_its_check(document, name):
    fault, node = FAULTS[name], document["nodes"][name]
    entries = [entry for entry in node["checks"] if entry["id"] == fault.check]
    assert entries[0]["status"] == fault.status, entries
    reported = [entry for entry in entries if entry["status"] == fault.status]
    assert not fault.subject or fault.subject in [entry["subject"] for entry in reported]
    assert fault.status == "pass" or all(entry["remedy"] and entry["observed"] for entry in reported)
    assert [entry for entry in node["checks"] if entry["status"] in WORSE_THAN[fault.status]] == []
    if fault.status in ("fail", "unknown") or is_about_health(fault):
        assert node["verdict"] == VERDICTS[fault.status]


@pytest.mark.parametrize(
    "name",
    [name for name, fault in FAULTS.items() if fault.status in ("fail", "unknown") and is_about_health(fault)],
)
def test_a_node_that_is_not_known_to_be_healthy_is_not_stressed(fleet, name):
    calls = fleet[0][name].calls()
    assert [call for call in calls if call[0] in LOAD_PROGRAMS and {"-r", "-t", "-g"} & set(call)] == []


def test_every_check_that_runs_by_default_has_a_fault():
    provoked = {fault.check for fault in all_faults().values() if fault.status != "pass"}
    default = {rule.id for rule in PROFILE.rules.values() if rule.enabled and rule.stage in PROFILE.stages}
    assert default - provoked == set()
