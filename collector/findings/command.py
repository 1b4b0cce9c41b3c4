"""The command that measures a row's case again with some flags changed."""

import shlex
from collections.abc import Mapping

from collector.case import ENGINE_SUFFIXES
from collector.findings.wording import printable
from collector.store.schema import Row

_RUN = ["trt-collect", "run"]
_NEEDS_A_BUILD = {"--precision", "--io-precision", "--tf32", "--keep-fp32", "--calibration"}
_TAKES_NO_VALUE = {"--quick", "--runtime-cache"}
_TOO_MUCH_FOR_QUICK = {"--processes", "--duration"}
_ONLY_FOR_A_RUN = {
    *_TAKES_NO_VALUE,
    *_TOO_MUCH_FOR_QUICK,
    "--cuda-graph",
    "--max-error",
    "--idle-gap",
    "--name",
    "--host-name",
    "--track",
    "--tag",
}


def command_with(row: Row, flags: Mapping[str, str | None]) -> str | None:
    """None where there is no such command: for an import, or a new precision for a saved engine.

    The stored command is data from a shared store. It is split and quoted again, so it can only ever be arguments.
    """
    words = _words(row)
    if not words:
        return None
    if (row.model_path or "").lower().endswith(ENGINE_SUFFIXES) and _NEEDS_A_BUILD & flags.keys():
        return None
    end = words.index("--") if "--" in words else len(words)
    replaced = {*flags, "--quick"} if _TOO_MUCH_FOR_QUICK & flags.keys() else set(flags)
    added = [word for flag, value in flags.items() for word in (flag, value) if word is not None]
    return shlex.join([*_without(words[:end], replaced), *added, *words[end:]])


def build_command(row: Row) -> str | None:
    """The command that builds the row's engine again. There is none for the CPU, an import or a saved engine."""
    words = _words(row)
    if not words or row.backend == "cpu" or (row.model_path or "").lower().endswith(ENGINE_SUFFIXES):
        return None
    end = words.index("--") if "--" in words else len(words)
    return shlex.join(
        ["trt-collect", "build", *_without(words[2:end], _ONLY_FOR_A_RUN), "--output", "model.engine", *words[end:]]
    )


def _words(row: Row) -> list[str]:
    try:
        words = shlex.split(row.command or "")
    except ValueError:
        return []
    return words if words[:2] == _RUN and all(printable(word) == word for word in words) else []


def _without(words: list[str], flags: set[str]) -> list[str]:
    kept = []
    remaining = iter(words)
    for word in remaining:
        if word.partition("=")[0] not in flags:
            kept.append(word)
        elif "=" not in word and word not in _TAKES_NO_VALUE:
            next(remaining, None)
    return kept
