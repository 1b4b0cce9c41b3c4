"""The flags that several commands share. Values stay text here: flags and suites are read by the same code."""

import contextlib
import inspect
import re
import sys
from collections.abc import Callable, Mapping
from typing import Annotated, Any, TypeVar

import typer
from typer.core import TyperCommand

from trtscope_results.errors import UsageError
from trtscope_results.settings.setting import Setting
from trtscope_results.settings.table import SETTINGS, flag_name

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., None])

_SWITCHES = {flag_name(key) for key, setting in SETTINGS.items() if setting.metavar is None and setting.sweep}
_SWITCH_VALUES = re.compile(r"((on|off|true|false|yes|no|enable|disable)(,\s*|$))+", re.IGNORECASE)
_TRTEXEC_FLAG = re.compile(r"--([a-z]+[A-Z]\w*|onnx|fp16|bf16|int8|fp8|best|vc)(?==|$)")


def option(metavar: str, meaning: str) -> Any:
    return typer.Option(metavar=metavar, help=meaning)


def say(message: str) -> None:
    """Print a message to stderr. Names and errors in it cannot redraw the terminal, and a full log costs no rows."""
    from trtscope_results.text.figures import printable

    with contextlib.suppress(OSError):
        print(printable(message), file=sys.stderr, flush=True)


def parse_flag(flag: str, parse: Callable[[Any], T], given: object) -> T | None:
    """Parse a flag's value, if it was given. An error names the flag."""
    try:
        return None if given is None else parse(given)
    except UsageError as error:
        raise UsageError(f"{flag}: {error}") from None


def given_settings(parameters: Mapping[str, object]) -> dict[str, object]:
    """Return the parameters that are settings of a case and were given."""
    return {key: value for key, value in parameters.items() if key in SETTINGS and value not in (None, False, (), [])}


def with_settings(*, for_a_run: bool, helps: Mapping[str, str | None] | None = None) -> Callable[[F], F]:
    """Give a command a flag for each setting, in place of its `**settings`. `build` takes those of an engine.

    `helps` has a flag's own help in this command. With None it is hidden, and the command explains why it refuses it.
    """

    def add_flags(command: F) -> F:
        own = [each for each in inspect.signature(command).parameters.values() if each.kind != each.VAR_KEYWORD]
        flags = [
            _parameter(each, for_a_run, (helps or {}).get(each.flag, each.help))
            for each in SETTINGS.values()
            if for_a_run or each.stage != "run"
        ]
        parameters = sorted([*flags, *own], key=lambda each: each.kind)
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {each.name: each.annotation for each in parameters}
        return command

    return add_flags


def _parameter(setting: Setting, sweeps: bool, help_text: str | None) -> inspect.Parameter:
    kind: Any = Texts if setting.repeatable or (sweeps and setting.sweep) else str | None
    if setting.metavar is None and not setting.sweep:
        kind = bool | None
    flag = typer.Option(
        flag_name(setting.flag), metavar=setting.metavar or "[on,off]", help=help_text, hidden=help_text is None
    )
    return inspect.Parameter(
        setting.flag, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind, flag]
    )


class SwitchesCommand(TyperCommand):
    """Lets a swept switch stand alone, as `--runtime-cache`, or take values, as `--runtime-cache on,off`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        if foreign := next(filter(None, map(_TRTEXEC_FLAG.match, args[:end])), None):
            raise UsageError(
                f"{foreign[0]} is trtexec's flag. Write a case as `trt-collect run model.onnx --precision fp16`."
                " docs/tensorrt.md has ours for each of trtexec's."
            )
        words = [
            f"{word}=on" if word in _SWITCHES and not _SWITCH_VALUES.fullmatch(following) else word
            for word, following in zip(args[:end], [*args[1:], ""], strict=False)
        ]
        return super().parse_args(ctx, [*words, *args[end:]])


Texts = list[str] | None

Results = Annotated[str | None, option("PATH_OR_S3_URL", "The store. Default: TRTSCOPE_RESULTS, else ./results/runs.")]
Track = Annotated[str | None, option("LABEL", SETTINGS["track"].help)]
Tag = Annotated[Texts, option("KEY=VALUE", SETTINGS["tag"].help)]
