"""Waiting for a batch in short turns, so that `timeout=` and Ctrl-C reach any stuck read."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from typing import TypeVar

from hvd_data.datasets.messages import some

Result = TypeVar("Result")


class TimedOut(BaseException):
    """No `Exception`, so that nothing on its way to the engine takes it for a bad sample."""


class Deadline:
    TICK = 0.05  # seconds

    def __init__(self, timeout: float) -> None:
        """A timeout of 0 is none."""
        self._timeout, self._started = timeout, time.monotonic()

    def check(self, being_read: Callable[[], Sequence[str]]) -> None:
        if self._timeout and time.monotonic() - self._started > self._timeout:
            raise TimedOut(
                f"DataLoader timed out after {self._timeout} seconds, while it was reading "
                f"{some(being_read(), 3)}. Check that file and its disk, or raise timeout."
            )

    def run(self, read: Callable[[], Result], names: Sequence[str]) -> Result:
        """`read()`, on a thread that is left behind if it never returns."""
        future: Future[Result] = Future()

        def attempt() -> None:
            try:
                future.set_result(read())
            except BaseException as error:
                future.set_exception(error)

        threading.Thread(target=attempt, name="hvd_data-read", daemon=True).start()
        while not wait([future], self.TICK).done:
            self.check(lambda: names)
        return future.result()
