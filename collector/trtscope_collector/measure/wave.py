"""Gets a wave of cases ready at once: their models, references, engines and kernels, and the workers to time them."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import msgspec

from trtscope_collector.cache import Cache
from trtscope_collector.measure.baselines import import_ahead, write_recipe
from trtscope_collector.measure.checks.evaluation import prepare_items
from trtscope_collector.measure.engines import get_engine
from trtscope_collector.measure.load.schedule import fewest_processes
from trtscope_collector.measure.load.serving import open_session
from trtscope_collector.measure.machine.gpu_state import GpuFacts
from trtscope_collector.measure.outcome import Outcome, Trials
from trtscope_collector.measure.plan import Plan
from trtscope_collector.measure.timing.phases import Start, Trial, get_ready, time_start
from trtscope_collector.measure.workers.prepare import prepare_data, prepare_model, prepare_nodes
from trtscope_collector.measure.workers.process import Budget, Worker
from trtscope_collector.measure.workers.reused import can_reuse_a_worker
from trtscope_collector.measure.workers.worker import Advance
from trtscope_collector.models.data.inputs import timed_file
from trtscope_results.capabilities import capabilities
from trtscope_results.errors import UserError
from trtscope_results.phases import AFTER_BUILD, COLD

# Python starts while models are prepared, and not between timings. Each process that waits takes about 70 MB.
_STARTED_AHEAD_FOR_A_CASE, _STARTED_AHEAD_FOR_A_WAVE = 3, 12


class Task:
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

    @property
    def items_key(self) -> bytes:
        """A key that is equal for cases that are judged on the same items."""
        return self.data_key + msgspec.json.encode(self.case.eval)

    def fresh_worker(self) -> Worker:
        return self.waiting.pop() if self.waiting else Worker(self.budget)


@dataclass(frozen=True)
class Preparation:
    """`doing` is called with each step's name and cases as it begins, and `advanced` with its progress."""

    doing: Callable[[str, Sequence[Plan]], None]
    advanced: Callable[[Advance], None]

    def prepare(self, tasks: list[Task], wave: contextlib.ExitStack) -> None:
        """Convert and build a wave. References are computed meanwhile, unless a build needs a quiet host."""
        self.doing("Preparing", [task.plan for task in tasks])
        with contextlib.ExitStack() as stack:
            reference_workers: dict[bytes, Worker] = {}
            for task in tasks:
                arguments = task.case, task.plan.inspected, task.plan.binding, task.cache
                task.builder = stack.enter_context(Worker(task.budget))
                task.builder.submit(prepare_model, *arguments, task.plan.platform)
                if task.data_key not in reference_workers:
                    reference_workers[task.data_key] = stack.enter_context(Worker(Budget(task.case.timeout_s)))
                    reference_workers[task.data_key].submit(prepare_data, *arguments)
            item_workers = _start_on_the_items(tasks, stack)
            for task in tasks:
                with task.outcome.attempt():
                    task.outcome.prepared = task.builder.result()
            self._describe_nodes(
                [task for task in not_failed(tasks) if task.outcome.prepared and task.outcome.prepared.converted]
            )
            _start_workers_ahead(not_failed(tasks), wave)

            one_at_a_time = capabilities(tasks[0].plan.platform.backend).builds_on_gpu
            if not one_at_a_time:
                self._build(not_failed(tasks))
            _finish_preparing(tasks, reference_workers)
            self._finish_the_items(tasks, item_workers)
            for task in tasks:
                if one_at_a_time:
                    self._build(not_failed([task]))
                self._time_after_build(task)
                task.builder.close()
            self._compile_kernels([task for task in not_failed(tasks) if task.trials.compiles_ahead])

    def _finish_the_items(self, tasks: list[Task], workers: dict[bytes, Worker]) -> None:
        """Wait for the items that a case still needs. Its evaluation meets any error again, and reports it."""
        for key, worker in workers.items():
            with worker, contextlib.suppress(UserError):
                if needing := [task.plan for task in not_failed(tasks) if task.items_key == key]:
                    self.doing("Preparing", needing)
                    worker.on_advance = self.advanced
                    worker.result()

    def _describe_nodes(self, tasks: list[Task]) -> None:
        for task in tasks:
            task.builder.submit(prepare_nodes, task.case, task.plan.inspected, task.plan.binding, task.cache)
        for task in tasks:
            with task.outcome.attempt():
                task.outcome.nodes = task.builder.result()

    def _build(self, tasks: list[Task]) -> None:
        if tasks and tasks[0].plan.platform.is_baseline:
            for task in tasks:
                with task.outcome.attempt():
                    task.outcome.engine = write_recipe(task.plan, task.cache)
            return
        if tasks:
            self.doing("Building", [task.plan for task in tasks])
        for task in tasks:
            task.builder.submit(get_engine, task.plan, task.outcome.prepared, task.cache)
        for task in tasks:
            with task.outcome.attempt():
                task.outcome.engine = task.builder.result()

    def _time_after_build(self, task: Task) -> None:
        outcome, case = task.outcome, task.case
        is_new = outcome.failure is None and outcome.engine and outcome.engine.cached is False
        if is_new and case.times(AFTER_BUILD) and not case.quick:
            self.doing("Timing after the build", [task.plan])
            with outcome.attempt():
                outcome.after_build = time_a_start(task, task.builder, task.trials.for_a_start())

    def _compile_kernels(self, tasks: list[Task]) -> None:
        """Compile the cases' kernels in parallel. If the GPU has no room, a case compiles when it is timed.

        A process that has built an engine takes three times the CPU to compile it, so fresh ones do.
        """
        compiling = [task for task in tasks if task.trials.for_compiling().lacks_kernels]
        if compiling:
            self.doing("Compiling kernels for", [task.plan for task in compiling])
        with contextlib.ExitStack() as stack:
            workers = [stack.enter_context(task.fresh_worker()) for task in compiling]
            for task, worker in zip(compiling, workers, strict=True):
                worker.submit(open_session, task.trials.for_compiling())
            for task, worker in zip(compiling, workers, strict=True):
                with worker, contextlib.suppress(UserError):
                    task.trials.keep_kernels(worker.result(), task.trials.gathers_ahead)


def _start_on_the_items(tasks: list[Task], stack: contextlib.ExitStack) -> dict[bytes, Worker]:
    """Run the reference over the --eval items while the engines are made."""
    workers = {}
    for key, task in {task.items_key: task for task in tasks if task.case.eval}.items():
        workers[key] = stack.enter_context(Worker(Budget(task.case.timeout_s)))
        workers[key].submit(prepare_items, task.plan, task.cache)
    return workers


def _start_workers_ahead(tasks: list[Task], wave: contextlib.ExitStack) -> None:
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


def time_a_start(task: Task, worker: Worker, trial: Trial) -> Start:
    start, kernels = worker.call(time_start, trial)
    task.trials.keep_kernels(kernels)
    return start


def _finish_preparing(tasks: list[Task], reference_workers: dict[bytes, Worker]) -> None:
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


def not_failed(tasks: list[Task]) -> list[Task]:
    return [task for task in tasks if task.outcome.failure is None]
