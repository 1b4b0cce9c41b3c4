"""A run from its cases to its stored rows."""

import signal
from collections.abc import Sequence
from dataclasses import dataclass, field

import msgspec

from collector.cache import Cache
from collector.case import Case
from collector.commands.options import say
from collector.commands.progress import Progress
from collector.errors import CaseFailedError, UsageError, UserError
from collector.measure.plan import Planner
from collector.measure.rows import new_id, outcome_rows
from collector.measure.sweep import Sweep
from collector.store.errors import StoreError
from collector.store.kept import append_or_keep, send_kept
from collector.store.schema import Row
from collector.store.store import Store


class Stopped(KeyboardInterrupt):
    """Ctrl-C or SIGTERM. Its argument is the signal's number."""


def stop_on_signals() -> None:
    def stop(number: int, frame: object) -> None:
        raise Stopped(number)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)


@dataclass
class Collected:
    run_id: str = field(default_factory=new_id)
    rows: list[Row] = field(default_factory=list)  # without their raw timings
    trouble: int = 0  # the exit code of something other than a case's result

    @property
    def exit_code(self) -> int:
        statuses = {row.status for row in self.rows}
        return self.trouble or int(bool(statuses & {"failed", "invalid"}) or statuses == {"unsupported"})


def collect(cases: Sequence[Case], store: Store, alone: bool) -> Collected:
    """If the one model that was named (`alone`) cannot be opened, that is bad input, and no row is stored."""
    collected = Collected()
    if not cases:
        say("This shard has no cases.")
        return collected
    stop_on_signals()
    cache = Cache.from_environment()
    store.check_writable()
    if sent := send_kept(store):
        say(f"Rows kept from earlier runs, and now sent: {sent:,}.")
    try:
        plans = Planner(cache, say).plan(cases)
        if alone and plans[0].subject is None and isinstance(plans[0].failure, CaseFailedError):
            raise UsageError(str(plans[0].failure))
        with Progress(len(plans)) as progress:
            for outcome in Sweep(cache, say, progress.doing).measure(plans):
                rows = outcome_rows(outcome, collected.run_id)
                collected.rows += [
                    msgspec.structs.replace(row, latency_samples_ms=None, compute_samples_ms=None) for row in rows
                ]
                if warning := append_or_keep(store, rows):
                    say(warning)
                    collected.trouble = 1
                progress.finished(next(row for row in rows if row.phase == "warm"))
    except Stopped as stopped:
        say("Stopped. Every finished case is stored.")
        collected.trouble = 128 + stopped.args[0]
    except (UserError, StoreError) as error:
        if not collected.rows:
            raise
        say(f"Error: {error}")
        collected.trouble = 1
    return collected
