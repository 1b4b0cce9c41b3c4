"""A decoder's cache and steps, what stays on the GPU, and inputs that choose a branch."""

import shlex
import subprocess

import msgspec
import numpy as np
import pytest

from tests.cli import collect
from tests.decoders import write_decoder, write_merged
from tests.onnx_files import save_model
from trtscope_collector.backends.interface import EngineDescription, Platform
from trtscope_collector.export.trtexec_command import trtexec_command
from trtscope_collector.measure.outcome import Outcome
from trtscope_collector.measure.rows.case_rows import outcome_rows
from trtscope_collector.models.builtin import make_builtin
from trtscope_collector.models.data.inputs import make_inputs
from trtscope_collector.models.decoder import cache_tensors
from trtscope_collector.models.graph.runtime import Session
from trtscope_collector.models.model import InputSpec, Model
from trtscope_collector.suite.load import load_cases
from trtscope_results.errors import CaseFailedError, UsageError
from trtscope_results.settings.case import ShapeProfile
from trtscope_results.store.series import series_id
from trtscope_results.store.store import open_store
from trtscope_results.text.labels import setting_label

pytestmark = pytest.mark.usefixtures("forked_workers")

STEP = {"dim": ["sequence=1", "past=6"]}
CACHE = "past_key_values.*.key,past_key_values.*.value,present.*.key,present.*.value"


@pytest.fixture(scope="module")
def folder(awkward):
    write_decoder(awkward / "decoder.onnx")
    write_merged(awkward / "merged.onnx")
    return awkward


@pytest.fixture
def plans(planner, folder, monkeypatch):
    """Plans as they are made for TensorRT 10."""
    monkeypatch.chdir(folder)
    monkeypatch.setattr(planner, "_platform", lambda case: Platform(backend="tensorrt", version="10.3.0"))
    return lambda model, **settings: planner.plan(load_cases([str(model)], {"precision": "fp32", **settings}))


def row_of(plan):
    (row,) = outcome_rows(Outcome(plan, CaseFailedError("There is no GPU.")), "run")
    return row


@pytest.mark.parametrize(
    ("inputs", "outputs", "cache"),
    [
        ("x past_key_values.0.key", "logits present.0.key", "past_key_values.0.key present.0.key"),
        ("x", "logits present.0.decoder.key", "present.0.decoder.key"),
        ("x past_0", "logits present_0", "past_0 present_0"),
        ("x in_self_k_cache", "y out_self_k_cache", "in_self_k_cache out_self_k_cache"),
        ("audio cache_last_time", "y cache_last_time_next", "cache_last_time cache_last_time_next"),
        ("past_values past_time_features past_observed_mask", "prediction", ""),
        ("image", "object_present representation pasta", ""),
    ],
)
def test_a_cache_is_told_from_its_look_alikes(inputs, outputs, cache):
    specs = tuple(InputSpec(name=name, dtype="fp32", dims=("batch", "length", 8)) for name in inputs.split())
    model = Model(path="", hash="", precision="fp32", size_bytes=0, inputs=specs, outputs=tuple(outputs.split()))
    assert cache_tensors(model) == cache.split()


def test_what_stays_on_the_gpu_decides_the_series_however_it_was_typed(plans):
    rows = list(map(row_of, plans("decoder.onnx", on_gpu="default;present*;none;logits;log*", **STEP)))
    assert [row.on_gpu for row in rows] == [CACHE, None, f"logits,{CACHE}"]
    assert len(set(map(series_id, rows))) == 3
    assert [setting_label(row).removeprefix("FP32, batch 1") for row in rows] == [
        ", cache on the GPU",
        "",
        ", logits and cache on the GPU",
    ]
    assert "--on-gpu" not in rows[0].command and "--on-gpu none" in rows[1].command
    assert ["--noDataTransfers" in row.trtexec_command for row in rows] == [True, False, True]


def test_a_model_with_no_cache_keeps_its_series(plans):
    usual, staying = map(row_of, plans("fixed_batch.onnx", on_gpu="default;none;x"))
    assert (usual.on_gpu, usual.new_tokens, usual.cached_tokens, staying.on_gpu) == (None, None, None, "x")


def test_a_name_that_matches_nothing_is_refused(plans):
    with pytest.raises(UsageError, match=r"no input or output 'frame\*'. It has 'x', 'y'"):
        plans("fixed_batch.onnx", on_gpu="frame*")
    with pytest.raises(UsageError, match="not both"):
        plans("fixed_batch.onnx", on_gpu="none,x")


def test_the_flag_follows_the_cache_unless_it_is_given(plans, tmp_path):
    first, later = plans("merged.onnx", dim=["sequence=3", "past=0,5"])
    flags = [
        make_inputs(each.inspected.model.inputs, each.binding, None)["use_cache_branch"] for each in (first, later)
    ]
    assert [flag.tolist() for flag in flags] == [[False], [True]]
    np.savez(tmp_path / "first.npz", use_cache_branch=[False])
    (given,) = plans("merged.onnx", dim=["sequence=3", "past=5"], inputs=tmp_path / "first.npz")
    assert [(row.new_tokens, row.cached_tokens) for row in map(row_of, (first, later, given))] == [
        (3, 0),
        (3, 5),
        (3, 0),
    ]


