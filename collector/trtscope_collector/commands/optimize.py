"""`trt-collect optimize`."""

from pathlib import Path
from typing import Annotated

import typer

from trtscope_collector.commands import options
from trtscope_collector.commands.options import given_settings, option, say, with_settings

_HELPS = {
    "precision": "The precisions to try. Default: fp32, fp16, int8 and fp8, and bf16 if fp16 goes wrong.",
    "io_precision": "The I/O types to try. Default: fp32,native.",
    "batch": "The batch sizes to choose from. Default: powers of two up to 256.",
    "streams": "The counts of streams to choose from. Default: 1,2,4, and 8 if more still pay.",
    "gather": "Whether single requests are gathered into batches. Default: on with --p99-ms.",
    "rate": None,
    "quick": None,
}


@with_settings(for_a_run=True, helps=_HELPS)
def optimize(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="An ONNX file, builtin:NAME or a PyTorch model.")],
    output: Annotated[str, option("FOLDER", "Where to write the engine, its graph, a suite and the summary.")],
    *,
    budget: Annotated[str | None, option("SECONDS", "How long the search may take. Default: 600.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
    results: options.Results = None,
    **settings: object,
) -> None:
    """Find the setting with the highest rate within --p99-ms and --max-loss, confirm it, and write its engine.

    It searches precisions, I/O types, batches and streams, and the flags of `run` narrow that. Without --p99-ms it
    looks for the most throughput. It exits 1 if nothing fits.

    \b
    Examples:
      trt-collect optimize hf:microsoft/resnet-50 --eval photos/ --p99-ms 3 --output deploy/
      trt-collect optimize model.onnx --precision fp16 --batch 4,8,16 --output deploy/
    """
    import msgspec

    from trtscope_collector.commands.progress import Progress, Stopped, stop_on_signals
    from trtscope_collector.optimize.run import optimize_model
    from trtscope_results.store.store import open_store

    store = open_store(results)
    say(f"Store: {store}")
    stop_on_signals()
    try:
        with Progress() as progress:
            found, stopped = optimize_model(model, given_settings(settings), Path(output), store, progress, budget)
    except Stopped as stop:
        say("Stopped. Every finished case is stored.")
        raise typer.Exit(128 + stop.args[0]) from None
    print(msgspec.json.format(msgspec.json.encode(found)).decode() if as_json else found.summary.rstrip())
    raise typer.Exit(128 + stopped.args[0] if stopped else int(found.best is None or bool(found.problems)))
