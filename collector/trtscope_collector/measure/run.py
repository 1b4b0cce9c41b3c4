"""A run, from what was asked for to stored rows. `trt-collect run` and `trtscope.measure` both call this."""

import contextlib
import hashlib
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from trtscope_collector.cache import Cache
from trtscope_collector.measure.baselines import baseline_plans
from trtscope_collector.measure.dry_run import checked_for_shards
from trtscope_collector.measure.outcome import Outcome
from trtscope_collector.measure.plan import FileHashes, Plan, Planner
from trtscope_collector.measure.refusals import failures_with_history
from trtscope_collector.measure.rows.case_rows import new_id, outcome_rows
from trtscope_collector.measure.sweep import Sweep
from trtscope_collector.measure.workers.worker import Advance
from trtscope_collector.suite.load import load_cases, parse_shard
from trtscope_results.comparable.alike import key_of
from trtscope_results.comparable.latest import SUBJECT_COLUMNS, LaterFailures, recency
from trtscope_results.errors import CacheFullError, CaseFailedError, UsageError, UserError
from trtscope_results.findings.finding import Finding
from trtscope_results.findings.ranking import explain
from trtscope_results.phases import WARM
from trtscope_results.settings.case import Case
from trtscope_results.settings.table import flag_name
from trtscope_results.settings.values import parse_label
from trtscope_results.store.compaction import finish_killed_compactions
from trtscope_results.store.kept import append_or_keep, send_kept
from trtscope_results.store.schema import SERIES_COLUMNS, Row
from trtscope_results.store.store import Store
from trtscope_results.text.figures import counted

_SAME_REQUEST = (*SUBJECT_COLUMNS, "device", "command")
_SAME_CASE = (*SERIES_COLUMNS, "command", "backend_version", "model_hash", *FileHashes.__struct_fields__)


@dataclass
class Run:
    """What a run has measured and stored."""

    run_id: str = field(default_factory=new_id)
    rows: list[Row] = field(default_factory=list, repr=False)  # Every phase of every case, without raw timings.
    problems: list[str] = field(default_factory=list)  # What went wrong beside the cases: rows kept on this host, say.

    @property
    def findings(self) -> list[Finding]:
        return explain(self.rows)

    @property
    def ok(self) -> bool:
        """Whether `trt-collect run` would exit 0. A baseline has no say in that."""
        statuses = {row.status for row in self.rows if not row.is_baseline}
        return not (self.problems or statuses & {"failed", "invalid"} or statuses == {"unsupported"})


class Listener:
    """Receives a run's progress. This base class ignores it."""

    def say(self, message: str) -> None:
        pass

    def planned(self, plans: Sequence[Plan]) -> None:
        pass

    def doing(self, step: str, plans: Sequence[Plan]) -> None:
        pass

    def advanced(self, advance: Advance) -> None:
        pass

    def finished(self, row: Row) -> None:
        pass


@dataclass(frozen=True)
class Work:
    """The cases that one command is to measure."""

    cases: Sequence[Case]
    is_one_model: bool  # Whether one model was named, and no suite.
    is_shard: bool = False
    refusal: UsageError | None = None  # Of the whole suite, which a shard's own cases may not show.

    @classmethod
    def read(
        cls,
        targets: Sequence[str],
        settings: Mapping[str, object],
        shard: str | None = None,
        spell: Callable[[str], str] = flag_name,
    ) -> "Work":
        cases = load_cases(targets, settings, spell)
        is_one_model = len({case.model for case in cases}) == 1 and not targets[0].lower().endswith(".toml")
        if shard is None:
            return cls(cases, is_one_model)
        share = parse_shard(shard)
        try:
            return cls(checked_for_shards(cases)[share], is_one_model, is_shard=True)
        except UsageError as refusal:
            if not cases[share]:
                raise
            return cls(cases[share], is_one_model, is_shard=True, refusal=refusal)

    def accepted_cases(self) -> Sequence[Case]:
        if self.refusal:
            raise self.refusal
        return self.cases


