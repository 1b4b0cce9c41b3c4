"""The choice under load, in sentences: the rate that holds or why none does, and what to do next."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from msgspec import structs

from trtscope_results.capabilities import TENSORRT, capabilities
from trtscope_results.choice.advice import Advice, advice, evaluate_command
from trtscope_results.choice.choose import (
    Choice,
    setup_conditions,
)
from trtscope_results.choice.costs import MISSES, cost_line, device_noun
from trtscope_results.choice.excluded import Excluded
from trtscope_results.choice.next_measurement import most_promising, to_measure, to_settle
from trtscope_results.choice.remarks import (
    accuracy_notes,
    gain_line,
    provenance,
    unproven,
    wrong_elsewhere_warning,
)
from trtscope_results.choice.serving import Sizing
from trtscope_results.comparable.alike import LOAD_COLUMNS, setting_of, without
from trtscope_results.store.schema import Row
from trtscope_results.text.commands import command_with, triton_command
from trtscope_results.text.figures import counted, figure, ms
from trtscope_results.text.labels import Labels, departures, unusual

GIVE_A_BUDGET = "Give a p99 budget, to learn the rate that holds within it."

_AFTER_A_BROKEN_SOAK = 0.8  # of its rate


def serving_advice(choice: Choice) -> Advice:
    """The answer under load."""
    serving = choice.serving
    if serving.best:
        return _for_the_best(choice, serving.best)
    if not serving.eligible:
        return advice(choice)
    promising = most_promising(choice)
    if misses := missed_loads(choice):
        return _for_a_miss(choice, misses, promising)
    unusable = _unusable_loads(choice)
    if serving.apart and not unusable:
        return _for_barred_loads(choice, promising)
    details = [_reason(each) for each in unusable[:1]]
    if promising is None:
        details.append(f"No setting meets {choice.p99_ms:g} ms even without a queue.")
    is_other_size = any(each.code == "request_size" for each in unusable[:1])
    such = f"requests of {counted(serving.request_size, 'item')}" if is_other_size else "random arrivals"
    return Advice(
        f"Queueing is not known: no current setting was measured under {such}.",
        tuple(details),
        **to_measure(choice, promising),
    )


def missed_loads(choice: Choice) -> list[Excluded]:
    """The loads of recommendable settings that were tried, and hold no rate within the budget."""
    return [each for each in _unusable_loads(choice) if each.code in MISSES]


def _unusable_loads(choice: Choice) -> list[Excluded]:
    eligible = {row.id for row in choice.serving.eligible}
    return [each for each in choice.serving.apart if choice.standings.of(each.row).warm.id in eligible]


def load_label(row: Row, *also: str) -> str:
    """A `load` row's setting and streams, without its rate."""
    settings = without(unusual(row), *LOAD_COLUMNS)
    said = departures(row, dict.fromkeys(("precision", "batch_size", *settings, *also, "gather")), ", ")
    return f"{said}, {counted(row.streams or 1, 'stream')}"


def _for_the_best(choice: Choice, best: Sizing) -> Advice:
    row, noun, rate = best.row, device_noun(best.row), choice.serving.demand.rate
    label = load_label(row, *Labels(choice.rows).distinguishing_columns(row))
    held = f"{figure(best.held_per_s)} items/s on one {noun}"
    headline = f"{label}: {counted(best.gpus, noun)} for {rate:,.10g} items/s." if best.gpus else f"{label}: {held}."
    used = f" Each would carry {rate / best.gpus / best.held_per_s:.0%} of that." if rate and best.gpus else ""
    fastest = max(choice.serving.sizings, key=lambda each: each.held_per_s)
    details = (
        f"It holds {held}, with a p99 of {'at most ' * best.confirmed}{ms(best.p99_ms)}.{used}",
        wrong_elsewhere_warning(row, choice),
        cost_line(choice, best),
        fastest.held_per_s > best.held_per_s
        and f"It is a tie with {load_label(fastest.row)} ({figure(fastest.held_per_s)} items/s). A tie goes to the"
        " confirmed rate, then the lower error, then the fewer streams.",
        best.soak_s and f"It held through a {best.soak_s:g} s soak, with a p99 of {ms(best.soak_p99_ms or 0)}.",
        best.slowed_soak_p99_ms
        and f"A soak had a p99 of {ms(best.slowed_soak_p99_ms)}. That is over the budget, but by no more than checking"
        " every output explains.",
        best.broken_soak_per_s
        and f"A soak at {figure(best.broken_soak_per_s)} items/s did not hold the budget, and none has held this rate.",
        best.short_soak_per_s
        and f"A soak reached only {figure(best.short_soak_per_s)} items/s, since the host could not also check every"
        " output. It does not show that this rate lasts.",
        row.load_note,
        gain_line(best.warm, choice),
        provenance(row),
        *accuracy_notes(best.warm, choice),
    )
    said = Advice(
        headline + ("" if best.confirmed else " Not confirmed.") + unproven(best.warm),
        tuple(each for each in details if isinstance(each, str)),
        depends_on=(*_one_stream(best, choice), *_depends_on(best, choice.p99_ms)),
        **to_settle(choice, best),
    )
    return _with_triton(said, row)


