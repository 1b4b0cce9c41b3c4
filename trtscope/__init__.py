"""trtscope from Python: `measure`, `tune`, and `open_results` to ask what was measured. See docs/python.md."""

from collector import __version__
from collector.errors import StoreError, UsageError
from collector.errors import UserError as Error
from collector.findings import Finding
from collector.measure.run import Run
from collector.measure.tuning.result import Tuned
from collector.store.schema import Row
from trtscope._measure import measure, tune
from trtscope._results import open_results

__all__ = [
    "Error",
    "Finding",
    "Row",
    "Run",
    "StoreError",
    "Tuned",
    "UsageError",
    "__version__",
    "measure",
    "open_results",
    "tune",
]
