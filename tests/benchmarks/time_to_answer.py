"""A quick sweep of twelve cases from an empty cache, against Polygraphy on models that are converted for it.

python -m tests.benchmarks.time_to_answer
"""

from tests.benchmarks.gpu_runs import converted_resnet50, empty_cache, hardware, run_ours, run_polygraphy, verdict

PRECISIONS = ("fp32", "fp16", "bf16")
ITERATIONS = {1: 500, 2: 300, 8: 150, 32: 50}  # By batch size: no more than fit into our half second of sampling.


def main():
    with empty_cache():
        sweep = ("--precision", ",".join(PRECISIONS), "--batch", ",".join(map(str, ITERATIONS)))
        rows, ours_s = run_ours("builtin:resnet50", *sweep, "--quick")
        models = [converted_resnet50(precision) for precision in PRECISIONS]
        theirs_s = sum(run_polygraphy(model, *effort) for model in models for effort in ITERATIONS.items())
    cold_s = sum(row["time_to_first_result_ms"] or 0 for row in rows) / 1000
    print(hardware(rows[0]))
    print(
        f"Ours {ours_s:.1f} s, Polygraphy {theirs_s:.1f} s: {ours_s / theirs_s:.2f}  {verdict(ours_s <= theirs_s / 2)}"
    )
    print(f"Of ours, the twelve cold starts, each timed alone, took {cold_s:.1f} s.")


if __name__ == "__main__":
    main()
