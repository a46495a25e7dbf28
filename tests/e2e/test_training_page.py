"""The report's training sections in a real browser."""

import pytest

from extensions.simulator.subjects.training import TOGETHER
from tests.browser import CHROMIUM, NO_CHROMIUM, chromium, opened
from tests.training_site import training_site

pytestmark = pytest.mark.skipif(not CHROMIUM, reason=NO_CHROMIUM)


def test_the_fleet_the_cluster_and_a_node_have_their_figures_and_curves(make_site, tmp_path):
    site = training_site(make_site(4, {"node02": ["training_loss_departs"]}), tmp_path, together=True)
    outcome = site.accept()
    assert {outcome.status(host, TOGETHER) for host in site.nodes} == {"pass"}
    with chromium() as browser, opened(browser, outcome.folder / "report.html") as page:
        alone, together = (
            page.locator("section", has=page.get_by_role("heading", name=title, exact=True)).last
            for title in ("Training", "Training on the cluster")
        )
        assert (alone.locator("tbody tr").count(), alone.locator("figure.plot").count()) == (4, 3)
        assert (together.locator("tbody tr").count(), together.locator("figure.plot").count()) == (1, 2)
        assert "TFLOP/s per GPU" in alone.inner_text() and "llama3.1-405b" in together.inner_text()
        alone.get_by_role("link", name="node02").click()
        page.locator("article").get_by_text("node02, from step 40", exact=True).wait_for()
