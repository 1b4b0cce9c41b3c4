"""Settings that only some TensorRTs have, and the trtexec command of a case."""

import shlex

import msgspec
import pytest

import trtscope
from tests.cli import collect
from tests.importers.logs import log, read
from trtscope_collector.backends.interface import BuildRequest, Platform
from trtscope_collector.backends.trt.build import apply_settings
from trtscope_collector.cache import Cache
from trtscope_collector.export.trtexec_command import trtexec_command
from trtscope_collector.measure.workers.prepare import prepare_model
from trtscope_collector.suite.load import load_cases
from trtscope_dashboard.queries.filters import parse_filters
from trtscope_results.settings.case import ShapeProfile

pytestmark = pytest.mark.usefixtures("forked_workers")

RTX, TEN, ELEVEN = ("tensorrt-rtx", "1.6.1.120"), ("tensorrt", "10.3.0"), ("tensorrt", "11.4.1.3")
ON_10 = "--useSpinWait --useCudaGraph"


@pytest.fixture
def plan(planner, awkward, monkeypatch):
    monkeypatch.chdir(awkward)

    def make(runtime, model="fixed_batch.onnx", **settings):
        monkeypatch.setattr(planner, "_platform", lambda case: Platform(backend=runtime[0], version=runtime[1]))
        (planned,) = planner.plan(load_cases([model], {"precision": "fp16", **settings}))
        return planned

    return make


@pytest.mark.parametrize(
    ("setting", "runtimes"),
    [
        ({"sparsity": True}, [RTX, TEN, ELEVEN]),
        ({"aux_streams": 0}, [RTX, TEN, ELEVEN]),
        ({"hardware_compatible": True}, [TEN, ELEVEN]),
        ({"version_compatible": True}, [TEN, ELEVEN]),
        ({"timing_cache": "empty"}, [TEN, ELEVEN]),
        ({"dla_core": 0}, [TEN, ELEVEN]),
        ({"weakly_typed": True}, [TEN]),
    ],
)
def test_a_runtime_that_lacks_a_setting_says_which_has_it(plan, setting, runtimes):
    failures = {runtime: plan(runtime, **setting).failure for runtime in (("cpu", "1.23"), RTX, TEN, ELEVEN)}
    assert [runtime for runtime, failure in failures.items() if failure is None] == runtimes
    flag = next(iter(setting)).replace("_", "-")
    assert all(f"has no --{flag}. It is for TensorRT" in str(each) for each in failures.values() if each)


def test_such_a_case_is_an_unsupported_row_of_its_own_series():
    run = trtscope.measure("builtin:tiny", backend="cpu", precision="fp32", sparsity=[False, True], quick=True)
    warm = [(row.sparsity, row.status) for row in run.rows if row.phase == "warm"]
    assert warm == [(None, "ok"), ("enable", "unsupported")] and run.ok
    assert parse_filters("sparsity=on sparsity=off sparsity=force").sparsity == ("enable", None, "force")


def test_a_dla_takes_fp16_and_on_tensorrt_10_is_weakly_typed(plan):
    assert (plan(TEN, dla_core=1).case.weakly_typed, plan(ELEVEN, dla_core=1).case.weakly_typed) == (True, False)
    assert "fall back to the GPU" in str(plan(ELEVEN, dla_core=0, precision="fp32").failure)
    assert "Q/DQ" in str(plan(TEN, dla_core=0, precision="int8").failure)
    assert "--keep-fp32" in str(plan(TEN, weakly_typed=True, keep_fp32="Conv").failure)


def test_a_weakly_typed_build_is_given_the_fp32_graph(plan):
    def converted(**settings):
        it = plan(TEN, **settings)
        return prepare_model(it.case, it.inspected, it.binding, Cache.from_environment(), it.platform).converted

    weak = converted(weakly_typed=True)
    assert weak.key == converted(precision="fp32").key != converted().key and weak.precision_method == "builder"


