"""Answers the pages' and commands' questions about a store, from an index and only the rows that they need."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from trtscope_dashboard.analysis.metrics import check_metric
from trtscope_dashboard.queries import frames, selection
from trtscope_dashboard.queries.filters import EVERYTHING, FILTER_COLUMNS, Filters
from trtscope_dashboard.queries.histories import CONTINUED, read_history
from trtscope_dashboard.queries.index.contents import Contents, LightRows, left_out
from trtscope_dashboard.queries.index.database import CHECKS, HOSTS, LATEST, RUNS, table_of
from trtscope_dashboard.queries.index.files import SkippedFile, UnusableFileError
from trtscope_dashboard.sql.database import ReadFailedError, Snapshot, notes_table, standings_table, uses_view
from trtscope_results.comparable.alike import HISTORY_FIELDS
from trtscope_results.comparable.latest import are_two_cases, may_be_replaced, without_replaced_failures
from trtscope_results.comparable.notes import Notes
from trtscope_results.errors import StoreError, UsageError
from trtscope_results.settings.table import COLUMNS
from trtscope_results.standing.evidence import CHECKED_PHASES
from trtscope_results.standing.rules import Standings
from trtscope_results.store.disks import StoredFile, is_outage
from trtscope_results.store.schema import SETTING_COLUMNS, Row
from trtscope_results.store.store import MAX_ATTEMPTS, Store, open_store
from trtscope_results.store.tables import ARROW_SCHEMA, LIST_COLUMNS, to_rows

T = TypeVar("T")

_MAX_CACHED_ANSWERS = 64
_MAX_CACHED_STANDINGS = 8
_MAX_IDS_OFFERED = 5

_REPEATED_IDS = "SELECT DISTINCT id FROM stored SEMI JOIN copies USING (row_address)"
_SCALAR_COLUMNS = [name for name in ARROW_SCHEMA.names if name not in LIST_COLUMNS]


class Reader:
    """A store as it was at the last `refresh`, each id once. Threads may share one."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._lock = threading.RLock()
        self._contents = Contents(store)
        self._answer = functools.lru_cache(_MAX_CACHED_ANSWERS)(self._contents.index.select)
        self._standings = functools.lru_cache(_MAX_CACHED_STANDINGS)(self._read_standings)
        self._light = LightRows(self._contents)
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
                    self._standings.cache_clear()

    @property
    def version(self) -> int:
        """Changes whenever the rows may have."""
        return self._contents.version

    @property
    def row_count(self) -> int:
        return self._contents.row_count

    @property
    def has_vanished(self) -> bool:
        """Whether the store had files and now has none, as when its folder is moved or unmounted."""
        return self._contents.has_vanished

    @property
    def files(self) -> list[StoredFile]:
        """The files that the rows come from."""
        with self._lock:
            return self._contents.files

    @property
    def skipped(self) -> list[SkippedFile]:
        """The damaged and foreign files, and the files and folders that are closed to this user."""
        with self._lock:
            return self._contents.skipped

    @property
    def notes(self) -> Notes:
        return self._contents.notes

    @property
    def skipped_notes(self) -> dict[str, str]:
        """The path of each note that cannot be used, with the reason."""
        with self._lock:
            return self._contents.note_files.skipped

    @property
    def warnings(self) -> list[str]:
        """All that is left out: files, notes, rows that are not understood, damaged lists, rows from the future."""
        with self._lock:
            return left_out(self._contents)

    def select(self, text: str) -> Filters:
        """The filters for a run id, a row id, or text like `device=NAME tag.KEY=VALUE`. Some row passes them."""
        filters = selection.resolve(text, functools.partial(self.values, with_retracted=True), self.ids_starting)
        if not self.values("model", filters):
            raise UsageError(f"Every row with {filters} is retracted. `trt-dashboard notes` says why.")
        return filters

    def ids_starting(self, prefix: str, with_future: bool = False) -> list[str]:
        """The first few row ids that begin so, of retracted rows too."""
        return self._read_with_retry(lambda: self._contents.index.ids_starting(prefix, _MAX_IDS_OFFERED, with_future))

    def run_ids_starting(self, prefix: str) -> list[str]:
        """The first few run ids that begin so, of retracted runs and those from the future too."""
        return self._read_with_retry(lambda: self._contents.index.run_ids_starting(prefix, _MAX_IDS_OFFERED))

    def run_summary(self, run_id: str) -> dict[str, Any]:
        """A run's `row_count`, `started_at` and `host`, with the rows that pass no filter."""
        return self._read_with_retry(lambda: self._contents.index.run_summary(run_id))

    def latest_rows(self, filters: Filters = EVERYTHING) -> list[Row]:
        """Return the latest rows that pass, failures too, without raw timings and layers."""

        def newest_passing(wanted: Filters) -> list[Row]:
            return self._light.rows(self._answer(wanted, LATEST))

        def read() -> list[Row]:
            rows = newest_passing(filters)
            if not (models := sorted({row.model for row in rows if may_be_replaced(row)})):
                return rows
            wider = filters.only(*HISTORY_FIELDS)
            return without_replaced_failures(
                rows, rows if wider == filters else newest_passing(wider.replace(model=models))
            )

        return self._read_with_retry(read)

    def standings(self, filters: Filters = EVERYTHING, max_loss: float | None = None) -> Standings:
        """The standings of the rows that pass.

        A row's standing is the same whatever else is filtered out, unless the filter goes back to a run, a tag or a
        version, or names a track or a host. Output checks count wherever they are in the store.
        """
        named = {*filters.columns(), *(("track", "host") if filters.series_id else ())} & {"track", "host"}
        with self._lock:
            return self._standings(filters.only("model", *HISTORY_FIELDS), frozenset(named), max_loss)

    def _read_standings(self, scope: Filters, named: frozenset[str], max_loss: float | None) -> Standings:
        def history() -> list[Row]:
            checked = scope.only("model").replace(phase=CHECKED_PHASES)
            return self._read_with_retry(lambda: self._light.rows(self._answer(checked, CHECKS)))

        return Standings(self.latest_rows(scope), self.notes, named, history, max_loss)

    def retracted_latest_rows(self) -> list[Row]:
        """The retracted rows that would otherwise be their series' newest."""

        def read() -> list[Row]:
            newest, standing = (self._answer(EVERYTHING, LATEST, *more) for more in ([True], []))
            return self._light.rows(newest.filter(pc.invert(pc.is_in(newest["id"], standing["id"].combine_chunks()))))

        return self._read_with_retry(read) if self.notes.in_force("retract") else []

    def future_rows(self) -> list[Row]:
        """The rows that are dated ahead and not retracted, earliest first."""
        return self.light_rows(self._contents.future["id"].to_pylist())

    def light_rows(self, ids: Iterable[str]) -> list[Row]:
        """These rows without raw timings and layers. Unknown ids are left out."""
        if not (wanted := list(ids)):
            return []
        return _in_order(wanted, self._read_with_retry(lambda: self._light.rows(self._contents.index.find(wanted))))

    def rows(self, ids: Iterable[str]) -> list[Row]:
        """These rows whole, read from their files. Unknown ids are left out."""
        wanted = list(ids)
        tables = self._read_with_retry(
            lambda: self._contents.rows(self._contents.index.find(wanted)["row_address"].to_numpy(), whole=True)
        )
        return _in_order(wanted, [row for table in tables for row in to_rows(table)])

    def row(self, row_id: str) -> Row:
        """A row that was just listed, whole. Reading it may show that its file is damaged: that is a StoreError."""
        for row in self.rows([row_id]):
            return row
        raise StoreError(f"The row {row_id} can no longer be read: its file is damaged, closed to this user or gone.")

    def case_rows(self, row: Row) -> list[Row]:
        """Every phase of this row's case, without raw timings and layers."""
        return self.rows_of_cases([row], with_retracted=True)

    def rows_of_cases(self, rows: Sequence[Row], phases: Sequence[str] = (), with_retracted: bool = False) -> list[Row]:
        """These phases (by default, all) of the rows' cases, without raw timings and layers."""
        shared = {name: sorted({getattr(row, name) for row in rows}) for name in ("run_id", "model", "precision")}
        alike, query = Filters(**shared, phase=phases), "SELECT id, row_address FROM passing ORDER BY measured_at, id"
        found = (
            self._read_with_retry(lambda: self._light.rows(self._answer(alike, query, with_retracted))) if rows else []
        )
        cases = {row.case_id for row in rows}
        return [other for other in found if other.case_id in cases]

    def successors(self) -> dict[str, str]:
        """Map each series that ended with its pod, or with its calibration data, to the series that continues it."""
        return self._read_with_retry(self._successors)

    def _successors(self) -> dict[str, str]:
        found = self._answer(EVERYTHING, CONTINUED).to_pylist()
        ids = [row_id for each in found for row_id in each["ids_in_one_run"] or ()]
        rows = {row.id: row for row in self._light.rows(self._contents.index.find(ids))} if ids else {}
        return {
            each["series_id"]: each["successor"]
            for each in found
            if not (each["ids_in_one_run"] and are_two_cases(*(rows[row_id] for row_id in each["ids_in_one_run"])))
        }

    def history(
        self,
        filters: Filters = EVERYTHING,
        metric: str = "latency_p50_ms",
        with_retracted: bool = False,
        also: Sequence[str] = (),
    ) -> pd.DataFrame:
        """The points that pass, series after series and oldest first, with the metric as `value`, and `also` these.

        A load's points also have their `load_value` and `shortfall`. A series also has the rows of those that it
        continues.
        """
        check_metric(metric)
        return self._read_with_retry(
            lambda: read_history(self._contents, filters, metric, with_retracted, self.successors(), also)
        )

    def runs(self, filters: Filters = EVERYTHING) -> pd.DataFrame:
        """The runs with rows that pass, newest first."""
        return frames.to_frame(self._read_with_retry(lambda: self._answer(filters, RUNS)))

    def hosts(self, filters: Filters = EVERYTHING) -> pd.DataFrame:
        """Each host with its last report."""
        table = self._read_with_retry(lambda: self._answer(filters, HOSTS))
        return frames.to_frame(table).assign(devices=pd.Series(table["devices"].to_pylist(), dtype=object))

    def values(self, column: str, filters: Filters = EVERYTHING, with_retracted: bool = False) -> list[Any]:
        """The distinct values of a field of `Filters` among the rows that pass, sorted. Tags and dims are pairs."""
        if column == "dims":
            return self._dims(filters, with_retracted)
        if column not in (*FILTER_COLUMNS, "tags"):
            raise ValueError(f"{column} is not a field of Filters")
        table = table_of(column)
        source = "passing" if table == "points" else f"{table} SEMI JOIN passing USING ({table}_key)"
        query = f"""
            SELECT DISTINCT {"unnest(map_entries(tags))" if column == "tags" else column} AS value
            FROM {source} WHERE {column} IS NOT NULL ORDER BY value
        """
        values = self._read_with_retry(lambda: self._answer(filters, query, with_retracted))["value"].to_pylist()
        return [(tag["key"], tag["value"]) for tag in values] if column == "tags" else values

    def _dims(self, filters: Filters, with_retracted: bool) -> list[tuple[str, int]]:
        query = "SELECT DISTINCT name, size FROM dims SEMI JOIN passing USING (series_key) WHERE size >= 0 ORDER BY ALL"
        table = self._read_with_retry(lambda: self._answer(filters, query, with_retracted))
        return list(zip(table["name"].to_pylist(), table["size"].to_pylist(), strict=True))

    def varying_settings(self, filters: Filters = EVERYTHING) -> dict[str, list[Any]]:
        """The values of each setting in which the rows that pass differ. None is among them where it is the default."""
        query = f"SELECT DISTINCT {', '.join(SETTING_COLUMNS)} FROM series SEMI JOIN passing USING (series_key)"
        table = self._read_with_retry(lambda: self._answer(filters, query))
        found = {name: table[name].unique().to_pylist() for name in SETTING_COLUMNS}
        chosen = {
            name: [each for each in values if each is not None or COLUMNS[name].usual is None]
            for name, values in found.items()
        }
        return {name: values for name, values in chosen.items() if len(values) > 1}

    def with_snapshot(self, query: str, use: Callable[[Snapshot], T]) -> T:
        """Call `use` with the store as the query should see it, and again if a file was merged away or is damaged."""

        def read() -> Snapshot:
            repeated = self._answer(EVERYTHING, _REPEATED_IDS)
            paths = [file.path for file in self._contents.files]
            damaged = {file.path: lists for file, lists in self._contents.damaged_lists.items() if lists}
            known = {"_repeated": repeated, "latest": self._latest_table()}
            if self.notes.all:
                known["_notes"] = notes_table(self.notes)
            if uses_view(query, "_standings"):
                known["_standings"] = standings_table(map(self.standings().of, self.latest_rows()))
            return Snapshot(str(self.store), paths, known, damaged)

        for _ in range(MAX_ATTEMPTS):
            snapshot = self._read_with_retry(read)
            try:
                return use(snapshot)
            except UsageError as error:
                self.refresh()
                if not {file.path for file in self.files}.issuperset(snapshot.paths):
                    continue
                if not isinstance(error, ReadFailedError):
                    raise
                if self._find_damage():
                    continue
                if is_outage(error):
                    raise StoreError(f"The store {self.store} did not answer. Run the query again. {error}") from error
                raise
        raise self._retries_exhausted()

    def _find_damage(self) -> bool:
        """Arrow does not say which file failed a query, so each is read to its end."""
        found = self._read_with_retry(lambda: self._contents.verify(self._contents.files))
        self.refresh()
        return found

    def _read_with_retry(self, read: Callable[[], T]) -> T:
        """Read, and read again if a file turns out to have been merged away or to be damaged."""
        with self._lock:
            for _ in range(MAX_ATTEMPTS):
                try:
                    return read()
                except UnusableFileError as error:
                    with contextlib.suppress(FileNotFoundError):
                        if not self._contents.verify([error.file]):
                            self._contents.reject(error)
                except FileNotFoundError:
                    pass
                self.refresh()
        raise self._retries_exhausted()

    def _retries_exhausted(self) -> StoreError:
        return StoreError(f"The files of {self.store} kept changing or failing while they were read. Try again.")

    def _latest_table(self) -> pa.Table:
        found = self._answer(EVERYTHING, LATEST)
        found = found.filter(pc.is_in(found["id"], pa.array([row.id for row in self.latest_rows()], pa.string())))
        table = self._light.table(found).select(_SCALAR_COLUMNS).add_column(0, "series_id", found["series_id"])
        return table.append_column("retracted", pa.repeat(False, len(table)))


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
