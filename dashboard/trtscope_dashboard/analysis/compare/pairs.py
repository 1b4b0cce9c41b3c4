"""Two sets of rows, set against each other over the cases that both have."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import product
from operator import attrgetter, ne

import msgspec

from trtscope_dashboard.analysis.changes import Change, what_changed
from trtscope_dashboard.analysis.compare import beside_median
from trtscope_dashboard.analysis.compare.beside_median import Scored
from trtscope_dashboard.analysis.load_rows import (
    LEAST_SEARCH_CHANGE_PERCENT,
    ONE_SEARCH_STEP_PERCENT,
    TAIL,
    has_fixed_rate,
    has_searched_rate,
    is_search_step,
    rate_column,
    shortfall,
    state,
)
from trtscope_dashboard.analysis.metrics import check_amount, worse_sign
from trtscope_dashboard.analysis.scores import is_scored
from trtscope_results.comparable.alike import (
    HISTORY_FIELDS,
    PHASE_COLUMNS,
    PRECISION_COLUMNS,
    SOFTWARE_COLUMNS,
    MeasuredAgain,
    case_of,
    key_of,
    without,
)
from trtscope_results.comparable.baselines import SHARED_COLUMNS
from trtscope_results.comparable.latest import (
    FOUND_ON_OPENING,
    LaterFailures,
    could_not_open,
    is_incomplete,
    preference,
)
from trtscope_results.comparable.loads import is_confirmed, is_search_answer
from trtscope_results.phases import LOAD, WARM
from trtscope_results.standing.rules import Standings
from trtscope_results.stats.verdict import (
    Difference,
    Estimate,
    Metric,
    column_estimate,
    judge,
    judge_rates,
    shared_metric,
)
from trtscope_results.store.schema import SERIES_COLUMNS, SETTING_COLUMNS, Row
from trtscope_results.text.labels import departures, differing

# Where a case ran, as opposed to what it did.
_PLACE_COLUMNS = ("track", "host", "source", "device", "backend", "power_mode")
_CALIBRATION_COLUMNS = ("calibration_file", "calibration_hash")
_LOOSE_COLUMNS = ("item_shapes", "batch_size", *_CALIBRATION_COLUMNS)  # `_partners` matches these.
_MOST_ROWS_TRIED = 200
VERDICTS = (
    *("broken", "slower", "invalid", "faster", "same", "too noisy"),
    *("mended", "unchecked", "host too slow", "not timed"),
)


@dataclass(frozen=True)
class Pair:
    a: Row
    b: Row
    metric: Metric
    difference: Difference | None
    rate: str | None = None  # The column that is judged in place of a time. `difference` is then the rate's.
    is_tail: bool = False  # The p99 is judged in place of the median.
    completed_b: Row | None = None  # B with what it failed before finding out, from A.
    marks: tuple[str, ...] = ()  # What other rows or a note say of either side.
    against: tuple[str, ...] = ()  # What tells A from the other rows that the same B is set against.
    is_current: bool = True
    evidence: Scored | None = None

    @property
    def case(self) -> Row:
        """The row to name the pair by. One failure in B may stand for several of A's cases."""
        return self.completed_b or self.b

    @property
    def verdict(self) -> str:
        """Say how B compares with A. Wrong outputs are never called faster, and unchecked ones never mended."""
        before, after = state(self.a), state(self.b)
        if self.a.status == "ok" and self.b.status != "ok":
            return "broken"
        if after == "invalid":
            return "invalid"
        if self.b.status == "ok" and "host too slow" in (before, after):
            return "host too slow"
        if before == "ok" != after:
            return "broken"
        if before != "ok" == after:
            return "mended" if self.b.output_check == "pass" else "unchecked"
        return self.difference.verdict if self.difference else "not timed"

    @property
    def column(self) -> str:
        return TAIL if self.is_tail else self.rate or f"{self.metric}_p50_ms"

    @property
    def values(self) -> tuple[float | None, float | None]:
        """Return A's and B's values of `column`. A load that fell short has none, since it found no rate."""
        a, b = (None if shortfall(row) else getattr(row, self.column) for row in (self.a, self.b))
        return a, b

    @property
    def times_ms(self) -> tuple[float | None, float | None]:
        return (None, None) if self.rate else self.values

    @property
    def change_percent(self) -> float | None:
        return self.difference.change_percent if self.difference else None

    @property
    def worse_percent(self) -> float:
        """The rise in time, or the fall in rate."""
        return worse_sign(self.column) * (self.change_percent or 0)

    def fails(self, percent: float) -> bool:
        slower = self.difference is not None and self.difference.verdict == "slower" and self.a.status == self.b.status
        return self.verdict == "broken" or (slower and self.worse_percent > percent)

    def may_be_slower(self, percent: float) -> bool:
        """Whether it measured over the limit, but the noise is too wide to say. A gate does not pass that.

        Two searches of one engine are often a few steps apart, and no more processes would bring them nearer.
        """
        if self.verdict != "too noisy" or self.worse_percent <= percent:
            return False
        a, b = self.values
        return not has_searched_rate(self.a) or _percent_apart(a or 1, b or 1) >= LEAST_SEARCH_CHANGE_PERCENT

    @property
    def scored(self) -> Scored:
        return self.evidence or Scored(self.a, self.b)

    @property
    def is_warm_and_ok(self) -> bool:
        return all(WARM.has(row) and row.status == "ok" for row in (self.a, self.b))

    def other_faults(self, percent: float | None, asked: Collection[str] = ()) -> list[str]:
        """What fails a gate beside the median. `asked` are the columns that have limits of their own."""
        is_steady = all(has_fixed_rate(row) and state(row) == "ok" for row in (self.a, self.b))
        if not (self.is_warm_and_ok or is_steady):
            return []
        tail = None
        if percent is not None and TAIL not in asked and not (self.fails(percent) or self.may_be_slower(percent)):
            tail = beside_median.slower_tail(self.a, self.b, percent)
        if is_steady:
            return [tail] if tail else []
        accuracy = next(beside_median.accuracy_faults(self.scored, asked), None)
        return list(filter(None, (tail, beside_median.lost_check(self.a, self.b), accuracy)))


