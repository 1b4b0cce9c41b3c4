"""Choose: the most throughput within a latency budget."""

import math
from collections import Counter
from collections.abc import Callable, Sequence

import streamlit as st

from trtscope_dashboard.charts import labels
from trtscope_dashboard.charts.choice import (
    ACCURACY_FIGURES,
    AccuracyFigure,
    accuracy_chart,
    accuracy_rows,
    choice_chart,
)
from trtscope_dashboard.queries import answers
from trtscope_dashboard.queries.summaries import Line
from trtscope_dashboard.widgets import serving_cards
from trtscope_dashboard.widgets.basic import parts, plots
from trtscope_dashboard.widgets.basic.markup import Html, show, tag
from trtscope_dashboard.widgets.basic.parts import pasteable
from trtscope_dashboard.widgets.basic.tables import Column, figures, table, text
from trtscope_dashboard.widgets.page import controls, frame
from trtscope_dashboard.widgets.page.links import link, link_here, row_link
from trtscope_dashboard.widgets.page.scope import Scope
from trtscope_dashboard.widgets.page.subject import one_model
from trtscope_dashboard.widgets.summary.board import answers_table
from trtscope_results.choice.advice import advice
from trtscope_results.choice.answer import answer
from trtscope_results.choice.choose import AGREEMENT, MEAN_COSINE, Choice, Floor, p99_bound_ms
from trtscope_results.choice.costs import cost_lines
from trtscope_results.choice.excluded import left_out
from trtscope_results.choice.searched import searched_budgets
from trtscope_results.standing.wording import NOT_PROVEN
from trtscope_results.store.schema import Row
from trtscope_results.text.labels import Labels

DEVICES_A_PAGE = 3

_FOLDED_LIMITS = {
    "loss": "Loss allowed (%):",
    "error": "Output error allowed:",
    **{floor.code: f"Least {floor.name}:" for floor in (MEAN_COSINE, AGREEMENT)},
    "items": "Items in a request:",
}


subject = one_model


def render(scope: Scope) -> None:
    if not (rows := subject(scope)):
        frame.show_no_match("cases")
        return
    scope = scope.narrowed(model=[rows[0].model])
    its_rows = list(map(scope.standings().with_evidence, rows))
    with controls.toolbar():
        p99_ms = controls.amount("Latency budget, p99 (ms)", "p99", step=0.5, placeholder="No limit", width=168)
        demand = serving_cards.demand_controls(scope.reader.values("device", scope.filters))
        with controls.folded("Accuracy"):
            max_loss = None
            if _is_measured(ACCURACY_FIGURES["loss"].read, its_rows) or "loss" in st.query_params:
                max_loss = controls.amount("Loss allowed (%)", "loss", step=0.5, placeholder="As measured, or 1")
            max_error = controls.amount("Output error allowed", "error", step=0.01, placeholder="Each precision's own")
            min_cosine, min_agreement = (_floor(floor, its_rows) for floor in (MEAN_COSINE, AGREEMENT))
            offered = {key: each.label for key, each in ACCURACY_FIGURES.items() if _is_measured(each.read, its_rows)}
            shown = ACCURACY_FIGURES[
                controls.select("Accuracy as", "accuracy", offered) if len(offered) > 1 else "error"
            ]
    _show_folded_limits()
    if p99_ms is None:
        _offer_searched_budgets(scope)
    budget_ms = math.inf if p99_ms is None else p99_ms
    limits = budget_ms, max_error, min_cosine, min_agreement
    every = answers.choose(scope.reader, scope.filters, *limits, demand, max_loss)
    for line in cost_lines(every):
        parts.notice(line)
    sizes = Counter(row.item_shapes for row in rows)

    def rank(choice: Choice) -> tuple[bool, int]:
        """Put each device's line for the commonest size of item first, and lone rows last."""
        return len(choice.rows) == 1 and not choice.serving.best, -sizes[choice.item_shapes]

    real_choices_first = sorted(every, key=rank)
    show(answers_table([Line.of(choice) for choice in real_choices_first], link))
    choices, pager = controls.paged(real_choices_first, DEVICES_A_PAGE, "The reasons for answers")
    if pager:
        show(pager)
    for place, choice in enumerate(choices):
        _show_reasons(choice, place, p99_ms, shown)


def _show_folded_limits() -> None:
    """Name the limits in force whose boxes are out of sight."""
    given = [
        tag("span", f"{words} {value:g} ", link_here("(clear)", **{key: None}))
        for key, words in _FOLDED_LIMITS.items()
        if (value := controls.amount_in_url(key)) is not None
    ]
    if given:
        show(tag("div.line.small", tag("span.quiet", "Also limited by"), given))


