"""The setting that gives the most items a second within a latency budget and an error tolerance."""

import math
import numbers
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from trtscope_results.choice.demand import NO_DEMAND, Demand
from trtscope_results.choice.excluded import Excluded, excluded_by
from trtscope_results.choice.serving import Serving, request_size_of, serving
from trtscope_results.choice.ties import item_time, leaders
from trtscope_results.comparable.latest import latest
from trtscope_results.comparable.loads import ASSUMED_P99_MARGIN
from trtscope_results.errors import UsageError
from trtscope_results.phases import WARM
from trtscope_results.settings.case import MAIN_TRACK
from trtscope_results.standing.rules import Standings
from trtscope_results.store.schema import Row
from trtscope_results.text.figures import figure, ms, near_one
from trtscope_results.text.shape_labels import ShapeLabels, shapes_order

_MATTERS = 1.05  # A condition is named if it changes a figure by this factor.


@dataclass(frozen=True)
class Floor:
    """A figure over the --eval items that a setting can be asked to reach."""

    code: str  # of a row that falls short
    name: str
    read: Callable[[Row], float | None]


MEAN_COSINE = Floor("cosine", "mean cosine", lambda row: row.eval_cosine_mean)
AGREEMENT = Floor("agreement", "top-1 agreement", lambda row: row.eval_agreement)


@dataclass(frozen=True)
class Choice:
    """For one device and one size of item. All but `serving` is for one request at a time, with no queue.

    Its rows have the error and accuracy of the best check of their engines, which may be an earlier run's.
    """

    device: str | None
    item_shapes: str | None
    fitting: list[Row]  # the best first
    too_slow: list[Row]  # the nearest first
    apart: list[Excluded]  # not recommended, however fast
    tied: list[Row]  # those of `fitting` that are as fast as the best
    p99_ms: float  # infinite without a budget
    max_error: float | None
    min_cosine: float | None
    min_agreement: float | None
    shapes_label: str
    serving: Serving  # under random arrivals
    standings: Standings = field(repr=False, compare=False)

    @property
    def best(self) -> Row | None:
        return self.fitting[0] if self.fitting else None

    @property
    def rows(self) -> list[Row]:
        return [*self.fitting, *self.too_slow, *(each.row for each in self.apart)]


def p99_bound_ms(row: Row) -> float | None:
    return row.latency_p99_high_ms or (row.latency_p99_ms and row.latency_p99_ms * ASSUMED_P99_MARGIN)


def choose(
    rows: Sequence[Row],
    p99_ms: float,
    max_error: float | None = None,
    min_cosine: float | None = None,
    min_agreement: float | None = None,
    demand: Demand = NO_DEMAND,
    standings: Standings | None = None,
) -> list[Choice]:
    """Choose among one model's rows. If they are only a part of its latest rows, give the `standings` of them all."""
    floors = {MEAN_COSINE: min_cosine, AGREEMENT: min_agreement}
    for floor, least in floors.items():
        if least is not None and not (isinstance(least, numbers.Real) and 0 <= least <= 1):
            raise UsageError(f"The least {floor.name} is {least!r}. Give a number from 0 to 1, such as 0.99.")
    if standings is None:
        standings, rows = Standings.among(rows), latest(rows)

    warm, barred = [], {}
    for stored in WARM.rows(rows):
        warm.append(row := standings.with_evidence(stored))
        if reason := excluded_by(standings.of(stored), row) or _below(row, floors) or _past(row, max_error):
            barred[row.id] = reason
    loads = defaultdict(list)  # By the id of the warm row that stands for them.
    for curve in standings.curves(rows):
        loads[standings.of(curve.row).warm.id].append(curve)
    # One size for all the devices, so that their costs can be compared.
    usable = [curve for row in warm if row.id not in barred for curve in loads[row.id] if curve.points]
    sizes = [request_size_of(curve.row) for curve in usable if standings.of(curve.row).is_current]
    request_size = demand.request_size or min(sizes, default=1)

    choices, shapes = [], ShapeLabels(warm)
    for (device, item_shapes), group in by_device_and_shapes(warm).items():
        reasons = [(row, barred.get(row.id) or _without_p99(row, p99_ms)) for row in group]
        fit = sorted((row for row, reason in reasons if reason is None), key=lambda row: p99_bound_ms(row) or 0)
        within = [row for row in fit if (p99_bound_ms(row) or 0) <= p99_ms]
        first = leaders(within, item_time)
        rest = sorted((row for row in within if row not in first), key=lambda row: -(row.items_per_s or 0))
        choices.append(
            Choice(
                device,
                item_shapes,
                fitting=[*first, *rest],
                too_slow=fit[len(within) :],
                apart=[reason for _, reason in reasons if reason],
                tied=first[1:],
                p99_ms=p99_ms,
                max_error=max_error,
                min_cosine=min_cosine,
                min_agreement=min_agreement,
                shapes_label=shapes(group[0]),
                serving=serving(group, barred, loads, p99_ms, demand, request_size, standings),
                standings=standings,
            )
        )
    return sorted(choices, key=_place)


