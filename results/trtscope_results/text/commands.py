"""The command that measures a row's case again with some flags changed."""

import shlex
from collections.abc import Collection, Mapping

from trtscope_results.capabilities import TOLERANCES, capabilities
from trtscope_results.phases import LOAD
from trtscope_results.settings.case import is_engine_file
from trtscope_results.settings.table import SETTINGS, flag_name
from trtscope_results.store.schema import Row
from trtscope_results.text.figures import printable
from trtscope_results.text.quality import own_loss_limit

_RUN = ["trt-collect", "run"]
_BUILD_FROM = ["trt-collect", "build", "--from"]
_BY_FLAG = {flag_name(key): setting for key, setting in SETTINGS.items()}
_NEEDS_A_BUILD = {flag for flag, setting in _BY_FLAG.items() if setting.stage in ("graph", "builder")}
_ONLY_FOR_A_RUN = {flag for flag, setting in _BY_FLAG.items() if setting.stage == "run"}
_TAKES_NO_VALUE = {flag for flag, setting in _BY_FLAG.items() if setting.metavar is None}
# Not --gather, which also changes the engine.
_ONLY_FOR_A_LOAD = {flag for flag in _ONLY_FOR_A_RUN if (column := _BY_FLAG[flag].column) and column.phase == LOAD.name}
_TOO_MUCH_FOR_QUICK = {"--processes", "--duration"}


def command_with(row: Row, flags: Mapping[str, str | None], dropped: Collection[str] = ()) -> str | None:
    """Return the row's command with these flags changed. None for an import, or a saved engine's new precision.

    The case's loads take minutes, so they are repeated only for a load's own row, or for wrong outputs, which
    may show under load alone. Tags are dropped: they tell of the old run, such as its commit, and not of today's files.
    The stored command is data from a shared store. It is split and quoted again, so it can only ever be arguments.
    """
    words = _words(row)
    if not words:
        return None
    if is_engine_file(row.model_path) and _NEEDS_A_BUILD & flags.keys():
        return None
    end = words.index("--") if "--" in words else len(words)
    replaced = {*flags, "--quick"} if _TOO_MUCH_FOR_QUICK & flags.keys() else set(flags)
    replaced |= set() if LOAD.has(row) or row.status == "invalid" else _ONLY_FOR_A_LOAD
    added = [word for flag, value in flags.items() for word in (flag, value) if word is not None]
    return shlex.join([*_without(words[:end], {*replaced, *dropped, "--tag"}), *added, *words[end:]])


def build_command(row: Row) -> str | None:
    """The command that builds the row's engine again. There is none for the CPU, an import or a saved engine."""
    words = _words(row)
    if not words or not capabilities(row.backend).tensorrt_engines or is_engine_file(row.model_path):
        return None
    end = words.index("--") if "--" in words else len(words)
    return shlex.join(
        ["trt-collect", "build", *_without(words[2:end], _ONLY_FOR_A_RUN), "--output", "model.engine", *words[end:]]
    )


def has_built_engine(row: Row) -> bool:
    """Whether the collector built the row's engine, and so put it in its host's cache."""
    return None not in (row.engine_hash, row.engine_cached) and capabilities(row.backend).tensorrt_engines


def triton_command(row: Row) -> str | None:
    """The command that writes the row's very engine into a Triton repository. There is none unless we built it."""
    if not (has_built_engine(row) and row.id.isalnum()):
        return None
    return shlex.join([*_BUILD_FROM, row.id, "--triton", "models"])


def tune_command(row: Row, max_loss: float | None = None) -> str | None:
    """The command that looks for the nodes to blame.

    There is none unless we converted the row's model ourselves, and judged it against that model, as `tune` does.
    """
    words = _words(row)
    has_other_reference = row.reference_hash not in (None, row.model_hash)
    if not words or has_other_reference or row.precision_method not in ("converted", "quantized"):
        return None
    end = words.index("--") if "--" in words else len(words)
    allowed = TOLERANCES.get(row.precision) if row.output_tolerance is None else row.output_tolerance
    if max_loss is None and (row.quality_loss_percent or 0) > own_loss_limit(row):
        max_loss = own_loss_limit(row)
    limit = ("--max-error", f"{allowed or 0:g}") if max_loss is None else ("--max-loss", f"{max_loss:g}")
    added = ["--precision", row.precision, *limit, "--output", "tuned.onnx"]
    return shlex.join(
        ["trt-collect", "tune", *_without(words[2:end], {*_ONLY_FOR_A_RUN, "--precision"}), *added, *words[end:]]
    )


def storing_in(command: str, store: str) -> str:
    """A `trt-collect run` that stores its rows there, or a `build --from` that reads them. Any other stays as it is."""
    if not (words := _run_words(command) or _run_words(command, _BUILD_FROM)):
        return command
    end = words.index("--") if "--" in words else len(words)
    return shlex.join([*words[:end], "--results", store, *words[end:]])


def _words(row: Row) -> list[str]:
    return _run_words(row.command or "")


def _run_words(command: str, start: list[str] = _RUN) -> list[str]:
    try:
        words = shlex.split(command)
    except ValueError:
        return []
    return words if words[: len(start)] == start and all(printable(word) == word for word in words) else []


def _without(words: list[str], flags: set[str]) -> list[str]:
    kept = []
    remaining = iter(words)
    for word in remaining:
        if word.partition("=")[0] not in flags:
            kept.append(word)
        elif "=" not in word and word not in _TAKES_NO_VALUE:
            next(remaining, None)
    return kept
