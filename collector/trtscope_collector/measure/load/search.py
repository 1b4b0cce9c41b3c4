"""The search for the highest rate that holds a p99. It is fed results, and knows no clock."""

_RESOLUTION = 0.03
_LOWEST_SHARE = 1 / 32  # of the busy rate. Below it hardly a request waits, so a lower rate is no faster.
# A short run at the very edge holds by luck half the time. So each rate to confirm lies this far under the last.
_MARGIN = 0.04
_CONFIRMATIONS = 4


class RateSearch:
    """Bisects between zero and the rate of streams that are kept busy."""

    def __init__(self, busy_per_s: float) -> None:
        self._held, self._broken = 0.0, busy_per_s
        self._lowest = busy_per_s * _LOWEST_SHARE

    def next_rate(self) -> float | None:
        if self._broken <= max(self._held * (1 + _RESOLUTION), self._lowest * (1 + _RESOLUTION)):
            return None
        return _rounded((self._held + self._broken) / 2)

    def record(self, rate: float, held: bool) -> None:
        if held:
            self._held = rate
        else:
            self._broken = rate

    def rates_to_confirm(self) -> list[float]:
        """Return rates to try in turn. The margin doubles after the second, so a noisy tail gets an answer."""
        rates, rate = [], self._held
        for attempt in range(_CONFIRMATIONS if rate else 0):
            rate *= 1 - _MARGIN * 2 ** max(attempt - 1, 0)
            rates.append(_rounded(rate))
        return rates


def _rounded(rate: float) -> float:
    return float(f"{rate:.3g}")
