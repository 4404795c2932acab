"""Ending a wait on the main thread, which cannot look at a deadline while it is blocked."""

import functools
import signal
import threading
from collections.abc import Callable
from types import FrameType
from typing import TypeVar

from hvd_data.runtime.deadline import TimedOut

Result = TypeVar("Result")

_SIGNAL = signal.SIGRTMAX - 3  # scripts use SIGALRM and SIGUSR1 themselves
_ringing: list["Alarm"] = []


class Alarm:
    """A thread that looks at the deadline instead, and interrupts the main thread by a signal."""

    def __init__(self, interval: float) -> None:
        self._check: Callable[[], None] | None = None
        self._stopped = threading.Event()
        name = "hvd_data-alarm"
        threading.Thread(target=self._watch, args=(interval,), name=name, daemon=True).start()

    def run(self, work: Callable[[], Result], check: Callable[[], None]) -> Result:
        """`work()` on the main thread, which ends with any `TimedOut` that `check` raises."""
        _listen()
        self._check = check
        try:
            return work()
        finally:
            self._check = None

    def close(self) -> None:
        self._stopped.set()

    def _watch(self, interval: float) -> None:
        while not self._stopped.wait(interval):
            try:
                if (check := self._check) is not None:
                    check()
            except TimedOut:
                _ringing.append(self)
                signal.pthread_kill(threading.main_thread().ident or 0, _SIGNAL)


@functools.cache
def _listen() -> None:
    signal.signal(_SIGNAL, _ring)


def _ring(number: int, frame: FrameType | None) -> None:
    """It checks again, since the read may have ended meanwhile."""
    if _ringing and (check := _ringing.pop()._check) is not None:
        check()
