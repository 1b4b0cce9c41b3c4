"""Each page about one model opens on the same one, and says its answer before its charts."""

import html
import re

from tests.pages.drawing import board_lines, page, words
from tests.rows import INVALID, days_ago, decoder_step, failure, load_row
from tests.served import search
from trtscope_results.store.schema import Layer
from trtscope_results.store.store import open_store


def cold(total_ms, **columns):
    stages = {"import_ms": 100.0, "create_context_ms": total_ms - 104, "first_inference_ms": 4.0}
    return days_ago(1, phase="cold", time_to_first_result_ms=total_ms, **stages, **columns)


def profiled(days, slowest, **columns):
    layers = [Layer(name=slowest, time_ms=0.9), Layer(name="rest", time_ms=0.1)]
    return days_ago(days, layers=layers, layer_count=2, compute_p50_ms=1.0, **columns)


def test_load_opens_with_the_rate_that_holds_within_the_budget():
    warm = days_ago(1)
    open_store().append([warm, *search(warm, 1, 1000.0), *search(warm, 4, 3000.0)])
    assert words(page("load")).startswith("FP16, batch 1, 4 streams holds 2,040 items/s within a p99 of 5 ms.")
    assert words(page("load", p99="3")).startswith("FP16, batch 1, 4 streams holds 1,500 items/s within a p99 of 3 ms")


def test_cold_start_opens_with_its_times_and_calls_a_shape_as_the_other_pages_do():
    named = days_ago(1, item_shapes="ids:128", dims={"batch": 1, "sequence": 128})
    starts = [cold(900.0, item_shapes="ids:128"), cold(1500.0, item_shapes="ids:16", precision="fp32")]
    open_store().append([named, *starts, cold(4000.0, item_shapes="ids:128", backend="torch")])
    said = words(page("cold_start"))
    assert said.startswith("In a new process, the first result comes after 900 ms to 1.50 s. The slowest stage is")
    table = said.partition("The numbers")[2].partition("Findings")[0]
    assert "FP16 · batch 1 sequence 128" in table and "ids:128" not in table
    assert "PyTorch" in table and "TensorRT" not in table


def test_a_models_cold_start_is_shown_at_a_batch_size_that_has_one():
    warm = [days_ago(1, batch_size=8, precision=name) for name in ("fp32", "fp16")]
    open_store().append([*warm, days_ago(1), cold(900.0)])
    assert "Cold against warm batch 1" in words(page("model"))


def test_a_verdict_that_is_not_the_highest_peak_says_why():
    open_store().append([days_ago(1, precision="fp32", output_error=0.0001), days_ago(1, items_per_s=1112.0)])
    assert "FP16, batch 1 peaks higher, but not clearly." in words(page("model"))


def test_layers_opens_on_the_setting_to_ship():
    open_store().append([profiled(2, "shipped", batch_size=8, items_per_s=8000.0), profiled(1, "newest")])
    assert words(page("layers")).startswith("shipped takes 90%")


def test_a_decoders_page_has_its_first_and_later_tokens():
    steps = [(32, 0), (1, 128)]
    open_store().append([decoder_step(cached, new_tokens=new, cached_tokens=cached) for new, cached in steps])
    assert re.findall(r"(First|Each) token", words(page("model"))) == ["First", "First", "Each", "Each"]


def test_with_nothing_to_ship_layers_opens_on_a_usual_setting_and_names_its_largest_part():
    open_store().append([profiled(2, "usual", **INVALID), profiled(1, "experiment", cuda_graph=False, **INVALID)])
    assert words(page("layers")).startswith("usual takes 90% of the 1.00 ms of compute, rest 10%.")


def test_every_page_opens_on_the_model_with_the_most_cases():
    main = [profiled(2, "of-main", model="main", batch_size=size) for size in (1, 2, 4)]
    other = profiled(1, "of-other", model="a")
    starts = [cold(900.0, model="main"), *(cold(700.0, model="a", batch_size=size) for size in (1, 2))]
    loads = [*search(main[0], 1, 1000.0), *search(other, 1, 500.0), *search(other, 2, 600.0)]
    open_store().append([*main, other, *starts, *loads])
    for view, its_own in {"layers": "of-main", "cold_start": "after 900 ms", "load": "holds 680"}.items():
        assert its_own in words(page(view))[:80]


def test_an_engine_that_went_wrong_on_more_streams_is_not_shipped_without_a_word():
    warm = days_ago(1, engine_hash="e")
    wrong = load_row(warm, 3000.0, 2.0, streams=4, output_repeatable=False, **INVALID)
    open_store().append([warm, *search(warm, 1, 1000.0), wrong])
    assert board_lines(page("overview"))[0]["Ship"] == "FP16, batch 1, 1 stream soak it first"
    assert "has given wrong outputs on 4 streams" in words(page("model")).partition("no open incidents")[0]


def test_a_model_s_page_names_a_faster_setting_that_was_never_under_load():
    warm = days_ago(1)
    open_store().append([warm, *search(warm, 1, 1000.0), days_ago(1, batch_size=8, items_per_s=9000.0)])
    assert "FP16, batch 8 peaks higher, and was not measured" in words(page("model"))


def test_choose_with_no_budget_gives_one_answer_and_speaks_of_no_budget():
    warm = days_ago(1)
    open_store().append([warm, *search(warm, 1, 1000.0), days_ago(1, batch_size=8, items_per_s=9000.0)])
    said = words(page("choose"))
    assert "2 to choose from" in said and "Under load" not in said and "ithin the budget" not in said


def test_the_reason_for_no_answer_counts_only_current_engines():
    open_store().append([failure(1), days_ago(1, backend="torch"), days_ago(1, track="pr-7", batch_size=8)])
    assert board_lines(page("overview"))[0]["Ship"] == "Nothing here can be recommended: 1 failed."


def test_a_start_with_no_stages_still_has_a_bar():
    open_store().append([days_ago(1), days_ago(1, phase="cold", time_to_first_result_ms=900.0)])
    assert "No stages recorded" in html.unescape(re.search(r'data-figure="([^"]*)"', page("cold_start"))[1])
