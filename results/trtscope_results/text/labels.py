"""A row's columns and values in words, the same in a terminal and on a page. It is plain text: callers escape it."""

import functools
import re
import zlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from operator import attrgetter
from typing import Any, get_args

from trtscope_results.capabilities import BACKENDS, BASELINES, TORCH, Precision, capabilities
from trtscope_results.phases import PHASES, WARM
from trtscope_results.settings.case import MAIN_TRACK
from trtscope_results.settings.table import COLUMNS, columns_of
from trtscope_results.store.schema import Row
from trtscope_results.text.shape_labels import DIM_PREFIX, ShapeLabels, shapes_label, shapes_order, short_shapes

PRECISIONS = (*get_args(Precision), "mixed", "unknown")

# What the collector does when nothing is said. A label leaves these out.
_USUAL = {"track": MAIN_TRACK, "source": "collector", **{name: column.usual for name, column in COLUMNS.items()}}

# A label has these only where they tell two rows of one model on one device apart.
DATA_FILES = ("inputs_file", "calibration_file")
_DISTINGUISHING = ("item_shapes", "backend", "host", *DATA_FILES, "calibration_hash")
_SETTINGS = tuple(column for column in (*COLUMNS, "track") if column not in _DISTINGUISHING)
_settings_of = attrgetter(*_SETTINGS)
_CALIBRATION = ("calibration_file", "calibration_hash")

# Two rows that are set side by side may differ in these without their settings' labels showing it.
_CONDITIONS = ("model", "device", "backend", "backend_version", "item_shapes", "model_hash", "inputs_file")

_MOSTLY_QUANTIZED = 0.5  # Of the weights. With fewer, an engine is named for the type of the rest.
_ENGINE_MADE_BY = ("precision", *columns_of(["graph", "builder"]))
_built_with = attrgetter(*_ENGINE_MADE_BY)
_SAME_ENGINE = "same engine as "  # With another setting's words after it, it stands among columns, and reads as it is.

_BATCH_RANGE = "a dynamic batch"

_TITLES = {
    "model": "Model",
    "device": "Device",
    "precision": "Precision",
    "batch_size": "Batch size",
    "phase": "Phase",
    "item_shapes": "Item shapes",
    "host": "Host",
    "track": "Track",
    "source": "Source",
    "backend": "Backend",
    "backend_version": "Backend version",
    **{name: column.title for name, column in COLUMNS.items()},
}
_PHRASES = {
    "batch_size": "batch {}",
    "track": "track {}",
    "host": "host {}",
    "backend_version": "version {}",
    "driver_version": "driver {}",
    "model_hash": "model file {:.8}",
}
_UNKNOWN = {"batch_size": "batch unknown", "device": "unknown device"}


def title(column: str) -> str:
    """A column's name on a filter or an axis."""
    return column.removeprefix(DIM_PREFIX) if column.startswith(DIM_PREFIX) else _TITLES[column]


def value_of(row: Row, column: str) -> Any:
    """A column's value, or for `dim.NAME` that dimension's size. Ranges from batch 1 to a row's own are one value."""
    if column == "shape_profile" and _is_batch_range(row.shape_profile, row.input_shapes, row.batch_size):
        return _BATCH_RANGE
    if column.startswith(_SAME_ENGINE):
        return column
    if column.startswith(DIM_PREFIX):
        return (row.dims or {}).get(column.removeprefix(DIM_PREFIX))
    return getattr(row, column)


@functools.lru_cache(1024)
def _is_batch_range(profile: str | None, shapes: str | None, batch_size: int | None) -> bool:
    """Whether a range runs from batch 1 to these shapes, as --gather builds it."""
    least, is_own, rest = (profile or "").removeprefix("min=").partition(f" opt={shapes} max={shapes}")
    sizes = zip(*(re.split(r"[:x,]", each) for each in (least, shapes or "")), strict=False)
    return bool(is_own and not rest) and all(low == own or (low, own) == ("1", str(batch_size)) for low, own in sizes)


def precision_name(precision: str | None) -> str:
    return f"{precision or 'unknown'} precision" if precision in ("mixed", "unknown", None) else str(precision).upper()


def precision_label(*rows: Row) -> str:
    """Name rows of one precision for what ran, as in `FP16 with 8% INT8`, if that is the same for them all."""
    names = {_what_ran(row) for row in rows}
    return names.pop() if len(names) == 1 else precision_name(rows[0].precision)


