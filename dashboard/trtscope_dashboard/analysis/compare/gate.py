"""Whether B may pass, and what else the gate saw."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from trtscope_dashboard.analysis.compare.baseline import Past, with_past
from trtscope_dashboard.analysis.compare.beside_median import has_uncompared_answers, is_on_other_data, unknown_accuracy
from trtscope_dashboard.analysis.compare.columns import MetricChange, metric_change
from trtscope_dashboard.analysis.compare.pairs import Comparison, Pair, worst_first
from trtscope_dashboard.analysis.load_rows import has_searched_rate, state
from trtscope_dashboard.analysis.metrics import ACCURACY, NOT_WORKING, check_amount, worse_sign
from trtscope_dashboard.analysis.wording import change_text, metric_change_text, state_and_cause
from trtscope_results.comparable.alike import case_of
from trtscope_results.comparable.latest import LaterFailures, failure_applies_to
from trtscope_results.errors import UsageError
from trtscope_results.store.schema import Row
from trtscope_results.text.figures import counted
from trtscope_results.text.labels import case_label

# A gate warns if these get worse in a case that passes. Each comes with the change that is usual between two runs.
_WATCHED_PERCENT = {
    "latency_p99_ms": 0.0,
    "time_to_first_result_ms": 25.0,
    "gpu_memory_bytes": 0.0,
    "output_error": 100.0,
    **dict.fromkeys(ACCURACY, 0.0),
}
_USUAL_PERCENT = 5.0  # For those warnings, in a gate with no limit on the median.


@dataclass(frozen=True)
class GateRules:
    percent: float | None  # How much slower the median may get. It is also the limit of a metric without its own.
    metrics: Mapping[str, float | None]
    require_all: bool | None = None  # By default, whenever there is a limit.

    def __post_init__(self) -> None:
        for name, limit in (("The percent", self.percent), *self.metrics.items()):
            check_amount(name, 0 if limit is None else limit)
            if limit == math.inf:
                raise UsageError(f"{name} has an infinite limit, which nothing could fail. Give a number from 0 up.")

    @property
    def is_set(self) -> bool:
        """Whether any limit was given. Without one, a comparison only reports."""
        return bool(self.require_all) or any(limit is not None for limit in (self.percent, *self.metrics.values()))

    @property
    def needs_every_case(self) -> bool:
        return self.is_set and self.require_all is not False

    @property
    def limited(self) -> list[str]:
        """The columns that were asked for, and have a limit."""
        return [metric for metric in self.metrics if self.limit(metric) is not None]

    def limit(self, metric: str) -> float | None:
        return self.percent if self.metrics.get(metric) is None else self.metrics[metric]


@dataclass(frozen=True)
class Failure:
    row: Row  # B's, or A's for a case that B lacks
    reason: str
    case: Row  # The row to name it by.


@dataclass(frozen=True)
class Gate:
    rules: GateRules
    comparison: Comparison
    changes: dict[str, list[MetricChange]]  # For each metric that was asked for, the worst first.
    missing: list[Row]  # A's cases that are not in B, and not retired.
    failures: list[Failure]
    warnings: list[str]
    retiring: str | None = None  # The filters that retire the missing cases, if those failed the gate.

    @property
    def passed(self) -> bool:
        return not self.failures

    @property
    def verdict(self) -> str:
        name = "Gate" if self.rules.percent is None else f"Gate at {self.rules.percent:g}%"
        if self.failures:  # A case may fail for several reasons.
            return f"{name}: failed by {counted(len({case_of(each.case) for each in self.failures}), 'case')}."
        return f"{name}: passed." + (f" It has {counted(len(self.warnings), 'warning')}." if self.warnings else "")


def gate(comparison: Comparison, rules: GateRules, starts: Mapping[str, Row], pasts: Mapping[str, Past]) -> Gate:
    """Judge each metric, and the median if it has a limit. `starts` has the cold row of each case id.

    `pasts` has, by id, what came before A's row in each pair that `needs_past`.
    """
    later = LaterFailures(comparison.only_a)
    pairs = [
        with_past(pair, pasts[pair.a.id], later.after(pair.a)) if pair.a.id in pasts else pair
        for pair in comparison.pairs
    ]
    on_the_past = sum(now.a is not was.a and now.a.is_timed for now, was in zip(pairs, comparison.pairs, strict=True))
    missing = _missing(comparison)
    comparison = replace(comparison, pairs=sorted(pairs, key=worst_first))
    changes = {metric: _changes(comparison, metric, starts) for metric in rules.metrics}
    if not rules.is_set:
        return Gate(rules, comparison, changes, missing, [], [])
    failures = [Failure(pair.b, reason, pair.case) for pair in comparison.pairs for reason in _faults(pair, rules)]
    failures += [
        Failure(change.pair.b, reason, change.pair.case)
        for metric, found in changes.items()
        for change in found
        if (reason := _metric_fault(change, rules.limit(metric)))
    ]
    if rules.needs_every_case:
        failures += [Failure(row, f"is new, and {state_and_cause(row)}", row) for row in _new_and_broken(comparison)]
        failures += [Failure(row, "missing from B", row) for row in missing]
    for metric, found in changes.items():
        if not failures and all(change.a is None for change in found):  # A gate must not pass on nothing.
            raise UsageError(f"No matched case has {metric} in A. Measure it on both sides, or leave the metric out.")
    if not failures and pairs and not any(pair.a.is_timed or pair.b.is_timed for pair in pairs):
        raise UsageError(
            f"No matched case has timings on either side. {_failure_text(pairs[0].b)} Mend it, and measure both again."
        )
    warnings = [*_of_baselines(comparison, rules, on_the_past), *_warnings(comparison, rules, changes, missing)]
    warnings += [*_of_accuracy(comparison, rules), *_of_other_columns(comparison, rules, starts, failures)]
    return Gate(rules, comparison, changes, missing, failures, warnings)


def _is_mended(pair: Pair) -> bool:
    return pair.a.status != "ok" == pair.b.status or state(pair.a) != "ok" == state(pair.b)


def _new_and_broken(comparison: Comparison) -> list[Row]:
    return [row for row in comparison.only_b if row.status in NOT_WORKING and not row.is_baseline]


def _failure_text(row: Row) -> str:
    return f"{case_label(row)} is {state_and_cause(row)}"


def _of_baselines(comparison: Comparison, rules: GateRules, on_the_past: int) -> Iterator[str]:
    if on_the_past:
        yield (
            f"A is not ok, checked or scored in {counted(on_the_past, 'case')}, so B was judged against A's last row "
            "that was. If A is to stay so, accept its incident."
        )
    if mended := sum(map(_is_mended, comparison.pairs)):
        yield f"A has never been ok in {counted(mended, 'case')}, so B has no baseline there."
    if still := [pair.b for pair in comparison.pairs if pair.a.status != "ok" and pair.b.status in NOT_WORKING]:
        yield f"{counted(len(still), 'case')} did not work on either side. {_failure_text(still[0])}"
    if not rules.needs_every_case and (new := _new_and_broken(comparison)):
        yield f"B has {counted(len(new), 'new case')} that did not work. {_failure_text(new[0])}"


def _missing(comparison: Comparison) -> list[Row]:
    """A failure that stands for another of A's rows is no case of its own."""
    side = [*comparison.only_a, *(pair.a for pair in comparison.pairs)]
    return [
        row for row in comparison.only_a if row.is_timed or not any(failure_applies_to(row, other) for other in side)
    ]


