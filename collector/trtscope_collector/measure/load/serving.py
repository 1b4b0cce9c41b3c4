"""The worker's side: an engine that stays loaded while the supervisor asks for one point after another."""

import contextlib
import dataclasses
import gc
import math
from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from trtscope_collector.backends.choice import open_backend
from trtscope_collector.backends.interface import Arrays
from trtscope_collector.measure.checks.output_check import Executions, OutputCheck, judged, worst_check
from trtscope_collector.measure.load.arrivals import poisson_arrivals, typical_arrivals
from trtscope_collector.measure.load.points import Load, Point, arrival_count, sampling_s, significant, summarized
from trtscope_collector.measure.load.scheduler import Scheduler, Served
from trtscope_collector.measure.load.soak import OutputWatch, Soak
from trtscope_collector.measure.timing.phases import Trial
from trtscope_collector.measure.workers.worker import announce_sampling
from trtscope_collector.models.tensors import Array
from trtscope_results.stats.percentiles import TIMINGS_NEEDED
from trtscope_results.stats.stopping import MAX_SAMPLING_S, MAX_TIMINGS

_WARM_UP_S, _PROBE_S = 0.1, 0.03
_EACH_SMALLER_BATCH_S, _EACH_SMALLER_BATCH_OF_A_SOAK_S = 0.2, 1.0

_session: "Session | None" = None


def open_session(trial: Trial) -> bytes | None:
    """Load the engine, with one stream. Gives the runtime cache, if the trial has one that is not filled yet."""
    global _session
    _session = Session(trial)
    return _session.server.runners[0][0].runtime_cache() if trial.lacks_kernels else None


def measure_point(point: Point, processes: int, seed: int) -> Load:
    """Measure this process's share of a point, which `processes` processes measure in all."""
    assert _session is not None
    return _session.measure(point, processes, seed)


