"""report.html in a real browser. Every page is also watched for requests, console messages and dialogs."""

import hashlib
import shutil
import subprocess
from pathlib import Path
from urllib.parse import unquote

import pytest
from ansible_collections.instinct.acceptance.plugins.plugin_utils.reports.page import matrix
from ansible_collections.instinct.acceptance.plugins.plugin_utils.reports.sections import fabric

from extensions.simulator.fleet import write_fleet
from tests.browser import CHROMIUM, NO_CHROMIUM, chromium, opened
from tests.long_loads import long_loads
from tests.stored_fleet import StoredFleet, numbered
from tests.support import Site

pytestmark = pytest.mark.skipif(not CHROMIUM, reason=NO_CHROMIUM)
MARKUP = "</script><img src=//example.invalid/x onerror=alert(1)>{{ 7*7 }}\"'&amp;\x1b[31m\u202e"
SHOWN = "</script><img src=//example.invalid/x onerror=alert(1)>{{ 7*7 }}\"'&amp;\\x1b[31m\\u202e"
WAIVER = {"check": "rccl.all_reduce", "reason": "ticket 4411", "owner": "dc-ops", "expires": "2999-01-01"}


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    faults = {"node03": "pcie_slow_bridge", "node20": "pcie_slow_bridge"}
    stored = StoredFleet(
        tmp_path_factory.mktemp("fleet"), tmp_path_factory.getbasetemp(), numbered(50), faults, {"node40": 0.7}
    )
    return stored.report(waivers=[WAIVER | {"check": "gpu.ecc"}], overrides={"gpu.idle": {"warn_from_c": 70}})


@pytest.fixture
def page(browser, fleet):
    with opened(browser, fleet.folder / "report.html") as shown:
        yield shown


def hosts_shown(page):
    return page.locator("#matrix tr[data-verdict]:visible a").all_inner_texts()


def test_the_first_screen_has_the_verdict_the_counts_and_the_widest_cause_first(page):
    assert page.inner_text("h1") == "✕Fleet rejected"
    assert page.locator(".counts b").all_inner_texts() == ["47", "3", "0"]
    first, second = page.locator("#causes tbody tr:not(.folds)").all()[:2]
    assert first.locator("td").all_inner_texts()[:3] == ["✕fail", "gpu.pcie_link", "2"]
    assert "rccl.all_reduce" in second.inner_text()
    assert second.bounding_box()["y"] + second.bounding_box()["height"] < page.viewport_size["height"]


def test_filters_and_search_narrow_the_matrix(page, fleet):
    assert hosts_shown(page) == ["node03", "node20", "node40"]
    page.fill("#search", fleet.document["nodes"]["node17"]["gpus"]["0000:15:00.0"]["serial"])
    assert hosts_shown(page) == ["node17"]
    page.fill("#search", "PCIE_link rack02")
    assert hosts_shown(page) == ["node20"]
    page.click("#clear")
    assert len(hosts_shown(page)) == 50
    page.select_option("#group", label="rack03")
    page.select_option("#show", "rejected")
    assert (hosts_shown(page), page.inner_text("#shown")) == (["node40"], "1 of 50 nodes")
    page.click("#causes [data-hosts] >> nth=0")
    assert hosts_shown(page) == ["node03", "node20"]


def test_a_cell_leads_to_the_finding_the_gpu_and_the_raw_evidence(page, fleet):
    page.click("#matrix tr:has(a:text('node20')) td.fail")
    serial = fleet.document["nodes"]["node20"]["gpus"]["0000:05:00.0"]["serial"]
    assert f"0000:05:00.0 (OAM 6, serial {serial}): 16 GT/s x8" in page.inner_text("tr.target")
    gpus = page.locator("#node section:has(h2:text('GPUs')) tbody tr")
    assert gpus.count() == 8
    assert serial in gpus.filter(has_text="fail").inner_text()
    page.click("tr.target [data-evidence]")
    assert page.inner_text("#node mark >> nth=1").strip() == '"width": 8,'
    for link in page.locator("#node a:not([href^='#'])").evaluate_all("links => links.map(a => a.pathname)"):
        assert Path(unquote(link)).is_file()
    assert page.is_visible(".simulated")


