"""One signed report, mailed alone, as a buyer and a technician use it: links, Back, keyboard, phone, dark and paper."""

import re
import shutil
import subprocess
import tarfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from ansible_collections.instinct.acceptance.plugins.plugin_utils.config.signoff import read_signoff_options
from ansible_collections.instinct.acceptance.plugins.plugin_utils.run.signoff import sign_off
from playwright.sync_api import expect

from extensions.simulator.fleet import write_fleet
from extensions.simulator.subjects.gpu import swap_gpu
from extensions.simulator.subjects.power import reboot
from tests.browser import CHROMIUM, NO_CHROMIUM, chromium, opened
from tests.support import Site, waiver

pytestmark = [
    pytest.mark.skipif(not CHROMIUM, reason=NO_CHROMIUM),
    pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="needs ssh-keygen"),
]
GPU = "0000:65:00.0"
BUYER = 'Buyer "}</style> \\ & Co'
FAULTS = {
    "node02": ["ecc_uncorrectable"],
    "node03": ["fabric_slow"],
    "node04": ["rail_slow"],
    "node05": ["ecc_uncorrectable"],
}
LEFT_OUT = ("fabric.rdma_loopback", "fabric.rccl_groups", "fabric.rccl_cluster")
PHONE = {"viewport": {"width": 390, "height": 800}, "is_mobile": True, "has_touch": True}
LEAST_CONTRAST = Path(__file__).with_name("least_contrast.js").read_text()


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture(scope="module")
def signed(tmp_path_factory):
    """node02's GPU failed and was replaced. node01 is the head node, and node06 passes under a waiver."""
    folder = tmp_path_factory.mktemp("signed")
    site = Site(folder, write_fleet(folder / "fleet", 6, FAULTS))
    old = site.accept(stages="health", limit=["node02"]).document["nodes"]["node02"]["gpus"][GPU]
    swap_gpu(site.nodes["node02"], GPU)
    reboot(site.nodes["node02"])
    overrides = {check_id: {"enabled": False} for check_id in LEFT_OUT}
    for host in site.nodes:
        site.host_variables[host] = {"overrides": overrides}
    too_old = {"rocm.version": {"minimum": "99.0.0"}}
    site.host_variables["node06"] = {"overrides": overrides | too_old, "waivers": [waiver("rocm.version")]}
    document = site.accept(stages="prerequisites,health,burn_in,performance,fabric", trial=False).document
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / "key"], check=True)
    given = {"file": str(folder / "signed.tar.gz"), "key": str(folder / "key"), "signer": "buyer", "buyer": BUYER}
    given |= {"vendor": "Vendor Ltd", "order_number": "4711", "accepted_only": True}
    options = read_signoff_options({f"signoff_{name}": value for name, value in given.items()}, ())
    sign_off(options, lambda: site.stored(print), print)
    report = tmp_path_factory.mktemp("mailed") / "report.html"
    with tarfile.open(folder / "signed.tar.gz") as archive:
        report.write_bytes(archive.extractfile("signoff/report.html").read())
    return SimpleNamespace(report=report, old=old, new=document["nodes"]["node02"]["gpus"][GPU])


@pytest.fixture
def page(browser, signed):
    with opened(browser, signed.report) as shown:
        yield shown


def hosts_shown(page):
    return page.locator("#matrix tr[data-verdict]:visible a").all_inner_texts()


def go(page, place):
    page.goto(page.url.partition("#")[0] + place)


def focused(page):
    return page.locator(":focus")


def test_the_count_in_amd_smi_is_marked_and_the_address_keeps_it(browser, signed, page):
    go(page, "#node/node05")
    page.click("#node tr:has-text('gpu.ecc') [data-evidence]")
    mark = page.locator("mark").first
    expect(mark).to_have_text('"total_uncorrectable_count": 2,')
    expect(mark).to_be_in_viewport()
    page.click("#node summary:text('amd-smi xgmi')")
    page.wait_for_function("() => location.hash.includes('open=')")
    page.reload()
    expect(page.locator("#node pre:visible")).to_have_count(2)
    with opened(browser, signed.report, "#" + page.url.partition("#")[2], **PHONE) as sent:
        expect(sent.locator("mark").first).to_be_in_viewport()


