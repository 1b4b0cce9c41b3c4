"""Eight separate runs of ResNet-50 in FP16 at batch 1, ours and Polygraphy's in turn, and our verdicts on each pair.

python -m tests.benchmarks.steadiness [CHECKOUT]

The spread differs between GPUs. Given a checkout of another version of trtscope, it runs that in turn too.
"""

import itertools
import json
import subprocess
import sys
from collections import Counter

from collector.stats.percentiles import median
from collector.stats.verdict import Estimate, judge
from tests.benchmarks.gpu_runs import converted_resnet50, empty_cache, hardware, run_ours, run_polygraphy, verdict

RUNS, CASE = 8, ("builtin:resnet50", "--precision=fp16")


def polygraphy_p50_ms(model, folder):
    from polygraphy.comparator import RunResults

    run_polygraphy(model, 1, 500, "--save-outputs", folder / "runs.json")
    ((_, iterations),) = RunResults.load(str(folder / "runs.json")).items()
    return 1000 * median([each.runtime for each in iterations])


def compute_p50_ms_of(checkout):
    done = subprocess.run(
        [sys.executable, "-m", "collector", "run", *CASE, "--json"], cwd=checkout, capture_output=True, check=True
    )
    return next(row["compute_p50_ms"] for row in json.loads(done.stdout)["rows"] if row["phase"] == "warm")


def spread(label, values):
    share = (max(values) - min(values)) / median(values)
    print(f"{label:<22} {min(values):.4f} to {max(values):.4f} ms, a spread of {share:.2%}")
    return share


def verdicts(rows, scale):
    def estimate(row, by):
        return Estimate(*(by * row[f"latency_p50{end}_ms"] for end in ("", "_low", "_high")), row["process_count"])

    return Counter(judge(estimate(a, 1), estimate(b, scale)).verdict for a, b in itertools.combinations(rows, 2))


def main():
    rows, theirs, others = [], [], {checkout: [] for checkout in sys.argv[1:]}
    with empty_cache() as folder:
        model = converted_resnet50("fp16")
        for _ in range(RUNS):
            theirs.append(polygraphy_p50_ms(model, folder))
            rows += [row for row in run_ours(*CASE)[0] if row["phase"] == "warm"]
            for checkout, found_ms in others.items():
                found_ms.append(compute_p50_ms_of(checkout))
    print(hardware(rows[0]))
    ours, peer = spread("Our latency p50", [row["latency_p50_ms"] for row in rows]), spread("Polygraphy's p50", theirs)
    print(f"Ours is {ours / peer:.2f} of Polygraphy's  {verdict(ours <= peer / 5)}")
    print(verdict(spread("Our compute p50", [row["compute_p50_ms"] for row in rows]) < 0.003))
    for checkout, found_ms in others.items():
        spread(f"Compute p50 of {checkout}", found_ms)
    equal, scaled = verdicts(rows, 1), verdicts(rows, 1.05)
    print(f"The pairs: {dict(equal)}  {verdict(equal['faster'] + equal['slower'] <= 1)}")
    print(f"With one side scaled by 5%: {dict(scaled)}  {verdict(scaled['slower'] >= 26)}")


if __name__ == "__main__":
    main()
