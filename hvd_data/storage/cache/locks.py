"""Locks between the processes of a host. They end with their holder, however it dies.

None is waited for without limit, since its holder may be suspended.
"""

import errno
import fcntl
import os
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from hvd_data.runtime.progress import Progress
from hvd_data.storage.settings import patience

_UNSUPPORTED = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)
_HEARTBEAT, _LONGEST_SILENCE = 0.25, 10.0


def open_lock(path: Path | str) -> int:
    return os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)


def lock(descriptor: int, how: int, seconds: float = 0) -> bool:
    """False if another still holds it after `seconds`. Some mounts have no locks, and all pass."""
    end, pause = time.monotonic() + seconds, 0.0001
    while True:
        try:
            fcntl.flock(descriptor, how | fcntl.LOCK_NB)
            return True
        except BlockingIOError:
            if time.monotonic() >= end:
                return False
        except OSError as error:
            if error.errno in _UNSUPPORTED:
                return True
            raise
        time.sleep(pause := min(2 * pause, 0.02))


@contextmanager
def closing_lock(descriptor: int) -> Iterator[int]:
    try:
        yield descriptor
    finally:
        lock(descriptor, fcntl.LOCK_UN)  # or a process that was forked meanwhile would keep it
        os.close(descriptor)


@contextmanager
def own_turn(path: Path, awaited: str | None = None) -> Iterator[None]:
    """For making `path`, after any process that is at it and shows signs of life.

    It only saves work. Where the lock cannot be had, each process makes the file by itself.
    `awaited` is what a long wait tells the user.
    """
    with ExitStack() as stack:
        with suppress(OSError):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            descriptor = stack.enter_context(closing_lock(open_lock(path.with_suffix(".lock"))))
            if _lock_after_the_living(descriptor, awaited):
                stack.enter_context(_beating(descriptor))
                for draft in path.parent.glob(f".{path.name}.*.part"):  # its writer was killed
                    if time.time() - draft.stat().st_mtime > _LONGEST_SILENCE:
                        draft.unlink()
        yield


def _lock_after_the_living(descriptor: int, awaited: str | None) -> bool:
    silence = max(min(_LONGEST_SILENCE, patience()), 4 * _HEARTBEAT)
    beat, heard = 0, time.monotonic()
    with Progress(f"waiting for {awaited}", "s") as progress:
        while not lock(descriptor, fcntl.LOCK_EX, 1):
            if (latest := os.fstat(descriptor).st_mtime_ns) != beat:
                beat, heard = latest, time.monotonic()
            elif time.monotonic() - heard >= silence:
                return False
            if awaited:
                progress.advance(1)
    return True


@contextmanager
def _beating(descriptor: int) -> Iterator[None]:
    ended = threading.Event()

    def beat() -> None:
        while not ended.wait(_HEARTBEAT):
            with suppress(OSError):
                os.utime(descriptor)

    (thread := threading.Thread(target=beat, name="hvd_data-turn", daemon=True)).start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
