"""The layers that account for a difference between two engines."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from collector.store.schema import Layer

_NAMES_SHARED = 0.7  # of layer time. Below this the builders fused differently, and only kinds can be compared.


@dataclass(frozen=True)
class LayerChange:
    name: str
    a_ms: float
    b_ms: float

    @property
    def change_ms(self) -> float:
        return self.b_ms - self.a_ms


def layer_changes(a: Sequence[Layer], b: Sequence[Layer]) -> list[LayerChange]:
    """The largest first. Empty unless both were profiled."""
    first, second = _times(a, lambda layer: layer.name), _times(b, lambda layer: layer.name)
    if not (sum(first.values()) and sum(second.values())):
        return []
    shared_ms = sum(first[name] + second[name] for name in first.keys() & second.keys())
    if shared_ms < _NAMES_SHARED * (sum(first.values()) + sum(second.values())):
        first, second = (_times(layers, lambda layer: f"All {layer.kind or 'other'} layers") for layers in (a, b))
    changes = [LayerChange(name, first.get(name, 0), second.get(name, 0)) for name in first | second]
    return sorted(changes, key=lambda change: -abs(change.change_ms))


def _times(layers: Sequence[Layer], name_of: Callable[[Layer], str]) -> dict[str, float]:
    times_ms: dict[str, float] = defaultdict(float)
    for layer in layers:
        times_ms[name_of(layer)] += layer.time_ms or 0
    return dict(times_ms)
