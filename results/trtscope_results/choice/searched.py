"""Choosing within the p99 that was searched for, so that the answer is the one that its run gave."""

import math
from collections.abc import Sequence

from trtscope_results.choice.choose import Choice, choose
from trtscope_results.comparable.latest import recency
from trtscope_results.phases import LOAD
from trtscope_results.standing.rules import Standings
from trtscope_results.store.schema import Row

Place = tuple[str | None, str | None]  # A device and item shapes.


def searched_budgets(rows: Sequence[Row], standings: Standings) -> dict[Place, float]:
    """The p99 budget of the newest current search in each place."""
    searches = sorted(standings.current(LOAD.rows(rows)), key=recency)
    return {(row.device, row.item_shapes): row.p99_budget_ms for row in searches if row.p99_budget_ms}


def choose_as_searched(rows: Sequence[Row], standings: Standings) -> list[Choice]:
    """Choose among one model's latest rows. A place that had no search has no budget."""
    budgets_ms = searched_budgets(rows, standings)
    return [
        choice
        for budget_ms in sorted({math.inf, *budgets_ms.values()})
        for choice in choose(rows, budget_ms, standings=standings)
        if budgets_ms.get((choice.device, choice.item_shapes), math.inf) == budget_ms
    ]
