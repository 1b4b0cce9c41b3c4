"""The ratio of two alike rows' times, with its bounds."""

import msgspec

from trtscope_results.stats.verdict import Difference, Estimate, Metric, estimate_of, judge, shared_metric
from trtscope_results.store.schema import Row
from trtscope_results.text.figures import error_bar, ms

# What is assumed of a ratio without an error bar (--quick, imports): five times the usual spread between processes.
ASSUMED_MARGIN = 1.05


class Ratio(msgspec.Struct, frozen=True):
    """How many times as long `top` took as `bottom`, and how far the error bars let that move."""

    metric: Metric
    top: Estimate
    bottom: Estimate
    difference: Difference

    @property
    def value(self) -> float:
        return self.top.value / self.bottom.value

    @property
    def low(self) -> float:
        percent = self.difference.low_percent
        return self.value / ASSUMED_MARGIN if percent is None else 1 + percent / 100

    @property
    def high(self) -> float:
        percent = self.difference.high_percent
        return self.value * ASSUMED_MARGIN if percent is None else 1 + percent / 100

    def describe(self, top_name: str, bottom_name: str) -> str:
        """Both medians with their error bars."""
        what = "Median latency" if self.metric == "latency" else "Median compute time"
        top, bottom = _with_bar(self.top), _with_bar(self.bottom)
        if not error_bar(self.bottom):
            bottom += " (no error bar)"
        elif not error_bar(self.top):
            top += " (no error bar)"
        return f"{what}: {top_name} {top}, {bottom_name} {bottom}."


def ratio_of(top: Row, bottom: Row, metric: Metric | None = None) -> Ratio | None:
    metric = metric or shared_metric(top, bottom)
    above, below = estimate_of(top, metric), estimate_of(bottom, metric)
    return Ratio(metric, above, below, judge(below, above)) if above and below else None


def _with_bar(estimate: Estimate) -> str:
    bar = error_bar(estimate)
    return f"{ms(estimate.value)} ±{bar}" if bar else ms(estimate.value)
