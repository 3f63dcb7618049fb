"""Helpers for the tests that open pages in Chromium, with no network."""

import shutil
from contextlib import contextmanager

import pytest


@contextmanager
def chromium_page(width=1366):
    """Yield a page, and a list of its script errors, failed loads and external requests."""
    api = pytest.importorskip("playwright.sync_api")
    with api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, problems = browser.new_page(viewport={"width": width, "height": 900}), []

        def abort_request(route):
            problems.append(f"external request: {route.request.url}")
            route.abort()

        page.route(lambda url: url.startswith("http") and "//127.0.0.1:" not in url, abort_request)
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("requestfailed", lambda request: problems.append(f"not loaded: {request.url}"))
        yield page, problems
        browser.close()


def undrawn_charts(page):
    """Return the IDs of the charts that have no mark after 30 seconds."""
    return page.evaluate(
        """async () => {
            const listUndrawn = () => [...document.querySelectorAll(".omicskit-chart > div")]
                .filter(chart => !chart.querySelector("canvas, svg.marks .role-mark > *"))
                .map(chart => chart.id);
            for (let attempt = 0; attempt < 300 && listUndrawn().length; attempt++)
                await new Promise(resolve => setTimeout(resolve, 100));
            return listUndrawn();
        }"""
    )
