"""`optimize` beside the full grid, each from an empty cache and store, and its winner's rate in fresh runs.

python -m tests.benchmarks.optimize_beside_grid [MODEL=P99_MS ...] [--runs 10] [-- --FLAG=VALUE, for both]
"""

import argparse
import sys
from pathlib import Path

from tests.benchmarks.fresh_runs import fresh_runs
from tests.benchmarks.gpu_runs import empty_cache, hardware, served_trial, timed, verdict
from trtscope_results.choice.choose import choose
from trtscope_results.choice.serving_advice import load_label
from trtscope_results.store.store import open_store

MODELS = ["builtin:encoder=1.5", "builtin:resnet50=3"]
FRESH_RUN_S = 2


def sweep(options):
    return "--precision", options.precision, "--batch", options.batch, "--streams", options.streams


def store_for(model, name, options, scratch):
    return Path(options.keep or scratch, f"{model.rpartition(':')[2]}-{name}")


def highest_of_the_grid(model, p99_ms, options, flags):
    """The grid's rates are from one process each, as a user's would be. The winner's is confirmed in several."""
    with empty_cache() as scratch:
        store = store_for(model, "grid", options, scratch)
        asked = *sweep(options), "--gather", "--p99-ms", p99_ms, "--quick", "--phases=warm", *flags
        found, seconds = timed("run", model, *asked, "--results", store)
        (choice,) = choose(open_store(store).rows(), p99_ms)
    print(f"The grid on {hardware(found['rows'][0])}, in {seconds:.0f} s")
    for each in choice.serving.sizings:
        print(f"  {load_label(each.row)}: {each.held_per_s:,.0f}")
    for each in choice.serving.apart:
        print(f"  {load_label(each.row)}: {each.code}, at {each.row.offered_per_s}")
    return max(each.held_per_s for each in choice.serving.sizings), seconds


def held_runs(model, best, p99_ms, count, flags):
    """Count the fresh runs of the winner's engine, at its rate, that are right and within the p99."""
    setting = [f"--{name}={best[name]}" for name in ("precision", "io_precision", "streams")]
    setting += [f"--batch={best['batch_size']}", f"--gather={'on' if best['gather'] else 'off'}"]
    trial = served_trial(model, *setting, "--phases=warm", "--duration=0.05", *flags)
    runs = list(fresh_runs(trial, best["streams"], [(best["held_per_s"], FRESH_RUN_S)], count))
    print("Fresh runs:", ", ".join(f"{found_ms:.2f} ms ({check})" for check, (found_ms,) in runs))
    return sum(check == "pass" and found_ms <= p99_ms for check, (found_ms,) in runs)


def benchmark(model, p99_ms, options, flags):
    with empty_cache() as scratch:
        asked = "--p99-ms", p99_ms, *(sweep(options) if options.narrow else ()), *flags
        places = "--output", scratch / "deploy", "--results", store_for(model, "optimize", options, scratch)
        found, ours_s = timed("optimize", model, *asked, *places)
        print(f"{found['summary']}In {ours_s:.0f} s")
        assert found["best"], "It found nothing."
        held = held_runs(model, found["best"], p99_ms, options.runs, flags)
    print(f"The rate held in {held} of {options.runs} fresh runs  {verdict(held >= 0.9 * options.runs)}")
    most_per_s, grid_s = highest_of_the_grid(model, p99_ms, options, flags)
    share = found["best"]["held_per_s"] / most_per_s
    print(f"Rate: {share:.2f} of the grid's highest  {verdict(share >= 0.95)}")
    print(f"Time: {ours_s / grid_s:.2f} of the grid's  {verdict(ours_s <= grid_s / 4)}\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS)
    parser.add_argument("--precision", default="fp32,fp16,bf16", help="The grid's.")
    parser.add_argument("--batch", default="1,4,16,32", help="The grid's.")
    parser.add_argument("--streams", default="1,2,4", help="The grid's.")
    parser.add_argument("--narrow", action="store_true", help="Hold `optimize` to the grid's settings.")
    parser.add_argument("--keep", help="A new folder, in which to keep the stores.")
    parser.add_argument("--runs", type=int, default=10)
    end = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    options = parser.parse_args(sys.argv[1:end])
    for each in options.models:
        model, _, p99_ms = each.rpartition("=")
        benchmark(model, float(p99_ms), options, sys.argv[end + 1 :])


if __name__ == "__main__":
    main()
