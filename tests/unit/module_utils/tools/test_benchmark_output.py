"""The parsers, on the stand-ins' output and on damaged copies of it."""

import pytest
import yaml
from ansible_collections.instinct.acceptance.plugins.module_utils.base.machine import Completed, Machine
from ansible_collections.instinct.acceptance.plugins.module_utils.collect.kfd import compute_devices, parse_properties
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.babelstream.tool import parse_babelstream
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.gpu_results import GpuResults
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.rocblas_bench.tool import parse_rocblas_bench
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.rvs import step as rvs
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.rvs.output import parse_config
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.transferbench import step as transferbench
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.transferbench.output import parse_tests
from hypothesis import given, settings
from hypothesis import strategies as st

from extensions.simulator.fleet import write_node
from extensions.simulator.subjects.gpu import hip_order
from tests.tool_runs import run_check

CHECKS = [f"rvs.{module}" for module in rvs.CONFIGS] + [f"transferbench.{test}" for test in transferbench.TESTS]


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    return write_node(tmp_path_factory.mktemp("node"), model="mi300x")


@pytest.fixture(scope="module")
def tools(node):
    """By check: a healthy run's output, and a function from any output to its result."""
    devices = compute_devices(Machine(node.root))

    def tool(check_id):
        raw, (topic, name) = run_check(node, check_id)[0]["raw"], check_id.split(".")

        def assess(text):
            gpu_results = GpuResults(devices)
            if topic == "transferbench":
                return transferbench.assess(gpu_results, name, text)
            rvs.assess(gpu_results, Completed(["rvs"], 0, text), parse_config(raw[0]["text"]))
            return gpu_results.result()

        return raw[-1]["text"], assess

    return {check_id: tool(check_id) for check_id in CHECKS}


def test_hip_order_is_the_order_of_the_topology_not_of_the_bus(node):
    addresses = [device["address"] for device in compute_devices(Machine(node.root))]
    assert addresses == hip_order(node) != sorted(addresses)


@pytest.mark.parametrize("check_id", CHECKS)
@settings(max_examples=25)
@given(data=st.data())
def test_damaged_output_passes_only_with_every_figure(tools, check_id, data):
    text, assess = tools[check_id]
    whole, lines = assess(text), text.splitlines()
    start = data.draw(st.integers(0, len(lines) - 1))
    lines[start : start + data.draw(st.integers(1, len(lines)))] = [data.draw(st.text(max_size=30))]
    damaged = assess("\n".join(lines))
    assert whole["outcome"] == "passed"

    def judged(result):
        return {(f["name"], f["gpu"], f["peer"]) for f in result["figures"] if not f["name"].endswith("_w")}

    assert damaged["outcome"] != "passed" or judged(damaged) == judged(whole)


