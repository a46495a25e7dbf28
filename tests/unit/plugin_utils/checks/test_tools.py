"""RVS, TransferBench, rocblas-bench and BabelStream, from the stand-in program to the finding."""

import pytest
from ansible_collections.instinct.acceptance.plugins.plugin_utils.config.profile import load_profile
from ansible_collections.instinct.acceptance.plugins.plugin_utils.model.values import BadInput

from extensions.simulator.catalogue import all_faults, plant
from extensions.simulator.fleet import write_node
from extensions.simulator.standin import install, script_load
from extensions.simulator.subjects import benchmarks, rvs, transferbench
from extensions.simulator.subjects.pci import GPUS
from extensions.simulator.subjects.rvs import CONFIGS, FAILING
from tests.support import facts_of, findings
from tests.tool_runs import judged, print_instead, run_check, worst_finding

PROGRAMS = {
    "rvs": "opt/rocm/bin/rvs",
    "transferbench": "opt/rocm/bin/TransferBench",
    "rocblas": "opt/rocm/bin/rocblas-bench",
    "babelstream": "usr/local/bin/hip-stream",
}
CHECKS = [check_id for check_id in load_profile("mi300x").rules if check_id.partition(".")[0] in PROGRAMS]
ONE_OF_EACH = ["rvs.gst", "transferbench.p2p", "rocblas.int8", "babelstream.bandwidth"]
FAULTS = [fault for fault in all_faults().values() if fault.check in CHECKS]
SLOW_PAIR = f"{GPUS[1]} to {GPUS[4]}"


@pytest.fixture(scope="module")
def shared_node(tmp_path_factory):
    return write_node(tmp_path_factory.mktemp("node"), model="mi300x")


@pytest.fixture
def node(shared_node):
    """For tests that change only knobs, programs and RVS's configurations, which are put back."""
    yield shared_node
    shared_node.remove(CONFIGS)
    rvs.build(shared_node)
    for subject in (benchmarks, rvs, transferbench):
        for path in subject.PROGRAMS:
            install(shared_node, subject.__name__.rpartition(".")[2], path)
    for topic in ("benchmarks", "loads", "transferbench"):
        shared_node.remove(f"sim/knobs/{topic}.json")


def once(check_id):
    return {"runs": 1} if check_id.startswith("rocblas.") else {}


def worst(node, check_id, profile="mi300x", **limits):
    return worst_finding(node, check_id, profile, **once(check_id), **limits)


@pytest.mark.parametrize("check_id", [check_id for check_id in CHECKS if check_id.startswith("rvs.")])
def test_a_healthy_node_passes_rvs(node, check_id):
    assert worst(node, check_id).status == "pass"


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.name)
def test_each_named_fault_is_caught(node, fault):
    fault.plant(node)
    finding = worst(node, fault.check)
    assert (finding.status, finding.subject) == (fault.status, fault.subject)


def test_empty_output_and_a_missing_tool_are_unknown(node):
    for program in PROGRAMS.values():
        print_instead(node, program, "")
    for check_id in CHECKS:
        finding = worst(node, check_id)
        assert (finding.status, "printed nothing" in finding.observed) == ("unknown", True)
    for check_id in ONE_OF_EACH:
        node.remove(PROGRAMS[check_id.partition(".")[0]])
        finding = worst(node, check_id)
        assert (finding.status, "is not installed" in finding.observed) == ("unknown", True)


@pytest.mark.parametrize("check_id", ONE_OF_EACH)
def test_a_segmentation_fault_is_unknown(node, check_id):
    script_load(node, "*", crash=True)
    finding = worst(node, check_id)
    assert (finding.status, "killed by signal 11" in finding.observed) == ("unknown", True)


def test_whole_output_does_not_excuse_a_bad_exit(node):
    print_instead(node, PROGRAMS["rvs"], run_check(node, "rvs.iet")[0]["raw"][-1]["text"], exit_code=139)
    assert [finding.status for finding in run_check(node, "rvs.iet")[1]] == ["unknown"]


@pytest.mark.parametrize("check_id", sorted({*ONE_OF_EACH, *CHECKS[:9]} - {"rvs.peqt"}))
def test_seven_gpus_reporting_is_unknown(node, check_id):
    node.set_knobs("benchmarks", hidden=GPUS[5])  # HIP's last, so that the others keep their numbers.
    finding = worst(node, check_id)
    assert (finding.status, GPUS[5] in finding.observed) == ("unknown", True)


