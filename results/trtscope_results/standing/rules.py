"""The rules that give each latest row its standing. `views/standings.sql` has them for plain DuckDB."""

import functools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from datetime import timedelta
from operator import attrgetter
from typing import NamedTuple

from msgspec.structs import replace

from trtscope_results.comparable.alike import SOFTWARE_COLUMNS, MeasuredAgain, case_of, software_of, work_of
from trtscope_results.comparable.latest import LaterFailures, could_not_open, failure_applies_to, latest, recency
from trtscope_results.comparable.loads import Curve, curves
from trtscope_results.comparable.notes import NO_NOTES, Notes
from trtscope_results.phases import LOAD, WARM
from trtscope_results.settings.case import MAIN_TRACK, is_engine_file
from trtscope_results.standing.evidence import CHECKED_PHASES, Evidence, fails_by, with_accuracy_of
from trtscope_results.standing.wording import Standing
from trtscope_results.store.notes import Note
from trtscope_results.store.schema import DEFAULT_MAX_LOSS_PERCENT, Row

OLD_AFTER = timedelta(days=90)
SILENT_AFTER = timedelta(days=2)  # A host that has missed two nights of another's runs.

_SAME_ENGINE = (*SOFTWARE_COLUMNS, "calibration_hash")
_model = attrgetter("track", "source", "model")
_model_on_host = attrgetter("track", "source", "model", "host")


class _Reason(NamedTuple):
    code: str
    by: Row
    note: Note | None = None


