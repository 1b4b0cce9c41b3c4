"""`choose`, `compare` and `check` on stores as teams really have them."""

import shlex

import pytest

from tests.cli import MEASURED
from tests.in_process import answer, dashboard, sql
from tests.rows import IMPORTED, INVALID, days_ago, failure, nightly, unopened
from trtscope_results.store.store import open_store

FAST = {"latency_p50_ms": 0.1}
NO_P99 = dict.fromkeys(("latency_p99_ms", "latency_p99_low_ms", "latency_p99_high_ms"))


def stored(*rows):
    open_store().append(rows)
    return rows


def choose(*flags, code=0):
    return answer("choose", "resnet50", "--p99-ms", 1000, *flags, code=code)["choices"]


def said(*flags, code=1):
    return " ".join(dashboard("choose", "resnet50", *flags, code=code).stdout.split())


def verdicts(a, b, *flags, code=0):
    return [case["verdict"] for case in answer("compare", a, b, *flags, code=code)["cases"]]


@pytest.mark.parametrize(
    ("rows", "reason"),
    [
        (lambda: [days_ago(0, track="pr-7", **FAST)], "on the track pr-7"),
        (lambda: [days_ago(5, model_hash="0" * 64, item_shapes="x:9", **FAST)], "another model file"),
        (lambda: [days_ago(5, model_hash="0" * 64, device="Other", **FAST)], "another model file"),
        (lambda: [days_ago(196.5, host="gone", precision="int8", **FAST)], "on gone 195 days before"),
        (
            lambda: [days_ago(9, host="gone", precision="int8", **FAST), days_ago(1, precision="int8", **INVALID)],
            "measured again on test-host, where it is invalid",
        ),
    ],
)
def test_what_is_not_current_is_left_out_with_its_reason(rows, reason):
    current, stale, *_ = stored(days_ago(1), *rows())
    choices = choose()
    assert [choice["best"]["id"] for choice in choices if choice["best"]] == [current.id]
    assert reason in {each["id"]: each["reason"] for choice in choices for each in choice["apart"]}[stale.id]


def test_a_filter_gets_its_track_host_or_run_but_no_replaced_file():
    _, pull_request, gone, replaced = stored(
        days_ago(1),
        days_ago(0, track="pr-7"),
        days_ago(196, host="gone"),
        days_ago(5, model_hash="0" * 64, precision="int8"),
    )
    for where, row in (("track=pr-7", pull_request), ("host=gone", gone), (replaced.run_id[:10], replaced)):
        assert choose("--where", where)[0]["best"]["id"] == row.id
    assert choose("--where", "precision=int8", code=1)[0]["best"] is None


def test_another_track_serves_a_model_that_has_no_main():
    (row,) = stored(days_ago(1, track="nightly"))
    assert choose()[0]["best"]["id"] == row.id


def test_nothing_is_recommended_from_real_experiments():
    choices = answer("choose", "builtin:resnet50", "--p99-ms", 5, "--results", MEASURED)["choices"]
    assert [choice["best"]["track"] for choice in choices] == ["main"] * 4


def test_the_engine_that_was_built_from_a_model_does_not_replace_it():
    row, *_ = stored(
        days_ago(2),
        days_ago(1, model_path="resnet50.engine", model_hash="e" * 64, output_check="unchecked", io_precision=None),
        unopened(0, model_path="resnet50.engine", precision="unknown", io_precision=None),
    )
    assert choose()[0]["best"]["id"] == row.id


def test_a_model_that_now_fails_is_not_recommended():
    stored(days_ago(2), days_ago(2, precision="int8"), unopened(1))
    assert "The file is truncated" in said("--p99-ms", 1000)


def test_a_small_lead_is_a_tie_that_the_more_accurate_wins():
    _, accurate, _ = stored(
        days_ago(1, latency_p50_ms=1.0, precision="bf16", output_error=0.02),
        days_ago(1, latency_p50_ms=1.002),
        days_ago(1, latency_p50_ms=1.04, precision="fp32", output_error=0.0001),
    )
    assert choose()[0]["best"]["id"] == accurate.id
    assert "It is a tie with BF16, batch 1 (1,111 items/s):" in said("--p99-ms", 9, code=0)


