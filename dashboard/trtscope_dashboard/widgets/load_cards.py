"""What the Load page and the HTML report both show. `opens` is the Measurement page's address, or None for no links."""

from collections.abc import Sequence

from trtscope_dashboard.analysis.load_rows import knee
from trtscope_dashboard.charts import labels
from trtscope_dashboard.charts.load import busy_lines, rate_chart, shape_changes_chart, streams_chart
from trtscope_dashboard.charts.load_groups import Named, Served
from trtscope_dashboard.charts.soak import soak_chart, wrong_spans
from trtscope_dashboard.widgets.basic import parts, plots
from trtscope_dashboard.widgets.basic.markup import Content, Html, join, tag
from trtscope_dashboard.widgets.basic.standing import sentence, standing_badge
from trtscope_dashboard.widgets.basic.tables import Column, table, text
from trtscope_dashboard.widgets.page.links import row_link
from trtscope_results.comparable.latest import newest
from trtscope_results.comparable.loads import Curve, is_search_answer
from trtscope_results.store.schema import Row
from trtscope_results.text.figures import counted
from trtscope_results.text.labels import phrase

MOST_IMPORTS, MOST_SPANS = 6, 3

_Line = tuple[Curve, float | None, Served]  # With its budget and its setting.


def rate_cards(settings: Sequence[Served], asked_ms: float | None, opens: str | None) -> list[Html]:
    """A chart for each setting that was measured under random arrivals."""
    streams = [curve.streams for each in settings for curve in each.curves if curve.points]
    return [
        parts.card(
            parts.heading(each.name, _badges(each), "p99 against rate", level="h3"),
            plots.chart(rate_chart(each, each.budget_ms(asked_ms), streams), opens),
        )
        for each in settings
        if any(curve.points for curve in each.curves)
    ]


def _badges(served: Served) -> Html:
    return join(parts.case_badges(served.row), standing_badge(served.standing))


def streams_card(settings: Sequence[Served], imported: Sequence[Named], opens: str | None) -> Html | None:
    lines = [*busy_lines(settings), *imported[:MOST_IMPORTS]]
    if not lines:
        return None
    remarks = [
        "trtexec overlaps a stream's copies with its inference, and checks no outputs." if imported else None,
        f"Not drawn: {counted(len(imported) - MOST_IMPORTS, 'imported setting')}. Narrow the filters to see them."
        if len(imported) > MOST_IMPORTS
        else None,
    ]
    return parts.card(
        parts.heading("Served rate against streams", "Kept busy, so this promises no p99.", level="h3"),
        plots.chart(streams_chart(lines), opens),
        [parts.quiet(each) for each in remarks if each],
    )


def shape_changes_card(changes: Sequence[Named], opens: str | None) -> Html:
    return parts.card(
        parts.heading("A change of shape against the steady cost", "Both with plain launches.", level="h3"),
        plots.chart(shape_changes_chart(changes), opens),
    )


def soak_card(row: Row, title: Content, *aside: Content) -> Html:
    spans = wrong_spans(row)
    wrong = "; ".join(f"{round(start_s, 1):,g} to {round(end_s, 1):,g} s" for start_s, end_s in spans[:MOST_SPANS])
    more = f"; and {len(spans) - MOST_SPANS:,} more times" if spans[MOST_SPANS:] else ""
    return parts.card(
        parts.heading(title, *aside, level="h3"),
        tag("div.toned.problem.small", f"The outputs went wrong: {wrong}{more}.") if spans else None,
        parts.quiet("It was not steady, so no latency is drawn. ", row.load_note)
        if row.load_outcome != "steady"
        else None,
        plots.chart(soak_chart(row)) if row.timeline else parts.quiet("It ended before its first interval."),
    )


def rates_table(settings: Sequence[Served], asked_ms: float | None, *, linked: bool = True) -> Html:
    """A line for each count of streams."""

    def rate(row: Row, per_s: float | None) -> Content:
        return row_link(labels.number(per_s), row.id) if linked else labels.number(per_s)

    def busy(line: _Line) -> Content:
        row = line[0].busy
        return (rate(row, row.served_per_s), parts.outcome_badges(row)) if row else None

    def within(line: _Line) -> Content:
        curve, budget_ms, served = line
        if budget_ms is None or not curve.points:
            return None
        held = served.held(curve, budget_ms)
        if held and (doubt := served.doubt(curve)):
            return standing_badge(doubt), " ", rate(held.row, held.per_s)
        return tag("b", rate(held.row, held.per_s)) if held else parts.quiet("none")

    def p99(line: _Line) -> Content:
        curve, budget_ms, served = line
        held = served.held(curve, budget_ms)
        return labels.number(held.p99_ms) if held else None

    def turn(line: _Line) -> Content:
        bend = knee(line[0].points)
        return ("at most " * bend.may_be_lower, rate(bend.row, bend.row.offered_per_s)) if bend else None

    def memory(line: _Line) -> Content:
        return labels.size(
            max(filter(None, (row.gpu_memory_bytes for row in line[0].rows if row.is_timed)), default=None)
        )

    def title(each: Served) -> Content:
        budget_ms = each.budget_ms(asked_ms)
        budget = None if budget_ms is None else (" ", parts.quiet(f"· p99 budget {budget_ms:g} ms"))
        return each.name, _badges(each), budget

    columns: list[Column[_Line]] = [
        Column("Streams", lambda line: phrase("streams", line[0].streams), "whole"),
        Column("Within the budget (items/s)", within, "number"),
        Column("Its p99 at most (ms)", p99, "number"),
        Column("Knee (items/s)", turn, "number"),
        Column("Kept busy (items/s)", busy, "number"),
        Column("GPU memory", memory, "number"),
        text("Remarks", lambda line: (said := _remarks(*line)) and parts.quiet(said)),
    ]
    groups = [(title(each), [(curve, each.budget_ms(asked_ms), each) for curve in each.curves]) for each in settings]
    return table(columns, groups=groups)


def _remarks(curve: Curve, budget_ms: float | None, served: Served) -> str:
    standing = served.standings.of(curve.row)
    if standing.is_wrong or served.doubt(curve) or (standing.is_current and not curve.row.is_timed):
        return f"{sentence(standing)}."
    if not curve.points:
        return ""
    if budget_ms is None:
        return _highest_rate(curve)
    held = curve.held(budget_ms)
    answers = [row for row in curve.points if is_search_answer(row) and row.p99_budget_ms == budget_ms]
    if held is None:
        return (answers and newest(answers).load_note) or "No measured rate is shown to hold it."
    said = [
        None if held.confirmed else "From one process.",
        None if answers else "Not searched for: a higher rate may hold.",
        f"Held through a {held.soak.soak_s:g} s soak." if held.soak else None,
    ]
    return " ".join(filter(None, said))


def _highest_rate(curve: Curve) -> str:
    row = next((row for row in reversed(curve.points) if row.latency_p99_ms), None)
    if row is None:
        return curve.points[0].load_note or ""
    p99, rate = labels.duration(row.latency_p99_ms), labels.quantity(row.offered_per_s, "items/s")
    return f"The p99 is {p99} at {rate}. Give a budget for the rate that holds it."
