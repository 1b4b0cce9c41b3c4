"""The search: which few of all the settings to measure. It picks no winner; `choose`'s rule does that."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Protocol

from trtscope_collector.optimize.known import Known
from trtscope_collector.optimize.prospects import (
    PREDICTION_ERROR,
    Load,
    expected_rates,
    highest,
    is_worth_trying,
    stands_in,
)
from trtscope_collector.optimize.space import Candidate, Job, Space, Variant
from trtscope_results.choice.answer import Recommendation
from trtscope_results.choice.serving import TIED_RATES
from trtscope_results.comparable.loads import holds

_SCREENING_BATCH = 8  # At batch 1 launches hide what a precision gains.
_FIRST_BATCH_WITHOUT_A_BUDGET = 16
_RUNGS_PAST_THE_BEST = 2  # One is not enough: a rate may dip at one batch size and rise at the next.
_MAY_OVERTAKE = 1.2  # A precision that is this much slower at one batch may be the faster at another.
_WORTH_TUNING = 1.1  # Tuning gives back some speed, so it takes this lead.
_SEARCHES_AT_ONCE, _MOST_SEARCHES, _MOST_FRUITLESS_SEARCHES = 3, 5, 9
_AFTER_A_MISS = (0.85, 0.6, 0.3)  # of the rate that a soak did not hold. Its checks weigh most on a tiny model.
_MOST_CONFIRMATIONS = 10
_SHARE_FOR_EXPLORING = 0.6  # of the time. The rest is kept for confirming.


class Bench(Protocol):
    """A device and its store."""

    @property
    def known(self) -> Known: ...

    @property
    def share_of_time_used(self) -> float: ...

    def takes(self, candidate: Candidate) -> bool:
        """Whether the model and the backend allow it."""

    def measure(self, jobs: Sequence[Job], is_enough: Callable[[], bool]) -> None:
        """Measure the jobs in turn, until they are enough."""

    def measure_baselines(self, candidate: Candidate) -> None:
        """Time the PyTorch model, if there is one, at the candidate's batch."""

    def tune(self, candidate: Candidate) -> Variant | None:
        """Return a variant of the same precision that is accurate enough, if one can be found."""


