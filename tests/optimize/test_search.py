import math
from dataclasses import replace

import msgspec
import numpy as np
import pytest

from tests.load.test_scheduler import FakeStreams
from tests.optimize.device import TUNING, Device
from tests.served import NO_BARS
from trtscope_collector.measure.load.arrivals import poisson_arrivals
from trtscope_collector.optimize.prediction import Timings, predicted_per_s
from trtscope_collector.optimize.search import Search
from trtscope_collector.optimize.space import Candidate, Job, Space, Variant
from trtscope_collector.optimize.summary import answer_parts, other_precisions, summary_text

SPACE = Space(("fp32", "fp16", "int8"), ("bf16",), batches=(1, 2, 4, 8, 16, 32, 64), spare_streams=(), gather=True)
BUDGET = replace(SPACE, p99_ms=3.0)
NO_BUDGET = replace(SPACE, gather=False)


def searched(space=BUDGET, **device):
    device = Device(space, **device)
    device.search = Search(space, device)
    device.search.run()
    return device


def said(device):
    text = summary_text("model", [*answer_parts(device.known), *other_precisions(device.known, {})])
    assert len(text.splitlines()) <= 15 and max(map(len, text.splitlines())) <= 80
    return " ".join(text.split())


def rate_searches(device):
    return sum(len(job.streams) for job in device.jobs if job.searches)


def best_of_the_grid(device):
    """No load holds more than it serves when busy, which spares most of the simulations."""
    best = 0
    for load in sorted(device.grid(), key=lambda load: -device.busy_per_s(*load)):
        if device.busy_per_s(*load) > best and device.latency_ms(load[0]) < 1.5 * device.space.p99_ms:
            best = max(best, device.true_per_s(*load))
    return best


@pytest.mark.parametrize(
    ("seed", "bumpy", "p99_ms"),
    [(seed, seed % 2 == 1, p99_ms) for seed, p99_ms in enumerate([3, 3, 1.5, 1.5, 6, 6, math.inf, math.inf, 2, 2])],
)
def test_it_comes_near_the_best_of_the_grid_with_a_few_of_its_searches(seed, bumpy, p99_ms):
    device = searched(replace(SPACE, p99_ms=p99_ms, gather=p99_ms < math.inf), seed=seed, bumpy=bumpy)
    best = device.known.best
    assert device.known.is_settled(best) and device.search.not_tried == []
    # `choose` gives a tie, which is within 5%, to the lower error or the fewer streams.
    assert best.per_s >= 0.9 * best_of_the_grid(device)
    assert rate_searches(device) <= 8 < len(device.grid()) / 4


def test_a_second_peak_past_a_dip_is_found():
    class Dipping(Device):
        def _work_ms(self, candidate):
            return super()._work_ms(candidate) * {8: 0.7, 16: 1.3, 32: 1.0, 64: 0.4}.get(candidate.batch, 1)

    device = Dipping(NO_BUDGET, speeds={"int8": 0.5})
    Search(NO_BUDGET, device).run()
    rates = [device.busy_per_s(Candidate(Variant("fp16"), size), 4) for size in (8, 16, 32, 64)]
    assert rates[0] > rates[2] > rates[1] and device.known.best.row.batch_size == 64


def test_a_slower_or_lossy_precision_gets_no_load_and_is_tuned_only_if_it_would_win():
    device = searched(speeds={"int8": 0.9}, lossy=["int8"])
    assert {job.candidate.variant.precision for job in device.jobs if job.streams} == {"fp16"} and not device.tuned
    assert "INT8: it loses 5% of" in said(device) and "the time at batch" in said(device)
    assert "bf16" not in {job.candidate.variant.precision for job in device.jobs}
    assert device.known.best.gain_over_fp32 > 1

    device = searched(speeds={"int8": 2.5}, lossy=["int8"])
    assert device.tuned == ["int8"] and device.known.candidates[device.known.best.row.id].variant.tuning == TUNING


def test_bf16_is_tried_where_fp16_is_not_accurate():
    device = searched(replace(BUDGET, precisions=("fp32", "fp16")), speeds={"bf16": 1}, lossy=["fp16"])
    assert (device.known.best.row.precision, device.tuned) == ("bf16", [])


def test_a_winner_that_goes_wrong_in_its_soak_gives_way_to_the_next():
    first = searched(NO_BUDGET, speeds={"int8": 0.5}).known.best.row
    device = searched(NO_BUDGET, speeds={"int8": 0.5}, wrong=[first.batch_size])
    assert first.streams > 1 and device.known.best.row.streams > 1
    assert device.known.best.row.batch_size != first.batch_size and device.known.is_settled(device.known.best)


def test_once_a_gathering_engine_goes_wrong_on_streams_no_other_is_offered_on_several():
    first = searched(speeds={"int8": 0.5}).known.best.row
    device = searched(speeds={"int8": 0.5}, wrong=[first.batch_size])
    assert (first.streams > 1, device.known.best.row.streams) == (True, 1)
    assert device.known.is_settled(device.known.best) and "Use no more: on " in said(device)


def test_after_a_fault_on_streams_no_time_goes_to_more_streams_in_any_precision():
    device = searched(speeds={"int8": 1.1}, racy=["int8"])
    assert (device.known.best.row.streams, device.known.is_settled(device.known.best)) == (1, True)
    assert {job.streams for job in device.jobs if job.candidate.variant.precision == "fp16"} == {(), (1,)}
    assert "Use no more: on " in said(device)


