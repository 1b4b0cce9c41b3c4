"""How long `trt-collect --help` takes.

python -m tests.benchmarks.help_time
"""

import statistics
import timeit

from tests.cli import collect

if __name__ == "__main__":
    print(f"The median of 21: {statistics.median(timeit.repeat(lambda: collect('--help'), number=1, repeat=21)):.3f} s")
