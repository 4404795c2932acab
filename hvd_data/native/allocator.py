"""Having glibc's allocator reuse large blocks."""

import ctypes
import functools

_TRIM_THRESHOLD, _MMAP_MAX = -1, -4  # as in <malloc.h>
_MOST_IDLE_BYTES = 256 << 20


@functools.cache
def keep_freed_memory() -> bool:
    """For a process that only loads data. False where the C library has no such settings.

    By default each large tensor gets fresh pages, and faulting them in takes longer than filling
    them does.
    """
    mallopt = getattr(ctypes.CDLL(None), "mallopt", None)
    return bool(mallopt and mallopt(_MMAP_MAX, 0) and mallopt(_TRIM_THRESHOLD, _MOST_IDLE_BYTES))
