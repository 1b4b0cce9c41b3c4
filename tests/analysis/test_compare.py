import pytest

from tests.rows import failure
from tests.rows import make_row as row
from trtscope_dashboard.analysis.compare.pairs import compare
from trtscope_dashboard.analysis.wording import pair_cells, what_differs
from trtscope_dashboard.charts.differences import changes_chart
from trtscope_results.text.labels import Labels


def verdicts(a, b, *chosen_by):
    return [pair.verdict for pair in compare(a, b, chosen_by).pairs]


def test_only_matched_cases_are_judged():
    comparison = compare([row(), row(batch_size=8)], [row(latency_p50_ms=1.1), row(item_shapes="input:3x9x9")])
    assert ([pair.verdict for pair in comparison.pairs], len(comparison.only_a), len(comparison.only_b)) == (
        ["slower"],
        1,
        1,
    )
    assert [comparison.pairs[0].fails(percent) for percent in (5, 15)] == [True, False]


def test_devices_are_crossed_only_if_they_are_what_sets_the_sides_apart():
    assert verdicts([row(device="A", host="a")], [row(device="B", host="b", latency_p50_ms=0.5)]) == ["faster"]
    assert verdicts([row(device="A"), row(device="B", model="x")], [row(device="B")]) == []


def test_a_setting_is_crossed_only_if_it_was_asked_for():
    a, b = [row(precision="fp32", latency_p50_ms=2.0)], [row()]
    assert (verdicts(a, b), verdicts(a, b, "precision")) == ([], ["faster"])


@pytest.mark.parametrize(
    "fault", [{"status": "invalid", "latency_p50_ms": 0.5}, {"status": "failed", "item_shapes": None}]
)
def test_a_case_that_broke_fails_any_gate(fault):
    (pair,) = compare([row()], [row(**fault)]).pairs
    assert pair.verdict == "broken" and pair.fails(1000)


def test_a_change_that_only_some_cases_have_says_how_many():
    a = [row(model=name, model_hash="aa", tags={"commit": "1"}) for name in "xyz"]
    b = [row(model=name, model_hash="bb" if name == "x" else "aa", tags={"commit": "2"}) for name in "xyz"]
    assert what_differs(compare(a, b)) == "What differs: tag commit 1 → 2; model file aa → bb (1 of 3 cases)."
    assert what_differs(compare([row()], [row()])) == "What differs: nothing that is recorded."


def test_a_new_model_file_is_named_if_its_name_is_new():
    def said(path, model_hash="bb"):
        before = row(model_path="/ci/1/small.onnx", model_hash="aa")
        return what_differs(compare([before], [row(model_path=path, model_hash=model_hash)]))

    assert said("/ci/2/large.onnx") == "What differs: model given small.onnx → large.onnx; model file aa → bb."
    assert "small.onnx → hf:team/large;" in said("hf:team/large")
    assert said("/ci/2/small.onnx") == "What differs: model file aa → bb."
    assert said("/ci/2/copy.onnx", "aa") == "What differs: nothing that is recorded."


def test_an_engine_meets_pytorch_however_each_is_launched():
    eager = {"backend": "torch", "tf32": None, "cuda_graph": False, "latency_p50_ms": 4.0}
    assert verdicts([row(**eager)], [row(tf32=True)], "backend") == ["faster"]
    assert verdicts([row(**eager, io_precision="native")], [row(tf32=True)], "backend") == []


def test_two_partners_of_one_row_are_told_apart():
    cpu = row(backend="cpu", device="CPU", cuda_graph=None, latency_p50_ms=30.0)

    def names(*partners):
        return [pair_cells(pair, Labels([cpu]).setting)[0] for pair in compare(partners, [cpu], ["backend"]).pairs]

    assert names(row()) == ["FP16, batch 1"]
    assert names(row(backend="tensorrt-rtx"), row(backend="torch", latency_p50_ms=4.0)) == [
        "FP16, batch 1, against TensorRT-RTX",
        "FP16, batch 1, against PyTorch",
    ]


def test_the_chart_gives_the_verdict_on_the_line_of_a_case_that_has_no_dot():
    pairs = compare([row(), row(batch_size=8)], [row(), failure(0, batch_size=8)]).pairs
    figure = changes_chart(pairs, ["8", "1"])
    assert list(figure.data[0].x) == [None, 0]
    assert [(each.y, each.text) for each in figure.layout.annotations] == [(0, "broken, failed")]


def test_trtexec_is_met_on_compute_time():
    imported = row(
        source="trtexec", host=None, tf32=None, latency_method="event_sum", latency_p50_ms=0.5, compute_p50_ms=0.9
    )
    (pair,) = compare([imported], [row()]).pairs
    assert (pair.metric, pair.change_percent) == ("compute", 0)
