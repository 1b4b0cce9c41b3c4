"""`trt-dashboard choose`."""

import math
from typing import Annotated

import typer

from trtscope_dashboard.commands.options import Example, Json, Results, Where, amount, chosen_store, reading
from trtscope_results.errors import UsageError


def choose(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="The model's name in the store.")],
    p99_ms: Annotated[float | None, amount("MS", "The latency that 99 requests in 100 must meet.")] = None,
    max_error: Annotated[float | None, amount("E", "The output error to allow, such as 0.01.")] = None,
    max_loss: Annotated[
        float | None, amount("PERCENT", "The loss of quality to allow. Default: as it was measured, or 1.")
    ] = None,
    min_cosine: Annotated[
        float | None, amount("C", "The least mean cosine over the --eval items, such as 0.99.")
    ] = None,
    min_agreement: Annotated[float | None, amount("A", "The least top-1 agreement over them, from 0 to 1.")] = None,
    rate: Annotated[float | None, amount("R", "The items a second to serve. It gives the number of GPUs.")] = None,
    price: Annotated[
        list[str] | None, typer.Option(metavar="DEVICE=PER_HOUR", help="What one such device costs. Repeatable.")
    ] = None,
    request_size: Annotated[
        int | None, typer.Option(metavar="N", help="The items in one request. Default: the fewest that were measured.")
    ] = None,
    as_json: Json = False,
    where: Where = None,
    results: Results = None,
    example: Example = False,
) -> None:
    """Name the setting to ship on each device: the highest rate within --p99-ms, or else the most throughput.

    With --rate, --price or --request-size it answers only from rows that were measured under load.
    It exits 1 if no measured setting fits on any device.

    \b
    Examples:
      trt-dashboard choose resnet50
      trt-dashboard choose resnet50 --p99-ms 2.5 --max-loss 0.5
      trt-dashboard choose resnet50 --p99-ms 2 --rate 50000 --price "NVIDIA H100 80GB HBM3=3"
    """
    from trtscope_dashboard.commands import output
    from trtscope_dashboard.commands.choose_json import choice_json
    from trtscope_dashboard.commands.choose_output import print_answers
    from trtscope_dashboard.queries import answers
    from trtscope_results.choice.answer import answer
    from trtscope_results.choice.demand import Demand, device_prices, parse_price

    budget_ms = math.inf if p99_ms is None else p99_ms
    prices = [parse_price(each) for each in price or ()]
    results = chosen_store(results, example)
    with reading(results) as reader:
        demand = Demand(rate, device_prices(prices, reader.values("device")), request_size)
        filters = answers.model_filters(reader, model, where)
        choices = answers.choose(reader, filters, budget_ms, max_error, min_cosine, min_agreement, demand, max_loss)
    if not any(row.is_timed for choice in choices for row in choice.rows):
        raise UsageError(f"No warm row of {model} has timings. `trt-dashboard report` says why.")
    if as_json:
        devices = [choice_json(choice, choices, results) for choice in choices]
        limits = {
            "p99_ms": p99_ms,
            "max_error": max_error,
            "max_loss": max_loss,
            "min_cosine": min_cosine,
            "min_agreement": min_agreement,
        }
        asked = {"rate": rate, "prices": demand.prices}
        output.print_json({"model": filters.model[0], **limits, **asked, "choices": devices})
    else:
        print_answers(choices, results)
    raise typer.Exit(0 if any(answer(choice).best for choice in choices) else 1)
