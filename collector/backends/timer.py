"""The timed loop on a GPU. It knows copies and a launch, and nothing of what is launched."""

from collections.abc import Callable, Sequence
from time import perf_counter
from typing import Any, NamedTuple

from cuda.bindings import driver

from collector.backends.cuda import Resources, check
from collector.backends.interface import Timing


class Copy(NamedTuple):
    """The first arguments of a driver copy."""

    target: Any
    source: Any
    size_bytes: int


class RequestTimer:
    """`enqueue` puts one inference on `stream`. `copies_out` may change from one inference to the next."""

    def __init__(
        self,
        resources: Resources,
        stream: Any,
        enqueue: Callable[[], None],
        copies_in: Sequence[Copy],
        copies_out: Sequence[Copy],
    ) -> None:
        self._resources, self._stream, self._enqueue = resources, stream, enqueue
        self._copies_in, self._copies_out = copies_in, copies_out
        self._start, self._end = resources.event(), resources.event()
        self._launch = enqueue
        self._graph: Any = None

    def use_graph(self, wanted: bool) -> None:
        if wanted and self._graph is None:
            self._graph = self._resources.graph(self._stream, self._enqueue)
        self._launch = self._replay if wanted else self._enqueue

    def request(self) -> Timing:
        stream, start, end, launch = self._stream, self._start, self._end, self._launch
        began = perf_counter()
        self._copy_in()
        check(driver.cuEventRecord(start, stream))
        launching = perf_counter()
        launch()
        launched = perf_counter()
        check(driver.cuEventRecord(end, stream))
        self._copy_out()
        check(driver.cuStreamSynchronize(stream))
        latency_ms = (perf_counter() - began) * 1000
        return Timing(latency_ms, check(driver.cuEventElapsedTime(start, end)), (launched - launching) * 1000)

    def queued_ms(self, count: int) -> float:
        self._launch()  # The clock starts behind work that is already queued.
        return self._event_ms(self._launch, count) / count

    def copy_times_ms(self) -> tuple[float, float]:
        return self._event_ms(self._copy_in), self._event_ms(self._copy_out)

    def _event_ms(self, enqueue: Callable[[], None], count: int = 1) -> float:
        check(driver.cuEventRecord(self._start, self._stream))
        for _ in range(count):
            enqueue()
        check(driver.cuEventRecord(self._end, self._stream))
        check(driver.cuStreamSynchronize(self._stream))
        return check(driver.cuEventElapsedTime(self._start, self._end))

    def _replay(self) -> None:
        check(driver.cuGraphLaunch(self._graph, self._stream))

    def _copy_in(self) -> None:
        for copy in self._copies_in:
            check(driver.cuMemcpyHtoDAsync(*copy, self._stream))

    def _copy_out(self) -> None:
        for copy in self._copies_out:
            check(driver.cuMemcpyDtoHAsync(*copy, self._stream))
