"""Where a curve of p99 against rate turns upward."""

from collections.abc import Sequence

from collector.store.schema import Row


def knee(points: Sequence[Row]) -> Row | None:
    """The point with the most rate for its p99 (Kleinrock's power). Past it, the p99 grows faster than the rate.

    `points` are in rising rate. There is none unless both a lower and a higher rate are known to do worse.
    """
    timed = [row for row in points if row.offered_per_s and row.latency_p99_ms]
    best = max(timed, key=lambda row: (row.offered_per_s or 0) / (row.latency_p99_ms or 1), default=None)
    if best is None:
        return None
    rate = best.offered_per_s or 0
    overloaded = [row for row in points if row.load_outcome == "overloaded"]
    has_lower = any((row.offered_per_s or 0) < rate for row in timed)
    has_higher = any((row.offered_per_s or 0) > rate for row in (*timed, *overloaded))
    return best if has_lower and has_higher else None
