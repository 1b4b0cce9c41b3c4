from datetime import datetime, timedelta, timezone

import pytest

from collector.store.store import open_store
from dashboard.analysis.alerts import Rules, find_alerts
from dashboard.queries import Reader
from tests.rows import nightly

FAILED = {"status": "failed", "error": "It crashed.", "latency_p50_ms": None}


def alerts(*rows, **rules):
    open_store().append([row for some in rows for row in some])
    reader, chosen = Reader(open_store()), Rules(**rules)
    points = reader.history(metric=chosen.metric)
    return find_alerts(points, reader.latest_rows(), reader.light_rows, chosen, datetime.now(timezone.utc))


def test_a_slowdown_comes_with_what_changed():
    (found,) = alerts(
        nightly([1] * 20, ago=5), nightly([1.1] * 5, backend_version="11.0", tags={"commit": "b"})
    ).regressions
    assert found.change_percent == pytest.approx(10)
    assert list(map(str, found.changes)) == ["backend version 10.16.0 → 11.0", "tag commit none → b"]


@pytest.mark.parametrize(
    "values",
    [[1] * 10 + [1.2] * 40, [1] * 10 + [1.2] * 6 + [1] * 3, [1] * 10 + [1.2] * 6 + [1] * 2, [1] * 10 + [0.8] * 5],
)
def test_an_old_or_undone_slowdown_and_a_speed_up_are_quiet(values):
    assert not alerts(nightly(values))


def test_less_throughput_is_the_slowdown():
    assert len(alerts(nightly([1] * 10 + [1.2] * 5), metric="items_per_s").regressions) == 1


@pytest.mark.parametrize("failure", [FAILED, {"status": "invalid"}, FAILED | {"item_shapes": None}])
def test_a_case_breaks_once_and_is_not_also_silent(failure):
    found = alerts(nightly([1] * 10, ago=8), nightly([9] * 10, ago=8, phase="cold"), nightly([1] * 8, **failure))
    assert ([each.row.status for each in found.broken], found.stale) == ([failure["status"]], [])


def test_what_was_never_ok_or_is_mended_is_not_broken():
    assert not alerts(nightly([1] * 8, **FAILED, model="never"), nightly([1], ago=1, **FAILED), nightly([1]))


@pytest.mark.parametrize(("ago", "silent"), [(2, 0), (4, 1), (60, 1), (100, 0)])
def test_silence(ago, silent):
    assert len(alerts(nightly([1] * 10, ago=ago)).stale) == silent


def test_an_afternoon_of_experiments_promises_nothing_and_short_history_is_said():
    found = alerts(nightly([1] * 10, ago=20, gap=timedelta(minutes=5)), nightly([1, 2], model="new"))
    assert (bool(found), len(found.judged), len(found.too_short)) == (False, 1, 1)
