"""Which rows to look at, and how users write that on a command line."""

import difflib
import shlex
from collections import defaultdict
from typing import Any, Self

import msgspec

from dashboard.errors import UsageError

TAG_PREFIX = "tag."


class Filters(msgspec.Struct, frozen=True, kw_only=True):
    """A row passes if it has one of the values of every field that is not empty, and likewise of every tag key."""

    model: tuple[str, ...] = ()
    device: tuple[str, ...] = ()
    precision: tuple[str, ...] = ()
    batch_size: tuple[int, ...] = ()
    phase: tuple[str, ...] = ()
    backend: tuple[str, ...] = ()
    backend_version: tuple[str, ...] = ()
    host: tuple[str, ...] = ()
    track: tuple[str, ...] = ()
    source: tuple[str, ...] = ()
    item_shapes: tuple[str, ...] = ()
    io_precision: tuple[str, ...] = ()
    cuda_graph: tuple[bool, ...] = ()
    tf32: tuple[bool, ...] = ()
    power_mode: tuple[str, ...] = ()
    driver_version: tuple[str, ...] = ()
    model_hash: tuple[str, ...] = ()
    run_id: tuple[str, ...] = ()
    series_id: tuple[str, ...] = ()
    tags: tuple[tuple[str, str], ...] = ()

    def replace(self, **fields: Any) -> Self:
        return msgspec.structs.replace(self, **{name: tuple(values) for name, values in fields.items()})

    def columns(self) -> dict[str, tuple[Any, ...]]:
        """The wanted values of each column that is filtered on."""
        return {column: values for column in FILTER_COLUMNS if (values := getattr(self, column))}

    def tag_values(self) -> dict[str, list[str]]:
        """The wanted values of each tag that is filtered on."""
        wanted = defaultdict(list)
        for key, value in self.tags:
            wanted[key].append(value)
        return dict(wanted)

    def __str__(self) -> str:
        """The text that `parse_filters` reads back."""
        terms = [(column, value) for column, values in self.columns().items() for value in values]
        terms += [(TAG_PREFIX + key, value) for key, value in self.tags]
        return " ".join(f"{shlex.quote(name)}={shlex.quote(spell(value))}" for name, value in terms)


EVERYTHING = Filters()
FILTER_COLUMNS = tuple(name for name in Filters.__struct_fields__ if name != "tags")

_ALIASES = {"run": "run_id", "series": "series_id", "batch": "batch_size", "version": "backend_version"}
_FLAGS = {"on": True, "true": True, "off": False, "false": False}


def spell(value: object) -> str:
    """A filter's value as users type it."""
    return ("on" if value else "off") if isinstance(value, bool) else str(value)


def parse_filters(text: str) -> Filters:
    """Read `device=NVIDIA H100 tag.commit=abc`, or a run id. Naming a column twice allows either value."""
    fields: dict[str, list[Any]] = defaultdict(list)
    for name, value in _terms(text):
        if name.lower().startswith(TAG_PREFIX):
            fields["tags"].append((name[len(TAG_PREFIX) :], value))
        else:
            column = _column(name)
            fields[column].append(_typed(column, value))
    return EVERYTHING.replace(**fields)


def _terms(text: str) -> list[tuple[str, str]]:
    """Each name with its value. A word without `=` continues the value before it: device names have spaces."""
    lexer = shlex.shlex(text, posix=True)
    lexer.whitespace_split, lexer.commenters, lexer.escape = True, "", ""
    try:
        words = list(lexer)
    except ValueError:
        raise UsageError(f"A quote is not closed in the filter: {text}") from None
    terms: list[tuple[str, str]] = []
    continues = False
    for word in words:
        name, equals, value = word.partition("=")
        if equals:
            terms.append((name, value))
            continues = True
        elif continues:
            name, value = terms.pop()
            terms.append((name, f"{value} {word}"))
        else:
            terms.append(("run_id", word))
    return terms


def _column(name: str) -> str:
    spelled = name.lower().replace("-", "_")
    column = _ALIASES.get(spelled, spelled)
    if column in FILTER_COLUMNS:
        return column
    nearest = difflib.get_close_matches(column, FILTER_COLUMNS, n=1)
    hint = f"Did you mean {nearest[0]}?" if nearest else f"Use {', '.join(FILTER_COLUMNS)} or {TAG_PREFIX}KEY."
    raise UsageError(f"There is no filter named {name!r}. {hint}")


def _typed(column: str, value: str) -> str | int | bool:
    if column == "batch_size":
        if not (value.isdecimal() and len(value) < 19):
            raise UsageError(f"batch_size takes one whole number, not {value!r}. For two: batch_size=1 batch_size=8")
        return int(value)
    if column in ("cuda_graph", "tf32"):
        if value.lower() not in _FLAGS:
            raise UsageError(f"{column} is on or off, not {value!r}.")
        return _FLAGS[value.lower()]
    return value
