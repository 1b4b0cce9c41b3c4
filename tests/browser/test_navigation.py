"""The URL, the browser's history, a store that changes under a page, and a phone's screen."""

import pytest
from playwright.sync_api import expect

from tests.browser.driver import Dashboard
from tests.rows import IMPORTED, days_ago, make_row, nightly
from trtscope_results.store.store import open_store

COMMITS = {"old": "4f2a9c1" + "0" * 33, "new": "b77e0d2" + "1" * 33}
OLD, NEW = (
    days_ago(ago, model="committed", latency_p50_ms=ms, tags={"commit": COMMITS[name]})
    for name, ago, ms in (("old", 2, 1.0), ("new", 1, 1.5))
)
NO_COPIES = {name: None for name in make_row().__struct_fields__ if name.startswith("latency_")}
ROWS = [
    OLD,
    NEW,
    *(make_row(model="many", batch_size=batch) for batch in range(1, 31)),
    *nightly([1] * 3, model="logged", **{**IMPORTED, **NO_COPIES, "copies": False, "compute_p50_ms": 0.5}),
    *(
        make_row(model="started", phase="cold", batch_size=batch, first_inference_ms=4.0, time_to_first_result_ms=900.0,
                 timing_only=True, latency_samples_ms=[4.0, 1.0, 1.0], process_timing_counts=[3])
        for batch in range(1, 9)
    ),
]  # fmt: skip


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    store = open_store(tmp_path_factory.mktemp("parent") / "the store")
    store.append(ROWS)
    return store


def test_back_undoes_one_change_at_a_time_and_a_page_number_goes_with_its_filter(visit, url):
    tab = visit(url)
    tab.open("Measurement", page=2, host="test-host")
    assert "page=" not in tab.main.get_by_role("link", name="(clear)").get_attribute("href")
    tab.pick("model", "many")
    expect(tab.main).to_contain_text("Cases 1 to 14 of 30")
    tab.pick("batch", "7", behind="More filters")
    expect(tab.main.locator("tr.ts-opens")).to_have_count(1)
    for title in ("SQL", "Compare", "History"):
        tab.go(title)
        assert tab.query == {"host": ["test-host"], "model": ["many"], "batch": ["7"]}
    for title in ("Compare", "SQL", "Measurement"):
        tab.page.go_back()
        tab.settle(title)
    tab.page.go_back()
    expect(tab.main).to_contain_text("Cases 1 to 14 of 30")
    expect(tab.main).not_to_contain_text("Batch size: 7")
    tab.page.go_back()
    expect(tab.main).to_contain_text("Cases 15 to 28 of 31")
    tab.page.go_forward()
    expect(tab.main.locator(".st-key-model")).to_contain_text("many")


def test_a_typed_commit_is_compared(visit, url):
    tab = visit(url)
    tab.open("Compare", model="committed")
    expect(tab.main.locator("tbody")).to_contain_text("+50.0%")  # The earlier run is the baseline.
    for side, text in (("a", "b77e0"), ("b", "tag.commit=4f2a9c1")):
        box = tab.main.locator(f".st-key-{side} input")
        box.click()
        expect(tab.page.get_by_role("option").first).to_be_visible()
        box.fill(text)
        tab.page.get_by_role("option", name=f"Add: {text}", exact=True).click()
        tab.page.wait_for_url(f"**{text[-5:]}*")
        assert {"a", "b"} <= tab.query.keys()
        tab.settle("Compare")
    expect(tab.main.locator("tbody")).to_contain_text("-33.3%")


def test_an_old_measurement_leads_to_the_newest_and_its_command_names_the_store(visit, url, store):
    tab = visit(url)
    tab.open("Measurement", id=OLD.id)
    assert tab.main.locator(".ts-command").last.inner_text().endswith(f"collect run resnet50.onnx --results '{store}'")
    expect(tab.main).to_contain_text("Run it in the folder from which resnet50.onnx is found.")
    tab.main.get_by_role("link", name="Open the newest").click()
    expect(tab.main.locator(".ts-figure").first).to_have_text("1.50 ms")
    expect(tab.main).not_to_contain_text("A newer row")


