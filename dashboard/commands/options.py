"""What the subcommands share: choosing a store, opening it, and saying so."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dashboard.errors import UsageError
from dashboard.terminal import tell

if TYPE_CHECKING:
    from collector.store.store import Store
    from dashboard.queries import Reader

Results = Annotated[
    str | None,
    typer.Option(
        "--results",
        metavar="PATH_OR_S3_URL",
        show_default=False,
        help="The store. By default TRTSCOPE_RESULTS, else ./results/runs.",
    ),
]
Example = Annotated[bool, typer.Option("--example", help="Use the GPU measurements that come with trtscope.")]

Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Where = Annotated[
    str | None, typer.Option(metavar="FILTERS", help='Only these rows: a run id, or "model=NAME tag.KEY=VALUE".')
]

_PACKAGE = Path(__file__).resolve().parents[1]
_EXAMPLE_FOLDERS = (_PACKAGE / "reference", _PACKAGE.parent / "results" / "reference")  # In a wheel; in a checkout.

_MAX_NAMED_FILES = 10

# Each file costs about 5 ms to open, so this many take seconds.
_MANY_FILES = 1000


def amount(metavar: str, meaning: str) -> Any:
    """An option that takes a number from zero up. Against NaN every comparison is false, and a gate would pass."""

    def checked(value: float | None) -> float | None:
        if value is not None and not 0 <= value < 1e9:
            raise typer.BadParameter("Give a number from 0 up.")
        return value

    return typer.Option(metavar=metavar, help=meaning, callback=checked)


def chosen_store(results: str | None, example: bool) -> str | None:
    if not example:
        return results
    if results:
        raise UsageError("--example and --results each choose the store. Give only one.")
    for folder in _EXAMPLE_FOLDERS:
        if folder.is_dir():
            return str(folder)
    raise UsageError("This installation of trtscope lacks its example results. Install it again.")


def existing_store(results: str | None) -> "Store":
    """A gate must not pass because its path was mistyped, so a store with no files is an error."""
    from collector.store.store import open_store

    store = open_store(results)
    if not store.files():
        raise UsageError(
            f"There are no results in {store}. Choose another store with --results, measure a model with "
            "`trt-collect run builtin:tiny`, or put --example before the command."
        )
    return store


def open_reader(results: str | None) -> "Reader":
    store = existing_store(results)
    from dashboard.queries import Reader

    reader = Reader(store)
    announce(reader)
    if not reader.row_count:
        raise UsageError(f"No file in {store} has rows that can be read. Choose another store with --results.")
    return reader


def announce(reader: "Reader") -> None:
    """Say which store was read, and which of its files were not."""
    tell(f"Store: {reader.store} ({reader.row_count:,} {'row' if reader.row_count == 1 else 'rows'})")
    skipped = reader.skipped
    for file in skipped[:_MAX_NAMED_FILES]:
        tell(f"Warning: skipped {file.path}. {file.reason}")
    if len(skipped) > _MAX_NAMED_FILES:
        tell(f"Warning: skipped {len(skipped) - _MAX_NAMED_FILES:,} more.")
    if len(reader.files) > _MANY_FILES:
        tell(f"It has {len(reader.files):,} files. `trt-collect compact` would make it quicker to read.")
