"""The board: a line for each model and device, with the setting to ship, what it gains and what it loses."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence

from trtscope_dashboard.analysis.alerts.incidents import Incident
from trtscope_dashboard.charts import labels
from trtscope_dashboard.queries.summaries import Line, OnDevice
from trtscope_dashboard.widgets.basic import parts
from trtscope_dashboard.widgets.basic.markup import Content, Html, tag
from trtscope_dashboard.widgets.basic.tables import Column, table, text
from trtscope_dashboard.widgets.page.links import no_link
from trtscope_results.capabilities import TORCH, TORCH_COMPILE
from trtscope_results.choice.answer import FP32, NO_LOAD_HELD
from trtscope_results.choice.remarks import wrong_elsewhere_warning
from trtscope_results.standing.wording import NOT_PROVEN, Standing
from trtscope_results.store.series import series_id
from trtscope_results.text.figures import counted, near_one, times
from trtscope_results.text.labels import phrase
from trtscope_results.text.quality import TOO_FEW_ITEMS, percent

Link = Callable[..., Html]  # `links.link`, or `links.no_link`.

NOT_MEASURED = "not measured"

_RATE_MEANINGS = {
    "peak": "One stream, with no copies and no queue. No server is known to reach it.",
    "busy": "With every stream kept busy, so with no promise of a latency.",
    "held": "Under random arrivals, within this p99.",
}
_GENERATED = "Its outputs were checked on generated inputs alone. Measure it with your data in --eval."


def board_table(
    devices: Sequence[OnDevice], trends: Mapping[str, Sequence[float | None]], incidents: Sequence[Incident], link: Link
) -> Html:
    """Each device's line is for the size of item that was measured most there."""
    places = [{(row.model, row.device) for row in incident.rows} for incident in incidents]

    def name(each: OnDevice) -> Content:
        line = each.main
        size = line.choice.shapes_label if each.lines[1:] else None
        device = phrase("device", line.choice.device)
        return link(tag("b", line.model), "model", model=line.model), _below(" · ".join(filter(None, (device, size))))

    def trend(each: OnDevice) -> Content:
        series = each.main.shown and series_id(each.main.shown)
        values = trends.get(series or "", ())
        if len(values) < 2 or not any(values):
            return None
        return link(_sparkline(values), "history", model=each.main.model, series=series)

    def state(each: OnDevice) -> Content:
        count = sum((each.main.model, each.main.choice.device) in own for own in places)
        marks = [
            parts.badge(counted(count, "incident"), "problem") if count else None,
            *fault_badges(each.not_ok),
        ]
        return [tag("div", mark) for mark in marks if mark] or parts.badge("nothing", "good")

    def of_its_main_line(column: Column[Line]) -> Column[OnDevice]:
        return Column(column.title, lambda each: column.cell(each.main), column.look)

    columns: list[Column[OnDevice]] = [
        text("Model and device", name),
        *map(of_its_main_line, answer_columns(link)),
        Column("Latency trend", trend),
        Column("What broke", state),
    ]
    return tag("div.board", table(columns, devices, follows_first_link=link is not no_link))


def answers_table(lines: Sequence[Line], link: Link) -> Html:
    """One model's answers, for every device and size of item."""

    def place(line: Line) -> Content:
        return tag("b", phrase("device", line.choice.device)), _below(line.choice.shapes_label)

    return tag("div.board", table([text("Device", place), *answer_columns(link)], lines))


def answer_columns(link: Link) -> list[Column[Line]]:
    def setting(line: Line) -> Content:
        if best := line.answer.best:
            name = link(tag("b", parts.dot(best.warm.precision), best.setting), "measurement", id=best.row.id)
            warning = wrong_elsewhere_warning(best.row, line.choice)
            return name, warning and tag("div", parts.badge("soak it first", "warning", warning))
        if row := line.unchecked:
            mark = parts.badge("not recommended: outputs unchecked", "warning")
            return link(parts.setting(row), "measurement", id=row.id), tag("div", mark)
        return line.answer.advice.headline

    return [
        Column("Ship", setting, "long.ship"),
        Column("Latency p50", _latency, "number"),
        Column("Items a second", _rate, "number"),
        Column("Over FP32", _over_fp32, "number"),
        Column("Over PyTorch", _over_torch, "number"),
        Column("Quality loss", _loss),
    ]