@pytest.mark.parametrize(
    ("host", "check_id", "command"),
    [("node03", "fabric.rccl_pairs", "all_reduce_perf"), ("node04", "fabric.rdma_host", "ib_write_bw -d bnxt_re7")],
)
def test_fabric_evidence_opens_at_the_head_nodes_line(page, host, check_id, command):
    go(page, f"#node/{host}?check={check_id}")
    figure = re.search(r"([\d.]+) G[Bb]/s", page.inner_text("tr.target"))[1]
    page.click("tr.target [data-evidence]")
    assert float(figure) in [float(word) for word in page.inner_text("mark").split() if word[0].isdigit()]
    heading = page.inner_text("details details:has(mark) > summary")
    assert command in heading and host in heading
    page.click(".evidence[open] a:has-text('node01')")
    expect(page.locator("#node h1")).to_contain_text("node01")
    expect(page.locator(".evidence[open] details summary", has_text=command).first).to_be_visible()


def test_the_slow_pairs_curve_is_drawn_apart_from_the_one_within_the_node(page):
    go(page, "#node/node03")
    between, within = (page.locator("#node .plot", has_text=words) for words in ("between two", "within the node"))
    assert "node03" in within.inner_text()
    median, slow, *_others, limit = (
        float(line.get_attribute("points").rpartition(",")[2]) for line in between.locator("> svg polyline").all()
    )
    assert median < limit < slow  # y grows downwards.


def test_the_pair_table_tells_rails_and_kinds_of_memory_apart(page):
    go(page, "#node/node04")
    assert "RDMA in host memory" in page.inner_text("#node tr:has-text('7 (bnxt_re7)'):has(.fail)")
    go(page, "#node/node02")
    assert "pass" in page.inner_text("#node tr:has-text('RDMA in GPU memory')")


def test_search_knows_former_serials_unique_ids_and_slots(page, signed):
    for query, hosts in (
        (signed.old["serial"], ["node02"]),
        (signed.new["unique_id"], ["node02"]),
        (f"oam{signed.old['oam_id']} ecc", ["node02", "node05"]),
        ("OAM 4 ecc", []),
    ):
        page.fill("#search", query)
        assert hosts_shown(page) == hosts, query


def test_a_filter_outlasts_reload_other_sections_and_a_visit_to_a_node(page):
    page.click("[data-show=rejected]")
    page.fill("#search", "ecc")
    page.click("nav a[href='#sign-off']")
    page.reload()
    assert (hosts_shown(page), page.input_value("#search")) == (["node05"], "ecc")
    page.click("#matrix a:text('node05')")
    page.click(".turn a:text('All nodes')")
    assert hosts_shown(page) == ["node05"]
    go(page, "#nodes?show=worked")
    assert hosts_shown(page) == ["node02"]
    go(page, "#nodes?show=nonsense&cause=99&group=x&open=%")
    assert len(hosts_shown(page)) == 6


def test_back_and_reload_return_to_the_same_place_and_link(page):
    page.click("nav a[href='#summary']")
    link = page.locator("#history a:text('node05')")
    link.focus()
    scrolled = page.evaluate("scrollY")
    page.keyboard.press("Enter")
    expect(focused(page)).to_have_text("✕node05 rejected")
    page.go_back()
    expect(link).to_be_focused()
    assert page.evaluate("scrollY") == scrolled > 500
    page.evaluate("scrollBy(0, 300)")
    page.reload()
    page.wait_for_function("(y) => scrollY === y", arg=scrolled + 300)


def test_the_keyboard_turns_pages_and_follows_evidence(page):
    go(page, "#node/node03")
    page.focus(".turn [rel=next]")
    for host in ("node04", "node05"):
        page.keyboard.press("Enter")
        expect(page.locator("#node h1")).to_contain_text(host)
        expect(page.locator(".turn [rel=next]")).to_be_focused()
    assert page.title().startswith("node05 rejected · SIMULATED")
    link = page.locator("#node [data-evidence]").first
    link.press("Enter")
    expect(page.locator("mark").first).to_be_focused()
    page.keyboard.press("Tab")
    assert focused(page).evaluate("(it) => Boolean(it.closest('.evidence[open]'))")
    page.go_back()
    expect(link).to_be_focused()


