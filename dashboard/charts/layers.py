"""Where an engine's time goes, layer by layer."""

from collections import Counter
from collections.abc import Sequence

import plotly.graph_objects as go

from collector.store.schema import Layer
from dashboard.charts import labels, style

MAX_LINES = 12
NAME_LENGTH = 34


def slowest_layers_chart(layers: Sequence[Layer]) -> go.Figure:
    timed = sorted((layer for layer in layers if layer.time_ms is not None), key=lambda layer: -(layer.time_ms or 0))
    lines = [(layer.name, {layer.precision: layer.time_ms or 0.0}) for layer in timed]
    return _stacks(lines, timed=True)


def layer_kinds_chart(layers: Sequence[Layer]) -> go.Figure:
    """Time by kind of layer and by type; where nothing was profiled, the count of layers."""
    timed = any(layer.time_ms is not None for layer in layers)
    kinds: dict[str, dict[str | None, float]] = {}
    for layer in layers:
        amounts = kinds.setdefault("Reformat" if layer.reformat else layer.kind or "Unknown kind", {})
        amounts[layer.precision] = amounts.get(layer.precision, 0) + ((layer.time_ms or 0) if timed else 1)
    return _stacks(sorted(kinds.items(), key=lambda kind: -sum(kind[1].values())), timed=timed)


def _stacks(lines: Sequence[tuple[str, dict[str | None, float]]], *, timed: bool) -> go.Figure:
    """The first lines as bars in their precisions' colours, each with its share of all the lines."""
    whole = sum(sum(amounts.values()) for _, amounts in lines) or 1
    shown = lines[:MAX_LINES]
    precisions = Counter(precision for _, amounts in shown for precision in amounts)
    traces = [
        {
            "type": "bar",
            "orientation": "h",
            "name": style.literal(labels.precision_name(precision)),
            "showlegend": True,
            "y": list(range(len(shown))),
            "x": [amounts.get(precision) for _, amounts in shown],
            "width": 0.66,
            "marker": {"color": style.precision_colour(precision)},
            "hovertext": [
                f"{style.wrapped(name, 70)}<br>{labels.quantity(amounts.get(precision), 'ms' if timed else 'layers')}"
                for name, amounts in shown
            ],
        }
        for precision in sorted(precisions, key=lambda precision: labels.order("precision", precision))
    ]
    totals = [sum(amounts.values()) for _, amounts in shown]
    traces.append(style.end_labels(totals, [f"{total / whole:.1%}" for total in totals]))
    names = [labels.shorten(name, NAME_LENGTH) for name, _ in shown]
    x = style.value_axis("Profiled time (ms)" if timed else "Layers (count)", totals, room=0.2)
    return style.figure(traces, x, style.name_axis(names, NAME_LENGTH), 100 + 26 * len(names), barmode="stack")
