"""A choice in sentences: what is best or why nothing is, and what to do next. All of it is plain text."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timezone

from msgspec import structs

from trtscope_results.capabilities import TENSORRT, capabilities
from trtscope_results.choice.choose import (
    AGREEMENT,
    MEAN_COSINE,
    Choice,
    conditions,
    p99_bound_ms,
    setup_conditions,
)
from trtscope_results.choice.costs import MISSES, cost_line, device_noun
from trtscope_results.choice.excluded import COUNTED, Excluded, left_out
from trtscope_results.choice.next_measurement import most_promising, to_measure, to_settle
from trtscope_results.choice.serving import Sizing
from trtscope_results.comparable.alike import LOAD_COLUMNS, Peers, setting_of, without
from trtscope_results.standing.rules import OLD_AFTER
from trtscope_results.standing.wording import NOT_PROVEN
from trtscope_results.stats.percentiles import TIMINGS_NEEDED
from trtscope_results.store.schema import Row
from trtscope_results.text.commands import build_command, command_with, triton_command
from trtscope_results.text.figures import counted, figure, kept_wider, ms, near_one
from trtscope_results.text.gains import gains
from trtscope_results.text.labels import Labels, departures, phrase, setting_label, unusual

GIVE_A_BUDGET = "Give a p99 budget, to learn the rate that holds within it."

_PROCESSES = 3
_SPARE_TIME = 1.3  # Sampling has pauses, and the mean is above the median.
_TIES_NAMED = 3
_AFTER_A_BROKEN_SOAK = 0.8  # of its rate


@dataclass(frozen=True)
class Advice:
    headline: str
    details: tuple[str, ...] = ()
    command: str | None = None  # It builds the best engine, or measures what is missing.
    next_step: str | None = None  # What `command` would settle.
    depends_on: tuple[str, ...] = ()
    triton_command: str | None = None
    triton_note: str | None = None


def advice(choice: Choice) -> Advice:
    """The answer for one request at a time."""
    return with_replaced_model(_one_at_a_time(choice), choice)


def replaced_model_note(choice: Choice) -> str | None:
    """Name the run of a newer model file, if that has replaced some of the choice's rows."""
    replaced = [each for each in choice.apart if each.code == "replaced_model"]
    return (
        f"{counted(len(replaced), 'setting')} here: {replaced[0].reason}. {replaced[0].next_step}" if replaced else None
    )


def with_replaced_model(said: Advice, choice: Choice) -> Advice:
    is_said = any(each.code == "replaced_model" and each.next_step in said.details for each in choice.apart)
    note = replaced_model_note(choice)
    return replace(said, details=(*said.details, note)) if note and not is_said else said


def _one_at_a_time(choice: Choice) -> Advice:
    p99_ms, max_error = choice.p99_ms, choice.max_error
    if best := choice.best:
        details = (
            wrong_elsewhere_warning(best, choice),
            _tie(best, choice.tied),
            gain_line(best, choice),
            _provenance(best),
            *_accuracy_notes(best, choice),
        )
        return Advice(
            f"{setting_label(best)}: a peak of {figure(best.items_per_s or 0)} items/s, with no queue."
            + _unproven(best),
            tuple(filter(None, details)),
            build_command(best),
            depends_on=tuple(conditions(best, p99_ms)),
        )
    by_code = defaultdict(list)
    for each in choice.apart:
        by_code[each.code].append(each)
    if by_code["no_p99"]:
        return _without_a_p99([each.row for each in by_code["no_p99"]], p99_ms)
    slow = [*choice.too_slow, *(each.row for each in by_code["slow_median"])]
    if unknown := [each for each in by_code["not_evaluated"] if _least_p99_ms(each.row) <= p99_ms]:
        return _not_evaluated(unknown[0])
    if short := [*by_code[MEAN_COSINE.code], *by_code[AGREEMENT.code]]:
        return _under_a_floor(short, slow, p99_ms)
    if by_code["error"]:
        return _too_inaccurate([each.row for each in by_code["error"]], slow, p99_ms, max_error or 0)
    slow += [each.row for each in by_code["not_evaluated"]]
    if slow:
        return Advice(
            f"Nothing meets {p99_ms:g} ms.",
            (_nearest(slow), "Try a lower precision, a smaller batch or input, or a faster device."),
        )
    # Baselines and outdated rows would only lengthen the reason.
    current = [each for each in choice.apart if choice.standings.of(each.row).is_current and not each.row.is_baseline]
    reasons = current or choice.apart
    example = next(each for code in COUNTED for each in reasons if each.code == code)
    return Advice(
        f"Nothing here can be recommended: {left_out(reasons)}.",
        (f"{setting_label(example.row)}: {example.reason.rstrip('.')}.", example.next_step),
    )


