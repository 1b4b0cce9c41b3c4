"""What a `load` row is evidence of."""

from collector.store.schema import Row


def assured_p99_ms(row: Row) -> float | None:
    """The p99 to plan with, under random arrivals: the upper end of its interval, if it has one.

    A row whose streams were kept busy had no queue, so it has none. Nor has one that was not steady.
    """
    if row.offered_per_s is None or row.load_outcome != "steady":
        return None
    return row.latency_p99_high_ms or row.latency_p99_ms


def holds(row: Row, p99_ms: float) -> bool:
    """Whether the row shows that its rate is served within this p99."""
    assured_ms = assured_p99_ms(row)
    return assured_ms is not None and assured_ms <= p99_ms


def is_search_answer(row: Row) -> bool:
    """The last rate that a search tried in fresh processes. It found one only if that `holds` the budget."""
    return row.p99_budget_ms is not None and row.search_step is None and row.soak_s is None
