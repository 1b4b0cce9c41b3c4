"""`check` on hosts that have a new name each night says what it would on one host."""

import msgspec
import pytest

import trtscope
from tests.in_process import dashboard
from tests.rows import days_ago, failure, load_row, unopened
from trtscope_dashboard.analysis.alerts.remedies import remedies
from trtscope_results.store.store import open_store


def on_its_pod(ago, row):
    return msgspec.structs.replace(row, host=f"pod-{ago:g}x", run_id=f"night-{ago}")


def night(ago, *rows):
    open_store().append([on_its_pod(ago, row) for row in rows])


def good_nights(first, last, *models):
    nights = range(first, last - 1, -1)
    open_store().append([on_its_pod(ago, days_ago(ago, model=model)) for ago in nights for model in models])


def incidents():
    return trtscope.open_results().check().incidents


def retire(incident):
    (filters,) = (each.about for each in remedies(incident) if each.kind == "retire")
    trtscope.open_results().retire(filters, "Gone.")


def misfit(ago, **columns):
    return failure(ago, item_shapes=None, **columns)


@pytest.mark.parametrize("others", [(), ("b",)])
@pytest.mark.parametrize("fails", [unopened, misfit, failure])
def test_a_break_is_one_incident_from_its_first_night_and_names_the_pod_that_failed(fails, others):
    good_nights(12, 6, "a", *others)
    ids = set()
    for ago in range(5, -1, -1):
        night(ago, fails(ago, model="a"), *(days_ago(ago, model=model) for model in others))
        (incident,) = (each for each in incidents() if each.kind == "broken")
        ids.add(incident.id)
    assert len(ids) == len(incidents()) == 1 and incident.title.startswith("a broke: 1 case on pod-5x")
    assert "pod-6x" not in dashboard("check", code=1).stdout


def test_a_mended_break_leaves_nothing_behind():
    good_nights(20, 14, "a")
    for ago in range(13, 7, -1):
        night(ago, unopened(ago, model="a"))
    good_nights(7, 0, "a")
    assert "No incidents" in dashboard("check").stdout


@pytest.mark.parametrize("settle", [retire, lambda incident: trtscope.open_results().accept(incident.id, "Known.")])
def test_a_note_settles_it_and_a_retired_case_returns_if_it_fails_again(settle):
    good_nights(12, 7, "a", "b")
    for ago in range(6, 0, -1):
        night(ago, unopened(ago, model="a"), days_ago(ago, model="b"))
    (incident,) = incidents()
    settle(incident)
    assert incident.kind == "broken" and not incidents()
    night(0, unopened(0, model="a"), days_ago(0, model="b"))
    assert len(incidents()) == (settle is retire)
    for again in incidents():
        retire(again)
    assert not incidents()


def test_a_model_or_a_load_that_leaves_the_suite_blames_no_host():
    for ago in range(12, 4, -1):
        night(ago, days_ago(ago, model="a"), warm := days_ago(ago, model="b"), load_row(warm, 100.0, 1.0, streams=4))
    good_nights(4, 0, "b")
    (incident,) = incidents()
    assert incident.title.startswith("a and b went silent: 2 cases on pods,")
    assert [row.phase for row in incident.rows] == ["warm", "load"]


def test_the_shards_of_a_night_go_silent_together():
    for ago in range(12, 4, -1):
        night(ago, days_ago(ago, model="a"))
        night(ago + 0.01, days_ago(ago, model="b"))
    (incident,) = incidents()
    assert incident.title.startswith("The pods went silent: 2 cases")
    retire(incident)
    assert not incidents()


def test_a_host_that_lasts_neither_breaks_the_pods_nor_is_retired_with_them():
    good_nights(9, 2, "a")
    open_store().append([*(days_ago(ago, model="a", host="gpu") for ago in (3, 2)), unopened(1, model="a", host="gpu")])
    assert ["on gpu," in each.title for each in incidents()] == [True]
    night(0, unopened(0, model="a", error="Another cause."))
    open_store().append([days_ago(0.5, model="a", host="gpu")])
    retire(*incidents())
    alerts = trtscope.open_results().check("host=gpu")
    assert not incidents() and not alerts.retired
