"""What output checks show of an engine. A check belongs to what was built, so a later run does not erase it."""

from collections import defaultdict
from collections.abc import Iterable
from operator import attrgetter

from msgspec.structs import replace

from trtscope_results.comparable.alike import ENGINE_SETTING_COLUMNS, PRECISION_COLUMNS, SOFTWARE_COLUMNS, without
from trtscope_results.comparable.latest import recency
from trtscope_results.phases import LOAD, WARM
from trtscope_results.store.schema import SERIES_COLUMNS, Row

CHECKED_PHASES = (WARM.name, LOAD.name)  # The others repeat their warm row's check.

# Of a series' rows that agree in these, and in whether they had --eval, only the newest is evidence.
OUTCOME_COLUMNS = (*SOFTWARE_COLUMNS, "status", "output_check", "output_repeatable")

_MADE_FROM = ("plugins_hash", "calibration", "fp32_nodes", "quantized_share")

# One model file, converted in one way, on one runtime. Its accuracy is the same at any batch size, and under load.
CONVERSION_COLUMNS = (
    *("model", "model_hash", "backend", "backend_version", "weakly_typed", "dla_core"),
    *PRECISION_COLUMNS,
    *_MADE_FROM,
)

# One engine on one kind of device. Its hash would not do, since each build of mainline TensorRT has another.
ENGINE_COLUMNS = (*without(ENGINE_SETTING_COLUMNS, "track", "host", "inputs_file"), *SOFTWARE_COLUMNS, *_MADE_FROM)

# What a check compared, and what a row takes over from the check that speaks for it.
DATA_COLUMNS = ("eval_hash", "eval_items", "inputs_hash", "reference_hash")
ACCURACY_COLUMNS = (
    *("output_check", "checked_on", "output_error", "output_items", "output_note", "task", "reference_quality"),
    *(name for name in Row.__struct_fields__ if name.startswith(("eval_", "quality"))),
)

# Of several checks on the same data, one that shares these with a row speaks for it.
PLACE_COLUMNS = ("device", "item_shapes", "batch_size")

# The order in which a check's data outranks another's.
DATA_RANKS = {"generated": 1, "inputs": 2, "eval": 3, "labels": 3}

# A fault of overlap is the runtime's, so it casts doubt on each engine that shares these, in any precision.
RUNTIME_COLUMNS = ("model", "model_hash", "backend", "backend_version", "device")

conversion_of = attrgetter(*CONVERSION_COLUMNS)
_engine, _data = attrgetter(*ENGINE_COLUMNS), attrgetter(*DATA_COLUMNS)
_outcome = attrgetter(*SERIES_COLUMNS, *OUTCOME_COLUMNS)
_place = attrgetter(*PLACE_COLUMNS)
_runtime = attrgetter(*RUNTIME_COLUMNS)


