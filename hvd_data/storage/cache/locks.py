"""Locks between the processes of a host. They end with their holder, however it dies."""

import errno
import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_UNSUPPORTED = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


def open_lock(path: Path | str) -> int:
    return os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)


def lock(descriptor: int, how: int) -> bool:
    """False if `how` has LOCK_NB and another holds it. Some mounts have no locks, and all pass."""
    try:
        fcntl.flock(descriptor, how)
    except BlockingIOError:
        return False
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise
    return True


@contextmanager
def closing_lock(descriptor: int) -> Iterator[int]:
    try:
        yield descriptor
    finally:
        lock(descriptor, fcntl.LOCK_UN)  # or a process that was forked meanwhile would keep it
        os.close(descriptor)
