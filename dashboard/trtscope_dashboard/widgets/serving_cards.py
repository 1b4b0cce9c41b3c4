"""The Choose page's answer under load, and its controls."""

from collections.abc import Sequence

import streamlit as st

from trtscope_dashboard.charts import labels
from trtscope_dashboard.charts.choice import sizing_chart
from trtscope_dashboard.widgets.basic import parts, plots
from trtscope_dashboard.widgets.basic.markup import Html, show, tag
from trtscope_dashboard.widgets.basic.parts import pasteable
from trtscope_dashboard.widgets.basic.tables import Column, figures, table, text
from trtscope_dashboard.widgets.page import controls
from trtscope_dashboard.widgets.page.links import row_link
from trtscope_results.choice.answer import answer
from trtscope_results.choice.choose import Choice
from trtscope_results.choice.costs import device_noun
from trtscope_results.choice.demand import LOWEST_RATE, Demand
from trtscope_results.choice.excluded import Excluded
from trtscope_results.choice.serving import Sizing
from trtscope_results.choice.serving_advice import load_label, serving_advice
from trtscope_results.text.labels import Labels

MOST_BARS = 8


def demand_controls(devices: Sequence[str]) -> Demand:
    """Ask for a rate and, behind a button, for each device's price. That is in the URL as `price.DEVICE`."""
    rate = controls.amount("Rate to serve (items/s)", "serve", step=1000.0, placeholder="Any", width=168)
    prices = {}
    with controls.folded("Prices and request size"):
        size = controls.amount("Items in a request", "items", step=1.0, placeholder="The fewest measured")
        for device in devices:
            show(tag("div.small", f"An hour of {device}"))  # A widget's own label would read the name as Markdown.
            look = {"placeholder": "No price", "label_visibility": "collapsed"}
            if (price := controls.amount("Price for an hour", f"price.{device}", None, step=0.5, **look)) is not None:
                prices[device] = price
    return Demand(rate if rate and rate >= LOWEST_RATE else None, prices, int(size or 0) or None)


def show_serving(choice: Choice, place: int) -> None:
    sizings, distinguishing = _sizings(choice), Labels(choice.rows).distinguishing_columns
    rows = [each.row for each in sizings] + [each.row for each in choice.serving.apart]
    names = {row.id: load_label(row, *distinguishing(row)) for row in rows}
    with plots.grid(1 + (len(sizings) > 1)):
        with st.container(border=True, height="stretch"):
            show(_answer(choice))
        if len(sizings) > 1:
            drawn = sizings[:MOST_BARS]
            chart = sizing_chart(drawn, [names[each.row.id] for each in drawn])
            more = f"The first {MOST_BARS} of {len(sizings):,}" if len(sizings) > MOST_BARS else None
            plots.plot(chart, f"serving_{place}", "The rate under load", more)
    if names:
        show(_others(choice, names))


def _sizings(choice: Choice) -> list[Sizing]:
    """The settings that the answer was chosen from, the best first."""
    best = answer(choice).best
    if best is None or best.rate_kind == "peak":
        return []
    return choice.serving.busy if best.rate_kind == "busy" else choice.serving.sizings


def _answer(choice: Choice) -> Html:
    best = next(iter(_sizings(choice)), None)
    said = answer(choice).advice if best else serving_advice(choice)
    opens = parts.quiet(row_link("Open the measurement", best.row.id)) if best else None
    needs = said.depends_on
    return tag(
        "div.stack.serving",
        parts.heading("Under load", opens, level="h3"),
        tag("b", said.headline),
        _tiles(best) if best else None,
        [tag("p.small", parts.with_code(each)) for each in said.details],
        (tag("b", "It depends on"), tag("div.small", parts.bullets(needs, len(needs)))) if needs else None,
        tag("p.small", said.next_step) if said.next_step else None,
        said.command and pasteable(said.command),
        tag("p.small", tag("b", "For Triton. "), said.triton_note) if said.triton_note else None,
        said.triton_command and pasteable(said.triton_command),
    )


def _tiles(best: Sizing) -> Html:
    noun, cost = device_noun(best.row), best.cost_per_million_requests
    return tag(
        "div.tiles",
        parts.tile(f"Items a second on one {noun}", labels.number(best.held_per_s)),
        parts.tile(f"Number of {noun}s", f"{best.gpus:,}") if best.gpus else None,
        None if cost is None else parts.tile("A million requests cost", labels.number(cost)),
    )


def _others(choice: Choice, names: dict[str, str]) -> Html:
    sizings, apart = _sizings(choice), choice.serving.apart
    columns: list[Column[Sizing]] = [
        Column("Setting", lambda each: names[each.row.id]),
        figures("Serves (items/s)", lambda each: each.held_per_s),
        figures("p99 (ms)", lambda each: each.p99_ms if each.row.offered_per_s else None),
        figures("Output error", lambda each: each.warm.output_error),
        Column("Devices", lambda each: f"{each.gpus:,}" if each.gpus else None, "number"),
        figures("A million requests cost", lambda each: each.cost_per_million_requests),
        Column("Remarks", lambda each: None if each.confirmed else "not confirmed"),
    ]
    reasons: list[Column[Excluded]] = [
        Column("Setting", lambda each: names[each.row.id]),
        text("Why it is not recommended", lambda each: labels.shorten(each.reason, 400)),
    ]
    return parts.folded(
        f"Under load: {len(sizings):,} to choose from, {len(apart):,} not recommended",
        table(columns, sizings, opens=lambda each: each.row.id) if sizings else None,
        table(reasons, apart, opens=lambda each: each.row.id) if apart else None,
    )
