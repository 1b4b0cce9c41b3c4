"""What `trt-dashboard choose --json` prints. `store` is the --results that its commands need too."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from trtscope_dashboard.commands import output
from trtscope_dashboard.example import is_example
from trtscope_results.choice.advice import Advice, advice
from trtscope_results.choice.answer import answer
from trtscope_results.choice.choose import Choice, cheapest, p99_bound_ms
from trtscope_results.choice.serving_advice import serving_advice
from trtscope_results.store.schema import Row
from trtscope_results.text.commands import storing_in

_FIGURES = (
    *("latency_p50_ms", "latency_p99_ms", "items_per_s", "output_error", "checked_on"),
    *("eval_cosine_mean", "eval_agreement", "eval_accuracy", "quality_loss_percent"),
)


def choice_json(choice: Choice, choices: Sequence[Choice], store: str | None) -> dict[str, Any]:
    def setting(row: Row) -> dict[str, Any]:
        return {**output.identity(row, *_FIGURES), "p99_bound_ms": p99_bound_ms(row)}

    found, best, said = answer(choice), choice.best, advice(choice)
    return {
        "device": choice.device,
        "item_shapes": choice.item_shapes,
        "answer": {
            "best": found.best and {**output.identity(found.best.row), **_figures(found.best)},
            "advice": for_store(found.advice, store),
        },
        "best": best and {**setting(best), "depends_on": said.depends_on, "command": said.command},
        "advice": said,
        "tied": [row.id for row in choice.tied],
        "also_fit": [setting(row) for row in choice.fitting[1:]],
        "too_slow": [setting(row) for row in choice.too_slow],
        "apart": [{**setting(each.row), "reason": each.reason, "code": each.code} for each in choice.apart],
        "serving": _serving_json(choice, choices, store),
    }


def for_store(said: Advice, store: str | None) -> Advice:
    """Return the advice with commands that use this store."""
    if store is None or is_example(store):
        return said
    command, export = (each and storing_in(each, store) for each in (said.command, said.triton_command))
    return dataclasses.replace(said, command=command, triton_command=export)


def _figures(found: object) -> dict[str, Any]:
    return {name: value for name, value in vars(found).items() if not isinstance(value, Row)}


def _serving_json(choice: Choice, choices: Sequence[Choice], store: str | None) -> dict[str, Any]:
    serving = choice.serving
    sizings = [
        {**output.identity(each.row), "output_error": each.warm.output_error, **_figures(each)}
        for each in serving.sizings
    ]
    return {
        "request_size": serving.request_size,
        "best": sizings[0] if sizings else None,
        "cheapest": any(each is choice for each in cheapest(choices)),
        "advice": for_store(serving_advice(choice), store),
        "also_fit": sizings[1:],
        "apart": [
            {**output.identity(each.row, "streams", "gather"), "reason": each.reason, "code": each.code}
            for each in serving.apart
        ],
        "unmeasured": [row.id for row in serving.unmeasured],
    }
