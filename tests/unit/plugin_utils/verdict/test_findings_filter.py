import pytest
from ansible.errors import AnsibleFilterError
from ansible_collections.instinct.acceptance.plugins.filter.findings import findings
from ansible_collections.instinct.acceptance.plugins.module_utils.base.machine import Machine
from ansible_collections.instinct.acceptance.plugins.module_utils.collect.nics import gather_nics
from ansible_collections.instinct.acceptance.plugins.module_utils.jobs.control import Jobs

from extensions.simulator.catalogue import plant
from tests.support import facts_of


def not_passed(facts, *arguments):
    return {(found["id"], found["status"]) for found in findings(facts, *arguments) if found["status"] != "pass"}


def ran(node, kind, **params):
    facts_of(node, ["jobs"])
    jobs = Jobs(Machine(node.root))
    job = jobs.status(jobs.start([{"key": kind, "kind": kind, "params": params, "timeout_s": 60}]))
    return {**job["steps"][0]["result"], "kind": kind, "params": params, "finished": True}


def test_an_inventory_is_held_to_the_profile_and_its_overrides(node):
    facts = facts_of(node)
    assert {*findings(facts)[0]} == {"id", "status", "subject", "observed", "expected", "remedy"}
    assert not_passed(facts) == set()
    assert not_passed(facts, "mi355x", {"rocm.version": {"minimum": "99.0"}}) == {("rocm.version", "fail")}
    assert ("gpu.count", "fail") in not_passed(facts, "mi300x")
    assert ("gpu.ecc", "unknown") in not_passed(facts_of(node, ["host"]))


def test_the_nics_are_judged(node):
    facts_of(node, ["jobs"])
    assert not_passed(gather_nics(Machine(node.root))) == set()
    plant(node, "nic_port_down")
    assert ("nic.ports", "fail") in not_passed(gather_nics(Machine(node.root)))


def test_a_load_counts_only_for_the_test_that_it_is(node):
    result = ran(node, "agfhc", recipe="hbm_lvl5", iterations=2)
    passed = [found["id"] for found in findings(result) if found["status"] == "pass"]
    assert (passed, not_passed(result)) == (["agfhc.hbm_lvl5", "gpu.throttling", "gpu.thermal"], set())
    assert not_passed({**result, "finished": False}) == {("agfhc.hbm_lvl5", "unknown")}
    assert not_passed(ran(node, "agfhc", recipe="hbm_lvl5", iterations=1)) == {("agfhc", "unknown")}
    assert findings(ran(node, "transferbench", test="a2a", gpus=8))[0]["id"] == "transferbench.a2a"


def test_an_error_during_a_recipe_that_passed_fails(node):
    plant(node, "ecc_during_burn_in")
    results = [ran(node, "agfhc", recipe=name, iterations=count) for name, count in (("all_lvl5", 1), ("hbm_lvl5", 2))]
    assert {result["outcome"] for result in results} == {"passed"}
    assert "fail" in {found["status"] for result in results for found in findings(result)}


@pytest.mark.parametrize("given", [None, {}, [], "text", {"skipped": True}, {"failed": True, "msg": "no root"}])
def test_what_is_no_result_is_refused(given):
    with pytest.raises(AnsibleFilterError, match="expected"):
        findings(given)
