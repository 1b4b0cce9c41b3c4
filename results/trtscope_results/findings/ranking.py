"""Run every rule, and gather what they see into ranked findings."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from datetime import timedelta
from typing import get_args

from trtscope_results.comparable.alike import Peers
from trtscope_results.comparable.latest import latest
from trtscope_results.findings.finding import TITLES, Affected, Diagnosis, Finding, Observation, Severity
from trtscope_results.findings.layers import where_the_time_went
from trtscope_results.findings.rules import (
    batching,
    io_types,
    machine,
    outputs,
    overheads,
    precision,
    pytorch,
    quality,
    serving,
    shape_changes,
    soak,
    startup,
    warned,
)
from trtscope_results.phases import COLD, IDLE, LOAD, SHAPE_CHANGE, WARM
from trtscope_results.standing.rules import Standings
from trtscope_results.store.schema import Row
from trtscope_results.text.commands import command_with
from trtscope_results.text.labels import Labels, setting_label

_RULES = {
    WARM.name: (
        outputs.unrepeatable_output,
        machine.shared_gpu,
        machine.throttled,
        machine.unstable,
        warned.skipped_tactics,
        warned.other_device,
        warned.gpu_fallback,
        pytorch.pytorch_as_fast,
        pytorch.pytorch_gain,
        precision.no_precision_gain,
        precision.precision_not_used,
        overheads.launch_bound,
        overheads.copy_bound,
        batching.batch_scaling,
        io_types.io_precision,
    ),
    COLD.name: (startup.cold_start,),
    IDLE.name: (startup.idle_penalty,),
    SHAPE_CHANGE.name: (shape_changes.shape_change,),
    LOAD.name: (
        outputs.wrong_on_several_streams,
        serving.idle_gpu,
        serving.queueing,
        soak.slows_down,
        soak.memory_grows,
    ),
}

_A_DAY = timedelta(days=1)

WithLayers = Callable[[Sequence[Row]], Sequence[Row]]


def explain(
    rows: Sequence[Row],
    about: Collection[str] | None = None,
    with_layers: WithLayers = list,
    standings: Standings | None = None,
) -> list[Finding]:
    """What each series' newest row shows, the most serious first. Cases with one cause are one finding.

    `about` narrows them to the rows with these ids. `with_layers` fetches the layers of the few rows that need them.
    `standings` are those of the rows' models, if these are only some of their rows.
    """
    peers = Peers(rows)
    groups: dict[tuple[str, Diagnosis], list[Observation]] = defaultdict(list)
    standings = standings or Standings(latest(rows))
    for row in peers.rows:
        if about is None or row.id in about:
            observations = [rule(row, peers) for rule in _RULES.get(row.phase, ())]
            if WARM.has(row):
                observations.append(outputs.wrong_output(standings.of(row), peers))
            observations.append(quality.loses_quality(standings.of(row), standings.loss_limit(row)))
            for seen in filter(None, (*observations, outputs.wrong_in_another_run(standings.of(row)))):
                if row.status != "ok" or not (seen.recommends and _is_doubted(seen.recommends, standings)):
                    groups[seen.code, seen.diagnosis].append(seen)
    labels = Labels(peers.rows)
    return sorted((_finding(group, labels, standings, with_layers) for group in groups.values()), key=_rank)


def _is_doubted(row: Row, standings: Standings) -> bool:
    standing = standings.of(row)
    is_wrong_elsewhere = (row.streams or 1) > 1 and standings.wrong_elsewhere(row)
    return standing.is_wrong or standing.code == "needs_soak" or bool(is_wrong_elsewhere)


def _finding(group: list[Observation], labels: Labels, standings: Standings, with_layers: WithLayers) -> Finding:
    marks = {seen.row.id: standings.of(seen.row).mark for seen in group}

    def doubts(row: Row) -> tuple[bool, ...]:
        """A row that is outdated, invalid or timed beside another process leads only if no other shows the same."""
        return bool(marks[row.id]), row.status != "ok", bool(row.other_processes)

    group = sorted(group, key=lambda seen: (doubts(seen.row), -seen.size, seen.row.id))
    worst, diagnosis = group[0], group[0].diagnosis
    cases = tuple(_affected(seen, labels, marks[seen.row.id]) for seen in group)
    pair = with_layers([worst.row, worst.slower_than]) if worst.slower_than else ()
    story = where_the_time_went(*pair) if len(pair) == 2 else None
    return Finding(
        code=worst.code,
        severity=diagnosis.severity,
        title=diagnosis.title or TITLES[worst.code],
        message=f"{cases[0].label}: {worst.claim}",
        evidence=tuple(line for line in (*worst.evidence, story, *_caveats(worst)) if line),
        cause=diagnosis.cause,
        next_step=diagnosis.next_step,
        command=worst.command or (None if worst.flags is None else command_with(worst.row, worst.flags)),
        ids=tuple(dict.fromkeys(row.id for seen in group for row in (seen.row, *seen.others))),
        cases=cases,
        slower_than=worst.slower_than.id if worst.slower_than and story else None,
    )


def _caveats(seen: Observation) -> Iterator[str]:
    """Say what weakens a comparison with the other rows."""
    row, others = seen.row, seen.others
    if invalid := [setting_label(each) for each in others if each.status == "invalid" and each.phase == row.phase]:
        yield f"Timed, but failed the output check: {'; '.join(invalid)}."
    apart = [each for each in others if each.run_id != row.run_id and abs(each.measured_at - row.measured_at) > _A_DAY]
    if apart:
        days = ", ".join(sorted({f"{each.measured_at:%F}" for each in apart}))
        yield f"It was measured on {row.measured_at:%F}, and is set against rows of {days}."


def _affected(seen: Observation, labels: Labels, mark: str | None) -> Affected:
    row = seen.row
    marks = ["invalid output"] if row.status == "invalid" and seen.diagnosis.severity != "problem" else []
    marks += [mark] if mark else []
    return Affected(id=row.id, model=row.model, device=row.device, label=labels(row, *marks), summary=seen.summary)


def _rank(finding: Finding) -> tuple[int, int, int, str]:
    severity = get_args(Severity).index(finding.severity)
    return severity, list(TITLES).index(finding.code), -len(finding.cases), finding.message
