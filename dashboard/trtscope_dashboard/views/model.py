"""Model: what to ship, what it gains and loses, and what needs a look."""

from collections.abc import Sequence

from trtscope_dashboard.analysis.alerts.judge import Rules
from trtscope_dashboard.charts.choice import ACCURACY_FIGURES, accuracy_chart, accuracy_rows
from trtscope_dashboard.queries.summaries import Line
from trtscope_dashboard.widgets.basic import parts, plots
from trtscope_dashboard.widgets.basic.markup import Html, show, tag
from trtscope_dashboard.widgets.findings import show_findings, show_untimed
from trtscope_dashboard.widgets.glance import cold_and_warm_card
from trtscope_dashboard.widgets.notes.incidents import show_incidents
from trtscope_dashboard.widgets.page import controls, frame
from trtscope_dashboard.widgets.page.links import address, link
from trtscope_dashboard.widgets.page.scope import Scope
from trtscope_dashboard.widgets.page.subject import one_model
from trtscope_dashboard.widgets.summary.board import answers_table
from trtscope_dashboard.widgets.summary.model import changed_answers_card, grid_card, leading_line, verdict
from trtscope_dashboard.widgets.tokens import show_tokens
from trtscope_results.store.schema import Row
from trtscope_results.text.labels import phrase

DEVICES_A_PAGE = 6


subject = one_model


def render(scope: Scope) -> None:
    if not (rows := subject(scope)):
        frame.show_no_match("cases")
        return
    model = rows[0].model
    scope = scope.narrowed(model=[model])
    if not (devices := scope.summary(model)):
        parts.notice(("Every case of this model is retired. ", link("The notes say why.", "notes")))
        return
    alerts, leading = scope.alerts(Rules()), leading_line(devices)
    show(verdict(devices, len(alerts.incidents)))
    shown, pager = controls.paged(devices, DEVICES_A_PAGE, "Devices")
    show(tag("div.stack", answers_table([each.main for each in shown], link), pager, _next_steps(leading)))
    if others := [line for each in shown for line in each.lines[1:]]:
        show(parts.folded("The answers for other sizes of item", answers_table(others, link)))

    usual = scope.unretired(scope.usual())
    show_tokens(usual, scope.standings())
    parts.section(
        "Precision by batch size",
        "Median latency of one request, and the speed-up over FP32. One with a ? is too noisy to tell.",
    )
    show(tag("div.cards.halves", [grid_card(each.main, link) for each in shown]))
    parts.section("Quality, and a cold start", f"On {phrase('device', leading.choice.device)}.")
    of_leading = [row for row in usual if _is_of(leading, row)]
    cards = _quality_card(leading), changed_answers_card(leading, link), _cold_card(of_leading)
    show(tag("div.cards.halves", cards))

    if alerts:
        show_incidents(alerts, Rules.metric)
    show_findings(scope.findings(), "What needs a look")
    show_untimed(scope.unretired(scope.rows()), scope.standings())


def _is_of(line: Line, row: Row) -> bool:
    return (row.device, row.item_shapes) == (line.choice.device, line.choice.item_shapes)


def _budget(line: Line) -> str | None:
    return None if line.budget_ms is None else f"{line.budget_ms:.12g}"


def _next_steps(line: Line) -> Html:
    """The pages that explain the answer, and the command that builds its engine or measures what is missing."""
    best, said, model = line.answer.best, line.answer.advice, line.model
    links = (
        link("Why this setting, and with another budget", "choose", model=model, p99=_budget(line)),
        link("Its rate under load", "load", model=model, device=line.choice.device)
        if best and best.rate_kind != "peak"
        else None,
        link("Its layers", "layers", model=model, id=best.warm.id) if best and best.warm.layer_count else None,
    )
    command = best.build_command if best else said.command
    return tag(
        "div.stack",
        None if best else [tag("p.small", parts.with_code(each)) for each in said.details],
        tag("div.line.apart.small", links),
        command and parts.pasteable(command),
        _unsettled(line),
    )


def _unsettled(line: Line) -> Html | None:
    """Say what one more run would settle, such as whether a setting that was never under load holds more."""
    said = line.answer.advice
    if not (line.answer.best and said.next_step and said.command):
        return None
    return tag("div.stack", tag("p.small", parts.with_code(said.next_step)), parts.pasteable(said.command))


def _quality_card(line: Line) -> Html:
    title = link("Quality against latency", "choose", model=line.model, device=line.choice.device, p99=_budget(line))
    shown = next((each for each in ACCURACY_FIGURES.values() if accuracy_rows(line.choice, each)), None)
    is_scored = any(row.eval_items or row.quality_loss_percent is not None for row in line.choice.rows)
    remark = None if is_scored else "The loss of quality is not measured. A run with your data in --eval measures it."
    chart = plots.chart(accuracy_chart(line.charted, line.budget_ms, shown), address("measurement")) if shown else None
    return parts.card(parts.heading(title, level="h3"), remark and parts.quiet(remark), chart)


def _cold_card(usual: Sequence[Row]) -> Html:
    missing = parts.card(parts.heading("Cold against warm", level="h3"), parts.quiet("No cold start was measured."))
    return cold_and_warm_card(usual) or missing
