import shlex

import numpy as np
import pytest

from tests.cli import collect
from tests.models.test_shapes import bind, specs
from trtscope_collector.measure.dry_run import dry_run
from trtscope_collector.measure.run import Work
from trtscope_collector.models.data.inputs import check_data, make_inputs
from trtscope_collector.models.model import InputSpec
from trtscope_collector.models.shapes import bind_shapes, full_profile
from trtscope_collector.suite.command import case_command
from trtscope_collector.suite.load import load_cases
from trtscope_results.errors import UsageError
from trtscope_results.settings.case import Case, ShapeProfile
from trtscope_results.settings.table import SETTINGS

pytestmark = pytest.mark.usefixtures("forked_workers")

CACHE = {f"past_key_values.{n}.{kind}": ("batch", 3, "past", 64) for n in range(30) for kind in ("key", "value")}
DECODER = specs(input_ids=("batch", "sequence"), attention_mask=("batch", "past + sequence"), **CACHE)


def swept(raw):
    return [tuple(each.items()) for each in SETTINGS["dim"].parse(raw)]


@pytest.mark.parametrize(
    "raw",
    [
        ["a=1,2", "b=0"],
        "a=1,2,b=0",
        " b = 0 , a = 1, 2,",
        "a=1,b=0;a=2,b=0",
        {"a": [1, 2], "b": 0},
        {"a": "1,2", "b": [0]},
        [{"a": 1, "b": 0}, {"a": 2, "b": 0}],
    ],
)
def test_each_way_to_write_a_sweep(raw):
    assert swept(raw) == [(("a", 1), ("b", 0)), (("a", 2), ("b", 0))]


@pytest.mark.parametrize(
    ("raw", "message"),
    [
        ("16,64", "does not name its dimension"),
        ("a=", "has no size"),
        ("a=-1", "not a whole number"),
        ("a=1x2", "not a whole number"),
        (["a=1", "a=2"], "twice"),
        (16, "is not text"),
        ({name: list(range(100)) for name in "abcdef"}, "combinations"),
    ],
)
def test_a_bad_sweep_is_refused(raw, message):
    with pytest.raises(UsageError, match=message):
        swept(raw)


def test_a_suite_sweeps_dimensions_and_each_command_gives_its_case(tmp_path):
    (tmp_path / "s.toml").write_text('[[models]]\npath = "builtin:encoder"\ndims = { sequence = [16, 64] }\n')
    cases = load_cases([str(tmp_path / "s.toml")], {"precision": "fp32"})
    assert [case.dims for case in cases] == [{"sequence": 16}, {"sequence": 64}]
    assert shlex.split(case_command(cases[0]))[-2:] == ["--dim", "sequence=16"]


def test_a_name_binds_every_input_that_has_it_and_sums_follow():
    binding = bind(DECODER, dims={"past": 0, "sequence": 5, "batch": 2})
    assert (binding.shapes["attention_mask"], binding.shapes["past_key_values.7.key"]) == ((2, 5), (2, 3, 0, 64))
    assert binding.dims == {"batch": 2, "sequence": 5, "past + sequence": 5, "past": 0}


def test_a_dimension_overrides_the_shapes_and_batch_overrides_it():
    shapes = {"input_ids": (1, 4), "attention_mask": (1, 12), "past_key_values.*": (1, 3, 8, 64)}
    assert bind(DECODER, shapes=shapes).dims == {"batch": 1, "sequence": 4, "past + sequence": 12, "past": 8}
    swept = bind(DECODER, shapes=shapes, dims={"past": 16, "batch": 2}, batch=3)
    assert swept.dims == {"batch": 3, "sequence": 4, "past + sequence": 20, "past": 16}


def test_an_inputs_own_name_goes_before_a_glob_and_globs_may_not_disagree():
    inputs = specs(**{"a[0]": ("N", "?"), "a1": ("N", "?"), "a2": ("N", "?")})
    assert bind(inputs, shapes={"a*": (1, 2), "a[0]": (1, 5)}).shapes == {"a[0]": (1, 5), "a1": (1, 2), "a2": (1, 2)}
    with pytest.raises(UsageError, match="give 'a1' two shapes"):
        bind(inputs, shapes={"a*": (1, 2), "*1": (1, 5)})


