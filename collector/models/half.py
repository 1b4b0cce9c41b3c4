"""An FP32 graph rewritten to compute in FP16 or BF16, with casts wherever a tensor must stay FP32."""

import functools
from collections.abc import Collection

import ml_dtypes
import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, defs, helper, numpy_helper

from collector.models.graph import Graph, replace_nodes, subgraphs
from collector.models.tensors import Array

_FLOAT = TensorProto.FLOAT
_HALF_TYPES = {"fp16": TensorProto.FLOAT16, "bf16": TensorProto.BFLOAT16}
# A quantized kernel may write out its sums before they are scaled, and those overflow FP16. So Q/DQ nodes, the
# operators between them, and these that TensorRT fuses into the same kernel, all keep FP32 types.
_FUSED_AFTER_QUANTIZED = ("Add", "Relu", "Clip")
# Resize's region is a coordinate, not data. These operators' output types are not those of their inputs.
_FP32_PARAMETERS = {("Resize", "T2")}
_NEVER_HALF = ("SequenceConstruct", "SequenceInsert", "SplitToSequence", "Optional", "EyeLike", "Bernoulli",
               "RandomNormalLike", "RandomUniformLike", "Multinomial")  # fmt: skip

_STANDS_FOR_INFINITY = 1e9  # Masks add this much, or FP32's lowest value, to rule a position out.

# For each FP32 tensor of the original graph: its names in the types in which it exists so far.
_Scope = dict[str, dict[int, str]]


def to_half(graph: Graph, precision: str, keep_fp32: Collection[str], native_io: bool) -> None:
    """`keep_fp32` names operators in any letter case."""
    _Rewrite(graph, _HALF_TYPES[precision], {name.lower() for name in keep_fp32}).rewrite(
        graph.proto.graph, {}, native_io
    )


class _Rewrite:
    def __init__(self, graph: Graph, half: int, kept: set[str]) -> None:
        self._graph, self._half, self._kept = graph, half, kept
        self._types = graph.element_types()
        self._constants = dict(graph.constants)
        # Sizes and constants. Arithmetic on these alone stays FP32: BF16 cannot count past 256, and TensorRT folds it.
        self._static = {"", *graph.constants}
        self._dequantized: set[str] = set()
        self._quantized: set[str] = set()  # what quantized kernels write

    def rewrite(self, graph: GraphProto, outer: _Scope, native_io: bool) -> None:
        scope = {name: dict(versions) for name, versions in outer.items()}
        self._constants |= {each.name: numpy_helper.to_array(each) for each in graph.initializer}
        self._static |= {each.name for each in graph.initializer}
        for value in graph.input if native_io else ():
            if value.type.tensor_type.elem_type == _FLOAT:
                value.type.tensor_type.elem_type = self._half
                scope[value.name] = {self._half: value.name}

        nodes: list[NodeProto] = []
        fp32_outputs = set() if native_io else {value.name for value in graph.output}
        for node in graph.node:
            for inner in subgraphs(node):
                self.rewrite(inner, scope, native_io=False)
            half_inputs, half_outputs = self._half_positions(node)
            for position, name in enumerate(node.input):
                if self._types.get(name) == _FLOAT:
                    node.input[position] = self._typed(
                        name, self._half if position in half_inputs else _FLOAT, scope, nodes
                    )
            nodes.append(node)
            for position in half_outputs:
                name = node.output[position]
                scope[name] = {self._half: name}
                if name in fp32_outputs:
                    node.output[position] = self._graph.fresh_name(name)
                    scope[name] = {self._half: node.output[position], _FLOAT: name}
                    nodes.append(helper.make_node("Cast", [node.output[position]], [name], to=_FLOAT))

        for value in graph.output:
            if native_io and scope.get(value.name, {}).get(self._half) == value.name:
                value.type.tensor_type.elem_type = self._half
            elif value.name in outer:  # A branch that hands on a tensor of the graph around it.
                value.name = self._typed(value.name, _FLOAT, scope, nodes)
        graph.ClearField("value_info")
        replace_nodes(graph, nodes)

    def _half_positions(self, node: NodeProto) -> tuple[set[int], list[int]]:
        """Which of the node's inputs and outputs become half, by its operator's type constraints."""
        if node.op_type in ("Shape", "Size"):
            self._static.update(node.output)
            return set() if node.input[0] in self._constants or node.input[0] in self._static else {0}, []
        if self._static.issuperset(node.input) and not subgraphs(node):
            self._static.update(node.output)
            return set(), []
        if self._is_quantized(node):
            return set(), []
        known = all(self._types.get(name) for name in node.input if name)
        if not known or subgraphs(node) or node.op_type.lower() in self._kept or node.domain not in ("", "ai.onnx"):
            return set(), []
        if not all(_fits(self._constants[name], self._half) for name in node.input if name in self._constants):
            return set(), []
        inputs, outputs = _half_parameters(node.op_type, self._graph.opset)

        def parameter(of: tuple[str | None, ...], position: int) -> str | None:
            return of[min(position, len(of) - 1)] if of else None  # The last one may be variadic.

        lowered = {at: parameter(inputs, at) for at, name in enumerate(node.input) if self._types.get(name) == _FLOAT}
        lowered = {at: kind for at, kind in lowered.items() if kind}
        if lowered and node.op_type == "Cast":
            target = next(each for each in node.attribute if each.name == "to")
            if target.i == _FLOAT:
                target.i = self._half
                return {0}, [0]
        follows = [at for at, name in enumerate(node.output) if name and parameter(outputs, at) in lowered.values()]
        self._types |= {node.output[at]: _FLOAT for at in follows}
        return set(lowered), follows

    def _is_quantized(self, node: NodeProto) -> bool:
        data = set(node.input) - self._static
        fused = node.op_type in _FUSED_AFTER_QUANTIZED and data <= self._quantized
        if node.op_type == "DequantizeLinear":
            self._dequantized.update(node.output)
        elif node.op_type == "QuantizeLinear" or fused or data & self._dequantized:
            self._quantized.update(node.output)
        else:
            return False
        return True

    def _typed(self, name: str, wanted: int, scope: _Scope, nodes: list[NodeProto]) -> str:
        versions = scope.setdefault(name, {_FLOAT: name})
        if wanted not in versions and name in self._constants:
            versions[wanted] = self._graph.add_constant(name, _narrowed(self._constants[name], wanted))
        elif wanted not in versions:
            source, versions[wanted] = next(iter(versions.values())), self._graph.fresh_name(name)
            nodes.append(helper.make_node("Cast", [source], [versions[wanted]], to=wanted))
        return versions[wanted]


