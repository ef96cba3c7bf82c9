"""A Chromium page with a clock in it."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Page, sync_playwright


@contextmanager
def chromium_page() -> Iterator[Page]:
    with sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--disable-gpu"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        page = browser.new_page(viewport={"width": 1280, "height": 1200})
        page.set_default_timeout(120_000)
        page.add_init_script(path=Path(__file__).with_name("timeline_clock.js"))
        yield page
        browser.close()


def clock_ms(page: Page, name: str) -> float:
    return page.wait_for_function("name => clock.ms[name]", arg=name, polling=100).json_value()
