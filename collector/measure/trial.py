"""All that a worker needs to time a case and to judge its outputs."""

from pathlib import Path

import msgspec
import numpy as np

from collector.backends.interface import Arrays, LoadRequest
from collector.capabilities import capabilities
from collector.case import Backend, Case
from collector.measure.executions import Executions
from collector.measure.output_check import OutputCheck
from collector.models.model import Selection
from collector.models.tensors import load_arrays


class Trial(msgspec.Struct, frozen=True, kw_only=True):
    case: Case
    backend: Backend
    precision: str
    load: LoadRequest
    inputs_path: str
    reference_path: str | None
    selections: tuple[Selection, ...] = ()
    random_outputs: tuple[str, ...] = ()
    batch_size: int = 1
    batch_axes: dict[str, int] = {}

    @property
    def lacks_kernels(self) -> bool:
        """Whether it loads with a runtime cache that no process has filled yet."""
        return self.load.runtime_cache and self.load.runtime_cache_path is None

    @property
    def wants_graph(self) -> bool:
        return capabilities(self.backend).cuda_graphs and self.case.cuda_graph and self.case.dla_core is None

    def inputs(self) -> Arrays:
        return load_arrays(Path(self.inputs_path))

    def reference(self) -> Arrays | None:
        return load_arrays(Path(self.reference_path)) if self.reference_path else None

    def first_items(self, inputs: Arrays, count: int) -> Arrays:
        axes = self.batch_axes
        return {
            name: np.take(each, range(count), axes[name]) if name in axes else each for name, each in inputs.items()
        }

    def check(self, executions: Executions, reference: Arrays | None) -> OutputCheck:
        return executions.check(reference, self.precision, self.case.max_error, self.selections, self.random_outputs)
