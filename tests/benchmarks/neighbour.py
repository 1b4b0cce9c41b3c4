"""Use the GPU in bursts, as another team's job would, until this process is stopped.

python -m tests.benchmarks.neighbour
"""

import time

from tests.benchmarks.truth import time_spin_ms

if __name__ == "__main__":
    while True:
        time_spin_ms(0.7)
        time.sleep(0.6)
