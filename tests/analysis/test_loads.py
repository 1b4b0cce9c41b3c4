"""`check` and `compare` on the rows of loads, soaks and shape changes."""

import shlex
import uuid
from datetime import timedelta

import numpy as np
import pytest
from msgspec.structs import replace

import trtscope
from tests.in_process import answer, dashboard
from tests.rows import INVALID, days_ago, failure, load_row, nightly, unopened
from trtscope_dashboard.analysis.alerts.remedies import remedies
from trtscope_dashboard.analysis.alerts.slowdowns import yardstick
from trtscope_dashboard.analysis.load_rows import shortfall
from trtscope_dashboard.analysis.usual import usual_rows
from trtscope_dashboard.analysis.wording import incident_details
from trtscope_dashboard.charts.differences import changes_chart
from trtscope_dashboard.queries.reader import Reader
from trtscope_results.standing.rules import Standings
from trtscope_results.store.series import series_id
from trtscope_results.store.store import open_store

LATE = {"load_outcome": "generator_late", "load_note": "The host noticed arrivals 3 ms late."}


def busy(warm, served=9000.0, **overrides):
    return load_row(warm, served, 1.0, **{"streams": 4, **overrides})


def fixed(warm, p99_ms=2.0, **overrides):
    return load_row(warm, 4000.0, p99_ms, **{"streams": 4, "offered_per_s": 4000.0, **overrides})


def found(warm, rate=7000.0, p99_ms=2.8, **overrides):
    return load_row(warm, rate, p99_ms, **{"streams": 4, "offered_per_s": rate, "p99_budget_ms": 3.0, **overrides})


def first_sight(warm, time_ms=200.0, **overrides):
    columns = {"id": uuid.uuid4().hex, "phase": "shape_change", "shape_change": "first"}
    return replace(warm, **{**columns, "latency_p50_ms": time_ms, **overrides})


def case(days, **overrides):
    """One night's rows of every kind."""
    warm = days_ago(days, **overrides)
    steps = [found(warm, 5000.0 + days, search_step=1), found(warm, 9000.0, None, search_step=2)]
    return [warm, busy(warm), busy(warm, 2500.0, streams=1), fixed(warm), found(warm), *steps, first_sight(warm)]


def history(make, nights):
    """A warm row for each night, oldest first, and the row that `make` gives for it with that night's arguments."""
    warm = [days_ago(age) for age in reversed(range(len(nights)))]
    return [*warm, *(make(row, *night) for row, night in zip(warm, nights, strict=True) if night is not None)]


def stored(*rows):
    open_store().append([row for some in rows for row in some])
    return trtscope.open_results()


def late(warm, is_late=False):
    return fixed(warm, None, **LATE) if is_late else fixed(warm)


@pytest.mark.parametrize(
    ("make", "worse", "better", "metric", "percent"),
    [
        (busy, 7200.0, 11000.0, "served_per_s", -20),
        (found, 5600.0, 9000.0, "offered_per_s", -20),
        (lambda warm, *p99: fixed(warm, *p99, latency_p50_ms=1.0), 2.8, 1.5, "latency_p99_ms", 40),
        (lambda warm, *p99: fixed(warm, *p99, latency_p99_ms=None), 2.4, 1.5, "latency_p50_ms", 20),
        (lambda warm, *p99: fixed(warm, *p99, soak_s=60.0), 2.8, 1.5, "latency_p99_ms", 40),
        (first_sight, 240.0, 100.0, "latency_p50_ms", 20),
    ],
)
def test_each_kind_is_judged_by_its_own_figure_and_can_be_accepted(make, worse, better, metric, percent):
    improved = [replace(row, model="improved") for row in history(make, [()] * 8 + [(better,)] * 5)]
    results = stored(history(make, [()] * 8 + [(worse,)] * 5), improved)
    (slower,) = (alerts := results.check()).regressions
    assert (slower.row.model, slower.metric, round(slower.change_percent)) == ("resnet50", metric, percent)
    results.accept(alerts.incidents[0].id, "Known.")
    assert not results.check()
    for _ in range(7):
        stored([make(days_ago(0), worse * (1 + percent / 100))])
    assert len(results.check().regressions) == 1


