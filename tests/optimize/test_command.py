"""The whole command, on the CPU backend. Its timings are noisy, so no test depends on which setting wins."""

import json
from functools import partial

import numpy as np
import pytest
from msgspec.structs import replace

import trtscope
from tests.cli import collect
from tests.onnx_files import save_model
from trtscope.results import answer
from trtscope_collector.measure.run import Listener, Run
from trtscope_collector.optimize.bench import Clock, DeviceBench, _planned_row
from trtscope_collector.optimize.folder import suite_text
from trtscope_collector.optimize.request import Request
from trtscope_collector.optimize.run import optimize_model
from trtscope_collector.optimize.space import Candidate, Job, Variant
from trtscope_collector.suite.load import load_cases
from trtscope_results.store.store import open_store

BRIEF = {"backend": "cpu", "processes": 2, "duration": 0.2, "soak": 1, "streams": 1}
FLAGS = [f"--{key}={value}" for key, value in BRIEF.items()]
UNTIL_A_P99 = [flag for flag in FLAGS if not flag.startswith("--duration")]  # A busy host serves few in 0.2 s.


@pytest.fixture
def model(tmp_path):
    text = "(float[N,64] x) => (float[N,64] y) { y = MatMul(x, w) }"
    return save_model(tmp_path / "mine.onnx", text, {"w": (64, 64)})


def optimized(*flags, code=0):
    return json.loads(collect("optimize", *flags, *UNTIL_A_P99, "--json", code=code).stdout)


def test_it_confirms_what_choose_names_writes_the_folder_and_reuses_its_rows(model, tmp_path):
    np.savez(tmp_path / "items.npz", x=np.random.default_rng(0).normal(size=(40, 64)).astype(np.float32))
    flags = model, "--precision=fp32", "--batch=4", "--p99-ms=1500", "--eval", tmp_path / "items.npz"
    found = optimized(*flags, "--output", folder := tmp_path / "deploy")
    best = found["best"]
    assert (best["batch_size"], best["gather"], best["confirmed"], best["accuracy_proven"]) == (4, True, True, True)
    chosen = answer(trtscope.open_results().choose("mine", 1500)[0]).best
    assert (chosen.row.id, chosen.per_s) == (best["id"], best["held_per_s"])
    assert sorted(each.name for each in folder.iterdir()) == ["model.onnx", "nightly.toml", "summary.txt"]
    assert (folder / "summary.txt").read_text() == found["summary"] and "1 s soak" in " ".join(found["summary"].split())
    assert found["summary"].startswith("mine (x:64) on ")
    (nightly,) = load_cases([str(folder / "nightly.toml")], {})
    assert (nightly.model, nightly.batch, nightly.gather, nightly.p99_ms) == (str(model), 4, True, 1500)

    count = len(open_store().rows())
    assert optimized(*flags, "--output", folder)["best"] == best and len(open_store().rows()) == count


def test_without_data_or_a_budget_it_tries_no_8_bits_and_says_that_accuracy_is_not_proven(model, tmp_path):
    said = collect("optimize", model, "--precision=int8,fp32", "--batch=2", *FLAGS, "--output", tmp_path / "d").stdout
    assert len(said.splitlines()) <= 15 and max(map(len, said.splitlines())) <= 80
    assert all(words in " ".join(said.split()) for words in ("not proven", "kept busy", "Confirmed", "INT8: not tried"))
    assert {row.precision for row in open_store().rows()} == {"fp32"}


def test_a_budget_under_the_warm_median_says_so_runs_no_load_and_exits_1(model, tmp_path):
    found = optimized(model, "--precision=fp32", "--batch=1", "--p99-ms=0.0001", "--output", tmp_path / "d", code=1)
    assert found["best"] is None and "one request alone takes" in found["summary"]
    assert {row.phase for row in open_store().rows()} == {"warm"} and not (tmp_path / "d").exists()


def test_an_interrupt_gives_the_best_so_far_and_calls_it_unconfirmed(model, tmp_path):
    class Impatient(Listener):
        def doing(self, step, plans):
            if not plans[0].case.quick:
                raise KeyboardInterrupt

    settings = BRIEF | {"precision": "fp32", "batch": 2}
    found, interrupt = optimize_model(str(model), settings, tmp_path / "d", open_store(), Impatient())
    assert interrupt and (found.stopped_by, found.best.confirmed) == ("interrupt", False)
    assert "confirmation" in found.not_tried and "Not confirmed" in " ".join(found.summary.split())