def measure_cases(work: Work, store: Store, run: Run, listener: Listener, resume: str | None = None) -> None:
    """Add each case to the store and to `run` as it finishes, so that an interruption loses none.

    If the only model cannot be opened, or no model fits, that is bad input: only the cases that have been timed before
    get rows. `resume` names the run: the cases that it has stored already are added to `run`, and not measured.
    """
    if resume is not None:
        run.run_id = named_run_id(resume)
    if not work.cases:
        listener.say("This shard has no cases.")
        return
    cache = Cache.from_environment()
    prepare_store(store, listener)
    planner = Planner(cache, listener.say)
    try:
        plans = planner.plan(work.accepted_cases(), work.is_shard)
        if work.is_one_model and plans[0].inspected is None and isinstance(plans[0].failure, CaseFailedError):
            raise UsageError(str(plans[0].failure))
    except UsageError as error:
        if not (failures := failures_with_history(work.cases, error, planner, store, run.run_id)):
            raise
        _store(failures, store, run, listener)
        return
    plans += baseline_plans(plans)
    if resume is not None:
        stored, plans = split_stored(plans, store, run.run_id)
        run.rows += [row for rows in stored for row in rows]
        if stored:
            listener.say(f"Skipping {counted(len(stored), 'case')} that the run {resume} has stored.")
    try:
        measure_plans(plans, Sweep(cache, listener.say, listener.doing, listener.advanced), store, run, listener)
    except UserError as error:
        if not run.rows:
            raise
        listener.say(f"Error: {error}")
        run.problems.append(str(error))


def prepare_store(store: Store, listener: Listener) -> None:
    """Check that rows can be added, and finish what earlier commands left undone."""
    store.check_writable()
    finish_killed_compactions(store)
    if sent := send_kept(store):
        listener.say(f"Rows kept from earlier runs, and now sent: {sent:,}.")


def measure_plans(
    plans: Sequence[Plan],
    sweep: Sweep,
    store: Store,
    run: Run,
    listener: Listener,
    is_enough: Callable[[], bool] = lambda: False,
) -> None:
    """Measure and store each case. `is_enough` is asked after each, and may leave out the rest."""
    listener.planned(plans)
    with contextlib.closing(sweep.measure(plans)) as outcomes:
        for outcome in outcomes:
            if isinstance(outcome.failure, CacheFullError):
                raise outcome.failure
            rows = outcome_rows(outcome, run.run_id)
            _store(rows, store, run, listener)
            listener.finished(*WARM.rows(rows))
            if is_enough():
                return


def _store(rows: Sequence[Row], store: Store, run: Run, listener: Listener) -> None:
    run.rows += [replace(row, latency_samples_ms=None, compute_samples_ms=None) for row in rows]
    if warning := append_or_keep(store, rows):
        listener.say(warning)
        run.problems.append(warning)


def named_run_id(name: object) -> str:
    """Return the id that all jobs and attempts of a `--resume` name share."""
    try:
        return hashlib.sha256(parse_label(name).strip().encode()).hexdigest()[:20]
    except UsageError as error:
        raise UsageError(f"The name of the run to resume: {error}") from None


def split_stored(plans: Sequence[Plan], store: Store, run_id: str) -> tuple[list[list[Row]], list[Plan]]:
    """Split the plans into the rows that the run has stored and the plans still to measure, failures included.

    Only a case's newest attempt counts, as it does for every reader: a file that is put back is measured again.
    """
    by_case: dict[str, list[Row]] = defaultdict(list)
    for row in store.run_rows(run_id):
        by_case[row.case_id].append(row)
    attempts = sorted((row for rows in by_case.values() for row in WARM.rows(rows)), key=recency)
    failures = LaterFailures(attempts)
    stored = {
        key_of(row, _SAME_CASE): by_case[row.case_id]
        for row in {key_of(each, _SAME_REQUEST): each for each in attempts}.values()
        if not failures.after(row) and all(each.status != "failed" for each in by_case[row.case_id])
    }
    done, left = [], []
    for plan in plans:
        (planned,) = outcome_rows(Outcome(plan, UsageError()), run_id)  # With any failure, it is a row of the settings.
        if rows := stored.get(key_of(planned, _SAME_CASE)):
            done.append(rows)
        else:
            left.append(plan)
    return done, left
