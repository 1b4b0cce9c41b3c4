"""The board and a model's page present `choose`'s answer, and the HTML report opens with the same."""

import html
import re

import trtscope
from tests.in_process import answer, dashboard
from tests.month import BROKEN, SLOWER, month
from tests.pages.drawing import board_lines, page, words
from tests.rows import IMPORTED, INVALID, days_ago, failure, nightly
from tests.served import at_rate, search
from trtscope_results.store.store import open_store

TIMES = "\N{MULTIPLICATION SIGN}"
SCORED = {"eval_file": "photos", "eval_hash": "1", "eval_items": 400, "quality_metric": "top-1"}


def scored(loss, changes=None, **columns):
    quality = {"quality_loss_percent": loss, "quality_changes": changes, "quality_changed_items": int(bool(changes))}
    return days_ago(1, **SCORED, **quality, **columns)


ROWS = [
    scored(0.0, precision="fp32", latency_p50_ms=3.0),
    scored(0.25, "<cat>.jpg: tabby, not lynx", latency_p50_ms=1.5),
    scored(4.0, "dog.jpg: pug, not mop", precision="int8", latency_p50_ms=1.0),
    days_ago(1, backend="torch", latency_p50_ms=6.0),
    days_ago(1, precision="bf16", **INVALID),
]


def test_a_line_has_the_setting_its_gains_its_loss_and_what_broke():
    open_store().append(ROWS)
    assert board_lines(page("overview")) == [
        {
            "Model and device": "resnet50 Test GPU",
            "Ship": "FP16, batch 1",
            "Latency p50": "1.50 ms",
            "Items a second": "741 peak",
            "Over FP32": f"2.00{TIMES}",
            "Over PyTorch": f"4.0{TIMES}",
            "Quality loss": "0.25% of top-1",
            "What broke": "1 invalid",
        }
    ]


def test_what_was_not_measured_is_said_and_has_no_figure():
    checked = days_ago(1, model="checked", inputs_file="i.npz", inputs_hash="1")
    open_store().append([checked, days_ago(1, model="generated"), days_ago(1, model="logged", **IMPORTED)])
    open_store().append([failure(1, model="never")])
    checked, generated, logged, never = board_lines(page("overview"))
    assert checked["Over FP32"] == checked["Over PyTorch"] == "not measured"
    assert checked["Quality loss"] == "not measured output error 0.00200"
    assert generated["Quality loss"] == "accuracy is not proven"
    assert "not recommended: outputs unchecked" in logged["Ship"] and logged["Latency p50"] == "1.00 ms"
    assert never["Ship"] == "Nothing here can be recommended: 1 failed." and not never["Latency p50"]
    assert "It crashed." in page("model", model="never") and "ts-chart" not in page("model", model="never")


def test_a_searched_model_gets_the_answer_within_the_budget_of_its_search():
    small, large = days_ago(1), days_ago(1, batch_size=32, latency_p50_ms=9.0)
    loads = search(small, 1, 1000.0)
    open_store().append([small, large, *loads])
    budget = max(row.p99_budget_ms or 0 for row in loads)
    (choice,) = answer("choose", "resnet50", "--p99-ms", budget)["choices"]
    (line,) = board_lines(page("overview"))
    assert line["Ship"] == "FP16, batch 1, 1 stream"
    assert line["Items a second"].startswith(f"{choice['answer']['best']['per_s']:,.0f} held, p99 {budget:g} ms")
    assert f"./choose?model=resnet50&p99={budget:g}" in html.unescape(page("model"))
    assert f"Choose within {budget:g} ms" in page("choose")


def test_a_trend_has_a_bar_from_zero_for_each_run():
    open_store().append(nightly([1, 1, 2]))
    assert re.findall(r"height:(\d+)%", page("overview")) == ["50", "50", "100"]


def test_incidents_and_their_models_come_first_and_many_models_come_in_pages():
    open_store().append([*month(SLOWER, BROKEN), *(days_ago(1, model=f"a{number:02}") for number in range(12))])
    overview = page("overview")
    assert overview.index("2 incidents") < overview.index("What to ship")
    lines = board_lines(overview)
    assert [line["Model and device"].split()[0] for line in lines[:7]] == [*["encoder"] * 3, *["resnet50"] * 3, "a00"]
    assert [line["What broke"] for line in lines[2:7:2]] == ["1 incident 4 failed", "1 incident", "nothing"]
    assert "Models 1 to 10 of 15" in overview and board_lines(page("overview", page="2"))[0]["Ship"]


