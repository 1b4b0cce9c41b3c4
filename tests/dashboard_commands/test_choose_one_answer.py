import pytest

import trtscope
from tests.in_process import answer as as_json
from tests.in_process import dashboard
from tests.rows import INVALID, days_ago, load_row
from tests.served import search
from trtscope.results import answer, cheapest
from trtscope_results.choice.ties import item_time, leaders
from trtscope_results.store.store import open_store


def best(*rows, **asked):
    if rows:
        open_store().append(rows)
    return answer(trtscope.open_results().choose("resnet50", **asked)[0]).best


def said(*flags):
    return dashboard("choose", "resnet50", *flags).stdout


def test_a_rate_that_held_outranks_a_higher_peak_and_is_the_only_answer():
    loaded = days_ago(1)
    found = best(loaded, *search(loaded, 4, 2500), days_ago(1, batch_size=8, items_per_s=77_777.0), p99_ms=5)
    assert (found.rate_kind, found.per_s, found.row.streams, found.confirmed) == ("held", pytest.approx(1700), 4, True)
    text = said("--p99-ms", 5)
    assert text.count("Best") == 1 and "77,777" not in text
    assert as_json("choose", "resnet50", "--p99-ms", 5)["choices"][0]["answer"]["best"]["id"] == found.row.id


def test_without_a_load_the_rate_is_called_a_peak_and_no_budget_needs_no_p99():
    no_p99 = dict.fromkeys(("latency_p99_ms", "latency_p99_low_ms", "latency_p99_high_ms"))
    found = best(days_ago(1, items_per_s=1234.0, **no_p99))
    assert (found.rate_kind, found.p99_ms, found.confirmed) == ("peak", None, False)
    assert "a peak of 1,234 items/s" in said()
    assert as_json("choose", "resnet50")["p99_ms"] is None


def test_without_a_budget_busy_streams_count_unless_another_setting_is_likely_to_serve_more():
    warm = days_ago(2, items_per_s=1000.0)
    found = best(warm, load_row(warm, 900, 1.0, streams=1), load_row(warm, 2500, 1.0, streams=4))
    assert (found.rate_kind, found.per_s, found.row.streams) == ("busy", 2500, 4)
    assert best(days_ago(2, batch_size=2, items_per_s=2000.0)).rate_kind == "busy"
    assert best(days_ago(2, batch_size=8, items_per_s=9000.0)).row.batch_size == 8


def test_busy_streams_that_went_wrong_are_no_answer():
    warm = days_ago(2, items_per_s=1000.0)
    rows = [load_row(warm, 900, 1.0, streams=1), load_row(warm, 2500, 1.0, streams=4)]
    assert best(warm, *rows, load_row(warm, 2000, 1.0, streams=2, **INVALID)).row.streams == 1


def test_the_gains_are_against_the_same_batch():
    rows = [
        days_ago(1, latency_p50_ms=1.0, items_per_s=9000.0),
        days_ago(1, precision="fp32", latency_p50_ms=3.0, items_per_s=300.0),
        days_ago(1, precision="fp32", batch_size=8, latency_p50_ms=20.0, items_per_s=400.0),
    ]
    assert best(*rows).gain_over_fp32 == 3 and best().gain_over_torch is None
    assert best(days_ago(1, backend="torch", latency_p50_ms=7.0, items_per_s=99_000.0)).gain_over_torch == 7
    text = " ".join(said().split())
    assert text.count("3.0x as fast as TensorRT FP32") == text.count("7.0x as fast as PyTorch") == 1


@pytest.mark.parametrize(("high", "is_undecided"), [(0.9, False), (2.5, True)])
def test_an_interval_across_the_limit_is_too_few_items_to_tell(high, is_undecided):
    loss = {"quality_loss_percent": 0.4, "quality_loss_low_percent": -0.5, "quality_loss_high_percent": high}
    found = best(days_ago(1, checked_on="labels", eval_items=50, quality_metric="top-1", **loss))
    assert (found.quality_loss.too_few_items, found.accuracy_proven) == (is_undecided, True)
    assert ("too few items to tell" in " ".join(said().split())) == is_undecided
    assert not best(max_loss=3).quality_loss.too_few_items


def test_it_leads_with_a_line_for_each_device_and_cuts_long_lists_to_80_columns():
    devices = [f"NVIDIA GPU number {number}" for number in range(5)]
    open_store().append(
        [
            days_ago(1, device=each, batch_size=size, items_per_s=100.0 * size)
            for each in devices
            for size in range(1, 21)
        ]
    )
    lines = said().splitlines()
    assert [line[:19] for line in lines[3:8]] == devices and all("peak" in line for line in lines[3:8])
    assert all(len(line) <= 80 for line in lines if "trt-collect" not in line)
    assert "And 16 more" in said() and "3 more answers" in said()


