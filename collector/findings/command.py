"""The command that measures a row's case again with some flags changed."""

import shlex
from collections.abc import Mapping

from collector.findings.wording import printable
from collector.store.schema import Row

_RUN = ["trt-collect", "run"]
_SAVED_ENGINE = (".engine", ".plan", ".trt")
_NEEDS_A_BUILD = {"--precision", "--io-precision", "--tf32", "--keep-fp32", "--calibration"}
_TAKES_NO_VALUE = {"--quick", "--runtime-cache"}
_TOO_MUCH_FOR_QUICK = {"--processes", "--duration"}


def command_with(row: Row, flags: Mapping[str, str | None]) -> str | None:
    """None where there is no such command: for an import, or a new precision for a saved engine.

    The stored command is data from a shared store. It is split and quoted again, so it can only ever be arguments.
    """
    try:
        words = shlex.split(row.command or "")
    except ValueError:
        return None
    if words[:2] != _RUN or any(printable(word) != word for word in words):
        return None
    if (row.model_path or "").lower().endswith(_SAVED_ENGINE) and _NEEDS_A_BUILD & flags.keys():
        return None
    end = words.index("--") if "--" in words else len(words)
    replaced = {*flags, "--quick"} if _TOO_MUCH_FOR_QUICK & flags.keys() else set(flags)
    added = [word for flag, value in flags.items() for word in (flag, value) if word is not None]
    return shlex.join([*_without(words[:end], replaced), *added, *words[end:]])


def _without(words: list[str], flags: set[str]) -> list[str]:
    kept = []
    remaining = iter(words)
    for word in remaining:
        if word.partition("=")[0] not in flags:
            kept.append(word)
        elif "=" not in word and word not in _TAKES_NO_VALUE:
            next(remaining, None)
    return kept
