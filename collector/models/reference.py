"""The outputs that a case should give: ONNX Runtime's, on the original model. They also confirm a new batch size."""

import tempfile
from pathlib import Path

import numpy as np

from collector.cache import Cache, cache_key, content_hash
from collector.case import Case
from collector.errors import UnsupportedError, UserError
from collector.models.graph import Graph
from collector.models.inputs import make_inputs, take_items
from collector.models.model import Model, Reference
from collector.models.runtime import Session
from collector.models.shapes import Binding
from collector.models.tensors import Array, save_arrays

_INPUTS_FILE, _OUTPUTS_FILE, _NOTE_FILE = "inputs.npz", "outputs.npz", "note.txt"
_SAME_ITEM_WITHIN = 0.01  # Another batch size may sum in another order. A wrong one mixes the items up.
_ADVICE = "Export it with a dynamic batch axis."


def reference_data(model: Model, case: Case, binding: Binding, cache: Cache) -> Reference:
    def make(folder: Path) -> None:
        inputs = make_inputs(model.inputs, binding, case.inputs)
        save_arrays(folder / _INPUTS_FILE, inputs)
        outputs = _rebatched(model, binding, inputs) if binding.rebatched else _as_exported(model, binding, inputs)
        if isinstance(outputs, UserError):
            (folder / _NOTE_FILE).write_text(f"There is no reference. {outputs}", encoding="utf-8")
        else:
            save_arrays(folder / _OUTPUTS_FILE, outputs)

    data_hash = content_hash(Path(case.inputs)) if case.inputs else None
    folder = cache.get(cache_key("reference", model.hash, binding.shapes, data_hash), make)
    inputs_path = str(folder / _INPUTS_FILE)
    if (folder / _NOTE_FILE).exists():
        return Reference(inputs_path=inputs_path, note=(folder / _NOTE_FILE).read_text(encoding="utf-8"))
    return Reference(inputs_path=inputs_path, outputs_path=str(folder / _OUTPUTS_FILE))


def _as_exported(model: Model, binding: Binding, inputs: dict[str, Array]) -> dict[str, Array] | UserError:
    """The outputs, or why there are none. An axis may be declared dynamic while the graph only allows batch 1."""
    try:
        session = Session(model.path)
        try:
            return session.run(inputs)
        except UserError as error:
            failure = error
        session.run(take_items(inputs, binding.batch_axes, np.arange(1)))
    except UserError as error:
        return error
    raise UnsupportedError(f"The model runs at batch 1, but not at {binding.batch_size}. {_ADVICE} {failure}")


def _rebatched(model: Model, binding: Binding, inputs: dict[str, Array]) -> dict[str, Array]:
    """The last items must come out of the rebatched graph as they do out of the original."""
    exported, batch_size = binding.exported_batch or 1, binding.batch_size
    refusal = f"The model was exported at batch {exported}, and its graph does not allow batch {batch_size}. {_ADVICE}"
    items = (np.arange(exported) + max(batch_size - exported, 0)) % batch_size
    try:
        original = Session(model.path).run(take_items(inputs, binding.batch_axes, items))
    except UserError as error:
        raise UnsupportedError(
            f"The model was exported at batch {exported}, and nothing confirms that it allows {batch_size}."
            f" {_ADVICE} {error}"
        ) from error
    graph = Graph.load(Path(model.path))
    graph.free_dimensions(binding.batch_axes)
    try:
        with tempfile.TemporaryDirectory() as folder:
            outputs = Session(str(graph.save(Path(folder)))).run(inputs)
    except UserError as error:
        raise UnsupportedError(refusal) from error
    if not all(_holds_items(outputs[name], original[name], items, batch_size) for name in original):
        raise UnsupportedError(refusal)
    return outputs


def _holds_items(rebatched: Array, original: Array, items: Array, batch_size: int) -> bool:
    for axis, size in enumerate(rebatched.shape):
        if size % batch_size == 0:
            by_item = rebatched.reshape(
                *rebatched.shape[:axis], batch_size, size // batch_size, *rebatched.shape[axis + 1 :]
            )
            found = by_item.take(items, axis).astype(np.float64)
            if found.size == original.size and rebatched.shape[:axis] == original.shape[:axis]:
                expected = original.astype(np.float64).reshape(found.shape)
                scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
                if np.allclose(found, expected, rtol=0, atol=_SAME_ITEM_WITHIN * scale, equal_nan=True):
                    return True
    return False
