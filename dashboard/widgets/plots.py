"""Charts on a page."""

from typing import Any

import plotly.graph_objects as go
import streamlit as st

from dashboard.widgets.markup import Content, show
from dashboard.widgets.parts import heading

_CONFIG = {
    "displaylogo": False,
    "modeBarButtons": [["toImage", "resetScale2d"]],
    "toImageButtonOptions": {"filename": "trtscope", "scale": 2},
}


def grid(count: int) -> Any:
    """Room for so many charts: two abreast where they fit."""
    return st.grid(min(count, 2) or 1, min_column_width=480)


def plot(figure: go.Figure, key: str, title: str, *aside: Content, below: Content = None, opens: bool = True) -> None:
    """A chart in a titled frame. A click on a point that carries a row's id opens that measurement."""
    with st.container(border=True, gap="xsmall", height="stretch"):
        show(heading(title, *aside, level="h3"))
        if opens and any(trace.customdata is not None for trace in figure.data):
            event = st.plotly_chart(figure, key=key, config=_CONFIG, on_select="rerun", selection_mode="points")
            for point in event["selection"]["points"]:
                if point.get("customdata"):
                    st.switch_page(st.session_state["_pages"]["measurement"], query_params={"id": _id_of(point)})
        else:
            st.plotly_chart(figure, key=key, config=_CONFIG)
        if below:
            show(below)


def _id_of(point: dict[str, Any]) -> str:
    return str(point["customdata"][0])
