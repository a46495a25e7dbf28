"""Noise alone must give no finding, however many GPUs are compared."""

import statistics

from tests.in_process import in_process


def test_64_healthy_noisy_nodes_give_no_warning(make_site):
    site = make_site(64)
    for number, variables in enumerate(site.host_variables.values()):
        variables["group"] = f"rack{number // 16}"
    with in_process():
        nodes = site.accept(stages="burn_in", trial=False).document["nodes"].values()
    sensor_checks = [it for node in nodes for it in node["checks"] if it["id"] in ("gpu.thermal", "gpu.throttling")]
    assert [it["status"] for it in sensor_checks] == ["pass"] * 128
    assert not [it for node in nodes for it in node["checks"] if it["status"] not in ("pass", "not_run")]
    peaks = [it["value"] for node in nodes for it in node["metrics"] if it["name"] == "peak_hotspot_c"]
    assert statistics.stdev(peaks) > 2
