"""`trtscope.measure` and `trtscope.tune`."""

import contextlib
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Protocol, TypeAlias

from trtscope_collector.cache import Cache
from trtscope_collector.measure.run import Listener, Run, Work, measure_cases
from trtscope_collector.models.data.spool import with_spooled_data
from trtscope_collector.precision.tuning.result import Tuned
from trtscope_collector.precision.tuning.run import tune_model
from trtscope_collector.pytorch.in_process import saved_module
from trtscope_results.errors import UsageError
from trtscope_results.settings.table import SETTINGS
from trtscope_results.settings.values import as_list, parse_label
from trtscope_results.store.store import open_store

PathLike: TypeAlias = str | os.PathLike[str]
Value: TypeAlias = "PathLike | bool | int | float | Mapping[str, object] | Iterable[Value] | None"


class Module(Protocol):
    """A torch.nn.Module."""

    def named_modules(self) -> Any: ...


def measure(
    *models: PathLike | Iterable[PathLike] | Module,
    example: object = None,
    results: PathLike | None = None,
    shard: str | None = None,
    resume: str | None = None,
    progress: bool = False,
    **settings: Value,
) -> Run:
    """Build, load and time models, and append the measurements to a store, as `trt-collect run` does.

        run = trtscope.measure("model.onnx", precision=["fp32", "fp16"], batch=[1, 8], results="store")
        run = trtscope.measure(module, example=(x,), name="mine", eval=loader)

    Args:
        models: ONNX files, saved engines, `builtin:NAME`, `hf:NAME`, `.pt2` files, `FILE.py:FUNCTION`, suite files,
            or one PyTorch module.
        example: A module's example inputs: a tensor, a tuple of arguments, or a dict of keyword arguments.
        results: The store's folder or S3 URL. By default TRTSCOPE_RESULTS, else ./results/runs.
        shard: `I/N`, to run only that share of the cases.
        resume: A name for the run. The cases that a run of this name has stored are not measured again.
        progress: Whether to report progress on stderr. Otherwise nothing is printed.
        settings: The flags of `trt-collect run`, with underscores. A list sweeps its values. `eval`, `inputs` and
            `calibration` also take any iterable of batches, or of (batch, labels).

    A case that fails is a row with its cause, and not an exception. After a KeyboardInterrupt, every finished case is
    in the store.

    Raises:
        trtscope.Error: A setting, the only model or the store is at fault. Nothing was measured.
    """
    targets, given = as_files(models, example, settings)
    work = Work.read(targets, given, shard, spell=str)
    run = Run()
    with _listener(progress) as listener:
        measure_cases(work, open_store(results), run, listener, resume)
    return run


def tune(
    model: PathLike | Module,
    *,
    example: object = None,
    precision: str,
    output: PathLike,
    max_loss: float | None = None,
    max_error: float | None = None,
    quick: bool = False,
    progress: bool = False,
    **settings: Value,
) -> Tuned:
    """Find the fewest nodes to keep in a higher precision, and write that model, as `trt-collect tune` does.

        tuned = trtscope.tune("model.onnx", precision="int8", max_loss=1, eval="photos/", output="int8.onnx")

    Args:
        model: An FP32 model, as for `measure`.
        example: A module's example inputs.
        precision: fp16, bf16, int8 or fp8.
        output: The .onnx file to write.
        max_loss: The loss of quality to meet, in percent. By default 1, unless `max_error` is given.
        max_error: The output error to meet, over all the items.
        quick: With a GPU, whether to time each engine in one brief process.
        progress: Whether to report progress on stderr. Otherwise nothing is printed.
        settings: The other flags of `trt-collect tune`, with underscores, each with one value.

    A limit that cannot be met is no exception: `met` is false, and nothing is written.

    Raises:
        trtscope.Error: A setting, the model or the output's path is at fault.
    """
    if for_a_run := [key for key in settings if key in SETTINGS and SETTINGS[key].stage == "run"]:
        raise UsageError(f"{for_a_run[0]}: `tune` stores no rows, so it has no such setting. Give it to `measure`.")
    targets, given = as_files([model], example, {key: value for key, value in settings.items() if value is not None})
    given |= {"precision": precision, "max_loss": max_loss, "max_error": max_error, "quick": quick}
    with _listener(progress) as listener:
        return tune_model(
            parse_label(targets[0] if len(targets) == 1 else model),
            given,
            Path(parse_label(output)),
            listener,
            spell=str,
        )


def as_files(
    models: Iterable[object], example: object, settings: Mapping[str, Any]
) -> tuple[list[str], dict[str, object]]:
    """Return the models and settings as a command would get them. A module and batches are saved in the cache."""
    listed = [model for each in models for model in ([each] if hasattr(each, "named_modules") else as_list(each))]
    given = dict(settings)
    if any(hasattr(each, "named_modules") for each in listed):
        if len(listed) > 1:
            raise UsageError("A module has its own example and name. Measure it in a call of its own.")
        given["name"] = given.get("name") or type(listed[0]).__name__
        listed[0] = saved_module(listed[0], example, Cache.from_environment())
    elif example is not None:
        raise UsageError("example: It is for a PyTorch module. Give a file's inputs with `inputs` or `shapes`.")
    return [parse_label(model) for model in listed], with_spooled_data(given)


def _listener(progress: bool) -> contextlib.AbstractContextManager[Listener]:
    if not progress:
        return contextlib.nullcontext(Listener())
    from trtscope_collector.commands.progress import Progress

    return Progress()
