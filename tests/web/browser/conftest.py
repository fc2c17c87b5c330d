"""One real Chromium for the package. It is closed after it, because Playwright holds this thread's event loop."""

import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

AXE = (Path(__file__).parents[1] / "vendor" / "axe.min.js").read_text("utf-8")
OFFLINE = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
OFFLINE += ["--disable-component-update", "--disable-sync"]
PATIENCE_MS = 30_000


@pytest.fixture(scope="package")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if not path:
        pytest.skip("Browser tests need chromium on PATH.")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=OFFLINE)


@pytest.fixture
def open_tab(browser, site):
    """Each tab is another person. Afterwards, none may have logged an error or asked another host for anything."""
    contexts, faults, origin = [], [], str(site.base_url)

    def open_tab(path, **options):
        contexts.append(browser.new_context(base_url=origin, **options))
        page = contexts[-1].new_page()
        page.set_default_timeout(PATIENCE_MS)
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("request", lambda request: request.url.startswith(origin) or faults.append(request.url))
        page.on("dialog", lambda dialog: dialog.accept())
        page.goto(path)
        return page

    yield open_tab
    for context in contexts:
        context.close()
    assert faults == []


@pytest.fixture
def accessible():
    def accessible(page):
        if not page.evaluate("'axe' in window"):
            page.evaluate(AXE)
        found = page.evaluate("axe.run({resultTypes: ['violations'], preload: false}).then(all => all.violations)")
        serious = [each for each in found if each["impact"] in ("serious", "critical")]
        assert [(each["id"], node["html"], node["failureSummary"]) for each in serious for node in each["nodes"]] == []
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), "The page scrolls sideways."

    return accessible