def test_the_latency_at_a_searched_rate_is_not_judged():
    results = stored(history(found, [(7000.0, 1.5)] * 8 + [(9000.0, 2.8)] * 4))
    assert not results.check() and not results.check(metric="latency_p99_ms")


@pytest.mark.parametrize(
    ("make", "night", "state", "title"),
    [
        (fixed, (None,), "overloaded", "resnet50 stopped holding a load"),
        (found, (100.0, 3.5), "no rate found", "resnet50 stopped holding a load"),
        (late, (True,), "host too slow", "The host could not generate the load for resnet50"),
        (lambda warm, status="ok": busy(warm, status=status), ("failed",), "failed", "resnet50 broke"),
        (lambda warm, status="ok": first_sight(warm, status=status), ("unsupported",), "unsupported", "resnet50 broke"),
    ],
)
def test_a_load_breaks_alone_and_each_remedy_settles_it(make, night, state, title):
    results = stored(history(make, [()] * 8 + [night]))
    (incident,) = results.check().incidents
    assert (incident.kind, incident.alerts[0].state, incident.title.split(":")[0]) == ("broken", state, title)
    assert ("says nothing of the engine" in " ".join(incident_details(incident))) == (state == "host too slow")
    assert state in dashboard("check", code=1).stdout
    assert [each.kind for each in remedies(incident)] == ["accept", "retract", "retire"]
    for remedy in remedies(incident):
        note = getattr(results, remedy.kind)(remedy.about, "Known.")
        assert not results.check() and len(results.check().retired) == (remedy.kind == "retire")
        results.undo(note.id)


def test_an_overload_is_news_after_a_slow_host_was_accepted():
    results = stored(history(late, [()] * 8 + [(True,)]))
    results.accept(results.check().incidents[0].id, "A backup ran.")
    assert [each.state for each in stored([fixed(days_ago(0), None)]).check().broken] == ["overloaded"]


@pytest.mark.parametrize(("nights", "incidents"), [("..x..x.x..x", 0), ("..x..x.x..xxxxxxx", 1), ("xxxxxxxx", 0)])
def test_a_rate_at_the_limit_alerts_only_when_it_stays_overloaded(nights, incidents):
    results = stored(history(fixed, [(None,) if night == "x" else () for night in nights]))
    assert len(results.check().incidents) == incidents


@pytest.mark.parametrize(
    "bad_night", [lambda days: [failure(days)], lambda days: [unopened(days)], lambda days: case(days, **INVALID)]
)
def test_a_broken_case_is_one_alert_and_its_loads_are_not_missed(bad_night):
    alerts = stored(*map(case, range(6, 16)), *map(bad_night, range(6))).check()
    assert [(kind, alert.row.phase) for kind, alert in alerts.each()] == [("broken", "warm")]


def test_a_silent_case_is_one_alert_and_a_load_that_stops_alone_is_missed_but_never_a_step():
    others = [case(days, model="goes on")[: 1 if days < 6 else None] for days in range(16)]
    alerts = stored(*map(case, range(6, 16)), *others).check()
    missed = sorted((each.row.model, each.row.phase, each.row.search_step) for each in alerts.stale)
    assert missed == [*[("goes on", "load", None)] * 4, ("resnet50", "warm", None)]
    assert len(alerts.judged) == 12 and not alerts.too_short and not alerts.broken


def test_a_search_without_an_answer_excuses_its_soak():
    rows = history(found, [()] * 8 + [(100.0, 3.5)] * 6)
    alerts = stored(rows, [found(warm, soak_s=60.0) for warm in rows[:8]]).check()
    assert [kind for kind, _ in alerts.each()] == ["broken"]


