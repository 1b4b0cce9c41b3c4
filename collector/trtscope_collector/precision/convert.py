"""A model in the precision that a case asks for. One conversion serves every batch size."""

import functools
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec

from trtscope_collector.cache import Cache, cache_key
from trtscope_collector.models.data.data_file import data_hash
from trtscope_collector.models.data.inputs import MOST_CHECKED_ITEMS, calibration_batches, item_batches, make_inputs
from trtscope_collector.models.graph.graph import MODEL_FILE, Graph, all_nodes
from trtscope_collector.models.graph.runtime import loss
from trtscope_collector.models.graph.scopes import opset_of
from trtscope_collector.models.graph.wiring import Wiring
from trtscope_collector.models.model import Converted, Model
from trtscope_collector.models.shapes import Binding, bind_shapes
from trtscope_collector.models.tensors import FLOAT_TYPES, Array
from trtscope_collector.precision.half.ranges import Range, measure_ranges
from trtscope_collector.precision.half.rewrite import ASKED_FOR, NO_HALF_FORM, prepare_for_bf16, to_half
from trtscope_collector.precision.half.safeguards import Safeguards, find_safeguards
from trtscope_collector.precision.node_names import is_named_by
from trtscope_collector.precision.quantize.placement import CONVOLUTIONS
from trtscope_collector.precision.quantize.rewrite import Quantizer, Recipe, Runtime, prepare_graph
from trtscope_results.capabilities import QUANTIZED, capabilities
from trtscope_results.errors import CaseFailedError, UnsupportedError, UserError
from trtscope_results.settings.case import Case

_REVISION = 7  # It is in the cache's keys. Raise it when a conversion changes.
_SAFEGUARDS_FILE, _FACTS_FILE = "safeguards.json", "facts.json"
_MOST_QUOTED = 400  # characters
_MOST_NAMES_STORED = 100  # for each reason
_BLAMED_NODE = re.compile(r"node name: (.*?)\): ")  # in a message of ONNX's checker


def convert_model(model: Model, case: Case, binding: Binding, cache: Cache, version: str | None = None) -> Converted:
    """Convert a model, or find it in the cache. `version` is the backend's; without it, the newest is assumed."""
    return Converter(model, case, binding, cache, version).converted(case)


class Conversion(msgspec.Struct, frozen=True):
    graph: Graph
    # The nodes that compute on floats or have weights: with the reason for those that stayed wider, else with None.
    fp32_reasons: dict[str, str | None]
    unquantized_reasons: dict[str, str | None]


