"""The flags that several commands share. Values stay text here: flags and suites are read by the same code."""

import sys
from collections.abc import Mapping
from typing import Annotated, Any

import typer


def option(metavar: str, meaning: str) -> Any:
    return typer.Option(metavar=metavar, help=meaning)


def say(message: str) -> None:
    """Messages go to stderr. Names and errors in them cannot redraw the terminal."""
    from collector.findings.wording import printable

    print(printable(message), file=sys.stderr, flush=True)


def given_settings(parameters: Mapping[str, object]) -> dict[str, object]:
    """Those of a command's parameters that are settings of a case, and were given."""
    from collector.suite.settings import READERS

    return {key: value for key, value in parameters.items() if key in READERS and value not in (None, False, (), [])}


Texts = list[str] | None

Results = Annotated[str | None, option("PATH_OR_S3_URL", "The store. Default: TRTSCOPE_RESULTS, else ./results/runs.")]
Shapes = Annotated[Texts, option("NAME:1x3x224x224,...", "Input shapes, as for trtexec. `run` sweeps repeats.")]
IoPrecision = Annotated[Texts, option("fp32,native", "The type of floating-point inputs and outputs. Default: fp32.")]
Tf32 = Annotated[Texts, option("on,off", "Whether FP32 layers may use TF32. Default: on.")]
Inputs = Annotated[str | None, option("FILE.npz", "Real inputs, as .npz or .npy. Default: generated ones.")]
Calibration = Annotated[str | None, option("FILE.npz", "Real data to calibrate int8 and fp8 on.")]
KeepFp32 = Annotated[Texts, option("OPS", "Operators to leave in FP32, such as Softmax,Exp.")]
MinShapes = Annotated[str | None, option("SHAPES", "With the next two: one engine for this range of shapes.")]
OptShapes = Annotated[str | None, option("SHAPES", "The shapes that this engine is tuned for.")]
MaxShapes = Annotated[str | None, option("SHAPES", "The largest shapes that it takes.")]
Workspace = Annotated[str | None, option("MIB", "The builder's workspace limit.")]
OptimizationLevel = Annotated[str | None, option("0-5", "The builder's optimization level.")]
Plugin = Annotated[Texts, option("LIBRARY.so", "A plugin library to load. Repeatable.")]
Backend = Annotated[str | None, option("NAME", "tensorrt, tensorrt-rtx or cpu. Default: the installed TensorRT.")]
Gpu = Annotated[str | None, option("N", "The CUDA device. Default: 0.")]
Timeout = Annotated[str | None, option("SECONDS", "The limit for one case. Default: 3600.")]
Track = Annotated[str | None, option("LABEL", "Which history the rows join. Default: main.")]
Tag = Annotated[Texts, option("KEY=VALUE", "A label for every row. Repeatable.")]