@pytest.mark.parametrize("check_id", CHECKS)
def test_line_ends_do_not_matter_and_half_an_output_is_unknown(tools, check_id):
    text, assess = tools[check_id]
    assert assess(text.replace("\n", "\r\n\r\n")) == assess(text)
    assert assess(text[: len(text) // 3])["outcome"] == assess("")["outcome"] == "unknown"


@pytest.mark.parametrize(
    ("check_id", "old", "new", "outcome", "said"),
    [
        ("rvs.mem", "Test 7 : PASS", "", "unknown", "test 7 passed 7 times, not 8"),
        ("rvs.mem", "tests complete", "", "unknown", "7 of 8 GPUs"),
        ("rvs.mem", "Test 11: elapsedtime", "", "unknown", "7 bandwidths"),
        ("rvs.gst", "Start of GPU ramp up", "self-check error 0.25", "failed", "wrong results"),
        ("rvs.gst", "[32mPASS", "[31mFAIL", "failed", "gst-bf16 failed"),
        ("rvs.gst", "Action name :gst-fp32", "", "unknown", "it began 1"),
        ("rvs.iet", "] pass: TRUE", "1] pass: TRUE", "unknown", "which the driver does not list"),
        ("rvs.pebb", "distance:20", "distance:-1", "unknown", "7 of 8 GPUs"),
        ("rvs.pbqt", "bidirectional: false ", "bidirectional: false (not measured) ", "unknown", "55 of 56"),
        ("rvs.peqt", "[pcie_act_17] peqt true", "", "unknown", "pcie_act_17: there is no result"),
        ("transferbench.a2a", "Timed):   4", "Timed):   9", "unknown", "does not fit its table"),
        ("transferbench.a2a", "Summary", "[ERROR] no peer access\n", "unknown", "no peer access"),
        ("transferbench.examples", "Transfer 01", "", "unknown", "test 3 gave no bandwidth"),
    ],
)
def test_one_changed_line_is_noticed(tools, check_id, old, new, outcome, said):
    text, assess = tools[check_id]
    result = assess(text.replace(old, new, 1))
    assert result["outcome"] == outcome
    assert said in "; ".join(result["problems"])


def test_transferbench_tables_with_borders(node, tools):
    node.set_knobs("transferbench", borders=True)
    for check_id in ("transferbench.a2a", "transferbench.examples"):
        result, (text, assess) = run_check(node, check_id)[0], tools[check_id]
        assert "│" in result["raw"][-1]["text"]
        plain = [figure["value"] for figure in assess(text)["figures"]]
        assert [figure["value"] for figure in result["figures"]] == pytest.approx(plain, abs=0.01)
    row = "    Transfer 1    │1274.598 GB/s │   0.053 ms │    67108864 bytes │ N -> G0:32 -> G0"
    assert parse_tests(f"Test 4:\n{row}") == {(4, 1): 1274.598}


WORDS = st.from_regex(r"[a-z][a-z_]{3,8}x", fullmatch=True)


@given(st.lists(st.dictionaries(WORDS, WORDS, min_size=1, max_size=3), max_size=3), st.sampled_from([2, 4]))
def test_configurations_read_as_yaml_does(actions, indent):
    nested = [{**action, "properties": [{"name": "inner"}]} for action in actions]
    text = "# - name: commented\n" + yaml.safe_dump({"actions": nested, "other": [{"name": "no"}]}, indent=indent)
    assert parse_config(text.replace("\n", " # note\r\n")) == [{**action, "properties": ""} for action in actions]


@given(st.floats(1, 1e7), st.permutations(["M", "us", "rocblas-Gflops", "rocblas-GB/s"]))
def test_rocblas_columns_are_found_by_name(gflops, columns):
    cells = {"M": "4000", "us": "13", "rocblas-Gflops": f" {gflops:g}", "rocblas-GB/s": "2"}
    header, row = ",".join(columns), ",".join(cells[name] for name in columns)
    assert parse_rocblas_bench(f"with 206 GB, max. SCLK\n{header}\n{row}")["gflops"] == float(f"{gflops:g}")
    assert parse_rocblas_bench(f"{header}\n{row.rpartition(',')[0]}") == {}


@given(st.floats(1, 1e7), st.sampled_from(["inf", "nan", "-3", ""]))
def test_babelstream_takes_only_whole_rows_in_megabytes(mbps, nonsense):
    rows = f"Copy {mbps:.3f} 0.1 0.1 0.1\nMul {nonsense} 0.1 0.1 0.1"
    assert parse_babelstream(f"Function MBytes/sec Min\n{rows}")["mbps"] == {"copy": float(f"{mbps:.3f}")}
    assert parse_babelstream(f"Function MiBytes/sec Min\n{rows}")["mbps"] == {}


@given(st.integers(0, 0xFFFF), st.integers(0, 255), st.integers(0, 31), st.integers(0, 7))
def test_a_topology_node_gives_its_address(domain, bus, slot, partition):
    node = parse_properties(f"simd_count 152\nlocation_id {bus << 8 | slot << 3 | partition}\ndomain {domain}\n")
    assert (node["address"], node["partition"]) == (f"{domain:04x}:{bus:02x}:{slot:02x}.0", partition)