@dataclass(frozen=True)
class Comparison:
    pairs: list[Pair]  # the worst first
    only_a: list[Row]
    only_b: list[Row]
    free: frozenset[str] = frozenset()  # The columns in which matching rows may differ.

    @property
    def counts(self) -> Counter[str]:
        return Counter(pair.verdict for pair in self.pairs)

    def failing(self, percent: float) -> list[Pair]:
        """The pairs that fail a gate: B is slower by more than `percent`, less accurate, unchecked or broken."""
        check_amount("percent", percent)
        return [
            pair
            for pair in self.pairs
            if pair.fails(percent) or pair.may_be_slower(percent) or pair.other_faults(percent)
        ]

    @property
    def changes(self) -> list[Change]:
        """What differs within pairs, the commonest first."""
        return list(self.change_counts)

    @property
    def change_counts(self) -> dict[Change, int]:
        """Each of `changes`, with the number of pairs that have it."""
        return dict(Counter(change for pair in self.pairs for change in what_changed(pair.a, pair.b)).most_common())


def compare(a: Sequence[Row], b: Sequence[Row], chosen_by: Collection[str] = ()) -> Comparison:
    """Rows match if they differ only in what sets the two sides apart. `chosen_by` are the columns asked for."""
    a, b = [row for row in a if not is_search_step(row)], _current(b)  # A's last good rows are still the baseline.
    free = _free_columns(a, b, chosen_by)
    a, b = _one_for_each_case(a, free), _one_for_each_case(b, free)
    matched_on = without(SERIES_COLUMNS, *free, *_LOOSE_COLUMNS)
    if free and free.isdisjoint(_PLACE_COLUMNS) and {*HISTORY_FIELDS}.isdisjoint(chosen_by):
        matched_on += SOFTWARE_COLUMNS  # Only a setting is asked about, so nothing else may have changed.
    baselines = defaultdict(list)
    for row in a:
        baselines[key_of(row, matched_on)].append(row)
    pairs = [
        pair
        for second in b
        for pair in _pairs_with(second, _partners(second, baselines.get(key_of(second, matched_on), []), free))
    ]
    # A file that cannot be opened does not show its own precision. Its failure stands for the cases that are left.
    only_a, only_b = _unmatched(a, b, pairs)
    place = without(("model", *_PLACE_COLUMNS), *free)
    unopened = {key_of(row, place): row for row in only_b if could_not_open(row)}
    cases = WARM.rows(only_a) or only_a
    pairs += [pair_of(row, unopened[key]) for row in cases if (key := key_of(row, place)) in unopened and row.is_timed]
    pairs = sorted((_completed(pair, free) for pair in pairs), key=worst_first)
    only_a, only_b = _unmatched(a, b, pairs)
    told = {key_of(pair.b, place) for pair in pairs if could_not_open(pair.b)}
    only_b = [row for row in only_b if not (could_not_open(row) and key_of(row, place) in told)]
    failed = {case_of(pair.a) for pair in pairs if WARM.has(pair.b) and not pair.b.is_timed}
    only_a = [row for row in only_a if WARM.has(row) or case_of(row) not in failed]
    return Comparison(pairs, only_a, only_b, frozenset(free))


