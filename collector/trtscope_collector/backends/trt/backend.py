"""TensorRT as a backend: it loads an engine in timed stages, to time single requests or to serve several streams."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from trtscope_collector.backends.cuda import driver as cuda
from trtscope_collector.backends.cuda.streams import GpuStreams
from trtscope_collector.backends.interface import (
    Arrays,
    BuildRequest,
    EngineDescription,
    LoadRequest,
    Platform,
    Runner,
    Stopwatch,
    Streams,
)
from trtscope_collector.backends.trt.build import build_engine
from trtscope_collector.backends.trt.engine import choose_profile, describe_engine, deserialize, read_plan
from trtscope_collector.backends.trt.library import LIBRARIES, Library
from trtscope_collector.backends.trt.runner import TensorRtRunner, open_lane, open_runner
from trtscope_results.capabilities import Backend as BackendName
from trtscope_results.capabilities import capabilities
from trtscope_results.errors import CaseFailedError, UnsupportedError, UsageError, UserError


class TensorRtBackend:
    def __init__(self, name: BackendName, gpu: int) -> None:
        self._name, self._gpu = name, gpu
        self._library = LIBRARIES[name]()
        self._has_loaded = False

    def platform(self) -> Platform:
        trt = self._library.trt
        try:
            gpu = cuda.describe_gpu(self._gpu)
        except UsageError as error:
            return Platform(backend=self._name, version=trt.__version__, no_gpu=str(error))
        return Platform(
            backend=self._name,
            version=trt.__version__,
            device=gpu.name,
            gpu_uuid=gpu.uuid,
            compute_capability=gpu.compute_capability,
            cuda_version=gpu.cuda_version,
            sm_count=gpu.sm_count,
        )

    def build(self, request: BuildRequest, target: Path) -> str | None:
        if capabilities(self._name).builds_on_gpu:
            cuda.start(self._gpu)
        with self._keeping_warnings():
            return build_engine(self._library, request, target)

    def take_warnings(self) -> tuple[str, ...]:
        return self._library.take_warnings()

    def describe(self, request: LoadRequest) -> EngineDescription:
        cuda.start(self._gpu)
        return describe_engine(self._library, self._runtime(request), Path(request.engine_path))

    @contextlib.contextmanager
    def load(self, request: LoadRequest, inputs: Arrays, stopwatch: Stopwatch) -> Iterator[TensorRtRunner]:
        with self._keeping_warnings(), self._engine(request, stopwatch) as (engine, resources, free_bytes):
            yield open_runner(self._library, resources, engine, request, inputs, stopwatch, free_bytes)

    @contextlib.contextmanager
    def serve(self, request: LoadRequest) -> Iterator["TensorRtServer"]:
        with self._keeping_warnings(), self._engine(request, Stopwatch()) as (engine, resources, free_bytes):
            yield TensorRtServer(self._library, resources, engine, request, free_bytes)

    @contextlib.contextmanager
    def _engine(self, request: LoadRequest, stopwatch: Stopwatch) -> Iterator[tuple[Any, cuda.Resources, int | None]]:
        """Load the engine. Yields it, an owner for its contexts' resources, and the GPU's free memory before."""
        with stopwatch.stage("cuda_start_ms"):
            cuda.start(self._gpu)
        # Only a process's first engine pays for the runtime's own memory, so a later one's figure would be too low.
        free_bytes = None if self._has_loaded else cuda.own_free_memory_bytes(self._gpu)
        self._has_loaded = True
        with stopwatch.stage("read_ms"):
            plan = read_plan(Path(request.engine_path))
        with stopwatch.stage("deserialize_ms"):
            runtime = self._runtime(request)
            engine = deserialize(self._library, runtime, plan)
        del plan
        with cuda.Resources() as resources:
            resources.callback(self._library.unload)
            yield engine, resources, free_bytes

    def _runtime(self, request: LoadRequest) -> Any:
        library, trt = self._library, self._library.trt
        library.load_plugins(request.plugins)
        runtime = trt.Runtime(library.logger)
        if request.dla_core is not None:
            library.check_dla_core(request.dla_core, runtime.num_DLA_cores)
            runtime.DLA_core = request.dla_core
        return runtime

    @contextlib.contextmanager
    def _keeping_warnings(self) -> Iterator[None]:
        try:
            yield
        except UserError as failure:
            failure.warnings = self.take_warnings()
            raise


class TensorRtServer:
    def __init__(
        self, library: Library, resources: cuda.Resources, engine: Any, request: LoadRequest, free_bytes: int | None
    ) -> None:
        """`free_bytes` is the GPU's free memory before the engine was loaded, if it has memory of its own."""
        self._library, self._resources, self._engine, self._request = library, resources, engine, request
        self._free_bytes, self._streams = free_bytes, GpuStreams(resources)
        self.streams: Streams = self._streams
        self.runners: list[list[Runner]] = []
        self.graph_note: str | None = None

    def takes(self, inputs: Arrays) -> bool:
        try:
            choose_profile(self._engine, inputs)
        except UnsupportedError:
            return False
        return True

    def grow(self, count: int, batches: Sequence[Arrays], graphs: bool) -> None:
        """Add streams. A CUDA graph is bound to its context's shapes, so each batch size has a context of its own."""
        while len(self.runners) < count:
            self._check_room(count)
            lane = open_lane(self._resources, self._engine)
            runners, launches = list[Runner](), list[Callable[[], None]]()
            for inputs in reversed(batches):  # The largest comes first, so that its buffers serve the others.
                runner = open_runner(
                    self._library, self._resources, self._engine, self._request, inputs, Stopwatch(), lane=lane
                )
                runner.request()
                launch, note = runner.launcher(graphs)
                self.graph_note = self.graph_note or note
                runners.insert(0, runner)
                launches.insert(0, launch)
            self._streams.add(lane.stream, launches)
            self.runners.append(runners)

    def memory_bytes(self) -> int | None:
        return cuda.fall_in_free_memory(self._free_bytes)

    def _check_room(self, count: int) -> None:
        """A stream's batches share the largest one's buffers, but for those that stay on the GPU."""
        if not self.runners:
            return
        *smaller, largest = (runner.footprint().io_tensors for runner in self.runners[0])
        staying = [buffer for buffers in smaller for buffer in buffers if buffer.name in self._request.on_gpu]
        each = self._engine.device_memory_size_v2 + sum(buffer.size_bytes or 0 for buffer in (*largest, *staying))
        needed, free = each * (count - len(self.runners)), cuda.free_memory_bytes()
        if needed > free:
            raise CaseFailedError(
                f"{count} streams need {needed:,} more bytes of GPU memory, and {free:,} are free."
                f" Use at most {len(self.runners) + free // each} streams, or a smaller batch."
            )
