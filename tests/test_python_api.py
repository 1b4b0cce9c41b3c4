import json
import os
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import msgspec
import numpy as np
import pytest

import trtscope
from tests.cli import ROOT, collect
from tests.in_process import answer
from tests.rows import days_ago, nightly
from trtscope_collector.measure.machine.gpu_lock import gpu_lock
from trtscope_collector.measure.run import Listener
from trtscope_results.store.store import open_store

QUICK = {"backend": "cpu", "quick": True, "precision": "fp32"}
TUNING = {"precision": "fp16", "max_error": 0.01, "output": "no/such/folder.onnx"}


def test_the_example_in_the_docs_runs(tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    environment = {**os.environ, "PYTHONPATH": str(ROOT)}
    done = subprocess.run(
        [sys.executable, "-c", "".join(blocks)], capture_output=True, text=True, cwd=tmp_path, env=environment
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert "items/s" in done.stdout and len(open_store(tmp_path / "store").rows()) >= 8


def test_it_works_in_a_thread_in_silence_and_leaves_signals_alone(tmp_path, capfd):
    def handlers():
        return [signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM)]

    def work():
        run = trtscope.measure("builtin:tiny", batch=np.array([1, 2]), tag={"n": 1}, results=tmp_path, **QUICK)
        return run, trtscope.open_results(tmp_path).sql("SELECT id FROM measurements WHERE tags['n'] = '1'")

    before = handlers()
    with ThreadPoolExecutor(1) as pool:
        run, table = pool.submit(work).result()
    assert run.ok and sorted(table["id"].to_pylist()) == sorted(row.id for row in run.rows) and len(table) == 4
    trtscope.measure("builtin:tiny", **QUICK)
    assert (handlers(), tuple(capfd.readouterr())) == (before, ("", ""))
    trtscope.measure("builtin:tiny", progress=True, **QUICK)
    assert "[1/1] builtin:tiny" in capfd.readouterr().err


def test_tune_is_silent_and_gives_what_the_command_does(tmp_path, capfd, forked_workers):
    output = tmp_path / "tuned.onnx"
    tuned = trtscope.tune("builtin:tiny", precision="fp16", max_error=0.5, smoothing=None, output=output)
    assert tuned.met and output.exists() and tuple(capfd.readouterr()) == ("", "")
    done = collect("tune", "builtin:tiny", "--precision", "fp16", "--max-error", 0.5, "--output", output, "--json")
    assert json.loads(done.stdout) == msgspec.to_builtins(tuned)


def test_an_interrupt_keeps_the_finished_cases_and_frees_the_device(monkeypatch):
    def interrupt(listener, row):
        raise KeyboardInterrupt

    monkeypatch.setattr(Listener, "finished", interrupt)
    with pytest.raises(KeyboardInterrupt) as kept_as_a_notebook_keeps_it:
        trtscope.measure("builtin:tiny", batch=[1, 2], **QUICK)
    with gpu_lock("cpu", pytest.fail):
        assert kept_as_a_notebook_keeps_it and {row.batch_size for row in open_store().rows()} == {1}


def test_a_data_file_that_changes_between_two_calls_is_read_again(tmp_path, forked_workers):
    for side in (40, 48):
        np.save(tmp_path / "x.npy", np.zeros((1, 3, side, side), np.float32))
        run = trtscope.measure("builtin:resnet18", inputs=tmp_path / "x.npy", **QUICK)
        assert run.rows[0].item_shapes == f"input:3x{side}x{side}"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: trtscope.measure("builtin:tiny", presision="fp16"), "^presision: .*Did you mean precision"),
        (lambda: trtscope.measure("nothing.onnx"), "no file nothing.onnx"),
        (lambda: trtscope.measure("builtin:tiny", results="/dev/null/store", **QUICK), "Cannot write to the store"),
        (lambda: trtscope.tune("builtin:tiny", **TUNING, evall="x.npz"), "^evall: .*Did you mean eval"),
        (lambda: trtscope.tune("builtin:tiny", **TUNING, streams=2), "^streams: .*no such setting"),
        (lambda: trtscope.tune("builtin:tiny", **TUNING, batch=[1, 2]), "one value"),
        (lambda: trtscope.tune("builtin:tiny", **TUNING), "Cannot write a model"),
        (lambda: trtscope.open_results("no/such/store"), "no results"),
        (lambda: trtscope.open_results().choose("resnet5", p99_ms=5), "model=resnet50"),
        (lambda: trtscope.open_results().choose("resnet50", p99_ms=float("nan")), "from 0 up"),
        (lambda: trtscope.open_results().check(threshold=float("nan")), "from 0 up"),
        (lambda: trtscope.open_results().compare("track=main", "track=main"), "select the same 1 row"),
        (lambda: trtscope.open_results().latest({"model": "resnet50"}), "Write it as text"),
        (lambda: trtscope.open_results().sql("FROM nothing"), "The views are"),
    ],
)
def test_every_fault_of_the_users_is_one_family(call, message):
    open_store().append([days_ago(1)])
    with pytest.raises(trtscope.Error, match=message):
        call()


def test_sides_with_no_case_in_common_are_an_error():
    open_store().append([days_ago(1), days_ago(1, model="other", track="pr")])
    with pytest.raises(trtscope.Error, match="0 matched cases"):
        trtscope.open_results().compare("track=main", "track=pr")


def test_results_follow_the_store_and_agree_with_the_commands():
    open_store().append(nightly([1] * 8, ago=4))
    results = trtscope.open_results()
    assert results.check().regressions == []
    open_store().append([*nightly([1.2] * 4), days_ago(0, track="pr-7", latency_p50_ms=2.0)])
    assert [each.series_id for each in results.check().regressions] == [
        each["series_id"] for each in answer("check", code=1)["regressions"]
    ]
    (choice,) = results.choose("resnet50", p99_ms=5)
    assert choice.best.id == answer("choose", "resnet50", "--p99-ms", 5)["choices"][0]["best"]["id"]
    assert [pair.verdict for pair in results.compare("track=main", "track=pr-7").failing(5)] == ["slower"]
    assert [each.message for each in results.findings()] == [each["message"] for each in answer("report")["findings"]]
