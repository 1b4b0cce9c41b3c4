"""A TensorRT execution context, ready to be timed."""

from collections import Counter
from collections.abc import Callable
from time import perf_counter
from typing import Any, NamedTuple

from trtscope_collector.backends.cuda.driver import Resources, fall_in_free_memory
from trtscope_collector.backends.cuda.timer import RequestTimer
from trtscope_collector.backends.interface import Arrays, Footprint, LoadRequest, Stopwatch, Timing
from trtscope_collector.backends.layers import read_layers
from trtscope_collector.backends.trt.buffers import Buffers, SharedMemory, set_shapes
from trtscope_collector.backends.trt.engine import choose_profile, inspected_layers, shape_range
from trtscope_collector.backends.trt.library import Library
from trtscope_results.errors import CaseFailedError
from trtscope_results.settings.shape_text import Shapes
from trtscope_results.stats.percentiles import median
from trtscope_results.store.schema import Layer


class TensorRtRunner:
    def __init__(
        self,
        library: Library,
        resources: Resources,
        stream: Any,
        context: Any,
        buffers: Buffers,
        free_bytes: int | None,
    ) -> None:
        """`free_bytes` is the GPU's free memory before the engine was loaded, if it has memory of its own."""
        self._library, self._context, self._buffers = library, context, buffers
        self._stream, self._stream_handle, self._free_bytes = stream, int(stream), free_bytes
        self._resources = resources
        self.timer = RequestTimer(resources, stream, self._enqueue, buffers.copies_in, buffers.copies_out)
        self._by_shapes = {tuple(buffer.shape for buffer in buffers.inputs): (buffers, self.timer)}

    def feed(self, inputs: Arrays) -> None:
        self._buffers.fill(inputs)

    def request(self) -> Timing:
        return self.timer.request()

    def outputs(self) -> Arrays:
        return self._buffers.read_outputs()

    def copied_outputs(self) -> Arrays:
        return {each.name: each.read() for each in self._buffers.outputs if each.name not in self._buffers.on_gpu}

    def clear_outputs(self) -> None:
        self._buffers.clear_outputs()

    def use_graph(self, wanted: bool) -> str | None:
        self.timer.use_graph(False)
        return self._capture(lambda: self.timer.use_graph(True)) if wanted else None

    def launcher(self, as_graph: bool) -> tuple[Callable[[], None], str | None]:
        """A call that starts a whole request, and the reason if it cannot be the graph that was asked for."""
        launchers = [self.timer.launcher(False)]
        note = self._capture(lambda: launchers.append(self.timer.launcher(True))) if as_graph else None
        return launchers[-1], note

    def other_shapes(self) -> list[Shapes]:
        """List the range's other shapes. Empty if a tensor's values decide a shape: none are known for another."""
        engine, inputs = self._context.engine, self._buffers.inputs
        if self._buffers.allocators or not all(buffer.on_device for buffer in inputs):
            return []
        ranges = [shape_range(engine, buffer.name, self._context.active_optimization_profile) for buffer in inputs]
        ends = [end for end in dict.fromkeys(zip(*ranges, strict=True)) if end != tuple(each.shape for each in inputs)]
        return [{buffer.name: shape for buffer, shape in zip(inputs, end, strict=True)} for end in ends]

    def request_at(self, inputs: Arrays) -> Timing:
        """Time a request with its change of shape. Making new buffers is not timed: a server has them already."""
        shapes = tuple(inputs[buffer.name].shape for buffer in self._buffers.inputs)
        began = perf_counter()
        set_shapes(self._library, self._context, inputs)
        setting_ms = (perf_counter() - began) * 1000
        if shapes not in self._by_shapes:
            on_gpu = self._buffers.on_gpu
            made = Buffers(self._library, self._resources, self._context, inputs, self._stream, on_gpu, {})
            made.fill(inputs)
            copies = made.copies_in, made.copies_out
            self._by_shapes[shapes] = made, RequestTimer(self._resources, self._stream, self._enqueue, *copies)
        buffers, timer = self._by_shapes[shapes]
        buffers.bind(self._context)
        timer.use_graph(False)
        timing = timer.request()
        return timing._replace(latency_ms=setting_ms + timing.latency_ms)

    def queued_ms(self, count: int) -> float:
        return self.timer.queued_ms(count)

    def copy_times_ms(self) -> tuple[float, float]:
        return self.timer.copy_times_ms()

    def profile_layers(self, runs: int) -> list[Layer]:
        trt = self._library.trt
        runs_ms: list[Counter[str]] = []

        def report_layer_time(_: object, name: str, time_ms: float) -> None:
            runs_ms[-1].update({name: time_ms})  # A layer in a loop is reported many times.

        profiler = type("Profiler", (trt.IProfiler,), {"report_layer_time": report_layer_time})()
        self.timer.use_graph(False)
        self._context.profiler = profiler
        for _ in range(runs):
            runs_ms.append(Counter())
            self.request()
        times_ms = {name: median([run[name] for run in runs_ms]) for name in runs_ms[-1]}
        return read_layers(inspected_layers(self._library, self._context.engine, self._context), times_ms)

    def footprint(self) -> Footprint:
        return Footprint(
            io_tensors=self._buffers.io_tensors(),
            context_memory_bytes=self._context.engine.device_memory_size_v2,
            gpu_memory_bytes=fall_in_free_memory(self._free_bytes),
        )

    def runtime_cache(self) -> bytes:
        return self._library.runtime_cache()

    def _capture(self, capture: Callable[[], None]) -> str | None:
        if self._buffers.allocators:
            return "The size of an output depends on the data, so the host must take part in each inference."
        try:
            capture()
        except CaseFailedError as error:
            return f"The capture failed, so launches were plain. {error}"
        return None

    def _enqueue(self) -> None:
        if not self._context.execute_async_v3(self._stream_handle):
            raise self._library.failure("run the engine")


