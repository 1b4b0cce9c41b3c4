"""The rows that a chart opens on: the current ones at their usual settings, without the experiments beside them."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from trtscope_results.comparable.alike import PHASE_COLUMNS, key_of, without
from trtscope_results.phases import LOAD
from trtscope_results.standing.rules import Standings
from trtscope_results.store.schema import Row
from trtscope_results.text.labels import DATA_FILES, unusual

_SUBJECT = ("model", "device", "source", "backend", "item_shapes", "batch_size", "precision", "phase")

# Real calibration data is what a deployed engine has, and a Jetson always has a power mode.
# A decoder's cache stays on the GPU by default. A gap, a rate or a load's streams only tell one case's rows apart.
_NO_EXPERIMENTS = ("calibration_file", "power_mode", "on_gpu", *PHASE_COLUMNS)


def usual_rows(rows: Sequence[Row], standings: Standings, named: Collection[str] = ()) -> list[Row]:
    """Drop experiments: rows whose model also ran at that precision and batch with only some of their unusual settings.

    So a setting that every row has is usual, and no current precision, batch or shape is lost. `named` are the columns
    whose every value is wanted, such as those of a filter or an axis.
    """
    current = standings.current(rows) or list(rows)
    departures = {row.id: _departures(row, named) for row in current}
    timed = defaultdict(set)
    for row in current:
        if row.is_timed:
            timed[key_of(row, _SUBJECT)].add(departures[row.id])
    return [row for row in current if not any(other < departures[row.id] for other in timed[key_of(row, _SUBJECT)])]


def _departures(row: Row, named: Collection[str]) -> frozenset[object]:
    data = [name for name in DATA_FILES if getattr(row, name)]
    names = without((*unusual(row), *data), *_NO_EXPERIMENTS, *named, *(["streams"] if LOAD.has(row) else []))
    settings = {(name, getattr(row, name)) for name in names}
    is_uncalibrated = row.timing_only and "calibration_file" not in named
    return frozenset({*settings, *(["timing only"] if is_uncalibrated else [])})
