import shlex

import pytest
from msgspec.structs import replace

import trtscope
from tests.in_process import answer, dashboard
from tests.rows import INVALID, days_ago, load_row
from tests.served import at_rate, search, soak
from trtscope.results import serving_advice
from trtscope_dashboard.queries.reader import Reader
from trtscope_results.choice.fastest import fastest_settings
from trtscope_results.standing.rules import Standings
from trtscope_results.store.store import open_store

H100, H200 = "NVIDIA H100 80GB HBM3", "NVIDIA H200"


def case(busy_by_streams, days=1, gather=None, **settings):
    """A search holds 68% of each busy rate within 5 ms."""
    warm = days_ago(days, **{"device": H100, **settings})
    loads = [row for streams, busy in busy_by_streams.items() for row in search(warm, streams, busy)]
    return [warm, *(replace(row, gather=gather) for row in loads)]


def choose(*rows, p99_ms=5, **asked):
    if rows:
        open_store().append(rows)
    return trtscope.open_results().choose("resnet50", p99_ms, **asked)[0]


def said(*arguments, code=0):
    return " ".join(dashboard("choose", "resnet50", "--p99-ms", 5, *arguments, code=code).stdout.split())


def test_the_command_gives_streams_gpus_cost_and_the_export():
    open_store().append(case({1: 2500, 4: 10_000}))
    flags = ("--rate", 50_000, "--price", f"{H100.lower()}=3")
    serving = answer("choose", "resnet50", "--p99-ms", 5, *flags)["choices"][0]["serving"]
    best = serving["best"]
    assert (best["streams"], best["gpus"], best["cost_per_hour"], best["confirmed"]) == (4, 8, 24, True)
    assert best["held_per_s"] == pytest.approx(6800) and best["cost_per_million_requests"] == pytest.approx(24 / 180)
    assert [each["gpus"] for each in serving["also_fit"]] == [30] and serving["advice"]["command"] is None
    text = said(*flags, "--results", open_store())
    assert "4 streams: 8 GPUs for 50,000 items/s." in text and "A million requests cost 0.133" in text
    assert f"trt-collect build --from {best['id']} --triton models --results {open_store()}" in text


def test_without_a_rate_the_cost_is_at_the_rate_held_and_an_exact_fit_takes_no_spare_gpu():
    best = choose(*case({1: 2500}), price={H100: 3.06}).serving.best
    assert (best.gpus, best.cost_per_million_requests) == (None, pytest.approx(0.5))
    assert [choose(rate=rate).serving.best.gpus for rate in (1, 5100, 5101)] == [1, 3, 4]


def test_without_load_rows_it_knows_no_queueing_and_says_how_to_measure():
    command = "trt-collect run builtin:resnet50 --precision fp16 --batch 8 --quick"
    open_store().append([days_ago(1, batch_size=8, command=command)])
    measuring = "trt-collect run builtin:resnet50 --precision fp16 --batch 8 --streams 1,2,4,8 --p99-ms 5 --gather"
    for text in (said(), said("--rate", 100, code=1)):
        assert "Queueing is not known" in text and measuring in text
    assert "Best" in said() and "Best" not in said("--rate", 100, code=1)
    sized = serving_advice(choose(request_size=4)).command
    assert sized.endswith("--batch 4") and "--gather" not in sized


def test_whole_batches_are_not_offered_for_single_requests():
    choice = choose(*case({1: 20_000}, batch_size=8), rate=13_600, price={H100: 6.12})
    assert (choice.serving.request_size, choice.serving.best.cost_per_million_requests) == (8, pytest.approx(1))
    assert "each bring 8 items" in serving_advice(choice).depends_on[0]
    choice = choose(*case({1: 2500}))
    assert (choice.serving.best.row.batch_size, [each.code for each in choice.serving.apart]) == (1, ["request_size"])
    assert "--gather" in serving_advice(choice).command
    assert choose(*case({1: 9000}, batch_size=4, gather=True)).serving.best.gather
    assert choose(request_size=8).serving.best.row.batch_size == 8


