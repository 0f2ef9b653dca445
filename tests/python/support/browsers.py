"""Debian's Chromium, headless."""

import os
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
from servers import wait_until


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium")
    if program is None:
        pytest.skip("it needs the package chromium")
    with sync_playwright() as playwright:
        # The browser may look up no host, not even for its own updates.
        flags = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        yield playwright.chromium.launch(executable_path=program, args=flags)


WIDE, NARROW = {"width": 1360, "height": 860}, {"width": 390, "height": 800}
PAPER = {"width": 688, "height": 1000}  # A4, within its margins.


@contextmanager
def watched_page(browser, home):
    """A page that must fetch nothing outside `home`, raise no error and open no dialog."""
    page = browser.new_page(viewport=WIDE)
    faults = []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: (faults.append(dialog), dialog.dismiss()))
    page.on("request", lambda sent: sent.url.startswith(home) or faults.append(sent.url))
    page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
    yield page
    assert page.locator("main img").count() == 0, "a user's text became markup"
    expect_to_fit(page)
    page.close()
    assert faults == []


def expect_to_fit(page):
    """Charts take a moment to follow a new size."""
    wait_until(lambda: page.evaluate("document.documentElement.scrollWidth <= innerWidth"))


def save_screenshot(page, name):
    if folder := os.environ.get("TAEL_SCREENSHOTS"):
        page.wait_for_timeout(200)
        page.screenshot(path=Path(folder) / f"{name}.png", full_page=True)


def photograph(page, name):
    """Checks that it fits at both sizes, and saves each if TAEL_SCREENSHOTS names a folder."""
    for suffix, size in (("-narrow", NARROW), ("", WIDE)):
        page.set_viewport_size(size)
        expect_to_fit(page)
        save_screenshot(page, name + suffix)


@contextmanager
def inspect_report(browser, path):
    """Opens a page that stands alone, once it has fitted a phone, a desk and a sheet of paper."""
    with watched_page(browser, path.as_uri()) as page:
        page.goto(path.as_uri())
        page.emulate_media(media="print")
        page.set_viewport_size(PAPER)
        expect_to_fit(page)
        save_screenshot(page, f"{path.stem}-print")
        page.emulate_media(media="screen")
        photograph(page, path.stem)
        yield page
