"""Our FP16 conversion beside ModelOpt's AutoCast, on models that overflow. It needs nvidia-modelopt[onnx], and no GPU.

python -m tests.benchmarks.fp16_beside_autocast FOLDER    (made by tests.benchmarks.trained)

Both see the same items. Both graphs are judged on them in true 16-bit rounding, as is a conversion with no safeguards.
"""

import sys
import time
from pathlib import Path

import numpy as np
import onnx
from modelopt.onnx.autocast import convert_to_mixed_precision

from collector.cache import Cache
from collector.case import Case
from collector.models.convert import convert_model
from collector.models.graph import Graph
from collector.models.half import to_half
from collector.models.rounding import with_true_rounding
from collector.models.runtime import Session
from collector.models.safeguards import Safeguards
from collector.models.shapes import bind_shapes
from collector.models.source import open_model
from collector.models.wiring import Wiring
from tests import fragile_models
from tests.benchmarks.gpu_runs import cpu_seconds, empty_cache, verdict
from tests.cli import collect

TRAINED = ("t5-small", "flan-t5-small")


def judge(graph, data, expected):
    """The error, how many nodes other than casts compute on FP32 data, and each item's own error."""
    (found,) = Session.of(with_true_rounding(graph)).run(data).values()
    wiring = Wiring(graph)
    wide = [
        node
        for node in wiring.nodes
        if node.op_type not in ("Cast", "Shape")
        and any(wiring.types.get(name) == onnx.TensorProto.FLOAT for name in wiring.data_inputs(node))
    ]
    wrong, whole = (np.linalg.norm(each.reshape(len(each), -1), axis=1) for each in (found - expected, expected))
    return float(np.linalg.norm(wrong) / np.linalg.norm(whole)), len(wide), wrong / whole


def ours(path, items, scratch):
    cache = Cache.from_environment()
    case = Case(model=str(path), name="", precision="fp16", eval=str(items), batch=1)
    model = open_model(case.model, cache)
    return Path(convert_model(model, case, bind_shapes(model.inputs, case), cache).path)


def autocast(path, items, scratch):
    options = {"keep_io_types": True, "calibration_data": str(items), "providers": ["cpu"]}
    onnx.save(convert_to_mixed_precision(str(path), **options), scratch / "autocast.onnx")
    return scratch / "autocast.onnx"


def tuned(path, items, scratch, max_error):
    flags = ["--precision", "fp16", "--max-error", max_error, "--eval", items, "--output", scratch / "tuned.onnx"]
    collect("tune", path, *flags)
    return scratch / "tuned.onnx"


def compare(path, items, scratch):
    data = dict(np.load(items))
    (expected,), plain = Session(str(path)).run(data).values(), Graph.load(path)
    to_half(plain, "fp16", (), native_io=False, safeguards=Safeguards())
    print(f"{path.stem}: error {judge(plain, data, expected)[0]:.3g} with no safeguards")

    def timed(convert, *more):
        start, cpu = time.perf_counter(), cpu_seconds()
        converted = convert(path, items, scratch, *more)
        seconds, cpu = time.perf_counter() - start, cpu_seconds() - cpu
        error, wide, by_item = judge(Graph.load(converted), data, expected)
        print(
            f"  {convert.__name__}: error {error:.3g} (median item {np.median(by_item):.3g},"
            f" worst {by_item.max():.3g}), {wide} in FP32, {seconds:.2f} s ({cpu:.2f} s of CPU)"
        )
        return error, wide, seconds

    our, their = timed(ours), timed(autocast)
    print(*(f"  {what}: {verdict(a <= b)}" for what, a, b in zip(("error", "nodes", "time"), our, their, strict=True)))
    if our[0] > their[0]:
        timed(tuned, their[0])


if __name__ == "__main__":
    with empty_cache() as scratch:
        np.savez(scratch / "items.npz", x=fragile_models.items(0, 32))
        compare(fragile_models.rms_norm(scratch), scratch / "items.npz", scratch)
        for name in TRAINED:
            compare(Path(sys.argv[1], f"{name}.onnx"), Path(sys.argv[1], f"{name}-eval.npz"), scratch)
