"""`trt-collect compact`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from collector.errors import UsageError


def compact(
    results: Annotated[
        str | None,
        typer.Option(metavar="PATH_OR_S3_URL", help="The store. Default: TRTSCOPE_RESULTS, else ./results/runs."),
    ] = None,
) -> None:
    """Merge the store's small files, which keeps queries fast.

    It is safe while collectors write and the dashboard reads, and may be stopped at any time. Damaged files and those
    of a newer release are named and left as they are.

    \b
    Example:
      trt-collect compact --results s3://benchmarks/trtscope
    """
    from collector.store.compaction import compact_store
    from collector.store.store import open_store

    store = open_store(results)
    if store.is_local and not Path(store.root).is_dir():
        raise UsageError(f"There is no store at {store}. Give its folder with --results or TRTSCOPE_RESULTS.")
    print(f"Store: {store}", file=sys.stderr)
    done = compact_store(store)
    for file, reason in sorted(done.left_alone.items()):
        print(f"Left {store.describe(file.path)!r} alone: {reason}.", file=sys.stderr)
    if not done.files_merged:
        print("Nothing to merge.")
        return
    print(
        f"Merged {_count(done.files_merged, 'file')} into {done.files_written:,}: {_count(done.rows_written, 'row')}."
    )
    if done.repeats_dropped:
        print(f"Dropped {_count(done.repeats_dropped, 'repeated row')}.")


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
