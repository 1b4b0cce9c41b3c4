"""The items that a case's outputs are judged on, each batch with the reference's outputs and the labels."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from trtscope_collector.cache import Cache, cache_key
from trtscope_collector.models.data.data_file import data_hash, data_shapes
from trtscope_collector.models.data.data_path import known
from trtscope_collector.models.data.inputs import (
    MOST_CHECKED_ITEMS,
    Batch,
    checked_count,
    item_batches,
    numbered_batch,
    take_items,
)
from trtscope_collector.models.graph.in_parallel import run_each
from trtscope_collector.models.model import Model, Reference, Selection
from trtscope_collector.models.reference.original import Original
from trtscope_collector.models.reference.outputs import REVISION
from trtscope_collector.models.shapes import Binding
from trtscope_collector.models.tensors import Array, first_axis_of, load_arrays
from trtscope_results.errors import UserError
from trtscope_results.settings.case import Case

_OUTPUTS_FILE, _LAYOUT_FILE = "outputs", "layout.json"
_SAME_WITHIN = 1e-4  # of an output's largest value. Another batch size may sum in another order.


class JudgedBatch(NamedTuple):
    batch: Batch
    expected: dict[str, Array]  # empty if there is no reference

    @property
    def inputs(self) -> dict[str, Array]:
        return self.batch.inputs


class _Layout(msgspec.Struct, frozen=True):
    batch_size: int = 1
    names: list[str] = []  # The outputs file has these arrays for one batch after another.
    item_axes: dict[str, int | None] = {}
    selections: tuple[Selection, ...] = ()


class _Stored:
    """The reference's outputs in the cache, at one batch size."""

    def __init__(self, folder: Path) -> None:
        self._file = folder / _OUTPUTS_FILE
        self.layout = msgspec.json.decode((folder / _LAYOUT_FILE).read_bytes(), type=_Layout)

    def __iter__(self) -> Iterator[dict[str, Array]]:
        with self._file.open("rb") as file:
            while file.peek(1):
                yield {name: np.load(file) for name in self.layout.names}

    def regrouped(self, layout: _Layout) -> Iterator[dict[str, Array]]:
        """Yield the same items in batches of another size, or nothing if they cannot be told apart."""
        known_axes = self.layout.item_axes or layout.item_axes
        axes = {name: axis for name in layout.names if (axis := known_axes.get(name)) is not None}
        if layout.selections or list(axes) != self.layout.names:
            return
        items = (
            each
            for batch in self
            for each in zip(*(np.split(batch[name], self.layout.batch_size, axes[name]) for name in axes), strict=True)
        )
        with contextlib.suppress(ValueError):  # An output's shape depends on the data.
            while chunk := list(itertools.islice(items, layout.batch_size)):
                parts = zip(*chunk, strict=True)
                yield {name: np.concatenate(each, axes[name]) for name, each in zip(axes, parts, strict=True)}


