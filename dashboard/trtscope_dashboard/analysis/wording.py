"""Alerts and comparisons in sentences, the same on a page and in a terminal. All of it is plain text."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from msgspec.structs import replace

from trtscope_dashboard.analysis.alerts.check import Alerts
from trtscope_dashboard.analysis.alerts.incidents import Incident
from trtscope_dashboard.analysis.alerts.judge import Noisy
from trtscope_dashboard.analysis.alerts.kinds import UNSCORED, Alert, Broken, Regression, Stale, state_of_break
from trtscope_dashboard.analysis.alerts.skipped import SkippedIncident
from trtscope_dashboard.analysis.changes import Change
from trtscope_dashboard.analysis.compare.columns import MetricChange
from trtscope_dashboard.analysis.compare.pairs import Comparison, Pair, closest_rows, differing_settings
from trtscope_dashboard.analysis.load_rows import RATES, TAIL, fault, rate_column, state
from trtscope_dashboard.analysis.metrics import LEAST_SCORE, SCORES, is_score
from trtscope_dashboard.analysis.scores import score_name
from trtscope_dashboard.analysis.steps.detect import CONFIRMING_POINTS, POINTS_NEEDED
from trtscope_results.comparable.latest import could_not_open
from trtscope_results.stats.verdict import Difference
from trtscope_results.store.schema import Row
from trtscope_results.text.figures import counted, figure
from trtscope_results.text.labels import series_label

_CHANGES_SHOWN = 8
_LONGEST_ERROR = 400
_NOT_THE_ENGINE = "That says nothing of the engine: look for what else keeps the host's processor busy."
_NOT_SCORED = "It used to be measured with --eval."
_OTHER_DATA = "The fall may be the new data's. Score the earlier model on that data to tell."

IF_LEFT_THE_SUITE = "If the missing cases have left the suite:"
METRIC_HEADINGS = ("A", "B", "Change (95%)", "B is")  # After the metric's name.


def listed(changes: Sequence[Change | str]) -> str:
    more = [f"and {len(changes) - _CHANGES_SHOWN:,} more"] if len(changes) > _CHANGES_SHOWN else []
    return "; ".join([*map(str, changes[:_CHANGES_SHOWN]), *more])


def changed(changes: Sequence[Change]) -> str:
    return f"Changed there: {listed(changes)}." if changes else "Nothing that is recorded changed there."


def _with_case_counts(changes: Mapping[Change, int], cases: int) -> list[str]:
    """Word each change, with a count of cases if only some have it."""
    return [
        f"{change}{'' if count == cases else f' ({count:,} of {cases:,} cases)'}" for change, count in changes.items()
    ]


def level(value: float, metric: str) -> str:
    if is_score(metric):  # Three digits would show a cosine of 0.9996 as 1.00.
        return f"{LEAST_SCORE:g} or less" if value <= LEAST_SCORE * 1.001 else f"{value:.5g}"
    return figure(value)


def levels(slowdown: Regression) -> str:
    metric = slowdown.metric
    unit = " ms" if metric.endswith("_ms") else " a second" if metric in RATES else ""
    named = "p99 " if metric == TAIL else f"{score_name(slowdown.row, metric)} " if metric in SCORES else ""
    own = f"{named}{level(slowdown.before, metric)} to {level(slowdown.after, metric)}{unit}"
    return ", ".join([own, *(levels(each) for each in slowdown.also[-1:] if each.metric == TAIL)])


def alert_text(alert: Alert) -> str:
    if isinstance(alert, Regression):
        when = f"{'gradually around' if alert.gradual else 'since'} {alert.row.measured_at:%F}"
        unsure = "" if alert.confirmed else ", unconfirmed"
        cause = "" if alert.gradual else f" {changed(alert.changes)}"
        return f"{alert.change_percent:+.1f}% {when}{unsure}: {levels(alert)}.{cause}"
    if isinstance(alert, Broken):
        cause = f" Changed on {alert.onset.measured_at:%F}: {listed(alert.changes)}." if alert.changes else ""
        return f"{_last_ok(alert).capitalize()}, now {alert.state}. {_cause(alert.row)}{cause}"
    return f"Silent since {alert.row.measured_at:%F %H:%M} UTC. It used to report every {_gap(alert)}."


def series_lines(incident: Incident, most: int | None = None) -> list[tuple[str, str]]:
    """Return a series' name and what happened to it, for each of the incident's `most` worst alerts."""
    if isinstance(incident, SkippedIncident):
        return [(each.label, each.reason) for each in incident.skipped[:most]]
    pairs = zip(incident.alerts[:most], incident.rows, strict=False)
    return [(series_label(replace(row, host=alert.row.host)), _summary(alert)) for alert, row in pairs]


def never_worked_lines(alerts: Alerts) -> list[tuple[str, str]]:
    return [(series_label(row), state_and_cause(row)) for row in alerts.never_worked.values()]


def _last_ok(alert: Broken) -> str:
    return f"last ok on {alert.last_ok.measured_at:%F}" if alert.last_ok else "never ok"


def _summary(alert: Alert) -> str:
    if isinstance(alert, Regression):
        return f"{alert.change_percent:+.1f}%, {levels(alert)}"
    if isinstance(alert, Broken):
        return f"{alert.state}, {_last_ok(alert)}"
    return f"last heard on {alert.row.measured_at:%F}"


def incident_details(incident: Incident) -> list[str]:
    """The sentences under its title."""
    if isinstance(incident, SkippedIncident):
        return [incident.advice]
    worst = incident.alerts[0]
    if isinstance(worst, Stale):
        return [f"The last report was at {incident.began_at:%F %H:%M} UTC. It used to come every {_gap(worst)}."]
    if incident.gradual:
        return ["It is a slope and not a step, so no one night is to blame."]
    changes = _with_case_counts(incident.changes, incident.case_count)
    if could_not_open(worst.onset):
        changes.insert(0, "the model file could no longer be opened")
    said = [f"Changed that night: {listed(changes)}." if changes else "Nothing that is recorded changed that night."]
    if isinstance(worst, Broken):
        if worst.last_ok and worst.is_from_a_longer_check:
            checked, passed = worst.onset.output_executions, worst.last_ok.output_executions
            counts = f"{checked:,} executions, where it had passed {passed:,}"
            said.append(f"The fault may be older: the same engine was checked over {counts}.")
        first_in_state: dict[str, Row] = {}
        for alert in incident.alerts:
            first_in_state.setdefault(state(alert.row), alert.row)
        whose = [_NOT_THE_ENGINE] if worst.state == "host too slow" else []
        now, *others = map(state_and_cause, first_in_state.values())
        return [f"Now {now}", *whose, *(f"Also {each}" for each in others), *(said if worst.last_ok else ())]
    if incident.kind == "less accurate" and any(change.column == "eval_hash" for change in incident.changes):
        said.append(_OTHER_DATA)
    return said if incident.confirmed else [*said, f"It takes {CONFIRMING_POINTS} runs to confirm a step."]


def state_and_cause(row: Row) -> str:
    """What is wrong with a row. One with no fault of its own is asked about for what is no longer known of it."""
    error = _cause(row)
    return f"{state_of_break(row)}: {error if len(error) <= _LONGEST_ERROR else f'{error[:_LONGEST_ERROR]}…'}"


def _cause(row: Row) -> str:
    """A sentence, with its full stop."""
    if state_of_break(row) == UNSCORED:
        return _NOT_SCORED
    cause = ((row.output_note if state(row) == "ok" else fault(row)) or "no cause was recorded").rstrip()
    return cause if cause.endswith((".", "?", "!", "…")) else f"{cause}."


def _gap(alert: Stale) -> str:
    hours = alert.usual_gap_s / 3600
    return f"{round(hours / 24, 1):g} days" if hours >= 36 else f"{hours:.2g} hours"


def verdict(alerts: Alerts) -> str:
    """How many incidents there are. With none, it claims no more than was judged."""
    if alerts:
        return f"{counted(len(alerts.incidents), 'incident')}."
    if alerts.accepted or alerts.skipped or alerts.too_noisy or alerts.never_worked or not alerts.judged:
        return "No open incidents."
    return "No incidents: nothing that was judged got slower or less accurate, broke or went silent."


def alert_counts(alerts: Alerts) -> str:
    series = Counter(kind for kind, _ in {(kind, alert.series_id) for kind, alert in alerts.each()})
    kinds = ["slower", *(["less accurate"] if series["less accurate"] else []), "broken", "silent"]
    series["skipped"] = sum(len(each.skipped) for each in alerts.incidents if isinstance(each, SkippedIncident))
    counts = (
        ", ".join(f"{series[kind]:,} {kind}" for kind in (*kinds, *(["skipped"] if series["skipped"] else []))) + "."
    )
    return f"{counts} {coverage(alerts)}"


def coverage(alerts: Alerts) -> str:
    have = "has" if len(alerts.too_short) == 1 else "have"
    said = (
        (alerts.judged, "{} judged."),
        (alerts.too_noisy, "{} too noisy to judge."),
        (alerts.too_short, f"Slowdowns are detected after {POINTS_NEEDED} runs. {{}} {have} fewer."),
        (alerts.occasional, "{} not judged, on tracks that do not report regularly."),
        ({alert.series_id for alert in alerts.accepted}, "{} accepted."),
        (alerts.retired, "{} retired, or past --forget."),
    )
    sentences = [form.format(counted(len(ids), "series", "series")) for ids, form in said if ids]
    if never := len(alerts.never_worked):
        sentences.append(f"{counted(never, 'case has', 'cases have')} never worked.")
    return " ".join(sentences) or "No series has that metric."


def noise_text(noisy: Noisy) -> str:
    return f"{noisy.noise_percent:,.1f}% from run to run"


def what_differs(comparison: Comparison) -> str:
    changes = _with_case_counts(comparison.change_counts, len(comparison.pairs))
    return f"What differs: {listed(changes) or 'nothing that is recorded'}."


def why_unmatched(comparison: Comparison) -> str:
    closest = closest_rows(comparison)
    changes = differing_settings(*closest, comparison.free) if closest else []
    differ = f"The closest cases differ in: {listed(changes)}. " if changes else ""
    if closest and (side := _side_taken_as_given(*closest)):
        a, b = closest
        return (
            f"{differ}{side}'s file is {a.precision} already, so it is taken as it is, and has no settings of a "
            f"conversion. To compare these two anyway, give their rows' ids as A and B: {a.id} {b.id}"
        )
    return (
        f"{differ}Cases match if they share a model, shapes, precision and settings. To compare two values of one, "
        "name a value on each side; those sides must share a model file and software."
    )


def _side_taken_as_given(a: Row, b: Row) -> str | None:
    """The side whose file came in the precision to which the other's was converted."""
    if (a.model, a.precision) != (b.model, b.precision) or (a.io_precision is None) == (b.io_precision is None):
        return None
    side, row = ("A", a) if a.io_precision is None else ("B", b)
    return side if row.precision_method == "as_given" else None


