"""`trt-collect build`."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from collector.commands import options
from collector.commands.options import given_settings, option, say
from collector.errors import CaseFailedError, UsageError

if TYPE_CHECKING:
    from collector.measure.engines import Engine

_TIMING_ONLY = "It was calibrated on generated data, so it is good for timing only. To deploy it, use --calibration."


def build(
    context: typer.Context,
    output: Annotated[str, option("FILE", "Where to write the engine.")],
    model: Annotated[str | None, typer.Argument(metavar="[MODEL]", help="An ONNX file or builtin:NAME.")] = None,
    row_id: Annotated[
        str | None, typer.Option("--from", metavar="ROW_ID", help="Copy the very engine that this row measured.")
    ] = None,
    precision: Annotated[str | None, option("P", "fp32, fp16, bf16, int8 or fp8. Default: fp32.")] = None,
    batch: Annotated[str | None, option("N", "The batch size. Default: the model's own, or 1.")] = None,
    shapes: options.Shapes = None,
    io_precision: options.IoPrecision = None,
    tf32: options.Tf32 = None,
    inputs: options.Inputs = None,
    calibration: options.Calibration = None,
    keep_fp32: options.KeepFp32 = None,
    min_shapes: options.MinShapes = None,
    opt_shapes: options.OptShapes = None,
    max_shapes: options.MaxShapes = None,
    workspace: options.Workspace = None,
    optimization_level: options.OptimizationLevel = None,
    plugin: options.Plugin = None,
    backend: options.Backend = None,
    gpu: options.Gpu = None,
    timeout: options.Timeout = None,
    results: options.Results = None,
) -> None:
    """Write one engine to a file, without timing it.

    \b
    Examples:
      trt-collect build model.onnx --precision fp16 --batch 8 --output model.engine
      trt-collect build --from 3f9c2a71 --output model.engine
    """
    settings, target = given_settings(context.params), Path(output)
    if (model is None) == (row_id is None) or (row_id is not None and settings):
        raise UsageError("Give either a model with its flags, or only --from ROW_ID.")
    if target.is_dir() or not target.parent.is_dir() or target.suffix.lower() == ".onnx":
        raise UsageError(f"Cannot write an engine to {target}. Name an .engine file in a folder that exists.")
    engine = _built(model, settings) if model is not None else _measured(row_id or "", results)
    partial = target.with_name(f".{target.name}.part")
    try:
        shutil.copyfile(engine.path, partial)
        partial.replace(target)
    except OSError as error:
        raise UsageError(f"Cannot write {target}: {error.strerror}. Choose another --output.") from error
    print(f"Wrote {target} ({engine.size_bytes:,} bytes, SHA-256 {engine.hash}).")


def _built(model: str, settings: Mapping[str, object]) -> "Engine":
    from collector.cache import Cache
    from collector.measure.engines import get_engine
    from collector.measure.plan import Planner, hold_device
    from collector.measure.prepare import prepare_data, prepare_model
    from collector.measure.process import Budget, Worker
    from collector.suite import load_cases

    case, *more = load_cases([model], {"precision": "fp32", **settings})
    if more or case.is_saved_engine or case.backend == "cpu":
        raise UsageError("`build` makes one TensorRT engine from one ONNX model. Give one value for each flag.")
    cache = Cache.from_environment()
    (plan,) = Planner(cache, say, needs_gpu=False).plan([case])
    if plan.failure is not None:
        raise UsageError(str(plan.failure)) if isinstance(plan.failure, CaseFailedError) else plan.failure
    say(f"Building {case.name} in {plan.precision} with {plan.platform.backend} {plan.platform.version}.")
    with hold_device(plan.platform, say), Worker(Budget(case.timeout_s)) as worker:
        if plan.binding and plan.binding.rebatched:  # Only the reference can confirm that the graph allows it.
            worker.call(prepare_data, plan.case, plan.subject, plan.binding, cache)
        prepared = worker.call(prepare_model, plan.case, plan.subject, plan.binding, cache)
        engine = worker.call(get_engine, plan, prepared, cache)
    if prepared.converted.timing_only:
        say(_TIMING_ONLY)
    return engine


def _measured(row_id: str, results: str | None) -> "Engine":
    from collector.cache import Cache
    from collector.measure.engines import find_engine
    from collector.store.store import open_store

    store = open_store(results)
    say(f"Store: {store}")
    row = store.find_row(row_id)
    if row.engine_hash is None or row.backend == "cpu" or row.engine_cached is None:
        raise UsageError(f"The collector built no TensorRT engine for the row {row.id}. Choose a row that has one.")
    engine = find_engine(row.engine_hash, Cache.from_environment())
    if engine is None:
        raise UsageError(
            f"That engine is not in this host's cache; {row.host} built it. To make a new one: {row.command}"
        )
    if row.status != "ok":
        say(f"Its row is {row.status}: {row.error}")
    if row.timing_only:
        say(_TIMING_ONLY)
    return engine
