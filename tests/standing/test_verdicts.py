"""Verdicts that rest on more than a setting's newest row."""

import numpy as np
import pytest
from msgspec.structs import replace

import trtscope
from tests.cli import measure
from tests.in_process import answer, dashboard
from tests.onnx_files import save_model
from tests.pages.drawing import page
from tests.rows import INVALID, days_ago, failure, load_row, nightly, unopened
from trtscope_results.store.store import open_store

EVAL = {"eval_file": "e.npz", "eval_hash": "1", "eval_items": 200, "eval_agreement": 0.995}
SLOW = {"precision": "fp32", "latency_p50_ms": 3, "output_error": 0.0}


def choose(*rows, **limits):
    open_store().append(rows)
    return trtscope.open_results().choose("resnet50", 50, **limits)[0]


def headline():
    return answer("choose", "resnet50", "--p99-ms", 50)["choices"][0]["advice"]["headline"]


def test_a_real_engine_that_failed_on_real_data_is_not_cleared_by_a_run_without_it(tmp_path):
    body = "c = Constant<value=float {1013.25}>()\n d = Sub(x, c)\n y = MatMul(d, w)"
    text = f"(float[N,64] x) => (float[N,64] y) {{ {body} }}"
    model = save_model(tmp_path / "pressure.onnx", text, {"w": (64, 64)})
    np.savez(tmp_path / "real.npz", x=np.random.default_rng(0).normal(1013.25, 1, (64, 64)).astype(np.float32))
    flags = model, "--backend=cpu", "--precision=fp16", "--phases=warm"
    (wrong,) = measure(*flags, "--eval", tmp_path / "real.npz", code=1)
    assert [row["status"] for row in measure(*flags, "--batch=1,4")] == ["ok", "ok"]
    (choice,) = trtscope.open_results().choose("pressure", 50)
    assert choice.best is None and [each.code for each in choice.apart] == ["invalid"] * 2
    assert f"real.npz in the run {wrong['run_id'][:8]}" in choice.apart[0].reason
    assert [len(each.cases) for each in trtscope.open_results().findings() if each.code == "wrong-output"] == [2]


def test_accuracy_stands_at_any_batch_until_newer_data_or_another_model_file():
    assert choose(days_ago(9, **EVAL), days_ago(9, **SLOW, **EVAL), min_agreement=0.99).best.precision == "fp16"
    best = choose(days_ago(8), days_ago(8, batch_size=8), min_agreement=0.99).best
    assert (best.precision, best.batch_size, best.eval_agreement) == ("fp16", 8, 0.995)
    newer = EVAL | {"eval_hash": "2", "eval_agreement": 0.9}
    assert choose(days_ago(7, **newer), min_agreement=0.99).best.precision == "fp32"
    assert choose(days_ago(6, model_hash="new"), min_agreement=0.5).best is None


def test_real_data_or_a_wider_tolerance_settles_an_error_on_generated_inputs():
    assert choose(days_ago(3, **INVALID), days_ago(2, **EVAL)).best
    assert (
        choose(days_ago(3, **INVALID, batch_size=8), days_ago(2, batch_size=8, output_tolerance=0.5)).best.batch_size
        == 8
    )


def test_an_unrepeatable_engine_says_nothing_of_another_batch():
    assert choose(days_ago(2, **EVAL, **INVALID, output_repeatable=False), days_ago(1, batch_size=8)).best


@pytest.mark.parametrize("cure", ["soak", "driver", "retract"])
def test_an_engine_that_is_wrong_on_some_nights_is_not_cleared_by_a_good_one(cure):
    nights = [days_ago(day, **(INVALID if day in (3, 4, 6, 7, 8, 9) else {})) for day in range(2, 11)]
    assert choose(*nights, days_ago(2, **SLOW)).best.precision == "fp32"
    overview = page("overview")
    assert "1 not ok" in overview and "all ok" not in overview
    later = days_ago(1, **({"driver_version": "999"} if cure == "driver" else {}))
    for row in nights if cure == "retract" else ():
        if row.status == "invalid":
            trtscope.open_results().retract(row.run_id, "The GPU was faulty.")
    soaks = [load_row(later, 900.0, 2.0, soak_s=60.0)] if cure == "soak" else []
    assert choose(later, *soaks).best.precision == "fp16"


def test_a_recommendation_on_generated_inputs_says_so_in_its_headline():
    choose(days_ago(3))
    assert "Accuracy is not proven" in headline()
    assert "Accuracy is not proven" in page("choose") and "accuracy is not proven" in page("overview")
    choose(days_ago(2, **EVAL), days_ago(1))
    assert "not proven" not in headline()


@pytest.mark.parametrize("mark", ["retired", "old"])
def test_a_load_that_choose_refuses_is_marked_on_the_load_page_and_in_the_report(mark, tmp_path):
    earlier = days_ago(121 if mark == "old" else 2)
    open_store().append([earlier, load_row(earlier, 500.0, 2.0, offered_per_s=500.0), days_ago(1)])
    if mark == "retired":
        dashboard("retire", "phase=load", "--why", "No longer served.")
    assert choose().serving.best is None
    dashboard("report", "--html", tmp_path / "report.html")
    assert f">{mark}</span>" in page("load") and f">{mark}</span>" in (tmp_path / "report.html").read_text()


def test_a_store_that_has_long_been_silent_is_not_retired_and_choose_gives_its_age():
    choose(*nightly([1] * 9, ago=100))
    said = answer("check", code=1)
    assert (said["series_retired"], len(said["stale"])) == (0, 1)
    assert "(100 days ago)" in dashboard("choose", "resnet50", "--p99-ms", 50).stdout