def test_curves_are_drawn_against_the_limit_and_the_band(page):
    keys = page.locator("#measurements .plot .keys > span").all_inner_texts()
    assert keys == ["Middle 90 % of 48 nodes", "Median", "node40", "Limit, 304 at 8 GiB", "Warning level, 350 at 8 GiB"]
    lines = page.locator("#measurements .plot > svg polyline").all()
    median, slow, limit = (float(line.get_attribute("points").rpartition(",")[2]) for line in lines[:3])
    assert median < limit < slow  # y grows downwards.


def test_a_long_matrix_is_listed_in_parts_and_printed_whole(browser, tmp_path, tmp_path_factory, monkeypatch):
    def cells(shown):
        rows = shown.locator("#matrix tr[data-verdict]:visible")
        return rows.evaluate_all("rows => rows.map((row) => [...row.cells].slice(2).map((cell) => cell.className))")

    monkeypatch.setattr(matrix, "LISTED_AT_FIRST", 4)
    stored = StoredFleet(
        tmp_path, tmp_path_factory.getbasetemp(), numbered(10), {"node09": "pcie_slow_bridge"}, rack_size=3
    )
    report = stored.report().folder / "report.html"
    with opened(browser, report) as long:
        assert hosts_shown(long) == ["node09"] and "fail" in cells(long)[0]
        long.click("#clear")
        assert (hosts_shown(long), long.inner_text("#shown")) == (numbered(4), "10 of 10 nodes; the first 4 are listed")
        long.click("#more")
        assert hosts_shown(long) == numbered(8)
        long.evaluate("dispatchEvent(new Event('beforeprint'))")
        long.emulate_media(media="print")
        printed = cells(long)
    with opened(browser, report, java_script_enabled=False) as plain:
        assert hosts_shown(plain) == numbered(10)
    monkeypatch.undo()
    with opened(browser, stored.report().folder / "report.html") as short:
        assert cells(short) == printed and short.is_hidden("#more")


def test_the_sign_off_is_there_without_javascript(browser, fleet):
    with opened(browser, fleet.folder / "report.html", java_script_enabled=False) as page:
        text = " ".join(page.inner_text("#sign-off").split())
        assert len(hosts_shown(page)) == 50
    seal = next(fleet.folder.glob("runs/*/SHA256SUMS"))
    for expected in (
        "Profile mi355x, edition 2025",
        "gpu.idle warn_from_c 75 70 acceptance_overrides",
        "Matches nothing gpu.ecc any ticket 4411 dc-ops",
        "were not run: host, fabric, supplemental",
        hashlib.sha256(seal.read_bytes()).hexdigest(),
        hashlib.sha256((fleet.folder / "verdict.json").read_bytes()).hexdigest(),
    ):
        assert expected in text


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="no pdftotext; install poppler-utils")
def test_paper_ignores_the_filter_and_marks_every_page_simulated(page, tmp_path):
    page.fill("#search", "node07")
    page.pdf(path=tmp_path / "report.pdf", prefer_css_page_size=True)
    text = subprocess.check_output(["pdftotext", "-layout", tmp_path / "report.pdf", "-"], text=True)
    pages = text.split("\f")[:-1]
    assert all("SIMULATED: not evidence" in one and f"of {len(pages)}" in one for one in pages)
    assert all(host in text.partition("Sign-off")[0] for host in numbered(50))
    assert "node40 rejected" in text


