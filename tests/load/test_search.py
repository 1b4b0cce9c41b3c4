"""The search, with a simulated queue in place of each worker."""

import pytest

from tests.load.test_scheduler import MS, FakeStreams
from trtscope_collector.measure.load.arrivals import poisson_arrivals, typical_arrivals
from trtscope_collector.measure.load.columns import as_row
from trtscope_collector.measure.load.points import arrival_count, summarized
from trtscope_collector.measure.load.schedule import LoadSchedule, fewest_processes
from trtscope_collector.measure.workers.process import Budget
from trtscope_results.comparable.loads import holds
from trtscope_results.errors import CaseFailedError
from trtscope_results.settings.case import Case


class FakeWorker:
    def __init__(self, case, service_s=MS, most_streams=64):
        self.case, self.service_s, self.most_streams = case, service_s, most_streams

    def call(self, function, point, processes, seed, watcher=None):
        if point.streams > self.most_streams:
            raise CaseFailedError("No room.")
        scheduler = FakeStreams([self.service_s]).scheduler(point.streams)
        if point.offered_per_s is None:
            return summarized(scheduler.keep_busy(0.2), 1, MS)
        count = arrival_count(self.case, point.offered_per_s, processes)
        seconds, most_per_s = count / point.offered_per_s, point.streams / self.service_s
        return summarized(scheduler.serve(typical_arrivals(count, seconds, seed, most_per_s), seconds), 1, MS)

    def close(self):
        pass


def searched(p99_ms, streams=(1,), service_s=MS, slower_later=1, **options):
    """The case, and its searched points."""
    case, opened = Case(model="m", name="m", p99_ms=p99_ms, streams=streams), []

    def open_worker():
        opened.append(None)
        is_confirming = len(opened) > case.processes
        return FakeWorker(case, service_s * (slower_later if is_confirming else 1), **options)

    found = LoadSchedule(case, Budget(60), open_worker, None, lambda step: None).measure()
    return case, [each for each in found if each.point.searched]


@pytest.mark.parametrize(("p99_ms", "streams"), [(5, 1), (10, 1), (2.5, 4)])
def test_the_rate_found_holds_for_other_arrivals_and_a_fifth_more_does_not(p99_ms, streams):
    case, (*steps, answer) = searched(p99_ms, (streams,), MS)
    assert [each.point.search_step for each in steps] == list(range(1, len(steps) + 1))
    assert (answer.point.search_step, len(answer.processes), holds(as_row(answer, case), p99_ms)) == (None, 3, True)

    def held(rate, seed):
        served = FakeStreams().scheduler(streams).serve(poisson_arrivals(round(8 * rate), 8, seed), 8)
        return sorted(served.latencies_s)[int(0.99 * len(served.latencies_s))] <= p99_ms * MS

    rate = answer.point.offered_per_s
    assert sum(held(rate, seed) for seed in range(5)) == 5
    assert sum(held(1.25 * rate, seed) for seed in range(5)) <= 1


def test_a_rate_that_fresh_processes_do_not_hold_is_lowered():
    (_, (*usual_steps, usual)), (case, (*steps, answer)) = searched(10), searched(10, slower_later=1.15)
    assert answer.point.offered_per_s < 0.92 * usual.point.offered_per_s
    assert holds(as_row(answer, case), 10) and len(answer.processes) == 3
    refused = [each for each in steps[len(usual_steps) :] if as_row(each, case).latency_p99_ms > 10]
    assert refused and min(len(each.processes) for each in refused) == 1


@pytest.mark.parametrize(("effort", "count"), [({}, 6), ({"processes": 1, "quick": True}, 1)])
def test_a_search_takes_fresh_processes_only_for_its_error_bars(effort, count):
    case, opened = Case(model="m", name="m", p99_ms=10, **effort), []

    def open_worker():
        opened.append(FakeWorker(case))
        return opened[-1]

    *_, answer = LoadSchedule(case, Budget(60), open_worker, None, lambda step: None).measure()
    assert holds(as_row(answer, case), 10) and len(opened) == fewest_processes(case) == count


def test_a_budget_under_one_request_ends_the_search_at_once():
    case, (answer,) = searched(0.5)
    assert not holds(as_row(answer, case), 0.5)
    assert "The fastest request took 1 ms" in as_row(answer, case).load_note


def test_a_model_too_slow_for_a_p99_gets_the_duration_that_would_give_one():
    case, (answer,) = searched(5000, service_s=0.2)
    assert as_row(answer, case).latency_p99_ms is None
    assert "too slow to search" in as_row(answer, case).load_note and "--duration 26" in as_row(answer, case).load_note


def test_streams_that_fail_cost_no_other_streams_their_answer():
    case, found = searched(10, streams=(1, 8), most_streams=4)
    one, eight = (each for each in found if each.point.search_step is None)
    assert holds(as_row(one, case), 10) and str(eight.failure) == "No room."
