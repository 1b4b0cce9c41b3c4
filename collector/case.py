"""A case: one model with one value for every setting. Suites and flags expand to these."""

from typing import Literal

import msgspec

from collector.shape_text import Shapes

Precision = Literal["fp32", "fp16", "bf16", "int8", "fp8"]
IoPrecision = Literal["fp32", "native"]
Backend = Literal["tensorrt", "tensorrt-rtx", "cpu"]

BUILTIN_PREFIX = "builtin:"
ENGINE_SUFFIXES = (".engine", ".plan", ".trt")


class ShapeProfile(msgspec.Struct, frozen=True):
    """The range of shapes that one engine accepts, and those that it is tuned for."""

    min: Shapes
    opt: Shapes
    max: Shapes


class Case(msgspec.Struct, frozen=True, kw_only=True):
    """Paths are usable from the working directory. None means the default that the model or TensorRT has."""

    model: str  # an ONNX file, a saved engine, or builtin:NAME
    name: str

    precision: Precision = "fp32"
    batch: int | None = None
    shapes: Shapes = {}
    io_precision: IoPrecision = "fp32"
    cuda_graph: bool = True
    tf32: bool = True

    inputs: str | None = None
    calibration: str | None = None
    max_error: float | None = None
    keep_fp32: tuple[str, ...] = ()

    profile: ShapeProfile | None = None
    workspace_mib: int | None = None
    optimization_level: int | None = None
    plugins: tuple[str, ...] = ()
    runtime_cache: bool = False

    backend: Backend | None = None
    gpu: int = 0

    processes: int = 3
    duration_s: float | None = None
    quick: bool = False
    idle_gap_s: float | None = None
    timeout_s: float = 3600.0

    host_name: str | None = None
    track: str = "main"
    tags: dict[str, str] = {}

    @property
    def is_saved_engine(self) -> bool:
        return self.model.lower().endswith(ENGINE_SUFFIXES)

    @property
    def is_builtin(self) -> bool:
        return self.model.startswith(BUILTIN_PREFIX)
