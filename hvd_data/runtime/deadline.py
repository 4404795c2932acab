"""A loader's `timeout`. Every wait for data goes in short turns, so Ctrl-C reaches it too."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from typing import TypeVar

Result = TypeVar("Result")

_MOST_NAMED = 3


class TimedOut(BaseException):
    """No `Exception`, so that nothing on its way to the loop takes it for a bad sample."""


class Deadline:
    """For one wait. It passes after `timeout` seconds without progress; with 0, never."""

    TICK = 0.05  # seconds

    def __init__(self, timeout: float) -> None:
        self._timeout, self._since = timeout, time.monotonic()
        self._progress: object = None
        self.interval = min(timeout / 5, 5) or 5  # between checks, where each has a cost

    def check(self, being_read: Callable[[], Sequence[str]], progress: object = None) -> None:
        """`progress` is any value that changes whenever a sample is finished."""
        if progress != self._progress:
            self._progress, self._since = progress, time.monotonic()
        if self._timeout and time.monotonic() - self._since > self._timeout:
            finding = "No sample was being read: look at collate_fn and worker_init_fn"
            if names := ", ".join(being_read()[:_MOST_NAMED]):
                finding = f"It was reading {names}. Check that and its storage"
            raise TimedOut(
                f"The loader timed out after {self._timeout:g} seconds without a finished sample. "
                f"{finding}, or raise timeout= (0 waits for ever)."
            )

    def run(self, read: Callable[[], Result], names: Sequence[str]) -> Result:
        """`read()` of these files, on a thread that is left behind if it never returns."""
        self._since = time.monotonic()
        return on_a_thread(read, lambda: self.check(lambda: names, self._progress))


def on_a_thread(work: Callable[[], Result], check: Callable[[], None]) -> Result:
    """`work()`, unless `check` raises first."""
    future: Future[Result] = Future()

    def attempt() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=attempt, name="hvd_data-read", daemon=True).start()
    while not wait([future], Deadline.TICK).done:
        check()
    return future.result()
