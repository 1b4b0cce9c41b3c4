"""Figures in words."""

import math
import re
from collections.abc import Sequence
from typing import Protocol

from trtscope_results.stats.verdict import Estimate

# Escape sequences could redraw a terminal, and direction marks could reorder a line.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


class Conversion(Protocol):
    """A row, or a converted model."""

    @property
    def quantized_share(self) -> float | None: ...
    @property
    def quantized_note(self) -> str | None: ...
    @property
    def fp32_node_count(self) -> int | None: ...
    @property
    def fp32_nodes(self) -> str | None: ...


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(" ", text)


def figure(value: float) -> str:
    """Three significant digits, or more before the point."""
    if value == 0 or not math.isfinite(value):
        return f"{value:g}"
    magnitude = math.floor(math.log10(abs(float(f"{value:.2e}"))))
    return f"{value:,.{max(2 - magnitude, 0)}f}" if magnitude > -6 else f"{value:.1e}"


def error_bar(estimate: Estimate | None) -> str | None:
    """Its longer side, in percent. Two processes may agree by chance, and "0.0%" would read as exact."""
    if estimate is None or estimate.low is None or estimate.high is None:
        return None
    share = max(estimate.high - estimate.value, estimate.value - estimate.low) / estimate.value
    return f"{max(share, 0.001):.{1 if share < 0.1 else 0}%}"


def near_one(value: float, beside: float = 1.0) -> str:
    """A cosine or a share, with enough digits to show how far it is from 1, and that it is not `beside`."""
    digits = 3 if not 0 < 1 - value < 0.01 else 1 - math.floor(math.log10(1 - value))
    while value != beside and round(value, digits) == beside:
        digits += 1
    return f"{value:.{min(digits, 10)}f}"


def ms(value: float) -> str:
    return f"{figure(value)} ms"


def times(ratio: float) -> str:
    return f"{ratio:.2f}x" if ratio < 3 else f"{ratio:.1f}x" if ratio < 10 else f"{ratio:,.0f}x"


def size(count: int) -> str:
    unit, scale = next((pair for pair in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)) if count >= pair[1]), ("", 0))
    return f"{figure(count / scale)} {unit}" if unit else counted(count, "byte")


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def with_and(words: Sequence[str]) -> str:
    """As in `a, b and c`."""
    *others, last = words
    return f"{', '.join(others)} and {last}" if others else last


def kept_wider(made: Conversion) -> str | None:
    """What a conversion left out of its precision."""
    said = []
    if made.quantized_share is not None and made.quantized_share < 1:
        said.append(f"{min(made.quantized_share, 0.999):.1%} of the weights are quantized. {made.quantized_note}")
    if made.fp32_node_count:
        reasons = ", ".join(re.findall(r"(?:^|; )([a-zA-Z0-9' -]+): ", made.fp32_nodes or ""))
        said.append(f"{counted(made.fp32_node_count, 'node')} stayed FP32 ({reasons}).")
    return " ".join(said) or None
