"""A page in a real browser."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Browser, Page, expect, sync_playwright

from support import unavailable


@contextmanager
def chromium() -> Iterator[Browser]:
    if not shutil.which("chromium"):
        unavailable("a browser (chromium on PATH)")
    with sync_playwright() as playwright:
        flags = ["--host-resolver-rules=MAP * ~NOTFOUND , EXCLUDE 127.0.0.1", "--disable-gpu", "--disable-quic"]
        expect.set_options(timeout=30_000)
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)


@contextmanager
def page_of(browser: Browser, origin: str, **options: object) -> Iterator[Page]:
    """Yield a page. At the end it must have had no error, and have loaded nothing from beyond `origin`."""
    with browser.new_page(ignore_https_errors=True, **options) as page:
        asked, errors = [], []
        page.on("request", lambda request: asked.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: "Content Security Policy" in message.text and errors.append(message.text))
        yield page
    assert not errors and asked and all(url.startswith((origin, "data:", f"blob:{origin}")) for url in asked)


@contextmanager
def browser_page(origin: str) -> Iterator[Page]:
    with chromium() as browser, page_of(browser, origin) as page:
        yield page