class Converter:
    """Converts one model for one backend, precision and set of data. What it learns by running the model is reused."""

    def __init__(self, model: Model, case: Case, binding: Binding, cache: Cache, version: str | None) -> None:
        self._model, self._case, self._cache = model, case, cache
        backend = capabilities(case.backend)
        self.precision = case.precision if model.precision == "fp32" else "fp32"  # Here, fp32 changes nothing.
        self.is_quantized = self.precision in QUANTIZED
        # ONNX Runtime has integer kernels only for Q/DQ nodes between FP32 tensors.
        self._float_type = ("fp16" if backend.true_16_bit else "fp32") if self.is_quantized else self.precision
        self._native_io = case.io_precision == "native" and self._float_type != "fp32"
        dynamic = binding.exported_batch is None or binding.rebatched or case.profile is not None
        self._batch_axes = binding.batch_axes if dynamic else {}
        if case.profile and not (case.inputs or case.eval):  # One graph serves the whole range.
            binding = bind_shapes(model.inputs, msgspec.structs.replace(case, shapes={}, batch=None))
        self._binding = binding.at_batch(binding.exported_batch or 1)

        is_int8 = self.precision == "int8"
        self._fp32_around_quantized = is_int8 and backend.writes_unscaled_sums
        fuses_patterns = is_int8 and backend.fuses_quantized_patterns
        convolutions = CONVOLUTIONS if fuses_patterns else ("Conv",)
        self._runtime = Runtime(
            convolutions=() if is_int8 and not backend.builds_int8_convolutions(version) else convolutions,
            fuses_patterns=fuses_patterns,
            fp16_scales=self._float_type == "fp16",
            writes_unscaled_sums=backend.writes_unscaled_sums,
        )
        # TensorRT cannot parse a shape that a float input sets, so the given values become constants.
        sizes = [each.name for each in model.inputs if each.use == "shape" and each.dtype in FLOAT_TYPES]
        given = make_inputs(model.inputs, self._binding, case.inputs) if sizes else {}
        self._fixed = {name: given[name] for name in sizes}
        self._refused: dict[str, str] = {}  # the nodes that ONNX's checker refused in 16 bits

    def converted(self, case: Case) -> Converted:
        """Convert through the cache. The case may differ from the constructor's in its kept nodes and calibration."""

        def make(folder: Path) -> None:
            conversion = self._checked_conversion(case)
            conversion.graph.save(folder)
            (folder / _FACTS_FILE).write_bytes(msgspec.json.encode(self._facts(conversion)))

        # The key has what the ranges decided, and not the ranges: one engine still serves all the shapes of a profile.
        parts = [self._source_key(), self.precision, self._native_io, case.keep_fp32, self.safeguards]
        if self.is_quantized:
            data = self._binding.shapes, _hashes(case.calibration, case.inputs)
            parts += [self._runtime, case.keep_fp16, case.calibration_method, case.smoothing, data]
        key = cache_key("model", *parts)
        folder = self._cache.get(key, make)
        columns = msgspec.json.decode((folder / _FACTS_FILE).read_bytes())
        if self.is_quantized:
            calibration = Path(case.calibration).name if case.calibration else "generated"
            columns |= {"precision_method": "quantized", "unquantized_precision": self._float_type}
            columns |= {"calibration": calibration, "timing_only": case.calibration is None}
        else:
            columns["precision_method"] = "as_given" if self.precision == "fp32" else "converted"
            columns["calibration"] = "model" if self._model.precision in QUANTIZED else None
            columns["timing_only"] = self._model.timing_only
        return Converted(path=str(folder / MODEL_FILE), key=key, **columns)

    def convert(self, case: Case, also_kept: Collection[str] = (), rest_in_fp32: bool = False) -> Conversion:
        """Convert a copy of the graph. `also_kept` names more nodes to leave unquantized, or else in FP32."""
        graph, kept = self.graph.copy(), self._refused | self.safeguards.nodes
        unquantized: dict[str, str | None] = {}
        added: list[str] = []
        if self.is_quantized:
            patterns = (*case.keep_fp32, *case.keep_fp16)
            named = {
                node.name for node in all_nodes(graph.proto.graph) if is_named_by(patterns, node.op_type, node.name)
            }
            recipe = Recipe(case.calibration_method, case.smoothing, named.union(also_kept), set(kept))
            added = self.quantizer.apply(graph, recipe)
            unquantized = {
                each.name: each.obstacle or (ASKED_FOR if each.name in recipe.left_out else None)
                for each in self.quantizer.weighted
            }
        else:
            kept = dict.fromkeys(also_kept, ASKED_FOR) | kept
        if self._float_type == "fp32" or rest_in_fp32:
            return Conversion(graph, {}, unquantized)
        safeguards = Safeguards(kept | dict.fromkeys(added, "added"), self.safeguards.masks)
        reasons = to_half(
            graph, self._float_type, case.keep_fp32, self._native_io, safeguards, self._fp32_around_quantized
        )
        return Conversion(graph, {name: reasons[name] for name in reasons if name not in added}, unquantized)

    def _checked_conversion(self, case: Case) -> Conversion:
        """Convert until ONNX's checker agrees, leaving in FP32 each node that it refuses."""
        while fault := (conversion := self.convert(case)).graph.fault():
            if self._original().fault():  # Runtimes take many an export that the checker refuses.
                break
            lowered = {name for name, reason in conversion.fp32_reasons.items() if reason is None}
            blamed = [name for name in _BLAMED_NODE.findall(fault) if name in lowered and name not in self._refused]
            if not blamed:
                raise CaseFailedError(
                    f"Converting to {self.precision} made an invalid graph. The model is valid, so the fault is"
                    " trtscope's: please report it. Until then, try --keep-fp32 with the operator that is named here,"
                    f" or another precision. ONNX's checker said: {fault[:_MOST_QUOTED]}"
                )
            self._refused |= dict.fromkeys(blamed, NO_HALF_FORM)
        return conversion

    def with_only(self, case: Case, nodes: Collection[str], part: Graph) -> Graph:
        """Convert only these nodes in a part of `graph`, in place. All else stays FP32."""
        if self.is_quantized:
            others = {each.name for each in self.quantizer.weighted}.difference(nodes)
            self.quantizer.apply(part, Recipe(case.calibration_method, case.smoothing, others, self.safeguards.nodes))
        else:
            kept = {node.name: ASKED_FOR for node in all_nodes(part.proto.graph) if node.name not in nodes}
            to_half(part, self.precision, (), False, Safeguards(kept, self.safeguards.masks))
        return part

    @functools.cached_property
    def graph(self) -> Graph:
        """The model, ready to be converted."""
        graph = self._original()
        if self.precision != "fp32" and graph.proto.functions:
            function = graph.proto.functions[0]
            raise UnsupportedError(
                f"The function {function.name} has opset {opset_of(function)}, and ONNX cannot bring it to the model's"
                f" {graph.opset}, so it would stay FP32. Export the model with one opset, or without functions."
            )
        if self.is_quantized:
            prepare_graph(graph)
        elif self.precision == "bf16":
            prepare_for_bf16(graph)
        return graph

    def _original(self) -> Graph:
        graph = Graph.load(Path(self._model.path))
        graph.free_dimensions(self._batch_axes)
        graph.fix_inputs(self._fixed)
        return graph

    @functools.cached_property
    def quantizer(self) -> Quantizer:
        arguments = self._model.inputs, self._binding, self._case.calibration, self._case.inputs
        return Quantizer(self.graph, self.precision, self._runtime, lambda: calibration_batches(*arguments))

    @functools.cached_property
    def safeguards(self) -> Safeguards:
        if self._float_type == "fp32":
            return Safeguards()

        def make(folder: Path) -> None:
            wiring = Wiring(self.graph)
            ranges = self._ranges(wiring) if self._float_type == "fp16" else {}
            found = find_safeguards(wiring, self._float_type, ranges)
            (folder / _SAFEGUARDS_FILE).write_bytes(msgspec.json.encode(found))

        case = self._case
        data = self._binding.shapes, _hashes(case.inputs, case.eval, case.calibration)
        folder = self._cache.get(cache_key("safeguards", self._source_key(), data, loss()), make)
        return msgspec.json.decode((folder / _SAFEGUARDS_FILE).read_bytes(), type=Safeguards)

    def _ranges(self, wiring: Wiring) -> dict[str, Range]:
        """Measure ranges on the timed inputs and each file's first items. Empty if the CPU cannot run the model."""
        inputs, case = self._model.inputs, self._case

        def batches() -> Iterator[dict[str, Array]]:
            yield make_inputs(inputs, self._binding, case.inputs)
            for file in dict.fromkeys(filter(None, (case.inputs, case.eval, case.calibration))):
                for batch in item_batches(inputs, self._binding, file, case.inputs, MOST_CHECKED_ITEMS):
                    yield batch.inputs

        try:
            return measure_ranges(self.graph, wiring, batches())
        except UserError:
            return {}

    def _source_key(self) -> object:
        """What decides `graph`. INT8 and FP8 start from the same one, and so share their safeguards."""
        fixed = {name: value.tolist() for name, value in self._fixed.items()}
        return _REVISION, self._model.hash, self.is_quantized, self._float_type, self._batch_axes, fixed

    def _facts(self, conversion: Conversion) -> dict[str, Any]:
        facts: dict[str, Any] = {}
        if self._float_type != "fp32":
            count = sum(map(bool, conversion.fp32_reasons.values()))
            facts |= {"fp32_node_count": count, "fp32_nodes": _by_reason(conversion.fp32_reasons) or None}
        if self.is_quantized:
            weighted, reasons = self.quantizer.weighted, conversion.unquantized_reasons
            done = [each for each in weighted if reasons[each.name] is None]
            share = sum(each.size for each in done) / sum(each.size for each in weighted)
            left = [reason for reason in reasons.values() if reason]
            note = f"{len(done):,} of {len(weighted):,} convolutions and weight matrices are {self.precision.upper()}"
            note += "".join(f"; {left.count(reason):,} not: {reason}" for reason in dict.fromkeys(left))
            facts |= {"quantized_share": float(f"{share:.4g}"), "quantized_note": f"{note}."}
        return facts


def _hashes(*files: str | None) -> list[str | None]:
    return [file and data_hash(file) for file in files]


def _by_reason(reasons: Mapping[str, str | None]) -> str:
    names = defaultdict(list)
    for name, reason in reasons.items():
        if reason:
            names[reason].append(name)
    parts = []
    for reason, listed in names.items():
        more = f" and {len(listed) - _MOST_NAMES_STORED:,} more" if len(listed) > _MOST_NAMES_STORED else ""
        parts.append(f"{reason}: {', '.join(listed[:_MOST_NAMES_STORED])}{more}")
    return "; ".join(parts)