def test_if_only_several_streams_may_be_tried_and_they_go_wrong_the_answer_says_so():
    device = searched(replace(BUDGET, streams=(4,)), speeds={"int8": 0.3}, racy=["fp16"])
    assert device.known.best is None and "It needs to be tried on one stream: on 4," in said(device)


def test_a_setting_that_would_only_tie_with_a_simpler_one_is_not_searched():
    jobs = searched(speeds={"int8": 1}).jobs
    assert {Variant("int8"), Variant("fp16", "native")} <= {job.candidate.variant for job in jobs if job.streams}
    assert {job.candidate.variant for job in jobs if job.searches} == {Variant("fp16")}


def test_a_rate_that_its_soak_breaks_is_not_the_answer():
    first, device = searched().known.best, searched(sagging=0.9)
    assert device.known.is_settled(device.known.best)
    assert 0.75 * first.per_s < device.known.best.per_s <= 0.9 * first.per_s


def test_a_soak_whose_checks_kept_it_under_the_rate_says_what_it_reached():
    device = searched()
    assert "soak checked every output. " in said(device)
    late = {"load_outcome": "generator_late", "served_per_s": 1234.0, "latency_p50_ms": None, "latency_p99_ms": None}
    device.rows = [msgspec.structs.replace(row, **late) if row.soak_s else row for row in device.rows]
    device._known = None
    assert "soak checked every output, but reached only 1,234 items/s." in said(device)


def test_the_only_setting_gets_lower_rates_until_a_soak_holds():
    device = searched(replace(BUDGET, precisions=("fp16",), batches=(4,), streams=(1,), spare_streams=()), sagging=0.5)
    assert device.known.is_settled(device.known.best)


@pytest.mark.parametrize(("step_share", "sagging"), [(1.0, 1.0), (0.95, 0.5)])  # The second's step fails its soak too.
def test_a_search_whose_steps_held_and_whose_answer_did_not_gets_lower_rates(step_share, sagging):
    class Slowing(Device):
        def _load_rows(self, warm, job, streams):
            rows = list(super()._load_rows(warm, job, streams))
            if not job.searches:
                return rows
            busy, answer = rows[:2]
            step = msgspec.structs.replace(answer, id=f"{answer.id}s", search_step=1, **NO_BARS)
            step = msgspec.structs.replace(step, offered_per_s=step_share * answer.offered_per_s)
            return [busy, step, msgspec.structs.replace(answer, latency_p99_ms=6.0, latency_p99_high_ms=6.1)]

    space = replace(BUDGET, precisions=("fp16",), io_precisions=("fp32",), batches=(4,), streams=(1,))
    Search(space, device := Slowing(space, sagging=sagging)).run()
    assert device.known.best and device.known.is_settled(device.known.best)


def test_an_answer_that_is_not_confirmed_names_the_best_that_is():
    device = searched(seconds=6)
    safer = device.known.best.setting
    device.measure([Job(Candidate(Variant("fp32"), 2), (1,), searches=True)])
    device.rows[-1] = msgspec.structs.replace(device.rows[-1], offered_per_s=1e6)
    assert "Not confirmed" in said(device) and f"Safer {safer} is confirmed" in said(device)


def test_a_budget_under_the_warm_median_runs_no_load():
    device = searched(replace(BUDGET, p99_ms=0.1))
    assert device.known.best is None and not any(job.streams for job in device.jobs)
    assert "batch 1: one request alone takes" in said(device) and "over the budget" in said(device)


@pytest.mark.parametrize("space", [BUDGET, NO_BUDGET])
def test_run_again_it_measures_nothing(space):
    device = searched(space, seed=3, bumpy=True)
    count, best = len(device.jobs), device.known.best.row.id
    Search(space, device).run()
    assert (len(device.jobs), device.known.best.row.id) == (count, best)


def test_short_of_time_it_confirms_what_it_has_and_says_what_is_left():
    device = searched(seconds=6)
    assert device.known.is_settled(device.known.best) and rate_searches(device) == 1
    assert {"batch sizes", "I/O types"} <= set(device.search.not_tried)
    assert device.jobs[4].confirms  # Three precisions and one batch take 60% of the time.


@pytest.mark.parametrize(("batch", "streams", "p99_ms"), [(1, 1, 5), (1, 4, 2), (4, 2, 4)])
def test_the_predicted_rate_is_the_edge_for_the_real_scheduler(batch, streams, p99_ms):
    sizes, times_ms = [1, 2, 4][: batch.bit_length()], {1: 1.0, 2: 1.2, 4: 1.6}
    busy = tuple((batch, count, 1000 * count * batch / times_ms[batch]) for count in (1, streams))
    rate = predicted_per_s(Timings(tuple(times_ms.items()), busy), batch, streams, batch > 1, p99_ms)

    def real_p99_ms(per_s):
        scheduler = FakeStreams([times_ms[size] / 1000 for size in sizes]).scheduler(streams, sizes)
        served = scheduler.serve(poisson_arrivals(10_000, 10_000 / per_s, 1), 10_000 / per_s)
        return 1000 * np.percentile(served.latencies_s, 99)

    assert real_p99_ms(0.85 * rate) < p99_ms < real_p99_ms(1.15 * rate)