def _current(rows: Sequence[Row]) -> list[Row]:
    """Drop search steps, and the rows of a case that has failed since. Its warm row then stands for them all."""
    failures = LaterFailures(rows)
    warm = [(row, failures.after(row) or row) for row in WARM.rows(rows)]
    failed_at = {case_of(row): newest.measured_at for row, newest in warm if not newest.is_timed}
    return [
        row
        for row in rows
        if not (is_search_step(row) or failures.after(row))
        and (WARM.has(row) or row.measured_at >= failed_at.get(case_of(row), row.measured_at))
    ]


def with_standings(comparison: Comparison, of_a: Standings, of_b: Standings) -> Comparison:
    """Mark each pair with its sides' standings, and let the current pairs lead."""
    pairs = []
    for pair in comparison.pairs:
        a, b = of_a.of(pair.a), of_b.of(pair.b)
        marks = [a.mark] if a.mark == b.mark else [a.mark and f"A: {a.mark}", b.mark and f"B: {b.mark}"]
        scored = Scored(_with_scores(pair.a, of_a), _with_scores(pair.b, of_b), of_b.loss_limit(pair.b))
        is_current = b.is_current and not a.is_retired
        pairs.append(replace(pair, marks=tuple(filter(None, marks)), is_current=is_current, evidence=scored))
    only_a = [row for row in comparison.only_a if not of_a.is_retired(row)]
    only_b = [row for row in comparison.only_b if not of_b.is_retired(row)]
    return replace(comparison, pairs=sorted(pairs, key=worst_first), only_a=only_a, only_b=only_b)


def _with_scores(row: Row, standings: Standings) -> Row:
    """A row that scored nothing itself has the scores of another run of what it built."""
    return row if is_scored(row) else standings.with_evidence(row)


def closest_rows(comparison: Comparison) -> tuple[Row, Row] | None:
    """The two most alike rows of sides that have no case in common: of one model and precision, if there are such."""
    a, b = (rows[:_MOST_ROWS_TRIED] for rows in (comparison.only_a, comparison.only_b))
    settings = without(SERIES_COLUMNS, *_PLACE_COLUMNS, *_CALIBRATION_COLUMNS)

    def distance(rows: tuple[Row, Row]) -> tuple[bool, bool, int]:
        first, second = rows
        count = sum(map(ne, key_of(first, settings), key_of(second, settings)))
        return first.model != second.model, first.precision != second.precision, count

    return min(product(a, b), key=distance, default=None)


def differing_settings(a: Row, b: Row, free: Collection[str]) -> list[Change]:
    """What keeps two rows from matching."""
    changes, matched_on = what_changed(a, b), without(SERIES_COLUMNS, *free, *_CALIBRATION_COLUMNS)
    blocking = [change for change in changes if change.column in matched_on]
    return blocking or [change for change in changes if change.column in SOFTWARE_COLUMNS]


def worst_first(pair: Pair) -> tuple[bool, int, float]:
    return not pair.is_current, VERDICTS.index(pair.verdict), -abs(pair.change_percent or 0)


def _free_columns(a: Sequence[Row], b: Sequence[Row], chosen_by: Collection[str]) -> set[str]:
    """The columns in which two matching rows may differ."""

    def values(rows: Sequence[Row], column: str) -> set[object]:
        return {getattr(row, column) for row in rows}

    def absent_on_a_side(columns: Sequence[str]) -> set[str]:
        return {column for column in columns if {None} in (values(a, column), values(b, column))}

    free = {c for c in SERIES_COLUMNS if c in (*_PLACE_COLUMNS, *chosen_by) and values(a, c).isdisjoint(values(b, c))}
    # trtexec logs do not record every setting, and the CPU has no CUDA graph. Those cannot be asked to agree.
    if "source" in free or ("backend" in free and not all(row.ran_on_gpu for row in (*a, *b))):
        free |= {"copies", *absent_on_a_side(without(SETTING_COLUMNS, *PHASE_COLUMNS))}
    elif "backend" in free and any(row.is_baseline for row in (*a, *b)):
        how = without(SETTING_COLUMNS, *PHASE_COLUMNS, *SHARED_COLUMNS, "copies")  # Built and launched, that is.
        free |= {column for column in how if values(a, column).isdisjoint(values(b, column))}
    return free | absent_on_a_side(PRECISION_COLUMNS) if "precision" in free else free


