"""Writers, compactors and a reader on one store, with kills at random moments. Is any row or note lost, or seen twice?

python -m tests.benchmarks.kills [--s3] [--compactors 2]
"""

import argparse
import itertools
import multiprocessing
import os
import random
import tempfile
import time
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from tests.rows import make_row
from tests.s3 import BUCKET, s3_server
from trtscope_dashboard.queries.noting import Draft, add_note
from trtscope_dashboard.queries.reader import Reader
from trtscope_results.store import survey
from trtscope_results.store.compaction import compact_store
from trtscope_results.store.notes import NOTES_FOLDER
from trtscope_results.store.store import TOKEN_NAME, is_data_file, open_store

PHASES = ("cold", "warm", "idle")

# Far below the real limit, so that files fill up and compactions have several outputs.
FULL_ROWS = 150

# More than a fleet's pace, yet slow enough for compactions to finish on two cores.
MEAN_WRITE_PAUSE_S = 0.3
MEAN_NOTE_PAUSE_S = 0.05
MEAN_KILL_PAUSE_S = 0.5


@dataclass
class Outcome:
    kills: Counter = field(default_factory=Counter)
    finished_rows: int = 0
    finished_notes: int = 0
    queries: int = 0
    files_merged_away: int = 0
    faults: Counter = field(default_factory=Counter)


def write_for_ever(location, journal):
    store = open_store(location)
    while True:
        case_id = uuid.uuid4().hex
        store.append(
            [make_row(id=f"{case_id}-{phase}", case_id=case_id, run_id=case_id, phase=phase) for phase in PHASES]
        )
        with journal.open("a") as file:
            file.write(f"{case_id}\n")
        time.sleep(random.uniform(0, 2 * MEAN_WRITE_PAUSE_S))


def note_for_ever(location, journal):
    """Notes on a run that is not in the store, so that every row still counts."""
    store = open_store(location)
    while True:
        note = add_note(store, Draft("retract", "A run", {"run_id": uuid.uuid4().hex}), "why " * 1000)
        with journal.with_suffix(".notes").open("a") as file:
            file.write(f"{note.id}\n")
        time.sleep(random.uniform(0, 2 * MEAN_NOTE_PAUSE_S))


def compact_for_ever(location, journal):
    survey.FULL_ROWS = FULL_ROWS
    while True:
        if compact_store(open_store(location)).left_alone:
            raise RuntimeError("A file was damaged.")


def finished_ids(journal):
    return {f"{case_id}-{phase}" for case_id in journal.read_text().split("\n")[:-1] for phase in PHASES}


def finished_notes(journal):
    return set(journal.with_suffix(".notes").read_text().split("\n")[:-1])


def note_faults(reader, expected_ids):
    lost = expected_ids - {note.id for note in reader.notes.all}
    return +Counter(notes_lost=len(lost), notes_damaged=len(reader.skipped_notes))


def faults_in(seen_ids, expected_ids):
    cases = Counter(row_id.partition("-")[0] for row_id in set(seen_ids))
    return +Counter(
        lost=len(expected_ids - set(seen_ids)),
        seen_twice=len(seen_ids) - len(set(seen_ids)),
        half_cases=sum(count != len(PHASES) for count in cases.values()),
    )


def run(location, journal, *, writers=8, compactors=1, kills=100, seed=0):
    journal.touch()
    journal.with_suffix(".notes").touch()
    store, outcome = open_store(location), Outcome()
    store.check_writable()
    with ThreadPoolExecutor(1) as pool:
        jobs = [write_for_ever] * writers + [compact_for_ever] * compactors + [note_for_ever]
        killing = pool.submit(_kill_at_random, jobs, (location, journal), kills, random.Random(seed))
        _read_until(killing.done, store, journal, outcome)
        outcome.kills, crashes = killing.result()
    outcome.faults += Counter(crashes=crashes)
    outcome.finished_rows = len(finished_ids(journal))
    outcome.finished_notes = len(finished_notes(journal))

    compact_store(store)
    in_plain_glob = []
    for file in store.files():
        with store.open_parquet(file) as reader:
            in_plain_glob += reader.read(["id"])["id"].to_pylist()
    others = [file for file in store.disk.entries(store.root).files if not is_data_file(file)]
    outcome.faults += faults_in(in_plain_glob, finished_ids(journal))
    others += [
        file for file in store.disk.entries(f"{store.root}/{NOTES_FOLDER}").files if not file.path.endswith(".json")
    ]
    outcome.faults += note_faults(Reader(store), finished_notes(journal))
    outcome.faults += Counter(leftovers=sum(not file.path.endswith(TOKEN_NAME) for file in others))
    return outcome


def _kill_at_random(jobs, arguments, kills, chance):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(
        ["trtscope_results.store.compaction", "trtscope_dashboard.queries.noting", "tests.rows", "tests.s3"]
    )

    def start(job):
        process = context.Process(target=job, args=arguments, daemon=True)
        process.start()
        return process

    def had_crashed(process):
        process.kill()
        process.join()
        return process.exitcode != -9

    names = {write_for_ever: "writers", compact_for_ever: "compactors", note_for_ever: "note writers"}
    processes, counts, crashes = [start(job) for job in jobs], Counter(), 0
    try:
        for kind in itertools.islice(itertools.cycle(names), kills):
            time.sleep(chance.expovariate(1 / MEAN_KILL_PAUSE_S))
            victim = chance.choice([place for place, job in enumerate(jobs) if job is kind])
            crashes += had_crashed(processes[victim])
            processes[victim] = start(kind)
            counts[names[kind]] += 1
    finally:
        crashes += sum(map(had_crashed, processes))
    return counts, crashes


def _read_until(is_over, store, journal, outcome):
    """By turns as a dashboard that stays open, as a command, and as the collector."""
    staying, paths_seen = Reader(store), set()

    def refreshed():
        expected_notes = finished_notes(journal)
        staying.refresh()
        outcome.faults += note_faults(staying, expected_notes)
        paths_seen.update(file.path for file in staying.files)
        return staying.history()["id"].tolist()

    ways = [refreshed, lambda: Reader(store).history()["id"].tolist(), lambda: store.read(["id"])["id"].to_pylist()]
    for read in itertools.cycle(ways):
        if is_over():
            break
        expected = finished_ids(journal)
        outcome.queries += 1
        try:
            seen = read()
            outcome.faults += faults_in(seen, expected)
        except Exception as error:
            outcome.faults[f"failed query: {error!r}"] += 1
    outcome.files_merged_away = len(paths_seen - {file.path for file in store.files()})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--s3", action="store_true", help="use an S3 server on loopback")
    for name, default in {"writers": 8, "compactors": 1, "kills": 100, "seed": 0}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = vars(parser.parse_args())
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        location = str(folder / "store")
        if options.pop("s3"):
            for name in [name for name in os.environ if name.startswith("AWS_")]:
                del os.environ[name]
            os.environ.update(stack.enter_context(s3_server(folder)))
            location = f"s3://{BUCKET}/store"
        outcome = run(location, folder / "journal", **options)
    for name, value in vars(outcome).items():
        print(f"{name.replace('_', ' ')}: {dict(value) or 'none' if isinstance(value, Counter) else value}")
    raise SystemExit(bool(outcome.faults))


if __name__ == "__main__":
    main()