def _what_ran(row: Row) -> str:
    name, share = precision_name(row.precision), row.quantized_share
    if share is None or share >= _MOSTLY_QUANTIZED or row.unquantized_precision is None:
        return name
    return f"{precision_name(row.unquantized_precision)} with {f'{share:.0%}' if share >= 0.01 else 'under 1%'} {name}"


def phrase(column: str, value: Any) -> str:
    """One value, in words that stand without the column's name. Empty if there is nothing to say."""
    if value is None:
        return _UNKNOWN.get(column, "")
    if column in COLUMNS:
        return COLUMNS[column].words(value)
    if column.startswith(DIM_PREFIX):
        return f"{title(column)} {value}"
    match column:
        case "item_shapes":
            return short_shapes(value)
        case "precision":
            return precision_name(value)
        case "phase":
            return PHASES[value].label
        case "backend":
            return capabilities(value).label if value in (*BACKENDS, *BASELINES) else str(value)
        case "source":
            return "measured here" if value == "collector" else f"from {value}"
    return _PHRASES.get(column, "{}").format(value)


def value_name(column: str, value: Any) -> str:
    """Name a value for an axis or a legend, where a setting's default needs a name too."""
    return phrase(column, value) or f"{title(column)}: default"


def _range_label(row: Row) -> str:
    """A checksum tells one range from another. Filters and the Measurement page have the shapes."""
    if value_of(row, "shape_profile") == _BATCH_RANGE:
        return "" if row.gather else "dynamic batch"
    return f"shape range #{zlib.crc32(row.shape_profile.encode()) % 2**16:04x}" if row.shape_profile else ""


_OWN_WORDS: dict[str, Callable[[Row], str]] = {
    "item_shapes": shapes_label,
    "precision": precision_label,
    "shape_profile": _range_label,
}


def describe(row: Row, columns: Iterable[str], separator: str = " · ") -> str:
    phrases = (_OWN_WORDS[each](row) if each in _OWN_WORDS else phrase(each, value_of(row, each)) for each in columns)
    return separator.join(filter(None, phrases))


def departures(row: Row, columns: Iterable[str], separator: str = " · ") -> str:
    """Describe a row by those of the columns that are not at their defaults."""
    return describe(row, [column for column in columns if value_of(row, column) != _USUAL.get(column, ...)], separator)


def differing(rows: Sequence[Row], columns: Iterable[str]) -> list[str]:
    return [column for column in columns if len(set(map(_reader_of(column), rows))) > 1]


@functools.lru_cache(1024)
def _reader_of(column: str) -> Callable[[Row], Any]:
    """`value_of` for one column, which is several times as quick for a stored one."""
    is_stored = not column.startswith((_SAME_ENGINE, DIM_PREFIX, "shape_profile"))
    return attrgetter(column) if is_stored else functools.partial(value_of, column=column)


def varying(rows: Sequence[Row], columns: Iterable[str]) -> list[str]:
    """The columns that differ, but for a calibration that only follows from the precision."""
    found = differing(rows, columns)
    precisions = {row.precision for row in rows}
    return [
        column
        for column in found
        if column not in _CALIBRATION or len({(row.precision, getattr(row, column)) for row in rows}) > len(precisions)
    ]


def unlike_conditions(a: Row, b: Row) -> str | None:
    """Say what differs between two rows beside their settings, as in `version 1.4 against version 1.6`."""
    columns = differing([a, b], _CONDITIONS)
    if "model" in columns:
        columns = [column for column in columns if column != "model_hash"]
    shapes = ShapeLabels([a, b])

    def said(row: Row, column: str) -> str:
        words = shapes(row) if column == "item_shapes" else describe(row, [column])
        return words or ("generated inputs" if column == "inputs_file" else "none recorded")

    return "; ".join(f"{said(a, column)} against {said(b, column)}" for column in columns) or None


def unusual(row: Row) -> list[str]:
    """The settings in which a row departs from the defaults, but its data files. A baseline is always named as one."""
    found = list(_unusual_among(_settings_of(row)))
    if row.backend == TORCH.name:  # Eager PyTorch never has a graph.
        found = [column for column in found if column != "cuda_graph"]
    return ["backend", *found] if row.is_baseline else found


@functools.lru_cache(4096)
def _unusual_among(values: tuple[object, ...]) -> tuple[str, ...]:
    return tuple(name for name, value in zip(_SETTINGS, values, strict=True) if value not in (None, _USUAL[name]))


def setting_label(row: Row, *also: str) -> str:
    """The precision, the batch size, each setting that is not the default, and the columns in `also`."""
    return departures(row, dict.fromkeys([*_setting_columns(row), *also]), ", ")


