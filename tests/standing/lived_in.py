"""Seeded stores as a team leaves them: nightly runs on several hosts, with faults, loads, experiments and notes."""

import random
from datetime import datetime, timedelta, timezone

from msgspec.structs import replace

from tests.notes import make_note
from tests.rows import INVALID, failure, load_row, make_row, unopened
from trtscope_results.store.json_files import add_json
from trtscope_results.store.notes import NOTES_FOLDER, Mark
from trtscope_results.store.series import series_id

NOW = datetime.now(timezone.utc)
HOSTS = {"a": "GPU A", "b": "GPU A", "c": "GPU B"}
SETTINGS = [("fp32", 1), ("fp16", 1), ("fp16", 8), ("int8", 1)]
DATA = [
    *[{}] * 5,
    {"eval_file": "e.npz", "eval_hash": "1", "eval_items": 100, "eval_agreement": 0.99},
    {"eval_file": "e.npz", "eval_hash": "2", "eval_items": 200, "eval_agreement": 0.95, "eval_accuracy": 0.8},
    {"eval_file": "e.npz", "eval_hash": "4", "eval_items": 300, "quality_loss_percent": 2.0},
    {"max_loss_percent": 5.0},
    {"inputs_file": "i.npz", "inputs_hash": "3"},
    *[{"output_check": "unchecked", "output_error": None}] * 3,
    {"output_tolerance": 0.5},
    {"track": "pr-7"},
]


def fill(store, seeds):
    """Each seed has a model of its own."""
    rows = []
    for seed in seeds:
        chance = random.Random(seed)
        own = _rows(f"net{seed}", chance)
        rows += [replace(row, id=f"{chance.getrandbits(64):016x}") for row in own]
        for note in _notes(rows[-len(own) :], chance):
            add_json(store, NOTES_FOLDER, note.id, note)
        rows += _baselines(rows[-len(own) :], chance)
    store.append(rows)
    return rows


def _rows(model, chance):
    rows, software = [], {"model_hash": "1" * 64, "driver_version": "580"}
    is_from_hub = chance.random() < 0.4
    for days in (200, 120, 20, 9, 3, 2, 1):
        for column in software:
            if chance.random() < 0.08:
                software[column] += "1"
        for hour, (host, device) in enumerate(HOSTS.items()):
            if chance.random() < 0.55 and (rows or days > 1):
                continue
            run = {"model": model, "host": host, "device": device, "run_id": f"{chance.getrandbits(64):016x}"}
            run["measured_at"] = NOW - timedelta(days=days, hours=hour)
            if chance.random() < 0.06:
                rows.append(unopened(days, **run))
                continue
            data = chance.choice(DATA)
            export = {
                "model_revision": str(len(software["model_hash"]) // 2),
                "model_hash": software["model_hash"] + host,
            }
            own = software | export if is_from_hub else software
            for precision, batch in chance.sample(SETTINGS, chance.choice([2, 4])):
                rows += _case(run | {"precision": precision, "batch_size": batch}, own, data, chance)
    return rows


def _case(columns, software, data, chance):
    if chance.random() < 0.1:
        status = chance.choice(["failed", "failed", "unsupported"])
        return [failure(0, **columns, model_hash=software["model_hash"], status=status)]
    outcome = chance.choice([*[{}] * 10, INVALID, INVALID | {"output_repeatable": False}])
    warm = make_row(
        **columns | software | data | outcome,
        latency_p50_ms=chance.choice([0.5, 1, 2]),
        engine_hash=f"{columns['model']} {columns['precision']} {columns['batch_size']}",
        timing_only=columns["precision"] == "int8" and chance.random() < 0.3,
    )
    rows = [warm]
    if chance.random() < 0.4:
        rows.append(replace(warm, phase="cold", time_to_first_result_ms=900.0))
    gathers = warm.batch_size > 1 and chance.random() < 0.7
    for streams in chance.choice([[], [], [1], [1, 2, 4]]):
        load = {
            "streams": streams,
            "gather": gathers or None,
            "offered_per_s": 500.0 * streams,
            "soak_s": chance.choice([None, None, 60.0, 600.0]),
        }
        outcome = chance.choice([*[{}] * 10, INVALID, INVALID | {"output_repeatable": False}])
        rows.append(load_row(warm, 500.0 * streams, 2.0, **load | outcome))
    return rows


def _baselines(rows, chance):
    """PyTorch beside some engines, and faster than any."""
    baselines = []
    for row in rows:
        if row.is_timed and row.phase in ("warm", "cold") and row.precision != "int8" and chance.random() < 0.2:
            outcome = chance.choice([*[{"status": "ok", "error": None}] * 5, INVALID])
            own = {"id": f"{chance.getrandbits(64):016x}", "backend": chance.choice(["torch", "torch-compile"])}
            baselines.append(replace(row, **own | outcome, latency_p50_ms=0.1, items_per_s=1e6, engine_hash=None))
    return baselines


def _notes(rows, chance):
    notes = [make_note("retract", run_id=row.run_id) for row in chance.sample(rows, chance.choice([0, 0, 1]))]
    for _ in range(chance.choice([0, 1, 2])):
        column, example = chance.choice(["host", "precision", "phase", "status"]), chance.choice(rows)
        picked = [row for row in rows if getattr(row, column) == getattr(example, column)]
        through = chance.choice([NOW, example.measured_at])
        notes.append(make_note("retire", series=[Mark(each, through) for each in sorted(set(map(series_id, picked)))]))
    return notes
