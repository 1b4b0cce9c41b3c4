"""Models with seeded random weights, so that a first run needs no download. They predict nothing."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from onnx import TensorProto, ValueInfoProto, helper

from trtscope_collector.models.graph.graph import Graph

DEFAULT_SIZES = {"batch": 1, "height": 224, "width": 224, "sequence": 128, "past": 0}

# A trained residual branch adds little to its block's input. At full strength, values would grow with depth.
_BRANCH_GAIN = 0.3
_LAYERS, _HIDDEN, _HEADS, _WORDS, _POSITIONS = 6, 384, 12, 30522, 512
_DECODER_POSITIONS = 4096
_HEAD_SIZE = _HIDDEN // _HEADS


def make_builtin(name: str) -> Graph:
    net = _Net()
    if name == "tiny":
        features = net.op("Relu", net.conv(net.op("Relu", net.conv("input", 3, 16, 3)), 16, 32, 3, stride=2))
        return _classifier(net, features, 32, 10, (32, 32))
    if name == "encoder":
        return _encoder(net)
    if name == "decoder":
        return _decoder(net)
    return _resnet(net, (3, 4, 6, 3), bottleneck=True) if name == "resnet50" else _resnet(net, (2, 2, 2, 2), False)


class _Net:
    def __init__(self) -> None:
        opsets = [helper.make_opsetid("", 19)]
        proto = helper.make_model(helper.make_graph([], "builtin", [], []), opset_imports=opsets, ir_version=9)
        self.graph = Graph(proto, {})
        self._random = np.random.default_rng(0)

    def op(self, kind: str, *inputs: str, **attributes: object) -> str:
        name = f"{kind.lower()}{len(self.graph.proto.graph.node)}"
        self.graph.proto.graph.node.append(helper.make_node(kind, inputs, [name], name, None, None, None, **attributes))
        return name

    def constant(self, value: object, dtype: type = np.float32) -> str:
        return self.graph.add_constant("constant", np.array(value, dtype))

    def integers(self, *values: int) -> str:
        return self.constant(values, np.int64)

    def weight(self, deviation: float, *shape: int) -> str:
        values = self._random.standard_normal(shape, np.float32) * np.float32(deviation)
        return self.graph.add_constant("weight", values)

    def conv(self, x: str, inputs: int, outputs: int, size: int, stride: int = 1, gain: float = 1.0) -> str:
        weight = self.weight(gain * math.sqrt(2 / (inputs * size * size)), outputs, inputs, size, size)
        window = {"kernel_shape": [size] * 2, "strides": [stride] * 2, "pads": [size // 2] * 4}
        return self.op("Conv", x, weight, self.weight(0.01, outputs), **window)

    def dense(self, x: str, inputs: int, outputs: int, gain: float = 1.0) -> str:
        product = self.op("MatMul", x, self.weight(gain / math.sqrt(inputs), inputs, outputs))
        return self.op("Add", product, self.weight(0.01, outputs))

    def norm(self, x: str) -> str:
        return self.op("LayerNormalization", x, self.constant([1] * _HIDDEN), self.weight(0.01, _HIDDEN), axis=-1)

    def finish(self, inputs: list[ValueInfoProto], output: ValueInfoProto) -> Graph:
        graph = self.graph.proto.graph
        graph.node[-1].output[0] = output.name
        graph.input.extend(inputs)
        graph.output.append(output)
        return self.graph


def _classifier(net: _Net, features: str, channels: int, classes: int, sides: tuple[int | str, int | str]) -> Graph:
    pooled = net.op("Flatten", net.op("GlobalAveragePool", features))
    net.op("Gemm", pooled, net.weight(1 / math.sqrt(channels), classes, channels), net.weight(0.01, classes), transB=1)
    return net.finish(
        [helper.make_tensor_value_info("input", TensorProto.FLOAT, ["batch", 3, *sides])],
        helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["batch", classes]),
    )


def _resnet(net: _Net, depths: tuple[int, ...], bottleneck: bool) -> Graph:
    """ResNet v1.5, with its batch normalization folded into the convolutions, as exporters do."""
    x, channels = net.op("Relu", net.conv("input", 3, 64, 7, stride=2)), 64
    x = net.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stage, depth in enumerate(depths):
        width = 64 * 2**stage
        outputs = 4 * width if bottleneck else width
        for block in range(depth):
            stride = 2 if stage and not block else 1
            y = net.op("Relu", net.conv(x, channels, width, 1)) if bottleneck else x
            y = net.op("Relu", net.conv(y, width if bottleneck else channels, width, 3, stride))
            y = net.conv(y, width, outputs, 1 if bottleneck else 3, gain=_BRANCH_GAIN)
            shortcut = x if (stride, channels) == (1, outputs) else net.conv(x, channels, outputs, 1, stride, 0.7)
            x, channels = net.op("Relu", net.op("Add", y, shortcut)), outputs
    return _classifier(net, x, channels, 1000, ("height", "width"))


def _encoder(net: _Net) -> Graph:
    """BERT's architecture at MiniLM-L6's size."""
    length = net.op("Shape", "input_ids", start=1)
    positions = net.op("Slice", net.weight(0.02, _POSITIONS, _HIDDEN), net.integers(0), length, net.integers(0))
    x = net.norm(net.op("Add", net.op("Gather", net.weight(0.02, _WORDS, _HIDDEN), "input_ids"), positions))
    mask = net.op("Cast", net.op("Unsqueeze", "attention_mask", net.integers(1, 2)), to=TensorProto.FLOAT)
    penalty = net.op("Mul", net.op("Sub", net.constant(1), mask), net.constant(-10000))
    for _ in range(_LAYERS):
        x = _layer(net, x, penalty)
    axes = ["batch", "sequence"]
    return net.finish(
        [helper.make_tensor_value_info(name, TensorProto.INT64, axes) for name in ("input_ids", "attention_mask")],
        helper.make_tensor_value_info("hidden_states", TensorProto.FLOAT, [*axes, _HIDDEN]),
    )


def _decoder(net: _Net) -> Graph:
    """GPT-1 at the encoder's size, with Optimum's names for the cache. It gives the next token's logits."""
    past = net.op("Shape", "past_key_values.0.key", start=2, end=3)
    total = net.op("Add", past, net.op("Shape", "input_ids", start=1))
    seen = net.op("Range", net.constant(0, np.int64), net.op("Squeeze", total), net.constant(1, np.int64))
    new = net.op("Slice", seen, past, total)
    words = net.op("Gather", net.weight(0.02, _WORDS, _HIDDEN), "input_ids")
    x = net.norm(net.op("Add", words, net.op("Gather", net.weight(0.02, _DECODER_POSITIONS, _HIDDEN), new)))
    is_ahead = net.op("Greater", seen, net.op("Unsqueeze", new, net.integers(1)))
    penalty = net.op("Mul", net.op("Cast", is_ahead, to=TensorProto.FLOAT), net.constant(-10000))
    for layer in range(_LAYERS):
        x = _layer(net, x, penalty, partial(_after_the_past, net, layer))
    net.dense(net.op("Gather", x, net.constant(-1, np.int64), axis=1), _HIDDEN, _WORDS)
    return net.finish(
        [helper.make_tensor_value_info("input_ids", TensorProto.INT64, ["batch", "sequence"])],
        helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["batch", _WORDS]),
    )


