"""All that is learned about one case, as it goes through the steps of a sweep."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field

from collector.errors import UserError
from collector.measure.accuracy import Accuracy
from collector.measure.engines import Engine
from collector.measure.gpu_state import GpuFacts, GpuSample
from collector.measure.load.points import Measured
from collector.measure.phases import ProcessTimings, Start
from collector.measure.plan import Plan
from collector.measure.prepare import Prepared
from collector.models.model import Reference
from collector.store.schema import Node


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
    gpu_samples: list[GpuSample] = field(default_factory=list)
    loads: list[Measured] = field(default_factory=list)

    @contextlib.contextmanager
    def attempt(self) -> Iterator[None]:
        """A failure ends this case, and no other."""
        try:
            yield
        except UserError as error:
            self.failure = error
