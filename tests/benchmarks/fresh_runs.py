"""Whether a rate holds in fresh processes, on plain Poisson arrivals that no search has seen."""

from contextlib import ExitStack

import numpy as np

from trtscope_collector.measure.load.arrivals import poisson_arrivals
from trtscope_collector.measure.load.points import Point
from trtscope_collector.measure.load.scheduler import Scheduler
from trtscope_collector.measure.load.serving import Session
from trtscope_collector.measure.timing.phases import get_ready
from trtscope_collector.measure.workers.process import Budget, Worker


def one_run(trial, streams, loads, seed):
    with Session(trial) as session:
        busy = session.measure(Point(streams), 1, 0)  # It makes the streams, warms them up and checks their outputs.
        sizes, items = session.batch_sizes, 1 if trial.case.gather else trial.batch_size
        p99s_ms = []
        for per_s, seconds in loads:
            due_s = poisson_arrivals(round(per_s / items * seconds), seconds, seed)
            served = Scheduler(session.server.streams, streams, sizes).serve(due_s, seconds)
            p99s_ms.append(1000 * np.percentile(served.latencies_s, 99))
    return busy.check.output_check, p99s_ms


def fresh_runs(trial, streams, loads, count):
    """Yield each run's output check, and its p99 at each of `loads`, which are items a second and seconds."""
    with ExitStack() as stack:
        workers = [stack.enter_context(Worker(Budget(300))) for _ in range(count)]
        for worker in workers:
            worker.submit(get_ready)
        for worker in workers:
            worker.result()
        for seed, worker in enumerate(workers, 100):
            with worker:
                yield worker.call(one_run, trial, streams, loads, seed)
