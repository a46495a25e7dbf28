import csv
import hashlib
import json
import re
import zipfile
from xml.etree import ElementTree

import pytest
from ansible_collections.instinct.acceptance.plugins.module_utils.base.secrets import without_secrets
from ansible_collections.instinct.acceptance.plugins.plugin_utils.reports.page import raw_evidence
from ansible_collections.instinct.acceptance.plugins.plugin_utils.reports.redaction import NodeNames
from ansible_collections.instinct.acceptance.plugins.plugin_utils.reports.sections import rccl
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from extensions.simulator.fleet import write_fleet
from tests.stored_fleet import StoredFleet, numbered
from tests.support import Site

HOSTS = ("=cmd|'/C calc'!A0", "../../up", "<b>{{ 7*7 }}\x1b[2J")
REASON = "=HYPERLINK(1)\r\n# [x](http://example.invalid) <i>@all</i> *a* {{ 7*7 }} \x00\x1b[31m"
INSPECTION = "prerequisites,health"


def waiver(check, reason="agreed"):
    return {"check": check, "reason": reason, "owner": "dc-ops", "expires": "2999-01-01"}


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name.partition("/")[2]: archive.read(name).decode() for name in archive.namelist()}


def page_data(folder):
    return json.loads(re.search('type="application/json">(.*?)</script>', (folder / "report.html").read_text())[1])


@pytest.fixture(scope="module")
def odd(tmp_path_factory):
    folder = tmp_path_factory.mktemp("odd")
    nodes = write_fleet(folder / "fleet", 3, {host: ["pcie_narrow_link", "dimm_missing"] for host in numbered(3)})
    nodes["node01"].log("=1+1 error <b>\x1b[31m../x")
    site = Site(folder / "site", dict(zip(HOSTS, nodes.values())))
    return site.accept(stages=INSPECTION, waivers=[waiver("memory.total", REASON)])


@pytest.fixture
def stored(tmp_path, tmp_path_factory):
    faults = {"node02": "pcie_slow_bridge"}
    return StoredFleet(tmp_path, tmp_path_factory.getbasetemp(), numbered(3), faults, {"node03": 0.7})


def test_no_cell_of_the_csv_is_a_formula_or_holds_a_control_character(odd):
    rows = rows_of(odd.folder / "results.csv")
    cells = [cell for row in rows + rows_of(odd.folder / "metrics.csv") for cell in row.values()]
    assert [cell for cell in cells if cell.startswith(("=", "+", "-", "@")) or not cell.isprintable()] == []
    assert f"'{HOSTS[0]}" in {row["node"] for row in rows}
    assert next(row["waiver"] for row in rows if row["waiver"]).startswith("'=HYPERLINK(1)\\r\\n#")


def test_markdown_renders_what_people_typed_as_text(odd):
    rendered = (
        MarkdownIt("commonmark").enable(["table", "strikethrough"]).render((odd.folder / "summary.md").read_text())
    )
    assert set(re.findall(r"<(\w+)", rendered)) == {"h1", "h2", "p", "ul", "li", "strong", "code"}
    assert "# [x](http://example.invalid) &lt;i&gt;@all&lt;/i&gt; *a* {{ 7*7 }} \\x00\\x1b[31m" in rendered
    assert "Fleet rejected: 0 accepted, 3 rejected" in rendered
    assert "SIMULATED" in rendered


def test_xml_and_the_terminal_keep_odd_text_inert(odd):
    suites = ElementTree.parse(odd.folder / "junit.xml").getroot()
    assert {suite.get("name") for suite in suites} == {*HOSTS[:2], "<b>{{ 7*7 }}\\x1b[2J"}
    assert odd.output.replace("\n", "").isprintable()
    assert "{{ 7*7 }}" in odd.output


def test_odd_host_names_stay_inside_the_results_folder_and_the_archive(odd):
    bundles = list(odd.folder.parent.parent.rglob("*.zip"))
    assert [path.parent for path in bundles] == [odd.folder / "vendor"] * 3
    for path in bundles:
        with zipfile.ZipFile(path) as archive:
            assert all(re.fullmatch(r"[\w%][\w%.-]*(/\w[\w.+~%-]*)+", name) for name in archive.namelist())
        assert members(path)["FAULT.txt"].replace("\n", "").isprintable()


def test_the_csv_has_every_result_with_the_serial_of_the_gpu_at_fault(stored):
    outcome = stored.report()
    rows, nodes = rows_of(outcome.folder / "results.csv"), outcome.document["nodes"]
    assert [(row["node"], row["check"], row["status"]) for row in rows] == [
        (host, entry["id"], entry["status"]) for host, node in nodes.items() for entry in node["checks"]
    ]
    fault = next(row for row in rows if row["status"] == "fail")
    assert (fault["gpu_serial"], fault["oam_id"]) == (nodes["node02"]["gpus"]["0000:05:00.0"]["serial"], "6")
    speeds = [float(row["value"]) for row in rows_of(outcome.folder / "metrics.csv") if row["metric"] == "busbw_gbps"]
    assert speeds[0] > 350 > 304 > speeds[1]


