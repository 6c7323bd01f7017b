"""Fixtures for pages in Chromium, which .ci/log installs with Playwright. The browser opens local files only."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
QUIET += ["--disable-component-update", "--disable-sync"]


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        yield browser
        browser.close()


@pytest.fixture
def visit(browser):
    """Opens a file in a new tab, after running `before`. Checks that no page asks for anything or reports an error."""
    context, requests, errors, visited = browser.new_context(offline=True), [], [], set()
    context.on("request", lambda request: requests.append(request.url))
    context.on("console", lambda message: errors.append(message.text))
    context.on("weberror", lambda error: errors.append(error.error))

    def open_page(path, before=""):
        page = context.new_page()
        page.add_init_script(before)
        visited.add(path.as_uri())
        page.goto(path.as_uri())
        return page

    yield open_page
    context.close()
    assert ({url.partition("#")[0] for url in requests if not url.startswith("data:")}, errors) == (visited, [])
