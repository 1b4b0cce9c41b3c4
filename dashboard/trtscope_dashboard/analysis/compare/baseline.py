"""What B is judged against where A's newest row shows less than an earlier one did. One bad night opens no gate."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime

from trtscope_dashboard.analysis.alerts.kinds import UNCHECKED, UNSCORED
from trtscope_dashboard.analysis.compare.pairs import Pair, pair_of
from trtscope_dashboard.analysis.load_rows import state
from trtscope_dashboard.analysis.scores import is_scored
from trtscope_results.phases import WARM
from trtscope_results.standing.evidence import conversion_of, with_accuracy_of
from trtscope_results.store.schema import Row


@dataclass(frozen=True)
class Past:
    """Of the ok rows before one of A's in its series: the last, the last that passed its check, and the last scored."""

    accepted: Mapping[str, datetime]  # For each state that an accepted break had, its newest row's time.
    ok: Row | None = None
    checked: Row | None = None
    scored: Row | None = None

    def gave_up(self, good: Row, *states: str) -> bool:
        """Whether a break in one of these states was accepted after this row."""
        return any(through > good.measured_at for name, through in self.accepted.items() if name in states)


def needs_past(pair: Pair) -> bool:
    a = pair.a
    is_less_known = WARM.has(a) and (a.output_check == UNCHECKED or not is_scored(a))
    return is_less_known or state(a) != "ok" or not pair.b.is_timed


def with_past(pair: Pair, past: Past, later_failure: Row | None) -> Pair:
    """Give A what it last had. B need not have it too, once A's loss of it is accepted.

    Nor does B need scores if it built just what A did. `later_failure` is one of A's that has no series.
    """
    a, b = pair.a, pair.b
    faults = set(past.accepted) - {UNCHECKED, UNSCORED}
    if later_failure and not b.is_timed and past.gave_up(a, *faults):
        return replace(pair, a=later_failure)
    if state(a) != "ok" and past.ok and (state(b) == "ok" or not past.gave_up(past.ok, *faults)):
        a = past.ok
        pair = replace(pair_of(a, b), marks=pair.marks, against=pair.against, evidence=replace(pair.scored, a=a))
    if not pair.is_warm_and_ok:
        return pair
    if a.output_check == UNCHECKED and past.checked and not past.gave_up(past.checked, UNCHECKED):
        pair = replace(pair, a=with_accuracy_of(past.checked, a))
    if is_scored(a) or not past.scored:
        return pair
    is_excused = conversion_of(a) == conversion_of(b) or past.gave_up(past.scored, UNCHECKED, UNSCORED)
    if is_excused and not is_scored(b):
        return replace(pair, evidence=replace(pair.scored, a=a))
    return replace(pair, a=with_accuracy_of(past.scored, a), evidence=replace(pair.scored, a=past.scored))
