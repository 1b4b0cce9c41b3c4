import pytest
from playwright.sync_api import expect

from tests.browser.driver import PAGES, serve
from tests.cli import dashboard
from tests.rows import make_row, nightly
from tests.served import search, shape_change, soak
from trtscope import open_results
from trtscope_results.store.schema import Layer
from trtscope_results.store.store import open_store

NASTY = (
    """**b** [l](http://127.0.0.1:9/l) ![i](http://127.0.0.1:9/i) <img src=/x><a href="/x">'q"</a>"""
    "</script> $x$ --> ]> </style>"
)
LAYERS = [
    Layer(name="small", kind="Convolution", precision="fp32", time_ms=1.0),
    Layer(name=NASTY, kind="Convolution", precision="fp16", time_ms=3.0),
    Layer(name="never timed", kind="Constant"),
]
LOADED = make_row(model=NASTY, keep_fp32=NASTY)
ROWS = [
    *nightly([1] * 8, ago=4, model=NASTY),
    *nightly([1.3] * 4, model=NASTY, tags={NASTY: NASTY}),
    make_row(model=NASTY, phase="cold", latency_p50_ms=40.0, time_to_first_result_ms=900.0, first_inference_ms=40.0),
    make_row(model=NASTY, device=NASTY, batch_size=1),
    *search(LOADED, 1, 1000.0),
    soak(LOADED),
    shape_change(LOADED, "first", 9.0),
    make_row(model=NASTY, precision="int8", status="failed", error=NASTY, latency_p50_ms=None),
    make_row(model="plain", precision="fp32", latency_p50_ms=7.0, layers=LAYERS),
    make_row(model="plain", precision="fp32", latency_p50_ms=9.0, batch_size=8),
]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    store = open_store(tmp_path_factory.mktemp("store"))
    store.append(ROWS)
    results = open_results(store.root)
    results.undo(results.accept(results.check().incidents[0].id, NASTY, who=NASTY).id, NASTY)
    return store


def assert_only_text(root):
    assert (
        root.locator("img[src='/x'], [src*=':9/'], a[href='/x'], a[href^='http://127.0.0.1:9/'], svg a, .katex").count()
        == 0
    )


def test_every_page_draws_and_a_name_stays_text(visit, url):
    tab = visit(url)
    tab.open("Overview")
    for title in PAGES:
        tab.go(title)
        assert_only_text(tab.page)
        assert tab.main.locator(".ts-notice.ts-problem").count() == 0
        assert NASTY in tab.main.inner_text() + "".join(box.input_value() for box in tab.main.locator("input").all())


def test_filters_carry_across_pages_and_a_link_shows_the_same_view(visit, url):
    first = visit(url)
    first.open("Overview", model="plain")
    first.go("Latency")
    first.pick("metric", "Throughput")
    expect(first.main.locator(".ytitle")).to_have_text(["Throughput (items/s)"])
    assert first.query == {"model": ["plain"], "metric": ["throughput"]}
    second = visit(url)
    second.page.goto(first.page.url)
    second.settle("Latency")
    expect(second.main.locator(".ytitle")).to_have_text(["Throughput (items/s)"])
    assert "**b**" not in second.main.inner_text()


def test_a_click_on_a_point_or_a_line_opens_its_measurement(visit, url):
    tab = visit(url)
    tab.open("Latency", model="plain")
    tab.main.locator(".scatterlayer .point").nth(1).hover(force=True)
    expect(tab.main.locator(".hovertext")).to_contain_text("batch 8")
    tab.page.mouse.down()
    tab.page.mouse.up()
    tab.settle("Measurement")
    assert tab.query == {"id": [ROWS[-1].id], "model": ["plain"]}
    tab.go("Latency")
    tab.main.locator("tr.ts-opens td.ts-number").first.click()
    tab.settle("Measurement")
    assert tab.query == {"id": [ROWS[-2].id], "model": ["plain"]}


def test_a_measurement_shows_its_timed_layers_to_scale(visit, url):
    tab = visit(url)
    tab.open("Measurement", id=ROWS[-2].id)
    assert_only_text(tab.page)
    slowest, kinds = (
        tab.main.locator(".ts-card", has_text=title).locator(".ts-bars") for title in ("Slowest layers", "by kind")
    )
    assert slowest.inner_text().splitlines() == [NASTY, "3.00 ms · 75.0%", "small", "1.00 ms · 25.0%"]
    assert kinds.inner_text().splitlines() == ["Convolution", "4.00 ms · 100.0%"]
    long, short = (piece.bounding_box()["width"] for piece in slowest.locator("span").all())
    assert long / short == pytest.approx(3, rel=0.01)


