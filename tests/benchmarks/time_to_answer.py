"""A quick sweep of twelve cases from an empty cache, against Polygraphy on models that are converted for it.

python -m tests.benchmarks.time_to_answer
"""

from tests.benchmarks.gpu_runs import converted_resnet50, empty_cache, hardware, run_ours, run_polygraphy, verdict

PRECISIONS = ("fp32", "fp16", "bf16")
ITERATIONS = {1: 500, 2: 300, 8: 150, 32: 50}  # By batch size: no more than fit into our half second of sampling.


def main():
    with empty_cache():
        sweep = ("--precision", ",".join(PRECISIONS), "--batch", ",".join(map(str, ITERATIONS)))
        rows, ours_s = run_ours("builtin:resnet50", *sweep, "--quick", "--phases=warm")
        print(f"{hardware(rows[0])}: ours took {ours_s:.1f} s")
        theirs_s = 0
        for precision in PRECISIONS:
            model = converted_resnet50(precision)
            for batch, iterations in ITERATIONS.items():
                theirs_s += (seconds := run_polygraphy(model, batch, iterations))
                print(f"Polygraphy, {precision} at batch {batch}: {seconds:.1f} s")
    print(
        f"Ours {ours_s:.1f} s, Polygraphy {theirs_s:.1f} s: {ours_s / theirs_s:.2f}  {verdict(ours_s <= theirs_s / 5)}"
    )
    short = [row for row in rows if row["latency_p50_ms"] < 2]
    with_p99 = sum(row["latency_p99_ms"] is not None for row in short)
    print(f"{with_p99} of the {len(short)} cases under 2 ms have a p99  {verdict(with_p99 == len(short))}")


if __name__ == "__main__":
    main()
