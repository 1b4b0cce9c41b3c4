"""Reading a store: rows and histories for the pages and commands, and SQL for users."""

from collector.store.views import series_id
from dashboard.queries.files import SkippedFile
from dashboard.queries.filters import EVERYTHING, Filters, parse_filters
from dashboard.queries.reader import METRICS, Reader, shared_reader

__all__ = ["EVERYTHING", "METRICS", "Filters", "Reader", "SkippedFile", "parse_filters", "series_id", "shared_reader"]
