"""Answers the pages' and commands' questions about a store, from an index and only the rows that they need."""

import difflib
import functools
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from collector.store.disks import StoredFile
from collector.store.errors import StoreError
from collector.store.schema import Row
from collector.store.store import MAX_ATTEMPTS, Store, open_store
from collector.store.tables import ARROW_SCHEMA, LIST_COLUMNS, to_rows
from dashboard.errors import UsageError
from dashboard.queries import frames, selection
from dashboard.queries.contents import Contents
from dashboard.queries.files import LIGHT_SCHEMA, SkippedFile, UnusableFileError
from dashboard.queries.filters import EVERYTHING, FILTER_COLUMNS, Filters
from dashboard.queries.index import table_of
from dashboard.sql.database import Snapshot

T = TypeVar("T")

METRICS = tuple(field.name for field in ARROW_SCHEMA if field.type in (pa.float64(), pa.int64()))

# Several times a large team's series. A light row takes about 1.5 KB in a table and 5 KB as a `Row`.
_MAX_CACHED_ROWS = 15_000
_MAX_CACHED_ANSWERS = 64

_SCALAR_COLUMNS = [name for name in ARROW_SCHEMA.names if name not in LIST_COLUMNS]

_LATEST = """
    , newest AS (SELECT series_key, max(measured_at) AS measured_at FROM passing GROUP BY ALL)
    SELECT series_id, id, spot
    FROM (
        SELECT series_key, max(id) AS id, arg_max(spot, id) AS spot
        FROM passing SEMI JOIN newest USING (series_key, measured_at) GROUP BY ALL
    ) JOIN series USING (series_key)
    ORDER BY model, device, batch_size, precision, phase, series_id
"""
_POINTS = """
    SELECT series_key, context_key, spot, id, measured_at, status FROM passing ORDER BY series_key, measured_at, id
"""
_RUNS = """
    SELECT run_id, min(started_at) AS started_at, max(ended_at) AS ended_at, min(host) AS host, min(track) AS track,
        min(source) AS source, sum(row_count)::BIGINT AS row_count, arg_max(tags, ended_at) AS tags
    FROM (
        SELECT context_key, min(measured_at) AS started_at, max(measured_at) AS ended_at, min(host) AS host,
            min(track) AS track, min(source) AS source, count(*) AS row_count
        FROM passing JOIN series USING (series_key) GROUP BY ALL
    ) JOIN context USING (context_key)
    GROUP BY run_id ORDER BY ended_at DESC, run_id
"""
_HOSTS = """
    SELECT host, list_sort(list_distinct(list(device))) AS devices, max(last_report_at) AS last_report_at,
        count(DISTINCT run_id) AS run_count, sum(row_count)::BIGINT AS row_count
    FROM (
        SELECT host, device, context_key, max(measured_at) AS last_report_at, count(*) AS row_count
        FROM passing JOIN series USING (series_key) GROUP BY ALL
    ) JOIN context USING (context_key)
    GROUP BY host ORDER BY host
"""


