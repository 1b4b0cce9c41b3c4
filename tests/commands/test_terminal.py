"""What `run` and `compare` print on a terminal of 80 columns."""

import pytest

from tests.cli import EXAMPLE
from tests.in_process import dashboard
from tests.rows import INVALID, days_ago, failure, load_row, make_row
from trtscope_collector.commands.summary import print_results
from trtscope_results.store.store import open_store


@pytest.fixture(autouse=True)
def narrow(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")


@pytest.fixture
def printed(capsys):
    def lines(*rows):
        print_results(rows, "run", "store", as_json=False, explained=False)
        return capsys.readouterr().out.splitlines()

    return lines


def result(lines):
    return " ".join(lines[-lines[::-1].index("") :])


def scored(precision, time_ms, loss):
    quality = {"quality": 0.8 * (1 - loss / 100), "reference_quality": 0.8, "quality_loss_percent": loss}
    data = {"task": "classify", "quality_metric": "top-1", "eval_items": 500, "eval_file": "photos"}
    return make_row(precision=precision, latency_p50_ms=time_ms, checked_on="labels", **quality, **data)


def test_no_line_of_a_real_run_is_wider_than_the_terminal(printed):
    rows = open_store(EXAMPLE).rows()
    for run_id in {row.run_id for row in rows}:
        assert max(map(len, printed(*(row for row in rows if row.run_id == run_id)))) <= 80


def test_a_heading_says_what_is_shared_and_a_footnote_what_does_not_fit(printed):
    kept = "Softmax,LayerNormalization,/encoder/layer.11/*"
    lines = printed(make_row(workspace_mib=64), make_row(workspace_mib=64, keep_fp32=kept))
    assert lines[0].startswith("resnet50 (input:3x224x224, workspace 64 MiB) on Test GPU")
    assert [line.split("  ")[0] for line in lines[3:6]] == [
        "FP16, batch 1",
        "FP16, batch 1 [1]",
        f"[1] {kept} kept in FP32",
    ]
    assert not {"Cold", "Status"} & {*" ".join(lines[1:3]).split()}


def test_quality_stands_beside_time_and_the_result_is_the_fastest_that_keeps_it(printed):
    lines = printed(scored("fp32", 2.0, 0.0), scored("fp16", 1.0, 0.25), scored("int8", 0.5, 5.0))
    cells = next(line for line in lines if line.startswith("INT8")).split()
    assert (cells[3], cells[-4:]) == ("0.500", ["0.7600", "5.00%", "over", "1%"])
    assert result(lines).startswith("The best of resnet50 is FP16, batch 1: it peaks at 1,111 items a second")
    assert all(words in result(lines) for words in ("2.00x as fast as", "loses 0.25% of", "left out: 1"))


def test_a_result_that_is_not_the_highest_peak_says_why(printed):
    exact, noisy = make_row(precision="fp32", output_error=0.0001), make_row(items_per_s=1112.0)
    assert result(printed(exact, noisy)).startswith("The best of resnet50 is FP32")
    assert "FP16, batch 1 peaks higher, but not clearly." in result(printed(exact, noisy))
    assert result(printed(exact, noisy)).endswith("A tie goes to the lower error, then the lower latency.")
    assert "peaks higher" not in result(printed(exact, make_row(items_per_s=1110.0)))


def test_the_result_has_the_rate_that_held_or_why_there_is_none(printed):
    warm = make_row()
    held = load_row(warm, 700, 1.8, offered_per_s=700, p99_budget_ms=2.0)
    assert "holds 700 items a second within a p99 of 2 ms" in result(printed(warm, held))
    said = result(printed(make_row(**INVALID), failure(0, batch_size=2)))
    assert said.startswith("No setting of resnet50 can be recommended: ") and "1 failed" in said


def test_long_lists_are_cut_with_a_count(printed):
    lines = printed(*(failure(0, batch_size=size) for size in range(1, 51)))
    assert "  and 10 more; --json lists all" in lines and "and 46 more: It crashed." in " ".join(
        " ".join(lines).split()
    )


def test_compare_fits_and_lists_the_cases_of_one_side():
    long = {"model": "a-model-with-rather-a-long-name", "io_precision": "native", "cuda_graph": False}
    rows = [days_ago(1, device=device, latency_p50_ms=time_ms, **long) for device, time_ms in (("A", 1), ("B", 2))]
    open_store().append([*rows, days_ago(1, device="B", model="new")])
    lines = dashboard("compare", "device=A", "device=B").stdout.splitlines()
    (line,) = [line for line in lines if line.startswith("FP16, batch 1")]
    assert line.endswith("slower") and max(map(len, lines)) <= 80
    assert lines[-2:] == ["1 case only in B", "- new (FP16, batch 1) on B"]
