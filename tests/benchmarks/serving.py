"""ResNet-50 in FP16 at batch 1: what streams add, how late the generator is, and whether a found rate holds.

python -m tests.benchmarks.serving [more flags for `trt-collect run`]
"""

import sys

from tests.benchmarks.fresh_runs import fresh_runs
from tests.benchmarks.gpu_runs import empty_cache, hardware, run_ours, search_ours, served_trial, verdict

CASE = ("builtin:resnet50", "--precision=fp16", "--phases=warm", *sys.argv[1:])
BUDGET_MS, STREAMS, RUNS = 2, 4, 10


def main():
    with empty_cache():
        rows, _ = run_ours(*CASE, "--streams=1,8")
        one, eight = (row["served_per_s"] for row in rows if row["phase"] == "load")
        print(hardware(rows[0]))
        print(
            f"1 and 8 streams: {one:,.0f} and {eight:,.0f} a second, {eight / one:.2f}x  {verdict(eight >= 3.3 * one)}"
        )

        searched, seconds = search_ours(*CASE, f"--streams={STREAMS}", f"--p99-ms={BUDGET_MS}")
        rate, late_us = searched[-1].offered_per_s, [1000 * row.generator_late_p99_ms for row in searched]
        print(f"{rate:,.0f} a second within {BUDGET_MS} ms, found in {seconds:.1f} s  {verdict(seconds < 30)}")
        print(f"Its outputs are {searched[-1].status}. {searched[-1].error or ''}")
        print(f"Generator late by {min(late_us):.0f} to {max(late_us):.0f} us at p99  {verdict(max(late_us) < 60)}")

        trial = served_trial(*CASE, "--duration=0.05")
        runs = [p99s_ms for _, p99s_ms in fresh_runs(trial, STREAMS, [(rate, 2), (1.2 * rate, 1)], RUNS)]
    for share, found_ms, allowed in zip((1, 1.2), zip(*runs, strict=True), (range(9, 11), range(2)), strict=True):
        held = sum(each <= BUDGET_MS for each in found_ms)
        shown = ", ".join(f"{each:.2f}" for each in found_ms)
        print(f"{share} times that rate holds in {held} of {RUNS} fresh runs ({shown})  {verdict(held in allowed)}")


if __name__ == "__main__":
    main()
