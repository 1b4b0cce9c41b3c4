"""What a page looks at, and the slow answers about it that all viewers share until the store changes."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timezone
from typing import Any

import streamlit as st

from collector.findings import Finding, explain
from collector.store.schema import Row
from dashboard.analysis.alerts import Alerts, Rules, find_alerts
from dashboard.queries import Filters, Reader


@dataclass(frozen=True)
class Scope:
    reader: Reader
    filters: Filters

    def narrowed(self, **fields: Any) -> "Scope":
        return Scope(self.reader, self.filters.replace(**fields))

    def rows(self) -> list[Row]:
        """Each series' newest row."""
        return self.reader.latest_rows(self.filters)

    def findings(self, about: Sequence[Row] | None = None) -> list[Finding]:
        """About these rows alone, if they are given, though every row serves to compare them with."""
        if about is None:
            return _findings(self, self._identity())
        models = {row.model for row in about}
        return explain([row for row in self.rows() if row.model in models], {row.id for row in about})

    def findings_around(self, row: Row) -> list[Finding]:
        """The findings as they stood for this row: among its run's rows of the same model and device."""
        device = (row.device,) if row.device else ()
        return Scope(self.reader, Filters(run_id=(row.run_id,), model=(row.model,), device=device)).findings([row])

    def alerts(self, rules: Rules) -> Alerts:
        # A series goes silent without any change to the store.
        hour = f"{now():%F %H}"
        every = _alerts(self.reader, (str(self.reader.store), self.reader.version, hour), rules)
        return every.within(set(self.reader.values("series_id", self.filters)))

    def _identity(self) -> tuple[str, int, str]:
        return str(self.reader.store), self.reader.version, repr(self.filters)


def now() -> datetime:
    return datetime.now(timezone.utc)


@st.cache_resource(max_entries=32, show_spinner=False)
def _findings(_scope: Scope, identity: object) -> list[Finding]:
    return explain(_scope.rows())


@st.cache_resource(max_entries=32, show_spinner="Reading the history")
def _alerts(_reader: Reader, identity: object, rules: Rules) -> Alerts:
    return find_alerts(_reader.history(metric=rules.metric), _reader.latest_rows(), _reader.light_rows, rules, now())
