"""`trt-collect run`."""

from typing import Annotated

import typer

from trtscope_collector.commands import options
from trtscope_collector.commands.options import given_settings, option, say, with_settings


@with_settings(for_a_run=True)
def run(
    targets: Annotated[
        list[str],
        typer.Argument(metavar="MODEL... | SUITE.toml", help="ONNX files, engines, PyTorch models, or a suite."),
    ],
    *,
    shard: Annotated[str | None, option("I/N", "Run only this job's share of the cases.")] = None,
    resume: Annotated[str | None, option("NAME", "Name the run, and skip the cases that it has stored.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the cases and check their shapes.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the rows and findings as JSON.")] = False,
    no_findings: Annotated[bool, typer.Option("--no-findings", help="Print only the measurements.")] = False,
    results: options.Results = None,
    **settings: object,
) -> None:
    """Build, load and time models, and append the measurements to the store.

    Every combination of the swept flags is one case. The built-in models are tiny, resnet18, resnet50, encoder
    and decoder.
    A PyTorch model is hf:NAME_OR_FOLDER, FILE.pt2 or FILE.py:FUNCTION.

    \b
    Examples:
      trt-collect run builtin:resnet50 --precision fp32,fp16 --batch 1,2,32
      trt-collect run model.onnx --shapes input_ids:1x128,attention_mask:1x128
      trt-collect run hf:microsoft/resnet-50 --batch 1,32
      trt-collect run builtin:encoder --dim sequence=16,64,128
      trt-collect run nightly.toml --results s3://benchmarks/trtscope
    """
    from trtscope_collector.commands import summary
    from trtscope_collector.commands.progress import Progress, Stopped, stop_on_signals
    from trtscope_collector.measure.dry_run import dry_run as check_shapes
    from trtscope_collector.measure.run import Run, Work, measure_cases
    from trtscope_results.store.store import open_store

    work = Work.read(targets, given_settings(settings), shard)
    store = open_store(results)
    say(f"Store: {store}")
    if dry_run:
        checked = check_shapes(work.accepted_cases())
        for model, reason in checked.unchecked.items():
            say(f"The shapes of {model} were not checked. {reason}")
        summary.print_cases(checked.cases, as_json)
        if resume is not None:
            say("These include any that --resume would skip: only a real run can tell which.")
        for misfit in checked.misfits.values():
            say(f"Error: {misfit}")
        raise typer.Exit(int(bool(checked.misfits)))
    measured = Run()
    stop_on_signals()
    try:
        with Progress() as progress:
            measure_cases(work, store, measured, progress, resume)
        exit_code = int(not measured.ok)
    except Stopped as stopped:
        say("Stopped. Every finished case is stored.")
        exit_code = 128 + stopped.args[0]
    summary.print_results(measured.rows, measured.run_id, str(store), as_json, explained=not no_findings)
    raise typer.Exit(exit_code)
