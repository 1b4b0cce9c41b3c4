"""The values of a graph's inner tensors in a run on the CPU, also of those inside If and Loop."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto, helper

from trtscope_collector.models.graph.graph import Graph, replace_nodes
from trtscope_collector.models.graph.in_parallel import run_each
from trtscope_collector.models.graph.runtime import Session, is_plugin
from trtscope_collector.models.graph.scopes import all_graphs, subgraphs, with_inner_nodes
from trtscope_collector.models.tensors import Array

_END = -1  # of one tensor's entry in a log's index, which is its number and then its shape
_LOG_TYPES = (TensorProto.FLOAT, TensorProto.INT64)


def watch(graph: Graph, names: Collection[str], batches: Iterable[Mapping[str, Array]]) -> Iterator[tuple[str, Array]]:
    """Yield these FP32 tensors each time that they are computed: once for each turn of a loop, or not at all.

    Only the nodes that lead to them are run. None may be one of `hidden_tensors`.
    """
    probe = graph.copy()
    body = probe.proto.graph
    outer = {value.name for value in body.input} | {name for node in body.node for name in node.output}
    inner = [name for name in dict.fromkeys(names) if name not in outer]
    plain = [name for name in dict.fromkeys(names) if name in outer]
    logger = _Logger(probe, inner)
    logs = [log for node in body.node if (log := logger.log_node(node))]
    body.ClearField("output")
    body.output.extend(helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in plain)
    body.output.extend(value for log in logs for value in _declared(log))
    if not body.output:
        return
    _drop_unneeded_nodes(body)
    session = Session.of(probe)
    for found in run_each(session.run, batches):
        yield from ((name, found[name]) for name in plain)
        for values, index in logs:
            yield from _read_log(found[values], found[index], inner)


def hidden_tensors(graph: Graph) -> set[str]:
    """Find what `watch` cannot show: tensors that follow a plugin, or lie in a subgraph other than If's and Loop's."""
    after_plugin: set[str] = set()
    enclosed: set[str] = set()
    for node in graph.proto.graph.node:
        within = with_inner_nodes(node)
        if any(is_plugin(each.op_type, each.domain) or not after_plugin.isdisjoint(each.input) for each in within):
            after_plugin |= _made_by(node)
        for each in within:
            if subgraphs(each) and each.op_type not in ("If", "Loop"):
                enclosed |= _made_by(each).difference(each.output)
    return after_plugin | enclosed


def _made_by(node: NodeProto) -> set[str]:
    given = {value.name for inner in subgraphs(node) for graph in all_graphs(inner) for value in graph.input}
    return given | {name for each in with_inner_nodes(node) for name in each.output if name}


def _drop_unneeded_nodes(body: GraphProto) -> None:
    """Remove the nodes that no output needs. ONNX Runtime would run them, and refuse those that it does not know."""
    writers = {name: position for position, node in enumerate(body.node) for name in node.output if name}
    needed: set[int] = set()
    waiting = [value.name for value in body.output]
    while waiting:
        position = writers.get(waiting.pop())
        if position is not None and position not in needed:
            needed.add(position)
            waiting += [name for each in with_inner_nodes(body.node[position]) for name in each.input]
    replace_nodes(body, [body.node[position] for position in sorted(needed)])


class _Logger:
    """Makes subgraphs hand out a log: the watched values in one flat vector, and an index of them in another."""

    def __init__(self, graph: Graph, names: Sequence[str]) -> None:
        self._graph, self._numbers = graph, {name: number for number, name in enumerate(names)}
        self._empty = [graph.add_constant("empty", np.zeros(0, dtype)) for dtype in (np.float32, np.int64)]
        self._minus_one = graph.add_constant("minus_one", np.array([_END], np.int64))

    def log_node(self, node: NodeProto) -> list[str] | None:
        """Give an If or a Loop two more outputs, and return their names. None if nothing in it is watched."""
        if not subgraphs(node) or self._numbers.keys().isdisjoint(_made_by(node).difference(node.output)):
            return None
        log = self._new_log()
        if node.op_type == "If":
            for branch in subgraphs(node):
                branch.output.extend(_declared(self._log_body(branch, self._empty)))
            node.output.extend(log)
            return log
        (body,) = subgraphs(node)
        carried, so_far = len(body.input) - 2, self._new_log()  # after the turn's number and the condition
        outputs = _declared(self._log_body(body, so_far))
        body.input.extend(_declared(so_far))
        node.input[:] = [*node.input, *[""] * (2 - len(node.input)), *self._empty]
        for offset, name in enumerate(log):  # What is carried comes before what is stacked.
            body.output.insert(1 + carried + offset, outputs[offset])
            node.output.insert(carried + offset, name)
        return log

    def _log_body(self, body: GraphProto, start: Sequence[str]) -> list[str]:
        def add(operator: str, *inputs: str, **attributes: int) -> str:
            body.node.append(made := self._graph.node(operator, inputs, "log", **attributes))
            return str(made.output[0])

        values, index = [start[0]], [start[1]]
        own = [*(value.name for value in body.input), *(name for node in body.node for name in node.output)]
        for log in filter(None, [self.log_node(node) for node in body.node]):
            values.append(log[0])
            index.append(log[1])
        for name in filter(self._numbers.__contains__, own):
            number = self._graph.add_constant("number", np.array([self._numbers[name]], np.int64))
            values.append(add("Reshape", name, self._minus_one))
            index += [number, add("Shape", name), self._minus_one]
        return [add("Concat", *values, axis=0), add("Concat", *index, axis=0)]

    def _new_log(self) -> list[str]:
        return [self._graph.fresh_name("log") for _ in _LOG_TYPES]


def _declared(log: Sequence[str]) -> list[ValueInfoProto]:
    return [helper.make_tensor_value_info(name, kind, [None]) for name, kind in zip(log, _LOG_TYPES, strict=True)]


def _read_log(values: Array, index: Array, names: Sequence[str]) -> Iterator[tuple[str, Array]]:
    start = 0
    for entry in np.split(index, np.flatnonzero(index == _END) + 1)[:-1]:
        shape = entry[1:-1]
        end = start + int(shape.prod())
        yield names[entry[0]], values[start:end].reshape(shape)
        start = end