@pytest.mark.parametrize(
    ("fault", "asked", "code"),
    [
        (INVALID, {}, "invalid"),
        ({"output_check": "unchecked"}, {}, "unchecked"),
        ({"timing_only": True}, {}, "timing_only"),
        ({"model_hash": "0" * 64, "days": 2}, {}, "replaced_model"),
        ({"track": "pr-7"}, {}, "other_track"),
        ({"output_error": 0.05}, {"max_error": 0.01}, "error"),
        ({"eval_cosine_mean": 0.9}, {"min_cosine": 0.99}, "cosine"),
    ],
)
def test_what_is_excluded_warm_is_excluded_under_load(fault, asked, code):
    rows = [*case({1: 2500}, eval_cosine_mean=1.0), *case({1: 9000}, precision="int8", **fault)]
    serving = choose(*rows, **asked).serving
    assert ([each.row.precision for each in serving.sizings], [each.code for each in serving.apart]) == (
        ["fp16"],
        [code],
    )


def test_notes_reach_the_load_rows():
    quick = case({1: 9000}, precision="int8")
    open_store().append([*case({1: 2500, 2: 4000}), *quick])
    trtscope.open_results().retract(quick[0].id, "Disturbed.")
    assert choose().serving.best.streams == 2
    trtscope.open_results().retire("streams=2", "Too much memory.")
    assert (choose().serving.best.row.precision, choose().serving.best.streams) == ("fp16", 1)


@pytest.mark.parametrize("since", [{"backend_version": "99"}, {"model_hash": "1" * 64}, {}])
def test_a_load_is_no_evidence_for_a_newer_engine_or_after_months(since):
    choice = choose(*case({1: 2500}, days=2 if since else 100), days_ago(1, device=H100, **since))
    assert choice.best and not choice.serving.best and choice.serving.apart[0].code == "outdated"
    assert "--p99-ms 5" in serving_advice(choice).command


def test_after_a_rollback_the_loads_are_not_said_to_be_of_another_model_file():
    replaced, rolled_back = days_ago(2, device=H100, model_hash="1" * 64), days_ago(1, device=H100, host="other")
    (apart,) = choose(*case({1: 2500}, days=3), replaced, rolled_back).serving.apart
    assert apart.reason.startswith("its warm row was measured with another model file")


def test_a_step_that_barely_holds_is_not_offered_and_says_why():
    serving = choose(*case({1: 2500}), p99_ms=1.55).serving
    assert not serving.best and "1.50 ms, at 500 items/s: too near the budget" in serving.apart[0].reason
    assert choose(p99_ms=1.7).serving.best.held_per_s == 500


def test_a_soak_with_wrong_outputs_bars_the_setting_even_after_a_brief_run():
    earlier = days_ago(3, device=H100)
    choice = choose(earlier, soak(earlier, overrides=INVALID), *case({1: 2500, 4: 9000}))
    assert not choice.best and not choice.serving.best and "soak" in serving_advice(choice).details[0]
    assert trtscope.open_results().sql("SELECT excluded FROM candidates")["excluded"].to_pylist() == ["invalid"]
    reader = Reader(open_store())
    (line,) = fastest_settings(reader.latest_rows(), reader.standings())
    assert not line.lowest_latency and "soak" in line.left_out[0].reason


@pytest.mark.parametrize("flag", [("--rate", "5,000"), ("--rate", "5k"), ("--max-error", "0,01")])
def test_a_number_with_a_comma_or_a_unit_is_told_how_to_be_written(flag):
    said = dashboard("choose", "resnet50", "--p99-ms", 5, *flag, code=2).stderr
    assert flag[0] in said and "no commas or unit" in said


def test_a_fault_on_several_streams_bars_those_and_leaves_one():
    rows = [replace(row, **INVALID) if row.streams == 4 else row for row in case({1: 2500, 2: 4500, 4: 9000, 8: 9900})]
    assert choose(*rows).serving.best.streams == 1 and "went wrong on 4 streams" in said()
    assert choose(soak(rows[0], overrides=INVALID | {"streams": 4})).serving.best is None
    assert choose(soak(rows[0])).serving.best.streams == 1


@pytest.mark.parametrize("streams", [None, 4])
def test_an_engine_that_went_wrong_on_another_device_is_offered_with_that_until_it_passes_a_soak(streams):
    there = case({4: 9000}, device=H200)
    wrong = [replace(row, **INVALID) if row.streams == 4 or not streams else row for row in there]
    warning = f"same engine has given wrong outputs{' on 4 streams' if streams else ''} ({H200}"
    here = case({1: 2500})
    open_store().append([*here, *(wrong if streams else wrong[:1])])
    assert said("--where", f"'device={H100}'").count(warning) == 1
    open_store().append([soak(here[0])])
    assert warning not in said("--where", f"'device={H100}'")