def test_a_tuned_variant_is_measured_as_a_candidate_and_found_again_by_a_later_run(tmp_path):
    body = "c = Constant<value=float {1013.25}>()\n d = Sub(x, c)\n y = MatMul(d, w)"
    model = save_model(tmp_path / "p.onnx", f"(float[N,64] x) => (float[N,64] y) {{ {body} }}", {"w": (64, 64)})
    np.savez(tmp_path / "real.npz", x=np.random.default_rng(0).normal(1013.25, 1, (16, 64)).astype(np.float32))
    request = Request.read(str(model), BRIEF | {"precision": "fp16,fp32", "eval": tmp_path / "real.npz"}, str)
    bench = DeviceBench(request, open_store(), Run(), Clock(Listener(), 600))
    plain, wide = (Candidate(Variant(each), 1) for each in ("fp16", "fp32"))
    bench.measure([Job(plain), Job(wide)])
    tuned = Candidate(bench.tune(plain), 1)
    bench.measure([Job(tuned)])
    later = DeviceBench(request, open_store(), Run(), Clock(Listener(), 600))
    assert [later.known.is_sound(each) for each in (plain, wide, tuned)] == [False, True, True]
    assert later.tune(plain) == tuned.variant


@pytest.mark.parametrize(("soak_outcome", "is_reused"), [(None, False), ("overloaded", False), ("steady", True)])
def test_a_search_that_found_no_rate_is_repeated_unless_a_lower_one_then_held(model, soak_outcome, is_reused):
    request = Request.read(str(model), BRIEF | {"precision": "fp32", "p99_ms": 5}, str)
    job = Job(Candidate(Variant("fp32"), 1), (1,), searches=True)
    planned = _planned_row(DeviceBench(request, open_store(), Run(), Clock(Listener(), 600)).plan_of(job))
    load = partial(replace, planned, phase="load", status="ok", streams=1, process_count=2)
    rows = [load(id="search", p99_budget_ms=5.0, offered_per_s=900.0, load_outcome="overloaded")]
    if soak_outcome:
        rows.append(load(id="soak", asked_per_s=300.0, offered_per_s=300.0, soak_s=1.0, load_outcome=soak_outcome))
    open_store().append(rows)
    later = DeviceBench(request, open_store(), Run(), Clock(Listener(), 600))
    assert bool(later.known.search_answer(job.candidate, 1)) == is_reused


def test_native_io_is_not_tried_where_8_bits_run_between_fp32_tensors(model, tmp_path):
    np.savez(tmp_path / "items.npz", x=np.random.default_rng(0).normal(size=(40, 64)).astype(np.float32))
    request = Request.read(str(model), BRIEF | {"precision": "fp16,int8", "eval": str(tmp_path / "items.npz")}, str)
    bench = DeviceBench(request, open_store(), Run(), Clock(Listener(), 600))
    variants = Variant("int8", "fp32"), Variant("int8", "native"), Variant("fp16", "native")
    assert [bench.takes(Candidate(each, 1)) for each in variants] == [True, False, True]


def test_no_step_begins_after_the_time_is_up(model, tmp_path):
    found = trtscope.optimize(model, output=tmp_path / "d", budget=0.001, **BRIEF)
    assert (found.best, found.stopped_by, found.tried, found.not_tried[0]) == (None, "budget", [], "precisions")


def test_files_that_it_did_not_write_are_never_replaced(model, tmp_path):
    (tmp_path / "model.onnx").write_text("mine")
    with pytest.raises(trtscope.UsageError, match="would be lost"):
        trtscope.optimize(model, output=tmp_path, **BRIEF)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"rate": 100}, "finds the rate"),
        ({"processes": 1}, "several processes"),
        ({"budget": "soon"}, "budget"),
        ({"dim": {"N": [1, 2]}}, "one value for each other flag"),
        ({"precision": "int8"}, "judged on your data"),
        ({"p99_ms": 5, "gather": False, "batch": [1, 2]}, "size of a request"),
        ({"output": "no/such/folder"}, "one that exists"),
    ],
)
def test_bad_input_is_refused_before_anything_is_measured(model, tmp_path, settings, words):
    with pytest.raises(trtscope.UsageError, match=words):
        trtscope.optimize(model, **BRIEF | {"output": tmp_path / "d"} | settings)
    assert not open_store().files()


def test_a_suite_reads_back_as_its_case(model, tmp_path):
    odd = model.rename(tmp_path / 'a "b" é.onnx')
    flags = {"precision": "int8", "keep_fp16": "/a/*,Softmax", "smoothing": True, "tf32": False, "cuda_graph": "off"}
    flags |= {"tag": {"a": "b", "c": "-d"}, "shapes": "x:2x64", "dim": "N=2", "streams": "2", "max_loss": 0.5}
    (case,) = load_cases([str(odd)], flags)
    (tmp_path / "nightly.toml").write_text(suite_text(case), encoding="utf-8")
    assert load_cases([str(tmp_path / "nightly.toml")], {}) == [case]
