"""A row's standing on a page: as a badge, or as a line under a chart."""

from collections import defaultdict
from collections.abc import Iterable

from trtscope_dashboard.charts import labels
from trtscope_dashboard.widgets.basic import parts
from trtscope_dashboard.widgets.basic.markup import Content, tag
from trtscope_results.comparable.alike import without
from trtscope_results.standing.rules import Standings
from trtscope_results.standing.wording import Standing
from trtscope_results.store.schema import Row
from trtscope_results.text.figures import with_and
from trtscope_results.text.labels import Labels, describe, unusual

_MOST_SETTINGS = 3


def standing_badge(standing: Standing) -> Content:
    return (" ", parts.badge(standing.mark, standing.wording.tone, sentence(standing))) if standing.mark else None


def standing_lines(rows: Iterable[Row], standings: Standings) -> Content:
    """A line for each reason that some of these rows are marked for. No name in it can be taken for another row's."""
    rows = list(rows)
    distinguishing = Labels(rows).distinguishing_columns
    sizes: dict[tuple[str, str], dict[tuple[str, str], set[int | None]]] = defaultdict(lambda: defaultdict(set))
    marked = [each for each in map(standings.of, rows) if each.row.is_timed and each.mark]
    for standing in marked:
        row = standing.row
        host = ["host"] if standing.is_retired else []  # The same setting may well be current on another.
        rest = without(dict.fromkeys((*unusual(row), *distinguishing(row), *host)), "precision", "batch_size")
        setting = describe(row, ["precision"]), describe(row, rest, ", ")
        sizes[sentence(standing, marked), standing.wording.tone][setting].add(row.batch_size)
    lines = []
    for (reason, tone), found in sizes.items():
        names = [", ".join(filter(None, (first, _batches(found[first, last]), last))) for first, last in found]
        more = f"; and {len(names) - _MOST_SETTINGS:,} more" if len(names) > _MOST_SETTINGS else ""
        lines.append(tag(f"div.toned.small.{tone}", f"{reason} ({'; '.join(names[:_MOST_SETTINGS])}{more})."))
    return lines


def _batches(sizes: Iterable[int | None]) -> str:
    named = [str(size or "unknown") for size in sorted(sizes, key=lambda size: size or 0)]
    return f"{'batches' if len(named) > 1 else 'batch'} {with_and(named)}"


def sentence(standing: Standing, among: Iterable[Standing] = ()) -> str:
    reason = labels.shorten(standing.reason_among(among), 200).rstrip(".")
    return reason[0].upper() + reason[1:]
