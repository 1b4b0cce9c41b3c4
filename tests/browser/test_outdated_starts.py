"""A cold start that was timed once, and nights of warm requests alone since."""

from playwright.sync_api import expect

from collector.store.store import open_store
from tests.browser.driver import serve
from tests.rows import INVALID, days_ago

LATER = {"same": {}, "replaced": {"model_hash": "new"}, "upgraded": {"driver_version": "999"}, "broken": INVALID}
MARKS = [
    ("replaced", "older model file", "warning"),
    ("upgraded", "older software", "warning"),
    ("broken", "now invalid", "problem"),
]


def test_a_cold_start_is_marked_by_its_case_s_later_warm_row(visit, tmp_path):
    rows = []
    for model, later in LATER.items():
        rows += [
            days_ago(9, model=model, phase="cold", time_to_first_result_ms=900.0),
            days_ago(1, model=model, **later),
        ]
    (store := open_store(tmp_path)).append(rows)
    with serve(store) as (url, _):
        tab = visit(url)
        for model, mark, tone in MARKS:
            line = f"{mark.capitalize()}, as the case's later warm row shows (FP16, batch 1)."
            for page, query in [("Cold start", {}), ("Latency", {"phase": "cold"})]:
                tab.open(page, model=model, **query)
                expect(tab.main.locator(f"table .ts-badge.ts-{tone}")).to_have_text(mark)
                expect(tab.main.locator(f".ts-toned.ts-small.ts-{tone}")).to_have_text(line)
        for page, query in [("Cold start", {"model": "same"}), ("Latency", {"model": "upgraded"})]:
            tab.open(page, **query)
            expect(tab.main.locator("table").last).to_be_visible()
            expect(tab.main.locator("table .ts-badge")).to_have_count(0)
