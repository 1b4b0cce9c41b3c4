"""Reads the points of some series: their times and values, and what a load's history also needs."""

import functools
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from trtscope_dashboard.analysis.alerts.pods import LONGEST_LIFE
from trtscope_dashboard.analysis.load_rows import SHORTFALLS, TAIL
from trtscope_dashboard.queries import frames
from trtscope_dashboard.queries.filters import Filters
from trtscope_dashboard.queries.index.contents import Contents
from trtscope_dashboard.queries.index.files import OUTCOMES
from trtscope_results.comparable.alike import WORK_COLUMNS
from trtscope_results.phases import LOAD

_AT_ONCE = np.timedelta64(1, "h")
_POINTS = """
    SELECT series_key, context_key, row_address, id, measured_at, status, retracted, check_kind % 4 = 1 AS passed_check
    FROM passing ORDER BY series_key, measured_at, id
"""
_SERIES = f"""
    SELECT series_key, series_id, phase = '{LOAD.name}' AS is_load, asked_per_s IS NOT NULL AS has_fixed_rate,
        source = 'collector' AS is_ours,
        CASE WHEN search_step IS NULL AND soak_s IS NULL THEN p99_budget_ms END AS answer_budget_ms
    FROM series SEMI JOIN passing USING (series_key)
"""
# A series goes on with the history of earlier ones in two cases. Its host has a new name for each run, as a pod does:
# hosts that each lived for under a night did the same work on three days. Or its calibration file got new data.
CONTINUED = f"""
    , lives AS (
        SELECT series_id, host, ({", ".join(WORK_COLUMNS)}) AS work, first, last
        FROM (SELECT series_key, min(measured_at) AS first, max(measured_at) AS last FROM passing GROUP BY ALL)
        JOIN series USING (series_key) WHERE host IS NOT NULL
        QUALIFY epoch(max(last) OVER (PARTITION BY host)) - epoch(min(first) OVER (PARTITION BY host))
            < {LONGEST_LIFE.total_seconds()}
    ), pools AS (
        SELECT unnest(list(series_id)) AS series_id, arg_max(series_id, (last, series_id)) AS successor
        FROM lives GROUP BY work HAVING count(DISTINCT floor(epoch(first) / 86400)) >= 3
    ), spans AS (
        SELECT series_id, ({", ".join(WORK_COLUMNS)}, host) AS work,
            min(measured_at) AS first, max(measured_at) AS last,
            arg_min(run_id, measured_at) AS first_run, arg_max(run_id, measured_at) AS last_run,
            arg_min(id, measured_at) AS first_id, arg_max(id, measured_at) AS last_id
        FROM passing JOIN series USING (series_key) JOIN context USING (context_key)
        WHERE calibration_file IS NOT NULL AND series_id NOT IN (SELECT series_id FROM pools) GROUP BY ALL
    )
    SELECT ended.series_id, newest.series_id AS successor,
        CASE WHEN ended.last_run = newest.first_run THEN [ended.last_id, newest.first_id] END AS ids_in_one_run
    FROM spans AS ended
    JOIN (SELECT DISTINCT ON (work) * FROM spans ORDER BY last DESC, series_id) AS newest USING (work)
    WHERE ended.last < newest.first
    UNION ALL SELECT series_id, successor, NULL FROM pools WHERE series_id <> successor
"""


def read_history(
    contents: Contents,
    filters: Filters,
    metric: str,
    with_retracted: bool,
    successors: Mapping[str, str],
    also: Sequence[str],
) -> pd.DataFrame:
    continued = {
        ended: successor
        for ended, successor in successors.items()
        if not filters.series_id or successor in filters.series_id
    }
    wanted = filters.replace(series_id=[*filters.series_id, *continued]) if filters.series_id else filters
    select = functools.partial(contents.index.select, wanted, with_retracted=with_retracted)
    series = select(_SERIES)
    points = _one_for_each_run(select(_POINTS), series)
    addresses, places = points["row_address"].to_numpy(), frames.places_in(series, points, "series_key")
    frame = frames.history_frame(
        points,
        pd.Categorical(series["series_id"].to_pandas()).take(places),
        select("FROM context SEMI JOIN passing USING (context_key)"),
        {
            "value": contents.numbers(addresses, metric),
            **{name: contents.numbers(addresses, name) for name in also},
            **_load_columns(contents, addresses, series, places),
        },
    )
    return frames.joined_series(frame, continued) if continued else frame


def _one_for_each_run(points: pa.Table, series: pa.Table) -> pa.Table:
    """Drop each sound point that its own run measured again at once, as `optimize` does: it is no night of its own.

    Imported points all stay, since the logs of one import may share a run id.
    """
    keys, context, times = (points[name].to_numpy() for name in ("series_key", "context_key", "measured_at"))
    again = np.flatnonzero((np.diff(keys) == 0) & (np.diff(context) == 0) & (np.diff(times) < _AT_ONCE))
    earlier = points.take(again)
    is_ours = series["is_ours"].to_numpy()[frames.places_in(series, earlier, "series_key")]
    dropped = again[is_ours & (np.array(earlier["status"].to_pylist(), object) == "ok")]
    return points.take(np.delete(np.arange(len(points)), dropped)) if len(dropped) else points


def _load_columns(
    contents: Contents, addresses: NDArray[np.int64], series: pa.Table, places: NDArray[np.intp]
) -> dict[str, object]:
    """Each point's `load_rows.shortfall`, and its value of `load_rows.judged_column`."""
    values, codes = np.full(len(addresses), np.nan), np.full(len(addresses), -1, np.int8)
    if len(loads := np.flatnonzero(series["is_load"].to_numpy()[places])):
        read = functools.partial(contents.numbers, addresses[loads])
        offered, outcome, high = read("offered_per_s"), read("load_outcome"), read("latency_p99_high_ms")
        is_fixed, p99 = series["has_fixed_rate"].to_numpy()[places[loads]], read(TAIL)
        values[loads] = np.select([is_fixed, np.isnan(offered)], [p99, read("served_per_s")], offered)
        budget = series["answer_budget_ms"].to_numpy()[places[loads]]
        holds = (outcome == OUTCOMES.index("steady")) & (np.where(high > 0, high, p99) <= budget)
        tests = {
            "host too slow": outcome == OUTCOMES.index("generator_late"),
            "no rate found": ~(np.isnan(outcome) | np.isnan(budget) | holds),
            "overloaded": outcome == OUTCOMES.index("overloaded"),
        }
        codes[loads] = np.select(list(tests.values()), [SHORTFALLS.index(name) for name in tests], -1)
    return {"load_value": values, "shortfall": pd.Categorical.from_codes(codes, pd.Index(SHORTFALLS))}
