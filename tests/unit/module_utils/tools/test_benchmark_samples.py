"""Output of the real RVS, TransferBench, rocblas-bench and BabelStream, and a real KFD topology."""

import json
import re

import pytest
from ansible_collections.instinct.acceptance.plugins.module_utils.base.machine import Completed
from ansible_collections.instinct.acceptance.plugins.module_utils.collect.kfd import parse_properties
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.babelstream.tool import parse_babelstream
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.gpu_results import GpuResults
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.rocblas_bench.tool import parse_rocblas_bench
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.rvs import step as rvs
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.transferbench import step as transferbench
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.transferbench.output import parse_a2a, parse_p2p

KFD_IDS = ("42583", "27226", "36479", "17010", "1590", "51771", "11806", "57875")


@pytest.fixture
def sample(samples):
    index = json.loads((samples / "node/index.json").read_bytes())
    expected = {entry["file"]: entry.get("expect") for entry in index}
    return lambda name: ((samples / "node" / name).read_text(), expected[name])


def gpu_results():
    return GpuResults([{"address": f"gpu{kfd_id}", "kfd_id": kfd_id} for kfd_id in KFD_IDS])


def read_rvs(text, action, module):
    found = gpu_results()
    output = rvs.assess(found, Completed(["rvs"], 0, text), [{"name": action, "module": module}])
    result = found.result()
    return output, result, {(figure["name"], figure["gpu"]): figure["value"] for figure in result["figures"]}


def test_rvs_gst(sample):
    text, expect = sample("rvs/mi355x-gst.txt")
    output, result, figures = read_rvs(text, expect["action"], "gst")
    assert output.summary == [(expect["action"], expect["result"])]
    assert (int(output.about["GPUs"]), output.about["ROCm version"]) == (expect["gpus"], expect["rocm"])
    assert figures[f"{expect['action']}_gflops", "gpu42583"] == expect["gpu_42583_gflops"]
    assert any(f"Target GFLOPS: {expect['target_gflops']} met" in line for line in output.actions[0].messages)
    # The sample is abridged, and a PASS in the summary does not stand in for the GPUs that it leaves out.
    assert result["outcome"] == "unknown"
    assert "4 of 8 GPUs" in result["problems"][0]


def test_rvs_iet(sample):
    text, expect = sample("rvs/mi355x-iet.txt")
    output, result, figures = read_rvs(text, expect["action"], "iet")
    assert (output.summary, result["outcome"]) == ([(expect["action"], expect["result"])], "passed")
    assert figures[f"{expect['action']}_peak_w", "gpu1590"] == 1401
    first_readings = "\n".join(text.splitlines()[:10])
    early = read_rvs(first_readings, expect["action"], "iet")[2]
    assert early[f"{expect['action']}_peak_w", "gpu1590"] == expect["gpu_1590_first_power_w"]
    one_false = read_rvs(text.replace(" 1590] pass: TRUE", " 1590] pass: FALSE"), expect["action"], "iet")[1]
    assert [fault["subject"] for fault in one_false["faults"]] == ["gpu1590"]


def test_rvs_babel(sample):
    text, expect = sample("rvs/mi355x-babel.txt")
    output, _result, figures = read_rvs(text, "babel-double-825MiB", "babel")
    assert output.summary[0][1] == expect["result"]
    for kernel in ("copy", "triad"):
        assert figures[f"babel-double-825MiB_{kernel}_mbps", "gpu42583"] == expect[f"gpu_42583_{kernel}_mbps"]


def test_transferbench_a2a(sample):
    text, expect = sample("transferbench/mi350x-a2a.txt")
    table = parse_a2a(text)
    assert (table["average_gbps"], table["aggregate_gbps"], min(table["pairs"].values())) == (
        expect["average_gbps"],
        expect["aggregate_gpu_timed_gbps"],
        expect["min_pair_gbps"],
    )
    assert transferbench.assess(gpu_results(), "a2a", text)["outcome"] == "passed"
    assert transferbench.assess(gpu_results(), "a2a", re.sub("GPU 07 .*\n\n", "", text))["outcome"] == "unknown"


def test_transferbench_p2p(sample):
    text, expect = sample("transferbench/mi350x-p2p.txt")
    one_way, two_way = parse_p2p(text).values()
    assert one_way["average_gbps"] == expect["unidir_gpu_gpu_avg"]
    assert two_way["average_gbps"] == expect["bidir_gpu_gpu_avg"]
    (source, destination), gbps = min(one_way["pairs"].items(), key=lambda item: item[1])
    slowest = expect["slowest_unidir_gpu_pair"]
    assert (source, gbps) == (slowest["src"], slowest["gbps"])
    # The figure stands under "GPU 01". The index says 3, which is its column with the two CPUs counted in.
    assert destination == 1
    assert transferbench.assess(gpu_results(), "p2p", text)["outcome"] == "passed"


def test_rocblas_bench(sample):
    text, expect = sample("rocblas-bench/mi300x-gemm-fp32.txt")
    assert expect.items() <= parse_rocblas_bench(text).items()


def test_babelstream(sample):
    text, expect = sample("babelstream/mi350x.txt")
    assert parse_babelstream(text) == {"mbps": expect, "wrong": []}


def test_kfd_nodes(sample):
    text, expect = sample("sysfs/kfd-node-cpu-properties.txt")
    assert expect.items() <= parse_properties(text).items()
    text, expect = sample("sysfs/kfd-node-mi300x-cpx-properties.txt")
    node = parse_properties(text)
    assert (node["address"], node["partition"]) == (f"0000:{expect.pop('bus')}:00.0", 1)
    assert expect.items() <= node.items()
