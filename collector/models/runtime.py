"""ONNX Runtime on the CPU, with its errors in our words."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnxruntime

from collector.errors import CaseFailedError, UnsupportedError, UserError
from collector.models.tensors import Array

_FATAL_ONLY = 4


def session_options(optimization: str) -> Any:
    """`optimization` is DISABLE_ALL, ENABLE_BASIC or ENABLE_ALL."""
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _FATAL_ONLY
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, f"ORT_{optimization}")
    return options


def open_session(path: str, options: Any) -> Any:
    try:
        return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's exceptions share no base class.
        raise explained(error, "load") from error


def explained(error: Exception, action: str) -> UserError:
    cause = re.sub(r"^\[ONNXRuntimeError\] : \d+ : \w+ : (Load model from .* failed:)?", "", str(error))
    cause = " ".join(re.sub(r"\S+\.(cc|h):\d+ .*?\) ", "", cause).split())
    if unknown := re.search(r"No Op registered for (\w+)|:(\w+)\(-?\d+\) is not a registered", cause):
        return CaseFailedError(
            f"The model uses the operator {unknown[1] or unknown[2]}, which ONNX Runtime does not know."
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
        self._session = open_session(path, options)

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        try:
            values = self._session.run(None, dict(inputs))
        except Exception as error:
            raise explained(error, "run") from error
        return tensor_outputs(self._session, values)


def tensor_outputs(session: Any, values: list[Any]) -> dict[str, Array]:
    named = zip(session.get_outputs(), values, strict=True)
    return {tensor.name: value for tensor, value in named if isinstance(value, np.ndarray) and value.dtype.kind != "O"}
