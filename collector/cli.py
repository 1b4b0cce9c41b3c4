"""The `trt-collect` command line."""

import sys
from typing import Annotated

import typer

from collector import __version__
from collector.errors import UsageError, UserError

app = typer.Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"trt-collect {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Build, load and time TensorRT engines, and append the measurements to a Parquet store."""


def main() -> None:
    try:
        app(prog_name="trt-collect")
    except UserError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError) else 1)
