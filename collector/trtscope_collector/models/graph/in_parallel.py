"""Runs a model on several batches at once, since one run on the CPU keeps few cores busy."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from trtscope_collector.measure.machine.host import parallel_runs

T = TypeVar("T")
R = TypeVar("R")


def run_each(run: Callable[[T], R], batches: Iterable[T]) -> Iterator[R]:
    """Yield each batch's result in order. The first runs alone, and shows how much memory a run may take."""
    batches = iter(batches)
    yield from map(run, itertools.islice(batches, 1))
    count, running = parallel_runs(), deque[Future[R]]()
    with ThreadPoolExecutor(count) as pool:
        for batch in batches:
            running.append(pool.submit(run, batch))
            if len(running) == count:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
