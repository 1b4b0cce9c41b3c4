"""Which settings are worth measuring, by what is known of the others. Nothing here is ever shown as a result."""

import math
import operator
from collections.abc import Mapping, Sequence

from trtscope_collector.optimize.known import Known
from trtscope_collector.optimize.prediction import predicted_per_s
from trtscope_collector.optimize.space import Candidate, Variant
from trtscope_results.choice.ties import EQUALLY_ACCURATE

PREDICTION_ERROR = 1.15

_LONGEST_BATCH_MS = 2000.0  # Without a budget, no batch is tried that is likely to take longer.
_WORTH_ITS_OWN_SEARCH = 1.03  # The lead over a simpler setting, whose prediction errs in the same way.
_BURST = 2.0  # So many times the mean count of requests may arrive in a while.

Load = tuple[Candidate, int]  # with its count of streams


def expected_rates(known: Known, only: Variant | None = None) -> dict[Load, float]:
    """Each load's likely rate, the highest first. Without a budget that is its busy rate."""
    space = known.space
    busy = {load: per_s for load, per_s in known.busy().items() if only in (None, load[0].variant)}
    if space.has_budget:
        timings = {variant: known.timings(variant) for variant in {each.variant for each, _ in busy}}
        for each, streams in busy:
            arguments = each.batch, streams, space.gathers(each.batch), space.p99_ms
            busy[each, streams] = predicted_per_s(timings[each.variant], *arguments)
    return dict(sorted(busy.items(), key=lambda item: (-item[1], item[0][0].batch, item[0][1])))


def highest(rates: Mapping[Load, float], candidate: Candidate) -> float:
    return max((per_s for (each, _), per_s in rates.items() if each == candidate), default=0)


def is_worth_trying(known: Known, variant: Variant, ladder: Sequence[int], place: int) -> bool:
    """Whether to measure the batch at this place among those that the variant takes."""
    if not 0 <= place < len(ladder) or _is_outdone(known, variant, ladder, place):
        return False
    space, timings, batch = known.space, known.timings(variant), ladder[place]
    if place == 0 or not timings.alone_ms or batch <= timings.alone_ms[0][0]:
        return True
    below = known.warm.get(Candidate(variant, ladder[place - 1]))
    if below and not below.is_timed and batch > timings.alone_ms[-1][0]:  # Most likely it ran out of memory.
        return False
    return timings.latency_ms(batch) <= (1.5 * space.p99_ms if space.has_budget else _LONGEST_BATCH_MS)


def _is_outdone(known: Known, variant: Variant, ladder: Sequence[int], place: int) -> bool:
    """Whether a gathered batch is too small to serve the best rate so far, or too large to fill at that rate."""
    space = known.space
    expected = expected_rates(known, variant) if space.has_budget and space.gather else {}
    if not any(expected.values()):
        return False
    (best, _), per_s = next(iter(expected.items()))
    if ladder[place] <= best.batch:
        busy = known.busy()
        larger = [highest(busy, Candidate(variant, size)) for size in ladder[place + 1 :]]
        return PREDICTION_ERROR * next(filter(None, larger), math.inf) < per_s
    waiting_ms = space.p99_ms - known.timings(variant).latency_ms(ladder[place])
    return _BURST * per_s * waiting_ms / 1000 < ladder[place - 1]


def stands_in(known: Known, simpler: Load, load: Load, expected: Mapping[Load, float]) -> bool:
    """Whether a setting is likely to hold as much as another, and asks for less in some way and more in none."""
    ours, theirs = (
        (each.batch, streams, known.space.io_precisions.index(each.variant.io_precision))
        for each, streams in (simpler, load)
    )
    our_error, their_error = (known.warm[each].output_error or 0 for each, _ in (simpler, load))
    is_no_worse = all(map(operator.le, ours, theirs)) and our_error <= EQUALLY_ACCURATE * their_error
    is_better = ours != theirs or EQUALLY_ACCURATE * our_error < their_error
    return is_no_worse and is_better and _WORTH_ITS_OWN_SEARCH * expected[simpler] > expected[load]
