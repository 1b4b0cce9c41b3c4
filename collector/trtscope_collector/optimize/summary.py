"""A search's result in at most 15 lines of 80 columns."""

import math
import textwrap
from collections.abc import Iterator, Mapping, Sequence

from trtscope_collector.optimize.known import Known
from trtscope_collector.optimize.space import Candidate
from trtscope_results.choice.answer import Recommendation
from trtscope_results.choice.serving import TIED_RATES
from trtscope_results.choice.serving_advice import load_label, serving_advice
from trtscope_results.standing.wording import NOT_PROVEN
from trtscope_results.stats.ratio import ratio_of
from trtscope_results.text.figures import figure, ms, printable, times
from trtscope_results.text.labels import precision_label, precision_name, setting_label

_WIDTH, _INDENT, _MOST_LINES = 80, 9, 15

Part = tuple[str, str]  # A heading of one word, which may be empty, and its text.


def summary_text(title: str, parts: Sequence[Part]) -> str:
    """Wrap each part. While that is too long, the last part that has several lines gives one up."""
    allowed = [3] * len(parts)
    while True:
        wrapped = [_wrapped(lead, text, most) for (lead, text), most in zip(parts, allowed, strict=True)]
        longer = [place for place, lines in enumerate(wrapped) if len(lines) > 1]
        if 1 + sum(map(len, wrapped)) <= _MOST_LINES or not longer:
            break
        allowed[longer[-1]] = len(wrapped[longer[-1]]) - 1
    heading = textwrap.shorten(printable(title), _WIDTH, placeholder=" …")
    return "\n".join([heading, *(line for lines in wrapped for line in lines)]) + "\n"


def _wrapped(lead: str, text: str, most: int) -> list[str]:
    indents = {"initial_indent": lead.ljust(_INDENT), "subsequent_indent": " " * _INDENT}
    wrapper = textwrap.TextWrapper(_WIDTH, max_lines=most, placeholder=" …", break_on_hyphens=False)
    vars(wrapper).update(indents)
    return wrapper.wrap(printable(text))


def title(model: str, known: Known) -> str:
    """A rate means nothing without the size of an item and the device."""
    choice = known.choice
    shapes, device = (choice.shapes_label, choice.device) if choice else (None, None)
    return model + f" ({shapes})" * bool(shapes) + f" on {device}" * bool(device)


def answer_parts(known: Known) -> Iterator[Part]:
    best = known.best
    if best is None:
        yield from _why_nothing_fits(known)
        return
    yield "Best", best.setting
    yield "Rate", _rate(known, best)
    if not known.is_settled(best) and (safer := _best_settled(known)):
        yield "Safer", safer
    if (best.row.streams or 1) == 1 and (fault := _fault_on_streams(known, known.candidates[best.row.id])):
        yield "Streams", f"Use no more: {fault}."
    yield "Quality", _quality(best)
    if best.gains:
        yield "Gain", best.gains
    if best.warm.io_precision_used not in (None, "fp32"):
        yield "Needs", f"Buffers in the engine's own types ({best.warm.io_precision_used}), not FP32."


def _fault_on_streams(known: Known, candidate: Candidate) -> str | None:
    if counts := known.wrong_streams(candidate):
        return f"on {' or '.join(map(str, counts))}, its outputs go wrong"
    wrong = known.wrong_beside(candidate)
    return f"on {wrong.streams}, another engine of this model went wrong" if wrong else None


def _rate(known: Known, best: Recommendation) -> str:
    rate = f"{figure(best.per_s)} items/s"
    if best.rate_kind == "peak":
        return f"Not measured under load. Its peak is {rate}, which is not a rate that holds."
    if best.rate_kind == "busy":
        said = f"{rate} with its streams kept busy, at no promised latency."
    else:
        said = f"{rate}, with a p99 of {'at most ' * best.confirmed}{ms(best.p99_ms or 0)}."
    if soak := best.confirmed and known.soak_of(best.row):
        kept_up = soak.load_outcome == "steady"
        slower = "" if kept_up else f", but reached only {figure(soak.served_per_s or 0)} items/s"
        checked = f"A {soak.soak_s:g} s soak checked every output{slower}."
        return f"{said} Confirmed in {best.row.process_count} processes. {checked}"
    return f"{said} {'Not soaked' if best.confirmed else 'Not confirmed'}: run this again before you deploy it."


def _best_settled(known: Known) -> str | None:
    assert known.choice is not None
    serving = known.choice.serving
    for each in serving.sizings if known.space.has_budget else serving.busy:
        if each.confirmed and known.soak_of(each.row):
            return f"{load_label(each.row)} is confirmed, at {figure(each.held_per_s)} items/s."
    return None


