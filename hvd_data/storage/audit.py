"""Checks of an index or a cache that may be too many to make before the first batch."""

import atexit
import concurrent.futures.thread  # noqa: F401 (its hook for the exit must run after ours)
import math
import multiprocessing
import os
import sys
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any

from hvd_data.runtime.progress import Progress
from hvd_data.storage.errors import Outage, StorageError

Step = Callable[[], object]  # raises if the data has changed

_AT_ONCE_SECONDS = 2.0
_LONGEST_TRUST = 60.0  # seconds, for a reader that tells of no passes
_REST_FACTOR = 10  # so that long renewals take at most a tenth of the time
_RENEWING_THREADS = 16

_audits: "weakref.WeakSet[Audit]" = weakref.WeakSet()
_unsettled: set["Audit"] = set()  # unfinished, or failed without the script being told


class Audit:
    """What does not end within two seconds goes on in the background, and fails a later read.

    Neither a pass nor the process ends before it has. `again` gives the steps that look whether
    what the caches hold is still the store's. The first such look began at `started`.
    """

    def __init__(self, again: Callable[[], Iterable[Step]] = tuple, started: float = 0) -> None:
        self._again, self._width = again, 1
        self._failure: StorageError | None = None
        self._started = self._ended = started or time.monotonic()
        self._start_in_this_process()
        _audits.add(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return Audit, (self._again,), {"_failure": self._failure, "_has_lapsed": True}

    def __deepcopy__(self, memo: object) -> "Audit":
        return self

    def start(self, steps: Iterable[Step], threads: int = 8) -> bool:
        """Whether they have all passed already."""
        self._ended = time.monotonic()
        self._launch(steps, threads)
        is_done = self._wait(_AT_ONCE_SECONDS)
        self.check()
        return is_done

    def take_now(self, step: Step) -> None:
        """Ahead of its turn. A script that meets the verdict here is not told again at its exit."""
        try:
            step()
        except Outage:
            raise
        except StorageError as error:
            self._failure = error
        self.check()

    def finish(self) -> None:
        with Progress("waiting for the check that the data has not changed", "s") as progress:
            while self._steps or self._working:
                self.check()
                self._wait(1)
                progress.advance(1)
        self.check()

    def check(self) -> None:
        """Raises what has been found so far."""
        if (failure := self._failure) is None:
            if self._steps and not self._working:  # an outage had stopped them
                self._launch((), self._width)
            return
        if not threading.current_thread().daemon:  # ours may be fetching for a dropped pass
            _unsettled.discard(self)
        if isinstance(failure, Outage):  # it says nothing of the data
            self._failure = None
        raise failure.with_traceback(None)

    def lapse(self) -> None:
        """A pass begins, so the caches are not to be trusted unchecked."""
        self._has_lapsed = True

    def renew(self) -> None:
        """For whoever is about to trust a cache, and will `check` before its bytes are used."""
        with self._changed:
            now = time.monotonic()
            rest = _REST_FACTOR * (self._ended - self._started - _AT_ONCE_SECONDS)
            is_due = now - self._ended >= max(rest, 0 if self._has_lapsed else _LONGEST_TRUST)
            if is_due and not (self._working or self._steps or self._failure):
                self._awaited_until = now + _AT_ONCE_SECONDS * self._has_lapsed
                self._started = self._ended = now
                self._has_lapsed = False
                self._launch(self._again(), _RENEWING_THREADS)
        if now < self._awaited_until:
            self._wait(self._awaited_until - now)

    def _start_in_this_process(self) -> None:
        self._changed = threading.Condition()
        self._steps: deque[Step] = deque()
        self._working, self._has_lapsed, self._awaited_until = 0, False, -math.inf

    def _wait(self, seconds: float) -> bool:
        with self._changed:
            return bool(self._changed.wait_for(lambda: self._failure or not self._working, seconds))

    def _launch(self, steps: Iterable[Step], width: int) -> None:
        with self._changed:
            self._steps += steps
            self._width = width
            for _ in range(min(width - self._working, len(self._steps))):
                threading.Thread(target=self._work, name="hvd_data-audit", daemon=True).start()
                self._working += 1
                _unsettled.add(self)

    def _work(self) -> None:
        while (step := self._next_step()) is not None:
            try:
                step()
            except Exception as error:
                self._fail(step, error)

    def _next_step(self) -> Step | None:
        with self._changed:
            if self._steps and self._failure is None:
                return self._steps.popleft()
            self._working, self._ended = self._working - 1, time.monotonic()
            if not self._working and not self._steps:
                _unsettled.discard(self)
            self._changed.notify_all()
            return None

    def _fail(self, step: Step, error: Exception) -> None:
        if not isinstance(error, StorageError):
            error = StorageError(f"the data could not be held against its index: {error}")
        with self._changed:
            self._steps.appendleft(step)
            if self._failure is None or isinstance(self._failure, Outage):
                self._failure = error


def _after_fork() -> None:
    """The steps stay the parent's. A plain `DataLoader` forks for each epoch."""
    _unsettled.clear()
    for audit in list(_audits):
        audit._start_in_this_process()
        audit.lapse()


def _before_exit() -> None:
    has_crashed = hasattr(sys, "last_value") or hasattr(sys, "ps1")  # or it is a person's prompt
    if has_crashed or multiprocessing.current_process().daemon:  # a worker's rank has its own
        return
    for audit in list(_unsettled):
        try:
            audit.finish()
        except StorageError as error:
            sys.stdout.flush()
            print(f"hvd_data: {type(error).__name__}: {error}", file=sys.stderr, flush=True)
            os._exit(1)  # an exception would leave the status at 0


os.register_at_fork(after_in_child=_after_fork)
# By the time of `atexit`, the pools of threads that the steps need take no more work.
getattr(threading, "_register_atexit", atexit.register)(_before_exit)
