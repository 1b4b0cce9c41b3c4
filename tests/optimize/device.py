"""A simulated device with seeded curves, and the rows that a collector would store of it."""

import itertools
import random
import uuid
from datetime import timedelta

from msgspec.structs import replace

from tests.rows import INVALID, days_ago, load_row
from tests.served import NO_BARS, at_rate
from trtscope_collector.optimize.known import Known
from trtscope_collector.optimize.prediction import Timings, predicted_per_s
from trtscope_collector.optimize.space import Candidate, Variant
from trtscope_results.comparable.latest import latest
from trtscope_results.standing.rules import Standings

ERRORS = {"fp32": 1e-4, "fp16": 1e-3, "bf16": 8e-3, "int8": 2e-2, "fp8": 5e-2}
TUNING = (("keep_fp16", "Softmax"),)


class Device:
    """`bumpy` makes some batch sizes slower than their neighbours, so that the rate has several peaks.

    `lossy` are precisions that lose quality until tuned. `wrong` are batches whose FP16 engine goes wrong in a soak
    on several streams, and `racy` are precisions that do so in any load. `sagging` is the share of its rate that a
    load holds through a soak.
    """

    def __init__(self, space, seed=0, bumpy=False, speeds=None, lossy=(), wrong=(), racy=(), sagging=1.0, seconds=None):
        self.space, self.lossy, self.wrong, self.sagging, self.seconds = space, lossy, wrong, sagging, seconds
        self._seed, self._bumpy, self._racy = seed, bumpy, racy
        self._launch_ms, self._item_ms = self._drawn(0.15, 0.5, "launch"), self._drawn(0.02, 0.09, "item")
        self._speeds = {"fp32": 0.5, "fp16": 1, "bf16": 0.9, "int8": self._drawn(0.7, 1.6, "int8"), "fp8": 0.7}
        self._speeds |= speeds or {}
        self.rows, self.jobs, self.tuned, self._candidates, self._known = [], [], [], {}, None
        self._template = days_ago(1, checked_on="eval", eval_items=100, eval_hash="e")

    def _drawn(self, low, high, *key):
        return random.Random(repr((self._seed, key))).uniform(low, high)

    def _work_ms(self, candidate):
        variant, batch = candidate.variant, candidate.batch
        speed = self._speeds[variant.precision] * (0.95 if variant.tuning else 1)
        bump = self._drawn(1, 1.5, "bump", batch) if self._bumpy else 1
        return self._item_ms * batch * bump / speed / (1.02 if variant.io_precision == "native" else 1)

    def latency_ms(self, candidate):
        return self._launch_ms + self._work_ms(candidate)

    def busy_per_s(self, candidate, streams):
        shared_ms = 0.8 * self._work_ms(candidate) + 0.2 * self._launch_ms
        return 1000 * candidate.batch * min(streams / self.latency_ms(candidate), 1 / shared_ms)

    def true_per_s(self, candidate, streams):
        """What a search finds. It is up to a fifth under the ideal queue's rate, by another share for each load."""
        if not self.space.has_budget:
            return self.busy_per_s(candidate, streams)
        sizes = [Candidate(candidate.variant, size) for size in self.space.batches if size <= candidate.batch]
        timings = Timings(
            tuple((each.batch, self.latency_ms(each)) for each in sizes),
            tuple(
                (each.batch, count, self.busy_per_s(each, count)) for each in sizes for count in range(1, streams + 1)
            ),
        )
        ideal = predicted_per_s(timings, candidate.batch, streams, candidate.batch > 1, self.space.p99_ms)
        return ideal * self._drawn(0.82, 0.9, "tail", candidate.variant.precision, candidate.batch, streams)

    def grid(self):
        variants = [Variant(each) for each in self.space.precisions if each not in self.lossy]
        loads = itertools.product(variants, self.space.batches, self.space.streams)
        return [(Candidate(variant, batch), streams) for variant, batch, streams in loads]

    @property
    def known(self):
        if self._known is None:
            newest = latest(self.rows)
            self._known = Known(self.space, newest, self._candidates, Standings(newest, history=lambda: self.rows))
        return self._known

    @property
    def share_of_time_used(self):
        return len(self.jobs) / self.seconds if self.seconds else 0

    def takes(self, candidate):
        return True

    def tune(self, candidate):
        self.tuned.append(candidate.variant.precision)
        return Variant(candidate.variant.precision, tuning=TUNING)

    def measure_baselines(self, candidate):
        pass

    def measure(self, jobs, is_enough=lambda: False):
        for job in jobs:
            self.jobs.append(job)
            warm = self._warm_row(job.candidate)
            rows = [warm, *(row for streams in job.streams for row in self._load_rows(warm, job, streams))]
            if job.confirms and job.candidate.batch in self.wrong and job.streams > (1,):
                rows[1:] = [replace(row, **INVALID, output_repeatable=False) for row in rows[1:]]
            if job.candidate.variant.precision in self._racy:
                wrong = INVALID | {"output_repeatable": False}
                rows = [replace(row, **wrong) if (row.streams or 1) > 1 else row for row in rows]
            self._candidates |= {row.id: job.candidate for row in rows}
            self.rows += rows
            self._known = None
            if is_enough():
                return

    def _warm_row(self, candidate):
        variant, latency_ms = candidate.variant, self.latency_ms(candidate)
        ids = {name: uuid.uuid4().hex for name in ("id", "case_id", "engine_hash")}
        return replace(
            self._template,
            **ids | NO_BARS | dict(variant.tuning),
            measured_at=self._template.measured_at + timedelta(seconds=len(self.jobs)),
            precision=variant.precision,
            io_precision=variant.io_precision,
            batch_size=candidate.batch,
            latency_p50_ms=latency_ms,
            latency_p99_ms=1.02 * latency_ms,
            items_per_s=1000 * candidate.batch / latency_ms,
            output_error=ERRORS[variant.precision],
            quality_loss_percent=5.0 if variant.precision in self.lossy and not variant.tuning else 0.1,
        )

    def _load_rows(self, warm, job, streams):
        candidate, budget_ms = job.candidate, self.space.p99_ms
        shared = {"streams": streams, "gather": self.space.gathers(candidate.batch) or None}
        shared |= {"process_count": 3} if job.confirms else NO_BARS
        soak = shared | NO_BARS | {"soak_s": 5.0}
        if job.rate is None:
            yield load_row(warm, self.busy_per_s(candidate, streams), warm.latency_p50_ms, **shared)
        if not (job.searches or job.rate):
            yield from [load_row(warm, self.busy_per_s(candidate, streams), 1.0, **soak)] * job.confirms
            return
        true_per_s, searched = self.true_per_s(candidate, streams), {"p99_budget_ms": budget_ms} if job.searches else {}
        rate = job.rate or true_per_s
        yield at_rate(warm, rate or 1.0, budget_ms * (0.9 if 0 < rate <= true_per_s else 2), **shared, **searched)
        if job.confirms and rate:
            yield at_rate(warm, rate, budget_ms * (0.9 if rate <= self.sagging * true_per_s else 2), **soak, **searched)
