"""`trt-dashboard compare`."""

from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

from trtscope_dashboard.commands.options import (
    Example,
    Json,
    Markdown,
    Results,
    amount,
    chosen_store,
    one_format,
    reading,
)
from trtscope_dashboard.terminal import tell

if TYPE_CHECKING:
    from trtscope_dashboard.analysis.compare.gate import Gate
    from trtscope_dashboard.analysis.compare.pairs import Pair
    from trtscope_results.stats.layer_diff import LayerChange

_PAIRS_WITH_LAYERS, _LAYERS_SHOWN = 3, 5
_FAILURES_SHOWN = 20


def compare(
    a: Annotated[
        str, typer.Argument(metavar="A", help="The baseline: a run or row id, or filters such as device=NAME.")
    ],
    b: Annotated[str, typer.Argument(metavar="B", help="What is judged against it, such as tag.commit=4f2a.")],
    fail_if_slower: Annotated[
        float | None,
        amount("PERCENT", "Exit 1 if a case is slower by more than this, less accurate, unchecked, broken or missing."),
    ] = None,
    as_json: Json = False,
    results: Results = None,
    example: Example = False,
    metric: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMN[=PERCENT]",
            show_default=False,
            help="Judge this column as well as the median, by its own limit if it has one. Repeatable.",
        ),
    ] = None,
    require_all: Annotated[
        bool | None,
        typer.Option(
            "--require-all/--no-require-all",
            show_default=False,
            help="Exit 1 unless every case of A is in B, and can be judged. It is on with any limit.",
        ),
    ] = None,
    max_loss: Annotated[
        float | None, amount("PERCENT", "The loss of quality that a gate allows. By default that of B's run, else 1.")
    ] = None,
    markdown: Markdown = False,
) -> None:
    """Say which warm cases are faster, slower or the same in B, over the cases that both sides have.

    \b
    Examples:
      trt-dashboard compare "device=NVIDIA H100 80GB HBM3" "device=NVIDIA H200"
      trt-dashboard compare track=main tag.pr=812 --fail-if-slower 5
      trt-dashboard compare track=main tag.pr=812 --metric served_per_s=5
      trt-dashboard compare track=main tag.pr=812 --fail-if-slower 5 --metric latency_p99_ms=10
    """
    from trtscope_dashboard.analysis.alerts.judge import Rules
    from trtscope_dashboard.analysis.alerts.remedies import note_command
    from trtscope_dashboard.analysis.markdown import gate_markdown
    from trtscope_dashboard.analysis.wording import IF_LEFT_THE_SUITE
    from trtscope_dashboard.commands import output
    from trtscope_dashboard.queries.comparing import layers_of
    from trtscope_dashboard.queries.gating import gate_rules, run_gate

    one_format(as_json, markdown)
    rules = gate_rules(fail_if_slower, metric or (), require_all)
    with reading(chosen_store(results, example)) as reader:
        gate = run_gate(reader, a, b, rules, max_loss)
        moved = [pair for pair in gate.comparison.pairs if pair.verdict in ("slower", "faster")][:_PAIRS_WITH_LAYERS]
        layers = [(pair, layers_of(reader, pair)[:_LAYERS_SHOWN]) for pair in moved]
    if as_json:
        output.print_json(_as_json(gate, layers))
    elif markdown:
        output.print_text(gate_markdown(gate, reader.warnings))
    else:
        _print(gate, layers)
    for warning in gate.warnings:
        tell(f"Warning: {warning}")
    if gate.retiring:
        tell(f"{IF_LEFT_THE_SUITE} {note_command('retire', gate.retiring, Rules(), reader.store)}")
    if rules.is_set:
        tell(gate.verdict)
    raise typer.Exit(int(not gate.passed))


