"""Opens the page of a real server in headless Chromium. HEARTH_BROWSER names one that is not on PATH."""

import os
import shutil

import pytest
from hearth_server import ScriptedServer
from playwright.sync_api import expect, sync_playwright

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
PATIENCE_MS = 60_000


@pytest.fixture(scope="module")
def browser():
    names = [os.environ.get("HEARTH_BROWSER", "chromium"), "google-chrome"]
    program = next(filter(None, map(shutil.which, names)), None)
    if not program:
        assert not os.environ.get("HEARTH_REQUIRE_BROWSER"), "there is no Chromium on PATH"
        pytest.skip("there is no Chromium on PATH")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def visit(browser):
    """Opens a server's page. A script's error, a breach of the content policy or a request elsewhere fails the test."""
    faults, pages = [], []

    def open_page(server, routes=(), **options):
        page = browser.new_page(**options)
        pages.append(page)
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", lambda error: faults.append(error.message))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda request: request.url.startswith(server.url + "/") or faults.append(request.url))
        for path, answer in dict(routes).items():
            page.route(server.url + path, lambda route, _, answer=answer: route.fulfill(json=answer))
        page.goto(server.url)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not faults


@pytest.fixture
def scripted(tiny, tmp_path):
    server = ScriptedServer(tiny, tmp_path)
    yield server
    server.stop()