def _changes(comparison: Comparison, metric: str, starts: Mapping[str, Row]) -> list[MetricChange]:
    found = filter(None, (metric_change(pair, metric, starts) for pair in comparison.pairs))
    return sorted(found, key=lambda change: (change.b is not None, -change.worse_percent))


def _faults(pair: Pair, rules: GateRules) -> list[str]:
    unknown = rules.needs_every_case and pair.is_warm_and_ok and unknown_accuracy(pair.scored, rules.limited)
    found = (_fault(pair, rules), *pair.other_faults(rules.percent, rules.limited), unknown)
    return [reason for reason in found if isinstance(reason, str)]


def _fault(pair: Pair, rules: GateRules) -> str | None:
    if pair.verdict == "broken":
        return f"was ok, and is now {state_and_cause(pair.b)}"
    if rules.needs_every_case and pair.verdict == "host too slow" and state(pair.a) == "ok":
        return "could not be judged: the host was too slow to generate its load"
    if rules.percent is None:
        return None
    if pair.fails(rules.percent):
        return f"{'its p99 is ' if pair.is_tail else ''}slower by more than {rules.percent:g}%: {change_text(pair)}"
    if pair.may_be_slower(rules.percent):
        return f"too noisy to judge, and measured over {rules.percent:g}%: {change_text(pair)}"
    if rules.needs_every_case and pair.verdict == "not timed" and state(pair.a) == "ok":
        return "has no median time to compare"
    return None


def _metric_fault(change: MetricChange, limit: float | None) -> str | None:
    outcome = change.outcome(limit or 0)
    if outcome == "missing in B":
        return f"has no {change.metric}, though A has"
    if limit is not None and outcome == "on other data":
        return f"{change.metric} was measured on other --eval data than A's. Measure both sides on one file"
    is_unsure = outcome == "too noisy" and not has_searched_rate(change.pair.a)
    if limit is not None and (outcome == "worse" or is_unsure):
        how = "worse by more than" if outcome == "worse" else "too noisy to judge, and measured over"
        return f"{change.metric} {how} {limit:g}%: {metric_change_text(change)}"
    return None


