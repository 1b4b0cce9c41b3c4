"""Pages that once suggested a wrong answer."""

import pytest

import trtscope
from tests.in_process import dashboard
from tests.pages.drawing import board_lines, page, words
from tests.rows import EVALUATED, days_ago, failure
from trtscope_results.store.store import open_store

COLD = {"phase": "cold", "time_to_first_result_ms": 900.0, "first_inference_ms": 4.0}


def test_a_note_of_retirement_names_the_host_that_it_is_about():
    for days, host in ((5, "a-old"), (1, "new")):
        open_store().append([days_ago(days, host=host), days_ago(days, host=host, **COLD)])
    note = trtscope.open_results().retire("host=a-old", "It went back.")
    said = words(page("cold_start"))
    assert f"by the note {note.id} (FP16, batch 1, host a-old)." in said
    assert said.partition("The numbers")[2].index("host new") < said.partition("The numbers")[2].index("host a-old")


def test_a_models_cold_start_is_its_engines_and_not_pytorchs():
    for days, backend, first_ms in ((2, "tensorrt", 912.5), (1, "torch", 4123.5)):
        cold = COLD | {"time_to_first_result_ms": first_ms}
        open_store().append([days_ago(days, backend=backend), days_ago(days, backend=backend, **cold)])
    drawn = page("model").partition("Cold against warm")[2].partition("What needs a look")[0]
    assert "912.5" in drawn and "4123.5" not in drawn


def test_a_floor_over_one_is_refused_and_not_quietly_lowered():
    open_store().append(EVALUATED)
    said = words(page("choose", agreement="99"))
    assert "is 99.0. Give a number from 0 to 1" in said and "Ship" not in said
    assert "Also limited by Least top-1 agreement: 0.99" in words(page("choose", agreement="0.99"))


def test_a_short_id_finds_its_measurement_or_lists_those_that_it_could_be():
    open_store().append([days_ago(1, id="abc1" + "0" * 28, model="first"), days_ago(1, id="abc2" * 8, model="second")])
    assert "The command that reproduces it" in page("measurement", id="ABC1")
    assert "Several rows have an id that begins with abc." in (said := page("measurement", id="abc"))
    assert "first (" in said and "second (" in said
    assert "no row with the id abd" in page("measurement", id="abd")


def test_a_model_with_only_failures_gets_its_causes_and_no_empty_chart(tmp_path):
    open_store().append([failure(1, model="never"), failure(1, model="never", batch_size=8), days_ago(1)])
    alone, beside = page("latency", model="never"), page("latency")
    assert "It crashed." in alone and alone.count("data-figure") == 0
    assert "It crashed." in beside and beside.count("data-figure") == 1
    dashboard("report", "--html", tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text().rpartition("<body")[2].count("data-figure=") == 1


@pytest.mark.parametrize(("view", "of"), [("choose", "b"), ("cold_start", "b · Test GPU")])
def test_an_address_from_before_there_was_one_picker_shows_its_model(view, of):
    for model, time_ms in (("a", 1.25), ("b", 7.25)):
        open_store().append([days_ago(1, model=model, latency_p50_ms=time_ms, **more) for more in ({}, COLD)])
    assert "7.25" in words(page(view, of=of)) and "7.25" not in words(page(view))


def test_choose_leads_with_a_line_for_each_device():
    open_store().append([days_ago(1, device=f"GPU {name}") for name in "ABCDE"])
    assert [line["Device"].split()[1] for line in board_lines(page("choose"))] == list("ABCDE")
