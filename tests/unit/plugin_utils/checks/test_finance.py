import copy
from unittest import mock

import pytest
from ansible_collections.instinct.acceptance.plugins.plugin_utils.checks.finance import check
from ansible_collections.instinct.acceptance.plugins.plugin_utils.checks.finance.speed import setup_of
from ansible_collections.instinct.acceptance.plugins.plugin_utils.config.profile import load_profile
from ansible_collections.instinct.acceptance.plugins.plugin_utils.model.values import BadInput
from ansible_collections.instinct.acceptance.plugins.plugin_utils.records.run import Evidence
from ansible_collections.instinct.acceptance.plugins.plugin_utils.verdict.peer_tests import (
    ComparedTest,
    comparisons_of,
    usual_among,
)

from extensions.simulator.fleet import write_node
from extensions.simulator.subjects.pci import GPUS
from tests.finance_rig import run_step
from tests.support import facts_of, findings


@pytest.fixture(scope="module")
def healthy(tmp_path_factory):
    node = write_node(tmp_path_factory.mktemp("finance") / "node")
    result = {**run_step(node, gpu_count=8), "inventory": facts_of(node)}
    for gpu in result["gpus"].values():
        gpu["measurements"][0]["time_s"] = 0.004
    return result


@pytest.fixture
def result(healthy):
    return copy.deepcopy(healthy)


def slowed(result, factor, gpus=GPUS):
    result = copy.deepcopy(result)
    for address in gpus:
        result["gpus"][address]["measurements"][-1]["time_s"] *= factor
    return result


def objections(result, **limits):
    return [finding for finding in findings("finance.lmm", result, **limits) if finding.status != "pass"]


def brief(found):
    return [(finding.status, finding.subject) for finding in found]


def test_a_healthy_node_passes(result):
    (finding,) = findings("finance.lmm", result)
    assert (finding.status, finding.metrics) == ("pass", {"median_time_ms": 4})


@pytest.mark.parametrize(
    ("factor", "status"), [(0.5, None), (1.049, None), (1.051, "warn"), (1.099, "warn"), (1.101, "fail")]
)
def test_one_gpu_against_its_peers(result, factor, status):
    assert brief(objections(slowed(result, factor, GPUS[2:3]))) == ([(status, GPUS[2])] if status else [])


def test_half_the_gpus_being_slow_does_not_hide_them(result):
    assert brief(objections(slowed(result, 1.15, GPUS[4:]))) == [("fail", address) for address in GPUS[4:]]


def test_most_of_the_gpus_being_slow_is_worth_a_look(result):
    (finding,) = objections(slowed(result, 1.15, GPUS[3:]))
    assert (finding.status, finding.subject) == ("warn", "")
    assert "3 GPUs" in finding.observed


def test_the_rerun_decides(result):
    measurements = result["gpus"][GPUS[0]]["measurements"]
    measurements.insert(0, {**measurements[0], "time_s": 1})
    assert not objections(result)
    assert brief(objections(slowed(result, 1.2, GPUS[:1]))) == [("fail", GPUS[0])]


def test_a_baseline_catches_a_node_that_is_slow_throughout(result):
    baseline = {"baseline_ms": 4, "baseline_setup": setup_of(result)}
    assert not objections(result, **baseline)
    assert not objections(slowed(result, 1.15))
    assert brief(objections(slowed(result, 1.15), **baseline)) == [("fail", address) for address in GPUS]


def test_a_baseline_of_another_setup_is_no_pass(result):
    baseline = {"baseline_ms": 4, "baseline_setup": setup_of(result)}
    result["build"]["key"] = "another compiler"
    assert brief(objections(result, **baseline)) == [("unknown", "")]


def test_three_gpus_are_too_few_without_a_baseline(result):
    result["gpus"] = {address: result["gpus"][address] for address in GPUS[:3]}
    untested = [("unknown", address) for address in GPUS[3:]]
    assert brief(objections(result)) == [("unknown", ""), *untested]
    assert brief(objections(result, baseline_ms=4, baseline_setup=setup_of(result))) == untested


def test_a_gpu_that_was_off_the_bus_is_no_pass(result):
    del result["gpus"][GPUS[7]], result["inventory"]["gpus"][GPUS[7]]
    assert brief(objections(result)) == [("unknown", "")]