class Standings:
    """Gives the standing of any latest row of a scope.

    `rows` are all the latest rows of some models. `named` are the columns that the scope's filter names: whoever names
    a track or a host gets its rows. `history` fetches those models' earlier rows, whose output checks still count.
    `max_loss` is the loss of quality to allow, in place of each row's own limit.
    """

    def __init__(
        self,
        rows: Sequence[Row],
        notes: Notes = NO_NOTES,
        named: Collection[str] = (),
        history: Callable[[], Iterable[Row]] = list,
        max_loss: float | None = None,
    ) -> None:
        self._rows, self._notes, self._named, self._history = rows, notes, named, history
        self._max_loss = max_loss
        self._known: dict[str, Standing] = {}
        warm = sorted(WARM.rows(rows), key=recency)
        self._failures = LaterFailures(warm)
        live = [row for row in warm if not self._retirement(row)]
        self._again = MeasuredAgain(live, same_host="host" in named)
        self._warm = {case_of(row): row for row in warm}
        self._on_main = {row.model: row for row in warm if row.track == MAIN_TRACK}
        self._newest = {_model(row): row for row in warm}
        self._newest_on_host = {_model_on_host(row): row for row in warm}
        self._newest_file = {_model(row): row for row in live if _has_model_file(row)}
        self._newest_file_on_host = {_model_on_host(row): row for row in live if _has_model_file(row)}
        self._broken: dict[object, list[Row]] = defaultdict(list)
        for row in warm:
            if row.status in ("failed", "invalid"):
                self._broken[_model(row)].append(row)
        self._measured_phases = {(case_of(row), row.phase) for row in rows if not WARM.has(row)}

    @classmethod
    def among(cls, rows: Sequence[Row]) -> "Standings":
        """Judge the latest of these rows, as if a store had only them."""
        return cls(latest(rows), history=lambda: rows)

    def of(self, row: Row) -> Standing:
        if row.id not in self._known:
            self._known[row.id] = self._of_warm(row) if WARM.has(row) else self._of_other_phase(row)
        return self._known[row.id]

    def is_retired(self, row: Row, newest: Row | None = None) -> bool:
        """As `of(row).is_retired`, without reading any evidence. `newest` is a later failure of it on another pod."""
        if newest and newest.host != row.host:
            return bool(self._notes.retirement(row, newest.measured_at))
        return bool(self._retirement(row) or self._retirement(self._warm.get(case_of(row), row)))

    def _retirement(self, row: Row) -> Note | None:
        """The note that retires this row's series. An early failure of its case counts as a new report."""
        failure = self._failures.after(row) if WARM.has(row) else None
        return self._notes.retirement(row, (failure or row).measured_at)

    def with_evidence(self, row: Row) -> Row:
        """The row, with the error and accuracy of the check that speaks for it."""
        return with_accuracy_of(self.of(row).evidence, row)

    def loss_limit(self, row: Row) -> float:
        """The loss of quality that this row is allowed, in percent."""
        return self._loss_limit(row, self.of(row).evidence)

    def known_wrong(self, row: Row) -> Standing | None:
        """For a row that passed its own check, how an earlier run had shown its engine to be wrong.

        A warm row speaks for its loads, but for a fault that only several streams have.
        """
        if row.phase not in CHECKED_PHASES or row.status != "ok":
            return None
        check = self._evidence.best_check(row)
        reason = self._fault(row, check)
        if LOAD.has(row) and reason and reason.code != "wrong_on_streams":
            return None
        standing = reason and Standing(row, *reason, warm=row, evidence=check)
        return standing if standing and standing.is_wrong and standing.by.measured_at < row.measured_at else None

    def with_status(self, row: Row) -> Row:
        """The row as a gate or an alert must judge it: `invalid` if it is `known_wrong`."""
        self.of(row)  # The copy has its id, and so keeps its standing.
        wrong = self.known_wrong(row)
        return replace(row, status="invalid", error=wrong.reason.removeprefix("invalid: ")) if wrong else row

    def wrong_beside(self, row: Row) -> Row | None:
        return self._evidence.wrong_beside(row)

    def wrong_elsewhere(self, row: Row) -> Row | None:
        return self._evidence.wrong_elsewhere(row)

    def current(self, rows: Iterable[Row]) -> list[Row]:
        return [row for row in rows if self.of(row).is_current]

    def curves(self, rows: Iterable[Row]) -> list[Curve]:
        """The curves of these `load` rows, the current ones first. No curve mixes current rows with others."""
        groups: dict[str, list[Row]] = defaultdict(list)
        for row in LOAD.rows(rows):
            standing = self.of(row)
            groups["" if standing.is_current else standing.code].append(row)
        return [curve for code in sorted(groups) for curve in curves(groups[code])]

    @functools.cached_property
    def _evidence(self) -> Evidence:
        return Evidence([*self._rows, *self._history()])

    def _of_warm(self, row: Row) -> Standing:
        check = self._evidence.best_check(row)
        reason = self._why_not_current(row) or self._fault(row, check) or _Reason("ok", row)
        return Standing(row, *reason, warm=row, evidence=check)

    def _why_not_current(self, row: Row) -> _Reason | None:
        if note := self._retirement(row):
            return _Reason("retired", row, note)
        if row.track != MAIN_TRACK and row.model in self._on_main and "track" not in self._named:
            return _Reason("other_track", self._on_main[row.model])
        newest = self._newest.get(_model(row), row)
        if newest.measured_at - row.measured_at > OLD_AFTER and "host" not in self._named:
            return _Reason("old", newest)
        newest = self._newest_file.get(_model(row), row)
        if row.model_revision and row.model_revision == newest.model_revision:
            # Each host's PyTorch exports one commit of a hub model to a file of its own.
            newest = self._newest_file_on_host.get(_model_on_host(row), row)
        if _has_model_file(row) and row.model_hash != newest.model_hash:
            return _Reason("replaced_model", newest)
        if failure := self._failures.after(row):
            return _Reason("now_fails", failure)
        if later := self._again.after(row):
            return _Reason("measured_again", later)
        if "host" not in self._named and (failure := self._failure_on_a_live_host(row)):
            return _Reason("now_fails", failure)
        return None

    def _failure_on_a_live_host(self, row: Row) -> Row | None:
        """A failure of this case, retired or not, from after the row's own host went silent."""
        silent_from = self._newest_on_host.get(_model_on_host(row), row).measured_at + SILENT_AFTER
        for failure in reversed(self._broken.get(_model(row), [])):
            if failure.measured_at <= silent_from:
                break
            here = replace(failure, host=row.host, device=None if could_not_open(failure) else failure.device)
            if work_of(failure) == work_of(row) or failure_applies_to(here, row):
                return failure
        return None

    def _fault(self, row: Row, check: Row) -> _Reason | None:
        """Why a current row may not be recommended."""
        if row.status != "ok":
            return _Reason(row.status, row)
        if row.is_baseline:
            return _Reason("baseline", row)
        if fails_by(check, row):
            return _Reason("wrong_before" if check.checked_on == "generated" else "wrong_on_data", check)
        if wrong := self._evidence.wrong_outputs(row):
            if wrong.soak_s is not None:
                return _Reason("wrong_in_soak", wrong)
            return _Reason("wrong_on_streams" if (wrong.streams or 1) > 1 else "wrong_before", wrong)
        if check.output_check not in ("pass", "fail"):
            return _Reason("unchecked", row)
        if row.timing_only:
            return _Reason("timing_only", row)
        loss = check.quality_loss_percent
        return _Reason("loses_quality", check) if loss is not None and loss > self._loss_limit(row, check) else None

    def _loss_limit(self, row: Row, check: Row) -> float:
        limits = (self._max_loss, row.max_loss_percent, check.max_loss_percent, DEFAULT_MAX_LOSS_PERCENT)
        return next(limit for limit in limits if limit is not None)

    def _of_other_phase(self, row: Row) -> Standing:
        """A cold start or a load stands as long as its case's warm row does, and is of the same engine."""
        case = self._standing_of_case(row)
        warm, check = (case.row, case.evidence) if case else (row, row)
        if note := self._retirement(row):
            reason = _Reason("retired", row, note)
        elif case and not case.is_current:
            reason = _Reason(case.code, case.by, case.note)
        else:
            reason = _outdated_by(warm, row) or self._fault(row, check) or _Reason("ok", row)
            if reason.code == "ok" and case and not case.is_recommendable:
                reason = _Reason(case.code, case.by)
            if reason.code == "ok" and LOAD.has(row) and (wrong := self._evidence.wrong_beside(row)):
                reason = _Reason("needs_soak", wrong)
        return Standing(row, *reason, warm=warm, evidence=check)

    def _standing_of_case(self, row: Row) -> Standing | None:
        """That of its warm row. If other hosts have since run the same software without this phase, the newest's."""
        warm = self._warm.get(case_of(row))
        if warm is None:
            return None
        standing = self.of(warm)
        if standing.code != "measured_again":
            return standing
        later = self._again.all_after(warm)
        is_same_engine = all(getattr(standing.by, name) == getattr(row, name) for name in _SAME_ENGINE)
        is_remeasured = any((case_of(each), row.phase) in self._measured_phases for each in later)
        return self.of(standing.by) if is_same_engine and not is_remeasured else standing


def _outdated_by(warm: Row, row: Row) -> _Reason | None:
    if warm.id == row.id:
        return None
    if not warm.is_timed:
        return _Reason("now_fails", warm)
    if warm.model_hash != row.model_hash:
        return _Reason("older_model", warm)
    if software_of(warm) != software_of(row):
        return _Reason("older_software", warm)
    return _Reason("old_phase", warm) if warm.measured_at - row.measured_at > OLD_AFTER else None


def _has_model_file(row: Row) -> bool:
    """A saved engine is made for one device and one setting, so it replaces no other file."""
    return row.model_hash is not None and not is_engine_file(row.model_path)
