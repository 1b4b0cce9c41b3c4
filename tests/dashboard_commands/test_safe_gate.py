"""What `compare --fail-if-slower 5` stops with no other flag, and what it lets pass."""

import shlex
from pathlib import Path

import pytest

import trtscope
from tests.in_process import answer, dashboard
from tests.rows import INVALID, days_ago, failure, make_row, unopened
from trtscope_results.store.store import open_store

GATE = ("compare", "track=main", "track=pr", "--fail-if-slower", 5)
NEW_FILE = {"model_hash": "c" * 64}
NO_BARS = dict.fromkeys(("latency_p50_low_ms", "latency_p50_high_ms"))
NO_P99 = dict.fromkeys(("latency_p99_ms", "latency_p99_low_ms", "latency_p99_high_ms"))
DATA = {"eval_hash": "data", "eval_items": 1000}


def tail(ms):
    return {"latency_p99_ms": ms, "latency_p99_low_ms": 0.99 * ms, "latency_p99_high_ms": 1.01 * ms}


def quality(score, loss, margin=0.0):
    ends = {"quality_loss_low_percent": loss - margin, "quality_loss_high_percent": loss + margin}
    return {**DATA, "quality_metric": "mAP", "quality": score, "quality_loss_percent": loss, **ends}


def stored(a, b):
    open_store().append([days_ago(2, **a), days_ago(1, track="pr", **b)])


@pytest.mark.parametrize(
    ("a", "b", "reason"),
    [
        ({}, tail(10.0), "its p99 is slower by more than 25%"),
        ({}, NO_P99 | {"latency_p95_ms": 10.0}, "its p95 is slower"),
        ({}, {"latency_p50_ms": 3.0}, "slower by more than 5%"),
        (NO_BARS, NO_BARS | {"latency_p50_ms": 1.19}, "too noisy to judge, and measured over 5%"),
        ({}, {"output_check": "unchecked", "output_error": None}, "its outputs are unchecked"),
        (DATA | {"eval_accuracy": 0.8}, DATA | {"eval_accuracy": 0.4}, "its accuracy fell"),
        (DATA | {"eval_agreement": 0.99}, DATA | {"eval_agreement": 0.96}, "its top-1 agreement fell"),
        (quality(0.5, 0.2), quality(0.4975, 1.2), "it loses 1.2% of FP32's mAP, past --max-loss 1"),
        (quality(0.5, 0.0), quality(0.48, 0.0) | NEW_FILE, "its mAP fell"),
        (quality(0.5, 3.0), quality(0.4, 20.0), "its mAP fell"),
    ],
)
def test_a_regression_fails_once(a, b, reason):
    stored(a, b)
    (found,) = answer(*GATE, code=1)["failures"]
    assert found["reason"].startswith(reason)
    assert trtscope.open_results().compare("track=main", "track=pr").failing(5)


@pytest.mark.parametrize(
    ("a", "b", "flags"),
    [
        ({}, tail(1.15), ()),
        ({}, tail(2.0), ("--metric", "latency_p99_ms=150")),
        (DATA | {"eval_agreement": 0.95}, DATA | {"eval_agreement": 0.935}, ()),
        (DATA | {"eval_accuracy": 0.8}, {}, ()),  # The same conversion, so A's check speaks for it.
        (quality(0.5, 3.0, 1.5), quality(0.493, 4.4, 1.5), ()),
        (quality(0.5, 0.0), quality(0.49, 2.0), ("--max-loss", 3)),
        (quality(0.5, 0.0), quality(0.49, 2.0) | {"max_loss_percent": 3.0}, ()),
    ],
)
def test_noise_and_what_was_allowed_pass(a, b, flags):
    stored(a, b)
    assert not answer(*GATE, *flags)["failures"]


@pytest.mark.parametrize("b", [{}, {"eval_accuracy": 0.9, "eval_hash": "easy"}, DATA | {"eval_cosine_mean": 1.0}])
def test_a_new_model_must_be_scored_as_the_old_one_was(b):
    stored(DATA | {"eval_accuracy": 0.8, "eval_cosine_mean": 1.0}, NEW_FILE | b)
    assert "--eval" in answer(*GATE, code=1)["failures"][0]["reason"]
    assert any("accuracy was not judged" in each for each in answer(*GATE, "--no-require-all")["warnings"])