@pytest.mark.parametrize("broken", [failure, unopened])
def test_a_silent_host_does_not_stand_in_for_a_case_that_fails_on_live_ones(broken):
    rows = nightly([1] * 6, ago=10, host="dead")
    for host in ("a", "b"):
        rows += [*nightly([1] * 6, ago=3, host=host), broken(1, host=host)]
    assert choose(*rows).best is None
    dashboard("retire", "host=a", "host=b", "--why", "Known to be broken.")
    assert choose().best is None
    assert "dead has gone silent" in next(each.reason for each in choose().apart if each.row.host == "dead")
    assert choose(days_ago(0.5, host="dead")).best


@pytest.mark.parametrize(
    ("host", "revision", "standing"),
    [("laptop", "4f2a", "ok"), ("laptop", "9c41", "replaced_model"), ("test-host", "4f2a", "replaced_model")],
)
def test_another_hosts_export_of_the_same_commit_replaces_nothing(host, revision, standing):
    row = days_ago(2, model_revision="4f2a")
    export = days_ago(1, host=host, device="Z CPU", backend="cpu", model_hash="other", model_revision=revision)
    assert (choose(row, export).best is not None) == (standing == "ok")
    said = dashboard("sql", f"SELECT standing FROM standings WHERE id = '{row.id}'", "--format", "csv").stdout
    assert said.split() == ["standing", standing]


def test_a_stray_model_file_is_named_with_its_run_and_replaces_nothing_once_it_is_retired():
    stray = days_ago(1, host="laptop", device="Z CPU", backend="cpu", model_hash="stray")
    assert choose(days_ago(2), stray).best is None
    said = " ".join(answer("choose", "resnet50", "--p99-ms", 50)["choices"][0]["advice"]["details"])
    assert "on laptop" in said and f"trt-dashboard retract {stray.run_id[:8]}" in said
    dashboard("retire", "host=laptop", "--why", "A laptop.")
    assert choose().best.host == "test-host"


@pytest.mark.parametrize(("slower_ms", "bar"), [(1.12, None), (1.3, 0.6), (1.3, 0.004), (1.5, None)])
def test_choose_calls_a_tie_just_where_compare_finds_no_winner(slower_ms, bar):
    def with_bar(row):
        ends = {"low": -1, "high": 1}
        bars = {
            f"{name}_p50_{end}_ms": bar and getattr(row, f"{name}_p50_ms") * (1 + sign * bar)
            for name in ("latency", "compute")
            for end, sign in ends.items()
        }
        return replace(row, **bars)

    choice = choose(with_bar(days_ago(1)), with_bar(days_ago(1, precision="fp32", latency_p50_ms=slower_ms)))
    (pair,) = trtscope.open_results().compare("precision=fp32", "precision=fp16").pairs
    assert bool(choice.tied) == (pair.verdict == "too noisy")


def test_compare_marks_a_retired_pair_and_lets_a_current_one_lead():
    sizes = [(1, "fp32", 1.0), (1, "fp16", 3.0), (8, "fp32", 1.0), (8, "fp16", 0.9)]
    open_store().append([days_ago(1, batch_size=n, precision=name, latency_p50_ms=ms) for n, name, ms in sizes])
    dashboard("retire", "batch=1", "--why", "No longer served.")
    cases = answer("compare", "precision=fp32", "precision=fp16")["cases"]
    assert [(each["batch_size"], each.get("marks")) for each in cases] == [(8, []), (1, ["retired"])]
    assert "retired" in dashboard("compare", "precision=fp32", "precision=fp16").stdout
    assert "retired" in page("compare", a="precision=fp32", b="precision=fp16")


def test_a_run_that_checks_less_ends_no_incident_and_passes_no_gate():
    before, wrong, after = days_ago(3), days_ago(2, **EVAL, **INVALID), days_ago(1)
    open_store().append([before, wrong, after])
    (broken,) = answer("check", code=1)["broken"]
    assert "wrong on e.npz" in broken["error"]
    assert answer("compare", wrong.run_id, after.run_id)["cases"][0]["verdict"] == "invalid"
    assert answer("compare", before.run_id, after.run_id, "--fail-if-slower", 5, code=1)["failed"]
    trtscope.open_results().retract(wrong.run_id, "Those were not its data.")
    assert answer("check")["incidents"] == []


def test_the_run_of_a_stray_file_is_named_where_it_gives_the_answer():
    stray = days_ago(1, host="laptop", model_hash="stray", **SLOW)
    assert choose(days_ago(2), stray).best.id == stray.id
    assert f"retract {stray.run_id[:8]}" in " ".join(dashboard("choose", "resnet50", "--p99-ms", 50).stdout.split())


def test_a_setting_past_max_loss_is_ok_and_not_recommended_at_any_batch():
    lossy = EVAL | {"quality_metric": "mAP", "quality_loss_percent": 2.4}
    choice = choose(days_ago(3, **lossy), days_ago(2, batch_size=8), days_ago(2, **SLOW))
    assert choice.best.precision == "fp32"
    assert [(each.row.status, each.code) for each in choice.apart] == [("ok", "loses_quality")] * 2
    assert "loses 2.4% of FP32's mAP" in choice.apart[0].reason
    assert answer("choose", "resnet50", "--p99-ms", 50, "--max-loss", 3)["choices"][0]["best"]["batch_size"] == 8
    assert choose(days_ago(1, **lossy, max_loss_percent=3.0)).best.batch_size == 8
    assert choose(max_loss=0.5).best.precision == "fp32"
