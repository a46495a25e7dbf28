"""Opens a report in headless Chromium, and keeps what a report must never cause."""

import contextlib
import shutil

from playwright.sync_api import sync_playwright

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
NO_CHROMIUM = "no Chromium on PATH; install Debian's chromium"


@contextlib.contextmanager
def chromium():
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=CHROMIUM) as browser:
        yield browser


@contextlib.contextmanager
def opened(browser, report, place="", patience_s=15, **options):
    """Fails on any request but the file's own, on any message in the console and on any dialog."""
    trouble, address = [], report.as_uri()
    with browser.new_context(**{"viewport": {"width": 1366, "height": 768}, **options}, offline=True) as context:
        context.set_default_timeout(1000 * patience_s)
        page = context.new_page()
        page.on("request", lambda request: request.url.partition("#")[0] == address or trouble.append(request.url))
        page.on("console", lambda message: trouble.append(message.text))
        page.on("pageerror", lambda error: trouble.append(str(error)))
        page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
        page.goto(address + place)
        yield page
    assert trouble == []
