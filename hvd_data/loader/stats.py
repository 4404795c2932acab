"""How fast a pass went, and how much of it was spent waiting for data."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

from hvd_data.advice import advise
from hvd_data.runtime.launcher import is_first_rank
from hvd_data.storage.fetching.pool import Meter

_FEWEST_STEPS = 4
_NOTICEABLE = 0.1  # of a pass
_SECONDS_DURING_A_PASS = 10.0
_SECONDS_AT_ITS_END = 1.0


@dataclass
class Stopwatch:
    samples: int = 0
    served: int | None = None  # how many of them the service computed, if there is one
    waited: float = 0.0
    seconds: float = 0.0
    meter: Meter = field(default_factory=Meter)
    last_step: tuple[float, float] | None = None  # seconds that the loop worked, and then waited
    _started: float | None = field(default=None, repr=False)

    def add(self, samples: int, asked_at: float, waited: float) -> None:
        """The loop asked at `asked_at` and has its answer now."""
        if self._started is None:
            self._started = asked_at
        else:
            self.last_step = asked_at - self._started - self.seconds, waited
        self.samples += samples
        self.waited += waited
        self.seconds = time.perf_counter() - self._started

    def add_served(self, samples: int) -> None:
        self.served = (self.served or 0) + samples

    @property
    def storage_is_limit(self) -> bool:
        """Whether the loop waits, and more for bytes than for decoding."""
        return self.meter.waited > max(self.waited / 2, self.seconds * _NOTICEABLE)

    def figures(self) -> dict[str, float]:
        figures = {
            "samples": self.samples,
            "seconds": self.seconds,
            "samples_per_second": self.samples / self.seconds if self.seconds else 0.0,
            "wait_fraction": self.waited / self.seconds if self.seconds else 0.0,
        }
        if self.served is not None:
            figures["service_fraction"] = self.served / max(self.samples, 1)
        if self.meter.is_used:
            figures["fetched_bytes"] = self.meter.fetched_bytes
            waited = min(self.meter.waited, self.waited)
            figures["storage_wait_fraction"] = waited / self.seconds if self.seconds else 0.0
            figures["storage_is_limit"] = self.storage_is_limit
        return figures

    def advice(self) -> str:
        if not self.storage_is_limit:
            hosts = "serve` adds" if self.served is None else "serve --join` gives the service"
            return (
                "Try more cores, cache= on the dataset, or a faster disk; "
                f"`hvd-data bench PATH` finds the best worker count, and `hvd-data {hosts} "
                "the cores of other hosts."
            )
        if self.meter.was_short_of_memory:
            return (
                "Storage is the limit: short of memory for whole blocks, samples are fetched one "
                "or two at a time. Raise HVD_DATA_FETCH_MEMORY, or give the dataset disk_cache=."
            )
        return "Storage is the limit. Try disk_cache= on the dataset, or shards in the block order."


class StarvationAlarm:
    """Advises once. Each pass's first batch is left out: nothing could have prefetched it."""

    def __init__(self) -> None:
        self._steps = 0
        self._waited = self._worked = 0.0
        self._is_raised = False

    def check(self, stopwatch: Stopwatch, pass_is_over: bool, explain: Callable[[], str]) -> None:
        """After each answer to the loop."""
        if stopwatch.last_step is not None and not pass_is_over:
            self._steps += 1
            self._worked += stopwatch.last_step[0]
            self._waited += stopwatch.last_step[1]
        seconds = self._waited + self._worked
        enough = _SECONDS_AT_ITS_END if pass_is_over else _SECONDS_DURING_A_PASS
        if self._is_raised or self._steps < _FEWEST_STEPS or seconds < enough:
            return
        if self._waited > self._worked and is_first_rank():
            self._is_raised = True
            advise(
                f"The loop spent {self._waited / seconds:.0%} of its time waiting for data. "
                f"{stopwatch.advice()} {explain()}"
            )
