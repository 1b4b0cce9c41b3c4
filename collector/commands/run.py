"""`trt-collect run`."""

from typing import Annotated

import typer

from collector.commands import options
from collector.commands.options import Texts, given_settings, option, say


def run(
    context: typer.Context,
    targets: Annotated[
        list[str],
        typer.Argument(metavar="MODEL... | SUITE.toml", help="ONNX files, saved engines, builtin:NAME, or a suite."),
    ],
    precision: Annotated[Texts, option("fp32,fp16,bf16,int8,fp8", "Default: fp32,fp16.")] = None,
    batch: Annotated[Texts, option("1,2,8", "Batch sizes. Default: the model's own, or 1.")] = None,
    shapes: options.Shapes = None,
    io_precision: options.IoPrecision = None,
    cuda_graph: Annotated[Texts, option("on,off", "Whether to replay a CUDA graph. Default: on.")] = None,
    tf32: options.Tf32 = None,
    inputs: options.Inputs = None,
    calibration: options.Calibration = None,
    max_error: Annotated[str | None, option("E", "The output error to allow. Default: by precision.")] = None,
    keep_fp32: options.KeepFp32 = None,
    min_shapes: options.MinShapes = None,
    opt_shapes: options.OptShapes = None,
    max_shapes: options.MaxShapes = None,
    workspace: options.Workspace = None,
    optimization_level: options.OptimizationLevel = None,
    plugin: options.Plugin = None,
    runtime_cache: Annotated[
        bool, typer.Option("--runtime-cache", help="Load with TensorRT-RTX's runtime cache.")
    ] = False,
    backend: options.Backend = None,
    gpu: options.Gpu = None,
    shard: Annotated[str | None, option("I/N", "Run only this job's share of the cases.")] = None,
    processes: Annotated[str | None, option("N", "Fresh processes for each case. Default: 3.")] = None,
    duration: Annotated[str | None, option("SECONDS", "Sample this long in each process.")] = None,
    quick: Annotated[bool, typer.Option("--quick", help="One process for 0.5 s, with no error bar.")] = False,
    idle_gap: Annotated[str | None, option("SECONDS", "Also time requests that each follow such a pause.")] = None,
    timeout: options.Timeout = None,
    name: Annotated[str | None, option("TEXT", "The model's name. Default: its file's.")] = None,
    host_name: Annotated[str | None, option("TEXT", "The host's name. Default: its own.")] = None,
    track: options.Track = None,
    tag: options.Tag = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the cases, and measure nothing.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the rows and findings as JSON.")] = False,
    results: options.Results = None,
) -> None:
    """Build, load and time models, and append the measurements to the store.

    Every combination of the swept flags is one case. The built-in models are tiny, resnet18, resnet50 and encoder.

    \b
    Examples:
      trt-collect run builtin:resnet50 --precision fp32,fp16 --batch 1,2,32
      trt-collect run model.onnx --shapes input_ids:1x128,attention_mask:1x128
      trt-collect run nightly.toml --results s3://benchmarks/trtscope
    """
    from collector.commands import summary
    from collector.commands.collect import collect
    from collector.store.store import open_store
    from collector.suite import load_cases, parse_shard, shard_positions

    cases = load_cases(targets, given_settings(context.params))
    alone = len({case.model for case in cases}) == 1 and not targets[0].lower().endswith(".toml")
    if shard is not None:
        cases = [cases[position] for position in shard_positions(len(cases), parse_shard(shard))]
    store = open_store(results)
    say(f"Store: {store}")
    if dry_run:
        summary.print_cases(cases, as_json)
        return
    collected = collect(cases, store, alone)
    summary.print_results(collected.rows, collected.run_id, str(store), as_json)
    raise typer.Exit(collected.exit_code)
