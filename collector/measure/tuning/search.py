"""Ranking nodes by blame, and choosing how many to keep. Pure: it is given functions that measure an error."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

MOST_TRIALS = 192

_FIRST_GROUPS = 8
_NEGLIGIBLE_SHARE = 0.3  # of the error allowed: groups that add up to less are not worth halving
_GROWTH = 1.5  # of the number of nodes kept, from one attempt to the next
_MOST_PRUNED = 32

ErrorOf = Callable[[Sequence[str]], float]


class Blamed(NamedTuple):
    """Neighbouring nodes, and the error that they cause when they alone have the low precision."""

    nodes: Sequence[str]
    error: float

    @property
    def error_of_each(self) -> float:
        """Errors of separate nodes add up roughly as squares."""
        return self.error / math.sqrt(len(self.nodes))


class Ranking:
    """It starts with a few groups of nodes, and halves them only as far as it is asked to name single nodes."""

    def __init__(self, nodes: Sequence[str], error_of_only: ErrorOf, max_error: float) -> None:
        self.node_count = len(nodes)
        self._error_of_only, self._negligible = error_of_only, _NEGLIGIBLE_SHARE * max_error
        self._trials = 0
        self._parts: list[Blamed] = []
        self._try(first_groups(nodes))

    @property
    def parts(self) -> list[Blamed]:
        """Groups and single nodes, the most error for each node first."""
        return sorted(self._parts, key=lambda each: -each.error_of_each)

    def worst_nodes(self, count: int) -> list[str] | None:
        """So many nodes, each with more error than any other node or group. None if they are not worth the trials."""
        while True:
            first = sorted(self._parts, key=lambda each: (-each.error, len(each.nodes)))[:count]
            worst = next((each for each in first if len(each.nodes) > 1), None)
            if worst is None:
                return [each.nodes[0] for each in first]
            in_groups = math.hypot(*(each.error for each in self._parts if len(each.nodes) > 1))
            if self._trials + 2 > MOST_TRIALS or (worst is not first[0] and in_groups <= self._negligible):
                return None
            self._parts.remove(worst)
            self._try(_split(worst.nodes, 2))

    def _try(self, groups: Sequence[Sequence[str]]) -> None:
        self._parts += [Blamed(group, self._error_of_only(group)) for group in groups]
        self._trials += len(groups)


def first_groups(nodes: Sequence[str]) -> list[Sequence[str]]:
    """Every group that is tried later lies within one of these."""
    return _split(nodes, min(_FIRST_GROUPS, len(nodes)))


def _split(nodes: Sequence[str], count: int) -> list[Sequence[str]]:
    return [nodes[len(nodes) * number // count : len(nodes) * (number + 1) // count] for number in range(count)]


def fewest_to_keep(ranking: Ranking, max_error: float, error_keeping: ErrorOf, estimate: ErrorOf) -> list[str]:
    """The shortest beginning of the ranking that meets the limit, less the nodes that it turns out not to need.

    One node always stays in the low precision. If even that is too much, all the others are given. `estimate` is a
    cheap measure that rises and falls with `error_keeping`. Both are asked the same again, and should remember.
    """
    order = _enough_nodes(ranking, max_error, error_keeping, estimate)
    count = len(order) or _predicted_count(ranking.parts, error_keeping([]), max_error)
    first = set(order)
    order += [name for each in ranking.parts for name in each.nodes if name not in first]
    failing, passing, step = 0, len(order), 1  # Keeping so many is known to fail, and to pass.
    while passing - failing > 1:
        if not failing < count < passing:
            count = (failing + passing) // 2
        if error_keeping(order[:count]) <= max_error:
            passing, count = count, count - step
        else:
            failing, count = count, min(count + step, len(order) - 1)
        step *= 2
    if passing == len(order):
        return order[:-1]
    kept = order[:passing]
    for name in kept[-2::-1][:_MOST_PRUNED]:
        fewer = [each for each in kept if each != name]
        if _may_pass(fewer, kept, max_error, error_keeping, estimate) and error_keeping(fewer) <= max_error:
            kept = fewer
    return kept


def _enough_nodes(ranking: Ranking, max_error: float, error_keeping: ErrorOf, estimate: ErrorOf) -> list[str]:
    """More and more of the worst nodes, until keeping them meets the limit. Empty if the ranking ends first."""
    count = 1
    measured: list[str] = []
    while count < ranking.node_count and (worst := ranking.worst_nodes(count)):
        for kept in (worst[:1], worst):  # A node may do more harm than its group did, so the first can be a new one.
            if _may_pass(kept, measured, max_error, error_keeping, estimate):
                if error_keeping(kept) <= max_error:
                    return kept
                measured = kept
        count = math.ceil(_GROWTH * count)
    return []


def _may_pass(
    kept: Sequence[str], measured: Sequence[str], max_error: float, error_keeping: ErrorOf, estimate: ErrorOf
) -> bool:
    return scaled(estimate(kept), error_keeping(measured), estimate(measured)) <= max_error


def scaled(estimate: float, known: float, its_estimate: float) -> float:
    """An estimate, corrected by as much as that of a known error was off."""
    return estimate * (known / its_estimate if 0 < known < math.inf and 0 < its_estimate < math.inf else 1)


def _predicted_count(ranking: Sequence[Blamed], error_before: float, max_error: float) -> int:
    squares = [each.error_of_each**2 for each in ranking for _ in each.nodes]
    left = [*itertools.accumulate(reversed(squares))][::-1]
    scale = error_before**2 / left[0] if math.isfinite(error_before) and 0 < left[0] < math.inf else 1
    return max(next((count for count, rest in enumerate(left) if scale * rest <= max_error**2), len(left) - 1), 1)
