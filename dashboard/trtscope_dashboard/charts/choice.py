"""Throughput and accuracy against p99, with the limits and the best setting marked, and the rates held under load."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import plotly.graph_objects as go

from trtscope_dashboard.charts import labels, style
from trtscope_dashboard.charts.panels import grouped
from trtscope_results.choice.choose import Choice, p99_bound_ms
from trtscope_results.choice.serving import Sizing
from trtscope_results.store.schema import Row
from trtscope_results.text.figures import counted, near_one
from trtscope_results.text.labels import precision_label
from trtscope_results.text.quality import percent

_LIMIT_LINE = {"dash": "dash", "color": style.GREY}
_NO_P99 = "triangle-right"  # It points to where the p99 lies.


@dataclass(frozen=True)
class AccuracyFigure:
    label: str
    read: Callable[[Row], float | None]
    limit: Callable[[Choice], float | None] = lambda choice: None
    is_error: bool = False
    is_loss: bool = False

    def text(self, row: Row) -> str:
        value = self.read(row)
        if self.is_loss and value is not None:
            return percent(value)
        return labels.number(value) if value is None or self.is_error else near_one(value)


ACCURACY_FIGURES = {
    "loss": AccuracyFigure(
        "Quality lost (%)",
        lambda row: row.quality_loss_percent,
        lambda choice: min(map(choice.standings.loss_limit, choice.rows)),
        is_loss=True,
    ),
    "cosine": AccuracyFigure("Mean cosine", lambda row: row.eval_cosine_mean, lambda choice: choice.min_cosine),
    "worst": AccuracyFigure("Worst cosine", lambda row: row.eval_cosine_min),
    "agreement": AccuracyFigure("Top-1 agreement", lambda row: row.eval_agreement, lambda choice: choice.min_agreement),
    "accuracy": AccuracyFigure("Top-1 accuracy", lambda row: row.eval_accuracy),
    "error": AccuracyFigure("Output error", lambda row: row.output_error, lambda choice: choice.max_error, True),
}


def choice_chart(choice: Choice, budget_ms: float | None) -> go.Figure:
    rows = [row for row in choice.rows if p99_bound_ms(row) and row.items_per_s]
    y = style.value_axis("Throughput (items/s)", [row.items_per_s for row in rows], room=0.18)
    return _against_p99(
        choice, budget_ms, rows, lambda row: row.items_per_s, y, lambda row: labels.quantity(row.items_per_s, "items/s")
    )


def sizing_chart(sizings: Sequence[Sizing], names: Sequence[str]) -> go.Figure:
    """The rate that each setting holds. One that is not confirmed is hatched."""
    rates = [each.held_per_s for each in sizings]
    bars = {
        "type": "bar",
        "orientation": "h",
        "x": rates,
        "y": list(range(len(sizings))),
        "marker": {
            "color": [style.precision_colour(each.row.precision) for each in sizings],
            "pattern": {"shape": ["" if each.confirmed else "/" for each in sizings]},
        },
        "customdata": [[each.row.id] for each in sizings],
        "hovertext": [style.hover(each.row, f"p99 {labels.duration(each.p99_ms)}") for each in sizings],
    }
    ends = style.end_labels(
        rates, [labels.number(each.held_per_s) + " (not confirmed)" * (not each.confirmed) for each in sizings]
    )
    x = style.value_axis(
        "Held on one device (items/s)", rates, room=0.2 if all(each.confirmed for each in sizings) else 0.6
    )
    return style.figure([bars, ends], x, style.name_axis(names), style.lines_height(names) + 70)


def accuracy_rows(choice: Choice, shown: AccuracyFigure) -> list[Row]:
    """PyTorch's rows are left out: they are no candidates, and would squeeze the others against the axis."""
    return [row for row in choice.rows if _latency_ms(row) and shown.read(row) is not None and not row.is_baseline]