def test_an_unknown_node_and_files_that_were_not_mailed_are_explained(page):
    for name in ("node99", "%E0%"):
        go(page, f"#node/{name}")
        expect(page.locator("#no-node")).to_have_text(f"This report has no node named {name}.")
    go(page, "#node/node05?at=E99.1.2")
    expect(page.locator("#no-node")).to_be_hidden()
    for link in page.locator("#node a:not([href^='#'])").all():
        assert "beside this report" in link.locator("..").text_content()


def test_consequences_fold_under_their_cause_and_remedies_show_no_backticks(page):
    assert "blocked by" not in page.inner_text("#causes")
    blocks = page.locator("#causes tr:has-text('gpu.ecc') + .folds details", has_text="What it blocks")
    expect(blocks.locator("div")).to_be_hidden()
    blocks.locator("summary").click()
    expect(blocks.locator("div")).to_contain_text("agfhc.all_lvl5")
    for place, table in (("#summary", "#causes"), ("#node/node05", ".findings")):
        go(page, place)
        assert page.locator(f"{table} code.typed").count() and "`" not in page.inner_text(table)


@pytest.mark.parametrize("place", ["", "#node/node03", "#node/node05?open=E1"])
def test_nothing_is_off_a_phones_screen_and_no_plot_is_shrunk(browser, signed, place):
    with opened(browser, signed.report, place, **PHONE) as page:
        off_screen = page.evaluate(
            """() => [...document.body.querySelectorAll("*:not(.wide *, pre *, svg *)")]
               .filter((it) => it.checkVisibility() && it.getBoundingClientRect().right > 390.5)
               .map((it) => it.outerHTML.slice(0, 80))"""
        )
        assert (off_screen, page.evaluate("document.documentElement.scrollWidth")) == ([], 390)
        for link in page.locator("header nav a, #print").all():
            expect(link).to_be_in_viewport(ratio=1)
        for picture in page.locator("figure > svg:visible").all():
            assert picture.bounding_box()["width"] >= float(picture.get_attribute("width")) - 1


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_all_text_has_enough_contrast_and_paper_is_light(browser, signed, scheme):
    paper = "() => getComputedStyle(document.documentElement).backgroundColor === 'rgb(255, 255, 255)'"
    with opened(browser, signed.report, color_scheme=scheme) as page:
        assert page.evaluate(paper) == (scheme == "light")
        for place in ("#summary", "#node/node03?check=fabric.rccl_pairs"):
            go(page, place)
            assert page.evaluate(LEAST_CONTRAST)[0] >= 4.5, page.evaluate(LEAST_CONTRAST)
        page.click("tr.target [data-evidence]")
        page.wait_for_selector("mark")
        assert page.evaluate(LEAST_CONTRAST)[0] >= 4.5
        page.emulate_media(media="print")
        assert page.evaluate(paper)


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="no pdftotext; install poppler-utils")
def test_paper_tells_the_repair_and_has_the_signatures_with_what_they_cover(page, signed, tmp_path):
    page.pdf(path=tmp_path / "report.pdf", prefer_css_page_size=True)
    text = subprocess.check_output(["pdftotext", "-layout", tmp_path / "report.pdf", "-"], text=True)
    sheets = [" ".join(sheet.split()) for sheet in text.split("\f")[:-1]]
    story = " ".join(sheets).partition("node02 ✓ accepted 1 fault")[2].partition("node02 is accepted")[0]
    told = ("2 uncorrectable ECC errors", f"{signed.old['serial']} out, {signed.new['serial']} in", "passed after")
    assert [story.index(words) for words in told] == sorted(story.index(words) for words in told)
    assert all(f"Buyer: {BUYER} · Vendor: Vendor Ltd · Order number: 4711" in sheet for sheet in sheets)
    (to_sign,) = (sheet for sheet in sheets if "Signature" in sheet)
    assert all(words in to_sign for words in ("agreed with the vendor", "SHA256SUMS", "NOT signed for, rejected"))
    assert "Blocks" in " ".join(sheets)
