"""How long report.html takes to become usable in Chromium."""

from __future__ import annotations

import time
from pathlib import Path

from tests.browser import CHROMIUM, NO_CHROMIUM, chromium, opened

from .measure import row

# Playwright's own selectors walk the whole page, which on a large one takes longer than what they measure.
SEARCH_AND_SHOW = """async (host) => {
  const search = document.getElementById("search"), drawn = () => new Promise(requestAnimationFrame);
  search.value = host;
  search.dispatchEvent(new Event("input", { bubbles: true }));
  await drawn();
  document.querySelector(`#matrix tr:not(.filtered) a[href='#node/${host}']`).click();
  do await drawn(); while (!document.querySelector("#node table"));
}"""


def seconds_until_usable(report: Path, host: str) -> tuple[float, float]:
    """From opening the file, through a search, to the page of the node that was found.

    Wall time, then the CPU time of the page's process, which a busy machine does not stretch. Best of three.
    """
    times = []
    with chromium() as browser:
        for _ in range(3):
            started = time.perf_counter()
            with opened(browser, report, patience_s=120) as page:
                page.evaluate(SEARCH_AND_SHOW, host)
                wall_s, tools = time.perf_counter() - started, page.context.new_cdp_session(page)
                tools.send("Performance.enable")
                metrics = {one["name"]: one["value"] for one in tools.send("Performance.getMetrics")["metrics"]}
                times.append((wall_s, metrics["ProcessTime"]))
    return min(times)


def opening_row(report: Path, host: str, target_s: float) -> None:
    if not CHROMIUM:
        raise SystemExit(NO_CHROMIUM)
    wall_s, cpu_s = seconds_until_usable(report, host)
    detail = f"wall time; {cpu_s:.1f} s of CPU, {report.stat().st_size / 1e6:.1f} MB"
    row("Opening the report, searching, and showing a node", wall_s, target_s, "s", detail)