def _setting_columns(row: Row) -> list[str]:
    return ["precision", *(["batch_size"] if row.batch_size else []), *unusual(row), "source"]


def shared_settings(rows: Sequence[Row]) -> list[str]:
    """The unusual settings that all the rows share, which a heading can say once. Baselines lack an engine's."""
    engines = [row for row in rows if not row.is_baseline]
    return [column for column in unusual(engines[0]) if not differing(engines, [column])] if engines else []


def case_label(row: Row, *details: str) -> str:
    place = f" on {row.device}" if row.device else ""
    return f"{row.model} ({', '.join([setting_label(row), *details])}){place}"


def series_label(row: Row) -> str:
    phase = None if WARM.has(row) else phrase("phase", row.phase).lower()
    details = describe(row, DATA_FILES, ", "), shapes_label(row), phase, phrase("host", row.host)
    return case_label(row, *filter(None, details))


class Labels:
    """Labels that are as short as they can be while these rows stay distinct."""

    def __init__(self, rows: Iterable[Row]) -> None:
        rows = list(rows)
        self._shapes = ShapeLabels(rows)
        self._engines: dict[object, dict[object, Row]] = defaultdict(dict)  # a row for each setting that built one
        for row in rows:
            if row.engine_hash:
                self._engines[row.model, row.engine_hash][_built_with(row)] = row
        self._values: dict[tuple[object, ...], set[object]] = defaultdict(set)
        for row in rows:
            for column in _DISTINGUISHING:
                value = getattr(row, column)
                if (value or column in DATA_FILES) and not (column == "backend" and row.is_baseline):
                    self._values[self._among(row, column)].add(value)

    def __call__(self, row: Row, *details: str) -> str:
        return case_label(row, *self._told(row), *details)

    def setting(self, row: Row, *details: str, but_for: Collection[str] = ()) -> str:
        """The label under a heading that names the model, the device and the columns `but_for`."""
        columns = [column for column in _setting_columns(row) if column not in but_for]
        return ", ".join([departures(row, columns, ", "), *self._told(row, but_for), *details])

    def subject(self, row: Row) -> str:
        """The heading over a model's rows of one shape on one device."""
        shapes = f" ({self._shapes(row)})" if "item_shapes" in self.distinguishing_columns(row) else ""
        return f"{row.model}{shapes}{f' on {row.device}' if row.device else ''}"

    def _told(self, row: Row, but_for: Collection[str] = ()) -> list[str]:
        columns = [column for column in self.distinguishing_columns(row) if column not in but_for]
        return [self._shapes(row) if each == "item_shapes" else describe(row, [each]) for each in columns]

    def distinguishing_columns(self, row: Row) -> list[str]:
        """The columns that a label of this row needs beside its settings."""
        columns = [
            column
            for column in _DISTINGUISHING
            if getattr(row, column)
            and not (column == "backend" and row.is_baseline)
            and len(self._values.get(self._among(row, column), ())) > 1
        ]
        return [*columns, *self.same_engine(row)]

    def same_engine(self, row: Row) -> list[str]:
        """Say, as a column to describe, that a plainer setting built the very bytes of this row's engine."""
        twins = self._engines.get((row.model, row.engine_hash), {}).values()
        plainest = min(twins, key=_plainness) if len(twins) > 1 else row
        if _built_with(plainest) == _built_with(row):
            return []
        changed = differing([row, plainest], _ENGINE_MADE_BY)
        return [_SAME_ENGINE + (describe(plainest, changed, " and ") or "the default")]

    @staticmethod
    def _among(row: Row, column: str) -> tuple[object, ...]:
        within = {"calibration_hash": row.calibration_file, "calibration_file": row.precision}
        return row.model, row.device, column, within.get(column)


def _plainness(row: Row) -> tuple[object, ...]:
    return len(unusual(row)), [order(column, getattr(row, column)) for column in _ENGINE_MADE_BY]


def order(column: str, value: Any) -> tuple[bool, int, Any]:
    """A sort key: precisions and phases in their customary order, a default before the rest, unknown last."""
    if column == "item_shapes":
        return value is None, 0, shapes_order(value)
    customary = {"precision": PRECISIONS, "phase": tuple(PHASES)}.get(column, (_USUAL.get(column),))
    is_default = value is None and column in COLUMNS and COLUMNS[column].usual is None
    return value is None and not is_default, customary.index(value) if value in customary else len(customary), value


def in_order(rows: Iterable[Row], columns: Sequence[str]) -> list[Row]:
    return sorted(rows, key=lambda row: [order(column, value_of(row, column)) for column in columns])