def test_markup_in_names_logs_and_reasons_stays_text(browser, tmp_path):
    (node,) = write_fleet(tmp_path, 1, {"node01": ["old_rocm"]}).values()
    node.log(f"probe error {MARKUP}")
    host = f"../#%41{MARKUP[:30]}"
    site = Site(tmp_path, {host: node})
    site.accept(
        stages="prerequisites,health", group=MARKUP, waivers=[WAIVER | {"check": "rocm.version", "reason": MARKUP}]
    )
    with opened(browser, site.results / "report.html") as page:
        assert SHOWN in page.inner_text("#waivers")
        assert page.inner_text("#matrix .group th") == SHOWN
        page.click("#matrix tr[data-verdict] a")
        assert host in page.inner_text("#node h1")
        assert SHOWN in page.inner_text("#node tr:has-text('rocm.version')")
        assert SHOWN[:70] in page.inner_text("#node tr:has-text('log.kernel')")
        page.click("#node tr:has-text('log.kernel') [data-evidence]")
        assert SHOWN[:70] in page.inner_text("#node mark")
        assert page.locator("img").count() == 0


def test_the_heatmap_marks_the_slow_pair_with_a_sign(browser, tmp_path):
    site = Site(tmp_path, write_fleet(tmp_path, 1))
    site.accept(stages="prerequisites")
    pairs = [
        {
            "check": "fabric.rccl_pairs",
            "test": "rccl",
            "nodes": list(nodes),
            "round": 1,
            "status": status,
            "value": value,
            "unit": "GB/s",
            "limit": 350,
        }
        for nodes, status, value in (("ab", "pass", 371.2), ("cd", "fail", 180.0), ("ac", "unknown", None))
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fabric, "_figures", lambda _view: {"pairs": pairs, "runs": []})
        site.report()
    with opened(browser, site.results / "report.html") as page:
        assert page.locator(".heatmap g text").all_text_contents() == ["371", "371", "✕180", "✕180", "?", "?"]
        assert "a and b: 371.2 GB/s, pass" in page.locator(".heatmap g title").all_text_contents()
        assert page.locator("#measurements tbody tr").count() == 2


def test_the_plots_and_the_map_of_peaks_single_out_the_bad_gpu(browser, make_site):
    site = make_site(2, {"node02": ["bad_cold_plate"]})
    site.host_variables["node01"]["group"] = MARKUP
    with long_loads(longest_s=300):
        report = site.accept(stages="burn_in", trial=False).folder / "report.html"
    with opened(browser, report) as page:
        assert page.locator(".racks summary b").all_inner_texts() == [SHOWN, "rack"]
        (flagged,) = page.locator(".racks .flagged").all_inner_texts()
        assert flagged in ("✕100", "✕101")
        page.click(".racks a:text('node02')")
        hotspot = page.locator("figure.timeline").first
        assert hotspot.locator("path.fail").text_content() == "OAM 4"
        tops = [line.bounding_box()["y"] for line in hotspot.locator("path.pass").all()]
        assert len(tops) == 7
        assert hotspot.locator("path.fail").bounding_box()["y"] < min(tops) - 20
        assert all(
            text in hotspot.text_content() for text in ("agfhc.hbm_lvl5", "the GPU's limit, 100", "throttled by")
        )
        assert page.locator("figure.timeline").count() == 4


def test_paper_has_every_story_and_names_the_nodes_that_get_no_page(browser, tmp_path, tmp_path_factory):
    faults = dict.fromkeys(numbered(43), "pcie_slow_bridge")
    report = StoredFleet(tmp_path, tmp_path_factory.getbasetemp(), numbered(43), faults).report().folder / "report.html"
    with opened(browser, report) as page:
        assert page.locator("#history h3:visible").count() == 0
        page.emulate_media(media="print")
        page.evaluate("dispatchEvent(new Event('beforeprint'))")
        assert page.locator("#history h3:visible a").all_inner_texts() == numbered(43)
        assert page.locator("#appendix article").count() == 40
        assert "have no page here: node41, node42, node43." in page.inner_text("#appendix .notice")
