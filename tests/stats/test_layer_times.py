import itertools

import pytest

from tests.cli import EXAMPLE, MEASURED
from tests.in_process import answer
from tests.pages.drawing import page, words
from tests.rows import make_row
from trtscope_dashboard.analysis.module_tree import module_tree
from trtscope_results.findings.ranking import explain
from trtscope_results.stats.layer_diff import layer_diff
from trtscope_results.stats.layer_times import GROUPINGS, grouped, mapped_share, parts_of, reconciled
from trtscope_results.store.schema import Layer, Node
from trtscope_results.store.store import open_store

NODES = [
    Node(name="/a/Conv", operator="Conv", module="a", flops=3e9),
    Node(name="/a/Relu", operator="Relu", module="a"),
    Node(name="/b/MatMul", operator="MatMul", module="b", flops=1e9),
]


def row(compute_ms, *layers, **more):
    """Each layer is its time and its nodes. One with no node is a conversion."""
    made = [
        Layer(name=f"layer {place}", time_ms=time_ms, onnx_nodes=names, reformat=not names, precision="fp16")
        for place, (time_ms, *names) in enumerate(layers)
    ]
    return make_row(compute_p50_ms=compute_ms, layers=made, nodes=NODES, **more)


def times_ms(row, by="node"):
    return {group.name: round(group.time_ms, 6) for group in grouped(parts_of(row), GROUPINGS[by])}


def test_every_layer_loses_the_same_overhead_but_keeps_a_quarter():
    assert [layer.time_ms for layer in reconciled(row(8, (7,), (3,)))] == pytest.approx([6, 2])
    assert [layer.time_ms for layer in reconciled(row(5.25, (7,), (1,)))] == pytest.approx([5, 0.25])
    assert [layer.time_ms for layer in reconciled(row(1, (6,), (2,)))] == pytest.approx([0.75, 0.25])
    assert [layer.time_ms for layer in reconciled(row(20, (7,), (3,), backend="cpu"))] == pytest.approx([14, 6])


def test_a_fused_layers_time_goes_by_flops_and_what_is_left_is_between_the_layers():
    fused = row(10, (8, "/a/Conv", "/a/Relu", "/b/MatMul"), (1,))
    assert times_ms(fused) == {"/a/Conv": 6, "/b/MatMul": 2, "Conversions": 1, "Between the layers": 1, "/a/Relu": 0}
    assert grouped(parts_of(fused), GROUPINGS["module"])[0].tflop_per_s == pytest.approx(0.5)


def test_a_product_in_two_layers_counts_its_flops_once():
    split = row(5, (4, "/b/MatMul"), (1, "/b/MatMul", "/a/Relu"))
    assert times_ms(split) == {"/b/MatMul": 4, "/a/Relu": 1}
    assert sum(part.flops or 0 for part in parts_of(split)) == 1e9


def test_the_finding_says_why_int8_is_slower_than_fp16_though_faster_than_fp32():
    half = row(4, (3, "/a/Conv", "/a/Relu"), (1, "/b/MatMul"), latency_p50_ms=4.1)
    layers = (2, "/a/Conv"), (1.5, "/a/Relu"), (0.5, "/b/MatMul"), (2,)
    eight = row(6, *layers, precision="int8", latency_p50_ms=6.1, calibration_file="day.npz")
    rows = [half, eight, make_row(precision="fp32", latency_p50_ms=12.0)]
    story = "Where the time went against FP16: Conversions +2.00 ms; Fused Conv +0.500 ms; MatMul -0.500 ms."
    (finding,) = [each for each in explain(rows) if each.code == "no-precision-gain"]
    assert "INT8 is 49% slower than FP16" in finding.message and story in finding.evidence
    assert (finding.cases[0].id, finding.slower_than) == (eight.id, half.id)
    open_store().append(rows)
    assert f"./layers?id={eight.id}&amp;against={half.id}" in page("latency")
    assert any(story in each["evidence"] for each in answer("report")["findings"])


def test_the_changes_between_any_two_real_rows_add_up_to_the_timed_one():
    rows = [row for row in open_store(MEASURED).rows() if row.layers and row.batch_size == 1]
    assert len(rows) > 10
    for a, b in itertools.pairwise(rows):
        change_ms = sum(each.change_ms for each in layer_diff(a, b).changes)
        assert change_ms == pytest.approx(b.compute_p50_ms - a.compute_p50_ms, abs=1e-6)


def test_the_tree_joins_lone_children_and_gathers_small_ones():
    def shape(branch):
        return {child.group.name: shape(child) for child in branch.children}

    small = [(0.001, f"/net/b.{number}/Add") for number in range(50)]
    tree = module_tree("m", parts_of(row(10.05, (8, "/net/a/x/Conv"), (1, "relu_3"), (1,), *small)))
    assert shape(tree) == {"net": {"a/x/Conv": {}, "50 smaller": {}}, "relu/relu_3": {}, "Conversions/layer 2": {}}


def test_real_engines_are_mapped_and_int8s_loss_is_in_its_products():
    mapped = [row for store in (MEASURED, EXAMPLE) for row in open_store(store).rows() if row.nodes]
    assert min(mapped_share(row.layers) for row in mapped) > 0.9
    rows = {(row.model, row.precision): row for row in mapped if row.track == "layers"}
    changes = layer_diff(rows["builtin:encoder", "fp16"], rows["builtin:encoder", "int8"], "operator").changes
    assert [each.name for each in changes if each.change_ms > 0.003][:2] == ["Fused MatMul", "Conversions"]


@pytest.mark.parametrize(("by", "name"), [("node", "/a/Conv + 2 fused"), ("module", "a + 1 fused")])
def test_a_product_is_not_called_faster_when_its_block_got_slower(by, name):
    one = row(4, (3, "/a/Conv", "/a/Relu"), (1, "/b/MatMul"))
    other = row(5, (2, "/a/Conv"), (3, "/a/Relu", "/b/MatMul"))
    assert [(each.name, each.a_ms, each.b_ms) for each in layer_diff(one, other, by).changes] == [(name, 4, 5)]


def test_the_layers_page_says_what_else_its_two_sides_differ_in():
    def made(**more):
        return row(4, (3, "/a/Conv"), (1, "/b/MatMul"), **more)

    a, b, c = (
        made(),
        made(precision="int8"),
        made(device="Other GPU", backend_version="11.0", item_shapes="input:3x8x8"),
    )
    open_store().append([a, b, c])
    said = "Test GPU against Other GPU; version 10.16.0 against version 11.0; input:3x224x224 against input:3x8x8."
    assert said in words(page("layers", id=c.id, against=a.id))
    assert "differ in more" not in page("layers", id=b.id, against=a.id)
