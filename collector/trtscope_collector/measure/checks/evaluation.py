"""A worker's call that runs a case's items through its engine, after all timing. ONNX is imported inside it."""

import contextlib
import functools
import gc
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from trtscope_collector.backends.choice import open_backend
from trtscope_collector.backends.interface import Arrays, LoadRequest, Stopwatch
from trtscope_collector.cache import Cache
from trtscope_collector.measure.checks.accuracy import Accuracy, AccuracyTally
from trtscope_collector.measure.plan import Plan
from trtscope_collector.measure.workers.prepare import Prepared, prepare_data, usable_model
from trtscope_collector.measure.workers.worker import announce_progress
from trtscope_collector.models.model import Reference
from trtscope_collector.models.tensors import load_arrays
from trtscope_results.capabilities import capabilities
from trtscope_results.errors import UserError

if TYPE_CHECKING:
    from trtscope_collector.models.data.items import JudgedBatch, JudgedItems

Infer = Callable[[Arrays], Arrays]


def needs_simulated_rounding(plan: Plan) -> bool:
    """Whether the backend computes this case's 16-bit nodes in more bits, so that its own outputs prove nothing."""
    has_own = plan.inspected is not None and plan.inspected.model.has_16_bit_floats
    return (has_own or plan.precision in ("fp16", "bf16")) and not capabilities(plan.platform.backend).true_16_bit


def needs_evaluation(plan: Plan) -> bool:
    """Whether the items need a run of their own. If not, the check of the timed batch covers them all."""
    has_more_items = plan.binding is not None and (plan.checked_items or 0) > plan.binding.batch_size
    return bool(plan.case.eval) or has_more_items or needs_simulated_rounding(plan)


def judged_items(plan: Plan, reference: Reference, cache: Cache) -> "JudgedItems":
    from trtscope_collector.models.data.items import JudgedItems

    assert plan.inspected is not None and plan.binding is not None
    model = usable_model(plan.case, plan.inspected, plan.binding, cache)
    progress = functools.partial(announce_progress, "Running the reference")
    return JudgedItems(model, plan.case, plan.binding, reference, cache, progress)


def prepare_items(plan: Plan, cache: Cache) -> None:
    """Put the reference's outputs for all the items in the cache."""
    assert plan.inspected is not None and plan.binding is not None
    judged_items(plan, prepare_data(plan.case, plan.inspected, plan.binding, cache), cache)


def measure_accuracy(
    plan: Plan, items: "JudgedItems", batches: "Iterable[JudgedBatch]", infer: Infer, step: str | None = None
) -> Accuracy:
    """Run `batches`, all the items or some, through `infer`. Progress is announced under `step`, if given.

    Only all the items of --eval are scored in their task.
    """
    from trtscope_collector.measure.checks.quality.tally import QualityTally

    assert plan.inspected is not None and plan.binding is not None
    model, is_scored = plan.inspected.model, plan.case.eval and batches is items
    quality = QualityTally(model, plan.case, plan.binding, items.item_axis) if is_scored else None
    tally, done = AccuracyTally(items, model.outputs[0], quality), 0
    for batch in batches:
        tally.add(batch, infer(batch.inputs))
        done += batch.batch.item_count
        if step:
            announce_progress(step, done, items.count)
    return tally.result()


def evaluate(plan: Plan, prepared: Prepared, reference: Reference, load: LoadRequest, cache: Cache) -> Accuracy | None:
    """Measure the engine's accuracy over all the items. Return None if it needs simulated rounding, and that fails."""
    gc.enable()
    with contextlib.ExitStack() as stack:
        infer = (
            _simulated(prepared)
            if needs_simulated_rounding(plan)
            else stack.enter_context(_engine(plan, reference, load))
        )
        if infer is None:
            return None
        items = judged_items(plan, reference, cache)
        return measure_accuracy(plan, items, items, infer, "Checking the items")


def _simulated(prepared: Prepared) -> Infer | None:
    from trtscope_collector.models.graph.graph import Graph
    from trtscope_collector.models.graph.runtime import Session
    from trtscope_collector.precision.rounding import with_true_rounding

    assert prepared.converted is not None
    try:
        return Session.of(with_true_rounding(Graph.load(Path(prepared.converted.path)))).run
    except UserError:
        return None


@contextlib.contextmanager
def _engine(plan: Plan, reference: Reference, load: LoadRequest) -> Iterator[Infer]:
    backend = open_backend(plan.platform.backend, plan.case.gpu)
    with backend.load(load, load_arrays(Path(reference.inputs_path)), Stopwatch()) as runner:

        def infer(inputs: Arrays) -> Arrays:
            runner.feed(inputs)
            runner.clear_outputs()
            runner.request()
            return runner.outputs()

        yield infer
