"""From a model and its flags to a folder. `trt-collect optimize` and `trtscope.optimize` both call this."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import msgspec

from trtscope_collector.measure.run import Listener, Run, prepare_store
from trtscope_collector.optimize.bench import Clock, DeviceBench, OutOfTime
from trtscope_collector.optimize.folder import SUMMARY, check_folder, write_folder, write_summary
from trtscope_collector.optimize.known import Known
from trtscope_collector.optimize.request import Request
from trtscope_collector.optimize.search import Search
from trtscope_collector.optimize.space import Job
from trtscope_collector.optimize.summary import Part, answer_parts, other_precisions, summary_text, title
from trtscope_results.choice.answer import QualityLoss, RateKind, Recommendation, answer
from trtscope_results.errors import UsageError
from trtscope_results.settings.table import flag_name
from trtscope_results.settings.values import number
from trtscope_results.store.store import Store

DEFAULT_BUDGET_S = 600.0

_LONGEST_BUDGET_S = 7 * 86_400


class Best(msgspec.Struct, frozen=True, kw_only=True):
    """The winner. The fields that `choose` has too mean the same there."""

    id: str  # of the row that shows its rate
    setting: str
    precision: str
    io_precision: str | None
    batch_size: int
    streams: int
    gather: bool
    held_per_s: float | None  # None if it was not measured under load
    rate_kind: RateKind
    p99_ms: float | None
    latency_p50_ms: float | None
    confirmed: bool  # in several fresh processes, and by a soak
    quality_loss: QualityLoss | None
    accuracy_proven: bool
    gain_over_fp32: float | None
    gain_over_torch: float | None
    gain_over_torch_compile: float | None


class Tried(msgspec.Struct, frozen=True, kw_only=True):
    """One engine that was measured, now or by an earlier run."""

    id: str  # of its warm row
    precision: str
    io_precision: str | None
    batch_size: int
    tuning: dict[str, object]
    standing: str
    reason: str | None  # why it may not be recommended
    latency_p50_ms: float | None
    busy_per_s: dict[int, float]  # by the count of streams
    held_per_s: dict[int, float]


class Optimized(msgspec.Struct, frozen=True, kw_only=True):
    run_id: str
    best: Best | None
    tried: list[Tried]
    stopped_by: str | None  # `budget` or `interrupt`
    not_tried: list[str]  # the steps that time did not allow
    files: list[str]
    summary: str
    problems: list[str]


def optimize_model(
    model: str,
    settings: Mapping[str, object],
    folder: Path,
    store: Store,
    listener: Listener,
    budget_s: object = None,
    spell: Callable[[str], str] = flag_name,
) -> tuple[Optimized, KeyboardInterrupt | None]:
    """Search, and write the winner's folder. An interrupt ends the search, and is returned with the best so far."""
    try:
        clock = Clock(
            listener, DEFAULT_BUDGET_S if budget_s is None else number(_LONGEST_BUDGET_S, " of seconds")(budget_s)
        )
    except UsageError as error:
        raise UsageError(f"{spell('budget')}: {error}") from None
    request, run = Request.read(model, settings, spell), Run()
    check_folder(folder, request.first_case())
    prepare_store(store, listener)
    bench = DeviceBench(request, store, run, clock)
    search = Search(bench.space, bench)
    stopped_by, interrupt = None, None
    try:
        search.run()
    except OutOfTime:
        stopped_by = "budget"
    except KeyboardInterrupt as caught:
        stopped_by, interrupt = "interrupt", caught

    known = bench.known
    files = [*_write(folder, bench, known.best, listener), SUMMARY] if known.best else []
    parts = [*answer_parts(known), *_remarks(bench, search, stopped_by), *other_precisions(known, bench.left_out)]
    if files:
        parts.append(("Wrote", f"{folder}: {', '.join(files)}"))
    summary = summary_text(title(bench.case.name, known), parts)
    if files:
        write_summary(folder, summary)
    optimized = Optimized(
        run_id=run.run_id,
        best=_best(known, known.best) if known.best else None,
        tried=list(_tried(known)),
        stopped_by=stopped_by,
        not_tried=search.not_tried,
        files=[str(folder / name) for name in files],
        summary=summary,
        problems=run.problems,
    )
    return optimized, interrupt


def _write(folder: Path, bench: DeviceBench, best: Recommendation, listener: Listener) -> list[str]:
    winner = bench.known.candidates[best.row.id]
    job = Job(winner, (best.row.streams or 1,), searches=bench.space.has_budget, confirms=True)
    return write_folder(folder, best.row, bench.plan_of(job), bench.case_of(job), bench.cache, listener.say)


def _remarks(bench: DeviceBench, search: Search, stopped_by: str | None) -> Iterator[Part]:
    if search.not_tried:
        cause = "It was stopped" if stopped_by == "interrupt" else "Time ran short"
        yield "Left", f"{cause}. Run it again to finish: {', '.join(search.not_tried)}."
    choice, ours = bench.unnarrowed_choice(), bench.known.best
    theirs = answer(choice).best if choice else None
    if theirs and not (ours and ours.row.id == theirs.row.id):
        yield "Note", f"`choose` names a setting from outside this search: {theirs.setting}."


def _best(known: Known, best: Recommendation) -> Best:
    row = best.row
    shared = ["setting", "rate_kind", "p99_ms", "latency_p50_ms", "quality_loss", "accuracy_proven"]
    shared += ["gain_over_fp32", "gain_over_torch", "gain_over_torch_compile"]
    return Best(
        id=row.id,
        precision=row.precision,
        io_precision=row.io_precision,
        batch_size=row.batch_size or 1,
        streams=row.streams or 1,
        gather=bool(row.gather),
        held_per_s=None if best.rate_kind == "peak" else best.per_s,
        confirmed=known.is_settled(best),
        **{name: getattr(best, name) for name in shared},
    )


def _tried(known: Known) -> Iterator[Tried]:
    busy, held = known.busy(), known.held() if known.space.has_budget else {}
    for candidate, row in known.warm.items():
        standing = known.standings.of(row)
        yield Tried(
            id=row.id,
            precision=row.precision,
            io_precision=row.io_precision,
            batch_size=candidate.batch,
            tuning=dict(candidate.variant.tuning),
            standing=standing.code,
            reason=None if standing.is_recommendable else standing.reason,
            latency_p50_ms=row.latency_p50_ms,
            busy_per_s={streams: per_s for (each, streams), per_s in busy.items() if each == candidate},
            held_per_s={streams: per_s for (each, streams), per_s in held.items() if each == candidate},
        )
