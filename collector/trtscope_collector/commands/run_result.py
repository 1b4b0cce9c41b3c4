"""The sentence that a run ends with: its best setting, by the rule that `choose` follows."""

import math
from collections import defaultdict
from collections.abc import Sequence

from trtscope_results.choice.answer import Recommendation, answer, higher_in_a_tie
from trtscope_results.choice.choose import Choice
from trtscope_results.choice.excluded import left_out
from trtscope_results.choice.remarks import baselines_of
from trtscope_results.choice.searched import choose_as_searched
from trtscope_results.comparable.latest import latest
from trtscope_results.standing.rules import Standings
from trtscope_results.store.schema import Row
from trtscope_results.text.figures import figure, ms, with_and
from trtscope_results.text.gains import gains
from trtscope_results.text.labels import Labels


def result_sentences(rows: Sequence[Row]) -> list[str]:
    """Return one sentence for each model, device and size of item. Those with no answer come first."""
    by_model = defaultdict(list)
    for row in rows:
        by_model[row.model].append(row)
    found = []
    for model, own in by_model.items():
        choices = choose_as_searched(latest(own), Standings.among(own))
        for choice in choices:
            shapes = f" ({choice.shapes_label})" if len({each.item_shapes for each in choices}) > 1 else ""
            device = f" on {choice.device}" if len({each.device for each in choices}) > 1 and choice.device else ""
            best, subject = answer(choice).best, f"{model}{shapes}{device}"
            found.append((best is not None, _best(subject, best, choice) if best else _none(subject, choice)))
    return [sentence for _, sentence in sorted(found, key=lambda each: each[0])]


def _best(subject: str, best: Recommendation, choice: Choice) -> str:
    rate = f"{figure(best.per_s)} items a second"
    said = {
        "peak": f"peaks at {rate}",
        "busy": f"serves {rate} when kept busy",
        "held": f"holds {rate} within a p99 of {choice.p99_ms:g} ms",
    }
    clauses = [said[best.rate_kind]]
    if best.latency_p50_ms:
        clauses.append(f"takes {ms(best.latency_p50_ms)} a request")
    if gain := gains(best.warm, baselines_of(best.warm, choice)):
        clauses.append(f"is {gain}")
    if best.quality_loss:
        clauses.append(str(best.quality_loss))
    if best.rate_kind == "peak" and math.isfinite(choice.p99_ms):
        clauses.append(f"has held no rate within a p99 of {choice.p99_ms:g} ms")
    setting = Labels(choice.rows).setting(best.warm) if best.rate_kind == "peak" else best.setting
    unfit = left_out(each for each in choice.apart if not each.row.is_baseline)
    apart = f"; left out: {unfit}" if unfit else ""
    tie = higher_in_a_tie(best, choice)
    return " ".join(filter(None, (f"The best of {subject} is {setting}: it {with_and(clauses)}{apart}.", tie)))


def _none(subject: str, choice: Choice) -> str:
    slow = f"{len(choice.too_slow):,} over a p99 of {choice.p99_ms:g} ms" if choice.too_slow else None
    return f"No setting of {subject} can be recommended: {', '.join(filter(None, (slow, left_out(choice.apart))))}."
