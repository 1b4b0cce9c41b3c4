"""Which backends are installed, and opening one."""

import functools
from importlib.util import find_spec

from collector.backends.interface import Backend
from collector.case import Backend as BackendName
from collector.errors import UsageError

MODULES: dict[BackendName, str] = {"tensorrt": "tensorrt", "tensorrt-rtx": "tensorrt_rtx"}
INSTALL_COMMANDS: dict[BackendName, str] = {
    "tensorrt": "pip install 'trtscope[tensorrt]' (for CUDA 12: 'trtscope[tensorrt-cu12]')",
    "tensorrt-rtx": "pip install 'trtscope[rtx]'",
}
BUILDS_ON_GPU = ("tensorrt",)  # It times kernels while it builds, so it needs the GPU to itself.
CPU_ADVICE = "To measure ONNX Runtime on the CPU instead, add --backend cpu."


def installed_tensorrts() -> list[BackendName]:
    """Mainline first. Nothing is imported: a folder that merely has the name is no package."""
    return [name for name, module in MODULES.items() if (spec := find_spec(module)) and spec.origin]


def choose_backend(asked: BackendName | None) -> BackendName:
    """The CPU is never a fallback: its numbers would pass for a GPU's."""
    installed = installed_tensorrts()
    if asked == "cpu" or (asked is not None and asked in installed):
        return asked
    if asked is not None:
        raise UsageError(f"{asked} is not installed. Run {INSTALL_COMMANDS[asked]}.")
    if not installed:
        raise UsageError(f"TensorRT is not installed. Run {' or '.join(INSTALL_COMMANDS.values())}. {CPU_ADVICE}")
    return installed[0]


@functools.cache
def open_backend(name: BackendName, gpu: int) -> Backend:
    """Import a backend's libraries. Only a worker may call this."""
    if name == "cpu":
        from collector.backends.cpu import CpuBackend

        return CpuBackend()
    try:
        from collector.backends.trt.backend import TensorRtBackend

        return TensorRtBackend(name, gpu)
    except ImportError as error:
        if (error.name or "").partition(".")[0] == "cuda":
            raise UsageError(
                "CUDA's Python bindings are missing. Run pip install 'cuda-bindings==13.*' (for CUDA 12: '==12.*')."
            ) from error
        raise UsageError(f"{name} is installed, but does not load: {error}. Run {INSTALL_COMMANDS[name]}.") from error
