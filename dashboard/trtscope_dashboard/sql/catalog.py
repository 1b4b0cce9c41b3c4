"""What each view and each of its columns means, for the SQL page and for docs/columns.md."""

import functools
from dataclasses import dataclass

import duckdb
import msgspec

from trtscope_results.store.schema import Layer, Node
from trtscope_results.store.tables import ARROW_SCHEMA, DESCRIPTIONS
from trtscope_results.views.statements import needed_for, views_sql


@dataclass(frozen=True)
class Column:
    name: str
    type: str
    description: str


@dataclass(frozen=True)
class View:
    name: str
    description: str
    columns: tuple[Column, ...]


VIEWS = {
    "measurements": "Every row once, retracted ones too, with its `series_id` and without the list columns.",
    "latest": "Each series' newest row that is not retracted, failures too. Its columns are those of `measurements`.",
    "standings": "The standing of each row of `latest`, of every phase.",
    "candidates": "The warm rows of `latest`, each with the reason why it is not recommended, if there is one. "
    "Error and accuracy are those of the row's `evidence_id`.",
    "samples": "One row for each raw timing. Filter on `id`: a measurement has thousands.",
    "layers": "One row for each layer of each measured engine.",
    "nodes": "One row for each node of the user's model that a layer computes. `layers.onnx_nodes` has their names.",
    "speedups": "Each timed engine of `latest` against the latest FP32 row with the same work, model file and "
    "software, and against its PyTorch baselines.",
    "notes": "One row for each note: who accepted, retracted, retired or undid what, when and why.",
}

_LAYER, _NODE = (
    {field.name: field.type.__metadata__[0].description for field in msgspec.structs.fields(kind)}
    for kind in (Layer, Node)
)

_DERIVED = {
    "series_id": "Shared by the rows that are comparable over time.",
    "excluded": "NULL if it may be recommended. Else `retired`, `other_track`, `old`, `replaced_model`, `now_fails` or "
    "`measured_again` if it is not current, or `failed`, `unsupported`, `baseline`, `invalid`, "
    "`unchecked`, `timing_only` or `loses_quality`.",
    "standing": "`ok` if it may be recommended, or else why not, such as `retired` or `wrong_on_data`.",
    "evidence_id": "The row whose output check speaks for this one: itself, or one that checked better data.",
    "retracted": "Whether a note has taken the row, or its run, out of every verdict.",
    "sample_number": "The timing's place in its row, from 1.",
    "process_number": "Which fresh process took it, from 1.",
    "latency_ms": "The time of this request: copy in, infer, copy out, wait.",
    "compute_ms": "The time of its inference alone.",
    "layer_number": "The layer's place in the engine, from 1.",
    "layer_name": _LAYER["name"],
    "layer_kind": _LAYER["kind"],
    "layer_precision": _LAYER["precision"],
    "reformat": _LAYER["reformat"],
    "time_ms": _LAYER["time_ms"],
    "time_share": "Its share of all layers' time, from 0 to 1.",
    "tactic": _LAYER["tactic"],
    "onnx_nodes": _LAYER["onnx_nodes"],
    "node_name": _NODE["name"],
    **{name: _NODE[name] for name in ("operator", "module", "flops")},
    "baseline_id": "The id of the FP32 row.",
    "baseline_status": "The FP32 row's status: `ok` or `invalid`.",
    "baseline_tf32": "Whether the FP32 row was allowed TF32.",
    "baseline_latency_p50_ms": "The FP32 row's median latency.",
    "baseline_compute_p50_ms": "The FP32 row's median compute time.",
    "speedup": "The FP32 row's median latency over this row's. Above 1 is faster.",
    "speedup_low": "The least that the two medians' 95% intervals allow.",
    "speedup_high": "The most that they allow.",
    "compute_speedup": "The same ratio for compute time.",
    "torch_id": "The id of the fastest eager PyTorch row that is at least as precise, at the same batch and shapes.",
    "speedup_over_torch": "The eager row's median latency over this row's.",
    "torch_compile_id": "The same for `torch.compile`.",
    "speedup_over_torch_compile": "The `torch.compile` row's median latency over this row's.",
}

_OF_NOTES = {
    "id": "The note's id, for `undo`.",
    "kind": "`accept`, `retract`, `retire` or `undo`.",
    "who": "The address that was logged in, or else the user's name.",
    "made_at": "When it was written, in UTC.",
    "why": "The reason that was given.",
    "subject": "What it is about, in words.",
    "undone": "Whether a later note has undone it.",
    "incident_id": "The incident that it accepts.",
    "metric": "The column whose new level it accepts.",
    "series_ids": "The series that it accepts or retires.",
    "run_id": "The run that it retracts.",
    "row_id": "The row that it retracts.",
    "undoes": "The note that it undoes.",
}


@functools.cache
def describe(view: str) -> View:
    """Ask DuckDB for a view's columns. All the views together would take seconds."""
    meanings = _OF_NOTES if view == "notes" else DESCRIPTIONS | _DERIVED
    with duckdb.connect() as connection:
        connection.register("_files", ARROW_SCHEMA.empty_table())
        connection.execute(needed_for(f"FROM {view}", views_sql("_files")))
        described = connection.execute(f"DESCRIBE {view}").fetchall()
    return View(view, VIEWS[view], tuple(Column(name, _short(kind), meanings[name]) for name, kind, *_ in described))


def _short(sql_type: str) -> str:
    return sql_type.replace("TIMESTAMP WITH TIME ZONE", "TIMESTAMPTZ")