def tally(comparison: Comparison) -> str:
    verdicts = ", ".join(f"{count:,} {verdict}" for verdict, count in comparison.counts.items())
    alone = [
        f"{len(rows):,} only in {side}" for side, rows in (("A", comparison.only_a), ("B", comparison.only_b)) if rows
    ]
    left_out = f" Left out: {' and '.join(alone)}." if alone else ""
    outdated = sum(not pair.is_current for pair in comparison.pairs)
    marked = f" {outdated:,} of them {'is' if outdated == 1 else 'are'} not current." if outdated else ""
    return f"{counted(len(comparison.pairs), 'matched case')}{': ' if verdicts else ''}{verdicts}.{marked}{left_out}"


def change_text(pair: Pair) -> str:
    """A time changes by a signed share. A rate is less or more, since its minus sign would read as faster."""
    found = pair.difference
    if found is None or not pair.rate:
        return _percents(found) if found else ""
    sign, word = (-1, "less") if found.change_percent < 0 else (1, "more")
    ends = sorted(sign * end for end in (found.low_percent, found.high_percent) if end is not None)
    interval = f" ({ends[0]:.1f} to {ends[-1]:.1f})" if ends else ""
    return f"{abs(found.change_percent):.1f}% {word}{interval}"


def one_sided(comparison: Comparison) -> dict[str, list[Row]]:
    """The cases that only one side has, under a heading with their count."""
    sides = {"A": comparison.only_a, "B": comparison.only_b}
    return {f"{counted(len(rows), 'case')} only in {side}": rows for side, rows in sides.items() if rows}