def test_the_settings_reach_a_real_builders_config():
    trt = pytest.importorskip("tensorrt_rtx")
    config = trt.Builder(trt.Logger()).create_builder_config()
    usual = BuildRequest(onnx_path="", profile=ShapeProfile({}, {}, {}))
    flags = trt.BuilderFlag.SPARSE_WEIGHTS, trt.BuilderFlag.VERSION_COMPATIBLE
    apply_settings(trt, config, usual)
    assert not any(map(config.get_flag, flags)) and config.max_aux_streams == -1
    apply_settings(trt, config, msgspec.structs.replace(usual, sparsity=True, version_compatible=True, aux_streams=0))
    assert all(map(config.get_flag, flags)) and config.max_aux_streams == 0


def test_a_timing_cache_may_be_a_new_file_but_needs_its_folder(tmp_path):
    assert "no file" in collect("run", "builtin:tiny", "--timing-cache", tmp_path / "no/t.cache", code=2).stderr
    (tmp_path / "s.toml").write_text('[[models]]\npath = "builtin:tiny"\ntiming_cache = ["shared", "empty", "t.cache"]')
    cases = load_cases([str(tmp_path / "s.toml")], {"precision": "fp32"})
    assert [case.timing_cache for case in cases] == [True, False, str(tmp_path / "t.cache")]


@pytest.mark.parametrize(
    ("runtime", "settings", "expected"),
    [
        (TEN, {"weakly_typed": True}, f"trtexec --onnx=fixed_batch.onnx --fp16 {ON_10}"),
        (
            RTX,
            {"precision": "fp32", "tf32": False},
            f"trtexec --onnx=fixed_batch.onnx --stronglyTyped --noTF32 {ON_10}",
        ),
        (
            ELEVEN,
            {"model": "colon_name.onnx", "precision": "fp32", "batch": 2, "cuda_graph": False},
            "trtexec --onnx=colon_name.onnx \"--shapes='input:0':2x3x16x16\" --includeDataTransfers --noCudaGraph",
        ),
        (
            TEN,
            {"dla_core": 1, "io_precision": "native", "timing_cache": "t.cache"},
            "trtexec --onnx=fixed_batch.onnx --fp16 --inputIOFormats=fp16:chw --outputIOFormats=fp16:chw"
            " --useDLACore=1 --allowGPUFallback --timingCacheFile=t.cache --useSpinWait",
        ),
        (
            TEN,
            {"batch": 4, "workspace": 64},
            "trt-collect build fixed_batch.onnx --precision fp16 --batch 4 --backend tensorrt"
            " --output fixed_batch.trtexec.fp16.onnx && trtexec --onnx=fixed_batch.trtexec.fp16.onnx --stronglyTyped"
            f" --shapes=x:4x3x16x16 --memPoolSize=workspace:64M {ON_10}",
        ),
    ],
)
def test_the_trtexec_command(plan, runtime, settings, expected):
    assert shlex.split(trtexec_command(plan(runtime, **settings))) == shlex.split(expected)


def test_the_log_of_that_command_is_imported_with_the_same_settings(plan, tmp_path):
    switches = dict.fromkeys(("weakly_typed", "sparsity", "hardware_compatible", "version_compatible"), True)
    ranges = {f"{end}_shapes": f"x:{size}x3x8x8" for end, size in (("min", 1), ("opt", 4), ("max", 8))}
    planned = plan(TEN, "same_dim_names.onnx", aux_streams=2, workspace=64, optimization_level=5, **switches, **ranges)
    (row,) = read(tmp_path, log(flags=trtexec_command(planned).removeprefix("trtexec "))).rows
    assert (row.precision, row.sparsity, row.hardware_compatible) == ("fp16", "enable", "ampere+")
    assert (row.version_compatible, row.aux_streams, row.workspace_mib, row.optimization_level) == (True, 2, 64, 5)
    assert row.shape_profile == "min=x:1x3x8x8 opt=x:4x3x8x8 max=x:8x3x8x8"


def test_trtexecs_own_flags_lead_to_ours():
    for flag in ("--fp16", "--onnx=m.onnx", "--useCudaGraph"):
        assert "is trtexec's flag" in collect("run", "builtin:tiny", flag, code=2).stderr
    assert "--sparsity" in collect("run", "--sparsity", "enable", "builtin:tiny", "--dry-run").stdout
