"""One model with its settings, and the cases that its sweep expands to."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from collector.case import BUILTIN_PREFIX, ENGINE_SUFFIXES, Case, ShapeProfile
from collector.errors import UsageError
from collector.shape_text import format_shape
from collector.suite.settings import Settings
from collector.suite.values import parse_label, shown

# The swept settings with their defaults, outermost first: cases that can share an engine are neighbours.
SWEPT: dict[str, tuple[object, ...]] = {
    "precision": ("fp32", "fp16"),
    "io_precision": ("fp32",),
    "tf32": (True,),
    "shapes": ({},),
    "batch": (None,),
    "cuda_graph": (True,),
}
PROFILE_KEYS = ("min_shapes", "opt_shapes", "max_shapes")
# The settings that a case has under another name.
CASE_FIELDS = {
    "workspace": "workspace_mib",
    "plugin": "plugins",
    "duration": "duration_s",
    "idle_gap": "idle_gap_s",
    "timeout": "timeout_s",
    "tag": "tags",
}

_GPU_ONLY = ("cuda_graph", "tf32")
_BUILD_ONLY = (
    "precision",
    "io_precision",
    "tf32",
    "calibration",
    "keep_fp32",
    "workspace",
    "optimization_level",
    *PROFILE_KEYS,
)


@dataclass(frozen=True)
class Entry:
    model: str
    settings: Settings
    place: str  # where it was written, for a message

    def case_count(self) -> int:
        return math.prod(map(len, self._sweeps().values()))

    def cases(self, name: str) -> Iterator[Case]:
        settings, sweeps = self._applicable(), self._sweeps()
        fixed: dict[str, Any] = {
            CASE_FIELDS.get(key, key): value for key, value in settings.items() if key not in (*SWEPT, *PROFILE_KEYS)
        }
        fixed.update(model=self.model, name=name, profile=self._profile())
        if fixed.get("quick"):
            fixed["processes"] = 1
        self._check_time(Case(**fixed))
        for choice in itertools.product(*sweeps.values()):
            yield Case(**fixed, **dict(zip(sweeps, choice, strict=True)))

    def _applicable(self) -> Settings:
        """The settings without those that cannot affect this model, so that no case is measured twice."""
        ignored: tuple[str, ...] = _GPU_ONLY if self.settings.get("backend") == "cpu" else ()
        if self.model.lower().endswith(ENGINE_SUFFIXES):
            ignored += _BUILD_ONLY
        return {key: value for key, value in {**SWEPT, **self.settings}.items() if key not in ignored}

    def _sweeps(self) -> Settings:
        return {key: choices for key, choices in self._applicable().items() if key in SWEPT}

    def _profile(self) -> ShapeProfile | None:
        low, best, high = (self._applicable().get(key) for key in PROFILE_KEYS)
        if not (low or best or high):
            return None
        if not (low and best and high and low.keys() == best.keys() == high.keys()):
            raise UsageError(f"{self.place}: Give the min, opt and max shapes together, each for the same inputs.")
        for name in low:
            shapes = low[name], best[name], high[name]
            if len(set(map(len, shapes))) > 1 or any(not a <= b <= c for a, b, c in zip(*shapes, strict=True)):
                raise UsageError(
                    f"{self.place}: The min, opt and max shapes of {name!r} are {', '.join(map(format_shape, shapes))}."
                    " Give each the same number of dimensions, with min <= opt <= max in every one."
                )
        return ShapeProfile(low, best, high)

    def _check_time(self, case: Case) -> None:
        for setting, seconds in (("duration", case.duration_s), ("idle gap", case.idle_gap_s)):
            if seconds is not None and seconds * case.processes >= case.timeout_s:
                raise UsageError(
                    f"{self.place}: The {setting} of {seconds:g} s, in each process, does not fit the timeout of"
                    f" {case.timeout_s:g} s. Raise the timeout."
                )


def parse_model(raw: object) -> str:
    """A model's path or `builtin:NAME`. Whether the file is there is not checked."""
    model = parse_label(raw)
    if model.lower().startswith(BUILTIN_PREFIX):
        from collector.models import BUILTIN_NAMES

        name = model[len(BUILTIN_PREFIX) :].strip().lower()
        if name not in BUILTIN_NAMES:
            raise UsageError(f"There is no built-in model {shown(name)}. Choose from {', '.join(BUILTIN_NAMES)}.")
        return BUILTIN_PREFIX + name
    if not model.lower().endswith((".onnx", *ENGINE_SUFFIXES)):
        raise UsageError(
            f"{model!r} is not a model. Give an .onnx file, a saved engine ({', '.join(ENGINE_SUFFIXES)})"
            " or builtin:NAME. Export other formats to ONNX first."
        )
    return model
