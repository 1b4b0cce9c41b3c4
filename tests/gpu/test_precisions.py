import pytest

from tests.cli import measure


@pytest.mark.parametrize(
    ("model", "precision", "allowed"),
    [("resnet50", "fp16", 0.01), ("resnet50", "bf16", 0.03), ("resnet50", "fp8", 0.2), ("encoder", "int8", 0.1)],
)
def test_outputs_are_close_and_the_layers_have_the_precision(platform, model, precision, allowed):
    if float(platform.compute_capability) < {"bf16": 8.0, "fp8": 8.9}.get(precision, 0):
        pytest.skip(f"This GPU has no {precision}.")
    (row,) = measure(f"builtin:{model}", "--precision", precision)
    assert 0 < row["output_error"] < allowed
    assert row[f"{precision}_time_share"] > 0.3
    assert row["timing_only"] == (precision in ("int8", "fp8"))