def _quality(best: Recommendation) -> str:
    if not best.accuracy_proven:
        return f"{NOT_PROVEN}: it was checked on generated inputs. Give your data with --eval."
    if best.merits:
        return " ".join(best.merits)
    return f"Its output error on your data is {best.warm.output_error or 0:.2g}. Give --task to score its quality."


def _why_nothing_fits(known: Known) -> Iterator[Part]:
    sound = [each for each in known.warm if known.is_sound(each)]
    if not sound or known.choice is None:
        yield "Best", "None: no setting can be recommended." if known.warm else "None: nothing was measured."
        return
    nearest = min(sound, key=lambda each: known.latency_ms(each) or math.inf)
    latency_ms, p99_ms = known.latency_ms(nearest) or 0, known.space.p99_ms
    yield "Best", f"None: no setting is known to hold a p99 of {p99_ms:g} ms."
    yield "Nearest", f"{setting_label(known.warm[nearest])}: one request alone takes {ms(latency_ms)}."
    if latency_ms > p99_ms:
        yield "Why", "That is over the budget. Allow longer, or try a smaller input or a faster device."
    elif 1 not in known.space.streams and (fault := _fault_on_streams(known, nearest)):
        yield "Why", f"It needs to be tried on one stream: {fault}."
    elif not known.has_searched:
        yield "Why", "No rate has been searched for yet."
    elif details := serving_advice(known.choice).details:
        yield "Why", details[0]


def other_precisions(known: Known, left_out: Mapping[str, str]) -> Iterator[Part]:
    """Say why each precision but the winner's lost. `left_out` has the reasons of those with no row."""
    winner = known.candidates[known.best.row.id] if known.best else None
    by_reason: dict[str, list[str]] = {}
    for precision in dict.fromkeys((*known.space.precisions, *known.space.spare_precisions, *left_out)):
        own = [each for each in known.warm if each.variant.precision == precision]
        reason = _why_it_lost(known, own, winner) if own else left_out.get(precision)
        if reason and not (winner and precision == winner.variant.precision):
            name = precision_label(known.warm[own[-1]]) if own else precision_name(precision)
            by_reason.setdefault(reason, []).append(name)
    for place, (reason, names) in enumerate(by_reason.items()):
        yield "" if place else "Others", f"{', '.join(names)}: {reason.rstrip('.')}."


def _why_it_lost(known: Known, own: Sequence[Candidate], winner: Candidate | None) -> str | None:
    sound = [each for each in own if known.is_sound(each)]
    if not sound:
        row = known.warm[own[-1]]
        return row.error or known.standings.of(row).reason
    if winner is None or known.best is None:
        quickest = min(sound, key=lambda each: known.latency_ms(each) or math.inf)
        return f"one request at batch {quickest.batch} takes {ms(known.latency_ms(quickest) or 0)}"
    if (known.best.row.streams or 1) > 1 and any(map(known.wrong_streams, sound)):
        return "its outputs go wrong on several streams"
    tuned = "once tuned, " if all(each.variant.tuning for each in sound) else ""
    rates = known.held() if known.space.has_budget else known.busy()
    if own_rates := [per_s for (each, _), per_s in rates.items() if each in sound]:
        is_tied = max(own_rates) * TIED_RATES >= known.best.per_s
        return f"{tuned}it serves {figure(max(own_rates))} items/s{', a tie that it loses' * is_tied}"
    for each in sorted(sound, key=lambda each: abs(math.log(each.batch / winner.batch))):
        twins = [
            row
            for other, row in known.warm.items()
            if other.batch == each.batch and other.variant.precision == winner.variant.precision
            if known.is_sound(other)
        ]
        twin = min(twins, key=lambda row: row.latency_p50_ms or 0, default=None)
        if ratio := twin and ratio_of(known.warm[each], twin, "latency"):
            said = {
                "faster": f"faster alone at batch {each.batch}, but {_under_load(known, sound)}",
                "slower": f"{times(ratio.value)} the time at batch {each.batch}",
            }
            return tuned + said.get(ratio.difference.verdict, f"not clearly faster at batch {each.batch}")
    return tuned + _under_load(known, sound)


def _under_load(known: Known, own: Sequence[Candidate]) -> str:
    rates = [per_s for (each, _), per_s in known.busy().items() if each in own]
    return f"its busy streams served at most {figure(max(rates))} items/s" if rates else "it was not tried under load"
