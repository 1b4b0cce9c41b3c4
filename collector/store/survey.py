"""Which of a folder's files compaction should merge, found from their ids and footers alone."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from collector.store import parquet
from collector.store.disks import StoredFile
from collector.store.schema import SCHEMA_VERSION
from collector.store.store import Store
from collector.store.tables import ARROW_SCHEMA, conform

# A file that has reached either size is done. Readers parse a whole footer to fetch one row, so larger is slower.
FULL_ROWS = 25_000
FULL_BYTES = 32 << 20

# On S3 most of the time goes in waiting for answers.
_THREADS = 8

_NEWER = "it is in a newer format; upgrade trtscope to merge it"


@dataclass(frozen=True)
class Survey:
    to_merge: list[StoredFile]  # The small files and those that share a row, oldest rows first.
    repeated_id_hashes: frozenset[int]
    left_alone: dict[StoredFile, str]  # With the reason.


@dataclass(frozen=True)
class _Contents:
    earliest_us: int
    id_hashes: NDArray[np.int64]  # A tenth of the memory of the ids. A collision only rewrites a file in vain.


def is_full(row_count: int, size_bytes: int) -> bool:
    return row_count >= FULL_ROWS or size_bytes >= FULL_BYTES


def survey(store: Store, files: Sequence[StoredFile]) -> Survey:
    found: dict[StoredFile, _Contents] = {}
    left_alone: dict[StoredFile, str] = {}

    def look_at(file: StoredFile) -> None:
        with setting_aside(file, left_alone):
            contents = _contents(store, file)
            if isinstance(contents, str):
                left_alone[file] = contents
            else:
                found[file] = contents

    with ThreadPoolExecutor(_THREADS) as pool:
        list(pool.map(look_at, files))
    hashes = np.sort(np.concatenate([np.empty(0, np.int64), *(contents.id_hashes for contents in found.values())]))
    repeated = frozenset(hashes[1:][hashes[1:] == hashes[:-1]].tolist())
    to_merge = [
        file
        for file, contents in found.items()
        if not is_full(len(contents.id_hashes), file.size_bytes) or not repeated.isdisjoint(contents.id_hashes.tolist())
    ]
    return Survey(sorted(to_merge, key=lambda file: (found[file].earliest_us, file)), repeated, left_alone)


@contextmanager
def setting_aside(file: StoredFile, left_alone: dict[StoredFile, str]) -> Iterator[None]:
    """Note a failure to read this file, and go on. One that has vanished was merged by another compaction."""
    try:
        yield
    except FileNotFoundError:
        pass
    except parquet.READ_ERRORS as error:
        left_alone[file] = f"it cannot be read ({' '.join(str(error).split())})"


def _contents(store: Store, file: StoredFile) -> _Contents | str:
    """What the file holds, or why it must stay as it is."""
    columns = ["schema_version", "id", "measured_at"]
    with store.open_parquet(file) as reader:
        schema = reader.schema_arrow
        if not parquet.is_ours(schema):
            return "it is not a trtscope file"
        if not _fits_our_schema(schema):
            return _NEWER
        table = conform(reader.read(columns, use_threads=False), columns)
    if any(column.null_count for column in table.columns):
        return "some of its rows have no id, time or format version"
    if (pc.max(table["schema_version"]).as_py() or 0) > SCHEMA_VERSION:
        return _NEWER
    return _Contents(
        earliest_us=pc.min(table["measured_at"]).value or 0,
        id_hashes=np.fromiter(map(hash, table["id"].to_pylist()), np.int64),
    )


def _fits_our_schema(schema: pa.Schema) -> bool:
    """A later release may add a column or a field without a new version number, and merging would drop it."""
    try:
        return pa.unify_schemas([ARROW_SCHEMA, schema], promote_options="permissive").equals(ARROW_SCHEMA)
    except pa.ArrowException:
        return False
