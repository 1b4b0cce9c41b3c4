"""Overview: the models and devices at a glance, and what needs a look."""

from collections.abc import Callable, Sequence
from typing import Any

import streamlit as st

from collector.store.schema import Row
from dashboard.analysis.alerts import Rules
from dashboard.charts import labels
from dashboard.charts.panels import grouped
from dashboard.widgets import controls, frame, parts
from dashboard.widgets.findings import show_findings
from dashboard.widgets.links import link, row_link
from dashboard.widgets.markup import Content, show, tag
from dashboard.widgets.scope import Scope, now
from dashboard.widgets.tables import Column, table, text
from dashboard.widgets.trouble import show_alerts, untimed_table

LINES_A_PAGE = 8


def render(scope: Scope) -> None:
    rows = [row for row in scope.rows() if row.phase == "warm"]
    if not rows:
        frame.show_no_match()
        return
    not_ok = [row for row in rows if row.status != "ok"]
    newest = max(row.measured_at for row in rows)
    parts.tiles(
        parts.tile("Models", f"{len({row.model for row in rows}):,}"),
        parts.tile("Devices", f"{len({row.device for row in rows}):,}"),
        parts.tile("Cases", f"{len(rows):,}", f"{len(not_ok):,} not ok" if not_ok else "all ok"),
        parts.tile("Last measured", labels.age(newest, now()), labels.moment(newest)),
    )
    alerts = st.container()
    _show_fastest(rows)
    show_findings(scope.findings(), "Top findings")
    if untimed := [row for row in not_ok if row.status != "invalid"]:
        shown, pager = controls.paged(untimed, 4 * LINES_A_PAGE, "Cases", "failed")
        parts.section("Cases that failed or cannot run", pager)
        show(untimed_table(shown))
    _show_hosts(scope)
    with alerts:  # Last, since it reads the whole history.
        show_alerts(scope.alerts(Rules()), Rules.metric)


def _show_fastest(rows: Sequence[Row]) -> None:
    def best(group: list[Row], rank: Callable[[Row], float | None], say: Callable[[Row], str]) -> Content:
        valid = [row for row in group if row.status == "ok" and not row.timing_only and rank(row)]
        if not valid:
            return parts.quiet("nothing valid")
        row = min(valid, key=lambda row: rank(row) or 0)
        unchecked = (" ", parts.badge("unchecked")) if row.output_check != "pass" else None
        return row_link(tag("b", say(row)), row.id), tag("div.small", parts.setting(row), unchecked)

    def lowest(group: list[Row]) -> Content:
        if any(row.latency_p50_ms for row in group):
            return best(group, lambda row: row.latency_p50_ms, lambda row: labels.duration(row.latency_p50_ms))
        return best(group, lambda row: row.compute_p50_ms, lambda row: f"{labels.duration(row.compute_p50_ms)} compute")

    def highest(group: list[Row]) -> Content:
        return best(group, lambda row: -(row.items_per_s or 0), lambda row: labels.quantity(row.items_per_s, "items/s"))

    groups, pager = controls.paged(grouped(rows, ("model", "item_shapes", "device", "source")), LINES_A_PAGE, "Lines")
    columns: list[Column[list[Row]]] = [
        text(
            "Model",
            lambda group: (
                link(group[0].model, "latency", model=group[0].model),
                tag("div", parts.quiet(group[0].item_shapes)),
            ),
        ),
        text("Device", lambda group: labels.describe(group[0], ["device"])),
        Column("Lowest latency (p50)", lowest),
        Column("Highest throughput", highest),
    ]
    parts.section("The fastest valid settings", pager or "Invalid and timing-only cases are left out.")
    show(table(columns, groups))


def _show_hosts(scope: Scope) -> None:
    hosts = scope.reader.hosts(scope.filters).sort_values("last_report_at", ascending=False).to_dict("records")
    shown, pager = controls.paged(hosts, LINES_A_PAGE, "Hosts", "hosts")
    columns: list[Column[dict[Any, Any]]] = [
        text("Host", lambda host: host["host"] if isinstance(host["host"], str) else parts.quiet("not recorded")),
        text("Devices", lambda host: ", ".join(host["devices"])),
        Column("Runs", lambda host: f"{host['run_count']:,}", "number"),
        Column("Last report", lambda host: labels.age(host["last_report_at"], now()), "number"),
    ]
    parts.section("Hosts", pager)
    show(table(columns, shown))
