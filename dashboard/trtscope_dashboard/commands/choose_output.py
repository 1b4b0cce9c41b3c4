"""What `trt-dashboard choose` prints: a line for each device, then the reasons."""

import textwrap
from collections import defaultdict
from collections.abc import Callable, Sequence

from rich.console import Console

from trtscope_dashboard.charts.labels import number
from trtscope_dashboard.commands import output
from trtscope_dashboard.commands.choose_json import for_store
from trtscope_results.capabilities import TORCH
from trtscope_results.choice.answer import FP32, Answer, Recommendation, answer
from trtscope_results.choice.choose import Choice, p99_bound_ms
from trtscope_results.choice.costs import cost_lines
from trtscope_results.choice.excluded import COUNTED, Excluded
from trtscope_results.choice.serving_advice import load_label
from trtscope_results.phases import LOAD
from trtscope_results.standing.wording import NOT_PROVEN
from trtscope_results.text.figures import counted, times
from trtscope_results.text.gains import TOO_NOISY
from trtscope_results.text.labels import Labels, setting_label
from trtscope_results.text.quality import percent
from trtscope_results.text.tables import Column, print_table
from trtscope_results.text.terminal import print_command, print_wrapped

_WIDTH = 80
_INDENT = 10
_CHOICES_EXPLAINED = 2
_SETTINGS_LISTED = 3
_LONGEST_REASON = 160
_RATE_KINDS = {
    "held": "held: under random arrivals, within the budget.",
    "busy": "busy: with every stream kept busy, so at no promised latency.",
    "peak": "peak: with no copies and no queue. It is not a rate that holds.",
}


def print_answers(choices: Sequence[Choice], store: str | None) -> None:
    console = output.console()
    console.width = min(console.width, _WIDTH)
    answered = [(choice, answer(choice)) for choice in choices]
    if len(answered) > 1:
        _print_summary(console, answered)
    for line in cost_lines(choices):
        print_wrapped(console, line, style="bold")
    # Where some must be left out, those with the most settings to choose from are explained.
    widest = sorted(choices, key=lambda choice: -len(choice.rows))[:_CHOICES_EXPLAINED]
    for choice, found in answered:
        if any(choice is each for each in widest):
            if len(answered) > 1:
                console.print()
            _print_reasons(console, choice, found, store)
    if more := len(choices) - len(widest):
        console.print()
        print_wrapped(console, f"For the reasons behind {counted(more, 'more answer')}, add --where or --json.")


def _print_summary(console: Console, answered: Sequence[tuple[Choice, Answer]]) -> None:
    by_shapes = defaultdict(list)
    for choice, found in answered:
        by_shapes[choice.shapes_label or "unknown shapes"].append((choice, found.best))
    for shapes, lines in by_shapes.items():
        print_wrapped(console, shapes, style="bold")
        _print_lines(console, lines)
        console.print()
    bests = [found.best for _, found in answered if found.best]
    for kind, meaning in _RATE_KINDS.items():
        if any(best.rate_kind == kind for best in bests):
            print_wrapped(console, meaning, style="dim")
    if any(TOO_NOISY in (best.gain_doubts.get(FP32), best.gain_doubts.get(TORCH.name)) for best in bests):
        print_wrapped(console, f"?: {TOO_NOISY}.", style="dim")
    if not all(best.accuracy_proven for best in bests):
        print_wrapped(console, f"* {NOT_PROVEN}: it was checked on generated inputs alone.", style="dim")


def _print_lines(console: Console, lines: Sequence[tuple[Choice, Recommendation | None]]) -> None:
    def column(heading: str, cell: Callable[[Recommendation], str | None], spare: int = 0) -> Column:
        return Column(heading, [cell(best) if best else None for _, best in lines], spare=spare)

    def setting(best: Recommendation | None) -> str:
        return "None fits" if best is None else "*" * (not best.accuracy_proven) + best.setting

    def gain(best: Recommendation, ratio: float | None, over: str) -> str | None:
        return times(ratio) + "?" * (best.gain_doubts.get(over) == TOO_NOISY) if ratio else None

    columns = [
        Column("Device", [_device(choice) for choice, _ in lines], is_figure=False),
        column("Items\na second", lambda best: f"{number(best.per_s)} {best.rate_kind}"),
        column("p99\nms", lambda best: number(best.p99_ms) if best.p99_ms else None, spare=3),
        column("Over\nFP32", lambda best: gain(best, best.gain_over_fp32, FP32), spare=2),
        column("Over\nPyTorch", lambda best: gain(best, best.gain_over_torch, TORCH.name), spare=1),
        column("Quality\nloss", lambda best: percent(best.quality_loss.percent) if best.quality_loss else None),
    ]
    print_table(console, Column("Setting", [setting(best) for _, best in lines]), columns, labels_at=1)


