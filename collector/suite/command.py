"""The command line that runs one case again."""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from collector.case import Case
from collector.shape_text import format_shapes
from collector.suite.entry import CASE_FIELDS, PROFILE_KEYS
from collector.suite.settings import READERS, flag_name

_BARE_FLAGS = ("quick", "runtime_cache")


def case_command(case: Case) -> str:
    """A shell-quoted `trt-collect run` for exactly this case, without the flags that are at their defaults."""
    options = [word for key, value in _changed_settings(case) for word in _words(key, value)]
    arguments = [*options, "--", case.model] if case.model.startswith("-") else [case.model, *options]
    return shlex.join(["trt-collect", "run", *arguments])


def _changed_settings(case: Case) -> Iterator[tuple[str, Any]]:
    default = Case(model=case.model, name=Path(case.model).stem, processes=1 if case.quick else 3)
    for key in READERS:
        if key in PROFILE_KEYS:
            if case.profile is not None:
                yield key, getattr(case.profile, key.removesuffix("_shapes"))
            continue
        field = CASE_FIELDS.get(key, key)
        swept_by_default = key == "precision" and not case.is_saved_engine
        if swept_by_default or getattr(case, field) != getattr(default, field):
            yield key, getattr(case, field)


def _words(key: str, value: Any) -> Iterator[str]:
    flag = flag_name(key)
    if key in _BARE_FLAGS:
        yield flag
        return
    for text in _texts(key, value):
        yield from [f"{flag}={text}"] if text.startswith("-") else [flag, text]


def _texts(key: str, value: Any) -> list[str]:
    """The value as it is typed: one text for each time that the flag is given."""
    if key == "tag":
        return [f"{name}={text}" for name, text in value.items()]
    if key == "plugin":
        return list(value)
    if key == "keep_fp32":
        return [",".join(value)]
    if key.endswith("shapes"):
        return [format_shapes(value)]
    if isinstance(value, bool):
        return ["on" if value else "off"]
    return [str(value).removesuffix(".0") if isinstance(value, float) else str(value)]
