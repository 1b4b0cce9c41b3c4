"""Shapes and dimensions in labels, filters and charts, for rows with `dims` and without."""

import msgspec
import pytest

from tests.rows import decoder_step, make_row
from trtscope_dashboard.charts.panels import make_panels
from trtscope_dashboard.queries import answers
from trtscope_dashboard.queries.reader import Reader
from trtscope_results.errors import UsageError
from trtscope_results.store.series import series_id
from trtscope_results.store.store import open_store
from trtscope_results.text.labels import Labels, differing, in_order, series_label, setting_label
from trtscope_results.text.shape_labels import ShapeLabels, short_shapes

SIZES = (128, 16, 256, 0, 32)


def test_dims_split_no_series():
    row = decoder_step(16)
    assert series_id(row) == series_id(msgspec.structs.replace(row, dims=None))


def test_a_label_is_short_with_dims_and_without():
    assert series_label(decoder_step(16)) == "decoder (FP16, batch 1, past 16, host test-host) on Test GPU"
    assert "attention_mask:17,input_ids:1,past_key_values.*:3x16x64," in series_label(decoder_step(16, dims=None))


def test_shapes_that_no_glob_shortens_are_cut_and_stay_apart():
    texts = [",".join(f"{name * 9}:{size if name == 'z' else 1}" for name in "abcdefghijz") for size in (1, 2)]
    assert len({short_shapes(text) for text in texts}) == 2 and max(len(short_shapes(text)) for text in texts) < 80


def test_a_row_without_dims_takes_a_twins_and_names_that_do_not_tell_give_way_to_shapes():
    old = decoder_step(16, dims=None)
    assert ShapeLabels([old, decoder_step(16)])(old) == "past 16"
    rows = [make_row(item_shapes=f"x:8x{width}", dims={"height": 8}) for width in (4, 5)]
    assert [Labels(rows)(row) for row in rows] == [f"resnet50 (FP16, batch 1, x:8x{n}) on Test GPU" for n in (4, 5)]


def test_rows_without_dims_sort_by_their_sizes():
    rows = [make_row(item_shapes=f"ids:{size}") for size in SIZES]
    expected = [f"ids:{size}" for size in sorted(SIZES)]
    assert [row.item_shapes for row in in_order(rows, ["item_shapes"])] == expected
    assert [panel.subtitle.split(" · ")[0] for panel in make_panels(rows, "batch_size", "precision")] == expected


def test_a_curve_along_a_dimension_joins_no_unlike_rows():
    def step(past, sequence, **more):
        return make_row(item_shapes=f"p:{past},s:{sequence}", dims={"past": past, "sequence": sequence}, **more)

    rows = [step(0, 1), step(8, 1), step(16, 1, backend_version="11"), step(0, 4), step(8, 4)]
    one, four = make_panels(rows, "dim.past", "precision")
    assert (one.subtitle, one.variants, four.subtitle, four.variants) == (
        "sequence 1",
        ("backend_version",),
        "sequence 4 · version 10.16.0",
        (),
    )


@pytest.mark.parametrize("padding", [0, 150])
def test_a_dimension_picks_whole_series(padding):
    """A small file and a large one are indexed in two ways."""
    newest = decoder_step(16, dims=None, days=0)
    open_store().append([*map(decoder_step, SIZES), *(make_row() for _ in range(padding))])
    open_store().append([newest])
    reader = Reader(open_store())
    assert [size for name, size in reader.values("dims") if name == "past"] == sorted(SIZES)
    listed = [row.item_shapes for row in reader.latest_rows(reader.select("model=decoder"))]
    assert listed == [decoder_step(size).item_shapes for size in sorted(SIZES)]
    filters = reader.select("dim.past=16")
    assert ([row.id for row in reader.latest_rows(filters)], len(reader.history(filters))) == ([newest.id], 2)
    assert len(reader.latest_rows(reader.select("dim.past=0 dim.past=32"))) == 2 and str(filters) == "dim.past=16"
    (pair,) = answers.compare(reader, "dim.past=0", "dim.past=128").pairs
    assert pair.difference.verdict == "slower"
    assert answers.query(reader, "SELECT max(dims['past']) AS most FROM latest").to_pylist() == [{"most": 256}]
    with pytest.raises(UsageError, match=r"No row has dim\.past=17"):
        reader.select("dim.past=17")


def test_a_data_file_is_named_only_where_it_tells_rows_apart():
    half = make_row(inputs_file="in.npz")
    day, night = (make_row(precision="int8", inputs_file="in.npz", calibration_file=name) for name in ("day", "night"))
    assert [Labels([half, day]).setting(row) for row in (half, day)] == ["FP16, batch 1", "INT8, batch 1"]
    assert make_panels([half, day], "batch_size", "precision")[0].variants == ()
    assert Labels([half, day, night]).setting(night) == "INT8, batch 1, calibrated on night"
    assert make_panels([half, day, night], "batch_size", "precision")[0].variant_names == ("calibration_file",)
    assert Labels([half, make_row()]).setting(half) == "FP16, batch 1, inputs in.npz"
    assert "inputs in.npz, calibrated on day" in series_label(day)


def test_ranges_of_shapes_are_told_apart_without_their_shapes():
    rows = [make_row(shape_profile=f"min=x:1x16 opt=x:1x{opt} max=x:1x256") for opt in (64, 128)]
    names = {Labels(rows).setting(row) for row in rows}
    assert len(names) == 2 and all(name.startswith("FP16, batch 1, shape range #") for name in names)


def test_the_ranges_that_gathering_builds_are_one_setting_at_every_batch_size():
    def ranged(batch, least="1x3x224x224", **more):
        own = f"input:{batch}x3x224x224"
        return make_row(batch_size=batch, shape_profile=f"min=input:{least} opt={own} max={own}", **more)

    assert not differing([ranged(4), ranged(16)], ["shape_profile"])
    assert setting_label(ranged(4)) == "FP16, batch 4, dynamic batch"
    assert setting_label(ranged(4, gather=True)) == "FP16, batch 4, gathered"
    assert all("shape range #" in setting_label(ranged(4, least)) for least in ("2x3x224x224", "1x3x32x224"))
