"""The supervisor. It takes cases in waves: all of a wave are prepared and built at once, then timed one at a time.

It never starts CUDA itself, and while a case is timed every other worker is gone or waiting.
"""

import contextlib
import itertools
from collections.abc import Callable, Generator, Iterator, Sequence

import msgspec

from trtscope_collector.cache import Cache
from trtscope_collector.measure.baselines import import_ahead, write_recipe
from trtscope_collector.measure.checks.evaluation import evaluate, needs_evaluation
from trtscope_collector.measure.checks.verdict import final_check
from trtscope_collector.measure.engines import get_engine
from trtscope_collector.measure.load.schedule import LoadSchedule, fewest_processes, why_hopeless
from trtscope_collector.measure.load.serving import open_session
from trtscope_collector.measure.machine.gpu_state import GpuFacts, GpuWatcher, Monitor, open_monitor
from trtscope_collector.measure.machine.host import parallel_workers
from trtscope_collector.measure.outcome import Outcome, Trials
from trtscope_collector.measure.plan import Notify, Plan, hold_device
from trtscope_collector.measure.rows.timing_columns import distribution
from trtscope_collector.measure.timing.blocking import blocking_spread
from trtscope_collector.measure.timing.phases import ProcessTimings, Start, Trial, get_ready, time_process, time_start
from trtscope_collector.measure.workers.prepare import prepare_data, prepare_model, prepare_nodes
from trtscope_collector.measure.workers.process import Budget, Worker
from trtscope_collector.measure.workers.reused import ReusedWorker, can_reuse_a_worker
from trtscope_collector.measure.workers.worker import Advance
from trtscope_collector.models.data.data_path import cached_data
from trtscope_collector.models.data.inputs import timed_file
from trtscope_collector.stamps import check_unchanged
from trtscope_results.capabilities import capabilities
from trtscope_results.errors import UserError
from trtscope_results.phases import AFTER_BUILD, COLD

# Python starts while models are prepared, and not between timings. Each process that waits takes about 70 MB.
_STARTED_AHEAD_FOR_A_CASE, _STARTED_AHEAD_FOR_A_WAVE = 3, 12


