"""The cases that gave no timings, or whose timings are of an engine that went wrong, and why."""

from collections.abc import Mapping, Sequence

from collector.comparable import Excluded
from collector.store.schema import Row
from dashboard.charts import labels
from dashboard.charts.panels import grouped
from dashboard.widgets import parts
from dashboard.widgets.incidents import show_incidents
from dashboard.widgets.markup import Html, tag
from dashboard.widgets.tables import Column, table, text

show_alerts = show_incidents  # Its earlier name.

_MOST_CASES = 4


def untimed_table(rows: Sequence[Row], *, linked: bool = True) -> Html:
    """A line for each cause."""
    columns: list[Column[list[Row]]] = [
        text("Model and device", lambda group: labels.describe(group[0], ("model", "device"))),
        Column(
            "Cases",
            lambda group: (
                [tag("div", parts.setting(row)) for row in group[:_MOST_CASES]] + _more(len(group) - _MOST_CASES)
            ),
            "whole",
        ),
        text("Cause", lambda group: labels.shorten(group[0].error or "", 400)),
    ]
    return table(
        columns, grouped(rows, ("model", "device", "error")), opens=(lambda group: group[0].id) if linked else None
    )


def wrong_soaks_notice(rows: Sequence[Row], excluded: Mapping[str, Excluded]) -> Html | None:
    """For a chart of these rows. One that passed its own brief check has no mark that would show a soak's fault."""
    wrong = [each for row in rows if row.status == "ok" and (each := excluded.get(row.id)) and each.code == "invalid"]
    lines = [tag("div", parts.setting(each.row), f" is {each.reason}.") for each in wrong[:_MOST_CASES]]
    return tag("div.toned.problem.small", lines, _more(len(wrong) - _MOST_CASES)) if wrong else None


def _more(count: int) -> list[Html]:
    return [parts.quiet(f"and {count:,} more")] if count > 0 else []
