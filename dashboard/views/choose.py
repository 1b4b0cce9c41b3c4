"""Choose: the most throughput within a latency budget."""

import math

import streamlit as st

from collector.findings.command import build_command
from collector.store.schema import Row
from dashboard.analysis.choose import Choice, choose, conditions, p99_bound_ms
from dashboard.charts import labels
from dashboard.charts.choice import choice_chart
from dashboard.widgets import controls, frame, parts, plots
from dashboard.widgets.links import row_link
from dashboard.widgets.markup import Html, show, tag
from dashboard.widgets.scope import Scope
from dashboard.widgets.tables import Column, figures, table

DEVICES_A_PAGE = 3


def render(scope: Scope) -> None:
    rows = [row for row in scope.rows() if row.phase == "warm" and row.status in ("ok", "invalid")]
    if not rows:
        frame.show_no_match("timed cases")
        return
    with controls.toolbar():
        model = controls.select("Choose for", "of", {row.model: row.model for row in rows})
        p99_ms = controls.amount("Latency budget, p99 (ms)", "p99", step=0.5, placeholder="No limit")
        max_error = controls.amount("Output error allowed", "error", step=0.01, placeholder="As each precision allows")
    budget_ms = math.inf if p99_ms is None else p99_ms
    every = choose([row for row in rows if row.model == model], budget_ms, max_error)
    choices, pager = controls.paged(every, DEVICES_A_PAGE, "Devices")
    if pager:
        show(pager)
    for place, choice in enumerate(choices):
        parts.section(choice.device or "Unknown device", choice.item_shapes)
        with plots.grid(2):
            plots.plot(choice_chart(choice, p99_ms), f"choice_{place}", "Throughput against p99")
            with st.container(border=True, height="stretch"):
                show(_answer(choice, budget_ms))
        _show_others(choice)


def _answer(choice: Choice, budget_ms: float) -> Html:
    best = choice.best
    if best is None:
        nearest = choice.too_slow[:1]
        return tag(
            "div.stack",
            tag("h3", "No valid setting fits"),
            parts.quiet("Try a lower precision, a smaller batch or input, or a faster device."),
            [
                tag("p", "The nearest is ", parts.setting(row), f", at {labels.duration(p99_bound_ms(row))}.")
                for row in nearest
            ],
        )
    needs, command = list(conditions(best, budget_ms)), build_command(best)
    return tag(
        "div.stack.best",
        parts.heading("The best setting", parts.quiet(row_link("Open the measurement", best.id)), level="h3"),
        tag("div.figure", parts.setting(best)),
        tag(
            "div.tiles",
            parts.tile("Items a second", labels.number(best.items_per_s)),
            parts.tile("p99 at most", labels.duration(p99_bound_ms(best))),
            parts.tile("Output error", labels.number(best.output_error)),
        ),
        (tag("b", "It depends on"), tag("div.small", parts.bullets(needs, len(needs)))) if needs else None,
        parts.command(command) if command else None,
    )


def _show_others(choice: Choice) -> None:
    reasons = {each.row.id: each.reason for each in choice.apart}
    columns: list[Column[Row]] = [
        Column("Setting", parts.setting),
        figures("Throughput (items/s)", lambda row: row.items_per_s),
        figures("p99 at most (ms)", p99_bound_ms),
        figures("Output error", lambda row: row.output_error),
        Column("Why it is set apart", lambda row: reasons.get(row.id)),
    ]
    groups = [
        ("Within the budget", choice.fitting),
        ("Over the budget", choice.too_slow),
        ("Never recommended", [each.row for each in choice.apart]),
    ]
    summary = f"{len(choice.fitting):,} within the budget, {len(choice.too_slow):,} over it, {len(reasons):,} set apart"
    show(parts.folded(summary, table(columns, groups=groups, opens=lambda row: row.id)))
