"""`compare` as a gate, and its Markdown."""

import os
import re
import shlex
import shutil
import subprocess

import pytest
from markdown_it import MarkdownIt

import trtscope
from tests.cli import MEASURED, ROOT
from tests.in_process import answer, dashboard
from tests.rows import IMPORTED, days_ago, failure, nightly, unopened
from trtscope_dashboard.analysis.compare.columns import MetricChange
from trtscope_dashboard.analysis.compare.pairs import pair_of
from trtscope_dashboard.analysis.markdown import MAX_BYTES
from trtscope_results.store.store import open_store

GATE = ("compare", "track=main", "track=pr", "--fail-if-slower", 5)
NO_P99 = dict.fromkeys(("latency_p99_ms", "latency_p99_low_ms", "latency_p99_high_ms"))
NASTY = (
    "a|b\\|c `x` **b** _i_ ~~s~~ [l](http://127.0.0.1:9/l) ![i](/i) <img src=/x> </table> <!-- &amp; "
    "www.example.com :tada: $x$ @team #12\n# heading"
)


def case(days, start_ms=1000.0, **columns):
    """Its warm and its cold row."""
    warm = days_ago(days, **columns)
    shared = {name: getattr(warm, name) for name in ("case_id", "run_id", "track", "model")}
    return [warm, days_ago(days, phase="cold", time_to_first_result_ms=start_ms, **shared)]


def stored(*rows):
    open_store().append([row for some in rows for row in some])


def test_a_real_tail_beside_a_neighbour_fails_and_so_do_the_missing_cases():
    gate = ("compare", "track=main host=h100", "track=beside-a-neighbour", "--fail-if-slower", 5, "--results", MEASURED)
    tail, *others = (each["reason"] for each in answer(*gate, code=1)["failures"])
    assert tail.startswith("its p99 is slower by more than 25%: 0.394 to 1.34") and others == ["missing from B"] * 43
    said = answer(*gate, "--no-require-all", "--metric", "latency_p99_ms=300")
    assert "43 of A's 44 cases are missing" in said["warnings"][0]


@pytest.mark.parametrize(
    ("metric", "b", "code"),
    [
        ("time_to_first_result_ms", {"start_ms": 1400.0}, 1),
        ("time_to_first_result_ms=50%", {"start_ms": 1400.0}, 0),
        ("gpu_memory_bytes", {"gpu_memory_bytes": 99_000_000}, 1),
        ("gpu_memory_bytes", {"gpu_memory_bytes": 9_000_000}, 0),
        ("gpu_memory_bytes", {"latency_p50_ms": 1.2}, 1),  # The median is still judged.
        ("items_per_s", {"items_per_s": 900.0}, 1),
        ("items_per_s", {"items_per_s": 9000.0}, 0),
        ("output_error", {"output_error": 0.01}, 1),
        ("output_error", {"output_error": 0.0}, 0),
        ("output_error", {"output_error": float("nan")}, 1),
        ("output_nonfinite", {"output_nonfinite": 1}, 1),
        ("latency_p99_ms", NO_P99, 1),  # As after --quick.
    ],
)
def test_a_metric_is_judged_in_its_own_direction_and_cannot_be_left_out(metric, b, code):
    stored(case(2), case(1, track="pr", **b))
    assert answer(*GATE, "--metric", metric, code=code)["failed"] == bool(code)


@pytest.mark.parametrize("metric", ["eval_cosine_mean", "eval_cosine_min", "eval_agreement", "eval_accuracy"])
def test_less_accuracy_is_worse(metric):
    pair = pair_of(days_ago(2), days_ago(1))
    outcomes = [MetricChange(pair, metric, 0.8, b).outcome(1) for b in (0.9, 0.795, 0.79, 0.0, -0.5)]
    assert outcomes == ["within", "within", "worse", "worse", "worse"]


def test_require_all_wants_a_verdict_on_every_case_that_is_not_retired():
    quick = dict.fromkeys(("latency_p50_low_ms", "latency_p50_high_ms"))
    stored(case(3), case(3, model="dropped"), [unopened(2)], case(1, track="pr"))
    results = trtscope.open_results()
    assert [each.row.model for each in results.gate("track=main", "track=pr", 5, require_all=True).failures] == [
        "dropped"
    ]
    results.retire("model=dropped", "It left the suite.")
    assert "Warning" not in dashboard("compare", "track=main", "track=pr", "--require-all").stderr
    stored(case(0, track="pr", latency_p50_ms=1.15, **quick))
    assert "too noisy to judge, and measured over 5%" in " ".join(dashboard(*GATE, code=1).stdout.split())


def test_an_imported_tail_is_met_on_compute_time():
    stored([days_ago(2, **IMPORTED, latency_p99_ms=0.5)], case(1, track="pr"))
    (judged,) = answer(*GATE, "--metric", "latency_p99_ms")["cases"][0]["metrics"]
    assert (judged["metric"], judged["verdict"]) == ("compute_p99_ms", "within")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--metric", "p99"], "Did you mean latency_p99_ms"),
        (["--metric", "memory_bytes"], "Did you mean gpu_memory_bytes"),
        (["--metric", "latency_p99_ms=ten"], "not a percent"),
        (["--metric", "latency_p99_ms=nan"], "from 0 up"),
        (["--metric", "latency_p99_ms=inf"], "from 0 up"),
        (["--metric", "power_w"], "No matched case has power_w"),
        (["--markdown", "--json"], "only one"),
    ],
)
def test_bad_usage_never_passes(flags, message):
    stored(case(2), case(1, track="pr"))
    assert message in dashboard(*GATE, *flags, code=2).stderr