def fault_badges(faults: Iterable[Standing]) -> list[Html]:
    counts = Counter((each.wording.excluded, each.wording.tone) for each in faults)
    return [parts.badge(f"{count:,} {name}", tone) for (name, tone), count in sorted(counts.items())]


def gain(ratio: float) -> str:
    return times(ratio).replace("x", labels.TIMES)


def _doubted_gain(ratio: float, doubt: str | None) -> Content:
    return (gain(ratio), _below(doubt)) if doubt else tag("b", gain(ratio))


def _below(*words: Content) -> Html:
    return tag("div.quiet.small", *words)


def _latency(line: Line) -> Content:
    if not (row := line.shown):
        return None
    if row.latency_p50_ms is None:
        return labels.duration(row.compute_p50_ms), _below("compute")
    is_gathered = line.answer.best and line.answer.best.row.gather and (row.batch_size or 1) > 1
    return labels.duration(row.latency_p50_ms), _below("a full batch") if is_gathered else None


def _rate(line: Line) -> Content:
    if not (best := line.answer.best):
        return (labels.number(line.unchecked.items_per_s), _below("peak")) if line.unchecked else None
    kind = f"held, p99 {line.budget_ms:g} ms" if best.rate_kind == "held" and line.budget_ms else best.rate_kind
    unsure = _below("not confirmed") if best.rate_kind != "peak" and not best.confirmed else None
    missed = _below(parts.badge(NO_LOAD_HELD, "warning")) if best.missed_under_load else None
    return labels.number(best.per_s), _below(tag("abbr", kind, title=_RATE_MEANINGS[best.rate_kind])), unsure or missed


def _over_fp32(line: Line) -> Content:
    if not (best := line.answer.best):
        return None
    if best.gain_over_fp32:
        return _doubted_gain(best.gain_over_fp32, best.gain_doubts.get(FP32))
    return parts.quiet("it is FP32" if best.warm.precision == "fp32" else NOT_MEASURED)


def _over_torch(line: Line) -> Content:
    if not (best := line.answer.best):
        return None
    eager, compiled, doubts = best.gain_over_torch, best.gain_over_torch_compile, best.gain_doubts
    over_eager = _doubted_gain(eager, doubts.get(TORCH.name)) if eager else parts.quiet(NOT_MEASURED)
    if not compiled:
        return over_eager
    return over_eager, _below(", ".join(filter(None, (f"{gain(compiled)} compiled", doubts.get(TORCH_COMPILE.name)))))


def _loss(line: Line) -> Content:
    if not (best := line.answer.best):
        return None
    if loss := best.quality_loss:
        lost = tag("b", percent(loss.percent) if loss.percent > 0 else "none")
        doubt = tag("div", parts.badge(TOO_FEW_ITEMS, "warning", f"It {loss}.")) if loss.too_few_items else None
        return lost, " ", parts.quiet(f"of {loss.metric}"), doubt
    if not best.accuracy_proven:
        return parts.badge(NOT_PROVEN.lower(), "warning", _GENERATED)
    error, agreement = best.warm.output_error, best.warm.eval_agreement
    if agreement is not None:
        return f"agreement {near_one(agreement)}", _below("in top-1")
    return parts.quiet(NOT_MEASURED), None if error is None else _below(f"output error {labels.number(error)}")


def _sparkline(values: Sequence[float | None]) -> Html:
    """A bar from zero for each run, and a gap for one that gave no latency."""
    known = [value for value in values if value]
    said = f"{counted(len(values), 'run')}: from {labels.duration(known[0])} to {labels.duration(known[-1])}"
    bars = [tag("span", style=f"height:{(value or 0) / max(known):.0%}") for value in values]
    return tag("span.sparkline", bars, title=said, role="img", aria_label=said)
