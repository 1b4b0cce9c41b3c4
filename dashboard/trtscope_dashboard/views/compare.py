"""Compare: two runs, devices, versions or tags, over the cases that both have."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from trtscope_dashboard.analysis.compare.pairs import Comparison, Pair
from trtscope_dashboard.analysis.load_rows import shortfall
from trtscope_dashboard.analysis.wording import (
    change_text,
    one_sided,
    phase_words,
    tally,
    verdict_text,
    what_differs,
    why_unmatched,
)
from trtscope_dashboard.charts import labels
from trtscope_dashboard.charts.differences import changes_chart, layer_changes_chart, verdicts_chart
from trtscope_dashboard.charts.panels import case_names
from trtscope_dashboard.queries.comparing import compare_selections, layers_of
from trtscope_dashboard.queries.filters import EVERYTHING, Filters, spell
from trtscope_dashboard.widgets.basic import parts, plots
from trtscope_dashboard.widgets.basic.markup import Content, show, tag
from trtscope_dashboard.widgets.basic.tables import Column, table, text
from trtscope_dashboard.widgets.page import controls, frame
from trtscope_dashboard.widgets.page.links import link, link_here, row_link
from trtscope_dashboard.widgets.page.scope import Scope
from trtscope_results.text.figures import counted
from trtscope_results.text.labels import Labels, order, title

CASES_A_PAGE, LAYERS_SHOWN, MOST_OFFERED, ERRORS_SHOWN = 12, 8, 40, 2

_SIDES = {
    "device": "Device",
    "backend_version": "Version",
    "track": "Track",
    "precision": "Precision",
    "source": "Source",
}
_TONES = {"slower": "problem", "broken": "problem", "faster": "good", "mended": "good", "invalid": "problem"}


def render(scope: Scope) -> None:
    if not scope.reader.values("model", scope.filters):
        frame.show_no_match()
        return
    options, (first, second) = _offers(scope)
    with controls.toolbar():
        a = controls.select_or_type("A, the baseline", "a", options, first, pins=["b"])
        b = controls.select_or_type("B (pick one, or type a commit, a run or filters)", "b", options, second, ["a"])
    comparison = compare_selections(scope.reader, _within(scope, a), _within(scope, b))
    if not comparison.pairs:
        parts.notice(f"{tally(comparison)} {why_unmatched(comparison)}")
        _show_one_sided(comparison)
        return
    lasting = link_here("A link to these two sides", a=a, b=b)
    parts.notice(tag("b", tally(comparison)), *_errors(comparison.pairs), (f"{what_differs(comparison)} ", lasting))
    pairs, pager = controls.paged(comparison.pairs, CASES_A_PAGE, "Cases")
    names = case_names([pair.case for pair in pairs], among=[pair.case for pair in comparison.pairs])
    names = [" · ".join((name, *pair.against, *pair.marks)) for name, pair in zip(names, pairs, strict=True)]
    chosen = controls.choice_in_url("case", [pair.b.id for pair in pairs])
    changes = layers_of(scope.reader, pairs[chosen])[:LAYERS_SHOWN]
    is_paged = len(pairs) < len(comparison.pairs)
    if is_paged:
        plots.plot(verdicts_chart(comparison.pairs), "verdicts", f"All {len(comparison.pairs):,} cases")
    with plots.grid(2 if changes else 1):
        heading = f"{len(pairs)} of them, the worst first" if is_paged else "Each case"
        if any(pair.difference for pair in pairs):
            plots.plot(changes_chart(pairs, names), "changes", heading, "With 95% intervals. Left of zero is faster.")
        if changes:
            pair = pairs[chosen]
            below = link("All of them, on the Layers page", "layers", id=pair.b.id, against=pair.a.id)
            plots.plot(
                layer_changes_chart(changes), "layers", "The layers that changed most", names[chosen], below=below
            )
    parts.section("The numbers", pager)
    _show_table(pairs, dict(zip(map(id, pairs), names, strict=True)))
    _show_one_sided(comparison)


def _errors(pairs: Sequence[Pair]) -> list[str]:
    """The commonest reasons why B's cases broke."""
    errors = Counter(pair.b.error for pair in pairs if pair.verdict == "broken" and pair.b.error)
    return [f"{counted(count, 'case')} broke: {error}" for error, count in errors.most_common(ERRORS_SHOWN)]


