"""The browser. A module that uses `visit` has a fixture `site`, made with `serve_console`."""

import pytest
from playwright.sync_api import expect, sync_playwright

from browser import find_program


@pytest.fixture(scope="module")
def browser():
    """Playwright runs an event loop while it is open, so a module with it has no async test."""
    chromium = find_program("chromium", "chromium-browser")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(site, browser):
    """Opens a page as a principal. Any script error, 500 or breach of the CSP fails the test."""
    contexts, complaints = [], []

    def open_page(principal, path="", **options):
        contexts.append(browser.new_context(base_url=site.url, **options))
        page = contexts[-1].new_page()
        page.on("pageerror", complaints.append)
        page.on("console", lambda m: "Security Policy" in m.text and complaints.append(m.text))
        page.on("response", lambda one: one.status == 500 and complaints.append(one.url))
        if principal is None:
            page.goto(site.link)
            return page
        page.goto(path or "./")
        page.locator("[name=token]").fill(f"{principal}-token")
        page.keyboard.press("Enter")
        expect(page.locator("header")).to_contain_text(principal)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not complaints
