"""Many names held in two arrays.

A million Python objects take several times the memory, and each forked worker ends up copying
them, because reading an object writes its reference count.
"""

import hashlib
import os
from array import array
from collections.abc import Iterable, Iterator
from itertools import accumulate, islice

import numpy as np
from numpy.typing import NDArray

from hvd_data.arguments import checked_index

_CHUNK = 4096


class PackedStrings:
    """File-system strings back to back: string `i` is `data[offsets[i]:offsets[i + 1]]`."""

    def __init__(self, strings: Iterable[str | bytes] = ()) -> None:
        data, offsets = bytearray(), array("q", [0])
        remaining = iter(strings)
        while chunk := [
            text if isinstance(text, bytes) else os.fsencode(text)
            for text in islice(remaining, _CHUNK)
        ]:
            offsets.extend(accumulate(map(len, chunk), initial=offsets.pop()))
            data += b"".join(chunk)
        self.data: NDArray[np.uint8] = np.frombuffer(data, dtype=np.uint8)
        self.offsets: NDArray[np.int64] = np.frombuffer(offsets, dtype=np.int64)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> str:
        index = checked_index(index, len(self))
        return os.fsdecode(self.data[self.offsets[index] : self.offsets[index + 1]].tobytes())

    def __iter__(self) -> Iterator[str]:
        for start in range(0, len(self), _CHUNK):
            bounds = self.offsets[start : start + _CHUNK + 1]
            chunk = self.data[bounds[0] : bounds[-1]].tobytes()
            ends = (bounds - bounds[0]).tolist()
            yield from map(os.fsdecode, map(chunk.__getitem__, map(slice, ends, ends[1:])))

    def digest(self) -> str:
        """A hash of the strings and their order."""
        state = hashlib.sha256(self.offsets.astype("<i8", copy=False).data)
        state.update(self.data.data)
        return state.hexdigest()[:16]
