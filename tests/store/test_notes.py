"""Notes: their effect on every answer, and their life in a store."""

import json
import shutil
from pathlib import Path

import duckdb
import pytest

import trtscope
from tests.cli import EXAMPLE
from tests.in_process import answer, dashboard
from tests.rows import days_ago, failure, nightly, unopened
from trtscope.results import advice
from trtscope_dashboard.queries.reader import Reader
from trtscope_results.store.compaction import compact_store
from trtscope_results.store.store import open_store


def results_of(*rows, location=None):
    open_store(location).append([row for some in rows for row in some])
    return trtscope.open_results(location)


def kinds(results, **rules):
    return [each.kind for each in results.check(**rules).incidents]


def column(results, query):
    return results.sql(query).column(0).to_pylist()


def accept_first(results, **rules):
    return results.accept(results.check(**rules).incidents[0].id, "It is expected.")


@pytest.mark.parametrize(
    ("before", "after", "alerts"),
    [
        ([], [1.2] * 12, None),
        ([], [1.24] * 12, None),
        ([], [1.1] * 12, None),
        ([], [1.32] * 3, (1.2, 1.32)),
        ([1.32], [1.32] * 2, (1.2, 1.32)),  # It had begun, but could not be seen yet.
        ([], [3.0], (1.2, 3.0)),
        ([], [1.0] * 6 + [1.2] * 3, (1.0, 1.2)),
    ],
)
def test_an_accepted_level_is_quiet_and_a_further_slowdown_is_not(before, after, alerts):
    results = results_of(nightly([1] * 8 + [1.2] * 4 + before, ago=len(after)))
    note = results.accept(next(each.id for each in results.check().incidents if each.kind == "slower"), "Expected.")
    results_of(nightly(after))
    found = [(each.before, each.after) for each in results.check().regressions]
    assert found == ([pytest.approx(alerts)] if alerts else [])
    assert note.incident_id not in [each.id for each in results.check().incidents]


def test_accepting_is_for_one_metric_and_can_be_undone():
    results = results_of(nightly([1] * 8 + [1.2] * 4))
    note = accept_first(results, metric="items_per_s")
    assert [kinds(results, metric="items_per_s"), kinds(results)] == [[], ["slower"]]
    results.undo(note.id[:6])
    assert results.check(metric="items_per_s").incidents[0].id == note.incident_id


def test_a_series_that_is_confirmed_late_joins_what_was_accepted():
    results = results_of(nightly([1] * 8 + [1.2] * 3, ago=1), nightly([1] * 8 + [1.2] * 2, ago=2, batch_size=2))
    accept_first(results)
    results_of([days_ago(0, batch_size=2, latency_p50_ms=1.2)])
    assert (kinds(results), len(results.check().accepted)) == ([], 2)


def test_an_accepted_break_is_quiet_until_it_is_mended_and_breaks_again():
    results = results_of([days_ago(5), failure(4)])
    accept_first(results)
    assert kinds(results_of([failure(3)])) == []
    assert kinds(results_of([days_ago(2), failure(1)])) == ["broken"]


def test_a_retracted_run_leaves_every_verdict_and_stays_in_the_store():
    good, bad = nightly([1] * 8, ago=1), days_ago(0, latency_p50_ms=3.0)
    results = results_of(good, [bad, days_ago(1, precision="fp32", latency_p50_ms=2.0)])
    note = results.retract(bad.run_id[:8].upper(), "A neighbour.")
    assert (kinds(results), note.run_id) == ([], bad.run_id)
    assert results.choose("resnet50", 9)[0].best.id == results.latest("precision=fp16")[0].id == good[-1].id
    assert column(results, "SELECT speedup FROM speedups") == [2]
    for view in ("measurements", "samples", "layers"):
        assert column(results, f"SELECT DISTINCT id FROM {view} WHERE retracted") == [bad.id]
    for side in (bad.id, bad.run_id):
        with pytest.raises(trtscope.Error, match="is retracted"):
            results.compare(good[0].id, side)
    results.undo(note.id, "It was real.")
    assert kinds(results) == ["slower"]
    assert results.sql("SELECT kind, undone, why FROM notes ORDER BY made_at").to_pylist() == [
        {"kind": "retract", "undone": True, "why": "A neighbour."},
        {"kind": "undo", "undone": False, "why": "It was real."},
    ]


@pytest.mark.parametrize("bad_night", [failure, unopened])
def test_retracted_nights_are_no_silence(bad_night):
    bad = [bad_night(age) for age in range(5)]
    results = results_of(nightly([1] * 8, ago=5), bad)
    for row in bad:
        results.retract(row.id, "The disk was full.")
    assert kinds(results) == []


