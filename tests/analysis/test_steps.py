import numpy as np
import pytest

from dashboard.analysis.steps import find_steps
from tests.benchmarks.steps import ours, score


def test_spikes_raise_no_alarm_and_steps_are_found():
    flagged, found = score(ours)
    assert flagged <= 1 and found >= 95


@pytest.mark.parametrize(
    ("values", "positions"),
    [
        ([1] * 10 + [1.2] * 2, []),
        ([1] * 10 + [1.2] * 3, [10]),
        ([1] * 3 + [1.2] * 3, [3]),
        ([1] * 10 + [1.04] * 10, []),
        ([1] * 10 + [1.05] * 10, [10]),
        ([1] * 10 + [1.5] * 3 + [1] * 10, []),
        ([1] * 10 + [1.2] * 10 + [1] * 10, [10, 20]),
    ],
)
def test_steps_take_three_points_and_the_threshold(values, positions):
    assert ours(np.array(values, float)) == positions


def test_noise_wider_than_the_threshold_is_no_step_but_a_slow_drift_is():
    assert sum(bool(ours(np.random.default_rng(seed).normal(1, 0.08, 365))) for seed in range(50)) <= 1
    assert find_steps(np.linspace(1, 1.3, 365), 5)[0].change_percent > 5
