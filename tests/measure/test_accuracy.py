"""Made-up engine outputs, judged against real references."""

import numpy as np
import pytest

from tests import fragile_models as models
from tests.onnx_files import save_model
from trtscope_collector.cache import Cache
from trtscope_collector.measure.checks.accuracy import AccuracyTally
from trtscope_collector.measure.checks.output_check import OutputCheck, judged
from trtscope_collector.measure.checks.quality.tally import QualityTally
from trtscope_collector.models.data.items import JudgedItems
from trtscope_collector.models.graph.runtime import Session
from trtscope_collector.models.reference.original import Original
from trtscope_collector.models.reference.outputs import reference_data
from trtscope_collector.models.shapes import bind_shapes
from trtscope_collector.models.source import open_model
from trtscope_results.errors import UsageError
from trtscope_results.settings.case import Case

X = models.items(2, 50)


def accuracy(path, engine, batch=4, **labels):
    """`engine` takes a batch of `x`, and a function that runs the model."""
    np.savez(path.with_name("eval.npz"), x=X, **labels)
    cache, case = Cache.from_environment(), Case(model="m", name="m", batch=batch, eval=str(path.with_name("eval.npz")))
    model, session = open_model(str(path), cache), Session(str(path))
    arguments = model, case, bind_shapes(model.inputs, case)
    items = JudgedItems(*arguments, reference_data(*arguments, cache), cache)
    tally = AccuracyTally(items, model.outputs[0], QualityTally(*arguments, items.item_axis))
    for each in items:
        tally.add(each, engine(each.inputs["x"], lambda x: session.run({"x": x})))
    return tally.result()


def rounded(x, run):
    return run(np.round(x * 64) / 64)


@pytest.mark.parametrize("batch", [1, 7, 10, 64])
def test_the_figures_are_numpys_at_any_batch_size(tmp_path, batch):
    path, labels = models.classifier(tmp_path), np.arange(50) % 10
    expected, found = (Session(str(path)).run({"x": x})["y"].astype(float) for x in (X, np.round(X)))
    result = accuracy(path, lambda x, run: run(np.round(x)), batch, labels=labels)
    ours, theirs, apart = (np.linalg.norm(each, axis=1) for each in (found, expected, found - expected))
    cosines = (found * expected).sum(1) / ours / theirs
    assert result.error == pytest.approx(np.linalg.norm(apart) / np.linalg.norm(theirs), rel=1e-3)
    assert (result.items, result.cosine_mean, result.cosine_min) == pytest.approx((50, cosines.mean(), cosines.min()))
    assert result.agreement == np.mean(found.argmax(1) == expected.argmax(1)) < 1
    assert (result.accuracy, result.reference_accuracy) == tuple(
        np.mean(y.argmax(1) == labels) for y in (found, expected)
    )
    assert result.worst_items == np.argsort(-apart / theirs)[:10].tolist()


@pytest.mark.parametrize(("first", "second"), [(1, 8), (8, 1), (7, 4), (4, 7), (64, 2)])
def test_a_second_batch_size_reuses_the_reference(tmp_path, monkeypatch, first, second):
    path, runs, run = models.classifier(tmp_path), [], Original.run
    before = accuracy(path, rounded, first)
    monkeypatch.setattr(Original, "run", lambda *arguments: runs.append(None) or run(*arguments))
    after = accuracy(path, rounded, second)
    assert len(runs) <= 5 and (after.items, after.worst_items) == (50, before.worst_items)
    assert after.error == pytest.approx(before.error, rel=1e-3)


@pytest.mark.parametrize(("first", "second"), [(8, 2), (2, 8), (1, 4), (4, 1)])
def test_items_that_depend_on_their_batch_get_a_reference_for_each_size(tmp_path, first, second):
    text = "(float[N,64] x) => (float[N,64] y) { y = CumSum(x, axis) }"
    path = save_model(tmp_path / "m.onnx", text, {"axis": np.array(0)})
    assert [accuracy(path, lambda x, run: run(x), batch).error for batch in (first, second)] == [0, 0]


def test_nan_in_one_item_leaves_no_cosine_and_names_the_item(tmp_path):
    result = accuracy(models.classifier(tmp_path), lambda x, run: run(np.where(x == X[33], np.nan, x)))
    assert (result.nonfinite, result.cosine_mean, result.worst_items[0]) == (10, None, 33)


def test_near_ties_in_top_k_are_no_error(tmp_path):
    path = models.top_k(tmp_path)
    run = Session(str(path)).run
    assert np.mean(run({"x": X})["indices"] != rounded(X, lambda x: run({"x": x}))["indices"]) > 0.2
    assert accuracy(path, rounded).error < 0.01


@pytest.mark.parametrize(
    "spoil", [lambda i: (i + 1) % 2000, lambda i: i[:, ::-1], lambda i: i[:, :1].repeat(100, 1), lambda i: i + 2000]
)
def test_wrong_picks_are_an_error(tmp_path, spoil):
    assert accuracy(models.top_k(tmp_path), lambda x, run: run(x) | {"indices": spoil(run(x)["indices"])}).error > 0.1


def test_a_near_tie_in_arg_max_is_no_error_but_another_class_is(tmp_path):
    text = "(float[N,64] x) => (int64[N] y) { s = MatMul(x, w) y = ArgMax<axis = 1, keepdims = 0>(s) }"
    twins = models.matrix(0, 64, 5).repeat(2, 1) + models.matrix(1, 64, 10, 1e-4)
    path = save_model(tmp_path / "m.onnx", text, {"w": twins})
    assert accuracy(path, lambda x, run: {"y": run(x)["y"] ^ 1}).error < 0.001
    assert accuracy(path, lambda x, run: {"y": (run(x)["y"] + 2) % 10}).error > 0.5


def test_what_a_detector_gathers_follows_its_picks(tmp_path):
    text = """(float[N,64] x) => (float[N,100,4] boxes, float[N,100] scores) {
        all = MatMul(x, w) scores, indices = TopK(all, k) boxes = Gather(anchors, indices) }"""
    weights = {"w": models.matrix(0, 64, 2000), "k": np.array([100]), "anchors": (2000, 4)}
    path = save_model(tmp_path / "m.onnx", text, weights)
    assert accuracy(path, rounded).error < 0.01
    assert accuracy(path, lambda x, run: run(x) | {"boxes": run(-x)["boxes"]}).error > 0.25


def test_tf32_is_not_judged_harder_than_fp16():
    check = OutputCheck(output_error=0.026, output_spread=0.005, output_nonfinite=0, output_executions=2)
    assert [judged(check, each, None).output_check for each in ("fp32", "tf32", "fp16")] == ["fail", "pass", "pass"]


def test_one_score_has_no_cosine_and_takes_no_labels(tmp_path):
    width = X.shape[1]
    text = f"(float[N,{width}] x) => (float[N,1] y) {{ s = MatMul(x, w) y = Sigmoid(s) }}"
    path = save_model(tmp_path / "m.onnx", text, {"w": np.ones((width, 1), np.float32)})
    result = accuracy(path, lambda x, run: {"y": run(x)["y"] / 2})
    assert (result.error, result.cosine_mean) == (0.5, None)
    with pytest.raises(UsageError, match="is one score"):
        accuracy(path, rounded, labels=np.zeros(50))
