"""Our FP16 conversion beside ModelOpt's AutoCast, on models that overflow. It needs nvidia-modelopt[onnx], and no GPU.

python -m tests.benchmarks.fp16_beside_autocast FOLDER    (made by tests.benchmarks.trained)

Both see the same items. Both graphs are judged on them in true 16-bit rounding, as is a conversion with no safeguards.
Each is timed as a call in this process, and `tune` and AutoCast also as whole commands. Every time, the cache is empty.
"""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnx
from modelopt.onnx.autocast import convert_to_mixed_precision

from tests import fragile_models
from tests.benchmarks.gpu_runs import cpu_seconds, empty_cache, verdict
from tests.cli import collect
from trtscope_collector.backends.interface import Platform
from trtscope_collector.cache import Cache
from trtscope_collector.measure.plan import Plan, fitted_binding
from trtscope_collector.measure.workers.survey import inspect_model
from trtscope_collector.models.graph.graph import Graph
from trtscope_collector.models.graph.runtime import Session
from trtscope_collector.models.graph.wiring import Wiring
from trtscope_collector.models.shapes import bind_shapes
from trtscope_collector.models.source import open_model
from trtscope_collector.precision.convert import convert_model
from trtscope_collector.precision.half.rewrite import to_half
from trtscope_collector.precision.half.safeguards import Safeguards
from trtscope_collector.precision.rounding import with_true_rounding
from trtscope_collector.precision.tuning.limits import Limits
from trtscope_collector.precision.tuning.trials import find_nodes
from trtscope_results.capabilities import TENSORRT
from trtscope_results.settings.case import Case

TRAINED = ("t5-small", "flan-t5-small")
ROUNDS = 3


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


def fp16_case(path, items):
    return Case(model=str(path), name="", precision="fp16", eval=str(items), batch=1)


def default(path, items, target, max_error):
    cache, case = Cache.from_environment(), fp16_case(path, items)
    model = open_model(case.model, cache)
    return Path(convert_model(model, case, bind_shapes(model.inputs, case), cache).path)


def tune(path, items, target, max_error):
    """What the command's workers do: read the model, run the reference, search, check all the items, and save."""
    cache, case = Cache.from_environment(), fp16_case(path, items)
    inspected = inspect_model(case, TENSORRT.name, cache)
    plan = Plan(case, Platform(backend=TENSORRT.name, version=""), inspected, fitted_binding(inspected.model, case))
    return Path(find_nodes(plan, [case], Limits(max_error, None), cache).converted.path)


def tune_command(path, items, target, max_error):
    collect("tune", path, "--precision", "fp16", "--max-error", max_error, "--eval", items, "--output", target)
    return target


def autocast(path, items, target, max_error):
    options = {"keep_io_types": True, "calibration_data": str(items), "providers": ["cpu"]}
    onnx.save(convert_to_mixed_precision(str(path), **options), target)
    return target


def autocast_command(path, items, target, max_error):
    flags = ["--onnx_path", path, "--output_path", target, "--calibration_data", items, "--providers", "cpu"]
    command = [sys.executable, "-m", "modelopt.onnx.autocast", *flags, "--keep_io_types"]
    subprocess.run(command, check=True, capture_output=True)
    return target


def compare(path, items):
    data = dict(np.load(items))
    (expected,), plain = Session(str(path)).run(data).values(), Graph.load(path)
    to_half(plain, "fp16", (), native_io=False, safeguards=Safeguards())
    print(f"{path.stem}: error {judge(plain, data, expected)[0]:.3g} with no safeguards")

    def timed(convert, max_error=None):
        with empty_cache() as scratch:
            start, cpu = time.perf_counter(), cpu_seconds()
            converted = convert(path, items, scratch / "converted.onnx", max_error)
            seconds, cpu = time.perf_counter() - start, cpu_seconds() - cpu
            error, wide, by_item = judge(Graph.load(converted), data, expected)
        return error, wide, seconds, cpu, np.median(by_item), by_item.max()

    limit, ways = timed(autocast)[0], (autocast, default, tune, autocast_command, tune_command)
    rounds = np.array([[timed(convert, limit) for convert in ways] for _ in range(ROUNDS)])
    medians = dict(zip(ways, np.median(rounds, 0), strict=True))
    for convert, times in zip(ways, rounds[:, :, 2].T, strict=True):
        error, wide, seconds, cpu, median, worst = medians[convert]
        print(
            f"  {convert.__name__}: error {error:.3g} (median item {median:.3g}, worst {worst:.3g}), {wide:.0f} in"
            f" FP32, {seconds:.2f} s (from {times.min():.2f} to {times.max():.2f}; {cpu:.2f} s of CPU)"
        )
    for ours, theirs in ((default, autocast), (tune, autocast), (tune_command, autocast_command)):
        pairs = zip(("error", "nodes", "time"), medians[ours], medians[theirs], strict=False)
        print(f"  {ours.__name__}:", ", ".join(f"{what} {verdict(a <= b)}" for what, a, b in pairs), flush=True)


if __name__ == "__main__":
    with empty_cache() as scratch:
        np.savez(scratch / "items.npz", x=fragile_models.items(0, 32))
        compare(fragile_models.rms_norm(scratch), scratch / "items.npz")
        for name in TRAINED:
            compare(Path(sys.argv[1], f"{name}.onnx"), Path(sys.argv[1], f"{name}-eval.npz"))