def _offer_searched_budgets(scope: Scope) -> None:
    """The board answers within the budget of a search, so this leads to its answer."""
    budgets = sorted(set(searched_budgets(scope.rows(), scope.standings()).values()))
    if offers := [link_here(f"Choose within {each:g} ms", p99=f"{each:.12g}") for each in budgets]:
        show(
            tag(
                "div.line.small",
                tag("span.quiet", "With no budget, this is the most throughput. The board keeps to the searched p99:"),
                offers,
            )
        )


def _show_reasons(choice: Choice, place: int, p99_ms: float | None, shown: AccuracyFigure) -> None:
    parts.section(choice.device or "Unknown device", choice.shapes_label)
    line = Line.of(choice)
    best, charted = line.answer.best, line.charted
    leads = choice.serving.demand.is_given or (best and best.rate_kind != "peak")
    has_missed = best and best.missed_under_load
    if leads or has_missed:
        serving_cards.show_serving(choice, place)
    has_points = any(p99_bound_ms(row) and row.items_per_s for row in choice.rows)
    with plots.grid(max(has_points + (not leads), 1)):
        if not leads:
            with st.container(border=True, height="stretch"):
                show(_answer(choice))
        if has_points:
            plots.plot(choice_chart(charted, p99_ms), f"choice_{place}", "Throughput against p99")
    if len(accuracy_rows(choice, shown)) > 1:
        plots.plot(accuracy_chart(charted, p99_ms, shown), f"accuracy_{place}", f"{shown.label} against p99")
    _show_others(choice)
    if choice.best and not (leads or has_missed) and p99_ms is not None:
        serving_cards.show_serving(choice, place)


def _is_measured(read: Callable[[Row], float | None], rows: Sequence[Row]) -> bool:
    return any(read(row) is not None for row in rows)


def _floor(floor: Floor, rows: Sequence[Row]) -> float | None:
    """Ask for an accuracy floor, if the model has such a figure or the link names one."""
    if not _is_measured(floor.read, rows) and floor.code not in st.query_params:
        return None
    return controls.amount(f"Least {floor.name}", floor.code, step=0.005, placeholder="From 0 to 1")


def _answer(choice: Choice) -> Html:
    best, said, found = choice.best, advice(choice), answer(choice).best
    sentences = (*(found.merits if found else ()), *said.details)
    details, command = (
        [tag("p.small", parts.with_code(each)) for each in sentences],
        said.command and pasteable(said.command),
    )
    if best is None:
        return tag("div.stack", tag("h3", said.headline), details, command)
    needs = said.depends_on
    return tag(
        "div.stack.best",
        parts.heading(
            "The best setting, in a tie" if choice.tied else "The best setting",
            parts.quiet(row_link("Open the measurement", best.id)),
            level="h3",
        ),
        tag("div.figure", parts.setting(best)),
        tag("b", f"{NOT_PROVEN}.") if best.checked_on == "generated" else None,
        tag(
            "div.tiles",
            parts.tile("Peak items a second", labels.number(best.items_per_s)),
            parts.tile("p99 at most", labels.duration(p99_bound_ms(best))),
            parts.tile("Output error", labels.number(best.output_error)),
        ),
        details,
        (tag("b", "It depends on"), tag("div.small", parts.bullets(needs, len(needs)))) if needs else None,
        command,
    )


def _show_others(choice: Choice) -> None:
    reasons = {each.row.id: each.reason for each in choice.apart}
    distinguishing = Labels(choice.rows).distinguishing_columns
    columns: list[Column[Row]] = [
        Column("Setting", lambda row: parts.setting(row, distinguishing(row))),
        figures("Peak (items/s)", lambda row: row.items_per_s),
        figures("p99 at most (ms)", p99_bound_ms),
        figures("Output error", lambda row: row.output_error),
        *(
            Column(each.label, each.text, "number")
            for each in ACCURACY_FIGURES.values()
            if not each.is_error and _is_measured(each.read, choice.rows)
        ),
        text("Why it is not recommended", lambda row: labels.shorten(reasons.get(row.id, ""), 400)),
    ]
    has_budget = math.isfinite(choice.p99_ms)
    groups = [
        ("Within the budget" if has_budget else "To choose from", choice.fitting),
        ("Over the budget", choice.too_slow),
        ("Not recommended", [each.row for each in choice.apart]),
    ]
    sound = f"within the budget, {len(choice.too_slow):,} over it" if has_budget else "to choose from"
    summary = f"{len(choice.fitting):,} {sound}, {len(reasons):,} not recommended"
    if why := left_out(choice.apart):
        summary += f" ({why})"
    show(parts.folded(summary, table(columns, groups=groups, opens=lambda row: row.id)))
