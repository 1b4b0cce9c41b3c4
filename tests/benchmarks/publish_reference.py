"""Add a store's rows to results/reference/, without GPU ids, this host's folders or quoted sentences.

python -m tests.benchmarks.publish_reference STORE

Only warm rows keep their raw timings, since those are most of a row's bytes.
"""

import re
import sys

import msgspec

from tests.cli import EXAMPLE
from trtscope_results.phases import WARM
from trtscope_results.store.store import open_store

RAW_TIMINGS = ("latency_samples_ms", "compute_samples_ms", "process_timing_counts")


def without_folders(command):
    return command and re.sub(r"(?<=[ ='])/\S*/", "", command)


def published(row):
    commands = {name: without_folders(getattr(row, name)) for name in ("command", "trtexec_command")}
    dropped = ["gpu_uuid", *(() if WARM.has(row) else RAW_TIMINGS)]
    if row.task == "embed":
        dropped.append("quality_changes")  # A photo is only named there, but a sentence is quoted.
    return msgspec.structs.replace(row, **commands, **dict.fromkeys(dropped))


if __name__ == "__main__":
    rows = sorted(open_store(sys.argv[1]).rows(), key=lambda row: (row.model, row.precision, row.measured_at))
    assert rows and not any(row.model_path.startswith("/") for row in rows), "Paths of this host would be published."
    reference = open_store(EXAMPLE)
    reference.append([published(row) for row in rows])
    print(f"{len(rows)} rows added, {sum(file.size_bytes for file in reference.files()):,} bytes in all")
