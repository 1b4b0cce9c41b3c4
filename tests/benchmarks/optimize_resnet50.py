"""The README's `optimize`, on trained ResNet-50 and 500 photos, from an empty cache.

python -m tests.benchmarks.optimize_resnet50 PHOTOS [more flags]      (tests.benchmarks.photos makes that folder)
"""

import sys

from tests.benchmarks.gpu_runs import empty_cache, timed, verdict

TARGET_S = 180

if __name__ == "__main__":
    with empty_cache() as scratch:
        flags = "--eval", *sys.argv[1:], "--p99-ms=3", "--output", scratch / "deploy"
        found, seconds = timed("optimize", "hf:microsoft/resnet-50", *flags)
    print(f"{found['summary']}\n{len(found['tried'])} engines, in {seconds:.0f} s  {verdict(seconds <= TARGET_S)}")
    sys.exit(not found["best"])
