"""Whether local files answer so slowly that the cores should not wait for them."""

import os
import random
import threading
import time
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from hvd_data.storage.parts import Part

_SLOW_SECONDS = 0.001  # about as long as a photograph takes to decode
_VOTES = 3
_PARTS_TRIED = 4
_LONGEST_WAIT = 1.0


def are_slow(parts: Sequence[Part]) -> bool:
    """By a few files, on a thread that is left behind if one never answers. All are direct."""
    verdicts: list[bool] = []
    tried = parts[:: -(-len(parts) // _PARTS_TRIED)]
    thread = threading.Thread(
        target=lambda: verdicts.append(any(map(_is_slow, tried))),
        name="hvd_data-probe",
        daemon=True,
    )
    thread.start()
    thread.join(_LONGEST_WAIT)
    return verdicts != [False]


def _is_slow(part: Part) -> bool:
    votes, chooser = [0, 0], random.SystemRandom()  # the global generator belongs to the samples
    while max(votes) < _VOTES:
        place = part.in_files(np.array([chooser.randrange(len(part))]))
        start, stop = place.names.offsets[place.files[0] : place.files[0] + 2]
        path = os.path.join(place.root, place.names.data[start:stop].tobytes())
        started = time.perf_counter()
        with suppress(OSError, ValueError):
            descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
            try:
                os.pread(descriptor, 1, 0 if place.starts is None else int(place.starts[0]))
            finally:
                os.close(descriptor)
        votes[time.perf_counter() - started > _SLOW_SECONDS] += 1
    return votes[True] == _VOTES
