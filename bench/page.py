"""The HTML page, in Chromium."""

import time
from pathlib import Path
from typing import Iterator

from harness import Host
from harness.browser import PAINTED, Browser

from .lib import Row, alternate
from .lib.stacks import write_stacks

PAGE_STACKS = 100_000


def use_page(browser: Browser, page: Path) -> dict[str, float]:
    """Each time runs until the result is painted. The zoom is to the widest of a level's frames."""
    start = time.monotonic()
    browser.open(page)
    opened = time.monotonic() - start
    widest = "flame.rows[4].reduce((a, b) => (a.width > b.width ? a : b))"
    target = browser.frame(browser.evaluate(f"profile.frames[{widest}.node.frame].name"))
    start = time.monotonic()
    browser.click_at(*target)
    browser.evaluate(PAINTED)
    zoomed = time.monotonic() - start
    assert browser.evaluate("flame.zoomed.depth") > 2 and not browser.problems
    return {"open": opened, "zoom": zoomed}


def rows(host: Host) -> Iterator[Row]:
    host.hybtrace("report", write_stacks(host, PAGE_STACKS), "-o", "page.html")
    browser = Browser()
    try:
        [page] = alternate(lambda: use_page(browser, host.directory / "page.html"))
    finally:
        browser.close()
    yield Row(f"Page of {PAGE_STACKS:,} stacks opens", "s", page["open"], at_most=2)
    yield Row(f"Page of {PAGE_STACKS:,} stacks zooms", "ms", 1000 * page["zoom"], at_most=100)
