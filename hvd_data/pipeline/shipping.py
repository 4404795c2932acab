"""Sending a worker's batch to the loop, in a few shared blocks that are used again.

torch would make a new shared file for each tensor, and pass a descriptor for each. For pictures of
different sizes with their boxes, that takes longer than making them did.

Tensors of one dtype and number of axes share a block. A loop that keeps the masks or the labels of
a batch therefore does not keep its pictures too.
"""

import functools
import io
import math
import pickle
from collections import Counter
from multiprocessing.reduction import ForkingPickler
from typing import Any, NamedTuple

import torch

from hvd_data.native.memory import BatchMemory, Sizes, tensor_in
from hvd_data.pipeline.collating import Stack, is_plain

_SMALLEST = 1 << 16  # bytes; a smaller tensor goes inside the pickle
_ALIGNMENT = 64
_SPARE_BATCHES = 2

Group = tuple[torch.dtype, int]


class _Dense(NamedTuple):
    """A tensor without gaps, but for its elements."""

    dtype: torch.dtype
    shape: Sizes
    strides: Sizes

    @classmethod
    def of(cls, value: torch.Tensor | Stack) -> "_Dense":
        if isinstance(value, Stack):
            first = value.tensors[0]
            value = torch.empty(len(value.tensors), *first.shape, dtype=first.dtype, device="meta")
        elif not value.is_contiguous():
            value = torch.empty_like(value, device="meta")
        return cls(value.dtype, tuple(value.shape), value.stride())

    @property
    def size(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def group(self) -> Group:
        return self.dtype, len(self.shape)

    def write(self, value: torch.Tensor | Stack, content: torch.Tensor) -> None:
        tensor = content.view(self.dtype).as_strided(self.shape, self.strides)
        if isinstance(value, Stack):
            torch.stack(list(value.tensors), out=tensor)
        else:
            tensor.copy_(value)

    def over(self, content: torch.Tensor, kind: type[Any], attributes: dict[str, Any]) -> Any:
        tensor = content.new_empty(0, dtype=self.dtype)
        tensor.set_(content.untyped_storage(), 0, self.shape, self.strides)
        tensor = tensor if kind is torch.Tensor else tensor.as_subclass(kind)
        vars(tensor).update(attributes)
        return tensor


class Shipment:
    """It arrives as `value`. Its tensors keep their values, classes and memory formats."""

    def __init__(self, value: Any, memory: BatchMemory) -> None:
        packer = _Packer(stream := io.BytesIO())
        packer.dump(value)
        self._pickled, self._places = stream.getvalue(), []
        self._blocks = {key: memory.parcel(size) for key, size in packer.sizes.items()}
        memory.trim(_SPARE_BATCHES * max(len(self._blocks), 1))
        for large, dense, start in packer.large:
            self._places.append((dense.group, place := slice(start, start + dense.size)))
            dense.write(large, self._blocks[dense.group].tensor[place])

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpacked, (self._pickled, self._blocks, self._places)


class _Packer(ForkingPickler):
    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream)
        self.large: list[tuple[torch.Tensor | Stack, _Dense, int]] = []
        self.sizes: Counter[Group] = Counter()

    def reducer_override(self, value: Any) -> Any:
        if type(value) is Stack:
            rest: tuple[Any, ...] = torch.Tensor, {}
        elif _is_worth_packing(value):
            rest, value = (type(value), vars(value)), value.as_subclass(torch.Tensor)
        else:
            return NotImplemented
        if (dense := _Dense.of(value)).size < _SMALLEST:
            dense.write(value, content := torch.empty(dense.size, dtype=torch.uint8, device="cpu"))
            return _small, (content.numpy().tobytes(), dense, *rest)
        self.large.append((value, dense, self.sizes[dense.group]))
        self.sizes[dense.group] += -(-dense.size // _ALIGNMENT) * _ALIGNMENT
        return _large, (len(self.large) - 1, dense, *rest)


def _is_worth_packing(value: Any) -> bool:
    """Any other is left to torch. One that is shared already costs no copy that way."""
    kind = type(value)
    is_known = kind is torch.Tensor or kind.__module__.startswith("torchvision.tv_tensors")
    if not (is_known and isinstance(value, torch.Tensor)):
        return False
    return is_plain(value) and not value.is_shared()  # type: ignore[no-untyped-call]


def _small(content: bytes, dense: _Dense, *rest: Any) -> Any:
    return dense.over(torch.frombuffer(bytearray(content), dtype=torch.uint8).clone(), *rest)


def _large(contents: list[torch.Tensor], number: int, dense: _Dense, *rest: Any) -> Any:
    """`contents` is no part of the pickle: the unpacker adds it."""
    return dense.over(contents[number], *rest)


class _Unpacker(pickle.Unpickler):
    def __init__(self, pickled: bytes, contents: list[torch.Tensor]) -> None:
        super().__init__(io.BytesIO(pickled))
        self._large = functools.partial(_large, contents)

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        return self._large if found is _large else found


def _unpacked(pickled: bytes, blocks: dict[Group, Any], places: list[tuple[Group, slice]]) -> Any:
    # Each gets a storage of its own, so that saving one tensor does not save the others.
    contents = [tensor_in(blocks[group][place]) for group, place in places]
    return _Unpacker(pickled, contents).load()
