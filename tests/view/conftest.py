import shutil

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


@pytest.fixture
def visit(browser):
    """Opens a page and waits until it is drawn. An error or a request elsewhere fails the test."""
    contexts, problems = [], []

    def visit(url, **device):
        def check_request(request):
            if not request.url.startswith((url.partition("#")[0], "data:", "blob:")):
                problems.append(request.url)

        def check_message(message):
            if message.type == "error" and "Failed to load resource" not in message.text:
                problems.append(message.text)

        # Far from UTC, so that a time shifted into the viewer's zone shows.
        usual = {"viewport": {"width": 1280, "height": 900}, "timezone_id": "Asia/Tokyo"}
        contexts.append(browser.new_context(**usual | device))
        page = contexts[-1].new_page()
        page.set_default_timeout(45_000)
        page.on("request", check_request)
        page.on("console", check_message)
        page.on("pageerror", lambda error: problems.append(error.stack))
        page.goto(url)
        page.wait_for_selector("body[data-drawn], #message:has-text('could not')")
        return page

    yield visit
    for context in contexts:
        context.close()
    assert not problems


@pytest.fixture
def show(visit, tmp_path):
    """Opens the report of a timeline."""

    def show(timeline, details=None, title="a run", at="", **device):
        path = tmp_path / "report.html"
        path.write_bytes(report_page(title, payload(timeline), details or {}))
        return visit(path.as_uri() + at, **device)

    return show
