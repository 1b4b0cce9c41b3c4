"""`trt-dashboard sql`."""

import contextlib
import enum
import errno
import glob
import shutil
import sys
import tempfile
from collections.abc import Iterator
from typing import IO, TYPE_CHECKING, Annotated

import typer

from trtscope_dashboard.commands.options import Example, Results, announce, chosen_store, warning_of_more
from trtscope_dashboard.terminal import tell
from trtscope_results.errors import UsageError

if TYPE_CHECKING:
    from trtscope_dashboard.queries.reader import Reader
    from trtscope_dashboard.sql.database import Snapshot


class Format(str, enum.Enum):
    table = "table"
    csv = "csv"
    json = "json"


def sql(
    query: Annotated[
        str | None, typer.Argument(metavar="QUERY", show_default=False, help="DuckDB SQL, or - to read it from stdin.")
    ] = None,
    output_format: Annotated[
        Format, typer.Option("--format", case_sensitive=False, help="JSON is a list of objects.")
    ] = Format.table,
    print_views: Annotated[
        bool, typer.Option("--print-views", help="Print the SQL that creates the views in any DuckDB.")
    ] = False,
    results: Results = None,
    example: Example = False,
) -> None:
    """Query the views: measurements, latest, candidates, samples, layers, speedups and notes.

    \b
    Examples:
      trt-dashboard sql "SELECT model, precision, latency_p50_ms FROM latest WHERE phase = 'warm'"
      trt-dashboard sql "FROM speedups" --format csv > speedups.csv
      trt-dashboard sql --print-views > views.sql
    """
    if (query is not None) == print_views:
        raise UsageError('Give a query or --print-views. For example: trt-dashboard sql "FROM latest LIMIT 1"')
    from trtscope_dashboard.queries.reader import Reader
    from trtscope_results.store.store import open_store

    text = sys.stdin.buffer.read().decode(errors="surrogateescape") if query == "-" else query
    reader = Reader(open_store(chosen_store(results, example)))
    announce(reader)
    if text is None:
        sys.stdout.buffer.write(_plain_views(reader).encode(errors="surrogateescape"))
        return
    # Nothing is printed until the query has ended: it may fail, or be run again beside a compaction.
    with warning_of_more(reader), _scratch_file() as output:
        reader.with_snapshot(text, lambda snapshot: _write(snapshot, text, output_format, output))
        output.seek(0)
        shutil.copyfileobj(output, sys.stdout.buffer)


@contextlib.contextmanager
def _scratch_file() -> Iterator[IO[bytes]]:
    try:
        with tempfile.TemporaryFile() as file:
            yield file
    except OSError as error:
        if error.errno == errno.EPIPE:
            raise
        raise UsageError(f"Cannot hold the result: {error.strerror}. Set TMPDIR to a folder with space.") from error


def _write(snapshot: "Snapshot", text: str, output_format: Format, output: IO[bytes]) -> None:
    from trtscope_dashboard.sql import database, export, printing

    output.seek(0)
    output.truncate()
    with database.querying(snapshot, text) as result:
        parts = map(export.portable, result)
        if output_format is Format.table:
            width = shutil.get_terminal_size().columns if sys.stdout.isatty() else None
            output.writelines(printing.as_table(parts, width))
        else:
            output.writelines(printing.as_csv(parts) if output_format is Format.csv else printing.as_json(parts))


def _plain_views(reader: "Reader") -> str:
    """Write the views' SQL. A file pattern follows the store as it grows, but one unusable file would break it."""
    from trtscope_results.store.notes import NOTES_FOLDER
    from trtscope_results.views.statements import sql_text, views_sql

    store = reader.store
    pattern = f"{glob.escape(str(store))}/**/[!.]*.parquet"
    matched = glob.glob(pattern, recursive=True, include_hidden=True) if store.is_local else []  # noqa: PTH207
    if reader.files and (reader.skipped or any("/." in path.removeprefix(store.root) for path in matched)):
        tell("The views name each usable file, to leave the others out. Print them again when the store changes.")
        files = ",\n        ".join(sql_text(glob.escape(store.describe(file.path))) for file in reader.files)
    else:
        files = sql_text(pattern)
    note_files = sql_text(f"{glob.escape(str(store))}/**/{NOTES_FOLDER}/*.json")
    wanted = [f"NOT contains(filename[{len(str(store)) + 1}:], '/.')"]  # Nothing hidden.
    wanted += [f"filename <> {sql_text(path)}" for path in reader.skipped_notes]
    return views_sql(
        f"read_parquet([{files}], union_by_name = true, hive_partitioning = false)",
        f"(SELECT try(decode(content)) AS content FROM read_blob({note_files}) WHERE {' AND '.join(wanted)})",
    )
