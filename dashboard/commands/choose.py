"""`trt-dashboard choose`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from dashboard.commands.options import Json, Results, Where, amount, open_reader
from dashboard.errors import UsageError

if TYPE_CHECKING:
    from collector.store.schema import Row
    from dashboard.analysis.choose import Choice


def choose(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="The model's name in the store.")],
    p99_ms: Annotated[float, amount("MS", "The latency that 99 requests in 100 must meet.")],
    max_error: Annotated[float | None, amount("E", "The output error to allow, such as 0.01.")] = None,
    as_json: Json = False,
    where: Where = None,
    results: Results = None,
) -> None:
    """Name the setting with the most throughput within a latency budget, for each device.

    It exits 1 if no measured setting fits on any device.

    \b
    Example:
      trt-dashboard choose resnet50 --p99-ms 2.5 --max-error 0.01
    """
    import shlex

    from dashboard.analysis import choose as analysis
    from dashboard.commands import output

    reader = open_reader(results)
    filters = reader.select(f"model={shlex.quote(model)} {where or ''}")
    choices = analysis.choose(reader.latest_rows(filters.replace(phase=["warm"])), p99_ms, max_error)
    if not choices:
        raise UsageError(f"No case of {model} has timings. `trt-dashboard report` says why.")
    if as_json:
        devices = [_as_json(choice, p99_ms) for choice in choices]
        output.print_json({"model": filters.model[0], "p99_ms": p99_ms, "max_error": max_error, "choices": devices})
    else:
        for choice in choices:
            _print(choice, p99_ms)
    raise typer.Exit(0 if any(choice.best for choice in choices) else 1)


def _as_json(choice: "Choice", p99_ms: float) -> dict[str, Any]:
    from collector.findings.command import build_command
    from dashboard.analysis.choose import conditions, p99_bound_ms
    from dashboard.commands.output import identity

    def setting(row: "Row") -> dict[str, Any]:
        figures = identity(row, "latency_p50_ms", "latency_p99_ms", "items_per_s", "output_error")
        return {**figures, "p99_bound_ms": p99_bound_ms(row)}

    best = choice.best
    return {
        "device": choice.device,
        "item_shapes": choice.item_shapes,
        "best": best
        and {**setting(best), "depends_on": list(conditions(best, p99_ms)), "command": build_command(best)},
        "also_fit": [setting(row) for row in choice.fitting[1:]],
        "too_slow": [setting(row) for row in choice.too_slow],
        "apart": [{**setting(each.row), "reason": each.reason} for each in choice.apart],
    }


def _print(choice: "Choice", p99_ms: float) -> None:
    from collector.findings.command import build_command
    from collector.findings.terminal import print_command, print_wrapped
    from collector.findings.wording import setting_label
    from dashboard.analysis.choose import conditions, p99_bound_ms
    from dashboard.charts.labels import number
    from dashboard.commands import output

    console, best = output.console(), choice.best
    print_wrapped(
        console, f"{choice.device or 'Unknown device'}, {choice.item_shapes or 'unknown shapes'}", style="bold"
    )
    answer = f"{setting_label(best)}: {number(best.items_per_s)} items/s." if best else f"Nothing meets {p99_ms:g} ms."
    print_wrapped(console, answer, lead="  Best", indent=11, style="bold")
    if best:
        for position, condition in enumerate(conditions(best, p99_ms)):
            print_wrapped(console, condition, lead="" if position else "  Needs", indent=11)
        if command := build_command(best):
            print_command(console, command, 11)
    remarks = [(row, "fits") for row in choice.fitting] + [(row, "too slow") for row in choice.too_slow]
    remarks += [(each.row, each.reason) for each in choice.apart]
    lines = [
        (setting_label(row), number(row.items_per_s), number(p99_bound_ms(row)), number(row.output_error), remark)
        for row, remark in remarks
    ]
    console.print()
    console.print(output.table(("Setting", "Items/s", "p99 at most (ms)", "Error", ""), lines, numbers=(1, 2, 3)))
    console.print()
