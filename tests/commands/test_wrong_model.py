"""Nothing is cached, stored or exported under another model's hash or name, and a full disk blames no model."""

import errno
import json
import os
import shutil
import stat
import subprocess

import numpy as np
import onnx
import pytest

import trtscope
from tests.cli import collect, command, measure
from tests.in_process import answer
from tests.onnx_files import save_model
from trtscope_collector.cache import Cache
from trtscope_collector.measure.run import Listener, Run, Work, measure_cases
from trtscope_collector.measure.workers.survey import is_marked_timing_only
from trtscope_collector.suite.command import case_command, with_full_paths
from trtscope_collector.suite.load import load_cases
from trtscope_results.errors import CacheFullError
from trtscope_results.store.store import open_store

MATRIX = "(float[N,64] x) => (float[N,64] y) { y = MatMul(x, w) }"
CPU = "--backend=cpu", "--phases=warm"


@pytest.fixture
def model(tmp_path, monkeypatch):
    """With external weights, and a cache of its own."""
    monkeypatch.setenv("TRTSCOPE_CACHE", str(tmp_path / "cache"))
    path = save_model(tmp_path / "m.onnx", MATRIX, {"w": (64, 64)})
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="weights")
    np.savez(tmp_path / "items.npz", x=np.random.default_rng(0).normal(size=(8, 64)).astype(np.float32))
    return path


def run_while(change, model, **flags):
    """A run in which files change after they were hashed, as while it waits for the GPU."""

    class Changing(Listener):
        def planned(self, plans):
            change()

    cases = load_cases([str(model)], {"backend": "cpu", "quick": True, "phases": "warm", **flags})
    measure_cases(Work(cases, is_one_model=True), open_store(), run := Run(), Changing())
    return run.rows


def test_weights_that_are_replaced_during_a_run_poison_no_cache(model, tmp_path, forked_workers):
    weights = tmp_path / "weights"
    old, status = weights.read_bytes(), weights.stat()

    def replace_with_the_same_size_and_time():
        weights.write_bytes((2 * np.frombuffer(old, np.float32)).tobytes())
        os.utime(weights, ns=(status.st_atime_ns, status.st_mtime_ns))

    (row,) = run_while(replace_with_the_same_size_and_time, model, precision="fp32")
    assert row.status == "failed" and "weights changed during the run" in row.error
    weights.write_bytes(old)
    collect("build", model, "--backend=cpu", "--output", tmp_path / "out.onnx")
    assert onnx.load(tmp_path / "out.onnx").graph.initializer[0].raw_data == old


@pytest.mark.parametrize("flag", ["calibration", "eval", "inputs"])
def test_data_that_is_replaced_during_a_run_is_not_stored_under_its_old_hash(model, tmp_path, flag, forked_workers):
    def replace():
        np.savez(tmp_path / "items.npz", x=np.ones((8, 64), np.float32))

    (row,) = run_while(replace, model, precision="int8", **{flag: str(tmp_path / "items.npz")})
    assert row.status == "failed" and "items.npz changed during the run" in row.error


def test_the_cache_is_private(model, tmp_path):
    measure(model, *CPU, "--precision=fp16", "--eval", tmp_path / "items.npz")
    entries = [path for path in (tmp_path / "cache").rglob("*") if "locks" not in path.parts]
    assert len(entries) > 10 and {stat.S_IMODE(path.stat().st_mode) & 0o077 for path in entries} == {0}


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("reranker/model.onnx", "reranker"),
        ("embedder/onnx/model.onnx", "embedder"),
        ("models/detector/1/model.plan", "detector"),
        ("whisper/encoder_model.onnx", "whisper/encoder_model"),
        ("runs/night/weights/best.onnx", "night/best"),
        ("onnx/model.onnx", "model"),
        ("./model.onnx", "model"),
        ("reranker/minilm.onnx", "minilm"),
    ],
)
def test_a_generic_file_name_takes_its_folder_s_and_the_row_s_command_keeps_it(path, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / path).touch()
    (tmp_path / "nightly.toml").write_text(f'[[models]]\npath = "{path}"\n')
    case = load_cases([path], {})[0]
    assert case.name == load_cases([str(tmp_path / "nightly.toml")], {})[0].name == name
    again = json.loads(collect(*case_command(with_full_paths(case)).split()[1:], "--dry-run", "--json").stdout)
    assert again["cases"][0]["name"] == name