@pytest.mark.parametrize("settings", [{"shapes": {"x": (0, 4)}}, {"dims": {"batch": 0}}])
def test_the_batch_may_not_be_empty(settings):
    with pytest.raises(UsageError, match="batch size would be 0"):
        bind(specs(x=("batch", 4)), **settings)


def test_a_range_may_start_at_zero_and_takes_globs_and_dimensions():
    ends = ({"past_key_values.*": (1, 3, past, 64)} for past in (0, 8, 32))
    case = Case(model="m.onnx", name="m", profile=ShapeProfile(*ends), dims={"sequence": 1, "past": 0})
    profile = full_profile(DECODER, case)
    assert [end["attention_mask"] for end in (profile.min, profile.opt, profile.max)] == [(1, 1), (1, 9), (1, 33)]
    assert bind_shapes(DECODER, case).shapes["past_key_values.0.key"] == (1, 3, 0, 64)


@pytest.mark.parametrize(
    ("inputs", "settings", "ending"),
    [
        (DECODER, {}, "--dim sequence=SIZE --dim past=SIZE"),
        (DECODER, {"shapes": {"pest*": (1,)}}, "'input_ids', 'attention_mask', 'past_key_values.*'."),
        (specs(**dict.fromkeys(CACHE, ("batch", 3, "?", 64))), {}, "--shapes 'past_key_values.*:1x3xSIZEx64'"),
    ],
)
def test_a_decoders_errors_are_short(inputs, settings, ending):
    with pytest.raises(UsageError) as raised:
        bind(inputs, **settings)
    assert str(raised.value).endswith(ending) and len(str(raised.value)) < 300


@pytest.mark.parametrize("batch_axis", [0, 1])
def test_a_file_may_have_empty_items_but_must_have_some(tmp_path, batch_axis):
    def shape(batch, past):
        return (batch, 2, past) if batch_axis == 0 else (2, batch, past)

    inputs, file = [InputSpec(name="x", dtype="fp32", dims=shape("batch", "past"))], str(tmp_path / "x.npz")
    np.savez(file, x=np.zeros(shape(3, 0), np.float32))
    binding = bind(inputs, inputs=file, batch=4)
    check_data(inputs, binding, file)
    assert make_inputs(inputs, binding, file)["x"].shape == shape(4, 0)
    np.savez(file, x=np.zeros(shape(0, 5), np.float32))
    with pytest.raises(UsageError, match="no numbers"):
        bind(inputs, inputs=file)


def test_a_dry_run_refuses_what_a_run_does(awkward):
    flags = ("run", awkward / "empty_cache.onnx", "--backend", "cpu", "--dim", "pest=4")
    dry, real = (collect(*flags, *more, code=2).stderr for more in (["--dry-run"], []))
    assert dry == real and "Did you mean past?" in dry


def test_a_dry_run_names_the_models_that_misfit_or_cannot_be_checked(awkward):
    files = [str(awkward / f"{name}.onnx") for name in ("empty_cache", "fixed_batch", "same_dim_names", "truncated")]
    found = dry_run(load_cases(files, {"dim": "past=0,8", "precision": "fp32"}))
    assert (list(found.misfits), list(found.unchecked)) == ([files[2]], [files[3]])
    assert [case.dims for case in found.cases[:3]] == [{"past": 0}, {"past": 8}, {}]


def test_a_shard_is_not_refused_for_another_shards_dimension(awkward):
    files = [str(awkward / f"{name}.onnx") for name in ("empty_cache", "fixed_batch")]
    shards = [Work.read(files, {"dim": "past=8", "precision": "fp32"}, f"{n}/2").cases for n in (1, 2)]
    assert {case.name: case.dims for (case,) in shards} == {"empty_cache": {"past": 8}, "fixed_batch": {}}
