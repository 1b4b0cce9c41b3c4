"""The first screen, the one picker, copy buttons and chips, in a real browser."""

import pytest
from playwright.sync_api import expect

from tests.browser.driver import Dashboard, serve
from tests.cli import MEASURED
from tests.in_process import dashboard
from tests.rows import failure, nightly
from trtscope_results.store.store import open_store

RESNET, H100, H200 = "builtin:resnet50", "NVIDIA H100 80GB HBM3", "NVIDIA H200"
PHONE = {"width": 390, "height": 800}

_CONTRAST = """text => {
    const light = colour => colour.match(/[\\d.]+/g).slice(0, 3)
        .map((value, place) => [0.2126, 0.7152, 0.0722][place] * ((value / 255 + 0.055) / 1.055) ** 2.4)
        .reduce((sum, part) => sum + part) + 0.05;
    const sides = [getComputedStyle(text).color, getComputedStyle(text.parentElement).backgroundColor].map(light);
    return Math.max(...sides) / Math.min(...sides);
}"""


@pytest.fixture(scope="module")
def url():
    with serve(MEASURED) as (url, _):
        yield url


def ends_on_screen(element, viewport):
    box = element.bounding_box()
    return box["y"] + box["height"] <= viewport["height"] and box["x"] + box["width"] <= viewport["width"]


def test_each_model_s_answer_is_one_click_from_the_first_screen_and_its_command_can_be_copied(visit, url, context):
    tab, laptop = visit(url), {"width": 1280, "height": 800}
    tab.page.set_viewport_size(laptop)
    tab.open("Overview")
    assert ends_on_screen(tab.main.get_by_role("heading", name="incident"), laptop)
    lines = tab.main.locator(".ts-board tbody tr")
    assert lines.count() > 1 and all(ends_on_screen(line, laptop) for line in lines.all()[:5])
    lines.filter(has_text=RESNET).first.locator("td.ts-number").first.click()
    tab.settle("Model")
    assert tab.query == {"model": [RESNET]}
    expect(tab.main.locator(".ts-verdict")).to_contain_text("the speed of FP32")
    assert ends_on_screen(tab.main.locator(".ts-board").first, laptop)

    context.grant_permissions(["clipboard-read", "clipboard-write"])
    tab.main.get_by_role("button", name="Copy the command").first.click()
    expect(tab.main.locator(".ts-copied")).to_have_count(1)
    assert tab.page.evaluate("navigator.clipboard.readText()") == tab.main.locator(".ts-command").first.text_content()


def test_the_picker_names_what_a_page_shows_and_follows_the_reader(visit, url):
    tab = visit(url)
    model, device = (tab.main.locator(f".st-key-{key} input") for key in ("model", "device"))
    tab.open("Cold start", of=f"{RESNET} · {H100}")
    expect(model).to_have_value(RESNET)
    tab.pick("device", H200)
    tab.page.wait_for_url("**H200*")
    assert tab.query == {"model": [RESNET], "device": [H200]}
    for title in ("Load", "Layers", "Choose", "Model"):
        tab.go(title)
        expect(model).to_have_value(RESNET)
        assert H100 not in "".join(tab.main.locator("h2, h3, .ts-board").all_inner_texts())
    tab.go("Cold start")
    expect(device).to_have_value(H200)


def test_on_a_phone_in_the_dark_the_answer_is_on_the_first_screen_and_chips_can_be_read(browser, url):
    answers = dict.fromkeys(("Model", "Load", "Cold start", "Layers"), ".ts-verdict")
    answers |= dict.fromkeys(("Choose", "Overview"), ".ts-board td.ts-ship")
    with browser.new_context(viewport=PHONE, color_scheme="dark", has_touch=True) as context:
        tab = Dashboard(context.new_page(), url)
        tab.open("Latency", model=RESNET, device=H100)
        assert tab.main.locator(".ts-chart").first.bounding_box()["y"] < PHONE["height"] - 250
        chips = tab.main.locator("[data-tag]:visible > span").all()
        assert len(chips) == 2 and all(chip.evaluate(_CONTRAST) > 4.5 for chip in chips)
        assert all(chip.evaluate("text => text.scrollWidth <= text.clientWidth") for chip in chips)
        for title, answer in answers.items():
            tab.main.get_by_text("Menu", exact=True).tap()
            tab.go(title)
            assert ends_on_screen(tab.main.locator(answer).first, PHONE)


def test_back_does_not_reopen_the_dialog_of_a_saved_note(visit):
    open_store().append(nightly([1] * 8 + [2] * 4))
    with serve(open_store()) as (url, _):
        tab = visit(url)
        tab.open("Overview")
        dialog = tab.page.get_by_role("dialog")
        tab.main.get_by_role("link", name="Accept the new level").click()
        dialog.get_by_label("Why").fill("Expected.")
        dialog.get_by_role("button", name="Accept", exact=True).click()
        expect(tab.main).to_contain_text("No open incidents")
        tab.go("Notes")
        for _ in range(2):
            tab.page.go_back()
        tab.settle("Overview")
        assert tab.query["note"] == ["accept"] and dialog.count() == 0


def test_the_report_s_table_of_failures_shows_its_causes_beside_a_long_setting(context, tmp_path):
    open_store().append([failure(1, keep_fp32=",".join(f"/layer{n}/attention/Softmax" for n in range(12)))])
    dashboard("report", "--html", tmp_path / "report.html")
    with context.new_page() as page:
        page.set_viewport_size({"width": 800, "height": 800})
        page.goto((tmp_path / "report.html").as_uri())
        box = page.locator("td", has_text="It crashed.").last.bounding_box()
        assert box["x"] + box["width"] <= 800
