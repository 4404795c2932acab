"""The threads that carry out runs, earliest need first, within a budget of memory."""

import heapq
import threading
import time
from dataclasses import dataclass, field
from typing import Any

from hvd_data.runtime.deadline import Deadline
from hvd_data.storage.errors import StorageError
from hvd_data.storage.fetching.runs import Run
from hvd_data.storage.held import Fetched

# Threads that have no latency to hide only fight over the GIL, so local files start with few.
_MOST_THREADS, _THREADS_AT_FIRST = 64, 2
_STARVED_SECONDS = 0.04  # each time that decoding has waited this long, they double
# Shares of the budget. A reply may be in memory twice while it is unpacked.
AHEAD_SHARE, _SOON_SHARE, _IN_FLIGHT_SHARE = 3 / 4, 7 / 8, 1 / 16


@dataclass
class Meter:
    is_used: bool = False  # or the pass read plain local files
    fetched_bytes: int = 0
    waited: float = 0.0  # seconds for which decoding had nothing to do
    most_held: int = 0
    was_short_of_memory: bool = False


@dataclass
class _Batch:
    lacking: int
    size: int = 0
    values: Fetched = field(default_factory=dict)
    failure: BaseException | None = None


class Pool:
    """Batches are taken in the order of their numbers. The next `soon` may use spare memory."""

    def __init__(self, budget: int, soon: int, meter: Meter) -> None:
        self._budget, self._soon, self._meter = budget, soon, meter
        self._lock = threading.Lock()
        self._work, self._done = threading.Condition(self._lock), threading.Condition(self._lock)
        self._batches: dict[int, _Batch] = {}
        self._queue: list[Run] = []
        self._running: dict[int, Run] = {}
        self._next = self._held = self._in_flight = self._threads = self._idle = 0
        self._is_closed, self._allowed, self._starved = False, _THREADS_AT_FIRST, 0.0

    def expect(self, batch: int, wants: int) -> None:
        self._batches[batch] = _Batch(wants)

    def submit(self, runs: list[Run]) -> None:
        with self._lock:
            self._queue += runs
            if not all(run.is_local for run in runs):
                self._allowed = _MOST_THREADS
            heapq.heapify(self._queue)
            self._call_for_help()

    def is_ready(self, number: int) -> bool:
        batch = self._batches[number]
        return not batch.lacking or batch.failure is not None

    def take(self, number: int, deadline: Deadline) -> Fetched:
        with self._lock:
            while not self.is_ready(number):
                before = time.perf_counter()
                self._done.wait(deadline.TICK)
                self._note_wait(time.perf_counter() - before)
                deadline.check(self._being_read, self._batches[number].lacking)
            batch = self._batches[number]
            if batch.failure is not None:
                raise batch.failure
            del self._batches[number]
            self._next, self._held = number + 1, self._held - batch.size
            self._call_for_help()
            return batch.values

    def close(self) -> None:
        """Returns at once. A thread ends when its request has."""
        self._is_closed = True
        # A collection may close a pass from a thread that holds the lock.
        if self._lock.acquire(timeout=1):
            self._queue, self._batches = [], {}
            self._work.notify_all()
            self._lock.release()

    def _note_wait(self, seconds: float) -> None:
        self._meter.waited += seconds
        self._starved += seconds
        if self._starved >= _STARVED_SECONDS:
            self._starved, self._allowed = 0.0, min(2 * self._allowed, _MOST_THREADS)
            self._call_for_help()

    def _being_read(self) -> list[str]:
        wants = [want for run in self._running.values() for want in run.wants]
        return [want.part.name(want.sample) for want in sorted(wants, key=lambda want: want.batch)]

    def _call_for_help(self) -> None:
        """One thread at a time: each that finds work calls the next."""
        if self._queue and self._idle:
            self._work.notify()
        elif self._queue and self._threads < self._allowed:
            self._threads += 1
            threading.Thread(target=self._serve, name="hvd_data-fetch", daemon=True).start()

    def _serve(self) -> None:
        while (run := self._claim()) is not None:
            values: list[Any]
            try:
                values, fetched = run.load()
            except Exception as error:
                values, fetched = [error] * len(run.wants), 0
            self._hand_in(run, values, fetched)
            del run, values

    def _claim(self) -> Run | None:
        with self._lock:
            while not self._is_closed:
                if self._may_start():
                    run = heapq.heappop(self._queue)
                    self._running[id(run)] = run
                    self._held += run.size
                    self._in_flight += run.length
                    self._meter.most_held = max(self._meter.most_held, self._held)
                    self._call_for_help()
                    return run
                self._idle += 1
                self._work.wait()
                self._idle -= 1
            self._work.notify_all()
            return None

    def _may_start(self) -> bool:
        """The first run. Past the budget, one that would be held for long falls into singles."""
        while self._queue:
            run = self._queue[0]
            if self._in_flight and self._in_flight + run.length > self._budget * _IN_FLIGHT_SHARE:
                return False
            if self._held + run.size <= self._budget * AHEAD_SHARE:
                return True
            if run.first >= self._next + self._soon:
                return False
            fits = self._held + run.size <= self._budget * _SOON_SHARE
            is_brief = run.last == run.first or (fits and run.last < self._next + self._soon)
            if is_brief or any(want.part.shares_spans for want in run.wants):
                return fits or run.first <= self._next
            self._meter.was_short_of_memory = True
            for single in heapq.heappop(self._queue).singles():
                heapq.heappush(self._queue, single)
        return False

    def _hand_in(self, run: Run, values: list[Any], fetched: int) -> None:
        with self._lock:
            del self._running[id(run)]
            self._in_flight -= run.length
            self._meter.fetched_bytes += fetched
            if self._is_closed:
                return
            for want, value in zip(run.wants, values, strict=True):
                batch = self._batches[want.batch]
                batch.values.setdefault(want.part.token, {})[want.sample] = value
                batch.size += want.size
                batch.lacking -= 1
                if isinstance(value, StorageError):
                    batch.failure = value
            if self._next in self._batches and self.is_ready(self._next):
                self._done.notify()
