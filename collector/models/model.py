"""What is known of a model once it has been opened. This module is light: it does not import ONNX."""

from typing import Literal

import msgspec

from collector.shape_text import Shape

Dimension = int | str | None  # a fixed size, a dynamic one's name, or a dynamic one with no name


class InputSpec(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    dtype: str
    dims: tuple[Dimension, ...]
    default_shape: Shape | None = None  # Only built-in models and saved engines have one.
    use: Literal["index", "shape"] | None = None  # what the graph does with an integer input
    table_rows: int | None = None  # the smallest table that it indexes


class Model(msgspec.Struct, frozen=True, kw_only=True):
    path: str
    hash: str
    precision: str
    inputs: tuple[InputSpec, ...]
    size_bytes: int
    operators: tuple[str, ...] = ()


class Converted(msgspec.Struct, frozen=True, kw_only=True):
    """A model as a builder gets it. All but `path` and `key` are the store's columns."""

    path: str
    key: str
    precision_method: str
    unquantized_precision: str | None = None
    calibration: str | None = None
    timing_only: bool = False


class Reference(msgspec.Struct, frozen=True, kw_only=True):
    """A case's inputs, and the outputs that they should give or else why those are not known."""

    inputs_path: str
    outputs_path: str | None = None
    note: str | None = None
