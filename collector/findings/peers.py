"""Like with like: the rows that differ from a row in the named columns and in nothing else that bears on time."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter

import msgspec

from collector.findings.wording import ms
from collector.stats.verdict import Difference, Estimate, Metric, estimate_of, judge, shared_metric
from collector.store.schema import SERIES_COLUMNS, Row

# A series lives through new model files and upgrades. A comparison must not reach across one.
_LIKE_COLUMNS = (*SERIES_COLUMNS, "model_hash", "backend_version", "driver_version")

# What is assumed of a ratio without an error bar (--quick, imports): five times the usual spread between processes.
ASSUMED_MARGIN = 1.05

_Key = Callable[[Row], tuple[object, ...]]


def newest_of_each_series(rows: Iterable[Row]) -> list[Row]:
    series = attrgetter(*SERIES_COLUMNS)
    return list({series(row): row for row in sorted(rows, key=attrgetter("measured_at", "id"))}.values())


class Peers:
    """Each series' newest row, where it has timings. Invalid rows count: their timings are real."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self.rows = [row for row in newest_of_each_series(rows) if row.status in ("ok", "invalid")]
        self._indexes: dict[tuple[str, ...], tuple[_Key, dict[tuple[object, ...], list[Row]]]] = {}

    def like(self, row: Row, *but_for: str) -> list[Row]:
        """The row itself is among them."""
        if but_for not in self._indexes:
            key: _Key = attrgetter(*(column for column in _LIKE_COLUMNS if column not in but_for))
            groups = defaultdict(list)
            for each in self.rows:
                groups[key(each)].append(each)
            self._indexes[but_for] = key, groups
        key, index = self._indexes[but_for]
        return index.get(key(row), [])

    def twin(self, row: Row, **values: object) -> Row | None:
        """The row that is like this one but for having these values."""
        wanted = values.items()
        found = (peer for peer in self.like(row, *values) if all(getattr(peer, name) == to for name, to in wanted))
        return next(found, None)

    def fp32_baseline(self, row: Row) -> Row | None:
        """An FP32 engine's native I/O is FP32, and it has no operators to keep in FP32."""
        peers = [peer for peer in self.like(row, "precision", "io_precision", "keep_fp32") if peer.precision == "fp32"]
        return min(peers, key=lambda peer: peer.io_precision != row.io_precision, default=None)


class Ratio(msgspec.Struct, frozen=True):
    """How many times as long `top` took as `bottom`, and how far the error bars let that move."""

    metric: Metric
    top: Estimate
    bottom: Estimate
    difference: Difference

    @property
    def value(self) -> float:
        return self.top.value / self.bottom.value

    @property
    def low(self) -> float:
        percent = self.difference.low_percent
        return self.value / ASSUMED_MARGIN if percent is None else 1 + percent / 100

    @property
    def high(self) -> float:
        percent = self.difference.high_percent
        return self.value * ASSUMED_MARGIN if percent is None else 1 + percent / 100

    def describe(self, top_name: str, bottom_name: str) -> str:
        """Both medians with their error bars."""
        what = "Median latency" if self.metric == "latency" else "Median compute time"
        bars = "" if self.difference.low_percent is not None else " (no error bar)"
        return f"{what}: {top_name} {_with_bar(self.top)}, {bottom_name} {_with_bar(self.bottom)}{bars}."


def ratio_of(top: Row, bottom: Row, metric: Metric | None = None) -> Ratio | None:
    metric = metric or shared_metric(top, bottom)
    above, below = estimate_of(top, metric), estimate_of(bottom, metric)
    return Ratio(metric, above, below, judge(below, above)) if above and below else None


def _with_bar(estimate: Estimate) -> str:
    if estimate.low is None or estimate.high is None:
        return ms(estimate.value)
    margin = max(estimate.high - estimate.value, estimate.value - estimate.low) / estimate.value
    return f"{ms(estimate.value)} ±{margin:.{1 if margin < 0.1 else 0}%}"
