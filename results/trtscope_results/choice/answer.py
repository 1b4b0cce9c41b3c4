"""The one answer for a device and a size of item, as data. `choose`, `optimize` and the pages all present this."""

import math
from dataclasses import dataclass, replace
from typing import Literal

from trtscope_results.capabilities import TORCH, TORCH_COMPILE
from trtscope_results.choice.advice import Advice, advice, with_replaced_model
from trtscope_results.choice.choose import Choice, p99_bound_ms
from trtscope_results.choice.remarks import baselines_of, gain_line
from trtscope_results.choice.serving import Sizing
from trtscope_results.choice.serving_advice import GIVE_A_BUDGET, busy_advice, load_label, missed_loads, serving_advice
from trtscope_results.choice.ties import TIE_RULE
from trtscope_results.store.schema import Row
from trtscope_results.text.commands import build_command
from trtscope_results.text.figures import counted
from trtscope_results.text.gains import gain_doubt
from trtscope_results.text.labels import Labels, setting_label
from trtscope_results.text.quality import TOO_FEW_ITEMS, has_too_few_items

FP32 = "fp32"
NO_LOAD_HELD = "no load held the budget"

# held: under random arrivals, within the budget. busy: with every stream kept busy, so with no promise of a latency.
# peak: `items_per_s`, which has no copies and no queue. No server is known to reach it.
RateKind = Literal["held", "busy", "peak"]


@dataclass(frozen=True)
class QualityLoss:
    """What a setting loses of the FP32 model's score, in percent. A gain is below 0."""

    metric: str
    percent: float
    low_percent: float | None
    high_percent: float | None
    limit_percent: float
    items: int | None
    too_few_items: bool  # The 95% interval reaches to both sides of the limit.

    def __str__(self) -> str:
        lost = f"loses {self.percent:.2g}% of" if self.percent > 0 else "loses none of"
        over = f" over {counted(self.items, 'item')}" if self.items else ""
        said = f"{lost} FP32's {self.metric}{over}"
        if not self.too_few_items:
            return said
        may = f" may lose {self.high_percent:.3g}%:" if self.high_percent is not None else " that is"
        return f"{said}, but{may} {TOO_FEW_ITEMS} if it is within {self.limit_percent:g}%"


@dataclass(frozen=True)
class Recommendation:
    """The setting to ship. Each gain is a ratio of median latencies, for one request of the same batch."""

    row: Row  # The row that shows the rate: a `load` row, unless the rate is a peak.
    warm: Row  # The setting's warm row, with the best check of its accuracy.
    setting: str
    latency_p50_ms: float | None  # of one request, with no queue
    p99_ms: float | None  # its interval's upper end, at a held rate or for one request. Busy streams have none.
    per_s: float  # items, on one device
    rate_kind: RateKind
    confirmed: bool  # The rate was measured under load, in several fresh processes.
    gain_over_fp32: float | None
    gain_over_torch: float | None
    gain_over_torch_compile: float | None
    gain_doubts: dict[str, str]  # By `fp32`, `torch` or `torch-compile`: why that ratio cannot be taken as it is.
    gains: str | None  # The same in a sentence, which marks a gain that the error bars do not show.
    quality_loss: QualityLoss | None
    accuracy_proven: bool  # Its outputs were checked on the user's data.
    build_command: str | None
    missed_under_load: bool = False  # The rate is a peak because no load that was tried held the budget.

    @property
    def merits(self) -> tuple[str, ...]:
        """What the advice for one request at a time does not say, as sentences."""
        if self.quality_loss:
            return (f"It {self.quality_loss}.",)
        return (f"Its loss of quality is not known. {self.warm.quality_note}",) if self.warm.quality_note else ()


@dataclass(frozen=True)
class Answer:
    best: Recommendation | None
    advice: Advice  # The same in words, or why there is none, and what to do next.


