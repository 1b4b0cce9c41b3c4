"""`idle-gpu` and `queueing`: what a server sees that one request at a time does not show."""

from trtscope_results.capabilities import capabilities
from trtscope_results.comparable.alike import LOAD_COLUMNS, PHASE_COLUMNS, Peers, without
from trtscope_results.findings.finding import Diagnosis, Observation
from trtscope_results.phases import WARM
from trtscope_results.stats.ratio import ASSUMED_MARGIN
from trtscope_results.store.schema import Row
from trtscope_results.text.figures import counted, figure, ms, size, times
from trtscope_results.text.labels import in_order

STREAMS_GAIN = 1.3  # Each stream costs a context's memory and lengthens every request, so a small gain is no advice.
NEARLY_THE_MOST = 0.95  # Of the highest rate. The fewest streams that serve this much are the ones to name.
QUEUE_PENALTY = 1.5  # Over the warm p99.
MIN_QUEUE_PENALTY_MS = 0.05  # Any operating system adds this much now and then.
WAITING_SHARE = 0.05  # Of the mean latency. Less waiting than this cannot be what made the p99.
_LOADS_SHOWN = 6

_IDLE = Diagnosis(
    severity="note",
    cause="One request does not fill the GPU, and nothing runs during its copies.",
    next_step="Serve on several streams, each with its own execution context (in Triton, instances), or batch the "
    "requests. Each request then takes longer, so search for the rate that holds your budget with --p99-ms.",
)
_PLAN_WITH_LOAD = "Plan with the p99 under load, not the warm one: --p99-ms finds the highest rate within a budget."
_QUEUE = Diagnosis(
    severity="note",
    cause="Requests that arrive at random come in bunches, and wait for those ahead of them.",
    next_step=f"{_PLAN_WITH_LOAD} --gather or a lower rate shortens the queue, and so do more streams, if the outputs"
    " stay right on them.",
)
_NO_QUEUE = Diagnosis(severity="note", title="The p99 is longer under load", next_step=_PLAN_WITH_LOAD)


def idle_gpu(row: Row, peers: Peers) -> Observation | None:
    """Sets one stream that is kept busy against more."""
    if row.streams != 1 or row.offered_per_s is not None or row.soak_s or not capabilities(row.backend).on_gpu:
        return None
    usable = (each for each in peers.like(row, "streams") if _served(each) and each.status in ("ok", row.status))
    sweep = in_order(usable, ["streams"])
    if not _served(row):
        return None
    most = max(map(_served, sweep))
    enough = next(each for each in sweep if _served(each) >= NEARLY_THE_MOST * most)
    gain = _served(enough) / _served(row)
    at_least = enough.served_low_per_s or _served(enough) / ASSUMED_MARGIN
    if at_least < STREAMS_GAIN * (row.served_high_per_s or _served(row)):
        return None
    summary = f"{enough.streams} streams serve {times(gain)} as much as one"
    rates = ", ".join(f"{figure(_served(each))} on {each.streams}" for each in sweep)
    return Observation(
        code="idle-gpu",
        diagnosis=_IDLE,
        row=row,
        others=tuple(each for each in sweep if each is not row),
        recommends=enough,
        claim=f"{summary}: {figure(_served(enough))} items a second against {figure(_served(row))}.",
        summary=summary,
        evidence=(f"Items a second, by streams kept busy: {rates}.", *_costs(row, enough)),
        size=gain,
    )


def _served(row: Row) -> float:
    """Zero unless the device set the pace."""
    return (row.served_per_s or 0) if row.load_outcome == "steady" else 0


def _costs(one: Row, more: Row) -> list[str]:
    lines = []
    if one.latency_p50_ms and more.latency_p50_ms:
        lines.append(f"A request takes {ms(more.latency_p50_ms)} against {ms(one.latency_p50_ms)}, with no queue.")
    if one.gpu_memory_bytes and more.gpu_memory_bytes:
        lines.append(f"GPU memory: {size(more.gpu_memory_bytes)} against {size(one.gpu_memory_bytes)}.")
    return lines


def queueing(row: Row, peers: Peers) -> Observation | None:
    """Told once for a setting, at the lightest load that shows it. Any setting has a long queue near its limit."""
    if not _has_arrivals(row):
        return None
    warm = next(iter(WARM.rows(peers.like(row, *PHASE_COLUMNS, "streams"))), None)
    if warm is None or not warm.latency_p99_ms:
        return None
    alike = peers.like(row, *without(LOAD_COLUMNS, "gather"))
    loads = in_order(filter(_has_arrivals, alike), ["offered_per_s", "streams", "id"])
    if row is not next((each for each in loads if _is_longer(each, warm)), None):
        return None
    p99_ms, waited_ms = row.latency_p99_ms or 0, row.wait_mean_ms or 0
    penalty = p99_ms / warm.latency_p99_ms
    busy = peers.twin(row, asked_per_s=None, p99_budget_ms=None)
    summary = f"p99 is {times(penalty)} the warm one at {figure(row.offered_per_s or 0)} items a second"
    return Observation(
        code="queueing",
        diagnosis=_QUEUE if waited_ms >= WAITING_SHARE * (row.latency_mean_ms or p99_ms) else _NO_QUEUE,
        row=row,
        others=(warm,),
        claim=f"with {figure(row.offered_per_s or 0)} items a second arriving at random, the p99 is {ms(p99_ms)}, "
        f"{times(penalty)} the warm {ms(warm.latency_p99_ms)}.",
        summary=summary,
        evidence=(
            f"That is {(row.offered_per_s or 0) / _served(busy):.0%} of what is served when kept busy."
            if busy and _served(busy)
            else None,
            f"A request waits {ms(waited_ms)} on average before it is launched." if waited_ms else None,
            _loads_line(loads),
        ),
        size=penalty,
    )


def _has_arrivals(row: Row) -> bool:
    """A search's steps have no error bar, and a soak repeats another row's load."""
    return bool(row.offered_per_s and row.latency_p99_ms and row.search_step is None and row.soak_s is None)


def _is_longer(row: Row, warm: Row) -> bool:
    loaded_ms = row.latency_p99_ms or 0
    warm_ms = warm.latency_p99_ms or 0
    at_least_ms = loaded_ms if row.latency_p99_low_ms is None else row.latency_p99_low_ms
    return (
        loaded_ms >= QUEUE_PENALTY * warm_ms
        and loaded_ms - warm_ms >= MIN_QUEUE_PENALTY_MS
        and at_least_ms > (warm.latency_p99_high_ms or warm_ms)
    )


def _loads_line(loads: list[Row]) -> str | None:
    said = [
        f"{figure(row.latency_p99_ms or 0)} at {figure(row.offered_per_s or 0)} a second on "
        + counted(row.streams or 1, "stream")
        for row in loads[:_LOADS_SHOWN]
    ]
    more = f"; and {len(loads) - len(said):,} more" if len(loads) > len(said) else ""
    return f"p99 in ms: {'; '.join(said)}{more}." if len(loads) > 1 else None
