"""Waiting for the other ranks, within `HVD_DATA_TIMEOUT`."""

import atexit
import contextlib
import math
import os
import signal
import sys
import time
from collections.abc import Callable

WaitUntil = Callable[[Callable[[], bool]], None]

ALONE_ADVICE = (
    "Every rank must iterate a sharded training loader, and call gather(), together. "
    "For a loader that one rank uses alone, pass shard=False."
)
_DEFAULT_TIMEOUT_SECONDS = 300.0
_EXIT_SECONDS = 10
_LONGEST_ALARM_SECONDS = 10**6


def wait_until(rank: int, ready: Callable[[], bool]) -> None:
    """Return once `ready()` is true, or raise, and then keep the exit from waiting for ever."""
    timeout = timeout_seconds()
    atexit.unregister(_limit_exit)  # a script that waits again has got over any earlier time-out
    if not poll(ready, timeout):
        atexit.register(_limit_exit, rank, timeout)  # the last to register runs first
        raise RuntimeError(
            f"Rank {rank} timed out after {timeout:g} s of waiting for the other ranks. "
            f"{ALONE_ADVICE} If they are only slow, raise HVD_DATA_TIMEOUT (in seconds)."
        )


def poll(ready: Callable[[], bool], seconds: float = math.inf) -> bool:
    """Whether `ready()` came true in time. It is asked ever less often."""
    started = time.monotonic()
    while not ready():
        waited = time.monotonic() - started
        if waited > seconds:
            return False
        time.sleep(min(0.05, 0.0005 + waited / 10))
    return True


def timeout_seconds() -> float:
    text = os.environ.get("HVD_DATA_TIMEOUT") or _DEFAULT_TIMEOUT_SECONDS
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not seconds > 0:
        raise ValueError(f"HVD_DATA_TIMEOUT={text!r}: give a number of seconds above 0, as in 300")
    return seconds


def _limit_exit(rank: int, timeout: float) -> None:
    """Horovod and MPI wait for every rank at exit, and a launcher ends a job only when one is gone.

    The kernel's alarm also reaches C++ destructors, which run after Python's threads have stopped.
    """
    crashed = hasattr(sys, "last_value")
    seconds = _EXIT_SECONDS if crashed else max(_EXIT_SECONDS, math.ceil(timeout))
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.alarm(min(seconds, _LONGEST_ALARM_SECONDS))
    notice = f"Rank {rank} has timed out, so SIGALRM ends it if exiting takes over {seconds} s."
    with contextlib.suppress(OSError, ValueError):  # a stream may be closed
        print(notice, file=sys.stderr, flush=True)
        sys.stdout.flush()
