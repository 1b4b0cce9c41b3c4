"""The Load page's charts: p99 against rate, served rate against streams, and the cost of a shape change."""

import math
from collections.abc import Sequence

import plotly.graph_objects as go
from msgspec.structs import replace

from trtscope_dashboard.analysis.load_rows import knee
from trtscope_dashboard.charts import labels, style
from trtscope_dashboard.charts.latency import error_bars, size_axis
from trtscope_dashboard.charts.load_groups import Named, Served
from trtscope_dashboard.charts.metrics import METRICS, Metric
from trtscope_dashboard.charts.style import Spec
from trtscope_results.comparable.loads import Curve
from trtscope_results.store.schema import Row
from trtscope_results.text.labels import phrase

_P99 = METRICS["latency"].at("p99")
_WIDE_RATES = 100  # The highest over the lowest. Past this, a linear axis would crowd the low rates together.

_KNEE: Spec = {"symbol": "circle-open", "size": 20, "line": {"width": 1.5}}
_FOUND: Spec = {"symbol": "star", "size": 15, "line": {"width": 0}}
_STRIP: Spec = {
    "domain": [0.91, 1],
    "range": [-1, 1],
    "tickvals": [0],
    "ticktext": ["no p99"],
    "showgrid": False,
    "zeroline": False,
    "fixedrange": True,
}
_STRIP_GROUND: Spec = {
    "type": "rect",
    "xref": "paper",
    "yref": "paper",
    "x0": 0,
    "x1": 1,
    "y0": 0.91,
    "y1": 1,
    "fillcolor": style.GREY,
    "opacity": 0.14,
    "line": {"width": 0},
    "layer": "below",
}

_MARKS = (
    ("steady_latency_p50_ms", "The shape stays", "circle", style.OTHER_COLOURS[1]),
    ("latency_p50_ms", "The shape changes", "diamond", style.OTHER_COLOURS[2]),
)


def rate_chart(served: Served, budget_ms: float | None, streams: Sequence[int] = ()) -> go.Figure:
    """A rate that has no p99 stands in a strip above the axis. `streams` keeps the colours alike across charts."""
    drawn = [curve for curve in served.curves if curve.points]
    places = sorted({*streams, *(curve.streams for curve in drawn)})
    if len(places) > len(style.OTHER_COLOURS):
        places = [curve.streams for curve in drawn]
    traces, keys, marks = [], [], {}
    for curve in drawn:
        turn, place = divmod(places.index(curve.streams), len(style.OTHER_COLOURS))
        colour, dash = style.OTHER_COLOURS[place], style.DASHES[turn % len(style.DASHES)]
        held, doubt = served.held(curve, budget_ms), served.doubt(curve)
        traces += [_line(curve, colour, dash), _without_p99(curve, colour)]
        bend = knee(curve.points)
        ring = (bend.row if bend else None, "knee, or below" if bend and bend.may_be_lower else "knee", _KNEE)
        for row, name, marker in (ring, (held.row if held and not doubt else None, "rate found", _FOUND)):
            if row:
                marks[name] = marker
                traces.append(_points([row], name.capitalize()) | {"marker": marker | {"color": colour}})
        found = f": {labels.number(held.per_s)}/s" if held else ""
        found += f" ({doubt.mark})" if doubt and doubt.mark else ""
        keys.append(style.key(phrase("streams", curve.streams) + found, colour, dash=dash))
    points = [row for curve in drawn for row in curve.points]
    keys += [style.key(name, marker=marker | {"size": 11}) for name, marker in marks.items()]
    keys += style.symbol_keys(points)
    if any(_has_too_few(row) for row in points):
        keys.append(style.key("too few requests", marker={"symbol": "circle-open"}))

    warm_ms = served.warm.latency_p99_ms if served.warm else None
    levels = [_level(budget_ms, "budget", style.ALARM, "dash"), _level(warm_ms, "warm p99", style.GREY, "dot")]
    values = [budget_ms, warm_ms, *(row.latency_p99_ms for row in points)]
    y = style.value_axis("Latency p99 (ms, logarithmic)", values, log=True, room=0.02)
    rates = [row.offered_per_s or 0 for row in points]
    is_wide = bool(rates) and max(rates) > _WIDE_RATES * min(rates)
    x = style.value_axis(f"Offered rate (items/s{', logarithmic' * is_wide})", rates, log=is_wide, room=0.04)
    layout: Spec = {"shapes": [each[0] for each in levels if each], "annotations": [each[1] for each in levels if each]}
    if any(row.latency_p99_ms is None for row in points):
        y["domain"], layout["yaxis2"] = [0, 0.88], _STRIP
        layout["shapes"].append(_STRIP_GROUND)
    return style.figure([each for each in traces if each["x"]] + keys, x, y, 400, **layout)


def _points(rows: Sequence[Row], *lines: str) -> Spec:
    return {
        "type": "scatter",
        "mode": "markers",
        "x": [row.offered_per_s for row in rows],
        "y": [row.latency_p99_ms for row in rows],
        "customdata": [[row.id] for row in rows],
        "hovertext": [style.hover(row, _say(_P99, row), *lines) for row in rows],
    }


def _say(metric: Metric, row: Row) -> str:
    reading = metric.read(row)
    return metric.say(reading) if reading else ""


def _line(curve: Curve, colour: str, dash: str) -> Spec:
    """Draw a curve, with a gap at a rate that has no p99. A search's steps are short runs, so they are smaller."""
    rows = curve.points
    return _points(rows) | {
        "mode": "lines+markers",
        "error_y": error_bars([_P99.read(row) for row in rows], colour),
        "line": {"color": colour, "width": 1.8, "dash": dash},
        "marker": {
            "color": colour,
            "opacity": 1,
            "symbol": [style.symbol(row) for row in rows],
            "size": [10 if row.status == "invalid" else 5 if row.search_step else 8 for row in rows],
            "line": {"width": 0},
        },
    }


