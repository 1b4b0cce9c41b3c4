"""A DuckDB database with the views, for users' own SQL. Arrow reads the files, so DuckDB needs no access to any."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import duckdb
import pyarrow as pa
import pyarrow.dataset as ds

from collector.store.store import open_store
from collector.store.tables import ARROW_SCHEMA
from collector.store.views import views_sql
from dashboard.errors import UsageError

_ROWS_PER_BATCH = 2048


@dataclass(frozen=True)
class Snapshot:
    """A store's usable files, and two results that the views would otherwise read every file for."""

    location: str
    paths: list[str]
    repeated_ids: pa.Table
    latest: pa.Table


def connect(snapshot: Snapshot, settings: Mapping[str, str | bool | int]) -> duckdb.DuckDBPyConnection:
    options = ds.ParquetFragmentScanOptions(pre_buffer=False, page_checksum_verification=True)
    files = ds.FileSystemDataset.from_paths(
        snapshot.paths,
        ARROW_SCHEMA,
        ds.ParquetFileFormat(default_fragment_scan_options=options),
        open_store(snapshot.location).filesystem,
    )
    connection = duckdb.connect(config=dict(settings))
    connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false; SET python_enable_replacements = false")
    connection.register("_files", files)
    connection.register("_repeated_ids", snapshot.repeated_ids)
    connection.register("_latest", snapshot.latest)
    connection.execute(views_sql("_files"))
    connection.execute("CREATE OR REPLACE VIEW _repeated AS FROM _repeated_ids")
    connection.execute("CREATE OR REPLACE VIEW latest AS FROM _latest")
    return connection


def run(connection: duckdb.DuckDBPyConnection, text: str) -> Iterator[pa.Table]:
    """The result of the last statement in parts, the first of them empty. No part at all if it has no result."""
    if "\0" in text or not _is_unicode(text):
        raise UsageError("The query holds bytes that are not text. Save it as UTF-8.")
    text = text.removeprefix("\ufeff")
    try:
        if not connection.extract_statements(text):
            raise UsageError("The query is empty. Try: SELECT model, precision, latency_p50_ms FROM latest")
        if (relation := connection.sql(text)) is not None:
            batches = relation.to_arrow_reader(_ROWS_PER_BATCH)
            yield batches.schema.empty_table()
            yield from (pa.Table.from_batches([batch]) for batch in batches)
    except (duckdb.Error, pa.ArrowException, OSError) as error:
        message = str(error).strip()
        if isinstance(error, duckdb.CatalogException) and "Table with name" in message:
            message = f"{message.splitlines()[0]} The views are measurements, latest, samples, layers and speedups."
        raise UsageError(message) from error


def _is_unicode(text: str) -> bool:
    return not any("\ud800" <= character <= "\udfff" for character in text)