@pytest.mark.parametrize(
    ("declared", "condition", "value"),
    [
        ("bool[1]", "c = Identity(mode)", [True]),
        ("int64", "k = Constant<value = int64 {8000}>() c = Equal(mode, k)", 8000),
        ("float", "k = Constant<value = float {0.5}>() c = Less(mode, k)", 0.25),
    ],
)
def test_an_input_that_chooses_a_branch_is_asked_for(plans, tmp_path, declared, condition, value):
    branches = (
        "then_branch = a () => (float[N,8] p) { p = Neg(x) }, else_branch = b () => (float[N,8] q) { q = Exp(x) }"
    )
    text = f"(float[N,8] x, {declared} mode) => (float[N,8] y) {{ {condition} y = If(c) <{branches}> }}"
    path = save_model(tmp_path / "m.onnx", text)
    with pytest.raises(UsageError, match="'mode' chooses a branch"):
        plans(path)
    np.savez(tmp_path / "mode.npz", mode=value)
    assert plans(path, inputs=tmp_path / "mode.npz")[0].failure is None


def test_the_run_names_each_step_and_its_tokens_a_second(folder):
    flags = "--backend=cpu", "--precision=fp32", "--batch=2", "--quick", "--phases=warm"
    said = collect("run", folder / "decoder.onnx", *flags, "--dim=sequence=1", "--dim=past=0,6").stdout
    for row, step in zip(
        sorted(open_store().rows(), key=lambda row: row.cached_tokens), ("first", "each"), strict=True
    ):
        (line,) = [line for line in said.splitlines() if line.startswith(f"{step} token")]
        *_, new, cached, _, rate = line.replace(",", "").split()
        assert (row.status, row.on_gpu, int(new), int(cached)) == ("ok", None, 1, row.cached_tokens)
        assert float(rate) == pytest.approx(2000 / row.latency_p50_ms, rel=0.01)


def test_trtexec_gets_the_rows_types_values_and_device(plans, tmp_path):
    (native,) = plans("token_ids.onnx", precision="fp16", weakly_typed=True, io_precision="native", dim="seq=4", gpu=1)
    expected = {"--inputIOFormats=int64:chw", "--outputIOFormats=fp16:chw", "--device=1"}
    assert expected <= set(shlex.split(trtexec_command(native)))
    (mixed,) = plans("uint8_and_scalar.onnx", precision="fp16", weakly_typed=True, io_precision="native")
    assert "--inputIOFormats=uint8:chw,fp16:chw " in trtexec_command(mixed)
    assert "--shapes=to:-1x16,x:1x64 " in trtexec_command(*plans("shape_input.onnx", inputs="shape_input.npz"))

    for past, content in ((0, b"\0"), (5, b"\1")):
        writing, timing = trtexec_command(*plans("merged.onnx", dim=["sequence=1", f"past={past}"])).split(" && ")
        subprocess.run(writing, shell=True, check=True, cwd=tmp_path)
        assert (tmp_path / timing.partition("--loadInputs=use_cache_branch:")[2]).read_bytes() == content


def test_trtexec_loads_a_plugin_as_we_do(plans, tmp_path):
    (tmp_path / "old.so").write_bytes(b"\x7fELF\0_ZN8Registry11getCreatorsEv\0")
    (tmp_path / "new.so").write_bytes(b"\x7fELF\0getCreators\0")
    command = trtexec_command(*plans("fixed_batch.onnx", plugin=[tmp_path / "old.so", tmp_path / "new.so"]))
    assert f"--staticPlugins={tmp_path}/old.so --dynamicPlugins={tmp_path}/new.so" in command


def test_trtexec_gets_a_saved_engines_plan_profile_and_leave_to_run_its_code(plans, tmp_path):
    (plan,), replace = plans("colon_name.onnx", batch=8), msgspec.structs.replace
    (tmp_path / "my yolo.engine").write_bytes(b"\2\0\0\0{}plan")
    profiles = [ShapeProfile(*({"input:0": (size, 3, 16, 16)} for size in ends)) for ends in ((1, 1, 4), (5, 8, 8))]
    engine = EngineDescription((), {}, "fp32", (), tuple(profiles), header_bytes=6, has_host_code=True)
    case = replace(plan.case, model=str(tmp_path / "my yolo.engine"))
    saved = replace(plan, case=case, inspected=replace(plan.inspected, engine=engine))
    writing, timing = trtexec_command(saved).split(" && ")
    subprocess.run(writing, shell=True, check=True, cwd=tmp_path)
    assert (tmp_path / "my_yolo.trtexec.engine").read_bytes() == b"plan"
    assert timing.startswith("trtexec --loadEngine=my_yolo.trtexec.engine --versionCompatible --useProfile=1 ")


def test_the_built_in_decoder_gives_the_same_token_from_its_cache_as_from_the_whole_prompt():
    session, tokens = Session.of(make_builtin("decoder")), np.array([[7, 300, 52, 9]])
    names = [f"{layer}.{kind}" for layer in range(6) for kind in ("key", "value")]
    empty = {f"past_key_values.{name}": np.zeros((1, 12, 0, 32), np.float32) for name in names}
    whole, first = (session.run({"input_ids": prompt, **empty}) for prompt in (tokens, tokens[:, :3]))
    cache = {f"past_key_values.{name}": first[f"present.{name}"] for name in names}
    later = session.run({"input_ids": tokens[:, 3:], **cache})
    assert later["logits"] == pytest.approx(whole["logits"], abs=1e-4)
    assert later["logits"] != pytest.approx(first["logits"], abs=0.1)
