"""Debian's Chromium, headless."""

import os
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest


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


@contextmanager
def watched_page(browser, home):
    """A page that must fetch nothing outside `home`, raise no error and open no dialog."""
    page = browser.new_page(viewport={"width": 1160, "height": 760})
    faults = []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: (faults.append(dialog), dialog.dismiss()))
    page.on("request", lambda sent: sent.url.startswith(home) or faults.append(sent.url))
    page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
    yield page
    assert page.locator("main img").count() == 0, "a user's text became markup"
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), "it is too wide"
    page.close()
    assert faults == []


def photograph(page, name):
    """Saves a screenshot, if TAEL_SCREENSHOTS names a folder for them."""
    if folder := os.environ.get("TAEL_SCREENSHOTS"):
        page.screenshot(path=Path(folder) / f"{name}.png", full_page=True)