def _one_for_each_case(rows: Sequence[Row], free: set[str]) -> list[Row]:
    """Keep one row for each case. A side that spans tracks or hosts may have several."""
    again, case = MeasuredAgain(rows, same_host=True), attrgetter(*without(SERIES_COLUMNS, *free & {"host", "track"}))
    kept = {case(row): row.id for row in sorted(rows, key=preference) if again.after(row) is None}
    return [row for row in rows if kept.get(case(row)) == row.id]


def _partners(row: Row, baselines: Sequence[Row], free: set[str]) -> list[Row]:
    """Return the baselines that fit, preferring complete ones and then those with the row's calibration."""
    found = [each for each in baselines if each.id != row.id and _same_shapes(each, row, free)]
    found = [each for each in found if not is_incomplete(each)] or found
    for column in _CALIBRATION_COLUMNS:
        found = [each for each in found if getattr(each, column) == getattr(row, column)] or found
    return found


def _pairs_with(row: Row, partners: Sequence[Row]) -> list[Pair]:
    """A pair is named by B, so each of several partners is named too. An incomplete B takes its name from A."""
    pairs = [pair_of(each, row) for each in partners]
    if len(pairs) < 2 or is_incomplete(row) or not (columns := differing(partners, SERIES_COLUMNS)):
        return pairs
    return [
        replace(pair, against=(f"against {departures(pair.a, columns, ', ') or 'the defaults'}",)) for pair in pairs
    ]


def _same_shapes(a: Row, b: Row, free: set[str]) -> bool:
    """An incomplete failure is matched without what it lacks."""
    unknown = is_incomplete(a) or is_incomplete(b)
    return all(
        getattr(a, column) == getattr(b, column) or (unknown and None in (getattr(a, column), getattr(b, column)))
        for column in ("item_shapes", "batch_size")
        if column not in free
    )


def _completed(pair: Pair, free: set[str]) -> Pair:
    if not is_incomplete(pair.b):
        return pair
    columns = without(("device", "dims", *FOUND_ON_OPENING), *free)
    unknown = (column for column in columns if could_not_open(pair.b) or getattr(pair.b, column) is None)
    from_a = {column: getattr(pair.a, column) for column in unknown}
    return replace(pair, completed_b=msgspec.structs.replace(pair.b, **from_a))


def _unmatched(a: Sequence[Row], b: Sequence[Row], pairs: Sequence[Pair]) -> tuple[list[Row], list[Row]]:
    matched = {row.id for pair in pairs for row in (pair.a, pair.b)}
    return [row for row in a if row.id not in matched], [row for row in b if row.id not in matched]


def pair_of(a: Row, b: Row) -> Pair:
    has_load = LOAD.has(a) or LOAD.has(b)  # Such a row has no compute time to fall back on.
    metric = shared_metric(a, b) if a.is_timed and b.is_timed and not has_load else "latency"
    rate = rate_column(a) if rate_column(a) == rate_column(b) or not b.is_timed else None
    if shortfall(a) or shortfall(b):
        return Pair(a, b, metric, None, rate)
    first, second = (column_estimate(row, rate or f"{metric}_p50_ms") for row in (a, b))
    if not (first and second and min(first.value, second.value) > 0):
        return Pair(a, b, metric, None, rate)
    if rate is None:
        return _or_its_tail(Pair(a, b, metric, judge(first, second)))
    if not has_searched_rate(a):
        return Pair(a, b, metric, judge_rates(first, second), rate)
    is_brief = any(is_search_answer(row) and not is_confirmed(row) for row in (a, b))
    return Pair(a, b, metric, _search_difference(first, second, is_brief), rate)


def _or_its_tail(median: Pair) -> Pair:
    """Judge a fixed rate by its p99 if that got slower by more than the median, and has error bars."""
    first, second = (column_estimate(row, TAIL) if has_fixed_rate(row) else None for row in (median.a, median.b))
    if not (first and second and min(first.value, second.value) > 0):
        return median
    tail = judge(first, second)
    if tail.verdict != "slower" or tail.low_percent is None or median.fails(tail.change_percent - 1e-6):
        return median
    return replace(median, difference=tail, is_tail=True)


def _search_difference(first: Estimate, second: Estimate, is_brief: bool) -> Difference:
    """A search's answer has no error bar, but its steps say how well it is known.

    Where the p99 hardly rises with the rate, a search in one process can end far from another of the same engine.
    """
    change, apart = (second.value / first.value - 1) * 100, _percent_apart(first.value, second.value)
    if apart >= LEAST_SEARCH_CHANGE_PERCENT and not is_brief:
        return Difference("faster" if change > 0 else "slower", change)
    return Difference("same" if apart <= ONE_SEARCH_STEP_PERCENT else "too noisy", change)


def _percent_apart(one: float, other: float) -> float:
    return (max(one / other, other / one) - 1) * 100
