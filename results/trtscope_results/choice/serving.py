"""From `load` rows: the setting that serves the most within a p99, the devices that a rate takes, and their cost."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from trtscope_results.choice.demand import NO_DEMAND, Demand
from trtscope_results.choice.excluded import Excluded, excluded_by
from trtscope_results.choice.ties import EQUALLY_ACCURATE
from trtscope_results.comparable.loads import (
    ASSUMED_P99_MARGIN,
    Curve,
    Held,
    assured_p99_ms,
    is_confirmed,
    is_search_answer,
    is_slowed_by_checks,
    planned_p99_ms,
    soak_breaks,
)
from trtscope_results.standing.rules import Standings
from trtscope_results.store.schema import Row
from trtscope_results.text.figures import counted, figure, ms

# A search ends within 3% of the edge and steps back by 4%, so it cannot tell rates this close apart.
TIED_RATES = 1.05

_SECONDS_AN_HOUR = 3600


@dataclass(frozen=True)
class Sizing:
    """One setting on so many streams, with the rate that one device holds and what follows from it."""

    row: Row  # the `load` row that shows that rate
    warm: Row  # its setting's, which has the accuracy
    streams: int
    gather: bool
    request_size: int
    held_per_s: float  # items, on one device
    p99_ms: float  # the upper end of its interval, if it has one
    confirmed: bool  # It was measured in several fresh processes.
    searched: bool  # A search for this budget was run, so no much higher rate holds it.
    soak_s: float | None
    soak_p99_ms: float | None
    gpus: int | None  # for the rate asked for
    cost_per_hour: float | None  # of those devices, or without a rate of one
    cost_per_million_requests: float | None  # at the rate asked for, or without one at the rate held
    slowed_soak_p99_ms: float | None = None  # The longest of the soaks up to that rate that only their checks put over.
    broken_soak_per_s: float | None = None  # The lowest higher rate that a soak did not hold, if none held this one.
    short_soak_per_s: float | None = None  # What a soak of that rate reached, if its generator fell behind.


@dataclass(frozen=True)
class Serving:
    """For one device and one size of item."""

    demand: Demand = NO_DEMAND
    request_size: int = 1
    sizings: list[Sizing] = field(default_factory=list)  # the best first
    apart: list[Excluded] = field(default_factory=list)  # a row of each other curve
    eligible: list[Row] = field(default_factory=list)  # the warm rows that may be recommended
    unmeasured: list[Row] = field(default_factory=list)  # those of them with no current curve for such requests
    # The same settings with their streams kept busy, the best first. These rates hold no p99.
    busy: list[Sizing] = field(default_factory=list)

    @property
    def best(self) -> Sizing | None:
        return self.sizings[0] if self.sizings else None


def request_size_of(row: Row) -> int:
    """Unless requests are gathered, each brings a whole batch, and the time to fill it is in no latency."""
    return 1 if row.gather else row.batch_size or 1


def serving(
    warm_rows: Sequence[Row],
    barred: Mapping[str, Excluded],
    curves: Mapping[str, Sequence[Curve]],
    p99_ms: float,
    demand: Demand,
    request_size: int,
    standings: Standings,
) -> Serving:
    """`barred` has the warm rows that are not recommended at any speed. It and `curves` are by the warm row's id."""
    sizings, apart, unmeasured = [], [], []
    for warm in warm_rows:
        is_measured = False
        for curve in curves.get(warm.id, ()):
            held = curve.held(p99_ms)
            standing = standings.of(held.row if held else curve.row)
            is_own_fault = standing.code == standing.row.status != "ok" and warm.id not in barred
            if not is_own_fault and (excluded := excluded_by(standing) or barred.get(warm.id)):
                apart.append(replace(excluded, row=standing.row))
            elif excluded := _other_demand(curve, request_size):
                if math.isfinite(p99_ms) or demand.is_given:  # Else busy streams answer, at any size of request.
                    apart.append(excluded)
            elif held is None:
                is_measured = True
                apart.append(_why_none_is_held(curve, p99_ms))
            else:
                is_measured = True
                sizings.append(_sizing(curve, held, warm, p99_ms, demand))
        if not is_measured and warm.id not in barred:
            unmeasured.append(warm)
    eligible = [warm for warm in warm_rows if warm.id not in barred]
    busy = [_kept_busy(curve, warm, standings) for warm in eligible for curve in curves.get(warm.id, ())]
    return Serving(demand, request_size, _ranked(sizings), apart, eligible, unmeasured, _ranked([*filter(None, busy)]))


def _kept_busy(curve: Curve, warm: Row, standings: Standings) -> Sizing | None:
    row = curve.busy
    if row is None or not row.served_per_s or not standings.of(row).is_recommendable:
        return None
    if any(each.status != "ok" and each.measured_at >= row.measured_at for each in curve.rows):
        return None
    soak = max((each for each in curve.soaks if each.status == "ok"), key=lambda each: each.soak_s or 0, default=None)
    held = Held(row, row.served_per_s, row.latency_p99_ms or 0, is_confirmed(row), soak)
    return _sizing(curve, held, warm, math.inf, NO_DEMAND)


