"""Measures what a search asks for on the real device, and judges it together with the rows that the store has."""

import tempfile
import time
from collections.abc import Callable, Sequence
from operator import attrgetter
from pathlib import Path

from msgspec.structs import replace

from trtscope_collector.cache import Cache
from trtscope_collector.export.build import plan_alone
from trtscope_collector.measure.baselines import baseline_plans
from trtscope_collector.measure.outcome import Outcome
from trtscope_collector.measure.plan import FileHashes, Plan, Planner
from trtscope_collector.measure.rows.case_rows import outcome_rows
from trtscope_collector.measure.run import Listener, Run, measure_plans
from trtscope_collector.measure.sweep import Sweep
from trtscope_collector.measure.workers.worker import Advance
from trtscope_collector.optimize.known import Known
from trtscope_collector.optimize.request import Request
from trtscope_collector.optimize.space import Candidate, Job, Variant
from trtscope_collector.precision.tuning.run import tune_model
from trtscope_results.capabilities import QUANTIZED
from trtscope_results.choice.choose import Choice
from trtscope_results.comparable.alike import setting_of
from trtscope_results.comparable.latest import latest
from trtscope_results.comparable.loads import is_search_answer
from trtscope_results.comparable.notes import Notes
from trtscope_results.errors import CacheFullError, StoreError, UsageError, UserError
from trtscope_results.phases import LOAD, WARM
from trtscope_results.settings.case import MAIN_TRACK, Case
from trtscope_results.standing.rules import Standings
from trtscope_results.store.json_files import JsonFiles, json_files
from trtscope_results.store.notes import NOTE_FORMAT, NOTES_FOLDER, Note
from trtscope_results.store.schema import DEFAULT_MAX_LOSS_PERCENT, Row
from trtscope_results.store.store import Store

SOAK_S = 5.0

_TUNED_SETTINGS = ("calibration_method", "smoothing", "keep_fp16", "keep_fp32")  # Each is a column too.
_place = attrgetter("track", "source", "host", "device")
_measured_with = attrgetter("model_hash", "backend_version", *FileHashes.__struct_fields__)


class OutOfTime(Exception):
    """The time that the search was given has run out. It is no error, so no case takes it for its failure."""


class Clock(Listener):
    """Passes progress on, and stops the search at the first step that would begin after its time is up."""

    def __init__(self, listener: Listener, budget_s: float) -> None:
        self._listener, self._budget_s, self._started = listener, budget_s, time.monotonic()

    @property
    def share_used(self) -> float:
        return (time.monotonic() - self._started) / self._budget_s

    def check(self) -> None:
        if self.share_used >= 1:
            raise OutOfTime

    def say(self, message: str) -> None:
        self._listener.say(message)

    def planned(self, plans: Sequence[Plan]) -> None:
        self._listener.planned(plans)

    def doing(self, step: str, plans: Sequence[Plan]) -> None:
        self.check()
        self._listener.doing(step, plans)

    def advanced(self, advance: Advance) -> None:
        self.check()
        self._listener.advanced(advance)

    def finished(self, row: Row) -> None:
        self._listener.finished(row)


