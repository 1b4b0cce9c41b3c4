"""INT8 and FP8: symmetric Q/DQ nodes before each convolution and weight matrix, scaled by the largest value seen."""

import tempfile
from collections.abc import Collection, Iterable
from pathlib import Path

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, helper

from collector.errors import UnsupportedError, UserError
from collector.models.graph import Graph, replace_nodes
from collector.models.runtime import Session
from collector.models.tensors import Array, numpy_dtype

QUANTIZATION_OPSET = 19  # the first with FP8
_LARGEST = {"int8": 127.0, "fp8": 448.0}
_SMALLEST_SCALE = 1e-12  # for a channel that is all zeros
_FP8_CHANNEL_MULTIPLE = 16  # TensorRT has FP8 kernels only for such convolutions, without groups.


def quantize(graph: Graph, precision: str, keep_fp32: Collection[str], batches: Iterable[dict[str, Array]]) -> None:
    graph.raise_opset(QUANTIZATION_OPSET)
    kept = {name.lower() for name in keep_fp32}
    body = graph.proto.graph
    axes = {
        index: axis
        for index, node in enumerate(body.node)
        if node.op_type.lower() not in kept and (axis := _channel_axis(node, graph, precision)) is not None
    }
    if not axes:
        raise UnsupportedError(f"The model has no convolution or weight matrix that {precision} can be used for.")
    largest = _calibrate(graph, list(dict.fromkeys(body.node[index].input[0] for index in axes)), batches)

    nodes: list[NodeProto] = []
    done: dict[tuple[str, int | None], str] = {}

    def quantized(name: str, peak: Array, axis: int | None = None) -> str:
        if (name, axis) not in done:
            scale = _scale(peak, precision)
            zero = np.zeros(scale.shape, numpy_dtype(precision))
            operands = [graph.add_constant(f"{name}_scale", scale), graph.add_constant(f"{name}_zero", zero)]
            low, done[name, axis] = graph.fresh_name(name), graph.fresh_name(name)
            nodes.append(helper.make_node("QuantizeLinear", [name, *operands], [low], axis=axis))
            nodes.append(helper.make_node("DequantizeLinear", [low, *operands], [done[name, axis]], axis=axis))
        return done[name, axis]

    convolved = {body.node[index].output[0] for index in axes if body.node[index].op_type == "Conv"}
    for index, node in enumerate(body.node):
        if index in axes:
            weight, axis = graph.constants[node.input[1]], axes[index]
            peaks = np.abs(weight).max(tuple(other for other in range(weight.ndim) if other != axis))
            node.input[0] = quantized(node.input[0], largest[node.input[0]])
            node.input[1] = quantized(node.input[1], peaks, axis)
        elif node.op_type == "Add" and convolved.intersection(node.input):
            # With its shortcut quantized too, a residual block's last convolution, sum and ReLU are one kernel.
            node.input[:] = [done.get((name, None), name) for name in node.input]
        nodes.append(node)
    replace_nodes(body, nodes)


def _channel_axis(node: NodeProto, graph: Graph, precision: str) -> int | None:
    """The axis of the weight's output channels, or None if the node is not to be quantized."""
    if node.op_type not in ("Conv", "MatMul", "Gemm") or node.input[0] in graph.constants:
        return None
    weight = graph.constants.get(node.input[1])
    if weight is None or weight.dtype != np.float32:
        return None
    attributes = {each.name: each.i for each in node.attribute}
    if node.op_type != "Conv":
        return None if weight.ndim != 2 else 0 if attributes.get("transB") else 1
    fits_fp8 = attributes.get("group", 1) == 1 and not any(size % _FP8_CHANNEL_MULTIPLE for size in weight.shape[:2])
    return 0 if precision == "int8" or fits_fp8 else None


def _calibrate(graph: Graph, names: list[str], batches: Iterable[dict[str, Array]]) -> dict[str, Array]:
    """The largest magnitude in each of these tensors, over all batches."""
    probe = Graph(type(graph.proto).FromString(graph.proto.SerializeToString()), graph.constants)
    body: GraphProto = probe.proto.graph
    body.ClearField("output")
    for number, name in enumerate(names):
        body.node.append(helper.make_node("Abs", [name], [f"magnitude__{number}"]))
        body.node.append(helper.make_node("ReduceMax", [f"magnitude__{number}"], [f"peak__{number}"], keepdims=0))
        body.output.append(helper.make_tensor_value_info(f"peak__{number}", TensorProto.FLOAT, []))
    try:
        with tempfile.TemporaryDirectory() as folder:
            session = Session(str(probe.save(Path(folder))))
            peaks = np.max([list(session.run(batch).values()) for batch in batches], axis=0)
    except UserError as error:
        raise UnsupportedError(f"The model cannot be calibrated here; give one that has Q/DQ nodes. {error}") from error
    if not np.isfinite(peaks).all():
        raise UnsupportedError(
            "The model gave NaN or infinity while it was calibrated. Give real data with --calibration."
        )
    return dict(zip(names, peaks, strict=True))


def _scale(peak: Array, precision: str) -> Array:
    scale = np.maximum(np.asarray(peak, np.float64) / _LARGEST[precision], _SMALLEST_SCALE)
    # FP8 has an exponent of its own, so a power of two costs it no digits, and leaves room for larger values.
    return np.asarray(2 ** np.ceil(np.log2(scale)) if precision == "fp8" else scale, np.float32)
