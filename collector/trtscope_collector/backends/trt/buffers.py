"""Pinned and device memory for an engine's tensors, sized and typed by the engine itself."""

import contextlib
from collections.abc import Collection
from typing import Any

import numpy as np
from cuda.bindings import driver
from numpy.typing import NDArray

from trtscope_collector.backends.cuda.driver import CudaError, Resources, check, free_memory_bytes
from trtscope_collector.backends.cuda.timer import Copy
from trtscope_collector.backends.interface import Arrays
from trtscope_collector.backends.layout import Layout
from trtscope_collector.backends.trt.engine import tensor_dtype, tensor_names
from trtscope_collector.backends.trt.library import Library
from trtscope_collector.models.tensors import cast_input, numpy_dtype
from trtscope_results.errors import CaseFailedError, UnsupportedError
from trtscope_results.settings.shape_text import Shape, format_shape
from trtscope_results.store.schema import IoTensor

SharedMemory = dict[str, tuple[Any, int]]  # Device memory and its size in bytes, by a tensor's name.


class Buffer:
    def __init__(self, resources: Resources, engine: Any, name: str, profile: int, shared: SharedMemory) -> None:
        self.name, self.dtype = name, tensor_dtype(engine, name)
        self.on_device = engine.get_tensor_location(name).name == "DEVICE"  # Shape tensors stay on the host.
        self.format = engine.get_tensor_format(name, profile).name
        self.layout = Layout(())
        self.host: NDArray[np.uint8] = np.empty(0, np.uint8)
        self.device: Any = None
        self._resources, self._shared = resources, shared
        axis = engine.get_tensor_vectorized_dim(name, profile)
        self._vector = axis, engine.get_tensor_components_per_element(name, profile) if axis >= 0 else 1

    @property
    def shape(self) -> Shape:
        return self.layout.shape

    @property
    def is_dense(self) -> bool:
        return self.format == "LINEAR"

    @property
    def size_bytes(self) -> int:
        return self.layout.count * numpy_dtype(self.dtype).itemsize

    def lay_out(self, context: Any, shape: Shape) -> None:
        """Make room for the tensor in the engine's format. The context must know its shape."""
        if self.is_dense:
            self.layout = Layout(shape)
        else:
            self.layout = Layout(shape, self._strides(context, len(shape)), *self._vector)
        self.reserve(self.size_bytes)

    def unknown_layout(self) -> UnsupportedError:
        return UnsupportedError(
            f"The engine's tensor {self.name!r} has the format {self.format}, and TensorRT does not say how it is laid"
            " out. Rebuild the engine with linear inputs and outputs, or time its ONNX file."
        )

    @property
    def address(self) -> int:
        return int(self.device) if self.on_device else self.host.ctypes.data

    def reserve(self, size_bytes: int) -> None:
        if size_bytes <= self.host.nbytes and self.host.nbytes:
            return
        try:
            if self.on_device:
                if self._shared.get(self.name, (None, -1))[1] < size_bytes:
                    self._shared[self.name] = self._resources.device_memory(size_bytes), size_bytes
                self.device, _ = self._shared[self.name]
            self.host = self._resources.pinned_memory(size_bytes)
        except CudaError as error:
            raise CaseFailedError(
                f"{self.name!r} needs {size_bytes:,} bytes on the host and on the GPU, which has"
                f" {free_memory_bytes():,} free. {error} Try a smaller batch."
            ) from error

    def array(self) -> NDArray[Any]:
        """The pinned memory, padding included."""
        return self.host[: self.size_bytes].view(numpy_dtype(self.dtype))

    def fill(self, values: NDArray[Any]) -> None:
        self.layout.write(self.array(), cast_input(self.name, values, self.dtype))

    def read(self) -> NDArray[Any]:
        return self.layout.read(self.array())

    def _strides(self, context: Any, rank: int) -> Shape:
        with contextlib.suppress(ValueError):  # Invalid strides have a negative length.
            strides = tuple(context.get_tensor_strides(self.name))
            if len(strides) == rank and min(strides, default=0) >= 0:
                return strides
        raise self.unknown_layout()


def set_shapes(library: Library, context: Any, inputs: Arrays) -> None:
    for name in tensor_names(context.engine, "INPUT"):
        shape = inputs[name].shape
        if -1 in tuple(context.engine.get_tensor_shape(name)) and not context.set_input_shape(name, shape):
            raise library.failure(f"give {name!r} the shape {format_shape(shape)}")


