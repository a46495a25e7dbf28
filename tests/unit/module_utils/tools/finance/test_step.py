from unittest import mock

import pytest
from ansible_collections.instinct.acceptance.plugins.module_utils.base.machine import Unreadable
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.context import StepContext

from extensions.simulator.fleet import write_node
from extensions.simulator.subjects import finance
from extensions.simulator.subjects.pci import DEVICES, GPUS
from tests.finance_rig import QUICK, faulty_hardware, install_compiler, run_step

LMM_OUTPUT_BYTES = 3 * 82 * 8


@pytest.fixture
def node(tmp_path):
    return write_node(tmp_path / "node")


def computed(node, gpu_count=3, **faults):
    """Real computation on the CPU, once in the place of each GPU."""
    install_compiler(node)
    return run_step(node, "lmm", faulty_hardware(**faults), gpu_count, backend="cpu", sizes=[2048], **QUICK)


def times(result):
    return [[entry["time_s"] for entry in gpu["measurements"]] for gpu in result["gpus"].values()]


def edit_output(node, script):
    """Passes all that the stand-in prints through sed."""
    node.write("sim/built", finance.BUILT, 0o755)
    node.write("sim/edited", f"#!/bin/sh\n{node.path('sim/built')} \"$@\" | sed '{script}'", 0o755)
    compiler = f'#!/bin/sh\n[ "$1" = --version ] || cp {node.path("sim/edited")} finance_bench'
    node.write("opt/rocm/bin/hipcc", compiler, 0o755)


def test_the_lowest_bit_flipped_in_one_warm_call_fails_that_gpu_and_voids_its_time(node):
    result = computed(node, FLIP=f"{GPUS[1]} {LMM_OUTPUT_BYTES} 3 {100 * 64}")
    serial = node.read(f"{DEVICES}/{GPUS[1]}/serial_number")
    (problem,) = result["problems"]
    assert result["outcome"] == "failed"
    assert problem.startswith(f"{GPUS[1]}: unrepeatable answer in launch 1 at size 2K: output 100 ")
    assert problem.endswith(f"(serial {serial})")
    assert times(result) == [[pytest.approx(1e-3)], [None], [pytest.approx(1e-3)]]
    assert result["gpus"][GPUS[1]]["measurements"][0]["void"]


def test_a_stuck_bit_within_the_tolerance_is_outvoted_by_the_peers(node):
    result = computed(node, FLIP=f"{GPUS[0]} {LMM_OUTPUT_BYTES} 0 {100 * 64}")
    assert all(check["passed"] for check in result["gpus"][GPUS[0]]["checks"])
    assert result["gpus"][GPUS[0]]["faults"] == ["its outputs at size 2K differ from those of 2 GPUs that agree"]
    assert result["outcome"] == "failed"


def test_a_wrong_answer_is_never_timed(node):
    result = computed(node, 1, FLIP=f"{GPUS[0]} {LMM_OUTPUT_BYTES} 0 {100 * 64 + 40}")
    assert result["outcome"] == "failed"
    assert "wrong answer at size 2K: value 100 of reference" in result["problems"][0]
    assert times(result) == [[]]


def test_only_the_slow_gpu_is_run_again(node):
    result = computed(node, 4, SLOW=f"{GPUS[2]} 1.15")
    assert result["outcome"] == "passed"
    assert times(result) == [pytest.approx(each) for each in ([1e-3], [1e-3], [1.15e-3] * 2, [1e-3])]


@pytest.mark.parametrize(("workload", "at_once"), [("lmm", 4), ("barrier", 4), ("binomial", 4), ("black_scholes", 1)])
def test_gpus_work_at_once_unless_they_would_share_the_bus(node, workload, at_once):
    with mock.patch.object(
        StepContext, "execute_together", autospec=True, side_effect=StepContext.execute_together
    ) as execute:
        result = run_step(node, workload)
    _build, *rounds = execute.call_args_list
    assert {len(call.args[1]) for call in rounds} == {at_once}
    assert (result["outcome"], result["concurrent_gpus"]) == ("passed", at_once)


def test_a_slow_gpu_is_timed_again_while_the_others_work_too(node):
    node.set_knobs("finance", slowness={GPUS[2]: 1.15})
    result = run_step(node)
    assert [len(each) for each in times(result)] == [1, 1, 2, 1]
    assert sum(" time " in entry["source"] for entry in result["raw"]) == 4 * 10


def test_a_wrong_answer_counts_although_the_gpu_only_kept_the_slow_one_company(node):
    node.set_knobs("finance", slowness={GPUS[2]: 1.15})
    sixth_launch = f"launch-{GPUS[0]}-*-5"
    spoil = (
        f'[ "$1 $7" = "validate {GPUS[0]}" ] && sed -i \'s/\\(last_digest": "\\)......../\\100000000/\' {sixth_launch}'
    )
    edit_output(node, "")
    node.append("sim/edited", f"\n{spoil}\nexit 0")
    (problem,) = run_step(node)["problems"]
    assert problem.startswith(f"{GPUS[0]}: unrepeatable answer in launch 1")


