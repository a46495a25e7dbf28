"""The modules of the load tools, on a simulated node, with Ansible's own validation of their options."""

import importlib
from unittest import mock

import pytest
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from ansible_collections.instinct.acceptance.plugins.module_utils.base.machine import Machine
from ansible_collections.instinct.acceptance.plugins.module_utils.jobs.control import Jobs

from extensions.simulator.catalogue import plant
from extensions.simulator.standin import script_load
from tests.public_names import PLUGINS
from tests.tool_runs import print_instead

LOAD_MODULES = {
    "agfhc_recipe": {"recipe": "pcie_lvl3"},
    "babelstream": {},
    "finance_bench": {"workload": "lmm"},
    "rccl_perf": {},
    "rocblas_bench": {"gemm": "fp32", "runs": 1},
    "rvs_module": {"module": "gpup"},
    "transferbench": {"test": "a2a"},
}


def call(node, name, **arguments):
    """What the task would return."""
    reply = {"warnings": []}

    class Module:
        check_mode = False
        warn = reply["warnings"].append

        def __init__(self, argument_spec, supports_check_mode, **rules):
            given = {**LOAD_MODULES.get(name, {}), "sysroot": str(node.root), **arguments}
            validated = ArgumentSpecValidator(argument_spec, **rules).validate(given)
            assert not validated.error_messages
            self.params = validated.validated_parameters

        def exit_json(self, failed=False, **result):
            reply.update(result, failed=failed)
            raise SystemExit

        def fail_json(self, **result):
            self.exit_json(failed=True, **result)

    module = importlib.import_module(f"{PLUGINS}.modules.{name}")
    with mock.patch.object(module, "AnsibleModule", Module), pytest.raises(SystemExit):
        module.main()
    return reply


def codes(reply):
    return {fault["code"] for fault in reply["hardware_faults"]}


@pytest.mark.parametrize("name", [name for name in LOAD_MODULES if name != "finance_bench"])
def test_a_tool_that_passes_does_not_hide_uncorrectable_errors(node, name):
    healthy = call(node, name)
    assert (healthy["failed"], healthy["hardware_faults"], healthy["warnings"]) == (False, [], [])
    assert type(healthy["outcome"]) is str
    script_load(node, "*", plant=["ecc_uncorrectable"])
    reply = call(node, name)
    assert (reply["failed"], reply["outcome"]) == (True, "passed")
    (fault,) = [fault for fault in reply["hardware_faults"] if fault["code"] == "counter_grew"]
    assert "ecc_uncorrectable +" in fault["text"] and f"{fault['subject']}: {fault['text']}" in reply["msg"]
    assert fault["subject"] in reply["watch"]["before"]["counters"]


def test_the_finance_benchmark_is_watched_too(node):
    reply = call(node, "finance_bench")
    assert (reply["failed"], reply["problem_codes"], reply["hardware_faults"]) == (True, ["build_failed"], [])


@pytest.mark.parametrize(("fault", "code"), [("gpu_missing", "gpu_missing"), ("gpu_reset_logged", "kernel_log")])
def test_faults_are_returned_even_where_they_are_not_to_fail_the_task(node, fault, code):
    script_load(node, "*", plant=[fault])
    reply = call(node, "agfhc_recipe", fail_on_hardware_faults=False)
    assert not reply["failed"] and code in codes(reply)
    (job,) = call(node, "test_plan", job_ids=[reply["job_id"]])["jobs"]
    assert job["steps"][0]["result"]["hardware_faults"] == reply["hardware_faults"]


def test_a_reboot_is_a_hardware_fault(node):
    job_id = call(node, "agfhc_recipe")["job_id"]
    folder = Jobs(Machine(node.root)).folder(job_id)
    node.remove(f"{folder}/00/result.json")
    node.remove(f"{folder}/end.json")
    node.write("proc/sys/kernel/random/boot_id", "another boot")
    result = call(node, "test_plan", job_ids=[job_id])["jobs"][0]["steps"][0]["result"]
    assert (codes(result), result["problem_codes"]) == ({"rebooted"}, ["rebooted"])
    assert result["logs"] == {"folder": f"{folder}/00/agfhc", "left_out": []} and result["files"]["logs.tar.gz.base64"]


def test_counters_that_cannot_be_read_give_a_warning(node):
    plant(node, "ecc_counts_unreadable")
    reply = call(node, "agfhc_recipe")
    assert not reply["failed"] and "error counters could not be read" in reply["warnings"][0]


@pytest.mark.parametrize(("collective", "placement"), [("all_reduce", "in_place"), ("alltoall", "out_of_place")])
def test_the_headline_is_the_judged_placement_at_the_largest_size(node, collective, placement):
    reply = call(node, "rccl_perf", collective=collective, max_bytes="1G")
    assert (reply["busbw_gbps"], reply["busbw_size_bytes"]) == (reply["rows"][-1][placement]["busbw_gbps"], 1 << 30)


def test_a_run_that_is_not_complete_has_no_headline(node):
    program, table = "opt/rccl-tests/build/all_reduce_perf", call(node, "rccl_perf")["raw"][0]["text"]
    print_instead(node, program, table, exit_code=1)
    crashed = call(node, "rccl_perf")
    node.remove(program)
    for reply in (crashed, call(node, "rccl_perf")):
        assert (reply["failed"], reply["busbw_gbps"], reply["busbw_size_bytes"]) == (True, None, None)
    assert crashed["rows"]


@pytest.mark.parametrize(
    ("name", "arguments", "said"),
    [
        ("agfhc_recipe", {"recipe": "--list"}, "is not the name of a recipe"),
        ("babelstream", {"iterations": 1}, "iterations must be from 2 to"),
        ("finance_bench", {"min_calls": 1}, "min_calls must be from 2 to"),
        ("rccl_perf", {"max_bytes": "much"}, "expected a size"),
        ("rvs_module", {"runs": 0}, "runs must be from 1 to"),
        ("transferbench", {"timeout_s": 0}, "must be above 0"),
    ],
)
def test_bad_options_start_nothing(node, name, arguments, said):
    reply = call(node, name, **arguments)
    assert (reply["failed"], said in reply["msg"], Jobs(Machine(node.root)).ids()) == (True, True, [])


def test_a_missing_job_has_a_code(node):
    assert call(node, "test_plan", job_ids=["00001-gone"])["error_code"] == "no_such_job"
