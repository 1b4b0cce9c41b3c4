"""Reading single Parquet files: the columns for the index, chosen rows, or one column."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from collector.store import parquet
from collector.store.disks import StoredFile
from collector.store.schema import SCHEMA_VERSION, SERIES_COLUMNS, Phase, Status
from collector.store.store import Store
from collector.store.tables import ARROW_SCHEMA, REQUIRED_COLUMNS, conform

Places = NDArray[np.int64]

# What may change along a series, and is shared by many rows.
CONTEXT_COLUMNS = ("run_id", "model_hash", "backend_version", "driver_version", "cuda_version", "tags")
INDEX_COLUMNS = ("schema_version", "id", "measured_at", "status", *SERIES_COLUMNS, *CONTEXT_COLUMNS)

# These are nine tenths of a row's bytes.
_HEAVY_COLUMNS = ("latency_samples_ms", "compute_samples_ms", "layers")
LIGHT_COLUMNS = tuple(name for name in ARROW_SCHEMA.names if name not in _HEAVY_COLUMNS)
LIGHT_SCHEMA = pa.schema([ARROW_SCHEMA.field(name) for name in LIGHT_COLUMNS])

# Opening a file costs as much as reading hundreds of rows. So a file this small is read once and its light rows held.
MAX_HELD_ROWS = 100

# Reading these as dictionaries takes less than half the time.
_REPETITIVE_TEXT = [name for name in INDEX_COLUMNS if name != "id" and ARROW_SCHEMA.field(name).type == pa.string()]

# Whole rows are decoded this many at a time: about 25 MB.
_WHOLE_ROWS_PER_BATCH = 500


@dataclass(frozen=True)
class SkippedFile:
    """A file that is left out of everything shown."""

    path: str
    reason: str


class UnusableFileError(Exception):
    def __init__(self, file: StoredFile, reason: str, *, lasting: bool = True) -> None:
        super().__init__(reason)
        self.file = file
        self.lasting = lasting  # False if the fault is the disk's or the network's, and may pass.


@dataclass(frozen=True)
class Scan:
    """A file's `INDEX_COLUMNS`, or all its `LIGHT_COLUMNS` if it is small enough to hold."""

    file: StoredFile
    table: pa.Table

    @property
    def is_held(self) -> bool:
        return len(self.table) <= MAX_HELD_ROWS


def scan(store: Store, file: StoredFile) -> Scan:
    with _reading(store, file) as (source, reader):
        schema = reader.schema_arrow
        if not parquet.is_ours(schema):
            raise UnusableFileError(file, "It is not a trtscope file.")
        if reader.metadata.num_rows <= MAX_HELD_ROWS:
            table = reader.read(LIGHT_COLUMNS, use_threads=False)
            _check_version(file, table)
            table = table if table.schema.equals(LIGHT_SCHEMA) else conform(table, LIGHT_COLUMNS)
        else:
            text = [name for name in _REPETITIVE_TEXT if name in schema.names and schema.field(name).type == "string"]
            coded = pq.ParquetFile(
                source, metadata=reader.metadata, read_dictionary=text, page_checksum_verification=True
            )
            stored = coded.read(INDEX_COLUMNS, use_threads=False)
            _check_version(file, stored)
            table = conform(stored, [name for name in INDEX_COLUMNS if name not in text])
            for name in text:
                table = table.append_column(name, stored[name])
        _check_values(file, table)
        return Scan(file, table)


def read_rows(store: Store, file: StoredFile, places: Places, *, whole: bool) -> pa.Table:
    """The rows at these ascending places. Only their row groups are read."""
    columns = ARROW_SCHEMA.names if whole else LIGHT_COLUMNS
    parts = []
    with _reading(store, file) as (_, reader):
        end = 0
        for group in range(reader.num_row_groups):
            start, end = end, end + reader.metadata.row_group(group).num_rows
            wanted = places[(start <= places) & (places < end)] - start
            if not len(wanted):
                continue
            batch_rows = _WHOLE_ROWS_PER_BATCH * (1 if whole else 10)
            for batch in reader.iter_batches(batch_rows, [group], columns, use_threads=False):
                if len(here := wanted[wanted < len(batch)]):
                    parts.append(batch.take(here))
                if not len(wanted := wanted[len(here) :] - len(batch)):
                    break
        table = conform(pa.Table.from_batches(parts), columns)
        _check_values(file, table)
        return table


def read_numbers(store: Store, file: StoredFile, column: str) -> NDArray[np.float64]:
    with _reading(store, file) as (_, reader):
        return as_numbers(conform(reader.read(["schema_version", column], use_threads=False), [column])[column])


def as_numbers(column: pa.ChunkedArray) -> NDArray[np.float64]:
    return column.cast(pa.float64(), safe=False).to_numpy()


@contextlib.contextmanager
def _reading(store: Store, file: StoredFile) -> Iterator[tuple[pa.NativeFile, pq.ParquetFile]]:
    try:
        with store.open_file(file) as source:
            yield source, parquet.open_reader(source)
    except FileNotFoundError:
        raise
    except parquet.READ_ERRORS as error:
        cause = " ".join(str(getattr(error, "strerror", None) or error).split()).rstrip(".")
        if getattr(error, "errno", None) or "AWS Error" in cause:
            raise UnusableFileError(file, f"It cannot be read: {cause}.", lasting=False) from error
        raise UnusableFileError(file, f"It is damaged: {cause}.") from error


def _check_version(file: StoredFile, table: pa.Table) -> None:
    if (pc.max(table["schema_version"].cast(pa.int64())).as_py() or 0) > SCHEMA_VERSION:
        raise UnusableFileError(file, "A newer trtscope wrote it. Upgrade to read it.")


def _check_values(file: StoredFile, table: pa.Table) -> None:
    for name in _present(REQUIRED_COLUMNS, table):
        if table[name].null_count:
            raise UnusableFileError(file, f"It is damaged: a row has no {name}.")
    for name, kind in (("phase", Phase), ("status", Status)):
        if unknown := set(table[name].unique().to_pylist()) - set(get_args(kind)):
            raise UnusableFileError(file, f"This release does not know its {name} {min(unknown)!r}.")


def _present(names: Sequence[str], table: pa.Table) -> list[str]:
    return [name for name in names if table.schema.get_field_index(name) >= 0]
