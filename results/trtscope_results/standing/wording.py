"""A row's standing, and the one table that puts it in words. All text is plain."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from operator import attrgetter
from typing import Literal

from trtscope_results.settings.case import MAIN_TRACK
from trtscope_results.store.notes import Note
from trtscope_results.store.schema import Row

NOT_PROVEN = "Accuracy is not proven"


@dataclass(frozen=True)
class Standing:
    row: Row
    code: str  # A key of `WORDING`.
    by: Row  # The row that is the reason. It is `row` itself if no other is.
    note: Note | None  # The note that is the reason.
    warm: Row  # The warm row that stands for its case, or `row` itself if there is none.
    evidence: Row  # The row whose output check speaks for it.

    @property
    def wording(self) -> "Wording":
        return WORDING[self.code]

    @property
    def is_recommendable(self) -> bool:
        return self.code == "ok"

    @property
    def is_current(self) -> bool:
        return self.wording.is_current

    @property
    def is_retired(self) -> bool:
        return self.note is not None

    @property
    def is_wrong(self) -> bool:
        """Whether its outputs are wrong, by its own check or by another of the same engine."""
        return self.wording.excluded == "invalid"

    @property
    def reason(self) -> str:
        return self.wording.reason(self)

    def reason_among(self, others: Iterable["Standing"]) -> str:
        """A reason that many rows can share. A precision's losses are their range, since no two are quite equal."""
        if self.code != "loses_quality":
            return self.reason
        kind = attrgetter("code", "row.model", "row.precision", "by.quality_metric")
        return _loses_quality(self, *(each for each in others if kind(each) == kind(self)))

    @property
    def next_step(self) -> str:
        return self.wording.next_step.format(run=self.by.run_id[:8], note=self.note and self.note.id)

    @property
    def mark(self) -> str | None:
        """A few words for what the row's own status does not show."""
        is_evident = self.by.id == self.row.id and self.code not in ("retired", "loses_quality")
        return None if is_evident else self.wording.mark


@dataclass(frozen=True)
class Wording:
    excluded: str | None  # The value of `candidates.excluded`, and the `code` of a row that Choose sets apart.
    mark: str | None
    counted: str  # Follows a count of such rows.
    reason: Callable[[Standing], str]
    next_step: str
    tone: Literal["note", "warning", "problem"] = "warning"
    is_current: bool = True


def _run(row: Row) -> str:
    host = f" on {row.host}" if row.host else ""
    return f"the run {row.run_id[:8]}{host} of {row.measured_at:%Y-%m-%d}"


def _cause(row: Row) -> str:
    return row.error or "no cause was recorded"


def _retired(standing: Standing) -> str:
    assert standing.note
    return f"retired on {standing.note.made_at:%Y-%m-%d} by the note {standing.note.id}"


def _old(standing: Standing) -> str:
    host = f" on {standing.row.host}" if standing.row.host else ""
    days = (standing.by.measured_at - standing.row.measured_at).days
    return f"last measured{host} {days} days before the model's newest row"


def _replaced_model(standing: Standing) -> str:
    whose = "its warm row was " if standing.by.model_hash == standing.row.model_hash else ""
    return f"{whose}measured with another model file than {_run(standing.by)}"


def _now_fails(standing: Standing) -> str:
    row, failure = standing.row, standing.by
    where = "" if failure.host == row.host else f" on {failure.host}, and {row.host} has gone silent"
    return f"it now fails{where}: {_cause(failure)}"


def _measured_again(standing: Standing) -> str:
    later = standing.by
    how = "with new calibration data" if later.host == standing.row.host else f"on {later.host or 'another host'}"
    return f"measured again {how}, where it is {later.status}"


def _old_phase(standing: Standing) -> str:
    return f"measured {(standing.by.measured_at - standing.row.measured_at).days} days before its warm row"


def _wrong_on_data(standing: Standing) -> str:
    check = standing.by
    data = check.eval_file or check.inputs_file or "real data"
    return f"invalid: it was wrong on {data} in {_run(check)}: {_cause(check)}"


def _loses_quality(*standings: Standing) -> str:
    losses = [float(f"{each.by.quality_loss_percent:.3g}") for each in standings]
    span = " to ".join(f"{loss:,g}" for loss in sorted({min(losses), max(losses)}))
    return f"it loses {span}% of FP32's {standings[0].by.quality_metric or 'quality'}, past --max-loss"


def _unchecked(standing: Standing) -> str:
    return f"unchecked: {'trtexec checks no outputs' if standing.row.is_imported else 'no reference outputs'}"