def _place(choice: Choice) -> tuple[object, ...]:
    """On each device, the sizes whose rows are all outdated come last."""
    is_outdated = not (choice.fitting or choice.too_slow or choice.standings.current(each.row for each in choice.apart))
    return choice.device or "", is_outdated, shapes_order(choice.item_shapes)


def by_device_and_shapes(rows: Sequence[Row]) -> dict[tuple[str | None, str | None], list[Row]]:
    """A failure whose shapes are unknown joins every group of its device."""
    groups = defaultdict(list)
    shapeless = [row for row in rows if row.item_shapes is None and not row.is_timed]
    for row in rows:
        if row.item_shapes is not None or row.is_timed:
            groups[row.device, row.item_shapes].append(row)
    for row in shapeless:
        for key in [key for key in groups if key[0] == row.device] or [(row.device, None)]:
            groups[key].append(row)
    return groups


def _below(row: Row, floors: Mapping[Floor, float | None]) -> Excluded | None:
    """A figure that was not measured meets no floor."""
    asked = [(floor, least, floor.read(row)) for floor, least in floors.items() if least is not None]
    for floor, least, value in asked:
        if value is not None and value < least:
            return Excluded(
                row, f"its {floor.name} of {near_one(value, beside=least)} is under {least:.10g}", floor.code
            )
    for floor, _, value in asked:
        if value is None:
            why = "its outputs have none" if row.eval_items else "it was measured without --eval"
            return Excluded(row, f"no {floor.name}: {why}", "not_evaluated")
    return None


def _past(row: Row, max_error: float | None) -> Excluded | None:
    if max_error is not None and (row.output_error or 0) > max_error:
        return Excluded(row, f"its error of {row.output_error:.2g} is over {max_error:g}", "error")
    return None


def _without_p99(row: Row, p99_ms: float) -> Excluded | None:
    if item_time(row) and (p99_bound_ms(row) is not None or math.isinf(p99_ms)):
        return None
    if (row.latency_p50_ms or 0) > p99_ms:
        return Excluded(row, "too few timings for a p99, and its median is over the budget", "slow_median")
    return Excluded(row, "too few timings for a p99", "no_p99")


def cheapest(choices: Sequence[Choice]) -> list[Choice]:
    """For each size of item that has a cost on some device, every choice with the lowest."""
    costs: dict[str | None, list[tuple[float, Choice]]] = defaultdict(list)
    for choice in choices:
        if choice.serving.best and (cost := choice.serving.best.cost_per_million_requests) is not None:
            costs[choice.item_shapes].append((cost, choice))
    found = []
    for priced in costs.values():
        least = min(cost for cost, _ in priced)
        found += [choice for cost, choice in priced if math.isclose(cost, least)]
    return found


def setup_conditions(row: Row, p99_ms: float) -> Iterator[str]:
    """What an application must do to get a warm row's figures, with or without a load."""
    plain_ms, latency_ms = row.probe_latency_p50_ms, row.latency_p50_ms or 0
    if row.cuda_graph_used and plain_ms and plain_ms > _MATTERS * latency_ms:
        over = ", which is over the budget" if plain_ms > p99_ms else ""
        yield f"A CUDA graph. With plain launches the median is {ms(plain_ms)}{over}."
    if row.io_precision_used not in (None, "fp32"):
        yield f"Buffers in the engine's own types ({row.io_precision_used}), not FP32."
    if row.power_mode:
        yield f"The power mode {row.power_mode}."
    if row.track != MAIN_TRACK:
        yield f"The track {row.track}, which ran on {row.backend} {row.backend_version}."


def conditions(row: Row, p99_ms: float) -> Iterator[str]:
    """What an application must do to get a row's figures, and what to know about them."""
    yield from setup_conditions(row, p99_ms)
    latency_ms = row.latency_p50_ms or 0
    if (row.batch_size or 1) > 1:
        yield f"Full batches of {row.batch_size}. The time to gather one is not counted."
    if (
        row.items_per_s
        and row.h2d_p50_ms
        and latency_ms
        and (alone := 1000 * (row.batch_size or 1) / latency_ms) * _MATTERS < row.items_per_s
    ):
        yield f"Copies that overlap inference. One request at a time gives {figure(alone)} items/s."
    if row.latency_p99_ms and row.latency_p99_high_ms is None:
        yield f"A p99 with no error bar, to which {ASSUMED_P99_MARGIN - 1:.0%} was added."
