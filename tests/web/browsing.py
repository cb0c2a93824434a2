"""What the tests in Chromium share."""

from playwright.sync_api import expect

expect.set_options(timeout=30_000)

MARKUP = "<img src=x onerror=alert(1)><u>"


def press(page, label):
    page.get_by_role("button", name=label).click()


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
