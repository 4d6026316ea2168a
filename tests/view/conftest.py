import shutil
from contextlib import ExitStack

import pytest
from playwright.sync_api import sync_playwright

from shoal.report.page import report_page
from shoal.report.payload import payload
from tests.support import require

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    require(path, "chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


def new_tab(browser, **device):
    """Far from UTC, so that a time shifted into the viewer's zone shows."""
    usual = {"viewport": {"width": 1280, "height": 900}, "timezone_id": "Asia/Tokyo"}
    page = browser.new_page(**usual | device)
    page.set_default_timeout(45_000)
    return page


@pytest.fixture(scope="module")
def tab(browser):
    """Tests share one, since a new tab compiles the charting library afresh."""
    return new_tab(browser)


@pytest.fixture
def visit(browser, tab):
    """Opens a page in place of the last, and waits until it is drawn.

    An error or a request elsewhere fails the test.
    """
    problems, stack = [], ExitStack()

    def visit(url, **device):
        def check_request(request):
            if not request.url.startswith((url.partition("#")[0], "data:", "blob:")):
                problems.append(request.url)

        def check_message(message):
            if message.type == "error" and "Failed to load resource" not in message.text:
                problems.append(message.text)

        stack.close()
        page = stack.enter_context(new_tab(browser, **device)) if device else tab
        checks = {"request": check_request, "console": check_message}
        checks["pageerror"] = lambda error: problems.append(error.stack)
        for kind, check in checks.items():
            page.on(kind, check)
            stack.callback(page.remove_listener, kind, check)
        stack.callback(page.goto, "about:blank")
        page.goto(url)
        page.wait_for_selector("body[data-drawn], #message:has-text('could not')")
        return page

    with stack:
        yield visit
    assert not problems


@pytest.fixture
def show(visit, tmp_path):
    """Opens the report of a timeline."""

    def show(timeline, details=None, title="a run", at="", **device):
        path = tmp_path / "report.html"
        path.write_bytes(report_page(title, payload(timeline), details or {}))
        return visit(path.as_uri() + at, **device)

    return show
