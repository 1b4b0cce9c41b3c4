"""Latency: any metric by precision, batch size, named dimension, device, phase or model."""

from collections.abc import Collection, Sequence

import streamlit as st

from trtscope_dashboard.charts import labels
from trtscope_dashboard.charts.latency import latency_chart
from trtscope_dashboard.charts.metrics import METRICS, PERCENTILES, Metric, latency_is_comparable
from trtscope_dashboard.charts.panels import DIMENSIONS, Panel, dim_columns, grouped, make_panels
from trtscope_dashboard.queries import answers
from trtscope_dashboard.widgets import latency_tables
from trtscope_dashboard.widgets.basic import parts, plots
from trtscope_dashboard.widgets.basic.markup import Content, show, tag
from trtscope_dashboard.widgets.basic.standing import standing_lines
from trtscope_dashboard.widgets.findings import show_findings, show_untimed, split_untimed
from trtscope_dashboard.widgets.page import controls, frame
from trtscope_dashboard.widgets.page.links import link_here
from trtscope_dashboard.widgets.page.scope import Scope
from trtscope_dashboard.widgets.tokens import show_tokens
from trtscope_results.comparable.alike import without
from trtscope_results.phases import COLD, IDLE, LOAD, PHASES, WARM
from trtscope_results.settings.table import COLUMNS
from trtscope_results.standing.rules import Standings
from trtscope_results.store.schema import Row
from trtscope_results.text.figures import counted
from trtscope_results.text.labels import DATA_FILES, describe, differing, title, unusual, value_of
from trtscope_results.text.shape_labels import DIM_PREFIX, with_known_dims

PANELS_A_PAGE = 4
MOST_EXPERIMENTS_NAMED = 5

_CONTROL_WIDTH = 168  # Two fit on a phone.

# A decoder's tokens lead the page until the visitor asks for another chart.
_CONTROLS_OF_THE_PANELS = ("metric", "percentile", "axis", "colour")

_SOURCES_DIFFER = "trtexec's latency is a sum of event times, or absent, and ours is a wall time."


def render(scope: Scope) -> None:
    every = with_known_dims([row for row in scope.rows() if row.search_step is None])  # The Load page has those.
    dimensions = _dimensions(scope, every)
    with controls.toolbar():
        metric_place = st.container(width=_CONTROL_WIDTH)
        axis = controls.select("Axis", "axis", dimensions, _usual_axis(every), width=_CONTROL_WIDTH)
        rarer = controls.folded("Chart options")
    with rarer:
        percentile_place, phase_place = st.container(), st.container()
        colour = controls.select("Colour", "colour", dimensions, "precision")
        free = {name: title for name, title in DIMENSIONS.items() if name not in (axis, colour)}
        facet = controls.select("Panels", "panels", free, "device")
        log = controls.switch("Log scale", "log")
    with phase_place:
        phases = _phases()
        usual_phase = _usual_phase(phases, {axis, colour, facet}, {*scope.filters.columns()}, every)
        phase = controls.select("Phase", "phase", {**phases, "all": "All phases"}, usual_phase)
    in_phase = [row for row in every if row.phase in phases and phase in ("all", row.phase)]
    dims = [each for each in (axis, colour) if each.startswith(DIM_PREFIX)]
    drawable = [row for row in in_phase if all(value_of(row, each) is not None for each in dims)]
    usual = {row.id for row in scope.usual(axis, colour)}
    others = [row for row in drawable if row.id not in usual] if any(row.id in usual for row in drawable) else []
    shows_all = st.query_params.get("rows") == "all" or not others
    rows = drawable if shows_all else [row for row in drawable if row.id in usual]
    comparable = latency_is_comparable(rows)
    with metric_place:
        names = {key: metric.name for key, metric in METRICS.items()}
        metric = METRICS[controls.select("Metric", "metric", names, "latency" if comparable else "compute")]
    with percentile_place:
        choices = {each: each for each in PERCENTILES}
        metric = metric.at(controls.select("Percentile", "percentile", choices, disabled=not metric.has_percentiles))
    if not rows:
        frame.show_no_match(f"{phases[phase].lower()} rows" if phase != "all" else "rows")
        return

    with_timings, without_any = split_untimed(make_panels(rows, axis, colour, facet))
    if not with_timings:
        show_untimed(without_any, scope.standings())
        return
    fullest_first = sorted(with_timings, key=lambda panel: (axis in dims and not panel.is_curve, len(panel.rows) == 1))
    panels, pager = controls.paged(fullest_first, PANELS_A_PAGE, "Panels")
    if not comparable and "metric" not in st.query_params:
        show(parts.quiet(f"Compute time is shown because some rows are imported: {_SOURCES_DIFFER}"))
    lacking = len(in_phase) - len(drawable)
    without_dim = f"Not shown: {counted(lacking, 'row')} with no {' and '.join(map(title, dims))} recorded."
    lines = [pager, _others_line(others, shows_all), parts.quiet(without_dim) if lacking else None]
    if any(lines):
        show(tag("div.line.apart", lines))
    shown = [row for panel in panels for row in panel.rows]
    standings = scope.narrowed(model=sorted({row.model for row in shown})).standings()
    models = {row.model for row in shown}
    if not any(control in st.query_params for control in _CONTROLS_OF_THE_PANELS):
        show_tokens([row for row in rows if row.model in models], standings, log)
    _show_panels(panels, metric, log, standings)
    around = answers.baseline_candidates(scope.reader, scope.filters)
    subjects = {_subject(row) for row in shown}
    experiments = (
        [] if shows_all else [row for row in others if _subject(row) in subjects]
    )  # A table has room for them.
    baselines = [row for row in around if row.precision == "fp32"]
    latency_tables.show_speedups([*shown, *experiments], baselines, metric, standings)
    latency_tables.show_gains(shown, around, standings)
    show_findings(scope.findings(shown))
    latency_tables.show_numbers(shown, standings)
    show_untimed(without_any, scope.standings())