def _has_too_few(row: Row) -> bool:
    return row.latency_p99_ms is None and style.symbol(row) == "circle"


def _without_p99(curve: Curve, colour: str) -> Spec:
    rows = [row for row in curve.points if row.latency_p99_ms is None]
    symbols = ["circle-open" if _has_too_few(row) else style.symbol(row) for row in rows]
    return _points(rows) | {
        "y": [0] * len(rows),
        "yaxis": "y2",
        "marker": {"color": colour, "size": 10, "symbol": symbols, "line": {"color": colour, "width": 1.5}},
    }


def _level(time_ms: float | None, name: str, colour: str, dash: str) -> tuple[Spec, Spec] | None:
    """A line across a logarithmic axis, and its label."""
    if not time_ms:
        return None
    line = {"color": colour, "width": 1.2, "dash": dash}
    is_budget = name == "budget"
    return (
        {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": time_ms, "y1": time_ms, "line": line},
        {
            "text": f"{name} {labels.duration(time_ms)}",
            "xref": "paper",
            "x": 0 if is_budget else 1,
            "xanchor": "left" if is_budget else "right",
            "y": math.log10(time_ms),
            "yanchor": "bottom" if is_budget else "top",
            "showarrow": False,
        },
    )


def busy_lines(settings: Sequence[Served]) -> list[Named]:
    """Each setting's rows whose streams were kept busy. One that another row shows to be wrong is drawn as invalid."""

    def busy(served: Served) -> list[Row]:
        rows = [curve.busy for curve in served.curves if curve.busy]
        return [replace(row, status="invalid") if served.standings.of(row).is_wrong else row for row in rows]

    lines = (Named(each.marked(each.name), busy(each)) for each in settings)
    return [line for line in lines if line.rows]


def streams_chart(lines: Sequence[Named]) -> go.Figure:
    """trtexec's throughput is over all its streams, so it stands beside our served rate."""
    traces, rates = [], []
    seen: list[str] = []
    names = [("trtexec: " if line.rows[0].is_imported else "") + line.name for line in lines]
    for line, name in zip(lines, labels.shorten_apart(names, style.LONGEST_KEY), strict=True):
        first, colour = line.rows[0], style.precision_colour(line.rows[0].precision)
        metric, place = METRICS["throughput" if first.is_imported else "served"], seen.count(colour)
        dash, symbol = style.DASHES[place % len(style.DASHES)], style.SYMBOLS[place % len(style.SYMBOLS)]
        readings = [metric.read(row) for row in line.rows]
        rates += [reading.high or reading.value for reading in readings if reading]
        traces.append(
            {
                "type": "scatter",
                "mode": "lines+markers",
                "x": [row.streams or 1 for row in line.rows],
                "y": [reading and reading.value for reading in readings],
                "error_y": error_bars(readings, colour),
                "line": {"color": colour, "width": 1.2 if first.is_imported else 2, "dash": dash},
                "marker": {
                    "color": colour,
                    "size": [12 if row.status == "invalid" else 9 for row in line.rows],
                    "symbol": [style.symbol(row, symbol) for row in line.rows],
                    "line": {"width": 0},
                },
                "customdata": [[row.id] for row in line.rows],
                "hovertext": [style.hover(row, _say(metric, row) if row.is_imported else "") for row in line.rows],
            }
        )
        traces.append(style.key(name, colour, {"symbol": "diamond-open" if first.is_imported else symbol}, dash))
        seen.append(colour)
    rows = [row for line in lines for row in line.rows]
    x = size_axis("Streams", [row.streams or 1 for row in rows])
    keys = style.symbol_keys([row for row in rows if not row.is_imported])
    return style.figure(traces + keys, x, style.value_axis("Served (items/s)", rates), 400)


def shape_changes_chart(changes: Sequence[Named]) -> go.Figure:
    """A line for each row, on one logarithmic axis."""
    rows, names = [each.rows[0] for each in changes], [each.name for each in changes]
    joins: style.Spec = {
        "type": "scatter",
        "mode": "lines",
        "x": [time_ms for row in rows for time_ms in (row.steady_latency_p50_ms, row.latency_p50_ms, None)],
        "y": [place for place in range(len(rows)) for _ in range(3)],
        "line": {"color": style.GREY, "width": 1.5},
        "hoverinfo": "skip",
    }
    marks: list[style.Spec] = [
        {
            "type": "scatter",
            "mode": "markers",
            "name": name,
            "showlegend": True,
            "x": [getattr(row, column) for row in rows],
            "y": list(range(len(rows))),
            "marker": {"symbol": symbol, "color": colour, "size": 11},
            "customdata": [[row.id] for row in rows],
            "hovertext": [style.hover(row, f"{name}: {labels.duration(getattr(row, column))}") for row in rows],
        }
        for column, name, symbol, colour in _MARKS
    ]
    ends = [max(row.latency_p50_ms or 0, row.steady_latency_p50_ms or 0) for row in rows]
    texts = [f"  {labels.duration(row.latency_p50_ms)}{labels.over_steady(row, ', {}')}" for row in rows]
    times = [getattr(row, column) for row in rows for column, *_ in _MARKS]
    x = style.value_axis("Latency p50 (ms, logarithmic)", times, log=True, room=0.3)
    traces = [joins, *marks, style.end_labels(ends, texts)]
    return style.figure(traces, x, style.name_axis(names), 110 + style.lines_height(names))
