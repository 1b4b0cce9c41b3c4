"""Two sets of rows, set against each other over the cases that both have."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from operator import attrgetter

from collector.stats.verdict import Difference, Metric, estimate_of, judge, shared_metric
from collector.store.schema import SERIES_COLUMNS, SETTING_COLUMNS, Row
from dashboard.analysis.changes import Change, what_changed

# Where a case ran, as opposed to what it did.
_PLACE_COLUMNS = ("track", "host", "source", "device", "backend", "power_mode")
VERDICTS = ("broken", "slower", "faster", "same", "too noisy", "mended", "not timed")


@dataclass(frozen=True)
class Pair:
    a: Row
    b: Row
    metric: Metric
    difference: Difference | None

    @property
    def verdict(self) -> str:
        """On B. Wrong outputs are never called faster."""
        if (self.a.status == "ok") != (self.b.status == "ok"):
            return "broken" if self.a.status == "ok" else "mended"
        return self.difference.verdict if self.difference else "not timed"

    @property
    def times_ms(self) -> tuple[float | None, float | None]:
        return getattr(self.a, f"{self.metric}_p50_ms"), getattr(self.b, f"{self.metric}_p50_ms")

    @property
    def change_percent(self) -> float | None:
        return self.difference.change_percent if self.difference else None

    def fails(self, percent: float) -> bool:
        return self.verdict == "broken" or (self.verdict == "slower" and (self.change_percent or 0) > percent)


@dataclass(frozen=True)
class Comparison:
    pairs: list[Pair]  # the worst first
    only_a: list[Row]
    only_b: list[Row]

    @property
    def counts(self) -> Counter[str]:
        return Counter(pair.verdict for pair in self.pairs)

    @property
    def changes(self) -> list[Change]:
        """What differs within pairs, the commonest first."""
        seen = Counter(change for pair in self.pairs for change in what_changed(pair.a, pair.b))
        return [change for change, _ in seen.most_common()]


def compare(a: Sequence[Row], b: Sequence[Row], chosen_by: Collection[str] = ()) -> Comparison:
    """Rows match if they differ only in what sets the two sides apart. `chosen_by` are the columns asked for."""

    def values(rows: Sequence[Row], column: str) -> set[object]:
        return {getattr(row, column) for row in rows}

    free = {c for c in SERIES_COLUMNS if c in (*_PLACE_COLUMNS, *chosen_by) and values(a, c).isdisjoint(values(b, c))}
    # trtexec logs do not record every setting, and the CPU has no CUDA graph. Those cannot be asked to agree.
    if "source" in free or ("backend" in free and "cpu" in values([*a, *b], "backend")):
        free |= {"copies", *(c for c in SETTING_COLUMNS if {None} in (values(a, c), values(b, c)))}
    # A failed row may lack its shapes, and is matched without them.
    unopened = {row.model for row in (*a, *b) if row.item_shapes is None and row.status != "ok"}

    sides: dict[tuple[object, ...], tuple[list[Row], list[Row]]] = defaultdict(lambda: ([], []))
    variant = attrgetter(*(c for c in SERIES_COLUMNS if c not in free & {"host", "track"}))
    for side, rows in enumerate((a, b)):
        preferred_last = sorted(rows, key=lambda row: (row.track == "main", row.measured_at))
        for row in {variant(row): row for row in preferred_last}.values():
            skipped = free | {"item_shapes", "batch_size"} if row.model in unopened else free
            sides[tuple(getattr(row, c) for c in SERIES_COLUMNS if c not in skipped)][side].append(row)
    pairs = [
        _pair(first, second)
        for firsts, seconds in sides.values()
        for first in firsts
        for second in seconds
        if first.id != second.id and _alike(first, second, free)
    ]
    pairs.sort(key=lambda pair: (VERDICTS.index(pair.verdict), -abs(pair.change_percent or 0)))
    matched = {row.id for pair in pairs for row in (pair.a, pair.b)}
    return Comparison(pairs, *([row for row in rows if row.id not in matched] for rows in (a, b)))


def _alike(a: Row, b: Row, free: set[str]) -> bool:
    unknown = any(row.item_shapes is None and row.status != "ok" for row in (a, b))
    return all(
        getattr(a, column) == getattr(b, column) or (unknown and None in (getattr(a, column), getattr(b, column)))
        for column in ("item_shapes", "batch_size")
        if column not in free
    )


def _pair(a: Row, b: Row) -> Pair:
    metric = shared_metric(a, b) if {a.status, b.status} <= {"ok", "invalid"} else "latency"
    first, second = estimate_of(a, metric), estimate_of(b, metric)
    return Pair(a, b, metric, judge(first, second) if first and second else None)
