"""A fault that a brief check can miss is told the same way by each page and command."""

from msgspec.structs import replace

from tests.in_process import answer, dashboard
from tests.pages.drawing import page, words
from tests.rows import INVALID, days_ago
from tests.served import search, soak
from trtscope_dashboard.charts.load import rate_chart
from trtscope_dashboard.charts.load_groups import make_loads
from trtscope_dashboard.queries.summaries import Line
from trtscope_results.choice.choose import choose
from trtscope_results.standing.rules import Standings
from trtscope_results.store.store import open_store

UNREPEATABLE = INVALID | {"output_repeatable": False}


def served(days, busy_by_streams, wrong_on=(), **settings):
    warm = days_ago(days, **settings)
    loads = [
        replace(row, gather=True) for streams, busy in busy_by_streams.items() for row in search(warm, streams, busy)
    ]
    return [warm, *(replace(row, **UNREPEATABLE) if row.streams in wrong_on else row for row in loads)]


def lucky_beside_wrong():
    return [*served(1, {1: 2000, 4: 6000}, [4], engine_hash="a" * 64), *served(1, {1: 5000, 4: 20_000}, batch_size=16)]


def chosen(*flags):
    return " ".join(dashboard("choose", "resnet50", "--p99-ms", 5, *flags).stdout.split())


def test_a_load_that_passes_by_luck_is_not_mended_and_stays_in_the_report():
    wrong, lucky = served(2, {4: 6000}, [4]), served(1, {4: 6000})
    open_store().append([*wrong, *lucky])
    verdicts = [each["verdict"] for each in answer("compare", wrong[0].run_id, lucky[0].run_id)["cases"]]
    assert verdicts == ["invalid", "invalid", "same"]
    assert "wrong-on-streams" in {each["code"] for each in answer("report")["findings"]}


def test_the_load_page_leads_with_the_best_setting_and_marks_a_rate_that_needs_a_soak():
    open_store().append(rows := lucky_beside_wrong())
    first, _ = make_loads(rows, Standings.among(rows)).settings
    assert first.row.batch_size == 16
    traces = rate_chart(first, 5).data
    assert "4 streams: 13,600/s (needs a soak)" in {each.name for each in traces}
    assert [round(each.x[0]) for each in traces if each.marker.symbol == "star" and each.x[0]] == [3400]
    assert "needs a soak 13,600" in words(page("load")) and "this one has no soak" in words(page("load"))


def test_the_answer_says_to_use_no_more_streams():
    open_store().append(lucky_beside_wrong())
    assert "No more than 1 stream: on 4, another engine of this model went wrong." in chosen()


def test_the_fewest_streams_that_went_wrong_are_named():
    open_store().append([*served(2, {2: 4000}, [2], engine_hash="a" * 64), *lucky_beside_wrong()])
    assert "No more than 1 stream: on 2, another engine" in chosen()


def test_one_rows_cause_is_not_given_for_the_others():
    rows = [
        *served(1, {1: 2000}),
        *(days_ago(1, batch_size=size, status="failed", error=f"E{size}") for size in (2, 4)),
    ]
    open_store().append(rows)
    assert "And 1 more failed." in chosen() and "(and 1 more)" not in chosen()


def test_a_soak_that_never_reached_the_rate_is_told():
    rows = served(1, {1: 5000})
    late = soak(rows[0], None, overrides={"gather": True, "load_outcome": "generator_late"})
    open_store().append([*rows, replace(late, offered_per_s=rows[-1].offered_per_s, served_per_s=1800.0)])
    assert "A soak reached only 1,800 items/s" in chosen()


def test_charts_mark_the_gathered_setting_that_ships_though_its_full_batch_misses_the_budget():
    slow = {f"latency_{name}_ms": 9.0 for name in ("p50", "p99", "p99_low", "p99_high")}
    rows = served(1, {1: 5000}, batch_size=32)
    (choice,) = choose([replace(rows[0], **slow), *rows[1:], days_ago(1)], 5)
    assert (choice.best.batch_size, Line.of(choice).charted.best.batch_size) == (1, 32)


def test_a_longer_check_that_finds_a_fault_is_not_offered_for_retraction():
    open_store().append([days_ago(2, output_executions=17), days_ago(1, output_executions=287, **UNREPEATABLE)])
    said = " ".join(dashboard("check", code=1).stdout.split())
    assert "checked over 287 executions, where it had passed 17" in said and "retract" not in said


def test_a_load_that_passes_by_luck_is_no_recovery():
    open_store().append([*served(3, {4: 6000}), *served(2, {4: 6000}, [4]), *served(1, {4: 6000})])
    assert {each["status"] for each in answer("check", code=1)["broken"]} == {"invalid"}


def test_a_load_that_was_only_kept_busy_is_not_called_barred():
    warm, busy, *_ = served(1, {1: 2000})
    open_store().append([warm, busy, *served(1, {1: 5000}, batch_size=16)])
    assert "Barred" not in chosen()


def test_the_board_says_that_a_gathered_settings_latency_is_a_full_batchs():
    open_store().append(served(1, {1: 5000}, batch_size=16))
    assert "a full batch" in words(page("overview"))


def test_a_dynamic_batch_is_explained_only_where_there_is_one():
    open_store().append([*served(1, {1: 5000}, model="many", batch_size=16), *served(1, {1: 2000}, model="one")])
    assert "Gathering needs a dynamic batch" in words(page("model", model="many"))
    assert "Gathering needs a dynamic batch" not in words(page("model", model="one"))


def test_a_fall_between_brief_searches_is_too_noisy_and_still_fails_the_gate():
    before, after = served(2, {1: 6850}), served(1, {1: 4700})
    open_store().append([before[0], before[-1], after[0], replace(after[-1], process_count=1)])
    cases = answer("compare", before[0].run_id, after[0].run_id, "--fail-if-slower", 10, code=1)["cases"]
    assert sorted(each["verdict"] for each in cases) == ["same", "too noisy"]
