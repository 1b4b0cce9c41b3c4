"""Whether an engine's outputs are right, finite and the same each time."""

from collections.abc import Sequence

import msgspec
import numpy as np

from collector.backends.interface import Arrays
from collector.measure.output_error import distance
from collector.models.tensors import Array

# Several times what rounding alone costs a healthy network. TF32 has FP16's digits, though only in its products.
TOLERANCES = {"fp32": 0.01, "fp16": 0.03, "bf16": 0.1, "int8": 0.25, "fp8": 0.3}
# Kernels that add in no fixed order differ in their last digits, which is no fault.
_SPREAD_SHARE = 0.25


class OutputCheck(msgspec.Struct, frozen=True, kw_only=True):
    """The store's columns, and `failure`, which is an invalid row's error."""

    output_check: str
    output_error: float | None = None
    output_tolerance: float | None = None
    output_spread: float
    output_repeatable: bool
    output_nonfinite: int
    output_executions: int
    output_note: str | None = None
    failure: str | None = None


def check_outputs(
    executions: Sequence[Arrays], reference: Arrays | None, precision: str, max_error: float | None
) -> OutputCheck:
    """Without a reference a check can fail, but not pass."""
    default = TOLERANCES.get(precision, TOLERANCES["int8"])
    tolerance = default if max_error is None else max_error
    first = executions[0]
    expected = {name: value for name, value in (reference or {}).items() if name in first}
    judged = [name for name, value in expected.items() if not value.size or np.isfinite(value).any()]
    errors = [(distance(each[name], expected[name]), name) for each in executions for name in judged]
    spread = max((distance(each[name], first[name]).error for each in executions[1:] for name in first), default=0.0)
    nonfinite = max(sum(_nonfinite(each[name], expected.get(name)) for name in each) for each in executions)
    repeatable = spread <= _SPREAD_SHARE * default

    error, note = None, "The reference has no finite values." if expected else None
    if errors:
        (error, measure), name = max(errors)
        note = f"The worst output is {name!r}, by {measure}."
    failure = None
    if nonfinite:
        failure = f"{nonfinite:,} output values are NaN or infinite where they should not be."
    elif not repeatable:
        failure = f"Executions on the same input gave outputs that differ by {spread:.2g}."
    elif error is not None and error > tolerance:
        failure = f"The outputs are off by {error:.2g}, and {tolerance:g} is allowed. {note}"
    return OutputCheck(
        output_check="fail" if failure else "unchecked" if error is None else "pass",
        # An error over the values that stayed finite would make a broken engine look accurate.
        output_error=None if error is None or nonfinite else float(f"{error:.4g}"),
        output_tolerance=None if error is None else tolerance,
        output_spread=float(f"{spread:.4g}"),
        output_repeatable=repeatable,
        output_nonfinite=nonfinite,
        output_executions=len(executions),
        output_note=note,
        failure=failure,
    )


def worst_check(checks: Sequence[OutputCheck]) -> OutputCheck:
    """One verdict from those of a case's processes."""
    worst = max(
        checks, key=lambda c: (c.output_nonfinite, not c.output_repeatable, bool(c.failure), c.output_error or 0)
    )
    errors = [check.output_error for check in checks if check.output_error is not None]
    return msgspec.structs.replace(
        worst,
        output_error=None if worst.output_error is None else max(errors),
        output_spread=max(check.output_spread for check in checks),
        output_repeatable=all(check.output_repeatable for check in checks),
        output_executions=sum(check.output_executions for check in checks),
    )


def _nonfinite(found: Array, expected: Array | None) -> int:
    if found.dtype.kind in "biu":
        return 0
    bad = ~np.isfinite(found).ravel()
    if expected is not None and expected.size == found.size:
        bad &= np.isfinite(expected).ravel()
    return int(bad.sum())
