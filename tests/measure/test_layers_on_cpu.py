import onnx
import pytest

from tests.in_process import sql
from tests.layer_cases import LayerCases
from trtscope_collector.backends.node_mapping import in_model, named_nodes
from trtscope_collector.cache import Cache
from trtscope_collector.models.nodes import model_nodes
from trtscope_collector.models.shapes import bind_shapes
from trtscope_collector.models.source import open_model
from trtscope_results.settings.case import Case
from trtscope_results.stats.layer_times import mapped_share
from trtscope_results.store.schema import Layer, Node

pytestmark = pytest.mark.usefixtures("forked_workers")


class TestOnCpu(LayerCases):
    settings = {"backend": "cpu", "precision": "fp32"}  # noqa: RUF012

    def test_a_fused_convolution_has_its_sum_and_its_activation(self):
        (row,) = self.warm("builtin:resnet18", shapes="input:1x3x32x32")
        named = [name for layer in row.layers for name in layer.onnx_nodes]
        assert len(named) == len(set(named)) == len(row.nodes) == 49 and mapped_share(row.layers) > 0.9
        assert ["conv0", "relu1"] in [layer.onnx_nodes for layer in row.layers]
        query = "SELECT flops FROM layers JOIN nodes USING (id) WHERE node_name = 'conv0' AND node_name IN onnx_nodes"
        assert sql(query) == [{"flops": 2 * 64 * 16 * 16 * 3 * 7 * 7}]


def test_modules_come_from_the_exporters_metadata_and_flops_from_the_bound_shapes(tmp_path):
    model = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["" : 18]> g (float[N,4,5,5] x, float[4,6,2,2] w, float[7,216] b)'
        " => (float[N,7] y) <int64[1] first = {0}, int64[1] rest = {-1}>"
        " { up = ConvTranspose(x, w) size = Shape(up) n = Gather(size, first)"
        " to = Concat<axis = 0>(n, rest) flat = Reshape(up, to) y = Gemm<transB = 1>(flat, b) }"
    )
    scopes = "['', 'layer1', 'layer1.0', 'layer1.0.conv1', 'convolution']"
    model.graph.node[0].metadata_props.add(key="pkg.torch.onnx.name_scopes", value=scopes)
    model.graph.node[1].metadata_props.add(key="pkg.torch.onnx.name_scopes", value="not a list")
    model.graph.node[-1].name = "/head/fc/Gemm"
    onnx.save(model, tmp_path / "m.onnx")
    cache = Cache(tmp_path, 2**30)
    opened = open_model(str(tmp_path / "m.onnx"), cache)
    nodes = model_nodes(opened, bind_shapes(opened.inputs, Case(model="", name="", batch=3)), cache)
    assert [(node.name, node.module, node.flops) for node in nodes] == [
        ("up", "layer1.0/conv1", 2 * 3 * 4 * 25 * 6 * 4),
        *((name, None, None) for name in ("size", "n", "to", "flat")),
        ("/head/fc/Gemm", "head/fc", 2 * 3 * 7 * 216),
    ]


def test_nodes_in_an_inspectors_metadata_or_else_in_a_layers_name():
    def listed(*names):
        return "\x1e".join(f"[ONNX Layer: {name}]" for name in names)

    expected = {
        ("a + b", listed("/a[0]/Conv", "/a/Relu")): ["/a[0]/Conv", "/a/Relu"],
        ("/l_0/MatMul_myl0_3", listed("/l.0/MatMul", "node_of_y")): ["/l.0/MatMul", "y"],
        ("q_U11+k_U14_myl0_1", listed("node_of_w__t2", "x__t3")): ["q", "k"],
        ("__myl_MoveReshTran_myl0_7", ""): [],
        ("conv.weight + /q/QuantizeLinear + /conv/Conv", None): ["/q/QuantizeLinear", "/conv/Conv"],
        ("PWN(PWN(/act/Sigmoid), /act/Mul)", None): ["/act/Sigmoid", "/act/Mul"],
        ("Reformatting CopyNode for Input Tensor 0 to /a/Conv + /a/Relu", None): [],
        ("{ForeignNode[/a/Conv...(Unnamed Layer* 14) [Shuffle] + /b/Mul]}", None): [],
    }
    assert {key: named_nodes(*key) for key in expected} == expected


def test_a_product_that_we_joined_is_each_of_its_nodes_unless_the_model_has_that_name():
    name = "/a_0/q__and__/a_0/k_U235_myl0_1"
    layer = Layer(name=name, onnx_nodes=named_nodes(name, None))
    for names in (["/a.0/q", "/a.0/k"], ["/a.0/q__and__/a.0/k"]):
        (mapped,), _ = in_model([layer], [Node(name=each, operator="MatMul") for each in names])
        assert mapped.onnx_nodes == names
