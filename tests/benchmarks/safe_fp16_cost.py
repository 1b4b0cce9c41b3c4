"""What the safeguards cost models that need none: our FP16 beside the same conversion without them. It needs a GPU."""

from tests.benchmarks.gpu_runs import empty_cache, hardware, verdict
from tests.cli import measure
from trtscope_collector.models.builtin import make_builtin
from trtscope_collector.precision.half.rewrite import to_half
from trtscope_collector.precision.half.safeguards import Safeguards

SHAPES = {"resnet50": "input:8x3x224x224", "encoder": "input_ids:8x128"}
SLOWER_BY_UNDER = 0.01

if __name__ == "__main__":
    with empty_cache() as scratch:
        for model, shapes in SHAPES.items():
            graph = make_builtin(model)
            to_half(graph, "fp16", (), native_io=False, safeguards=Safeguards())
            graph.save_whole(scratch, "plain.onnx")
            flags = "--precision=fp16", "--phases=warm", "--duration=0.5", f"--shapes={shapes}"
            safe, plain = measure(f"builtin:{model}", scratch / "plain.onnx", *flags)
            cost = safe["compute_p50_ms"] / plain["compute_p50_ms"] - 1
            print(
                f"{model}: {safe['compute_p50_ms']:.4f} ms with {safe['fp32_node_count']} nodes in FP32, against"
                f" {plain['compute_p50_ms']:.4f} ms: {cost:+.2%}, {verdict(cost < SLOWER_BY_UNDER)}"
            )
    print(hardware(safe))
