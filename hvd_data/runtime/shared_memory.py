"""Anonymous memory that one user's processes on one host find by name.

The memory is a memfd, so it ends with its last process however that dies. Holders announce
themselves on abstract sockets, which also end with them and belong to one network namespace.
Nothing is ever sent: connecting tells a newcomer the holder's pid, and it opens the holder's
descriptor through /proc, which the kernel allows to the same user alone.
"""

import ctypes
import mmap
import os
import socket
import stat
import struct
import time
import weakref
from contextlib import suppress
from pathlib import Path

# Several holders announce themselves, so that the memory is still found after its maker has gone.
_SEATS = 8
_ATTEMPTS = 50
_CLOSE_ON_EXEC = 1


class SharedMemory:
    """`size` bytes, zero at first: read through `view`, write through `descriptor`."""

    def __init__(self, name: str, size: int, holder: int | None = None) -> None:
        descriptor = None if holder is None else _open_from(holder, name, size)
        seat = None
        if descriptor is None:
            descriptor, seat = _join_or_create(name, size)
        self.descriptor = descriptor
        self.size = size
        # Not at exit, when threads may still be writing.
        weakref.finalize(self, os.close, descriptor).atexit = False
        if seat is not None:
            weakref.finalize(self, seat.close)
        self.view = mmap.mmap(descriptor, size, prot=mmap.PROT_READ)


def _join_or_create(name: str, size: int) -> tuple[int, socket.socket | None]:
    for _ in range(_ATTEMPTS):
        for number in range(_SEATS):
            holder = _holder_of_seat(name, number)
            if holder is not None and (descriptor := _open_from(holder, name, size)) is not None:
                return descriptor, _take_any_seat(name)
        # Of those who start together, the one who gets the first seat is the maker.
        descriptor = create_file(name, size)
        if (seat := _take_seat(name, 0)) is not None:
            return descriptor, seat
        os.close(descriptor)
        time.sleep(0.01)
    # The first seat is held by a process that we may not see into.
    return create_file(name, size), _take_any_seat(name)


def create_file(name: str, size: int) -> int:
    # Through libc, since conda's builds of Python lack os.memfd_create.
    descriptor: int = ctypes.CDLL(None, use_errno=True).memfd_create(name.encode(), _CLOSE_ON_EXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), "memfd_create")
    os.fchmod(descriptor, 0o600)
    os.ftruncate(descriptor, size)
    return descriptor


def _take_seat(name: str, number: int) -> socket.socket | None:
    seat = socket.socket(socket.AF_UNIX)
    try:
        seat.bind(f"\0{name}-{number}")
        seat.listen(4096)
    except OSError:
        seat.close()
        return None
    return seat


def _take_any_seat(name: str) -> socket.socket | None:
    return next(filter(None, (_take_seat(name, number) for number in range(_SEATS))), None)


def _holder_of_seat(name: str, number: int) -> int | None:
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        if probe.connect_ex(f"\0{name}-{number}") != 0:
            return None
        peer = probe.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("iII"))
    pid, user, _ = struct.unpack("iII", peer)
    return pid if user == os.geteuid() else None


def _open_from(pid: int, name: str, size: int) -> int | None:
    try:
        links = list(Path(f"/proc/{pid}/fd").iterdir())
    except OSError:
        return None
    for link in links:
        with suppress(OSError):
            if _is_memory(link, name, size):
                descriptor = os.open(link, os.O_RDWR)
                # The holder may have reused the number in between.
                if _is_memory(Path(f"/proc/self/fd/{descriptor}"), name, size):
                    return descriptor
                os.close(descriptor)
    return None


def _is_memory(link: Path, name: str, size: int) -> bool:
    if not os.readlink(link).startswith(f"/memfd:{name}"):
        return False
    status = link.stat()
    found = status.st_uid, stat.S_IMODE(status.st_mode), status.st_size
    return found == (os.geteuid(), 0o600, size)
