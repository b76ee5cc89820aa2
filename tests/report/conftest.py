"""A headless browser, which opens reports from files with the network off."""

import contextlib
import os
import shutil
from pathlib import Path

import pytest

from tests.model.conftest import counts, model, model_on_device, texts  # noqa: F401

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="package")
def downloads(tmp_path_factory):
    return tmp_path_factory.mktemp("downloads")


@pytest.fixture(scope="package")
def browser(downloads):
    """Chromium, or the Firefox that GPULDA_FIREFOX names."""
    playwright = pytest.importorskip("playwright.sync_api")
    firefox = os.environ.get("GPULDA_FIREFOX")
    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    if not (firefox or chromium):
        pytest.skip("neither chromium nor google-chrome is on PATH")
    with playwright.sync_playwright() as driver:
        if firefox:
            yield driver.firefox.launch(
                channel="moz-firefox", executable_path=firefox, downloads_path=downloads
            )
        else:
            yield driver.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture(scope="package")
def tab(browser):
    """One for all tests, since a new one costs more than most of them."""
    return browser.new_context(offline=True).new_page()


@pytest.fixture
def download(browser, tab, downloads):
    """Clicks a button, and returns the name and the bytes of the file that it saves."""

    def by_event(button):
        with tab.expect_download() as event:
            tab.click(button)
        return event.value.suggested_filename, Path(event.value.path()).read_bytes()

    def by_folder(button):
        # Playwright misses Firefox's event. The file is empty until a whole one takes its place.
        for earlier in downloads.iterdir():
            earlier.unlink()
        tab.click(button)
        while not (files := [f for f in downloads.iterdir() if is_whole(f)]):
            tab.wait_for_timeout(50)
        return files[0].name, files[0].read_bytes()

    def is_whole(file):
        return file.suffix != ".part" and file.stat().st_size > 0

    return by_folder if browser.browser_type.name == "firefox" else by_event


@pytest.fixture
def show(browser, tab, tmp_path):
    """Opens a report. The test fails if the page logs an error or asks for anything else."""
    problems, file = [], tmp_path / "report.html"
    listeners = {
        "pageerror": lambda error: problems.append(error),
        "console": lambda message: problems.append(message.text),
        "request": lambda r: r.url.startswith(tmp_path.as_uri()) or problems.append(r.url),
    }

    def open_page(html, fragment="", width=1280, height=720, touch=False):
        page = tab
        if touch:
            page = browser.new_page(offline=True, is_mobile=True, has_touch=True)
            cleanup.callback(page.close)
        for event, listener in listeners.items():
            page.on(event, listener)
            cleanup.callback(page.remove_listener, event, listener)
        file.write_text(html, encoding="utf-8")
        page.set_viewport_size({"width": width, "height": height})
        page.goto(file.as_uri() + fragment)
        cleanup.callback(page.evaluate, "localStorage.clear()")
        return page

    with contextlib.ExitStack() as cleanup:
        yield open_page
    assert problems == []
