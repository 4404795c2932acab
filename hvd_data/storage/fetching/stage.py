"""From a stream of batches to the same stream with their bytes."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Generic, TypeVar

from hvd_data.advice import advise
from hvd_data.order.plan import ceil_div
from hvd_data.runtime.deadline import Deadline
from hvd_data.runtime.launcher import is_first_rank
from hvd_data.storage.fetching.pool import AHEAD_SHARE, Meter, Pool
from hvd_data.storage.fetching.runs import Planner, Wants
from hvd_data.storage.held import Fetched
from hvd_data.storage.settings import fetch_memory

T = TypeVar("T")

_FURTHEST = 1 << 18  # samples that are looked ahead
_SOON_SAMPLES, _SOON_BATCHES = 256, 3


class Stage(Generic[T]):
    """For one pass. `span` is the most samples between the first and last use of a block."""

    def __init__(
        self,
        batches: Iterator[T],
        wants_of: Callable[[T], Wants],
        batch_size: int,
        span: int,
        meter: Meter,
    ) -> None:
        self._batches, self._wants_of, self._meter = batches, wants_of, meter
        soon = max(ceil_div(_SOON_SAMPLES, batch_size), _SOON_BATCHES)
        self._reach = max(ceil_div(min(span, _FURTHEST), batch_size) + 1, soon)
        self._budget = fetch_memory()
        self._planner = Planner(int(self._budget * AHEAD_SHARE))
        self._pool = Pool(self._budget, soon, meter)
        self._seen: deque[T] = deque()
        self._taken = self._planned = 0
        self._failure: Exception | None = None
        self._has_warned = False
        self._pid = os.getpid()

    def take(self, timeout: float = 0) -> tuple[T, Fetched] | None:
        """The next batch, or None at the end."""
        self._plan()
        if not self._seen:
            if self._failure is not None:
                raise self._failure
            return None
        fetched = self._pool.take(self._taken, Deadline(timeout))
        self._taken += 1
        return self._seen.popleft(), fetched

    def close(self) -> None:
        if os.getpid() == self._pid:
            self._pool.close()

    def _plan(self) -> None:
        """A little at a time, so that the first batch does not wait for all of it."""
        if os.getpid() != self._pid:
            raise RuntimeError("A pass cannot go on in a forked process: call iter(loader) there.")
        if self._planned > self._taken + self._reach:
            return
        self._planned += ceil_div(self._reach, 4)
        self._look_until(self._planned + self._reach)
        self._pool.submit(self._planner.due_before(self._planned))
        self._meter.was_short_of_memory |= self._planner.has_cut_runs
        if self._planner.excess and not self._has_warned and is_first_rank():
            self._has_warned = True
            advise(
                "Compressed row groups are being read several times in an epoch, since a rank may "
                f"hold only {self._budget / 1e9:.2g}GB of them. Set HVD_DATA_FETCH_MEMORY to "
                f"{1.25 * self._planner.excess / AHEAD_SHARE / 1e9:.2g}GB, or write the images' "
                "column uncompressed, as `datasets` does."
            )

    def _look_until(self, stop: int) -> None:
        first = self._taken + len(self._seen)
        try:
            for number, batch in enumerate(islice(self._batches, stop - first), first):
                wants = self._wants_of(batch)
                self._pool.expect(number, sum(len(indices) for _, indices in wants))
                self._planner.add(number, wants)
                self._seen.append(batch)
        except Exception as error:  # a sampler's, which belongs after the batches before it
            self._failure, self._batches = error, iter(())
