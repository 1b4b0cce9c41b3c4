"""Every setting, under the one name that it has as a flag and as a suite key."""

from collections.abc import Callable, Mapping
from typing import Any

from collector.errors import UsageError
from collector.suite import values
from collector.suite.values import as_list, number, one_of, parse_label, parse_switch, sweep, whole_number

Settings = dict[str, Any]

_DAY_S = 86_400
_BACKENDS = {"tensorrt": "tensorrt", "trt": "tensorrt", "tensorrt-rtx": "tensorrt-rtx", "rtx": "tensorrt-rtx"}

# The upper limits are far past any real use. They catch a wrong unit, or a slip of the finger.
READERS: dict[str, Callable[[object], object]] = {
    "precision": sweep(values.parse_precision),
    "batch": sweep(whole_number(1, values.MAX_DIMENSION)),
    "shapes": lambda raw: tuple(map(values.parse_input_shapes, as_list(raw))) or ({},),
    "io_precision": sweep(one_of({"fp32": "fp32", "float32": "fp32", "native": "native"}, ("fp32", "native"))),
    "cuda_graph": sweep(parse_switch),
    "tf32": sweep(parse_switch),
    "inputs": parse_label,
    "calibration": parse_label,
    "max_error": number(1e9, zero=True),
    "keep_fp32": values.parse_operators,
    "min_shapes": values.parse_input_shapes,
    "opt_shapes": values.parse_input_shapes,
    "max_shapes": values.parse_input_shapes,
    "workspace": whole_number(1, 2**20),
    "optimization_level": whole_number(0, 5),
    "plugin": lambda raw: tuple(dict.fromkeys(map(parse_label, as_list(raw)))),
    "runtime_cache": parse_switch,
    "backend": one_of({**_BACKENDS, "cpu": "cpu"}, ("tensorrt", "tensorrt-rtx", "cpu")),
    "gpu": whole_number(0, 1023),
    "processes": whole_number(1, 100),
    "duration": number(_DAY_S, " of seconds"),
    "quick": parse_switch,
    "idle_gap": number(3600, " of seconds"),
    "timeout": number(7 * _DAY_S, " of seconds"),
    "name": parse_label,
    "host_name": parse_label,
    "track": parse_label,
    "tag": values.parse_tags,
}

# Plurals come naturally in a file, where the value is a list.
_ALIASES = {"precisions": "precision", "batches": "batch", "plugins": "plugin", "tags": "tag"}


def flag_name(key: str) -> str:
    return "--" + key.replace("_", "-")


def plain_key(key: str) -> str:
    return key.strip().lower().replace("-", "_")


def read_settings(raw: Mapping[str, object], place: Callable[[str], str]) -> Settings:
    """Validate one layer of settings. `place` says where a key was written, for a message."""
    settings: Settings = {}
    for written, value in raw.items():
        key = _ALIASES.get(plain_key(written), plain_key(written))
        try:
            if key not in READERS:
                raise UsageError(f"There is no such setting. {values.nearest(key, READERS)}")
            if key in settings:
                raise UsageError(f"It sets {key} a second time. Keep one.")
            settings[key] = READERS[key](value)
        except UsageError as error:
            raise UsageError(f"{place(written)}: {error}") from None
    if settings.get("quick") and settings.get("processes", 1) != 1:
        raise UsageError(f"{place('quick')}: A quick run uses one process. Leave out either quick or processes.")
    return settings


def overlaid(below: Settings, above: Settings) -> Settings:
    """`above` replaces each setting that it has, but adds to the tags."""
    merged = {**below, **above, "tag": {**below.get("tag", {}), **above.get("tag", {})}}
    if above.get("processes", 1) != 1:
        merged["quick"] = False
    return merged
