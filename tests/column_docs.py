"""docs/columns.md, from the columns' own descriptions. To rewrite it: python -m tests.column_docs"""

import msgspec

from tests.cli import ROOT
from trtscope_dashboard.sql.catalog import VIEWS, describe
from trtscope_results.store.schema import IoTensor, SoakInterval
from trtscope_results.store.tables import DESCRIPTIONS

PATH = ROOT / "docs/columns.md"

# Each section, by its first column.
SECTIONS = {
    "schema_version": "Identity",
    "model": "What was measured",
    "precision": "Settings",
    "cuda_graph_used": "What was really used",
    "timing_count": "Timings",
    "offered_per_s": "Load",
    "import_ms": "Start-up",
    "build_s": "The engine",
    "output_check": "The output check",
    "eval_file": "Accuracy",
    "gpu_index": "The machine",
    "latency_samples_ms": "Lists",
}


def listing(pairs):
    return "\n".join(f"- `{name}`: {meaning}" for name, meaning in pairs)


def fields(struct):
    return [(field.name, field.type.__metadata__[0].description) for field in msgspec.structs.fields(struct)]


def stored_columns():
    sections = []
    for name, meaning in DESCRIPTIONS.items():
        if name in SECTIONS:
            sections.append((SECTIONS[name], []))
        sections[-1][1].append((name, meaning))
    return [f"## {title}\n\n{listing(pairs)}" for title, pairs in sections]


def page():
    parts = ["# Columns and views", "Units are in the names. Unknown is NULL, never 0.", *stored_columns()]
    parts += ["Each of `io_tensors` has:", listing(fields(IoTensor))]
    parts += ["Each of `timeline` has:", listing(fields(SoakInterval))]
    parts += ["## Views", "A column is listed only where it first appears."]
    listed = set(DESCRIPTIONS.items())
    for view in map(describe, VIEWS):
        new = [(each.name, each.description) for each in view.columns if (each.name, each.description) not in listed]
        listed.update(new)
        parts += [f"### `{view.name}`", view.description, listing(new)]
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    PATH.write_text(page())
