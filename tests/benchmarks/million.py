"""The dashboard on a team's year of results, and on a hundredth of it.

python -m tests.benchmarks.million [FOLDER]      FOLDER keeps the made-up stores (1 GB) for the next time.
"""

import os
import re
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import expect

from tests.benchmarks.team_store import team_store
from tests.browser.driver import PAGES, TEXT_DRAWN, Dashboard, chromium, serve

ROUNDS = 7
VIEWPORT = {"width": 1440, "height": 900}


def timed(action, *arguments):
    start = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - start


def change_filter(tab, title, key, option):
    tab.page.locator(f".st-key-{key} input").click()
    choice = tab.page.get_by_role("option", name=option, exact=True)
    choice.hover()
    before = tab.main.locator("[class*=st-key-page_]").inner_text()

    def apply():
        choice.click()
        expect(tab.main.locator("[class*=st-key-page_]")).not_to_have_text(before, use_inner_text=True)
        tab.settle(title)

    seconds = timed(apply)
    tab.page.keyboard.press("Escape")
    return seconds


def measure(browser, store):
    shutil.rmtree(os.environ["TRTSCOPE_CACHE"], ignore_errors=True)
    start = time.perf_counter()
    with serve(store) as (url, server), browser.new_context(viewport=VIEWPORT) as context:
        seconds = {"starting the server": time.perf_counter() - start}
        tab = Dashboard(context.new_page(), url, animated=True)
        start = time.perf_counter()
        tab.page.goto(url)
        tab.page.wait_for_function(TEXT_DRAWN, arg="Overview")
        seconds["the first page's text"] = time.perf_counter() - start
        tab.settle("Overview")
        seconds["the first page, with its charts"] = time.perf_counter() - start
        for visit in ("first visit", "again"):
            for title in [*list(PAGES)[1:], "Overview"]:
                seconds[f"{title}, {visit}"] = timed(tab.go, title)
        seconds["a filter on Overview"] = change_filter(tab, "Overview", "device", "Test GPU B")
        tab.go("Latency")
        seconds["a filter on Latency"] = change_filter(tab, "Latency", "model", "model-7")
        seconds["one measurement"] = timed(
            lambda: (tab.main.locator("tr.ts-opens a").first.click(), tab.settle("Measurement"))
        )
        peak_kb = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.pid}/status").read_text())[1])
    return {**seconds, "the server's peak memory (GB)": peak_kb * 1024 / 1e9}


if __name__ == "__main__":
    parent = Path(sys.argv[1] if sys.argv[1:] else tempfile.mkdtemp())
    stores = [team_store(parent, rows) for rows in (10_000, 1_000_000)]
    with chromium() as browser, tempfile.TemporaryDirectory() as folder:
        os.environ["TRTSCOPE_CACHE"] = f"{folder}/cache"  # Each server builds its index anew.
        rounds = [[measure(browser, store) for store in stores] for _ in range(ROUNDS)]
    print(f"{'Median seconds (worst)':<32}{'10,000 rows':>16}{'1,000,000':>16}")
    for name in rounds[0][0]:
        by_store = [[figures[name] for figures in of_store] for of_store in zip(*rounds, strict=True)]
        print(f"{name:<32}", *(f"{statistics.median(each):.2f} ({max(each):.2f})".rjust(15) for each in by_store))
