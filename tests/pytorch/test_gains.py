"""What readers of a store make of baselines: they set engines against them, follow them, and never offer them."""

import random

import pytest

import trtscope
from tests.cli import collect
from tests.pages.drawing import page
from tests.rows import INVALID, make_row, nightly
from trtscope_dashboard.analysis.changes import what_changed
from trtscope_results.choice.advice import advice
from trtscope_results.choice.choose import choose
from trtscope_results.comparable.baselines import Baselines
from trtscope_results.comparable.latest import latest
from trtscope_results.findings.ranking import explain
from trtscope_results.store.store import open_store


def baseline(latency_ms, backend="torch", **columns):
    plain = {"cuda_graph": False, "cuda_graph_used": False} if backend == "torch" else {}
    own = {"backend": backend, "backend_version": "2.11", "tf32": None, "engine_hash": None, "layers": None}
    return make_row(latency_p50_ms=latency_ms, **own | plain | columns)


def findings(*rows):
    return {each.code: each for each in explain(rows)}


def test_sql_and_python_set_each_engine_against_the_same_baselines():
    chance, rows = random.Random(0), []
    for _ in range(400):
        columns = {
            "precision": chance.choice(["fp32", "fp16", "bf16", "int8"]),
            "batch_size": chance.choice([1, 8]),
            "host": chance.choice("abcd"),
            "model_hash": chance.choice("1112"),
            "io_precision": chance.choice(["fp32", "fp32", "native"]),
            "phase": chance.choice(["warm", "warm", "cold"]),
            **chance.choice([{}, {}, {}, INVALID]),
        }
        backend, latency_ms = chance.choice([None, "torch", "torch-compile"]), chance.randint(1, 4)
        rows.append(baseline(latency_ms, backend, **columns) if backend else make_row(**columns))
    open_store().append(rows)
    baselines = Baselines(latest(rows))
    expected = {
        (row.id, each.backend, each.id, each.latency_p50_ms / row.latency_p50_ms)
        for row in latest(rows)
        for each in baselines.of(row)
    }
    lines = trtscope.open_results().sql("FROM speedups").to_pylist()
    found = {
        (line["id"], kind.replace("_", "-"), line[f"{kind}_id"], line[f"speedup_over_{kind}"])
        for line in lines
        for kind in ("torch", "torch_compile")
        if line[f"{kind}_id"]
    }
    assert found == expected and len(found) > 20
    engines = {row.id for row in rows if not row.is_baseline}
    assert {line[key] for line in lines for key in ("id", "baseline_id")} - {None} <= engines


def test_an_engine_meets_the_fastest_baseline_that_is_as_precise():
    single, half, brain = baseline(4, precision="fp32"), baseline(5), baseline(3, precision="bf16")
    of = Baselines([single, half, brain, baseline(1, batch_size=8), baseline(1, **INVALID)]).of
    assert [of(make_row(precision=each)) for each in ("fp32", "fp16", "int8")] == [[single], [single], [brain]]


def test_choose_says_the_gain_and_offers_no_baseline():
    rows = [make_row(latency_p50_ms=2.0), baseline(10.0), baseline(1.0, "torch-compile")]
    (choice,) = choose(rows, 100)
    assert [row.id for row in choice.fitting] == [rows[0].id]
    said = " ".join(advice(choice).details)
    assert "5.0x as fast as PyTorch FP16" in said and "slower than torch.compile FP16" in said
    assert choose(rows[1:], 100)[0].best is None


def test_findings_say_when_pytorch_is_as_fast_and_where_a_gain_comes_from():
    engine, launching = make_row(latency_p50_ms=0.4), baseline(4.0, probe_latency_p50_ms=0.96, enqueue_p50_ms=3.9)
    gain = findings(engine, launching)["pytorch-gain"]
    assert "launches" in gain.title and "leaves a gain of 2.40x" in " ".join(gain.evidence)
    assert gain.command.endswith("--baseline torch,torch-compile")
    assert "launches" not in findings(engine, baseline(4.0, probe_latency_p50_ms=3.95))["pytorch-gain"].title
    assert "torch.compile FP16 0.37" in findings(engine, baseline(0.37, "torch-compile"))["pytorch-as-fast"].message
    assert not {"pytorch-as-fast", "pytorch-gain"} & findings(engine, baseline(0.5)).keys()
    assert findings(launching, baseline(4.0, precision="fp32")) == {}


def test_only_a_sure_loss_advises_staying_with_pytorch():
    def found(latency_ms, **columns):
        rows = make_row(latency_p50_ms=2.13), baseline(latency_ms, "torch-compile", **columns)
        return findings(*rows)["pytorch-as-fast"]

    no_bar = {"latency_p50_low_ms": None, "latency_p50_high_ms": None, "process_count": 1}
    assert "Stay with PyTorch" in found(2.0).next_step and "Stay with PyTorch" in found(1.5, **no_bar).next_step
    overlapping = {"latency_p50_low_ms": 1.95, "latency_p50_high_ms": 2.19}  # They still rule out a gain of 5%.
    assert "Stay with PyTorch" in found(2.07, **overlapping).next_step
    unsettled = found(2.0, **no_bar)
    assert (unsettled.severity, unsettled.title) == ("note", "PyTorch may be as fast as the engine")
    assert unsettled.command.endswith("--baseline torch-compile --processes 3")


def test_check_and_the_gate_follow_a_baseline():
    steady = {"backend": "torch", "engine_hash": None}
    rows = nightly([4] * 8 + [6] * 4, **steady)
    open_store().append([*rows, *nightly([1] * 12)])
    results = trtscope.open_results()
    assert [each.kind for each in results.check().incidents] == ["slower"]
    (pair,) = results.compare(f"run_id={rows[0].run_id}", f"run_id={rows[-1].run_id}").pairs
    assert pair.verdict == "slower"


def test_a_new_revision_is_named_as_a_change():
    before, after = (make_row(model_revision=each * 40) for each in "ab")
    assert list(map(str, what_changed(before, after))) == ["model revision aaaaaaaa → bbbbbbbb"]


def test_the_latency_page_has_the_gain_and_names_each_baseline():
    open_store().append([make_row(latency_p50_ms=2.0), baseline(10.0), baseline(10.0, precision="fp32")])
    text = page("latency")
    assert "5.00" in text.partition("Gain over PyTorch")[2] and "Speed-up over FP32" not in text
    assert text.partition("The numbers")[2].count("PyTorch") == 2


@pytest.mark.parametrize("target", [("--output", "model.engine"), ("--triton", "models")])
def test_a_baseline_cannot_be_built(target, tmp_path):
    open_store().append([row := baseline(1.0)])
    assert "no TensorRT engine" in collect("build", "--from", row.id, *target, code=2, cwd=tmp_path).stderr