class Reader:
    """A store as it was at the last `refresh`, each id once. Threads may share one."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._lock = threading.RLock()
        self._contents = Contents(store)
        self._answer = functools.lru_cache(_MAX_CACHED_ANSWERS)(self._contents.index.select)
        self._light = LIGHT_SCHEMA.empty_table()
        self._light_rows: dict[str, Row] = {}
        self.refresh()

    def refresh(self) -> None:
        """Take in new files, and forget those that have gone."""
        with self._lock:
            before = self._contents.version
            try:
                self._contents.update()
            finally:
                if self._contents.version != before:
                    self._answer.cache_clear()

    @property
    def version(self) -> int:
        """Changes whenever the rows may have."""
        return self._contents.version

    @property
    def row_count(self) -> int:
        return self._contents.row_count

    @property
    def files(self) -> list[StoredFile]:
        """The files that the rows come from."""
        with self._lock:
            return self._contents.files

    @property
    def skipped(self) -> list[SkippedFile]:
        """The damaged, foreign and unreadable files."""
        with self._lock:
            return self._contents.skipped

    def select(self, text: str) -> Filters:
        """The filters for a run id, or for text like `device=NAME tag.KEY=VALUE`. Some row passes them."""
        return selection.resolve(text, self.values)

    def latest_rows(self, filters: Filters = EVERYTHING) -> list[Row]:
        """Of the rows that pass, the newest of each series, failures too, without raw timings and layers."""
        return self._steadily(lambda: self._as_light_rows(self._answer(filters, _LATEST)))

    def light_rows(self, ids: Iterable[str]) -> list[Row]:
        """These rows without raw timings and layers. Unknown ids are left out."""
        wanted = list(ids)
        return _in_order(wanted, self._steadily(lambda: self._as_light_rows(self._contents.index.find(wanted))))

    def rows(self, ids: Iterable[str]) -> list[Row]:
        """These rows whole, read from their files. Unknown ids are left out."""
        wanted = list(ids)
        tables = self._steadily(
            lambda: self._contents.rows(self._contents.index.find(wanted)["spot"].to_numpy(), whole=True)
        )
        return _in_order(wanted, [row for table in tables for row in to_rows(table)])

    def case_rows(self, row: Row) -> list[Row]:
        """Every phase of this row's case, without raw timings and layers."""
        alike = Filters(run_id=(row.run_id,), model=(row.model,), precision=(row.precision,))
        query = "SELECT id, spot FROM passing ORDER BY measured_at, id"
        rows = self._steadily(lambda: self._as_light_rows(self._answer(alike, query)))
        return [other for other in rows if other.case_id == row.case_id]

    def history(self, filters: Filters = EVERYTHING, metric: str = "latency_p50_ms") -> pd.DataFrame:
        """Every row that passes, series after series and oldest first, with the metric as `value`."""
        if metric not in METRICS:
            nearest = difflib.get_close_matches(metric, METRICS, n=1, cutoff=0)[0]
            raise UsageError(f"There is no numeric column named {metric!r}. Did you mean {nearest}?")

        def read() -> pd.DataFrame:
            select = functools.partial(self._contents.index.select, filters)
            points = select(_POINTS)
            return frames.history_frame(
                points,
                self._contents.numbers(points["spot"].to_numpy(), metric),
                select("SELECT series_key, series_id FROM series SEMI JOIN passing USING (series_key)"),
                select("FROM context SEMI JOIN passing USING (context_key)"),
            )

        return self._steadily(read)

    def runs(self, filters: Filters = EVERYTHING) -> pd.DataFrame:
        """The runs with rows that pass, newest first."""
        return frames.to_frame(self._steadily(lambda: self._answer(filters, _RUNS)))

    def hosts(self, filters: Filters = EVERYTHING) -> pd.DataFrame:
        """Each host with its last report."""
        table = self._steadily(lambda: self._answer(filters, _HOSTS))
        return frames.to_frame(table).assign(devices=pd.Series(table["devices"].to_pylist(), dtype=object))

    def values(self, column: str, filters: Filters = EVERYTHING) -> list[Any]:
        """The distinct values of a field of `Filters` among the rows that pass, sorted. Tags are (key, value)."""
        if column not in (*FILTER_COLUMNS, "tags"):
            raise ValueError(f"{column} is not a field of Filters")
        table = table_of(column)
        query = f"""
            SELECT DISTINCT {"unnest(map_entries(tags))" if column == "tags" else column} AS value
            FROM {table} SEMI JOIN passing USING ({table}_key) WHERE {column} IS NOT NULL ORDER BY value
        """
        values = self._steadily(lambda: self._answer(filters, query))["value"].to_pylist()
        return [(tag["key"], tag["value"]) for tag in values] if column == "tags" else values

    def with_snapshot(self, use: Callable[[Snapshot], T]) -> T:
        """Call `use` with the store as SQL should see it, and again if it fails after a file was merged away."""

        def read() -> Snapshot:
            repeated = self._answer(EVERYTHING, "SELECT DISTINCT id FROM stored SEMI JOIN copies USING (spot)")
            paths = [file.path for file in self._contents.files]
            return Snapshot(str(self.store), paths, repeated, self._latest_table(EVERYTHING))

        for _ in range(MAX_ATTEMPTS):
            snapshot = self._steadily(read)
            try:
                return use(snapshot)
            except UsageError:
                self.refresh()
                if {file.path for file in self.files}.issuperset(snapshot.paths):
                    raise
        raise self._never_still()

    def _steadily(self, read: Callable[[], T]) -> T:
        """Read, and read again if a file turns out to have been merged away or to be damaged."""
        with self._lock:
            for _ in range(MAX_ATTEMPTS):
                try:
                    return read()
                except UnusableFileError as error:
                    if not error.lasting:
                        raise StoreError(f"{self.store.describe(error.file.path)}: {error}") from error
                    self._contents.reject(error)
                except FileNotFoundError:
                    pass
                self.refresh()
        raise self._never_still()

    def _never_still(self) -> StoreError:
        return StoreError(f"The files of {self.store} kept changing or failing while they were read. Try again.")

    def _latest_table(self, filters: Filters) -> pa.Table:
        found = self._answer(filters, _LATEST)
        return self._light_table(found).select(_SCALAR_COLUMNS).add_column(0, "series_id", found["series_id"])

    def _light_table(self, found: pa.Table) -> pa.Table:
        """The light rows for a table of ids and spots, in its order."""
        if len(self._light) > _MAX_CACHED_ROWS + len(found):
            self._light, self._light_rows = LIGHT_SCHEMA.empty_table(), {}
        missing = found.filter(pc.invert(pc.is_in(found["id"], self._light["id"].combine_chunks())))
        if len(missing):
            fetched = self._contents.rows(missing["spot"].to_numpy(), whole=False)
            self._light = pa.concat_tables([self._light, *fetched]).combine_chunks()
        return self._light.take(pc.index_in(found["id"], self._light["id"].combine_chunks()))

    def _as_light_rows(self, found: pa.Table) -> list[Row]:
        ids = found["id"].to_pylist()
        if not self._light_rows.keys() >= set(ids):
            table = self._light_table(found)  # This may forget rows.
            new = table.filter(pa.array([row_id not in self._light_rows for row_id in ids], pa.bool_()))
            self._light_rows.update((row.id, row) for row in to_rows(new))
        return [self._light_rows[row_id] for row_id in ids]


def _in_order(ids: Sequence[str], rows: Sequence[Row]) -> list[Row]:
    by_id = {row.id: row for row in rows}
    return [by_id[row_id] for row_id in ids if row_id in by_id]


_shared_readers: dict[str, Reader] = {}
_shared_readers_lock = threading.Lock()


def shared_reader() -> Reader:
    """This process's one reader of the store that TRTSCOPE_RESULTS names."""
    store = open_store()
    with _shared_readers_lock:
        if str(store) not in _shared_readers:
            _shared_readers.clear()
            _shared_readers[str(store)] = Reader(store)
        return _shared_readers[str(store)]
