"""An all-gather for torch.distributed's MPI backend, which has no key-value store.

It uses tagged messages: unlike a collective, they cannot be matched with the others' gradients.
"""

from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from numpy.typing import NDArray

from hvd_data.runtime.waiting import WaitUntil

_TAG = 32_749  # MPI promises tags up to 32,767
# torch aborts the process when an unfinished request is freed.
_unfinished: list[Any] = []


def exchange(payload: bytes, rank: int, size: int, wait_until: WaitUntil) -> list[bytes]:
    lengths = [np.array([len(payload)], dtype=np.int64) for _ in range(size)]
    _fill_from_others(lengths, rank, wait_until)
    payloads = [np.empty(length, dtype=np.uint8) for (length,) in lengths]
    payloads[rank][:] = np.frombuffer(payload, dtype=np.uint8)
    _fill_from_others(payloads, rank, wait_until)
    return [received.tobytes() for received in payloads]


def _fill_from_others(arrays: list[NDArray[Any]], rank: int, wait_until: WaitUntil) -> None:
    """Send `arrays[rank]` to every other rank, and receive each one's in its place."""
    for other, array in enumerate(arrays):
        if other != rank:
            _unfinished.append(dist.irecv(torch.from_numpy(array), other, tag=_TAG))
            _unfinished.append(dist.isend(torch.from_numpy(arrays[rank]), other, tag=_TAG))
    wait_until(lambda: all(request.is_completed() for request in _unfinished))
    while _unfinished:
        _unfinished.pop().wait()