def test_the_only_run_can_be_retracted_and_brought_back():
    results = results_of([row := days_ago(0)])
    note = results.retract(row.run_id, "A mistake.")
    with pytest.raises(trtscope.Error, match="is retracted"):
        results.check()
    results.undo(note.id)
    assert results.latest()[0].id == row.id


@pytest.mark.parametrize("where", ["host=old", "model=resnet50", "track=main"])
def test_what_is_retired_is_neither_judged_nor_recommended_until_it_reports_again(where):
    results = results_of(nightly([1] * 8 + [1.2] * 4, ago=9, host="old"))
    assert kinds(results) == ["silent", "slower"]
    results.retire(where, "It is gone.")
    assert (kinds(results), column(results, "SELECT excluded FROM candidates")) == ([], ["retired"])
    assert "1 retired" in advice(results.choose("resnet50", 9)[0]).headline
    results_of([days_ago(1, host="old", latency_p50_ms=1.2)])  # Its clock says that this was before the note.
    assert kinds(results) == ["slower"] and results.choose("resnet50", 9)[0].best


def test_a_retired_host_displaces_no_other_and_a_retired_case_takes_its_early_failure_along():
    results = results_of(
        [kept := days_ago(2), days_ago(1, host="old"), days_ago(3, model="cut"), unopened(1, model="cut")]
    )
    results.retire("host=old", "It is gone.")
    results.retire("model=cut batch=1", "It is gone.")
    assert (results.choose("resnet50", 9)[0].best.id, kinds(results)) == (kept.id, [])


def test_notes_outlive_compaction_on_a_disk_and_on_s3(store_location):
    for row in nightly([1] * 6 + [1.2] * 3):
        open_store(store_location).append([row])
    note = accept_first(trtscope.open_results(store_location))
    assert compact_store(open_store(store_location)).files_merged == 9
    results = trtscope.open_results(store_location)
    assert (results.notes(), kinds(results), column(results, "SELECT id FROM notes")) == ([note], [], [note.id])


@pytest.mark.parametrize("into", [".", "theirs"])
def test_stores_merge_by_copy_with_their_notes(tmp_path, into):
    ours = results_of([first := days_ago(2), days_ago(1)], location=tmp_path / "a")
    note = ours.retract(first.id, "Ours.")
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    theirs = results_of([second := days_ago(0)], location=tmp_path / "b")
    theirs.undo(note.id)
    theirs.retract(second.id, "Theirs.")
    shutil.copytree(tmp_path / "b", tmp_path / "a" / into, dirs_exist_ok=True)
    assert len(ours.notes()) == len(ours.sql("FROM notes")) == 3
    assert column(ours, "SELECT id FROM measurements WHERE retracted") == [second.id]


DAMAGE = {
    "cut": lambda text: text[:40].encode(),
    "empty": lambda text: b"",
    "bytes": lambda text: text.encode().replace(b"Bad.", b"\xff\xfe"),
    "list": lambda text: b"[1]",
    "deep": lambda text: b'{"format": 1, "x":' + b"[" * 100_000,
    "newer": lambda text: json.dumps(json.loads(text) | {"format": 2}).encode(),
    "kind": lambda text: json.dumps(json.loads(text) | {"kind": "pin"}).encode(),
    "date": lambda text: json.dumps(json.loads(text) | {"made_at": "soon"}).encode(),
    "aimless": lambda text: json.dumps(json.loads(text) | {"row_id": None, "id": "aimless"}).encode(),
}


def test_a_damaged_note_is_named_and_skipped_and_plain_duckdb_follows_the_notes(tmp_path):
    store = tmp_path / "it's [a] store"
    rows = nightly([1] * 3)
    results = results_of(rows, location=store)
    plain = duckdb.connect()
    plain.execute(dashboard("sql", "--print-views", "--results", store).stdout)

    def seen():
        return [plain.sql(f"SELECT id FROM {view}").fetchall() for view in ("latest", "measurements WHERE retracted")]

    assert seen() == [[(rows[2].id,)], []] and plain.sql("FROM notes").fetchall() == []
    note = results.retract(rows[2].id, "Bad.")
    (file,) = (store / "notes").iterdir()
    other = file.read_text().replace(rows[2].id, rows[1].id).replace(note.id, "other")
    for name, damaged in DAMAGE.items():
        (store / "notes" / f"{name}.json").write_bytes(damaged(other))
    (store / ".snapshot/notes").mkdir(parents=True)
    (store / ".snapshot/notes/old.json").write_text(other)
    assert seen() == [[(rows[1].id,)], [(rows[2].id,)]]
    assert (results.notes(), results.latest()[0].id) == ([note], rows[1].id)
    assert [f"notes/{name}.json. It is" in "".join(results.warnings) for name in DAMAGE] == [True] * len(DAMAGE)


