"""What a forked worker must not share with the process that it came from."""

import contextlib
import fcntl
import io
import os
import socket
import stat
import subprocess
from concurrent.futures import Executor
from typing import Any

import torch

from hvd_data.runtime.contents import reachable

# Their documentation asks that each process open its own.
_CONNECTIONS = ("duckdb", "_duckdb", "h5py", "lmdb", "pymongo", "redis", "sqlite3", "tables")


def broken_by_a_fork(*roots: Any) -> str | None:
    """The type of the first thing that they hold and that would not work in a forked worker."""
    for value in reachable(roots):
        kind = type(value)
        library = str(kind.__module__).partition(".")[0]
        if (
            issubclass(kind, socket.socket | subprocess.Popen | Executor)
            or library in _CONNECTIONS
            or (library, kind.__name__) in [("cv2", "VideoCapture"), ("builtins", "Environment")]
            or (hasattr(kind, "cursor") and hasattr(kind, "commit"))  # any database's connection
        ):
            return f"{kind.__module__}.{kind.__name__}"
        if issubclass(kind, torch.Tensor) and not value.is_cpu:
            return f"tensor on {value.device}"
    return None


def file_offsets(*roots: Any) -> dict[int, int]:
    """By descriptor: of all files that are open for reading alone, and of those that they hold.

    Any other file may be a log, whose offset the workers must go on sharing.
    """
    held, offsets = set(), {}
    for value in reachable(roots):
        if issubclass(type(value), io.FileIO | io.BufferedRandom) and not value.closed:
            held.add(value.fileno())
        elif issubclass(type(value), io.TextIOWrapper):
            with contextlib.suppress(OSError, ValueError):
                held.add(value.fileno())
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        with contextlib.suppress(OSError):  # the listing's own descriptor is closed by now
            access = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE
            is_read = access == os.O_RDONLY or (access == os.O_RDWR and descriptor in held)
            if is_read and descriptor > 2 and stat.S_ISREG(os.fstat(descriptor).st_mode):
                offsets[descriptor] = os.lseek(descriptor, 0, os.SEEK_CUR)
    return offsets


def reopen_files(offsets: dict[int, int]) -> None:
    """In a forked worker: open each file anew under its descriptor, with an offset of its own."""
    for descriptor, offset in offsets.items():
        try:
            if not stat.S_ISREG(os.fstat(descriptor).st_mode):
                continue
        except OSError:  # closed since
            continue
        flags = fcntl.fcntl(descriptor, fcntl.F_GETFL) & ~os.O_TMPFILE & ~os.O_NOFOLLOW
        own = os.open(f"/proc/self/fd/{descriptor}", flags)
        os.lseek(own, offset, os.SEEK_SET)
        os.dup2(own, descriptor, os.get_inheritable(descriptor))
        os.close(own)
