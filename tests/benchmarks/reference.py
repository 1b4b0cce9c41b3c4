"""Measure the reference results on this GPU, into the store that TRTSCOPE_RESULTS names. Start from an empty cache.

python -m tests.benchmarks.reference DATA HOST_NAME [PART...]

DATA holds `photos/`, which `photos` makes, and `sentences.txt`, which `trained` does. The parts run in the order below.
"""

import contextlib
import os
import shlex
import subprocess
import sys
import time

from tests.cli import ROOT

RESNET, MINILM = "hf:microsoft/resnet-50", "hf:sentence-transformers/all-MiniLM-L6-v2"
ON_PHOTOS, ON_SENTENCES = f"{RESNET} --eval photos/", f"{MINILM} --eval sentences.txt --dim sequence=64"
BRIEFLY = "--baseline none --duration 0.5"
WARM = f"{BRIEFLY} --phases warm --processes 2"
CLASSIFIER = f"--name classifier --precision fp16 --batch 8 {WARM}"


def run(arguments, command="run"):
    start = time.perf_counter()
    line = [sys.executable, "-m", "trtscope_collector", command, *shlex.split(arguments), "--host-name", sys.argv[2]]
    done = subprocess.run(line, cwd=sys.argv[1], env={**os.environ, "PYTHONPATH": os.pathsep.join(map(str, sys.path))})
    print(f"{time.perf_counter() - start:.0f} s, exit {done.returncode}: trt-collect {command} {arguments}", flush=True)


@contextlib.contextmanager
def a_neighbour():
    with subprocess.Popen([sys.executable, "-m", "tests.benchmarks.neighbour"], cwd=ROOT) as neighbour:
        try:
            yield
        finally:
            neighbour.terminate()


def incident():
    """One name whose model file changes. The run beside a neighbour is one to retract."""
    for _ in range(4):
        run(f"builtin:resnet18 {CLASSIFIER}")
    with a_neighbour():
        run(f"builtin:resnet18 {CLASSIFIER}")
    for _ in range(3):
        run(f"builtin:resnet50 {CLASSIFIER}")


def decoder():
    first_tokens = [f"past=0,sequence={length}" for length in (32, 128, 512)]
    later_tokens = [f"past={length},sequence=1" for length in (128, 512, 2048)]
    run(f"builtin:decoder --precision fp16 --dim '{';'.join(first_tokens + later_tokens)}' {WARM}")


def large_input():
    run(f"builtin:resnet50 --precision fp16 --shapes input:1x3x800x1376 --batch 1,2 --track large-input {WARM}")


def optimize():
    run(f"{ON_PHOTOS} --p99-ms 3 --output deploy/", "optimize")
    run(f"{ON_SENTENCES} --p99-ms 1.5 --output deploy-text/", "optimize")


def starts():
    """Before any other part builds these engines, since a cached one has no start after its build."""
    case = f"{ON_PHOTOS} --precision fp16 --batch 1 {BRIEFLY} --processes 2"
    run(case)
    run(f"{case} --phases cold,idle --runtime-cache --idle-gap 1")


def pytorch():
    """Without cold starts, each of which would import PyTorch. The grid then times these engines more fully."""
    for model in (RESNET, f"{MINILM} --dim sequence=64"):
        run(f"{model} --precision fp16 --batch 1,2,4,8,16 --quick --phases warm")
        run(f"{model} --precision fp16 --batch 32 --quick --phases warm --baseline torch,torch-compile")


def questions():
    for model in (ON_PHOTOS, ON_SENTENCES):
        run(f"{model} --precision fp32,fp16 --batch 1 --cuda-graph off {BRIEFLY} --phases warm")
    with a_neighbour():
        run(f"{RESNET} --precision fp16 --batch 1 --track beside-a-neighbour {WARM} --duration 1.5")
    lengths = "--min-shapes '*:1x16' --opt-shapes '*:1x64' --max-shapes '*:1x256'"
    run(f"{MINILM} --precision fp16 {lengths} {WARM} --phases shape_change")


def grid():
    each = "--precision fp32,fp16,bf16,int8,fp8 --batch 1,2,4,8,16,32 --phases cold --processes 2"
    run(f"{ON_PHOTOS} {each} --baseline none")
    run(f"{ON_SENTENCES} {each} {BRIEFLY}")


PARTS = {part.__name__: part for part in (incident, decoder, large_input, optimize, starts, pytorch, questions, grid)}

if __name__ == "__main__":
    for name in sys.argv[3:] or PARTS:
        PARTS[name]()
