"""The lines of a trtexec console log that matter, as facts. Every difference in wording between versions is here."""

import re
from collections.abc import Iterator
from datetime import datetime
from enum import IntEnum

import msgspec


class Stage(IntEnum):
    """The order in which one run prints its facts. `ANY` is for warnings and errors, which go to another stream."""

    ANY = 0
    OPENING = 1
    OPTIONS = 2
    DEVICE = 3
    BUILD = 4
    BINDINGS = 5
    TRACE = 6
    SUMMARY = 7
    CLOSING = 8


class Fact(msgspec.Struct, frozen=True, gc=False):
    stage: Stage
    key: str
    values: tuple[str, ...]
    line: int
    time: datetime | None  # on the clock of the host that ran trtexec


# A command with hundreds of input shapes fits. Longer lines are dumped tensors, or not text at all.
_MAX_LINE_CHARS = 100_000

_LINE = re.compile(r"[^\r\n]{8,}")
_COLOUR_OR_CONTROL = re.compile(r"\x1b\[[0-9;]{0,20}[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")
# The last mark counts: a CI system puts its own before it, and a line that was cut has another one after it.
_STAMPED = re.compile(r".*\[(\d\d)/(\d\d)/((?:19|20)\d\d)-(\d\d):(\d\d):(\d\d)\] ?\[([A-Z])\](.*)")
_UNSTAMPED = re.compile(r"(?:.{0,100}?\[([A-Z])\] )?(.*)")
_BANNER = re.compile(r"&&&& (RUNNING|PASSED|FAILED|WAIVED|TASK_[A-Z]+) (\S+)(?: \[TensorRT\S{0,9} v(\d{4,6})\])?")

_N = r"(\d{1,12}(?:\.\d{1,20})?(?:e[-+]?0?\d{1,2})?)"
_COUNT = r"(\d{1,12})"
_SHAPE = r"(\d{1,10}(?:x\d{1,10}){0,15}|scalar)"

_LABELS = {
    **dict.fromkeys(
        (
            *("Format", "Model", "Prototxt", "Precision", "Save engine", "Load engine", "BuilderOptimizationLevel"),
            *("Device", "DLACore", "Batch", "Streams", "Inference Streams", "Data transfers", "Spin-wait"),
            *("CUDA Graph", "Skip inference"),
        ),
        Stage.OPTIONS,
    ),
    **dict.fromkeys(("Selected Device", "Selected Device UUID", "Compute Capability"), Stage.DEVICE),
    "TensorRT version": Stage.DEVICE,
}
_SENTENCES = [
    (stage, key, re.compile(pattern))
    for stage, key, pattern in (
        (Stage.OPTIONS, "asked shape", rf"Input inference shape ?: (.+)={_SHAPE}$"),
        (Stage.BUILD, "build time", rf"Engine built in {_N} sec"),
        (Stage.BUILD, "engine size", rf"(?:Created|Loaded) engine with size: {_N} MiB"),
        (Stage.BINDINGS, "context size", rf"Created execution context with device memory size: {_N} MiB"),
        (Stage.BINDINGS, "binding", rf"Created (input|output) binding for (.+) with dimensions {_SHAPE}?()$"),
        (
            Stage.BINDINGS,
            "binding",
            rf"(Input|Output) binding for (.+) with dimensions {_SHAPE}?(?: and type (\w+))? is created",
        ),
        (Stage.ANY, "default shape", rf"Dynamic dimensions required for input: (.+), but no [^:]{{1,80}}: {_SHAPE}$"),
        (Stage.ANY, "started", r"Starting inference"),
        (Stage.TRACE, "warm-up", rf"Warmup completed {_COUNT} queries over {_N} ms"),
        (Stage.TRACE, "trace", rf"Timing trace has {_COUNT} queries over {_N} s"),
        (Stage.SUMMARY, "throughput", rf"[Tt]hroughput: {_N} qps"),
        (Stage.SUMMARY, "wall time", rf"(?:Total Host Walltime|walltime): {_N} s"),
        (Stage.SUMMARY, "total compute", rf"(?:Total GPU Compute Time|total compute time): {_N} s"),
        (Stage.ANY, "variation", rf"\* GPU compute time is unstable, with coefficient of variance = {_N}%"),
        (Stage.ANY, "no graph", r"(The built TensorRT engine contains operations that are not permitted under CUDA.*)"),
        (Stage.ANY, "no graph", r"(CUDA graph capture failed|The specified --useCudaGraph flag has been ignored)"),
        (Stage.ANY, "no graph", r"(CUDA graphs and DLA offloading are not simultaneously supported)"),
        (Stage.ANY, "explicit batch", r"\[TRT\] Also, the batchSize argument passed into this function has no effect"),
        (Stage.ANY, "profile only", r"The e2e network timing is not reported"),
    )
]
_ANY_SENTENCE = re.compile("|".join(pattern.pattern for _, _, pattern in _SENTENCES))