def _after_the_past(net: _Net, layer: int, kind: str, new: str) -> str:
    """Join a layer's new keys or values to its cache, which is one more input and output of the graph."""
    graph, past, present = net.graph.proto.graph, f"past_key_values.{layer}.{kind}", f"present.{layer}.{kind}"
    net.op("Concat", past, new, axis=2)
    graph.node[-1].output[0] = present
    for values, name, length in ((graph.input, past, "past"), (graph.output, present, "total")):
        values.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", _HEADS, length, _HEAD_SIZE]))
    return present


def _layer(net: _Net, x: str, penalty: str, cached: Callable[[str, str], str] | None = None) -> str:
    x = net.norm(net.op("Add", net.dense(_attention(net, x, penalty, cached), _HIDDEN, _HIDDEN, _BRANCH_GAIN), x))
    wide = _gelu(net, net.dense(x, _HIDDEN, 4 * _HIDDEN))
    return net.norm(net.op("Add", net.dense(wide, 4 * _HIDDEN, _HIDDEN, _BRANCH_GAIN), x))


def _attention(net: _Net, x: str, penalty: str, cached: Callable[[str, str], str] | None) -> str:
    def heads(*order: int) -> str:
        split = net.op("Reshape", net.dense(x, _HIDDEN, _HIDDEN), net.integers(0, 0, _HEADS, _HEAD_SIZE))
        return net.op("Transpose", split, perm=order)

    queries = heads(0, 2, 1, 3)
    keys = net.op("Transpose", cached("key", heads(0, 2, 1, 3)), perm=[0, 1, 3, 2]) if cached else heads(0, 2, 3, 1)
    scores = net.op("Mul", net.op("MatMul", queries, keys), net.constant(_HEAD_SIZE**-0.5))
    shares, values = net.op("Softmax", net.op("Add", scores, penalty), axis=-1), heads(0, 2, 1, 3)
    mixed = net.op("MatMul", shares, cached("value", values) if cached else values)
    return net.op("Reshape", net.op("Transpose", mixed, perm=[0, 2, 1, 3]), net.integers(0, 0, _HIDDEN))


def _gelu(net: _Net, x: str) -> str:
    gate = net.op("Add", net.op("Erf", net.op("Div", x, net.constant(math.sqrt(2)))), net.constant(1))
    return net.op("Mul", net.op("Mul", x, gate), net.constant(0.5))