class _Task:
    builder: Worker

    def __init__(self, plan: Plan, gpu: GpuFacts | None, cache: Cache) -> None:
        self.plan, self.case = plan, plan.case
        self.outcome = Outcome(plan, plan.failure, gpu)
        self.cache = cache.made_from(plan.sources)
        self.trials = Trials(self.outcome, cache)
        self.budget = Budget(plan.case.timeout_s)
        self.waiting: list[Worker] = []  # started, but they have touched neither the backend nor the engine

    @property
    def data_key(self) -> bytes:
        """A key that is equal for cases with the same inputs and reference."""
        return msgspec.json.encode((self.case.model, self.plan.binding, timed_file(self.case), self.case.reference))

    def fresh_worker(self) -> Worker:
        return self.waiting.pop() if self.waiting else Worker(self.budget)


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

    def measure(self, plans: Sequence[Plan]) -> Generator[Outcome, None, None]:
        """Yield each case's outcome when it is finished. Closing the generator ends the workers and frees the GPU."""
        for wave in _waves(plans):
            platform = wave[0].platform
            monitored = open_monitor(platform.gpu_uuid) if platform.gpu_uuid else contextlib.nullcontext()
            with hold_device(platform, self._notify), monitored as monitor, contextlib.ExitStack() as stack:
                gpu = monitor.facts() if monitor else None
                tasks = [_Task(plan, gpu, self._cache) for plan in wave]
                if _not_failed(tasks):
                    self._prepare_wave(_not_failed(tasks), stack)
                reused = stack.enter_context(ReusedWorker())
                for task in tasks:
                    if task.outcome.failure is None:
                        with task.outcome.attempt():
                            self._time(task, monitor, reused)
                    yield task.outcome
            self._cache.trim(keep=cached_data(plan.case for plan in plans))

    def _prepare_wave(self, tasks: list[_Task], wave: contextlib.ExitStack) -> None:
        """Convert and build a wave. References are computed meanwhile, unless a build needs a quiet host."""
        self._doing("Preparing", [task.plan for task in tasks])
        with contextlib.ExitStack() as stack:
            reference_workers: dict[bytes, Worker] = {}
            for task in tasks:
                arguments = task.case, task.plan.inspected, task.plan.binding, task.cache
                task.builder = stack.enter_context(Worker(task.budget))
                task.builder.submit(prepare_model, *arguments, task.plan.platform)
                if task.data_key not in reference_workers:
                    reference_workers[task.data_key] = stack.enter_context(Worker(Budget(task.case.timeout_s)))
                    reference_workers[task.data_key].submit(prepare_data, *arguments)
            for task in tasks:
                with task.outcome.attempt():
                    task.outcome.prepared = task.builder.result()
            self._describe_nodes(
                [task for task in _not_failed(tasks) if task.outcome.prepared and task.outcome.prepared.converted]
            )
            _start_workers_ahead(_not_failed(tasks), wave)

            one_at_a_time = capabilities(tasks[0].plan.platform.backend).builds_on_gpu
            if not one_at_a_time:
                self._build(_not_failed(tasks))
            _finish_preparing(tasks, reference_workers)
            for task in tasks:
                if one_at_a_time:
                    self._build(_not_failed([task]))
                self._time_after_build(task)
                task.builder.close()
            self._compile_kernels([task for task in _not_failed(tasks) if task.trials.compiles_ahead])

    def _describe_nodes(self, tasks: list[_Task]) -> None:
        for task in tasks:
            task.builder.submit(prepare_nodes, task.case, task.plan.inspected, task.plan.binding, task.cache)
        for task in tasks:
            with task.outcome.attempt():
                task.outcome.nodes = task.builder.result()

    def _build(self, tasks: list[_Task]) -> None:
        if tasks and tasks[0].plan.platform.is_baseline:
            for task in tasks:
                with task.outcome.attempt():
                    task.outcome.engine = write_recipe(task.plan, task.cache)
            return
        if tasks:
            self._doing("Building", [task.plan for task in tasks])
        for task in tasks:
            task.builder.submit(get_engine, task.plan, task.outcome.prepared, task.cache)
        for task in tasks:
            with task.outcome.attempt():
                task.outcome.engine = task.builder.result()

    def _time_after_build(self, task: _Task) -> None:
        outcome, case = task.outcome, task.case
        is_new = outcome.failure is None and outcome.engine and outcome.engine.cached is False
        if is_new and case.times(AFTER_BUILD) and not case.quick:
            self._doing("Timing after the build", [task.plan])
            with outcome.attempt():
                outcome.after_build = _start(task, task.builder, task.trials.for_a_start())

    def _compile_kernels(self, tasks: list[_Task]) -> None:
        """Compile the cases' kernels in parallel. If the GPU has no room, a case compiles when it is timed.

        A process that has built an engine takes three times the CPU to compile it, so fresh ones do.
        """
        compiling = [task for task in tasks if task.trials.for_timing().lacks_kernels]
        if compiling:
            self._doing("Compiling kernels for", [task.plan for task in compiling])
        with contextlib.ExitStack() as stack:
            workers = [stack.enter_context(task.fresh_worker()) for task in compiling]
            for task, worker in zip(compiling, workers, strict=True):
                worker.submit(open_session, task.trials.for_compiling())
            for task, worker in zip(compiling, workers, strict=True):
                with worker, contextlib.suppress(UserError):
                    task.trials.keep_kernels(worker.result(), task.trials.gathers_ahead)

    def _time(self, task: _Task, monitor: Monitor | None, reused: ReusedWorker) -> None:
        self._doing("Timing", [task.plan])
        trial = task.trials.for_timing()
        if trial.lacks_kernels:
            with Worker(task.budget) as worker:
                _start(task, worker, trial)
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

    def _open_server(self, task: _Task) -> Worker:
        """Start a fresh worker and load the engine in it."""
        with contextlib.ExitStack() as stack:
            worker = stack.enter_context(task.fresh_worker())
            worker.on_advance = self._advanced
            task.trials.keep_kernels(worker.call(open_session, task.trials.for_load()), task.case.gather)
            stack.pop_all()
        return worker

    def _evaluate(self, task: _Task, worker: Worker, trial: Trial) -> None:
        """Measure accuracy over all the items, in the worker that made the last timing."""
        outcome = task.outcome
        if outcome.prepared and outcome.reference and needs_evaluation(task.plan, outcome.reference):
            self._doing("Checking", [task.plan])
            worker.on_advance = self._advanced
            arguments = task.plan, outcome.prepared, outcome.reference, trial.load, task.cache
            outcome.accuracy = worker.call(evaluate, *arguments)


def _start_workers_ahead(tasks: list[_Task], wave: contextlib.ExitStack) -> None:
    has_one_to_reuse = False
    for task in tasks:
        reuses = can_reuse_a_worker(task.plan)
        for_timing = 0 if reuses and has_one_to_reuse else task.case.processes
        has_one_to_reuse = reuses
        needed = task.trials.compiles_ahead + for_timing + fewest_processes(task.case)
        for _ in range(min(needed, max(_STARTED_AHEAD_FOR_A_CASE, _STARTED_AHEAD_FOR_A_WAVE // len(tasks)))):
            task.waiting.append(wave.enter_context(Worker(task.budget)))
            if task.plan.platform.is_baseline and not task.case.times(COLD):
                task.waiting[-1].submit(import_ahead, task.plan)
            else:
                task.waiting[-1].submit(get_ready)


def _start(task: _Task, worker: Worker, trial: Trial) -> Start:
    start, kernels = worker.call(time_start, trial)
    task.trials.keep_kernels(kernels)
    return start


def _finish_preparing(tasks: list[_Task], reference_workers: dict[bytes, Worker]) -> None:
    """Wait until no worker is busy. A reference's error replaces a build's, since it names the cause better."""
    for key, worker in reference_workers.items():
        sharing = [task.outcome for task in tasks if task.data_key == key]
        try:
            reference = worker.result()
            for outcome in sharing:
                outcome.reference = reference
        except UserError as error:
            for outcome in sharing:
                outcome.failure = error
        worker.close()
    for task in tasks:
        with task.outcome.attempt():
            for waiting in task.waiting:
                waiting.result()


def _not_failed(tasks: list[_Task]) -> list[_Task]:
    return [task for task in tasks if task.outcome.failure is None]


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