@pytest.mark.parametrize(
    ("module", "subject", "lasts"),
    [
        ("gpup", "", "setup"),
        ("peqt", "", "setup"),
        ("gst", FAILING, "setup"),
        ("iet", FAILING, "setup"),
        ("mem", "", "parts"),
        ("pebb", FAILING, "setup"),
        ("pbqt", f"{FAILING} to {GPUS[0]}", "setup"),
        ("babel", "", "parts"),
    ],
)
def test_an_rvs_failure_with_exit_0_fails(node, module, subject, lasts):
    script_load(node, f"rvs_{module}", outcome="fail")
    result, found = run_check(node, f"rvs.{module}", runs=3)
    assert [entry["exit_code"] for entry in result["raw"] if "exit_code" in entry] == [0]
    assert (found[0].status, found[0].subject, found[0].lasts) == ("fail", subject, lasts)
    assert "pass" not in {finding.status for finding in found}
    assert "only 1 of 3 runs" in found[-1].observed, "waiving the fault must not excuse the runs that were left out"


@pytest.mark.parametrize(
    ("check_id", "factor", "status"),
    [
        ("transferbench.a2a", 0.81, "pass"),
        ("transferbench.a2a", 0.7, "warn"),
        ("transferbench.p2p", 0.5, "fail"),
        ("rvs.pbqt", 0.5, "warn"),
    ],
)
def test_one_slow_pair_under_a_good_average(node, check_id, factor, status):
    node.set_knobs("benchmarks", links={f"{GPUS[1]}>{GPUS[4]}": factor})
    found = run_check(node, check_id)[1]
    assert found[0].status == status
    assert {finding.subject for finding in found if finding.status != "pass"} <= {SLOW_PAIR}
    assert any("slowest" in finding.observed and SLOW_PAIR in finding.observed for finding in found)


@pytest.mark.parametrize("check_id", [check_id for check_id in CHECKS if not check_id.startswith("rvs.")] + ["rvs.mem"])
def test_a_healthy_node_meets_limits_that_are_inclusive_and_can_each_fail(node, check_id):
    (result, found), lowest = run_check(node, check_id, **once(check_id)), {}
    assert found[0].status == "pass"
    for figure in result["figures"]:
        if not figure["peer"]:
            lowest[f"min_{figure['name']}"] = min(figure["value"], lowest.get(f"min_{figure['name']}", 1e99))
    assert judged(result, check_id, **lowest)[0].status == "pass"
    finding = judged(result, check_id, **{name: value + 0.001 for name, value in lowest.items()})[0]
    assert (finding.status, finding.lasts) == ("fail", "" if check_id.startswith("rocblas.") else "setup")
    assert finding.expected.count("at least") == len(lowest)


def test_under_mi355x_rules_a_slow_gpu_gives_metrics_and_a_slow_pair_warns(node):
    plant(node, "gpu_slow", "xgmi_pair_slow")
    assert {load_profile("mi355x").rules[check_id].stage for check_id in CHECKS} == {"supplemental"}
    found = run_check(node, "babelstream.bandwidth", "mi355x")[1]
    assert {finding.status for finding in found} == {"pass"}
    assert min(found, key=lambda finding: finding.metrics["triad_mbps"]).subject == GPUS[2]
    finding = worst(node, "transferbench.a2a", "mi355x")
    assert (finding.status, finding.subject) == ("warn", SLOW_PAIR)


def test_the_best_gemm_run_counts_unless_one_was_not_whole(node):
    row = "M,N,K,rocblas-Gflops,us\\n4000,4000,4000,%s,1\\n"
    script = f'#!/bin/sh\necho >> "$0.n"\nprintf "{row}" $((90000 + $(wc -l < "$0.n") % 3 * 3000))'
    node.write(PROGRAMS["rocblas"], script, 0o755)
    assert worst_finding(node, "rocblas.fp32").metrics == {"gemm_gflops": 96000}
    assert worst_finding(node, "rocblas.bf16").status == "unknown", "the row is for another size"
    node.append(PROGRAMS["rocblas"], '[ $(wc -l < "$0.n") != 40 ]')
    assert worst_finding(node, "rocblas.fp32").status == "unknown"


