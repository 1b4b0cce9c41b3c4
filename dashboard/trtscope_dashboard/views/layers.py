"""Layers: where one row's time goes in the model's own names, and where it went against another row."""

import streamlit as st

from trtscope_dashboard.analysis.module_tree import module_tree
from trtscope_dashboard.analysis.usual import usual_rows
from trtscope_dashboard.charts import labels
from trtscope_dashboard.charts.differences import layer_changes_chart
from trtscope_dashboard.charts.icicle import CONVERSION_COLOUR, icicle_chart
from trtscope_dashboard.widgets.basic import parts, plots
from trtscope_dashboard.widgets.basic.markup import Html, tag
from trtscope_dashboard.widgets.page import controls
from trtscope_dashboard.widgets.page.links import row_link
from trtscope_dashboard.widgets.page.scope import Scope
from trtscope_dashboard.widgets.page.subject import MODEL_AND_DEVICE, one_subject
from trtscope_dashboard.widgets.row import layer_tables
from trtscope_results.comparable.latest import recency
from trtscope_results.findings.layers import largest_changes
from trtscope_results.phases import WARM
from trtscope_results.stats.layer_diff import LayerDiff, layer_diff
from trtscope_results.stats.layer_times import GROUPINGS, Group, Part, grouped, mapped_share, parts_of
from trtscope_results.store.schema import Row
from trtscope_results.text.labels import Labels, in_order, order, unlike_conditions

MOST_OFFERED, CHANGES_DRAWN, LARGEST_NAMED = 300, 10, 3

_WIDTH = 340
_WORTH_NAMING = 0.05  # of the compute time
_NOTHING = "none"
_TITLES = {"node": "Node", "module": "Module", "operator": "Operator", "layer": "Engine layer", "kind": "Kind of layer"}


def subject(scope: Scope) -> list[Row]:
    """Return the profiled rows of one model on one device. First is the one that the URL names, or the one to ship."""
    rows = _profiled(scope)
    if named := _named_row(scope, "id"):
        return [named, *(row for row in rows if (row.model, row.device) == (named.model, named.device))]
    own = one_subject(rows, MODEL_AND_DEVICE, scope)
    standings = scope.standings()
    usual = {row.id for row in usual_rows(own, standings)}
    devices = scope.summary(own[0].model) if own else []
    shipped = {row.id for each in devices if (row := each.main.shipped)}
    return sorted(
        own, key=lambda row: (row.id in shipped, row.id in usual, row.status == "ok", recency(row)), reverse=True
    )


def render(scope: Scope) -> None:
    own, baseline = subject(scope), _named_row(scope, "against")
    for key in ("id", "against"):
        _settle_link(scope, key)
    if not own:
        parts.notice("No row that passes the filters has layers. An import needs trtexec's --exportProfile for them.")
        return
    with controls.toolbar():
        cases = _options(own[:MOST_OFFERED], own[0])
        row = scope.reader.row(controls.select("Case", "id", cases, own[0].id, clears=["against"], width=_WIDTH))
        alike = _profiled(Scope(scope.reader, scope.filters.only().replace(model=[row.model])))
        others = _options([*filter(None, [baseline]), *alike[:MOST_OFFERED]], row)
        others.pop(row.id, None)
        against = controls.select("Against", "against", {_NOTHING: "Nothing", **others}, width=_WIDTH)
    if not (row_parts := parts_of(row)):
        cause = f"It is {row.status}: {row.error}" if not row.is_timed else "An import needs --exportProfile for them."
        parts.notice(f"This row has no profiled layers. {cause}")
    elif against == _NOTHING:
        _show_row(row, row_parts)
    else:
        _show_diff(scope.reader.row(against), row)


def _named_row(scope: Scope, key: str) -> Row | None:
    """The warm row of the case whose row's id, or its beginning, is in the URL."""
    if not (typed := st.query_params.get(key)) or typed == _NOTHING:
        return None
    found = scope.reader.light_rows([typed]) or scope.reader.light_rows(scope.reader.ids_starting(typed))
    if len(found) != 1:
        return None
    return found[0] if WARM.has(found[0]) else next(iter(WARM.rows(scope.reader.case_rows(found[0]))), found[0])


def _settle_link(scope: Scope, key: str) -> None:
    """Write the whole id of the named row to the URL, or say that there is none."""
    typed, row = st.query_params.get(key, _NOTHING), _named_row(scope, key)
    if row is None and typed != _NOTHING:
        parts.notice(f"No one row has the id {labels.shorten(typed, 80)}.", tone="warning")
    elif row and row.id != typed:
        st.query_params[key] = row.id


def _profiled(scope: Scope) -> list[Row]:
    return [row for row in WARM.rows(scope.rows()) if row.layer_count]


