"""Columns and their values in the words that people use. All of it is plain text: the caller escapes it."""

import math
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

from collector.findings import wording
from collector.findings.wording import counted, figure
from collector.store.schema import SETTING_COLUMNS, Row

MISSING = "\N{EN DASH}"
TIMES = "\N{MULTIPLICATION SIGN}"

PRECISIONS = ("fp32", "fp16", "bf16", "int8", "fp8", "mixed", "unknown")
PHASES = {"warm": "Warm", "idle": "Idle", "after_build": "After build", "cold": "Cold"}
BACKENDS = {"tensorrt": "TensorRT", "tensorrt-rtx": "TensorRT-RTX", "cpu": "ONNX Runtime"}

# What the collector does when nothing is said. A label leaves these out unless a neighbour differs.
_USUAL = {"io_precision": "fp32", "cuda_graph": True, "tf32": True, "copies": True, "streams": 1, "track": "main"}

_SWITCHES = {"cuda_graph": "CUDA graph", "tf32": "TF32", "runtime_cache": "runtime cache", "copies": "copies"}
_PHRASES = {
    "batch_size": "batch {}",
    "track": "track {}",
    "backend_version": "version {}",
    "model_hash": "model file {:.8}",
    "power_mode": "power mode {}",
    "keep_fp32": "{} in FP32",
    "shape_profile": "built for {}",
    "workspace_mib": "workspace {} MiB",
    "optimization_level": "optimization level {}",
    "plugins": "plugins {}",
    "inputs_file": "inputs {}",
    "idle_gap_s": "{:g} s gaps",
    "streams": "{} streams",
    "dla_core": "DLA {}",
}
_UNKNOWN = {"batch_size": "batch unknown", "device": "unknown device"}


def number(value: float | None) -> str:
    return MISSING if value is None or not math.isfinite(value) else figure(value)


def quantity(value: float | None, unit: str) -> str:
    if value is None or not math.isfinite(value):
        return MISSING
    if unit == "ms" and abs(value) >= 1000:
        return f"{number(value / 1000)} s"
    return f"{number(value)} {unit}"


def duration(time_ms: float | None) -> str:
    return quantity(time_ms, "ms")


def size(count_bytes: int | None) -> str:
    return MISSING if count_bytes is None else wording.size(count_bytes)


def moment(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M} UTC"


def age(time: datetime, now: datetime) -> str:
    seconds = (now - time).total_seconds()
    for unit, length_s in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= length_s:
            return f"{counted(int(seconds // length_s), unit)} ago"
    # A host's clock may run a little ahead of this one.
    return "just now" if seconds > -300 else "dated in the future"


def shorten(text: str, length: int) -> str:
    """Cut from the middle: long names tend to differ at their ends."""
    if len(text) <= length:
        return text
    return f"{text[: length // 2]}…{text[-((length - 1) // 2) :]}"


def precision_name(precision: str | None) -> str:
    return {None: "Unknown", "unknown": "Unknown", "mixed": "Mixed"}.get(precision) or str(precision).upper()


def phrase(column: str, value: Any) -> str:
    """One value, in words that stand without the column's name. Empty if there is nothing to say."""
    if value is None:
        return _UNKNOWN.get(column, "")
    if column in _SWITCHES:
        return f"{_SWITCHES[column]} {'on' if value else 'off'}"
    match column:
        case "precision":
            return "unknown precision" if value == "unknown" else precision_name(value)
        case "phase":
            return PHASES.get(value, str(value))
        case "backend":
            return BACKENDS.get(value, str(value))
        case "io_precision":
            return f"{'native' if value == 'native' else precision_name(value)} I/O"
        case "source":
            return "imported" if value == "trtexec" else "measured here" if value == "collector" else str(value)
        case "streams" if value == 1:
            return "1 stream"
    return _PHRASES.get(column, "{}").format(value)


def describe(row: Row, columns: Iterable[str]) -> str:
    return " · ".join(filter(None, (phrase(column, getattr(row, column)) for column in columns)))


def departures(row: Row, columns: Iterable[str]) -> str:
    """`describe`, without the settings that are at their defaults."""
    return describe(row, [column for column in columns if getattr(row, column) != _USUAL.get(column, ...)])


def differing(rows: Sequence[Row], columns: Iterable[str]) -> list[str]:
    return [column for column in columns if len({getattr(row, column) for row in rows}) > 1]


def unusual(row: Row) -> list[str]:
    """The settings in which a row departs from the defaults."""
    return [column for column in (*SETTING_COLUMNS, "track") if getattr(row, column) not in (None, _USUAL.get(column))]


def marks(row: Row) -> list[str]:
    """What must be said wherever a row is shown."""
    return [
        *([row.status] if row.status != "ok" else []),
        *(["imported"] if row.source == "trtexec" else []),
        *(["timing only"] if row.timing_only and row.timing_count else []),
    ]


def order(column: str, value: Any) -> tuple[bool, int, Any]:
    """A sort key: precisions and phases in their customary order, a default before the rest, unknown last."""
    customary = {"precision": PRECISIONS, "phase": tuple(PHASES)}.get(column, (_USUAL.get(column),))
    return value is None, customary.index(value) if value in customary else len(customary), value


def in_order(rows: Iterable[Row], columns: Sequence[str]) -> list[Row]:
    return sorted(rows, key=lambda row: [order(column, getattr(row, column)) for column in columns])
