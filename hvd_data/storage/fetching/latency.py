"""Whether local files answer so slowly that the cores should not wait for them."""

import ctypes
import os
import random
import threading
import time
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from hvd_data.native import core
from hvd_data.order.plan import ceil_div
from hvd_data.storage.parts import Part

_SLOW_SECONDS = 0.001  # about as long as a photograph takes to decode
_VOTES = 3
_PARTS_TRIED = 4
_LONGEST_WAIT = 1.0


class Probe:
    """Of a few files of direct parts, on a thread that is left behind if one never answers."""

    def __init__(self, parts: Sequence[Part]) -> None:
        self.is_slow, self.largest_file = True, 0
        tried = parts[:: ceil_div(len(parts), _PARTS_TRIED)]
        thread = threading.Thread(
            target=self._try, args=(tried,), name="hvd_data-probe", daemon=True
        )
        thread.start()
        thread.join(_LONGEST_WAIT)

    def _try(self, parts: Sequence[Part]) -> None:
        self.is_slow = any(map(self._is_mostly_slow, filter(len, parts)))

    def _is_mostly_slow(self, part: Part) -> bool:
        votes, chooser = [0, 0], random.SystemRandom()  # the global generator is the samples'
        while max(votes) < _VOTES:
            place = part.in_files(np.array([chooser.randrange(len(part))]))
            start, stop = place.names.offsets[place.files[0] : place.files[0] + 2]
            path = os.path.join(place.root, place.names.data[start:stop].tobytes())
            offset = 0 if place.starts is None else int(place.starts[0])
            seconds, size = _time_first_byte(path, offset)
            self.largest_file = max(self.largest_file, size)
            votes[seconds > _SLOW_SECONDS] += 1
        return votes[True] == _VOTES


def _time_first_byte(path: bytes, offset: int) -> tuple[float, int]:
    """And the file's size. Python's own timing also counts the waits for a busy thread's GIL."""
    size = ctypes.c_int64()
    if core.problem() is None:
        return core.library().hvd_time_first_byte(path, offset, ctypes.byref(size)), size.value
    started = time.perf_counter()
    with suppress(OSError, ValueError):
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            os.pread(descriptor, 1, offset)
            size.value = os.fstat(descriptor).st_size
        finally:
            os.close(descriptor)
    return time.perf_counter() - started, size.value
