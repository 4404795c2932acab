"""Checks of an index or a cache that are too many to make before the first batch."""

import math
import os
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any

from hvd_data.storage.errors import Outage, StorageError

Step = Callable[[], object]  # raises if the data has changed

_AT_ONCE_SECONDS = 2.0
_SHORTEST_REST, _REST_FACTOR = 60.0, 50  # so that renewals take at most a fiftieth of the time


class Audit:
    """What does not end within two seconds goes on in the background, and fails a later read.

    `again` gives the steps by which a long job looks whether its caches still hold. Only the
    process that built the dataset runs any step; a worker gets the verdict as it stood.
    """

    def __init__(self, again: Callable[[], Iterable[Step]] = tuple) -> None:
        self._again, self._pid = again, os.getpid()
        self._steps: deque[Step] = deque()
        self._threads: list[threading.Thread] = []
        self._width, self._lock = 1, threading.Lock()
        self._failure: StorageError | None = None
        self._started = self._ended = time.monotonic()

    def __reduce__(self) -> tuple[Any, ...]:
        return Audit, (), {"_failure": self._failure, "_pid": 0}

    def __deepcopy__(self, memo: object) -> "Audit":
        return self

    def start(self, steps: Iterable[Step], threads: int = 8) -> bool:
        """Whether they have all passed already."""
        self._launch(steps, threads)
        return self.wait(_AT_ONCE_SECONDS)

    def wait(self, seconds: float = math.inf) -> bool:
        end = time.monotonic() + seconds
        while self._is_running() and self._failure is None and time.monotonic() < end:
            next(filter(threading.Thread.is_alive, self._threads), self._threads[0]).join(0.05)
        self.check()
        return not self._is_running()

    def check(self) -> None:
        if (failure := self._failure) is None:
            return
        if isinstance(failure, Outage):  # it says nothing of the data, so the steps go on
            self._failure = None
            self._launch((), self._width)
        raise failure.with_traceback(None)

    def renew(self) -> None:
        """For whoever is about to trust a cache."""
        rest = max(_SHORTEST_REST, _REST_FACTOR * (self._ended - self._started))
        if time.monotonic() > self._ended + rest and not self._is_running():
            self._ended = time.monotonic()
            self._launch(self._again(), 4)

    def _is_running(self) -> bool:
        return any(thread.is_alive() for thread in self._threads)

    def _launch(self, steps: Iterable[Step], width: int) -> None:
        if os.getpid() != self._pid:
            return
        with self._lock:
            self._steps += steps
            self._width, self._started = width, time.monotonic()
            fresh = [
                threading.Thread(
                    target=_work, args=(weakref.ref(self),), name="hvd_data-audit", daemon=True
                )
                for _ in range(min(width, len(self._steps)))
            ]
            for thread in fresh:
                thread.start()
            self._threads = fresh or self._threads

    def _take_step(self) -> bool:
        """False once there is nothing more to do."""
        try:
            step = self._steps.popleft()
        except IndexError:
            return False
        try:
            step()
        except StorageError as error:
            self._steps.appendleft(step)
            self._failure = error
        except Exception as error:
            self._failure = StorageError(f"the data could not be held against its index: {error}")
        self._ended = time.monotonic()
        return self._failure is None


def _work(owner: "weakref.ref[Audit]") -> None:
    """Ends early if the dataset is dropped."""
    while (audit := owner()) is not None and audit._take_step():
        del audit
