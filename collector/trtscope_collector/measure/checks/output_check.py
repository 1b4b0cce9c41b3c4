"""Whether an engine's outputs are right, finite and the same each time."""

from collections.abc import Collection, Mapping, Sequence

import msgspec
import numpy as np

from trtscope_collector.backends.interface import Arrays, Runner
from trtscope_collector.measure.checks.output_error import Distance, distance
from trtscope_collector.models.model import Selection
from trtscope_collector.models.reference.near_ties import settle_ties
from trtscope_collector.models.tensors import Array
from trtscope_results.capabilities import TOLERANCES, allowed_spread

EXECUTIONS_PER_MODE = 8


class OutputCheck(msgspec.Struct, frozen=True, kw_only=True):
    """The store's columns, and `failure`, which is an invalid row's error."""

    output_check: str = "unchecked"
    output_error: float | None = None
    output_tolerance: float | None = None
    output_spread: float
    output_repeatable: bool = True
    output_nonfinite: int
    output_executions: int
    output_note: str | None = None
    failure: str | None = None


def check_outputs(
    executions: Sequence[Arrays],
    reference: Arrays | None,
    precision: str,
    max_error: float | None,
    selections: Sequence[Selection] = (),
    random_outputs: Collection[str] = (),
) -> OutputCheck:
    """Compare executions with the reference and each other. With no reference the check can fail, but not pass.

    Random outputs need only be finite.
    """
    reference = reference or {}
    steady = [{name: each[name] for name in each if name not in random_outputs} for each in executions]
    distances = [
        {name: distance(*pair, bool(selections)) for name, pair in pairs.items() if is_judged(pair[1])}
        for pairs in (settle_ties(each, reference, selections) for each in steady)
    ]
    # Executions may settle near-ties differently, so what follows a selection is compared by its error.
    picked = {name for each in selections for name in (each.picks, *each.outputs) if name in distances[0]}
    spreads = [distance(each[name], steady[0][name]).error for each in steady[1:] for name in each.keys() - picked]
    spreads += [
        abs(each[name].error - distances[0][name].error) for each in distances[1:] for name in picked & each.keys()
    ]
    error, note = max((worst_output(each, selections) for each in distances if each), default=(None, None))
    if error is None and reference.keys() & steady[0].keys():
        note = "The reference has no finite values."
    check = OutputCheck(
        output_error=error,
        output_spread=float(f"{max(spreads, default=0.0):.4g}"),
        output_nonfinite=max(count_nonfinite(each, reference) for each in executions),
        output_executions=len(executions),
        output_note=note,
    )
    return judged(check, precision, max_error)


def judged(check: OutputCheck, precision: str, max_error: float | None) -> OutputCheck:
    """Return the check with the verdict that its figures call for. `precision` may also be `tf32`."""
    tolerance = TOLERANCES.get(precision, TOLERANCES["int8"]) if max_error is None else max_error
    steadiness = allowed_spread(precision)
    error, spread, nonfinite = check.output_error, check.output_spread, check.output_nonfinite
    failure = None
    if nonfinite:
        failure = f"{nonfinite:,} output values are NaN or infinite where they should not be."
    elif spread > steadiness:
        failure = f"Executions on the same input gave outputs that differ by {spread:.2g}."
    elif error is not None and error > tolerance:
        failure = f"The outputs are off by {error:.2g}, and {tolerance:g} is allowed. {check.output_note}"
    return msgspec.structs.replace(
        check,
        output_check="fail" if failure else "unchecked" if error is None else "pass",
        # An error over the values that stayed finite would make a broken engine look accurate.
        output_error=None if nonfinite else error,
        output_tolerance=None if error is None and check.output_tolerance is None else tolerance,
        output_repeatable=spread <= steadiness,
        failure=failure,
    )


def is_judged(expected: Array) -> bool:
    return not expected.size or bool(np.isfinite(expected).any())


def worst_output(distances: Mapping[str, Distance], selections: Sequence[Selection]) -> tuple[float, str]:
    """The largest error, and a sentence that says whose it is."""
    (error, measure), name = max((each, name) for name, each in distances.items())
    nodes = {each.picks: each.node for each in selections}
    if any(each.is_set and each.picks == name for each in selections):
        note = f"The worst are the boxes that {nodes[name]!r} picked, by the share that are missing or extra."
    elif name in nodes:
        note = f"The worst are the picks of {nodes[name]!r}, by how far their scores are from the right ones."
    else:
        settled = any(name in each.outputs for each in selections)
        note = f"The worst output is {name!r}, by {measure}{', allowing for near-ties' if settled else ''}."
    return float(f"{error:.4g}"), note


def count_nonfinite(found: Arrays, reference: Arrays) -> int:
    return sum(_nonfinite(found[name], reference.get(name)) for name in found)


def worst_check(checks: Sequence[OutputCheck]) -> OutputCheck:
    """Combine the checks of a case's processes into the worst."""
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
        is_masked = np.isneginf(expected).ravel()  # Any number will do there, but a NaN spreads to what reads it.
        bad &= np.isfinite(expected).ravel() | (is_masked & np.isnan(found).ravel())
    return int(bad.sum())


class Executions:
    """Collects outputs to check. Only distinct ones are kept: a healthy engine gives the same bytes every time."""

    def __init__(self, first: Arrays) -> None:
        self.distinct = [first]
        self.count = 1

    def collect(self, runner: Runner) -> None:
        for _ in range(EXECUTIONS_PER_MODE):
            runner.clear_outputs()
            runner.request()
            self.add(runner.outputs())

    def add(self, *executions: Arrays, out_of: int | None = None) -> None:
        """Add outputs. If they are only the worst of many, `out_of` is how many were looked at."""
        self.count += len(executions) if out_of is None else out_of
        for outputs in executions:
            if not any(_identical(outputs, seen) for seen in self.distinct):
                self.distinct.append(outputs)

    def check(
        self,
        reference: Arrays | None,
        precision: str,
        max_error: float | None,
        selections: Sequence[Selection] = (),
        random_outputs: Collection[str] = (),
    ) -> OutputCheck:
        check = check_outputs(self.distinct, reference, precision, max_error, selections, random_outputs)
        return msgspec.structs.replace(check, output_executions=self.count)


def _identical(a: Arrays, b: Arrays) -> bool:
    return all(a[name].shape == b[name].shape and a[name].tobytes() == b[name].tobytes() for name in a)
