"""One model's summary: its verdict, each device's grid of precision by batch size, and the answers that changed."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from operator import attrgetter

from trtscope_dashboard.analysis.usual import usual_rows
from trtscope_dashboard.charts import labels
from trtscope_dashboard.queries.summaries import Line, OnDevice
from trtscope_dashboard.widgets.basic import parts
from trtscope_dashboard.widgets.basic.markup import Content, Html, tag
from trtscope_dashboard.widgets.basic.standing import standing_badge
from trtscope_dashboard.widgets.basic.tables import Column, table
from trtscope_dashboard.widgets.page.links import no_link
from trtscope_dashboard.widgets.summary.board import Link, fault_badges, gain
from trtscope_results.capabilities import TORCH
from trtscope_results.choice.advice import replaced_model_note
from trtscope_results.choice.answer import FP32, NO_LOAD_HELD, Recommendation, higher_in_a_tie
from trtscope_results.choice.remarks import wrong_elsewhere_warning
from trtscope_results.comparable.alike import Peers
from trtscope_results.standing.wording import NOT_PROVEN
from trtscope_results.stats.ratio import ratio_of
from trtscope_results.store.schema import Row
from trtscope_results.text.figures import counted, near_one
from trtscope_results.text.gains import TOO_NOISY, gain_doubt
from trtscope_results.text.labels import (
    DATA_FILES,
    departures,
    in_order,
    phrase,
    precision_label,
    setting_label,
    unusual,
    varying,
)
from trtscope_results.text.quality import changed_items

_WHY_DYNAMIC = "Gathering needs a dynamic batch. A fixed one can be faster, but runs only full batches."
_MOST_BATCHES_IN_HALF_A_PAGE = 4
_OF_A_LINE = ("backend", "source", *DATA_FILES)  # Beside the precision and the unusual settings.


def leading_line(devices: Sequence[OnDevice]) -> Line:
    """The line that a verdict speaks of: one with an answer, on the device that was measured most."""
    mains = [each.main for each in devices]
    return max(mains, key=lambda line: (bool(line.answer.best), bool(line.budget_ms), len(line.choice.rows)))


def verdict(devices: Sequence[OnDevice], incident_count: int) -> Html:
    line = leading_line(devices)
    size = f" ({line.choice.shapes_label})" if any(each.lines[1:] for each in devices) else ""
    place = f"{phrase('device', line.choice.device)}{size}"
    if best := line.answer.best:
        said: Content = (f"On {place}, ship ", tag("b", best.setting), f": {_merits(best, line.budget_ms)}.")
    else:
        said = (f"On {place}: ", tag("b", line.answer.advice.headline))
    state = (
        parts.badge(counted(incident_count, "open incident"), "problem")
        if incident_count
        else parts.badge("no open incidents", "good"),
        fault_badges(fault for each in devices for fault in each.not_ok),
    )
    warnings = best and wrong_elsewhere_warning(best.row, line.choice), replaced_model_note(line.choice)
    cautions = [tag("div.small.toned.warning", parts.with_code(each)) for each in warnings if each]
    tie = higher_in_a_tie(best, line.choice) if best else None
    return tag("div.verdict.stack", tag("p", said), tie and parts.quiet(tie), cautions, tag("div.line", state))


def rate_words(best: Recommendation, budget_ms: float | None) -> str:
    rate = labels.quantity(best.per_s, "items/s")
    rates = {
        "peak": f"peaks at {rate}",
        "busy": f"serves {rate} when kept busy",
        "held": f"holds {rate} within a p99 of {budget_ms or 0:g} ms",
    }
    unsure = " (not confirmed)" if best.rate_kind != "peak" and not best.confirmed else ""
    missed = f" ({NO_LOAD_HELD})" if best.missed_under_load else ""
    return f"{rates[best.rate_kind]}{unsure}{missed}"


def _merits(best: Recommendation, budget_ms: float | None) -> str:
    said = f"it takes {labels.duration(best.latency_p50_ms)} and {rate_words(best, budget_ms)}"
    gains = []
    for key, name, ratio in ((FP32, "FP32", best.gain_over_fp32), (TORCH.name, "PyTorch", best.gain_over_torch)):
        doubt = best.gain_doubts.get(key)
        gains += [f"{gain(ratio)} the speed of {name}{f' ({doubt})' if doubt else ''}"] if ratio else []
    if gains:
        said += f", at {' and '.join(gains)}"
    if best.quality_loss:
        return f"{said}, and {best.quality_loss}"
    if best.warm.eval_agreement is not None:
        return f"{said}, with a top-1 agreement of {near_one(best.warm.eval_agreement)}"
    return f"{said}; {'its loss of quality is not measured' if best.accuracy_proven else NOT_PROVEN.lower()}"


def grid_card(line: Line, link: Link) -> Html:
    """The usual rows, the one to ship and its FP32. A cell has the latency, the speed-up over FP32 and the standing."""
    choice, standings, shipped, best = line.choice, line.choice.standings, line.shipped, line.answer.best
    peers = Peers(standings.current(choice.rows))
    wanted = (*usual_rows(choice.rows, standings), shipped, shipped and peers.fp32_baseline(shipped))
    shown = {row.id for row in wanted if row}
    rows = [row for row in choice.rows if row.id in shown]

    def entry(row: Row) -> Content:
        marks = parts.badges(row), standing_badge(standings.of(row))
        if not row.is_timed:
            return tag("div", link(labels.MISSING if link is no_link else "Why?", "measurement", id=row.id), marks)
        time = labels.duration(row.latency_p50_ms or row.compute_p50_ms) + ("" if row.latency_p50_ms else " compute")
        baseline = peers.fp32_baseline(row)
        ratio = baseline and ratio_of(baseline, row)
        is_shipped = shipped is not None and row.id == shipped.id
        return tag(
            "div.shipped" if is_shipped else "div",
            tag("span.time", link(time, "measurement", id=row.id)),
            (" ", _cell_gain(ratio.value, gain_doubt(row, baseline))) if ratio and baseline else None,
            (" ", parts.badge("ship", "good")) if is_shipped else None,
            marks,
        )

    def cell(batch_size: int | None, group: list[Row]) -> Content:
        return [entry(row) for row in group if row.batch_size == batch_size]

    def name(group: list[Row]) -> Content:
        return parts.precision(group[0].precision, precision_label(*group)), tag("div.quiet.small", details(group[0]))

    def details(row: Row) -> str:
        return departures(row, dict.fromkeys((*told_apart, *unusual(row))))

    told_apart, groups = (
        varying([row for row in rows if row.is_timed and not row.is_baseline], _OF_A_LINE),
        defaultdict(list),
    )
    for row in sorted(in_order(rows, [*told_apart, "precision"]), key=lambda row: row.is_baseline):
        groups[row.precision, details(row)].append(row)
    batch_sizes = dict.fromkeys(row.batch_size for row in in_order(rows, ["batch_size"]))
    columns: list[Column[list[Row]]] = [
        Column("Precision", name),
        *(Column(phrase("batch_size", each).capitalize(), partial(cell, each), "wraps") for each in batch_sizes),
    ]
    title = link(phrase("device", choice.device), "latency", model=line.model, device=choice.device)
    others = len(choice.rows) - len(rows)
    more = link(f"Show {counted(others, 'more row')}", "latency", model=line.model, device=choice.device, rows="all")
    return tag(
        "div.card.stack.wide" if len(batch_sizes) > _MOST_BATCHES_IN_HALF_A_PAGE else "div.card.stack",
        parts.heading(title, choice.shapes_label or None, level="h3"),
        tag("div.grid", table(columns, groups.values())),
        parts.quiet(_WHY_DYNAMIC) if best and best.row.gather and best.row.batch_size != 1 else None,
        parts.quiet(_lowest_latency(line), more if others and link is not no_link else None),
    )


def _cell_gain(ratio: float, doubt: str | None) -> Html:
    """A cell has no room for the doubt. An invalid FP32 row is marked in its own cell."""
    return tag("abbr", f"{gain(ratio)}?", title=doubt) if doubt == TOO_NOISY else tag("b", gain(ratio))


def _lowest_latency(line: Line) -> str | None:
    fastest = line.fastest
    if fastest is None or fastest.unchecked or not fastest.lowest_latency:
        return None
    row, *tied = sorted(fastest.lowest_latency, key=attrgetter(f"{fastest.metric}_p50_ms"))
    tie = f", in a tie with {counted(len(tied), 'other')}" if tied else ""
    time = labels.duration(getattr(row, f"{fastest.metric}_p50_ms"))
    return f"The lowest latency that may be recommended is {time}: {setting_label(row)}{tie}. "


def changed_answers_card(line: Line, link: Link) -> Html | None:
    """The items that each conversion answers otherwise than FP32. Those of the setting to ship are open."""
    shipped = line.shipped
    rows = in_order(line.choice.standings.current(line.choice.rows), ["precision", "batch_size"])
    scored = [row for row in (shipped, *rows) if row and row.quality_changed_items is not None]
    each_once: dict[object, Row] = {}
    for row in scored:
        each_once.setdefault((row.precision, row.quality_changed_items, row.quality_changes), row)
    if not each_once:
        return None

    def listed(row: Row) -> Content:
        items = changed_items(row)
        over = f", over {counted(row.eval_items, 'item')}" if row.eval_items else ""
        said = f"{setting_label(row)}: {row.quality_changed_items:,} changed{over}"
        if not items:
            return tag("div.small", said)
        worst = parts.quiet(f"The worst {len(items)}. ") if len(items) < (row.quality_changed_items or 0) else None
        opens = None if link is no_link else link("Open the measurement", "measurement", id=row.id)
        content = tag("div.small", parts.bullets(items, len(items)), worst, opens)
        return tag("details", tag("summary", said), content, open="" if row is scored[0] else None)

    return parts.card(parts.heading("Answers that differ from FP32's", level="h3"), map(listed, each_once.values()))