def _options(rows: list[Row], shown: Row) -> dict[str, str]:
    """Label the rows. Only those of another model or device than the one on show name theirs, and they come last."""

    def is_elsewhere(row: Row) -> bool:
        return (row.model, row.device) != (shown.model, shown.device)

    label = Labels(rows)
    ordered = sorted(in_order(rows, ["model", "device", "item_shapes", "batch_size", "precision"]), key=is_elsewhere)
    return {row.id: label(row) if is_elsewhere(row) else label.setting(row) for row in ordered}


def _table_controls() -> tuple[str, str]:
    with controls.toolbar():
        by = controls.select("Table by", "by", {key: _TITLES[key] for key in GROUPINGS}, width=140)
        return by, st.text_input("Search the table", key="search", bind="query-params", width=200)


def _show_row(row: Row, row_parts: list[Part]) -> None:
    whole, mapped = Group(row.model, row_parts), mapped_share(row.layers or ())
    _show_largest(whole, "operator" if mapped else "layer")
    tree = icicle_chart(module_tree(row.model, row_parts))
    plots.plot(tree, "icicle", "Time by module", "Click a part to open it.", below=_legend(whole), opens=False)
    parts.tiles(
        parts.tile("Compute p50", labels.duration(whole.time_ms), row_link("The measurement", row.id)),
        parts.tile("Mapped to ONNX nodes", f"{mapped:.0%}", "of profiled time"),
        parts.tile("Conversions", f"{whole.conversion_ms / whole.time_ms:.1%}", labels.duration(whole.conversion_ms)),
        parts.tile("Achieved", labels.number(whole.tflop_per_s), "TFLOP/s") if whole.flops else None,
    )
    if not mapped:
        parts.notice("This row does not say which nodes its layers compute. Rows that are measured now do.")
    by, search = _table_controls()
    by = by if mapped else "layer"
    layer_tables.show_groups(grouped(row_parts, GROUPINGS[by]), _TITLES[by], whole.time_ms, search)


def _show_largest(whole: Group, by: str) -> None:
    first, *others = sorted(grouped(whole.parts, GROUPINGS[by]), key=lambda group: -group.time_ms)[:LARGEST_NAMED]
    large = [each for each in others if each.time_ms >= _WORTH_NAMING * whole.time_ms]
    parts.answer(
        tag("b", labels.shorten(first.name, 40)),
        f" takes {first.time_ms / whole.time_ms:.0%} of the {labels.duration(whole.time_ms)} of compute",
        [f", {labels.shorten(each.name, 40)} {each.time_ms / whole.time_ms:.0%}" for each in large],
        ".",
    )


def _legend(whole: Group) -> Html:
    seen = {part.layer.precision if part.layer else None for part in whole.parts if not part.is_conversion}
    conversions = tag("span.precision", tag("span.dot", style=f"background:{CONVERSION_COLOUR}"), "Conversions")
    precisions = sorted(seen, key=lambda name: order("precision", name))
    return tag("div.line.small", map(parts.precision, precisions), conversions if whole.conversion_ms else None)


def _show_diff(a: Row, b: Row) -> None:
    above = st.container()
    by, search = _table_controls()
    diff = layer_diff(a, b, by)
    with above:
        if diff is None:
            parts.notice("Both rows need profiled layers and a compute time.", tone="warning")
            return
        _show_changes(a, b, diff, by)
    layer_tables.show_changes(diff.changes, _TITLES[diff.by], search)


def _show_changes(a: Row, b: Row, diff: LayerDiff, by: str) -> None:
    change_ms = sum(each.change_ms for each in diff.changes)
    if summary := largest_changes(a, b):
        parts.answer(tag("b", f"Compute time changes by {change_ms:+.3g} ms."), f" The largest parts: {summary}.")
    if unlike := unlike_conditions(a, b):
        parts.notice((tag("b", "A and B differ in more than their settings: "), f"{unlike}."), tone="warning")
    parts.tiles(
        parts.tile("A, the row against", labels.duration(a.compute_p50_ms), row_link(parts.setting(a), a.id)),
        parts.tile("B, the case", labels.duration(b.compute_p50_ms), row_link(parts.setting(b), b.id)),
        parts.tile("Change in compute p50", f"{change_ms:+.3g} ms", "The changes below add up to it."),
    )
    if diff.by != by:
        parts.notice(
            f"These rows cannot be matched by {_TITLES[by].lower()}, so this is by {_TITLES[diff.by].lower()}."
        )
    plots.plot(
        layer_changes_chart(diff.changes[:CHANGES_DRAWN]),
        "changes",
        "Where the time went",
        "From a few profiled runs, with no error bar. Nodes that either side fuses are one group.",
        opens=False,
    )