def answer(choice: Choice) -> Answer:
    """Return the choice's one answer. A rate that was measured under load outranks any that was not."""
    serving, has_budget = choice.serving, math.isfinite(choice.p99_ms)
    if has_budget or serving.demand.is_given:
        if serving.best:
            said = with_replaced_model(serving_advice(choice), choice)
            return _answer(_under_load(choice, serving.best, "held"), said)
        if serving.demand.is_given:
            return Answer(None, serving_advice(choice))
    elif busiest := _busiest(choice):
        said = with_replaced_model(busy_advice(choice, busiest), choice)
        return _answer(_under_load(choice, busiest, "busy"), said)
    if choice.best is None:
        return Answer(None, advice(choice))
    best = replace(_at_its_peak(choice, choice.best), missed_under_load=has_budget and bool(missed_loads(choice)))
    return _answer(best, _advice_without_a_load(choice, best))


def quality_loss(row: Row, limit_percent: float) -> QualityLoss | None:
    if row.quality_loss_percent is None:
        return None
    low, high = row.quality_loss_low_percent, row.quality_loss_high_percent
    straddles = has_too_few_items(row, limit_percent)
    metric = row.quality_metric or "quality"
    return QualityLoss(metric, row.quality_loss_percent, low, high, limit_percent, row.eval_items, straddles)


def _busiest(choice: Choice) -> Sizing | None:
    """The best of the rows with busy streams, unless a setting that has none is likely to serve more."""
    busy, leader = choice.serving.busy, choice.best
    if not busy:
        return None
    if leader is None or any(each.warm.id == leader.id for each in busy):
        return busy[0]
    return busy[0] if max(busy[0].held_per_s, busy[0].warm.items_per_s or 0) >= (leader.items_per_s or 0) else None


def _answer(best: Recommendation, said: Advice) -> Answer:
    return Answer(best, replace(said, details=(*best.merits, *said.details)))


def _advice_without_a_load(choice: Choice, best: Recommendation) -> Advice:
    """The best setting for one request at a time, then why no rate is known to hold, and how to find one."""
    said = advice(choice)
    if math.isinf(choice.p99_ms):
        return replace(said, next_step=GIVE_A_BUDGET, command=None)
    loaded = serving_advice(choice)
    said = replace(said, next_step=loaded.next_step, command=loaded.command)
    if best.missed_under_load:  # The peak must not read as the budget's rate.
        headline = f"{loaded.headline} For one request at a time: {said.headline}"
        return replace(said, headline=headline, details=(*loaded.details, *said.details))
    return replace(said, details=(loaded.headline, *loaded.details, *said.details))


def higher_in_a_tie(best: Recommendation, choice: Choice) -> str | None:
    """Explain why a setting that was chosen by its peak does not have the highest one."""
    top = max(choice.tied, key=lambda row: row.items_per_s or 0, default=None)
    if best.rate_kind != "peak" or top is None or (top.items_per_s or 0) <= best.per_s:
        return None
    return f"{Labels(choice.rows).setting(top)} peaks higher, but not clearly. {TIE_RULE}"


def _under_load(choice: Choice, sizing: Sizing, kind: RateKind) -> Recommendation:
    alone = _at_its_peak(choice, sizing.warm)
    return replace(
        alone,
        row=sizing.row,
        setting=load_label(sizing.row, *Labels(choice.rows).distinguishing_columns(sizing.row)),
        p99_ms=sizing.p99_ms if kind == "held" else None,
        per_s=sizing.held_per_s,
        rate_kind=kind,
        confirmed=sizing.confirmed,
    )


def _at_its_peak(choice: Choice, warm: Row) -> Recommendation:
    baselines = {row.backend or "" if row.is_baseline else FP32: row for row in baselines_of(warm, choice)}
    gains = {name: (row.latency_p50_ms or 0) / (warm.latency_p50_ms or 1) for name, row in baselines.items()}
    return Recommendation(
        row=warm,
        warm=warm,
        setting=setting_label(warm),
        latency_p50_ms=warm.latency_p50_ms,
        p99_ms=p99_bound_ms(warm),
        per_s=warm.items_per_s or 0,
        rate_kind="peak",
        confirmed=False,
        gain_over_fp32=gains.get(FP32),
        gain_over_torch=gains.get(TORCH.name),
        gain_over_torch_compile=gains.get(TORCH_COMPILE.name),
        gain_doubts={name: doubt for name, row in baselines.items() if (doubt := gain_doubt(warm, row))},
        gains=gain_line(warm, choice),
        quality_loss=quality_loss(warm, choice.standings.loss_limit(warm)),
        accuracy_proven=warm.checked_on != "generated",
        build_command=build_command(warm),
    )