def wrong_on_four_streams(**columns):
    wrong = INVALID | {"output_repeatable": False}
    return [replace(row, **wrong) if row.streams == 4 else row for row in case({4: 9000}, **columns)]


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_an_engine_that_runs_a_batch_at_which_another_went_wrong_on_streams_needs_a_soak_there(precision):
    lucky = case({1: 9000, 4: 30_000}, gather=True, batch_size=16, precision=precision)
    assert choose(*lucky).serving.best.streams == 4 and "idle-gpu" in dashboard("report").stdout
    assert choose(*wrong_on_four_streams(engine_hash="a" * 64)).serving.best.streams == 1
    assert "another engine of this model went wrong on 4 streams, and this one has no soak" in said()
    assert "gathered, 1 stream: " in dashboard("choose", "resnet50").stdout
    assert "idle-gpu" not in dashboard("report").stdout
    assert choose(soak(lucky[0], overrides={"gather": True})).serving.best.streams == 1
    assert choose(soak(lucky[0], overrides={"gather": True, "streams": 4})).serving.best.streams == 4


@pytest.mark.parametrize("other", [{"batch_size": 32}, {"device": H200}, {"backend_version": "99"}])
def test_a_fault_on_streams_at_another_batch_device_or_runtime_bars_nothing(other):
    lucky = case({1: 9000, 4: 30_000}, gather=True, batch_size=16)
    standings = Standings.among([*lucky, *wrong_on_four_streams(**other)])
    assert {standings.of(row).code for row in lucky} == {"ok"}


def test_without_a_budget_no_setting_is_barred_for_the_size_of_its_requests():
    open_store().append([*case({1: 2500}), *case({1: 9000}, batch_size=32), *case({1: 4000}, batch_size=4)])
    assert "a request is 4 items" in said() or "a request is 32 items" in said()
    assert "a request is" not in dashboard("choose", "resnet50").stdout


@pytest.mark.parametrize("other", [{"engine_hash": "c" * 64}, {"backend_version": "99"}])
def test_another_engines_fault_is_no_warning(other):
    choose(*case({1: 2500}), days_ago(2, device=H200, **INVALID, **other))
    assert "same engine" not in said()


def test_a_soak_that_only_its_checks_put_over_the_budget_is_named():
    warm = days_ago(2, device=H100)
    slowed = soak(warm, 5.5, overrides={"latency_p50_ms": 1.0, "generator_late_p99_ms": 0.05})
    choice = choose(warm, at_rate(warm, 500, 1.0), slowed)
    assert (choice.serving.best.soak_p99_ms, choice.serving.best.slowed_soak_p99_ms) == (None, 5.5)
    assert "A soak had a p99 of 5.50 ms. That is over the budget" in said()
    assert choose(p99_ms=6).serving.best.slowed_soak_p99_ms is None


def test_a_soak_that_broke_at_a_higher_rate_is_named_until_one_holds_the_lower():
    warm = days_ago(2, device=H100)
    choice = choose(warm, at_rate(warm, 480, 1.0), soak(warm, None))
    assert (choice.serving.best.held_per_s, choice.serving.best.broken_soak_per_s) == (480, 500)
    assert "A soak at 500 items/s did not hold the budget, and none has held this rate." in said()
    held = soak(warm, overrides={"asked_per_s": 480.0})
    assert choose(replace(held, offered_per_s=480.0)).serving.best.broken_soak_per_s is None


def test_loads_that_only_lack_accuracy_are_not_called_unmeasured():
    command = "trt-collect run m.onnx"
    rows = [*case({1: 2500}, days=2, command=command), days_ago(2, device=H100, batch_size=8, eval_cosine_mean=1.0)]
    advice = serving_advice(choose(*rows, min_cosine=0.9))
    assert "can be recommended" in advice.headline and "without --eval" in advice.details[0]
    assert advice.command == f"{command} --eval FILE.npz"
    assert choose(days_ago(1, device=H100, eval_cosine_mean=1.0), min_cosine=0.9).serving.best


def test_a_later_run_on_another_host_replaces_the_loads_only_with_its_own_or_with_a_fault():
    choose(*case({1: 2500}, days=5, host="a"))
    assert choose(days_ago(4, device=H100, host="b")).serving.best.row.host == "a"
    assert choose(min_cosine=0.9).serving.best is None
    wrong = days_ago(3, device=H100, host="b", **INVALID)
    assert choose(wrong).serving.best is None
    trtscope.open_results().retract(wrong.id, "The GPU was faulty.")
    assert choose(*case({1: 2000}, days=2, host="b"), days_ago(1, device=H100, host="c")).serving.best.row.host == "b"


