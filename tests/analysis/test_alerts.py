import random
from datetime import datetime, timedelta, timezone

import numpy as np
import pytest

import trtscope
from tests.rows import INVALID, days_ago, make_row, nightly, unopened
from trtscope_dashboard.analysis.alerts.cases import schedule_of
from trtscope_dashboard.analysis.alerts.judge import Rules
from trtscope_dashboard.analysis.alerts.slowdowns import Yardstick
from trtscope_dashboard.analysis.wording import coverage, verdict
from trtscope_dashboard.queries.answers import all_alerts
from trtscope_dashboard.queries.reader import Reader
from trtscope_results.store.store import open_store

FAILED = {"status": "failed", "error": "It crashed.", "latency_p50_ms": None}


def alerts(*rows, **rules):
    open_store().append([row for some in rows for row in some])
    return all_alerts(Reader(open_store()), Rules(**rules))


def test_a_slowdown_comes_with_what_changed():
    (found,) = alerts(
        nightly([1] * 20, ago=5), nightly([1.1] * 5, backend_version="11.0", tags={"commit": "b"})
    ).regressions
    assert found.change_percent == pytest.approx(10)
    assert list(map(str, found.changes)) == ["backend version 10.16.0 → 11.0", "tag commit none → b"]


@pytest.mark.parametrize(
    "values",
    [[1] * 10 + [1.2] * 6 + [1] * 3, [1] * 10 + [1.2] * 6 + [1] * 2, [1] * 10 + [0.8] * 5],
)
def test_an_undone_slowdown_and_a_speed_up_are_quiet(values):
    assert not alerts(nightly(values))


def test_less_throughput_is_the_slowdown():
    assert len(alerts(nightly([1] * 10 + [1.2] * 5), metric="items_per_s").regressions) == 1


@pytest.mark.parametrize("failure", [FAILED, {"status": "invalid"}, FAILED | {"item_shapes": None}])
def test_a_case_breaks_once_and_is_not_also_silent(failure):
    found = alerts(nightly([1] * 10, ago=8), nightly([9] * 10, ago=8, phase="cold"), nightly([1] * 8, **failure))
    assert ([each.row.status for each in found.broken], found.stale) == ([failure["status"]], [])


def test_a_few_tries_that_failed_and_what_is_mended_are_not_broken():
    assert not alerts(nightly([1] * 4, **FAILED, model="never"), nightly([1], ago=1, **FAILED), nightly([1]))


@pytest.mark.parametrize(("ago", "silent"), [(2, 0), (4, 1), (60, 1), (100, 1)])
def test_silence(ago, silent):
    assert len(alerts(nightly([1] * 10, ago=ago)).stale) == silent


def test_an_afternoon_of_experiments_promises_nothing_and_short_history_is_said():
    found = alerts(nightly([1] * 10, ago=20, gap=timedelta(minutes=5)), nightly([1, 2], model="new"))
    assert (bool(found), len(found.judged), len(found.too_short)) == (False, 1, 1)


def at_hours(hours_of_day, days, ago, weekdays_only=False):
    midnight = datetime.now(timezone.utc).replace(hour=0, minute=0) - timedelta(days=ago)
    dates = [midnight - timedelta(days=age) for age in range(days)]
    return [
        make_row(measured_at=date + timedelta(hours=hour), run_id=f"{date} {hour}")
        for date in dates
        if not (weekdays_only and date.weekday() > 4)
        for hour in hours_of_day(date)
    ]


@pytest.mark.parametrize("hours", [(9, 10), (2, 2.1, 2.2), (9, 11, 13, 15), (9, 10, 11, 12, 13), (0, 8, 16)])
@pytest.mark.parametrize("days", [4, 30])
def test_a_host_that_ran_several_times_a_day_is_missed(hours, days):
    (found,) = alerts(at_hours(lambda _: hours, days, ago=3)).stale
    assert found.host_silent_since and 4 * 3600 <= found.usual_gap_s <= 24 * 3600 / 2


