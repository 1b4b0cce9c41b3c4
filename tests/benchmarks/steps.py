"""False alarms and found steps on seeded series, ours beside asv's.

python -m tests.benchmarks.steps      (after pip install asv)
"""

import itertools

import numpy as np

from dashboard.analysis.steps import find_steps

POINTS = 365


def series(seed, step=0.0):
    """1% noise and 2% spikes of +30%. Gives the values, and where the step is."""
    random = np.random.default_rng(seed)
    values = random.normal(1, 0.01, POINTS) * np.where(random.random(POINTS) < 0.02, 1.3, 1)
    position = int(random.integers(10, POINTS - 10))
    values[position:] *= 1 + step
    return values, position


def score(positions_of, count=100):
    """How many flat series are flagged, and how many steps of 8% are found within 3 points."""
    flagged = sum(bool(positions_of(series(seed)[0])) for seed in range(count))
    stepped = [series(count + seed, 0.08) for seed in range(count)]
    return flagged, sum(any(abs(found - true) <= 3 for found in positions_of(values)) for values, true in stepped)


def ours(values):
    return [step.position for step in find_steps(values, 5)]


def asv(values):
    from asv.step_detect import detect_steps

    levels = detect_steps(values.tolist())
    return [new[0] for old, new in itertools.pairwise(levels) if abs(new[2] / old[2] - 1) >= 0.05]


if __name__ == "__main__":
    for name, finder, count in (("ours", ours, 100), ("asv", asv, 100), ("ours", ours, 5000)):
        print("{}, of {} each: {} flat series flagged, {} steps found".format(name, count, *score(finder, count)))
