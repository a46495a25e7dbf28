import re

import pytest
import yaml
from ansible_collections.instinct.acceptance.plugins.plugin_utils.config.settings import (
    SettingsReader,
)
from ansible_collections.instinct.acceptance.plugins.plugin_utils.config.variables import VARIABLES

from scripts import generate
from tests.support import ROOT

PAGES = [
    ROOT / "README.md",
    ROOT / "CONTRIBUTING.md",
    *sorted(ROOT.glob("docs/*.md")),
    *sorted(ROOT.glob("roles/*/README.md")),
]


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", re.sub(r"(?s)```.*?```", "", page.read_text()))
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_generated_files_are_current():
    assert [path for path, text in generate.files().items() if (ROOT / path).read_text() != text] == [], "`make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text())
    assert [path for path, _ in links if not (page.parent / path).exists()] == []
    assert [to for path, to in links if to and to not in anchors(page.parent / (path or page.name))] == []


def test_every_variable_and_page_is_mentioned():
    manual = "".join(page.read_text() for page in PAGES)
    assert [name for name in (*VARIABLES, "result") if f"acceptance_{name}" not in manual] == []
    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in PAGES[0].read_text()] == []


@pytest.mark.parametrize("path", sorted(ROOT.glob("inventory/*_vars/*.yml")), ids=lambda path: path.name)
def test_the_example_inventory_is_valid(path):
    assert SettingsReader().read(yaml.safe_load(path.read_bytes()))["stages"]