_MEASURE_AGAIN = "Measure it again."
_MEND = "Mend the cause, and measure again."
_WRONG = "with wrong outputs"
_SOAK = "Only a --soak that passes clears it. If that run was at fault: `trt-dashboard retract {run} --why TEXT`."

# In the order in which they are explained: first what a user can most easily mend.
WORDING = {
    "ok": Wording(None, None, "ok", lambda _: "it may be recommended", "", "note"),
    "now_fails": Wording("now_fails", "now fails", "now failing", _now_fails, _MEND, "problem", is_current=False),
    "timing_only": Wording(
        "timing_only", "timing only", "for timing only",
        lambda _: "timing only: no real calibration",
        "It is not an engine to deploy. Measure with real data in --calibration.",
    ),
    "loses_quality": Wording(
        "loses_quality", "loses quality", "losing quality", _loses_quality,
        "Mend it with `trt-collect tune --max-loss`, or allow the loss with --max-loss.",
    ),
    "unchecked": Wording(
        "unchecked", "unchecked", "unchecked", _unchecked,
        "Measure the ONNX file with `trt-collect run`, which checks the outputs. For a quantized model or a saved"
        " engine, name its FP32 original with --reference.",
    ),
    "invalid": Wording(
        "invalid", "invalid", _WRONG,
        lambda each: f"invalid: {'' if each.by.id == each.row.id else 'its warm row '}failed the output check",
        "`trt-dashboard report` says why, and what to try.", "problem",
    ),
    "wrong_on_data": Wording(
        "invalid", "wrong on real data", _WRONG, _wrong_on_data,
        "A run that checks less does not clear it. Try a higher precision, or mend it with `trt-collect tune`.",
        "problem",
    ),
    "wrong_before": Wording(
        "invalid", "wrong before", _WRONG,
        lambda each: f"invalid: this engine gave wrong outputs in {_run(each.by)}",
        _SOAK, "problem",
    ),
    "wrong_in_soak": Wording(
        "invalid", "wrong in a soak", _WRONG,
        lambda each: f"invalid: its outputs went wrong in a {each.by.soak_s:g} s soak",
        _SOAK, "problem",
    ),
    "wrong_on_streams": Wording(
        "invalid", "wrong on streams", _WRONG,
        lambda each: f"invalid: its outputs went wrong on {each.by.streams} streams",
        "Serve it on one stream.", "problem",
    ),
    "needs_soak": Wording(
        "needs_soak", "needs a soak", "in need of a soak",
        lambda each: f"another engine of this model went wrong on {each.by.streams} streams, and this one has no soak",
        "Serve it on one stream, or clear it with a --soak on as many.",
    ),
    "failed": Wording("failed", "failed", "failed", lambda each: f"failed: {_cause(each.by)}", _MEND, "problem"),
    "unsupported": Wording(
        "unsupported", "unsupported", "unsupported",
        lambda each: f"unsupported: {_cause(each.by)}",
        "Try another precision, batch size or backend.", "note",
    ),
    # It needs no mark, since PyTorch is in the row's label.
    "baseline": Wording(
        "baseline", None, "in PyTorch", lambda _: "a PyTorch baseline, not an engine",
        "It is there to compare the engines with.", "note",
    ),
    "replaced_model": Wording(
        "replaced_model", "older model file", "of a replaced model file", _replaced_model,
        "Measure the newest model file here. If that run measured a stray file:"
        " `trt-dashboard retract {run} --why TEXT`.",
        is_current=False,
    ),
    "older_model": Wording(
        "outdated", "older model file", "outdated",
        lambda _: "measured with another model file than its warm row",
        _MEASURE_AGAIN, is_current=False,
    ),
    "older_software": Wording(
        "outdated", "older software", "outdated",
        lambda _: "measured with another version or driver than its warm row",
        _MEASURE_AGAIN, is_current=False,
    ),
    "old_phase": Wording("outdated", "old", "outdated", _old_phase, _MEASURE_AGAIN, is_current=False),
    "old": Wording(
        "old", "old", "too old", _old, "Measure it again, or name its host or its run in a filter.", is_current=False
    ),
    "measured_again": Wording(
        "measured_again", "measured again", "measured again since", _measured_again,
        "Name its host or its run in a filter.", is_current=False,
    ),
    "retired": Wording(
        "retired", "retired", "retired", _retired,
        "Measure it again, or undo the note: `trt-dashboard undo {note}`.", is_current=False,
    ),
    # It needs no mark, since the track is in the row's label.
    "other_track": Wording(
        "other_track", None, "on other tracks",
        lambda each: f"on the track {each.row.track}, not {MAIN_TRACK}",
        "Measure it on the track main, or name the track in a filter.", is_current=False,
    ),
}  # fmt: skip