# From TensorRT 8 a metric is one line. In 7 it is a heading, and then a line for each statistic.
_METRICS = {
    **dict.fromkeys(("Latency", "Host Latency", "Host latency"), "latency"),
    **dict.fromkeys(("GPU Compute Time", "GPU Compute"), "compute"),
    "Enqueue Time": "enqueue",
    "H2D Latency": "h2d",
    "D2H Latency": "d2h",
}
_STATISTIC = re.compile(rf"(?:(min|max|mean|median)|percentile\(([\d.]{{1,8}})%\)) ?= ?{_N} ms")
_STATISTIC_LINE = re.compile(rf"(min|max|mean|median|percentile): {_N} ms(?: at ([\d.]{{1,8}})%)?")


def read_facts(text: str) -> Iterator[Fact]:
    """A statistic's key is as `compute median` or `latency p99`. A banner's key is its word, such as `PASSED`."""
    line_number, counted_to = 1, 0
    heading = None
    among_stamps = False
    for found in _LINE.finditer(text):
        line = found[0]
        has_banner = "&&&& " in line
        if len(line) > _MAX_LINE_CHARS or (not has_banner and line.rfind("] [V] ") > line.rfind("] [I] ")):
            continue
        if not line.isprintable():
            line = _COLOUR_OR_CONTROL.sub("", line).replace("\xa0", " ")
        stamp = None
        if has_banner and (banner := _banner(line)):
            said, heading, among_stamps = [banner], None, False
        else:
            if stamp := _STAMPED.match(line):
                level, message, among_stamps = stamp[7], stamp[8].strip(), True
            elif not among_stamps and (plain := _UNSTAMPED.match(line)):
                level, message = plain[1], plain[2].strip()
            else:  # Another program wrote it while trtexec ran.
                continue
            heading = _METRICS.get(message) or (heading if _STATISTIC_LINE.match(message) else None)
            said = [(Stage.ANY, "error", (message,))] if level in ("E", "F") else _read(message, heading)
        if said:
            line_number += text.count("\n", counted_to, found.start())
            counted_to = found.start()
            time = _time(stamp) if stamp else None
            for stage, key, values in said:
                yield Fact(stage, key, values, line_number, time)


_Said = tuple[Stage, str, tuple[str, ...]]


def _banner(line: str) -> _Said | None:
    """Its values are the program, the version number and the command."""
    banner = _BANNER.match(line, line.rfind("&&&& "))
    if banner is None:
        return None
    command = " ".join(line[banner.end() :].partition("# ")[2].split())
    stage = Stage.OPENING if banner[1] == "RUNNING" else Stage.CLOSING
    return stage, banner[1], (banner[2], banner[3] or "", command)


def _read(message: str, heading: str | None) -> list[_Said]:
    label, colon, rest = message.partition(":")
    if colon and label in _LABELS:
        return [(_LABELS[label], label, (rest.strip(),))]
    if label in _METRICS:
        return [
            (Stage.SUMMARY, f"{_METRICS[label]} {name or 'p' + percent}", (value,))
            for name, percent, value in _STATISTIC.findall(rest)
        ]
    if heading and (statistic := _STATISTIC_LINE.match(message)):
        metric = "latency" if "(end to end" in message else heading
        return [(Stage.SUMMARY, f"{metric} {'p' + statistic[3] if statistic[3] else statistic[1]}", (statistic[2],))]
    if _ANY_SENTENCE.match(message):
        for stage, key, pattern in _SENTENCES:
            if sentence := pattern.match(message):
                return [(stage, key, sentence.groups(""))]
    return []


def _time(stamp: re.Match[str]) -> datetime | None:
    month, day, year, hour, minute, second = map(int, stamp.groups()[:6])
    try:
        return datetime(year, month, day, hour, minute, second)  # noqa: DTZ001 - the log names no zone
    except ValueError:
        return None
