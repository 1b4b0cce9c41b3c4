"""An index of a store in an in-memory DuckDB: each row's series, run and software, and where the row is.

A `row_address` has its file's number in the upper bits, and its row number in the lower ones.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, get_args

import duckdb
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from trtscope_dashboard.queries.filters import Filters
from trtscope_dashboard.queries.index.files import CONTEXT_COLUMNS, INDEX_COLUMNS
from trtscope_results.comparable.latest import horizon
from trtscope_results.store.schema import SERIES_COLUMNS, TIMED, Status
from trtscope_results.store.series import series_id
from trtscope_results.store.tables import ARROW_SCHEMA

RowAddresses = NDArray[np.int64]
PLACE_BITS = 32

_KEYED_COLUMNS = {"series": SERIES_COLUMNS, "context": CONTEXT_COLUMNS}
_NO_ROWS = ARROW_SCHEMA.empty_table().select(INDEX_COLUMNS)

# DuckDB checks each map that it is handed for repeated keys, which would take a third of the indexing.
_TAG_PAIRS = pa.list_(pa.struct([("key", pa.string()), ("value", pa.string())]))
_DIM_PAIRS = pa.list_(pa.struct([("key", pa.string()), ("value", pa.int64())]))

# A number for each combination of `CHECK_COLUMNS` that `Evidence` tells apart.
_CHECK_KIND = """
    (CASE output_check WHEN 'pass' THEN 1 WHEN 'fail' THEN 2 WHEN 'unchecked' THEN 3 ELSE 0 END)
    + 4 * coalesce(output_repeatable::INTEGER, 2) + 16 * (eval_items IS NULL)::INTEGER
"""

# Of the copies of a row, the first to be indexed counts.
_FIND_COPIES = """
    CREATE OR REPLACE TABLE copies AS
    SELECT row_address FROM stored WHERE id_key IN (SELECT id_key FROM stored GROUP BY id_key HAVING count(*) > 1)
    QUALIFY row_number() OVER (PARTITION BY id ORDER BY row_address) > 1
"""

# The rest are queries for `Index.select`.
# The index's form of `comparable.newest_of_each_series`.
LATEST = """
    , newest AS (SELECT series_key, max(measured_at) AS measured_at FROM passing GROUP BY ALL)
    SELECT series_id, id, row_address
    FROM (
        SELECT series_key, max(id) AS id, arg_max(row_address, id) AS row_address
        FROM passing SEMI JOIN newest USING (series_key, measured_at) GROUP BY ALL
    ) JOIN series USING (series_key)
    ORDER BY model, device, batch_size, precision, phase,
        list_transform(regexp_extract_all(item_shapes, '[0-9]{1,18}'), lambda size: size::BIGINT), series_id
"""
# The rows that `Evidence` keeps, of the model files and runtimes that some series still has.
CHECKS = f"""
    , checks AS (
        SELECT series_key, model_hash, backend_version, max(measured_at) AS measured_at,
            arg_max(row_address, (measured_at, id)) AS row_address
        FROM passing JOIN context USING (context_key) WHERE status IN {TIMED} AND model_hash IS NOT NULL
        GROUP BY series_key, model_hash, backend_version, driver_version, status, check_kind
    ), in_use AS (FROM checks QUALIFY measured_at = max(measured_at) OVER (PARTITION BY series_key))
    SELECT id, row_address FROM passing WHERE row_address IN (
        SELECT row_address FROM checks SEMI JOIN in_use
        ON checks.model_hash = in_use.model_hash AND checks.backend_version IS NOT DISTINCT FROM in_use.backend_version
    )
"""

RUNS = """
    SELECT run_id, min(started_at) AS started_at, max(ended_at) AS ended_at, min(host) AS host, min(track) AS track,
        min(source) AS source, sum(row_count)::BIGINT AS row_count, arg_max(tags, ended_at) AS tags
    FROM (
        SELECT context_key, min(measured_at) AS started_at, max(measured_at) AS ended_at, min(host) AS host,
            min(track) AS track, min(source) AS source, count(*) AS row_count
        FROM passing JOIN series USING (series_key) GROUP BY ALL
    ) JOIN context USING (context_key)
    GROUP BY run_id ORDER BY ended_at DESC, run_id
"""
HOSTS = """
    SELECT host, list_sort(list_distinct(list(device))) AS devices, max(last_report_at) AS last_report_at,
        count(DISTINCT run_id) AS run_count, sum(row_count)::BIGINT AS row_count
    FROM (
        SELECT host, device, context_key, max(measured_at) AS last_report_at, count(*) AS row_count
        FROM passing JOIN series USING (series_key) GROUP BY ALL
    ) JOIN context USING (context_key)
    GROUP BY host ORDER BY host