def test_missing_cases_fail_unless_they_are_let_off():
    open_store().append([days_ago(1, track="pr"), *(days_ago(2, batch_size=size) for size in range(1, 11))])
    assert len(answer(*GATE, code=1)["failures"]) == 9
    assert not trtscope.open_results().gate("track=main", "track=pr", 5).passed
    assert not answer(*GATE, "--no-require-all")["failed"] and not answer(*GATE[:3])["failed"]


def test_a_failed_night_on_main_hides_no_lost_accuracy():
    scored = [days_ago(3, **DATA, eval_accuracy=0.8), days_ago(1, track="pr", **DATA, eval_accuracy=0.4)]
    open_store().append([*scored, failure(2)])
    assert "its accuracy fell" in dashboard(*GATE, code=1).stdout


def test_an_older_row_does_not_pass_for_a_damaged_one():
    stored({}, {})
    before = set(open_store().files())
    open_store().append([days_ago(0, track="pr", latency_p50_ms=3.0)])
    (newest,) = set(open_store().files()) - before
    Path(newest.path).write_bytes(b"PAR1 cut short")
    assert "may hold newer rows of B" in dashboard(*GATE, code=2).stderr
    open_store().append([days_ago(-0.001, track="pr")])
    assert not answer(*GATE)["failed"]


def test_an_older_row_does_not_pass_for_one_that_is_dated_ahead():
    stored({}, {})
    open_store().append([days_ago(-2, track="other")])
    assert not answer(*GATE)["failed"]
    open_store().append([days_ago(-2, track="pr", latency_p50_ms=3.0)])
    assert "is dated ahead" in dashboard(*GATE, code=2).stderr


@pytest.mark.parametrize(
    ("a", "b", "is_said"),
    [
        ({}, NEW_FILE, True),
        ({}, {}, False),
        ({}, NEW_FILE | {"reference_hash": "a" * 64}, False),
        (DATA | {"eval_accuracy": 0.8}, NEW_FILE | DATA | {"eval_accuracy": 0.8}, False),
    ],
)
def test_the_comment_says_when_a_new_models_answers_were_not_compared(a, b, is_said):
    stored(a, b)
    comment = dashboard(*GATE, "--markdown").stdout
    assert ("its answers were not compared" in comment and "--reference" in comment) == is_said


@pytest.mark.parametrize(
    ("b", "named"), [({"batch_size": 8}, "in: batch size 1 → 8."), ({"cuda_graph": False}, "in: CUDA graph on → off.")]
)
def test_sides_with_no_case_in_common_are_told_what_differs(b, named):
    stored({}, b)
    open_store().append([days_ago(2, model="another", **b)])
    assert named in dashboard(*GATE, code=2).stderr


INT8 = {"precision": "int8", "calibration_file": "c.npz", "calibration_hash": "old"}
OTHER_DATA = {"eval_hash": "one less", "eval_items": 999}
UNCHECKED = {"output_check": "unchecked", "output_error": None}


@pytest.mark.parametrize(
    ("a", "b", "code"),
    [
        ({"eval_agreement": 0.776}, {"eval_agreement": 0.63}, 1),
        ({"eval_agreement": 0.776}, {"eval_agreement": 0.78}, 1),  # Easier data may hide a loss.
        (quality(0.5, 3.0), quality(0.5, 20.0), 1),
        (quality(0.5, 0.1), quality(0.3, 0.1), 1),
        (quality(0.5, 0.1), quality(0.501, 0.2), 0),
        ({"eval_agreement": 0.998}, {"eval_agreement": 0.997}, 0),
    ],
)
def test_other_eval_data_passes_only_if_b_is_within_its_loss_and_no_score_fell(a, b, code):
    stored(INT8 | a | DATA, INT8 | b | OTHER_DATA | {"calibration_hash": "new"})
    comment = dashboard(*GATE, "--markdown", code=code).stdout
    assert "other --eval data" in comment and "calibration data old → new" in comment


@pytest.mark.parametrize("main", [{}, NEW_FILE, {"model_hash": "d" * 64}])
@pytest.mark.parametrize("pr", [{}, NEW_FILE])
def test_a_night_on_main_without_eval_hides_no_lost_accuracy(main, pr):
    open_store().append([days_ago(3, **DATA, eval_agreement=1.0)])
    stored(main, pr | DATA | {"eval_agreement": 0.5})
    assert answer(*GATE, code=1)["failures"][0]["reason"].startswith("its top-1 agreement fell")
    assert answer(*GATE, "--metric", "eval_agreement=9", code=1)["failures"][0]["reason"].startswith("eval_agreement w")


