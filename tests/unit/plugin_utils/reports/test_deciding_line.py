"""Which output a finding's evidence opens at, and which lines are marked."""

import base64
import json
import re
import zlib

import pytest
from ansible_collections.instinct.acceptance.plugins.module_utils.collect.lspci import parse_lspci
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.fabric.perftest_output import (
    parse_perftest,
    sweep_gbit_s,
)
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.rccl.output import parse_output
from ansible_collections.instinct.acceptance.plugins.plugin_utils.checks import agfhc, links
from ansible_collections.instinct.acceptance.plugins.plugin_utils.checks.fabric.findings import rdma_findings
from ansible_collections.instinct.acceptance.plugins.plugin_utils.checks.rccl import judge as rccl
from ansible_collections.instinct.acceptance.plugins.plugin_utils.model.checks import FAIL, Finding
from ansible_collections.instinct.acceptance.plugins.plugin_utils.model.clues import FACTS, in_amd_smi, number, quoting
from ansible_collections.instinct.acceptance.plugins.plugin_utils.reports.page import raw_evidence
from ansible_collections.instinct.acceptance.plugins.plugin_utils.reports.page.deciding_line import (
    Output,
    deciding_place,
)
from hypothesis import given
from hypothesis import strategies as st

from extensions.simulator.fleet import write_fleet
from extensions.simulator.subjects.gpu import attributes
from extensions.simulator.subjects.power import reboot
from tests.support import Site