def _device(choice: Choice) -> str:
    return choice.device or "Unknown device"


def _print_reasons(console: Console, choice: Choice, found: Answer, store: str | None) -> None:
    said, best = for_store(found.advice, store), found.best
    print_wrapped(console, f"{_device(choice)}, {choice.shapes_label or 'unknown shapes'}", style="bold")
    print_wrapped(console, said.headline, lead="  Best" if best else "", indent=_INDENT, style="bold")
    _print_section(console, "", said.details)
    _print_section(console, "Needs", said.depends_on)
    _print_section(console, "Others", _cut(_runners_up(choice, best)))
    _print_section(console, "Barred", _cut(_barred([*choice.serving.apart, *choice.apart], choice)))
    if said.next_step or said.command:
        _print_section(console, "Next", [said.next_step or "Run this:"], said.command)
    if said.triton_command and said.triton_note:
        _print_section(console, "Triton", [said.triton_note], said.triton_command)
    elif best and best.build_command:
        _print_section(console, "Build", ["This builds the engine:"], best.build_command)


def _print_section(console: Console, lead: str, lines: Sequence[str], command: str | None = None) -> None:
    for position, line in enumerate(lines):
        print_wrapped(console, line, lead="" if position else f"  {lead}", indent=_INDENT)
    if command:
        print_command(console, command, _INDENT)


def _cut(lines: Sequence[str]) -> list[str]:
    if len(lines) <= _SETTINGS_LISTED + 1:
        return list(lines)
    return [*lines[:_SETTINGS_LISTED], f"And {len(lines) - _SETTINGS_LISTED:,} more, which --json lists."]


def _runners_up(choice: Choice, best: Recommendation | None) -> list[str]:
    """The other settings that were judged by the same kind of rate."""
    distinguishing, lines = Labels(choice.rows).distinguishing_columns, []
    if best and best.rate_kind != "peak":
        for each in (choice.serving.sizings if best.rate_kind == "held" else choice.serving.busy)[1:]:
            devices = f", so {counted(each.gpus, 'device')}" if each.gpus else ""
            doubt = "" if each.confirmed else ", not confirmed"
            label = load_label(each.row, *distinguishing(each.row))
            lines.append(f"{label}: {number(each.held_per_s)} items/s{devices}{doubt}")
    elif not choice.serving.demand.is_given:
        for row in choice.fitting[1:]:
            lines.append(f"{setting_label(row, *distinguishing(row))}: a peak of {number(row.items_per_s)} items/s")
        for row in choice.too_slow:
            lines.append(f"{setting_label(row, *distinguishing(row))}: too slow, at {number(p99_bound_ms(row))} ms")
    return lines


def _barred(apart: Sequence[Excluded], choice: Choice) -> list[str]:
    """One example of each reason, with a count of the others."""
    by_code = defaultdict(list)
    for each in apart:
        if each.code != "no_arrivals":  # Nothing speaks against a load that was only kept busy.
            by_code[each.row.phase, each.code].append(each)
    distinguishing, lines = Labels(choice.rows).distinguishing_columns, []
    for first, *others in by_code.values():
        label = (load_label if LOAD.has(first.row) else setting_label)(first.row, *distinguishing(first.row))
        reason = textwrap.shorten(first.reason, _LONGEST_REASON, placeholder=" …")
        if all(each.reason == first.reason for each in others):
            lines.append(f"{label} (and {len(others):,} more): {reason}" if others else f"{label}: {reason}")
        else:
            more = f"{len(others):,} more {COUNTED.get(first.code, 'like it')}"
            lines.append(f"{label}: {reason.rstrip('.')}. And {more}.")
    return lines
