"""Many names held in two arrays.

A million Python objects take several times the memory, and each forked worker ends up copying
them, because reading an object writes its reference count.
"""

import hashlib
import os
from array import array
from collections.abc import Iterable, Iterator, Sequence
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

    @classmethod
    def over(cls, data: NDArray[np.uint8], offsets: NDArray[np.int64]) -> "PackedStrings":
        """Without a copy. The core trusts the offsets, so they are checked here."""
        typed = data.dtype == np.uint8 and offsets.dtype == np.int64 and len(offsets)
        if not typed or offsets[0] or offsets[-1] != len(data) or _falls(offsets):
            raise ValueError("the offsets do not fit the strings")
        strings = cls()
        strings.data, strings.offsets = data, offsets
        return strings

    @classmethod
    def joined(cls, parts: Sequence["PackedStrings"]) -> "PackedStrings":
        lengths = [np.zeros(1, np.int64), *(np.diff(part.offsets) for part in parts)]
        data = np.concatenate([np.zeros(0, np.uint8), *(part.data for part in parts)])
        return cls.over(data, np.cumsum(np.concatenate(lengths)))

    def take(self, indices: NDArray[np.int64], skip: int = 0) -> "PackedStrings":
        """Those strings, each without its first `skip` bytes."""
        if not skip and is_run(indices):
            offsets = self.offsets[indices[0] : indices[-1] + 2]
            data = self.data[offsets[0] : offsets[-1]]
            return self.over(data, offsets - offsets[0] if offsets[0] else offsets)
        starts = self.offsets[indices] + skip
        offsets = np.append(0, np.cumsum(self.offsets[indices + 1] - starts))
        data = np.empty(offsets[-1], np.uint8)
        for first in range(0, len(indices), _CHUNK):
            bounds, own = offsets[first : first + _CHUNK + 1], starts[first : first + _CHUNK]
            data[bounds[0] : bounds[-1]] = self.data[ranges(own, own + np.diff(bounds))]
        return self.over(data, offsets)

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


def is_run(indices: NDArray[np.int64]) -> bool:
    """Whether they count up by one, so that a slice can stand for them."""
    return bool(len(indices) and (np.diff(indices) == 1).all())


def ranges(starts: NDArray[np.int64], stops: NDArray[np.int64]) -> NDArray[np.int64]:
    """The numbers of each range, one range after another."""
    lengths = stops - starts
    numbers = np.repeat(stops - np.cumsum(lengths), lengths)
    numbers += np.arange(len(numbers))
    return numbers


def _falls(offsets: NDArray[np.int64]) -> bool:
    return bool((offsets[1:] < offsets[:-1]).any())
