import pytest

from tests.rows import INVALID
from tests.rows import make_row as row
from trtscope_results.findings.ranking import explain
from trtscope_results.store.schema import IoTensor


def finding(code, *rows):
    return next(each for each in explain(rows) if each.code == code)


def test_a_wrong_output_gives_the_tune_command():
    command = "trt-collect run m.onnx --precision int8 --calibration c.npz --eval e.npz --track pr --quick"
    wrong = row(**INVALID, precision="int8", command=command, output_tolerance=0.25, eval_file="e.npz")
    assert finding("wrong-output", wrong, row(precision="fp32")).command == (
        "trt-collect tune m.onnx --calibration c.npz --eval e.npz --precision int8 --max-error 0.25 --output tuned.onnx"
    )


def test_a_wrong_output_names_the_loss_that_narrowed_its_tolerance():
    def evidence(loss):
        quality = {"quality_loss_low_percent": loss - 1.8, "quality_loss_high_percent": loss + 1.8}
        wrong = row(**INVALID, **quality, precision="fp8", quality_metric="top-1", quality_loss_percent=loss)
        return " ".join(finding("wrong-output", wrong).evidence)

    assert "It loses 1.08% of FP32's top-1, past --max-loss (too few items to tell). Within that," in evidence(1.08)
    assert "It loses 5.00% of FP32's top-1, past --max-loss. " in evidence(5.0)
    assert "--max-loss" not in evidence(0.54)


def test_tune_is_not_offered_for_a_fault_against_another_model():
    wrong = row(**INVALID, command="trt-collect run m.onnx --reference good.onnx", reference_hash="f" * 64)
    assert finding("wrong-output", wrong, row(precision="fp32")).command is None


def test_a_file_that_came_quantized_is_sent_back_to_its_original():
    found = finding("wrong-output", row(**INVALID, precision="int8", precision_method="as_given"))
    assert found.command is None and "FP32 original" in found.next_step


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("data", [{}, {"inputs_file": "a.npz"}, {"eval_file": "a.npz"}])
def test_real_data_is_advised_only_where_there_was_none(precision, data):
    rows = [row(**INVALID, **data, precision=precision), row(**data, precision="fp32", batch_size=1)]
    assert ("real data" in finding("wrong-output", *rows[: 1 + (precision == "fp16")]).next_step) == (not data)


def test_slow_8_bits_are_laid_on_the_runtime():
    runtime = {"backend": "tensorrt-rtx", "backend_version": "1.6"}
    times = {"int8": 2.0, "fp32": 2.0, "fp16": 1.0}
    rows = [row(**runtime, precision=precision, latency_p50_ms=ms) for precision, ms in times.items()]
    found = finding("no-precision-gain", *rows)
    assert "TensorRT-RTX 1.6" in " ".join(found.evidence) and "FP16 with TensorRT-RTX 1.6" in found.next_step


def test_a_wrong_fp32_row_is_not_told_to_measure_fp32():
    wrong = row(**INVALID, precision="fp32", output_nonfinite=3, output_repeatable=False)
    assert finding("wrong-output", wrong).next_step.startswith("FP32 fails the check")


def test_fp32_is_advised_only_if_no_host_with_that_device_has_it():
    wrong, elsewhere = row(**INVALID), {"precision": "fp32", "host": "other", "driver_version": "590"}
    found = finding("wrong-output", wrong, row(**elsewhere))
    assert "passes in FP32" in found.cause and "on the host other" in found.evidence[-1]
    assert "Measure FP32" not in found.next_step
    assert "Measure FP32" in finding("wrong-output", wrong, row(**elsewhere, device="Other GPU")).next_step


def test_real_data_is_not_advised_where_another_run_had_it():
    evaluated = row(batch_size=8, checked_on="eval", eval_file="e.npz", eval_items=9)
    found = finding("wrong-output", row(**INVALID, checked_on="generated"), evaluated)
    assert "--eval" not in found.next_step and "On e.npz, in the run 00000000, it passed" in " ".join(found.evidence)


def test_calibration_is_not_advised_where_it_was_done():
    rough = row(**INVALID, precision="int8", timing_only=True)
    assert "--calibration" in finding("wrong-output", rough).next_step
    calibrated = row(precision="int8", calibration_file="c.npz")
    assert "--calibration" not in finding("wrong-output", rough, calibrated).next_step


def test_integer_inputs_are_not_called_fp32():
    tensors = [
        IoTensor(name="ids", direction="input", dtype="int64"),
        IoTensor(name="y", direction="output", dtype="fp32"),
    ]
    assert finding("io-precision", row(io_tensors=tensors)).message.endswith(
        "takes INT64 buffers and gives FP32 buffers."
    )