def test_a_device_on_which_everything_fails_is_shown():
    stored(days_ago(1), failure(1, device="Small GPU", error="The build ran out of memory."))
    assert [choice["device"] for choice in choose()] == ["Small GPU", "Test GPU"]
    assert "ran out of memory" in said("--p99-ms", 9, code=0)


def test_a_case_that_only_lacks_a_p99_gets_the_command_that_measures_one():
    stored(days_ago(1, latency_p50_ms=13.0, command="trt-collect run resnet50.onnx --quick", **NO_P99))
    text = said("--p99-ms", 1000)
    assert "Nothing meets" not in text and "trt-collect run resnet50.onnx --processes 3 --duration 4" in text
    assert "Nothing meets 5 ms" in said("--p99-ms", 5)


@pytest.mark.parametrize(
    ("row", "flags", "advice"),
    [
        ({}, ["--max-error", 0.001], "The least error is 0.002"),
        (IMPORTED, [], "Measure the ONNX file"),
        ({"timing_only": True}, [], "--calibration"),
    ],
)
def test_advice_names_the_real_obstacle(row, flags, advice):
    stored(days_ago(1, **row))
    text = said("--p99-ms", 1000, *flags)
    assert advice in text and "Nothing meets" not in text


@pytest.mark.parametrize("precision", ["fp16", "int8"], ids=["converted", "quantized already"])
def test_a_night_with_a_truncated_file_is_over_when_the_file_opens_again(precision):
    ok = {"precision": precision, "io_precision": "fp32" if precision == "fp16" else None}
    stored(days_ago(9, **ok), days_ago(3, track="pr", **ok))
    stored(*(unopened(2, track="pr", precision=each) for each in ("fp32", "fp16")))
    assert verdicts("track=main", "track=pr", "--fail-if-slower", 5, code=1) == ["broken"]
    assert len(answer("check", "--where", "track=pr", code=1)["broken"]) == 1
    stored(days_ago(1, track="pr", **ok))
    assert verdicts("track=main", "track=pr", "--fail-if-slower", 5) == ["same"]
    assert answer("report")["not_timed"] == answer("report", "--where", "precision=fp32")["not_timed"] == []
    assert sql("SELECT DISTINCT status FROM latest") == [{"status": "ok"}]


@pytest.mark.parametrize("flags", [(), ("--markdown",)])
@pytest.mark.parametrize("precision", ["fp16", "int8"])  # A file that is quantized already does not show it.
def test_each_case_that_a_truncated_file_broke_is_named_and_counted(precision, flags):
    stored(*(days_ago(2, precision=precision, batch_size=batch) for batch in (1, 8)), unopened(1, track="pr"))
    result = dashboard("compare", "track=main", "track=pr", "--fail-if-slower", 5, *flags, code=1)
    assert "failed by 2 cases" in result.stderr
    for batch in (1, 8):
        assert result.stdout.count(f"{precision.upper()}, batch {batch}") == 2  # among the pairs and the failures


def test_the_json_names_what_a_truncated_file_broke_and_no_new_case():
    stored(*(days_ago(2, precision="int8", batch_size=batch) for batch in (1, 8)))
    stored(*(unopened(1, track="pr", precision=each) for each in ("fp32", "fp16")))
    found = answer("compare", "track=main", "track=pr", "--fail-if-slower", 5, code=1)
    for listed in (found["cases"], found["failures"]):
        assert sorted((each["precision"], each["batch_size"]) for each in listed) == [("int8", 1), ("int8", 8)]
    assert found["only_b"] == found["warnings"] == []
    assert found["failures"][0]["reason"].endswith("The file is truncated.")


def test_a_gate_fails_when_b_has_lost_its_reference():
    stored(days_ago(2, reference_file="fp32.onnx"), days_ago(1, track="pr", output_check="unchecked"))
    found = answer("compare", "track=main", "track=pr", "--fail-if-slower", 5, code=1)
    assert {"column": "reference_file", "before": "fp32.onnx", "after": "none"} in found["changes"]
    assert found["failures"][0]["reason"].startswith("its outputs are unchecked, and A's passed.")