def test_each_launch_is_a_process_on_its_gpus_numa_node(node):
    node.write_all(
        f"{DEVICES}/{GPUS[7]}/hwmon/hwmon0",
        {"power1_input": "", "power1_average": 200 * 10**6, "power1_cap": 1400 * 10**6},
    )
    node.write("opt/rocm/lib/libamd_smi.so.26", "")
    result = run_step(node, "barrier", gpus=GPUS[7:], sizes=[2000, 4000])
    calls = [entry["source"].split() for entry in result["raw"][1:]]
    assert [call[1] for call in calls] == ["validate", *["time"] * 10]
    options = dict(zip(calls[-1][2::2], calls[-1][3::2]))
    assert options["--cpus"] == node.read("sys/devices/system/node/node1/cpulist")
    assert options["--power-file"].endswith("hwmon0/power1_average")
    assert options["--smi-library"] == node.path("opt/rocm/lib/libamd_smi.so.26")
    assert (result["outcome"], result["judged_size"], result["gpus"][GPUS[7]]["power_cap_w"]) == ("passed", 4000, 1400)


def test_the_same_wrong_answer_everywhere_blames_no_gpu(node):
    node.set_knobs("finance", trouble=dict.fromkeys(GPUS, "wrong"))
    result = run_step(node)
    assert (result["outcome"], result["software_fault"]) == ("unknown", True)
    assert "points at the build or software" in result["problems"][0]


def test_two_gpus_that_disagree_are_both_in_doubt(node):
    node.set_knobs("finance", trouble={GPUS[0]: "stuck_bit"})
    result = run_step(node, gpu_count=2)
    assert result["outcome"] == "unknown"
    assert ["no majority" in problem for problem in result["problems"]] == [True, True]


def test_a_launch_that_does_not_converge_is_tried_again_and_is_no_pass(node):
    node.set_knobs("finance", trouble={GPUS[0]: "noisy"})
    result = run_step(node, gpu_count=1)
    assert result["outcome"] == "unknown"
    assert [entry["attempt"] for entry in result["gpus"][GPUS[0]]["measurements"]] == [1, 2]


@pytest.mark.parametrize(
    ("script", "outcome", "problem"),
    [
        ('/"end"/d', "unknown", "did not print one whole run"),
        ("/fixed_shocks/d", "unknown", "validation left out fixed_shocks"),
        ('/"output"/d', "unknown", "validation left out digest"),
        ('/"launch"/d', "unknown", "did not report one time"),
        ("s/0000:05/0000:15/", "unknown", "ran hip lmm 0000:15:00.0, not"),
        ('s/"hip"/"cpu"/', "unknown", "ran cpu lmm"),
        ('s/"worst_error": 0/"worst_error": null/', "failed", "wrong answer"),
        ('s/\\("output".*"digest": "\\)......../\\100000000/', "failed", "differ from those that were validated"),
    ],
)
def test_output_that_proves_less_is_no_pass(node, script, outcome, problem):
    edit_output(node, script)
    result = run_step(node, gpu_count=1)
    assert result["outcome"] == outcome
    assert problem in result["problems"][0]


def test_a_gpu_that_the_runtime_cannot_open_does_not_stop_the_others(node):
    node.remove(f"{DEVICES}/{GPUS[0]}/driver")
    result = run_step(node, gpu_count=2)
    assert result["outcome"] == "unknown"
    assert [len(each) for each in times(result)] == [0, 1]


def test_a_cancelled_step_starts_nothing_more(node):
    result = run_step(node, tick=lambda: "was cancelled" if node.calls("finance_bench") else "")
    assert result["outcome"] == "unknown"
    assert not [entry for entry in result["raw"] if " time " in entry["source"]]


def test_the_build_is_cached_until_its_flags_change_or_it_is_damaged(node):
    def build(**options):
        return run_step(node, gpu_count=1, **options)["build"]

    first = build()
    assert [first["cached"], build()["cached"], build(target="gfx942")["cached"]] == [False, True, False]
    node.append(first["program"], "# damaged")
    assert not build()["cached"]
    assert "--offload-arch=gfx950" in node.calls("hipcc")[1]


def test_a_compiler_error_is_quoted(node):
    script = (
        '#!/bin/sh\n[ "$1" = --version ] && exit\necho "fatal error: \'cmath\' file not found"\necho failed\nexit 1'
    )
    node.write("opt/rocm/bin/hipcc", script, 0o755)
    with pytest.raises(Unreadable, match="did not compile: hipcc: fatal error: 'cmath' file not found"):
        run_step(node)


def test_without_a_compiler_or_a_gpu_nothing_is_measured(node):
    with pytest.raises(Unreadable, match="no GPU for the cuda backend"):
        run_step(node, backend="cuda", gpus=[])
    node.remove("opt/rocm/bin/hipcc")
    with pytest.raises(Unreadable, match="hipcc is not installed"):
        run_step(node)