def metric_change_text(change: MetricChange) -> str:
    return f"{_value(change.a, change.metric)} to {_value(change.b, change.metric)}, {_percents(change) or 'from 0'}"


def pair_cells(pair: Pair, label: Callable[..., str]) -> tuple[str, ...]:
    words = ["p99"] if pair.is_tail else ["compute time"] if pair.metric == "compute" else []
    return (
        label(pair.case, *phase_words(pair.b), *words, *pair.against, *pair.marks),
        *(_value(each, pair.metric) + ("/s" if pair.rate and each is not None else "") for each in pair.values),
        change_text(pair),
        verdict_text(pair),
    )


def pair_headings(pairs: Sequence[Pair]) -> tuple[str, ...]:
    unit = "(ms, /s)" if any(pair.rate for pair in pairs) else "(ms)"
    return "Case in B", f"A {unit}", f"B {unit}", "Change (95%)", "B is"


def phase_words(row: Row) -> list[str]:
    """Label a stream that is kept busy, since no setting tells it from its case's warm row."""
    return ["kept busy"] if rate_column(row) == "served_per_s" else []


def verdict_text(pair: Pair) -> str:
    return pair.verdict if state(pair.b) in ("ok", pair.verdict) else f"{pair.verdict}, {state(pair.b)}"


def metric_cells(change: MetricChange, limit_percent: float | None, label: Callable[..., str]) -> tuple[str, ...]:
    outcome = "" if limit_percent is None else change.outcome(limit_percent)
    if outcome == "within" and -change.worse_percent > (limit_percent or 0):
        verdict = "no worse"
    else:
        verdict = f"within {limit_percent:g}%" if outcome == "within" else outcome
    return (
        label(
            change.pair.b,
            *phase_words(change.pair.b),
            *(["compute time"] if change.metric.startswith("compute") else []),
            *change.pair.against,
        ),
        *(_value(each, change.metric) for each in (change.a, change.b)),
        _percents(change),
        verdict,
    )


def _value(value: float | None, metric: str) -> str:
    if value is None:
        return "\N{EN DASH}"
    return f"{value:.5g}" if is_score(metric) else figure(value)


def _percents(change: Difference | MetricChange) -> str:
    if change.change_percent is None:
        return ""
    interval = "" if change.low_percent is None else f" ({change.low_percent:+.1f} to {change.high_percent:+.1f})"
    return f"{change.change_percent:+.{2 if 0 < abs(change.change_percent) < 0.1 else 1}f}%{interval}"