def test_scales_from_generated_data_leave_only_on_request_and_with_a_mark(model, tmp_path):
    int8, output = (model, "--precision=int8"), tmp_path / "int8.onnx"
    for refused in (
        ("build", *int8, "--backend=cpu", "--output", output),
        ("tune", *int8, "--backend=cpu", "--max-error=0.5", "--output", output),
    ):
        assert "--calibration" in collect(*refused, code=2).stderr and not output.exists()
    collect("build", *int8, "--backend=cpu", "--output", output, "--timing-only")
    (row,) = measure(output, *CPU, "--reference", model)
    assert (row["output_check"], row["timing_only"]) == ("pass", True)
    assert trtscope.open_results().choose("int8", 50)[0].best is None
    collect("build", output, "--backend=cpu", "--output", tmp_path / "again.onnx", code=2)


def test_an_engine_carries_that_mark_and_goes_to_no_triton(model, tmp_path):
    pytest.importorskip("tensorrt_rtx")
    int8, engine = (model, "--precision=int8"), tmp_path / "m.engine"
    for flags in ((), ("--timing-only",)):
        collect("build", *int8, "--triton", tmp_path / "models", *flags, code=2)
    collect("build", *int8, "--output", engine, "--timing-only")
    assert is_marked_timing_only(engine) and not (tmp_path / "models/m").exists()
    collect("build", *int8, "--output", engine, "--calibration", tmp_path / "items.npz")
    assert not is_marked_timing_only(engine)


@pytest.mark.parametrize("now", ["(float[N,32] x) => (float[N,32] y) { y = Relu(x) }", None])
def test_a_case_with_a_history_that_no_longer_fits_or_opens_is_a_failed_row(model, tmp_path, now):
    (suite := tmp_path / "s.toml").write_text('[[models]]\npath = "m.onnx"\nshapes = "x:1x64"\n')
    target = (suite,) if now else (model, "--shapes=x:1x64")
    measure(*target, *CPU, "--precision=fp32", "--tag=night=1")
    collect("run", model, *CPU, "--precision=fp32", "--quick", "--shapes=x:1x46", code=2)  # A slip stores nothing.
    assert len(open_store().rows()) == 1
    save_model(model, now, {}) if now else model.write_bytes(b"cut short")
    (row,) = measure(*target, *CPU, "--precision=fp32", "--tag=night=2", code=1)
    assert row["status"] == "failed" and len(answer("check", code=1)["broken"]) == 1


def test_a_full_log_costs_no_rows_and_shows_no_traceback(model):
    words = command("collector", "run", model, *CPU, "--quick", "--precision=fp32")
    with open("/dev/full", "w") as full:  # noqa: PTH123
        assert subprocess.run(words, stdout=full, stderr=full).returncode == 1
        done = subprocess.run(words, stdout=full, stderr=subprocess.PIPE, text=True)
    assert "No space left" in done.stderr and "Traceback" not in done.stderr
    assert [row.status for row in open_store().rows()] == ["ok", "ok"]


def test_a_write_that_finds_the_cache_full_leaves_no_entry(tmp_path):
    def make(folder):
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(CacheFullError, match="TRTSCOPE_CACHE"):
        Cache(tmp_path, 2**20).get("model-" + "0" * 24, make)
    assert not list(tmp_path.glob("model-*"))


def test_a_full_cache_stops_the_run_and_blames_no_model(tmp_path):
    model = save_model(tmp_path / "m.onnx", MATRIX.replace("64", "512"), {"w": (512, 512)})
    small = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=256k none "$0" && exec "$@"', tmp_path / "cache"]
    (tmp_path / "cache").mkdir()
    if not shutil.which("unshare") or subprocess.run([*small, "true"], capture_output=True).returncode:
        pytest.skip("A small disk cannot be mounted here.")
    words = command("collector", "run", model, *CPU, "--quick", "--precision=fp32")
    done = subprocess.run([*small, *words], env={**os.environ, "TRTSCOPE_CACHE": str(small[-1])}, capture_output=True)
    assert done.returncode == 2 and b"is full" in done.stderr
    assert open_store().rows() == []