class Session(contextlib.ExitStack):
    def __init__(self, trial: Trial) -> None:
        super().__init__()
        self._trial, self._case, self._reference = trial, trial.case, trial.reference()
        self.server = self.enter_context(open_backend(trial.backend, trial.case.gpu).serve(trial.load))
        inputs = trial.inputs()
        smaller = {
            size: trial.first_items(inputs, size) for size in _sizes_under(trial.batch_size) if trial.case.gather
        }
        self._batches = {size: batch for size, batch in smaller.items() if self.server.takes(batch)}
        self._batches[trial.batch_size] = inputs
        self.batch_sizes = list(self._batches) if trial.case.gather else [1]  # in requests
        self._memory_bytes: dict[int, int | None] = {}
        self._grow(1)
        self._first = [runner.outputs() for runner in self.server.runners[0]]
        self._first_checks: dict[int, OutputCheck] = {}  # by batch size
        gc.freeze()
        gc.disable()  # A collection would make the generator late.

    def measure(self, point: Point, processes: int, seed: int) -> Load:
        are_new_streams = point.streams not in self._memory_bytes
        self._grow(point.streams)
        scheduler = Scheduler(self.server.streams, point.streams, self.batch_sizes)
        executions = [Executions(first) for first in self._first]
        # Some faults need requests that overlap, and are rare even then. Each batch size has kernels of its own,
        # and a heavy load seldom runs the small ones.
        seconds = _EACH_SMALLER_BATCH_OF_A_SOAK_S if point.soak else _EACH_SMALLER_BATCH_S
        for count in range(1, len(self.batch_sizes)) if are_new_streams else ():
            self._watch(dataclasses.replace(scheduler, sizes=self.batch_sizes[:count]), seconds, executions)
        self._watch(scheduler, _WARM_UP_S, executions)
        if point.soak:
            load = self._soak(scheduler, point, seed, executions)
        else:
            load = self._sample(scheduler, point, processes, seed, executions)
        return replace(
            load,
            note=" ".join(filter(None, (load.note, self._padding_note(point)))) or None,
            gpu_memory_bytes=self._memory_bytes[point.streams],
            graph_note=self.server.graph_note,
            check=self._check(executions),
        )

    def _grow(self, count: int) -> None:
        self.server.grow(count, list(self._batches.values()), self._trial.wants_graph)
        self._memory_bytes.setdefault(count, self.server.memory_bytes())

    def _watch(self, scheduler: Scheduler, seconds: float, into: list[Executions]) -> None:
        with self._watching(scheduler, into):
            scheduler.keep_busy(seconds)

    @contextlib.contextmanager
    def _watching(self, scheduler: Scheduler, into: list[Executions]) -> Iterator[OutputWatch]:
        watch = OutputWatch(self.server.runners, self._first, self._trial.random_outputs)
        scheduler.on_answer = watch.look
        yield watch
        scheduler.on_answer = None
        watch.fetch()
        watch.add_to(into)

    def _items_per_request(self, point: Point) -> int:
        """Return 1 for gathered arrivals, else the batch size: a busy stream always has a whole batch."""
        return 1 if self._case.gather and point.offered_per_s else self._trial.batch_size

    def _sample(self, scheduler: Scheduler, point: Point, processes: int, seed: int, into: list[Executions]) -> Load:
        """Time the point. All outputs are wiped first, and the last of each stream is kept for the check."""
        case, runners, items = self._case, self.server.runners, self._items_per_request(point)
        due_s, seconds = self._arrivals(scheduler, point.offered_per_s, items, processes, seed)
        for stream in runners[: point.streams]:
            for runner in stream:
                runner.clear_outputs()
        used: set[tuple[int, int]] = set()
        scheduler.on_answer = lambda stream, batch: used.add((stream, batch))
        announce_sampling(True)
        if point.offered_per_s is None:
            at_least = 0 if case.duration_s or case.quick else math.ceil(TIMINGS_NEEDED[99] / processes)
            served = scheduler.keep_busy(sampling_s(case), at_least, MAX_SAMPLING_S)
        else:
            served = scheduler.serve(due_s, seconds)
        announce_sampling(False)
        for number, batch in used:
            into[batch].add(runners[number][batch].outputs())
        return summarized(served, items, self.server.streams.tolerated_lateness_s)

    def _arrivals(
        self, scheduler: Scheduler, offered_per_s: float | None, items: int, processes: int, seed: int
    ) -> tuple[list[float], float]:
        """Return when requests of `items` items are due, and the seconds they span. There are none without a rate."""
        if offered_per_s is None:
            return [], 0
        busy, count = scheduler.keep_busy(_PROBE_S), arrival_count(self._case, offered_per_s / items, processes)
        most_per_s = busy.batch_count * self._trial.batch_size / items / busy.elapsed_s
        seconds = count * items / offered_per_s
        return typical_arrivals(count, seconds, seed, most_per_s), seconds

    def _soak(self, scheduler: Scheduler, point: Point, seed: int, into: list[Executions]) -> Load:
        items = self._items_per_request(point)

        def serve(seconds: float, number: int) -> Served:
            if point.offered_per_s is None:
                return scheduler.keep_busy(seconds)
            rate = point.offered_per_s / items
            count = min(math.ceil(seconds * rate), MAX_TIMINGS)
            return scheduler.serve(poisson_arrivals(count, count / rate, [seed, number]), count / rate)

        soak = Soak(self._case.soak_s or 0)
        with self._watching(scheduler, into) as watch:
            announce_sampling(True)
            served = soak.run(serve, items, watch, self.server.memory_bytes)
            announce_sampling(False)
        load = summarized(served, items, self.server.streams.tolerated_lateness_s, soak.request_count)
        return replace(load, timeline=soak.timeline, interval_ends=soak.interval_ends)

    def _check(self, executions: list[Executions]) -> OutputCheck:
        *smaller, whole = map(self._check_batch, executions, self._batches)
        return worst_check([whole, *smaller])

    def _check_batch(self, executions: Executions, size: int) -> OutputCheck:
        """Check one batch size. A healthy engine gives its first bytes at every point, and those are judged once."""
        is_unchanged = len(executions.distinct) == 1
        if is_unchanged and size in self._first_checks:
            return replace(self._first_checks[size], output_executions=executions.count)
        if size == self._trial.batch_size:
            check = self._trial.check(executions, self._reference)
        else:
            check = self._check_smaller(executions, size)
        if is_unchanged:
            self._first_checks[size] = check
        return check

    def _check_smaller(self, executions: Executions, size: int) -> OutputCheck:
        """Check a smaller batch as the first items of the whole one, whose right items must not dilute its error."""
        reference = self._reference or {}
        if all(_is_part(each[name], reference.get(name)) for each in executions.distinct for name in each):
            executions.distinct = [_completed(each, reference) for each in executions.distinct]
            check, scale = self._trial.check(executions, reference), math.sqrt(self._trial.batch_size / size)
            error, spread = significant(check.output_error and scale * check.output_error), scale * check.output_spread
            undiluted = replace(check, output_error=error, output_spread=significant(spread) or 0)
            return judged(undiluted, self._trial.precision, self._case.max_error)
        return self._trial.check(executions, None)

    def _padding_note(self, point: Point) -> str | None:
        is_padded = self._case.gather and len(self._batches) == 1 and self._trial.batch_size > 1
        note = f"The engine takes no smaller batch, so each was padded to {self._trial.batch_size}."
        return note if is_padded and point.offered_per_s else None


def _sizes_under(batch_size: int) -> list[int]:
    """Return the powers of two under it. A gathered batch is padded to one, as each needs a context and a graph."""
    return [2**power for power in range((batch_size - 1).bit_length())]


def _is_part(part: Array, whole: Array | None) -> bool:
    """Whether `part` is shorter than `whole` along just one axis, which is then the batch's."""
    if whole is None or part.ndim != whole.ndim:
        return False
    return all(np.less_equal(part.shape, whole.shape)) and np.count_nonzero(np.less(part.shape, whole.shape)) == 1


def _completed(outputs: Arrays, reference: Arrays) -> Arrays:
    completed = {name: reference[name].copy() for name in outputs}
    for name, part in outputs.items():
        completed[name][tuple(map(slice, part.shape))] = part
    return completed
