"""The Chromium on PATH, started so that it contacts nothing but the pages it is given."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

# The shell is the same engine with no windows around it, and opens a tab in a quarter of the time.
NAMES = "chromium-headless-shell", "chromium", "chromium-browser"
CHROMIUM = next(filter(None, map(shutil.which, NAMES)), None)
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@contextmanager
def chromium():
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET) as browser,
    ):
        yield browser