def accuracy_chart(choice: Choice, budget_ms: float | None, shown: AccuracyFigure) -> go.Figure:
    """Errors span decades, and cosines and shares lie close together, so neither axis need start at zero."""
    rows, limit = accuracy_rows(choice, shown), shown.limit(choice)
    values = [value for value in (*map(shown.read, rows), limit) if value is not None]
    if shown.is_error:
        y = style.value_axis(shown.label, values, log=min(values) > 0, room=0.18)
    else:
        room = 0.12 * (max(max(values) - min(values), (1 - min(values)) / 2) or 1e-3)
        y = style.value_axis(shown.label) | {"rangemode": "normal", "range": [min(values) - room, max(values) + room]}

    def said(row: Row) -> str:
        items = f" over {counted(row.eval_items, 'item')} of {row.eval_file}" if row.eval_items else ""
        return f"{shown.label} {shown.text(row)}{items}"

    figure = _against_p99(choice, budget_ms, rows, shown.read, y, said)
    if limit is not None:
        figure.add_hline(limit, line=_LIMIT_LINE)
        figure.add_annotation(
            x=1, xref="paper", y=_placed(limit, y), text="asked for", showarrow=False, yshift=10, xanchor="right"
        )
    return figure


def _against_p99(
    choice: Choice,
    budget_ms: float | None,
    rows: Sequence[Row],
    read: Callable[[Row], float | None],
    y: style.Spec,
    said: Callable[[Row], str],
) -> go.Figure:
    reasons = {each.row.id: each.reason for each in choice.apart}
    traces = [
        {
            "type": "scatter",
            "mode": "markers",
            "x": [_latency_ms(row) for row in rows],
            "y": [read(row) for row in rows],
            "marker": {
                "color": [style.precision_colour(row.precision) for row in rows],
                "symbol": [_symbol(row, row.id in reasons) for row in rows],
                "size": [16 if row is choice.best else 10 for row in rows],
                "opacity": 0.9,
                "line": {"width": [2 if row.id in reasons and row.status == "ok" else 0 for row in rows]},
            },
            "customdata": [[row.id] for row in rows],
            "hovertext": [style.hover(row, said(row), _latency_text(row), reasons.get(row.id, "")) for row in rows],
        }
    ]
    for group in grouped(rows, ["precision"]):
        traces.append(style.key(precision_label(*group), style.precision_colour(group[0].precision)))
    if any(row.id in reasons and style.symbol(row) == "circle" for row in rows):
        traces.append(style.key("not recommended", marker={"symbol": "circle-open"}))
    if not all(map(p99_bound_ms, rows)):
        traces.append(style.key("no p99: at its median", marker={"symbol": _NO_P99}))
    x = style.value_axis("Latency p99, upper bound (ms)", [*map(_latency_ms, rows), budget_ms], room=0.12)
    figure = style.figure(traces + style.symbol_keys(rows), x, y, height=320)
    if budget_ms is not None:
        figure.add_vline(budget_ms, line=_LIMIT_LINE, annotation={"text": "budget"}, annotation_position="bottom right")
    if (best := choice.best) and best in rows and (value := read(best)) is not None:
        text = "best (a tie)" if choice.tied else "best"
        figure.add_annotation(x=_latency_ms(best), y=_placed(value, y), text=text, showarrow=False, yshift=18)
    return figure


def _latency_ms(row: Row) -> float | None:
    """A row with too few timings for a p99 still has an accuracy to show."""
    return p99_bound_ms(row) or row.latency_p50_ms


def _latency_text(row: Row) -> str:
    if p99_bound_ms(row):
        return f"p99 at most {labels.duration(p99_bound_ms(row))}"
    return f"No p99. The median is {labels.duration(row.latency_p50_ms)}"


def _symbol(row: Row, is_apart: bool) -> str:
    shape = "circle" if p99_bound_ms(row) else _NO_P99
    return style.symbol(row, f"{shape}-open" if is_apart else shape)


def _placed(value: float, axis: style.Spec) -> float:
    """Return an annotation's coordinate. On a logarithmic axis, Plotly wants the exponent."""
    return math.log10(value) if axis.get("type") == "log" else value
