"""Groups one model and device's rows into what the Load page draws."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from trtscope_dashboard.charts import labels, style
from trtscope_dashboard.charts.panels import grouped, name_columns
from trtscope_results.comparable.alike import (
    ALIKE_COLUMNS,
    PHASE_COLUMNS,
    setting_of,
    software_of,
    without,
)
from trtscope_results.comparable.latest import newest
from trtscope_results.comparable.loads import Curve, Held, is_search_answer
from trtscope_results.phases import SHAPE_CHANGE, WARM
from trtscope_results.standing.rules import Standings
from trtscope_results.standing.wording import Standing
from trtscope_results.store.schema import Row
from trtscope_results.text.labels import departures, differing, in_order, order, phrase, unusual
from trtscope_results.text.shape_labels import ShapeLabels

SUBJECT = ("model", "device")

_OF_ONE_ROW = without((*PHASE_COLUMNS, "streams"), "gather")
_FIRST = ("item_shapes", "batch_size", "precision")
_DETAILS = without(ALIKE_COLUMNS, *_FIRST, *SUBJECT, *_OF_ONE_ROW)
_SETTING = (*_FIRST, *_DETAILS)


@dataclass(frozen=True)
class Served:
    """One setting under load, with a curve for each count of streams. Gathering makes a setting of its own."""

    name: str
    curves: list[Curve]
    standings: Standings

    @property
    def standing(self) -> Standing:
        return self.standings.of(self.row)

    @property
    def warm(self) -> Row | None:
        """The warm row that its loads may be set against."""
        row = self.standing.warm
        return row if WARM.has(row) and row.is_timed and software_of(row) == software_of(self.row) else None

    @property
    def rows(self) -> list[Row]:
        return [row for curve in self.curves for row in curve.rows]

    @property
    def row(self) -> Row:
        """The newest that has timings, to read the setting and its marks from. In a tie, on the fewest streams."""
        rows = [row for row in self.rows if row.is_timed] or self.rows
        return max(rows, key=lambda row: (row.measured_at, -(row.streams or 1)))

    @property
    def searched_ms(self) -> float | None:
        """The budget of its newest search."""
        answers = [row for row in self.rows if is_search_answer(row)]
        return newest(answers).p99_budget_ms if answers else None

    def marked(self, name: str) -> str:
        """Add the standing's mark to a name, for a chart that has no room for a badge."""
        return f"{name} ({self.standing.mark})" if self.standing.mark else name

    def budget_ms(self, asked_ms: float | None) -> float | None:
        return self.searched_ms if asked_ms is None else asked_ms

    def held(self, curve: Curve, budget_ms: float | None) -> Held | None:
        return None if budget_ms is None or self.standings.of(curve.row).is_wrong else curve.held(budget_ms)

    def doubt(self, curve: Curve) -> Standing | None:
        """The standing of a count of streams that may not be recommended, though the setting itself may."""
        standing = self.standings.of(curve.row)
        return standing if self.standing.is_recommendable and not standing.is_recommendable else None

    @property
    def most_per_s(self) -> float:
        """The highest rate that may be recommended within the budget of its search."""
        sound = [curve for curve in self.curves if self.standings.of(curve.row).is_recommendable]
        return max((held.per_s for curve in sound if (held := self.held(curve, self.searched_ms))), default=0)


@dataclass(frozen=True)
class Named:
    """Rows that are drawn as one line."""

    name: str
    rows: list[Row]


@dataclass(frozen=True)
class Loads:
    """What one model on one device has to show."""

    settings: list[Served]
    imported: list[Named]  # trtexec's runs of one setting, by count of streams.
    soaks: list[Named]
    shape_changes: list[Named]


def shown_rows(rows: Sequence[Row], standings: Standings) -> list[Row]:
    """Return the latest rows that the Load page can draw. An import counts if it also ran on several streams."""
    imports = grouped((row for row in WARM.rows(rows) if row.is_imported and row.items_per_s), (*SUBJECT, *_SETTING))
    return [
        *(row for curve in standings.curves(rows) for row in curve.rows),
        *SHAPE_CHANGE.rows(rows),
        *(row for runs in imports if any((each.streams or 1) > 1 for each in runs) for row in runs if row.streams),
    ]


def make_loads(rows: Sequence[Row], standings: Standings) -> Loads:
    """Group the `shown_rows` of one model and device."""
    imports, ours = ([row for row in rows if row.is_imported is wanted] for wanted in (True, False))
    distinguishing = {each is imports: name_columns(each, differing(each, _DETAILS)) for each in (imports, ours)}
    shapes = ShapeLabels(rows) if differing(rows, ["item_shapes"]) else lambda row: ""

    def name(row: Row, *also: str) -> str:
        own = (*without(unusual(row), *_OF_ONE_ROW), *distinguishing[row.is_imported], *also)
        said = departures(row, dict.fromkeys(("precision", "batch_size", *own)))
        return " · ".join(filter(None, (said, shapes(row))))

    by_setting = defaultdict(list)
    for curve in standings.curves(rows):
        standing = standings.of(curve.row)
        by_setting[setting_of(curve.row), curve.gather, standing.is_current or standing.code].append(curve)
    settings = [Served(name(own[0].row), own, standings) for own in by_setting.values()]
    settings.sort(
        key=lambda each: (-each.most_per_s, [order(column, getattr(each.row, column)) for column in _SETTING])
    )
    soaks = [
        Named(each.marked(style.marked(f"{name(row)} · {_soak_name(row)}", row)), [row])
        for each in settings
        for curve in each.curves
        for row in in_order(curve.soaks, ["asked_per_s"])
    ]
    changes = [row for row in SHAPE_CHANGE.rows(rows) if row.latency_p50_ms]
    return Loads(
        settings=settings,
        imported=[Named(name(runs[0]), in_order(runs, ["streams"])) for runs in grouped(imports, _SETTING)],
        soaks=soaks,
        shape_changes=[
            Named(style.marked(name(row, "shape_change"), row), [row])
            for row in in_order(changes, (*_SETTING, "shape_change"))
        ],
    )


def _soak_name(row: Row) -> str:
    load = f"{labels.number(row.offered_per_s)} a second" if row.offered_per_s else "kept busy"
    return " · ".join((phrase("streams", row.streams or 1), load, phrase("soak_s", row.soak_s)))
