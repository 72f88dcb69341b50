"""Headless Chromium."""

import os
import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from support.optional import require

QUIET = "background-networking", "component-update", "sync"


@contextmanager
def chromium():
    require(path := shutil.which("chromium"), "Chromium is not installed")
    flags = ["--no-first-run", *(f"--disable-{name}" for name in QUIET)]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=path, args=flags, chromium_sandbox=os.geteuid() != 0
        )
