import contextlib

import pytest
from ansible_collections.instinct.acceptance.plugins.module_utils.base.machine import Unreadable
from ansible_collections.instinct.acceptance.plugins.module_utils.collect import rdma_tools
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.fabric.perftest_output import parse_perftest
from hypothesis import given
from hypothesis import strategies as st

HEADER = " #bytes #iterations BW peak[{0}] BW average[{0}] MsgRate[Mpps]\n"


@pytest.fixture
def capture(samples):
    return lambda name: (samples / "fabric" / name).read_text()


@pytest.mark.parametrize(
    ("file", "count", "active", "first"),
    [
        ("link-bnxt_re.txt", 8, 8, ["bnxt_re0", 1, "ens26np0"]),
        ("link-mlx5-with-frontend-bond.txt", 9, 9, ["mlx5_0", 1, "ens6np0"]),
        ("link-down-no-netdev.txt", 4, 2, ["bnxt_re0", 1, None]),
        ("link-ionic.json", 4, 4, ["ionic_0", 1, "benic8p1"]),
    ],
)
def test_captured_links(capture, file, count, active, first):
    links = rdma_tools.parse_links(capture(f"rdma/{file}"))
    assert (len(links), sum(link["state"] == "ACTIVE" for link in links)) == (count, active)
    assert [links[0][key] for key in ("ifname", "port", "netdev")] == first


def test_captured_counters_and_devices(capture):
    statistics = rdma_tools.parse_statistics(capture("rdma/statistic-ionic-mlx5.json"))
    assert len(statistics) == 12 and all(counters and not any(counters.values()) for counters in statistics.values())
    counters = rdma_tools.parse_ethtool(capture("ethtool/stats-ionic.txt"))
    assert (len(counters), counters["frames_rx_ok"], counters["frames_rx_bad_fcs"]) == (607, 69867940032, 0)
    port = {"state": "PORT_ACTIVE", "active_mtu": 4096, "link_layer": "Ethernet"}
    devices = rdma_tools.parse_devinfo(capture("ibv_devinfo/ionic-8-devices.txt"))
    assert list(devices.values()) == [{"fw_ver": "1.117.1-a-63", "ports": {"1": port}}] * 8
    assert rdma_tools.parse_devinfo(capture("ibv_devinfo/fail-bnxt_re-abi-mismatch.txt")) == {}


@pytest.mark.parametrize(
    ("file", "rows", "expected"),
    [
        (
            "bw-mi355x-ionic-gpu-bidirectional.txt",
            23,
            {"best_average": 697.97, "bidirectional": True, "gpu_memory": True},
        ),
        ("bw-bnxt_re-duration.txt", 1, {"best_average": 363.47, "unit": "Gb/sec", "bidirectional": False, "mtu": 1024}),
        ("bw-megabytes-client-and-server.txt", 2, {"best_average": 24056.72, "unit": "MB/sec", "tables": 2}),
        ("bw-out_json.json", 1, {"best_average": 2229.27, "unit": "MiB/sec"}),
    ],
)
def test_captured_bandwidth(capture, file, rows, expected):
    table = parse_perftest(capture(f"perftest/write_{file}"))
    assert (len(table["rows"]), {key: table[key] for key in expected}) == (rows, expected)


def test_captured_latency(capture):
    (row,) = parse_perftest(capture("perftest/write_lat-table-only.txt"))["rows"]
    assert (row["typical_us"], row["average_us"], row["p99_us"]) == (1.11, 1.12, 1.19)


@pytest.mark.parametrize(("unit", "gbits"), [("Gb/sec", 1000), ("MiB/sec", 8.388608), ("GB/sec", None)])
def test_the_unit_comes_from_the_header(unit, gbits):
    assert parse_perftest(HEADER.format(unit) + "8 5 9999 1000 1\n16 5 1 inf 1\n")[
        "best_average_gbit_s"
    ] == pytest.approx(gbits)


WORDS = ["\n", "link a/1", "hca_id:", "port:", "fw_ver:", "state:", "[", "{", "]", "7", HEADER.format("Gb/sec")]


@given(st.lists(st.text(max_size=10) | st.sampled_from(WORDS)).map(" ".join))
def test_any_text_is_read_or_called_unreadable(text):
    assert (parse_perftest(text)["best_average"] or 0) >= 0
    for parse in (
        rdma_tools.parse_links,
        rdma_tools.parse_statistics,
        rdma_tools.parse_devinfo,
        rdma_tools.parse_ethtool,
    ):
        with contextlib.suppress(Unreadable):
            assert isinstance(parse(text), (list, dict))