def test_a_wrong_answer_stands_against_the_gpu_by_its_serial(result):
    result["gpus"][GPUS[1]]["faults"] = ["wrong answer"]
    (finding,) = objections(result)
    assert (finding.status, finding.subject, finding.lasts) == ("fail", GPUS[1], "parts")
    assert result["inventory"]["gpus"][GPUS[1]]["serial"] in finding.observed


def test_when_every_gpu_goes_wrong_a_change_of_software_may_cure_it(result):
    for gpu in result["gpus"].values():
        gpu["faults"] = ["unrepeatable answer"]
    assert {(finding.status, finding.lasts) for finding in objections(result)} == {("fail", "setup")}
    result.update(software_fault=True, outcome="unknown", problems=["the same wrong answer"])
    assert brief(objections(result)) == [("unknown", "")]


@pytest.mark.parametrize("backend", ["cpu", "cuda"])
def test_only_hip_is_evidence(result, backend):
    assert brief(objections({**result, "backend": backend})) == [("unknown", "")]
    assert not any(finding.lasts for finding in objections({**slowed(result, 2, GPUS[:1]), "backend": backend}))


def test_without_a_compiler_there_is_no_evidence():
    (finding,) = findings("finance.lmm", {"outcome": "unknown", "problems": ["hipcc is not installed"]})
    assert finding.status == "unknown"
    assert "Install" in finding.remedy


def compared(results):
    rule = load_profile("mi355x").rules["finance.lmm"]
    usual = usual_among([ComparedTest(Evidence("step", 0, "", "", it, label=rule.id)) for it in results])
    found = {
        host: [finding.status for it in comparisons_of(rule.id) for finding in it.judge(result, usual, rule)]
        for host, result in zip("abcd", results)
    }
    return {host: statuses for host, statuses in found.items() if statuses}


def test_a_slow_node_among_others(result):
    slow = slowed(result, 1.15)
    assert compared([result, result, slow, result]) == {"c": ["fail"]}
    assert compared([result, {"outcome": "unknown"}, slow, result]) == {}
    slow["build"]["key"] = "another compiler"
    assert compared([result, result, slow, result]) == {}


def test_a_node_whose_gpus_agree_only_with_each_other(result):
    odd = copy.deepcopy(result)
    for gpu in odd["gpus"].values():
        gpu["output_digests"] = dict.fromkeys(gpu["output_digests"], "0" * 64)
    assert compared([result, odd, result]) == {"b": ["fail"]}
    assert compared([result, odd]) == {"a": ["unknown"], "b": ["unknown"]}


def test_a_pass_outlives_a_tuned_kernel_but_not_another_size(make_site):
    site = make_site(1)
    run = {"stages": "supplemental"}
    assert site.accept(**run).passed
    calls = site.nodes["node01"].calls("finance_bench")
    with mock.patch.object(check, "source_digest", return_value="of tuned kernels"):
        assert site.accept(**run).passed and site.nodes["node01"].calls("finance_bench") == calls
    site.accept(stages="supplemental", overrides={"finance.*": {"sizes": 2048}})
    assert site.nodes["node01"].calls("finance_bench") != calls


def test_an_override_may_name_the_whole_family():
    rules = load_profile("mi355x", {"finance.lmm": {"sizes": "16k"}, "Finance.*": {"sizes": "all"}}).rules
    assert [rules[f"finance.{name}"]["sizes"] for name in ("lmm", "binomial")] == [["16k"], ["all"]]


@pytest.mark.parametrize(
    ("limits", "complaint"),
    [
        ({"sizes": "1000"}, "multiples of 1024"),
        ({"backend": "rocm"}, "unknown backend"),
        ({"warn_above": 5, "fail_above": 1.1}, "ratios such as"),
        ({"warn_above": 5, "fail_above": 10}, "ratios such as"),
        ({"baseline_ms": 4}, "together"),
    ],
)
def test_bad_limits_are_refused_before_any_node_is_touched(limits, complaint):
    with pytest.raises(BadInput, match=complaint):
        load_profile("mi355x", {"finance.lmm": limits})
