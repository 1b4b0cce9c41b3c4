"""A row's standing on a page: as a badge, or as a line under a chart."""

from collections import defaultdict
from collections.abc import Iterable

from trtscope_dashboard.charts import labels
from trtscope_dashboard.widgets.basic import parts
from trtscope_dashboard.widgets.basic.markup import Content, tag
from trtscope_results.standing.rules import Standings
from trtscope_results.standing.wording import Standing
from trtscope_results.store.schema import Row
from trtscope_results.text.labels import Labels, describe, unusual

_MOST_CASES = 3


def standing_badge(standing: Standing) -> Content:
    return (" ", parts.badge(standing.mark, standing.wording.tone, sentence(standing))) if standing.mark else None


def standing_lines(rows: Iterable[Row], standings: Standings) -> Content:
    """A line for each reason that some of these rows are marked for. No name in it can be taken for another row's."""
    rows = list(rows)
    distinguishing = Labels(rows).distinguishing_columns
    cases: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    marked = [each for each in map(standings.of, rows) if each.row.is_timed and each.mark]
    for standing in marked:
        row = standing.row
        host = ["host"] if standing.is_retired else []  # The same setting may well be current on another.
        columns = ("precision", "batch_size", *unusual(row), *distinguishing(row), *host)
        name = describe(row, dict.fromkeys(columns), ", ")
        cases[sentence(standing, marked), standing.wording.tone][name] = None
    lines = []
    for (reason, tone), names in cases.items():
        more = f"; and {len(names) - _MOST_CASES:,} more" if len(names) > _MOST_CASES else ""
        lines.append(tag(f"div.toned.small.{tone}", f"{reason} ({'; '.join(list(names)[:_MOST_CASES])}{more})."))
    return lines


def sentence(standing: Standing, among: Iterable[Standing] = ()) -> str:
    reason = labels.shorten(standing.reason_among(among), 200).rstrip(".")
    return reason[0].upper() + reason[1:]
