"""What differs between two measurements, other than their timings."""

from pathlib import PurePath

import msgspec

from trtscope_results.comparable.latest import FOUND_ON_OPENING, could_not_open, is_incomplete
from trtscope_results.settings.model_text import model_file
from trtscope_results.settings.table import COLUMNS
from trtscope_results.store.schema import Row
from trtscope_results.text.shape_labels import short_shapes

UNSET = "none"  # A side of a change that has no value.


def _in_a_sentence(title: str) -> str:
    return title[0].lower() + title[1:] if title[1].islower() else title


# Earlier releases did not store these, so NULL on one side is no change.
_CONTENTS = {"inputs_hash": "inputs data", "reference_hash": "reference model file", "plugins_hash": "plugin files"}
_COLUMNS = {
    "model": "model",
    "model_path": "model given",
    "model_hash": "model file",
    "model_revision": "model revision",
    "backend": "backend",
    "backend_version": "backend version",
    "driver_version": "driver",
    "cuda_version": "CUDA",
    "device": "device",
    "host": "host",
    "gpu_uuid": "GPU id",
    "power_limit_w": "power limit (W)",
    "sm_clock_limit_mhz": "highest clock (MHz)",
    "precision": "precision",
    "batch_size": "batch size",
    "item_shapes": "item shapes",
    "phase": "phase",
    **{name: _in_a_sentence(column.title) for name, column in COLUMNS.items()},
    "calibration_hash": "calibration data",
    "eval_hash": "eval data",
    "reference_file": "reference model",
    **_CONTENTS,
    "cuda_graph_used": "CUDA graph used",
    "throttle_reasons": "throttling",
    "other_processes": "other processes",
    "source": "source",
    "track": "track",
    "collector_version": "trtscope",
}
_SHOWN_DIGITS = {"gpu_uuid": 12, "model_revision": 8, **{column: 8 for column in _COLUMNS if column.endswith("_hash")}}


class Change(msgspec.Struct, frozen=True):
    column: str  # or tag.KEY
    before: str
    after: str

    def __str__(self) -> str:
        name, digits = _COLUMNS.get(self.column) or self.column.replace(".", " ", 1), _SHOWN_DIGITS.get(self.column)
        shown = (short_shapes(each) if self.column == "item_shapes" else each for each in (self.before, self.after))
        return f"{name} {' → '.join(each[:digits] for each in shown)}"


def what_changed(before: Row, after: Row) -> list[Change]:
    pairs = {column: (getattr(before, column), getattr(after, column)) for column in _COLUMNS}
    if before.cuda_graph != after.cuda_graph or None in pairs["cuda_graph_used"]:
        del pairs["cuda_graph_used"]
    if before.model_hash == after.model_hash or None in (*pairs["model_hash"], *pairs["model_path"]):
        del pairs["model_path"]
    else:  # A name says more than two hashes. Its folder often differs from run to run.
        pairs["model_path"] = _last_name(before), _last_name(after)
    pairs = {name: pair for name, pair in pairs.items() if _records(before, name) and _records(after, name)}
    pairs |= {f"tag.{key}": (before.tags.get(key), after.tags.get(key)) for key in sorted({*before.tags, *after.tags})}
    changes = (Change(column, _text(old), _text(new)) for column, (old, new) in pairs.items() if old != new)
    return [change for change in changes if change.before != change.after]


def _last_name(row: Row) -> str:
    given = row.model_path or ""
    return PurePath(given).name if model_file(given) else given


def _records(row: Row, column: str) -> bool:
    """A case that gave no timings records only what it got to. A file that cannot be opened fails at every setting."""
    if is_incomplete(row) and column in FOUND_ON_OPENING:
        return not could_not_open(row) and getattr(row, column) not in (None, "unknown")
    return (row.is_timed and column not in _CONTENTS) or column in COLUMNS or bool(getattr(row, column))


def _text(value: object) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    return UNSET if value is None or value == "" else str(value)