class Lane(NamedTuple):
    """A stream, and memory for activations and I/O. The contexts on one stream never run at once, so they share it."""

    stream: Any
    memory: Any
    io_memory: SharedMemory


def open_lane(resources: Resources, engine: Any) -> Lane:
    """The memory is enough for the largest shapes of every profile, so that a change of shape needs no more."""
    size_bytes = engine.device_memory_size_v2
    try:
        memory = resources.device_memory(size_bytes)
    except CaseFailedError as error:
        raise CaseFailedError(
            f"An execution context needs {size_bytes:,} bytes of GPU memory. {error} Try a smaller batch."
        ) from error
    return Lane(resources.stream(), memory, {})


def open_runner(
    library: Library,
    resources: Resources,
    engine: Any,
    request: LoadRequest,
    inputs: Arrays,
    stopwatch: Stopwatch,
    free_bytes: int | None = None,
    lane: Lane | None = None,
) -> TensorRtRunner:
    """A new context with its buffers, in a new lane unless one is given."""
    with stopwatch.stage("create_context_ms"):
        profile = choose_profile(engine, inputs)
        stream, memory, io_memory = lane or open_lane(resources, engine)
        context = library.create_context(engine, request)
        if context is None:
            raise library.failure("create an execution context")
        if profile and not context.set_optimization_profile_async(profile, int(stream)):
            raise library.failure(f"select optimization profile {profile}")
        context.set_device_memory(int(memory), engine.device_memory_size_v2)
        _lower_nvtx_verbosity(library.trt, context)
    with stopwatch.stage("allocate_ms"):
        buffers = Buffers(library, resources, context, inputs, stream, request.on_gpu, io_memory)
        runner = TensorRtRunner(library, resources, stream, context, buffers, free_bytes)
    buffers.fill(inputs)
    return runner


def _lower_nvtx_verbosity(trt: Any, context: Any) -> None:
    """Take trtexec's level. We build in detail for the layers' types, and detailed NVTX ranges slow each launch."""
    if context.engine.profiling_verbosity == trt.ProfilingVerbosity.DETAILED:  # A lower level cannot be raised.
        context.nvtx_verbosity = trt.ProfilingVerbosity.LAYER_NAMES_ONLY
