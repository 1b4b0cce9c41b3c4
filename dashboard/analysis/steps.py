"""Where a series moved to a new level. Medians and three confirming points keep spikes from counting."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]

CONFIRMING_POINTS = 3  # Over a year of nightly points, two would flag one flat series in eight.
POINTS_NEEDED = 2 * CONFIRMING_POINTS
_LEVEL_POINTS = 7  # A new level is the median of this many points, where there are that many.
# In units of the series' own noise: how far each confirming point, and how far their level, must have moved.
_POINT_NOISES, _LEVEL_NOISES = 2.0, 4.0
# The median distance between neighbours, for normal noise with a standard deviation of 1.
_NEIGHBOUR_DISTANCE = 0.954


@dataclass(frozen=True)
class Step:
    """`position` is the new level's first point. Each level is the median up to the next step."""

    position: int
    before: float
    after: float

    @property
    def change_percent(self) -> float:
        return (self.after / self.before - 1) * 100


def middle(values: Values) -> float:
    """`np.median`, at a fifth of its cost on short arrays."""
    ordered = np.sort(values)
    return float(ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2


def relative_noise(values: Values) -> float:
    """The standard deviation from one point to the next, as a share. Steps and spikes hardly move it."""
    return middle(np.abs(np.diff(np.log(values)))) / _NEIGHBOUR_DISTANCE if len(values) > 1 else 0.0


def find_steps(values: Values, threshold_percent: float) -> list[Step]:
    """`values` are positive, oldest first."""
    if len(values) < POINTS_NEEDED:
        return []
    logs, threshold = np.log(values), math.log1p(threshold_percent / 100) - 1e-9
    if not _runs_beyond(logs - middle(logs), threshold / 2).any():  # as most series are
        return []
    noise, starts = relative_noise(values), [0]
    while (found := _next_step(logs[starts[-1] :], threshold, noise)) is not None:
        starts.append(starts[-1] + found)
    while True:  # Over their whole lengths two levels may be closer than they seemed. Those are joined.
        levels = [middle(part) for part in np.split(values, starts[1:])]
        sizes = np.abs(np.diff(np.log(levels)))
        if (sizes >= threshold).all():
            return [Step(*each) for each in zip(starts[1:], levels, levels[1:], strict=False)]
        del starts[int(sizes.argmin()) + 1]


def _next_step(logs: Values, threshold: float, noise: float) -> int | None:
    """The old level is taken from ever longer beginnings, so that a slow drift is a step too in the end."""
    known = CONFIRMING_POINTS
    while known + CONFIRMING_POINTS <= len(logs):
        moved = logs - middle(logs[:known])
        block = moved[known : 2 * known + CONFIRMING_POINTS - 1]
        for position in known + np.flatnonzero(_runs_beyond(block, max(threshold / 2, _POINT_NOISES * noise))):
            change = middle(moved[position : position + _LEVEL_POINTS])
            if abs(change) >= max(threshold, _LEVEL_NOISES * noise) and change * moved[position] > 0:
                while position > CONFIRMING_POINTS and 0.5 < moved[position - 1] / change < 2:
                    position -= 1
                return int(position)
        known *= 2
    return None


def _runs_beyond(moved: Values, distance: float) -> NDArray[np.bool_]:
    """Where three points in a row are this far out on one side."""
    above, below = moved > distance, moved < -distance
    return (above[:-2] & above[1:-1] & above[2:]) | (below[:-2] & below[1:-1] & below[2:])