def _other_demand(curve: Curve, request_size: int) -> Excluded | None:
    """Set a curve apart if it says nothing of such requests."""
    if (size := request_size_of(curve.row)) != request_size:
        return Excluded(curve.row, f"a request is {counted(size, 'item')}, not {request_size:,}", "request_size")
    if curve.row.status == "ok" and not curve.points:
        return Excluded(curve.row, "no p99 was searched for, and no --rate was given", "no_arrivals")
    return None


def _why_none_is_held(curve: Curve, p99_ms: float) -> Excluded:
    if faults := [row for row in curve.rows if row.status != "ok" and row.run_id == curve.row.run_id]:
        row = faults[-1]
        return Excluded(row, f"{row.status} under load: {row.error or 'no cause was recorded'}", row.status)
    timed = [(p99, row) for row in curve.points if (p99 := assured_p99_ms(row))]
    if not timed:
        row = curve.points[0] if curve.points else curve.row
        return Excluded(row, f"no p99 under load. {row.load_note or ''}".strip(), "no_p99")
    least_ms, row = min(timed, key=lambda pair: pair[0])
    at = f"{figure(row.offered_per_s or 0)} items/s"
    if least_ms > p99_ms:
        return Excluded(row, f"its lowest p99 is {ms(least_ms)}, at {at}", "too_slow")
    if all((planned_p99_ms(each) or 0) > p99_ms for _, each in timed):
        reason = f"its lowest p99 is {ms(least_ms)}, at {at}: too near the budget for one brief run"
        return Excluded(row, reason, "too_slow")
    refuting = (curve.against(each, p99_ms) for p99, each in timed if p99 <= p99_ms)
    if soak := next((each for each in refuting if each and each.soak_s), None):
        how = f"its p99 was {ms(soak.latency_p99_ms)}" if soak.latency_p99_ms else "it was overloaded"
        at = f"{figure(soak.offered_per_s or 0)} items/s"
        return Excluded(soak, f"it held in brief runs, but in a {soak.soak_s:g} s soak at {at} {how}", "too_slow")
    return Excluded(row, f"it held {at} once, but not when it was measured again", "too_slow")


def _sizing(curve: Curve, held: Held, warm: Row, p99_ms: float, demand: Demand) -> Sizing:
    size, price = request_size_of(held.row), demand.prices.get(warm.device or "")
    gpus = None if demand.rate is None else max(math.ceil(round(demand.rate / held.per_s, 9)), 1)
    per_hour = None if price is None else price * (gpus or 1)
    requests_an_hour = (demand.rate or held.per_s) / size * _SECONDS_AN_HOUR
    soaks = (soak for soak in curve.soaks if 0 < (soak.offered_per_s or 0) <= held.per_s)
    slowed_ms = (soak.latency_p99_ms or 0 for soak in soaks if is_slowed_by_checks(soak, p99_ms))
    broken = (soak.offered_per_s or 0 for soak in curve.soaks if not held.soak and soak_breaks(soak, p99_ms))
    late = (soak for soak in curve.soaks if soak.load_outcome == "generator_late" and not held.soak)
    return Sizing(
        row=held.row,
        warm=warm,
        streams=curve.streams,
        gather=curve.gather,
        request_size=size,
        held_per_s=held.per_s,
        p99_ms=held.p99_ms,
        confirmed=held.confirmed,
        searched=any(is_search_answer(row) and row.p99_budget_ms == p99_ms for row in curve.points),
        soak_s=held.soak.soak_s if held.soak else None,
        soak_p99_ms=held.soak.latency_p99_ms if held.soak else None,
        gpus=gpus,
        cost_per_hour=per_hour,
        cost_per_million_requests=None if per_hour is None else 1e6 * per_hour / requests_an_hour,
        slowed_soak_p99_ms=max(slowed_ms, default=None),
        broken_soak_per_s=min((per_s for per_s in broken if per_s > held.per_s), default=None),
        short_soak_per_s=next((soak.served_per_s for soak in late if soak.offered_per_s == held.per_s), None),
    )


def _ranked(sizings: Sequence[Sizing]) -> list[Sizing]:
    """By rate. A tie never costs a device, and goes to the confirmed, then the accurate, then the fewest streams."""
    by_rate = sorted(sizings, key=lambda each: (-each.held_per_s, each.row.id))
    if not by_rate:
        return []
    most = by_rate[0]
    margin = TIED_RATES if most.confirmed else ASSUMED_P99_MARGIN
    tied = [each for each in by_rate if each.held_per_s * margin >= most.held_per_s and each.gpus == most.gpus]
    tied = [each for each in tied if each.confirmed] or tied
    enough = EQUALLY_ACCURATE * min(each.warm.output_error or 0 for each in tied)
    best = min(tied, key=lambda each: (max(each.warm.output_error or 0, enough), each.streams))
    return [best, *(each for each in by_rate if each is not best)]
