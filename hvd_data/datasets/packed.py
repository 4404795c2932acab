"""Long lists held in a few arrays.

A million Python objects take several times the memory, and each forked worker ends up copying
them, because reading an object writes its reference count.
"""

import hashlib
import operator
import os
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, islice
from typing import Any, NoReturn, TypeVar, overload

import numpy as np
from numpy.typing import DTypeLike, NDArray

from hvd_data.datasets.messages import CHANGING_SAMPLES

T = TypeVar("T")

_CHUNK = 4096


class ListView(Sequence[T]):
    """A read-only list whose items are made when they are asked for."""

    def __init__(self, length: int, item: Callable[[int], T]) -> None:
        self._length = length
        self._item = item

    def __len__(self) -> int:
        return self._length

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> list[T]: ...
    def __getitem__(self, index: int | slice) -> T | list[T]:
        if isinstance(index, slice):
            return [self._item(i) for i in range(self._length)[index]]
        return self._item(checked_index(index, self._length))

    def __iter__(self) -> Iterator[T]:
        return map(self._item, range(self._length))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, list | ListView):
            return NotImplemented
        return len(self) == len(other) and all(map(operator.eq, self, other))

    def __add__(self, other: Iterable[T]) -> list[T]:
        return [*self, *other] if isinstance(other, list | ListView) else NotImplemented

    def __radd__(self, other: Iterable[T]) -> list[T]:
        return [*other, *self] if isinstance(other, list) else NotImplemented

    def __setitem__(self, index: object, value: object) -> NoReturn:
        raise TypeError(f"this list is read-only; {CHANGING_SAMPLES}")

    def copy(self) -> list[T]:
        return list(self)

    def __repr__(self) -> str:
        more = f", ... {self._length} in all" if self._length > 5 else ""
        return f"[{', '.join(map(repr, self[:5]))}{more}]"


class IntegerView(ListView[int]):
    """An array that behaves as a list of Python integers, and converts back without a loop."""

    def __init__(self, values: NDArray[np.int64]) -> None:
        super().__init__(len(values), values.item)
        self._values = values

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self._values, dtype=dtype)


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


def checked_index(index: int, length: int) -> int:
    """`index` as a plain, non-negative integer."""
    index = operator.index(index)
    if not -length <= index < length:
        raise IndexError(f"index {index} is out of range for {length} items")
    return index % length
