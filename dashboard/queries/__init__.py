"""Reading a store: rows and histories for the pages and commands."""

from collector.store.views import series_id
from dashboard.queries.filters import EVERYTHING, Filters
from dashboard.queries.metrics import METRICS
from dashboard.queries.reader import Reader, shared_reader

__all__ = ["EVERYTHING", "METRICS", "Filters", "Reader", "series_id", "shared_reader"]
