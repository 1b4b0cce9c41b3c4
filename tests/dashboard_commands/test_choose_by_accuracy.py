import pytest

import trtscope
from tests.in_process import answer, dashboard
from tests.rows import EVALUATED, days_ago
from trtscope.results import advice
from trtscope_results.store.store import open_store


@pytest.fixture
def results():
    open_store().append(EVALUATED)
    return trtscope.open_results()


@pytest.mark.parametrize(
    ("floors", "best"),
    [
        ({}, "bf16"),
        ({"min_cosine": 0.97}, "int8"),
        ({"min_cosine": 0.99}, "fp16"),
        ({"min_cosine": 0.9, "min_agreement": 0.999}, "fp32"),
    ],
)
def test_the_fastest_that_reaches_the_floors_wins_and_the_unmeasured_reach_none(results, floors, best):
    assert results.choose("judged", p99_ms=10, **floors)[0].best.precision == best


def test_the_command_gives_the_figures_and_the_reasons(results):
    (choice,) = answer("choose", "judged", "--p99-ms", 10, "--min-cosine", 0.99, "--min-agreement", 0.9)["choices"]
    assert (choice["best"]["precision"], choice["best"]["eval_cosine_mean"]) == ("fp16", 0.9999)
    said = " ".join(dashboard("choose", "judged", "--p99-ms", 0.7, "--min-cosine", 0.99, code=1).stdout.split())
    assert "mean cosine of 0.970 is under 0.99" in said and "without --eval" in said


def test_with_no_accuracy_measured_the_advice_is_to_measure_it(results):
    open_store().append([days_ago(1)])
    assert "--eval" in advice(results.choose("resnet50", p99_ms=10, min_agreement=0.9)[0]).command


def test_a_percentage_is_refused(results):
    with pytest.raises(trtscope.Error, match="from 0 to 1"):
        results.choose("judged", p99_ms=10, min_agreement=99)


def test_a_best_setting_that_is_hardly_quantized_says_so(results):
    open_store().append([days_ago(1, precision="int8", quantized_share=0.08, quantized_note="1 of 54 are INT8.")])
    assert "8.0% of the weights" in " ".join(advice(results.choose("resnet50", p99_ms=10)[0]).details)
