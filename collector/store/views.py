"""The SQL views over a store, and the series id that they share with the dashboard."""

import hashlib
import textwrap
from collections.abc import Iterable, Mapping
from importlib import resources
from string import Template

import pyarrow as pa

from collector.store.schema import SCHEMA_VERSION, SERIES_COLUMNS, Row
from collector.store.tables import ARROW_SCHEMA, LIST_COLUMNS, REQUIRED_COLUMNS

# 64 bits: among a million series, the chance that any two share an id is 1 in 37 million.
_SERIES_ID_DIGITS = 16

# What an FP32 baseline need not share with its row: these settings say how the lower precision is made.
_PRECISION_COLUMNS = ("precision", "io_precision", "keep_fp32", "tf32")
_SOFTWARE_COLUMNS = ("model_hash", "backend_version", "driver_version")

_SQL_TYPES = {
    pa.string(): "VARCHAR",
    pa.int64(): "BIGINT",
    pa.float64(): "DOUBLE",
    pa.bool_(): "BOOLEAN",
    pa.timestamp("us", tz="UTC"): "TIMESTAMPTZ",
}


def series_id(row: Row | Mapping[str, object]) -> str:
    """The id that the views give to this row's series. NULL columns are left out, so a new setting changes no id."""
    terms = []
    for name in sorted(SERIES_COLUMNS):
        value = getattr(row, name) if isinstance(row, Row) else row[name]
        if value is not None:
            text = str(value).lower() if isinstance(value, bool) else str(value)
            terms.append(f"{name}={text.replace(';', ';;')};")
    return hashlib.sha256("".join(terms).encode()).hexdigest()[:_SERIES_ID_DIGITS]


def views_sql(files: str) -> str:
    """The statements that create the views. `files` is the SQL for a table of every stored row."""
    terms = (f"'{name}=' || replace({name}::VARCHAR, ';', ';;') || ';'" for name in sorted(SERIES_COLUMNS))
    same_work = [name for name in (*SERIES_COLUMNS, *_SOFTWARE_COLUMNS) if name not in _PRECISION_COLUMNS]
    return Template(resources.files(__package__).joinpath("views.sql").read_text(encoding="utf-8")).substitute(
        files=files,
        schema_version=SCHEMA_VERSION,
        all_columns=_listed(ARROW_SCHEMA.names),
        typed_nulls=_listed(f"NULL::{_sql_type(field.type)} AS {field.name}" for field in ARROW_SCHEMA),
        complete=_listed((f"{name} IS NOT NULL" for name in REQUIRED_COLUMNS), " AND "),
        list_columns=_listed(LIST_COLUMNS),
        series_id=f"left(sha256(concat({_listed(terms)})), {_SERIES_ID_DIGITS})",
        series_columns=_listed(SERIES_COLUMNS),
        this_series_columns=_listed(f"this.{name}" for name in SERIES_COLUMNS),
        same_work=_listed((f"fp32.{name} IS NOT DISTINCT FROM this.{name}" for name in same_work), " AND "),
    )


def sql_text(text: str) -> str:
    """Text as a SQL literal."""
    return "'" + text.replace("'", "''") + "'"


def _listed(items: Iterable[str], separator: str = ", ") -> str:
    return textwrap.fill(separator.join(items), 100, subsequent_indent=" " * 8, break_long_words=False)


def _sql_type(kind: pa.DataType) -> str:
    if pa.types.is_map(kind):
        return f"MAP({_sql_type(kind.key_type)}, {_sql_type(kind.item_type)})"
    if pa.types.is_list(kind):
        return f"{_sql_type(kind.value_type)}[]"
    if pa.types.is_struct(kind):
        return f"STRUCT({', '.join(f'{field.name} {_sql_type(field.type)}' for field in kind)})"
    return _SQL_TYPES[kind]