def _warnings(
    comparison: Comparison,
    rules: GateRules,
    changes: Mapping[str, Sequence[MetricChange]],
    missing: Sequence[Row],
) -> Iterator[str]:
    if missing and rules.needs_every_case:
        yield f"B lacks {counted(len(missing), 'case')}. To judge only part of a suite, give --no-require-all."
    elif missing:
        total = len(missing) + len({pair.a.id for pair in comparison.pairs})
        yield f"{len(missing):,} of A's {total:,} cases are missing from B, and were not judged."
    if late := comparison.counts["host too slow"]:
        yield f"the host was too slow to generate {counted(late, 'load')}, which says nothing of the engine."
    if rules.percent is None and (slower := comparison.counts["slower"]):
        judged = "B" if any(pair.rate or pair.is_tail for pair in comparison.pairs) else "the median"
        yield f"{judged} is slower in {counted(slower, 'case')}, and is not judged. Add --fail-if-slower."
    if rules.percent is not None and (noisy := sum(_is_unsure(pair, rules.percent) for pair in comparison.pairs)):
        yield (
            f"the medians alone decided {counted(noisy, 'case')}, with no error bar or a wide one. "
            "Measure without --quick, or with more --processes."
        )
    timed = _cases(pair for pair in comparison.pairs if pair.a.is_timed and pair.a.status == pair.b.status)
    for metric, found in changes.items():
        if (limit := rules.limit(metric)) is None:
            yield f"{metric} has no limit, so it is only shown. Add --fail-if-slower, or give {metric}=PERCENT."
            continue
        outcomes = Counter(change.outcome(limit) for change in found)
        if unjudged := outcomes["missing in A"] + len(timed - _cases(change.pair for change in found)):
            yield f"{metric} was not judged in {counted(unjudged, 'case')}, where A does not have it."


def _of_accuracy(comparison: Comparison, rules: GateRules) -> Iterator[str]:
    pairs = [pair for pair in comparison.pairs if pair.is_warm_and_ok]
    scored = [pair.scored for pair in pairs]
    if new := sum(has_uncompared_answers(each.a, each.b) for each in scored):
        yield (
            f"B has another model file in {counted(new, 'case')}, and no labels, so its answers were not compared with "
            "A's. Measure B with --reference and A's model file, or both with labels in --eval."
        )
    if not rules.needs_every_case and (unknown := sum(bool(unknown_accuracy(each)) for each in scored)):
        yield f"accuracy was not judged in {counted(unknown, 'case')}, where B was not scored on A's --eval data."
    if other := sum(is_on_other_data(each) and not unknown_accuracy(each) for each in scored):
        yield f"B was scored on other --eval data in {counted(other, 'case')}, and judged by its loss against FP32."
    if imported := sum(pair.a.output_check == "pass" and pair.b.is_imported for pair in pairs):
        yield f"B's outputs were not checked in {counted(imported, 'case')}, since trtexec checks none."
    if losing := sum(each.is_past_limit(each.a) and each.is_past_limit(each.b) for each in scored):
        yield f"both sides lose more quality than --max-loss in {counted(losing, 'case')}."


def _of_other_columns(
    comparison: Comparison, rules: GateRules, starts: Mapping[str, Row], failures: Sequence[Failure]
) -> Iterator[str]:
    failed = {each.row.id for each in failures}
    for metric, usual in _WATCHED_PERCENT.items():
        if metric in rules.metrics:
            continue
        limit = max(_USUAL_PERCENT if rules.percent is None else rules.percent, usual)
        changes = (each for each in _changes(comparison, metric, starts) if each.pair.b.id not in failed)
        if worse := [each for each in changes if each.pair.column != metric and each.outcome(limit) == "worse"]:
            yield (
                f"{worse[0].metric} is worse in {counted(len(worse), 'case')}, at worst "
                f"{metric_change_text(worse[0])}. To fail on that, add --metric {metric}."
            )


def _is_unsure(pair: Pair, percent: float) -> bool:
    """Whether noise could hide a slowdown of this size, or have made the one that fails the gate."""
    if pair.difference is None or has_searched_rate(pair.a):
        return False
    if pair.verdict != "too noisy":
        return pair.verdict == "slower" and pair.fails(percent) and pair.difference.low_percent is None
    ends = (pair.difference.low_percent, pair.difference.high_percent)
    return any(end is None or worse_sign(pair.column) * end > percent for end in ends)


def _cases(pairs: Iterable[Pair]) -> set[tuple[str, str]]:
    return {(pair.a.case_id, pair.b.case_id) for pair in pairs}
