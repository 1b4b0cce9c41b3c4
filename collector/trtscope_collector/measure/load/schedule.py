"""The supervisor's side: which points a case asks for, and the processes that measure them."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from trtscope_collector.measure.load.columns import as_row
from trtscope_collector.measure.load.points import Measured, Point
from trtscope_collector.measure.load.search import RateSearch
from trtscope_collector.measure.load.serving import measure_point
from trtscope_collector.measure.machine.gpu_state import GpuWatcher, Monitor
from trtscope_collector.measure.workers.process import Budget, Worker
from trtscope_collector.measure.workers.reused import ReusedWorker
from trtscope_results.comparable.loads import assured_p99_ms, holds
from trtscope_results.errors import CaseFailedError, UserError
from trtscope_results.settings.case import Case
from trtscope_results.stats.percentiles import TIMINGS_NEEDED, rank_interval
from trtscope_results.store.schema import Row

# A search's answer meets other arrivals than its steps did.
_SEARCH_SEED, _CONFIRMING_SEED, _SOAK_SEED = 1000, 2000, 9000


def fewest_processes(case: Case) -> int:
    """Count the processes that the case's load needs if each search's first rate is confirmed."""
    confirming = case.processes if case.p99_ms and case.processes > 1 else 0
    return case.processes + confirming + bool(case.soak_s) if case.has_load else 0


class _Server:
    """The one process that has the engine loaded. Stream counts rise, so a failure fails its later points too."""

    def __init__(self, open_worker: Callable[[], Worker], monitor: Monitor | None) -> None:
        self._open_worker, self._monitor = open_worker, monitor
        self._worker = ReusedWorker()
        self.failure: UserError | None = None

    def measure(self, measured: Measured, processes: int, seed: int) -> None:
        watcher = GpuWatcher(self._monitor) if self._monitor else None
        if self.failure is None:
            try:
                worker = self._worker.get(self._open_worker)
                load = worker.call(measure_point, measured.point, processes, seed, watcher=watcher)
                measured.processes.append(load)
                measured.gpu_samples += watcher.samples if watcher else []
            except CaseFailedError as error:
                self.failure = error
        measured.failure = self.failure

    def close(self) -> None:
        """End the process. The next point starts a fresh one."""
        self._worker.close()
        self.failure = None


@dataclass
class LoadSchedule:
    """Measures all of a case's load points: fixed rates, then the search for a rate, then soaks."""

    case: Case
    budget: Budget
    open_worker: Callable[[], Worker]  # Starts a fresh process with the engine loaded.
    monitor: Monitor | None
    doing: Callable[[str], None]
    hopeless: str | None = None  # Why no rate can hold the p99, if the warm row shows that already.

    def measure(self) -> list[Measured]:
        self._server = _Server(self.open_worker, self.monitor)
        with contextlib.closing(self._server):
            return self._measure()

    def _measure(self) -> list[Measured]:
        case = self.case
        rates: list[float | None] = [None] if case.p99_ms or not case.rates else []
        fixed = [Measured(Point(streams, rate)) for streams in case.streams or (1,) for rate in (*rates, *case.rates)]
        self._in_processes(fixed, "Serving")
        busy = [each for each in fixed if each.point.offered_per_s is None]
        steps, answers = self._search(busy, case.p99_ms) if case.p99_ms else ([], [])
        soaks = []
        if case.soak_s:
            held = [each for each in fixed if each not in busy] or [*filter(self._holds, answers)] or busy
            soaks = [Measured(replace(each.point, soak=True)) for each in held if each.failure is None]
            self.budget.left_s += case.soak_s * len(soaks)
            self._server.close()
            self._in_processes(soaks, "Soaking", 1, _SOAK_SEED)
        return [*fixed, *steps, *answers, *soaks]

    def _search(self, busy: Sequence[Measured], p99_ms: float) -> tuple[list[Measured], list[Measured]]:
        """Search for the highest rate that holds the p99. Return the steps, and an answer for each stream count."""
        tried: dict[int, list[Measured]] = {}
        to_confirm: dict[int, list[float]] = {}
        if self._server.failure:
            self._server.close()
        for each in busy:
            streams = each.point.streams
            self.doing(f"Searching on {streams} stream{'s' * (streams != 1)} for")
            if each.failure is None:
                tried[streams], to_confirm[streams] = self._bisect(each, p99_ms)
            else:
                tried[streams] = [Measured(Point(streams, searched=True), failure=each.failure)]
        attempt = 0
        while pending := [
            Measured(Point(streams, rates.pop(0), True)) for streams, rates in to_confirm.items() if rates
        ]:
            self._in_processes(
                pending,
                "Confirming",
                seed=_CONFIRMING_SEED + attempt * self.case.processes,
                is_given_up=lambda each: bool(to_confirm[each.point.streams]) and self._cannot_hold(each),
            )
            attempt += 1
            for each in pending:
                tried[each.point.streams].append(each)
                if each.failure or self._holds(each):
                    del to_confirm[each.point.streams]
        steps = []
        for *before, answer in tried.values():
            steps += [replace(each, point=replace(each.point, search_step=n)) for n, each in enumerate(before, 1)]
            if not (answer.failure or self._holds(answer)):
                answer.note = self.hopeless or _no_rate_note(answer, self.case, p99_ms)
                answer.wants_p99 = not (self.hopeless or _is_always_late(as_row(answer, self.case), p99_ms))
        return steps, [each[-1] for each in tried.values()]

    def _bisect(self, busy: Measured, p99_ms: float) -> tuple[list[Measured], list[float]]:
        """Bisect the rate in one process. Return the points that were tried, and the rates to confirm in others."""
        search, steps = RateSearch(as_row(busy, self.case).served_per_s or 0), list[Measured]()
        if self.hopeless:  # One brief step replaces any earlier answer. So many sharers need few requests each.
            steps.append(Measured(Point(busy.point.streams, search.next_rate(), True)))
            self._server.measure(steps[0], TIMINGS_NEEDED[99], _SEARCH_SEED)
            return steps, []
        while rate := search.next_rate():
            for _ in range(2):  # A host's hiccup says nothing of the rate, unless it comes again.
                step = Measured(Point(busy.point.streams, rate, True))
                self._server.measure(step, 1, _SEARCH_SEED)
                if step.failure or step.processes[0].outcome != "generator_late":
                    break
            steps.append(step)
            if step.failure:
                return steps, []
            row = as_row(step, self.case)
            # A confirmation is judged by the upper end of its interval, so a step is too.
            latencies_ms = sorted(step.processes[0].latencies_ms)
            search.record(rate, holds(row, p99_ms) and rank_interval(latencies_ms, 99)[1] <= p99_ms)
            if row.load_outcome == "steady" and (row.latency_p99_ms is None or _is_always_late(row, p99_ms)):
                break  # A lower rate would have fewer requests yet, or none faster.
        return steps, search.rates_to_confirm()

    def _holds(self, measured: Measured) -> bool:
        return measured.failure is None and holds(as_row(measured, self.case), self.case.p99_ms or 0)

    def _cannot_hold(self, measured: Measured) -> bool:
        """Whether the point misses its p99 whatever more processes measure: its interval spans each one's p99."""
        row = as_row(measured, self.case)
        return row.load_outcome != "steady" or (row.latency_p99_ms or 0) > (self.case.p99_ms or 0)

    def _in_processes(
        self,
        points: Sequence[Measured],
        step: str,
        processes: int = 0,
        seed: int = 0,
        is_given_up: Callable[[Measured], bool] = lambda measured: False,
    ) -> None:
        """Measure the points in each of several fresh processes. With no error bar to give, the open one will do."""
        processes = processes or self.case.processes
        for index in range(processes):
            if left := [each for each in points if each.failure is None and not (index and is_given_up(each))]:
                self.doing(step)
                if processes > 1 or self._server.failure:
                    self._server.close()
                for each in left:
                    self._server.measure(each, processes, seed + index)


def why_hopeless(case: Case, batch_size: int, warm_median_ms: float) -> str | None:
    """Say that the budget is under the warm median. Gathered requests may still meet it, in smaller batches."""
    if case.p99_ms is None or warm_median_ms <= case.p99_ms or (case.gather and batch_size > 1):
        return None
    return (
        f"No rate was found that holds a p99 of {case.p99_ms:g} ms, since one request alone takes"
        f" {warm_median_ms:.3g} ms. Allow longer, or try a smaller batch or precision."
    )


def _is_always_late(row: Row, p99_ms: float) -> bool:
    return (row.latency_min_ms or 0) > p99_ms


def _no_rate_note(last: Measured, case: Case, p99_ms: float) -> str:
    row = as_row(last, case)
    lead = f"No rate was found that holds a p99 of {p99_ms:g} ms."
    if row.load_outcome != "steady":
        return lead
    if _is_always_late(row, p99_ms):
        return f"{lead} The fastest request took {row.latency_min_ms:.3g} ms: try a smaller batch or precision."
    if row.latency_p99_ms is None:
        return f"{lead} It is too slow to search in the usual time."
    return f"{lead} At {row.offered_per_s:,.10g} items a second it was up to {assured_p99_ms(row):.3g} ms."
