"""The cases that gave no timings, and why."""

from collections.abc import Sequence

from collector.store.schema import Row
from dashboard.charts import labels
from dashboard.charts.panels import grouped
from dashboard.widgets import parts
from dashboard.widgets.cautions import Cautions
from dashboard.widgets.incidents import show_incidents
from dashboard.widgets.markup import Html, tag
from dashboard.widgets.tables import Column, table, text

show_alerts = show_incidents  # Its earlier name.

_MOST_CASES = 4


def untimed_table(rows: Sequence[Row], *, linked: bool = True, cautions: Cautions | None = None) -> Html:
    """A line for each cause."""

    def case(row: Row) -> Html:
        return tag("div", parts.setting(row), cautions.badge(row) if cautions else None)

    columns: list[Column[list[Row]]] = [
        text("Model and device", lambda group: labels.describe(group[0], ("model", "device"))),
        Column("Cases", lambda group: [*map(case, group[:_MOST_CASES]), *_more(len(group) - _MOST_CASES)], "whole"),
        text("Cause", lambda group: labels.shorten(group[0].error or "", 400)),
    ]
    return table(
        columns, grouped(rows, ("model", "device", "error")), opens=(lambda group: group[0].id) if linked else None
    )


def _more(count: int) -> list[Html]:
    return [parts.quiet(f"and {count:,} more")] if count > 0 else []