def test_a_model_s_page_has_the_verdict_the_grid_and_the_changed_answers():
    open_store().append([*ROWS, days_ago(1, model="other", latency_p50_ms=77.0)])
    said = words(page("model", model="resnet50"))
    assert said.startswith(
        f"On Test GPU, ship FP16, batch 1: it takes 1.50 ms and peaks at 741 items/s, at 2.00{TIMES} the speed of FP32"
        f" and 4.0{TIMES} the speed of PyTorch, and loses 0.25% of FP32's top-1 over 400 items."
    )
    for part in (f"1.50 ms 2.00{TIMES} ship", f"1.00 ms 3.0{TIMES} loses quality", "<cat>.jpg: tabby, not lynx"):
        assert part in said
    assert "77.0" not in said


def test_a_retired_model_leaves_the_board():
    open_store().append([days_ago(1), days_ago(1, model="gone")])
    trtscope.open_results().retire("model=gone", "It was replaced.")
    assert [line["Model and device"] for line in board_lines(page("overview"))] == ["resnet50 Test GPU"]
    assert "Every case of this model is retired" in page("model", model="gone")


def test_the_html_report_opens_with_the_same_board_and_summaries(tmp_path):
    open_store().append([*ROWS, *nightly([1] * 8 + [2] * 4, model="slowed")])
    dashboard("report", "--html", tmp_path / "report.html")
    report = (tmp_path / "report.html").read_text().rpartition("<body")[2]
    assert board_lines(report) == board_lines(page("overview"))
    opening = words(report.partition("Findings</h2>")[0])
    assert "slowed got 100% slower" in opening and "tabby, not lynx" in opening
    assert words(page("model", model="resnet50")).partition(" no open incidents")[0] in opening
    assert 'href="./' not in report


def test_a_gain_that_is_noise_or_over_an_invalid_row_says_so():
    quick = {"latency_p50_low_ms": None, "latency_p50_high_ms": None}
    noisy = [days_ago(1, precision="fp32", latency_p50_ms=1.15, **quick), days_ago(1, items_per_s=9000.0, **quick)]
    wrong = [days_ago(1, model="wrong"), days_ago(1, model="wrong", precision="fp32", latency_p50_ms=2.0, **INVALID)]
    open_store().append([*noisy, *wrong])
    said = [line["Over FP32"] for line in board_lines(page("overview"))]
    assert said == [f"1.15{TIMES} too noisy to tell", f"2.00{TIMES} FP32 is invalid"]
    shown = words(page("model", model="resnet50"))
    assert "the speed of FP32 (too noisy to tell)" in shown and f"1.15{TIMES}?" in shown
    assert "recommended is 1.00 ms: FP16" in shown
    open_store().append([days_ago(1, device="Other GPU")])
    assert "1.15x?" in dashboard("choose", "resnet50").stdout
    assert "with wrong outputs" in " ".join(dashboard("choose", "wrong").stdout.split())


def test_a_models_page_names_the_run_whose_new_file_hid_its_other_settings():
    open_store().append(
        [days_ago(2, precision="fp32"), days_ago(2), days_ago(1, model_hash="c" * 64, run_id="beef0001")]
    )
    assert "beef0001" in words(page("model", model="resnet50").partition('class="ts-board"')[0])


def test_data_that_gave_no_score_shows_its_agreement_and_is_not_asked_for_again():
    open_store().append([days_ago(1, eval_file="a.npz", eval_hash="1", eval_items=64, eval_agreement=0.9945)])
    assert board_lines(page("overview"))[0]["Quality loss"] == "agreement 0.9945 in top-1"
    assert "--eval" not in page("model", model="resnet50")


def test_compare_says_why_cases_broke_and_draws_no_empty_chart():
    open_store().append([days_ago(2, run_id="aaaa0001"), failure(1, run_id="bbbb0002")])
    shown = page("compare", a="run=aaaa0001", b="run=bbbb0002")
    assert "1 case broke: It crashed." in words(shown) and "ts-chart" not in shown


def test_a_peak_is_marked_where_no_load_held_the_budget():
    warm = days_ago(1)
    open_store().append([warm, at_rate(warm, 100.0, 9.0, p99_budget_ms=5.0)])
    assert "peak no load held the budget" in words(page("overview"))
    assert "items/s (no load held the budget)" in words(page("model"))
    said = words(page("choose", p99="5"))
    assert said.index("no load held the budget") < said.index("No rate that was measured") < said.index("best setting")
    assert said.count("No rate that was measured") == 1
    assert "no load held" not in words(page("choose"))