def test_the_history_says_of_each_point_what_its_row_says():
    warm = days_ago(1)
    rows = [*case(2), fixed(warm, None), late(warm, True), found(warm, p99_ms=2.95), found(warm, p99_ms=None)]
    rows += [
        found(warm, p99_ms=None, **LATE),
        found(warm, p99_ms=3.5, soak_s=9.0),
        found(warm, latency_p99_high_ms=None),
    ]
    stored(rows := [replace(row, run_id=row.id) for row in rows])
    points = Reader(open_store()).history()
    said = dict(
        zip(points["id"], points["shortfall"].astype(object).where(points["shortfall"].notna(), None), strict=True)
    )
    assert said == {row.id: shortfall(row) for row in rows} and len(set(said.values())) == 4


def false_alarms(row, metric, draw, series=40, nights=60):
    random, measure = np.random.default_rng(0), yardstick(row, metric, 5)
    histories = [draw(random, nights) for _ in range(series)]
    return sum(any(measure.slowdowns(values[:end]) for end in range(6, nights, 3)) for values in histories)


def test_flat_searches_and_queues_raise_no_alarm():
    def searches(random, nights):
        return 7000 * 1.04 ** np.round(random.normal(0, 0.8, nights))

    def queues(random, nights):
        return np.exp(random.normal(0, 0.01, nights)) * np.where(np.arange(nights) == 29, 3, 1)

    def tails(random, nights):
        return np.exp(random.normal(0, 0.03, nights)) * np.where(np.isin(np.arange(nights), (27, 28, 29)), 2, 1)

    assert false_alarms(found(days_ago(0)), "offered_per_s", searches) == 0
    assert false_alarms(fixed(days_ago(0)), "latency_p50_ms", queues) == 0
    assert false_alarms(fixed(days_ago(0)), "latency_p99_ms", tails) == 0
    assert false_alarms(fixed(days_ago(0)), "latency_p50_ms", tails) > 0
    assert false_alarms(days_ago(0), "latency_p50_ms", queues) > 0


def test_a_load_is_no_experiment():
    rows = case(1)
    assert usual_rows([*rows, *case(1, cuda_graph=False)], Standings(rows)) == rows


def against(make, a, b, **overrides):
    warm = days_ago(1, track="pr")
    return stored([before := days_ago(2), make(before, *a), warm, replace(make(warm, *b), **overrides)])


@pytest.mark.parametrize(
    ("make", "a", "b", "verdict", "passes"),
    [
        (busy, (), (7200.0,), "slower", False),
        (busy, (), (11000.0,), "faster", True),
        (found, (), (5600.0,), "slower", False),
        (found, (), (6730.0, 1.0), "same", True),
        (found, (), (6470.0,), "too noisy", True),
        (found, (), (9000.0, 3.5), "broken", False),
        (found, (100.0, 3.5), (), "mended", True),
        (fixed, (), (2.4,), "slower", False),
        (fixed, (), (None,), "broken", False),
        (fixed, (None,), (None,), "not timed", True),
        (late, (), (True,), "host too slow", False),
    ],
)
def test_verdicts_on_loads(make, a, b, verdict, passes):
    sides = "track=main phase=load", "track=pr"
    metrics = [] if verdict in ("mended", "host too slow") else ["served_per_s"]
    gate = against(make, a, b).gate(*sides, 5, metrics)
    (pair,) = gate.comparison.pairs
    assert (pair.verdict, gate.passed) == (verdict, passes)
    (drawn,) = changes_chart([pair], ["case"]).data[0].x
    assert drawn is None if pair.difference is None else (drawn < 0) == (verdict == "faster")
    for form in ([], ["--markdown"]):
        assert verdict in " ".join(dashboard("compare", *sides, *form).stdout.split())


