"""The supervisor. It takes cases in waves: all of a wave are prepared and built at once, then timed one at a time.

It never starts CUDA itself, and while a case is timed every other worker is gone or waiting.
"""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence

from collector.backends.choice import BUILDS_ON_GPU
from collector.backends.interface import LoadRequest
from collector.cache import Cache, cache_key
from collector.measure.engines import get_engine
from collector.measure.gpu_state import GpuFacts, Monitor, open_monitor
from collector.measure.host import parallel_workers
from collector.measure.outcome import Outcome
from collector.measure.phases import Start, Trial, get_ready, time_share, time_start
from collector.measure.plan import Notify, Plan, hold_device
from collector.measure.prepare import prepare
from collector.measure.process import Budget, Worker
from collector.measure.survey import check_unchanged
from collector.measure.watch import GpuWatcher

_RUNTIME_CACHE_FILE = "kernels"
_MOST_STARTED_AHEAD = 3  # for each case: Python starts while models are prepared, and not between timings


class _Task:
    def __init__(self, plan: Plan, gpu: GpuFacts | None) -> None:
        self.plan, self.case = plan, plan.case
        self.outcome = Outcome(plan, plan.failure, gpu)
        self.budget = Budget(plan.case.timeout_s)
        self.waiting: list[Worker] = []  # started, but they have touched neither the backend nor the engine

    def fresh_worker(self) -> Worker:
        return self.waiting.pop() if self.waiting else Worker(self.budget)


class Sweep:
    def __init__(self, cache: Cache, notify: Notify, doing: Callable[[str, Sequence[Plan]], None]) -> None:
        """`doing` is told each step as it begins, with the cases that it concerns."""
        self._cache, self._notify, self._doing = cache, notify, doing

    def measure(self, plans: Sequence[Plan]) -> Iterator[Outcome]:
        """Each case's outcome, as soon as it is finished."""
        for wave in _waves(plans):
            platform = wave[0].platform
            monitored = open_monitor(platform.gpu_uuid) if platform.gpu_uuid else contextlib.nullcontext()
            with hold_device(platform, self._notify), monitored as monitor, contextlib.ExitStack() as stack:
                gpu = monitor.facts() if monitor else None
                tasks = [_Task(plan, gpu) for plan in wave]
                for task in _alive(tasks):
                    for _ in range(min(task.case.processes, _MOST_STARTED_AHEAD)):
                        task.waiting.append(stack.enter_context(Worker(task.budget)))
                        task.waiting[-1].submit(get_ready)
                self._get_engines(tasks)
                for task in tasks:
                    if task.outcome.failure is None:
                        with task.outcome.attempt():
                            self._time(task, monitor)
                    yield task.outcome
            self._cache.trim()

    def _get_engines(self, tasks: list[_Task]) -> None:
        with contextlib.ExitStack() as stack:
            workers = {task: stack.enter_context(Worker(task.budget)) for task in _alive(tasks)}
            if workers:
                self._doing("Preparing", [task.plan for task in workers])
            for task, worker in workers.items():
                worker.submit(prepare, task.case, task.plan.subject, task.plan.binding, self._cache)
            for task, worker in workers.items():
                with task.outcome.attempt():
                    for waiting in task.waiting:
                        waiting.result()
                    task.outcome.prepared = worker.result()
                if task.outcome.failure is not None:
                    worker.close()
            ready = _alive(tasks)
            one_at_a_time = tasks[0].plan.platform.backend in BUILDS_ON_GPU
            for group in filter(None, [[task] for task in ready] if one_at_a_time else [ready]):
                self._build({task: workers[task] for task in group})

    def _build(self, workers: dict[_Task, Worker]) -> None:
        self._doing("Building", [task.plan for task in workers])
        for task, worker in workers.items():
            worker.submit(get_engine, task.plan, task.outcome.prepared, self._cache)
        for task, worker in workers.items():
            with task.outcome.attempt():
                task.outcome.engine = worker.result()
        for task, worker in workers.items():
            engine = task.outcome.engine
            if engine is not None and engine.cached is False and not task.case.quick:
                self._doing("Timing after the build", [task.plan])
                with task.outcome.attempt():
                    task.outcome.after_build = self._start(task, worker)
            worker.close()

    def _time(self, task: _Task, monitor: Monitor | None) -> None:
        self._doing("Timing", [task.plan])
        trial = self._trial(task)
        if trial.load.runtime_cache and trial.load.runtime_cache_path is None:
            with Worker(task.budget) as worker:
                self._start(task, worker)
            trial = self._trial(task)
        watcher = GpuWatcher(monitor) if monitor else None
        for index in range(task.case.processes):
            with task.fresh_worker() as worker:
                task.outcome.shares.append(worker.call(time_share, trial, index == 0, watcher=watcher))
        task.outcome.gpu_samples = watcher.samples if watcher else []
        if task.case.is_saved_engine and task.plan.subject:
            check_unchanged(task.case, task.plan.subject)

    def _start(self, task: _Task, worker: Worker) -> Start:
        start, kernels = worker.call(time_start, self._trial(task))
        if kernels is not None:
            self._cache.get(
                _runtime_cache_key(task), lambda folder: (folder / _RUNTIME_CACHE_FILE).write_bytes(kernels)
            )
        return start

    def _trial(self, task: _Task) -> Trial:
        case, engine, prepared = task.case, task.outcome.engine, task.outcome.prepared
        assert engine is not None and prepared is not None
        folder = self._cache.find(_runtime_cache_key(task)) if case.runtime_cache else None
        load = LoadRequest(
            engine_path=engine.path,
            plugins=case.plugins,
            runtime_cache=case.runtime_cache,
            runtime_cache_path=str(folder / _RUNTIME_CACHE_FILE) if folder else None,
        )
        return Trial(
            case=case,
            backend=task.plan.platform.backend,
            precision=task.plan.precision,
            load=load,
            inputs_path=prepared.reference.inputs_path,
            reference_path=prepared.reference.outputs_path,
        )


def _alive(tasks: list[_Task]) -> list[_Task]:
    return [task for task in tasks if task.outcome.failure is None]


def _runtime_cache_key(task: _Task) -> str:
    engine, gpu = task.outcome.engine, task.outcome.gpu
    return cache_key(
        "kernels", engine and engine.hash, task.plan.platform, task.plan.binding, gpu and gpu.driver_version
    )


def _waves(plans: Sequence[Plan]) -> Iterator[list[Plan]]:
    """Neighbouring cases on one device, as many as this host can prepare at once."""
    for _, neighbours in itertools.groupby(plans, key=lambda plan: plan.platform):
        wave: list[Plan] = []
        for plan in neighbours:
            if len(wave) >= parallel_workers(max(map(_model_bytes, [*wave, plan]))):
                yield wave
                wave = []
            wave.append(plan)
        yield wave


def _model_bytes(plan: Plan) -> int:
    return plan.subject.model.size_bytes if plan.subject else 0
