"""What the store says of a search's candidates. Every verdict in it is `choose`'s own."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from msgspec import structs

from trtscope_collector.optimize.prediction import Timings
from trtscope_collector.optimize.space import Candidate, Job, Space, Variant
from trtscope_results.choice.answer import Recommendation, answer
from trtscope_results.choice.choose import Choice, choose
from trtscope_results.choice.demand import NO_DEMAND, Demand
from trtscope_results.comparable.loads import is_confirmed, is_search_answer
from trtscope_results.phases import LOAD, WARM
from trtscope_results.standing.rules import Standings
from trtscope_results.store.schema import Row


class Known:
    """`rows` are the latest rows of the search's candidates and their baselines, and `candidates` is by a row's id.

    A row that `is_reusable` was measured with today's files and software, and so need not be measured again.
    """

    def __init__(
        self,
        space: Space,
        rows: Sequence[Row],
        candidates: Mapping[str, Candidate],
        standings: Standings,
        is_reusable: Callable[[Row], bool] = lambda row: True,
    ) -> None:
        self.space, self.candidates, self.standings = space, candidates, standings
        self.warm: dict[Candidate, Row] = {}
        self._loads: dict[tuple[Candidate, int], list[Row]] = defaultdict(list)
        for row in standings.current(rows):
            if row.id not in candidates or not is_reusable(row):
                continue
            if WARM.has(row):
                self.warm[candidates[row.id]] = standings.with_evidence(row)
            elif LOAD.has(row):
                self._loads[candidates[row.id], row.streams or 1].append(row)
        self.choice = self.choose_among(rows)
        self.best: Recommendation | None = answer(self.choice).best if self.choice else None

    def choose_among(self, rows: Sequence[Row]) -> Choice | None:
        """Choose as `choose` does. With a budget, only a rate that held is an answer."""
        demand = Demand(request_size=self.space.request_size) if self.space.has_budget else NO_DEMAND
        choices = choose(rows, self.space.p99_ms, demand=demand, standings=self.standings)
        return max(choices, key=lambda each: len(each.rows), default=None)

    def is_sound(self, candidate: Candidate) -> bool:
        return candidate in self.warm and self.standings.of(self.warm[candidate]).is_recommendable

    def latency_ms(self, candidate: Candidate) -> float | None:
        return self.warm[candidate].latency_p50_ms if candidate in self.warm else None

    def loads(self, candidate: Candidate, streams: int) -> list[Row]:
        return self._loads.get((candidate, streams), [])

    def wrong_streams(self, candidate: Candidate) -> list[int]:
        """The counts of streams on which an engine that is right alone gave wrong outputs."""
        loads = self._loads.items() if self.is_sound(candidate) else ()
        own = {streams: rows for (each, streams), rows in loads if each == candidate and streams > 1}
        return sorted(streams for streams, rows in own.items() if any(row.status == "invalid" for row in rows))

    def wrong_beside(self, candidate: Candidate) -> Row | None:
        """A load in which another engine went wrong, and for which this one needs a soak on several streams."""
        like = self.warm.get(candidate) or next(iter(self.warm.values()), None)
        if like is None:
            return None
        variant, gathers = candidate.variant, self.space.gathers(candidate.batch)
        setting = {"precision": variant.precision, "io_precision": variant.io_precision, "batch_size": candidate.batch}
        return self.standings.wrong_beside(structs.replace(like, **setting, gather=gathers, streams=2))

    def busy(self) -> dict[tuple[Candidate, int], float]:
        """The items a second of each candidate and count of busy streams that may be recommended."""
        found = {}
        for sizing in self.choice.serving.busy if self.choice else ():
            candidate = self.candidates[sizing.row.id]
            if candidate in self.warm and self.loads(candidate, sizing.streams):
                found[candidate, sizing.streams] = sizing.held_per_s
        return found

    def held(self) -> dict[tuple[Candidate, int], float]:
        sizings = self.choice.serving.sizings if self.choice else ()
        return {(self.candidates[each.row.id], each.streams): each.held_per_s for each in sizings}

    def search_answer(self, candidate: Candidate, streams: int) -> Row | None:
        rows = self.loads(candidate, streams)
        return next((row for row in rows if is_search_answer(row) and row.p99_budget_ms == self.space.p99_ms), None)

    @property
    def has_searched(self) -> bool:
        return any(self.search_answer(*load) for load in self._loads)

    def soak_of(self, row: Row) -> Row | None:
        """A soak with right outputs, at this row's load or a heavier one."""
        for soak in self.loads(self.candidates[row.id], row.streams or 1):
            is_as_heavy = (
                (soak.offered_per_s or 0) >= row.offered_per_s if row.offered_per_s else not soak.offered_per_s
            )
            if soak.soak_s and soak.status == "ok" and is_as_heavy:
                return soak
        return None

    def is_settled(self, best: Recommendation) -> bool:
        """Whether it held in several fresh processes and through a soak."""
        return best.confirmed and self.soak_of(best.row) is not None

    def timings(self, variant: Variant) -> Timings:
        """A variant that was timed at one batch takes the shape of its curve from the one that was timed most."""
        by_variant: dict[Variant, dict[int, float]] = defaultdict(dict)
        for candidate, row in self.warm.items():
            if row.latency_p50_ms:
                by_variant[candidate.variant][candidate.batch] = row.latency_p50_ms
        own, fullest = by_variant[variant], max(by_variant.values(), key=len)
        if smallest := min(own.keys() & fullest.keys(), default=None):
            own = {
                size: ms * own[smallest] / fullest[smallest] for size, ms in fullest.items() if size < smallest
            } | own
        busy = [(each.batch, count, per_s) for (each, count), per_s in self.busy().items() if each.variant == variant]
        return Timings(tuple(sorted(own.items())), tuple(sorted(busy)))

    def left_of(self, job: Job) -> Job | None:
        """Return the part of a job that the store does not have yet."""
        candidate = job.candidate
        if candidate not in self.warm:
            return job
        if not self.is_sound(candidate):
            return None
        streams = tuple(count for count in job.streams if not self._has(job, count))
        return replace(job, streams=streams) if streams else None

    def _has(self, job: Job, streams: int) -> bool:
        rows = self.loads(job.candidate, streams)
        if job.searches:
            rows = list(filter(None, [self.search_answer(job.candidate, streams)]))
        else:
            rows = [row for row in rows if row.offered_per_s == job.rate and not row.soak_s]
        if not job.confirms:
            return bool(rows)
        return any(row.status != "ok" or (is_confirmed(row) and self.soak_of(row)) for row in rows)
