"""How far an output is from what it should be."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from collector.models.tensors import Array

# Channels form groups wherever one is this many times as large as the next.
_GAP = 8.0
# A channel may be small by chance, where large terms cancel. It takes this many values to show that it is by design.
_VALUES_NEEDED = 8
# Nor is anything judged on a scale finer than this, where 16-bit types have no digits left and scores no meaning.
_FINEST_SCALE, _FINEST_SHARE = 1e-2, 1e-4
# An output that is mostly zero and never above this is a detector that found nothing: it has no scale of its own.
_BLANK = 1e-4
_MOST_CHANNELS = 8192


class Distance(NamedTuple):
    error: float
    measure: str


def distance(found: Array, expected: Array) -> Distance:
    """Values that are not finite on both sides are left out: they are counted separately."""
    if found.squeeze().shape != expected.squeeze().shape:
        return Distance(1.0, f"its shape, {list(found.shape)} for {list(expected.shape)}")
    found = found.reshape(expected.shape)
    if expected.dtype.kind in "biu":
        return Distance(float(np.mean(found != expected)) if expected.size else 0.0, "the share of values that differ")
    found, expected = found.astype(np.float64), expected.astype(np.float64)
    finite = np.isfinite(found) & np.isfinite(expected)
    if not finite.all():
        found, expected = np.where(finite, found, 0), np.where(finite, expected, 0)
    errors, energy = np.square(found - expected), np.square(expected)
    if not errors.any():
        return Distance(0.0, "relative RMS error")
    if energy.max() < _BLANK**2 and 2 * np.count_nonzero(energy) < energy.size:
        return Distance(float(np.sqrt(errors.mean()) / _FINEST_SCALE), "RMS error in hundredths, since it is blank")
    whole = Distance(float(np.sqrt(errors.mean() / energy.mean())), "relative RMS error")
    return max(
        [whole, *(each for axis in range(expected.ndim) for each in _small_channels(errors, energy, expected, axis))]
    )


def _small_channels(errors: Array, energy: Array, expected: Array, axis: int) -> Iterator[Distance]:
    """Each group of channels that is far smaller than the others, on its own scale: scores beside coordinates."""
    if not 1 < expected.shape[axis] <= _MOST_CHANNELS:
        return
    others = tuple(other for other in range(expected.ndim) if other != axis)
    sizes = np.sqrt(energy.mean(others))
    order = np.argsort(-sizes)
    groups = np.split(order, np.flatnonzero(sizes[order[:-1]] > _GAP * sizes[order[1:]]) + 1)
    for group in groups[1:]:
        small, large = expected.take(group, axis), expected.take(groups[0], axis)
        are_scores = small.min() >= 0 and small.max() <= 1 and sizes[groups[0]].min() > _GAP and len(groups[0]) > 1
        vary_less = _GAP * small.std(others).max() < large.std(others).max()
        if are_scores or (vary_less and np.count_nonzero(small) >= _VALUES_NEEDED):
            scale = max(np.sqrt(np.square(small).mean()), min(_FINEST_SCALE, _FINEST_SHARE * sizes.max()))
            which = f"channel {group[0]}" if len(group) == 1 else f"the {len(group)} small channels"
            error = float(np.sqrt(errors.take(group, axis).mean()) / scale)
            yield Distance(error, f"relative RMS error in {which} of axis {axis}")
