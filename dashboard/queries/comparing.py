"""Fetching what a comparison needs."""

from dashboard.analysis.compare import Comparison, Pair, compare
from dashboard.analysis.layer_changes import LayerChange, layer_changes
from dashboard.queries import Filters, Reader


def compare_selections(reader: Reader, a: Filters, b: Filters) -> Comparison:
    """The newest rows of each side: the warm ones, unless a side names a phase."""
    phases = a.phase or b.phase or ("warm",)
    first, second = [reader.latest_rows(side.replace(phase=side.phase or phases)) for side in (a, b)]
    return compare(first, second, chosen_by={*a.columns(), *b.columns()})


def layers_of(reader: Reader, pair: Pair) -> list[LayerChange]:
    a, b = reader.rows([pair.a.id, pair.b.id])
    return layer_changes(a.layers or (), b.layers or ())
