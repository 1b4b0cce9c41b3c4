"""What a search may try, and one measurement that it asks for."""

import math
from dataclasses import dataclass

BATCHES = (1, 2, 4, 8, 16, 32, 64, 128, 256)
STREAMS = (1, 2, 4)


@dataclass(frozen=True)
class Variant:
    """One conversion of the model. Its accuracy is the same at any batch size."""

    precision: str
    io_precision: str = "fp32"
    tuning: tuple[tuple[str, object], ...] = ()  # The settings that `tune` added, by name.


@dataclass(frozen=True)
class Candidate:
    """One engine."""

    variant: Variant
    batch: int


@dataclass(frozen=True)
class Space:
    precisions: tuple[str, ...]
    spare_precisions: tuple[str, ...] = ()  # They are no faster than FP16, so are tried only if that is inaccurate.
    io_precisions: tuple[str, ...] = ("fp32", "native")  # Precisions are compared with the first.
    batches: tuple[int, ...] = BATCHES  # rising
    own_batch: int = 1  # The model's own, which may be the only one that it takes.
    streams: tuple[int, ...] = STREAMS
    spare_streams: tuple[int, ...] = (8,)  # These are tried only while more streams still pay.
    p99_ms: float = math.inf
    gather: bool = False  # Whether batches over 1 are gathered from single requests.

    @property
    def has_budget(self) -> bool:
        return math.isfinite(self.p99_ms)

    def gathers(self, batch: int) -> bool:
        return self.gather and batch > 1

    @property
    def request_size(self) -> int:
        return 1 if self.gather else self.batches[0]


@dataclass(frozen=True)
class Job:
    """One case to measure. It always has a warm row, and without a rate its streams are kept busy."""

    candidate: Candidate
    streams: tuple[int, ...] = ()
    searches: bool = False  # for the highest rate within the p99
    rate: float | None = None
    confirms: bool = False  # In several fresh processes, and with a soak. Any other job takes one brief process.