def _dimensions(scope: Scope, rows: Sequence[Row]) -> dict[str, str]:
    """What may be an axis or a colour."""
    offered = {*scope.reader.varying_settings(), *st.query_params.values()}
    shapes = ["item_shapes"] if "item_shapes" in offered or differing(rows, ["item_shapes"]) else []
    more = (*dim_columns(rows), *shapes, *(name for name in without(COLUMNS, "search_step") if name in offered))
    return DIMENSIONS | {name: title(name) for name in more}


def _usual_axis(rows: Sequence[Row]) -> str:
    """The batch size, unless only a dimension that every row has was swept. Under load, the streams."""
    asks_for_load = st.query_params.get("phase") == LOAD.name or list(_phases()) == [LOAD.name]
    if asks_for_load and differing(LOAD.rows(rows), ["streams"]):
        return "streams"
    shared = (each for each in dim_columns(rows) if all(value_of(row, each) is not None for row in rows))
    return next(iter(differing(rows, ("batch_size", *shared))), "batch_size")


def _phases() -> dict[str, str]:
    """Those that have the chosen metric."""
    metric = METRICS.get(st.query_params.get("metric", ""), METRICS["latency"])
    having = (each for each in PHASES.values() if metric.column in each.metrics)
    return {each.name: each.label for each in having if not (metric.per_item and each is LOAD)}


def _usual_phase(phases: Collection[str], shown: set[str], filtered: set[str], rows: Sequence[Row]) -> str:
    """The one whose rows differ in what is drawn or filtered on, if the store has it."""
    if "phase" in shown or any(COLUMNS[name].phase == IDLE.name for name in shown & COLUMNS.keys()):
        return "all"
    wanted = [COLUMNS[name].phase for name in sorted((shown | filtered) & COLUMNS.keys())]
    stored = {row.phase for row in rows}
    own = [name for name in wanted if name in stored]
    return next(name for name in (*own, WARM.name, COLD.name, *phases) if name in phases)


def _others_line(others: Sequence[Row], are_shown: bool) -> Content:
    if not others:
        return None
    if are_shown:
        return parts.quiet(
            "All rows. ", link_here("Show only the current ones at their usual settings", rows=None, page=None)
        )
    kinds = list(dict.fromkeys(describe(row, unusual(row) or DATA_FILES, ", ") or "older rows" for row in others))
    named = [labels.shorten(kind, 40) for kind in kinds[:MOST_EXPERIMENTS_NAMED]]
    listed = "; ".join(named + ["…"] * (len(kinds) > len(named)))
    more = link_here(f"Show {counted(len(others), 'more row')}", rows="all", page=None)
    return parts.quiet("Current rows at their usual settings. ", more, f" ({listed})")


def _show_panels(panels: Sequence[Panel], metric: Metric, log: bool, standings: Standings) -> None:
    shown = [row for panel in panels for row in panel.rows]
    colour = panels[0].colour
    palette = [value_of(group[0], colour) for group in grouped(shown, [colour])]
    with plots.grid(len(panels)):
        for place, panel in enumerate(panels):
            fair = metric.fair_to(panel.rows)
            figure = latency_chart(panel, fair, log=log, palette=palette)
            remarks = standing_lines(panel.rows, standings), _remarks(panel.rows, fair, switched=fair != metric)
            plots.plot(figure, f"panel_{place}", panel.title, panel.subtitle, below=remarks)


def _subject(row: Row) -> tuple[object, ...]:
    return row.model, row.device, row.item_shapes


def _remarks(rows: Sequence[Row], metric: Metric, *, switched: bool) -> Content:
    failed = sum(not row.is_timed for row in rows)
    unsteady = sum(row.load_outcome not in (None, "steady") and metric.read(row) is None for row in rows)
    unknown = sum(metric.read(row) is None for row in rows) - failed - unsteady
    busy = metric.has_percentiles and any(row.offered_per_s is None for row in LOAD.rows(rows) if metric.read(row))
    starts = sorted(row.time_to_first_result_ms for row in rows if row.time_to_first_result_ms is not None)
    span = " to ".join(dict.fromkeys(labels.duration(time_ms) for time_ms in starts[:1] + starts[-1:]))
    remarks = [
        f"Compute time stands in for latency: {_SOURCES_DIFFER}" if switched else "",
        f"Not drawn: {counted(failed, 'case')} that failed or cannot run." if failed else "",
        f"Not drawn: {counted(unknown, 'row')} with no {metric.label.lower()}." if unknown > 0 else "",
        f"Not drawn: {counted(unsteady, 'load')} with an overloaded device or a late generator." if unsteady else "",
        "A load with no rate kept its streams busy, so its latency has no queue." if busy else "",
        f"With start-up, the time to first result is {span}." if starts else "",
    ]
    return parts.quiet(" ".join(filter(None, remarks))) if any(remarks) else None