def wrong_elsewhere_warning(row: Row, choice: Choice) -> str | None:
    """Warn of a sound row whose engine gave wrong outputs on more streams, or on another device."""
    if (wrong := choice.standings.wrong_elsewhere(row)) is None:
        return None
    how = f" on {wrong.streams} streams" if (wrong.streams or 1) > 1 else ""
    where = ", ".join(filter(None, (wrong.device, wrong.host, f"row {wrong.id}")))
    return f"This same engine has given wrong outputs{how} ({where}). Run a --soak before you deploy it."


def baselines_of(warm: Row, choice: Choice) -> list[Row]:
    """The timed rows that a setting's gain is over: its FP32 twin, then PyTorch's."""
    peers = Peers(choice.standings.current(choice.rows))
    found = (peers.fp32_baseline(warm), *peers.baselines.of(warm))
    return [row for row in found if row and row.latency_p50_ms and warm.latency_p50_ms]


def gain_line(warm: Row, choice: Choice) -> str | None:
    said = gains(warm, baselines_of(warm, choice))
    return said and f"For one request at this batch size, it is {said}."


def _unproven(row: Row) -> str:
    return f" {NOT_PROVEN}." if row.checked_on == "generated" else ""


def _provenance(row: Row) -> str:
    host = f" on {row.host}" if row.host else ""
    age = datetime.now(timezone.utc) - row.measured_at
    ago = f" ({age.days:,} days ago)" if age > OLD_AFTER else ""
    software = f"{phrase('backend', row.backend)} {row.backend_version}"
    return f"Measured{host} on {row.measured_at:%Y-%m-%d}{ago}, with {software}."


def _accuracy_notes(best: Row, choice: Choice) -> list[str]:
    generated = "Its outputs were checked on generated inputs alone. Measure it with your data in --eval."
    return list(filter(None, (kept_wider(best), _evaluated(best, choice.rows), _unproven(best) and generated)))


def _tie(best: Row, tied: Sequence[Row]) -> str | None:
    if not tied:
        return None
    distinguishing = Labels([best, *tied]).distinguishing_columns
    names = [
        f"{setting_label(row, *distinguishing(row))} ({figure(row.items_per_s or 0)} items/s)"
        for row in tied[:_TIES_NAMED]
    ]
    more = f", and {len(tied) - _TIES_NAMED:,} more" if len(tied) > _TIES_NAMED else ""
    return (
        f"It is a tie with {'; '.join(names)}{more}: they are as fast, or the timings are too noisy to tell. "
        "A tie goes to the lower error, then the lower latency."
    )


def _evaluated(best: Row, rows: Sequence[Row]) -> str | None:
    named = (
        (MEAN_COSINE.name, best.eval_cosine_mean),
        (AGREEMENT.name, best.eval_agreement),
        ("accuracy", best.eval_accuracy),
    )
    figures = ", ".join(f"{name} {near_one(value)}" for name, value in named if value is not None)
    if not figures:
        return None
    mixed = " Other settings were judged on other items." if len({row.eval_hash for row in rows} - {None}) > 1 else ""
    return f"Over the {counted(best.eval_items or 0, 'item')} of {best.eval_file}: {figures}.{mixed}"


