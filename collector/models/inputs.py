"""The values that are fed to a model: the user's, or generated ones that are valid for it."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from collector.errors import UsageError
from collector.models.data_file import data_shapes, read_data
from collector.models.model import InputSpec
from collector.models.shapes import Binding
from collector.models.tensors import FLOAT_TYPES, Array, cast_input, numpy_dtype
from collector.shape_text import format_shape

GENERATED_CALIBRATION_BATCHES = 8
MOST_CALIBRATION_BATCHES = 1024
_LEVELS = 256  # Generated floats are multiples of 1/256 in [0, 1), which FP16 and BF16 hold exactly.
_MASK = re.compile("mask", re.IGNORECASE)
_LENGTH = re.compile(r"len(gth)?s?$", re.IGNORECASE)


def check_data(inputs: Sequence[InputSpec], binding: Binding, file: str | None) -> None:
    """Raise UsageError unless `make_inputs` can feed the binding."""
    held = data_shapes(inputs, file) if file else {}
    for name, shape in held.items():
        wanted, batch_axis = binding.shapes[name], binding.batch_axes.get(name)
        if any(a != b for axis, (a, b) in enumerate(zip(shape, wanted, strict=True)) if axis != batch_axis):
            raise UsageError(
                f"{file} has {name!r} as {format_shape(shape)}, which does not fit {format_shape(wanted)}."
                " Only the batch size may differ: change the shapes or the file."
            )
    for each in inputs:
        if each.use == "shape" and each.name not in held:
            raise UsageError(
                f"Its input {each.name!r} sets a shape, so its values decide the speed. Give them in an .npz file"
                " with --inputs; the other inputs may be left out of it."
            )


def make_inputs(inputs: Sequence[InputSpec], binding: Binding, file: str | None) -> dict[str, Array]:
    """A file's first items, repeated if it has fewer than the batch."""
    return _feed(inputs, binding, read_data(inputs, file) if file else {}, 0)


def calibration_batches(
    inputs: Sequence[InputSpec], binding: Binding, file: str | None, inputs_file: str | None
) -> Iterator[dict[str, Array]]:
    """Every item of the file, or generated data that is not the data that is timed."""
    given = read_data(inputs, inputs_file) if inputs_file else {}
    data = {each.name: given[each.name] for each in inputs if each.use == "shape"}
    count = GENERATED_CALIBRATION_BATCHES
    if file:
        data |= read_data(inputs, file)
        items = max((data[name].shape[axis] for name, axis in binding.batch_axes.items() if name in data), default=1)
        count = min(-(-items // binding.batch_size), MOST_CALIBRATION_BATCHES)
    for number in range(1, count + 1):
        yield _feed(inputs, binding, data, number)


def take_items(arrays: dict[str, Array], batch_axes: dict[str, int], items: Array) -> dict[str, Array]:
    return {
        name: array.take(items, batch_axes[name], mode="wrap") if name in batch_axes else array
        for name, array in arrays.items()
    }


def _feed(inputs: Sequence[InputSpec], binding: Binding, data: dict[str, Array], number: int) -> dict[str, Array]:
    """The batch with this number. NumPy's files cannot hold BF16 or FP8, so those stay FP32 until they are fed."""
    chosen = take_items(data, binding.batch_axes, np.arange(binding.batch_size) + number * binding.batch_size)
    random = np.random.default_rng(number)
    return {
        each.name: cast_input(
            each.name,
            chosen[each.name] if each.name in chosen else _generated(each, inputs, binding, random),
            "fp32" if each.dtype in ("bf16", "fp8") else each.dtype,
        )
        for each in inputs
    }


def _generated(spec: InputSpec, inputs: Sequence[InputSpec], binding: Binding, random: np.random.Generator) -> Array:
    shape = binding.shapes[spec.name]
    if _MASK.search(spec.name) or spec.dtype == "bool":
        return np.ones(shape, bool)
    if spec.dtype in FLOAT_TYPES:
        return np.asarray(random.integers(_LEVELS, size=shape, dtype=np.uint8) / np.float32(_LEVELS), np.float32)
    dtype = numpy_dtype(spec.dtype)
    if spec.table_rows or dtype.itemsize == 1:
        return np.asarray(random.integers(min(spec.table_rows or _LEVELS, np.iinfo(dtype).max + 1), size=shape))
    return np.full(shape, _sequence_length(inputs, binding) if _LENGTH.search(spec.name) else 1, dtype)


def _sequence_length(inputs: Sequence[InputSpec], binding: Binding) -> int:
    """A `lengths` input says that every item fills the model's first dynamic axis."""
    dynamic = (
        binding.shapes[each.name][axis]
        for each in inputs
        for axis, size in enumerate(each.dims)
        if not isinstance(size, int) and axis != binding.batch_axes.get(each.name)
    )
    return next(dynamic, 1)