def busy_advice(choice: Choice, best: Sizing) -> Advice:
    """The answer without a latency budget, from streams that were kept busy."""
    row = best.row
    label = load_label(row, *Labels(choice.rows).distinguishing_columns(row))
    headline = f"{label}: {figure(best.held_per_s)} items/s on one {device_noun(row)} that is kept busy."
    details = (
        wrong_elsewhere_warning(row, choice),
        best.soak_s and f"Its outputs stayed right through a {best.soak_s:g} s soak.",
        row.load_note,
        gain_line(best.warm, choice),
        provenance(row),
        *accuracy_notes(best.warm, choice),
    )
    full = [f"Full batches of {row.batch_size}, always waiting."] if (row.batch_size or 1) > 1 else []
    said = Advice(
        headline + ("" if best.confirmed else " Not confirmed.") + unproven(best.warm),
        tuple(each for each in details if isinstance(each, str)),
        next_step=GIVE_A_BUDGET,
        depends_on=(*_one_stream(best, choice), *full, *setup_conditions(best.warm, choice.p99_ms)),
    )
    return _with_triton(said, row)


def _one_stream(best: Sizing, choice: Choice) -> Iterator[str]:
    if best.streams == 1 and (wrong := choice.standings.wrong_beside(structs.replace(best.row, streams=2))):
        yield f"No more than 1 stream: on {wrong.streams}, another engine of this model went wrong."


def _depends_on(best: Sizing, p99_ms: float) -> Iterator[str]:
    if best.request_size > 1:
        yield f"Requests that each bring {best.request_size:,} items. The time to collect those is not counted."
    elif best.gather and (best.row.batch_size or 1) > 1:
        yield f"A server that batches the single requests that wait, up to {best.row.batch_size}, with no delay."
    yield from setup_conditions(best.warm, p99_ms)
    spread = ", spread evenly over the devices" if (best.gpus or 1) > 1 else ""
    yield f"Random arrivals{spread}. Bursts, the network and a server's own time are not counted."


def _with_triton(said: Advice, row: Row) -> Advice:
    """Add the command that writes the row's engine for Triton, or the reason that Triton cannot load it."""
    if not (command := triton_command(row)):
        return said
    if (builder := capabilities(row.backend)) is not TENSORRT:
        note = f"Triton cannot load an engine of {builder.label}: measure with --backend {TENSORRT.name} for it."
        return replace(said, triton_note=note)
    where = f"Run it on {row.host}, whose cache has the engine." if row.host else "It needs the engine in the cache."
    return replace(said, triton_command=command, triton_note=where)


def _for_a_miss(choice: Choice, misses: Sequence[Excluded], promising: Row | None) -> Advice:
    nearest = min(misses, key=lambda each: (each.code != "too_slow", each.row.latency_p99_ms or math.inf))
    within = f"holds {choice.p99_ms:g} ms" if math.isfinite(choice.p99_ms) else "is known to hold"
    if (soak := nearest.row).soak_s and soak.offered_per_s and nearest.code == "too_slow":
        lower = command_with(soak, {"--rate": f"{_AFTER_A_BROKEN_SOAK * soak.offered_per_s:.3g}"}, ["--p99-ms"])
        return Advice(
            f"No rate that was measured {within}.",
            (_reason(nearest),),
            next_step=lower and "This soaks a lower rate:",
            command=lower,
        )
    has_search = any(each.row.p99_budget_ms == choice.p99_ms for each in misses)
    again = None if has_search else most_promising(choice, choice.serving.eligible)
    step = to_measure(choice, promising or again)
    hint = () if step["command"] else ("Try a lower precision, a smaller batch or input, or a faster device.",)
    return Advice(f"No rate that was measured {within}.", (_reason(nearest), *hint), **step)


def _for_barred_loads(choice: Choice, promising: Row | None) -> Advice:
    """Loads were measured, but only of settings that are not recommended at any speed."""
    unknown = {setting_of(each.row): each.row for each in choice.apart if each.code == "not_evaluated"}
    example = min(choice.serving.apart, key=lambda each: setting_of(each.row) not in unknown)
    warm = unknown.get(setting_of(example.row))
    step = to_measure(choice, promising)
    if command := warm and evaluate_command(warm):
        step = {"next_step": "This judges it on your data, after which its loads count:", "command": command}
    slow = () if promising else (f"No such setting meets {choice.p99_ms:g} ms even without a queue.",)
    headline = "Queueing is not known for any setting that can be recommended."
    return Advice(headline, (*slow, _reason(example)), **step)


def _reason(excluded: Excluded) -> str:
    return f"{load_label(excluded.row)}: {excluded.reason.rstrip('.')}."
