"""Telling one state of a local file from another, as the core does."""

import os
import stat
import time
from typing import BinaryIO

# Five words that change whenever the bytes may have. The core makes the same ones, in io/file.cpp.
Version = tuple[int, ...]

_WORD = 1 << 64


def file_version(path: str) -> Version | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    # A second change within one tick of the file system's clock would leave no trace.
    tick = 20_000_000 if status.st_ctime_ns % 1_000_000_000 else 2_000_000_000
    if abs(time.time_ns() - status.st_ctime_ns) < tick:
        return None
    words = status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return tuple(word % _WORD for word in words)


def stretch_version(whole: Version, start: int) -> Version:
    """Of the stretch of a local file that begins at `start`."""
    return *whole[:2], (_WORD // 2 | start) % _WORD, *whole[3:]


def hashed_version(first: int, second: int) -> Version:
    """Of bytes that are known by two words of a hash. No device has that number."""
    return _WORD - 1, first, second, 0, 0


def open_file(path: str) -> BinaryIO:
    # Without O_NONBLOCK, opening a named pipe would wait for ever.
    file = open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK))  # noqa: SIM115
    if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
        file.close()
        raise OSError(f"cannot read {path}: it is not a regular file")
    return file