def test_history_shows_compute_time_for_a_series_with_no_latency(visit, url):
    tab = visit(url)
    tab.open("History", model="logged")
    expect(tab.main.locator(".scatterlayer .point")).to_have_count(3)
    expect(tab.main.locator(".ytitle")).to_contain_text("Compute")
    assert "Compute" in tab.main.locator(".st-key-metric input").input_value()


def test_a_result_sorts_by_a_click_and_its_download_follows(visit, url):
    tab = visit(url)
    tab.open("SQL", query="SELECT nullif((range + 9) % 60, 30) AS n FROM range(60)", page=2)
    first = tab.main.locator(".ts-result td").first
    for name, value in (("n", "0"), ("n ↑", "59")):
        tab.main.get_by_role("link", name=name, exact=True).click()
        expect(tab.main).to_contain_text("Rows 1 to 50")
        expect(first).to_have_text(value)
    tab.settle("SQL")
    with tab.page.expect_download() as download:
        tab.main.get_by_role("button", name="CSV").click()
    assert download.value.path().read_text().split()[:3] == ["n", "59", "58"]
    tab.main.get_by_role("link", name="n ↓").click()
    expect(first).to_have_text("9")


def test_a_long_query_outlives_a_reload_and_a_draft_a_visit_to_another_page(visit, url):
    query = f"SELECT len([{', '.join(map(str, range(1500)))}]) AS n"
    tab = visit(url)
    tab.open("SQL")
    editor, cells = tab.main.locator("textarea"), tab.main.locator(".ts-result td")
    editor.fill(query)
    editor.press("Control+Enter")
    expect(cells).to_have_text(["1500"])
    tab.page.reload()
    expect(cells).to_have_text(["1500"])
    assert len(tab.page.url) < 8000 and editor.input_value() == query
    editor.fill("SELECT 'not run yet'")
    editor.blur()
    tab.settle("SQL")
    tab.go("Notes")
    tab.go("SQL")
    expect(cells).to_have_text(["1500"])
    expect(editor).to_have_value("SELECT 'not run yet'")


def test_an_open_page_follows_new_rows_damage_and_a_store_that_vanishes(visit, url, store, tmp_path):
    tab, folder = visit(url), type(tmp_path)(store.root)
    tab.open("SQL", query="SELECT count(*) FROM measurements")
    (folder / "cut.parquet").write_bytes(b"PAR1")
    expect(tab.main).to_contain_text("cut.parquet")
    expect(tab.main).not_to_contain_text("The store has changed")
    (folder / "cut.parquet").unlink()
    store.append([make_row(model="late", phase="idle")])
    expect(tab.main).to_contain_text("The store has changed since this query ran")
    tab.main.get_by_role("button", name="Run").click()
    expect(tab.main.locator(".ts-result td")).to_have_text([str(len(ROWS) + 1)])
    expect(tab.main).not_to_contain_text("The store has changed")
    folder.rename(tmp_path / "moved")
    try:
        expect(tab.main).to_contain_text(f"The store {store} is gone.")
        expect(tab.main).not_to_contain_text("No measurements yet")
    finally:
        (tmp_path / "moved").rename(folder)
    expect(tab.main.locator("textarea")).to_be_visible()


def test_on_a_phone_plots_keep_their_height_numbers_are_whole_and_a_tap_explains(browser, url):
    with browser.new_context(viewport={"width": 390, "height": 800}, has_touch=True) as context:
        tab = Dashboard(context.new_page(), url)
        tab.open("Cold start")
        plots = tab.main.locator(".nsewdrag")
        expect(plots).to_have_count(3)
        tab.page.wait_for_function("[...document.querySelectorAll('.nsewdrag')].every(p => p.getBBox().height > 200)")
        numbers = [cell.bounding_box() for cell in tab.main.locator("td.ts-number:visible").all()]
        assert numbers and max(box["x"] + box["width"] for box in numbers) < 390
        mark = tab.main.locator("td .ts-badge").first
        mark.tap()
        assert "not an engine to deploy" in mark.evaluate("mark => getComputedStyle(mark, '::after').content")
        assert "id" not in tab.query
