"""Where one run ends and the next begins, also in a log that was cut, pasted together or shared by two processes."""

from collections.abc import Iterable, Iterator

from collector.importers.facts import Fact, Stage, read_facts
from collector.importers.run import Run

_REPEATABLE = ("asked shape", "binding", "engine size", "context size")
# Its two output streams may be merged a little out of order.
_CLOCK_SLACK_S = 5
# From the last inference to the summary: thousands of lines of averages take this long on a serial console.
_PRINTING_S = 120


def read_runs(text: str) -> Iterator[Run]:
    for facts in _in_printed_order(_of_trtexec(read_facts(text))):
        for run in _checked(facts):
            if run.opening or run.closing or run.has("compute median") or (run.began and run.has("Format")):
                yield run


def _of_trtexec(facts: Iterable[Fact]) -> Iterator[Fact]:
    """Leave out TensorRT's other samples, and the trial builds of a tuning run. Both print banners of their own."""
    ours = True
    for fact in facts:
        if fact.key.startswith("TASK_"):
            ours = fact.key != "TASK_BEGIN"
        elif fact.stage in (Stage.OPENING, Stage.CLOSING):
            program = fact.values[0].lower()
            is_trtexec = "trtexec" in program or "rtx" in program
            ours = is_trtexec or fact.stage == Stage.CLOSING
            if is_trtexec:
                yield fact
        elif ours:
            yield fact


def _in_printed_order(facts: Iterable[Fact]) -> Iterator[list[Fact]]:
    """A run prints each fact once and stage by stage, so a repeat or a step back belongs to another run."""
    group: list[Fact] = []
    seen: dict[str, Fact] = {}
    stage, stamped = Stage.ANY, False
    for fact in facts:
        once = fact.stage != Stage.ANY and fact.key not in _REPEATABLE
        earlier = seen.get(fact.key) if once else None
        if earlier and fact.stage == stage and (earlier.values, earlier.time) == (fact.values, fact.time):
            continue  # The line was written twice.
        if fact.time and not stamped:  # What came before the first stamp was another program's, or another excerpt.
            if "compute median" in seen:
                yield group
                group = []
            group = [other for other in group if other.stage == Stage.OPENING]
            seen, stage, earlier = {}, Stage.OPENING if group else Stage.ANY, None
        past_summary = fact.stage == Stage.SUMMARY and "total compute" in seen
        if group and (earlier or past_summary or fact.stage == Stage.OPENING or Stage.ANY < fact.stage < stage):
            yield group
            group, seen, stage, stamped = [], {}, Stage.ANY, False
        group.append(fact)
        seen[fact.key] = fact
        stage, stamped = max(stage, fact.stage), stamped or fact.time is not None
        if fact.stage == Stage.CLOSING:
            yield group
            group, seen, stage, stamped = [], {}, Stage.ANY, False
    if group:
        yield group


def _checked(facts: list[Fact]) -> Iterator[Run]:
    """The same banner at both ends vouches for what lies between. Without that, the clock must run on smoothly."""
    first, last = facts[0], facts[-1]
    has_both = first.stage == Stage.OPENING and last.stage == Stage.CLOSING
    if has_both and _same_banner(first, last):
        yield Run(facts)
        return
    starts = [0, *_clock_jumps(facts)]
    if has_both and len(starts) == 1:
        doubt = f"It begins as one command and ends on line {last.line} as another, so its timings may be either's"
        when = [Fact(Stage.ANY, "began", (), fact.line, fact.time) for fact in facts[1:2]]
        yield Run([first, *when], doubt if any(fact.stage == Stage.SUMMARY for fact in facts) else None)
        return
    for start, end in zip(starts, [*starts[1:], len(facts)], strict=True):
        yield Run(facts[start:end])


def _same_banner(opening: Fact, closing: Fact) -> bool:
    """People who quote a log often leave the second command out."""
    (_, version, command), (_, last_version, last_command) = opening.values, closing.values
    return last_version in ("", version) and last_command in ("", command)


def _clock_jumps(facts: list[Fact]) -> Iterator[int]:
    """A build may take any time. From the start of inference, the log accounts for every second."""
    timed_s = sum(float(fact.values[1]) / (1 if fact.key == "trace" else 1000) for fact in facts if _is_trace(fact))
    previous, limit_s = None, float("inf")
    for place, fact in enumerate(facts):
        if fact.time is None or fact.key == "error":
            continue
        if previous and not -_CLOCK_SLACK_S <= (fact.time - previous).total_seconds() <= limit_s:
            yield place
            limit_s = float("inf")
        previous = fact.time
        if fact.stage == Stage.SUMMARY:
            limit_s = _CLOCK_SLACK_S
        elif fact.stage == Stage.TRACE:
            limit_s = _PRINTING_S
        elif fact.key == "started":
            limit_s = timed_s + _PRINTING_S


def _is_trace(fact: Fact) -> bool:
    return fact.stage == Stage.TRACE