class Buffers:
    """Binds every tensor of a context. Inputs on the device still need `fill`.

    A request copies none of the tensors named in `on_gpu`. `fill` and `read_outputs` do, on `stream`. The others are
    on the device only during a request, so the contexts of one stream can hold them in `shared` memory.
    """

    def __init__(
        self,
        library: Library,
        resources: Resources,
        context: Any,
        inputs: Arrays,
        stream: Any,
        on_gpu: Collection[str],
        shared: SharedMemory,
    ) -> None:
        self._stream, self.on_gpu = stream, frozenset(on_gpu)
        engine, profile = context.engine, context.active_optimization_profile
        self.inputs, self.outputs = (
            [
                Buffer(resources, engine, name, profile, {} if name in on_gpu else shared)
                for name in tensor_names(engine, mode)
            ]
            for mode in ("INPUT", "OUTPUT")
        )
        self.copies_out: list[Copy] = []
        self.allocators: list[Any] = []

        set_shapes(library, context, inputs)
        for buffer in self.inputs:
            buffer.lay_out(context, inputs[buffer.name].shape)
            if not buffer.on_device:  # The outputs' shapes may depend on these values.
                buffer.fill(inputs[buffer.name])
            context.set_tensor_address(buffer.name, buffer.address)
        for buffer in self.outputs:
            try:
                shape = tuple(context.get_tensor_shape(buffer.name))
            except ValueError:  # An invalid shape has a negative length.
                raise library.failure("work out the outputs' shapes from the inputs") from None
            if -1 in shape:
                self.allocators.append(self._allocator(library, buffer))
                context.set_output_allocator(buffer.name, self.allocators[-1])
            else:
                buffer.lay_out(context, shape)
                context.set_tensor_address(buffer.name, buffer.address)
        self.copies_in = [Copy(b.device, b.host.ctypes.data, b.size_bytes) for b in self._copied(self.inputs)]
        self._list_copies_out()

    def bind(self, context: Any) -> None:
        """Bind the buffers again, after the context was given others."""
        for buffer in (*self.inputs, *self.outputs):
            context.set_tensor_address(buffer.name, buffer.address)

    def fill(self, inputs: Arrays) -> None:
        for buffer in self.inputs:
            buffer.fill(inputs[buffer.name])
        for buffer in self._staying(self.inputs):
            check(driver.cuMemcpyHtoDAsync(buffer.device, buffer.host.ctypes.data, buffer.size_bytes, self._stream))
            check(driver.cuStreamSynchronize(self._stream))

    def read_outputs(self) -> Arrays:
        """Return copies of all the outputs. No request may be in flight."""
        for buffer in self._staying(self.outputs):
            check(driver.cuMemcpyDtoHAsync(buffer.host.ctypes.data, buffer.device, buffer.size_bytes, self._stream))
            check(driver.cuStreamSynchronize(self._stream))
        return {buffer.name: buffer.read() for buffer in self.outputs}

    def clear_outputs(self) -> None:
        for buffer in _on_device(self.outputs):
            check(driver.cuMemsetD8Async(buffer.device, 0, buffer.size_bytes, self._stream))
        for buffer in self._copied(self.outputs):
            buffer.host.fill(0)
        check(driver.cuStreamSynchronize(self._stream))

    def io_tensors(self) -> list[IoTensor]:
        return [
            IoTensor(
                name=b.name, direction=direction, dtype=b.dtype, shape=format_shape(b.shape), size_bytes=b.size_bytes
            )
            for direction, buffers in (("input", self.inputs), ("output", self.outputs))
            for b in buffers
        ]

    def _copied(self, buffers: list[Buffer]) -> list[Buffer]:
        return [buffer for buffer in _on_device(buffers) if buffer.name not in self.on_gpu]

    def _staying(self, buffers: list[Buffer]) -> list[Buffer]:
        return [buffer for buffer in _on_device(buffers) if buffer.name in self.on_gpu]

    def _list_copies_out(self) -> None:
        self.copies_out[:] = [Copy(b.host.ctypes.data, b.device, b.size_bytes) for b in self._copied(self.outputs)]

    def _allocator(self, library: Library, buffer: Buffer) -> Any:
        """Make an allocator for a data-dependent output. TensorRT asks it for room, and then reports the shape."""
        trt = library.trt
        if not buffer.is_dense:
            raise buffer.unknown_layout()

        def reallocate(_: object, name: str, memory: int, size_bytes: int, *alignment_and_stream: int) -> int:
            buffer.reserve(size_bytes)
            return buffer.address

        def notify_shape(_: object, name: str, shape: Any) -> None:
            buffer.layout = Layout(tuple(shape))
            self._list_copies_out()

        methods = {"reallocate_output": reallocate, "reallocate_output_async": reallocate, "notify_shape": notify_shape}
        return type("Allocator", (trt.IOutputAllocator,), methods)()


def _on_device(buffers: list[Buffer]) -> list[Buffer]:
    return [buffer for buffer in buffers if buffer.device is not None and buffer.size_bytes]
