"""ONNX Runtime on the CPU, with its errors in our words.

It is imported only when a graph is run: on some boards the import itself aborts the process.
"""

import importlib
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from trtscope_collector.models.tensors import Array, cast_input
from trtscope_results.errors import CaseFailedError, UnsupportedError, UserError
from trtscope_results.tensorrt_messages import built_in_plugin_advice

if TYPE_CHECKING:
    from trtscope_collector.models.graph.graph import Graph

_FATAL_ONLY = 4
_DTYPES = {"float": "fp32", "float16": "fp16", "bfloat16": "bf16", "double": "fp64"}


_unusable_cause: str | None = None


def mark_unusable(cause: str) -> None:
    """Make every later graph run fail with this cause. For a worker that replaces one that died in ONNX Runtime."""
    global _unusable_cause
    _unusable_cause = cause


def loss() -> str | None:
    """Return the cause given to `mark_unusable`, if any. It is in the key of all that is cached without a run."""
    return _unusable_cause


def _onnxruntime() -> Any:
    if _unusable_cause is not None:
        raise CaseFailedError(f"ONNX Runtime does not work on this host, or with this model. {_unusable_cause}")
    try:
        return importlib.import_module("onnxruntime")
    except ImportError as error:
        raise SystemExit(f"ImportError: {error}") from None  # The supervisor then treats it as it does an abort.


def is_onnx_runtimes_own(operator: str, domain: str) -> bool:
    """Whether an operator is one that ONNX Runtime adds to ONNX, such as those that its optimizer fuses."""
    return domain.startswith("com.microsoft") or operator == "SimplifiedLayerNormalization"


def is_plugin(operator: str, domain: str) -> bool:
    """Whether an operator is neither ONNX's nor ONNX Runtime's."""
    from onnx import defs  # A timed process needs no ONNX.

    return not (defs.has(operator, "" if domain == "ai.onnx" else domain) or is_onnx_runtimes_own(operator, domain))


def session_options(optimization: str) -> Any:
    """Make quiet session options. `optimization` is DISABLE_ALL, ENABLE_BASIC or ENABLE_ALL."""
    onnxruntime = _onnxruntime()
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _FATAL_ONLY
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, f"ORT_{optimization}")
    return options


def open_session(path: str, options: Any) -> Any:
    try:
        return _onnxruntime().InferenceSession(path, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's exceptions share no base class.
        raise explained(error, "load") from error


def explained(error: Exception, action: str) -> UserError:
    cause = re.sub(r"^\[ONNXRuntimeError\] : \d+ : \w+ : (Load model from .* failed:)?", "", str(error))
    cause = " ".join(re.sub(r"\S+\.(cc|h):\d+ .*?\) ", "", cause).split())
    if unknown := re.search(r"No Op registered for (\w+)|:(\w+)\(-?\d+\) is not a registered", cause):
        operator = unknown[1] or unknown[2]
        if advice := built_in_plugin_advice(operator):
            return UnsupportedError(f"ONNX Runtime does not know the operator {operator}. {advice}")
        return CaseFailedError(
            f"The model uses the operator {operator}, which ONNX Runtime does not know."
            " Export the model without it, or time it under TensorRT with --plugin."
        )
    if "NOT_IMPLEMENTED" in str(error):
        return UnsupportedError(f"ONNX Runtime has no CPU kernel for this model in this precision: {cause}")
    return CaseFailedError(f"ONNX Runtime could not {action} the model: {cause}")


class Session:
    """Runs a graph as it is written, for its values and not for its speed."""

    def __init__(self, path: str) -> None:
        options = session_options("DISABLE_ALL")
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # Other workers need the cores.
        options.execution_order = _onnxruntime().ExecutionOrder.PRIORITY_BASED  # so that probes free tensors early
        self._session = open_session(path, options)
        self._input_types = {each.name: tensor_dtype(each.type) for each in self._session.get_inputs()}

    @classmethod
    def of(cls, graph: "Graph") -> "Session":
        with tempfile.TemporaryDirectory() as folder:
            return cls(str(graph.save(Path(folder))))

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """Inputs that the graph does not take are left out, and the others are cast to its types."""
        types = self._input_types
        feed = {name: cast_input(name, value, types[name]) for name, value in inputs.items() if name in types}
        try:
            values = self._session.run(None, feed)
        except Exception as error:
            raise explained(error, "run") from error
        return tensor_outputs(self._session, values)


def tensor_outputs(session: Any, values: list[Any]) -> dict[str, Array]:
    """The outputs that are numeric tensors, by name. They stay valid once the inputs are freed."""
    input_names, outputs = {each.name for each in session.get_inputs()}, {}
    for tensor, value in zip(session.get_outputs(), values, strict=True):
        if isinstance(value, np.ndarray) and value.dtype.kind != "O":
            # For an input that is also an output, ONNX Runtime 1.23 gives the input's memory and does not hold it.
            outputs[tensor.name] = np.require(value, requirements="O") if tensor.name in input_names else value
    return outputs


def tensor_dtype(described: str) -> str:
    """Our name for a type that ONNX Runtime describes as `tensor(float)`."""
    name = described.removeprefix("tensor(").removesuffix(")")
    return _DTYPES.get(name, name)