"""


def row_addresses(file_number: int, row_count: int) -> RowAddresses:
    return (file_number << PLACE_BITS) + np.arange(row_count, dtype=np.int64)


class Index:
    """Not thread-safe."""

    def __init__(self) -> None:
        self._db = duckdb.connect(config={"enable_external_access": False, "temp_directory": ""})
        self.horizon = horizon()  # Later rows pass no filter.
        self._db.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        self._db.register("incoming", _NO_ROWS)
        self._db.execute(f"""
            CREATE TABLE series AS SELECT 0::UBIGINT AS series_key, '' AS series_id, {", ".join(SERIES_COLUMNS)}
                FROM incoming;
            CREATE TABLE context AS SELECT 0::UBIGINT AS context_key, {", ".join(CONTEXT_COLUMNS)} FROM incoming;
            CREATE TABLE dims (series_key UBIGINT, name VARCHAR, size BIGINT);
            CREATE TABLE stored (
                row_address BIGINT, id VARCHAR, id_key UBIGINT, series_key UBIGINT, context_key UBIGINT,
                measured_at TIMESTAMPTZ, status ENUM {get_args(Status)}, check_kind UTINYINT, retracted BOOLEAN
            );
            CREATE TABLE copies (row_address BIGINT);
            CREATE VIEW points AS FROM stored ANTI JOIN copies USING (row_address);
        """)

    def add(self, table: pa.Table, addresses: RowAddresses) -> None:
        """Add rows with `INDEX_COLUMNS` at these ascending addresses. Call `settle` after the last change."""
        hashed = table.drop_columns(["tags", "dims"]).append_column("tags", table["tags"].cast(_TAG_PAIRS))
        self._db.register("incoming", hashed.append_column("row_address", pa.array(addresses)))
        self._db.execute(f"""
            INSERT INTO stored
            SELECT row_address, id, hash(id), hash({", ".join(SERIES_COLUMNS)}), hash({", ".join(CONTEXT_COLUMNS)}),
                measured_at, status, {_CHECK_KIND}, false
            FROM incoming
        """)
        for name, columns in _KEYED_COLUMNS.items():
            new = self._table(
                f"""SELECT {name}_key, min(row_address) AS row_address FROM stored ANTI JOIN {name} USING ({name}_key)
                WHERE row_address >= {addresses[0]} GROUP BY ALL"""
            )
            if len(new):
                entries = table.select(columns).take(np.searchsorted(addresses, new["row_address"].to_numpy()))
                if name == "series":
                    entries = entries.append_column("series_id", pa.array(map(series_id, entries.to_pylist())))
                self._db.register("incoming", entries.append_column(f"{name}_key", new[f"{name}_key"]))
                self._db.execute(f"INSERT INTO {name} BY NAME FROM incoming")
        if table["dims"].null_count < len(table):
            self._db.register("incoming", pa.table({"row_address": addresses, "pairs": table["dims"].cast(_DIM_PAIRS)}))
            self._db.execute(f"""
                INSERT INTO dims
                SELECT series_key, unnest(pairs, recursive := true)
                FROM (
                    SELECT DISTINCT series_key, pairs FROM incoming JOIN stored USING (row_address)
                    WHERE row_address >= {addresses[0]}
                )
                EXCEPT FROM dims
            """)
        self._db.unregister("incoming")

    def tables(self) -> dict[str, pa.Table]:
        """What `restore` takes, without the series and contexts of rows that have gone."""
        keyed = {"series": "series_key", "dims": "series_key", "context": "context_key"}
        queries = {name: f"FROM {name} SEMI JOIN stored USING ({key})" for name, key in keyed.items()}
        return {name: self._table(query) for name, query in {"stored": "FROM stored", **queries}.items()}

    def restore(self, tables: Mapping[str, pa.Table]) -> None:
        """Fill an empty index. Call `settle` and `retract` after it."""
        for name, table in tables.items():
            self._db.register("incoming", table)
            self._db.execute(f"INSERT INTO {name} FROM incoming")
        self._db.unregister("incoming")

    def remove(self, file_numbers: Collection[int]) -> None:
        # A DELETE would never give the memory back.
        self._db.execute(
            f"""CREATE OR REPLACE TABLE stored AS
            FROM stored WHERE row_address >> {PLACE_BITS} NOT IN (SELECT unnest(?))""",
            [list(file_numbers)],
        )

    def settle(self) -> int:
        """Make each id count once. Gives the number of rows."""
        self._db.execute(_FIND_COPIES)
        self.horizon = horizon()
        return self._table("SELECT count(*) AS rows FROM points")["rows"][0].as_py()

    def retract(self, run_ids: Collection[str], row_ids: Collection[str]) -> None:
        """Mark the rows of these runs and with these ids, and no others. Call it again after `add`."""
        is_named = """(
            context_key IN (SELECT context_key FROM context WHERE run_id IN (SELECT unnest($1::VARCHAR[])))
            OR id_key IN (SELECT hash(unnest($2::VARCHAR[])))
        )"""
        self._db.execute(
            f"UPDATE stored SET retracted = NOT retracted WHERE retracted <> {is_named}", [list(run_ids), list(row_ids)]
        )

    def find(self, ids: Sequence[str]) -> pa.Table:
        """The id and row_address of each of these that exists."""
        return self._table(
            """SELECT id, row_address FROM points
            WHERE id_key IN (SELECT hash(unnest($1::VARCHAR[]))) AND id IN (SELECT unnest($1::VARCHAR[]))""",
            [list(ids)],
        )

    def ids_starting(self, prefix: str, most: int, with_future: bool) -> list[str]:
        until = "infinity" if with_future else self.horizon
        query = f"SELECT id FROM points WHERE starts_with(id, ?) AND measured_at <= '{until}' LIMIT {most}"
        return sorted(self._table(query, [prefix])["id"].to_pylist())

    def run_ids_starting(self, prefix: str, most: int) -> list[str]:
        query = "SELECT DISTINCT run_id FROM context SEMI JOIN points USING (context_key) WHERE starts_with(run_id, ?)"
        return self._table(f"{query} ORDER BY run_id LIMIT {most}", [prefix])["run_id"].to_pylist()

    def run_summary(self, run_id: str) -> dict[str, Any]:
        return self._table(
            """SELECT count(*) AS row_count, min(measured_at) AS started_at, min(host) AS host
            FROM points JOIN context USING (context_key) JOIN series USING (series_key) WHERE run_id = ?""",
            [run_id],
        ).to_pylist()[0]

    def future(self) -> pa.Table:
        """The rows that are dated past the horizon, earliest first."""
        return self._table(
            f"""SELECT id, measured_at, model, host, run_id FROM points JOIN series USING (series_key)
            JOIN context USING (context_key) WHERE measured_at > '{self.horizon}' AND NOT retracted
            ORDER BY measured_at, id"""
        )

    def select(self, filters: Filters, query: str, with_retracted: bool = False) -> pa.Table:
        """Run a query on `passing`: the points that pass the filters. It may join the other tables."""
        tests: dict[str, list[tuple[str, list[Any]]]] = {"series": [], "context": [], "points": []}
        for column, values in filters.columns().items():
            known = [value for value in values if value is not None]
            either = [f"{column} IN (SELECT unnest(?))"] * bool(known) + [f"{column} IS NULL"] * (None in values)
            tests[table_of(column)].append((f"({' OR '.join(either)})", [known] if known else []))
        for key, texts in filters.tag_values().items():
            tests["context"].append(("list_contains(?, tags[?])", [texts, key]))
        for name, sizes in filters.dim_sizes().items():
            has_it = "series_key IN (SELECT series_key FROM dims WHERE name = ? AND list_contains(?, size))"
            tests["series"].append((has_it, [name, sizes]))
        conditions = [
            f"{name}_key IN (SELECT {name}_key FROM {name} WHERE {' AND '.join(sql for sql, _ in tests[name])})"
            for name in _KEYED_COLUMNS
            if tests[name]
        ]
        parameters = [value for found in tests.values() for _, values in found for value in values]
        conditions += [sql for sql, _ in tests["points"]]
        conditions.append(f"measured_at <= '{self.horizon}'")
        where = " AND ".join(conditions if with_retracted else [*conditions, "NOT retracted"])
        return self._table(f"WITH passing AS NOT MATERIALIZED (FROM points WHERE {where}) {query}", parameters)

    def _table(self, query: str, parameters: Sequence[Any] = ()) -> pa.Table:
        return self._db.sql(query, params=parameters or None).to_arrow_table()


def table_of(column: str) -> str:
    return "points" if column == "id" else "context" if column in CONTEXT_COLUMNS else "series"
