"""One worker that times case after case, which spares each the start of Python and of CUDA."""

import contextlib
from collections.abc import Callable
from typing import TypeVar

from trtscope_collector.measure.plan import Plan
from trtscope_collector.measure.workers.process import Budget, Worker
from trtscope_results.errors import UserError
from trtscope_results.phases import COLD

T = TypeVar("T")


def can_reuse_a_worker(plan: Plan) -> bool:
    """Whether the case needs no process of its own, as a cold start and an error bar do.

    Plugins and PyTorch leave their state in a process, and a load must have the GPU to itself.
    """
    case = plan.case
    return case.processes == 1 and not (case.times(COLD) or case.has_load or case.plugins or plan.platform.is_baseline)


class ReusedWorker(contextlib.AbstractContextManager["ReusedWorker"]):
    """A worker that is started when it is first needed, and kept until it is closed."""

    def __init__(self) -> None:
        self._worker: Worker | None = None

    def get(self, fresh_worker: Callable[[], Worker]) -> Worker:
        self._worker = self._worker or fresh_worker()
        return self._worker

    def run(self, work: Callable[[Worker], T], budget: Budget, fresh_worker: Callable[[], Worker]) -> T:
        """Do a case's work. Only a failure in a fresh process counts, since an earlier case may be the cause."""
        if self._worker is not None:
            self._worker.budget = budget
            try:
                return work(self._worker)
            except UserError:
                self.close()
                if budget.left_s <= 0:
                    raise
        try:
            return work(self.get(fresh_worker))
        except UserError:
            self.close()
            raise

    def close(self) -> None:
        if self._worker is not None:
            self._worker.close()
            self._worker = None

    def __exit__(self, *exception: object) -> None:
        self.close()