@pytest.mark.parametrize(("second_file", "is_one_case"), [("a/items.npz", True), ("b/items.npz", False)])
def test_new_calibration_data_in_a_resumed_run_goes_on_with_its_case(second_file, is_one_case):
    def calibrated(file, digit):
        command = f"trt-collect run resnet50.onnx --calibration {file}"
        return {"calibration_file": "items.npz", "calibration_hash": digit * 64, "command": command, "run_id": "tue"}

    stored(days_ago(1, **calibrated("a/items.npz", "0")), days_ago(0.9, **calibrated(second_file, "1"), **INVALID))
    assert len(answer("check", code=int(is_one_case))["broken"]) == is_one_case
    assert bool(choose(code=int(is_one_case))[0]["best"]) != is_one_case
    assert bool(sql("SELECT id FROM candidates WHERE excluded = 'measured_again'")) == is_one_case


def test_a_misfit_that_a_resumed_run_got_past_is_over():
    stored(failure(1, item_shapes=None, run_id="tue"), days_ago(0.9, run_id="tue"))
    assert sql("SELECT status FROM latest") == [{"status": "ok"}] and answer("report")["not_timed"] == []


def test_an_incident_gives_a_cause_for_each_way_that_its_cases_broke():
    stored(days_ago(2), days_ago(2, batch_size=8))
    stored(days_ago(1, run_id="tue", **INVALID), failure(1, batch_size=8, run_id="tue"))
    told = " ".join(dashboard("check", code=1).stdout.split())
    assert "1 incident" in told and "It crashed." in told and INVALID["error"] in told


def test_a_truncated_file_keeps_the_precision_that_its_side_was_chosen_by():
    stored(days_ago(2, precision="fp32"), days_ago(2, precision="fp32", batch_size=8), unopened(1))
    said = dashboard("compare", "precision=fp32", "precision=fp16", "--markdown").stdout
    assert "resnet50 (FP16, batch 1" in said and "resnet50 (FP16, batch 8" in said


@pytest.mark.parametrize("column", ["inputs_hash", "reference_hash", "plugins_hash"])
def test_new_contents_of_a_file_are_a_change_but_a_first_record_of_them_is_not(column):
    stored(days_ago(3), *(days_ago(1, track=track, **{column: track * 64}) for track in "ab"))

    def changed(a, b):
        return {each["column"] for each in answer("compare", f"track={a}", f"track={b}")["changes"]}

    assert (changed("main", "a"), changed("a", "b")) == ({"track"}, {"track", column})


def test_a_truncated_baseline_does_not_open_the_gate():
    stored(days_ago(3), unopened(2), days_ago(1, track="pr", latency_p50_ms=2.0))
    assert verdicts("track=main", "track=pr", "--fail-if-slower", 5, code=1) == ["slower"]


def test_wrong_or_unchecked_outputs_earn_no_good_verdict():
    stored(days_ago(2, **INVALID), days_ago(1, track="pr", **INVALID, **FAST), days_ago(1, track="logs", **IMPORTED))
    assert verdicts("track=main", "track=pr") == ["invalid"]
    assert verdicts("track=main", "track=logs") == ["unchecked"]


def test_row_ids_are_compared_whatever_the_rows_differ_in():
    old, _, new = stored(days_ago(3, precision="fp32", latency_p50_ms=2.0), days_ago(2, precision="fp32"), days_ago(1))
    (case,) = answer("compare", old.id[:12], new.id)["cases"]
    assert (case["baseline"]["id"], case["id"], case["verdict"]) == (old.id, new.id, "faster")


def test_a_side_with_several_tracks_is_represented_by_main():
    main, *_ = stored(days_ago(3), days_ago(2, track="pr-1", **FAST), days_ago(1, track="pr-2", tags={"pr": "2"}))
    (case,) = answer("compare", "track=main track=pr-1", "tag.pr=2")["cases"]
    assert case["baseline"]["id"] == main.id