@pytest.mark.parametrize("weekdays_only", [False, True])
def test_an_uneven_schedule_is_never_silent_while_it_goes_on(weekdays_only):
    def hours(date):
        chance = random.Random(date.toordinal() % 97)
        return [chance.uniform(8, 18) for _ in range(chance.randint(2, 5))]

    times = np.sort([row.measured_at.timestamp() for row in at_hours(hours, 120, 1, weekdays_only)])
    for count in range(60, len(times)):
        assert times[count] - times[count - 1] < schedule_of(times[:count]).allowed_gap_s < 5 * 86_400


def test_two_outages_do_not_hide_a_death():
    assert alerts(nightly([1] * 9, ago=55), nightly([1] * 9, ago=30), nightly([1] * 9, ago=5)).stale


def test_a_pull_requests_track_is_judged_only_when_it_is_named_or_regular():
    pushes = nightly([1] * 7, ago=9, gap=timedelta(hours=10), track="pr-2")
    found = alerts(
        nightly([1] * 8), [days_ago(2, track="pr-1"), days_ago(1, track="pr-1", **INVALID, model_hash="pr")], pushes
    )
    assert (bool(found), len(found.occasional)) == (False, 2)
    assert [each.kind for each in trtscope.open_results().check("track=pr-1").incidents] == ["broken"]
    (incident,) = alerts(nightly([1] * 6, ago=1, track="next"), [days_ago(0, track="next", **INVALID)]).incidents
    assert "track next" in incident.title


def test_forget_may_be_shorter_than_since_and_forgets_no_case_that_still_fails():
    open_store().append([*nightly([1] * 10, ago=10), days_ago(10, model="cut"), unopened(0, model="cut")])
    assert [len(trtscope.open_results().check(forget=days).stale) for days in (7, 11)] == [0, 1]
    assert len(trtscope.open_results().check(forget=7).broken) == 1


def test_a_ten_percent_slowdown_under_two_percent_noise_is_found():
    def noisy(seed):
        return np.random.default_rng(seed).normal(1, 0.02, 25) * ([1] * 20 + [1.1] * 5)

    assert len(alerts(*(nightly(noisy(seed), model=f"m{seed}") for seed in range(50))).regressions) == 50


@pytest.mark.parametrize(
    ("tail", "confirmed"),
    [([3], [False]), ([3, 3], [False]), ([3, 3, 3], [True]), ([3, 3, 1], []), ([1.3], []), ([0.3, 0.3], [])],
)
def test_a_large_step_is_reported_at_once_as_unconfirmed(tail, confirmed):
    found = alerts(nightly([1] * 10 + tail)).regressions
    assert [(each.confirmed, round(each.change_percent)) for each in found] == [(each, 200) for each in confirmed]


def test_a_series_that_often_spikes_takes_two_points():
    habit = [1, 1, 1, 3, 1, 1, 1, 1, 3, 1, 1, 1]
    assert [
        each.row.model for each in alerts(nightly([*habit, 3]), nightly([*habit, 3, 3], model="b")).regressions
    ] == ["b"]


def test_a_noisy_series_is_not_called_judged():
    found = alerts(nightly(np.random.default_rng(0).normal(1, 0.1, 30)))
    assert (len(found.too_noisy), found.judged) == (1, set())
    assert "1 series too noisy to judge" in coverage(found) and "nothing" not in verdict(found)


def test_an_error_that_rises_from_zero_is_worse_and_one_that_falls_is_not():
    def errors(model, old, new):
        return [
            *nightly([1] * 8, ago=4, model=model, output_error=old),
            *nightly([1] * 4, model=model, output_error=new),
        ]

    found = alerts(
        errors("rose", 0.0, 0.01), errors("fell", 0.01, 0.0), errors("rounding", 0.0, 1e-8), metric="output_error"
    )
    assert [each.row.model for each in found.regressions] == ["rose"]


@pytest.mark.parametrize("metric", ["eval_cosine_mean", "eval_cosine_min", "eval_agreement", "eval_accuracy"])
def test_less_accuracy_is_worse(metric):
    def found(*tail):
        return [round(step.change_percent) for step in Yardstick(metric, 5).slowdowns(np.array([0.8] * 8 + [*tail]))]

    assert [found(0.72, 0.72, 0.72), found(0.72), found(0.9, 0.9, 0.9)] == [[-10], [-10], []]
