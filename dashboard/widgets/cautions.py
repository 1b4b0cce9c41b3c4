"""What other rows or a note say against a row that looks sound in itself, for charts and tables."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from collector.comparable import Excluded
from collector.comparable.alike import case_of
from collector.comparable.outdated import outdated_mark
from collector.store.schema import Row
from dashboard.charts import labels
from dashboard.widgets import parts
from dashboard.widgets.markup import Content, tag

_MOST_CASES = 3


class Cautions:
    """A case is outdated, or went wrong in a soak. Every phase shares the verdict on its warm row."""

    def __init__(self, excluded: Mapping[str, Excluded]) -> None:
        self._by_case = {case_of(each.row): each for each in excluded.values() if _mark(each)}

    def badge(self, row: Row) -> Content:
        each = self._by_case.get(case_of(row))
        return (" ", parts.badge(_mark(each) or "", _tone(each), each.reason)) if each else None

    def under_chart(self, rows: Sequence[Row]) -> Content:
        """A line for each reason."""
        cases = dict.fromkeys(case_of(row) for row in rows if row.is_timed)
        by_reason = defaultdict(list)
        for each in filter(None, map(self._by_case.get, cases)):
            by_reason[each.reason].append(each)
        return [_line(group) for group in by_reason.values()]


def _mark(excluded: Excluded) -> str | None:
    is_wrong_soak = excluded.code == "invalid" and excluded.row.status == "ok"
    return "wrong in a soak" if is_wrong_soak else outdated_mark(excluded)


def _tone(excluded: Excluded) -> str:
    return "problem" if excluded.code in ("invalid", "now_fails") else "warning"


def _line(group: Sequence[Excluded]) -> Content:
    names = [labels.describe(each.row, ("precision", "batch_size"), ", ") for each in group[:_MOST_CASES]]
    more = f"; and {len(group) - _MOST_CASES:,} more" if group[_MOST_CASES:] else ""
    reason = labels.shorten(group[0].reason, 200).rstrip(".")
    return tag(f"div.toned.small.{_tone(group[0])}", f"{reason[0].upper()}{reason[1:]} ({'; '.join(names)}{more}).")
