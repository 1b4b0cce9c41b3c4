import shlex

import pytest

from tests.cli import EXAMPLE
from tests.rows import INVALID, load_row
from tests.rows import make_row as row
from tests.served import at_rate, shape_change, soak
from trtscope_results.findings.finding import TITLES
from trtscope_results.findings.ranking import explain
from trtscope_results.store.schema import STARTUP_STAGES
from trtscope_results.store.store import open_store
from trtscope_results.text.commands import build_command, command_with

FP32 = {"precision": "fp32"}
PLAIN = {"cuda_graph": False, "cuda_graph_used": False, "enqueue_p50_ms": 0.88, "probe_latency_p50_ms": 0.5}

# For each code: rows on which it fires, and the nearest rows on which it must not.
CASES = {
    "no-precision-gain": ([row(), row(**FP32, latency_p50_ms=1.02)], [row(), row(**FP32, latency_p50_ms=1.8)]),
    "pytorch-as-fast": ([row(), row(backend="torch")], [row(), row(backend="torch", latency_p50_ms=1.2)]),
    "pytorch-gain": ([row(), row(backend="torch", latency_p50_ms=3.0)], [row(), row(backend="torch")]),
    "skipped-tactics": (
        [row(warnings="Skipping tactic 3 due to insuficient memory on requested size of 449 detected for tactic 4.")],
        [row(warnings="Make sure input ids has Int64 binding.")],
    ),
    "other-device": (
        [row(warnings="Using an engine plan file across different models of devices is not recommended.")],
        [row()],
    ),
    "gpu-fallback": (
        [
            row(
                dla_core=0,
                warnings="Layer '/Pow' (ELEMENTWISE): Unsupported on DLA. Switching this layer's device type.",
            )
        ],
        [row(dla_core=0)],
    ),
    "io-precision": ([row()], [row(**FP32)]),
    "batch-scaling": ([row(), row(batch_size=2, latency_p50_ms=1.95)], [row(), row(batch_size=2, latency_p50_ms=1.2)]),
    "unstable": ([row(latency_p99_ms=3.0)], [row(latency_p99_ms=1.2)]),
    "throttled": (
        [row(throttle_reasons="sw_power_cap", sm_clock_min_mhz=1400.0)],
        [row(throttle_reasons="sw_power_cap", sm_clock_min_mhz=1965.0)],
    ),
    "shared-gpu": ([row(other_processes=1)], [row(other_processes=None)]),
    "cold-start": (
        [row(), row(phase="cold", latency_p50_ms=50.0, time_to_first_result_ms=900.0)],
        [row(), row(phase="cold", latency_p50_ms=1.1, time_to_first_result_ms=20.0)],
    ),
    "launch-bound": ([row(**PLAIN)], [row(**PLAIN | {"enqueue_p50_ms": 0.1, "probe_latency_p50_ms": 0.98})]),
    "copy-bound": (
        [row(h2d_p50_ms=0.7, compute_p50_ms=0.25, compute_p50_high_ms=0.26)],
        [row(h2d_p50_ms=0.2, compute_p50_ms=0.75)],
    ),
    "precision-not-used": (
        [row(fp16_time_share=0.1, fp32_time_share=0.9, precision_used="fp32")],
        [row(fp16_time_share=0.0, fp32_time_share=0.05, precision_used=None)],
    ),
    "idle-penalty": (
        [row(), row(phase="idle", idle_gap_s=1.0, latency_p50_ms=2.0)],
        [row(), row(phase="idle", idle_gap_s=1.0, latency_p50_ms=1.05)],
    ),
    "wrong-on-streams": (
        [load_row(row(), 3000.0, 1.0, streams=4, **INVALID)],
        [load_row(row(), 3000.0, 1.0, streams=4)],
    ),
    "idle-gpu": (
        [load_row(row(), 1000.0, 1.0), load_row(row(), 1500.0, 2.0, streams=4)],
        [load_row(row(), 1000.0, 1.0), load_row(row(), 1200.0, 2.0, streams=4)],
    ),
    "queueing": ([row(), at_rate(row(), 500.0, 1.7)], [row(), at_rate(row(), 500.0, 1.4)]),
    "shape-change": ([shape_change(row(), "alternating", 0.7)], [shape_change(row(), "first", 0.7)]),
    "soak-drift": ([soak(row(), latency_p50_ms=lambda at: 1 + at / 100)], [soak(row())]),
    "loses-quality": ([row(quality_loss_percent=2.0)], [row(quality_loss_percent=0.5)]),
    "wrong-output": ([row(**INVALID)], [row(output_check="unchecked", output_error=None)]),
    "unrepeatable-output": ([row(**INVALID, output_repeatable=False, output_spread=0.4)], [row(**INVALID)]),
}


def codes(rows):
    return [finding.code for finding in explain(rows)]