def test_a_bundle_states_the_fault_and_holds_its_evidence(stored):
    outcome = stored.report()
    assert sorted(path.name for path in (outcome.folder / "vendor").iterdir()) == ["node02.zip", "node03.zip"]
    files = members(outcome.folder / "vendor/node02.zip")
    page = " ".join(files["FAULT.txt"].split())
    serial = outcome.document["nodes"]["node02"]["gpus"]["0000:05:00.0"]["serial"]
    assert f"Expected: 32 GT/s x16 PCI address: 0000:05:00.0 OAM slot: 6 GPU serial: {serial}" in page
    assert all(
        text in page for text in ("SIMULATED", "ROCm: 7.2.2", "0000:01:00.0: 16.0 GT/s x8 of", "lspci -D -nn -vvv")
    )
    assert any("LnkSta:" in text for name, text in files.items() if name.endswith("inventory.txt"))
    sums = files.pop("SHA256SUMS")
    assert all(f"{hashlib.sha256(text.encode()).hexdigest()}  {name}" in sums for name, text in files.items())
    assert "all_reduce_perf -b 8 -e 8G" in members(outcome.folder / "vendor/node03.zip")["FAULT.txt"]


def test_a_bundle_goes_when_its_node_is_no_longer_rejected(stored):
    stored.report()
    (stored.results / "vendor/sent.zip").write_text("the operator's own")
    stored.report(waivers=[waiver("rccl.all_reduce")])
    assert sorted(path.name for path in (stored.results / "vendor").iterdir()) == ["node02.zip", "sent.zip"]


def test_a_bundle_has_no_secret_and_nothing_of_other_nodes(make_site):
    site = make_site(3, {"node02": ["gpu_firmware_behind_fleet"]})
    site.nodes["node02"].write("proc/cmdline", "ro rd.iscsi.password=hunter2 url=https://ops:hunter3@mirror/x\n")
    outcome = site.accept(stages=INSPECTION)
    files = members(outcome.folder / "vendor/node02.zip")
    others = [node for host, node in outcome.document["nodes"].items() if host != "node02"]
    private = ["hunter", "node01", "node03", *(gpu["serial"] for node in others for gpu in node["gpus"].values())]
    assert "firmware.consistent" in files["FAULT.txt"]
    assert [word for word in private if word in "".join(files.values())] == []
    (facts,) = (json.loads(text) for name, text in files.items() if name.endswith(".json"))
    assert facts["data"]["host"]["cmdline"] == "ro rd.iscsi.password=[masked] url=https://[masked]@mirror/x"


@pytest.mark.parametrize(
    "text",
    [
        "HF_TOKEN=hunter2 run",
        "AWS_SECRET_ACCESS_KEY='hunter2 hunter2' run",
        'BMC_PASS="a hunter2" run',
        "ipmitool --password hunter2",
        "Password: hunter2",
        "proxy http://ops:hunter2@proxy:3128",
        "netroot=iscsi:ops:hunter2@10.0.0.1::::iqn",
        "Authorization: Bearer hunter2",
        f"-----BEGIN RSA PRIVATE KEY-----\n{'hunter2' * 9}\n-----END",
    ],
)
def test_secrets_are_masked_in_text_and_in_json(text):
    assert "hunter2" not in without_secrets(text)
    assert "hunter2" not in json.dumps(json.loads(without_secrets(json.dumps({"a": text, "api_token": "hunter2"}))))


@given(
    st.lists(
        st.lists(st.sampled_from(["token", "=", '"', "'", " ", "\\", "\n", "x", ":", "://", "@", ","])), max_size=3
    )
)
def test_masked_json_is_still_json(parts):
    texts = ["".join(words) for words in parts]
    assert len(json.loads(without_secrets(json.dumps(texts)))) == len(texts)


def test_masking_leaves_results_alone():
    text = '{"key": "agfhc.all_lvl5", "status": "TEST_PASS", "total_passed": 10} hbm_bw PASS passed: 3 iommu=pt'
    assert without_secrets(text) == text
    masked = NodeNames(["n1", "n10", "a b"]).without_others("n1, n10, n100 and a b.", "n1")
    assert masked == "n1, [another node], n100 and [another node]."


def test_altered_evidence_reaches_neither_the_page_nor_a_bundle(stored):
    for path in stored.results.glob("runs/*/nodes/node03/*all_lvl5.txt"):
        path.write_text("forged")
    outcome = stored.report()
    trial_and_test = [it for it in page_data(outcome.folder)["nodes"][2]["evidence"] if it[0] == "agfhc.all_lvl5"]
    assert [("was altered" in entry[2], entry[4:]) for entry in trial_and_test] == [(True, [])] * 2
    assert "forged" not in "".join(members(outcome.folder / "vendor/node03.zip").values())


def test_with_little_room_the_raw_text_of_faults_is_embedded_first(stored, monkeypatch):
    monkeypatch.setattr(raw_evidence, "MOST_EMBEDDED_BYTES", 15_000)
    nodes = page_data(stored.report().folder)["nodes"]
    embedded = [(node["host"], entry[0]) for node in nodes for entry in node["evidence"] if entry[4:]]
    assert embedded == [("node02", "inventory"), ("node03", "rccl.all_reduce")]


def test_a_section_that_cannot_be_drawn_says_so_and_spares_the_rest(stored, monkeypatch):
    monkeypatch.setattr(rccl, "judged_placement", lambda _collective: "sideways")
    data = page_data(stored.report().folder)
    assert any("could not be drawn from the evidence (KeyError" in str(text) for text in data["shared"])
