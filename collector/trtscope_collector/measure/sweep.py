"""The supervisor. It takes cases in waves: all of a wave are prepared and built at once, then timed one at a time.

It never starts CUDA itself, and while a case is timed every other worker is gone or waiting.
"""

import contextlib
import itertools
from collections.abc import Callable, Generator, Iterator, Sequence

import msgspec

from trtscope_collector.cache import Cache
from trtscope_collector.measure.checks.accuracy import Accuracy
from trtscope_collector.measure.checks.evaluation import evaluate, needs_evaluation
from trtscope_collector.measure.checks.verdict import final_check
from trtscope_collector.measure.load.schedule import LoadSchedule, why_hopeless
from trtscope_collector.measure.load.serving import open_session
from trtscope_collector.measure.machine.gpu_state import GpuWatcher, Monitor, open_monitor
from trtscope_collector.measure.machine.host import parallel_workers
from trtscope_collector.measure.outcome import Outcome
from trtscope_collector.measure.plan import Notify, Plan, hold_device
from trtscope_collector.measure.rows.timing_columns import distribution
from trtscope_collector.measure.timing.blocking import blocking_spread
from trtscope_collector.measure.timing.phases import ProcessTimings, Trial, time_process
from trtscope_collector.measure.wave import Preparation, Task, not_failed, time_a_start
from trtscope_collector.measure.workers.process import Worker
from trtscope_collector.measure.workers.reused import ReusedWorker, can_reuse_a_worker
from trtscope_collector.measure.workers.worker import Advance
from trtscope_collector.models.data.data_path import cached_data
from trtscope_collector.stamps import check_unchanged


class Sweep:
    def __init__(
        self,
        cache: Cache,
        notify: Notify,
        doing: Callable[[str, Sequence[Plan]], None],
        advanced: Callable[[Advance], None] = lambda advance: None,
    ) -> None:
        """`doing` is called with each step's name and cases as it begins, and `advanced` with its progress."""
        self._cache, self._notify, self._doing, self._advanced = cache, notify, doing, advanced
        self._accuracies: dict[bytes, Accuracy | None] = {}

    def measure(self, plans: Sequence[Plan]) -> Generator[Outcome, None, None]:
        """Yield each case's outcome when it is finished. Closing the generator ends the workers and frees the GPU."""
        for wave in _waves(plans):
            platform = wave[0].platform
            monitored = open_monitor(platform.gpu_uuid) if platform.gpu_uuid else contextlib.nullcontext()
            with hold_device(platform, self._notify), monitored as monitor, contextlib.ExitStack() as stack:
                gpu = monitor.facts() if monitor else None
                tasks = [Task(plan, gpu, self._cache) for plan in wave]
                if not_failed(tasks):
                    Preparation(self._doing, self._advanced).prepare(not_failed(tasks), stack)
                reused = stack.enter_context(ReusedWorker())
                for task in tasks:
                    if task.outcome.failure is None:
                        with task.outcome.attempt():
                            self._time(task, monitor, reused)
                    yield task.outcome
            self._cache.trim(keep=cached_data(plan.case for plan in plans))

    def _time(self, task: Task, monitor: Monitor | None, reused: ReusedWorker) -> None:
        self._doing("Timing", [task.plan])
        trial = task.trials.for_timing()
        if trial.lacks_kernels:
            with Worker(task.budget) as worker:
                time_a_start(task, worker, trial)
            trial = task.trials.for_timing()
        watcher = GpuWatcher(monitor) if monitor else None

        def time_in(worker: Worker) -> ProcessTimings:
            done = len(task.outcome.processes)
            timings = worker.call(time_process, trial, done == 0, watcher=watcher)
            if done == task.case.processes - 1:
                self._evaluate(task, worker, trial)
            return timings

        if can_reuse_a_worker(task.plan):
            task.outcome.processes.append(reused.run(time_in, task.budget, task.fresh_worker))
        else:
            reused.close()
            for _ in range(task.case.processes):
                with task.fresh_worker() as worker:
                    task.outcome.processes.append(time_in(worker))
        task.outcome.gpu_samples = watcher.samples if watcher else []
        task.outcome.blocking_spread = blocking_spread(trial, final_check(task.outcome))
        if task.case.has_load:
            warm = distribution([process.warm.timings for process in task.outcome.processes])
            if hopeless := why_hopeless(task.case, trial.batch_size, warm["latency_p50_ms"]):
                self._notify(hopeless)
            task.outcome.loads = LoadSchedule(
                task.case,
                task.budget,
                lambda: self._open_server(task),
                monitor,
                lambda step: self._doing(step, [task.plan]),
                hopeless,
            ).measure()
        check_unchanged(task.plan.sources)

    def _open_server(self, task: Task) -> Worker:
        """Start a fresh worker and load the engine in it."""
        with contextlib.ExitStack() as stack:
            worker = stack.enter_context(task.fresh_worker())
            worker.on_advance = self._advanced
            task.trials.keep_kernels(worker.call(open_session, task.trials.for_load()), task.case.gather)
            stack.pop_all()
        return worker

    def _evaluate(self, task: Task, worker: Worker, trial: Trial) -> None:
        """Measure accuracy over all the items, in the worker that made the last timing, and once for each engine."""
        outcome = task.outcome
        if outcome.prepared and outcome.reference and outcome.engine and needs_evaluation(task.plan):
            case, plan = task.case, task.plan
            key = msgspec.json.encode((outcome.engine.hash, plan.platform, plan.file_hashes, case.task, task.items_key))
            if key not in self._accuracies:
                self._doing("Checking", [plan])
                worker.on_advance = self._advanced
                arguments = plan, outcome.prepared, outcome.reference, trial.load, task.cache
                self._accuracies[key] = worker.call(evaluate, *arguments)
            outcome.accuracy = self._accuracies[key]


def _waves(plans: Sequence[Plan]) -> Iterator[list[Plan]]:
    """Group neighbouring cases on one device into waves, as large as this host can prepare at once."""
    for _, neighbours in itertools.groupby(plans, key=lambda plan: plan.platform):
        wave: list[Plan] = []
        for plan in neighbours:
            if len(wave) >= parallel_workers(max(map(_model_bytes, [*wave, plan]))):
                yield wave
                wave = []
            wave.append(plan)
        yield wave


def _model_bytes(plan: Plan) -> int:
    return plan.inspected.model.size_bytes if plan.inspected else 0