class DeviceBench:
    def __init__(self, request: Request, store: Store, run: Run, clock: Clock) -> None:
        self._request, self._store, self._run, self._clock = request, store, run, clock
        self.cache = Cache.from_environment()
        self._planner = Planner(self.cache, clock.say)
        self._sweep = Sweep(self.cache, clock.say, clock.doing, clock.advanced)
        first = plan_alone(request.first_case(), self._planner)
        self.case, self._is_as_given = first.case, first.is_as_given
        self.space, self.left_out = request.space(first)  # The second says why a precision has no row.
        self._first_row = _planned_row(first)
        self._planned: dict[Candidate, tuple[Plan, Row] | None] = {}
        self._stored = store.rows_where("model", first.case.name)
        self._notes = _read_notes(store)
        self._known: tuple[int, Known] | None = None

    @property
    def share_of_time_used(self) -> float:
        return self._clock.share_used

    @property
    def known(self) -> Known:
        if self._known is None or self._known[0] != len(self._run.rows):
            self._known = len(self._run.rows), self._judge()
        return self._known[1]

    def unnarrowed_choice(self) -> Choice | None:
        """What `choose` makes of all the model's rows for this device and size of item, in the search or not."""
        like = attrgetter("device", "item_shapes")
        rows = [row for row in latest(self._rows(), self._notes) if like(row) == like(self._first_row)]
        return self.known.choose_among(rows)

    def takes(self, candidate: Candidate) -> bool:
        """Where 8 bits run between FP32 tensors, as on the CPU, native I/O would be the same engine again."""
        variant, planned = candidate.variant, self._plan(candidate)
        is_native_8_bit = variant.io_precision == "native" and variant.precision in QUANTIZED
        return planned is not None and (planned[0].platform.capabilities.true_16_bit or not is_native_8_bit)

    def plan_of(self, job: Job) -> Plan:
        planned = self._plan(job.candidate)
        assert planned is not None
        return replace(planned[0], case=with_effort(planned[0].case, job))

    def case_of(self, job: Job) -> Case:
        """The job's case as a user would ask for it, with nothing that planning fills in."""
        return with_effort(self._request.case(self._request.settings_of(job.candidate, self.space)), job)

    def measure(self, jobs: Sequence[Job], is_enough: Callable[[], bool] = lambda: False) -> None:
        self._measure([self.plan_of(job) for job in jobs], is_enough)

    def measure_baselines(self, candidate: Candidate) -> None:
        rows = self.known.standings.current(latest(self._rows(), self._notes))
        stored = {(setting_of(row), _measured_with(row)) for row in rows if row.is_timed}
        plans = [(plan, _planned_row(plan)) for plan in baseline_plans([self.plan_of(Job(candidate))])]
        self._measure([plan for plan, row in plans if (setting_of(row), _measured_with(row)) not in stored])

    def tune(self, candidate: Candidate) -> Variant | None:
        known, variant = self.known, candidate.variant
        for stored in known.warm:
            if stored.variant.tuning and stored.variant.precision == variant.precision and known.is_sound(stored):
                return Variant(variant.precision, variant.io_precision, stored.variant.tuning)
        if not (self.case.eval or self.case.inputs):
            return None
        self._clock.say(f"Tuning {variant.precision.upper()}, which would win if it were accurate enough.")
        settings = {key: value for key, value in self._request.flags.items() if key not in ("p99_ms", "soak")}
        settings |= self._request.settings_of(candidate, self.space)
        settings |= {"gather": None, "quick": True, "processes": None}
        if known.warm[candidate].task:
            settings["max_loss"] = self._max_loss
        else:
            settings |= {"max_loss": None, "max_error": known.warm[candidate].output_tolerance}
        try:
            with tempfile.TemporaryDirectory() as folder:
                given = {key: value for key, value in settings.items() if value is not None}
                tuned = tune_model(self._request.model, given, Path(folder, "tuned.onnx"), self._clock)
        except (CacheFullError, StoreError):
            raise
        except UserError as error:
            self._clock.say(f"It could not be tuned. {error}")
            return None
        tuning = _tuning_in(tuned.flags)
        return Variant(variant.precision, variant.io_precision, tuning) if tuned.met and tuning else None

    @property
    def _max_loss(self) -> float:
        return DEFAULT_MAX_LOSS_PERCENT if self.case.max_loss is None else self.case.max_loss

    def _measure(self, plans: Sequence[Plan], is_enough: Callable[[], bool] = lambda: False) -> None:
        if plans:
            self._clock.check()
            measure_plans(plans, self._sweep, self._store, self._run, self._clock, is_enough)

    def _rows(self) -> list[Row]:
        return [*self._stored, *self._run.rows]

    def _plan(self, candidate: Candidate) -> tuple[Plan, Row] | None:
        """Return the candidate's plan and the row that it would store, or None if it cannot run here."""
        if candidate not in self._planned:
            try:
                plan = plan_alone(self._request.case(self._request.settings_of(candidate, self.space)), self._planner)
                self._planned[candidate] = plan, _planned_row(plan)
            except UserError as error:
                self._planned[candidate] = None
                self.left_out.setdefault(candidate.variant.precision, str(error))
        return self._planned[candidate]

    def _judge(self) -> Known:
        rows = [row for row in self._rows() if not self._notes.retraction(row)]
        newest = latest(rows)
        named = {"track"} if self.case.track != MAIN_TRACK else set()
        standings = Standings(newest, self._notes, named, lambda: rows, self._max_loss)
        here = [row for row in newest if _place(row) == _place(self._first_row) and (WARM.has(row) or LOAD.has(row))]
        candidates = {row.id: found for row in here if (found := self._candidate_of(row))}
        baselines = [row for row in here if row.is_baseline and row.item_shapes == self._first_row.item_shapes]
        own = [row for row in here if row.id in candidates]
        return Known(
            self.space,
            [*own, *baselines],
            candidates,
            standings,
            lambda row: self._is_reusable(row, candidates[row.id]),
        )

    def _candidate_of(self, row: Row) -> Candidate | None:
        """The candidate that this row measured, if the search could have asked for it."""
        space, first, batch = self.space, self._first_row, row.batch_size or 1
        precision = space.precisions[0] if self._is_as_given else row.precision
        variant = Variant(precision, row.io_precision or "fp32")
        is_allowed = precision in (*space.precisions, *space.spare_precisions) and batch in space.batches
        if not is_allowed or variant.io_precision not in space.io_precisions or row.backend != first.backend:
            return None
        is_other_load = row.streams not in (*space.streams, *space.spare_streams)
        if LOAD.has(row) and (is_other_load or (batch > 1 and bool(row.gather) != space.gather)):
            return None
        if (untuned := self._plan(Candidate(variant, batch))) is None:
            return None
        changed = [name for name in _TUNED_SETTINGS if getattr(row, name) not in (None, getattr(untuned[1], name))]
        tuning = tuple((name, getattr(row, name)) for name in changed)
        candidate = Candidate(Variant(precision, variant.io_precision, tuning), batch)
        planned = self._plan(candidate)
        return candidate if planned and setting_of(planned[1]) == setting_of(row) else None

    def _is_reusable(self, row: Row, candidate: Candidate) -> bool:
        """Whether it was measured and checked as it would be now. An earlier run's failure is tried again."""
        if row.run_id == self._run.run_id:
            return True
        planned, max_error = self._plan(candidate), self.case.max_error
        if planned is None or row.status == "failed" or _measured_with(row) != _measured_with(planned[1]):
            return False
        if is_search_answer(row) and self._settled_nothing(row):
            return False
        if row.status == "invalid" and row.max_loss_percent != self.case.max_loss:  # That limit sets the error's too.
            return False
        asked = ("--task", self.case.task), ("--max-error", max_error)
        if any((f" {flag} " in (row.command or "")) != (value is not None) for flag, value in asked):
            return False
        return not row.is_timed or (max_error in (None, row.output_tolerance) and self.case.task in (None, row.task))

    def _settled_nothing(self, search: Row) -> bool:
        """Whether a search ended without a p99, and its run soaked no lower rate in its place."""
        if search.status != "ok" or search.latency_p99_ms is not None:
            return False
        load = attrgetter("run_id", "streams", "gather")
        soaks = [row for row in self._stored if row.soak_s and row.asked_per_s and row.load_outcome == "steady"]
        return not any(load(soak) == load(search) and setting_of(soak) == setting_of(search) for soak in soaks)