@pytest.mark.parametrize("code", TITLES)
def test_a_rule_fires_and_keeps_quiet(code):
    fires, quiet = CASES[code]
    assert code in codes(fires)
    assert code not in codes(quiet)


def test_healthy_data_gets_no_warning():
    rows = [
        row(precision=p, batch_size=b, latency_p50_ms=ms * b**0.3)
        for p, ms in (("fp32", 2), ("fp16", 1))
        for b in (1, 8)
    ]
    assert codes(rows) == ["io-precision"]


@pytest.mark.parametrize(
    "unlike",
    [
        {"device": "Other"},
        {"item_shapes": "input:3x64x64"},
        {"model_hash": "c"},
        {"backend_version": "9"},
        {"cuda_graph": False},
    ],
)
def test_only_like_is_compared_with_like(unlike):
    assert "no-precision-gain" not in codes([row(), row(**FP32, **unlike)])


def test_wide_error_bars_prove_nothing():
    assert "no-precision-gain" not in codes([row(latency_p50_low_ms=0.3, latency_p50_high_ms=1.7), row(**FP32)])


def test_ten_cases_with_one_cause_are_one_finding_and_problems_come_first():
    rows = [row(**FP32, model=f"m{number}", other_processes=1) for number in range(10)] + [row(**FP32, **INVALID)]
    assert [(finding.code, len(finding.cases)) for finding in explain(rows)] == [
        ("wrong-output", 1),
        ("shared-gpu", 10),
    ]
    assert [len(finding.cases) for finding in explain(rows, about={rows[0].id})] == [1]


def test_a_suggested_command_does_not_measure_today_s_model_under_an_old_commit():
    stored = row(command="trt-collect run m.onnx --tag commit=4f2a --tag=job=7 --track pr")
    assert command_with(stored, {"--batch": "8"}) == "trt-collect run m.onnx --track pr --batch 8"


def test_a_stored_command_can_only_ever_be_arguments():
    stored = "trt-collect run 'a; rm x.onnx' --precision fp16 --quick --tag k=v $(id)"
    assert shlex.split(build_command(row(command=stored)))[2:] == [
        "a; rm x.onnx",
        "--precision",
        "fp16",
        "$(id)",
        "--output",
        "model.engine",
    ]
    assert "'$(id)'" in build_command(row(command=stored))
    assert build_command(row(command="rm -r x")) is None


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("no-precision-gain", "launches kernels one by one"),
        ("io-precision", "takes and gives FP32 buffers"),
        ("batch-scaling", "already full"),
        ("unstable", "Another process"),
        ("cold-start", "compiles its kernels"),
    ],
)
def test_the_five_questions_are_answered_from_the_reference_rows(code, words):
    findings = explain(open_store(EXAMPLE).rows())
    assert any(words in f"{each.message} {each.cause} {each.next_step}" for each in findings if each.code == code)


@pytest.mark.parametrize(("error", "lines"), [(0.036, 0), (0.3, 1)])
def test_executions_that_disagree_cite_no_error_that_passes(error, lines):
    wrong = row(**INVALID | {"output_repeatable": False, "output_error": error, "output_tolerance": 0.06})
    (finding,) = (each for each in explain([wrong]) if each.code == "unrepeatable-output")
    assert sum(line.startswith("Worst") for line in finding.evidence) == lines
    assert "The check says: The outputs are off." in finding.evidence


def test_a_row_beside_another_process_does_not_lead_a_finding():
    disturbed = row(**PLAIN | {"probe_latency_p50_ms": 0.2}, batch_size=2, other_processes=1)
    quiet = row(**PLAIN)
    (finding,) = (each for each in explain([disturbed, quiet]) if each.code == "launch-bound")
    assert [case.id for case in finding.cases] == [quiet.id, disturbed.id]


@pytest.mark.parametrize("stage", STARTUP_STAGES)
def test_a_cold_start_names_its_costliest_stage(stage):
    stages = dict.fromkeys(STARTUP_STAGES, 10.0) | {stage: 700.0}
    rows = [row(), row(phase="cold", time_to_first_result_ms=760.0, **stages)]
    (finding,) = (each for each in explain(rows) if each.code == "cold-start")
    name = stage.removesuffix("_ms").replace("_", " ")
    assert finding.message.lower().endswith(f"the costliest stage is {name}, 700 ms.")
    assert "The largest part is" in finding.cause


@pytest.mark.parametrize(("batch_2_ms", "is_explained"), [(2.0, True), (5.3, False)])
def test_a_full_device_explains_no_more_than_the_same_time_for_each_item(batch_2_ms, is_explained):
    found = explain([row(batch_size=1, latency_p50_ms=1.0), row(batch_size=2, latency_p50_ms=batch_2_ms)])
    assert [bool(each.cause) for each in found if each.code == "batch-scaling"] == [is_explained]
