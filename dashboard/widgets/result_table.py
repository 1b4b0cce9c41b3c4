"""A query's result as a table, a page at a time."""

import pyarrow as pa

from dashboard.sql.export import flattened
from dashboard.sql.printing import SIGNIFICANT_DIGITS
from dashboard.widgets import controls, parts
from dashboard.widgets.markup import Content, Html, tag
from dashboard.widgets.tables import Column, table

ROWS_A_PAGE = 50
CELLS_A_PAGE = 5000  # A very wide result gets fewer rows.
MAX_CELL_CHARACTERS = 200


def result_table(result: pa.Table) -> Html:
    each = max(1, min(ROWS_A_PAGE, CELLS_A_PAGE // result.num_columns))
    places, pager = controls.paged(range(result.num_rows), each, "Rows")
    page = flattened(result.slice(places[0] if places else 0, len(places)))
    columns = [_column(field) for field in page.schema]
    return tag("div.stack.result", table(columns, page.to_pylist(), empty_columns=True), pager)


def _column(field: pa.Field) -> Column[dict[str, object]]:
    return Column(field.name, lambda row: _cell(row[field.name]), "number" if _is_number(field.type) else "value")


def _is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind))


def _cell(value: object) -> Content:
    if value is None:
        return parts.quiet("NULL")
    if isinstance(value, float):
        return f"{value:.{SIGNIFICANT_DIGITS}g}"
    text = str(value).lower() if isinstance(value, bool) else str(value)
    cut = len(text) - MAX_CELL_CHARACTERS
    return text if cut <= 0 else (text[:MAX_CELL_CHARACTERS], parts.quiet(f"… {cut:,} more in the download"))