def test_rvs_configurations_are_looked_for_on_the_node(node):
    def used(check_id, **limits):
        return [path.rpartition("conf/")[2] for path in run_check(node, check_id, **limits)[0]["configs"]]

    folder = f"{CONFIGS}/MI300X"
    assert used("rvs.iet") == ["MI300X/iet_stress.conf"]
    node.write(f"{folder}/iet_single.conf", node.read(f"{folder}/iet_stress.conf"))
    node.write(f"{folder}/gst_ext.conf", node.read(f"{folder}/gst_single.conf"))
    assert used("rvs.iet") + used("rvs.gst") == [f"MI300X/{n}.conf" for n in ("iet_single", "gst_single", "gst_ext")]
    node.write(f"{CONFIGS}/gst_single.conf", node.read(f"{folder}/gst_single.conf"))
    node.remove(f"{folder}/gst_single.conf")
    assert worst(node, "rvs.gst").observed == "RVS has no configuration MI300X/gst_single.conf"
    assert used("rvs.gst", configs=f"/{CONFIGS}/gst_single.conf", extra_configs=[]) == ["gst_single.conf"]


@pytest.mark.parametrize(
    ("file", "old", "new", "said"),
    [
        ("iet_stress", "600000", "1000", "passed after only 1 s"),
        ("gst_single", "target_stress: 143820", "target_stress: 0", "no action has a target"),
        ("gst_single", "module: gst", "module: gm", "has no gst action"),
        ("iet_stress", "device: all", "count: 2", "0 of 8 GPUs"),
    ],
)
def test_a_weakened_rvs_configuration_is_unknown(node, file, old, new, said):
    node.replace(f"{CONFIGS}/MI300X/{file}.conf", old, new)
    finding = worst(node, f"rvs.{file[:3]}")
    assert (finding.status, said in finding.observed) == ("unknown", True)


@pytest.mark.parametrize(
    ("faults", "env", "said"),
    [
        (["gpu_partitioned"], {}, "partitioned"),
        (["driver_probe_failed"], {}, "offers 7 GPUs, not 8"),
        ([], {"ROCR_VISIBLE_DEVICES": "0,0,0,0,0,0,0,0"}, "ROCR_VISIBLE_DEVICES is set"),
    ],
)
def test_nothing_starts_unless_the_numbering_is_known(tmp_path, faults, env, said):
    node = write_node(tmp_path, faults, model="mi300x")
    (finding,) = run_check(node, "babelstream.bandwidth", env=env)[1]
    assert (finding.status, said in finding.observed, node.calls("hip-stream")) == ("unknown", True, [])


@pytest.mark.parametrize("limits", [{"runs": 0}, {"runs": 10**9}, {"pair_warn_percent": 150}, {"min_gbps": 1}])
def test_bad_limits_are_refused(limits):
    with pytest.raises(BadInput, match=r"rvs\.pbqt"):
        load_profile("mi300x", {"rvs.pbqt": limits})


@pytest.mark.parametrize(
    ("profile", "rocm", "system", "status"),
    [
        ("mi300x", "7.2.2", "rocky 9.6", "pass"),
        ("mi325x", "7.2.2", "rocky 9.6", "fail"),
        ("mi300x", "7.1.0", "sles 15.7", "unknown"),
        ("mi300x", "6.2.4", "debian 12", "fail"),
    ],
)
def test_operating_systems_by_model(profile, rocm, system, status):
    release = dict(zip(("id", "version"), system.split()), name=system)
    assert findings("os.supported", {"host": {"os": release, "rocm": {"version": rocm}}}, profile)[0].status == status


@pytest.mark.parametrize(
    ("arguments", "mi300x", "mi325x"),
    [("pci=realloc=off iommu=pt", "warn", "fail"), ("pci=realloc=off iommu=pt amd_iommu=off", "fail", "fail")],
)
def test_kernel_arguments_by_model(node, arguments, mi300x, mi325x):
    facts = facts_of(node, ["host"])
    facts["host"]["cmdline"] = arguments
    assert [findings("kernel.cmdline", facts, name)[0].status for name in ("mi300x", "mi325x")] == [mi300x, mi325x]
