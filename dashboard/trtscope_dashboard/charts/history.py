"""One series over time, with its levels, their noise band, and its steps."""

from collections.abc import Sequence
from datetime import datetime
from itertools import pairwise

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from trtscope_dashboard.analysis.steps.detect import POINTS_NEEDED, Step, middle, relative_noise
from trtscope_dashboard.charts import labels, style
from trtscope_results.store.notes import Note
from trtscope_results.store.schema import TIMED

_BAND_NOISES = 2
_GAP_BREAKS_LINE = 4  # times the usual gap
_SHORTFALL_SYMBOLS = {"overloaded": "triangle-up", "no rate found": "square-open", "host too slow": "hourglass"}


def history_chart(
    points: pd.DataFrame,
    usable: pd.DataFrame,
    steps: Sequence[Step],
    title: str,
    colour: str,
    retracted: pd.DataFrame,
    notes: Sequence[Note],
    failures: pd.DataFrame,
) -> go.Figure:
    """Draw a series over time. `usable` are the ok points that have a value, which steps' positions count.

    `retracted` points are not among `points`, nor are `failures`: the case's rows that are in no series of its own.
    `notes` are marked when they were written, or at the last run if later, so that they do not squeeze the runs.
    """
    times, values = list(usable["measured_at"]), usable["value"].to_numpy()
    traces: list[style.Spec] = []
    if len(values) >= POINTS_NEEDED:
        margin = 1 + _BAND_NOISES * relative_noise(values)
        for start, end in pairwise([0, *(step.position for step in steps), len(values)]):
            level, first, last = middle(values[start:end]), times[start], times[end - 1]
            x, y = [first, last, last, first], [level * margin] * 2 + [level / margin] * 2
            traces.append(
                {
                    "x": x,
                    "y": y,
                    "fill": "toself",
                    "fillcolor": colour,
                    "opacity": 0.2,
                    "mode": "none",
                    "hoverinfo": "skip",
                }
            )
        traces.append(style.key("Level and noise band", colour, {"symbol": "square", "opacity": 0.3, "size": 14}))

    known = points["value"].where(points.index.isin(usable.index))
    gaps = points["measured_at"].diff()
    for _, stretch in points.assign(value=known).groupby((gaps > _GAP_BREAKS_LINE * gaps.median()).cumsum()):
        traces.append(
            _dots(stretch, {"color": colour, "size": 5 if len(points) > 60 else 8})
            | {"mode": "lines+markers", "line": {"color": colour, "width": 1}}
        )
    invalid = points[points["status"] == "invalid"]
    if len(invalid):
        traces.append(
            _dots(invalid, {"color": style.ALARM, "symbol": "x", "size": 9})
            | {"name": "Invalid output", "showlegend": True}
        )
    failed = pd.concat([points[~points["status"].isin(TIMED)], failures])
    if len(failed):  # They have no value, so they stand along the top on an axis of their own.
        marks = _dots(failed, {"color": style.ALARM, "symbol": "triangle-down", "size": 9})
        traces.append(marks | {"y": np.ones(len(failed)), "yaxis": "y2", "name": "No timings", "showlegend": True})
    for name, short in points[points["status"] == "ok"].groupby("shortfall", observed=True):
        look = {
            "color": style.GREY if name == "host too slow" else style.ALARM,
            "symbol": _SHORTFALL_SYMBOLS[str(name)],
            "size": 9,
        }
        marks = _dots(short.assign(status=name, value=np.nan), look)
        traces.append(
            marks | {"y": np.ones(len(short)), "yaxis": "y2", "name": str(name).capitalize(), "showlegend": True}
        )
    if len(retracted):  # Along the top too: a wild value would flatten the rest.
        marks = _dots(retracted, {"color": style.GREY, "symbol": "circle-open", "size": 9})
        traces.append(
            marks
            | {"y": np.ones(len(retracted)), "yaxis": "y2", "name": "Retracted (not to scale)", "showlegend": True}
        )
    marked = [*points["measured_at"], *failed["measured_at"], *retracted["measured_at"]]
    if notes:
        traces.append(_note_marks(notes, max(marked)))

    axis = {"title": {"text": title}, "showgrid": True, "exponentformat": "none"}
    dates: style.Spec = {"title": {"text": "Date (UTC)"}, "type": "date"}
    if len(points) < POINTS_NEEDED:  # Left alone, Plotly would zoom in on microseconds, and on nothing.
        day = pd.Timedelta(days=1)
        dates["range"] = [min(marked) - day, max(marked) + day]
        axis = style.value_axis(title, values.tolist(), room=0.3)
    top = {"overlaying": "y", "range": [0, 1.03], "visible": False}
    figure = style.figure(traces, dates, axis, height=340, yaxis2=top)
    for step in steps[-12:]:
        figure.add_shape(
            type="line",
            x0=times[step.position],
            x1=times[step.position],
            y0=0,
            y1=1,
            yref="paper",
            line={"color": style.GREY, "dash": "dot", "width": 1},
        )
        figure.add_annotation(
            x=times[step.position],
            y=1,
            yref="paper",
            text=f"{step.change_percent:+.0f}%{'' if step.confirmed else '?'}",
            showarrow=False,
            xanchor="right",
        )
    return figure


def _note_marks(notes: Sequence[Note], last_run: datetime) -> style.Spec:
    said = [(f"{note.kind.capitalize()}, by {note.who}", labels.moment(note.made_at), note.why) for note in notes]
    return {
        "x": [min(note.made_at, last_run) for note in notes],
        "y": np.full(len(notes), 0.04),
        "yaxis": "y2",
        "mode": "markers",
        "marker": {"color": style.ACCENT, "symbol": "diamond", "size": 10},
        "hovertext": ["<br>".join(style.literal(labels.shorten(line, 80)) for line in lines) for lines in said],
        "name": "Note",
        "showlegend": True,
    }


def _dots(points: pd.DataFrame, marker: style.Spec) -> style.Spec:
    said = zip(points["measured_at"], points["value"], points["status"], strict=True)
    return {
        "x": points["measured_at"],
        "y": points["value"],
        "mode": "markers",
        "marker": marker,
        "customdata": [[row_id] for row_id in points["id"]],
        "hovertext": [f"{labels.moment(time)}<br>{labels.number(value)}, {status}" for time, value, status in said],
    }