class Search:
    def __init__(self, space: Space, bench: Bench) -> None:
        self._space, self._bench = space, bench
        self._asked: set[Job] = set()
        self._searched: set[Load] = set()
        self._confirmed: set[tuple[Load, float | None]] = set()
        # What is still to do, or was skipped for want of time.
        self.not_tried = ["precisions", "batch sizes", "I/O types", "rates", "confirmation", "baselines"]

    def run(self) -> None:
        screened = self._screen()
        self.not_tried.remove("precisions")
        if leader := self._leader(screened):
            self._climb(leader.variant, self._first_batch(leader))
            if self._has_time():
                self.not_tried.remove("batch sizes")
                self._try_rivals(leader, screened)
                self._try_more_streams()
                self.not_tried.remove("I/O types")
            self._settle()
            self._measure_baselines()
        else:
            self.not_tried.clear()

    @property
    def _known(self) -> Known:
        return self._bench.known

    def _has_time(self) -> bool:
        return self._bench.share_of_time_used < _SHARE_FOR_EXPLORING

    def _measure(self, jobs: Iterable[Job], is_enough: Callable[[], bool] = lambda: False) -> None:
        """Measure what the store lacks of these. Nothing is asked for twice, so every loop ends."""
        new = [job for job in dict.fromkeys(jobs) if job not in self._asked and self._bench.takes(job.candidate)]
        self._asked.update(new)
        if left := list(filter(None, map(self._known.left_of, new))):
            self._bench.measure(left, is_enough)

    def _explore(self, jobs: Iterable[Job], is_any_left: Callable[[], bool] = lambda: True) -> None:
        """Keep streams busy. Once there is a load to confirm, leave the time that confirming takes."""
        self._measure(jobs, lambda: not is_any_left() or (not self._has_time() and bool(self._known.busy())))

    # Precisions

    def _screen(self) -> list[Candidate]:
        """Time and check every precision at one batch, with no load. A smaller batch follows if that is too slow."""
        space = self._space
        middle = max((size for size in space.batches if size <= _SCREENING_BATCH), default=space.batches[0])
        variants = [Variant(precision, space.io_precisions[0]) for precision in space.precisions]
        screened: list[Candidate] = []
        for batch in dict.fromkeys((middle, space.batches[0], space.own_batch)):
            if batch > space.batches[0] and any(map(self._known.latency_ms, screened)):
                break  # The model's own batch is only for a model that takes no other.
            screened = [Candidate(variant, batch) for variant in variants]
            self._measure(map(Job, screened))
            if any(each.variant.precision == "fp16" and self._is_inaccurate(each) for each in screened):
                screened += [Candidate(Variant(each, space.io_precisions[0]), batch) for each in space.spare_precisions]
                self._measure(map(Job, screened))
            leader = self._leader(screened)
            if leader and 2 * self._latency_ms(leader) <= space.p99_ms:
                break
        return screened + self._tuned(screened)

    def _latency_ms(self, candidate: Candidate) -> float:
        return self._known.latency_ms(candidate) or math.inf

    def _leader(self, candidates: Sequence[Candidate]) -> Candidate | None:
        """The fastest that may be recommended and is within the budget. A tie goes to the lower error."""
        sound = [each for each in candidates if self._known.is_sound(each)]
        sound = [each for each in sound if self._latency_ms(each) <= self._space.p99_ms]
        fastest_ms = min(map(self._latency_ms, sound), default=0)
        tied = [each for each in sound if self._latency_ms(each) <= TIED_RATES * fastest_ms]
        return min(tied, key=lambda each: self._known.warm[each].output_error or 0, default=None)

    def _is_inaccurate(self, candidate: Candidate) -> bool:
        row = self._known.warm.get(candidate)
        if row is None or row.output_repeatable is False:
            return False
        return self._known.standings.of(row).code in ("loses_quality", "invalid", "wrong_on_data")

    def _tuned(self, screened: Sequence[Candidate]) -> list[Candidate]:
        """Tune each precision that is not accurate enough, and would win if it were."""
        found: list[Candidate] = []
        for candidate in sorted(filter(self._is_inaccurate, screened), key=self._latency_ms):
            leader, latency_ms = self._leader([*screened, *found]), self._latency_ms(candidate)
            would_win = _WORTH_TUNING * latency_ms < self._latency_ms(leader) if leader else True
            if not would_win or latency_ms > self._space.p99_ms or candidate.variant.precision == "fp32":
                continue
            if not self._has_time():
                self.not_tried.append(f"tuning {candidate.variant.precision.upper()}")
            elif variant := self._bench.tune(candidate):
                found.append(Candidate(variant, candidate.batch))
                self._measure([Job(found[-1])])
        return found

    # Batches and streams

    def _first_batch(self, screened: Candidate) -> int:
        """Start where a batch takes a third of the budget, which leaves room for a queue."""
        if not self._space.has_budget:
            return _FIRST_BATCH_WITHOUT_A_BUDGET
        fitting = screened.batch * self._space.p99_ms / 3 / self._latency_ms(screened)
        return int(min(max(math.sqrt(2) * fitting, 1), 2 * _FIRST_BATCH_WITHOUT_A_BUDGET))

    def _climb(self, variant: Variant, batch: int, reach: int = _RUNGS_PAST_THE_BEST) -> None:
        """Keep streams busy at the batches around the best one, until that has stopped moving."""
        ladder = [size for size in self._space.batches if self._bench.takes(Candidate(variant, size))]
        place = max((place for place, size in enumerate(ladder) if size <= batch), default=0)
        wanted, tried = set(range(place - reach, place + reach + 1)), set[int]()
        while places := [
            each for each in sorted(wanted - tried) if is_worth_trying(self._known, variant, ladder, each)
        ]:
            if tried and not self._has_time():
                return
            tried.update(places)
            likeliest_first = sorted(places, key=lambda each: abs(each - place))
            self._explore(
                (self._busy_job(Candidate(variant, ladder[each])) for each in likeliest_first),
                partial(self._is_any_left, variant, ladder, places),
            )
            expected = expected_rates(self._known, variant)
            rates = {each: highest(expected, Candidate(variant, ladder[each])) for each in tried}
            if not any(rates.values()):
                wanted = set(range(max(tried)))
                continue
            best = min(each for each, per_s in rates.items() if per_s * TIED_RATES >= max(rates.values()))
            wanted = set(range(best - reach, best + reach + 1))
            for edge, step in ((min(tried), -1), (max(tried), 1)):  # An edge that rises may lead to a second peak.
                if rates[edge] > TIED_RATES * rates.get(edge - step, math.inf):
                    wanted.add(edge + step)

    def _busy_job(self, candidate: Candidate) -> Job:
        """Once an engine has gone wrong on several streams, no time is spent on more streams for those like it."""
        streams = self._space.streams
        return Job(candidate, streams[:1] if self._known.wrong_beside(candidate) else streams)

    def _is_any_left(self, variant: Variant, ladder: Sequence[int], places: Iterable[int]) -> bool:
        jobs = {place: self._busy_job(Candidate(variant, ladder[place])) for place in places}
        known = self._known
        return any(known.left_of(job) and is_worth_trying(known, variant, ladder, place) for place, job in jobs.items())

    def _try_rivals(self, leader: Candidate, screened: Sequence[Candidate]) -> None:
        """At the best batch, try the precisions that came close and the other I/O types. They are built together."""
        limit_ms = _MAY_OVERTAKE * self._latency_ms(leader)
        close = [each.variant for each in screened if self._latency_ms(each) <= limit_ms]
        self._challenge([*close, *self._with_each_io_type(leader.variant)], screened)
        if best := next(iter(expected_rates(self._known)), None):
            self._challenge(self._with_each_io_type(best[0].variant), ())

    def _with_each_io_type(self, variant: Variant) -> list[Variant]:
        io_types = () if variant.precision == "fp32" else self._space.io_precisions
        return [replace(variant, io_precision=each) for each in io_types]

    def _challenge(self, variants: Sequence[Variant], screened: Sequence[Candidate]) -> None:
        barred = {each.variant for each in screened if not self._known.is_sound(each)}
        best, per_s = next(iter(expected_rates(self._known).items()), (None, 0))
        batch = best[0].batch if best else self._space.batches[0]
        rivals = [Candidate(each, batch) for each in variants if each not in barred]
        self._explore(map(self._busy_job, rivals))
        expected = expected_rates(self._known)
        winner = max(rivals, key=lambda each: highest(expected, each), default=None)
        if winner is None or (best and best[0].variant.precision == winner.variant.precision):
            return  # Another I/O type does not move the best batch.
        if highest(expected, winner) > TIED_RATES * per_s and self._has_time():
            self._climb(winner.variant, batch, reach=1)

    def _try_more_streams(self) -> None:
        expected = expected_rates(self._known)
        if not expected or len(self._space.streams) < 2:
            return
        (best, streams), per_s = next(iter(expected.items()))
        fewer, most = self._space.streams[-2:]
        if streams == most and per_s > PREDICTION_ERROR * expected.get((best, fewer), 0):
            self._measure([Job(best, self._space.spare_streams)])

    # Rates

    def _settle(self) -> None:
        """Search the likely few for their rates, and confirm the one that `choose` names, until that one is sure."""
        while True:
            if contenders := self._contenders():
                self._search(contenders)
                continue
            if "rates" in self.not_tried and self._has_time():
                self.not_tried.remove("rates")
            best = self._known.best
            if best is None or self._known.is_settled(best) or not self._confirm(best):
                self.not_tried.remove("confirmation")
                return

    def _contenders(self) -> list[Load]:
        """The loads that were not searched, and may hold more than the best that was."""
        known = self._known
        if not self._space.has_budget:
            return []
        expected, held = expected_rates(self._known), known.held()
        searched = self._searched | {load for load in expected if known.search_answer(*load)}
        left = [load for load in expected if load not in searched and self._may_hold(load, expected)]
        hopeful = [*left, *(load for load in held if load in expected)]
        left = [load for load in left if not any(stands_in(known, other, load, expected) for other in hopeful)]
        if not held:
            likely = [load for load in left if expected[load] * PREDICTION_ERROR >= expected[left[0]]]
            return likely[:_SEARCHES_AT_ONCE] if len(self._searched) < _MOST_FRUITLESS_SEARCHES else []
        if not self._has_time() or len(self._searched | searched & held.keys()) >= _MOST_SEARCHES:
            return []
        # Measured rates lie under the predicted ones, since they keep a margin and a real device has a tail.
        scale = max((per_s / expected[load] for load, per_s in held.items() if expected.get(load)), default=1)
        to_beat = TIED_RATES * max(held.values())
        return [load for load in left if expected[load] * min(scale, 1) * PREDICTION_ERROR > to_beat][:2]

    def _may_hold(self, load: Load, expected: dict[Load, float]) -> bool:
        return expected[load] > 0 or self._latency_ms(load[0]) <= self._space.p99_ms

    def _search(self, loads: Sequence[Load]) -> None:
        """A lone favourite, or any once time is short, is confirmed at once and saves a brief search."""
        if not self._known.held() and ((len(loads) == 1 and not self._searched) or not self._has_time()):
            self._searched.add(loads[0])
            self._confirm_search(loads[0])
            return
        self._searched.update(loads)
        streams = defaultdict(list)
        for candidate, count in loads:
            streams[candidate].append(count)
        self._measure(Job(each, tuple(sorted(counts)), searches=True) for each, counts in streams.items())

    def _confirm(self, best: Recommendation) -> bool:
        """Confirm the row that `choose` names. Return False if nothing is left to try for it."""
        candidate, streams = self._known.candidates[best.row.id], best.row.streams or 1
        if len(self._confirmed) >= _MOST_CONFIRMATIONS:
            return False
        if best.rate_kind == "peak":
            job = self._busy_job(candidate)
        elif best.rate_kind == "held" and ((candidate, streams), None) not in self._confirmed:
            self._confirm_search((candidate, streams))
            return True
        else:
            job = Job(candidate, (streams,), rate=best.row.offered_per_s, confirms=True)
            self._confirmed.add(((candidate, streams), best.per_s))
        is_new = job not in self._asked
        self._measure([job])
        if job.rate:
            self._try_lower_rates((candidate, streams), job.rate)
        return is_new

    def _confirm_search(self, load: Load) -> None:
        """Search in fresh processes, and soak the rate."""
        candidate, streams = load
        self._confirmed.add((load, None))
        self._measure([Job(candidate, (streams,), searches=True, confirms=True)])
        if found := self._known.search_answer(*load):
            self._try_lower_rates(load, found.offered_per_s or 0)

    def _try_lower_rates(self, load: Load, tried_per_s: float) -> None:
        """If confirming a rate failed though brief runs held, confirm lower ones while they could still win."""
        candidate, streams = load
        known = self._known
        sound = [row for row in known.loads(*load) if known.standings.of(row).is_recommendable]
        if not any(holds(row, self._space.p99_ms) for row in sound):
            return
        for share in _AFTER_A_MISS:
            lower, held = float(f"{share * tried_per_s:.3g}"), self._known.held()
            to_beat = held.get(load, 0) if share == _AFTER_A_MISS[0] else max(held.values(), default=0)
            if lower > to_beat:
                self._measure([Job(candidate, (streams,), rate=lower, confirms=True)])

    def _measure_baselines(self) -> None:
        if best := self._known.best:
            winner = self._known.candidates[best.row.id]
            if "fp32" in self._space.precisions:
                self._measure([Job(Candidate(Variant("fp32", self._space.io_precisions[0]), winner.batch))])
            self._bench.measure_baselines(winner)
        self.not_tried.remove("baselines")