@pytest.mark.parametrize(
    ("a", "b", "setting"),
    [
        ("optimization_level=default", "optimization-level=5", {"optimization_level": 5}),
        ("workspace=none", "workspace=64", {"workspace_mib": 64}),
        ("runtime_cache=off", "runtime_cache=on", {"runtime_cache": True}),
        ("keep_fp32=none", "keep_fp32=Softmax,Exp", {"keep_fp32": "Exp,Softmax"}),
        ("calibration=none", f"calibration={shlex.quote('sets/my data.npz')}", {"calibration": "my data.npz"}),
    ],
)
def test_any_setting_can_set_two_sides_apart(a, b, setting):
    stored(days_ago(1), days_ago(1, **setting, **FAST))
    assert verdicts(a, b) == ["faster"]


def test_new_calibration_data_goes_on_with_its_case():
    def calibrated(data):
        return {"precision": "int8", "calibration": "data.npz", "calibration_hash": data}

    stored(*nightly([1] * 8, ago=9, **calibrated(None)), days_ago(2, **calibrated("b" * 64)))
    assert answer("check")["stale"] == []
    stored(*(days_ago(1.9 - night / 10, **calibrated(str(night)), latency_p50_ms=3.0) for night in range(4)))
    assert [round(each["change_percent"]) for each in answer("check", code=1)["regressions"]] == [200]
    stored(days_ago(1, **calibrated("c" * 64), **INVALID))
    assert [each["status"] for each in answer("check", code=1)["broken"]] == ["invalid"]
    assert choose(code=1)[0]["best"] is None


def test_a_filter_on_the_precision_keeps_that_precisions_findings():
    stored(days_ago(1), days_ago(1, precision="fp32"))
    assert "no-precision-gain" in [each["code"] for each in answer("report", "--where", "precision=fp16")["findings"]]


def test_a_host_that_refreshed_its_calibration_every_night_is_missed():
    stored(
        *(
            days_ago(11 + night, precision="int8", calibration="a.npz", calibration_hash=str(night))
            for night in range(9)
        )
    )
    assert len(answer("check", code=1)["stale"]) == 1


def test_switching_the_calibration_file_does_not_slip_past_the_gate():
    int8 = {"precision": "int8", "calibration": "day.npz"}
    stored(days_ago(2, **int8), days_ago(1, track="pr", **int8 | {"calibration": "night.npz"}, **INVALID))
    assert verdicts("track=main", "track=pr", "--fail-if-slower", 5, code=1) == ["broken"]


def test_two_values_of_a_setting_are_not_compared_across_two_model_files():
    stored(days_ago(2, model_hash="0" * 64, **FAST), days_ago(1, precision="fp32"))
    assert "share a model file" in dashboard("compare", "precision=fp32", "precision=half", code=2).stderr


def test_a_budget_that_no_load_held_is_said_before_the_peak():
    (choice,) = answer("choose", "resnet-50", "--p99-ms", 2, "--results", MEASURED)["choices"]
    assert choice["answer"]["best"]["rate_kind"] == "peak"
    assert choice["answer"]["advice"]["headline"].startswith("No rate that was measured holds 2 ms. For one request")


def test_busy_streams_are_given_no_p99():
    (choice,) = answer("choose", "resnet-50", "--results", MEASURED)["choices"]
    assert (choice["answer"]["best"]["rate_kind"], choice["answer"]["best"]["p99_ms"]) == ("busy", None)


def test_an_engine_that_triton_cannot_load_gets_the_command_that_builds_it():
    said = dashboard("choose", "resnet-50", "--p99-ms", 3, "--results", MEASURED).stdout
    assert "--output model.engine" in said and "--triton" not in said
    (choice,) = answer("choose", "resnet-50", "--p99-ms", 3, "--results", MEASURED)["choices"]
    advice = choice["serving"]["advice"]
    assert advice["triton_command"] is None and advice["triton_note"].startswith("Triton cannot load")


@pytest.mark.parametrize("words", ["report", "choose resnet-50", "check", "notes", "sql FROM/**/notes"])
def test_the_example_may_be_named_after_the_command(words):
    before = dashboard("--example", *words.split(), code=None)
    assert dashboard(*words.split(), "--example", code=before.exit_code).stdout == before.stdout != ""