def test_a_device_s_line_has_its_gains_and_its_loss_and_a_long_setting_does_not_wrap():
    scored = {"checked_on": "labels", "eval_items": 400, "quality_metric": "top-1", "quality_loss_percent": 0.25}
    for device in ("NVIDIA H100 80GB HBM3", "NVIDIA H200"):
        engine = days_ago(1, device=device, keep_fp32="Softmax,LayerNormalization,/encoder/layer.11/*", **scored)
        open_store().append([engine, days_ago(1, device=device, backend="torch", latency_p50_ms=4.0)])
    first, second = (" ".join(line.split()) for line in said().splitlines()[3:5])
    assert first.startswith("NVIDIA H100 80GB HBM3 FP16, batch 1 [1] ") and first.endswith(" 4.0x 0.25%")
    assert second.startswith("NVIDIA H200 ")


def test_a_tie_never_goes_to_a_row_that_is_slower_and_less_accurate():
    no_bars = {f"{name}_p50_{end}_ms": None for name in ("latency", "compute") for end in ("low", "high")}
    large = days_ago(1, batch_size=32, items_per_s=1000.0, latency_p50_ms=32.0, output_error=0.00100, **no_bars)
    small = days_ago(1, batch_size=16, items_per_s=900.0, latency_p50_ms=18.0, output_error=0.00105, **no_bars)
    assert leaders([small, large], item_time) == [large, small]


def test_equal_costs_name_every_cheapest():
    for device in "ABC":
        warm = days_ago(1, device=device)
        open_store().append([warm, *search(warm, 1, 2500)])
    choices = trtscope.open_results().choose("resnet50", 5, price={"A": 3, "B": 4, "C": 3})
    assert [each.device for each in cheapest(choices)] == ["A", "C"]
    assert "The cheapest: A and C, at" in said("--p99-ms", 5, "--price", "A=3", "--price", "B=4", "--price", "C=3")


SCORED = {"checked_on": "labels", "eval_items": 12, "eval_hash": "data", "quality_metric": "mAP", "task": "detect"}


@pytest.mark.parametrize(
    ("precision", "error", "in_doubt"), [("fp32", 1e-6, False), ("fp32", 2e-3, True), ("fp16", 1e-6, True)]
)
def test_fp32_is_not_doubted_against_itself(precision, error, in_doubt):
    loss = {"quality_loss_percent": 0.0, "quality_loss_low_percent": -3.4, "quality_loss_high_percent": 3.4}
    found = best(days_ago(1, precision=precision, output_error=error, **SCORED, **loss))
    assert found.quality_loss.too_few_items == in_doubt


def test_a_score_that_gives_no_loss_is_explained():
    found = best(days_ago(1, quality=0.0, reference_quality=0.0, quality_note="FP32 scores 0.", **SCORED))
    assert found.merits == ("Its loss of quality is not known. FP32 scores 0.",)


def test_a_size_that_only_another_track_has_comes_last():
    found = best(days_ago(1, item_shapes="x:16", track="try"), days_ago(1, item_shapes="x:32"))
    assert found.row.item_shapes == "x:32"


def test_a_peak_rate_that_was_disturbed_decides_nothing():
    def timed(p50_ms, low_ms, high_ms, **columns):
        times = {"p50_ms": p50_ms, "p50_low_ms": low_ms, "p50_high_ms": high_ms}
        return days_ago(
            1, **{f"{of}_{name}": ms for of in ("latency", "compute") for name, ms in times.items()}, **columns
        )

    half = timed(31.2, 16.1, 49.1, items_per_s=32.6, output_error=0.0013)
    disturbed = timed(37.3, 32.2, 43.2, items_per_s=21.4, precision="fp32", output_error=0.0)
    slower = timed(46.7, 40.3, 54.1, items_per_s=21.4, precision="fp32", output_error=0.0)
    assert leaders([half, disturbed], item_time) == [disturbed, half]
    assert leaders([half, slower], item_time) == [half]


def test_the_nearest_rival_is_named_first():
    no_bars = {f"{name}_p50_{end}_ms": None for name in ("latency", "compute") for end in ("low", "high")}
    rows = [
        days_ago(1, items_per_s=per_s, output_error=error, **no_bars)
        for per_s, error in ((900.0, 0.001), (890.0, 0.02), (800.0, 0.002))
    ]
    assert leaders(rows[::-1], item_time) == rows
