"""A named run, which several jobs and attempts share: a case that it has stored is not measured again."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence

from collector.comparable.alike import key_of
from collector.errors import UsageError
from collector.measure.outcome import Outcome
from collector.measure.plan import FileHashes, Plan
from collector.measure.rows import outcome_rows
from collector.phases import WARM
from collector.settings.values import parse_label
from collector.store.schema import SERIES_COLUMNS, Row
from collector.store.store import Store

_SAME_CASE = (*SERIES_COLUMNS, "command", "backend_version", "model_hash", *FileHashes.__struct_fields__)


def named_run_id(name: object) -> str:
    try:
        return hashlib.sha256(parse_label(name).strip().encode()).hexdigest()[:20]
    except UsageError as error:
        raise UsageError(f"The name of the run to resume: {error}") from None


def split_stored(plans: Sequence[Plan], store: Store, run_id: str) -> tuple[list[list[Row]], list[Plan]]:
    """The rows of each case that the run has, and the plans that are left. A case that failed is tried again."""
    by_case: dict[str, list[Row]] = defaultdict(list)
    for row in store.run_rows(run_id):
        by_case[row.case_id].append(row)
    whole = (rows for rows in by_case.values() if all(row.status != "failed" for row in rows))
    stored = {key_of(row, _SAME_CASE): rows for rows in whole for row in WARM.rows(rows)}
    done, left = [], []
    for plan in plans:
        (planned,) = outcome_rows(Outcome(plan, UsageError()), run_id)  # With any failure, it is a row of the settings.
        if rows := stored.get(key_of(planned, _SAME_CASE)):
            done.append(rows)
        else:
            left.append(plan)
    return done, left
