"""Read-only lists over arrays, which forked workers share."""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NoReturn, TypeVar, overload

import numpy as np
from numpy.typing import DTypeLike, NDArray

from hvd_data.arguments import checked_index
from hvd_data.datasets.messages import CHANGING_SAMPLES

T = TypeVar("T")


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

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)  # how the items are made is private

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

    def __reduce__(self) -> tuple[Any, ...]:
        return IntegerView, (self._values,)  # stored pickles name this class

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self._values, dtype=dtype)