def test_the_notes_of_format_1_open_and_keep_their_effect(tmp_path):
    """Never write these files again."""
    shutil.copy(Path(__file__).with_name("format_1.parquet"), tmp_path)
    shutil.copytree(Path(__file__).with_name("notes_format_1"), tmp_path / "notes")
    results, notes = trtscope.open_results(tmp_path), Reader(open_store(tmp_path)).notes
    assert results.warnings == [] and len(results.sql("FROM notes")) == len(notes.all) == 5
    assert [note.kind for note in notes.all] == ["retract", "undo", "retract", "retire", "accept"]
    assert column(results, "SELECT phase FROM measurements WHERE retracted") == ["cold"]
    assert set(column(results, "SELECT excluded FROM candidates")) == {"retired"}
    ((note, mark),) = notes.marks("accept", "4091e57695c9e304")
    assert (note.incident_kind, note.metric, mark.before, mark.level) == ("slower", "latency_p50_ms", 1.6, 1.921)


def test_bad_input_writes_nothing():
    results = results_of(
        nightly([1] * 8 + [1.2] * 4),
        [row := days_ago(3, model="b", run_id="abcd1"), days_ago(3, model="b", run_id="abcd2")],
    )
    incident = results.check().incidents[0].id
    note, undone = results.accept(incident, "é" * 5000), results.retire("model=b", "Gone.")
    undo = results.undo(undone.id)
    results.retract(row.run_id, "Bad.")
    for call, message in [
        (lambda: results.accept(incident, "Again."), f"already accepted, by the note {note.id}"),
        (lambda: results.accept("0000dead", "Why."), "No open incident"),
        (lambda: results.retract("", "Why."), "too short"),
        (lambda: results.retract("abcd", "Why."), "any of abcd1, abcd2"),
        (lambda: results.retract("no such", "Why."), "No run or row"),
        (lambda: results.retract(row.id, "Why."), "already retracted"),
        (lambda: results.retract("abcd2", " "), "reason is missing"),
        (lambda: results.retract("abcd2", "é" * 5001), "10,002 bytes, and the limit is 10,000"),
        (lambda: results.retract("abcd2", "\udcff"), "not valid UTF-8"),
        (lambda: results.retire("test-host", "Why."), "host=NAME"),
        (lambda: results.retire("", "Why."), "host=NAME"),
        (lambda: results.retire("version=10.16.0", "Why."), "is no series"),
        (lambda: results.retire("host=test-hots", "Why."), "host=test-host"),
        (lambda: results.undo(undone.id), "already undone"),
        (lambda: results.undo(undo.id), "cannot be undone"),
        (lambda: trtscope.open_results(EXAMPLE).retire("host=h100", "Why."), "take no notes"),
    ]:
        with pytest.raises(trtscope.UsageError, match=message):
            call()
    assert len(results.notes()) == 4


def test_the_commands_write_and_list_notes():
    why = "Bigger \x1b[2J[red]model[/red]\nby design"
    rows = [*nightly([1] * 8 + [1.04] * 4), days_ago(0, host="other")]
    results_of(rows)
    said = dashboard("check", "--threshold", 3, code=1).stdout
    suggested = next(line for line in said.splitlines() if "trt-dashboard accept" in line).split()[1:]
    assert suggested[-2:] == ["--results", str(open_store())]
    accepted = answer(*(why if word == "TEXT" else word for word in suggested), "--who", "ci")
    retracted = answer("retract", rows[0].id, "--why", "Bad.")
    assert (
        "Retired: model=resnet50 host=other: 1 series"
        in dashboard("retire", "host=other", "model=resnet50", "--why", "Gone.").stdout
    )
    dashboard("undo", retracted["id"])
    assert answer("check", "--threshold", 3)["incidents"] == []
    listed = answer("notes")
    assert listed[0] == accepted and (accepted["who"], accepted["why"]) == ("ci", why)
    assert [(each["kind"], each["undone"]) for each in listed[1:]] == [
        ("retract", True),
        ("retire", False),
        ("undo", False),
    ]
    assert "Bigger  [2J[red]model[/red] by design" in dashboard("notes").stdout
