"""The Latency page, the Overview's pictures and the HTML report, on real rows and some made-up ones."""

import shutil

import pytest
from playwright.sync_api import expect

from tests.cli import MEASURED
from tests.in_process import dashboard
from tests.rows import days_ago, decoder_step
from trtscope_results.store.store import open_store

RESNET = "builtin:resnet50"
LONG = "/encoder/layers/attention/Softmax_{}/with/a/long/tail/MatMul"
ROWS = [
    *(decoder_step(past, precision=name) for past in (128, 16, 256, 0, 32) for name in ("fp32", "fp16")),
    days_ago(1, model="kept", precision="fp32", latency_p50_ms=4.0, latency_p99_ms=9.0),
    days_ago(1, model="kept", latency_p50_ms=2.0, latency_p99_ms=3.0),
    *(
        days_ago(1, model="kept", keep_fp32=LONG.format(n), batch_size=batch, latency_p50_ms=3.9)
        for n in (1, 2)
        for batch in (1, 2)
    ),
]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = shutil.copytree(MEASURED, tmp_path_factory.mktemp("charts") / "store")
    open_store(folder).append(ROWS)
    return folder


def legends(root):
    return [chart.locator(".legendtext").all_text_contents() for chart in root.locator(".ts-chart").all()]


def test_latency_opens_on_the_usual_rows_with_the_rest_a_click_away(visit, url):
    tab = visit(url)
    tab.open("Latency", model=RESNET)
    assert legends(tab.main)[:2] == [["FP32", "FP16", "BF16", "FP8", "invalid output"]] * 2
    for box in tab.main.locator(".ts-speedups .ts-scroll").all():
        assert box.evaluate("box => box.scrollHeight <= box.clientHeight && box.scrollWidth <= box.clientWidth")
    tab.main.get_by_role("link", name="more rows").click()
    panels = tab.main.locator(".ts-stack:has(> .ts-chart)")
    expect(panels.filter(has_text="track rtx-1.4")).to_have_count(2, timeout=60_000)
    expect(panels.locator(".legendtext").filter(has_text="version")).to_have_count(0)


def test_a_legend_repeats_no_name(visit, url):
    tab = visit(url)
    tab.open("Latency", model="kept", rows="all")
    (legend,) = legends(tab.main)
    assert [sum(f"Softmax_{n}" in name for name in legend) for n in (1, 2)] == [1, 1]


def test_the_speed_up_follows_the_percentile_and_names_what_was_kept(visit, url):
    tab = visit(url)
    tab.open("Latency", model="kept")
    lines = tab.main.locator(".ts-speedups tbody tr:has(td)")
    expect(lines).to_contain_text(["2.00", *(f"{LONG.format(n)} kept in FP32" for n in (1, 2))])
    tab.pick("percentile", "p99", behind="Chart options")
    expect(lines.first.locator("td")).to_have_text(["batch 1", "9.00 ms", "3.00\N{MULTIPLICATION SIGN} 3.00 ms"])


def test_first_results_are_drawn_whatever_the_phase_was_and_bars_say_phase_and_precision(visit, url):
    tab = visit(url)
    tab.open(
        "Latency",
        model="builtin:encoder",
        precision="fp16",
        batch=1,
        phase="warm",
        metric="first_result",
        axis="device",
    )
    expect(tab.main.locator(".barlayer .point")).to_have_count(2)
    names = tab.main.locator(".ytick").all_text_contents()
    assert len(names) == 2 and all("FP16" in name and "Cold" in name for name in names)


def test_a_dimension_is_an_axis_a_colour_and_a_filter_in_numeric_order(visit, url):
    tab, sizes = visit(url), ["0", "16", "32", "128", "256"]
    tab.open("Latency", model="decoder")
    expect(tab.main.locator(".xtick")).to_have_text(sizes)
    assert "past_key_values" not in tab.main.inner_text()
    tab.pick("colour", "past", behind="Chart options")
    expect(tab.main.locator(".ts-chart").first.locator(".legendtext")).to_have_text([f"past {size}" for size in sizes])
    tab.main.get_by_role("button", name="More").click()
    tab.page.locator(".st-key-dim input").click()
    expect(tab.page.get_by_role("option", name="past=")).to_have_text([f"past={size}" for size in sizes])
    tab.page.get_by_role("option", name="past=32").click()
    expect(tab.main.locator("tr.ts-opens")).to_have_count(2)


def test_the_overview_has_its_pictures_under_the_board(visit, url):
    tab = visit(url)
    tab.open("Overview", model=RESNET)
    cards = tab.main.locator(".ts-glance .ts-card")
    expect(cards.locator("h3")).to_have_text(["By precision and batch size", "By device", "Cold against warm"])
    assert all(box["y"] + box["height"] < 1000 for box in (card.bounding_box() for card in cards.all()))
    assert all(card.locator(".nsewdrag").bounding_box()["width"] > 200 for card in cards.all())
    assert [card.locator(":is(.scatterlayer, .barlayer) .point").count() for card in cards.all()] == [15, 8, 12]


def test_a_filter_on_a_precision_keeps_its_warnings(visit, url):
    tab = visit(url)
    tab.open("Overview", model=RESNET, precision="fp8")
    expect(tab.main.locator("[data-code=no-precision-gain]").first).to_contain_text("FP8 is 2% slower than FP32")


def test_the_html_report_says_what_it_holds_and_what_it_lacks(context, store, tmp_path):
    copy = shutil.copytree(store, tmp_path / "store")
    (copy / "cut.parquet").write_bytes(b"PAR1")
    dashboard("report", "--results", copy, "--where", f"model={RESNET}", "--html", tmp_path / "report.html")
    with context.new_page() as page:
        page.goto((tmp_path / "report.html").as_uri())
        expect(page.locator(".ts-facts dd")).to_have_text(
            [f"model={RESNET}", "TensorRT-RTX 1.4.0.76; TensorRT-RTX 1.6.1.120"]
        )
        expect(page.locator(".ts-notice")).to_contain_text("cut.parquet")
        expect(page.locator(".legend")).to_have_count(8)
        assert all(legend.bounding_box()["height"] < 360 / 6 for legend in page.locator(".legend").all())
        assert page.locator("table", has_text="Compute p50").get_by_text("no CUDA graph").count()


def test_a_dimension_can_be_a_side_of_a_comparison(visit, url):
    name = next(name for name, size in ROWS[0].dims.items() if size == 128)
    tab = visit(url)
    tab.open("Compare", a=f"dim.{name}=16", b=f"dim.{name}=256")
    expect(tab.main).to_contain_text("2 matched cases")