def test_a_soak_gives_its_own_p99_or_is_named_as_what_broke():
    warm = days_ago(2, device=H100, command="trt-collect run m.onnx --soak 60")
    assert "soak, with a p99 of 4.20 ms" in " ".join(
        serving_advice(choose(warm, at_rate(warm, 500, 1.0), soak(warm, 4.2))).details
    )
    advice = serving_advice(choose(p99_ms=3))
    assert "in a 60 s soak at 500 items/s its p99 was 4.20 ms" in advice.details[0]
    assert advice.command == "trt-collect run m.onnx --soak 60 --rate 400"


def test_a_device_that_was_tried_on_fewer_streams_is_not_called_dearer_without_a_word():
    prices = ("--price", f"{H100}=3", "--price", f"{H200}=4")
    open_store().append([*case({1: 2500}), *case({1: 2600, 4: 9000}, device=H200)])
    assert f"{H100} was measured on fewer streams" in said(*prices)
    open_store().append(case({4: 5000}, days=0.5))
    assert "on fewer streams" not in said(*prices)


def test_an_unconfirmed_rate_is_marked_and_loses_a_tie():
    choice = choose(*case({2: 2500}), p99_ms=3)
    advice = serving_advice(choice)
    assert choice.serving.best.held_per_s == 1250 and "Not confirmed." in advice.headline
    assert advice.command.endswith("--streams 2 --p99-ms 3")
    other = days_ago(1, device=H100, precision="fp32")
    choice = choose(other, at_rate(other, 1200, 2.0), p99_ms=3)
    assert choice.serving.best.confirmed and "higher rate may hold" in serving_advice(choice).next_step


def test_a_tie_goes_to_fewer_streams_unless_that_costs_a_gpu():
    assert choose(*case({2: 9700, 8: 10_000})).serving.best.streams == 2
    assert choose(rate=6700).serving.best.streams == 8
    assert choose(where="streams=8").serving.best.streams == 8


@pytest.mark.parametrize(
    ("load", "words"),
    [
        (lambda warm: load_row(warm, 3000, 1.0), "no p99 was searched for"),
        (lambda warm: at_rate(warm, 3000), "no p99 under load"),
        (lambda warm: at_rate(warm, 3000, 9.0), "its lowest p99 is 9.27 ms"),
        (lambda warm: at_rate(warm, 3000, 2.0, **INVALID), "this engine gave wrong outputs"),
    ],
)
def test_a_load_that_shows_no_rate_says_why(load, words):
    warm = days_ago(1)
    open_store().append([warm, load(warm)])
    assert words in said("--rate", 100, code=1)


def test_the_cheapest_device_is_named_with_those_that_were_not_compared():
    others = [*case({1: 5000}, device=H200), *case({1: 9000}, device="L4"), days_ago(1, device="T4")]
    open_store().append([*case({1: 2500}), *others])
    text = said("--rate", 34_000, "--price", f"{H100}=3", "--price", f"{H200}=5")
    assert f"The cheapest: {H200}, at 0.408 for a million requests." in text
    assert "Not compared: L4 (no price); T4 (no rate known to hold)." in text


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--price H100=3", H100),
        ("--price 3", "DEVICE=PER_HOUR"),
        (f"--price '{H100}=$3'", "no currency"),
        (f"--price '{H100}=nan'", "from 0 up"),
        (f"--price '{H100}=-1'", "from 0 up"),
        (f"--price '{H100}=3' --price '{H100}=4'", "two prices"),
        ("--rate 0", "above 0"),
        ("--rate inf", "from 0 up"),
        ("--request-size 0", "whole number"),
    ],
)
def test_a_bad_value_is_refused(flags, words):
    open_store().append(case({1: 2500}))
    assert words in dashboard("choose", "resnet50", "--p99-ms", 5, *shlex.split(flags), code=2).stderr


@pytest.mark.parametrize("asked", [{"price": 3}, {"price": {H100: "3"}}, {"rate": "many"}, {"request_size": 1.5}])
def test_a_bad_keyword_is_refused(asked):
    with pytest.raises(trtscope.Error):
        choose(*case({1: 2500}), **asked)
