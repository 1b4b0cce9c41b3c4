"""A fault planted in a real CPU server's outputs is found, on whichever stream and in whichever execution."""

import gc

import numpy as np
import pytest
from msgspec.structs import replace

from tests.benchmarks.gpu_runs import served_trial
from trtscope_collector.backends.cpu.backend import CpuRunner
from trtscope_collector.cache import Cache
from trtscope_collector.measure.load import serving
from trtscope_collector.measure.load.points import Point
from trtscope_collector.measure.load.serving import Session
from trtscope_collector.measure.plan import Planner
from trtscope_collector.measure.rows.case_rows import outcome_rows
from trtscope_collector.measure.sweep import Sweep
from trtscope_collector.suite.load import load_cases


@pytest.fixture(scope="module")
def trial():
    yield served_trial("builtin:tiny", "--backend=cpu", "--precision=fp32", "--batch=4", "--duration=0.1", "--soak=0.3")
    gc.unfreeze()
    gc.enable()


def spoil(runner, calls=None, factor=1.1):
    count = iter(range(10**9))
    runner.outputs = lambda: {
        name: array * (factor if calls is None or next(count) in calls else 1)
        for name, array in CpuRunner.outputs(runner).items()
    }


def test_every_stream_is_checked(trial):
    with Session(trial) as session:
        assert session.measure(Point(3), 1, 0).check.output_check == "pass"
        spoil(session.server.runners[2][0])
        assert [session.measure(Point(count), 1, 0).check.output_check for count in (2, 3)] == ["pass", "fail"]


def test_outputs_that_did_not_change_are_judged_once_and_all_counted(trial, monkeypatch):
    with Session(trial) as session:
        first = session.measure(Point(1), 1, 0).check
        monkeypatch.setattr("trtscope_collector.measure.checks.output_check.check_outputs", None)
        again = session.measure(Point(2), 1, 0).check
    assert replace(again, output_executions=0) == replace(first, output_executions=0) and again.output_executions > 2


def test_one_wrong_execution_in_the_warm_up_is_found(trial):
    with Session(trial) as session:
        spoil(session.server.runners[0][0], calls={0})
        assert session.measure(Point(2), 1, 0).check.output_check == "fail"


def test_a_gathered_batch_is_checked_against_its_own_items(trial):
    with Session(replace(trial, case=replace(trial.case, gather=True))) as session:
        healthy = session.measure(Point(1, 200), 1, 0)
        assert (healthy.check.output_check, "padded" in (healthy.note or ""), healthy.items) == ("pass", False, 20)
        runners = session.server.runners[0]
        assert [runner.request() and len(runner.outputs()["logits"]) for runner in runners] == [1, 2, 4]
        session._first_checks.clear()
        session._first[0] = {"logits": session._first[-1]["logits"][1:2]}  # The wrong item's, every time.
        session.server.runners[0][0].outputs = lambda: session._first[0]
        check = session.measure(Point(1, 10), 1, 0).check  # One request, so it is gathered with no other.
        assert (check.output_check, check.output_repeatable) == ("fail", True)


def test_a_smaller_batch_that_goes_wrong_on_a_second_stream_is_found_by_busy_streams(trial):
    with Session(replace(trial, case=replace(trial.case, gather=True))) as session:
        session.server.grow(2, list(session._batches.values()), graphs=False)
        spoil(session.server.runners[1][0], calls={5})
        checks = [session.measure(Point(count), 1, 0).check for count in (1, 2)]
    assert [check.output_check for check in checks] == ["pass", "fail"]
    assert checks[1].output_spread == pytest.approx(0.1, rel=0.2)  # as for that item alone


@pytest.mark.parametrize(("factor", "outcome"), [(1 + 1e-6, "pass"), (1.1, "fail"), (np.nan, "fail")])
def test_a_soak_catches_one_wrong_execution_among_all(trial, factor, outcome, monkeypatch):
    with Session(trial) as session:
        monkeypatch.setattr(serving, "_WARM_UP_S", 0)  # which leaves it one request
        spoil(session.server.runners[0][0], calls={2}, factor=factor)
        load = session.measure(Point(1, 400, soak=True), 1, 0)
    assert (load.check.output_check, load.check.output_executions, load.request_count) == (outcome, 32, 30)
    assert (load.timeline[0].output_spread > 0.05) == (outcome == "fail")


def test_a_fault_on_several_streams_leaves_the_rows_of_one_valid():
    flags = {"backend": "cpu", "precision": "fp32", "phases": "warm", "streams": "1,2,3", "duration": "0.05"}
    cache = Cache.from_environment()
    plans = Planner(cache, print).plan(load_cases(["builtin:tiny"], flags | {"processes": "1"}))
    (outcome,) = Sweep(cache, print, lambda step, plans: None).measure(plans)

    def verdicts(spoiled):
        (load,) = outcome.loads[spoiled].processes
        outcome.loads[spoiled].processes = [replace(load, check=replace(load.check, output_spread=0.5))]
        return [
            (row.status, row.error and row.error.partition("It showed ")[2]) for row in outcome_rows(outcome, "run")
        ]

    assert verdicts(2) == [("ok", None)] * 2 + [("invalid", "only on several streams.")] * 2
    assert verdicts(0) == [("invalid", "only under load.")] * 4
