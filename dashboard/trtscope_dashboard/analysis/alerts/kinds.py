"""What can be wrong with one series: it got slower or less accurate, it broke, or it went silent."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import ClassVar

from trtscope_dashboard.analysis.changes import Change
from trtscope_dashboard.analysis.load_rows import state
from trtscope_dashboard.analysis.metrics import ACCURACY, DEFAULT_METRIC, worsening
from trtscope_results.store.notes import IncidentKind, Mark
from trtscope_results.store.schema import Row

UNCHECKED, UNSCORED = "unchecked", "unscored"


def state_of_break(row: Row) -> str:
    """Its status, or how its load fell short. A row with neither fault broke by what is no longer known of it."""
    if state(row) != "ok":
        return state(row)
    return UNCHECKED if row.output_check == UNCHECKED else UNSCORED


@dataclass(frozen=True)
class Regression:
    series_id: str
    row: Row  # the first slow one
    before: float
    after: float  # the level now
    changes: list[Change]
    confirmed: bool = True
    gradual: bool = False
    last_good_at: datetime | None = None
    last_report_at: datetime | None = None
    metric: str = DEFAULT_METRIC  # The column of `before` and `after`.
    also: tuple["Regression", ...] = ()  # The series' other columns that moved with it.

    @property
    def kind(self) -> IncidentKind:
        return "less accurate" if self.metric in ACCURACY else "slower"

    @property
    def change_percent(self) -> float:
        return (self.after / self.before - 1) * 100

    @property
    def size(self) -> float:
        """A halved throughput is as large as a doubled time."""
        return max(self.after / self.before, self.before / self.after)

    @property
    def onset(self) -> Row:
        return self.row

    @property
    def window(self) -> tuple[datetime, datetime]:
        """Its cause lies between these times."""
        return self.last_good_at or self.row.measured_at, self.row.measured_at

    @property
    def mark(self) -> Mark:
        through = self.last_report_at or self.row.measured_at
        return Mark(self.series_id, through, self.before, self.after, metric=self.metric)


@dataclass(frozen=True)
class Broken:
    kind: ClassVar[IncidentKind] = "broken"

    series_id: str
    row: Row  # the newest, which says why
    last_ok: Row | None  # None if it has never worked
    changes: list[Change]  # on the night that it broke
    first_failure: Row | None = None

    @property
    def is_from_a_longer_check(self) -> bool:
        """Whether the very engine that had passed failed a check of far more executions."""
        before, now = self.last_ok, self.onset
        if before is None or now.status != "invalid" or not now.engine_hash or now.engine_hash != before.engine_hash:
            return False
        return now.output_repeatable is False and (now.output_executions or 0) > 2 * (before.output_executions or 0) > 0

    @property
    def state(self) -> str:
        return state_of_break(self.row)

    @property
    def onset(self) -> Row:
        return self.first_failure or self.row

    @property
    def window(self) -> tuple[datetime, datetime]:
        return (self.last_ok or self.onset).measured_at, self.onset.measured_at

    @property
    def mark(self) -> Mark:
        return Mark(self.series_id, self.row.measured_at, status=self.state)


@dataclass(frozen=True)
class Stale:
    kind: ClassVar[IncidentKind] = "silent"

    series_id: str
    row: Row  # the last one
    usual_gap_s: float
    host_silent_since: datetime | None = None  # If its whole host went silent with it.

    @property
    def changes(self) -> list[Change]:
        return []

    @property
    def onset(self) -> Row:
        return self.row

    @property
    def window(self) -> tuple[datetime, datetime]:
        return self.row.measured_at, self.row.measured_at + timedelta(seconds=self.usual_gap_s)

    @property
    def mark(self) -> Mark:
        return Mark(self.series_id, self.row.measured_at)


Alert = Regression | Broken | Stale


def is_marked(alert: Alert, mark: Mark) -> bool:
    """Whether an alert is the one that was marked earlier on its series, and not one that came after it."""
    began_in_time = alert.onset.measured_at <= mark.through
    if not isinstance(alert, Regression):
        return began_in_time and mark.status in (None, alert.state if isinstance(alert, Broken) else None)
    if mark.metric not in (None, alert.metric):
        return False
    return (began_in_time or alert.gradual) and is_marked_step(
        alert.before, alert.after, mark, alert.metric, alert.gradual
    )


def is_marked_step(before: float, after: float, mark: Mark, metric: str, gradual: bool) -> bool:
    """Whether a step's midpoint is between the marked levels. New points move both its ends a little."""
    assert mark.before and mark.level
    midpoint = (before * after) ** 0.5
    return worsening(metric, mark.level, midpoint) <= 0 and (gradual or worsening(metric, mark.before, midpoint) >= 0)