@pytest.mark.parametrize(
    ("command", "verdict"), [(GATE, "### Gate at 5%: failed by 3 cases."), (["check"], "### 2 incidents.")]
)
def test_markdown_has_its_verdict_first_and_users_text_as_text(command, verdict):
    names = {"model": NASTY, "device": NASTY}
    stored(nightly([1] * 8, ago=4, **names), nightly([2] * 3, ago=1, **names, tags={NASTY: NASTY}))
    stored([days_ago(3), failure(2, error=NASTY), days_ago(0, track="pr", latency_p50_ms=3.0, **names)])
    stored([days_ago(4, model="b"), failure(0, model="b", track="pr", error=NASTY)])
    text = dashboard(*command, "--markdown", code=1).stdout
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(text)
    inline = [child for token in tokens for child in token.children or ()]
    shown = [child.content.replace("\N{WORD JOINER}", "") for child in inline]
    assert text.startswith(f"{verdict}\n") and "html_block" not in {token.type for token in tokens}
    assert {child.type for child in inline} <= {"text", "strong_open", "strong_close", "code_inline"}
    assert sum(NASTY.replace("\n", " ") in each for each in shown) >= 2
    assert not re.search(r"@team|#12 |http://|www\.|(?<!\\):tada:", text)


def test_a_comment_is_never_too_long_for_github():
    stored(
        *(
            case(days, model=f"{'<' * 500}{n}", track=track)
            for n in range(45)
            for days, track in ((2, "main"), (1, "pr"))
        )
    )
    text = dashboard(*GATE, "--markdown").stdout
    assert text.startswith("### Gate at 5%: passed.") and len(text.encode()) < MAX_BYTES + 200 and "too long" in text


def test_the_github_recipe_passes_actionlint():
    program = shutil.which("actionlint", path=f"{ROOT}/.tools/actionlint/bin{os.pathsep}{os.environ['PATH']}")
    if program is None:
        pytest.skip("actionlint is not installed.")
    done = subprocess.run([program, ROOT / "docs/github-actions.yml"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")


def test_the_recipes_gate_stops_a_slow_tail_and_writes_the_comment():
    command = re.search(
        r"trt-dashboard (compare .*?) > comment.md", (ROOT / "docs/github-actions.yml").read_text(), re.S
    )
    arguments = shlex.split(command[1].replace("\\\n", " ").replace("$COMMIT", "4f2a").replace("$TRACK", "pr-7"))
    slow_tail = {"latency_p99_ms": 3.0, "latency_p99_low_ms": 2.9, "latency_p99_high_ms": 3.1}
    stored([days_ago(2, host="ci"), days_ago(1, host="ci", track="pr-7", tags={"commit": "4f2a"}, **slow_tail)])
    assert "its p99 is slower by more than" in dashboard(*arguments, code=1).stdout


def test_a_gate_with_no_limit_on_the_median_warns_of_a_slower_one():
    stored([days_ago(2), days_ago(1, track="pr", latency_p50_ms=2.0)])
    said = dashboard("compare", "track=main", "track=pr", "--require-all").stderr
    assert "the median is slower in 1 case" in said and "add --metric latency_p99_ms" in said


def test_a_failed_night_on_main_lets_no_slowdown_pass_unsaid():
    stored(case(3), [failure(2)], case(1, track="pr", latency_p50_ms=3.0, start_ms=9000.0))
    reasons = [each["reason"] for each in answer(*GATE, "--metric", "time_to_first_result_ms", code=1)["failures"]]
    assert [reason.split()[0] for reason in reasons] == ["slower", "time_to_first_result_ms"]
    assert "against A's last row that was" in dashboard(*GATE, code=1).stderr


def test_the_comment_names_a_new_case_that_fails():
    stored(case(2), case(1, track="pr"), [failure(1, track="pr", model="new", error="No such node.")])
    assert "is new, and failed: No such node." in dashboard(*GATE, "--markdown", code=1).stdout


def test_accuracy_on_other_data_passes_no_gate():
    stored(case(2, eval_accuracy=0.8, eval_hash="hard"), case(1, track="pr", eval_accuracy=1.0, eval_hash="easy"))
    shown = dashboard(*GATE, "--metric", "eval_accuracy=0.5", code=1).stdout
    assert "on other data" in shown and "eval data hard → easy" in shown
    stored(case(0, track="pr", eval_accuracy=0.9, eval_hash="hard"))
    assert "no worse" in dashboard(*GATE, "--metric", "eval_accuracy=0.5").stdout


def test_a_word_that_begins_a_row_id_and_a_commit_is_ambiguous():
    stored([days_ago(2, tags={"commit": "abc1234def"}), days_ago(1, id="abc199df", track="pr")])
    assert "both a row id and a commit" in dashboard("compare", "abc1", "track=pr", code=2).stderr


def test_what_a_failed_case_never_recorded_is_no_change():
    stored([days_ago(2, driver_version="580.65", tags={"commit": "a"})])
    stored([failure(1, track="pr", driver_version=None, throttle_reasons=None, tags={"commit": "b"})])
    assert {each["column"] for each in answer("compare", "track=main", "track=pr")["changes"]} == {
        "track",
        "tag.commit",
    }


def test_a_gate_does_not_pass_on_failures_alone_and_warns_of_one_beside_a_sound_case():
    stored([failure(2), failure(1, track="pr")])
    for flags in ((), ("--require-all",)):
        assert "No matched case has timings on either side" in dashboard(*GATE, *flags, code=2).stderr
    stored([days_ago(2, model="sound"), days_ago(1, model="sound", track="pr")])
    (warning,) = answer(*GATE)["warnings"]
    assert warning.startswith("1 case did not work on either side.") and warning.endswith("It crashed.")