def _show_one_sided(comparison: Comparison) -> None:
    label = Labels([*(pair.case for pair in comparison.pairs), *comparison.only_a, *comparison.only_b])
    for heading, rows in one_sided(comparison).items():
        links = [row_link(label(row, *phase_words(row)), row.id) for row in rows[:MOST_OFFERED]]
        more = parts.quiet(f"and {len(rows) - len(links):,} more") if len(rows) > len(links) else None
        show(parts.folded(heading, tag("div.small", parts.bullets(links, len(links))), more))


def _offers(scope: Scope) -> tuple[dict[str, str], list[str]]:
    """Each side that can be picked, as the text that the command takes, and two to begin with."""
    reader, groups, settings = scope.reader, [], []
    for column, side in _SIDES.items():
        values = sorted(reader.values(column, scope.filters), key=lambda value: order(column, value))
        if len(values) > 1:
            groups.append(
                {str(EVERYTHING.replace(**{column: [value]})): f"{side}: {value}" for value in values[:MOST_OFFERED]}
            )
    for column, values in reader.varying_settings(scope.filters).items():
        ordered = sorted(values, key=lambda value: order(column, value))[:MOST_OFFERED]
        settings.append({str(Filters(**{column: [value]})): f"{title(column)}: {spell(value)}" for value in ordered})
    runs = reader.runs(scope.filters).head(MOST_OFFERED).to_dict("records")
    # Runs are listed newest first, but the baseline is the earlier one.
    first_two = list(groups[0])[:2] if groups else [str(Filters(run_id=[run["run_id"]])) for run in runs[1::-1]]
    groups.append({str(EVERYTHING.replace(run_id=[run["run_id"]])): _run_name(run) for run in runs})
    tags = dict.fromkeys(pair for run in runs for pair in run["tags"].items())
    groups.append({str(EVERYTHING.replace(tags=[pair])): f"Tag: {'='.join(pair)}" for pair in tags})
    return {text: name for group in (*groups, *settings) for text, name in group.items()}, (first_two * 2)[:2]


def _run_name(run: dict[Any, Any]) -> str:
    host = f" on {run['host']}" if isinstance(run["host"], str) else ""
    return f"Run {run['run_id'][:8]}{host}, {labels.moment(run['ended_at'])}"


def _within(scope: Scope, text: str) -> Filters:
    """A side, narrowed by the page's filters on all that it does not name itself."""
    return scope.filters.overridden_by(scope.reader.select(text))


def _show_table(pairs: Sequence[Pair], names: dict[int, str]) -> None:
    def time(pair: Pair, side: int) -> Content:
        row = (pair.a, pair.b)[side]
        kind = " p99" if pair.is_tail else " compute" if pair.metric == "compute" else ""
        said = labels.quantity(pair.values[side], "a second" if pair.rate else "ms")
        return row_link(said + kind, row.id), parts.badges(row)

    figure = "time or rate" if any(pair.rate or pair.is_tail for pair in pairs) else "p50"
    columns: list[Column[Pair]] = [
        text("Case", lambda pair: names[id(pair)]),
        Column(f"A ({figure})", lambda pair: time(pair, 0), "number"),
        Column(f"B ({figure})", lambda pair: time(pair, 1), "number"),
        Column("Change (95% interval)", change_text, "number"),
        Column(
            "B is",
            lambda pair: parts.badge(
                verdict_text(pair) if shortfall(pair.b) else pair.verdict, _TONES.get(pair.verdict, "note")
            ),
        ),
        Column(
            "", lambda pair: link_here("Layers", case=pair.b.id) if pair.a.layer_count and pair.b.layer_count else None
        ),
    ]
    show(table(columns, pairs))