def _as_json(gate: "Gate", layers: "list[tuple[Pair, list[LayerChange]]]") -> dict[str, Any]:
    from trtscope_dashboard.commands.output import identity

    comparison = gate.comparison
    cases = {id(pair): {**_pair_json(pair), "layers": [], "metrics": []} for pair in comparison.pairs}
    for pair, found in layers:
        cases[id(pair)]["layers"] = found
    for metric, changes in gate.changes.items():
        limit = gate.rules.limit(metric)
        for change in changes:
            fields = ("metric", "a", "b", "change_percent", "low_percent", "high_percent")
            judged = {"limit_percent": limit, "verdict": None if limit is None else change.outcome(limit)}
            cases[id(change.pair)]["metrics"].append({name: getattr(change, name) for name in fields} | judged)
    return {
        "cases": list(cases.values()),
        "changes": comparison.changes,
        "only_a": [identity(row) for row in comparison.only_a],
        "only_b": [identity(row) for row in comparison.only_b],
        "failed": not gate.passed,
        "failures": [{**identity(each.row, named_by=each.case), "reason": each.reason} for each in gate.failures],
        "warnings": gate.warnings,
    }


def _pair_json(pair: "Pair") -> dict[str, Any]:
    from trtscope_dashboard.analysis.load_rows import state
    from trtscope_dashboard.commands.output import identity

    difference = pair.difference
    return {
        **identity(pair.b, "error", named_by=pair.case),
        "state": state(pair.b),
        "baseline": identity(pair.a),
        "verdict": pair.verdict,
        "marks": pair.marks,
        "metric": pair.column,
        **dict(zip(("a", "b"), pair.values, strict=True)),
        **dict(zip(("a_ms", "b_ms"), pair.times_ms, strict=True)),
        "change_percent": pair.change_percent,
        "low_percent": difference and difference.low_percent,
        "high_percent": difference and difference.high_percent,
    }


def _print(gate: "Gate", layers: "list[tuple[Pair, list[LayerChange]]]") -> None:
    from trtscope_dashboard.analysis import wording
    from trtscope_dashboard.charts.labels import number
    from trtscope_dashboard.commands import output
    from trtscope_results.text.labels import Labels
    from trtscope_results.text.tables import print_list
    from trtscope_results.text.terminal import print_wrapped

    console, comparison = output.console(), gate.comparison
    label = Labels([*(pair.case for pair in comparison.pairs), *comparison.only_a, *comparison.only_b])
    setting = partial(label.setting, but_for=["item_shapes"])
    print_wrapped(console, wording.tally(comparison), style="bold")
    print_wrapped(console, wording.what_differs(comparison))
    lines = [(label.subject(pair.case), wording.pair_cells(pair, setting)) for pair in comparison.pairs]
    tables = [(wording.pair_headings(comparison.pairs), lines)]
    for metric, found in gate.changes.items():
        limit = gate.rules.limit(metric)
        lines = [(label.subject(change.pair.case), wording.metric_cells(change, limit, setting)) for change in found]
        tables.append(((metric, *wording.METRIC_HEADINGS), lines))
    for headings, lines in tables:
        console.print()
        if lines:
            output.print_cases(console, headings, lines, numbers=(1, 2, 3))
        else:
            print_wrapped(console, f"No case has {headings[0]}.")
    for pair, changes in layers:
        if changes:
            console.print()
            print_wrapped(console, f"Where the compute time of {label(pair.b)} went", style="bold")
            cells = [(each.name, number(each.a_ms), number(each.b_ms), f"{each.change_ms:+.4f}") for each in changes]
            console.print(output.table(("Part", "A (ms)", "B (ms)", "Change (ms)"), cells, numbers=(1, 2, 3)))
    for heading, rows in wording.one_sided(comparison).items():
        console.print()
        print_wrapped(console, heading, style="bold")
        print_list(console, [label(row, *wording.phase_words(row)) for row in rows])
    if gate.failures:
        console.print()
        print_wrapped(console, "Failed", style="bold")
        print_list(console, [f"{label(each.case)}: {each.reason}" for each in gate.failures], most=_FAILURES_SHOWN)