class JudgedItems:
    """The items to check: all of --eval, else the first of --inputs, else the generated batch. Read batch by batch."""

    def __init__(
        self,
        model: Model,
        case: Case,
        binding: Binding,
        reference: Reference,
        cache: Cache,
        progress: Callable[[int, int], None] = lambda done, total: None,
    ) -> None:
        self.reference, self.batch_size = reference, binding.batch_size
        self._model, self._case, self._binding = model, case, binding
        self._file = case.eval or case.inputs
        self._most = None if case.eval else MOST_CHECKED_ITEMS
        self.count = checked_count(model, case, binding)
        self._stored: _Stored | None = None
        if reference.outputs_path is not None:
            self._stored = self._reference_outputs(Original(model, case, binding, cache), cache, progress)
        self._layout = self._stored.layout if self._stored else _Layout()

    @property
    def selections(self) -> tuple[Selection, ...]:
        return self._layout.selections

    def item_axis(self, name: str, array: Array) -> int | None:
        """The output's axis along which its items lie, or None if they cannot be told apart."""
        return self._layout.item_axes.get(name, first_axis_of(self.batch_size, array))

    def __iter__(self) -> Iterator[JudgedBatch]:
        return map(JudgedBatch, self._batches(), itertools.chain(self._stored or (), itertools.repeat({})))

    def _batches(self) -> Iterator[Batch]:
        if self._file is None:
            return iter([numbered_batch(load_arrays(Path(self.reference.inputs_path)), self._binding, 0, self.count)])
        return item_batches(self._model.inputs, self._binding, self._file, self._case.inputs, self._most)

    def _reference_outputs(self, original: Original, cache: Cache, progress: Callable[[int, int], None]) -> _Stored:
        """Run the items at the first batch size that asks. Other sizes regroup those outputs, where they can."""
        case, inputs = self._case, self._model.inputs
        data = [file and (data_hash(file), known(file).part) for file in (case.eval, case.inputs)]

        def stored(shapes: object, earlier: _Stored | None = None) -> _Stored:
            key = cache_key("items", REVISION, self._model.hash, original.model.hash, data, shapes)
            return _Stored(cache.get(key, lambda folder: self._run_reference(original, folder, progress, earlier)))

        if not self._file or data_shapes(inputs, self._file).keys() != {each.name for each in inputs}:
            return stored(self._binding.shapes)  # What is generated differs with the batch size.
        first = stored(["any batch size", self._binding.item_shapes])
        return first if first.layout.batch_size == self.batch_size else stored(self._binding.shapes, first)

    def _run_reference(
        self, original: Original, folder: Path, progress: Callable[[int, int], None], earlier: _Stored | None
    ) -> None:
        """The first two batches are always run: they show whether an item's outputs depend on those beside it."""
        batches = self._batches()
        first = list(itertools.islice(batches, 2))
        known_outputs = [original.run(batch.inputs, batch.token_mask) for batch in first]
        axes = self._item_axes(original, first[0], known_outputs[0])
        layout = _Layout(self.batch_size, list(known_outputs[0]), axes, original.selections)
        regrouped = earlier.regrouped(layout) if earlier else iter(())
        agree = all(_are_same(each, next(regrouped, {})) for each in known_outputs)

        def with_outputs(batch: Batch, outputs: dict[str, Array] | None) -> JudgedBatch:
            is_full = batch.item_count == self.batch_size
            return JudgedBatch(batch, outputs if outputs and is_full else original.run(batch.inputs, batch.token_mask))

        later = zip(batches, itertools.chain(regrouped if agree else (), itertools.repeat(None)), strict=False)
        judged = itertools.chain(
            map(JudgedBatch, first, known_outputs), run_each(lambda pair: with_outputs(*pair), later)
        )
        with (folder / _OUTPUTS_FILE).open("wb") as file:
            done = 0
            for batch, outputs in judged:
                for name in layout.names:
                    np.save(file, outputs[name])
                done += batch.item_count
                progress(done, self.count)
        (folder / _LAYOUT_FILE).write_bytes(msgspec.json.encode(layout))

    def _item_axes(self, original: Original, batch: Batch, outputs: Mapping[str, Array]) -> dict[str, int | None]:
        """Find each output's axis that grows with the batch. Empty if the model does not run at batch 1 to show it."""
        if self.batch_size == 1:
            return {}
        try:
            alone = original.run(take_items(batch.inputs, self._binding.batch_axes, np.arange(1)))
        except UserError:
            return {}
        axes: dict[str, int | None] = {}
        for name, array in outputs.items():
            sizes = list(zip(array.shape, alone[name].shape, strict=False))
            grown = [axis for axis, (many, one) in enumerate(sizes) if many != one]
            is_batch = len(grown) == 1 and sizes[grown[0]][0] == self.batch_size * sizes[grown[0]][1]
            axes[name] = grown[0] if is_batch else None
        return axes


def _are_same(outputs: Mapping[str, Array], others: Mapping[str, Array]) -> bool:
    def is_same(array: Array, other: Array | None) -> bool:
        if other is None or other.shape != array.shape:
            return False
        largest = np.abs(array[np.isfinite(array)]).max(initial=0)
        return np.allclose(other, array, rtol=0, atol=_SAME_WITHIN * largest * (array.dtype.kind == "f"))

    return all(is_same(array, others.get(name)) for name, array in outputs.items())
