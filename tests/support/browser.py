"""Debian's Chromium, under Playwright."""

from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.support.world import program

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@contextmanager
def chromium(world):
    """Gives a function that opens a page in a fresh profile. No page may have had a script error."""
    errors = []
    with sync_playwright() as playwright:
        path = program("chromium", "apt install chromium")
        browser = playwright.chromium.launch(executable_path=path, args=QUIET, env={"HOME": str(world.user_home)})

        def open_page(url, **options):
            page = browser.new_context(**options).new_page()
            page.on("pageerror", lambda error: errors.append(str(error)))
            page.goto(url)
            return page

        try:
            yield open_page
        finally:
            browser.close()
    assert errors == []