class Evidence:
    """The output checks among some rows, which need not be the latest. None of them may be retracted."""

    def __init__(self, rows: Iterable[Row]) -> None:
        checks = [row for row in rows if row.is_timed and row.model_hash and row.phase in CHECKED_PHASES]
        newest = {(_outcome(row), row.eval_items is None): row for row in sorted(checks, key=recency)}
        self._by_conversion: dict[object, list[Row]] = defaultdict(list)
        self._by_engine: dict[object, list[Row]] = defaultdict(list)
        self._invalid: dict[object, list[Row]] = defaultdict(list)
        self._wrong_on_streams: dict[object, list[Row]] = defaultdict(list)
        for row in newest.values():
            self._by_engine[_engine(row)].append(row)
            if WARM.has(row) and row.checked_on and row.output_repeatable is not False:
                self._by_conversion[conversion_of(row)].append(row)
            if row.status == "invalid" and row.engine_hash:
                self._invalid[row.engine_hash, row.backend_version].append(row)
            if row.status == "invalid" and row.output_repeatable is False and _streams(row) > 1:
                self._wrong_on_streams[_runtime(row)].append(row)

    def best_check(self, row: Row) -> Row:
        """The check of this row's conversion on the best and newest data. It is the row itself if none is better."""
        checks = self._by_conversion.get(conversion_of(row))
        if not checks or not row.is_timed:
            return row
        newest = max(checks, key=lambda check: (_rank(check), recency(check)))
        if row.checked_on and newest.checked_on == "generated":
            return row
        same_data = [check for check in checks if _rank(check) == _rank(newest) and _data(check) == _data(newest)]
        return max(same_data, key=lambda check: (check.id == row.id, _place(check) == _place(row), recency(check)))

    def wrong_outputs(self, row: Row) -> Row | None:
        """The newest row in which this row's engine went wrong, if no soak has cleared it since."""
        checks = self._by_engine.get(_engine(row), [])
        found = [
            wrong
            for wrong in checks
            if _is_engine_fault(wrong, checks)
            and _applies(wrong, row)
            and not any(_clears(soak, wrong, row) for soak in checks)
        ]
        return max(found, key=recency, default=None)

    def wrong_beside(self, row: Row) -> Row | None:
        """For a load on several streams, one in which another engine went wrong at a batch size that both run.

        A brief check misses such a fault now and then, so only a soak of this engine answers it. Of several, it is the
        one on the fewest streams.
        """
        if _streams(row) == 1 or self._is_soaked(row):
            return None
        found = [
            wrong
            for wrong in self._wrong_on_streams.get(_runtime(row), [])
            if _engine(wrong) != _engine(row)
            and _smallest_batch(row) <= _smallest_batch(wrong) <= (row.batch_size or 1)
        ]
        return max(found, key=lambda wrong: (-_streams(wrong), recency(wrong)), default=None)

    def wrong_elsewhere(self, row: Row) -> Row | None:
        """A row in which the same engine file went wrong on more streams or another device, until a soak here."""
        if self._is_soaked(row):
            return None
        here = self._by_engine.get(_engine(row), [])
        invalid = self._invalid.get((row.engine_hash, row.backend_version), [])
        found = [wrong for wrong in invalid if _engine(wrong) != _engine(row) or _is_engine_fault(wrong, here)]
        return max(found, key=recency, default=None)

    def _is_soaked(self, row: Row) -> bool:
        checks = self._by_engine.get(_engine(row), [])
        return any(soak.soak_s and soak.status == "ok" and _streams(soak) >= _streams(row) for soak in checks)


def with_accuracy_of(check: Row, row: Row) -> Row:
    return row if check.id == row.id else replace(row, **{name: getattr(check, name) for name in ACCURACY_COLUMNS})


def fails_by(check: Row, row: Row) -> bool:
    """Whether the check failed, by more than the other row's --max-error allows."""
    if check.status != "invalid":
        return False
    if check.output_nonfinite or check.output_error is None or row.output_tolerance is None:
        return True
    return not (check.output_tolerance or 0) < check.output_error <= row.output_tolerance


def _is_engine_fault(wrong: Row, checks: Iterable[Row]) -> bool:
    """Whether outputs differed between executions, or one check both failed and passed.

    A check that always fails is a matter of accuracy, which better data can settle.
    """
    if wrong.status != "invalid":
        return False
    return wrong.output_repeatable is False or any(
        other.status == "ok"
        and (_data(other), other.collector_version) == (_data(wrong), wrong.collector_version)
        and fails_by(wrong, other)
        for other in checks
    )


def _applies(wrong: Row, row: Row) -> bool:
    """A fault on several streams is one of overlap: another count that passed was only lucky.

    One that took a soak to show may be rare on one stream too.
    """
    return _streams(wrong) == 1 or _streams(row) > 1 or wrong.soak_s is not None


def _clears(soak: Row, wrong: Row, row: Row) -> bool:
    if soak.status != "ok" or soak.soak_s is None or soak.soak_s < (wrong.soak_s or 0):
        return False
    if _streams(row) == 1 < _streams(wrong):
        return _streams(soak) == 1 or soak.measured_at > wrong.measured_at
    return soak.measured_at > wrong.measured_at and _streams(soak) >= min(_streams(wrong), _streams(row))


def _rank(check: Row) -> int:
    return DATA_RANKS.get(check.checked_on or "", 0)


def _smallest_batch(row: Row) -> int:
    return 1 if row.gather else row.batch_size or 1


def _streams(row: Row) -> int:
    return row.streams or 1
