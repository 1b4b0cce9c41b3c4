"""`trt-dashboard check`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from trtscope_dashboard.commands.options import (
    Example,
    Forget,
    Json,
    Markdown,
    Results,
    Since,
    Threshold,
    Where,
    chosen_store,
    one_format,
    reading,
)
from trtscope_dashboard.terminal import tell
from trtscope_results.errors import UsageError

if TYPE_CHECKING:
    from trtscope_dashboard.analysis.alerts.check import Alerts
    from trtscope_dashboard.analysis.alerts.incidents import Incident
    from trtscope_dashboard.analysis.alerts.judge import Rules
    from trtscope_dashboard.analysis.alerts.kinds import Alert
    from trtscope_dashboard.notify.sending import Deliveries
    from trtscope_results.store.store import Store

_SERIES_SHOWN = 3


def check(
    context: typer.Context,
    threshold: Threshold = 5.0,
    since: Since = None,
    forget: Forget = None,
    metric: Annotated[
        str,
        typer.Option(
            metavar="COLUMN", help="Judge this column alone. The default brings the p99 and accuracy with it."
        ),
    ] = "latency_p50_ms",
    as_json: Json = False,
    where: Where = None,
    results: Results = None,
    example: Example = False,
    markdown: Markdown = False,
    notify: Annotated[
        list[str] | None,
        typer.Option(
            metavar="URL",
            envvar="TRTSCOPE_NOTIFY",
            show_default=False,
            help="Send each new incident, and each recovery, to this Apprise URL. Repeatable.",
        ),
    ] = None,
    dashboard_url: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            envvar="TRTSCOPE_DASHBOARD_URL",
            show_default=False,
            help="Where a notification's link leads.",
        ),
    ] = None,
) -> None:
    """Exit 1 if there is an incident: something got slower or less accurate, broke, went silent or was skipped.

    \b
    Examples:
      trt-dashboard check
      trt-dashboard check --metric time_to_first_result_ms --threshold 20 --where track=main
      trt-dashboard check --notify "$SLACK_URL" --dashboard-url https://perf.example.com
    """
    from trtscope_dashboard.analysis.alerts.judge import Rules
    from trtscope_dashboard.analysis.markdown import check_markdown
    from trtscope_dashboard.commands import output
    from trtscope_dashboard.queries import answers

    if context.args:  # Typer's own message would quote a URL, and its secret.
        raise UsageError("check takes no arguments. Put --notify before each URL, and --where before filters.")
    one_format(as_json, markdown)
    rules, notifier = Rules(metric, threshold, since, forget), None
    if notify:
        from trtscope_dashboard.notify.sending import Notifier

        notifier = Notifier(notify, dashboard_url)
    with reading(chosen_store(results, example)) as reader:
        filters, everything = answers.where(reader, where), answers.all_alerts(reader, rules)
        alerts = answers.alerts_within(reader, everything, filters)
        if as_json:
            output.print_json(_as_json(alerts, metric))
        elif markdown:
            output.print_text(check_markdown(alerts, reader.warnings))
        else:
            _print(alerts, rules, reader.store)
        delivered = notifier is None or _told(notifier.notify(reader, everything, filters, rules))
    raise typer.Exit(int(bool(alerts) or not delivered))


def _told(done: "Deliveries") -> bool:
    from trtscope_results.text.figures import counted

    for line in (*(f"Warning: {each}" for each in done.warnings), *(f"Error: {each}" for each in done.failures)):
        tell(line)
    if done.sent or not done.failures:
        tell(f"Sent {counted(done.sent, 'notification')}." if done.sent else "Nothing new to send.")
    return not done.failures


def _print(alerts: "Alerts", rules: "Rules", store: "Store") -> None:
    from trtscope_dashboard.analysis import wording
    from trtscope_dashboard.analysis.alerts.remedies import note_command, remedies
    from trtscope_dashboard.commands import output
    from trtscope_results.text.labels import series_label
    from trtscope_results.text.terminal import print_command, print_wrapped

    console = output.console()

    def print_some(lines: list[str]) -> None:
        for line in lines[:_SERIES_SHOWN]:
            print_wrapped(console, line, lead="  -", indent=4)
        if len(lines) > _SERIES_SHOWN:
            print_wrapped(console, f"and {len(lines) - _SERIES_SHOWN:,} more; --json lists all", indent=4)

    for incident in alerts.incidents:
        print_wrapped(console, f"{incident.kind.capitalize()}: {incident.title} [{incident.id}]", style="bold")
        print_wrapped(console, " ".join(wording.incident_details(incident)), indent=2)
        print_some([": ".join(line) for line in wording.series_lines(incident)])
        for remedy in remedies(incident):
            print_command(console, note_command(remedy.kind, remedy.about, rules, store), 2)
        console.print()
    if alerts.never_worked:
        print_wrapped(console, "Never worked: mend or retire each", style="bold")
        print_some([": ".join(line) for line in wording.never_worked_lines(alerts)])
        console.print()
    if alerts.too_noisy:
        print_wrapped(console, "Too noisy to judge: only a much larger step would show", style="bold")
        print_some([f"{series_label(each.row)}: {wording.noise_text(each)}" for each in alerts.too_noisy])
        console.print()
    print_wrapped(console, f"{wording.verdict(alerts)} {wording.alert_counts(alerts)}")


def _as_json(alerts: "Alerts", metric: str) -> dict[str, Any]:
    from trtscope_dashboard.analysis.wording import alert_text
    from trtscope_dashboard.commands.output import identity

    def described(alert: "Alert", *fields: str) -> dict[str, Any]:
        own = {name: getattr(alert, name) for name in ("series_id", *fields)}
        return {**identity(alert.row, "error", "run_id"), **own, "message": alert_text(alert)}

    slowdown = ("metric", "before", "after", "change_percent", "changes", "confirmed", "gradual")
    return {
        "incidents": [_incident_json(each) for each in alerts.incidents],
        "regressions": [described(each, *slowdown) for each in alerts.regressions],
        "broken": [described(each, "state", "changes") for each in alerts.broken],
        "stale": [described(each, "usual_gap_s") for each in alerts.stale],
        "too_noisy": [{**identity(each.row), "noise_percent": each.noise_percent} for each in alerts.too_noisy],
        "never_worked": [identity(row, "error") for row in alerts.never_worked.values()],
        "skipped": [{"name": each.name, "at": each.at, "reason": each.reason} for each in alerts.skipped],
        "metric": metric,
        "series_judged": len(alerts.judged),
        "series_with_too_little_history": len(alerts.too_short),
        "series_too_noisy": len(alerts.too_noisy),
        "series_on_occasional_tracks": len(alerts.occasional),
        "series_accepted": len({each.series_id for each in alerts.accepted}),
        "series_retired": len(alerts.retired),
    }


def _incident_json(incident: "Incident") -> dict[str, Any]:
    from trtscope_dashboard.analysis.wording import incident_details

    fields = ("id", "kind", "title", "series_ids", "case_count", "began_at", "confirmed")
    return {
        **{name: getattr(incident, name) for name in fields},
        "changes": list(incident.changes),
        "message": " ".join(incident_details(incident)),
    }
