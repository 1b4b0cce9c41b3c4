"""Charts whose points were right, and whose picture was not."""

import html
import json
import re

import pytest

from tests.in_process import dashboard
from tests.pages.drawing import page, words
from tests.rows import days_ago, load_row, make_row
from trtscope_dashboard.charts.choice import ACCURACY_FIGURES, accuracy_chart
from trtscope_dashboard.charts.glance import devices_chart
from trtscope_dashboard.charts.latency import latency_chart
from trtscope_dashboard.charts.metrics import METRICS
from trtscope_dashboard.charts.panels import make_panels
from trtscope_dashboard.charts.startup import make_setups, stages_chart
from trtscope_results.choice.choose import choose
from trtscope_results.store.store import open_store

LATENCY = METRICS["latency"]


def charts(rows, axis="batch_size"):
    return [latency_chart(panel, LATENCY) for panel in make_panels(rows, axis, "precision", "device")]


def figures(markup):
    return [json.loads(html.unescape(each)) for each in re.findall(r'data-figure="([^"]*)"', markup)]


def test_a_line_breaks_at_the_sizes_that_its_series_lacks():
    sizes = {"fp32": (1, 2, 32), "fp16": (1, 2, 8, 32)}
    (chart,) = charts([make_row(precision=name, batch_size=size) for name in sizes for size in sizes[name]])
    assert [trace.x for trace in chart.data if trace.customdata] == [(1, 2), (32,), (1, 2, 8, 32)]


def test_a_models_devices_share_a_scale_unless_that_flattens_one_which_then_says_so():
    times_ms = {"A": 1.0, "B": 3.0, "CPU": 200.0}
    rows = [make_row(device=device, latency_p50_ms=time_ms) for device, time_ms in times_ms.items()]
    fast, slow = (chart.layout.xaxis for chart in charts(rows[:2]))
    assert fast.range == slow.range and fast.title.text == "Latency p50 (ms)"
    fast, slow, cpu = (chart.layout.xaxis for chart in charts(rows))
    assert fast.range == slow.range != cpu.range
    assert ["finer scale" in axis.title.text for axis in (fast, slow, cpu)] == [True, True, False]


@pytest.mark.parametrize("newer", ["10.16.0", "11.0"])
def test_devices_that_ran_different_versions_say_so(newer):
    rows = [make_row(device="A", host="a"), make_row(device="B", host="b", backend_version=newer)]
    names = (
        charts(rows, "device")[0].layout.yaxis.ticktext[1],
        devices_chart(rows, LATENCY).layout.xaxis.ticktext[1],
        make_panels(rows, "batch_size", "precision")[1].subtitle,
    )
    assert [newer in name for name in names] == [newer == "11.0"] * 3


def test_device_bars_name_shapes_and_settings_that_differ():
    rows = [make_row(device="A"), make_row(device="B", io_precision="native"), make_row(device="C", item_shapes="x:8")]
    alike, other = make_panels(rows, "device", "precision")
    assert latency_chart(alike, LATENCY).layout.yaxis.ticktext == ("A · FP16", "B · FP16 · native I/O")
    assert (alike.subtitle, other.subtitle) == ("input:3x224x224", "x:8")


def test_the_overview_sets_no_dynamic_engine_beside_fixed_ones():
    fixed = [days_ago(1, device="A", precision=name) for name in ("fp32", "fp16", "bf16")] + [days_ago(1, device="B")]
    open_store().append([*fixed, days_ago(1, device="B", precision="fp8", shape_profile="input:1x3,8x3,8x3")])
    by_device = figures(page("overview"))[1]
    assert {row_id for trace in by_device["data"] for (row_id,) in trace.get("customdata", ())} == {
        row.id for row in fixed
    }


def test_a_note_that_is_written_later_does_not_squeeze_a_series():
    rows = [days_ago(days) for days in range(100, 108)]
    open_store().append(rows)
    dashboard("retract", rows[3].id, "--why", "It was disturbed.")
    (chart,) = figures(page("history"))
    (marks,) = (trace for trace in chart["data"] if trace.get("name") == "Note")
    assert marks["x"][0].startswith(f"{rows[0].measured_at:%F}")


def test_a_row_without_a_p99_is_on_the_accuracy_chart_at_its_median():
    no_p99 = dict.fromkeys(("latency_p99_ms", "latency_p99_low_ms", "latency_p99_high_ms"))
    lossy = make_row(precision="int8", latency_p50_ms=0.5, quality_loss_percent=7.0, **no_p99)
    (choice,) = choose([make_row(quality_loss_percent=0.0), lossy], 5)
    points, *keys = accuracy_chart(choice, 5, ACCURACY_FIGURES["loss"]).data
    assert (points.x, points.y) == ((1.04, 0.5), (0, 7)) and "no p99: at its median" in [key.name for key in keys]


def test_the_sequence_axis_has_the_rows_that_other_pages_call_by_their_sequence():
    rows = [days_ago(1, item_shapes=f"ids:{size}", dims={"batch": 1, "sequence": size}) for size in (16, 128)]
    old = days_ago(1, item_shapes="ids:128", precision="bf16")
    open_store().append([*rows, old])
    (chart,) = figures(markup := page("latency", axis="dim.sequence"))
    assert [trace["x"] for trace in chart["data"] if [old.id] in trace.get("customdata", ())] == [[128]]
    assert "Not shown" not in markup


def test_a_start_prints_its_stages_times_and_names_no_default():
    cold = {"phase": "cold", "time_to_first_result_ms": 1900.0, "import_ms": 1500.0, "deserialize_ms": 400.0}
    setups = make_setups([make_row(**cold), make_row(**cold, cuda_graph=False)])
    assert [setup.name for setup in setups] == ["FP16 · batch 1", "FP16 · batch 1 · no CUDA graph"]
    bars = stages_chart([setups[0].cold], ["one"]).data[:2]
    assert [bar.text for bar in bars] == [("1.50 s",), ("400 ms",)]


def test_compare_opens_on_all_its_cases_and_lists_those_of_one_side():
    rows = [days_ago(1, device="A", batch_size=size) for size in range(1, 32)]
    rows += [days_ago(1, device="B", batch_size=size, latency_p50_ms=2 if size < 13 else 0.5) for size in range(1, 31)]
    open_store().append(rows)
    markup = page("compare", a="device=A", b="device=B")
    assert figures(markup)[0]["layout"]["yaxis"]["ticktext"] == ["18 faster", "12 slower"]
    assert "1 case only in A resnet50 (FP16, batch 31) on A" in words(markup)


def test_a_rate_that_fell_has_no_minus_sign_beside_slower():
    for device, time_ms, rate in (("A", 1.0, 1000), ("B", 1.1, 800)):
        warm = days_ago(1, device=device, latency_p50_ms=time_ms)
        open_store().append([warm, load_row(warm, rate, 2.0)])
    said = words(page("compare", a="device=A", b="device=B"))
    assert re.search(r"20\.0% less \(19\.\d to 20\.\d\) slower", said) and "+10.0%" in said