def with_effort(case: Case, job: Job) -> Case:
    case = replace(
        case,
        streams=job.streams,
        gather=case.gather and bool(job.streams),
        p99_ms=case.p99_ms if job.searches else None,
        rates=(job.rate,) if job.rate else (),
    )
    if job.confirms:
        return replace(case, soak_s=case.soak_s or SOAK_S, phases=case.phases or (WARM.name,))
    return replace(case, quick=True, processes=1, soak_s=None, idle_gap_s=None, phases=(WARM.name,))


def _planned_row(plan: Plan) -> Row:
    (row,) = outcome_rows(Outcome(plan, UsageError()), "")  # With any failure, it is a row of the settings.
    return row


def _tuning_in(words: Sequence[str]) -> tuple[tuple[str, object], ...]:
    """Read the flags that `tune` added, in the order and the form in which a row's columns give them."""
    found: dict[str, object] = {}
    name = ""
    for word in words:
        if word.startswith("--"):
            flag, _, value = word[2:].partition("=")
            found[name := flag.replace("-", "_")] = value or True
        else:
            found[name] = word
    return tuple((name, found[name]) for name in _TUNED_SETTINGS if name in found)


def _read_notes(store: Store) -> Notes:
    files = JsonFiles(store, Note, NOTE_FORMAT)
    files.update(json_files(store.listing(), NOTES_FOLDER))
    return Notes(files.values.values())