def test_a_compared_case_is_named_with_its_settings_though_its_twin_is_on_another_page(visit, tmp_path):
    cases = [{"batch_size": 1, "cuda_graph": False}, *({"batch_size": batch} for batch in range(13, 0, -1))]
    open_store(tmp_path).append(
        [
            make_row(model="m", precision="fp16", device=device, latency_p50_ms=time_ms, **case)
            for place, case in enumerate(cases)
            for device, time_ms in (("A", 1.0), ("B", 30.0 - place))
        ]
    )
    with serve(tmp_path) as (url, _):
        tab = visit(url)
        tab.open("Compare")
        names = tab.main.locator("tbody td:first-child").all_inner_texts()
    assert names[:2] == ["m · FP16 · batch 1 · no CUDA graph", "m · FP16 · batch 13"]


def test_an_alert_leads_to_its_step(visit, url):
    tab = visit(url)
    tab.open("Overview")
    tab.main.locator(".ts-incident a[href*=history]").first.click()
    tab.settle("History")
    expect(tab.main.locator("tr.ts-opens")).to_contain_text(["+30.0%"])


def test_sql_runs_and_downloads(visit, url):
    tab = visit(url)
    tab.open("SQL", query="SELECT 6 * 7 AS answer")
    with tab.page.expect_download() as download:
        tab.main.get_by_role("button", name="CSV").click()
    assert download.value.path().read_text(encoding="utf-8-sig").split() == ["answer", "42"]


def test_a_result_comes_in_pages_and_a_new_query_starts_at_its_first(visit, url):
    tab = visit(url)
    tab.open("SQL", query="SELECT range, 0.1::DOUBLE + 0.2, NULL, [1, 2], repeat('x', 203), true FROM range(60)")
    cells = tab.main.locator(".ts-result tbody tr").first.locator("td")
    rest = ["0.3", "NULL", "[1,2]", "x" * 200 + "… 3 more in the download", "true"]
    expect(cells).to_have_text(["0", *rest])
    tab.main.get_by_role("link", name="Next").click()
    expect(cells).to_have_text(["50", *rest])
    expect(tab.main).to_contain_text("Rows 51 to 60 of 60")
    for query, first in (("FROM range(7, 200)", ["7"]), ("SELECT 1 WHERE false", [])):
        tab.main.locator("textarea").fill(query)
        tab.main.get_by_role("button", name="Run").click()
        expect(cells).to_have_text(first)
    expect(tab.main).to_contain_text("0 rows")


def test_a_chart_follows_its_window_and_its_controls(visit, url):
    tab = visit(url)
    tab.open("Latency", model="plain")
    fits = "chart => Math.abs(chart.querySelector('.main-svg').clientWidth - chart.clientWidth) < 2"
    tab.page.set_viewport_size({"width": 900, "height": 900})
    tab.page.wait_for_function(f"[...document.querySelectorAll('.ts-chart')].every({fits})")
    assert tab.main.locator(".main-svg").first.bounding_box()["width"] < 900


def test_an_empty_store_shows_the_command_and_then_its_new_rows(visit, tmp_path):
    with serve(tmp_path) as (url, _):
        tab = visit(url)
        tab.open("Overview")
        expect(tab.main).to_contain_text("trt-collect run builtin:tiny")
        (tmp_path / "cut.parquet").write_bytes(b"PAR1")
        expect(tab.main).to_contain_text("None of the results")
        open_store(tmp_path).append([make_row(model="brand new")])
        expect(tab.main).to_contain_text("brand new")
        expect(tab.main).to_contain_text("cut.parquet")


def test_the_html_report_needs_nothing_else(context, store, tmp_path):
    dashboard("report", "--results", store, "--html", tmp_path / "report.html")
    with context.new_page() as page:
        asked = []
        page.on("request", lambda request: asked.append(request.url))
        page.goto((tmp_path / "report.html").as_uri())
        # Two of latency, since one device's row is too old to be current. Then rates, streams, a shape change, a soak.
        expect(page.locator(".js-plotly-plot")).to_have_count(6)
        assert_only_text(page)
        assert NASTY in page.inner_text("body") and len(asked) == 1


def test_plotly_is_loaded_once_and_before_the_first_chart(visit, url):
    tab = visit(url)
    tab.open("Notes")
    assert tab.main.locator(".ts-chart").count() == 0 and tab.requests.count(f"{url}/plotly.js") == 1
    tab.go("Latency")
    assert tab.main.locator(".ts-chart").count() > 0 and tab.requests.count(f"{url}/plotly.js") == 1
