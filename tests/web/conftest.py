import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.serving import PATIENCE, serve

OFFLINE_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium")
    assert program, "The browser tests need chromium on PATH."
    expect.set_options(timeout=1000 * PATIENCE)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=OFFLINE_FLAGS)


@pytest.fixture
def page(browser):
    """A tab that fails its test on a script error, or on anything that the page's policy blocks."""
    viewport = {"width": 1280, "height": 800}
    # The proxy's tests make their own certificate.
    with browser.new_context(viewport=viewport, ignore_https_errors=True) as context:
        context.set_default_timeout(1000 * PATIENCE)
        page, problems = context.new_page(), []
        page.on("pageerror", problems.append)
        page.on("console", lambda line: "Security Policy" in line.text and problems.append(line))
        yield page
    assert problems == []


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serve(tmp_path_factory.mktemp("data")) as server:
        yield server