# By fault: its check, words of the output's heading, of the first marked line, and of a line shortly before it.
EXPECTED = {
    "ecc_uncorrectable": ("gpu.ecc", "amd-smi metric", '"total_uncorrectable_count": 2', '"gpu": 2,'),
    "pcie_nak_storm": ("gpu.pcie_errors", "amd-smi metric", '"nak_sent_count": 4211', '"gpu": 6,'),
    "pcie_aer_errors": ("gpu.pcie_errors", FACTS, '"nonfatal": 3', '"address": "0000:85:00.0"'),
    "pcie_narrow_link": ("gpu.pcie_link", "lspci", "Width x8", "0000:64:00.0 "),
    "pcie_slow_bridge": ("gpu.pcie_link", FACTS, '"speed_gts": 16.0', '"address": "0000:00:01.1"'),
    "xgmi_link_down": ("gpu.xgmi", "amd-smi xgmi", '"D"', '"bdf": "0000:15:00.0"'),
    "gpu_reset_logged": ("log.driver", "dmesg", "0000:f5:00.0: amdgpu: GPU reset begin!", "SMU is initialized"),
    "fault_scrolled_out": ("log.driver", "journalctl", "ring sdma1 timeout", "SMU is initialized"),
    "agfhc_hbm_failure": ("agfhc.hbm_lvl5", "agfhc -r hbm_lvl5", "hbm_s16_ds-1-2", "HBM S16 DS"),
    "ecc_during_burn_in": ("agfhc.hbm_lvl5", FACTS, '"ecc_uncorrectable": 2', '"0000:65:00.0"'),
    "rccl_slow": ("rccl.all_reduce", "all_reduce_perf", "8589934592", "4294967296"),
    "rccl_gpu_hang": ("rccl.all_reduce", "all_reduce_perf", "GPU Hang", "Rank"),
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder, faults = tmp_path_factory.mktemp("lines"), [*EXPECTED, "old_rocm"]
    nodes = write_fleet(folder / "fleet", len(faults), {f"node{n:02d}": [it] for n, it in enumerate(faults, 1)})
    site = Site(folder, dict(zip(faults, nodes.values())))
    for fault, (check_id, *_words) in EXPECTED.items():
        stages = {"agfhc": ",burn_in", "rccl": ",performance"}.get(check_id.partition(".")[0], "")
        site.host_variables[fault]["stages"] = f"prerequisites,health{stages}"
    site.accept(trial=False)
    return site


def cited(site, host, check_id, subject=""):
    """As the page's script finds them: the heading, the lines by number, and the numbers of the marked ones."""
    data = json.loads(
        re.search('type="application/json">(.*?)</script>', (site.results / "report.html").read_text())[1]
    )
    node = next(node for node in data["nodes"] if node["host"] == host)
    rows = [data["shared"][row] for block in dict(node["sections"])["Findings"] for row in block.get("rows", [])]
    _kind, label, place = next(row for row in rows if ["code", check_id] in row and subject in str(row))[-1]
    wanted, *marks = map(int, place.split("."))
    outputs = json.loads(zlib.decompress(base64.b64decode(node["evidence"][int(label[1:]) - 1][4])))
    heading, _count, stretches = next(rest for position, *rest in outputs if position == wanted)
    return heading, {first + n: line for first, text in stretches for n, line in enumerate(text.split("\n"))}, marks


def assert_marked(site, fault):
    check_id, output, line, before = EXPECTED[fault]
    heading, lines, marks = cited(site, fault, check_id)
    assert output in heading and line in lines[marks[0]]
    assert any(before in lines.get(at, "") for at in range(marks[0] - 25, marks[0]))


@pytest.mark.parametrize("fault", EXPECTED)
def test_a_fault_leads_to_its_line(site, fault):
    assert_marked(site, fault)


def test_where_no_line_can_be_told_the_output_opens_unmarked(site):
    assert cited(site, "old_rocm", "rocm.version") == ("/opt/rocm/.info/version", {0: "6.4.10-120"}, [])


def test_the_lines_are_kept_when_there_is_no_room_for_whole_outputs(site, monkeypatch):
    monkeypatch.setattr(raw_evidence, "MOST_EMBEDDED_BYTES", 60_000)
    monkeypatch.setattr(raw_evidence, "SHORT_CHARACTERS", 0)
    site.report()
    for fault in EXPECTED:
        assert_marked(site, fault)
    assert len(cited(site, "rccl_gpu_hang", "rccl.all_reduce")[1]) <= 2 * raw_evidence.LINES_AROUND + 1
    assert len(cited(site, "pcie_narrow_link", "gpu.pcie_link")[1]) == 2 * raw_evidence.LINES_AROUND + 1


def test_a_gpu_that_has_moved_is_marked_where_it_was_then(make_site):
    site = make_site(1, {"node01": ["xgmi_link_down"]})
    site.accept(stages="health")
    node, ends = site.nodes["node01"], ("0000:15:00.0", "0000:85:00.0")
    for gpu, moved in zip(ends, ("0000:75:00.0", "0000:05:00.0")):
        for name in ("serial_number", "unique_id"):
            here, there = (f"{attributes(node, it)}/{name}" for it in (gpu, moved))
            first, second = node.read(here), node.read(there)
            node.write(here, second)
            node.write(there, first)
    reboot(node)
    site.accept(stages="health")
    _heading, lines, (mark,) = cited(site, "node01", "gpu.xgmi", "then in OAM 7")
    assert next(lines[at] for at in range(mark, 0, -1) if "bdf" in lines[at]).strip() == f'"bdf": "{ends[0]}",'


def marked(clues, *outputs):
    place = deciding_place("some.check", Finding(FAIL, "a fault", clues=tuple(clues)), outputs)
    return place and [place.output.lines[at] for at in place.lines]


def test_a_line_that_two_outputs_have_is_marked_in_neither():
    first, second = (Output(f"run {n}", "start\nit failed") for n in (1, 2))
    assert marked([quoting("it failed")], first) == ["it failed"]
    assert marked([quoting("it failed")], first, second) is None


def test_another_gpus_count_is_never_marked():
    counts = Output("amd-smi metric", json.dumps([{"gpu": n, "ecc": {"count": int(n == 10)}} for n in (10, 1, 0)]))
    found = [marked([in_amd_smi("metric", n, line='"count": 1')], counts) for n in (0, 1, 10, None)]
    assert found == [[], [], ['      "count": 1'], []]


@given(st.integers(0, 10**7), st.integers(0, 10**7), st.integers(2, 4))
def test_a_figure_matches_itself_however_it_is_padded_and_no_other(cents, other, decimals):
    assert bool(re.search(number(cents / 100), f"x {other / 100:.{decimals}f} y")) == (cents == other)
    assert re.search(number(cents / 100), f"x {cents / 100:.{decimals}f} y")


def test_real_rccl_rows_are_found(samples):
    texts = [path.read_text() for path in (samples / "fabric/rccl-tests").glob("*.txt")]
    rows = [(text, row) for text in texts for row in parse_output(text).rows[-1:] if row["in_place"]]
    assert len(rows) > 5
    for text, row in rows:
        lines = marked(rccl._row_clues([row]), Output("all_reduce_perf", text))
        assert lines and all(str(row["size_bytes"]) in line.split() for line in lines), row


def test_real_perftest_rows_are_found(samples):
    tables = [
        (text, parse_perftest(text))
        for text in map(type(samples).read_text, (samples / "fabric/perftest").glob("*.txt"))
    ]
    rates = [(text, rate) for text, table in tables if table["unit"] == "Gb/sec" and (rate := sweep_gbit_s(table))]
    assert rates
    for text, rate in rates:
        rail = {"program": "ib_write_bw", "rail": 0, "devices": ["nic"], "problem": "", "gbit_s": rate}
        (found,) = rdma_findings({"rails": [rail], "members": ["a", "b"]}, {"min_gbit_s": 9999})
        assert {float(line.split()[3]) for line in marked(found.clues, Output("ib_write_bw -d nic -a", text))} == {rate}


def test_real_link_states_are_found(samples):
    captures = (path.read_text() for path in (samples / "node/lspci").iterdir())
    texts = [re.sub(r"^(?=\w\w:\w\w\.\d )", "0000:", text, flags=re.M) for text in captures]  # As with -D.
    hops = [
        (text, {"address": at, **it}) for text in texts for at, it in parse_lspci(text).items() if it.get("speed_gts")
    ]
    assert hops
    for text, hop in hops:
        (line,) = marked(links._link_state("", hop), Output("lspci", text))
        assert "LnkSta:" in line


def test_only_the_failed_rows_of_real_agfhc_runs_are_marked(samples):
    found = {
        path.name: marked(agfhc.FAILED_TESTS, Output("agfhc -r", path.read_text()))
        for path in (samples / "node/agfhc").glob("*.txt")
    }
    assert any(found.values())
    assert not any(lines for name, lines in found.items() if "-pass" in name)
    assert all("FAIL" in line and "Program" not in line for lines in found.values() for line in lines)
