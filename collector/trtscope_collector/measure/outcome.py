"""A case's results as a sweep gathers them, and the trials that are made from those for its workers."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field

from msgspec.structs import replace

from trtscope_collector.backends.interface import LoadRequest
from trtscope_collector.cache import Cache, cache_key
from trtscope_collector.measure.checks.accuracy import Accuracy
from trtscope_collector.measure.engines import Engine
from trtscope_collector.measure.load.points import Measured
from trtscope_collector.measure.machine.gpu_state import GpuFacts, GpuSample
from trtscope_collector.measure.plan import Plan
from trtscope_collector.measure.timing.phases import ProcessTimings, Start, Trial
from trtscope_collector.measure.workers.prepare import Prepared
from trtscope_collector.models.model import Reference
from trtscope_results.capabilities import capabilities
from trtscope_results.errors import UserError
from trtscope_results.phases import COLD, SHAPE_CHANGE
from trtscope_results.store.schema import Node

_RUNTIME_CACHE_FILE = "kernels"


@dataclass
class Outcome:
    plan: Plan
    failure: UserError | None = None
    gpu: GpuFacts | None = None
    prepared: Prepared | None = None
    nodes: list[Node] | None = None  # None for a saved engine
    reference: Reference | None = None
    engine: Engine | None = None
    after_build: Start | None = None
    processes: list[ProcessTimings] = field(default_factory=list)
    accuracy: Accuracy | None = None
    blocking_spread: float | None = None
    gpu_samples: list[GpuSample] = field(default_factory=list)
    loads: list[Measured] = field(default_factory=list)

    @contextlib.contextmanager
    def attempt(self) -> Iterator[None]:
        """Record a UserError as this case's failure, so that the other cases go on."""
        try:
            yield
        except UserError as error:
            self.failure = error


class Trials:
    """Makes the `Trial` for each phase of a case, and caches the kernels that its workers compile."""

    def __init__(self, outcome: Outcome, cache: Cache) -> None:
        self._outcome, self._cache, self._case = outcome, cache, outcome.plan.case
        self._compiles = capabilities(outcome.plan.platform.backend).runtime_cache

    @property
    def compiles_ahead(self) -> bool:
        """Whether kernels are compiled before timing, which is allowed if no cold start is timed."""
        return self._compiles and not self._case.times(COLD)

    @property
    def gathers_ahead(self) -> bool:
        """Whether those kernels include a load's smaller batches, which would hide what a change of shape costs."""
        return self.compiles_ahead and self._case.gather and not self._case.times(SHAPE_CHANGE)

    def for_compiling(self) -> Trial:
        return replace(self._trial(True, self.gathers_ahead), case=replace(self._case, gather=self.gathers_ahead))

    def for_a_start(self) -> Trial:
        return self._trial(self._case.runtime_cache)

    def for_timing(self) -> Trial:
        """Return the trial for timing. If there are no kernels for all the gathered batches, its own batch's do."""
        has_gathered = self.gathers_ahead and self._cache.find(self._key(gathered=True)) is not None
        return self._trial(self._case.runtime_cache or self.compiles_ahead, has_gathered)

    def for_load(self) -> Trial:
        """Return the trial for a load. It times no start, so its many contexts share compiled kernels."""
        return self._trial(self._compiles, self._case.gather)

    def keep_kernels(self, kernels: bytes | None, gathered: bool = False) -> None:
        """Cache the compiled kernels. `gathered` says that they include those of the smaller batches."""
        if kernels is not None:
            self._cache.get(self._key(gathered), lambda folder: (folder / _RUNTIME_CACHE_FILE).write_bytes(kernels))

    def _key(self, gathered: bool) -> str:
        engine, gpu, plan = self._outcome.engine, self._outcome.gpu, self._outcome.plan
        driver = gpu and gpu.driver_version
        return cache_key("kernels", engine and engine.hash, plan.platform, plan.binding, driver, gathered)

    def _trial(self, cached_kernels: bool, gathered: bool = False) -> Trial:
        case, plan, engine, reference = self._case, self._outcome.plan, self._outcome.engine, self._outcome.reference
        assert engine is not None and reference is not None and plan.binding is not None
        folder = self._cache.find(self._key(gathered)) if cached_kernels else None
        load = LoadRequest(
            engine_path=engine.path,
            plugins=case.plugins,
            dla_core=case.dla_core,
            on_gpu=plan.on_gpu,
            runtime_cache=cached_kernels,
            runtime_cache_path=str(folder / _RUNTIME_CACHE_FILE) if folder else None,
        )
        return Trial(
            case=case,
            backend=plan.platform.backend,
            precision=plan.precision,
            load=load,
            inputs_path=reference.inputs_path,
            reference_path=reference.outputs_path,
            selections=reference.selections,
            random_outputs=reference.random_outputs,
            batch_size=plan.binding.batch_size,
            batch_axes=plan.binding.batch_axes,
        )