@functools.cache
def _half_parameters(operator: str, opset: int) -> tuple[tuple[str | None, ...], tuple[str | None, ...]]:
    """For each formal input and output, its type parameter if that may be FP16.

    BF16 follows FP16's rules: TensorRT takes it in operators for which ONNX allows it only from opset 22.
    """
    try:
        schema = defs.get_schema(operator, opset)
    except defs.SchemaError:
        return (), ()
    allowed = {
        each.type_param_str
        for each in schema.type_constraints
        if "tensor(float16)" in each.allowed_type_strs
        and operator not in _NEVER_HALF
        and (operator, each.type_param_str) not in _FP32_PARAMETERS
    }
    inputs, outputs = (
        tuple(each.type_str if each.type_str in allowed else None for each in side)
        for side in (schema.inputs, schema.outputs)
    )
    return inputs, outputs


def _fits(value: Array, element_type: int) -> bool:
    """Whether a constant can be narrowed without changing the model. Some trained variances are in the millions."""
    if value.dtype != np.float32 or not value.size:
        return True
    largest = float(ml_dtypes.finfo(helper.tensor_dtype_to_np_dtype(element_type)).max)
    if -largest <= value.min() <= value.max() <= largest:
        return True
    return bool(np.all((np.abs(value) <= largest) | (np.abs(value) >= _STANDS_FOR_INFINITY)))


def _narrowed(value: Array, element_type: int) -> Array:
    """A mask's huge constant stays finite, and an epsilon stays above zero."""
    dtype = helper.tensor_dtype_to_np_dtype(element_type)
    limits = ml_dtypes.finfo(dtype)
    largest, smallest = np.float32(limits.max), np.float32(limits.smallest_subnormal)
    if value.size == 1 and 0 < abs(value.item()) < smallest:
        value = np.sign(value) * smallest
    if value.size and not -largest <= value.min() <= value.max() <= largest:
        value = np.where(np.isfinite(value), np.clip(value, -largest, largest), value)
    return np.asarray(value).astype(dtype)
