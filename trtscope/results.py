"""What `trtscope.open_results` gives, and the types of its answers."""

import math
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

import pyarrow as pa

from trtscope_dashboard.analysis.alerts.check import Alerts
from trtscope_dashboard.analysis.alerts.incidents import Incident
from trtscope_dashboard.analysis.alerts.judge import Rules
from trtscope_dashboard.analysis.compare.gate import Gate
from trtscope_dashboard.analysis.compare.pairs import Comparison, Pair
from trtscope_dashboard.queries import answers, gating, noting
from trtscope_dashboard.queries.reader import Reader
from trtscope_results.choice.advice import Advice, advice
from trtscope_results.choice.answer import Answer, Recommendation, answer
from trtscope_results.choice.choose import Choice, cheapest
from trtscope_results.choice.demand import Demand, device_prices
from trtscope_results.choice.excluded import Excluded
from trtscope_results.choice.serving import Serving, Sizing
from trtscope_results.choice.serving_advice import serving_advice
from trtscope_results.errors import UsageError
from trtscope_results.findings.finding import Finding
from trtscope_results.store.notes import Note
from trtscope_results.store.schema import Row
from trtscope_results.store.store import Store

if TYPE_CHECKING:
    from trtscope_dashboard.notify.sending import Deliveries

__all__ = [
    "Advice",
    "Alerts",
    "Answer",
    "Choice",
    "Comparison",
    "Excluded",
    "Gate",
    "Incident",
    "Note",
    "Pair",
    "Recommendation",
    "Results",
    "Serving",
    "Sizing",
    "advice",
    "answer",
    "cheapest",
    "serving_advice",
]


class Results:
    """A store. Each call sees the rows that are in it by then, and threads may share it.

    `where`, `a` and `b` are a run id, a row id, or filters such as "device=NVIDIA H200 tag.commit=4f2a".
    """

    def __init__(self, store: Store) -> None:
        self._reader = Reader(answers.require_files(store))

    def __repr__(self) -> str:
        return f"<trtscope.Results: {self._reader.row_count:,} rows in {self._reader.store}>"

    @property
    def warnings(self) -> list[str]:
        """The files and rows that were left out so far, each with its reason."""
        return self._reader.warnings

    def sql(self, query: str) -> pa.Table:
        """Run DuckDB SQL on the views, as `trt-dashboard sql` does."""
        self._reader.refresh()
        return answers.query(self._reader, query)

    def latest(self, where: str | None = None) -> list[Row]:
        """The rows of the `latest` view, without raw timings and layers."""
        reader = self._fresh()
        return reader.latest_rows(answers.where(reader, where))

    def findings(self, where: str | None = None) -> list[Finding]:
        """What is wrong or surprising in the latest rows, the most serious first, as `trt-dashboard report` has it."""
        reader = self._fresh()
        return answers.findings(reader, answers.where(reader, where))

    def choose(
        self,
        model: str,
        p99_ms: float | None = None,
        max_error: float | None = None,
        where: str | None = None,
        *,
        max_loss: float | None = None,
        min_cosine: float | None = None,
        min_agreement: float | None = None,
        rate: float | None = None,
        price: Mapping[str, float] | None = None,
        request_size: int | None = None,
    ) -> list[Choice]:
        """For each device and size of item, the settings within a latency budget, if any. `answer` names the best.

        Each choice's `serving` has the answer under random arrivals: for `rate` items a second in requests of
        `request_size` items, on devices that cost `price[name]` an hour.
        """
        if not isinstance(price, Mapping | None):
            raise UsageError(f'price is {price!r}. Give each device its price, as in {{"NVIDIA H200": 3.5}}.')
        reader = self._fresh()
        demand = Demand(rate, device_prices((price or {}).items(), reader.values("device")), request_size)
        filters = answers.model_filters(reader, model, where)
        budget_ms = math.inf if p99_ms is None else p99_ms
        return answers.choose(reader, filters, budget_ms, max_error, min_cosine, min_agreement, demand, max_loss)

    def compare(self, a: str, b: str) -> Comparison:
        """Judge B against A, over the cases that both have. `gate` also asks for the cases that B lacks."""
        return answers.compare(self._fresh(), a, b)

    def gate(
        self,
        a: str,
        b: str,
        percent: float,
        metrics: Iterable[str] = (),
        require_all: bool = True,
        *,
        max_loss: float | None = None,
    ) -> Gate:
        """Whether B passes `compare --fail-if-slower PERCENT`, with the flags of the other arguments' names."""
        return gating.run_gate(self._fresh(), a, b, gating.gate_rules(percent, metrics, require_all), max_loss)

    def check(
        self,
        where: str | None = None,
        *,
        metric: str = Rules.metric,
        threshold: float = Rules.threshold_percent,
        since: float | None = Rules.since_days,
        forget: float | None = None,
    ) -> Alerts:
        """The `incidents`: what got worse, broke, went silent or was skipped. It is false if there are none."""
        reader = self._fresh()
        return answers.check(reader, answers.where(reader, where), metric, threshold, since, forget)

    def notify(
        self,
        urls: Iterable[str] | str,
        where: str | None = None,
        *,
        dashboard_url: str | None = None,
        metric: str = Rules.metric,
        threshold: float = Rules.threshold_percent,
        since: float | None = Rules.since_days,
        forget: float | None = None,
    ) -> "Deliveries":
        """Send each new incident and recovery to Apprise URLs, as `check --notify` does. Look at `.failures`."""
        from trtscope_dashboard.notify.sending import Notifier  # Apprise takes half a second to import.

        notifier, rules, reader = Notifier(urls, dashboard_url), Rules(metric, threshold, since, forget), self._fresh()
        return notifier.notify(reader, answers.all_alerts(reader, rules), answers.where(reader, where), rules)

    def accept(
        self,
        incident_id: str,
        why: str,
        *,
        who: str | None = None,
        threshold: float = Rules.threshold_percent,
        since: float | None = Rules.since_days,
        forget: float | None = None,
    ) -> Note:
        """Take a slowdown as the new level, or a break or a silence as known. Give the rules that `check` had."""
        draft = noting.draft_accept(self._fresh(), incident_id, Rules(Rules.metric, threshold, since, forget))
        return noting.add_note(self._reader.store, draft, why, who)

    def retract(self, run_or_row_id: str, why: str, *, who: str | None = None) -> Note:
        """Take a bad run or row out of every verdict. It stays in the store."""
        self._reader.refresh()
        return noting.add_note(self._reader.store, noting.draft_retract(self._reader, run_or_row_id), why, who)

    def retire(self, where: str, why: str, *, who: str | None = None) -> Note:
        """Stop judging and recommending the series that pass the filters, until they report again."""
        return noting.add_note(self._reader.store, noting.draft_retire(self._fresh(), where), why, who)

    def undo(self, note_id: str, why: str = "", *, who: str | None = None) -> Note:
        """Cancel a note, by adding another."""
        self._reader.refresh()
        return noting.add_note(self._reader.store, noting.draft_undo(self._reader, note_id), why, who)

    def notes(self) -> list[Note]:
        """Every note, oldest first. One that was cancelled is named by a later one's `undoes`."""
        self._reader.refresh()
        return list(self._reader.notes.all)

    def _fresh(self) -> Reader:
        self._reader.refresh()
        answers.require_rows(self._reader)
        return self._reader
