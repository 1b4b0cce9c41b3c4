"""The collector and its peer, Polygraphy, as the GPU benchmarks run them."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from tests.cli import collect
from trtscope_collector.backends.choice import choose_backend
from trtscope_collector.cache import Cache
from trtscope_collector.measure.engines import get_engine
from trtscope_collector.measure.load.serving import open_session
from trtscope_collector.measure.outcome import Outcome, Trials
from trtscope_collector.measure.plan import Planner
from trtscope_collector.measure.run import Listener, Run, Work, measure_cases
from trtscope_collector.measure.workers.prepare import prepare_data, prepare_model
from trtscope_collector.measure.workers.process import Budget, Worker
from trtscope_collector.models.shapes import bind_shapes
from trtscope_collector.models.source import open_model
from trtscope_collector.precision.convert import convert_model
from trtscope_collector.suite.load import load_cases
from trtscope_results.settings.case import Case
from trtscope_results.store.store import open_store

_POLYGRAPHY = "import sys; from polygraphy.tools._main import main; sys.exit(main())"


@contextmanager
def empty_cache():
    """A scratch folder with a new cache, and a new store unless TRTSCOPE_RESULTS names one."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TRTSCOPE_CACHE"] = f"{folder}/cache"
        os.environ.setdefault("TRTSCOPE_RESULTS", f"{folder}/results")
        yield Path(folder)


def timed(*arguments):
    """A command's JSON, and its wall time."""
    start = time.perf_counter()
    done = collect(*arguments, "--json", code=None)
    assert done.stdout, done.stderr
    return json.loads(done.stdout), time.perf_counter() - start


def run_ours(*arguments):
    """The rows, and the command's wall time."""
    found, seconds = timed("run", *arguments)
    assert all(row["status"] in ("ok", "invalid") for row in found["rows"]), {row["error"] for row in found["rows"]}
    return found["rows"], seconds


class _LoadClock(Listener):
    began = None

    def doing(self, step, plans):
        if step == "Serving":
            self.began = self.began or time.perf_counter()


def search_ours(model, *flags):
    """The rows of a search, and its wall time: busy streams, bisection and confirmation, with their processes."""
    run, clock = Run(), _LoadClock()
    measure_cases(Work(_cases(model, flags), is_one_model=True), open_store(), run, clock)
    assert all(row.is_timed for row in run.rows), {row.error for row in run.rows}
    return [row for row in run.rows if row.p99_budget_ms], time.perf_counter() - clock.began


def _cases(model, flags):
    """Flags are written `--name=value`."""
    return load_cases([model], dict(flag.removeprefix("--").split("=") for flag in flags))


def served_trial(model, *flags):
    """What a worker needs to serve this case, with its kernels compiled."""
    cache = Cache.from_environment()
    (plan,) = Planner(cache, print).plan(_cases(model, flags))
    outcome, arguments = Outcome(plan), (plan.case, plan.inspected, plan.binding, cache)
    with Worker(Budget(300)) as worker:
        outcome.reference = worker.call(prepare_data, *arguments)
        outcome.engine = worker.call(get_engine, plan, worker.call(prepare_model, *arguments, plan.platform), cache)
        trials = Trials(outcome, cache)
        trials.keep_kernels(worker.call(open_session, trials.for_load()), plan.case.gather)
    return trials.for_load()


def converted_resnet50(precision):
    cache, case = Cache.from_environment(), Case(model="builtin:resnet50", name="", precision=precision)
    model = open_model(case.model, cache)
    return convert_model(model, case, bind_shapes(model.inputs, case), cache).path


def run_polygraphy(path, batch, iterations, *flags):
    """The command's wall time."""
    arguments = ["run", path, "--trt", "--strongly-typed", "--sequential-runners", "--input-shapes"]
    arguments += [f"input:[{batch},3,224,224]", "--warm-up", iterations // 5, "--iters", iterations, *flags]
    environment = {**os.environ, "POLYGRAPHY_USE_TENSORRT_RTX": str(int(choose_backend(None) == "tensorrt-rtx"))}
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", _POLYGRAPHY, *map(str, arguments)], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-1500:] + done.stderr[-1500:]
    return time.perf_counter() - start


def cpu_seconds():
    """Of this process and its finished children."""
    return sum(os.times()[:4])


def hardware(row):
    return f"{row['device']}, {row['backend']} {row['backend_version']}, driver {row['driver_version']}"


def verdict(met):
    return "met" if met else "MISSED"
