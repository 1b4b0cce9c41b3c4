"""`batch-scaling`: why batch 2 costs twice batch 1."""

from trtscope_results.comparable.alike import Peers
from trtscope_results.findings.finding import Diagnosis, Observation
from trtscope_results.findings.layers import LOW_PRECISIONS, shares_line
from trtscope_results.findings.rules import overheads
from trtscope_results.stats.ratio import Ratio, ratio_of
from trtscope_results.stats.verdict import estimate_of
from trtscope_results.store.schema import Row
from trtscope_results.text.figures import figure, ms, times

# Time for each item at the larger batch over that at the smaller: 0.8 is batch 2 costing 1.6 times batch 1.
LITTLE_SAVED = 0.8
LITTLE_SAVED_AT_LEAST = 0.75  # Where the error bars must end.
_MORE_THAN_A_QUEUE = 1.5  # A full device explains the same time for each item, and not this much more.
_BATCHES_SHOWN = 8

_USE_THE_SMALLER = "For latency, use the smaller batch. For throughput, lower the precision or the input's size."

_FULL = Diagnosis(
    severity="note",
    cause="The device is already full at the smaller batch, so more items only queue up. "
    "That is normal, and no sign that a precision is off.",
    next_step=_USE_THE_SMALLER,
)
_COPIES = Diagnosis(
    severity="note",
    cause="The inference itself gains from the batch, but the copies grow with every item.",
    next_step=overheads.SEND_LESS,
)
_UNKNOWN = Diagnosis(severity="note", next_step=_USE_THE_SMALLER)


def batch_scaling(row: Row, peers: Peers) -> Observation | None:
    """Sets a sweep's second batch size against its first. Every model fills its GPU at some batch: that is no news."""
    sweep = sorted((peer for peer in peers.like(row, "batch_size") if peer.batch_size), key=_batch)
    if len(sweep) < 2 or row is not sweep[1]:
        return None
    smaller = sweep[0]
    factor, cost = _batch(row) / _batch(smaller), ratio_of(row, smaller)
    # From batch 7 to batch 8 even a fixed cost looks like linear growth.
    if factor < 2 or cost is None or cost.value < LITTLE_SAVED * factor or cost.low < LITTLE_SAVED_AT_LEAST * factor:
        return None
    summary = f"{times(cost.value)} the time of batch {smaller.batch_size}"
    diagnosis = _diagnose(row, smaller, factor)
    return Observation(
        code="batch-scaling",
        diagnosis=diagnosis,
        row=row,
        others=tuple(peer for peer in sweep if peer is not row),
        claim=f"batch {row.batch_size} takes {summary}: {ms(cost.top.value)} against {ms(cost.bottom.value)}.",
        summary=summary,
        evidence=(
            _per_item_line(sweep, cost),
            overheads.copies_line(row) if diagnosis is _COPIES else None,
            shares_line(row),
            _gain_line(row, peers),
        ),
        # Whether FP16 is on is the usual doubt, so such a case leads.
        size=cost.value / factor + (row.precision == "fp16"),
    )


def _diagnose(row: Row, smaller: Row, factor: float) -> Diagnosis:
    compute = ratio_of(row, smaller, "compute")
    if compute is None or compute.value > _MORE_THAN_A_QUEUE * factor:
        return _UNKNOWN
    if compute.value >= LITTLE_SAVED_AT_LEAST * factor:
        return _FULL
    return _COPIES if overheads.copies_ms(row) >= overheads.MIN_COPIES_MS else _UNKNOWN


def _per_item_line(sweep: list[Row], cost: Ratio) -> str:
    shown = sweep if len(sweep) <= _BATCHES_SHOWN else [*sweep[: _BATCHES_SHOWN - 1], sweep[-1]]
    parts = [
        f"{figure(estimate.value / _batch(row))} at batch {row.batch_size}"
        for row in shown
        if (estimate := estimate_of(row, cost.metric))
    ]
    return f"Milliseconds for each item: {', '.join(parts)}."


def _gain_line(row: Row, peers: Peers) -> str | None:
    baseline = peers.fp32_baseline(row) if row.precision in LOW_PRECISIONS else None
    gain = ratio_of(baseline, row) if baseline else None
    if gain is None or gain.difference.verdict != "slower":
        return None
    return f"At batch {row.batch_size}, {row.precision.upper()} is {times(gain.value)} as fast as FP32."


def _batch(row: Row) -> int:
    return row.batch_size or 0
