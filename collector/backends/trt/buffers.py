"""Pinned and device memory for an engine's tensors, sized and typed by the engine itself."""

import math
from typing import Any

import numpy as np
from cuda.bindings import driver
from numpy.typing import NDArray

from collector.backends.cuda import CudaError, Resources, check, free_memory_bytes
from collector.backends.interface import Arrays
from collector.backends.timer import Copy
from collector.backends.trt.engine import tensor_dtype, tensor_names
from collector.backends.trt.library import Library
from collector.errors import CaseFailedError
from collector.models.tensors import cast_input, numpy_dtype
from collector.shape_text import Shape, format_shape
from collector.store.schema import IoTensor


class Buffer:
    def __init__(self, resources: Resources, engine: Any, name: str, profile: int) -> None:
        self.name, self.dtype = name, tensor_dtype(engine, name)
        self.on_device = engine.get_tensor_location(name).name == "DEVICE"  # Shape tensors stay on the host.
        self.shape: Shape = ()
        self.host: NDArray[np.uint8] = np.empty(0, np.uint8)
        self.device: Any = None
        self._resources = resources
        self._vector_axis = engine.get_tensor_vectorized_dim(name, profile)
        self._vector_size = engine.get_tensor_components_per_element(name, profile) if self._vector_axis >= 0 else 1

    @property
    def size_bytes(self) -> int:
        """A vectorized format pads one axis to whole vectors."""
        padded = [
            size + (-size % self._vector_size if axis == self._vector_axis else 0)
            for axis, size in enumerate(self.shape)
        ]
        return math.prod(padded) * numpy_dtype(self.dtype).itemsize

    @property
    def address(self) -> int:
        return int(self.device) if self.on_device else self.host.ctypes.data

    def reserve(self, size_bytes: int) -> None:
        if size_bytes <= self.host.nbytes and self.host.nbytes:
            return
        try:
            self.device = self._resources.device_memory(size_bytes) if self.on_device else None
            self.host = self._resources.pinned_memory(size_bytes)
        except CudaError as error:
            raise CaseFailedError(
                f"{self.name!r} needs {size_bytes:,} bytes on the host and on the GPU, which has"
                f" {free_memory_bytes():,} free. {error} Try a smaller batch."
            ) from error

    def array(self) -> NDArray[Any]:
        """The pinned memory, in the tensor's shape unless its format pads it."""
        flat = self.host[: self.size_bytes].view(numpy_dtype(self.dtype))
        return flat.reshape(self.shape) if flat.size == math.prod(self.shape) else flat

    def fill(self, values: NDArray[Any]) -> None:
        array, cast = self.array(), cast_input(self.name, values, self.dtype)
        array[...] = cast if cast.shape == array.shape else np.resize(cast, array.shape)


class Buffers:
    """Binds every tensor of a context. Inputs on the device still need `fill`."""

    def __init__(self, library: Library, resources: Resources, context: Any, inputs: Arrays) -> None:
        engine, profile = context.engine, context.active_optimization_profile
        self.inputs = [Buffer(resources, engine, name, profile) for name in tensor_names(engine, "INPUT")]
        self.outputs = [Buffer(resources, engine, name, profile) for name in tensor_names(engine, "OUTPUT")]
        self.copies_out: list[Copy] = []
        self.allocators: list[Any] = []

        for buffer in self.inputs:
            buffer.shape = inputs[buffer.name].shape
            buffer.reserve(buffer.size_bytes)
            if not buffer.on_device:  # The outputs' shapes may depend on these values.
                buffer.fill(inputs[buffer.name])
            dynamic = -1 in tuple(engine.get_tensor_shape(buffer.name))
            if dynamic and not context.set_input_shape(buffer.name, buffer.shape):
                raise library.failure(f"give {buffer.name!r} the shape {format_shape(buffer.shape)}")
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
                buffer.shape = shape
                buffer.reserve(buffer.size_bytes)
                context.set_tensor_address(buffer.name, buffer.address)
        self.copies_in = [Copy(b.device, b.host.ctypes.data, b.size_bytes) for b in _copied(self.inputs)]
        self._list_copies_out()

    def fill(self, inputs: Arrays) -> None:
        for buffer in self.inputs:
            buffer.fill(inputs[buffer.name])

    def clear_outputs(self, stream: Any) -> None:
        for buffer in _copied(self.outputs):
            check(driver.cuMemsetD8Async(buffer.device, 0, buffer.size_bytes, stream))
            buffer.host.fill(0)
        check(driver.cuStreamSynchronize(stream))

    def io_tensors(self) -> list[IoTensor]:
        return [
            IoTensor(
                name=b.name, direction=direction, dtype=b.dtype, shape=format_shape(b.shape), size_bytes=b.size_bytes
            )
            for direction, buffers in (("input", self.inputs), ("output", self.outputs))
            for b in buffers
        ]

    def _list_copies_out(self) -> None:
        self.copies_out[:] = [Copy(b.host.ctypes.data, b.device, b.size_bytes) for b in _copied(self.outputs)]

    def _allocator(self, library: Library, buffer: Buffer) -> Any:
        """For an output whose size depends on the data: TensorRT asks for room, and then reports the shape."""
        trt = library.trt

        def reallocate(_: object, name: str, memory: int, size_bytes: int, *alignment_and_stream: int) -> int:
            buffer.reserve(size_bytes)
            return buffer.address

        def notify_shape(_: object, name: str, shape: Any) -> None:
            buffer.shape = tuple(shape)
            self._list_copies_out()

        methods = {"reallocate_output": reallocate, "reallocate_output_async": reallocate, "notify_shape": notify_shape}
        return type("Allocator", (trt.IOutputAllocator,), methods)()


def _copied(buffers: list[Buffer]) -> list[Buffer]:
    return [buffer for buffer in buffers if buffer.device is not None and buffer.size_bytes]