def _not_evaluated(example: Excluded) -> Advice:
    row = example.row
    return Advice(
        "It is not known what is accurate enough.",
        (
            f"{setting_label(row)} has {example.reason}.",
            "Judge it by --max-error." if row.eval_items else "Measure it with your data in --eval.",
        ),
        evaluate_command(row),
    )


def evaluate_command(row: Row) -> str | None:
    return None if row.eval_items else command_with(row, {"--eval": "FILE.npz"})


def _under_a_floor(short: Sequence[Excluded], slow: Sequence[Row], p99_ms: float) -> Advice:
    quick = [each for each in short if _least_p99_ms(each.row) <= p99_ms]
    floors = {each.code: each for each in (MEAN_COSINE, AGREEMENT)}
    nearest = max(quick or short, key=lambda each: floors[each.code].read(each.row) or 0)
    within = " within the budget" if quick and slow else ""
    closest = f"The most accurate{within} is {setting_label(nearest.row)}: {nearest.reason}."
    step = "Measure a higher precision, or mend this one with `trt-collect tune`."
    if not slow:
        return Advice("No setting is accurate enough.", (closest, step))
    return Advice(
        f"Nothing that is accurate enough meets {p99_ms:g} ms.", (_nearest(slow), *((closest, step) if quick else ()))
    )


def _without_a_p99(rows: Sequence[Row], p99_ms: float) -> Advice:
    row = min(rows, key=lambda row: row.latency_p50_ms or math.inf)
    median_ms = row.latency_p50_ms or 0
    seconds = max(math.ceil(_SPARE_TIME * TIMINGS_NEEDED[99] * median_ms / 1000 / _PROCESSES), 1)
    return Advice(
        "No setting has a measured throughput." if math.isinf(p99_ms) else f"It is not known what meets {p99_ms:g} ms.",
        (
            f"{setting_label(row)} has a median of {ms(median_ms)}, but too few timings for a p99, which takes "
            f"{TIMINGS_NEEDED[99]}. Measure it for longer.",
        ),
        command_with(row, {"--processes": str(_PROCESSES), "--duration": str(seconds)}),
    )


def _too_inaccurate(rows: Sequence[Row], slow: Sequence[Row], p99_ms: float, max_error: float) -> Advice:
    quick = [row for row in rows if _least_p99_ms(row) <= p99_ms]
    row = min(quick or rows, key=lambda row: row.output_error or 0)
    among = " within the budget" if quick and slow else ""
    least = f"The least error{among} is {row.output_error:.2g}: {setting_label(row)}."
    if not slow:
        return Advice(
            f"No setting has an error within {max_error:g}.",
            (least, "Allow a larger error, or measure a higher precision."),
        )
    return Advice(
        f"Nothing meets {p99_ms:g} ms with an error within {max_error:g}.",
        (_nearest(slow), least, "Allow a larger error or a longer latency.") if quick else (_nearest(slow),),
    )


def _nearest(rows: Sequence[Row]) -> str:
    row = min(rows, key=_least_p99_ms)
    what = "a p99 of at most" if p99_bound_ms(row) else "a median of"
    return f"The nearest is {setting_label(row)}, with {what} {ms(_least_p99_ms(row))}."


def _least_p99_ms(row: Row) -> float:
    return p99_bound_ms(row) or row.latency_p50_ms or math.inf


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
        _provenance(row),
        *_accuracy_notes(best.warm, choice),
    )
    said = Advice(
        headline + ("" if best.confirmed else " Not confirmed.") + _unproven(best.warm),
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
        _provenance(row),
        *_accuracy_notes(best.warm, choice),
    )
    full = [f"Full batches of {row.batch_size}, always waiting."] if (row.batch_size or 1) > 1 else []
    said = Advice(
        headline + ("" if best.confirmed else " Not confirmed.") + _unproven(best.warm),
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
