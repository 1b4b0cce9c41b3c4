"""The fastest of some rows. A row ties with it unless `compare` would call it slower."""

import math
from collections.abc import Callable, Sequence

from trtscope_results.stats.intervals import t_95
from trtscope_results.stats.verdict import Estimate, estimate_of, judge
from trtscope_results.store.schema import Row

TIE_RULE = "A tie goes to the lower error, then the lower latency."
EQUALLY_ACCURATE = 1.1  # Output errors within this factor of each other: another batch size moves one as much.


def item_time(row: Row) -> Estimate | None:
    """One over `items_per_s`. That has no error bar, so it gets the wider of the compute time's and the latency's.

    Requests back to back are no slower than one at a time. Any excess is noise, and adds that much standard error.
    """
    if row.items_per_s is None or not 0 < row.items_per_s < math.inf:
        return None
    time = 1 / row.items_per_s
    bars = [
        (each.low / each.value, each.high / each.value)
        for each in (estimate_of(row, "compute"), estimate_of(row, "latency"))
        if each and each.low is not None and each.high is not None
    ]
    if not bars:
        return Estimate(time)
    low, high = max(bars, key=lambda bar: bar[1] - bar[0])
    excess = max(time - (row.latency_p50_ms or math.inf) / 1000 / (row.batch_size or 1), 0)
    noise = excess * t_95(Estimate(time, process_count=row.process_count).freedom)
    return Estimate(time, max(time * low - noise, 0), time * high + noise, row.process_count)


def leaders(rows: Sequence[Row], time_of: Callable[[Row], Estimate | None]) -> list[Row]:
    """The fastest row and those that tie with it. The first is the most accurate and, among equals, the quickest.

    A row that is both slower and less accurate than another is never the first. The rest follow, fastest first.
    """
    timed = [(row, time) for row in rows if (time := time_of(row))]
    if not timed:
        return []
    least = min((time for _, time in timed), key=lambda time: time.value)
    tied = [(row, time.value) for row, time in timed if judge(least, time).verdict != "slower"]
    enough = EQUALLY_ACCURATE * min(_error(row) for row, _ in tied)

    def rank(row: Row, time: float) -> tuple[bool, float, float, str]:
        is_beaten = any(its_time < time and _error(other) < _error(row) for other, its_time in tied)
        return is_beaten, max(_error(row), enough), row.latency_p50_ms or 0, row.id

    first, *rest = sorted(tied, key=lambda pair: rank(*pair))
    return [row for row, _ in (first, *sorted(rest, key=lambda pair: pair[1]))]


def _error(row: Row) -> float:
    return float("inf") if row.output_error is None else row.output_error
