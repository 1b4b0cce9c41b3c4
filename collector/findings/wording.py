"""Figures and cases in words."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from collector.store.schema import Row

# Escape sequences could redraw a terminal, and direction marks could reorder a line.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")

# A label leaves these out unless they tell two rows of one model on one device apart.
_TELLING = {"item_shapes": "{}", "backend": "{}", "host": "host {}", "inputs_file": "inputs {}", "plugins": "{}"}


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(" ", text)


def figure(value: float) -> str:
    """Three significant digits, or more before the point."""
    if value == 0 or not math.isfinite(value):
        return f"{value:g}"
    magnitude = math.floor(math.log10(abs(float(f"{value:.2e}"))))
    return f"{value:,.{max(2 - magnitude, 0)}f}" if magnitude > -6 else f"{value:.1e}"


def ms(value: float) -> str:
    return f"{figure(value)} ms"


def times(ratio: float) -> str:
    return f"{ratio:.2f}x" if ratio < 3 else f"{ratio:.1f}x" if ratio < 10 else f"{ratio:,.0f}x"


def size(count: int) -> str:
    unit, scale = next((pair for pair in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)) if count >= pair[1]), ("", 0))
    return f"{figure(count / scale)} {unit}" if unit else counted(count, "byte")


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def precision_name(precision: str) -> str:
    return f"{precision} precision" if precision in ("mixed", "unknown") else precision.upper()


def setting_label(row: Row) -> str:
    """The precision, the batch size, and each setting that is not the default."""
    return ", ".join(_settings(row))


def case_label(row: Row, *details: str) -> str:
    place = f" on {row.device}" if row.device else ""
    return f"{row.model} ({', '.join([*_settings(row), *details])}){place}"


class Labels:
    """Labels that are as short as they can be while these rows stay distinct."""

    def __init__(self, rows: Iterable[Row]) -> None:
        self._values: dict[tuple[str, str | None, str], set[str]] = defaultdict(set)
        for row in rows:
            for column in _TELLING:
                if value := getattr(row, column):
                    self._values[row.model, row.device, column].add(value)

    def __call__(self, row: Row, *details: str) -> str:
        telling = [
            form.format(value)
            for column, form in _TELLING.items()
            if (value := getattr(row, column)) and len(self._values.get((row.model, row.device, column), ())) > 1
        ]
        return case_label(row, *telling, *details)


def _settings(row: Row) -> Iterator[str]:
    yield precision_name(row.precision)
    optional = (
        (row.batch_size, "batch {}"),
        (row.io_precision == "native", "native I/O"),
        (row.cuda_graph is False, "no CUDA graph"),
        (row.tf32 is False, "TF32 off"),
        (row.keep_fp32, "{} kept in FP32"),
        (row.shape_profile, "built for a range of shapes"),
        (row.workspace_mib, "workspace {} MiB"),
        (row.optimization_level is not None and str(row.optimization_level), "optimization level {}"),
        (row.runtime_cache, "runtime cache"),
        (row.copies is False, "no copies"),
        ((row.streams or 1) > 1 and row.streams, "{} streams"),
        (row.dla_core is not None and str(row.dla_core), "DLA core {}"),
        (row.power_mode, "power mode {}"),
        (row.source != "collector" and row.source, "from {}"),
        (row.track != "main" and row.track, "track {}"),
    )
    yield from (form.format(value) for value, form in optional if value)
