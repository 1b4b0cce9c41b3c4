"""The setting that gives the most items a second within a latency budget and an error tolerance."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter

from collector.findings.wording import figure, ms
from collector.store.schema import Row

# For a p99 from one process, which has no bound of its own. Between processes it moves by a few percent.
ASSUMED_P99_MARGIN = 1.1
_MATTERS = 1.05  # A condition is named if it changes a figure by this factor.


@dataclass(frozen=True)
class Apart:
    row: Row
    reason: str


@dataclass(frozen=True)
class Choice:
    """For one device and one size of item."""

    device: str | None
    item_shapes: str | None
    fitting: list[Row]  # the best first
    too_slow: list[Row]  # the nearest first
    apart: list[Apart]  # never recommended, however fast

    @property
    def best(self) -> Row | None:
        return self.fitting[0] if self.fitting else None


def p99_bound_ms(row: Row) -> float | None:
    return row.latency_p99_high_ms or (row.latency_p99_ms and row.latency_p99_ms * ASSUMED_P99_MARGIN)


def choose(rows: Sequence[Row], p99_ms: float, max_error: float | None = None) -> list[Choice]:
    """`rows` are the newest of one model's series."""
    groups = defaultdict(list)
    for row in rows:
        if row.phase == "warm" and row.status in ("ok", "invalid"):
            groups[row.device, row.item_shapes].append(row)
    choices = []
    for (device, item_shapes), group in groups.items():
        hashed = [row for row in group if row.model_hash and row.track == "main"]
        newest_hash = max(hashed, key=attrgetter("measured_at")).model_hash if hashed else None
        reasons = [(row, _unfit(row, max_error, newest_hash)) for row in group]
        fit = sorted((row for row, reason in reasons if reason is None), key=lambda row: p99_bound_ms(row) or 0)
        within = [row for row in fit if (p99_bound_ms(row) or 0) <= p99_ms]
        apart = [Apart(row, reason) for row, reason in reasons if reason]
        best_first = sorted(within, key=lambda row: -(row.items_per_s or 0))
        choices.append(Choice(device, item_shapes, best_first, fit[len(within) :], apart))
    return sorted(choices, key=lambda choice: (choice.device or "", choice.item_shapes or ""))


def _unfit(row: Row, max_error: float | None, newest_hash: str | None) -> str | None:
    if row.status == "invalid":
        return "invalid: failed the output check"
    if row.output_check != "pass":
        return "unchecked: no reference outputs"
    if row.timing_only:
        return "timing only: no real calibration"
    if max_error is not None and (row.output_error or 0) > max_error:
        return f"its error of {row.output_error:.2g} is over {max_error:g}"
    if newest_hash and row.model_hash != newest_hash:
        return "measured with another model file than the newest"
    if p99_bound_ms(row) is None or not row.items_per_s:
        return "too few timings for a p99"
    return None


def conditions(row: Row, p99_ms: float) -> Iterator[str]:
    """What an application must do to get a row's figures, and what to know about them."""
    plain_ms, latency_ms = row.probe_latency_p50_ms, row.latency_p50_ms or 0
    if row.cuda_graph_used and plain_ms and plain_ms > _MATTERS * latency_ms:
        over = ", which is over the budget" if plain_ms > p99_ms else ""
        yield f"A CUDA graph. With plain launches the median is {ms(plain_ms)}{over}."
    if row.io_precision_used not in (None, "fp32"):
        yield f"Buffers in the engine's own types ({row.io_precision_used}), not FP32."
    if (row.batch_size or 1) > 1:
        yield f"Full batches of {row.batch_size}. The time to gather one is not counted."
    if (
        row.items_per_s
        and latency_ms
        and (alone := 1000 * (row.batch_size or 1) / latency_ms) * _MATTERS < row.items_per_s
    ):
        yield f"Copies that overlap inference. One request at a time gives {figure(alone)} items/s."
    if row.power_mode:
        yield f"The power mode {row.power_mode}."
    if row.track != "main":
        yield f"What the track {row.track} stands for; it ran on {row.backend} {row.backend_version}."
    if row.latency_p99_high_ms is None:
        yield f"A p99 with no error bar, to which {ASSUMED_P99_MARGIN - 1:.0%} was added."
