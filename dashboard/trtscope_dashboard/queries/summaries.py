"""Each model's answers, device by device, as the board, a model's page and the HTML report show them."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from trtscope_dashboard.analysis.alerts.incidents import Incident
from trtscope_dashboard.analysis.metrics import DEFAULT_METRIC
from trtscope_dashboard.queries import answers
from trtscope_dashboard.queries.filters import Filters
from trtscope_dashboard.queries.reader import Reader
from trtscope_results.choice.answer import Answer, answer
from trtscope_results.choice.choose import Choice, choose
from trtscope_results.choice.fastest import Fastest, fastest_settings
from trtscope_results.choice.searched import choose_as_searched
from trtscope_results.phases import WARM
from trtscope_results.standing.rules import Standings
from trtscope_results.standing.wording import Standing
from trtscope_results.store.schema import Row
from trtscope_results.store.series import series_id

TREND_POINTS = 30

Trends = dict[str, list[float | None]]  # By series.


@dataclass(frozen=True)
class Line:
    """The answer for one model, device and size of item."""

    choice: Choice
    answer: Answer
    fastest: Fastest | None

    @classmethod
    def of(cls, choice: Choice) -> "Line":
        engines = [row for row in choice.rows if not row.is_baseline]
        found = fastest_settings(engines, choice.standings)
        return cls(choice, answer(choice), min(found, key=lambda each: each.unchecked, default=None))

    @property
    def model(self) -> str:
        return self.choice.rows[0].model

    @property
    def budget_ms(self) -> float | None:
        return self.choice.p99_ms if math.isfinite(self.choice.p99_ms) else None

    @property
    def shipped(self) -> Row | None:
        """The warm row of the setting to ship."""
        return self.answer.best.warm if self.answer.best else None

    @property
    def unchecked(self) -> Row | None:
        """The fastest row, where none may be recommended only because no outputs were checked."""
        if self.answer.best or not (self.fastest and self.fastest.unchecked):
            return None
        return next(iter(self.fastest.highest_throughput or self.fastest.lowest_latency), None)

    @property
    def shown(self) -> Row | None:
        """The warm row whose figures stand for the line."""
        return self.shipped or self.unchecked

    @property
    def charted(self) -> Choice:
        """The choice for a chart to draw. Its best is the setting to ship, which under load need not peak highest."""
        best, choice = self.answer.best, self.choice
        if best is None or best.rate_kind == "peak":
            return choice
        # Gathered requests can hold a budget that a full batch misses, so it may be among any of these.
        (shipped,) = (row for row in choice.rows if row.id == best.warm.id)
        return replace(
            choice,
            fitting=[shipped, *(row for row in choice.fitting if row.id != shipped.id)],
            apart=[each for each in choice.apart if each.row.id != shipped.id],
            tied=[],
        )


@dataclass(frozen=True)
class OnDevice:
    """A model on one device."""

    lines: list[Line]  # The size that was measured most comes first.
    not_ok: list[Standing]  # One for each case that failed, cannot run or has wrong outputs.

    @property
    def main(self) -> Line:
        return self.lines[0]


def in_board_order(rows: Iterable[Row], incidents: Iterable[Incident]) -> list[str]:
    """The rows' models: those with open incidents first, then by name."""
    troubled = {row.model for incident in incidents for row in incident.rows}
    return sorted({row.model for row in rows}, key=lambda model: (model not in troubled, model))


def summaries(
    reader: Reader, filters: Filters, models: Sequence[str], budget_ms: float | None = None
) -> dict[str, list[OnDevice]]:
    """Answer for these models, in their order, within this p99 or else each search's own.

    Retired cases are left out, and so is a model that has no others.
    """
    standings, wanted = reader.standings(filters), set(models)
    to_choose_from = _by_model(answers.rows_to_choose_from(reader, filters), wanted, standings)
    passing = _by_model(reader.latest_rows(filters), wanted, standings)
    found = {model: _on_devices(to_choose_from[model], passing[model], standings, budget_ms) for model in models}
    return {model: devices for model, devices in found.items() if devices}


def not_ok(rows: Iterable[Row], standings: Standings) -> list[Standing]:
    """A standing for each current case that failed, cannot run or has wrong outputs, in any of these rows."""
    faults = (each for each in map(standings.of, rows) if each.is_wrong or (each.is_current and not each.row.is_timed))
    return list({each.warm.id: each for each in faults}.values())


def trends(reader: Reader, devices: Iterable[OnDevice]) -> Trends:
    """The last median latencies of each shown row's series, oldest first. A run without one gives None."""
    series = sorted({series_id(each.main.shown) for each in devices if each.main.shown})
    if not series:
        return {}
    points = reader.history(Filters(series_id=series), DEFAULT_METRIC)
    return {
        str(key): [None if math.isnan(value) else value for value in own["value"].tail(TREND_POINTS)]
        for key, own in points.groupby("series_id", observed=True)
    }


def _by_model(rows: Iterable[Row], models: set[str], standings: Standings) -> dict[str, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        if row.model in models and not standings.is_retired(row):
            groups[row.model].append(row)
    return groups


def _on_devices(
    rows: Sequence[Row], passing: Sequence[Row], standings: Standings, asked_ms: float | None
) -> list[OnDevice]:
    choices = choose_as_searched(rows, standings) if asked_ms is None else choose(rows, asked_ms, standings=standings)
    lines = defaultdict(list)
    for choice in choices:
        lines[choice.device].append(Line.of(choice))
    faults = not_ok(passing, standings)
    return [
        OnDevice(
            sorted(lines[device], key=_most_measured_first), [each for each in faults if each.row.device == device]
        )
        for device in sorted(lines, key=lambda device: (device is None, device))
    ]


def _most_measured_first(line: Line) -> tuple[bool, int]:
    return line.budget_ms is None, -len(line.choice.standings.current(WARM.rows(line.choice.rows)))
