import shutil

import pytest
from playwright.sync_api import sync_playwright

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
    # Far from UTC, so that a time shifted into the viewer's zone shows.
    context = browser.new_context(viewport={"width": 1280, "height": 900}, timezone_id="Asia/Tokyo")
    context.set_default_timeout(90_000)
    problems = []

    def visit(url):
        def check_request(request):
            if not request.url.startswith((url, "data:")):
                problems.append(request.url)

        def check_message(message):
            if message.type == "error" and "Failed to load resource" not in message.text:
                problems.append(message.text)

        page = context.new_page()
        page.on("request", check_request)
        page.on("console", check_message)
        page.on("pageerror", lambda error: problems.append(error.stack))
        page.goto(url)
        page.wait_for_selector("body[data-drawn], #message:has-text('could not')")
        return page

    yield visit
    context.close()
    assert not problems
