"""The search for the highest rate that holds a p99. It is fed results, and knows no clock."""

_RESOLUTION = 0.03
_LEAST_STEP = 0.02  # Under the resolution even when rounded, so that one such step can end the search.
_LOWEST_SHARE = 1 / 32  # of the busy rate. Below it hardly a request waits, so a lower rate is no faster.
# A short run at the very edge holds by luck half the time. So each rate to confirm lies this far under the last.
_MARGIN = 0.04
_CONFIRMATIONS = 4


class RateSearch:
    """Narrows the rates between zero and that of streams that are kept busy, to those around the budget.

    A queue's latency grows as one over its spare capacity, so the inverse of a p99 falls nearly in a line as the rate
    rises. The next rate is where that line meets the budget. If that misses twice on one side, the range is halved.
    """

    def __init__(self, busy_per_s: float) -> None:
        self._held, self._broken = 0.0, busy_per_s
        self._spare_when_held, self._short_when_broken = 0.0, 1.0
        self._lowest = busy_per_s * _LOWEST_SHARE
        self._verdicts: list[bool] = []

    def next_rate(self) -> float | None:
        held, broken = self._held, self._broken
        if broken <= max(held, self._lowest) * (1 + _RESOLUTION):
            return None
        middle = (held + broken) / 2
        if not held or self._verdicts[-3:] in ([True] * 3, [False] * 3):
            return _rounded(middle)
        share = self._spare_when_held / (self._spare_when_held + self._short_when_broken)
        least, most = min(held * (1 + _LEAST_STEP), middle), max(broken / (1 + _LEAST_STEP), middle)
        return _rounded(min(max(held + share * (broken - held), least), most))

    def record(self, rate: float, share_of_budget: float) -> None:
        """`share_of_budget` is the p99 over the budget, and infinite if the rate was not served."""
        self._verdicts.append(share_of_budget <= 1)
        if self._verdicts[-1]:
            self._held, self._spare_when_held = rate, 1 / share_of_budget - 1
        else:
            self._broken, self._short_when_broken = rate, 1 - 1 / share_of_budget

    def rates_to_confirm(self) -> list[float]:
        """Return rates to try in turn. The margin doubles after the second, so a noisy tail gets an answer."""
        rates, rate = [], self._held
        for attempt in range(_CONFIRMATIONS if rate else 0):
            rate *= 1 - _MARGIN * 2 ** max(attempt - 1, 0)
            rates.append(_rounded(rate))
        return rates


def _rounded(rate: float) -> float:
    return float(f"{rate:.3g}")
