"""The charts of a decoder's first and later tokens."""

from collections.abc import Sequence

from trtscope_dashboard.charts.latency import latency_chart
from trtscope_dashboard.charts.metrics import METRICS
from trtscope_dashboard.charts.tokens import TOKEN_RATE, token_panels
from trtscope_dashboard.widgets.basic import parts, plots
from trtscope_dashboard.widgets.basic.markup import show
from trtscope_dashboard.widgets.basic.standing import standing_lines
from trtscope_results.standing.rules import Standings
from trtscope_results.store.schema import Row
from trtscope_results.text.figures import counted

MOST_PANELS = 4


def show_tokens(rows: Sequence[Row], standings: Standings, log: bool = False) -> None:
    """Draw each of a decoder's steps twice: its time, and its tokens a second."""
    panels = token_panels(rows)
    if not panels:
        return
    with plots.grid(2):
        for place, panel in enumerate(panels[:MOST_PANELS]):
            for metric in (METRICS["latency"], TOKEN_RATE):
                figure, below = latency_chart(panel, metric, log=log), standing_lines(panel.rows, standings)
                plots.plot(figure, f"tokens_{place}_{metric.name}", panel.title, panel.subtitle, below=below)
    if more := len(panels[MOST_PANELS:]):
        show(parts.quiet(f"Not shown: {counted(more, 'more panel')} of tokens. Filter by model, device or batch size."))
