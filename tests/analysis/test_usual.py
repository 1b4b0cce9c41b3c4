from tests.rows import days_ago, failure
from trtscope_dashboard.analysis.usual import usual_rows
from trtscope_dashboard.charts.labels import shorten_apart
from trtscope_results.standing.rules import Standings


def usual(rows, *named):
    return usual_rows(rows, Standings(rows, named=named), named)


def test_experiments_and_other_tracks_are_left_out_in_every_phase_unless_named():
    plain = [days_ago(1), days_ago(1, phase="cold")]
    graphless = [days_ago(1, cuda_graph=False), days_ago(1, cuda_graph=False, phase="cold")]
    branch = [days_ago(1, track="pr", precision="int8"), days_ago(1, track="pr", precision="int8", phase="cold")]
    rows = [*plain, *graphless, *branch]
    assert usual(rows) == plain
    assert (usual(rows, "cuda_graph"), usual(rows, "track")) == ([*plain, *graphless], [*plain, *branch])
    assert usual_rows(branch, Standings(rows)) == branch


def test_a_batch_size_that_ran_only_with_an_unusual_setting_is_kept():
    rows = [days_ago(1), days_ago(1, batch_size=4, cuda_graph=False)]
    assert usual(rows) == rows


def test_a_setting_that_all_rows_have_is_usual():
    rows = [days_ago(1, io_precision="native"), days_ago(1, io_precision="native", optimization_level=5)]
    assert usual(rows) == rows[:1]


def test_a_failure_hides_nothing_and_real_calibration_hides_timing_only():
    mended = [failure(1), days_ago(1, keep_fp32="Softmax")]
    assert usual(mended) == mended
    int8 = [days_ago(1, precision="int8", timing_only=True), days_ago(1, precision="int8", calibration_file="d.npz")]
    assert usual(int8) == int8[1:]


def test_shortened_names_keep_the_part_in_which_they_differ():
    names = [f"{'a long start, ' * 4}size {size}{', a long end' * 4}" for size in (16, 128)]
    first, second = shorten_apart(names, 44)
    assert "16" in first and "128" in second and max(len(first), len(second)) <= 44
    awkward = ["x" * 50 + a + "y" * 50 + b + "z" * 50 for a in "12" for b in "12"]
    assert len(set(shorten_apart([*awkward, awkward[0]], 30))) == 4