@pytest.mark.parametrize(
    ("was", "now", "reason"),
    [
        ({}, UNCHECKED, "its outputs are unchecked"),
        (DATA | {"eval_accuracy": 0.8}, NEW_FILE, "has no accuracy"),
        ({}, INVALID, "was ok, and is now invalid"),
        ({}, {"status": "failed", "latency_p50_ms": None}, "was ok, and is now failed"),
    ],
)
def test_what_main_has_lost_too_is_asked_of_b_until_it_is_accepted(was, now, reason):
    open_store().append(
        [days_ago(5, **was), *(make_row(measured_at=days_ago(age).measured_at, **now) for age in (4, 3, 2))]
    )
    open_store().append([make_row(measured_at=days_ago(1).measured_at, track="pr", **now | {"model_hash": "pr"})])
    stored({"model": "sound"}, {"model": "sound"})
    found = answer(*GATE, code=1)
    assert found["failures"][0]["reason"].startswith(reason) and "accept" in found["warnings"][0]
    results = trtscope.open_results()
    results.accept(results.check().incidents[0].id, "Known.")
    assert not answer(*GATE)["failed"]


@pytest.mark.parametrize("new", [failure(1, track="pr", model="new"), days_ago(1, track="pr", model="new", **INVALID)])
def test_a_new_case_must_work(new):
    stored({}, {})
    open_store().append([new])
    assert answer(*GATE, code=1)["failures"][0]["reason"].startswith(f"is new, and {new.status}")
    assert "1 new case that did not work" in answer(*GATE, "--no-require-all")["warnings"][0]


@pytest.mark.parametrize("gone", [[{"model": "gone"}], [{"batch_size": 8, "precision": "fp32"}, {"batch_size": 4}]])
def test_the_retire_that_is_offered_can_be_pasted_and_takes_only_what_is_missing(gone):
    stored({}, {})
    stored({"batch_size": 8}, {"batch_size": 8})
    open_store().append([days_ago(2, **each) for each in gone])
    done = dashboard(*GATE, "--markdown", code=1)
    assert "trt-dashboard retire" in done.stdout and str(open_store()) not in done.stdout
    (command,) = (line for line in done.stderr.splitlines() if "trt-dashboard retire" in line)
    assert len(answer(*shlex.split(command.partition("trt-dashboard")[2]))["series_ids"]) == len(gone)
    assert not answer(*GATE)["failed"]


def test_a_quantized_file_is_set_beside_the_case_of_its_own_precision():
    stored(INT8, {"precision": "int8", "precision_method": "as_given", "io_precision": None, **NEW_FILE})
    open_store().append([days_ago(2, precision="fp32")])
    said = dashboard(*GATE, code=2).stderr
    assert "differ in: I/O precision fp32 → none." in said and "B's file is int8 already" in said
    assert answer("compare", *said.split()[-2:])["cases"]


def test_a_pull_request_that_builds_what_main_does_needs_no_scores_between_main_s_scored_nights():
    open_store().append([days_ago(3, **DATA, eval_accuracy=0.8)])
    stored(NEW_FILE, NEW_FILE)
    assert not answer(*GATE)["failed"]


def test_an_accepted_file_that_opens_on_neither_side_fails_no_pull_request_until_main_mends_it():
    stored({"model": "sound"}, {"model": "sound"})
    open_store().append([days_ago(3), unopened(2), unopened(1, track="pr")])
    assert answer(*GATE, code=1)["failures"][0]["reason"].startswith("was ok")
    results = trtscope.open_results()
    results.accept(results.check().incidents[0].id, "Known.")
    assert "did not work on either side" in answer(*GATE)["warnings"][0]
    open_store().append([days_ago(0.5)])
    assert answer(*GATE, code=1)["failed"]


@pytest.mark.parametrize(("bars", "is_warned"), [({}, False), (NO_BARS, True)])
def test_a_failure_that_rests_on_no_error_bar_says_so(bars, is_warned):
    stored(bars, {"latency_p50_ms": 1.3, **bars})
    assert any("without --quick" in each for each in answer(*GATE, code=1)["warnings"]) == is_warned