@pytest.mark.parametrize(("high_ms", "verdict"), [(3.05, "slower"), (9.0, "same"), (None, "same")])
def test_a_longer_tail_at_a_fixed_rate_is_slower_where_its_error_bar_shows_it(high_ms, verdict):
    low_ms = high_ms and 9 / high_ms
    results = against(fixed, (), (), latency_p99_ms=3.0, latency_p99_low_ms=low_ms, latency_p99_high_ms=high_ms)
    gate = results.gate("track=main phase=load", "track=pr", 5)
    (pair,) = gate.comparison.pairs
    assert (pair.verdict, gate.passed, pair.values == (2, 3)) == (verdict, verdict == "same", verdict == "slower")
    assert any("add --metric latency_p99_ms" in warning for warning in gate.warnings) == (high_ms is None)


def test_a_tail_that_doubles_at_a_fixed_rate_needs_no_error_bar():
    results = against(fixed, (), (), latency_p99_ms=20.0, latency_p99_low_ms=None, latency_p99_high_ms=None)
    assert not results.gate("track=main phase=load", "track=pr", 5).passed


def test_a_gate_on_the_served_rate_brings_in_the_loads_but_no_search_steps():
    new = [row for row in case(1, track="pr") if row.search_step != 2]
    stored(case(2), [busy(new[0], 8100.0) if row is new[1] else row for row in new])
    said = answer("compare", *shlex.split("track=main track=pr --metric served_per_s=5 --require-all"), code=1)
    assert (len(said["cases"]), said["only_a"], said["only_b"]) == (6, [], [])
    assert [each["reason"].split(":")[0] for each in said["failures"]] == ["served_per_s worse by more than 5%"]
    (change,) = said["cases"][0]["metrics"]
    assert -11 < change["low_percent"] < change["change_percent"] == -10 < change["high_percent"] < -9
    assert not any("was not judged" in warning for warning in said["warnings"])


def test_a_plain_gate_judges_the_loads_that_both_sides_have():
    new = case(1, track="pr")
    results = stored(case(2), [replace(row, **INVALID) if row is new[1] else row for row in new])
    assert [each.reason for each in results.gate("track=main", "track=pr", 5).failures] == [
        f"was ok, and is now invalid: {INVALID['error']}"
    ]
    assert stored(case(1, track="brief")[:1]).gate("track=main", "track=brief", 5, require_all=True).passed


def test_require_all_passes_a_rate_that_never_held_and_not_one_that_the_host_could_not_generate():
    sides = "track=main phase=load", "track=pr"
    assert against(fixed, (None,), (None,)).gate(*sides, 5, require_all=True).passed
    assert not against(late, (), (True,)).gate(*sides, 5, require_all=True).passed


@pytest.mark.parametrize("fail", [failure, unopened])
@pytest.mark.parametrize(("phase", "metrics"), [("phase=load", []), ("", ["served_per_s"])])
def test_a_case_that_fails_is_one_failure_whatever_its_older_loads_were(fail, phase, metrics):
    results = stored(case(3), case(2, track="pr"), [fail(1, track="pr")])
    gate = results.gate(f"track=main {phase}", "track=pr", 5, metrics, require_all=True)
    assert [each.reason for each in gate.failures] == [f"was ok, and is now failed: {fail(1).error}"]
    assert len(gate.comparison.pairs) == 1


def test_a_side_that_only_loads_have_compares_loads():
    rows = case(1)
    (pair,) = stored(rows).compare("streams=1", "streams=4").pairs
    assert (series_id(pair.b), pair.verdict, pair.values) == (series_id(rows[1]), "faster", (2500, 9000))


def test_a_setting_that_one_run_measured_again_and_again_is_one_point():
    night = days_ago(2, latency_p50_ms=1.0)
    probes = nightly([2.0, 2.1, 2.0, 1.9, 1.01], ago=1, gap=timedelta(seconds=20), run_id="one search")
    open_store().append([night, *probes])
    assert Reader(open_store()).history()["value"].tolist() == [1.0, 1.01]
    open_store().append([replace(row, id=f"{row.id}i", source="trtexec") for row in probes])
    assert len(Reader(open_store()).history()) == 2 + len(probes)
