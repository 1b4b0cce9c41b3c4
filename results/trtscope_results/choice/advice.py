"""The choice for one request at a time, in sentences: what is best or why nothing is, and what to do next."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from trtscope_results.choice.choose import (
    AGREEMENT,
    MEAN_COSINE,
    Choice,
    conditions,
    p99_bound_ms,
)
from trtscope_results.choice.excluded import COUNTED, Excluded, left_out
from trtscope_results.choice.remarks import (
    accuracy_notes,
    gain_line,
    provenance,
    unproven,
    wrong_elsewhere_warning,
)
from trtscope_results.choice.ties import TIE_RULE
from trtscope_results.stats.percentiles import TIMINGS_NEEDED
from trtscope_results.store.schema import Row
from trtscope_results.text.commands import build_command, command_with
from trtscope_results.text.figures import counted, figure, ms
from trtscope_results.text.labels import Labels, setting_label

_PROCESSES = 3
_SPARE_TIME = 1.3  # Sampling has pauses, and the mean is above the median.
_TIES_NAMED = 3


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
            provenance(best),
            *accuracy_notes(best, choice),
        )
        return Advice(
            f"{setting_label(best)}: a peak of {figure(best.items_per_s or 0)} items/s, with no queue."
            + unproven(best),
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
        f"It is a tie with {'; '.join(names)}{more}: they are as fast, or the timings are too noisy to tell. {TIE_RULE}"
    )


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
