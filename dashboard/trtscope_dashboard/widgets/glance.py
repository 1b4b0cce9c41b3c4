"""The Overview's pictures: one model's latency by precision, batch size and device, and cold against warm."""

from collections import Counter
from collections.abc import Sequence

import plotly.graph_objects as go
import streamlit as st

from trtscope_dashboard.charts import glance, startup
from trtscope_dashboard.charts.latency import latency_chart
from trtscope_dashboard.charts.metrics import METRICS
from trtscope_dashboard.charts.panels import grouped, make_panels
from trtscope_dashboard.widgets.basic import parts, plots
from trtscope_dashboard.widgets.basic.markup import Content, Html, show, tag
from trtscope_dashboard.widgets.basic.standing import standing_lines
from trtscope_dashboard.widgets.page.links import address, link
from trtscope_results.comparable.alike import (
    ENGINE_SETTING_COLUMNS,
    PRECISION_COLUMNS,
    SOFTWARE_COLUMNS,
    key_of,
    without,
)
from trtscope_results.comparable.latest import newest
from trtscope_results.phases import WARM
from trtscope_results.standing.rules import Standings
from trtscope_results.store.schema import Row
from trtscope_results.text.labels import DATA_FILES, departures, describe, differing, in_order, phrase, unusual
from trtscope_results.text.shape_labels import ShapeLabels

MOST_DEVICES = 4

_WORK = ("model", "item_shapes", "source", "backend")
# Bars that stand side by side share these, or a dynamic engine's INT8 would be read against a fixed one's FP16.
_ENGINE = without(ENGINE_SETTING_COLUMNS, *PRECISION_COLUMNS, "batch_size", "host", "device", "power_mode")


def show_glance(rows: Sequence[Row], standings: Standings) -> None:
    """Chart the usual rows of every phase, opening on the model and device that have the most."""
    groups = grouped([row for row in WARM.rows(rows) if row.is_timed], (*_WORK, "device"))
    if not groups:
        return
    shapes, place = (
        ShapeLabels(rows),
        ("device", "source", *differing([each[0] for each in groups], ["backend"])),
    )
    subjects = {
        " · ".join(filter(None, (row.model, shapes(row), departures(row, place)))): group
        for group in groups
        for row in group[:1]
    }
    name = st.query_params.get("pictured", "")
    if name not in subjects:
        name = max(subjects, key=lambda name: len(subjects[name]))
    own = subjects[name]
    is_one_of_several = len({(group[0].model, group[0].device) for group in groups}) > 1
    parts.section("At a glance", name + (". Pick a model or a device above for another." if is_one_of_several else ""))
    work = [row for row in rows if all(getattr(row, name) == getattr(own[0], name) for name in _WORK)]
    on_device = [row for row in work if row.device == own[0].device]
    show(tag("div.cards.glance", _by_batch(own), _by_device(own, work), cold_and_warm_card(on_device)))
    if lines := standing_lines(own, standings):
        show(lines)


def _by_batch(own: Sequence[Row]) -> Html:
    panel = make_panels(own, "batch_size", "precision")[0]
    figure = latency_chart(panel, METRICS["latency"].fair_to(panel.rows))
    if panel.is_curve:
        figure.update_layout(height=glance.HEIGHT)
    title = link("By precision and batch size", "latency", model=own[0].model, device=own[0].device)
    return _card(title, describe(own[0], panel.shared_settings), figure)


def _by_device(own: Sequence[Row], work: Sequence[Row]) -> Html:
    """Compare devices at the pictured device's commonest settings, and the batch size that most of them have."""
    own = max(grouped(own, _ENGINE), key=len)
    pictured = {row.precision: row for row in _one_of_each(own, "precision")}
    alike = [
        row
        for row in WARM.rows(work)
        if row.is_timed
        and key_of(row, _ENGINE) == key_of(own[0], _ENGINE)
        and _settings(row) == _settings(pictured.get(row.precision, row))
    ]
    batch = _commonest_batch(alike)
    groups = grouped([row for row in alike if row.batch_size == batch], ["device"])
    shown = sorted(groups, key=lambda group: (group[0].device != own[0].device, -len(group)))[:MOST_DEVICES]
    rows = [row for group in shown for row in _one_of_each(_on_newest_software(group), "precision")]
    more = f", {len(shown)} of {len(groups)} devices" if len(shown) < len(groups) else ""
    figure = glance.devices_chart(rows, METRICS["latency"].fair_to(rows))
    title = link("By device", "latency", model=own[0].model, axis="device")
    return _card(title, phrase("batch_size", batch) + more, figure)


def cold_and_warm_card(work: Sequence[Row]) -> Html | None:
    """Draw the rows of every phase of one model, size of item and device, at their starts' commonest batch size.

    A bar is named by its precision alone, so PyTorch's are drawn only where there is no engine.
    """
    started = [setup for setup in startup.make_setups(work) if WARM.name in setup.phases]
    timed = [row for setup in started if (row := setup.phases[WARM.name]).is_timed]
    if not (own := [row for row in timed if not row.is_baseline] or timed):
        return None
    batch = _commonest_batch(own)
    warm = {row.id for row in _one_of_each([row for row in own if row.batch_size == batch], "precision")}
    setups = [setup for setup in started if setup.phases[WARM.name].id in warm]
    title = link("Cold against warm", "cold-start", model=own[0].model, device=own[0].device)
    return _card(title, phrase("batch_size", batch), glance.cold_and_warm_chart(setups))


def _settings(row: Row) -> str:
    return describe(row, [name for name in (*unusual(row), *DATA_FILES) if name != "power_mode"])


def _on_newest_software(rows: Sequence[Row]) -> list[Row]:
    software = key_of(newest(rows), SOFTWARE_COLUMNS)
    return [row for row in rows if key_of(row, SOFTWARE_COLUMNS) == software]


def _one_of_each(rows: Sequence[Row], column: str) -> list[Row]:
    return [newest(group) for group in grouped(rows, [column])]


def _commonest_batch(rows: Sequence[Row]) -> int | None:
    """Return the commonest batch size, and the smallest in a tie."""
    return Counter(row.batch_size for row in in_order(rows, ["batch_size"])).most_common(1)[0][0]


def _card(title: Content, remark: str, figure: go.Figure) -> Html:
    return parts.card(parts.heading(title, remark or None, level="h3"), plots.chart(figure, address("measurement")))
